//! Ops that slice, split or gather from a tensor.

use anyhow::{Context, Result, bail, ensure};

use super::context::{MultiResultFn, OpContext, SingleResultFn};
use super::shapes::{
    check_same_shape, get_last_axis, normalize_axis, squeeze_axes, to_length, to_lengths,
};
use crate::DType;
use crate::import::value::ImportedValue;
use crate::ir::{AffineExpr, Expr, ScalarOp};

/// Bounds the ops that one node expands to, since each slice is a separate op.
pub const MAX_SLICE_COUNT: usize = u16::MAX as usize;

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "Slice" => lower_slice,
        "StridedSlice" => lower_strided_slice,
        "ReverseV2" => lower_reverse,
        "Roll" => lower_roll,
        "Gather" => |context| lower_gather(context, 0, 0),
        "GatherV2" => |context| {
            let (indices, batch_rank) =
                (context.get_input(1)?, context.node.get_or("batch_dims", 0i64)?);
            let batch_rank = to_length(if batch_rank < 0 {
                batch_rank + indices.rank() as i64
            } else {
                batch_rank
            })?;
            lower_gather(context, context.get_integer(2)?, batch_rank)
        },
        "GatherNd" => lower_gather_nd,
        _ => return None,
    })
}

pub fn find_multi_result_lowering(op: &str) -> Option<MultiResultFn> {
    Some(match op {
        "Split" => |context, _| {
            let (x, count) = (
                context.get_input(1)?,
                to_length(context.node.get("num_split")?)?.clamp(1, MAX_SLICE_COUNT),
            );
            let axis = normalize_axis(context.get_integer(0)?, x.rank())?;
            split_tensor(x, axis, &vec![x.shape()[axis] / count; count], &[])
        },
        "SplitV" => |context, _| {
            let (x, mut sizes) = (context.get_input(0)?, context.get_integers(1)?);
            let axis = normalize_axis(context.get_integer(2)?, x.rank())?;
            if let Some(inferred_index) = sizes.iter().position(|&size| size == -1) {
                sizes[inferred_index] = 0;
                sizes[inferred_index] =
                    x.shape()[axis] as i64 - to_lengths(&sizes)?.iter().sum::<usize>() as i64;
            }
            split_tensor(x, axis, &to_lengths(&sizes)?, &[])
        },
        "Unpack" => |context, _| {
            let x = context.get_input(0)?;
            let axis = normalize_axis(context.node.get_or("axis", 0)?, x.rank())?;
            let count = context.node.get_or("num", x.shape()[axis] as i64)?;
            ensure!(
                count == x.shape()[axis] as i64,
                "num is {count}, which is not the length of the axis {axis} of {}",
                x.ty()
            );
            split_tensor(x, axis, &vec![1; x.shape()[axis].min(MAX_SLICE_COUNT)], &[axis])
        },
        "ShapeN" => |context, _| {
            let create_shape = |x: Expr| {
                Ok(ImportedValue::Tensor(context.create_integer_vector(
                    context.node.get_or("out_type", DType::Int32)?,
                    &x.shape(),
                )?))
            };
            context.get_inputs(0..context.inputs.len())?.into_iter().map(create_shape).collect()
        },
        _ => return None,
    })
}

fn lower_gather<'a>(
    context: &OpContext<'_, 'a>,
    signed_axis: i64,
    batch_rank: usize,
) -> Result<Expr<'a>> {
    let [x, indices] = context.get_leading_inputs()?;
    let axis = normalize_axis(signed_axis, x.rank())?;
    let result = x.gather(axis, indices, batch_rank)?;
    if result.element_count() > 0 {
        context.require_indices(indices, x.shape()[axis])?;
    }
    Ok(result)
}

fn split_tensor<'a>(
    x: Expr<'a>,
    axis: usize,
    sizes: &[usize],
    squeezed_axes: &[usize],
) -> Result<Vec<ImportedValue<'a>>> {
    ensure!(
        sizes.iter().sum::<usize>() == x.shape()[axis],
        "the sizes of the {} parts do not sum to the axis length {}",
        sizes.len(),
        x.shape()[axis]
    );
    let mut start = 0;
    let take_part = |&size: &usize| {
        start += size;
        Ok(ImportedValue::Tensor(squeeze_axes(x.slice(axis, start - size, size)?, squeezed_axes)?))
    };
    sizes.iter().map(take_part).collect()
}

fn lower_slice<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let ([mut x, starts], sizes) = (context.get_leading_inputs()?, context.get_integers(2)?);
    ensure!(
        sizes.len() == x.rank(),
        "expected {} sizes for {}, got {}",
        x.rank(),
        x.ty(),
        sizes.len()
    );
    for (axis, size) in sizes.into_iter().enumerate() {
        let start = starts.extract_element(axis)?;
        let axis_length = x.shape()[axis];
        let constant_start = start
            .as_scalar()
            .map(|constant| constant.to_i64().clamp(0, axis_length as i64) as usize);
        let size = match constant_start {
            Some(start) if size == -1 => axis_length - start,
            _ => to_length(size)?,
        };
        ensure!(size <= axis_length, "the size {size} exceeds the axis {axis} of {}", x.ty());
        let last_start = axis_length - size;
        context.require(
            start.is_index_below(last_start + 1),
            &format!("begin[{axis}] is not in [0, {last_start}]"),
        )?;
        x = match constant_start {
            Some(start) => x.slice(axis, start.min(last_start), size)?,
            None => x.gather(
                axis,
                context.builder.add_iota(size, 0, 1)?.cast(start.dtype()) + start,
                0,
            )?,
        };
    }
    Ok(x)
}

/// Each entry of `begin`, `end` and `strides` is a NumPy subscript: an ellipsis, a new axis, a single
/// index or a range. The masks say which.
fn lower_strided_slice<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let ([mut x, starts, ends], steps) = (context.get_leading_inputs()?, context.get_integers(3)?);
    ensure!(steps.len() < 64, "{} subscripts exceed the limit of 63", steps.len());
    let ellipsis_mask = context.node.get_or("ellipsis_mask", 0i64)?;
    ensure!(ellipsis_mask.count_ones() <= 1, "ellipsis_mask {ellipsis_mask} has more than one bit");
    let is_mask_set =
        |mask: &str, entry: usize| anyhow::Ok(context.node.get_or(mask, 0i64)? >> entry & 1 == 1);
    let (mut map, mut shape) = (Vec::new(), Vec::new());
    // Selects the full range of each remaining input axis before `end_axis`.
    let copy_axes =
        |map: &mut Vec<AffineExpr>, shape: &mut Vec<usize>, x: Expr, end_axis: usize| {
            while map.len() < end_axis {
                map.push(AffineExpr::dim(shape.len()));
                shape.push(x.shape()[map.len() - 1]);
            }
        };
    for (entry, &step) in steps.iter().enumerate() {
        if is_mask_set("ellipsis_mask", entry)? {
            let new_axis_flags = (entry + 1..steps.len())
                .map(|later_entry| is_mask_set("new_axis_mask", later_entry))
                .collect::<Result<Vec<_>>>()?;
            copy_axes(
                &mut map,
                &mut shape,
                x,
                x.rank().saturating_sub(new_axis_flags.iter().filter(|is_new| !**is_new).count()),
            );
            continue;
        }
        if is_mask_set("new_axis_mask", entry)? {
            shape.push(1);
            continue;
        }
        let length =
            *x.shape()
                .get(map.len())
                .with_context(|| format!("too many subscripts for {}", x.ty()))? as i64;
        let wrap_negative = |bound: Expr<'a>| {
            let bound = bound.cast(DType::Int64);
            bound.less(0.0).select(bound + length as f64, bound)
        };
        if is_mask_set("shrink_axis_mask", entry)? {
            let index = wrap_negative(starts.extract_element(entry)?);
            ensure!(step > 0, "the stride of a single index must be positive, not {step}");
            context.require_indices(index, length as usize)?;
            if index.as_scalar().is_none() {
                x = x.gather(map.len(), index.reshape(&[1])?, 0)?;
            }
            map.push(AffineExpr::constant(
                index.as_scalar().map_or(0, |constant| constant.to_i64().min(length - 1).max(0)),
            ));
            continue;
        }
        ensure!(step != 0, "strides[{entry}] must not be 0");
        let (step, [lowest, highest]) = (
            step.clamp(-length - 1, length + 1),
            if step > 0 { [0, length] } else { [-1, length - 1] },
        );
        let get_bound = |mask, bounds: Expr<'a>, is_low: bool| match is_mask_set(mask, entry)? {
            true => Ok(if is_low { lowest } else { highest }),
            false => {
                let constant = wrap_negative(bounds.extract_element(entry)?).as_scalar();
                constant
                    .map(|constant| constant.to_i64().clamp(lowest, highest))
                    .context("the bounds of a range must be constants. For a dynamic start with a static size, use tf.slice")
            }
        };
        let (start, end) =
            (get_bound("begin_mask", starts, step > 0)?, get_bound("end_mask", ends, step < 0)?);
        map.push(AffineExpr::constant(start).add_term(shape.len(), step));
        shape.push(
            (((end - start) * step.signum()).max(0) as usize)
                .div_ceil(step.unsigned_abs() as usize),
        );
    }
    copy_axes(&mut map, &mut shape, x, x.rank());
    x.view(map, &shape)
}

fn lower_reverse<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let x = context.get_input(0)?;
    let mut map = AffineExpr::identity_map(x.rank());
    for axis in context.get_distinct_axes(1, x.rank())? {
        map[axis] = AffineExpr::constant(x.shape()[axis] as i64 - 1).add_term(axis, -1);
    }
    x.view(map, &x.shape())
}

fn lower_roll<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let roll_axis = |x: Expr<'a>, (shift, axis): (i64, i64)| {
        let axis = normalize_axis(axis, x.rank())?;
        let length = x.shape()[axis];
        let shift = shift.rem_euclid(length.max(1) as i64) as usize;
        Expr::concatenate(
            &[x.slice(axis, length - shift, shift)?, x.slice(axis, 0, length - shift)?],
            axis,
        )
    };
    check_same_shape(context.get_input(1)?, context.get_input(2)?)?;
    context
        .get_integers(1)?
        .into_iter()
        .zip(context.get_integers(2)?)
        .try_fold(context.get_input(0)?, roll_axis)
}

fn lower_gather_nd<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let [x, indices] = context.get_leading_inputs()?;
    let (indices, axis, shape) = (indices.cast(DType::Int64), get_last_axis(indices)?, x.shape());
    let (indexed_shape, slice_shape) = shape
        .split_at_checked(indices.shape()[axis])
        .with_context(|| format!("the indices have more coordinates than {} has axes", x.ty()))?;
    let strides: Vec<usize> =
        (1..=indexed_shape.len()).map(|axis| indexed_shape[axis..].iter().product()).collect();
    let is_in_bounds = !indices.less(0.0)
        & indices.less(context.create_integer_vector(DType::Int64, indexed_shape)?);
    let row_indices = (indices * context.create_integer_vector(DType::Int64, &strides)?)
        .reduce(ScalarOp::Add, &[axis])?;
    ensure!(
        x.element_count() > 0 || row_indices.element_count() == 0,
        "cannot gather from the empty tensor {}",
        x.ty()
    );
    let rows = x.reshape(&[&[indexed_shape.iter().product()], slice_shape].concat())?;
    let result = rows.gather(0, squeeze_axes(row_indices, &[axis])?, 0)?;
    match context.node.get_or("bad_indices_policy", String::new())?.as_str() {
        "" | "DEFAULT" | "ERROR" => {
            context.require(is_in_bounds, &format!("an index is outside the shape {shape:?}"))?;
            Ok(result)
        }
        "IGNORE" => {
            let mask_shape = [&indices.shape()[..axis], &vec![1; slice_shape.len()]].concat();
            let mask = is_in_bounds.reduce(ScalarOp::Minimum, &[axis])?.reshape(&mask_shape)?;
            Ok(mask.select(result, x.scalar_like(0.0)))
        }
        policy => bail!("the bad_indices_policy {policy} is not supported"),
    }
}
