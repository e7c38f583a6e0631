//! The actions on one loop that LLVM's own passes carry out, through the loop's metadata.

use abc_plan::{Action, Recipe, Stage};

use crate::analysis::{Analyses, Loop, PassContext, Site};
use crate::ir::Function;

/// A larger loop gains nothing from unrolling.
const MAX_UNROLLED_INSTRUCTION_COUNT: usize = 120;

/// Whether the hint of `action` can change `target`.
pub fn can_change_loop(action: Action, target: Loop, is_countable: bool) -> bool {
    match action.stem() {
        "unroll" => {
            !target.has_property(b"llvm.loop.unroll.disable")
                && target.instructions().count() <= MAX_UNROLLED_INSTRUCTION_COUNT
        }
        "align-loops" => true,
        _ => is_countable,
    }
}

/// Runs after the stage's rewrites. LLVM's passes copy a loop's tag to its vector, remainder and
/// unrolled versions, so a backend hint applies to all of them.
pub fn apply_hints(context: PassContext, function: Function, recipe: &Recipe, stage: Stage) {
    let hints: Vec<_> = recipe
        .actions_at(stage)
        .filter_map(|action| action.site().zip(action.get_loop_hint()))
        .collect();
    if hints.is_empty() {
        return;
    }
    let analyses = Analyses::new(context, function);
    for target in analyses.list_loops() {
        let id = Site::Loop(target).get_id();
        for (_, (property, value)) in hints.iter().filter(|&&(site, _)| Some(site) == id) {
            target.set_property(property, *value);
        }
    }
    context.invalidate_analyses(function);
}
