//! The IEEE 754 encodings of `float` and `double`.

use crate::ir::{Builder, Opcode, Type, Value};

#[derive(Clone, Copy)]
pub struct Format {
    float_type: Type,
    pub integer_type: Type,
    pub fraction_bits: u64,
    pub bias: u64,
    pub sign_mask: u64,
}

impl Format {
    pub fn new(builder: &Builder, float_type: Type) -> Format {
        let bit_count = float_type.element_bits();
        let (fraction_bits, bias) = if bit_count == 32 { (23, 127) } else { (52, 1023) };
        let integer_type = builder.integer_type(bit_count);
        Format { float_type, integer_type, fraction_bits, bias, sign_mask: 1 << (bit_count - 1) }
    }

    pub fn constant(self, value: u64) -> Value {
        self.integer_type.constant(value)
    }

    /// The biased exponent of infinities and NaNs.
    pub fn max_exponent(self) -> u64 {
        2 * self.bias + 1
    }

    /// The encoding of 2 to the power of `exponent`.
    pub fn encode_power(self, exponent: i64) -> Value {
        self.constant(self.bias.wrapping_add_signed(exponent) << self.fraction_bits)
    }

    pub fn build_bits(self, builder: &Builder, value: Value) -> Value {
        builder.build_cast(Opcode::LLVMBitCast, value, self.integer_type)
    }

    pub fn build_float(self, builder: &Builder, bits: Value) -> Value {
        builder.build_cast(Opcode::LLVMBitCast, bits, self.float_type)
    }

    pub fn build_biased_exponent(self, builder: &Builder, bits: Value) -> Value {
        let shifted = builder.build_lshr(bits, self.constant(self.fraction_bits));
        builder.build_and(shifted, self.constant(self.max_exponent()))
    }
}
