//! Compares floats with a common bound through their bits, which raises no exception.
//!
//! The bits of floats order like signed integers, except that negative floats are reversed. So the
//! magnitudes of both sides are inverted if the bound is negative. The result is a superset of the
//! lanes in which the comparison holds: a NaN, or a zero of the other sign, may be included.

use std::ops::Not;

use llvm_sys::LLVMRealPredicate;

use crate::ir::IntPredicate::*;
use crate::ir::{Builder, Opcode, Value};

/// A set of outcomes of a comparison, in the encoding of LLVM's `fcmp` predicates.
#[derive(Clone, Copy, PartialEq)]
pub struct Relations(u8);

const EQUAL: Relations = Relations(1);
pub const GREATER: Relations = Relations(2);
pub const LESS: Relations = Relations(4);
const UNORDERED: Relations = Relations(8);

impl Relations {
    pub fn new(predicate: LLVMRealPredicate) -> Relations {
        Relations(predicate as u8)
    }

    pub fn swap_operands(self) -> Relations {
        let is_symmetric = self.contains(GREATER) == self.contains(LESS);
        if is_symmetric { self } else { Relations(self.0 ^ GREATER.0 ^ LESS.0) }
    }

    /// Whether it is `!=`, with either result for a NaN.
    pub fn is_inequality(self) -> bool {
        self.contains(GREATER) && self.contains(LESS) && !self.contains(EQUAL)
    }

    fn contains(self, other: Relations) -> bool {
        self.0 & other.0 != 0
    }
}

impl Not for Relations {
    type Output = Relations;

    fn not(self) -> Relations {
        Relations(!self.0 & 15)
    }
}

/// Emits the comparison of a vector with a scalar bound.
pub struct FloatComparison<'a> {
    builder: &'a Builder,
    lane_count: u32,
    value: Value,
    bound: Value,
    mantissa_bit_count: u32,
    /// Whether only the upper halves of doubles are compared, so that a tie proves nothing.
    is_truncated: bool,
}

impl<'a> FloatComparison<'a> {
    /// `may_truncate` trades precision for speed, since SSE2 cannot order 64-bit integers.
    pub fn new(builder: &'a Builder, value: Value, bound: Value, may_truncate: bool) -> Self {
        let lane_count = value.ty().lane_count().expect("the value is a vector");
        let bit_count = bound.ty().element_bits();
        let (ty, half) = (builder.integer_type(bit_count), builder.integer_type(32));
        let mut value = builder.build_cast(Opcode::LLVMBitCast, value, ty.vector_of(lane_count));
        let mut bound = builder.build_cast(Opcode::LLVMBitCast, bound, ty);
        let mut mantissa_bit_count = if bit_count == 32 { 23 } else { 52 };
        let is_truncated = may_truncate && bit_count == 64;
        if is_truncated {
            let halves =
                builder.build_cast(Opcode::LLVMBitCast, value, half.vector_of(2 * lane_count));
            value = builder.build_shuffle(halves, (0..lane_count).map(|lane| 2 * lane + 1));
            bound = builder.build_unsigned_cast(builder.build_lshr(bound, ty.constant(32)), half);
            mantissa_bit_count -= 32;
        }
        FloatComparison { builder, lane_count, value, bound, mantissa_bit_count, is_truncated }
    }

    pub fn build(&self, relations: Relations) -> Value {
        let builder = self.builder;
        let ordered = match [GREATER, EQUAL, LESS].map(|relation| relations.contains(relation)) {
            [false, false, false] => builder.integer_type(1).vector_of(self.lane_count).constant(0),
            [true, true, true] => builder.build_not(self.build_unordered(false)),
            [false, true, false] => {
                builder.build_and(self.build_order(true, true), self.build_order(false, true))
            }
            [true, false, true] => {
                builder.build_or(self.build_order(true, false), self.build_order(false, false))
            }
            [is_greater, allows_equal, _] => self.build_order(is_greater, allows_equal),
        };
        match relations.contains(UNORDERED) {
            true => builder.build_or(ordered, self.build_unordered(self.is_truncated)),
            false => ordered,
        }
    }

    /// The lanes that are not a zero of either sign.
    pub fn build_nonzero(&self) -> Value {
        self.builder.build_compare(
            LLVMIntNE,
            self.build_magnitude(self.value),
            self.value.ty().constant(0),
        )
    }

    fn build_order(&self, is_greater: bool, allows_equal: bool) -> Value {
        let (builder, ty) = (self.builder, self.bound.ty());
        let mut bound = self.bound;
        if allows_equal {
            // Both zeros are equal, and so are all subnormals if the processor flushes them.
            let subnormal = (1 << self.mantissa_bit_count) - 1;
            let is_tiny = builder.build_compare(
                LLVMIntULE,
                self.build_magnitude(bound),
                ty.constant(subnormal),
            );
            let sign = if is_greater { !self.magnitude_mask() } else { 0 };
            bound = builder.build_select(is_tiny, ty.constant(sign | subnormal), bound);
        }
        let sign = builder.build_ashr(bound, ty.constant((ty.element_bits() - 1).into()));
        let inversion = builder.build_and(sign, ty.constant(self.magnitude_mask()));
        let value = builder.build_xor(self.value, self.build_splat(inversion));
        let mut bound = builder.build_xor(bound, inversion);
        if allows_equal || self.is_truncated {
            // x86 has only strict comparisons. This can overflow only if the bound is a NaN.
            bound = builder.build_add(bound, ty.signed_constant(if is_greater { -1 } else { 1 }));
        }
        builder.build_compare(
            if is_greater { LLVMIntSGT } else { LLVMIntSLT },
            value,
            self.build_splat(bound),
        )
    }

    fn build_unordered(&self, includes_infinity: bool) -> Value {
        let infinity = self.magnitude_mask() >> self.mantissa_bit_count << self.mantissa_bit_count;
        let [value, bound] = [self.value, self.bound].map(|bits| {
            let limit = bits.ty().constant(infinity - u64::from(includes_infinity));
            self.builder.build_compare(LLVMIntSGT, self.build_magnitude(bits), limit)
        });
        self.builder.build_or(value, self.build_splat(bound))
    }

    fn magnitude_mask(&self) -> u64 {
        (1 << (self.bound.ty().element_bits() - 1)) - 1
    }

    /// The mask is opaque, or InstCombine would turn a test of the result back into an `fcmp`, which
    /// raises an exception on a signaling NaN.
    fn build_magnitude(&self, bits: Value) -> Value {
        let mask = self.bound.ty().constant(self.magnitude_mask());
        let mask = self.builder.build_opaque_copy(mask, false);
        self.builder
            .build_and(bits, if bits.ty().is_vector() { self.build_splat(mask) } else { mask })
    }

    fn build_splat(&self, scalar: Value) -> Value {
        self.builder.build_splat(scalar, self.lane_count)
    }
}
