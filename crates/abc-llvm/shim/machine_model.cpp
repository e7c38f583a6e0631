// Describes a function's machine instructions, and their costs in LLVM's scheduling models.
#include "shim.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

// src/machine/ffi.rs documents these constants and structures.
constexpr size_t MAX_REGISTER_COUNT = 10, MAX_RESOURCE_COUNT = 16;

struct MachineBlockInfo {
  double frequency, jumpProbability;
  int32_t loopHeader, parentLoopHeader;
  uint32_t alignment, instructionCount;
};

struct MachineInstructionInfo {
  const MachineInstr *handle;
  FfiString name;
  uint32_t line;
  bool mayLoad, mayStore, isSpillAccess, isCall, isConditionalBranch, isIndirectBranch;
  uint16_t definitions[MAX_REGISTER_COUNT], uses[MAX_REGISTER_COUNT];
};

struct SchedulingInfo {
  float issueCycles;
  uint16_t latency;
  int16_t readAdvances[MAX_REGISTER_COUNT];
  uint16_t resources[MAX_RESOURCE_COUNT];
  float resourceCycles[MAX_RESOURCE_COUNT];
};

namespace {

bool isRegisterUse(const MachineOperand &operand) {
  return operand.isReg() && operand.readsReg() && !operand.isDef();
}

void describeInstruction(const MachineInstr &instruction, MachineInstructionInfo &info) {
  const TargetSubtargetInfo &subtarget = instruction.getMF()->getSubtarget();
  const TargetInstrInfo *instructions = subtarget.getInstrInfo();
  info = {&instruction,
          toFfi(instructions->getName(instruction.getOpcode())),
          instruction.getDebugLoc() ? instruction.getDebugLoc().getLine() : 0,
          instruction.mayLoad(),
          instruction.mayStore(),
          instruction.getSpillSize(instructions) || instruction.getRestoreSize(instructions) ||
              instruction.getFoldedSpillSize(instructions) ||
              instruction.getFoldedRestoreSize(instructions),
          instruction.isCall(),
          instruction.isConditionalBranch(),
          instruction.isIndirectBranch(),
          {},
          {}};
  auto identify = [&](Register physical) -> uint16_t {
    return physical ? 1 + unsigned(*subtarget.getRegisterInfo()->regunits(physical).begin()) : 0;
  };
  size_t definitionCount = 0, useCount = 0;
  for (const MachineOperand &operand : instruction.operands())
    if (isRegisterUse(operand) && useCount < MAX_REGISTER_COUNT)
      info.uses[useCount++] = identify(operand.getReg());
    else if (operand.isReg() && operand.isDef() && definitionCount < MAX_REGISTER_COUNT)
      info.definitions[definitionCount++] = identify(operand.getReg());
}

// The predicates that resolve a variant class read only registers and immediates.
const MCSchedClassDesc *resolveSchedulingClass(const MCSubtargetInfo &cpu,
                                               const MachineInstr &instruction) {
  const MCSchedModel &model = cpu.getSchedModel();
  unsigned index = instruction.getDesc().getSchedClass();
  while (index && model.getSchedClassDesc(index)->isVariant()) {
    MCInst lowered;
    lowered.setOpcode(instruction.getOpcode());
    for (const MachineOperand &operand : instruction.explicit_operands())
      lowered.addOperand(operand.isReg()
                             ? MCOperand::createReg(operand.getReg())
                             : MCOperand::createImm(operand.isImm() ? operand.getImm() : 1));
    index = cpu.resolveVariantSchedClass(
        index, &lowered, instruction.getMF()->getTarget().getMCInstrInfo(), model.getProcessorID());
  }
  const MCSchedClassDesc *description = model.getSchedClassDesc(index);
  return description->isValid() ? description : nullptr;
}

} // namespace

extern "C" void abc_count_machine_code(const MachineFunction &function, size_t &blockCount,
                                       size_t &instructionCount) {
  blockCount = function.size();
  instructionCount = function.getInstructionCount();
}

// Writes the reachable blocks in reverse postorder, and their instructions. The arrays are zeroed,
// and have the sizes of `abc_count_machine_code`.
extern "C" void abc_describe_machine_code(MachineFunction &function, MachineBlockInfo *blocks,
                                          MachineInstructionInfo *instructions) {
  MachineDominatorTree dominators(function);
  MachineLoopInfo loops(dominators);
  MachineBranchProbabilityInfo probabilities;
  MachineBlockFrequencyInfo frequencies(function, probabilities, loops);
  DenseMap<const MachineBasicBlock *, int32_t> indexes;
  auto findHeader = [&](MachineLoop *loop) { return loop ? indexes[loop->getHeader()] : -1; };
  for (MachineBasicBlock *block : ReversePostOrderTraversal<MachineFunction *>(&function)) {
    indexes.try_emplace(block, indexes.size());
    MachineLoop *loop = loops.getLoopFor(block);
    MachineBlockInfo &info = *blocks++;
    info.frequency = frequencies.getBlockFreqRelativeToEntryBlock(block);
    info.loopHeader = findHeader(loop);
    info.parentLoopHeader = findHeader(loop ? loop->getParentLoop() : nullptr);
    info.alignment = block->getAlignment().value();
    for (MachineBasicBlock *successor : block->successors())
      if (!block->isLayoutSuccessor(successor))
        info.jumpProbability += probabilities.getEdgeProbability(block, successor).getNumerator() /
                                double(BranchProbability::getDenominator());
    for (const MachineInstr &instruction : *block)
      if (!instruction.isMetaInstruction()) {
        describeInstruction(instruction, *instructions++);
        ++info.instructionCount;
      }
  }
}

// Returns null if LLVM has no scheduling model for the CPU.
extern "C" MCSubtargetInfo *abc_create_scheduling_model(const MachineFunction &function,
                                                        FfiString cpuName) {
  const TargetMachine &machine = function.getTarget();
  if (!machine.getMCSubtargetInfo()->isCPUStringValid(cpuName.view()))
    return nullptr;
  std::unique_ptr<MCSubtargetInfo> cpu(
      machine.getTarget().createMCSubtargetInfo(machine.getTargetTriple(), cpuName.view(), ""));
  return cpu->getSchedModel().hasInstrSchedModel() ? cpu.release() : nullptr;
}

extern "C" void abc_destroy_scheduling_model(MCSubtargetInfo *cpu) { delete cpu; }

// `info` is zeroed.
extern "C" void abc_get_scheduling_info(const MCSubtargetInfo &cpu, const MachineInstr &instruction,
                                        SchedulingInfo &info) {
  const MCSchedModel &model = cpu.getSchedModel();
  const MCSchedClassDesc *description = resolveSchedulingClass(cpu, instruction);
  info.issueCycles = float(description ? description->NumMicroOps : 1) / model.IssueWidth;
  info.latency =
      description ? std::max(MCSchedModel::computeInstrLatency(cpu, *description), 0) : 1;
  if (!description)
    return;
  for (size_t use = 0; use < MAX_REGISTER_COUNT; ++use)
    info.readAdvances[use] = cpu.getReadAdvanceCycles(description, use, 0);
  ArrayRef entries(cpu.getWriteProcResBegin(description), cpu.getWriteProcResEnd(description));
  for (auto [index, entry] : enumerate(entries.take_front(MAX_RESOURCE_COUNT))) {
    info.resources[index] = entry.ProcResourceIdx;
    info.resourceCycles[index] = float(entry.ReleaseAtCycle - entry.AcquireAtCycle) /
                                 model.getProcResource(entry.ProcResourceIdx)->NumUnits;
  }
}
