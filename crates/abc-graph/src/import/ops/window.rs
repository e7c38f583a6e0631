//! The geometry of a sliding window over a channels-last tensor: strides, dilations and padding.

use anyhow::{Result, bail, ensure};

use super::context::OpContext;
use super::shapes::to_lengths;
use crate::ir::{AffineExpr, AffineMap, Expr};

/// The window's geometry along one spatial axis.
#[derive(Clone, Copy)]
pub struct WindowAxis {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The number of padding elements before and after the input.
    pub padding: [usize; 2],
    pub output_length: usize,
}

impl WindowAxis {
    fn to_input_index(self, output_dim: usize, window_dim: usize) -> AffineExpr {
        AffineExpr::constant(0)
            .add_term(output_dim, self.stride as i64)
            .add_term(window_dim, self.dilation as i64)
    }
}

/// Selects the spatial axes' entries from an attribute in the node's `data_format`.
pub fn extract_spatial_entries(
    context: &OpContext,
    list: &[i64],
    rank: usize,
    entries_per_axis: usize,
) -> Result<Vec<usize>> {
    ensure!(
        rank > 2 && list.len() == rank * entries_per_axis,
        "the list {list:?} has {} entries, but an input of rank {rank} needs {entries_per_axis} per axis and a rank of at least 3",
        list.len()
    );
    let mut list = to_lengths(list)?;
    if context.has_channels_first()? {
        list[entries_per_axis..].rotate_left(entries_per_axis);
    }
    Ok(list[entries_per_axis..(rank - 1) * entries_per_axis].to_vec())
}

/// Like `extract_spatial_entries`, for strides, dilations and window sizes. These must be 1 on the
/// batch and channel axes.
pub fn extract_spatial_steps(context: &OpContext, list: &[i64], rank: usize) -> Result<Vec<usize>> {
    let steps = extract_spatial_entries(context, list, rank, 1)?;
    let non_unit_count = list.iter().filter(|&&step| step != 1).count();
    ensure!(
        !steps.contains(&0) && steps.iter().filter(|&&step| step != 1).count() == non_unit_count,
        "the values {list:?} must be positive, and 1 on the batch and channel axes"
    );
    Ok(steps)
}

/// `input_lengths` and `sizes` have one entry for each spatial axis.
pub fn compute_window_axes(
    context: &OpContext,
    input_lengths: &[usize],
    sizes: &[usize],
) -> Result<Vec<WindowAxis>> {
    let (node, rank) = (context.node, input_lengths.len() + 2);
    let strides = extract_spatial_steps(
        context,
        &if node.op == "MaxPoolV2" { context.get_integers(2)? } else { node.get("strides")? },
        rank,
    )?;
    let dilations = extract_spatial_steps(
        context,
        &node.get_or("dilations", node.get_or("rates", vec![1; rank])?)?,
        rank,
    )?;
    let padding_mode: String = node.get("padding")?;
    let compute_axis = |axis: usize| {
        let (length, size, stride, dilation) =
            (input_lengths[axis], sizes[axis], strides[axis], dilations[axis]);
        let dilated_size = size.saturating_sub(1) * dilation + 1;
        let padding = match padding_mode.as_str() {
            "VALID" => [0, 0],
            "SAME" => {
                let total = (length.div_ceil(stride).saturating_sub(1) * stride + dilated_size)
                    .saturating_sub(length);
                [total / 2, total - total / 2]
            }
            "EXPLICIT" => {
                extract_spatial_entries(
                    context,
                    &node.get::<Vec<i64>>("explicit_paddings")?,
                    rank,
                    2,
                )?
                .as_chunks()
                .0[axis]
            }
            _ => bail!("the padding {padding_mode} is not supported"),
        };
        // TensorFlow's division truncates, so a window slightly larger than the input gives an empty result.
        let output_length = ((length + padding[0] + padding[1] + stride) as i64
            - dilated_size as i64)
            / stride as i64;
        ensure!(
            output_length >= 0,
            "the window size {dilated_size} exceeds the input length {length}"
        );
        let output_length =
            if padding_mode == "SAME" { length.div_ceil(stride) } else { output_length as usize };
        Ok(WindowAxis { size, stride, dilation, padding, output_length })
    };
    (0..input_lengths.len()).map(compute_axis).collect()
}

pub fn strip_batch_and_channels<T: Clone>(list: &[T]) -> Vec<T> {
    list.get(1..list.len().saturating_sub(1)).unwrap_or_default().to_vec()
}

/// Returns the padded input, and its indexing map without the channel axis. The dims within the window
/// start at `first_window_dim`.
pub fn pad_and_map_input<'a>(
    x: Expr<'a>,
    window_axes: &[WindowAxis],
    fill_value: Expr<'a>,
    first_window_dim: usize,
) -> Result<(Expr<'a>, AffineMap)> {
    let paddings = [
        vec![[0, 0]],
        window_axes.iter().map(|window_axis| window_axis.padding).collect(),
        vec![[0, 0]],
    ]
    .concat();
    let spatial_exprs = window_axes
        .iter()
        .enumerate()
        .map(|(axis, window_axis)| window_axis.to_input_index(1 + axis, first_window_dim + axis));
    Ok((
        x.pad(&paddings, fill_value)?,
        [AffineExpr::dim(0)].into_iter().chain(spatial_exprs).collect(),
    ))
}

pub fn compute_result_shape(x: Expr, window_axes: &[WindowAxis], channels: &[usize]) -> Vec<usize> {
    [
        &x.shape()[..1],
        &window_axes.iter().map(|window_axis| window_axis.output_length).collect::<Vec<_>>(),
        channels,
    ]
    .concat()
}
