// One function's analyses. They are computed here instead of being requested from the analysis
// manager, since results cached there could change later passes' decisions.
#pragma once

#include "shim.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BasicAliasAnalysis.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/ScopedNoAliasAA.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TypeBasedAliasAnalysis.h"
#include "llvm/IR/Dominators.h"

struct Analyses {
  llvm::Function &function;
  llvm::TargetLibraryInfo library;
  llvm::DominatorTree dominators{function};
  llvm::LoopInfo loops{dominators};
  llvm::AssumptionCache assumptions{function};
  llvm::ScalarEvolution evolution{function, library, assumptions, dominators, loops};
  llvm::BasicAAResult basicAliases{function.getDataLayout(), function, library, assumptions,
                                   &dominators};
  llvm::TypeBasedAAResult typeBasedAliases{false};
  llvm::ScopedNoAliasAAResult scopedAliases = llvm::ScopedNoAliasAAResult();
  llvm::AAResults aliases{library};
};
