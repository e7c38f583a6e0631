//! `ldexp` and `frexp` on normal numbers.

use super::format::Format;
use crate::idioms::library::fast_path::FastPath;
use crate::ir::IntPredicate::LLVMIntULT;
use crate::ir::{Call, Value};

/// If the operand and the result are normal, the scaling is exact and only changes the exponent.
pub fn expand_ldexp(call: Call) {
    let path = FastPath::new(call);
    let format = Format::new(&path, call.0.ty());
    let bits = format.build_bits(&path, call.0.operand(0));
    let exponent = format.build_biased_exponent(&path, bits);
    require_normal(&path, format, exponent);
    let [wide_exponent, scale] = [exponent, call.0.operand(1)]
        .map(|value| path.build_signed_cast(value, path.integer_type(64)));
    require_normal(&path, format, path.build_add(wide_exponent, scale));
    let scale = path.build_signed_cast(scale, format.integer_type);
    let addend = path.build_shl(scale, format.constant(format.fraction_bits));
    path.finish(Some(format.build_float(&path, path.build_add(bits, addend))));
}

pub fn expand_frexp(call: Call) {
    let path = FastPath::new(call);
    let format = Format::new(&path, call.0.ty());
    let bits = format.build_bits(&path, call.0.operand(0));
    let biased_exponent = format.build_biased_exponent(&path, bits);
    require_normal(&path, format, biased_exponent);
    let exponent = path.build_sub(biased_exponent, format.constant(format.bias - 1));
    let exponent = path.build_signed_cast(exponent, path.integer_type(32));
    path.build_unaligned_store(exponent, call.0.operand(1));
    let kept_mask = format.constant(!(format.max_exponent() << format.fraction_bits));
    let mantissa = path.build_or(path.build_and(bits, kept_mask), format.encode_power(-1));
    path.finish(Some(format.build_float(&path, mantissa)));
}

fn require_normal(path: &FastPath, format: Format, biased_exponent: Value) {
    let offset = path.build_sub(biased_exponent, biased_exponent.ty().constant(1));
    path.require(path.compare_with(LLVMIntULT, offset, format.max_exponent() - 1));
}
