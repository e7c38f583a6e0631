// Registers the hooks with the code generator, which runs all its passes on one function at a time.
#include "shim.h"

#include "llvm/Analysis/BasicAliasAnalysis.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/Pass.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

namespace {

// Skips the passes that the current function's recipe disables.
struct RecipePassGate : OptPassGate {
  OptPassGate *previous = nullptr;

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef unit) const override {
    return (!previous->isEnabled() || previous->shouldRunPass(pass, unit)) &&
           abc_before_codegen_pass(toFfi(pass));
  }
};

// Sets the session's active function, since loop passes do not pass their function to the gate.
struct FunctionEntryHook : FunctionPass {
  static inline char ID;
  static inline thread_local RecipePassGate gate;

  FunctionEntryHook() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "abc"; }
  void getAnalysisUsage(AnalysisUsage &usage) const override { usage.setPreservesAll(); }

  bool runOnFunction(Function &function) override {
    LLVMContext &context = function.getContext();
    if (abc_on_codegen(&function) && &context.getOptPassGate() != &gate) {
      gate.previous = &context.getOptPassGate();
      context.setOptPassGate(gate);
    }
    return false;
  }
};

// Holds the shared lock on LLVM's options for the lifetime of the code generator.
struct OptionLockPass : ImmutablePass {
  static inline char ID;
  OptionReadLock lock;

  OptionLockPass() : ImmutablePass(ID) {}
  StringRef getPassName() const override { return "abc option lock"; }
};

} // namespace

void registerCodegenHooks() {
  // Never destroyed: at exit, LLVM's list of callbacks may be destroyed first.
  [[maybe_unused]] static auto *registration = new RegisterTargetPassConfigCallback(
      [](TargetMachine &, PassManagerBase &manager, TargetPassConfig *passes) {
        manager.add(new OptionLockPass());
        passes->insertPass(&BasicAAWrapperPass::ID, new FunctionEntryHook());
        passes->insertPass(&PatchableFunctionID, createMachineCodeHook());
      });
}
