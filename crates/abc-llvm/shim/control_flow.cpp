// Splits and copies blocks, and restores SSA form.
#include "shim.h"

#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

using namespace llvm;

extern "C" BasicBlock *abc_split_block(Instruction &first) {
  return first.getParent()->splitBasicBlock(&first);
}

extern "C" void abc_replace_incoming_block(BasicBlock &block, BasicBlock *previous,
                                           BasicBlock *replacement) {
  block.replacePhiUsesWith(previous, replacement);
}

extern "C" void abc_remove_incoming_block(BasicBlock &block, BasicBlock *predecessor) {
  block.removePredecessor(predecessor, /*KeepOneInputPHIs=*/true);
}

extern "C" void abc_remove_unreachable_blocks(Function &function) {
  EliminateUnreachableBlocks(function, nullptr, /*KeepOneInputPHIs=*/true);
}

// Inserts the copies before the first of `blocks`, which must not be the entry block.
extern "C" void abc_copy_blocks(BasicBlock **blocks, BasicBlock **copies, size_t count) {
  ValueToValueMapTy valueMap;
  for (size_t index = 0; index < count; ++index) {
    valueMap[blocks[index]] = copies[index] = CloneBasicBlock(blocks[index], valueMap);
    copies[index]->insertInto(blocks[0]->getParent(), blocks[0]);
  }
  remapInstructionsInBlocks({copies, count}, valueMap);
  SmallVector<MDNode *> scopes;
  identifyNoAliasScopesToClone({blocks, count}, scopes);
  cloneAndAdaptNoAliasScopes(scopes, {copies, count}, blocks[0]->getContext(), "copy");
}

// Makes each use of `original` take the value from whichever of `blocks` ran last.
extern "C" void abc_merge_definitions(Instruction &original, BasicBlock **blocks, Value **values,
                                      size_t count) {
  SSAUpdater updater;
  updater.Initialize(original.getType(), "");
  updater.AddAvailableValue(original.getParent(), &original);
  for (size_t index = 0; index < count; ++index)
    updater.AddAvailableValue(blocks[index], values[index]);
  for (Use *use : to_vector(make_pointer_range(original.uses())))
    if (auto *user = cast<Instruction>(use->getUser());
        isa<PHINode>(user) || user->getParent() != original.getParent())
      updater.RewriteUse(*use);
  updater.UpdateDebugValues(&original);
}

extern "C" void abc_prepare_for_speculation(Instruction &instruction) {
  instruction.dropUBImplyingAttrsAndMetadata();
  instruction.dropPoisonGeneratingAnnotations();
}
