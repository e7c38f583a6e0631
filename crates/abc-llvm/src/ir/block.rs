//! The methods of basic blocks and their terminators.

use std::ptr::null_mut;

use llvm_sys::core::*;

use super::c_api::{iterate_list, non_null};
use super::{Block, Function, Opcode, Value};
use crate::ffi::llvm;

impl Block {
    pub fn instructions(self) -> impl Iterator<Item = Value> {
        iterate_list(llvm!(LLVMGetFirstInstruction(self.0)), LLVMGetNextInstruction).map(Value)
    }

    pub fn function(self) -> Function {
        Function(llvm!(LLVMGetBasicBlockParent(self.0)))
    }

    pub fn terminator(self) -> Value {
        Value(llvm!(LLVMGetBasicBlockTerminator(self.0)))
    }

    pub fn successors(self) -> impl Iterator<Item = Block> {
        let terminator = self.terminator();
        (0..terminator.successor_count())
            .map(move |index| Block(llvm!(LLVMGetSuccessor(terminator.0, index))))
    }

    /// The value that the block returns when it is entered from `previous`, if it ends in a `ret`.
    pub fn find_return_value_from(self, previous: Block) -> Option<Value> {
        /// Bounds the search in a phi, which would otherwise take quadratic time.
        const MAX_INCOMING_COUNT: u32 = 256;
        let terminator = Some(self.terminator())
            .filter(|terminator| terminator.opcode() == Some(Opcode::LLVMRet))?;
        let result = terminator.operands().next()?;
        if result.opcode() != Some(Opcode::LLVMPHI) {
            return Some(result);
        }
        let mut incoming = 0..llvm!(LLVMCountIncoming(result.0)).min(MAX_INCOMING_COUNT);
        let index =
            incoming.find(|&index| llvm!(LLVMGetIncomingBlock(result.0, index)) == previous.0);
        Some(index.map_or(result, |index| Value(llvm!(LLVMGetIncomingValue(result.0, index)))))
    }
}

impl Value {
    pub fn successor_count(self) -> u32 {
        llvm!(LLVMGetNumSuccessors(self.0))
    }

    /// The condition of a conditional branch.
    pub fn condition(self) -> Value {
        Value(llvm!(LLVMGetCondition(self.0)))
    }

    /// The constant and the successor of each case of a `switch`.
    pub fn switch_cases(self) -> impl Iterator<Item = (Value, Block)> {
        (1..self.successor_count()).map(move |index| {
            llvm!((
                Value(LLVMGetSwitchCaseValue(self.0, index)),
                Block(LLVMGetSuccessor(self.0, index))
            ))
        })
    }

    pub fn set_condition(self, condition: Value) {
        llvm!(LLVMSetCondition(self.0, condition.0))
    }

    /// Whether a profile or `__builtin_expect` has given the branch weights.
    pub fn has_branch_weights(self) -> bool {
        !llvm!(LLVMGetMetadata(self.0, self.metadata_kind("prof"))).is_null()
    }

    /// The weights of a conditional branch or a `select`, from a profile or `__builtin_expect`.
    pub fn get_branch_weights(self) -> Option<[u32; 2]> {
        let node = Value(non_null(llvm!(LLVMGetMetadata(self.0, self.metadata_kind("prof"))))?);
        let weights = node.operands().filter_map(Value::as_integer).map(|weight| weight as u32);
        weights.collect::<Vec<_>>().try_into().ok()
    }

    /// Keeps the code generator from adding branches for a `select` or for a branch's condition.
    pub fn set_unpredictable(self) {
        llvm!({
            let context = LLVMGetValueContext(self.0);
            let node = LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, null_mut(), 0));
            LLVMSetMetadata(self.0, self.metadata_kind("unpredictable"), node);
        })
    }

    pub fn is_unpredictable(self) -> bool {
        !llvm!(LLVMGetMetadata(self.0, self.metadata_kind("unpredictable"))).is_null()
    }

    /// Sets the `branch_weights` of a conditional branch.
    pub fn set_branch_weights(self, weights: [u32; 2]) {
        const TAG: &str = "branch_weights";
        llvm!({
            let context = LLVMGetValueContext(self.0);
            let [first, second] = weights.map(|weight| {
                LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(context), weight.into(), 0))
            });
            let mut operands =
                [LLVMMDStringInContext2(context, TAG.as_ptr().cast(), TAG.len()), first, second];
            let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
            LLVMSetMetadata(self.0, self.metadata_kind("prof"), LLVMMetadataAsValue(context, node));
        })
    }
}
