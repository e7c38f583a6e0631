// Queries on a function's dominator tree, loops, aliases and instructions.
#include "analyses.h"

#include "llvm/Analysis/Loads.h"
#include "llvm/Analysis/LoopIterator.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

extern "C" Analyses *abc_create_analyses(PassContext &context, Function &function) {
  auto *analyses =
      new Analyses{function, context.analyses.getResult<TargetLibraryAnalysis>(function)};
  analyses->aliases.addAAResult(analyses->basicAliases);
  analyses->aliases.addAAResult(analyses->typeBasedAliases);
  analyses->aliases.addAAResult(analyses->scopedAliases);
  return analyses;
}

extern "C" void abc_destroy_analyses(Analyses *analyses) { delete analyses; }

extern "C" bool abc_block_dominates(Analyses &analyses, BasicBlock *first, BasicBlock *second) {
  return analyses.dominators.dominates(first, second);
}

extern "C" bool abc_is_available_at(Analyses &analyses, Value *value, Instruction *position) {
  return analyses.dominators.dominates(value, position);
}

extern "C" Loop *abc_get_innermost_loop(Analyses &analyses, BasicBlock *block) {
  return analyses.loops.getLoopFor(block);
}

// Writes the loops in preorder, and returns their number. `loops` has one element per block.
extern "C" size_t abc_list_loops(Analyses &analyses, Loop **loops) {
  return copy(analyses.loops.getLoopsInPreorder(), loops) - loops;
}

// Writes the blocks in reverse postorder unless `blocks` is null, and returns their number.
extern "C" size_t abc_list_loop_blocks(Analyses &analyses, Loop *loop, BasicBlock **blocks) {
  if (blocks) {
    LoopBlocksRPO traversal(loop);
    traversal.perform(&analyses.loops);
    copy(traversal, blocks);
  }
  return loop->getNumBlocks();
}

extern "C" BasicBlock *abc_get_loop_header(Loop &loop) { return loop.getHeader(); }
extern "C" BasicBlock *abc_get_loop_latch(Loop &loop) { return loop.getLoopLatch(); }
extern "C" BasicBlock *abc_get_loop_predecessor(Loop &loop) { return loop.getLoopPredecessor(); }
extern "C" Loop *abc_get_parent_loop(Loop &loop) { return loop.getParentLoop(); }
extern "C" bool abc_loop_contains(Loop &loop, BasicBlock *block) { return loop.contains(block); }
extern "C" bool abc_is_safe_to_clone(Loop &loop) { return loop.isSafeToClone(); }

extern "C" void abc_set_loop_property(Loop &loop, FfiString name, uint32_t value) {
  addStringMetadataToLoop(&loop, name.view().str().c_str(), value);
}

// Returns -1 if the loop has no such property.
extern "C" int64_t abc_get_loop_property(Loop &loop, FfiString name) {
  auto value = getOptionalIntLoopAttribute(&loop, name.view());
  return value ? int64_t(uint32_t(*value)) : -1;
}

// Returns whether `instruction` may read (bit 0) or write (bit 1) the memory of the load or store
// `access`. With a `loop`, the two may be in different iterations of it.
extern "C" uint8_t abc_get_mod_ref(Analyses &analyses, Instruction *instruction,
                                   Instruction *access, Loop *loop) {
  MemoryLocation location = MemoryLocation::get(access);
  BatchAAResults aliases(analyses.aliases);
  if (loop) {
    aliases.enableCrossIterationMode();
    // A scope that is declared in the loop holds for one iteration only.
    for (BasicBlock *block : loop->blocks())
      if (any_of(*block, IsaPred<NoAliasScopeDeclInst>))
        location.AATags.Scope = location.AATags.NoAlias = nullptr;
  }
  return uint8_t(aliases.getModRefInfo(instruction, location));
}

extern "C" bool abc_is_speculatable(Analyses &analyses, Instruction *instruction,
                                    Instruction *position) {
  return isSafeToSpeculativelyExecute(instruction, position, &analyses.assumptions,
                                      &analyses.dominators, &analyses.library);
}

extern "C" bool abc_is_dereferenceable(Analyses &analyses, Value *pointer, uint64_t byteCount,
                                       Instruction *position) {
  return isDereferenceableAndAlignedPointer(pointer, Align(1), APInt(64, byteCount),
                                            analyses.function.getDataLayout(), position,
                                            &analyses.assumptions, &analyses.dominators);
}

// False if `-fno-builtin` or the call's attributes forbid treating it as the library's function.
extern "C" bool abc_is_library_call(Analyses &analyses, CallBase &call) {
  LibFunc function;
  return analyses.library.getLibFunc(call, function) && analyses.library.has(function);
}

// src/ffi.rs documents the fields.
struct InstructionEffects {
  bool mayRead, mayWrite, alwaysContinues;
};

extern "C" void abc_get_effects(Instruction &instruction, InstructionEffects &effects) {
  effects = {instruction.mayReadFromMemory(), instruction.mayWriteToMemory(),
             isGuaranteedToTransferExecutionToSuccessor(&instruction)};
}

extern "C" Value *abc_strip_constant_offset(Analyses &analyses, Value *pointer, int64_t &offset) {
  return GetPointerBaseWithConstantOffset(pointer, offset, analyses.function.getDataLayout());
}
