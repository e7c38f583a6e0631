//! The scalar operation in the body of a generic op, and its evaluation on constants.

use crate::{DType, Scalar};

/// Keeps the sign, the exponent and the 23 high mantissa bits of a float64.
pub const FLOAT32_PRECISION_MASK: u64 = !0 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarOp {
    /// Casts to the result's dtype. With equal dtypes it is a copy.
    Convert,
    Add,
    Subtract,
    Multiply,
    /// Integer division rounds towards zero. An integer divisor must not be 0 or -1.
    Divide,
    Remainder,
    Maximum,
    /// Like `Maximum`, but ignores a NaN operand. Its neutral element is the lowest finite value.
    MaximumNumber,
    Minimum,
    Less,
    LessEqual,
    Equal,
    Negate,
    Select,
    /// Clears the mantissa bits of a float64 that float32 does not have.
    TruncateMantissa,
    Math(MathOp),
    /// Loads from the second operand. The first operand is the index on this axis.
    Gather(usize),
}

/// Float-only operations, named as in MLIR's `math` dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MathOp {
    Absf,
    Atan,
    Ceil,
    Cos,
    Erf,
    Erfc,
    Exp,
    Expm1,
    Floor,
    Log,
    Log1p,
    Powf,
    RoundEven,
    Sin,
    Sqrt,
    Tanh,
}

impl MathOp {
    fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            MathOp::Absf => x.abs(),
            MathOp::Atan => libm::atan(x),
            MathOp::Ceil => x.ceil(),
            MathOp::Cos => libm::cos(x),
            MathOp::Erf => libm::erf(x),
            MathOp::Erfc => libm::erfc(x),
            MathOp::Exp => libm::exp(x),
            MathOp::Expm1 => libm::expm1(x),
            MathOp::Floor => x.floor(),
            MathOp::Log => libm::log(x),
            MathOp::Log1p => libm::log1p(x),
            MathOp::Powf => libm::pow(x, y),
            MathOp::RoundEven => x.round_ties_even(),
            MathOp::Sin => libm::sin(x),
            MathOp::Sqrt => x.sqrt(),
            MathOp::Tanh => libm::tanh(x),
        }
    }
}

impl ScalarOp {
    /// Evaluates in 64 bits. The caller narrows the result to its dtype.
    pub fn evaluate(self, operands: &[Scalar]) -> Scalar {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let dispatch = |integer_op: fn(i64, i64) -> i64, float_op: fn(f64, f64) -> f64| match a {
            Scalar::Integer(a) => Scalar::Integer(integer_op(a, b.to_i64())),
            Scalar::Float(a) => Scalar::Float(float_op(a, b.to_f64())),
        };
        match self {
            ScalarOp::Convert | ScalarOp::Gather(_) => b,
            ScalarOp::Add => dispatch(i64::wrapping_add, |a, b| a + b),
            ScalarOp::Subtract => dispatch(i64::wrapping_sub, |a, b| a - b),
            ScalarOp::Multiply => dispatch(i64::wrapping_mul, |a, b| a * b),
            ScalarOp::Divide => dispatch(|a, b| a / b, |a, b| a / b),
            ScalarOp::Remainder => dispatch(|a, b| a % b, |a, b| a % b),
            ScalarOp::Maximum => dispatch(i64::max, |a, b| if a > b || a.is_nan() { a } else { b }),
            ScalarOp::MaximumNumber => dispatch(i64::max, f64::max),
            ScalarOp::TruncateMantissa => {
                Scalar::Float(f64::from_bits(a.to_f64().to_bits() & FLOAT32_PRECISION_MASK))
            }
            ScalarOp::Minimum => dispatch(i64::min, |a, b| if a < b || a.is_nan() { a } else { b }),
            ScalarOp::Less => dispatch(|a, b| (a < b).into(), |a, b| (a < b).into()),
            ScalarOp::LessEqual => dispatch(|a, b| (a <= b).into(), |a, b| (a <= b).into()),
            ScalarOp::Equal => Scalar::Integer((a == b).into()),
            ScalarOp::Negate => dispatch(|a, _| a.wrapping_neg(), |a, _| -a),
            ScalarOp::Select if a.to_i64() != 0 => operands[1],
            ScalarOp::Select => b,
            ScalarOp::Math(math) => Scalar::Float(math.evaluate(a.to_f64(), b.to_f64())),
        }
    }

    /// The initial value of a reduction with this operation.
    pub fn get_neutral_element(self, dtype: DType) -> Scalar {
        let to_scalar = |value: i32| match dtype.is_float() {
            true => Scalar::Float(value.into()),
            false => Scalar::Integer(value.into()),
        };
        match self {
            ScalarOp::Maximum => dtype.get_value_range()[0],
            ScalarOp::MaximumNumber => dtype.get_finite_limits()[0],
            ScalarOp::Minimum => dtype.get_value_range()[1],
            ScalarOp::Multiply => to_scalar(1),
            _ => to_scalar(0),
        }
    }
}
