//! Vectorizes the search for a minimum or a maximum, with or without its index.
//!
//! LLVM leaves these loops scalar: it cannot reorder float comparisons without fast-math flags, and
//! it does not handle most forms of an index or a pointer that follows the extremum. But in data
//! that is not sorted, only about `ln(n)` of `n` elements are a new extremum. So vector code skips
//! the strips that have none, and the original code handles the others, whatever it does for a new
//! extremum. `strip_mining/mod.rs` has the algorithm and the legality argument.

use super::matcher::{MatchResult, Matcher, Require, Transformation};
use super::strip_mining::{CLEANUP, StripPlan};
use crate::analysis::Loop;
use crate::ir::{IntPredicate, Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: CLEANUP };

fn match_loop(target: Loop<'_>, _parameter: u32) -> MatchResult<'_> {
    let plan = StripPlan::create(target, may_compare_with_extremum)?;
    plan.tracks_extremum().or_unrelated()?;
    (plan.has_irregular_control() || !plan.has_only_integer_extrema()).or_unrelated()?;
    Ok(Box::new(move || plan.rewrite()))
}

/// Whether `instruction` orders two values, neither of which looks like a bound or an index.
fn may_compare_with_extremum(instruction: Value) -> bool {
    let is_ordering = match instruction.integer_predicate() {
        Some(predicate) => !matches!(predicate, IntPredicate::LLVMIntEQ | IntPredicate::LLVMIntNE),
        None => {
            let name = instruction.as_call().and_then(|call| call.builtin_name());
            instruction.is(Opcode::LLVMFCmp)
                || matches!(
                    name,
                    Some(b"maxnum" | b"minnum" | b"smax" | b"smin" | b"umax" | b"umin")
                )
        }
    };
    let is_computed = |value: Value| {
        value.opcode().is_some() && !(value.is(Opcode::LLVMAdd) && value.operand(1).is_constant())
    };
    is_ordering && instruction.operands().take(2).all(is_computed)
}
