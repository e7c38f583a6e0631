//! `specialize`: versions of a loop nest for likely values of a stride or a trip count.
//!
//! A loop over a few channels or coefficients spends its time on the vectorizer's and the
//! unroller's set-up, and keeps its accumulators in memory. A loop with a variable stride is not
//! vectorized, although the stride is usually 1.
//!
//! The site is the outermost loop in which the value is invariant for its hottest innermost loop,
//! which may be the site itself. It gets one copy for each likely value, selected before the loop.
//! In the copy the value is a constant, as is the arithmetic on it before the loop, so the cleanup
//! unrolls the inner loop fully and promotes its arrays. A trip count that does not come from one
//! value, such as `end - begin`, is computed before the loop, and the copy counts its iterations.
//!
//! Legality: a copy runs only if the value equals its constant, and has the original's operations
//! in the original's order. The value is frozen, since the nest may not branch on it.

use std::collections::HashSet;

use super::invariants::Substitution;
use super::loop_versioning::{VersionedLoop, version_loop};
use super::matcher::{MatchResult, Matcher, Require, Transformation};
use crate::analysis::{Loop, Scev, ScevKind};
use crate::ir::{Block, BlockCopies, Builder, IntPredicate, Value};

/// The action's parameter for strides. Any other is the largest trip count that gets a version.
const STRIDES: u32 = 0;
/// Each row is one variant's trip counts.
const TRIP_COUNTS: [&[i64]; 2] = [&[1, 2, 3, 4], &[5, 6, 8, 10, 12, 16]];
/// The versions of a nest with one variable stride, in elements.
const ELEMENT_STRIDES: [i64; 4] = [1, 2, 3, 4];
const MAX_BLOCK_COUNT: usize = 60;
const MAX_INSTRUCTION_COUNT: usize = 500;
/// LLVM does not fully unroll a loop to much more than this many instructions.
const MAX_UNROLLED_INSTRUCTION_COUNT: i64 = 400;

pub const TRANSFORMATION: Transformation = Transformation {
    matcher: Matcher::Loop(match_loop),
    cleanup: "sccp,instcombine<no-verify-fixpoint>,simplifycfg,loop(indvars,loop-deletion),\
        loop-unroll<O3;no-partial;no-runtime;no-peeling;no-upperbound>,sroa<modify-cfg>,\
        early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
        loop-mssa(licm<allowspeculation>),gvn,dse,instcombine<no-verify-fixpoint>",
};

/// The values that one version assumes, each with its constant.
type Assumptions = Vec<(Value, i64)>;

fn match_loop(target: Loop<'_>, parameter: u32) -> MatchResult<'_> {
    (target.block_count() <= MAX_BLOCK_COUNT).or_unrelated()?;
    let tag = format!("abc.specialized.{parameter}");
    target.get_property(&tag).is_none().or_unrelated()?;
    let position = target.predecessor().or_unrelated()?.terminator();
    (target.instructions().count() <= MAX_INSTRUCTION_COUNT).or_unrelated()?;
    let inner = find_hottest_innermost_loop(target);
    let is_external_call = |value: Value| value.as_call().is_some_and(|call| !call.is_intrinsic());
    let has_unconditional_call =
        inner.instructions().any(|it| is_external_call(it) && inner.is_unconditional(it.block()));
    (!has_unconditional_call).or_unrelated()?;

    let (versions, counted_exit) = match parameter {
        STRIDES => (list_stride_versions(target, inner), None),
        _ => {
            let exit = CountedExit::find(target, inner, position).or_unrelated()?;
            (Vec::new(), Some((exit, list_trip_counts(inner, parameter))))
        }
    };
    let has_trip_counts = counted_exit.as_ref().is_some_and(|(_, counts)| !counts.is_empty());
    (has_trip_counts || !versions.is_empty()).or_unrelated()?;
    target.is_safe_to_clone().or_reject("the loop cannot be duplicated")?;
    Ok(Box::new(move || {
        set_tags(target, &tag);
        versions.iter().for_each(|assumptions| drop(create_version(target, assumptions)));
        if let Some((exit, trip_counts)) = counted_exit {
            exit.create_versions(target, position, &trip_counts);
        }
    }))
}

fn find_hottest_innermost_loop(target: Loop<'_>) -> Loop<'_> {
    let compute_weight = |inner: Loop| {
        let weigh = |it: Block| inner.analyses.get_frequency(it) * it.instructions().count() as f64;
        inner.list_blocks().into_iter().map(weigh).sum::<f64>()
    };
    let candidates = target.list_subloops().into_iter().map(find_hottest_innermost_loop);
    let weighted = candidates.map(|inner| (compute_weight(inner), inner));
    weighted.max_by(|left, right| left.0.total_cmp(&right.0)).map_or(target, |(_, inner)| inner)
}

fn set_tags(target: Loop, tag: &str) {
    target.set_property(tag, 1);
    target.list_subloops().into_iter().for_each(|inner| set_tags(inner, tag));
}

/// Empty unless `inner` has variable strides, and all are invariant in `target`.
fn list_stride_versions(target: Loop, inner: Loop) -> Vec<Assumptions> {
    let mut unit_strides = Assumptions::new();
    for access in inner.instructions().filter(|value| value.is_simple_access()) {
        let address = access.access_address().and_then(|it| inner.analyses.get_scev(it));
        let Some((start, step)) = address.and_then(|it| it.as_affine(inner)) else { continue };
        let size = access.access_size() as i64;
        // If an outer loop walks consecutive elements, the stride is that between a matrix's rows.
        let outer_step = start.recurrence_loop().and_then(|outer| start.as_affine(outer));
        let is_row_stride = outer_step.is_some_and(|(_, step)| step.as_constant() == Some(size));
        let scale = step.operands().next().and_then(Scev::as_constant).unwrap_or(size);
        let unit_stride = solve_equation(step, size).or_else(|| solve_equation(step, scale));
        if let Some((value, constant)) = unit_stride.filter(|_| !is_row_stride)
            && unit_strides.iter().all(|known| known.0 != value)
        {
            unit_strides.push((value, constant));
        }
    }
    match unit_strides[..] {
        _ if unit_strides.iter().any(|&(value, _)| target.defines(value)) => Vec::new(),
        [] => Vec::new(),
        [(value, unit)] => ELEMENT_STRIDES.map(|stride| vec![(value, unit * stride)]).into(),
        _ => vec![unit_strides],
    }
}

fn list_trip_counts(inner: Loop, largest_count: u32) -> Vec<i64> {
    let size = inner.instructions().count() as i64;
    let row = TRIP_COUNTS.into_iter().find(|row| row.last() == Some(&largest_count.into()));
    let counts = row.expect("the catalogue names a row").iter().copied();
    counts.filter(|count| count * size <= MAX_UNROLLED_INSTRUCTION_COUNT).collect()
}

/// Finds the only variable of `expression`, and a small value of it that should give `result`. It
/// is a heuristic: a wrong solution only makes a version useless.
fn solve_equation(expression: Scev, result: i64) -> Option<(Value, i64)> {
    use ScevKind::*;
    let operands: Vec<_> = expression.operands().collect();
    match (expression.kind(), &operands[..]) {
        (Unknown, _) => {
            let is_variable = |value: &Value| value.ty().is_integer() && !value.is_constant();
            let value = expression.as_value().filter(is_variable)?;
            (value.ty().element_bits() >= 8 && result.unsigned_abs() < 128)
                .then_some((value, result))
        }
        (Truncate | ZeroExtend | SignExtend, &[operand]) => solve_equation(operand, result),
        (UnsignedDivide, &[dividend, divisor]) => {
            solve_equation(dividend, result.checked_mul(divisor.as_constant()?)?)
        }
        (Add, &[constant, operand]) => {
            solve_equation(operand, result.checked_sub(constant.as_constant()?)?)
        }
        (Multiply, &[constant, operand]) => {
            let factor = constant.as_constant().filter(|&it| result.checked_rem(it) == Some(0))?;
            solve_equation(operand, result / factor)
        }
        (SignedMax | UnsignedMax, &[constant, operand]) if constant.as_constant()? <= result => {
            solve_equation(operand, result)
        }
        _ => None,
    }
}

/// An exit of the inner loop that every iteration reaches, and whose count is known before the site.
struct CountedExit<'a> {
    inner: Loop<'a>,
    exiting: Block,
    backedge_count: Scev<'a>,
}

impl<'a> CountedExit<'a> {
    fn find(target: Loop, inner: Loop<'a>, position: Value) -> Option<CountedExit<'a>> {
        let exiting = inner.latch().filter(|latch| latch.as_conditional_branch().is_some())?;
        let has_exit = exiting.successors().any(|successor| !inner.contains(successor));
        let backedge_count = has_exit.then(|| inner.get_exit_count(exiting))??;
        let is_usable = backedge_count.kind() != ScevKind::Constant
            && (8..=64).contains(&backedge_count.ty().element_bits())
            && backedge_count.is_invariant(target)
            && backedge_count.can_expand_at(position);
        is_usable.then_some(CountedExit { inner, exiting, backedge_count })
    }

    fn create_versions(&self, target: Loop, position: Value, trip_counts: &[i64]) {
        let solutions: Option<Vec<_>> = trip_counts
            .iter()
            .map(|count| solve_equation(self.backedge_count, count - 1))
            .collect();
        if let Some(solutions) = solutions {
            return solutions.into_iter().for_each(|it| drop(create_version(target, &[it])));
        }
        let backedge_count = self.backedge_count.expand_at(position);
        for count in trip_counts {
            let copies = create_version(target, &[(backedge_count, count - 1)]);
            self.limit_iterations(&copies, *count);
        }
    }

    /// Makes the copy of the exit test a new counter.
    fn limit_iterations(&self, copies: &BlockCopies, trip_count: i64) {
        let [header, latch] = [self.inner.header(), self.exiting].map(|it| copies.map_block(it));
        let builder = Builder::at_start(header);
        let ty = builder.integer_type(32);
        let counter = builder.build_phi(ty, &[]);
        let builder = Builder::before(latch.terminator());
        let next = builder.build_add(counter, ty.constant(1));
        for predecessor in header.predecessors() {
            counter.add_incoming(
                if predecessor == latch { next } else { ty.constant(0) },
                predecessor,
            );
        }
        let predicate = match latch.successors().next() == Some(header) {
            true => IntPredicate::LLVMIntNE,
            false => IntPredicate::LLVMIntEQ,
        };
        let condition = builder.build_compare(predicate, next, ty.signed_constant(trip_count));
        latch.terminator().set_condition(condition);
    }
}

fn create_version(target: Loop, assumptions: &[(Value, i64)]) -> BlockCopies {
    let constants =
        || assumptions.iter().map(|&(it, number)| (it, it.ty().signed_constant(number)));
    let preheader = target.predecessor().expect("a canonical loop has a preheader");
    let builder = Builder::before(preheader.terminator());
    let comparisons = constants().map(|(value, constant)| {
        builder.build_compare(IntPredicate::LLVMIntEQ, builder.build_freeze(value), constant)
    });
    let condition = comparisons.reduce(|all, one| builder.build_and(all, one));
    let VersionedLoop { copies, copy_preheader } =
        version_loop(target, condition.expect("a version has an assumption"));

    let instructions: Vec<_> = target.instructions().map(|it| copies.map_value(it)).collect();
    let variants: HashSet<Value> = instructions.iter().copied().collect();
    let mut substitution = Substitution::new(constants(), copy_preheader.terminator());
    for instruction in instructions {
        for (index, operand) in instruction.operands().enumerate() {
            if !variants.contains(&operand) {
                instruction.set_operand(index, substitution.apply(operand));
            }
        }
    }
    copies
}
