//! Emits straight-line code with run-time checks, each of which branches to a fallback block.

use std::collections::HashMap;

use super::expression::build_operation;
use crate::analysis::{Scev, ScevKind};
use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};

const CHECK_WEIGHTS: [u32; 2] = [2000, 1];

/// One outer iteration of a group.
pub struct Lane {
    /// An `i64` that counts the outer loop's iterations from 0.
    pub iteration: Value,
    /// The lane's copies of the outer loop's instructions.
    pub values: HashMap<Value, Value>,
}

impl Lane {
    pub fn get_value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }
}

pub struct Emitter<'a> {
    pub builder: Builder,
    /// It has no phis. New blocks precede it in the layout.
    pub fallback: Block,
    /// The expansions of the outer loop's invariants.
    pub invariants: &'a [(Scev<'a>, Value)],
}

impl Emitter<'_> {
    pub fn get_invariant(&self, scev: Scev) -> Value {
        let entry = self.invariants.iter().find(|(candidate, _)| *candidate == scev);
        entry.expect("every invariant is expanded before the rewrite").1
    }

    /// An `i64`.
    pub fn constant(&self, value: u64) -> Value {
        self.builder.integer_type(64).constant(value)
    }

    pub fn create_block(&self) -> Block {
        self.fallback.insert_block_before()
    }

    /// Branches to `block`, and continues there.
    pub fn continue_in(&self, block: Block) {
        self.builder.build_branch(block);
        self.builder.position_at_end(block);
    }

    /// Branches to `destination` unless `condition` holds.
    pub fn branch_unless(&self, condition: Value, destination: Block) {
        if !condition.is_all_ones() {
            let next = self.create_block();
            let branch = self.builder.build_conditional_branch(condition, next, destination);
            branch.set_branch_weights(CHECK_WEIGHTS);
            self.builder.position_at_end(next);
        }
    }

    pub fn require(&self, condition: Value) {
        self.branch_unless(condition, self.fallback);
    }

    /// The comparison is unsigned.
    pub fn build_at_most(&self, value: Value, limit: Value) -> Value {
        self.builder.build_compare(IntPredicate::LLVMIntULE, value, limit)
    }

    pub fn require_at_most(&self, value: Value, limit: Value) {
        if value.as_integer() != Some(0) {
            self.require(self.build_at_most(value, limit));
        }
    }

    /// Requires that the unsigned sum does not wrap.
    pub fn build_checked_add(&self, left: Value, right: Value) -> Value {
        match (left.as_integer(), right.as_integer()) {
            (Some(0), _) => right,
            (_, Some(0)) => left,
            _ => {
                let sum = self.builder.build_add(left, right);
                self.require_at_most(left, sum);
                sum
            }
        }
    }

    pub fn build_magnitude(&self, value: Value) -> Value {
        let negated = self.builder.build_sub(self.constant(0), value);
        build_operation(&self.builder, ScevKind::SignedMax, value, negated)
    }

    /// Converts a pointer or a signed integer to an `i64`.
    pub fn build_offset(&self, value: Value) -> Value {
        let ty = self.builder.integer_type(64);
        match value.ty().is_pointer() {
            true => self.builder.build_cast(Opcode::LLVMPtrToInt, value, ty),
            false => self.builder.build_signed_cast(value, ty),
        }
    }

    /// Copies `instruction` with the lane's operands.
    pub fn build_lane_copy(&self, instruction: Value, lane: &Lane) -> Value {
        let copy = self.builder.build_copy(instruction);
        for (index, operand) in instruction.operands().enumerate() {
            copy.set_operand(index, lane.get_value(operand));
        }
        // A scope may hold for one outer iteration only.
        for name in ["alias.scope", "noalias", "llvm.access.group", "DIAssignID"] {
            copy.remove_metadata(name);
        }
        copy
    }
}
