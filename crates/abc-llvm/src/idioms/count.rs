//! Vectorizes conditional counts.
//!
//! LLVM counts in lanes as wide as the counter, so it handles two bytes at a time for a `size_t`.
//! It gives up if a short-circuit condition guards a load, if the counter is in memory, or if the loop
//! has an early exit or a rare side effect.
//!
//! This action compares at the elements' own width, and adds up each strip's
//! matches in byte lanes. `strip_mining/mod.rs` has the algorithm and the legality argument.

use super::matcher::{MatchResult, Matcher, Require, Transformation};
use super::strip_mining::{CLEANUP, StripPlan};
use crate::analysis::Loop;
use crate::ir::{Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: CLEANUP };

fn match_loop(target: Loop<'_>, _parameter: u32) -> MatchResult<'_> {
    let plan = StripPlan::create(target, may_be_conditional_increment)?;
    (plan.has_counters() && (plan.has_wide_counter() || plan.has_irregular_control()))
        .or_unrelated()?;
    Ok(Box::new(move || plan.rewrite()))
}

fn may_be_conditional_increment(instruction: Value) -> bool {
    use Opcode::*;
    let is_flag = |value: Value| {
        value.is(LLVMSelect)
            || ((value.is(LLVMZExt) || value.is(LLVMSExt)) && value.operand(0).ty().is_boolean())
    };
    let is_merged = |user: Value| {
        user.is(LLVMSelect)
            || (user.is_phi() && user.operands().any(|it| it == instruction.operand(0)))
    };
    let is_stored_back = |user: Value| {
        user.is(LLVMStore) && instruction.operand(0).access_address() == Some(user.operand(1))
    };
    instruction.is(LLVMAdd)
        && (instruction.operands().any(is_flag)
            || instruction.users().any(|it| is_merged(it) || is_stored_back(it)))
}
