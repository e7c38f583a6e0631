//! Constant folding.

use super::{AffineMap, GenericOp, MathOp, Op, ScalarOp, StridedAccess};
use crate::{DType, Scalar, Tensor, TensorType};

/// A result up to this size is always folded. A larger one is folded only if its operands are as large.
pub const SMALL_TENSOR_ELEMENT_COUNT: usize = 1 << 16;
const MAX_ITERATION_COUNT: usize = 1 << 26;

/// Returns `None` if the op cannot be folded, or if folding would take too much memory or time.
pub fn fold_op(op: &Op, operands: &[&Tensor], ty: &TensorType) -> Option<Tensor> {
    // A padded filter must stay a constant, so that it can be packed at compile time.
    let max_growth = if matches!(op, Op::InsertSlices(_)) { 4 } else { 1 };
    let operand_element_count: usize =
        operands.iter().map(|operand| operand.ty().element_count()).sum();
    if ty.element_count() > SMALL_TENSOR_ELEMENT_COUNT.max(max_growth * operand_element_count) {
        return None;
    }
    match op {
        Op::Reshape => Some(operands[0].with_type(ty.clone())),
        Op::Generic(generic) => fold_generic(generic, operands, ty),
        Op::InsertSlices(slice_maps) => fold_insert_slices(slice_maps, operands, ty),
        _ => None,
    }
}

fn fold_generic(generic: &GenericOp, operands: &[&Tensor], ty: &TensorType) -> Option<Tensor> {
    let extents = [&ty.shape[..], &generic.reduction_extents].concat();
    let reduction_length: usize = generic.reduction_extents.iter().product();
    if ty.element_count().saturating_mul(reduction_length) > MAX_ITERATION_COUNT {
        return None;
    }
    let to_access = |(map, operand): (&AffineMap, &&Tensor)| {
        StridedAccess::from_map(map, &operand.ty().shape, &extents)
    };
    let accesses: Vec<StridedAccess> =
        generic.indexing_maps.iter().zip(operands).map(to_access).collect();
    let mut offset_iterators: Vec<_> =
        accesses.iter().map(|access| access.iter_offsets(&extents)).collect();
    let gather_stride = match generic.scalar_op {
        ScalarOp::Gather(axis) => StridedAccess::contiguous(&operands[1].ty().shape).strides[axis],
        _ => 0,
    };
    let flushes_denormals = generic.reducer.is_some()
        || match generic.scalar_op {
            ScalarOp::Convert => operands[0].ty().dtype != ty.dtype,
            ScalarOp::Select
            | ScalarOp::Gather(_)
            | ScalarOp::Negate
            | ScalarOp::Math(MathOp::Absf) => false,
            _ => true,
        };
    let flush = |value, dtype| if flushes_denormals { flush_denormal(value, dtype) } else { value };
    let mut evaluate_iteration = || {
        let mut values = [Scalar::Integer(0); 3];
        for (index, (offsets, operand)) in offset_iterators.iter_mut().zip(operands).enumerate() {
            let offset = offsets.next().expect("an access has one offset per iteration");
            let value = operand.value_at(offset + (gather_stride * values[0].to_i64()) as usize);
            values[index] = flush(value, operand.ty().dtype);
        }
        flush(
            convert_scalar(generic.scalar_op.evaluate(&values[..operands.len()]), ty.dtype),
            ty.dtype,
        )
    };
    let evaluate_element = |_| match generic.reducer {
        Some(reducer) => (0..reduction_length)
            .fold(reducer.get_neutral_element(ty.dtype), |accumulator, _| {
                reducer.evaluate(&[accumulator, evaluate_iteration()])
            }),
        None => evaluate_iteration(),
    };
    Some(Tensor::from_values(
        ty.clone(),
        (0..ty.element_count()).map(evaluate_element).map(|value| flush(value, ty.dtype)),
    ))
}

/// TensorFlow's kernels and abc's both run with the CPU's FTZ and DAZ flags set.
fn flush_denormal(value: Scalar, dtype: DType) -> Scalar {
    match value {
        Scalar::Float(float) if float.abs() < dtype.get_smallest_normal() => {
            Scalar::Float(0f64.copysign(float))
        }
        _ => value,
    }
}

/// Converts as x86 does: with a single rounding, and an out-of-range float gives the lowest integer.
fn convert_scalar(value: Scalar, dtype: DType) -> Scalar {
    match (value, dtype) {
        (Scalar::Integer(integer), DType::Float32) => Scalar::Float((integer as f32).into()),
        (Scalar::Float(float), DType::Float32) => Scalar::Float((float as f32).into()),
        (Scalar::Integer(_), _) | (_, DType::Float64 | DType::Bool) => value,
        (Scalar::Float(float), _) => {
            let lowest = if dtype == DType::Int64 { i64::MIN } else { i32::MIN.into() };
            Scalar::Integer(if float.abs() < -(lowest as f64) { float as i64 } else { lowest })
        }
    }
}

fn fold_insert_slices(
    slice_maps: &[AffineMap],
    operands: &[&Tensor],
    ty: &TensorType,
) -> Option<Tensor> {
    let size = ty.dtype.byte_size();
    let fill_value = operands.get(slice_maps.len());
    let mut bytes = fill_value.map_or_else(
        || vec![0; ty.byte_size()],
        |fill_value| fill_value.bytes().repeat(ty.element_count()),
    );
    for (map, slice) in slice_maps.iter().zip(operands) {
        let extents = &slice.ty().shape;
        let access = StridedAccess::from_map(map, &ty.shape, extents);
        for (offset, element_bytes) in access.iter_offsets(extents).zip(slice.bytes().chunks(size))
        {
            bytes[offset * size..][..size].copy_from_slice(element_bytes);
        }
    }
    Tensor::new(ty.clone(), bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::GraphBuilder;

    #[test]
    fn integer_arithmetic_wraps_and_never_traps() {
        let builder = GraphBuilder::default();
        for dtype in [DType::Int8, DType::Int32, DType::Int64] {
            let [min, max] = dtype.get_value_range().map(|value| builder.add_scalar(dtype, value));
            for wrapped in [max + 1.0, -min, min / -1.0] {
                assert_eq!(wrapped.as_scalar(), min.as_scalar(), "{dtype}");
            }
            assert_eq!((max * max).as_scalar(), Some(Scalar::Integer(1)));
            assert_eq!((max / 0.0).as_scalar(), Some(Scalar::Integer(0)));
        }
    }

    #[test]
    fn out_of_range_float_converts_to_the_lowest_integer() {
        for value in [3e9, -3e9, f64::NAN] {
            assert_eq!(
                convert_scalar(Scalar::Float(value), DType::Int32),
                Scalar::Integer(i32::MIN.into())
            );
        }
        assert_eq!(
            convert_scalar(Scalar::Float(-3e9), DType::Int64),
            Scalar::Integer(-3_000_000_000)
        );
    }

    #[test]
    fn arithmetic_flushes_denormals_and_negation_keeps_them() {
        let (builder, denormal) = (GraphBuilder::default(), f64::from(f32::MIN_POSITIVE / 4.0));
        let x = builder.add_scalar(DType::Float32, Scalar::Float(denormal));
        assert_eq!((x * 8.0).as_scalar(), Some(Scalar::Float(0.0)));
        assert_eq!((-x).as_scalar(), Some(Scalar::Float(-denormal)));
    }

    #[test]
    fn large_broadcast_is_not_folded() {
        let builder = GraphBuilder::default();
        let one = builder.add_scalar(DType::Int32, Scalar::Integer(1));
        let is_folded = |length| one.broadcast(&[length]).unwrap().as_constant().is_some();
        assert!(
            is_folded(SMALL_TENSOR_ELEMENT_COUNT) && !is_folded(SMALL_TENSOR_ELEMENT_COUNT + 1)
        );
    }
}
