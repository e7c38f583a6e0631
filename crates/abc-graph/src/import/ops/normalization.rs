//! Softmax, batch normalization and local response normalization.

use anyhow::{Result, ensure};

use super::context::{OpContext, SingleResultFn};
use super::elementwise::{compute_power, square};
use super::shapes::{get_last_axis, to_length};
use crate::import::value::{ImportedValue, ListElementTypes};
use crate::ir::{AffineExpr, Expr, MathOp, ScalarOp};

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Softmax" => |context| {
            let exponentials = subtract_row_maximum(context.get_input(0)?)?.apply_math(MathOp::Exp);
            Ok(exponentials * (exponentials.scalar_like(1.0) / sum_rows(exponentials)?))
        },
        "LogSoftmax" => |context| {
            let shifted = subtract_row_maximum(context.get_input(0)?)?;
            Ok(shifted - sum_rows(shifted.apply_math(MathOp::Exp))?.apply_math(MathOp::Log))
        },
        "LRN" => lower_lrn,
        _ => return None,
    })
}

fn subtract_row_maximum(x: Expr) -> Result<Expr> {
    Ok(x - x.reduce(ScalarOp::Maximum, &[get_last_axis(x)?])?)
}

fn sum_rows(x: Expr) -> Result<Expr> {
    x.reduce(ScalarOp::Add, &[get_last_axis(x)?])
}

/// Returns the result, the running mean and the running variance. Layer normalization uses the
/// training mode even in a frozen graph.
pub fn lower_batch_norm<'a>(
    context: &OpContext<'_, 'a>,
    _: &mut ListElementTypes,
) -> Result<Vec<ImportedValue<'a>>> {
    let [x, scale, offset, mut running_mean, mut running_variance] =
        context.get_leading_inputs()?;
    let is_training = context.node.get_or("is_training", true)?;
    let average_factor: f64 = context.node.get_or("exponential_avg_factor", 1.0)?;
    let reads_statistics = !is_training || average_factor != 1.0;
    let result = context.with_channels_last(x, |x| {
        let channel_axis = get_last_axis(x)?;
        let channel_count = x.shape()[channel_axis];
        let (mut mean, mut variance) = (running_mean, running_variance);
        for parameter in &[scale, offset, mean, variance][..if reads_statistics { 4 } else { 2 }] {
            ensure!(
                parameter.shape() == [channel_count],
                "the parameter {} does not match {channel_count} channels",
                parameter.ty()
            );
        }
        if is_training {
            let other_axes: Vec<usize> = (0..channel_axis).collect();
            mean = x.mean(&other_axes)?.reshape(&[channel_count])?;
            variance = square(x - mean).mean(&other_axes)?.reshape(&[channel_count])?;
            let sample_count = (x.element_count() / channel_count.max(1)) as f64;
            let unbiased_variance = variance * (sample_count / (sample_count - 1.0).max(1.0));
            let update = |old: Expr<'a>, new: Expr<'a>| match reads_statistics {
                true => old * (1.0 - average_factor) + new * average_factor,
                false => new,
            };
            running_mean = update(running_mean, mean);
            running_variance = update(running_variance, unbiased_variance);
        }
        let std_dev = (variance + context.node.get_or("epsilon", 1e-4)?).apply_math(MathOp::Sqrt);
        Ok((x - mean) * (scale / std_dev) + offset)
    })?;
    Ok([result, running_mean, running_variance].map(ImportedValue::Tensor).into())
}

fn lower_lrn<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, node) = (context.get_input(0)?, context.node);
    let (channel_axis, radius) = (get_last_axis(x)?, to_length(node.get_or("depth_radius", 5)?)?);
    let (mut paddings, mut map) = (vec![[0, 0]; x.rank()], AffineExpr::identity_map(x.rank()));
    (paddings[channel_axis], map[channel_axis]) =
        ([radius; 2], AffineExpr::dim(channel_axis).add_term(x.rank(), 1));
    let sums = square(x).pad(&paddings, x.scalar_like(0.0))?.reduce_window(
        ScalarOp::Add,
        map,
        &x.shape(),
        vec![2 * radius + 1],
    )?;
    Ok(x / compute_power(
        sums * node.get_or("alpha", 1.0)? + node.get_or("bias", 1.0)?,
        x.scalar_like(node.get_or("beta", 0.5)?),
    ))
}
