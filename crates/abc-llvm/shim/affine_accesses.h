// Whether a block's addresses and conditions are affine functions of its loops' induction
// variables.
#pragma once

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"

// Strides are classified in the block's innermost loop and the two loops around it.
constexpr unsigned LEVEL_COUNT = 3;

// src/ffi.rs documents the fields.
struct AffineAccessInfo {
  uint32_t minAffineDepth;
  bool isUnsupported;
  uint32_t stridedAccesses[LEVEL_COUNT], invariantAccesses[LEVEL_COUNT];
};

AffineAccessInfo analyzeAffineAccesses(llvm::BasicBlock &block, llvm::LoopInfo &loops,
                                       llvm::ScalarEvolution &evolution);
