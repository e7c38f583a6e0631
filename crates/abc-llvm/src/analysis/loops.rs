//! The methods of loops.

use std::iter::successors;
use std::ptr::null_mut;

use super::{Loop, Scev};
use crate::ffi::{self, FfiString, llvm};
use crate::ir::{Block, Call, Opcode, Value, non_null};

impl PartialEq for Loop<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl<'a> Loop<'a> {
    pub fn header(self) -> Block {
        Block(llvm!(ffi::abc_get_loop_header(self.handle)))
    }

    /// The source of the only backedge.
    pub fn latch(self) -> Option<Block> {
        non_null(llvm!(ffi::abc_get_loop_latch(self.handle))).map(Block)
    }

    /// The only block outside the loop that branches to its header. In canonical form, it is the
    /// preheader.
    pub fn predecessor(self) -> Option<Block> {
        non_null(llvm!(ffi::abc_get_loop_predecessor(self.handle))).map(Block)
    }

    pub fn parent(self) -> Option<Loop<'a>> {
        self.analyses.wrap_loop(llvm!(ffi::abc_get_parent_loop(self.handle)))
    }

    /// This loop and its ancestors, innermost first.
    pub fn enclosing_loops(self) -> impl Iterator<Item = Loop<'a>> {
        successors(Some(self), |inner| inner.parent())
    }

    /// The loops directly inside this one, in program order.
    pub fn list_subloops(self) -> Vec<Loop<'a>> {
        let find_headed_loop =
            |block| self.analyses.find_loop(block).filter(|inner| inner.header() == block);
        let loops = self.list_blocks().into_iter().filter_map(find_headed_loop);
        loops.filter(|inner| inner.parent() == Some(self)).collect()
    }

    pub fn is_innermost(self) -> bool {
        self.list_subloops().is_empty()
    }

    /// Includes the blocks of subloops.
    pub fn block_count(self) -> usize {
        llvm!(ffi::abc_list_loop_blocks(self.analyses.handle, self.handle, null_mut()))
    }

    /// In reverse postorder, with the blocks of subloops.
    pub fn list_blocks(self) -> Vec<Block> {
        let mut blocks = vec![Block(null_mut()); self.block_count()];
        llvm!(ffi::abc_list_loop_blocks(
            self.analyses.handle,
            self.handle,
            blocks.as_mut_ptr().cast()
        ));
        blocks
    }

    /// In the order of [`Loop::list_blocks`].
    pub fn instructions(self) -> impl Iterator<Item = Value> {
        self.list_blocks().into_iter().flat_map(Block::instructions)
    }

    pub fn contains(self, block: Block) -> bool {
        llvm!(ffi::abc_loop_contains(self.handle, block.0))
    }

    /// Whether `value` is an instruction in the loop.
    pub fn defines(self, value: Value) -> bool {
        value.opcode().is_some() && self.contains(value.block())
    }

    /// Whether `value` is invariant unless the loop changes memory that it is loaded from.
    pub fn is_likely_invariant(self, value: Value) -> bool {
        fn check_operands(target: Loop, value: Value, depth: u32) -> bool {
            !target.defines(value)
                || (depth > 0
                    && !value.is_phi()
                    && !value.has_side_effects()
                    && value.operands().all(|operand| check_operands(target, operand, depth - 1)))
        }
        check_operands(self, value, 4)
    }

    /// Each edge's block inside the loop, and its block outside.
    pub fn list_exit_edges(self) -> Vec<(Block, Block)> {
        let edges = (self.list_blocks().into_iter())
            .flat_map(|block| block.successors().map(move |successor| (block, successor)));
        edges.filter(|&(_, successor)| !self.contains(successor)).collect()
    }

    /// The value of a header phi in the first iteration.
    pub fn get_initial_value(self, phi: Value) -> Option<Value> {
        phi.find_incoming(self.predecessor()?)
    }

    /// The value of a header phi in the next iteration.
    pub fn get_next_value(self, phi: Value) -> Option<Value> {
        phi.find_incoming(self.latch()?)
    }

    /// Whether `block` runs in every iteration that reaches the backedge.
    pub fn is_unconditional(self, block: Block) -> bool {
        self.latch().is_some_and(|latch| self.analyses.dominates(block, latch))
    }

    /// Whether an `indirectbr` or a `callbr` is in the loop or enters it. Their edges cannot be
    /// split, so the loop may lack a preheader and dedicated exits.
    pub fn has_indirect_edges(self) -> bool {
        let mut blocks = self.header().predecessors().chain(self.list_blocks());
        blocks.any(|block| {
            matches!(block.terminator().opcode(), Some(Opcode::LLVMIndirectBr | Opcode::LLVMCallBr))
        })
    }

    /// False if the loop has an indirect branch, or a call that must not be duplicated. That
    /// includes `setjmp`, since a `longjmp` would not restore the state that selects a copy.
    pub fn is_safe_to_clone(self) -> bool {
        llvm!(ffi::abc_is_safe_to_clone(self.handle))
            && !self.instructions().filter_map(Value::as_call).any(Call::may_return_twice)
    }

    /// The trip count minus 1.
    pub fn get_backedge_count(self) -> Option<Scev<'a>> {
        self.query_exit_count(None, false)
    }

    /// An upper bound of the backedge count, from the exits whose count is computable.
    pub fn get_max_backedge_count(self) -> Option<Scev<'a>> {
        self.query_exit_count(None, true)
    }

    /// The backedge count if `exiting` were the only exit.
    pub fn get_exit_count(self, exiting: Block) -> Option<Scev<'a>> {
        self.query_exit_count(Some(exiting), false)
    }

    fn query_exit_count(self, exiting: Option<Block>, is_upper_bound: bool) -> Option<Scev<'a>> {
        let (analyses, exiting) = (self.analyses, exiting.map_or(null_mut(), |block| block.0));
        analyses.wrap_scev(llvm!(ffi::abc_get_exit_count(
            analyses.handle,
            self.handle,
            exiting,
            is_upper_bound
        )))
    }

    /// Sets a property in the loop's `llvm.loop` metadata, such as `llvm.loop.unroll.count`.
    pub fn set_property(self, name: &str, value: u32) {
        llvm!(ffi::abc_set_loop_property(self.handle, FfiString::new(name), value))
    }

    /// Whether the loop has the property `name`, with or without a value.
    pub fn has_property(self, name: &[u8]) -> bool {
        let mut latches = self.header().predecessors().filter(|&block| self.contains(block));
        latches.any(|latch| latch.terminator().list_loop_properties().contains(&name))
    }

    pub fn get_property(self, name: &str) -> Option<u32> {
        llvm!(ffi::abc_get_loop_property(self.handle, FfiString::new(name))).try_into().ok()
    }
}
