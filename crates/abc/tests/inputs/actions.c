// Functions that the actions change. Each has an identical copy, with the suffix `_twin`, which
// shows whether an action affects another function.
#define NAME(name) name
#include "actions.h"
#undef NAME
#define NAME(name) name##_twin
#include "actions.h"
