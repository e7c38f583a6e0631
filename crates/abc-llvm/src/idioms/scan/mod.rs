//! Vectorizes loops with an early exit: find, span, mismatch, length and copy-until.
//!
//! LLVM's vectorizer needs a trip count, or proof that the whole range is dereferenceable. These
//! loops have neither, so they handle one element for each branch.
//!
//! The transformation selects a *fast path* from the loop's header to its backedge (`fast_path`).
//! On it, each variable changes by a constant or is a function of loaded elements (`evolution`),
//! and each branch tests either a bound or the loaded elements (`conditions`). The rest of
//! the loop may contain anything. After a scalar iteration that took the fast path, a vector loop
//! counts the following iterations that would take it too (`rewrite`). The variables advance by
//! that count, the skipped stores are applied, and the unchanged scalar loop continues. So every
//! exit and every other path still runs the original code, and a count that is too low is safe.
//! Only if the count is exact may the scalar loop omit its last tests (`direct_exit`).
//!
//! Legality:
//!
//! - The completed iteration, *iteration 0*, has run every load of the fast path. A vector load
//!   stays in the page of its scalar load's address, so it cannot fault. The scalar loop crosses
//!   each page boundary. The over-read is defined in LLVM IR, since the pointer passes through
//!   inline assembly and the loaded lanes are frozen.
//! - Iteration 0 has satisfied every loop-invariant condition and every bound. So the former need
//!   no test, and the distance to a bound does not wrap. An extension of a narrow induction
//!   variable adds a bound at which that variable would wrap.
//! - The count is limited at run time so that no skipped store changes what a skipped load reads.
//!   Only the bytes that the skipped iterations store are written.
//! - The fast path has no volatile or atomic access, no call with side effects, and no
//!   floating-point arithmetic.

mod byte_class;
mod conditions;
mod direct_exit;
mod emitter;
mod evolution;
mod expression;
mod fast_path;
mod limits;
mod plan;
mod rewrite;

use self::fast_path::FastPath;
use self::plan::ScanPlan;
use super::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::analysis::{Loop, Scev};

pub const TRANSFORMATION: Transformation = Transformation {
    matcher: Matcher::Loop(match_loop),
    cleanup: "instsimplify,jump-threading,early-cse<memssa>,instcombine<no-verify-fixpoint>,\
              simplifycfg,loop-mssa(licm<allowspeculation>)",
};

/// The action's parameter that also accepts a fast path that branches only to other paths.
const INCLUDES_SPARSE_LOOPS: u32 = 1;
/// The loop property that prevents a second rewrite.
const REWRITTEN_PROPERTY: &str = "abc.scanned";
/// The number of fast paths that are analyzed for each loop.
const MAX_CANDIDATE_COUNT: usize = 4;
const MIN_BACKEDGE_COUNT: i64 = 7;

fn match_loop(target: Loop<'_>, parameter: u32) -> MatchResult<'_> {
    let plan = select_plan(target, parameter == INCLUDES_SPARSE_LOOPS)?;
    target.get_property(REWRITTEN_PROPERTY).is_none().or_unrelated()?;
    let max_count = target.get_max_backedge_count().and_then(Scev::as_constant);
    (max_count.is_none_or(|count| !(0..MIN_BACKEDGE_COUNT).contains(&count)))
        .or_reject("the loop runs fewer than 8 iterations")?;
    Ok(Box::new(move || {
        target.set_property(REWRITTEN_PROPERTY, 1);
        rewrite::insert_vector_loop(&plan);
    }))
}

/// Returns the plan whose fast path is the most probable, or the first rejection.
fn select_plan(target: Loop, includes_sparse_loops: bool) -> Result<ScanPlan, Mismatch> {
    let (mut best, mut mismatch) = (None::<(f64, ScanPlan)>, Mismatch::Unrelated);
    for path in FastPath::list_candidates(target).into_iter().take(MAX_CANDIDATE_COUNT) {
        let fallback = path.drop_alternatives();
        let create_plan = |path| ScanPlan::new(target, path, includes_sparse_loops);
        match create_plan(path).or_else(|error| create_plan(fallback.ok_or(error)?)) {
            Ok(plan) => {
                let probability = plan.estimate_probability();
                if best.as_ref().is_none_or(|(highest, _)| probability > *highest) {
                    best = Some((probability, plan));
                }
            }
            Err(error) if matches!(mismatch, Mismatch::Unrelated) => mismatch = error,
            Err(_) => {}
        }
    }
    best.map(|(_, plan)| plan).ok_or(mismatch)
}
