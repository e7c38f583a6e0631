//! Finds the pairs of accesses whose order jamming changes, and that need a run-time check.
//!
//! An *early* access is a load of the slice, or an access of the jammed loop. It moves ahead of the
//! accesses of earlier lanes, and of those that precede it in its own lane.

use std::collections::HashMap;

use super::expression::{Expression, Scope};
use super::inner_loop::InnerLoop;
use super::interval::Interval;
use super::path::Path;
use super::slice::Slice;
use crate::analysis::{Loop, Scev, ScevKind};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Call, Opcode, Value};
use crate::legality::float_exceptions::accesses_environment;

const MAX_CONFLICT_COUNT: usize = 48;
const ERRNO_SIZE: u64 = 4;

/// The bytes that an instruction accesses.
pub struct Footprint<'a> {
    /// The address in one lane. `None` for `errno`.
    pub in_lane: Option<Interval<'a>>,
    /// The address in the whole outer loop, if it can be bounded.
    pub in_loop: Option<Interval<'a>>,
    pub size: u64,
    /// The first address and the step of an access that walks down a column of a matrix.
    pub column: Option<(Expression<'a>, Scev<'a>)>,
}

pub struct Conflict {
    pub early: Value,
    pub other: Value,
    /// Whether `early` also moves ahead of `other` in the same lane.
    pub includes_own_lane: bool,
    /// Whether a check before the outer loop is likely to show that the two are disjoint.
    pub is_hoistable: bool,
}

#[derive(Default)]
pub struct Dependences<'a> {
    pub conflicts: Vec<Conflict>,
    /// A load of the jammed loop that has no footprint is checked each time that it runs.
    pub footprints: HashMap<Value, Footprint<'a>>,
    /// The calls that may not return, or may write what an early access reads.
    pub barriers: Vec<Value>,
}

impl<'a> Dependences<'a> {
    /// Adds to `slice` what the footprints need.
    pub fn analyze(
        outer: Loop<'a>,
        path: &Path,
        slice: &mut Slice<'a>,
        inner: &InnerLoop<'a>,
    ) -> Result<Dependences<'a>, Mismatch> {
        let accesses = list_accesses(path, inner)?;
        let (barriers, accesses): (Vec<_>, Vec<_>) =
            accesses.into_iter().partition(|&value| is_opaque_call(value));
        let mut dependences = Dependences { barriers, ..Dependences::default() };
        let (mut pending, mut slice_load_count) = (Vec::from_iter(inner.list_jammed_accesses()), 0);
        loop {
            pending.extend(&slice.loads[slice_load_count..]);
            slice_load_count = slice.loads.len();
            let Some(early) = pending.pop() else { return Ok(dependences) };
            let mut precedes = true;
            for &other in &accesses {
                precedes &= other != early;
                let includes_own_lane =
                    precedes && !(inner.is_jammed(early) && inner.is_jammed(other));
                let conflict = Conflict { early, other, includes_own_lane, is_hoistable: false };
                if !conflict.is_possible(outer, inner)? {
                    continue;
                }
                if other.as_call().is_some_and(|call| !writes_only_errno(call, outer)) {
                    dependences.barriers.push(other);
                } else {
                    dependences.add_conflict(conflict, outer, slice, inner)?;
                }
            }
        }
    }

    fn add_conflict(
        &mut self,
        mut conflict: Conflict,
        outer: Loop<'a>,
        slice: &mut Slice<'a>,
        inner: &InnerLoop,
    ) -> Result<(), Mismatch> {
        const UNBOUNDED: &str = "accesses may overlap, and their address range is unknown";
        let Conflict { early, other, .. } = conflict;
        self.add_footprint(other, outer, slice).or_reject(UNBOUNDED)?;
        // The jammed loop can be abandoned only if it has stored nothing.
        let is_checked_in_loop = inner.is_jammed(early) && !inner.has_jammed_stores();
        (self.add_footprint(early, outer, slice) || is_checked_in_loop).or_reject(UNBOUNDED)?;
        let is_bounded = |it| self.footprints.get(it).is_some_and(|it| it.in_loop.is_some());
        let get_object = |access: Value| access.access_address().map(Value::underlying_object);
        conflict.is_hoistable =
            is_bounded(&early) && is_bounded(&other) && get_object(early) != get_object(other);
        self.conflicts.push(conflict);
        (self.conflicts.len() <= MAX_CONFLICT_COUNT).or_reject("too many accesses may overlap")
    }

    /// Returns whether `access` has a footprint.
    pub fn add_footprint(&mut self, access: Value, outer: Loop<'a>, slice: &mut Slice<'a>) -> bool {
        if self.footprints.contains_key(&access) {
            return true;
        }
        let Some(footprint) = Footprint::compute(access, outer, slice) else { return false };
        footprint.visit_leaves(&mut |leaf| slice.require_leaf(leaf));
        self.footprints.insert(access, footprint);
        true
    }
}

impl<'a> Footprint<'a> {
    fn compute(access: Value, outer: Loop<'a>, slice: &Slice<'a>) -> Option<Footprint<'a>> {
        let Some(address) = access.access_address() else {
            return Some(Footprint {
                in_lane: None,
                in_loop: None,
                size: ERRNO_SIZE,
                column: None,
            });
        };
        let (address, size) = (outer.analyses.get_scev(address)?, access.access_size());
        let find_column = |scope: Scope<'a, '_>| {
            let (start, step) =
                address.as_affine(address.recurrence_loop().filter(|&it| it != outer)?)?;
            let has_gaps = step.as_constant().is_none_or(|step| step.unsigned_abs() > size);
            Expression::translate(step, Scope { outer, is_available: None }, 0)
                .filter(|_| has_gaps)?;
            Some((Expression::translate(start, scope, 0)?, step))
        };
        Some(Footprint {
            in_lane: Some(slice.with_scope(|scope| Interval::translate(address, scope, 0))?),
            in_loop: Interval::translate(address, Scope { outer, is_available: None }, 0),
            size,
            column: slice.with_scope(find_column),
        })
    }

    pub fn visit_leaves(&self, visit: &mut dyn FnMut(&Expression<'a>)) {
        self.in_lane.iter().chain(&self.in_loop).for_each(|it| it.visit_leaves(visit));
        if let Some((start, step)) = &self.column {
            start.visit_leaves(visit);
            visit(&Expression::Invariant(*step));
        }
    }
}

/// The instructions on the path that access memory or may not return, in program order. Deferred
/// stores come before the jammed loop's accesses, each of which they may precede.
fn list_accesses(path: &Path, inner: &InnerLoop) -> Result<Vec<Value>, Mismatch> {
    let mut accesses = Vec::new();
    for &instruction in &path.instructions {
        if instruction == inner.target.header().first_non_phi() {
            accesses.extend(&inner.deferred_stores);
        }
        let effects = instruction.effects();
        if let Some(call) = instruction.as_call() {
            (!call.is_inline_assembly() && !accesses_environment(call)).or_reject(
                "the outer loop has inline assembly, or accesses the floating-point environment",
            )?;
            if is_opaque_call(instruction) {
                accesses.push(instruction);
                continue;
            }
        } else if effects.may_read || effects.may_write {
            (instruction.is_simple_access())
                .or_reject("the outer loop has a volatile or atomic access")?;
        }
        let is_excluded = instruction.is_optimizer_hint()
            || is_complex_arithmetic(instruction)
            || inner.deferred_stores.contains(&instruction);
        accesses.extend(
            ((effects.may_read || effects.may_write) && !is_excluded).then_some(instruction),
        );
    }
    Ok(accesses)
}

impl Conflict {
    fn is_possible(&self, outer: Loop, inner: &InnerLoop) -> Result<bool, Mismatch> {
        let (early, other) = (self.early, self.other);
        let is_store = early.is(Opcode::LLVMStore);
        if !is_store && !other.effects().may_write {
            return Ok(false);
        }
        let mod_ref = outer.analyses.get_mod_ref(other, early, Some(outer));
        if !(mod_ref.may_write || is_store && mod_ref.may_read) {
            return Ok(false);
        }
        if other.as_call().is_some() {
            return Ok(true);
        }
        let [early_store, other_store] = [early, other].map(|it| inner.shared_accesses.get(&it));
        if early_store.is_some() && early_store == other_store {
            return Ok(false);
        }
        let Some((address, distance)) = self.find_distance(outer) else { return Ok(true) };
        let (early_size, other_size) = (early.access_size() as i64, other.access_size() as i64);
        let overlaps = distance < early_size && -distance < other_size;
        let span = (distance + other_size).max(early_size) - distance.min(0);
        let has_period = |target: Loop| {
            let step = address.as_affine(target).and_then(|(_, step)| step.as_constant());
            step.is_some_and(|step| step.unsigned_abs() >= span as u64)
        };
        let is_certain = overlaps && (address.is_invariant(outer) || self.includes_own_lane);
        (!is_certain).or_reject("the inner loop needs a value that the outer loop stores")?;
        // Two fields of the elements of one array.
        let is_other_field =
            !overlaps && early_store.or(other_store).is_some() && has_period(inner.target);
        Ok(!(has_period(outer) || is_other_field))
    }

    /// The address of `early`, and the small constant offset of `other` from it.
    fn find_distance<'a>(&self, outer: Loop<'a>) -> Option<(Scev<'a>, i64)> {
        let offset_type = outer.analyses.function.module().integer_type(64);
        let [early, other] = [self.early, self.other]
            .map(|it| outer.analyses.get_scev(it.access_address()?)?.cast(offset_type, false));
        let distance = (other? - early?).as_constant()?;
        (early?.kind() != ScevKind::Constant && i32::try_from(distance).is_ok())
            .then_some((early?, distance))
    }
}

/// Whether `value` is a call that may not return. A function that writes nothing and does not
/// throw is assumed to terminate, as a subloop is.
pub fn is_opaque_call(value: Value) -> bool {
    value.as_call().is_some_and(|call| {
        let effects = value.effects();
        let is_nounwind = call.callee().is_some_and(|callee| callee.has_attribute("nounwind"));
        !(effects.always_continues
            || is_complex_arithmetic(value)
            || !effects.may_write && is_nounwind)
    })
}

/// Flang declares these functions of the compiler's runtime without attributes.
fn is_complex_arithmetic(value: Value) -> bool {
    let name = value.as_call().and_then(Call::builtin_name);
    matches!(name, Some(b"__divsc3" | b"__divdc3" | b"__mulsc3" | b"__muldc3"))
}

/// Whether `call` calls a function of libm that takes floats only.
fn writes_only_errno(call: Call, outer: Loop) -> bool {
    outer.analyses.is_library_call(call)
        && call.0.ty().is_float()
        && call.arguments().all(|argument| argument.ty().is_float())
        && call.builtin_name().is_some_and(|name| !name.starts_with(b"lgamma"))
}
