// Adds and removes the loop metadata that enables or disables LLVM's loop transformations.
#include "shim.h"

#include "llvm/ADT/SmallSet.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/BranchProbabilityInfo.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/SizeOpts.h"

using namespace llvm;

// Disables vectorization of the innermost loops around `blocks` if the vectorizer would fold their
// tail. It does that for a loop that is optimized for size or has under 16 iterations.
extern "C" void abc_prevent_tail_folding(PassContext &context, Function &function,
                                         BasicBlock **blocks, size_t count) {
  auto &loops = context.analyses.getResult<LoopAnalysis>(function);
  ProfileSummaryInfo summary(*function.getParent());
  for (BasicBlock *block : ArrayRef(blocks, count)) {
    Loop *loop = loops.getLoopFor(block);
    if (!loop || !loop->isInnermost())
      continue;
    auto &evolution = context.analyses.getResult<ScalarEvolutionAnalysis>(function);
    unsigned exactCount = evolution.getSmallConstantTripCount(loop);
    auto isShort = [](unsigned tripCount) { return tripCount > 0 && tripCount < 16; };
    bool isCold =
        summary.hasProfileSummary() &&
        shouldOptimizeForSize(loop->getHeader(), &summary,
                              &context.analyses.getResult<BlockFrequencyAnalysis>(function),
                              PGSOQueryType::IRPass);
    bool hasNoTail = isPowerOf2_32(exactCount) || (exactCount && exactCount % 16 == 0);
    if (!hasNoTail &&
        (function.hasOptSize() || isCold || isShort(evolution.getSmallConstantMaxTripCount(loop)) ||
         (!exactCount && isShort(getLoopEstimatedTripCount(loop).value_or(0)))))
      addStringMetadataToLoop(loop, "llvm.loop.isvectorized", 1);
  }
}

// Removes the metadata with which Polly disables vectorization of its fallback loops. Those are the
// original loops, which run when its run-time checks fail.
extern "C" void abc_reenable_vectorization(Function &function) {
  LoopInfo loops{DominatorTree(function)};
  for (Loop *loop : loops.getLoopsInPreorder())
    if (findOptionMDForLoop(loop, "llvm.loop.vectorize.enable"))
      loop->setLoopID(makePostTransformationMetadata(function.getContext(), loop->getLoopID(),
                                                     {"llvm.loop.vectorize.enable"}, {}));
}

// Disables unrolling of the loops that are entered less than `frequency` times per call.
extern "C" void abc_disable_unrolling_of_cold_loops(Function &function, double frequency) {
  LoopInfo loops{DominatorTree(function)};
  if (loops.empty())
    return;
  BranchProbabilityInfo probabilities(function, loops);
  BlockFrequencyInfo frequencies(function, probabilities, loops);
  double minFrequency = frequency * frequencies.getEntryFreq().getFrequency();
  for (Loop *loop : loops.getLoopsInPreorder())
    if (BasicBlock *predecessor = loop->getLoopPredecessor();
        predecessor && frequencies.getBlockFreq(predecessor).getFrequency() < minFrequency)
      loop->setLoopAlreadyUnrolled();
}

// The bit widths of the induction expressions that need a run-time check for wrapping.
static SmallSet<unsigned, 2> findWrapCheckWidths(Loop &loop, ScalarEvolution &evolution) {
  SmallSet<unsigned, 2> widths;
  auto recordWidth = [&](const SCEV *subexpression) {
    if (isa<SCEVZeroExtendExpr, SCEVSignExtendExpr>(subexpression))
      if (const SCEV *narrow = subexpression->operands()[0];
          evolution.hasComputableLoopEvolution(narrow, &loop))
        widths.insert(narrow->getType()->getScalarSizeInBits());
    return false;
  };
  for (BasicBlock *block : loop.blocks())
    for (Instruction &instruction : *block)
      if (Value *address =
              isa<PHINode>(instruction) ? &instruction : getLoadStorePointerOperand(&instruction);
          address && evolution.isSCEVable(address->getType()))
        SCEVExprContains(evolution.getSCEV(address), recordWidth);
  SmallVector<const SCEVPredicate *> predicates;
  if (widths.size() == 1)
    evolution.getPredicatedSymbolicMaxBackedgeTakenCount(&loop, predicates);
  for (const SCEVPredicate *predicate : predicates)
    if (auto *wrap = dyn_cast<SCEVWrapPredicate>(predicate))
      widths.insert(wrap->getExpr()->getType()->getScalarSizeInBits());
  return widths;
}

// Disables vectorization and versioning of the loops that need wrap checks at several bit widths.
extern "C" void abc_disable_wrap_check_versioning(PassContext &context, Function &function) {
  auto &loops = context.analyses.getResult<LoopAnalysis>(function);
  for (Loop *loop : loops.getLoopsInPreorder())
    if (loop->isInnermost() &&
        findWrapCheckWidths(*loop, context.analyses.getResult<ScalarEvolutionAnalysis>(function))
                .size() > 1) {
      addStringMetadataToLoop(loop, "llvm.loop.isvectorized", 1);
      addStringMetadataToLoop(loop, "llvm.loop.licm_versioning.disable", 1);
    }
}
