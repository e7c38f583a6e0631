//! Elementwise arithmetic, comparisons and activation functions.

use anyhow::{Result, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::check_same_shape;
use crate::DType;
use crate::ir::{Expr, MathOp, ScalarOp, broadcast_shapes};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;

/// A lowering that applies an expression to the node's inputs, and reads no attribute.
macro_rules! elementwise {
    (|$($input:ident),*| $result:expr) => {
        |context| context.get_leading_inputs().map(|[$($input),*]| $result)
    };
}

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Add" | "AddV2" => elementwise!(|x, y| x + y),
        "Sub" => elementwise!(|x, y| x - y),
        "Mul" => elementwise!(|x, y| x * y),
        "Div" | "RealDiv" => |context| lower_division(context, |x, y| x / y),
        "TruncateDiv" => |context| lower_division(context, truncate_divide),
        "DivNoNan" => elementwise!(|x, y| y.equals(0.0).select(x.scalar_like(0.0), x / y)),
        "MulNoNan" => elementwise!(|x, y| y.equals(0.0).select(x.scalar_like(0.0), x * y)),
        "FloorDiv" => |context| lower_division(context, floor_divide),
        "Mod" | "TruncateMod" => |context| lower_division(context, compute_remainder),
        "FloorMod" => |context| {
            lower_division(context, |x, y| {
                is_quotient_rounded_up(x, y)
                    .select(compute_remainder(x, y) + y, compute_remainder(x, y))
            })
        },
        "Maximum" => elementwise!(|x, y| x.max(y)),
        "Minimum" => elementwise!(|x, y| x.min(y)),
        "ClipByValue" => lower_clip_by_value,
        "Pow" => |context| {
            let [x, y] = context.get_leading_inputs()?;
            if !x.dtype().is_float() && x.element_count() > 0 {
                context.require(!y.less(0.0), "an integer is raised to a negative power")?;
            }
            Ok(compute_power(x, y))
        },
        "SquaredDifference" => elementwise!(|x, y| square(x - y)),
        "AddN" => |context| {
            let terms = context.get_inputs(0..context.inputs.len())?;
            terms[1..]
                .iter()
                .try_fold(terms[0], |sum, &term| check_same_shape(sum, term).map(|()| sum + term))
        },
        "BiasAdd" => lower_bias_add,

        "Less" => elementwise!(|x, y| x.less(y)),
        "LessEqual" => elementwise!(|x, y| x.less_equal(y)),
        "Greater" => elementwise!(|x, y| y.less(x)),
        "GreaterEqual" => elementwise!(|x, y| y.less_equal(x)),
        "Equal" => lower_equal,
        "NotEqual" => |context| Ok(!lower_equal(context)?),
        "LogicalAnd" => elementwise!(|x, y| x & y),
        "LogicalOr" => elementwise!(|x, y| x | y),
        "LogicalNot" => elementwise!(|x| !x),
        "IsNan" => elementwise!(|x| !x.equals(x)),
        "IsInf" => elementwise!(|x| abs(x).equals(f64::INFINITY)),
        "IsFinite" => elementwise!(|x| is_finite(x)),
        "SelectV2" => elementwise!(|condition, x, y| condition.select(x, y)),
        "Select" => lower_select,
        "Cast" => lower_cast,
        "ToBool" => elementwise!(|x| x.to_predicate()),

        "Neg" => elementwise!(|x| -x),
        "Abs" => elementwise!(|x| abs(x)),
        "Sign" => elementwise!(|x| {
            let sign = x.scalar_like(0.0).less(x).cast(x.dtype()) - x.less(0.0).cast(x.dtype());
            x.equals(x).select(sign, x)
        }),
        "Square" => elementwise!(|x| square(x)),
        "Reciprocal" | "Inv" => elementwise!(|x| x.scalar_like(1.0) / x),
        "Sqrt" => elementwise!(|x| x.apply_math(MathOp::Sqrt)),
        "Rsqrt" => elementwise!(|x| x.scalar_like(1.0) / x.apply_math(MathOp::Sqrt)),
        "Exp" => elementwise!(|x| x.apply_math(MathOp::Exp)),
        "Expm1" => elementwise!(|x| compute_expm1(x)),
        "Log" => elementwise!(|x| flush_denormals(x).apply_math(MathOp::Log)),
        "Log1p" => elementwise!(|x| compute_log1p(x)),
        "Sin" => elementwise!(|x| apply_in_float64(x, MathOp::Sin)),
        "Cos" => elementwise!(|x| apply_in_float64(x, MathOp::Cos)),
        "Tan" => {
            elementwise!(|x| apply_in_float64(x, MathOp::Sin) / apply_in_float64(x, MathOp::Cos))
        }
        "Atan" => elementwise!(|x| x.apply_math(MathOp::Atan)),
        "Tanh" => elementwise!(|x| x.apply_math(MathOp::Tanh)),
        // MLIR's polynomial approximation loses the sign of -0.
        "Erf" => elementwise!(|x| x.equals(0.0).select(x, x.apply_math(MathOp::Erf))),
        "Erfc" => elementwise!(|x| x.apply_math(MathOp::Erfc)),
        "Floor" => elementwise!(|x| apply_rounding(x, MathOp::Floor)),
        "Ceil" => elementwise!(|x| apply_rounding(x, MathOp::Ceil)),
        "Round" | "Rint" => elementwise!(|x| apply_rounding(x, MathOp::RoundEven)),

        "Relu" => elementwise!(|x| x.max(0.0)),
        "Relu6" => elementwise!(|x| x.max(0.0).min(6.0)),
        "LeakyRelu" => |context| {
            context.get_leading_inputs().and_then(|[x]| {
                Ok(x.scalar_like(0.0)
                    .less(x)
                    .select(x, x * context.node.get_or("alpha", f64::from(0.2f32))?))
            })
        },
        "Elu" => elementwise!(|x| x.less(0.0).select(x.apply_math(MathOp::Expm1), x)),
        "Selu" => {
            elementwise!(
                |x| x.less(0.0).select(x.apply_math(MathOp::Expm1) * SELU_ALPHA, x) * SELU_SCALE
            )
        }
        "Sigmoid" => elementwise!(|x| x.scalar_like(1.0) / ((-x).apply_math(MathOp::Exp) + 1.0)),
        "Softplus" => {
            elementwise!(|x| x.max(0.0) + compute_log1p((-abs(x)).apply_math(MathOp::Exp)))
        }
        "Softsign" => elementwise!(|x| x / (abs(x) + 1.0)),
        _ => return None,
    })
}

pub fn square(x: Expr) -> Expr {
    x * x
}

fn abs(x: Expr) -> Expr {
    if x.dtype().is_float() { x.apply_math(MathOp::Absf) } else { x.less(0.0).select(-x, x) }
}

/// Replaces denormals with zero. libm's `log` and `pow` need this, because they inspect their
/// operand's bits, and so ignore the CPU's denormals-are-zero (DAZ) flag.
fn flush_denormals(x: Expr) -> Expr {
    abs(x).less(x.dtype().get_smallest_normal()).select(x * 0.0, x)
}

pub fn is_finite(x: Expr) -> Expr {
    abs(x).less(f64::INFINITY)
}

/// MLIR lowers a float64 `expm1` to `exp(x) - 1`, which cancels near 0. Kahan's correction divides
/// out the rounding error of the exponential.
fn compute_expm1(x: Expr) -> Expr {
    if x.dtype() != DType::Float64 {
        return x.apply_math(MathOp::Expm1);
    }
    let exponential = x.apply_math(MathOp::Exp);
    let difference = exponential - 1.0;
    let corrected = difference * (x / exponential.apply_math(MathOp::Log));
    difference.equals(0.0).select(x, abs(x).less(1.0).select(corrected, difference))
}

/// MLIR lowers a float64 `log1p` to `log(1 + x)`. Kahan's correction divides out the sum's rounding error.
fn compute_log1p(x: Expr) -> Expr {
    if x.dtype() != DType::Float64 {
        return x.apply_math(MathOp::Log1p);
    }
    let sum = x + 1.0;
    let logarithm = sum.apply_math(MathOp::Log);
    let corrected = logarithm * (x / (sum - 1.0));
    sum.equals(1.0).select(x, abs(x).less(1.0).select(corrected, logarithm))
}

fn lower_cast<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, target) = (context.get_input(0)?, context.node.get("DstT")?);
    // Among the supported types, TensorFlow reads `Truncate` only for this pair.
    let truncates = (x.dtype(), target) == (DType::Float64, DType::Float32)
        && context.node.get_flag("Truncate")?;
    Ok(if truncates { x.truncate_to_float32() } else { x.cast(target) })
}

fn lower_equal<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [x, y] = context.get_leading_inputs()?;
    let is_comparable = context.node.get_or("incompatible_shape_error", true)?
        || broadcast_shapes(&x.shape(), &y.shape()).is_ok();
    Ok(if is_comparable { x.equals(y) } else { context.create_bool(false) })
}

/// A NaN in `x` propagates, and a NaN bound is ignored.
fn lower_clip_by_value<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [x, low, high] = context.get_leading_inputs()?;
    for bound in [low, high].into_iter().filter(|bound| bound.rank() > 0) {
        check_same_shape(x, bound)?;
    }
    let capped = high.less(x).select(high, x);
    Ok(capped.less(low).select(low, capped))
}

fn lower_division<'a>(
    context: &OpContext<'_, 'a>,
    operation: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Result<Expr<'a>> {
    let [x, y] = context.get_leading_inputs()?;
    if !x.dtype().is_float() && x.element_count() > 0 {
        context.require(!y.equals(0.0), "an integer is divided by zero")?;
    }
    Ok(operation(x, y))
}

fn truncate_divide<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let quotient = x / y;
    if !x.dtype().is_float() {
        return quotient;
    }
    quotient.less(0.0).select(quotient.apply_math(MathOp::Ceil), quotient.apply_math(MathOp::Floor))
}

/// MLIR's float32 approximations of `sin` and `cos` are inaccurate for large arguments.
fn apply_in_float64(x: Expr, math: MathOp) -> Expr {
    x.cast(DType::Float64).apply_math(math).cast(x.dtype())
}

fn apply_rounding(x: Expr, rounding: MathOp) -> Expr {
    if x.dtype().is_float() { x.apply_math(rounding) } else { x }
}

/// The result has the sign of `x`.
fn compute_remainder<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    if x.dtype().is_float() { x.apply_binary(ScalarOp::Remainder, y) } else { x - x / y * y }
}

/// Whether truncating division gives a result above the exact quotient.
fn is_quotient_rounded_up<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    !compute_remainder(x, y).equals(0.0) & !x.less(0.0).equals(y.less(0.0))
}

fn floor_divide<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    if x.dtype().is_float() {
        (x / y).apply_math(MathOp::Floor)
    } else {
        x / y - is_quotient_rounded_up(x, y).cast(x.dtype())
    }
}

pub fn compute_power<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    match y.as_scalar().filter(|_| y.rank() <= x.rank()).map(|exponent| exponent.to_f64()) {
        Some(1.0) => x,
        Some(2.0) => square(x),
        Some(3.0) => square(x) * x,
        _ if x.dtype().is_float() => {
            flush_denormals(x).apply_binary(ScalarOp::Math(MathOp::Powf), flush_denormals(y))
        }
        // Exponentiation by squaring, which wraps on overflow as TensorFlow does.
        _ => {
            let (mut result, mut base, mut exponent) = (x.scalar_like(1.0), x, y);
            for _ in 0..8 * x.dtype().byte_size() {
                let half = exponent.apply_binary(ScalarOp::Divide, 2.0);
                result = exponent.equals(half + half).select(result, result * base);
                (base, exponent) = (square(base), half);
            }
            result
        }
    }
}

fn lower_bias_add<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [x, bias] = context.get_leading_inputs()?;
    let spatial_rank = if context.has_channels_first()? { x.rank().saturating_sub(2) } else { 0 };
    ensure!(
        x.rank() >= 2 && bias.shape() == [x.shape()[x.rank() - 1 - spatial_rank]],
        "the bias {} does not match the channels of {}",
        bias.ty(),
        x.ty()
    );
    Ok(x + bias.reshape(&[vec![bias.element_count()], vec![1; spatial_rank]].concat())?)
}

/// A rank-1 condition selects along the first axis.
fn lower_select<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [condition, x, y] = context.get_leading_inputs()?;
    let mut shape = condition.shape();
    check_same_shape(x, y)?;
    ensure!(
        shape == x.shape() || (shape.len() <= 1 && x.shape().starts_with(&shape)),
        "the condition {} does not match the values {}",
        condition.ty(),
        x.ty()
    );
    shape.resize(x.rank().max(shape.len()), 1);
    Ok(condition.reshape(&shape)?.select(x, y))
}
