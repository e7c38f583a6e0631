// Extracts functions from a lazily loaded module, and optimizes a module as clang would.
#include "shim.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

// Null if LLVM was built without Polly.
__attribute__((weak)) PassPluginLibraryInfo getPollyPluginInfo();

// src/ffi.rs documents the values.
enum class PipelineKind : uint8_t { Os, Oz, AfterMiddleO3 };

extern "C" bool abc_materialize_function(Function &function) {
  return !errorToBool(function.materialize());
}

// Drops every definition but those of `functions`. Constants keep their initializers, so that
// loads from them fold, but are not emitted.
extern "C" bool abc_drop_other_definitions(Module &module, Function **functions, size_t count) {
  SmallPtrSet<const GlobalValue *, 32> retained(functions, functions + count);
  SmallVector<GlobalValue *> values;
  for (GlobalValue &value : module.global_values())
    values.push_back(&value);
  for (GlobalValue *value : values) {
    auto *variable = dyn_cast<GlobalVariable>(value);
    if (auto *object = dyn_cast<GlobalObject>(value))
      object->setComdat(nullptr);
    if (variable && holdsBlockAddresses(*variable))
      continue;
    if (auto *alias = dyn_cast<GlobalAlias>(value);
        alias && retained.contains(alias->getAliaseeObject()))
      alias->replaceAllUsesWith(alias->getAliasee());
    if (variable && variable->isConstant() && variable->hasDefinitiveInitializer() &&
        !variable->hasAppendingLinkage())
      variable->setLinkage(GlobalValue::AvailableExternallyLinkage);
    else if (!retained.contains(value) && !value->isDeclaration())
      dropDefinition(*value);
  }
  module.setModuleInlineAsm("");
  return !errorToBool(module.materializeAll());
}

extern "C" void abc_optimize_module(Module &module, TargetMachine &machine, PipelineKind kind) {
  bool isMinSize = kind == PipelineKind::Oz;
  PipelineTuningOptions tuning;
  tuning.LoopVectorization = !isMinSize;
  tuning.SLPVectorization = true;
  PassInstrumentationCallbacks callbacks;
  PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  abc_register_callbacks(builder);
  if (getPollyPluginInfo)
    getPollyPluginInfo().RegisterPassBuilderCallbacks(builder);

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager sccs;
  ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(sccs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, sccs, modules);
  ModulePassManager passes =
      kind == PipelineKind::AfterMiddleO3
          ? builder.buildModuleOptimizationPipeline(OptimizationLevel::O3, ThinOrFullLTOPhase::None)
          : builder.buildPerModuleDefaultPipeline(isMinSize ? OptimizationLevel::Oz
                                                            : OptimizationLevel::Os);
  passes.run(module, modules);
}
