// Splits a module, for the tuner, into a reference object that is compiled once and patch objects
// that replace a few of its functions. Both come from one snapshot, and the linker keeps the first
// of two definitions. The split follows the last IR pass, so that each function gets the same code
// as in the whole module.
#include "shim.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace {

// Each object keeps its own copy of `unnamed_addr` constants, of jump tables, and of the functions
// that a transformation added.
bool staysPrivate(const GlobalValue &value) {
  if (auto *function = dyn_cast<Function>(&value))
    return function->hasFnAttribute("abc-support");
  auto *variable = dyn_cast<GlobalVariable>(&value);
  if (!variable || !variable->hasLocalLinkage() || !variable->isConstant())
    return false;
  return variable->hasGlobalUnnamedAddr() || holdsBlockAddresses(*variable);
}

void replaceByDeclaration(GlobalValue &value) {
  Module &module = *value.getParent();
  GlobalValue *declaration;
  if (auto *type = dyn_cast<FunctionType>(value.getValueType()))
    declaration = Function::Create(type, GlobalValue::ExternalLinkage, "", module);
  else
    declaration =
        new GlobalVariable(module, value.getValueType(), false, GlobalValue::ExternalLinkage,
                           nullptr, "", nullptr, value.getThreadLocalMode());
  declaration->setVisibility(value.getVisibility());
  declaration->takeName(&value);
  value.replaceAllUsesWith(declaration);
  value.eraseFromParent();
}

} // namespace

bool holdsBlockAddresses(const GlobalVariable &variable) {
  return variable.hasInitializer() &&
         any_of(variable.getInitializer()->operands(), IsaPred<BlockAddress>);
}

void dropDefinition(GlobalValue &value) {
  if (value.hasAppendingLinkage()) {
    value.eraseFromParent();
  } else if (auto *function = dyn_cast<Function>(&value)) {
    function->deleteBody();
    function->setComdat(nullptr);
  } else if (auto *variable = dyn_cast<GlobalVariable>(&value)) {
    variable->setInitializer(nullptr);
    variable->setLinkage(GlobalValue::ExternalLinkage);
    variable->setComdat(nullptr);
  } else {
    replaceByDeclaration(value);
  }
}

// Makes the module's definitions visible to other objects, with `suffix` appended to local names.
// With `isPatch`, keeps only the definitions of `functions`.
extern "C" void abc_prepare_for_patching(PassContext &context, Module &module, FfiString suffix,
                                         Function **functions, size_t count, bool isPatch) {
  SmallPtrSet<const GlobalObject *, 32> replaceable(functions, functions + count);
  SmallVector<std::pair<GlobalValue *, bool>> shared;
  for (GlobalValue &value : module.global_values())
    if (staysPrivate(value))
      cast<GlobalObject>(value).setComdat(nullptr);
    else if (!value.isDeclarationForLinker())
      shared.push_back({&value, replaceable.contains(value.getAliaseeObject())});

  unsigned unnamedCount = 0;
  for (auto [value, isReplaceable] : shared) {
    if (value->hasLocalLinkage()) {
      std::string name = value->hasName() ? value->getName().str() : std::to_string(unnamedCount++);
      value->setName(name + suffix.view().str());
      value->setLinkage(GlobalValue::ExternalLinkage);
      value->setVisibility(GlobalValue::HiddenVisibility);
      // Other modules have a comdat of the same name, whose members have other suffixes.
      if (auto *object = dyn_cast<GlobalObject>(value))
        object->setComdat(nullptr);
    }
    if (isPatch && !isReplaceable) {
      if (auto *function = dyn_cast<Function>(value))
        context.analyses.clear(*function, function->getName());
      dropDefinition(*value);
      continue;
    }
    if (value->hasLinkOnceLinkage())
      value->setLinkage(GlobalValue::WeakODRLinkage);
    if (auto *object = dyn_cast<GlobalObject>(value); object && isPatch)
      object->setComdat(nullptr);
    // In a shared library, calls would otherwise use a local alias and bypass the patch.
    if (isReplaceable && !isPatch && value->hasDefaultVisibility() &&
        module.getPIELevel() == PIELevel::Default && module.getPICLevel() != PICLevel::NotPIC)
      value->setDSOLocal(false);
  }
  if (isPatch)
    module.setModuleInlineAsm("");
}
