//! Keeps a recipe from raising a floating-point exception that the baseline code does not raise.
//!
//! LLVM assumes that no program traps on exceptions or reads their flags, but C programs call
//! `feenableexcept`, and every Fortran program reports the flags at `stop`. LLVM raises extra
//! exceptions in three ways, each handled by one module:
//!
//! - [`predication`]: it executes a conditional operation unconditionally, or in idle vector lanes;
//! - [`speculation`]: it executes an operation that only one arm of a `select` uses;
//! - [`lowering`]: the vector form of an operation raises exceptions that the scalar form does not.

mod lowering;
mod masking;
mod predication;
mod speculation;
mod widening;

use abc_plan::{Action, Recipe, Stage};

pub use self::lowering::require_quiet_comparison;
pub use self::masking::{can_raise, mask_operations};
pub use self::predication::{protect_conditional_operations, release_scalar_masks, remove_masks};
use crate::analysis::PassContext;
use crate::ir::{Call, Function, Module};

/// The functions of `<fenv.h>` and the intrinsics that change or read the environment.
const ENVIRONMENT_FUNCTIONS: &[&str] = &[
    "feclearexcept",
    "fedisableexcept",
    "feenableexcept",
    "fegetexceptflag",
    "feholdexcept",
    "fesetenv",
    "fesetexceptflag",
    "fesetmode",
    "fesetround",
    "fetestexcept",
    "feupdateenv",
    "llvm.set.rounding",
    "llvm.x86.sse.ldmxcsr",
    "llvm.x86.sse.stmxcsr",
];

/// Whether `call` reads or changes the floating-point environment. LLVM moves floating-point
/// operations across such a call.
pub fn accesses_environment(call: Call) -> bool {
    call.callee().is_some_and(|callee| {
        let name = callee.name().strip_prefix(b"_FortranA").unwrap_or(callee.name());
        ENVIRONMENT_FUNCTIONS.iter().any(|candidate| candidate.as_bytes() == name)
    })
}

/// Whether an operation that can raise an exception is outside the entry block.
fn has_conditional_operations(function: Function) -> bool {
    function.blocks().skip(1).flat_map(|block| block.instructions()).any(can_raise)
}

/// False if `action` may speculate an operation of `function` in a way that masking cannot prevent.
pub fn allows_action(action: Action, function: Function) -> bool {
    match action.name() {
        // These keep the code generator from moving a `select`'s arm under a branch.
        "cmov=keep" | "slp=eager" => !speculation::has_speculated_operations(function),
        // Two merged comparisons become `cmpss`, which signals.
        "conditions=merge" => {
            !lowering::has_combined_comparisons(function)
                && !speculation::has_speculated_operations(function)
        }
        "cmov=more" | "skip=machine-sink" | "skip=edge-splits" => {
            !has_conditional_operations(function)
                && !speculation::has_speculated_operations(function)
        }
        "remainder=masked" => !has_conditional_operations(function),
        _ => action.stage() != Stage::Early || !has_conditional_operations(function),
    }
}

/// Runs before the first middle-stage action of the function.
pub fn prepare_for_actions(function: Function) {
    lowering::mark_quiet_comparisons(function);
}

/// Runs after the last middle-stage action of the function.
pub fn prepare_for_vectorizer(context: PassContext, function: Function, recipe: &Recipe) {
    protect_conditional_operations(context, function);
    // With masked loads or a forced width, the vectorizer may run all of a short loop in idle
    // lanes.
    if function.has_target_feature("+avx") || recipe.iter().any(|action| action.stem() == "width") {
        let mut blocks: Vec<_> = function.blocks().collect();
        blocks.retain(|block| block.instructions().any(can_raise));
        context.prevent_tail_folding(function, &blocks);
    }
}

/// Runs after the last IR pass.
pub fn prepare_for_codegen(context: PassContext, function: Function) {
    let mut masked_blocks = speculation::mask_select_arms(function);
    masked_blocks.extend(predication::lower_masks(function));
    lowering::replace_signaling_operations(function, &masked_blocks);
    context.invalidate_analyses(function);
}

/// Like [`prepare_for_codegen`], for a function that a transformation added. It has no baseline to
/// compare with, so all its comparisons become quiet.
pub fn prepare_support_function_for_codegen(context: PassContext, function: Function) {
    function.instructions().for_each(lowering::require_quiet_comparison);
    prepare_for_codegen(context, function);
}

/// Runs after [`prepare_for_codegen`] has run on every function that has a recipe.
pub fn remove_declarations(module: Module) {
    predication::remove_declarations(module);
}
