#include "affine_accesses.h"

#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/DataLayout.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace {

// A cast from or to a type with fewer bits may wrap. A non-negative `int` has 31 bits.
constexpr unsigned MIN_INDUCTION_BITS = 31;

// The depth of the innermost loop that contains both `loop` and `instruction`, or 0.
unsigned getCommonLoopDepth(const Loop *loop, const Instruction *instruction) {
  while (loop && !loop->contains(instruction))
    loop = loop->getParentLoop();
  return loop ? loop->getLoopDepth() : 0;
}

// The depth of the deepest loop in which `expression` is not affine, or 0.
unsigned getNonAffineDepth(const SCEV *expression, const Loop *loop, bool isLinear = true) {
  if (auto *unknown = dyn_cast<SCEVUnknown>(expression)) {
    auto *instruction = dyn_cast<Instruction>(unknown->getValue());
    return instruction ? getCommonLoopDepth(loop, instruction) : 0;
  }
  auto *recurrence = dyn_cast<SCEVAddRecExpr>(expression);
  unsigned depth = recurrence && !(isLinear && recurrence->isAffine())
                       ? recurrence->getLoop()->getLoopDepth()
                       : 0;
  bool keepsLinearity = isa<SCEVAddExpr, SCEVSMaxExpr, SCEVSMinExpr>(expression);
  for (auto [index, operand] : enumerate(expression->operands()))
    depth = std::max(depth,
                     getNonAffineDepth(operand, loop,
                                       isLinear && (keepsLinearity || (recurrence && index == 0))));
  return depth;
}

// Whether `expression` has an unsigned division, minimum or maximum, or a cast that may wrap.
bool isUnsupportedExpression(const SCEV *expression) {
  return SCEVExprContains(expression, [](const SCEV *subexpression) {
    auto *cast = dyn_cast<SCEVIntegralCastExpr>(subexpression);
    return isa<SCEVUDivExpr, SCEVUMaxExpr, SCEVUMinExpr, SCEVSequentialUMinExpr>(subexpression) ||
           (cast &&
            std::min(cast->getType()->getScalarSizeInBits(),
                     cast->getOperand()->getType()->getScalarSizeInBits()) < MIN_INDUCTION_BITS);
  });
}

// Null if `address` is invariant in `loop`.
const SCEV *getStride(const SCEV *address, const Loop *loop) {
  for (; auto *recurrence = dyn_cast<SCEVAddRecExpr>(address); address = recurrence->getStart())
    if (recurrence->getLoop() == loop)
      return recurrence->getOperand(1);
  return nullptr;
}

void countAccess(Instruction &access, const SCEV *address, const Loop *loop,
                 AffineAccessInfo &info) {
  auto size = access.getDataLayout().getTypeStoreSize(getLoadStoreType(&access)).getKnownMinValue();
  for (unsigned level = 0; loop && level < LEVEL_COUNT; ++level, loop = loop->getParentLoop()) {
    const SCEV *step = getStride(address, loop);
    auto *constant = dyn_cast_or_null<SCEVConstant>(step);
    info.invariantAccesses[level] += !step;
    info.stridedAccesses[level] += step && !(constant && constant->getAPInt().abs().ule(4 * size));
  }
}

} // namespace

AffineAccessInfo analyzeAffineAccesses(BasicBlock &block, LoopInfo &loops,
                                       ScalarEvolution &evolution) {
  AffineAccessInfo info{};
  Loop *loop = loops.getLoopFor(&block);
  auto checkExpression = [&](const SCEV *expression) {
    info.minAffineDepth = std::max(info.minAffineDepth, getNonAffineDepth(expression, loop) + 1);
    info.isUnsupported |= isUnsupportedExpression(expression);
  };
  auto *branch = dyn_cast<BranchInst>(block.getTerminator());
  bool isExiting = loop && branch && loop->isLoopExiting(&block);
  info.isUnsupported = !branch || (isExiting && !isa<ICmpInst>(branch->getCondition()));
  for (Instruction &instruction : block) {
    if (auto *comparison = dyn_cast<ICmpInst>(&instruction)) {
      for (Value *operand : comparison->operands()) {
        if (!evolution.isSCEVable(operand->getType()))
          continue;
        const SCEV *operandValue = evolution.getSCEV(operand);
        // A data-dependent comparison is not a loop bound.
        if ((isExiting && branch->getCondition() == comparison) || !loop ||
            getNonAffineDepth(operandValue, loop) < loop->getLoopDepth())
          checkExpression(operandValue);
      }
    } else if (Value *pointer = getLoadStorePointerOperand(&instruction); pointer && loop) {
      info.isUnsupported |= instruction.isVolatile() || instruction.isAtomic();
      checkExpression(evolution.getSCEV(pointer));
      countAccess(instruction, evolution.getSCEV(pointer), loop, info);
    } else if (loop && (instruction.mayHaveSideEffects() || instruction.mayReadFromMemory())) {
      info.isUnsupported |= !isa<MemIntrinsic, AssumeInst>(instruction);
    }
  }
  return info;
}
