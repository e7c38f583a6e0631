// Copies a few functions into a module of their own, in time proportional to their size.
#include "shim.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace {

// Declares each global that the copies reference.
struct GlobalDeclarer final : ValueMaterializer {
  Module &module;
  uint64_t maxInitializerBytes;

  GlobalDeclarer(Module &module, uint64_t maxInitializerBytes)
      : module(module), maxInitializerBytes(maxInitializerBytes) {}

  Value *materialize(Value *value) override {
    auto *global = dyn_cast<GlobalValue>(value);
    return global ? declare(*global) : nullptr;
  }

  GlobalValue *declare(GlobalValue &global) {
    auto linkage = global.hasExternalWeakLinkage() ? GlobalValue::ExternalWeakLinkage
                                                   : GlobalValue::ExternalLinkage;
    GlobalValue *declaration;
    if (auto *type = dyn_cast<FunctionType>(global.getValueType())) {
      Function *copy = Function::Create(type, linkage, global.getName(), module);
      if (auto *function = dyn_cast_or_null<Function>(global.getAliaseeObject())) {
        copy->setAttributes(function->getAttributes());
        copy->setCallingConv(function->getCallingConv());
      }
      declaration = copy;
    } else {
      auto *copy = new GlobalVariable(module, global.getValueType(), false, linkage, nullptr,
                                      global.getName(), nullptr, global.getThreadLocalMode(),
                                      global.getAddressSpace());
      if (auto *variable = dyn_cast<GlobalVariable>(&global))
        copyConstant(*variable, *copy);
      declaration = copy;
    }
    declaration->setDSOLocal(global.isDSOLocal());
    return declaration;
  }

  // Loads from a constant can fold only if it keeps its initializer.
  void copyConstant(GlobalVariable &variable, GlobalVariable &copy) {
    copy.setAlignment(variable.getAlign());
    copy.setConstant(variable.isConstant());
    if (variable.isConstant() && variable.hasDefinitiveInitializer() &&
        module.getDataLayout().getTypeAllocSize(variable.getValueType()) <= maxInitializerBytes &&
        !variable.getInitializer()->needsRelocation()) {
      copy.setInitializer(variable.getInitializer());
      copy.setLinkage(GlobalValue::AvailableExternallyLinkage);
    }
  }
};

// `CloneFunctionInto` would also copy the compile unit's debug information.
void copyBodyWithoutDebugInfo(Function &original, Function &copy, ValueToValueMapTy &valueMap) {
  for (auto [from, to] : zip(original.args(), copy.args()))
    valueMap[&from] = &to;
  for (BasicBlock &block : original)
    valueMap[&block] = CloneBasicBlock(&block, valueMap, "", &copy, nullptr, /*MapAtoms=*/false);
  if (original.hasPersonalityFn())
    copy.setPersonalityFn(original.getPersonalityFn());
  copy.setMetadata(LLVMContext::MD_prof, original.getMetadata(LLVMContext::MD_prof));
  stripDebugInfo(copy);
}

} // namespace

// The new module is in the same context. No function may have an address-taken block.
extern "C" Module *abc_isolate_functions(Function **functions, size_t count,
                                         uint64_t maxInitializerBytes) {
  Module &source = *functions[0]->getParent();
  auto *module = new Module(source.getSourceFileName(), source.getContext());
  module->setTargetTriple(source.getTargetTriple());
  module->setDataLayout(source.getDataLayout());
  SmallVector<Module::ModuleFlagEntry> flags;
  source.getModuleFlagsMetadata(flags);
  for (auto &flag : flags)
    if (flag.Key->getString() != "CG Profile") // It references the source module's functions.
      module->addModuleFlag(flag.Behavior, flag.Key->getString(), flag.Val);

  GlobalDeclarer declarer(*module, maxInitializerBytes);
  ValueToValueMapTy valueMap;
  SmallVector<Function *> copies;
  for (Function *original : ArrayRef(functions, count)) {
    copies.push_back(cast<Function>(declarer.declare(*original)));
    valueMap[original] = copies.back();
    copyBodyWithoutDebugInfo(*original, *copies.back(), valueMap);
  }
  for (Function *copy : copies)
    RemapFunction(*copy, valueMap, RF_None, nullptr, &declarer);
  return module;
}
