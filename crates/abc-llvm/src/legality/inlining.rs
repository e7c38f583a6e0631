//! Decides whether a transformation may copy a callee's code into its caller.

use super::guards::{self, OptimizationGoal};
use super::{call_abi, fp_exactness};
use crate::ir::{Call, Function, Opcode};

/// Checks what any part of `callee` needs. An error is the reason, for users.
pub fn check_callee(call: Call, callee: Function) -> Result<(), &'static str> {
    let caller = call.0.block().function();
    let features = callee.attribute("target-features").unwrap_or_default();
    let has_feature = |feature: &str| feature.is_empty() || caller.has_target_feature(feature);
    let has_same_target = callee.attribute("target-cpu") == caller.attribute("target-cpu")
        && features.split(',').all(has_feature)
        && fp_exactness::has_fma(callee) == fp_exactness::has_fma(caller);
    if callee.has_attribute("noinline") || call.has_attribute("noinline") {
        Err("the callee or the call is `noinline`")
    } else if !callee.has_exact_semantics() {
        Err("another definition may replace the callee")
    } else if !guards::is_eligible(callee, OptimizationGoal::PerFunction) {
        Err("the callee is unoptimized, instrumented or opted out")
    } else if !has_same_target {
        Err("the callee is compiled for another target")
    } else if callee.has_address_taken_block() || call.has_operand_bundles() {
        Err("the callee or the call cannot be duplicated")
    } else {
        Ok(())
    }
}

/// Checks what inlining all of `callee` needs besides.
pub fn check_body(callee: Function) -> Result<(), &'static str> {
    let needs_own_frame = |call: Call| {
        matches!(call.builtin_name(), Some(b"va_start" | b"localescape")) || call.may_return_twice()
    };
    let blocks = callee.blocks().skip(1);
    let has_dynamic_alloca =
        blocks.flat_map(|it| it.instructions()).any(|it| it.is(Opcode::LLVMAlloca));
    if callee.calls().any(needs_own_frame) || has_dynamic_alloca {
        Err("the callee depends on its own stack frame")
    } else if !callee.calls().all(call_abi::is_call_target_independent) {
        Err("the callee makes a call whose convention depends on the target")
    } else {
        Ok(())
    }
}
