//! Reductions, and the ops that are built from them: arg-max, top-k, bucketing and prefix sums.

use anyhow::{Result, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::{
    check_same_shape, expand_dims, get_last_axis, normalize_axis, squeeze_axes, to_length,
};
use crate::import::value::{ImportedValue, ListElementTypes};
use crate::ir::{AffineExpr, Expr, ScalarOp};
use crate::{DType, Scalar};

const MAX_TOP_K: usize = 1024;

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Sum" => |context| lower_reduction(context, |x, axes| x.reduce(ScalarOp::Add, axes)),
        "Prod" => |context| lower_reduction(context, |x, axes| x.reduce(ScalarOp::Multiply, axes)),
        "Max" | "Any" => {
            |context| lower_reduction(context, |x, axes| x.reduce(ScalarOp::Maximum, axes))
        }
        "Min" | "All" => {
            |context| lower_reduction(context, |x, axes| x.reduce(ScalarOp::Minimum, axes))
        }
        "Mean" => |context| lower_reduction(context, Expr::mean),
        "ArgMax" => |context| lower_arg_extremum(context, ScalarOp::Maximum),
        "ArgMin" => |context| lower_arg_extremum(context, ScalarOp::Minimum),
        "Cumsum" => lower_cumsum,
        "Bucketize" => lower_bucketize,
        "DenseBincount" => lower_bincount,
        _ => return None,
    })
}

fn lower_reduction<'a>(
    context: &OpContext<'_, 'a>,
    reduce: fn(Expr<'a>, &[usize]) -> Result<Expr<'a>>,
) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let axes = context.get_distinct_axes(1, x.rank())?;
    squeeze_axes(reduce(x, &axes)?, if context.node.get_flag("keep_dims")? { &[] } else { &axes })
}

/// The first index on `axis` that holds the maximum or minimum of the allowed elements. NaNs are skipped.
fn find_first_extremum<'a>(
    x: Expr<'a>,
    is_allowed: Expr<'a>,
    reducer: ScalarOp,
    axis: usize,
) -> Result<Expr<'a>> {
    let neutral = x.builder.add_scalar(x.dtype(), reducer.get_neutral_element(x.dtype()));
    let x = (x.equals(x) & is_allowed).select(x, neutral);
    let iota = x.builder.add_iota(x.shape()[axis], axis, x.rank())?;
    let is_extremum = x.equals(x.reduce(reducer, &[axis])?) & is_allowed;
    is_extremum.select(iota, iota.scalar_like(i32::MAX.into())).reduce(ScalarOp::Minimum, &[axis])
}

fn lower_arg_extremum<'a>(context: &OpContext<'_, 'a>, reducer: ScalarOp) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let axis = normalize_axis(context.get_integer(1)?, x.rank())?;
    ensure!(x.shape()[axis] > 0, "the axis {axis} of {} is empty", x.ty());
    // TensorFlow initializes the result to index 0 and the dtype's finite limit, so ArgMax never selects
    // a later -inf, nor ArgMin a later +inf.
    let [lowest, highest] =
        x.dtype().get_finite_limits().map(|limit| context.builder.add_scalar(x.dtype(), limit));
    let x = match reducer {
        ScalarOp::Maximum => lowest.less(x).select(x, lowest),
        _ => x.less(highest).select(x, highest),
    };
    let index = find_first_extremum(x, context.create_bool(true), reducer, axis)?;
    Ok(squeeze_axes(index, &[axis])?.cast(context.node.get_or("output_type", DType::Int64)?))
}

/// Selects the `k` largest values and their indices with `k` arg-max passes.
pub fn lower_top_k<'a>(
    context: &OpContext<'_, 'a>,
    _: &mut ListElementTypes,
) -> Result<Vec<ImportedValue<'a>>> {
    let (x, k) = (context.get_input(0)?, to_length(context.get_integer(1)?)?);
    let axis = get_last_axis(x)?;
    ensure!(
        k <= x.shape()[axis].min(MAX_TOP_K),
        "k is {k}, but must not exceed the axis length {} or the limit of {MAX_TOP_K}",
        x.shape()[axis]
    );
    let iota = context.builder.add_iota(x.shape()[axis], axis, x.rank())?;
    let (mut is_unselected, mut indices) =
        (context.create_bool(true), vec![x.slice(axis, 0, 0)?.cast(DType::Int32)]);
    for _ in 0..k {
        let index = find_first_extremum(x, is_unselected, ScalarOp::Maximum, axis)?;
        is_unselected = is_unselected & !iota.equals(index);
        indices.push(index);
    }
    let indices = Expr::concatenate(&indices, axis)?;
    Ok([
        x.gather(axis, indices, axis)?,
        indices.cast(context.node.get_or("index_type", DType::Int32)?),
    ]
    .map(ImportedValue::Tensor)
    .into())
}

fn lower_bucketize<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, boundaries) = (context.get_input(0)?, context.node.get::<Vec<f64>>("boundaries")?);
    ensure!(boundaries.is_sorted(), "the boundaries {boundaries:?} are not sorted");
    // The boundaries are float32, and TensorFlow converts an integer to float32 to compare them.
    let dtype = if x.dtype().is_float() { x.dtype() } else { DType::Float32 };
    let boundaries =
        context.builder.add_vector(dtype, boundaries.into_iter().map(Scalar::Float))?;
    let is_above = !expand_dims(x.cast(dtype), -1)?.less(boundaries);
    squeeze_axes(is_above.cast(DType::Int32).reduce(ScalarOp::Add, &[x.rank()])?, &[x.rank()])
}

/// Counts each row of the input separately.
fn lower_bincount<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [bins, _, weights] = context.get_leading_inputs()?;
    let (axis, bin_indices) = (
        get_last_axis(bins)?,
        context.builder.add_iota(to_length(context.get_integer(1)?)?, 0, 1)?,
    );
    if weights.element_count() > 0 {
        check_same_shape(bins, weights)?;
    }
    context.require(!bins.less(0.0), "a value is negative")?;
    let is_binary = context.node.get_flag("binary_output")?;
    let increment = if is_binary || weights.element_count() == 0 {
        weights.scalar_like(1.0)
    } else {
        expand_dims(weights, -1)?
    };
    let increments = expand_dims(bins, -1)?
        .equals(bin_indices.cast(bins.dtype()))
        .select(increment, increment.scalar_like(0.0));
    let counts = increments.reduce(ScalarOp::Add, &[axis])?;
    squeeze_axes(if is_binary { counts.min(1.0) } else { counts }, &[axis])
}

/// A Hillis-Steele scan: each of log2(n) steps adds the partial sums at twice the previous distance.
fn lower_cumsum<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let (axis, is_reversed) =
        (normalize_axis(context.get_integer(1)?, x.rank())?, context.node.get_flag("reverse")?);
    let shift = |sum: Expr<'a>, distance: usize| {
        let (mut paddings, mut map) = (vec![[0, 0]; x.rank()], AffineExpr::identity_map(x.rank()));
        paddings[axis][usize::from(is_reversed)] = distance;
        map[axis].offset = if is_reversed { distance as i64 } else { 0 };
        sum.pad(&paddings, x.scalar_like(0.0))?.view(map, &x.shape())
    };
    let initial_sums = shift(x, context.node.get_flag("exclusive")?.into())?;
    let mut distances =
        (0..).map(|step| 1 << step).take_while(|&distance| distance < x.shape()[axis]);
    distances.try_fold(initial_sums, |sum, distance| Ok(sum + shift(sum, distance)?))
}
