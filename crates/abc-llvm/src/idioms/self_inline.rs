//! `self-inline`: inlines a recursive function into itself.
//!
//! LLVM never does, so a function with little work for each call spends its time on calls,
//! prologues and spills. The action inlines *all* recursive calls, level by level, until the body
//! holds the parameter's number of levels or reaches a size limit. The calls that remain get the
//! function's base case inline, as with `early-exit`.
//!
//! Legality: the recipe of a recursive function applies to a copy, whose recursive calls name the
//! unchanged original. Inlining that is ordinary inlining. Since every recursive call is inlined to
//! the same depth, a recursion needs that many times fewer frames. `legality/recursion.rs` compares
//! the copy's frame with that many of the original's, and disables the copy if it is too large.

use super::early_exit::inline_early_exits;
use super::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::analysis::Analyses;
use crate::ir::{Call, Function};
use crate::legality::{fp_exactness, inlining, recursion};
use crate::transforms::cloning::is_clone_of;

/// The limit on the instructions that the action adds.
const MAX_ADDED_INSTRUCTIONS: usize = 1200;

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: "function-simplification<O3>" };

fn match_call(analyses: &Analyses, call: Call, max_level_count: u32) -> MatchResult<'_> {
    let function = analyses.function;
    let is_self = |&callee: &Function| callee == function || is_clone_of(function, callee);
    let original = call.callee().filter(is_self).or_unrelated()?;
    (recursion::get_level_count(function) == 1).or_unrelated()?;
    (!original.has_attribute("norecurse")).or_unrelated()?;
    let size = original.instructions().take(MAX_ADDED_INSTRUCTIONS + 1).count();
    (size <= MAX_ADDED_INSTRUCTIONS).or_reject("the function is too large")?;
    let calls = list_calls_of(original, function);
    (calls.len() * size <= MAX_ADDED_INSTRUCTIONS).or_reject("the function is too large")?;
    (calls.iter().try_for_each(|&call| inlining::check_callee(call, original)))
        .and_then(|()| inlining::check_body(original))
        .map_err(Mismatch::Rejected)?;
    // Features are computed on the original. Only its copy is ever rewritten.
    Ok(Box::new(move || inline_levels(function, original, max_level_count)))
}

fn list_calls_of(callee: Function, caller: Function) -> Vec<Call> {
    caller.calls().filter(|call| call.callee() == Some(callee)).collect()
}

fn inline_levels(function: Function, original: Function, max_level_count: u32) {
    assert!(function != original, "`self-inline` requires a copy whose frame is checked");
    let size = original.count_instructions() as usize;
    let (mut level_count, mut budget) = (1, MAX_ADDED_INSTRUCTIONS);
    let mut calls = list_calls_of(original, function);
    while level_count < max_level_count && calls.len() * size <= budget {
        budget -= calls.len() * size;
        let inlined = calls.iter().filter(|&&call| fp_exactness::inline_exactly(call, original));
        let is_complete = inlined.count() == calls.len();
        calls = list_calls_of(original, function);
        if !is_complete {
            break;
        }
        level_count += 1;
    }
    recursion::set_level_count(function, level_count);
    inline_early_exits(&calls, original);
}
