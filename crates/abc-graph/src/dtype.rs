//! The element types of tensors, and scalar values of those types.

use abc_array::npy;
use anyhow::Result;

/// A value of any dtype, widened to 64 bits. A bool is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Integer(i64),
    Float(f64),
}

impl Scalar {
    pub fn to_i64(self) -> i64 {
        match self {
            Scalar::Integer(value) => value,
            Scalar::Float(value) => value as i64,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Integer(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }
}

macro_rules! define_dtypes {
    ($($name:ident: $type:ty, $kind:ident, $convert:ident, $c_name:literal;)*) => {
        /// The type of a tensor's elements. It is displayed and parsed under its NumPy name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
        #[strum(serialize_all = "lowercase")]
        pub enum DType { $($name),* }

        impl DType {
            pub fn byte_size(self) -> usize {
                match self { $(DType::$name => size_of::<$type>()),* }
            }

            pub(crate) fn c_name(self) -> &'static str {
                match self { $(DType::$name => $c_name),* }
            }

            pub(crate) fn decode_value(self, bytes: &[u8]) -> Scalar {
                match self {
                    $(DType::$name => Scalar::$kind(bytemuck::pod_read_unaligned::<$type>(bytes).into())),*
                }
            }

            /// Integers wrap to the dtype's width. Any nonzero value is a true bool.
            pub(crate) fn encode_value(self, value: Scalar, bytes: &mut [u8]) {
                match self {
                    _ if self == DType::Bool => bytes[0] = u8::from(value.to_f64() != 0.0),
                    $(DType::$name => bytes.copy_from_slice(&(value.$convert() as $type).to_le_bytes())),*
                }
            }

            pub(crate) fn encode_npy(self, shape: &[u64], bytes: &[u8]) -> Result<Vec<u8>> {
                match self {
                    _ if self == DType::Bool => {
                        npy::encode(shape, &bytes.iter().map(|&byte| byte != 0).collect::<Vec<_>>())
                    }
                    $(DType::$name => npy::encode::<$type>(shape, &bytemuck::pod_collect_to_vec(bytes))),*
                }
            }
        }
    };
}

define_dtypes! {
    Bool: u8, Integer, to_i64, "bool";
    Uint8: u8, Integer, to_i64, "uint8_t";
    Uint16: u16, Integer, to_i64, "uint16_t";
    Int8: i8, Integer, to_i64, "int8_t";
    Int16: i16, Integer, to_i64, "int16_t";
    Int32: i32, Integer, to_i64, "int32_t";
    Int64: i64, Integer, to_i64, "int64_t";
    Float32: f32, Float, to_f64, "float";
    Float64: f64, Float, to_f64, "double";
}

impl DType {
    pub fn is_float(self) -> bool {
        matches!(self, DType::Float32 | DType::Float64)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, DType::Bool | DType::Uint8 | DType::Uint16)
    }

    /// The lowest and the highest value. For a float dtype these are the infinities.
    pub(crate) fn get_value_range(self) -> [Scalar; 2] {
        let signed_max = i64::MAX >> (64 - 8 * self.byte_size());
        match self {
            DType::Bool => [0, 1].map(Scalar::Integer),
            _ if self.is_float() => [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::Float),
            _ if self.is_unsigned() => [0, 2 * signed_max + 1].map(Scalar::Integer),
            _ => [!signed_max, signed_max].map(Scalar::Integer),
        }
    }

    /// The smallest positive normal number of a float dtype.
    pub fn get_smallest_normal(self) -> f64 {
        if self == DType::Float32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
    }

    pub(crate) fn get_finite_limits(self) -> [Scalar; 2] {
        match self {
            DType::Float32 => [f32::MIN, f32::MAX].map(|limit| Scalar::Float(limit.into())),
            DType::Float64 => [f64::MIN, f64::MAX].map(Scalar::Float),
            _ => self.get_value_range(),
        }
    }
}
