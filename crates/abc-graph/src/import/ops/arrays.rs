//! Ops that query shapes, or create, concatenate, pad and rearrange tensors.

use anyhow::{Context, Result, bail, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::{expand_dims, get_shape, normalize_axis, squeeze_axes, to_length, to_lengths};
use crate::ir::{AffineExpr, Expr, broadcast_shapes};
use crate::{DType, TensorType};

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Shape" => |context| create_shape_result(context, &context.get_input(0)?.shape()),
        "Size" => |context| {
            create_shape_result(context, &[context.get_input(0)?.element_count()])?.reshape(&[])
        },
        "Rank" => {
            |context| create_shape_result(context, &[context.get_input(0)?.rank()])?.reshape(&[])
        }
        "BroadcastArgs" => |context| {
            context.create_integer_vector(
                context.get_input(0)?.dtype(),
                &broadcast_shapes(&context.get_lengths(0)?, &context.get_lengths(1)?)?,
            )
        },
        "Reshape" => lower_reshape,
        "ExpandDims" => |context| expand_dims(context.get_input(0)?, context.get_integer(1)?),
        "Squeeze" => lower_squeeze,
        "Transpose" => |context| {
            let x = context.get_input(0)?;
            x.transpose(
                &context
                    .get_integers(1)?
                    .into_iter()
                    .map(|value| normalize_axis(value, x.rank()))
                    .collect::<Result<Vec<_>>>()?,
            )
        },
        "BroadcastTo" => |context| context.get_input(0)?.broadcast(&context.get_lengths(1)?),
        "Tile" => lower_tile,
        "Fill" => |context| context.get_input(1)?.reshape(&[])?.broadcast(&context.get_lengths(0)?),
        "ZerosLike" => |context| {
            context.get_leading_inputs().and_then(|[x]| x.scalar_like(0.0).broadcast(&x.shape()))
        },
        "OnesLike" => |context| {
            context.get_leading_inputs().and_then(|[x]| x.scalar_like(1.0).broadcast(&x.shape()))
        },
        "Range" => lower_range,
        "OneHot" => lower_one_hot,
        "MatrixBandPart" => lower_matrix_band_part,
        "ConcatV2" => |context| {
            lower_concat(
                context,
                0..context.inputs.len().saturating_sub(1),
                context.inputs.len().saturating_sub(1),
            )
        },
        "Concat" => |context| lower_concat(context, 1..context.inputs.len(), 0),
        "Pack" => lower_pack,
        "Pad" => |context| {
            context
                .get_leading_inputs()
                .and_then(|[x]| x.pad(&context.get_paddings(1)?, x.scalar_like(0.0)))
        },
        "PadV2" => {
            |context| context.get_input(0)?.pad(&context.get_paddings(1)?, context.get_input(2)?)
        }
        "MirrorPad" => lower_mirror_pad,
        "SpaceToBatchND" => lower_space_to_batch,
        "BatchToSpaceND" => lower_batch_to_space,
        "SpaceToDepth" => |context| {
            context.with_channels_last(context.get_input(0)?, |x| lower_space_to_depth(context, x))
        },
        "DepthToSpace" => |context| {
            context.with_channels_last(context.get_input(0)?, |x| lower_depth_to_space(context, x))
        },
        _ => return None,
    })
}

fn create_shape_result<'a>(context: &OpContext<'_, 'a>, values: &[usize]) -> Result<Expr<'a>> {
    context.create_integer_vector(context.node.get_or("out_type", DType::Int32)?, values)
}

fn get_block_size(context: &OpContext) -> Result<usize> {
    Ok(to_length(context.node.get("block_size")?)?.max(1))
}

fn lower_space_to_depth<'a>(context: &OpContext<'_, 'a>, x: Expr<'a>) -> Result<Expr<'a>> {
    let ([batch, height, width, depth], block) = (get_shape(x)?, get_block_size(context)?);
    ensure!(
        height % block == 0 && width % block == 0,
        "block_size {block} does not divide the height and width of {}",
        x.ty()
    );
    let (rows, columns) = (height / block, width / block);
    let blocks = x.reshape(&[batch, rows, block, columns, block, depth])?;
    blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape(&[batch, rows, columns, block * block * depth])
}

fn lower_depth_to_space<'a>(context: &OpContext<'_, 'a>, x: Expr<'a>) -> Result<Expr<'a>> {
    let ([batch, height, width, depth], block) = (get_shape(x)?, get_block_size(context)?);
    ensure!(
        depth % (block * block) == 0,
        "the square of block_size {block} does not divide the depth {depth}"
    );
    let result_depth = depth / block / block;
    let blocks = x.reshape(&[batch, height, width, block, block, result_depth])?;
    blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape(&[
        batch,
        height * block,
        width * block,
        result_depth,
    ])
}

fn lower_reshape<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, mut new_shape) = (context.get_input(0)?, context.get_integers(1)?);
    if let Some(inferred_axis) = new_shape.iter().position(|&length| length == -1) {
        new_shape[inferred_axis] = 1;
        // If the new shape has a zero, TensorFlow omits the zeros from both element counts.
        let has_zero = new_shape.contains(&0);
        let count_elements = |shape: Vec<usize>| {
            let lengths: Vec<usize> =
                shape.into_iter().filter(|&length| !has_zero || length > 0).collect();
            TensorType::new(x.dtype(), &lengths).map(|ty| ty.element_count())
        };
        let (element_count, specified_count) =
            (count_elements(x.shape())?, count_elements(to_lengths(&new_shape)?)?);
        ensure!(
            element_count % specified_count == 0,
            "cannot infer the length -1: the element count of {:?} is not a multiple of {specified_count}",
            x.shape()
        );
        new_shape[inferred_axis] = (element_count / specified_count) as i64;
    }
    x.reshape(&to_lengths(&new_shape)?)
}

fn lower_squeeze<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, axes) =
        (context.get_input(0)?, context.node.get_or("squeeze_dims", Vec::<i64>::new())?);
    let axes = axes
        .into_iter()
        .map(|value| normalize_axis(value, x.rank()))
        .collect::<Result<Vec<_>>>()?;
    let unit_axes = (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect();
    ensure!(
        axes.iter().all(|&axis| x.shape()[axis] == 1),
        "the axes {axes:?} of {} must have length 1",
        x.ty()
    );
    squeeze_axes(x, &if axes.is_empty() { unit_axes } else { axes })
}

fn lower_tile<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, multiples) = (context.get_input(0)?, context.get_lengths(1)?);
    ensure!(
        multiples.len() == x.rank(),
        "expected {} multiples for {}, got {}",
        x.rank(),
        x.ty(),
        multiples.len()
    );
    let pairs: Vec<[usize; 2]> = multiples.into_iter().zip(x.shape()).map(Into::into).collect();
    let repeated = x.view(
        (0..x.rank()).map(|axis| AffineExpr::dim(2 * axis + 1)).collect(),
        pairs.as_flattened(),
    )?;
    repeated
        .reshape(&pairs.iter().map(|[multiples, length]| multiples * length).collect::<Vec<_>>())
}

fn lower_range<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [start, limit, delta] = context.get_leading_inputs()?;
    let non_constant_error =
        "start, limit and delta must be constants, because shapes must be static";
    let count = if start.dtype().is_float() {
        let ratio = ((limit - start) / delta).as_scalar().context(non_constant_error)?.to_f64();
        (ratio.is_finite() && ratio >= 0.0).then_some(ratio.ceil() as u128)
    } else {
        let get_value = |x: Expr| {
            x.as_scalar().map(|value| i128::from(value.to_i64())).context(non_constant_error)
        };
        let (distance, delta) = (get_value(limit)? - get_value(start)?, get_value(delta)?);
        (delta != 0 && distance * delta.signum() >= 0)
            .then(|| distance.unsigned_abs().div_ceil(delta.unsigned_abs()))
    };
    let count = count.context(
        "delta must be nonzero and have the sign of limit - start, and limit must be finite",
    )?;
    let ty = TensorType::new(start.dtype(), &[count.try_into().unwrap_or(usize::MAX)])?;
    Ok(context.builder.add_iota(ty.element_count(), 0, 1)?.cast(ty.dtype) * delta + start)
}

fn lower_one_hot<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [indices, _, on_value, off_value] = context.get_leading_inputs()?;
    let signed_axis = context.node.get_or("axis", -1)?;
    let iota = context.builder.add_iota(
        to_length(context.get_integer(1)?)?,
        normalize_axis(signed_axis, indices.rank() + 1)?,
        indices.rank() + 1,
    )?;
    Ok(expand_dims(indices, signed_axis)?
        .cast(DType::Int64)
        .equals(iota.cast(DType::Int64))
        .select(on_value, off_value))
}

fn lower_matrix_band_part<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let [rows, columns] = [-2, -1].map(|signed_axis| {
        normalize_axis(signed_axis, x.rank())
            .and_then(|axis| context.builder.add_iota(x.shape()[axis], axis, x.rank()))
    });
    let diagonal_offset = (rows? - columns?).cast(DType::Int64);
    for (input_index, name, length) in [
        (1, "num_lower", diagonal_offset.shape()[x.rank() - 2]),
        (2, "num_upper", diagonal_offset.shape()[x.rank() - 1]),
    ] {
        let is_valid = context.get_input(input_index)?.cast(DType::Int64).less_equal(length as f64);
        context.require(is_valid, &format!("{name} is greater than {length}"))?;
    }
    let is_in_band = |distance: Expr<'a>, input_index| {
        context.get_input(input_index).map(|bandwidth| {
            bandwidth.less(0.0) | distance.less_equal(bandwidth.cast(DType::Int64))
        })
    };
    Ok((is_in_band(diagonal_offset, 1)? & is_in_band(-diagonal_offset, 2)?)
        .select(x, x.scalar_like(0.0)))
}

fn lower_concat<'a>(
    context: &OpContext<'_, 'a>,
    value_inputs: std::ops::Range<usize>,
    axis_input: usize,
) -> Result<Expr<'a>> {
    let values = context.get_inputs(value_inputs)?;
    Expr::concatenate(&values, normalize_axis(context.get_integer(axis_input)?, values[0].rank())?)
}

fn lower_pack<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let signed_axis = context.node.get_or("axis", 0)?;
    let values = context
        .get_inputs(0..context.inputs.len())?
        .into_iter()
        .map(|value| expand_dims(value, signed_axis))
        .collect::<Result<Vec<_>>>()?;
    Expr::concatenate(&values, normalize_axis(signed_axis, values[0].rank())?)
}

fn lower_mirror_pad<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (mut x, paddings) = (context.get_input(0)?, context.get_paddings(1)?);
    ensure!(
        paddings.len() == x.rank(),
        "expected {} pairs of paddings for {}, got {}",
        x.rank(),
        x.ty(),
        paddings.len()
    );
    let skipped_edge = match context.node.get::<String>("mode")?.as_str() {
        "REFLECT" => 1,
        "SYMMETRIC" => 0,
        mode => bail!("the mode {mode} is not supported"),
    };
    for (axis, [before, after]) in paddings.into_iter().enumerate() {
        let length = x.shape()[axis];
        ensure!(
            before.max(after) + skipped_edge <= length,
            "the padding {:?} is too large for an axis of length {length}",
            [before, after]
        );
        let reflect = |start: usize, count: usize| {
            let (mut map, mut shape) = (AffineExpr::identity_map(x.rank()), x.shape());
            (map[axis], shape[axis]) =
                (AffineExpr::constant((start + count) as i64 - 1).add_term(axis, -1), count);
            x.view(map, &shape)
        };
        let values =
            [reflect(skipped_edge, before)?, x, reflect(length - skipped_edge - after, after)?];
        x = Expr::concatenate(&values, axis)?;
    }
    Ok(x)
}

/// The `block_shape` input, and the paddings or crops extended to every axis.
fn get_block_shape_and_paddings(context: &OpContext) -> Result<(Vec<usize>, Vec<[usize; 2]>)> {
    let (rank, block_shape, mut paddings) =
        (context.get_input(0)?.rank(), context.get_lengths(1)?, context.get_paddings(2)?);
    ensure!(
        block_shape.len() < rank
            && block_shape.len() == paddings.len()
            && !block_shape.contains(&0),
        "block_shape {block_shape:?} must be positive, and must match the paddings and the input rank {rank}"
    );
    // Rejects a block whose element count would overflow.
    TensorType::new(DType::Bool, &block_shape)?;
    paddings.insert(0, [0, 0]);
    paddings.resize(rank, [0, 0]);
    Ok((block_shape, paddings))
}

fn lower_space_to_batch<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, (block_shape, paddings)) =
        (context.get_input(0)?, get_block_shape_and_paddings(context)?);
    let (padded, block_rank) = (x.pad(&paddings, x.scalar_like(0.0))?, block_shape.len());
    let (mut shape, mut map) = (
        padded.shape(),
        (block_rank..block_rank + x.rank()).map(AffineExpr::dim).collect::<Vec<_>>(),
    );
    for (axis, &length) in (1..).zip(&block_shape) {
        ensure!(
            shape[axis] % length == 0,
            "block_shape {block_shape:?} does not divide the padded shape {:?}",
            padded.shape()
        );
        shape[axis] /= length;
        map[axis] = AffineExpr::dim(axis - 1).add_term(block_rank + axis, length as i64);
    }
    let blocks = padded.view(map, &[&block_shape[..], &shape].concat())?;
    shape[0] *= block_shape.iter().product::<usize>();
    blocks.reshape(&shape)
}

fn lower_batch_to_space<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, (block_shape, crops)) = (context.get_input(0)?, get_block_shape_and_paddings(context)?);
    let (mut shape, block_rank) = (x.shape(), block_shape.len());
    shape[0] /= block_shape.iter().product::<usize>();
    let blocks = x.reshape(&[&block_shape[..], &shape].concat())?;
    let interleaved_axes = (0..block_rank).flat_map(|axis| [block_rank + 1 + axis, axis]);
    let permutation: Vec<usize> = [block_rank]
        .into_iter()
        .chain(interleaved_axes)
        .chain(2 * block_rank + 1..blocks.rank())
        .collect();
    (1..).zip(&block_shape).for_each(|(axis, length)| shape[axis] *= length);
    let crop = |tensor: Expr<'a>, (axis, [before, after]): (usize, [usize; 2])| {
        tensor.slice(
            axis,
            before,
            shape[axis].checked_sub(before + after).with_context(|| {
                format!(
                    "the crops {:?} exceed the length {} of the axis {axis}",
                    [before, after],
                    shape[axis]
                )
            })?,
        )
    };
    crops.into_iter().enumerate().try_fold(blocks.transpose(&permutation)?.reshape(&shape)?, crop)
}
