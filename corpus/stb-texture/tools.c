// The implementations of the smaller stb libraries.
#include <string.h>

#define STB_DXT_IMPLEMENTATION
#define STB_PERLIN_IMPLEMENTATION
#define STB_RECT_PACK_IMPLEMENTATION
#include "stb_dxt.h"
#include "stb_perlin.h"
#include "stb_rect_pack.h"
