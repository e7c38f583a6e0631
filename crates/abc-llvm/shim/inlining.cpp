// LLVM's inline cost model and inliner, for single call sites.
#include "shim.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

// Whether LLVM's inliner would inline `call` with this `threshold`.
extern "C" bool abc_is_below_inline_threshold(PassContext &context, CallBase &call,
                                              int32_t threshold) {
  auto assumptions = [&](Function &function) -> AssumptionCache & {
    return context.analyses.getResult<AssumptionAnalysis>(function);
  };
  auto library = [&](Function &function) -> const TargetLibraryInfo & {
    return context.analyses.getResult<TargetLibraryAnalysis>(function);
  };
  auto &target = context.analyses.getResult<TargetIRAnalysis>(*call.getCalledFunction());
  return bool(getInlineCost(call, getInlineParams(threshold), target, assumptions, library));
}

extern "C" bool abc_inline_call(CallBase &call) {
  InlineFunctionInfo info;
  return InlineFunction(call, info, /*MergeAttributes=*/true).isSuccess();
}
