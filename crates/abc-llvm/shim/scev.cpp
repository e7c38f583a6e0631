// Creates, inspects and expands ScalarEvolution's expressions.
#include "analyses.h"

#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

using namespace llvm;

static const SCEV *keepIfComputed(const SCEV *expression) {
  return isa<SCEVCouldNotCompute>(expression) ? nullptr : expression;
}

// src/ffi.rs documents the fields.
struct ScevNode {
  SCEVTypes kind;
  bool hasNoUnsignedWrap, hasNoSignedWrap;
  Type *type;
  Value *value;
  const Loop *loop;
  const SCEV *const *operands;
  size_t operandCount;
};

extern "C" void abc_describe_scev(const SCEV *expression, ScevNode &node) {
  auto operands = expression->operands();
  node = {expression->getSCEVType(), false,          false, expression->getType(), nullptr, nullptr,
          operands.data(),           operands.size()};
  if (auto *constant = dyn_cast<SCEVConstant>(expression))
    node.value = constant->getValue();
  if (auto *unknown = dyn_cast<SCEVUnknown>(expression))
    node.value = unknown->getValue();
  if (auto *recurrence = dyn_cast<SCEVAddRecExpr>(expression))
    node.loop = recurrence->getLoop();
  if (auto *operation = dyn_cast<SCEVNAryExpr>(expression)) {
    node.hasNoUnsignedWrap = operation->hasNoUnsignedWrap();
    node.hasNoSignedWrap = operation->hasNoSignedWrap();
  }
}

extern "C" const SCEV *abc_get_scev(Analyses &analyses, Value *value) {
  return analyses.evolution.isSCEVable(value->getType()) ? analyses.evolution.getSCEV(value)
                                                         : nullptr;
}

extern "C" const SCEV *abc_get_scev_at_scope(Analyses &analyses, const SCEV *expression,
                                             Loop *scope) {
  return analyses.evolution.getSCEVAtScope(expression, scope);
}

// The backedge-taken count of one exit, or of the loop if `exiting` is null.
extern "C" const SCEV *abc_get_exit_count(Analyses &analyses, Loop *loop, BasicBlock *exiting,
                                          bool isUpperBound) {
  auto kind = isUpperBound ? ScalarEvolution::SymbolicMaximum : ScalarEvolution::Exact;
  return keepIfComputed(exiting ? analyses.evolution.getExitCount(loop, exiting, kind)
                                : analyses.evolution.getBackedgeTakenCount(loop, kind));
}

extern "C" const SCEV *abc_combine_scevs(Analyses &analyses, SCEVTypes kind, const SCEV *left,
                                         const SCEV *right) {
  SmallVector<const SCEV *, 2> operands{left, right};
  switch (kind) {
  case scAddExpr:
    return analyses.evolution.getAddExpr(operands);
  case scMulExpr:
    return analyses.evolution.getMulExpr(operands);
  case scUDivExpr:
    return analyses.evolution.getUDivExpr(left, right);
  default:
    return analyses.evolution.getMinMaxExpr(kind, operands);
  }
}

// Converts a pointer to an integer, then extends or truncates.
extern "C" const SCEV *abc_cast_scev(Analyses &analyses, const SCEV *expression, Type *type,
                                     bool isSigned) {
  if (expression->getType()->isPointerTy())
    expression = keepIfComputed(analyses.evolution.getLosslessPtrToIntExpr(expression));
  if (!expression)
    return nullptr;
  return isSigned ? analyses.evolution.getTruncateOrSignExtend(expression, type)
                  : analyses.evolution.getTruncateOrZeroExtend(expression, type);
}

extern "C" bool abc_is_scev_invariant(Analyses &analyses, const SCEV *expression, Loop *loop) {
  return analyses.evolution.isLoopInvariant(expression, loop);
}

extern "C" bool abc_can_expand_scev(Analyses &analyses, const SCEV *expression,
                                    Instruction *position) {
  return SCEVExpander(analyses.evolution, "").isSafeToExpandAt(expression, position);
}

extern "C" Value *abc_expand_scev(Analyses &analyses, const SCEV *expression,
                                  Instruction *position) {
  return SCEVExpander(analyses.evolution, "")
      .expandCodeFor(expression, expression->getType(), position);
}
