// The pass that inspects each function's machine code after register allocation and frame layout.
#include "shim.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace {

// X86CompressEVEX replaces `vpmov*2m` and a `kmov` by `vmovmsk`, and misses a later instruction
// that both reads and writes the mask register. So this inserts a KILL of the mask after each
// `vpmov*2m`: it emits no code, and stops that pass's search for the `kmov`.
bool protectMaskDefinitions(MachineFunction &function) {
  const TargetInstrInfo &instructions = *function.getSubtarget().getInstrInfo();
  bool hasChanged = false;
  for (MachineBasicBlock &block : function)
    for (MachineInstr &instruction : make_early_inc_range(block)) {
      StringRef name = instructions.getName(instruction.getOpcode());
      if (!name.starts_with("VPMOV") || !name.contains("2M"))
        continue;
      Register mask = instruction.getOperand(0).getReg();
      BuildMI(block, std::next(instruction.getIterator()), instruction.getDebugLoc(),
              instructions.get(TargetOpcode::KILL), mask)
          .addReg(mask);
      hasChanged = true;
    }
  return hasChanged;
}

struct MachineCodeHook : MachineFunctionPass {
  static inline char ID;

  MachineCodeHook() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "abc machine code hook"; }
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    const MachineFrameInfo &frame = function.getFrameInfo();
    uint64_t frameBytes = frame.getStackSize() + sizeof(uint64_t); // With the return address.
    if (function.getSubtarget().getRegisterInfo()->hasStackRealignment(function))
      frameBytes += frame.getMaxAlign().value();
    return abc_on_machine_code(&function.getFunction(), &function, frameBytes,
                               frame.hasTailCall()) &&
           protectMaskDefinitions(function);
  }
};

} // namespace

Pass *createMachineCodeHook() { return new MachineCodeHook(); }
