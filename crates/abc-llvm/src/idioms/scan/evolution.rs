//! Determines how values change between iterations that take the fast path.
//!
//! ScalarEvolution cannot do this, since the other paths may change the variables in other ways.

use std::collections::HashMap;

use super::fast_path::FastPath;
use crate::analysis::Loop;
use crate::ir::{IntPredicate, Opcode, Type, Value};

/// Keeps the products of steps and iteration counts from overflowing.
const MAX_STEP: i64 = 1 << 20;
const MAX_CHAIN_LENGTH: usize = 16;

/// Holds while `value`, which changes by `step`, has not passed `limit`, or reached it if strict.
#[derive(Clone, Copy, PartialEq)]
pub struct Bound {
    pub value: Value,
    pub limit: Value,
    /// Relative to `limit`. It is not 0.
    pub step: i64,
    pub is_strict: bool,
}

pub struct Evolution<'a> {
    pub target: Loop<'a>,
    pub path: FastPath,
    /// The values that conditions of `select`s and extensions are assumed to have.
    pub assumptions: Vec<(Value, bool)>,
    /// The steps are valid only within these.
    pub bounds: Vec<Bound>,
    /// The loads that were taken as invariant, which is valid if no store changes them.
    pub invariant_loads: Vec<Value>,
    steps: HashMap<Value, Option<i64>>,
}

impl<'a> Evolution<'a> {
    pub fn new(target: Loop<'a>, path: FastPath) -> Evolution<'a> {
        let mut evolution = Evolution {
            target,
            path,
            assumptions: Vec::new(),
            bounds: Vec::new(),
            invariant_loads: Vec::new(),
            steps: HashMap::new(),
        };
        for phi in target.header().phis() {
            let assumption_count = evolution.assumptions.len();
            let next = evolution.path.find_phi_value(phi);
            let step = next.and_then(|next| evolution.find_offset(next, phi, 0));
            let step = step.filter(|&step| is_valid_step(step, phi.ty()));
            if step.is_none() {
                evolution.assumptions.truncate(assumption_count);
            }
            evolution.steps.insert(phi, step);
        }
        evolution
    }

    /// Replaces a phi outside the header by its value on the fast path.
    pub fn resolve_phis(&self, mut value: Value) -> Value {
        while value.is_phi()
            && value.block() != self.path.header()
            && let Some(incoming) = self.path.find_phi_value(value)
        {
            value = incoming;
        }
        value
    }

    /// Returns `value - phi` if it is constant, possibly under new assumptions.
    fn find_offset(&mut self, value: Value, phi: Value, depth: usize) -> Option<i64> {
        let value = self.resolve_phis(value);
        if value == phi {
            return Some(0);
        }
        if depth == MAX_CHAIN_LENGTH || !self.target.defines(value) {
            return None;
        }
        let (base, offset) = match value.opcode()? {
            Opcode::LLVMGetElementPtr => {
                let terms = value.decompose_address().filter(|terms| terms.indexes.is_empty())?;
                (terms.base, terms.offset)
            }
            Opcode::LLVMSelect => (self.assume_select_arm(value, phi), 0),
            opcode if opcode == Opcode::LLVMAdd || value.is_disjoint_or() => {
                let (left, right) = (value.operand(0), value.operand(1));
                match right.as_integer() {
                    Some(addend) => (left, addend),
                    None if self.assume_zero(right) => (left, 0),
                    None if self.assume_zero(left) => (right, 0),
                    None => return None,
                }
            }
            _ => return None,
        };
        self.find_offset(base, phi, depth + 1)?.checked_add(offset)
    }

    /// Assumes that an equality fails, or else that `phi` keeps its value.
    fn assume_select_arm(&mut self, select: Value, phi: Value) -> Value {
        let condition = select.operand(0);
        let outcome = match condition.integer_predicate() {
            Some(IntPredicate::LLVMIntEQ) => false,
            Some(IntPredicate::LLVMIntNE) => true,
            _ => select.operand(1) == phi,
        };
        self.assumptions.push((condition, outcome));
        select.operand(if outcome { 1 } else { 2 })
    }

    /// Assumes that the condition in `count += condition` is false.
    fn assume_zero(&mut self, addend: Value) -> bool {
        let is_condition = (addend.is(Opcode::LLVMZExt) || addend.is(Opcode::LLVMSExt))
            && addend.operand(0).ty().is_boolean();
        self.assumptions.extend(is_condition.then(|| (addend.operand(0), false)));
        is_condition
    }

    /// The constant by which `value` changes in each iteration: 0 if it is invariant.
    pub fn get_step(&mut self, value: Value) -> Option<i64> {
        let value = self.resolve_phis(value);
        if !self.target.defines(value) {
            return Some(0);
        }
        if let Some(&step) = self.steps.get(&value) {
            return step;
        }
        let step = self.compute_step(value).filter(|&step| is_valid_step(step, value.ty()));
        self.steps.insert(value, step);
        step
    }

    fn compute_step(&mut self, value: Value) -> Option<i64> {
        use Opcode::*;
        if value.is_phi() || !self.path.always_runs(value.block()) {
            return None;
        }
        let steps: Vec<_> =
            value.operands().map(|operand| self.get_step(operand)).collect::<Option<_>>()?;
        if steps.iter().all(|&step| step == 0) {
            self.invariant_loads.extend(value.is(LLVMLoad).then_some(value));
            return Some(0);
        }
        let bit_count = value.ty().element_bits();
        if bit_count > 64 || value.ty().is_vector() {
            return None;
        }
        let get_constant = || value.operand(1).as_integer();
        let get_shift = || get_constant().filter(|shift| (0..63).contains(shift));
        match value.opcode()? {
            LLVMAdd => Some(steps[0] + steps[1]),
            LLVMOr if value.is_disjoint_or() => Some(steps[0] + steps[1]),
            LLVMSub => Some(steps[0] - steps[1]),
            LLVMMul => steps[0].checked_mul(get_constant()?),
            LLVMShl => steps[0].checked_mul(1 << get_shift()?),
            LLVMTrunc | LLVMPtrToInt => Some(steps[0]),
            LLVMGetElementPtr => {
                let mut indexes = value.decompose_address()?.indexes.into_iter();
                indexes.try_fold(steps[0], |sum, (index, scale)| {
                    sum.checked_add(self.get_step(index)?.checked_mul(scale)?)
                })
            }
            opcode @ (LLVMZExt | LLVMSExt) => {
                let source_bits = value.operand(0).ty().element_bits();
                Some(self.bound_wrapping(value, steps[0], source_bits, opcode == LLVMSExt))
            }
            LLVMAnd => {
                let mask = get_constant().filter(|&mask| mask > 0)?;
                (mask.trailing_ones() == mask.count_ones())
                    .then(|| self.bound_wrapping(value, steps[0], mask.count_ones(), false))
            }
            _ => None,
        }
    }

    /// Bounds `value` to the range of an integer of `bit_count` bits. Returns `step`.
    fn bound_wrapping(&mut self, value: Value, step: i64, bit_count: u32, is_signed: bool) -> i64 {
        let limit = value.ty().constant(get_extreme(bit_count, is_signed, step > 0));
        self.bounds.push(Bound { value, limit, step, is_strict: false });
        step
    }

    /// Adds a bound within which the `icmp` keeps the `outcome` that it had in iteration 0.
    pub fn bound_comparison(&mut self, comparison: Value, outcome: bool) -> Option<()> {
        use IntPredicate::*;
        let predicate = comparison.integer_predicate()?;
        let (value, limit) = (comparison.operand(0), comparison.operand(1));
        let (value_step, limit_step) = (self.get_step(value)?, self.get_step(limit)?);
        if let LLVMIntEQ | LLVMIntNE = predicate {
            let step = value_step - limit_step;
            if step != 0 {
                (outcome == (predicate == LLVMIntNE)).then_some(())?;
                self.bounds.push(Bound { value, limit, step, is_strict: true });
            }
            return Some(());
        }
        let is_signed = matches!(predicate, LLVMIntSLT | LLVMIntSLE | LLVMIntSGT | LLVMIntSGE);
        let is_less = matches!(predicate, LLVMIntSLT | LLVMIntSLE | LLVMIntULT | LLVMIntULE);
        let is_strict =
            outcome == matches!(predicate, LLVMIntSLT | LLVMIntSGT | LLVMIntULT | LLVMIntUGT);
        let mut sides = [(value, value_step), (limit, limit_step)];
        if is_less != outcome {
            sides.reverse();
        }
        let [(low, low_step), (high, high_step)] = sides;
        if low_step > high_step {
            let step = low_step - high_step;
            self.bounds.push(Bound { value: low, limit: high, step, is_strict });
        }
        // A side that moves toward the other cannot wrap before they meet, unless both move in the
        // same direction.
        for (side, step) in sides {
            if step != 0 && (low_step < 0 || high_step > 0) {
                let bit_count = side.ty().element_bits();
                let ty = self.target.analyses.function.module().integer_type(bit_count);
                let limit = ty.constant(get_extreme(bit_count, is_signed, step > 0));
                self.bounds.push(Bound { value: side, limit, step, is_strict: false });
            }
        }
        Some(())
    }
}

fn is_valid_step(step: i64, ty: Type) -> bool {
    let bit_count = ty.element_bits();
    let is_scalar = !ty.is_vector() && (8..=64).contains(&bit_count);
    let max_step = MAX_STEP.min(1 << (bit_count.clamp(8, 32) - 3));
    step == 0 || (is_scalar && (-max_step..=max_step).contains(&step))
}

/// The maximum or the minimum of an integer type, extended to 64 bits.
fn get_extreme(bit_count: u32, is_signed: bool, is_maximum: bool) -> u64 {
    let maximum = u64::MAX >> (64 - bit_count) >> u32::from(is_signed);
    match (is_maximum, is_signed) {
        (true, _) => maximum,
        (false, true) => !maximum,
        (false, false) => 0,
    }
}
