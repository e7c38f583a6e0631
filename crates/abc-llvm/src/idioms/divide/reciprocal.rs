//! Division by multiplication with a rounded-up fixed-point reciprocal.
//!
//! For `N`-bit operands and a divisor `d >= 2`, let `l = ceil(log2(d))`. The multiplier
//! `floor(2^k / d) + 1` exceeds `2^k / d` by at most 1, so the product with `x` exceeds `x * 2^k / d`
//! by less than `2^k / d` if `|x| * d < 2^k`. Shifting it right by `k` then gives the quotient. So:
//!
//! | operands | `k` | multiplier |
//! |---|---|---|
//! | signed | `N - 1 + l` | `N` bits, unsigned |
//! | unsigned, scalar, `N <= 32` | 64 | 64 bits |
//! | other unsigned | `N + l` | `N + 1` bits, of which the top one is implicit |

use crate::ir::{Builder, IntPredicate, Opcode, Value};

/// A scalar `udiv`, `sdiv`, `urem` or `srem`.
#[derive(Clone, Copy)]
pub struct Division(pub Value);

impl Division {
    pub fn new(value: Value) -> Option<Division> {
        use Opcode::*;
        (matches!(value.opcode()?, LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem)
            && !value.ty().is_vector()
            && matches!(value.ty().element_bits(), 8 | 16 | 32 | 64))
        .then_some(Division(value))
    }

    pub fn dividend(self) -> Value {
        self.0.operand(0)
    }

    pub fn divisor(self) -> Value {
        self.0.operand(1)
    }

    pub fn bit_count(self) -> u32 {
        self.0.ty().element_bits()
    }

    pub fn is_signed(self) -> bool {
        self.0.is(Opcode::LLVMSDiv) || self.0.is(Opcode::LLVMSRem)
    }

    pub fn is_remainder(self) -> bool {
        self.0.is(Opcode::LLVMURem) || self.0.is(Opcode::LLVMSRem)
    }

    pub fn shares_divisor(self, other: Division) -> bool {
        self.divisor() == other.divisor() && self.is_signed() == other.is_signed()
    }

    /// Whether the multiplier has 64 bits and needs no shift.
    fn has_wide_multiplier(self, is_vector: bool) -> bool {
        !is_vector && !self.is_signed() && self.bit_count() <= 32
    }
}

#[derive(Clone, Copy)]
pub struct Reciprocal {
    /// The divisor, the multiplier, and `l - 1`.
    pub fields: [Value; 3],
    /// Whether to use only operations that SSE2 has for vectors.
    pub is_vector: bool,
}

impl Reciprocal {
    /// Returns whether `divisor` is at least 2, and its reciprocal, or else that of 2.
    pub fn compute(
        builder: &Builder,
        division: Division,
        mut divisor: Value,
        is_vector: bool,
    ) -> (Value, Reciprocal) {
        let (ty, bit_count) = (divisor.ty(), division.bit_count());
        if !divisor.is_constant() {
            // If LLVM knew that the divisor is 0 or 1 in the original division, it would remove it.
            divisor = builder.build_pure_opaque_copy(builder.build_freeze(divisor));
        }
        let predicate =
            if division.is_signed() { IntPredicate::LLVMIntSGT } else { IntPredicate::LLVMIntUGT };
        let is_supported = builder.build_compare(predicate, divisor, ty.constant(1));
        let divisor = builder.build_select(is_supported, divisor, ty.constant(2));
        let arguments =
            [builder.build_sub(divisor, ty.constant(1)), builder.integer_type(1).constant(1)];
        let leading_zeros = builder.build_intrinsic("llvm.ctlz", &[ty], &arguments);
        let shift = builder.build_sub(ty.constant((bit_count - 1).into()), leading_zeros);

        let has_wide_multiplier = division.has_wide_multiplier(is_vector);
        let wide_type = builder.integer_type(if has_wide_multiplier { 64 } else { 2 * bit_count });
        let widen = |value| builder.build_unsigned_cast(value, wide_type);
        let scale = |value| builder.build_shl(widen(value), wide_type.constant(bit_count.into()));
        let numerator = if has_wide_multiplier {
            // For a power of 2, this gives the exact multiplier.
            wide_type.signed_constant(-1)
        } else if division.is_signed() {
            scale(builder.build_shl(ty.constant(1), shift))
        } else {
            scale(builder.build_sub(builder.build_shl(ty.constant(2), shift), divisor))
        };
        let quotient = builder.build_binary(Opcode::LLVMUDiv, numerator, widen(divisor));
        let multiplier = builder.build_add(quotient, wide_type.constant(1));
        let multiplier = builder
            .build_unsigned_cast(multiplier, if has_wide_multiplier { wide_type } else { ty });
        (is_supported, Reciprocal { fields: [divisor, multiplier, shift], is_vector })
    }

    /// The result of `division`, whose divisor must be this reciprocal's.
    pub fn emit_result(self, builder: &Builder, division: Division) -> Value {
        let dividend = builder.build_freeze(division.dividend());
        let quotient = match division.is_signed() {
            true => self.emit_signed_quotient(builder, dividend),
            false => self.emit_unsigned_quotient(builder, division, dividend),
        };
        if !division.is_remainder() {
            return quotient;
        }
        builder.build_sub(dividend, builder.build_mul(quotient, self.fields[0]))
    }

    fn emit_unsigned_quotient(
        self,
        builder: &Builder,
        division: Division,
        dividend: Value,
    ) -> Value {
        let ([_, multiplier, shift], ty) = (self.fields, dividend.ty());
        let high = emit_high_product(builder, dividend, multiplier, false);
        if division.has_wide_multiplier(self.is_vector) {
            return high;
        }
        // The mean of `high` and `dividend`, without overflow.
        let half_difference = builder.build_lshr(builder.build_sub(dividend, high), ty.constant(1));
        builder.build_lshr(builder.build_add(high, half_difference), shift)
    }

    fn emit_signed_quotient(self, builder: &Builder, dividend: Value) -> Value {
        let ([_, multiplier, shift], ty) = (self.fields, dividend.ty());
        let bit_count = u64::from(ty.element_bits());
        let sign = builder.build_ashr(dividend, ty.constant(bit_count - 1));
        if bit_count == 64 {
            // As a signed number, the multiplier is 2^64 too small.
            let high =
                builder.build_add(emit_high_product(builder, dividend, multiplier, true), dividend);
            return builder.build_sub(builder.build_ashr(high, shift), sign);
        }
        if self.is_vector {
            let apply_sign = |value| builder.build_sub(builder.build_xor(value, sign), sign);
            let high = emit_high_product(builder, apply_sign(dividend), multiplier, false);
            return apply_sign(builder.build_lshr(high, shift));
        }
        let wide_type = builder.integer_type(64);
        let [multiplier, shift] =
            [multiplier, shift].map(|it| builder.build_unsigned_cast(it, wide_type));
        let product = builder.build_mul(builder.build_signed_cast(dividend, wide_type), multiplier);
        let floor =
            builder.build_ashr(product, builder.build_add(shift, wide_type.constant(bit_count)));
        builder.build_sub(builder.build_signed_cast(floor, ty), sign)
    }
}

/// The product, shifted right by the width of `multiplier`, in the type of `value`.
fn emit_high_product(builder: &Builder, value: Value, multiplier: Value, is_signed: bool) -> Value {
    let bit_count = multiplier.ty().element_bits();
    let wide_type = builder.integer_type(2 * bit_count);
    let extension = if is_signed { Opcode::LLVMSExt } else { Opcode::LLVMZExt };
    let [left, right] = [value, multiplier].map(|it| builder.build_cast(extension, it, wide_type));
    let high =
        builder.build_lshr(builder.build_mul(left, right), wide_type.constant(bit_count.into()));
    builder.build_unsigned_cast(high, value.ty())
}
