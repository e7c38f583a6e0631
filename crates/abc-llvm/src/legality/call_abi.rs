//! Decides whether a function, and the calls in it, keep their ABI when compiled for AVX2.

use super::alignment;
use crate::ffi::{self, llvm};
use crate::ir::{Call, Function};

/// These attributes insert code at a function's entry, or require it to have a single body.
const INSTRUMENTATION_ATTRIBUTES: &[&str] = &[
    "instrument-function-entry-inlined",
    "instrument-function-exit-inlined",
    "fentry-call",
    "patchable-function",
    "patchable-function-entry",
    "function-instrument",
    "xray-instruction-threshold",
    "split-stack",
];

/// Whether the `clone` action can apply to `function`, whose calls are `calls`.
pub fn can_clone(function: Function, calls: &[Call]) -> bool {
    targets_baseline_x86_64(function)
        && accepts_dispatch_prologue(function)
        && !function.return_type().contains_wide_vector()
        && !function.parameters().any(|parameter| parameter.ty().contains_wide_vector())
        && calls.iter().all(|&call| is_call_target_independent(call))
}

fn targets_baseline_x86_64(function: Function) -> bool {
    // A disabled feature, as in an operating system kernel, must stay disabled.
    let features = function.attribute("target-features").unwrap_or_default();
    matches!(function.attribute("target-cpu"), Some("x86-64" | "x86-64-v2"))
        && !function.has_target_feature("+avx")
        && !features.split(',').any(|feature| feature.starts_with('-'))
}

/// Whether a copy of `function` can take its name, and start with a jump to it.
pub fn accepts_dispatch_prologue(function: Function) -> bool {
    function.has_standard_convention()
        && !function.has_address_taken_block()
        && !llvm!(ffi::abc_has_large_code_model(function.0))
        && !function.has_prefix_or_prologue()
        && !function.has_explicit_section()
        && !INSTRUMENTATION_ATTRIBUTES.iter().any(|attribute| function.has_attribute(attribute))
}

/// Whether `call` has the same semantics and ABI in an SSE and in an AVX caller.
///
/// AVX passes wide vectors in different registers. A callee that preserves all registers saves only
/// their lower halves. Inline assembly may define labels or assume SSE.
pub fn is_call_target_independent(call: Call) -> bool {
    let has_wide_vector =
        call.arguments().chain([call.0]).any(|value| value.ty().contains_wide_vector());
    call.is_intrinsic()
        || (call.has_standard_convention()
            && !call.is_inline_assembly()
            && !has_wide_vector
            && !alignment::copies_overaligned_argument(call))
}
