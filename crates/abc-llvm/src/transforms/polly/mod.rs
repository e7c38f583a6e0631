//! The `nest=` actions: run Polly on selected loop nests of a function.
//!
//! By default Polly reschedules every region that it can, and makes well-ordered nests several
//! times slower. So calls of `llvm.sideeffect` exclude all but the selected nests.

mod locality;

use std::collections::{HashMap, HashSet};

use abc_plan::{LlvmOptions, LoopNestFilter, PollyStep, SiteId};

use self::locality::SourceBlocks;
use crate::analysis::{Analyses, Loop, PassContext, Site, find_loop_nests};
use crate::ffi::{self, BlockInfo, llvm};
use crate::ir::{Block, Builder, Function, Value};
use crate::legality::shields::GuardedBlocks;
use crate::legality::{float_exceptions, fp_exactness, guards};
use crate::options::OptionOverrides;

/// The options for every run of Polly.
pub const COMMON_OPTIONS: LlvmOptions = &[
    // Its optimized matrix multiplication packs the operands into megabytes of stack.
    ("polly-pattern-matching-based-opts", "false"),
    // It would mark a loop with an integer reduction in memory as free of dependences.
    ("polly-detect-reductions", "false"),
    // The default granularity can reorder two statements of a block when a sum merges them with
    // others.
    ("polly-stmt-granularity", "store"),
    // With accesses of two sizes to one array, it can reload a wide value from the wrong element.
    ("polly-allow-differing-element-types", "false"),
    // With the default limits, these two passes take most of a second on a small function.
    ("polly-optree-max-ops", "200000"),
    ("polly-delicm-max-ops", "200000"),
];

pub fn count_nests(context: PassContext, function: Function, steps: &[PollyStep]) -> usize {
    let (analyses, guarded) =
        (Analyses::new(context, function), GuardedBlocks::find_in_source(function));
    steps.iter().map(|&(filter, _)| find_roots(&analyses, filter, &guarded, None).len()).sum()
}

/// Transforms the nest at `site`, or all nests. Returns whether it changed any.
pub fn optimize_nests(
    context: PassContext,
    function: Function,
    steps: &[PollyStep],
    site: Option<SiteId>,
) -> bool {
    let original_block_count = function.blocks().count();
    let pragmas = save_pragmas(function);
    steps.iter().for_each(|step| run_step(context, function, step, site));
    // Each step splits the entry block even if it does nothing else.
    let has_changed = function.blocks().count() > original_block_count + steps.len();
    if has_changed {
        llvm!(ffi::abc_reenable_vectorization(function.0));
        restore_pragmas(function, &pragmas);
        fp_exactness::pin_floats(function);
        float_exceptions::protect_conditional_operations(context, function);
        context.run_pipeline(function, "function-simplification<O3>");
    }
    has_changed
}

/// The loop metadata of each branch with a pragma. Enabling the vectorization of Polly's fallback
/// loops also removes `vectorize(enable)` from the other loops.
fn save_pragmas(function: Function) -> HashMap<Value, Value> {
    let branches = function.instructions().filter(|&value| guards::has_loop_pragma(value));
    branches.filter_map(|branch| Some((branch, branch.get_metadata("llvm.loop")?))).collect()
}

fn restore_pragmas(function: Function, pragmas: &HashMap<Value, Value>) {
    for branch in function.blocks().map(Block::terminator) {
        if let Some(&node) = pragmas.get(&branch) {
            branch.set_metadata("llvm.loop", node);
        }
    }
}

/// The outermost loops of the nests that pass the filter, and that no guard rejects.
fn find_roots(
    analyses: &Analyses,
    filter: LoopNestFilter,
    guarded: &GuardedBlocks,
    site: Option<SiteId>,
) -> HashSet<usize> {
    let loops = analyses.list_loops();
    let is_selected = |root: Loop| {
        site.is_none_or(|id| Site::Loop(root).get_id() == Some(id))
            && guarded.check_loop(root).is_none()
            && !has_unroll_disabled_loop(root)
    };
    let nests = find_loop_nests(analyses.summary()).into_iter();
    let nests = nests.filter(|nest| nest.matches_filter(filter) && is_selected(loops[nest.root]));
    nests.map(|nest| nest.root).collect()
}

/// The loops that Polly generates would lose the metadata that disables unrolling.
fn has_unroll_disabled_loop(root: Loop) -> bool {
    root.has_property(b"llvm.loop.unroll.disable")
        || root.has_property(b"llvm.loop.unroll_and_jam.disable")
        || root.list_subloops().into_iter().any(has_unroll_disabled_loop)
}

/// Ends `block` with a call that has no effect, but that Polly cannot include in a region.
fn add_barrier(block: Block) -> Value {
    Builder::before(block.terminator()).build_intrinsic("llvm.sideeffect", &[], &[])
}

fn run_step(
    context: PassContext,
    function: Function,
    &(filter, options): &PollyStep,
    site: Option<SiteId>,
) {
    let guarded = GuardedBlocks::find_shielded(function);
    let roots = find_roots(&Analyses::new(context, function), filter, &guarded, site);
    if roots.is_empty() {
        return;
    }
    let analysis = context.analyze_function(function);
    // Polly derives wrong loop bounds from assumptions.
    function.erase_intrinsic_calls(b"assume");
    let is_selected = |info: &BlockInfo| {
        analysis.enclosing_loops(info.loop_index).any(|index| roots.contains(&index))
    };
    let needs_barrier = |(_, info): &&(Block, BlockInfo)| match info.loop_index {
        ..0 => info.affine.is_unsupported,
        _ => !is_selected(info),
    };
    let barriers: Vec<Value> = analysis
        .blocks
        .iter()
        .filter(needs_barrier)
        .map(|&(block, _)| add_barrier(block))
        .collect();
    let selected =
        (0..analysis.blocks.len()).filter(|&index| is_selected(&analysis.blocks[index].1));
    let source_blocks = SourceBlocks::add_tags(function, &analysis, selected);
    let _options = OptionOverrides::new(COMMON_OPTIONS.iter().chain(options));
    context.run_pipeline(function, "polly");
    barriers.into_iter().for_each(Value::erase);
    source_blocks.revert_worse_schedules(context, function);
}
