//! Decides whether the sign of a zero from `fmin` or `fmax` can depend on the pipeline.
//!
//! Given +0 and -0, these functions may return either. x86 returns one fixed operand, but LLVM
//! commutes the operands, and reorders a reduction when it vectorizes it. Even `fmax(-0, +0)`
//! with a constant +0 varies: it is +0 as a scalar, and -0 in a vector of two floats.

use std::collections::HashSet;

use super::fp_exactness::calls_any_of;
use crate::ir::{Call, Opcode, Value};

/// Bounds the search through the operands of one call.
const MAX_VISITED_COUNT: usize = 32;

pub fn is_min_or_max(call: Call) -> bool {
    calls_any_of(call, &["maxnum", "minnum", "fmax", "fmin"])
}

/// Whether `call` is a minimum or maximum that may get zeros of both signs, and whose user may
/// depend on the sign.
pub fn has_ambiguous_zero_sign(call: Call) -> bool {
    let is_nonzero = |value: Value| value.as_float().is_some_and(|number| number != 0.0);
    is_min_or_max(call)
        && !call.0.ignores_zero_sign()
        && !call.arguments().any(is_nonzero)
        && !call.0.users().all(ignores_zero_sign)
        && !has_clear_sign_bit(call.0, &mut HashSet::new())
}

fn ignores_zero_sign(user: Value) -> bool {
    matches!(user.opcode(), Some(Opcode::LLVMFCmp | Opcode::LLVMFPToSI | Opcode::LLVMFPToUI))
        || user.as_call().is_some_and(|call| calls_any_of(call, &["fabs"]))
}

/// Whether `value` is positive, +0 or a NaN. A cycle of phis has that property if its inputs do.
fn has_clear_sign_bit(value: Value, visited: &mut HashSet<Value>) -> bool {
    if let Some(number) = value.as_float() {
        return number.is_sign_positive();
    }
    if !visited.insert(value) {
        return true;
    }
    let inputs: Vec<Value> = match (value.opcode(), value.as_call()) {
        _ if visited.len() > MAX_VISITED_COUNT => return false,
        (_, Some(call)) if calls_any_of(call, &["fabs"]) => return true,
        (_, Some(call)) if is_min_or_max(call) || calls_any_of(call, &["sqrt"]) => {
            call.arguments().collect()
        }
        (Some(Opcode::LLVMUIToFP), _) => return true,
        (Some(Opcode::LLVMFMul), _) if value.operand(0) == value.operand(1) => return true,
        (Some(Opcode::LLVMSelect), _) => value.operands().skip(1).collect(),
        (
            Some(
                Opcode::LLVMPHI
                | Opcode::LLVMFAdd
                | Opcode::LLVMFMul
                | Opcode::LLVMFDiv
                | Opcode::LLVMFPExt
                | Opcode::LLVMFPTrunc,
            ),
            _,
        ) => value.operands().collect(),
        _ => return false,
    };
    inputs.into_iter().all(|input| has_clear_sign_bit(input, visited))
}
