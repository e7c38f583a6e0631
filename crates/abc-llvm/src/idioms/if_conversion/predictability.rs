//! Guesses which conditions a branch predictor cannot learn. A wrong guess costs only speed.

use std::collections::HashSet;

use crate::analysis::Loop;
use crate::ir::{Opcode, Value};

/// Bounds the search through a condition's operands.
const MAX_VISITED_COUNT: usize = 48;
/// A branch is predictable if its weights differ by more than this factor.
const MAX_WEIGHT_RATIO: u64 = 24;

/// Whether `condition`, of the branch or select `user`, depends on data that varies in `target`.
pub fn is_unpredictable(user: Value, condition: Value, target: Loop) -> bool {
    let is_biased = user.get_branch_weights().is_some_and(|[first, second]| {
        u64::from(first.max(second)) > MAX_WEIGHT_RATIO * u64::from(first.min(second))
    });
    // A null check or a capacity check rarely changes its outcome.
    let compares_pointers =
        condition.is(Opcode::LLVMICmp) && condition.operand(0).ty().is_pointer();
    let mut search = DataSearch { target, visited: HashSet::new() };
    !is_biased && !compares_pointers && search.depends_on_data(condition, false)
}

struct DataSearch<'a> {
    target: Loop<'a>,
    visited: HashSet<Value>,
}

impl DataSearch<'_> {
    /// `tests_bits` is whether the condition uses only some bits of `value`.
    fn depends_on_data(&mut self, value: Value, tests_bits: bool) -> bool {
        use Opcode::*;
        if !self.target.defines(value)
            || self.visited.len() >= MAX_VISITED_COUNT
            || !self.visited.insert(value)
        {
            return false;
        }
        match value.opcode() {
            Some(LLVMLoad) => self.is_varying_load(value),
            Some(LLVMPHI) if value.block() == self.target.header() => {
                value.ty().is_float()
                    || (tests_bits && !self.is_induction(value))
                    || value.incoming().any(|(next, _)| self.is_loaded(next, 3))
            }
            _ if value.as_call().is_some_and(|call| !call.is_intrinsic()) => true,
            opcode => {
                let extracts_bits = value.ty().is_boolean() == value.is(LLVMTrunc)
                    && matches!(opcode, Some(LLVMAnd | LLVMLShr | LLVMURem | LLVMSRem | LLVMTrunc));
                let tests_bits = tests_bits || extracts_bits;
                value.operands().any(|operand| self.depends_on_data(operand, tests_bits))
            }
        }
    }

    /// A load from a fixed address is usually a flag or a bound, unless the loop also stores to it.
    fn is_varying_load(&self, load: Value) -> bool {
        let (target, address) = (self.target, load.operand(0));
        target.defines(target.analyses.strip_constant_offset(address).0)
            || (!address.is_constant()
                && address
                    .users()
                    .take(MAX_VISITED_COUNT)
                    .any(|user| user.is(Opcode::LLVMStore) && target.defines(user)))
    }

    /// Whether `value` can be the unchanged result of a varying load, as after loop rotation.
    fn is_loaded(&self, value: Value, max_depth: u32) -> bool {
        use Opcode::*;
        self.target.defines(value)
            && match value.opcode() {
                Some(LLVMLoad) => self.is_varying_load(value),
                Some(LLVMPHI | LLVMSelect | LLVMZExt | LLVMSExt) if max_depth > 0 => {
                    value.operands().take(4).any(|operand| self.is_loaded(operand, max_depth - 1))
                }
                _ => false,
            }
    }

    fn is_induction(&self, phi: Value) -> bool {
        let scev = self.target.analyses.get_scev(phi);
        scev.is_some_and(|scev| scev.as_affine(self.target).is_some())
    }
}
