//! Keeps a clone's SSE4.1 rounding instructions from changing what the baseline computes without them.
//!
//! | operation | LLVM's code with SSE4.1 | difference |
//! |---|---|---|
//! | `round` | adds almost 0.5, and truncates | the result, in a directed rounding mode |
//! | `(double)(int)x` | truncates | `x` out of range, which programs test for with `(int)x == x` |
//! | `fmod` by a power of 2 | divides, truncates and multiplies | exceptions, and the sign of zero |
//! | `floor` and the like | one instruction | a program's own function of that name is not called |
//!
//! `idioms::expand_nearest_rounding` handles the first.

use crate::ir::{Builder, Call, Function, Opcode, Value};

const ROUNDING_FUNCTIONS: &[&str] =
    &["round", "roundeven", "rint", "nearbyint", "floor", "ceil", "trunc"];
/// A conversion to an integer is followed through this many casts and shuffles.
const MAX_CAST_DEPTH: u32 = 4;

/// Whether `function` is a clone that has SSE4.1 although its `original` does not.
pub fn is_added(original: Function, function: Function) -> bool {
    function.has_target_feature("+sse4.1") && !original.has_target_feature("+sse4.1")
}

pub fn rounds_to_nearest(call: Call) -> bool {
    call.is_intrinsic() && call.builtin_name() == Some(b"round")
}

/// Whether `instruction` is affected in a way that no rewrite prevents.
pub fn forbids_clone(instruction: Value) -> bool {
    let has_unsupported_type =
        || instruction.ty().is_vector() || instruction.ty().element_bits() < 32;
    let Some(call) = instruction.as_call().filter(|call| call.is_intrinsic()) else {
        return instruction.is(Opcode::LLVMFRem) && has_unsupported_type();
    };
    let builtin_name = call.builtin_name();
    let has_own_definition = |name: &&str| {
        let module = instruction.block().function().module();
        ["", "f"].iter().any(|suffix| module.defines_symbol(&format!("{name}{suffix}")))
    };
    let name = ROUNDING_FUNCTIONS.iter().find(|name| builtin_name == Some(name.as_bytes()));
    (rounds_to_nearest(call) && has_unsupported_type()) || name.is_some_and(has_own_definition)
}

/// Whether `instruction` needs one of the rewrites, which a copy in a support function does not get.
pub fn is_affected(instruction: Value) -> bool {
    forbids_clone(instruction)
        || instruction.is(Opcode::LLVMFRem)
        || is_converted_back(instruction)
        || instruction.as_call().is_some_and(rounds_to_nearest)
}

/// Runs before the vectorizer, so that each remainder is a scalar.
pub fn hide_divisors(clone: Function) {
    let is_remainder = |value: &Value| value.is(Opcode::LLVMFRem) && value.ty().is_sse_float();
    for remainder in clone.instructions().filter(is_remainder).collect::<Vec<_>>() {
        let divisor = Builder::before(remainder).build_opaque_copy(remainder.operand(1), false);
        remainder.set_operand(1, divisor);
    }
}

/// Runs after the last IR pass.
pub fn freeze_conversions(clone: Function) {
    for conversion in clone.instructions().filter(|&it| is_converted_back(it)).collect::<Vec<_>>() {
        let frozen = Builder::before(conversion.next_instruction()).build_freeze(conversion);
        conversion.replace_uses_with(frozen);
        frozen.set_operand(0, conversion);
    }
}

fn is_converted_back(instruction: Value) -> bool {
    (instruction.is(Opcode::LLVMFPToSI) || instruction.is(Opcode::LLVMFPToUI))
        && reaches_float(instruction, MAX_CAST_DEPTH)
}

fn reaches_float(integer: Value, depth: u32) -> bool {
    use Opcode::*;
    integer.users().any(|user| match user.opcode() {
        Some(LLVMSIToFP | LLVMUIToFP) => true,
        Some(
            LLVMSExt | LLVMZExt | LLVMTrunc | LLVMShuffleVector | LLVMInsertElement
            | LLVMExtractElement,
        ) => depth > 0 && reaches_float(user, depth - 1),
        _ => false,
    })
}
