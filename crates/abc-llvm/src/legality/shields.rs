//! Confines the operations that no rewrite may touch, so that the rest of their function can be
//! rewritten.
//!
//! No transformation applies to a site with such an operation. The clean-up passes run on the whole
//! function, so each operation gets a *shield* while they run:
//!
//! - a loop with a pragma gets a call with a side effect;
//! - inline assembly that may define a symbol stays as it is.
//!
//! Each shield is `noduplicate`, which keeps LLVM from unrolling, unswitching or threading it.
//!
//! A shield does not fix the vectorizer's choices: a recipe still splits the multiply-adds and masks
//! the conditional operations of the whole function, which changes their costs. If a result depends
//! on those choices, the function gets no rewrite at all.

use std::cell::LazyCell;

use super::guards;
use crate::analysis::{Analyses, Loop, PassContext, Site};
use crate::ir::{Block, Builder, Call, Function, Opcode, Value};

const NO_DUPLICATE: &str = "noduplicate";

/// The blocks that no rewrite may touch, each with the reason.
pub struct GuardedBlocks(Vec<(Block, &'static str)>);

impl GuardedBlocks {
    /// For a function that no action has changed.
    pub fn find_in_source(function: Function) -> GuardedBlocks {
        let guarded = function
            .instructions()
            .filter_map(|instruction| Some((instruction.block(), describe_hazard(instruction)?)));
        GuardedBlocks(guarded.collect())
    }

    /// For a function between [`add_shields`] and [`remove_shields`]. The loop metadata that
    /// earlier actions have added does not count as a pragma.
    pub fn find_shielded(function: Function) -> GuardedBlocks {
        let shields = function.calls().filter(|call| call.has_attribute(NO_DUPLICATE));
        GuardedBlocks(shields.map(|call| (call.0.block(), "it must not be duplicated")).collect())
    }

    /// Why `target` may not be rewritten.
    pub fn check_loop(&self, target: Loop) -> Option<&'static str> {
        self.0.iter().find(|&&(block, _)| target.contains(block)).map(|&(_, reason)| reason)
    }

    /// Why `site` may not be rewritten. A change to a call can change how its loop is vectorized.
    pub fn check_site(&self, analyses: &Analyses, site: Site) -> Option<&'static str> {
        match site {
            Site::Loop(target) => self.check_loop(target),
            Site::Call(call) => {
                let innermost = analyses.find_loop(call.0.block()).filter(|it| it.is_innermost());
                let is_callee_guarded = call.callee().is_some_and(|callee| {
                    callee.is_defined() && !guards::is_context_independent(analyses.context, callee)
                });
                let callee_reason = "the callee's results may depend on where it is inlined";
                (innermost.and_then(|target| self.check_loop(target)))
                    .or(is_callee_guarded.then_some(callee_reason))
            }
        }
    }
}

fn describe_hazard(instruction: Value) -> Option<&'static str> {
    match instruction.as_call() {
        Some(call) if may_define_symbol(call) => {
            Some("the loop has inline assembly with a label or a directive")
        }
        _ => guards::has_loop_pragma(instruction).then_some("the loop has a pragma"),
    }
}

fn may_define_symbol(call: Call) -> bool {
    call.assembly_template().is_some_and(|text| text.iter().any(|byte| b":.=".contains(byte)))
}

/// Whether a rewrite anywhere in `function` could change a result through the vectorizer's choices.
pub fn has_unshieldable_operation(context: PassContext, function: Function) -> bool {
    let analyses = LazyCell::new(|| Analyses::new(context, function));
    function.instructions().any(|branch| {
        guards::has_loop_pragma(branch)
            && allows_reordering(branch)
            && analyses.find_loop(branch.block()).is_some_and(has_float_recurrence)
    })
}

/// A request to vectorize lets LLVM reassociate the floats of the loop that `latch_branch` ends.
fn allows_reordering(latch_branch: Value) -> bool {
    let properties = latch_branch.list_loop_properties();
    properties.iter().any(|name| name.starts_with(b"llvm.loop.vectorize."))
}

/// Includes a variable in memory, which a clean-up pass may promote to a phi.
fn has_float_recurrence(target: Loop) -> bool {
    let is_invariant_store = |value: Value| {
        value.is(Opcode::LLVMStore)
            && value.operand(0).ty().is_float()
            && target.is_likely_invariant(value.operand(1))
    };
    target.header().phis().any(|phi| phi.ty().is_float())
        || target.instructions().any(is_invariant_store)
}

/// Whether a second copy of `function` in the object file would define a symbol twice, or repeat a
/// pragma's warning.
pub fn forbids_duplication(function: Function) -> bool {
    function.calls().any(may_define_symbol) || function.instructions().any(guards::has_loop_pragma)
}

/// Runs before a stage's first rewrite. If the guards allow the function every middle-stage action,
/// `is_restricted` is false: its loop metadata then comes from actions.
pub fn add_shields(function: Function, is_restricted: bool) {
    let needs_shield = |&value: &Value| match is_restricted {
        true => describe_hazard(value).is_some(),
        false => value.as_call().is_some_and(may_define_symbol),
    };
    let guarded: Vec<Value> = function.instructions().filter(needs_shield).collect();
    for instruction in guarded {
        let shield = instruction.as_call().unwrap_or_else(|| {
            Call(Builder::before(instruction).build_intrinsic("llvm.sideeffect", &[], &[]))
        });
        shield.add_attribute(NO_DUPLICATE);
    }
}

/// Runs after a stage's last rewrite, so that the baseline's passes see the operations.
pub fn remove_shields(function: Function) {
    let shields: Vec<Call> =
        function.calls().filter(|call| call.has_attribute(NO_DUPLICATE)).collect();
    for shield in shields {
        if shield.is_intrinsic() && shield.builtin_name() == Some(b"sideeffect") {
            shield.0.erase();
        }
    }
}
