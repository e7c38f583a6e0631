//! The structure of a loop that can be strip-mined: its trip count, inductions and effects.

use std::collections::HashSet;

use crate::analysis::{Loop, Scev};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Opcode, Value};
use crate::legality::float_exceptions::can_raise;

const MAX_BLOCK_COUNT: usize = 32;
const MAX_INSTRUCTION_COUNT: usize = 300;
const UNKNOWN_TRIP_COUNT: &str = "the trip count is not known before the loop";

pub struct LoopShape<'a> {
    pub target: Loop<'a>,
    pub latch: Block,
    /// The block whose exit is taken after `backedge_count` iterations. If `None`, that is only an
    /// upper bound, as for a branch on `i < n && sum < limit`.
    pub counted_block: Option<Block>,
    pub backedge_count: Scev<'a>,
    /// The affine header phis, with their steps.
    pub inductions: Vec<(Value, Scev<'a>)>,
    /// Whether the loop may end before `backedge_count` iterations.
    pub has_early_exit: bool,
    pub has_stores: bool,
    /// The floating-point operations that every iteration evaluates, even after code generation.
    pub certain_operations: HashSet<Value>,
}

impl<'a> LoopShape<'a> {
    pub fn has_supported_size(target: Loop) -> bool {
        target.block_count() <= MAX_BLOCK_COUNT
            && target.instructions().nth(MAX_INSTRUCTION_COUNT).is_none()
    }

    /// Such a call could unmap a page that the loop has read.
    pub fn is_opaque_call(value: Value) -> bool {
        value.as_call().is_some_and(|call| !call.is_intrinsic() && value.effects().may_write)
    }

    pub fn analyze(target: Loop<'a>) -> Result<LoopShape<'a>, Mismatch> {
        (!target.instructions().any(LoopShape::is_opaque_call)).or_unrelated()?;
        let shape = LoopShape::analyze_with_calls(target)?;
        shape.counted_block.map(|_| shape).or_reject(UNKNOWN_TRIP_COUNT)
    }

    pub fn analyze_with_calls(target: Loop<'a>) -> Result<LoopShape<'a>, Mismatch> {
        let latch = target.latch().filter(|latch| latch.terminator().is(Opcode::LLVMBr));
        let latch = latch.or_unrelated()?;
        let position = target.predecessor().or_unrelated()?.terminator();
        target.is_safe_to_clone().or_unrelated()?;
        let is_shared = |value: Value| {
            value.access_address().map_or_else(|| value.is_atomic(), |_| !value.is_simple_access())
        };
        (!target.instructions().any(is_shared)).or_reject("an access is volatile or atomic")?;
        let is_available = |scev: &Scev| scev.can_expand_at(position);
        let exits = target.list_exit_edges();
        let unbounded_count =
            target.analyses.function.module().integer_type(64).constant(u64::MAX >> 1);
        let counted_exit = (exits.iter().rev())
            .filter(|(block, _)| {
                target.is_unconditional(*block) && block.as_conditional_branch().is_some()
            })
            .find_map(|&(block, _)| {
                Some((Some(block), target.get_exit_count(block).filter(is_available)?))
            });
        let (counted_block, backedge_count) = counted_exit
            .or_else(|| Some((None, target.get_max_backedge_count().filter(is_available)?)))
            .or_else(|| Some((None, target.analyses.get_scev(unbounded_count)?)))
            .filter(|(_, count)| count.ty().is_integer() && count.ty().element_bits() <= 64)
            .or_reject(UNKNOWN_TRIP_COUNT)?;
        let find_step = |phi: Value| {
            let (_, step) = target.analyses.get_scev(phi)?.as_affine(target)?;
            (is_available(&step) && phi.ty().element_bits() <= 64).then_some((phi, step))
        };
        let has_early_exit = counted_block.is_none()
            || exits.len() > 1
            || target.instructions().any(|value| !value.effects().always_continues);
        let has_stores = target.instructions().any(|value| value.effects().may_write);
        let is_regular = !has_early_exit && !has_stores;
        Ok(LoopShape {
            target,
            latch,
            counted_block,
            backedge_count,
            inductions: target.header().phis().filter_map(find_step).collect(),
            has_early_exit,
            has_stores,
            certain_operations: if is_regular {
                find_certain_operations(target)
            } else {
                HashSet::new()
            },
        })
    }

    /// The caller must show that no write changes what the vector code reads.
    pub fn assume_unchanged_inputs(&mut self) {
        let target = self.target;
        let may_change_rounding = |value: Value| {
            LoopShape::is_opaque_call(value)
                && !value.as_call().is_some_and(|call| target.analyses.is_library_call(call))
        };
        self.has_stores = false;
        if !self.has_early_exit && !target.instructions().any(may_change_rounding) {
            self.certain_operations = find_certain_operations(target);
        }
    }

    /// The header phis other than inductions.
    pub fn list_states(&self) -> Vec<Value> {
        self.target.header().phis().filter(|&phi| self.find_step(phi).is_none()).collect()
    }

    /// Halves `lane_count` until a strip fits in a constant trip count.
    pub fn limit_lane_count(&self, lane_count: u32) -> u32 {
        let count = self
            .backedge_count
            .as_constant()
            .filter(|count| (0..lane_count.into()).contains(count));
        count.map_or(lane_count, |count| 1 << count.max(1).ilog2())
    }

    pub fn find_step(&self, phi: Value) -> Option<Scev<'a>> {
        self.inductions.iter().find(|(induction, _)| *induction == phi).map(|&(_, step)| step)
    }

    /// Whether `block` runs in each of the first `backedge_count` iterations.
    pub fn always_runs(&self, block: Block) -> bool {
        !self.has_early_exit && self.target.is_unconditional(block)
    }

    pub fn is_in_subloop(&self, block: Block) -> bool {
        self.target.analyses.find_loop(block) != Some(self.target)
    }
}

/// The code generator may move an operation under a branch if only one arm of a select, or one
/// side of a logical operation, uses it.
fn find_certain_operations(target: Loop) -> HashSet<Value> {
    let mut worklist: Vec<_> = target.list_blocks().into_iter().map(Block::terminator).collect();
    worklist.extend(target.header().phis().filter_map(|phi| target.get_next_value(phi)));
    worklist.extend(target.instructions().filter(|value| value.has_side_effects()));
    let mut evaluated = HashSet::new();
    while let Some(value) = worklist.pop() {
        if target.defines(value)
            && target.is_unconditional(value.block())
            && evaluated.insert(value)
        {
            let operand_count = match value.opcode() {
                Some(Opcode::LLVMPHI) => 0,
                Some(Opcode::LLVMAnd | Opcode::LLVMOr) if value.ty().is_boolean() => 0,
                Some(Opcode::LLVMSelect) => 1,
                _ => value.operand_count(),
            };
            worklist.extend(value.operands().take(operand_count));
        }
    }
    evaluated.retain(|&value| can_raise(value) || value.as_call().is_some());
    evaluated
}
