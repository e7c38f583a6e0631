//! Image resizing, one axis at a time. Coordinates are computed in float32, as in TensorFlow.

use anyhow::{Result, bail, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::get_shape;
use crate::ir::Expr;
use crate::{DType, Scalar};

/// TensorFlow reads its cubic weights from a table with this many entries.
const CUBIC_TABLE_SIZE: f32 = 1024.0;

/// Bounds the index and weight tables, which have an entry for each output row and column.
const MAX_OUTPUT_LENGTH: usize = 1 << 24;

struct ResizeAxis {
    index: usize,
    output_length: usize,
    input_length: usize,
    scale: f32,
    aligns_corners: bool,
    has_half_pixel_centers: bool,
}

type Interpolation = for<'a> fn(&ResizeAxis, Expr<'a>) -> Result<Expr<'a>>;

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "ResizeNearestNeighbor" => {
            |context| lower_resize(context, context.get_input(0)?, interpolate_nearest)
        }
        "ResizeBilinear" => |context| {
            lower_resize(context, context.get_input(0)?.cast(DType::Float32), interpolate_linear)
        },
        "ResizeBicubic" => |context| {
            lower_resize(context, context.get_input(0)?.cast(DType::Float32), interpolate_cubic)
        },
        _ => return None,
    })
}

fn lower_resize<'a>(
    context: &OpContext<'_, 'a>,
    mut x: Expr<'a>,
    interpolate: Interpolation,
) -> Result<Expr<'a>> {
    let [height, width] = context.get_lengths(1)?[..] else { bail!("size must have 2 elements") };
    let (aligns_corners, has_half_pixel_centers) =
        (context.node.get_flag("align_corners")?, context.node.get_flag("half_pixel_centers")?);
    ensure!(
        !(aligns_corners && has_half_pixel_centers),
        "align_corners and half_pixel_centers cannot both be true"
    );
    let shape = get_shape::<4>(x)?;
    ensure!(
        !shape[1..].contains(&0) && height > 0 && width > 0,
        "cannot resize {} to {height}x{width}: the image and the size must not be empty",
        x.ty()
    );
    ensure!(
        height.max(width) <= MAX_OUTPUT_LENGTH,
        "the size {height}x{width} exceeds the limit of {MAX_OUTPUT_LENGTH} per axis"
    );
    // TensorFlow copies an image whose size does not change. Interpolation would turn infinities into NaNs.
    if context.node.op == "ResizeBilinear" && shape[1..3] == [height, width] {
        return Ok(x);
    }
    for (index, output_length) in [(2, width), (1, height)] {
        let (input_length, corner_offset) =
            (shape[index], usize::from(aligns_corners && output_length > 1));
        let scale = (input_length - corner_offset) as f32 / (output_length - corner_offset) as f32;
        x = interpolate(
            &ResizeAxis {
                index,
                output_length,
                input_length,
                scale,
                aligns_corners,
                has_half_pixel_centers,
            },
            x,
        )?;
    }
    Ok(x)
}

impl ResizeAxis {
    /// For each output pixel, the input pixel at the coordinate that `locate` returns.
    fn gather_pixels<'a>(&self, x: Expr<'a>, locate: impl Fn(f32) -> f32) -> Result<Expr<'a>> {
        let clamp = |coordinate: f32| {
            Scalar::Integer((coordinate as i64).clamp(0, self.input_length as i64 - 1))
        };
        let indices = (0..self.output_length).map(|pixel| clamp(locate(pixel as f32)));
        x.gather(self.index, x.builder.add_vector(DType::Int32, indices)?, 0)
    }

    fn scale_pixels<'a>(&self, x: Expr<'a>, get_weight: impl Fn(f32) -> f32) -> Result<Expr<'a>> {
        let weights =
            (0..self.output_length).map(|pixel| Scalar::Float(get_weight(pixel as f32).into()));
        let shape = [vec![self.output_length], vec![1; 3 - self.index]].concat();
        Ok(x * x.builder.add_vector(x.dtype(), weights)?.reshape(&shape)?)
    }

    fn to_input_coordinate(&self, output_pixel: f32) -> f32 {
        if self.has_half_pixel_centers {
            (output_pixel + 0.5) * self.scale - 0.5
        } else {
            output_pixel * self.scale
        }
    }
}

fn interpolate_nearest<'a>(axis: &ResizeAxis, x: Expr<'a>) -> Result<Expr<'a>> {
    axis.gather_pixels(x, |pixel| {
        let source = (pixel + if axis.has_half_pixel_centers { 0.5 } else { 0.0 }) * axis.scale;
        if axis.aligns_corners { source.round() } else { source.floor() }
    })
}

fn interpolate_linear<'a>(axis: &ResizeAxis, x: Expr<'a>) -> Result<Expr<'a>> {
    let lower = axis.gather_pixels(x, |pixel| axis.to_input_coordinate(pixel).floor())?;
    let upper = axis.gather_pixels(x, |pixel| axis.to_input_coordinate(pixel).ceil())?;
    Ok(lower
        + axis.scale_pixels(upper - lower, |pixel| {
            axis.to_input_coordinate(pixel) - axis.to_input_coordinate(pixel).floor()
        })?)
}

fn interpolate_cubic<'a>(axis: &ResizeAxis, x: Expr<'a>) -> Result<Expr<'a>> {
    let compute_term = |tap: usize| {
        let pixels = axis.gather_pixels(x, |pixel| compute_cubic_taps(axis, pixel)[tap].0)?;
        axis.scale_pixels(pixels, |pixel| compute_cubic_taps(axis, pixel)[tap].1)
    };
    (1..4).try_fold(compute_term(0)?, |sum, tap| Ok(sum + compute_term(tap)?))
}

/// The four input pixels and weights of Keys's cubic kernel. With `half_pixel_centers`, pixels outside
/// the image get weight 0.
fn compute_cubic_taps(axis: &ResizeAxis, output_pixel: f32) -> [(f32, f32); 4] {
    let (source, a) = (
        axis.to_input_coordinate(output_pixel),
        if axis.has_half_pixel_centers { -0.5 } else { -0.75 },
    );
    let fraction =
        ((source - source.floor()) * CUBIC_TABLE_SIZE).round_ties_even() / CUBIC_TABLE_SIZE;
    let taps = [-1.0, 0.0, 1.0, 2.0].map(|tap_offset: f32| {
        let (pixel, distance) = (source.floor() + tap_offset, (tap_offset - fraction).abs());
        let weight = if distance <= 1.0 {
            ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
        } else {
            a * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
        };
        (
            pixel,
            if axis.has_half_pixel_centers && !(0.0..axis.input_length as f32).contains(&pixel) {
                0.0
            } else {
                weight
            },
        )
    });
    let total: f32 = taps.iter().map(|tap| tap.1).sum();
    taps.map(|(pixel, weight)| (pixel, weight / total))
}
