//! How values differ between the lanes of a group.

use std::collections::HashSet;

use crate::analysis::{Loop, Scev, ScevKind};
use crate::ir::Value;

/// A value is *uniform* if it is equal in all lanes, and *varying* otherwise. A load from a uniform
/// address is uniform, since the dependence checks exclude a store to it within the group.
pub struct LaneAnalysis<'a> {
    outer: Loop<'a>,
    inner: Loop<'a>,
    varying: HashSet<Value>,
}

impl<'a> LaneAnalysis<'a> {
    pub fn new(outer: Loop<'a>, inner: Loop<'a>) -> LaneAnalysis<'a> {
        let mut analysis = LaneAnalysis { outer, inner, varying: HashSet::new() };
        // Outside the inner loop, lanes can take different branches.
        let is_source = |value: &Value| {
            let is_merge = value.is_phi() && value.operand_count() > 1;
            !inner.defines(*value) && (is_merge || value.has_side_effects())
        };
        outer.instructions().filter(is_source).for_each(|source| analysis.mark_varying(source));
        analysis
    }

    /// Also marks what depends on `source`.
    pub fn mark_varying(&mut self, source: Value) {
        let mut pending = vec![source];
        while let Some(value) = pending.pop() {
            if self.outer.defines(value) && self.varying.insert(value) {
                pending.extend(value.users());
            }
        }
    }

    pub fn is_varying(&self, value: Value) -> bool {
        self.varying.contains(&value)
    }

    /// The constant difference between the addresses that `access` has in adjacent lanes.
    pub fn find_address_stride(&self, access: Value) -> Option<i64> {
        self.find_stride(self.outer.analyses.get_scev(access.access_address()?)?, 0)
    }

    /// The constant difference between adjacent lanes, in the same iteration of the inner loop.
    pub fn find_stride(&self, scev: Scev, depth: usize) -> Option<i64> {
        if scev.is_invariant(self.outer) {
            return Some(0);
        }
        if depth > super::expression::MAX_DEPTH {
            return None;
        }
        let operands: Vec<_> = scev.operands().collect();
        let strides = operands.iter().map(|&operand| self.find_stride(operand, depth + 1));
        let strides: Vec<i64> = strides.collect::<Option<_>>()?;
        let are_uniform = |strides: &[i64]| strides.iter().all(|&stride| stride == 0);
        match scev.kind() {
            ScevKind::Unknown if !self.is_varying(scev.as_value()?) => Some(0),
            ScevKind::Unknown => find_induction(scev, self.outer)?.1.as_constant(),
            ScevKind::Add => strides.into_iter().try_fold(0, i64::checked_add),
            ScevKind::Recurrence if scev.recurrence_loop() == Some(self.outer) => {
                scev.as_affine(self.outer)?.1.as_constant()
            }
            ScevKind::Recurrence => {
                let is_in_lockstep = self.inner.contains(scev.recurrence_loop()?.header());
                (is_in_lockstep && are_uniform(&strides[1..])).then_some(strides[0])
            }
            _ if are_uniform(&strides) => Some(0),
            ScevKind::Multiply if operands.len() == 2 => {
                operands[0].as_constant()?.checked_mul(strides[1])
            }
            _ => None,
        }
    }
}

/// The start and the step of a phi of `outer` that a subloop advances, as in `sum += *pointer++`.
/// ScalarEvolution does not see that it is an induction variable.
pub fn find_induction<'a>(phi: Scev<'a>, outer: Loop<'a>) -> Option<(Scev<'a>, Scev<'a>)> {
    let value = phi.as_value().filter(|it| it.is_phi() && it.block() == outer.header())?;
    let analyses = outer.analyses;
    let start = analyses.get_scev(outer.get_initial_value(value)?)?;
    let next = analyses.get_scev(outer.get_next_value(value)?)?.evaluate_in(outer);
    let step_type = phi.create_constant(0).ty();
    let step = next.cast(step_type, false)? - phi.cast(step_type, false)?;
    step.is_invariant(outer).then_some((start, step))
}
