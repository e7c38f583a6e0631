// Copies functions, and installs a clone in place of its original.
#include "shim.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

// Creates an internal copy that follows `original` in the module and shares its comdat.
extern "C" Function *abc_copy_function(Function &original, FfiString name) {
  ValueToValueMapTy valueMap;
  Function *copy = CloneFunction(&original, valueMap);
  copy->setName(name.view());
  copy->setLinkage(GlobalValue::InternalLinkage);
  copy->setComdat(original.getComdat());
  auto &functions = original.getParent()->getFunctionList();
  functions.splice(std::next(original.getIterator()), functions, copy->getIterator());
  return copy;
}

// Moves the name, linkage and uses of `original` to `copy`. `original` becomes internal.
extern "C" void abc_replace_with_copy(Function &original, FfiString newName, Function &copy) {
  copy.setLinkage(original.getLinkage());
  copy.setVisibility(original.getVisibility());
  copy.setDSOLocal(original.isDSOLocal());
  copy.setUnnamedAddr(original.getUnnamedAddr());
  copy.takeName(&original);
  original.replaceAllUsesWith(&copy);
  original.setName(newName.view());
  original.setLinkage(GlobalValue::InternalLinkage);
}

extern "C" bool abc_has_large_code_model(const Function &function) {
  return function.getParent()->getCodeModel() == CodeModel::Large;
}

extern "C" bool abc_has_branch_protection(const Module &module) {
  return module.getModuleFlag("cf-protection-branch");
}

// src/ffi.rs documents the fields.
struct CodeFragment {
  FfiString bytes;
  GlobalValue *target;
  uint32_t trailingByteCount;
};

// Sets the function's prologue data to the machine code in `fragments`.
extern "C" void abc_set_prologue(Function &function, const CodeFragment *fragments, size_t count) {
  Type *int32 = Type::getInt32Ty(function.getContext());
  Type *int64 = Type::getInt64Ty(function.getContext());
  auto getAddress = [&](GlobalValue *value) {
    // A private alias is a label that no other definition can interpose.
    if (isa<Function>(value) && (value == &function || !value->hasLocalLinkage()))
      value = GlobalAlias::create(GlobalValue::PrivateLinkage, "abc.entry", value);
    return ConstantExpr::getPtrToInt(value, int64);
  };
  Constant *entry = getAddress(&function);
  SmallVector<Constant *> code;
  unsigned length = 0;
  for (const CodeFragment &fragment : ArrayRef(fragments, count)) {
    code.push_back(
        ConstantDataArray::getString(function.getContext(), fragment.bytes.view(), false));
    length += fragment.bytes.length;
    if (!fragment.target)
      continue;
    length += 4;
    Constant *distance = ConstantExpr::getSub(getAddress(fragment.target), entry);
    distance = ConstantExpr::getSub(distance,
                                    ConstantInt::get(int64, length + fragment.trailingByteCount));
    code.push_back(ConstantExpr::getTrunc(distance, int32));
  }
  function.setPrologueData(ConstantStruct::getAnon(code, /*Packed=*/true));
}
