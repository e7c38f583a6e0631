//! Unroll-and-jam: runs an inner loop for several iterations of its outer loop at once.
//!
//! **Problem.** An ordered float sum, a hash or an IIR filter is one dependence chain, so it runs
//! at the latency of its operations, and LLVM may not reorder it. The chains of different outer
//! iterations are usually independent. An inner loop that updates the same array in every outer
//! iteration (`y[i] += t * a[j][i]`) has a related cost: it loads and stores `y[i]` each time.
//!
//! **Algorithm.** A *group* is a run of consecutive outer iterations, each of which is a *lane*.
//!
//! 1. The *lookahead* (`lookahead.rs`) runs, for each lane, the slice of the outer loop
//!    (`slice.rs`) that yields the inner loop's inputs, and the branch conditions that lead to it
//!    (`path.rs`). It stores nothing.
//! 2. The *jammed loop* (`jammed_loop.rs`) runs the inner loop for all lanes, in vectors where it
//!    can, and saves each lane's results. If the trip counts differ, it runs the common iterations.
//! 3. The *replay* (`rewrite.rs`) is a copy of the outer loop that runs the group's iterations. It
//!    takes the inner loop's saved results, or resumes the inner loop from them. So the code around
//!    the inner loop can have any control flow, and keeps its order.
//!
//! If a check fails, a narrower group is tried, and then a few iterations of the original loop run.
//!
//! **Legality.** Each lane runs the same operations in the same order, so its floats are the same.
//! The lookahead proves that the original loop would run the inner loop in every lane, so no load
//! and no floating-point operation is speculative. The accesses of steps 1 and 2 move ahead of the
//! group's other accesses, so each is proved disjoint from those that preceded it, statically or at
//! run time (`dependences.rs`), before its value is used. `speculation.rs` has the one
//! exception, for an opaque call under a condition.

mod dependences;
mod emitter;
mod expression;
mod inner_loop;
mod interval;
mod jammed_loop;
mod lanes;
mod lookahead;
mod path;
mod rewrite;
mod slice;
mod speculation;

use std::collections::HashSet;

use self::dependences::Dependences;
use self::inner_loop::InnerLoop;
use self::path::{Guard, Path};
use self::slice::Slice;
use super::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::analysis::Loop;
use crate::ir::{Block, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: CLEANUP };

const CLEANUP: &str = "sroa<modify-cfg>,early-cse<memssa>,adce,instcombine<no-verify-fixpoint>,\
    simplifycfg,loop-mssa(licm<no-allowspeculation>)";

const MAX_BLOCK_COUNT: usize = 64;
const MAX_INSTRUCTION_COUNT: usize = 600;
const NARROW_LANE_COUNTS: [u32; 2] = [8, 4];

/// An outer loop, and the inner loop that will be jammed.
struct Nest<'a> {
    outer: Loop<'a>,
    path: Path<'a>,
    slice: Slice<'a>,
    inner: InnerLoop<'a>,
    dependences: Dependences<'a>,
    speculative_loads: Vec<Value>,
}

fn match_loop(outer: Loop<'_>, max_lane_count: u32) -> MatchResult<'_> {
    let nest = find_nest(outer)?;
    let widest = nest.inner.get_max_lane_count().min(max_lane_count);
    let mut lane_counts = vec![widest];
    lane_counts.extend(NARROW_LANE_COUNTS.into_iter().filter(|&count| count < widest));
    if let Some(count) = outer.get_max_backedge_count().and_then(|count| count.as_constant()) {
        lane_counts.retain(|&lane_count| u64::from(lane_count) - 1 <= count as u64);
    }
    (!lane_counts.is_empty()).or_reject("the outer loop has fewer than 4 iterations")?;
    Ok(Box::new(move || rewrite::rewrite_nest(&nest, &lane_counts)))
}

/// Tries the subloops in program order. The first rejection is the one reported.
fn find_nest(outer: Loop<'_>) -> Result<Nest<'_>, Mismatch> {
    (2..=MAX_BLOCK_COUNT).contains(&outer.block_count()).or_unrelated()?;
    let mut mismatch = Mismatch::Unrelated;
    for inner in outer.list_subloops().into_iter().filter(|&it| inner_loop::is_candidate(it)) {
        match analyze_nest(outer, inner) {
            Ok(nest) => return Ok(nest),
            Err(reason) if matches!(mismatch, Mismatch::Unrelated) => mismatch = reason,
            Err(_) => {}
        }
    }
    Err(mismatch)
}

fn analyze_nest<'a>(outer: Loop<'a>, inner: Loop<'a>) -> Result<Nest<'a>, Mismatch> {
    (outer.predecessor().is_some() && outer.latch().is_some()).or_unrelated()?;
    (outer.instructions().count() <= MAX_INSTRUCTION_COUNT).or_unrelated()?;
    // Jamming the deeper nest gives a smaller loop body.
    (inner.is_innermost() || find_nest(inner).is_err()).or_unrelated()?;
    // A guard that excludes the opaque calls is cheaper than speculation across them.
    let calls = outer.instructions().filter(|&value| dependences::is_opaque_call(value));
    let call_blocks: HashSet<_> = calls.map(Value::block).collect();
    let has_calls = !call_blocks.is_empty();
    match analyze_path(outer, inner, call_blocks) {
        Err(Mismatch::Rejected(_)) if has_calls => analyze_path(outer, inner, HashSet::new()),
        result => result,
    }
}

fn analyze_path<'a>(
    outer: Loop<'a>,
    inner: Loop<'a>,
    excluded: HashSet<Block>,
) -> Result<Nest<'a>, Mismatch> {
    let inner = InnerLoop::analyze(outer, inner)?;
    let mut path = Path::find(outer, inner.target, excluded)?;
    let mut slice = Slice::analyze(outer, &path);
    require_inputs(&mut slice, &mut path, &inner)?;
    let mut dependences = Dependences::analyze(outer, &path, &mut slice, &inner)?;
    let speculative_loads =
        speculation::find_speculative_loads(outer, &path, &mut slice, &inner, &mut dependences)?;
    outer.is_safe_to_clone().or_reject("the outer loop cannot be duplicated")?;
    Ok(Nest { outer, path, slice, inner, dependences, speculative_loads })
}

fn require_inputs<'a>(
    slice: &mut Slice<'a>,
    path: &mut Path,
    inner: &InnerLoop<'a>,
) -> Result<(), Mismatch> {
    (inner.inputs.iter().all(|&input| slice.require(input)))
        .or_reject("the inner loop needs a result of an earlier inner loop or outer iteration")?;
    let require_guard = |guard: &mut Guard| {
        guard.strengthen(|it| slice.is_computable(it)) && slice.require(guard.condition)
    };
    (path.guards.iter_mut().all(require_guard))
        .or_reject("whether a later outer iteration runs depends on an inner loop's result")?;
    if let Some(count) = inner.trip_count.backedge_count() {
        slice.require_count(count).or_reject("the inner loop's trip count is unknown")?;
    }
    Ok(())
}
