//! The features for the early stage, before LLVM's simplification pipeline has run.

use std::collections::HashSet;

use abc_plan::Feature::*;
use abc_plan::Features;

use crate::ir::Function;
use crate::ir::Opcode::*;
use crate::legality::guards;

pub fn extract_early_features(function: Function) -> Features {
    let (mut features, mut visited) = (Features::default(), HashSet::new());
    features[SizeLevel] = guards::get_size_level(function);
    for block in function.blocks() {
        visited.insert(block);
        features.add(EarlyBlockCount, 1);
        features
            .add(EarlyBackEdgeCount, block.successors().any(|next| visited.contains(&next)).into());
    }
    for instruction in function.instructions() {
        features.add(EarlyInstructionCount, 1);
        let call = instruction.as_call().filter(|call| !call.is_intrinsic());
        let class = match instruction.opcode() {
            _ if call.and_then(|call| call.callee()).is_some_and(Function::is_defined) => {
                EarlyLocalCallCount
            }
            _ if call.is_some() => EarlyExternalCallCount,
            Some(LLVMBr | LLVMSwitch) if instruction.successor_count() > 1 => EarlyBranchCount,
            Some(LLVMPHI) => EarlyPhiCount,
            Some(LLVMLoad) => EarlyLoadCount,
            Some(LLVMStore) => EarlyStoreCount,
            Some(LLVMGetElementPtr) => EarlyGepCount,
            Some(LLVMSExt | LLVMZExt) => EarlyExtensionCount,
            _ => continue,
        };
        features.add(class, 1);
    }
    features
}
