// Summarizes a function's blocks and loops.
#include "affine_accesses.h"
#include "analyses.h"

#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/BranchProbabilityInfo.h"
#include "llvm/Analysis/LoopAccessAnalysis.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"

using namespace llvm;

// src/ffi.rs documents the fields of these three structures.
struct BlockInfo {
  double frequency, takenProbability;
  int32_t loopIndex, immediateDominator;
  uint32_t dominatorDepth;
  bool isLoopHeader;
  uint32_t unitStrideAccesses, otherStrideAccesses, invariantAccesses, irregularAccesses;
  AffineAccessInfo affine;
};

struct LoopSummary {
  int32_t parent;
  uint32_t depth, constantTripCount, maxTripCount;
  bool isTriangular, isInnermost, isCountable, hasMultipleExits;
  bool hasIndependentAccesses, needsAliasChecks;
  bool hasIntegerReduction, hasFloatReduction, hasRecurrence, hasDependenceChain;
};

struct ControlFlowInfo {
  int32_t loopIndex;
  bool isConditional;
};

namespace {

bool dependsOnItself(PHINode &phi, Loop &loop) {
  SmallSetVector<Instruction *, 16> reached;
  reached.insert(&phi);
  for (size_t next = 0; next < reached.size(); ++next)
    for (User *user : reached[next]->users()) {
      if (user == &phi)
        return true;
      if (loop.contains(cast<Instruction>(user)))
        reached.insert(cast<Instruction>(user));
    }
  return false;
}

void classifyCarriedValues(Loop &loop, ScalarEvolution &evolution, LoopSummary &summary) {
  for (PHINode &phi : loop.getHeader()->phis()) {
    if (evolution.isSCEVable(phi.getType()) && isa<SCEVAddRecExpr>(evolution.getSCEV(&phi)))
      continue;
    auto isInLoop = [&](User *user) { return loop.contains(cast<Instruction>(user)); };
    bool isReduction = count_if(phi.users(), isInLoop) == 1 && !phi.getType()->isPointerTy();
    if (summary.isInnermost && !summary.hasDependenceChain &&
        !(isReduction && phi.getType()->isIntegerTy()))
      summary.hasDependenceChain = dependsOnItself(phi, loop);
    if (!isReduction)
      summary.hasRecurrence = true;
    else
      (phi.getType()->isFPOrFPVectorTy() ? summary.hasFloatReduction
                                         : summary.hasIntegerReduction) = true;
  }
}

void classifyAccess(Instruction &access, Loop &loop, ScalarEvolution &evolution, BlockInfo &info) {
  const SCEV *address = evolution.getSCEV(getLoadStorePointerOperand(&access));
  auto *recurrence = dyn_cast<SCEVAddRecExpr>(address);
  if (!recurrence || recurrence->getLoop() != &loop) {
    ++(evolution.isLoopInvariant(address, &loop) ? info.invariantAccesses : info.irregularAccesses);
    return;
  }
  auto *step = dyn_cast<SCEVConstant>(recurrence->getStepRecurrence(evolution));
  auto size = access.getDataLayout().getTypeStoreSize(getLoadStoreType(&access)).getKnownMinValue();
  ++(step && step->getAPInt().abs() == size ? info.unitStrideAccesses : info.otherStrideAccesses);
}

} // namespace

// `blocks` and `loops` each have one zeroed element per block. Returns the number of loops.
extern "C" size_t abc_analyze_function(PassContext &context, Analyses &analyses, BlockInfo *blocks,
                                       LoopSummary *loops) {
  Function &function = analyses.function;
  DominatorTree &dominators = analyses.dominators;
  LoopInfo &loopInfo = analyses.loops;
  ScalarEvolution &evolution = analyses.evolution;
  auto &target = context.analyses.getResult<TargetIRAnalysis>(function);
  BranchProbabilityInfo probabilities(function, loopInfo, &analyses.library, &dominators);
  BlockFrequencyInfo frequencies(function, probabilities, loopInfo);

  DenseMap<Loop *, int32_t> loopIndexes;
  for (Loop *loop : loopInfo.getLoopsInPreorder()) {
    int32_t loopIndex = loopIndexes.size();
    loopIndexes[loop] = loopIndex;
    LoopSummary &summary = loops[loopIndex];
    Loop *parent = loop->getParentLoop();
    summary.parent = parent ? loopIndexes[parent] : -1;
    summary.depth = loop->getLoopDepth();
    summary.isInnermost = loop->isInnermost();
    summary.hasMultipleExits = !loop->getExitingBlock();
    summary.isCountable = evolution.hasLoopInvariantBackedgeTakenCount(loop);
    summary.isTriangular =
        summary.isCountable && parent &&
        !evolution.isLoopInvariant(evolution.getBackedgeTakenCount(loop), loop->getOutermostLoop());
    summary.constantTripCount = evolution.getSmallConstantTripCount(loop);
    summary.maxTripCount = evolution.getSmallConstantMaxTripCount(loop);
    classifyCarriedValues(*loop, evolution, summary);
    if (summary.isInnermost && summary.isCountable && !summary.hasMultipleExits &&
        loop->getLoopPredecessor()) {
      LoopAccessInfo accesses(loop, &evolution, &target, &analyses.library, &analyses.aliases,
                              &dominators, &loopInfo, &analyses.assumptions);
      summary.hasIndependentAccesses = accesses.canVectorizeMemory();
      summary.needsAliasChecks = accesses.getNumRuntimePointerChecks() > 0;
    }
  }

  DenseMap<BasicBlock *, int32_t> blockIndexes;
  for (auto [index, block] : enumerate(function))
    blockIndexes[&block] = index;
  double entryFrequency = frequencies.getEntryFreq().getFrequency();
  for (BasicBlock &block : function) {
    BlockInfo &info = *blocks++;
    Loop *loop = loopInfo.getLoopFor(&block);
    info.frequency = frequencies.getBlockFreq(&block).getFrequency() / entryFrequency;
    info.loopIndex = loop ? loopIndexes[loop] : -1;
    info.isLoopHeader = loopInfo.isLoopHeader(&block);
    if (!succ_empty(&block))
      info.takenProbability = probabilities.getEdgeProbability(&block, 0u).getNumerator() /
                              double(BranchProbability::getDenominator());
    DomTreeNode *node = dominators.getNode(&block);
    info.dominatorDepth = node ? node->getLevel() : 0;
    info.immediateDominator = info.dominatorDepth ? blockIndexes[node->getIDom()->getBlock()] : -1;
    if (!loopInfo.empty())
      info.affine = analyzeAffineAccesses(block, loopInfo, evolution);
    for (Instruction &instruction : block)
      if (loop && isa<LoadInst, StoreInst>(instruction))
        classifyAccess(instruction, *loop, evolution, info);
  }
  return loopIndexes.size();
}

// `blocks` has one element per block.
extern "C" void abc_analyze_control_flow(Function &function, ControlFlowInfo *blocks) {
  LoopInfo loops{DominatorTree(function)};
  PostDominatorTree postDominators(function);
  DenseMap<Loop *, int32_t> indexes{{nullptr, -1}};
  for (BasicBlock &block : function) {
    Loop *loop = loops.getLoopFor(&block);
    BasicBlock *start = loop ? loop->getHeader() : &function.getEntryBlock();
    // A loop's only exit post-dominates the whole body, but the last iteration may skip this block.
    bool isSkipped = loop && &block != start && loop->getExitingBlock() != loop->getLoopLatch();
    *blocks++ = {indexes.try_emplace(loop, indexes.size()).first->second,
                 isSkipped || !postDominators.dominates(&block, start)};
  }
}

extern "C" bool abc_is_library_function(PassContext &context, Function &caller, Function &callee) {
  LibFunc function;
  return context.analyses.getResult<TargetLibraryAnalysis>(caller).getLibFunc(callee, function);
}

extern "C" const Value *abc_get_underlying_object(const Value *pointer) {
  return getUnderlyingObjectAggressive(pointer);
}

extern "C" bool abc_has_vector_variant(PassContext &context, Function &caller, FfiString callee) {
  return context.analyses.getResult<TargetLibraryAnalysis>(caller).isFunctionVectorizable(
      callee.view());
}

extern "C" bool abc_has_address_taken_block(const Function &function) {
  return any_of(function, [](const BasicBlock &block) { return block.hasAddressTaken(); });
}

extern "C" bool abc_is_hot_by_profile(Function &function) {
  LoopInfo loops{DominatorTree(function)};
  BranchProbabilityInfo probabilities(function, loops);
  BlockFrequencyInfo frequencies(function, probabilities, loops);
  return ProfileSummaryInfo(*function.getParent()).isFunctionHotInCallGraph(&function, frequencies);
}
