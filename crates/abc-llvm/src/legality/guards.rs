//! Decides which classes of actions can change neither a function's behavior nor the compiler's
//! diagnostics. The results are the `Allows*` features, which `Action::is_legal_for` reads.
//!
//! Few constructs disable a whole class. Most are made safe by [`prepare_for_rewrites`] or by
//! `fold_check.rs`, or disable only their own sites, as `shields.rs` describes.

use abc_plan::{Feature, Features};

use super::{
    call_abi, float_exceptions, fold_check, fp_exactness, min_max, opt_out, shields, sse41,
};
use crate::analysis::PassContext;
use crate::ir::{Call, Function, Module, Opcode, Value};

/// A recipe never inlines a larger function.
pub const MAX_CALLEE_INSTRUCTIONS: u32 = 700;

/// These attributes request unoptimized, instrumented or checked code. abc skips such a function.
const EXCLUDING_ATTRIBUTES: &[&str] = &[
    "optnone",
    "naked",
    "strictfp",
    "presplitcoroutine",
    "warn-stack-size",
    "sanitize_address",
    "sanitize_hwaddress",
    "sanitize_memory",
    "sanitize_thread",
    "sanitize_type",
    "sanitize_numerical_stability",
];

/// Their results depend on the stack frame that they run in.
const FRAME_INTRINSICS: &[&[u8]] = &[b"returnaddress", b"frameaddress", b"addressofreturnaddress"];

/// abc supports only x86-64 Linux.
pub fn is_supported_target(module: Module) -> bool {
    let triple = String::from_utf8_lossy(module.triple());
    triple.starts_with("x86_64-") && triple.contains("-linux") && !triple.ends_with("x32")
}

/// What a pipeline optimizes for.
#[derive(Clone, Copy)]
pub enum OptimizationGoal {
    Speed,
    Size,
    /// An LTO link has no `-Os` or `-Oz`, so each function's attributes give its goal.
    PerFunction,
}

/// Whether `function` may have a recipe at all. Its attributes must agree with `goal`.
pub fn is_eligible(function: Function, goal: OptimizationGoal) -> bool {
    let is_for_size = get_size_level(function) > 0;
    let matches_goal = match goal {
        OptimizationGoal::Speed => !is_for_size,
        OptimizationGoal::Size => is_for_size,
        OptimizationGoal::PerFunction => !(is_for_size && function.has_attribute("cold")),
    };
    matches_goal
        && !function.name().is_empty()
        && !opt_out::is_opted_out(function)
        && !EXCLUDING_ATTRIBUTES.iter().any(|attribute| function.has_attribute(attribute))
}

/// 1 for `-Os`, 2 for `-Oz`, and otherwise 0.
pub fn get_size_level(function: Function) -> u32 {
    if function.has_attribute("minsize") { 2 } else { function.has_attribute("optsize").into() }
}

/// An action before the inliner also affects callers and callees, so every function must allow it.
pub fn allows_early_actions(context: PassContext, module: Module) -> bool {
    let is_sensitive = |call| {
        fp_exactness::is_inexact(call) || min_max::is_min_or_max(call) || depends_on_context(call)
    };
    !module.definitions().any(|function| {
        opt_out::is_opted_out(function)
            || fp_exactness::has_multiply_adds(function)
            || (module.is_fortran() && fp_exactness::may_raise_exceptions(function))
            || forbids_pipeline_changes(context, function)
            || function.instructions().any(has_loop_pragma)
            || function.calls().any(is_sensitive)
    })
}

/// Whether a change anywhere in the function's IR pipeline could be observable.
fn forbids_pipeline_changes(context: PassContext, function: Function) -> bool {
    let is_restricted =
        |callee| context.has_vector_variant(function, callee) || has_call_diagnostic(callee);
    function.calls().any(|call| {
        float_exceptions::accesses_environment(call) || call.callee().is_some_and(is_restricted)
    })
}

/// Returns features in which only `SizeLevel` and the middle stage's legality results are set.
pub fn compute_guard_features(context: PassContext, function: Function) -> Features {
    let calls: Vec<Call> = function.calls().collect();
    let has_pragma = function.instructions().any(has_loop_pragma);
    let may_fold = fp_exactness::may_fold_inexactly(context, function);
    // A copy would repeat a pragma's warning, and cannot take over a block's address.
    let allows_probes = !has_pragma && !function.has_address_taken_block();
    let allows_site_rewrites = !forbids_pipeline_changes(context, function)
        && (!may_fold || allows_probes)
        // The sign depends on how the call is vectorized, which any rewrite can change.
        && !calls.iter().any(|&call| min_max::has_ambiguous_zero_sign(call))
        && !shields::has_unshieldable_operation(context, function);
    let allows_middle_actions = allows_site_rewrites && !has_pragma;
    let is_untuned = matches!(function.attribute("tune-cpu"), None | Some("generic"));

    let mut features = Features::default();
    features[Feature::SizeLevel] = get_size_level(function);
    features[Feature::HasFoldableFloats] = may_fold.into();
    features[Feature::AllowsSiteRewrite] = allows_site_rewrites.into();
    features[Feature::AllowsMiddleActions] = allows_middle_actions.into();
    features[Feature::AllowsIrRewrite] = allows_middle_actions.into();
    features[Feature::AllowsClone] = (allows_middle_actions
        && !function.instructions().any(sse41::forbids_clone)
        && call_abi::can_clone(function, &calls))
    .into();
    features[Feature::AllowsCpuTuning] = (allows_middle_actions && is_untuned).into();
    features
}

/// Fixes the results that an inserted pass could change, at the values that the baseline gives.
pub fn prepare_for_rewrites(context: PassContext, function: Function) {
    // This is the baseline's first pass after the middle stage that can change these results.
    if function.calls().any(is_constant_query) {
        context.run_pipeline(function, "lower-constant-intrinsics");
    }
    fp_exactness::pin_library_calls(function);
}

/// Whether a recipe may inline `function`, whose guard features are `features`.
pub fn is_inlinable(function: Function, features: &Features) -> bool {
    features[Feature::AllowsIrRewrite] > 0
        && features[Feature::HasFoldableFloats] == 0
        && !function.has_attribute("noinline")
        && !function.instructions().any(sse41::forbids_clone)
        && function.count_instructions() <= MAX_CALLEE_INSTRUCTIONS
        && function.calls().all(|call| {
            call.callee() != Some(function)
                && !depends_on_context(call)
                && call_abi::is_call_target_independent(call)
        })
}

/// Whether a copy of the function's code has the same results in any caller, once its
/// multiply-adds are lowered.
pub fn is_context_independent(context: PassContext, function: Function) -> bool {
    let is_sensitive = |call| {
        depends_on_context(call)
            || fp_exactness::is_sensitive_to_folding(call)
            || min_max::has_ambiguous_zero_sign(call)
    };
    !forbids_pipeline_changes(context, function)
        && !function.calls().any(is_sensitive)
        && !function.instructions().any(|it| has_loop_pragma(it) || sse41::is_affected(it))
        && !fp_exactness::may_fold_inexactly(context, function)
        && !fold_check::has_probes(function)
}

/// Whether `callee` has `__attribute__((warning))` or `error`. The code generator then prints a
/// diagnostic for each call of it.
fn has_call_diagnostic(callee: Function) -> bool {
    callee.has_attribute("dontcall-warn") || callee.has_attribute("dontcall-error")
}

/// `__builtin_constant_p` or `__builtin_object_size`, which more propagation may resolve.
fn is_constant_query(call: Call) -> bool {
    call.callee().is_some_and(|callee| {
        callee.name().starts_with(b"llvm.is.constant.")
            || callee.name().starts_with(b"llvm.objectsize.")
    })
}

fn depends_on_context(call: Call) -> bool {
    let reads_frame = call.is_intrinsic()
        && call.builtin_name().is_some_and(|name| FRAME_INTRINSICS.contains(&name));
    reads_frame || is_constant_query(call) || call.is_inline_assembly()
}

/// Whether `instruction` is the latch branch of a loop for which a pragma requests a
/// transformation.
pub fn has_loop_pragma(instruction: Value) -> bool {
    let is_request = |property: &[u8]| {
        let name = property.strip_prefix(b"llvm.loop.").unwrap_or_default();
        let prefixes = ["vectorize.", "interleave.", "unroll", "distribute.", "parallel_accesses"];
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
            && !name.ends_with(b".disable")
    };
    matches!(instruction.opcode(), Some(Opcode::LLVMBr | Opcode::LLVMSwitch))
        && instruction.list_loop_properties().into_iter().any(is_request)
}
