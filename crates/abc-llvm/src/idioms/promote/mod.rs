//! `promote`: keeps fields and globals in registers across stores and calls that may modify them.
//!
//! In `s->buffer[s->position++] = byte`, the store may alias both fields, so LLVM reloads them in
//! every iteration. That puts store forwarding on the critical path, and hides the loop's bounds
//! and induction variables from LICM and the vectorizer.
//!
//! The loop is duplicated. The *fast loop* loads each *location* (an invariant pointer plus a
//! constant offset) once, and keeps its value in SSA form. Before an instruction that would
//! invalidate those values, it takes a *side exit* to the same instruction of the unchanged
//! *fallback loop*:
//!
//! - a store or a memory intrinsic exits if its address overlaps a location. If the address is
//!   affine in the fast loop, one range check before the loop replaces the check of each store;
//! - a *barrier*, such as a call or a volatile access, always exits. The next iteration enters the
//!   fast loop again.
//!
//! Legality: a cached value equals what the original would load, since anything else that could
//! write the location exits first, and since another thread's write would need a barrier to be
//! ordered. The fast loop keeps a location's stores unless nothing in it can observe them
//! (`write_back.rs`), so the fallback always finds the original's memory. `entry.rs` shows why the
//! initial loads touch no new page.

mod alias_checks;
mod entry;
mod locations;
mod profitability;
mod registers;
mod side_exits;
mod write_back;

use std::collections::HashSet;

use self::alias_checks::AliasChecker;
use self::locations::{Location, Promotion};
use self::side_exits::SideExits;
use self::write_back::DeferredStore;
use super::invariants::hoist_invariant_arithmetic;
use super::matcher::{MatchResult, Matcher, Require, Transformation};
use crate::analysis::{Analyses, Loop};
use crate::ir::{Block, Value};

/// The action's parameter that restricts it to innermost loops.
const INNERMOST_ONLY: u32 = 1;
/// 1 on a fallback loop and its subloops, which are not promoted again.
const FALLBACK_TAG: &str = "abc.promote.fallback";
const MAX_BLOCK_COUNT: usize = 200;
/// Each round follows one more pointer, as in `s->stream->position`.
const MAX_ROUND_COUNT: usize = 3;

pub const TRANSFORMATION: Transformation = Transformation {
    matcher: Matcher::Loop(match_loop),
    cleanup: "sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
        loop-mssa(licm<allowspeculation>,simple-loop-unswitch<nontrivial;trivial>),simplifycfg,\
        instcombine<no-verify-fixpoint>,loop(loop-idiom,indvars,loop-deletion),gvn,\
        instcombine<no-verify-fixpoint>,simplifycfg",
};

fn match_loop(target: Loop<'_>, parameter: u32) -> MatchResult<'_> {
    (parameter != INNERMOST_ONLY || target.is_innermost()).or_unrelated()?;
    (target.block_count() <= MAX_BLOCK_COUNT).or_unrelated()?;
    (target.get_property(FALLBACK_TAG) != Some(1)).or_unrelated()?;
    let promotion = Promotion::find(target)?;
    Ok(Box::new(move || promote_repeatedly(promotion)))
}

fn promote_repeatedly(promotion: Promotion) {
    let Analyses { context, function, .. } = *promotion.target.analyses;
    let header = promotion.target.header();
    let mut has_new_roots = promote_locations(promotion);
    for _ in 1..MAX_ROUND_COUNT {
        if !has_new_roots {
            return;
        }
        context.run_pipeline(function, "loop-simplify,lcssa");
        let analyses = Analyses::new(context, function);
        let promotion = find_loop_by_header(&analyses, header).map(Promotion::find);
        has_new_roots = promotion.and_then(Result::ok).is_some_and(promote_locations);
    }
}

/// Returns whether a pointer that the loop loads from has become invariant.
fn promote_locations(promotion: Promotion) -> bool {
    let Analyses { context, function, .. } = *promotion.target.analyses;
    let header = promotion.target.header();
    let has_new_roots = promotion.has_indirect_locations();
    let entry = entry::plan_entry(&promotion);
    let mut hazards = alias_checks::list_hazards(&promotion, &entry.locations);
    let (movable_bits, observers) = write_back::find_observers(&promotion, &entry.locations);
    let carried_loads = registers::find_carried_loads(promotion.target, &entry.locations);
    // These are the original loop's exits. A block that reaches the latch only through a barrier
    // is not in the fast loop's cycle, but its stores are deferred too.
    let loop_exits = promotion.target.list_exit_edges().into_iter();
    let mut loop_exits: Vec<_> =
        loop_exits.map(|(block, exit)| (block.terminator(), exit)).collect();

    let mut exits = SideExits::create_fallback(&promotion, &entry);
    let live: HashSet<Value> = exits.exit_at_barriers(&promotion.barriers);
    loop_exits.retain(|(terminator, _)| live.contains(terminator));
    hazards.retain(|hazard| live.contains(&hazard.writer));
    let mut locations = entry.locations.clone();
    locations.iter_mut().for_each(|it| it.accesses.retain(|access| live.contains(access)));
    let initial_values = entry.build_initial_loads(&mut exits);
    let phis = registers::check_carried_loads(&carried_loads, &initial_values, &live, &mut exits);
    let replacements = registers::replace_loads(&locations, &initial_values, phis);

    // With the loads gone, scalar evolution can see the fast loop's bounds and addresses.
    let analyses = Analyses::new(context, function);
    let fast_loop = find_loop_by_header(&analyses, header).expect("no barrier blocks the latch");
    hoist_invariant_arithmetic(fast_loop);
    let checker = AliasChecker { fast_loop, locations: &locations };
    let deferred_bits = checker.insert_checks(&hazards, &observers, movable_bits, &mut exits);
    let deferred = locations.iter().enumerate().filter(|it| deferred_bits >> it.0 & 1 == 1);
    let deferred: Vec<_> = deferred.map(|(_, location)| location).collect();
    defer_stores(&deferred, &loop_exits, &exits);

    exits.connect(&replacements);
    let dead_stores: Vec<_> = deferred.iter().flat_map(|location| location.stores()).collect();
    replacements.into_iter().map(|(load, _)| load).chain(dead_stores).for_each(Value::erase);
    has_new_roots
}

/// `loop_exits` has the terminator and the destination of each exit that is not a side exit.
fn defer_stores(locations: &[&Location], loop_exits: &[(Value, Block)], exits: &SideExits) {
    let stores: Vec<_> =
        locations.iter().map(|it| DeferredStore::create(it, exits.dispatch_end)).collect();
    let side_exits = exits.list_exit_blocks();
    let normal_edges = loop_exits.iter().map(|&(terminator, exit)| (terminator.block(), exit));
    let side_edges = side_exits
        .iter()
        .filter_map(|&exit| Some((exit.predecessors().find(|&block| block != exit)?, exit)));
    for (exiting, exit) in normal_edges.chain(side_edges).collect::<Vec<_>>() {
        write_back::insert_write_backs(&stores, exiting, exit);
    }
}

fn find_loop_by_header(analyses: &Analyses, header: Block) -> Option<Loop<'_>> {
    analyses.find_loop(header).filter(|found| found.header() == header)
}
