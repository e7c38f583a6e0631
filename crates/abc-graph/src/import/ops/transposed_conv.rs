//! Transposed convolution, by polyphase decomposition.
//!
//! Along one axis, the result at `q * stride + phase` is the sum over `m` of
//! `x[q - m] * filter[m * stride + phase]`. Each phase is thus an ordinary convolution, and no zeros
//! have to be inserted between the input's pixels.

use anyhow::{Result, ensure};

use super::context::OpContext;
use super::shapes::{to_length, to_lengths};
use super::window::{
    WindowAxis, compute_result_shape, compute_window_axes, extract_spatial_entries,
};
use crate::ir::{AffineExpr, Expr};

/// With a dilation, each phase becomes a separate kernel.
const MAX_DILATED_PHASES: usize = 1024;

/// Consecutive phases of one axis that have the same number of filter taps.
#[derive(Clone, Copy)]
struct PhaseGroup {
    phase_count: usize,
    tap_count: usize,
    /// The first tap of the first phase, and the distance between that phase's taps.
    first_tap: usize,
    tap_step: usize,
}

/// Groups the phases so that the filter needs no zero padding, since zero times an infinity is a NaN.
fn group_phases(window_axis: WindowAxis) -> Vec<PhaseGroup> {
    let WindowAxis { size, stride, dilation, .. } = window_axis;
    if dilation == 1 {
        let longer_count = size % stride;
        let groups = [
            (0, longer_count, size / stride + 1),
            (longer_count, stride - longer_count, size / stride),
        ];
        let groups = groups.map(|(first_tap, phase_count, tap_count)| PhaseGroup {
            phase_count,
            tap_count,
            first_tap,
            tap_step: stride,
        });
        return groups.into_iter().filter(|group| group.phase_count > 0).collect();
    }
    let create_group = |phase: usize| {
        let taps: Vec<usize> = (0..size).filter(|tap| tap * dilation % stride == phase).collect();
        let first_tap = taps.first().copied().unwrap_or(0);
        let tap_step = taps.get(1).map_or(0, |second| second - first_tap);
        PhaseGroup { phase_count: 1, tap_count: taps.len(), first_tap, tap_step }
    };
    (0..stride).map(create_group).collect()
}

/// `x` is in channels-last layout.
pub fn lower_transposed_convolution<'a>(
    context: &OpContext<'_, 'a>,
    x: Expr<'a>,
) -> Result<Expr<'a>> {
    let filter = context.get_input(1)?;
    let geometry = Geometry::from_node(context, x, filter)?;
    let (paddings, phase_lengths) = geometry.compute_phase_layout()?;
    let padded_input = x.pad(&paddings, x.scalar_like(0.0))?;
    let convolution =
        PolyphaseConvolution { geometry: &geometry, padded_input, paddings, phase_lengths, filter };
    geometry.interleave_phases(convolution.concatenate_phases(&[])?)
}

struct Geometry {
    /// The window of the forward convolution, whose input has the shape of this op's result.
    window_axes: Vec<WindowAxis>,
    /// The lengths of the result's spatial axes.
    result_lengths: Vec<usize>,
    group_count: usize,
    group_input_channels: usize,
    group_output_channels: usize,
}

impl Geometry {
    fn from_node(context: &OpContext, x: Expr, filter: Expr) -> Result<Geometry> {
        let (rank, filter_shape, sizes) = (x.rank(), filter.shape(), context.get_integers(0)?);
        // `input_sizes` is the whole shape of the result, or only its spatial axes.
        let has_full_shape = sizes.len() + 2 != rank;
        let result_lengths = if has_full_shape {
            extract_spatial_entries(context, &sizes, rank, 1)?
        } else {
            to_lengths(&sizes)?
        };
        let describe_mismatch = || {
            format!(
                "the input shape {:?} and the filter shape {filter_shape:?} do not match input_sizes {sizes:?}",
                x.shape()
            )
        };
        ensure!(
            rank > 2
                && filter_shape.len() == rank
                && filter_shape.last() == x.shape().last()
                && filter.element_count() > 0,
            describe_mismatch()
        );
        let (group_output_channels, input_channels) =
            (filter_shape[rank - 2], filter_shape[rank - 1]);
        let output_channels = if has_full_shape {
            to_length(sizes[if context.has_channels_first()? { 1 } else { rank - 1 }])?
        } else {
            group_output_channels
        };
        let group_count = output_channels / group_output_channels;
        let window_axes = compute_window_axes(context, &result_lengths, &filter_shape[..rank - 2])?;
        ensure!(
            group_count * group_output_channels == output_channels
                && input_channels.is_multiple_of(group_count)
                && compute_result_shape(x, &window_axes, &[input_channels]) == x.shape(),
            describe_mismatch()
        );
        let group_input_channels = input_channels / group_count;
        Ok(Geometry {
            window_axes,
            result_lengths,
            group_count,
            group_input_channels,
            group_output_channels,
        })
    }

    /// Returns the padding of each axis of the input, and the number of values of `q` on each spatial axis.
    fn compute_phase_layout(&self) -> Result<(Vec<[usize; 2]>, Vec<usize>)> {
        let dilated_axes = self.window_axes.iter().filter(|axis| axis.dilation > 1);
        let dilated_phase_count =
            dilated_axes.fold(1, |count: usize, axis| count.saturating_mul(axis.stride));
        ensure!(
            dilated_phase_count <= MAX_DILATED_PHASES,
            "the strides of the dilated axes multiply to {dilated_phase_count}, which exceeds the limit of {MAX_DILATED_PHASES}"
        );
        let (mut paddings, mut phase_lengths) = (vec![[0, 0]], Vec::new());
        for (axis, result_length) in self.window_axes.iter().zip(&self.result_lengths) {
            let phase_length = (result_length + axis.padding[0]).div_ceil(axis.stride);
            paddings.push([
                (axis.size - 1) * axis.dilation / axis.stride,
                phase_length.saturating_sub(axis.output_length),
            ]);
            phase_lengths.push(phase_length);
        }
        paddings.push([0, 0]);
        Ok((paddings, phase_lengths))
    }

    /// Merges each (q, phase) pair of axes into one spatial axis, and crops the forward padding.
    fn interleave_phases<'a>(&self, phases: Expr<'a>) -> Result<Expr<'a>> {
        let shape = phases.shape();
        let spatial_lengths: Vec<usize> =
            shape[1..=2 * self.window_axes.len()].chunks(2).map(|pair| pair[0] * pair[1]).collect();
        let output_channels = self.group_count * self.group_output_channels;
        let mut result =
            phases.reshape(&[&shape[..1], &spatial_lengths, &[output_channels]].concat())?;
        for (index, axis) in self.window_axes.iter().enumerate() {
            result = result.slice(1 + index, axis.padding[0], self.result_lengths[index])?;
        }
        Ok(result)
    }
}

struct PolyphaseConvolution<'g, 'a> {
    geometry: &'g Geometry,
    padded_input: Expr<'a>,
    paddings: Vec<[usize; 2]>,
    phase_lengths: Vec<usize>,
    filter: Expr<'a>,
}

impl<'a> PolyphaseConvolution<'_, 'a> {
    /// Convolves each combination of one phase group per axis that starts with `selected_groups`, and
    /// concatenates the results along their phase axes.
    fn concatenate_phases(&self, selected_groups: &[PhaseGroup]) -> Result<Expr<'a>> {
        let Some(&window_axis) = self.geometry.window_axes.get(selected_groups.len()) else {
            return self.convolve_phases(selected_groups);
        };
        let results = group_phases(window_axis)
            .into_iter()
            .map(|group| self.concatenate_phases(&[selected_groups, &[group]].concat()));
        Expr::concatenate(&results.collect::<Result<Vec<_>>>()?, 2 + 2 * selected_groups.len())
    }

    /// The parallel dims are the batch, (q, phase) for each axis, the channel group and its output
    /// channel. The reduction dims are m for each axis, and the group's input channel.
    fn convolve_phases(&self, phase_groups: &[PhaseGroup]) -> Result<Expr<'a>> {
        let Geometry {
            ref window_axes,
            group_count,
            group_input_channels,
            group_output_channels,
            ..
        } = *self.geometry;
        let spatial_rank = window_axes.len();
        let (group_dim, window_dim) = (1 + 2 * spatial_rank, 3 + 2 * spatial_rank);
        let (mut input_map, mut filter_map) = (vec![AffineExpr::dim(0)], Vec::new());
        let (mut shape, mut reduction_extents) = (vec![self.padded_input.shape()[0]], Vec::new());
        for (index, (axis, phases)) in window_axes.iter().zip(phase_groups).enumerate() {
            let [q_dim, phase_dim, m_dim] = [1 + 2 * index, 2 + 2 * index, window_dim + index];
            let [first_offset, pixel_step] = [phases.first_tap, phases.tap_step]
                .map(|tap| (tap * axis.dilation / axis.stride) as i64);
            let input_offset = self.paddings[1 + index][0] as i64 - first_offset;
            input_map.push(
                AffineExpr::constant(input_offset).add_term(q_dim, 1).add_term(m_dim, -pixel_step),
            );
            let first_tap = AffineExpr::constant(phases.first_tap as i64);
            filter_map
                .push(first_tap.add_term(phase_dim, 1).add_term(m_dim, phases.tap_step as i64));
            shape.extend([self.phase_lengths[index], phases.phase_count]);
            reduction_extents.push(phases.tap_count);
        }
        let channel = AffineExpr::dim(window_dim + spatial_rank)
            .add_term(group_dim, group_input_channels as i64);
        input_map.push(channel.clone());
        filter_map.extend([AffineExpr::dim(group_dim + 1), channel]);
        shape.extend([group_count, group_output_channels]);
        reduction_extents.push(group_input_channels);
        let operands = [(self.padded_input, input_map), (self.filter, filter_map)];
        self.filter.builder.add_contraction(operands, &shape, reduction_extents)
    }
}
