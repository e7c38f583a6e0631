//! Convolutions, pooling and patch extraction.

use anyhow::{Result, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::get_shape;
use super::transposed_conv::lower_transposed_convolution;
use super::window::{
    compute_result_shape, compute_window_axes, extract_spatial_steps, pad_and_map_input,
    strip_batch_and_channels,
};
use crate::ir::{AffineExpr, Expr, ScalarOp};

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Conv2D" | "Conv3D" => |context| lower_convolution(context, context.get_input(1)?),
        "DepthwiseConv2dNative" => |context| {
            let [height, width, channels, multiplier] = get_shape(context.get_input(1)?)?;
            let input_shape = get_shape::<4>(context.get_input(0)?)?;
            let input_channels = input_shape[if context.has_channels_first()? { 1 } else { 3 }];
            ensure!(
                channels == input_channels,
                "the filter has {channels} input channels, but the input has {input_channels}"
            );
            lower_convolution(
                context,
                context.get_input(1)?.reshape(&[height, width, 1, channels * multiplier])?,
            )
        },
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => |context| {
            context.with_channels_last(context.get_input(2)?, |x| {
                lower_transposed_convolution(context, x)
            })
        },
        "MaxPool" | "MaxPool3D" | "MaxPoolV2" => |context| {
            context.with_channels_last(context.get_input(0)?, |x| {
                lower_pool(context, x, ScalarOp::MaximumNumber)
            })
        },
        "AvgPool" | "AvgPool3D" => |context| {
            context.with_channels_last(context.get_input(0)?, |x| lower_average_pool(context, x))
        },
        "ExtractImagePatches" => lower_extract_image_patches,
        _ => return None,
    })
}

/// The filter's axes are the spatial axes, the input channels of one group, and all output channels.
fn lower_convolution<'a>(context: &OpContext<'_, 'a>, filter: Expr<'a>) -> Result<Expr<'a>> {
    context.with_channels_last(context.get_input(0)?, |x| {
        let (rank, filter_shape) = (x.rank(), filter.shape());
        let describe_mismatch = || {
            format!(
                "the filter shape {filter_shape:?} does not match the input shape {:?}",
                x.shape()
            )
        };
        ensure!(
            rank > 2
                && filter_shape.len() == rank
                && x.shape()[rank - 1] > 0
                && !filter_shape[..rank - 1].contains(&0),
            describe_mismatch()
        );
        let (input_channels, group_input_channels, output_channels) =
            (x.shape()[rank - 1], filter_shape[rank - 2], filter_shape[rank - 1]);
        ensure!(
            input_channels % group_input_channels == 0
                && output_channels % (input_channels / group_input_channels) == 0,
            describe_mismatch()
        );
        let (group_count, window_axes) = (
            input_channels / group_input_channels,
            compute_window_axes(
                context,
                &strip_batch_and_channels(&x.shape()),
                &filter_shape[..rank - 2],
            )?,
        );
        // The output channel axis is split into two dims: the group, and the channel within the group.
        let (group_dim, channel_dim, window_dim) = (rank - 1, rank, rank + 1);
        let (padded, mut map) = pad_and_map_input(x, &window_axes, x.scalar_like(0.0), window_dim)?;
        map.push(
            AffineExpr::dim(window_dim + rank - 2).add_term(group_dim, group_input_channels as i64),
        );
        let filter_map = (window_dim..window_dim + rank - 1)
            .map(AffineExpr::dim)
            .chain([AffineExpr::dim(channel_dim)
                .add_term(group_dim, (output_channels / group_count) as i64)]);
        let shape =
            compute_result_shape(x, &window_axes, &[group_count, output_channels / group_count]);
        let sums = context.builder.add_contraction(
            [(padded, map), (filter, filter_map.collect())],
            &shape,
            filter_shape[..rank - 1].to_vec(),
        )?;
        sums.reshape(&compute_result_shape(x, &window_axes, &[output_channels]))
    })
}

fn lower_pool<'a>(context: &OpContext<'_, 'a>, x: Expr<'a>, reducer: ScalarOp) -> Result<Expr<'a>> {
    let sizes = extract_spatial_steps(
        context,
        &if context.node.op == "MaxPoolV2" {
            context.get_integers(1)?
        } else {
            context.node.get("ksize")?
        },
        x.rank(),
    )?;
    let window_axes = compute_window_axes(context, &strip_batch_and_channels(&x.shape()), &sizes)?;
    let (padded, mut map) = pad_and_map_input(
        x,
        &window_axes,
        context.builder.add_scalar(x.dtype(), reducer.get_neutral_element(x.dtype())),
        x.rank(),
    )?;
    map.push(AffineExpr::dim(x.rank() - 1));
    padded.reduce_window(
        reducer,
        map,
        &compute_result_shape(x, &window_axes, &x.shape()[x.rank() - 1..]),
        sizes,
    )
}

/// Padded elements are not counted in the average.
fn lower_average_pool<'a>(context: &OpContext<'_, 'a>, x: Expr<'a>) -> Result<Expr<'a>> {
    let sums = lower_pool(context, x, ScalarOp::Add)?;
    let ones = x
        .scalar_like(1.0)
        .broadcast(&[vec![1], strip_batch_and_channels(&x.shape()), vec![1]].concat())?;
    Ok(sums * (x.scalar_like(1.0) / lower_pool(context, ones, ScalarOp::Add)?))
}

fn lower_extract_image_patches<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let [_, height, width, channels] = get_shape(x)?;
    let sizes = extract_spatial_steps(context, &context.node.get::<Vec<i64>>("ksizes")?, 4)?;
    let window_axes = compute_window_axes(context, &[height, width], &sizes)?;
    let (padded, mut map) = pad_and_map_input(x, &window_axes, x.scalar_like(0.0), 3)?;
    map.push(AffineExpr::dim(5));
    let patches = padded
        .view(map, &compute_result_shape(x, &window_axes, &[sizes[0], sizes[1], channels]))?;
    patches.reshape(&compute_result_shape(x, &window_axes, &[sizes[0] * sizes[1] * channels]))
}
