//! Rounding to an integer, without branches and without SSE4.1.

use llvm_sys::LLVMRealPredicate::{LLVMRealOLT, LLVMRealUNE};

use super::format::Format;
use crate::ir::IntPredicate::{LLVMIntEQ, LLVMIntSGE, LLVMIntSLT};
use crate::ir::{Builder, Call, Opcode, Type, Value};

#[derive(Clone, Copy)]
pub enum Direction {
    Down,
    Up,
    TowardZero,
    /// Ties round away from zero.
    Nearest,
}

pub fn expand_round(call: Call, direction: Direction) {
    call.0.replace_with(build_round(&Builder::before(call.0), call.0.operand(0), direction));
}

pub fn expand_lround(call: Call) {
    let builder = Builder::before(call.0);
    let rounded = build_round(&builder, call.0.operand(0), Direction::Nearest);
    let integer = build_lrint(&builder, rounded, builder.integer_type(64));
    call.0.replace_with(builder.build_signed_cast(integer, call.0.ty()));
}

/// glibc's function is one `cvtsd2si`, and never sets `errno`.
pub fn expand_lrint(call: Call) {
    let builder = Builder::before(call.0);
    // Like the call, the conversion must not move across a change of the rounding mode.
    let operand = builder.build_opaque_copy(call.0.operand(0), true);
    call.0.replace_with(build_lrint(&builder, operand, call.0.ty()));
}

/// Adding and subtracting 2^52 (2^23 for `float`) with the value's sign rounds in the current mode,
/// and raises `inexact` exactly when `rint` does. A larger value is already an integer.
pub fn expand_rint(call: Call) {
    let (builder, value) = (Builder::before(call.0), call.0.operand(0));
    let format = Format::new(&builder, value.ty());
    let copy_sign =
        |magnitude| builder.build_intrinsic("llvm.copysign", &[value.ty()], &[magnitude, value]);
    // Without its fraction the value is not a NaN, so no form of the comparison signals.
    let exponent_mask = format.constant(format.max_exponent() << format.fraction_bits);
    let power = builder.build_and(format.build_bits(&builder, value), exponent_mask);
    let [power, limit, zero] =
        [power, format.encode_power(format.fraction_bits as i64), format.constant(0)]
            .map(|bits| format.build_float(&builder, bits));
    let has_fraction = builder.build_float_compare(LLVMRealOLT, power, limit);
    let addend = copy_sign(builder.build_select(has_fraction, limit, zero));
    let sum = builder.build_binary(Opcode::LLVMFAdd, value, addend);
    let rounded = copy_sign(builder.build_binary(Opcode::LLVMFSub, sum, addend));
    fuse_conversions(call);
    call.0.replace_with(rounded);
}

/// Replaces each conversion of the result of `rint` to `int` or `long` by one instruction.
fn fuse_conversions(call: Call) {
    let is_conversion =
        |user: &Value| user.is(Opcode::LLVMFPToSI) && matches!(user.ty().element_bits(), 32 | 64);
    for conversion in call.0.users().filter(is_conversion).collect::<Vec<_>>() {
        let builder = Builder::before(conversion);
        conversion.replace_with(build_lrint(&builder, call.0.operand(0), conversion.ty()));
    }
}

fn build_lrint(builder: &Builder, value: Value, result_type: Type) -> Value {
    builder.build_intrinsic("llvm.lrint", &[result_type, value.ty()], &[value])
}

/// Adds an increment to the encoding, and clears the bits below the binary point. A carry into the
/// exponent gives the next power of 2. A magnitude below 1 becomes 0 or 1.
fn build_round(builder: &Builder, value: Value, direction: Direction) -> Value {
    let format = Format::new(builder, value.ty());
    let (zero, one) = (format.constant(0), format.constant(1));
    let bits = format.build_bits(builder, value);
    let biased_exponent = format.build_biased_exponent(builder, bits);
    let exponent = builder.build_sub(biased_exponent, format.constant(format.bias));
    let shift_operands = [exponent, format.constant(format.fraction_bits)];
    let shift = builder.build_intrinsic("llvm.umin", &[format.integer_type], &shift_operands);
    let fraction_mask = builder.build_lshr(format.constant((1 << format.fraction_bits) - 1), shift);

    let (increment, rounds_to_one) = match direction {
        Direction::TowardZero => (zero, builder.integer_type(1).constant(0)),
        Direction::Nearest => (
            builder.build_lshr(builder.build_add(fraction_mask, one), one),
            builder.build_compare(LLVMIntEQ, biased_exponent, format.constant(format.bias - 1)),
        ),
        Direction::Down | Direction::Up => {
            let sign_test = if let Direction::Down = direction { LLVMIntSLT } else { LLVMIntSGE };
            let grows = builder.build_compare(sign_test, bits, zero);
            // Like `roundsd`, this comparison is quiet and follows the denormals-are-zero mode.
            let is_nonzero =
                builder.build_float_compare(LLVMRealUNE, value, format.build_float(builder, zero));
            (builder.build_select(grows, fraction_mask, zero), builder.build_and(grows, is_nonzero))
        }
    };
    let large =
        builder.build_and(builder.build_add(bits, increment), builder.build_not(fraction_mask));
    let small = builder.build_or(
        builder.build_and(bits, format.constant(format.sign_mask)),
        builder.build_select(rounds_to_one, format.encode_power(0), zero),
    );
    let is_small = builder.build_compare(LLVMIntSLT, exponent, zero);
    format.build_float(builder, builder.build_select(is_small, small, large))
}
