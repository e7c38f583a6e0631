//! Replaces division and remainder by a loop-invariant integer with cheaper operations.
//!
//! LLVM does this only for a constant divisor. Each division gets one of three forms:
//!
//! - *Versioned*: a small innermost loop is duplicated, and the copy multiplies by a reciprocal
//!   (`reciprocal`) that is computed before the loop. It has no branch, so LLVM can vectorize it.
//! - *Cached*: elsewhere, and where the loop reloads the divisor because a store might change it,
//!   the division is a multiplication if the divisor equals the cached one, and updates the cache
//!   otherwise.
//! - *Wrapped* (`divide=wrap`): the remainder of a sum, as in a ring buffer, is a conditional
//!   subtraction if the sum is less than twice the divisor.
//!
//! Legality: each form is exact under its run-time condition, and runs the original instruction
//! otherwise. No condition holds for a divisor of 0 or -1, so a division traps exactly where it did.

mod reciprocal;

use self::reciprocal::{Division, Reciprocal};
use super::loop_versioning::version_loop;
use super::matcher::{DEFAULT_CLEANUP, MatchResult, Matcher, Require, Transformation};
use crate::analysis::Loop;
use crate::ir::{Builder, IntPredicate, Opcode, Type, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: DEFAULT_CLEANUP };

/// The action's parameter that selects the wrapped form where it applies.
const PREFERS_WRAPPING: u32 = 1;
const MAX_DIVISION_COUNT: usize = 16;
const MAX_VERSIONED_SIZE: usize = 200;
const LIKELY: [u32; 2] = [127, 1];

fn match_loop(target: Loop<'_>, parameter: u32) -> MatchResult<'_> {
    let mut divisions = list_divisions(target);
    let is_wrapped = |division: &mut Division| parameter == PREFERS_WRAPPING && may_wrap(*division);
    let wrapped: Vec<_> = divisions.extract_if(.., is_wrapped).collect();
    let required = if parameter == PREFERS_WRAPPING { &wrapped } else { &divisions };
    (!required.is_empty()).or_unrelated()?;
    (divisions.iter().all(|division| division.bit_count() < 64)
        || !target.analyses.function.has_attribute("no-builtins"))
    .or_reject("a 64-bit reciprocal needs __udivti3, which a freestanding program may lack")?;
    Ok(Box::new(move || {
        let is_invariant = |division: &Division| !target.defines(division.divisor());
        if wrapped.is_empty() && divisions.iter().all(is_invariant) && may_version(target) {
            return rewrite_versioned(target, &divisions);
        }
        let outermost = target.enclosing_loops().filter_map(Loop::predecessor).last();
        let start = outermost.unwrap_or(target.analyses.function.entry_block());
        rewrite_cached(&divisions, start.terminator());
        wrapped.into_iter().for_each(rewrite_wrapped);
    }))
}

/// The divisions in `target`, outside its subloops, whose divisor probably does not change.
fn list_divisions(target: Loop) -> Vec<Division> {
    let mut blocks = target.list_blocks();
    blocks.retain(|&block| target.analyses.find_loop(block) == Some(target));
    let instructions = blocks.into_iter().flat_map(|block| block.instructions());
    let is_candidate = |division: &Division| {
        !division.divisor().is_constant() && target.is_likely_invariant(division.divisor())
    };
    instructions.filter_map(Division::new).filter(is_candidate).take(MAX_DIVISION_COUNT).collect()
}

/// Whether it is a remainder of a sum or of a loop variable, and not of a product or a hash.
fn may_wrap(division: Division) -> bool {
    let is_additive = |value: Value| {
        !matches!(value.opcode(), Some(Opcode::LLVMMul | Opcode::LLVMXor | Opcode::LLVMShl))
    };
    let mut dividend = division.dividend();
    if let Some(Opcode::LLVMZExt | Opcode::LLVMSExt | Opcode::LLVMTrunc) = dividend.opcode() {
        dividend = dividend.operand(0);
    }
    let is_sum = matches!(dividend.opcode(), Some(Opcode::LLVMAdd | Opcode::LLVMSub));
    division.is_remainder()
        && (dividend.is_phi() || (is_sum && dividend.operands().all(is_additive)))
}

fn may_version(target: Loop) -> bool {
    let is_cheap = |(index, value): (usize, Value)| {
        index < MAX_VERSIONED_SIZE && value.as_call().is_none_or(|call| call.is_intrinsic())
    };
    target.predecessor().is_some_and(|block| block.successors().count() == 1)
        && target.is_innermost()
        && target.is_safe_to_clone()
        && target.instructions().enumerate().all(is_cheap)
}

/// Whether the loop is counted, has only affine accesses, and has no recurrence through a division.
fn is_likely_vectorized(target: Loop) -> bool {
    let is_affine = |value: Value| {
        let expression = target.analyses.get_scev(value);
        expression.is_some_and(|it| it.is_invariant(target) || it.as_affine(target).is_some())
    };
    let is_sum = |phi: Value| {
        let mut users = phi.users().filter(|&user| target.defines(user));
        users.all(|user| Some(user) == target.get_next_value(phi))
    };
    target.get_backedge_count().is_some()
        && target.instructions().filter_map(Value::access_address).all(is_affine)
        && target.header().phis().all(|phi| is_affine(phi) || is_sum(phi))
}

fn rewrite_versioned(target: Loop, divisions: &[Division]) {
    let is_vector = is_likely_vectorized(target);
    let builder = Builder::before(target.predecessor().expect("a preheader").terminator());
    let (mut condition, mut reciprocals) = (builder.integer_type(1).constant(1), Vec::new());
    for (index, &division) in divisions.iter().enumerate() {
        if let Some(earlier) = divisions[..index].iter().position(|it| it.shares_divisor(division))
        {
            reciprocals.push(reciprocals[earlier]);
            continue;
        }
        let divisor = division.divisor();
        let loops = target.enclosing_loops().take_while(|outer| !outer.defines(divisor));
        let preheader = loops.filter_map(Loop::predecessor).last().unwrap_or(builder.block());
        let hoisted = Builder::before(preheader.terminator());
        let (has_reciprocal, reciprocal) =
            Reciprocal::compute(&hoisted, division, divisor, is_vector);
        condition = builder.build_and(has_reciprocal, condition);
        reciprocals.push(reciprocal);
    }
    let copies = version_loop(target, condition).copies;
    for (division, reciprocal) in divisions.iter().zip(reciprocals) {
        let copy = Division(copies.map_value(division.0));
        let result = reciprocal.emit_result(&Builder::before(copy.0), copy);
        copy.0.replace_with(result);
    }
}

/// Each cache is initialized before `start`.
fn rewrite_cached(divisions: &[Division], start: Value) {
    let entry = start.block().function().entry_block();
    let first_sharing =
        |division: &Division| divisions.iter().position(|it| it.shares_divisor(*division));
    let owners: Vec<_> = divisions.iter().filter_map(first_sharing).collect();
    let mut caches: Vec<[(Value, Type); 3]> = Vec::new();
    for (&division, owner) in divisions.iter().zip(owners) {
        let cache = caches.get(owner).copied().unwrap_or_else(|| {
            let (builder, two) = (Builder::before(start), division.0.ty().constant(2));
            Reciprocal::compute(&builder, division, two, false).1.fields.map(|value| {
                let slot = Builder::before(entry.first_non_phi()).build_alloca(value.ty());
                builder.build_store(value, slot);
                (slot, value.ty())
            })
        });
        caches.push(cache);

        let builder = Builder::before(division.0);
        let fields = cache.map(|(slot, ty)| builder.build_load(ty, slot));
        let reciprocal = Reciprocal { fields, is_vector: false };
        let is_hit = builder.build_compare(IntPredicate::LLVMIntEQ, division.divisor(), fields[0]);
        add_fast_path(division, is_hit, |builder| reciprocal.emit_result(builder, division));

        let builder = Builder::before(division.0.block().terminator());
        let (_, updated) = Reciprocal::compute(&builder, division, division.divisor(), false);
        for (value, (slot, _)) in updated.fields.into_iter().zip(cache) {
            builder.build_store(value, slot);
        }
    }
}

fn rewrite_wrapped(division: Division) {
    let (builder, ty) = (Builder::before(division.0), division.0.ty());
    let (dividend, divisor) = (builder.build_freeze(division.dividend()), division.divisor());
    let difference = builder.build_sub(dividend, divisor);
    let wrapped = builder.build_intrinsic("llvm.umin", &[ty], &[dividend, difference]);
    let mut is_reduced = builder.build_compare(IntPredicate::LLVMIntULT, wrapped, divisor);
    if division.is_signed() {
        let signs = builder.build_or(dividend, divisor);
        let is_unsigned = builder.build_compare(IntPredicate::LLVMIntSGE, signs, ty.constant(0));
        is_reduced = builder.build_and(is_reduced, is_unsigned);
    }
    add_fast_path(division, is_reduced, |_| wrapped);
}

/// Moves the division to a block of its own, which runs only if `condition` is false.
fn add_fast_path(division: Division, condition: Value, emit_result: impl Fn(&Builder) -> Value) {
    let head = division.0.block();
    let slow = division.0.split_block();
    let tail = division.0.next_instruction().split_block();
    let fast = slow.insert_block_before();
    head.remove_terminator()
        .build_conditional_branch(condition, fast, slow)
        .set_branch_weights(LIKELY);
    let builder = Builder::before(division.0);
    builder.position_at_end(fast);
    let result = emit_result(&builder);
    builder.build_branch(tail);
    let merged = Builder::at_start(tail).build_phi(result.ty(), &[(result, fast)]);
    division.0.replace_uses_with(merged);
    merged.add_incoming(division.0, slow);
}
