// Intercepts optimization remarks. It changes neither the user's diagnostics nor the code.
#include "shim.h"

#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"

using namespace llvm;

namespace {

struct RemarkListener : DiagnosticHandler {
  std::unique_ptr<DiagnosticHandler> previous;
  // The listener of the compile that this one is nested in, on another context.
  RemarkListener *outer = nullptr;

  bool handleDiagnostics(const DiagnosticInfo &diagnostic) override {
    auto *remark = dyn_cast<DiagnosticInfoOptimizationBase>(&diagnostic);
    if (remark && remark->getSeverity() == DS_Remark) {
      auto arguments = remark->getArgs();
      auto callee = find_if(arguments, [](auto &argument) { return argument.Key == "Callee"; });
      StringRef name = callee == arguments.end() ? StringRef() : StringRef(callee->Val);
      bool mayComeFromRecipe =
          abc_on_remark(toFfi(remark->getRemarkName()), &remark->getFunction(), toFfi(name));
      // The vectorizer always prints a remark on a loop whose width a recipe forced.
      if (!remark->isEnabled() || (mayComeFromRecipe && remark->getPassName().empty()))
        return true;
    }
    return previous->handleDiagnostics(diagnostic);
  }

  // Enabling remarks for a pass by name makes it run extra analyses, and changes the inliner's
  // decisions. So only this general query returns true, which is enough for passes to emit remarks.
  bool isAnyRemarkEnabled() const override { return true; }
  bool isAnalysisRemarkEnabled(StringRef pass) const override {
    return previous->isAnalysisRemarkEnabled(pass);
  }
  bool isMissedOptRemarkEnabled(StringRef pass) const override {
    return previous->isMissedOptRemarkEnabled(pass);
  }
  bool isPassedOptRemarkEnabled(StringRef pass) const override {
    return previous->isPassedOptRemarkEnabled(pass);
  }
};

thread_local RemarkListener *installedListener = nullptr;

} // namespace

void installRemarkListener(LLVMContext &context) {
  auto listener = std::make_unique<RemarkListener>();
  listener->previous = context.getDiagnosticHandler();
  listener->outer = std::exchange(installedListener, listener.get());
  context.setDiagnosticHandler(std::move(listener));
}

void removeRemarkListener(LLVMContext &context) {
  if (!installedListener || context.getDiagHandlerPtr() != installedListener)
    return;
  auto previous = std::move(installedListener->previous);
  previous->HasErrors |= installedListener->HasErrors;
  installedListener = installedListener->outer;
  // The linker's handler prints every diagnostic that it receives, so the filters must apply.
  context.setDiagnosticHandler(std::move(previous), /*RespectFilters=*/true);
}
