// Runs workload.tcl on generated text, and prints its result.
#include "common/inputs.h"
#include "jim.h"

int main(void) {
  static char text[20000 + 1];
  fill_text(text, sizeof text - 1);
  Jim_Interp *interp = Jim_CreateInterp();
  Jim_RegisterCoreCommands(interp);
  Jim_SetVariableStr(interp, "text", Jim_NewStringObj(interp, text, sizeof text - 1));
  int status = Jim_EvalFile(interp, "workload.tcl");
  puts(Jim_String(Jim_GetResult(interp)));
  Jim_FreeInterp(interp);
  return status != JIM_OK;
}
