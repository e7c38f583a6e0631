// LLVM's process-wide settings.
#include "shim.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"

using namespace llvm;

// Whether the option exists and has not been set.
extern "C" bool abc_is_option_unset(FfiString name) {
  cl::Option *option = cl::getRegisteredOptions().lookup(name.view());
  return option && option->getNumOccurrences() == 0;
}

extern "C" void abc_set_option(FfiString name, FfiString value) {
  cl::getRegisteredOptions().lookup(name.view())->addOccurrence(0, name.view(), value.view());
}

extern "C" void abc_reset_option(FfiString name) {
  cl::getRegisteredOptions().lookup(name.view())->reset();
}

extern "C" void abc_remove_partial_outputs() { sys::RunInterruptHandlers(); }
