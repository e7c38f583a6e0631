// Registers the hooks with the IR pipeline.
#include "shim.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace {

const Function *getEnclosingFunction(const Any &unit) {
  if (auto *function = any_cast<const Function *>(&unit))
    return *function;
  if (auto *loop = any_cast<const Loop *>(&unit))
    return (*loop)->getHeader()->getParent();
  return nullptr;
}

// The state of one pipeline. LLVM builds all of it before it runs any pass, so `phase` is known
// to the first pass although only later extension points report it.
struct Pipeline {
  PassBuilder &builder;
  LtoPhase phase = LtoPhase::Inactive;
  bool isForSize = false;
  // Null until the first pass runs.
  ModuleAnalysisManager *analyses = nullptr;
  OptionReadLock lock{};

  // Called at each extension point. Returns whether abc's stages run in this pipeline.
  bool configure(OptimizationLevel level, LtoPhase currentPhase) {
    auto *callbacks = builder.getPassInstrumentationCallbacks();
    if (level.getSpeedupLevel() < 2 || !callbacks)
      return false;
    if (phase != LtoPhase::Inactive)
      return phase != LtoPhase::PreLink;
    phase = currentPhase;
    isForSize = level.isOptimizingForSize();
    callbacks->registerShouldRunOptionalPassCallback([](StringRef pass, Any unit) {
      return abc_before_pass(toFfi(pass), getEnclosingFunction(unit));
    });
    callbacks->registerAfterPassCallback(
        [](StringRef pass, Any unit, const PreservedAnalyses &result) {
          abc_after_pass(toFfi(pass), getEnclosingFunction(unit), !result.areAllPreserved());
        });
    return phase != LtoPhase::PreLink;
  }

  PreservedAnalyses startSession(Module &module, ModuleAnalysisManager &manager) {
    if (!std::exchange(analyses, &manager) && phase != LtoPhase::Inactive &&
        abc_start_session(&module, phase, isForSize))
      installRemarkListener(module.getContext());
    return PreservedAnalyses::all();
  }

  PreservedAnalyses runStage(Module &module, bool (*stage)(PassContext *, Module *)) {
    PassContext context{
        builder, analyses->getResult<FunctionAnalysisManagerModuleProxy>(module).getManager()};
    if (stage == abc_run_backend_stage)
      removeRemarkListener(module.getContext());
    if (!stage(&context, &module))
      return PreservedAnalyses::all();
    // A stage invalidates the analyses of each function that it changes. The other functions keep
    // theirs: recomputing an analysis can change the code, which must equal the baseline's.
    PreservedAnalyses preserved;
    preserved.preserveSet<AllAnalysesOn<Function>>();
    preserved.preserve<FunctionAnalysisManagerModuleProxy>();
    return preserved;
  }
};

// Starts the session if it has not started yet, then runs `stage` unless it is null.
struct AbcPass : PassInfoMixin<AbcPass> {
  std::shared_ptr<Pipeline> pipeline;
  bool (*stage)(PassContext *, Module *);

  static bool isRequired() { return true; }
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &analyses) {
    PreservedAnalyses allPreserved = pipeline->startSession(module, analyses);
    return stage ? pipeline->runStage(module, stage) : allPreserved;
  }
};

LtoPhase convertPhase(ThinOrFullLTOPhase phase) {
  if (phase == ThinOrFullLTOPhase::None)
    return LtoPhase::NoLto;
  return phase == ThinOrFullLTOPhase::ThinLTOPostLink ? LtoPhase::PostLink : LtoPhase::PreLink;
}

// Full LTO has no extension point between the inliner and the vectorizer. It requires GlobalsAA
// at exactly that position and nowhere else, so that pass triggers the middle stage.
void registerFullLto(const std::shared_ptr<Pipeline> &pipeline) {
  pipeline->builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [pipeline](ModulePassManager &passes, OptimizationLevel level) {
        if (!pipeline->configure(level, LtoPhase::PostLink))
          return;
        passes.addPass(AbcPass{{}, pipeline, nullptr});
        pipeline->builder.getPassInstrumentationCallbacks()->registerBeforeNonSkippedPassCallback(
            [pipeline](StringRef pass, Any unit) {
              if (!pass.starts_with("RequireAnalysisPass<") || !pass.contains("GlobalsAA"))
                return;
              auto &module = const_cast<Module &>(*any_cast<const Module *>(unit));
              pipeline->analyses->invalidate(module,
                                             pipeline->runStage(module, abc_run_middle_stage));
            });
      });
  pipeline->builder.registerFullLinkTimeOptimizationLastEPCallback(
      [pipeline](ModulePassManager &passes, OptimizationLevel level) {
        if (pipeline->configure(level, LtoPhase::PostLink))
          passes.addPass(AbcPass{{}, pipeline, abc_run_backend_stage});
      });
}

} // namespace

extern "C" void abc_register_callbacks(PassBuilder &builder) {
  std::shared_ptr<Pipeline> pipeline(new Pipeline{builder});
  auto createCallback = [pipeline](bool (*stage)(PassContext *, Module *)) {
    return [pipeline, stage](ModulePassManager &passes, OptimizationLevel level, auto phase) {
      if (pipeline->configure(level, convertPhase(phase)))
        passes.addPass(AbcPass{{}, pipeline, stage});
    };
  };
  builder.registerPipelineStartEPCallback([pipeline](ModulePassManager &passes, OptimizationLevel) {
    passes.addPass(AbcPass{{}, pipeline, nullptr});
  });
  // This is also the first extension point of a ThinLTO back end.
  builder.registerPipelineEarlySimplificationEPCallback(createCallback(abc_run_early_stage));
  builder.registerOptimizerEarlyEPCallback(createCallback(abc_run_middle_stage));
  builder.registerOptimizerLastEPCallback(createCallback(abc_run_backend_stage));
  registerFullLto(pipeline);
  registerCodegenHooks();
}

// Returns false if `pipeline` does not parse.
extern "C" bool abc_run_pipeline(PassContext &context, Function &function, FfiString pipeline) {
  FunctionPassManager passes;
  if (errorToBool(context.builder.parsePassPipeline(passes, pipeline.view())))
    return false;
  passes.run(function, context.analyses);
  return true;
}

extern "C" void abc_invalidate_analyses(PassContext &context, Function &function) {
  context.analyses.clear(function, function.getName());
}
