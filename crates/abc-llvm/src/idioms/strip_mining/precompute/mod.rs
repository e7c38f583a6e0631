//! Vectorizes the pure part of a serial loop.
//!
//! LLVM's vectorizer takes a whole loop or nothing. So one recurrence, ordered float sum, call,
//! irregular store or early exit keeps all of a loop's arithmetic scalar. Here, vector code computes
//! the *slice* that depends only on affine loads and inductions (`slice`), for a strip of iterations,
//! into stack buffers. A copy of the original body then runs those iterations in order, and reads
//! the slice's results from the buffers (`rewrite`).
//!
//! # Legality
//!
//! Each lane has the operations and the operands of its scalar iteration, so no result changes.
//! No write of the loop may change an element after the strip has read it and before the original
//! would: alias analysis or a check before the loop shows that (`dependences`). If the slice cannot
//! raise a floating-point exception, an irregular store may instead be checked when it runs, and a
//! conflict ends the strip after that iteration.
//!
//! If the loop can exit early, the slice has no operation that can raise a floating-point
//! exception, and its loads have the parent module's page checks. Otherwise it has only the float
//! operations that the original is certain to execute. Integer divisions have positive constant
//! divisors. A strip in which `sqrt` would set `errno` runs the original code.

mod dependences;
mod rewrite;
mod slice;

use std::collections::HashMap;

use self::dependences::{Checks, Dependences};
use self::slice::Slice;
use super::masks::{Masks, NEVER, has_irreducible_cycle};
use super::operands::Operands;
use super::plan::StripPlan;
use super::shape::LoopShape;
use crate::analysis::Loop;
use crate::idioms::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::ir::{Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: super::CLEANUP };

const LANE_COUNT: u32 = 16;
/// For elements of one byte, with AVX2.
const WIDE_LANE_COUNT: u32 = 32;
const MAX_CHECK_COUNT: usize = 24;
/// In scalar instructions for each iteration.
const MIN_SAVING: i32 = 3;
const IN_LOOP_CHECK_COST: i32 = 3;
/// The latency of a float recurrence hides a few instructions.
const MIN_SAVING_WITH_FLOAT_RECURRENCE: i32 = 6;

struct PrecomputePlan<'a> {
    strips: StripPlan<'a>,
    slice: Slice,
    checks: Checks<'a>,
}

fn match_loop(target: Loop<'_>, _parameter: u32) -> MatchResult<'_> {
    (LoopShape::has_supported_size(target) && target.is_innermost()).or_unrelated()?;
    (slice::estimate_max_saving(target) >= MIN_SAVING).or_unrelated()?;
    let mut shape = LoopShape::analyze_with_calls(target).map_err(|_| Mismatch::Unrelated)?;
    let states = shape.list_states();
    is_serial(&shape, &states).or_unrelated()?;
    shape.assume_unchanged_inputs();
    let mut operands = Operands::new(shape, states.clone());
    (!has_irreducible_cycle(&operands)).or_unrelated()?;

    let has_float_state = states.iter().any(|phi| phi.ty().is_float());
    let min_saving = if has_float_state { MIN_SAVING_WITH_FLOAT_RECURRENCE } else { MIN_SAVING };
    let largest = Slice::find(&mut operands, &|_| true);
    (largest.saving >= min_saving).or_unrelated()?;
    let lane_count = operands.shape.limit_lane_count(select_lane_count(target, &largest));
    (lane_count >= LANE_COUNT).or_reject("the loop runs at most 16 iterations")?;

    let dependences = Dependences::new(target, lane_count, !largest.can_raise());
    let find_checks =
        |load| Some((load, dependences.list_checks(load, operands.find_stream(load))?));
    let mut inputs: HashMap<_, _> = largest.list_loads().filter_map(find_checks).collect();
    let slice = Slice::find(&mut operands, &|load| inputs.contains_key(&load));
    let (loads, mut checks) = (slice.list_loads().collect::<Vec<_>>(), Checks::default());
    for input in loads.iter().filter_map(|load| inputs.remove(load)) {
        checks.before_loop.extend(input.before_loop);
        checks.in_loop.extend(input.in_loop);
    }
    let saving = slice.saving - IN_LOOP_CHECK_COST * checks.in_loop.len() as i32;
    (saving >= min_saving).or_reject("a store or a call may change the loaded elements")?;
    (checks.before_loop.len() <= MAX_CHECK_COUNT).or_reject("too many arrays may overlap")?;

    let strips = StripPlan { loads, ..StripPlan::new(Masks::new(operands), NEVER, lane_count) };
    let plan = PrecomputePlan { strips, slice, checks };
    Ok(Box::new(move || plan.rewrite()))
}

fn select_lane_count(target: Loop, slice: &Slice) -> u32 {
    let has_avx2 = target.analyses.function.has_target_feature("+avx2");
    let has_bytes = slice.list_loads().any(|load| load.access_size() == 1);
    if has_avx2 && has_bytes { WIDE_LANE_COUNT } else { LANE_COUNT }
}

/// Whether the loop has something that LLVM's vectorizer rejects or handles poorly.
fn is_serial(shape: &LoopShape, states: &[Value]) -> bool {
    let target = shape.target;
    let is_irregular = |address: Value| {
        let address = target.analyses.get_scev(address);
        address.is_none_or(|it| !it.is_invariant(target) && it.as_affine(target).is_none())
    };
    target.block_count() > 1
        || target.instructions().any(LoopShape::is_opaque_call)
        || !states.iter().all(|&phi| is_reorderable_reduction(target, phi))
        || target.instructions().filter_map(Value::access_address).any(is_irregular)
}

fn is_reorderable_reduction(target: Loop, phi: Value) -> bool {
    use Opcode::*;
    let Some(next) = target.get_next_value(phi).filter(|&next| target.defines(next)) else {
        return false;
    };
    let has_only_user =
        |value: Value, user| value.users().all(|it| it == user || !target.defines(it));
    let is_associative =
        matches!(next.opcode(), Some(LLVMAdd | LLVMSub | LLVMAnd | LLVMOr | LLVMXor))
            || (next.as_call().is_some() && phi.ty().is_integer())
            || next.allows_reassociation();
    is_associative && has_only_user(phi, next) && has_only_user(next, phi)
}
