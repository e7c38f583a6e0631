// The parts of LLVM that its C API does not expose. The shim makes no optimization decisions.
// src/ffi.rs mirrors its declarations.
//
// build.rs compiles all .cpp files as one translation unit, so file-local names must be unique.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/IR/Function.h"
#include "llvm/IR/PassManager.h"

namespace llvm {
class MachineFunction;
class Pass;
class PassBuilder;
} // namespace llvm

// A borrowed byte string with a C layout.
struct FfiString {
  const char *start;
  size_t length;

  llvm::StringRef view() const { return {start, length}; }
};

inline FfiString toFfi(llvm::StringRef view) { return {view.data(), view.size()}; }

// The compiler's pass builder and analysis manager. Valid during one stage.
struct PassContext {
  llvm::PassBuilder &builder;
  llvm::FunctionAnalysisManager &analyses;
};

// `Inactive` is a pipeline in which abc's stages do not run, such as that of -O1.
enum class LtoPhase : uint8_t { Inactive, NoLto, PreLink, PostLink };

// Start and stop forwarding the context's optimization remarks to `abc_on_remark`.
void installRemarkListener(llvm::LLVMContext &context);
void removeRemarkListener(llvm::LLVMContext &context);

// Registers the hooks with the pipeline that `builder` builds next.
extern "C" void abc_register_callbacks(llvm::PassBuilder &builder);

// Whether `variable` is a jump table for a computed `goto`.
bool holdsBlockAddresses(const llvm::GlobalVariable &variable);

// Turns `value` into a declaration, or erases it if it has appending linkage.
void dropDefinition(llvm::GlobalValue &value);

// Registers the hooks with every code generator that the process creates from now on.
void registerCodegenHooks();

llvm::Pass *createMachineCodeHook();

// Defined in src/hooks.rs. `function` is null for a pass on a module or an SCC.
extern "C" {
void abc_lock_options();
void abc_unlock_options();
bool abc_start_session(llvm::Module *module, LtoPhase phase, bool isForSize);
bool abc_run_early_stage(PassContext *context, llvm::Module *module);
bool abc_run_middle_stage(PassContext *context, llvm::Module *module);
bool abc_run_backend_stage(PassContext *context, llvm::Module *module);
bool abc_before_pass(FfiString pass, const llvm::Function *function);
void abc_after_pass(FfiString pass, const llvm::Function *function, bool hasChanged);
bool abc_on_remark(FfiString name, const llvm::Function *function, FfiString callee);
bool abc_on_codegen(const llvm::Function *function);
bool abc_before_codegen_pass(FfiString pass);
bool abc_on_machine_code(const llvm::Function *function, llvm::MachineFunction *machineFunction,
                         uint64_t frameBytes, bool hasTailCall);
}

// Holds the shared lock of src/option_lock.rs, as any code that reads LLVM's options must.
struct OptionReadLock {
  OptionReadLock() { abc_lock_options(); }
  OptionReadLock(const OptionReadLock &) = delete;
  ~OptionReadLock() { abc_unlock_options(); }
};
