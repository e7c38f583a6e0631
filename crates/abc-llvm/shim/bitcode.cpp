// Writes a module as bitcode.
#include "shim.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"

using namespace llvm;

// Preserves the order of use lists, on which the generated code depends.
extern "C" bool abc_write_bitcode(const Module &module, FfiString path) {
  std::error_code error;
  raw_fd_ostream file(path.view(), error);
  if (error)
    return false;
  WriteBitcodeToFile(module, file, /*ShouldPreserveUseListOrder=*/true);
  file.flush();
  bool isWritten = !file.has_error();
  file.clear_error();
  return isWritten;
}
