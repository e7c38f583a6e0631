//! Data movement ops: they rearrange elements and do not change them.

use anyhow::{Context, Result, ensure};

use super::{AffineExpr, AffineMap, Expr, GenericOp, Op, ScalarOp};
use crate::{DType, Tensor, TensorType};

impl<'a> Expr<'a> {
    pub fn reshape(self, shape: &[usize]) -> Result<Expr<'a>> {
        let ty = TensorType::new(self.dtype(), shape)?;
        ensure!(
            ty.element_count() == self.element_count(),
            "cannot reshape {:?} to {shape:?}",
            self.shape()
        );
        let source = self.strip_reshape();
        Ok(match [self, source].into_iter().find(|candidate| candidate.shape() == shape) {
            Some(candidate) => candidate,
            None if ty.element_count() == 0 => {
                self.builder.add_constant(Tensor::from_values(ty, []))
            }
            None => self.builder.add_op(Op::Reshape, &[source], ty),
        })
    }

    fn strip_reshape(self) -> Expr<'a> {
        if matches!(self.node().op, Op::Reshape) { self.operand(0) } else { self }
    }

    /// The tensor of `shape` whose element at an index is this tensor's element at `map(index)`.
    pub fn view(self, map: AffineMap, shape: &[usize]) -> Result<Expr<'a>> {
        if shape == self.shape() && map == AffineExpr::identity_map(shape.len()) {
            return Ok(self);
        }
        let generic = GenericOp::new_elementwise(ScalarOp::Convert, vec![map]);
        self.builder.add_generic(generic, &[self], TensorType::new(self.dtype(), shape)?)
    }

    pub fn broadcast(self, shape: &[usize]) -> Result<Expr<'a>> {
        self.view(self.get_broadcast_map(shape)?, shape)
    }

    /// Axis `i` of the result is axis `permutation[i]` of this tensor.
    pub fn transpose(self, permutation: &[usize]) -> Result<Expr<'a>> {
        let find_result_dim =
            |axis| permutation.iter().position(|&source| source == axis).map(AffineExpr::dim);
        let map = (0..self.rank())
            .map(find_result_dim)
            .collect::<Option<AffineMap>>()
            .filter(|map| map.len() == permutation.len());
        let (map, shape) = (
            map.with_context(|| {
                format!("{permutation:?} is not a permutation of {} axes", self.rank())
            })?,
            self.shape(),
        );
        self.view(map, &permutation.iter().map(|&axis| shape[axis]).collect::<Vec<_>>())
    }

    pub fn slice(self, axis: usize, start: usize, length: usize) -> Result<Expr<'a>> {
        let (mut map, mut shape) = (AffineExpr::identity_map(self.rank()), self.shape());
        (map[axis].offset, shape[axis]) = (start as i64, length);
        self.view(map, &shape)
    }

    /// The element at a row-major `index`. It looks through a concatenation, so that a constant entry
    /// of a partly dynamic vector stays constant.
    pub fn extract_element(self, index: usize) -> Result<Expr<'a>> {
        let source = self.strip_reshape();
        let is_concatenation = matches!(&source.node().op, Op::InsertSlices(maps) if maps.len() == source.node().operands.len());
        let (mut slice, mut index_in_slice) = (source, index);
        if is_concatenation && source.rank() == 1 && index < source.element_count() {
            for operand_index in 0.. {
                slice = source.operand(operand_index);
                let Some(index_in_rest) = index_in_slice.checked_sub(slice.element_count()) else {
                    break;
                };
                index_in_slice = index_in_rest;
            }
        }
        slice
            .reshape(&[slice.element_count()])?
            .view(vec![AffineExpr::constant(index_in_slice as i64)], &[])
    }

    /// Inserts this tensor into one of `shape` that is filled with `fill_value`. `map` gives the
    /// offset on each axis, and must have unit strides.
    fn insert_into_filled(
        self,
        map: AffineMap,
        shape: &[usize],
        fill_value: Expr<'a>,
    ) -> Result<Expr<'a>> {
        ensure!(
            fill_value.dtype() == self.dtype(),
            "cannot pad {} with a value of type {}",
            self.ty(),
            fill_value.ty()
        );
        let fill_value = fill_value.reshape(&[])?;
        match self.element_count() {
            0 => fill_value.broadcast(shape),
            _ if shape == self.shape() => Ok(self),
            _ => Ok(self.builder.add_op(
                Op::InsertSlices(vec![map]),
                &[self, fill_value],
                TensorType::new(self.dtype(), shape)?,
            )),
        }
    }

    /// `paddings` has the element counts before and after each axis.
    pub fn pad(self, paddings: &[[usize; 2]], fill_value: Expr<'a>) -> Result<Expr<'a>> {
        ensure!(
            paddings.len() == self.rank(),
            "expected {} pairs of paddings for {}, got {}",
            self.rank(),
            self.ty(),
            paddings.len()
        );
        let (mut map, mut shape) = (AffineExpr::identity_map(self.rank()), self.shape());
        for (axis, [before, after]) in paddings.iter().enumerate() {
            map[axis].offset = *before as i64;
            shape[axis] += before + after;
        }
        self.insert_into_filled(map, &shape, fill_value)
    }

    pub fn concatenate(operands: &[Expr<'a>], axis: usize) -> Result<Expr<'a>> {
        let first = operands[0];
        let (mut shape, mut slice_maps, mut nonempty_operands) =
            (first.shape(), Vec::new(), Vec::new());
        shape[axis] = 0;
        for &operand in operands {
            let operand_shape = operand.shape();
            let is_compatible = operand_shape.len() == shape.len()
                && (0..operand_shape.len()).all(|other_axis| {
                    other_axis == axis || operand_shape[other_axis] == shape[other_axis]
                });
            ensure!(
                is_compatible && operand.dtype() == first.dtype(),
                "cannot concatenate {} and {} along axis {axis}",
                first.ty(),
                operand.ty()
            );
            let mut map = AffineExpr::identity_map(operand_shape.len());
            map[axis].offset = shape[axis] as i64;
            shape[axis] += operand_shape[axis];
            if operand.element_count() > 0 {
                slice_maps.push(map);
                nonempty_operands.push(operand);
            }
        }
        match nonempty_operands[..] {
            [operand] => Ok(operand),
            _ => Ok(first.builder.add_op(
                Op::InsertSlices(slice_maps),
                &nonempty_operands,
                TensorType::new(first.dtype(), &shape)?,
            )),
        }
    }

    /// TensorFlow's GatherV2, with `batch_rank` as `batch_dims`. Out-of-range indices are clamped,
    /// so the caller must add the range check.
    pub fn gather(self, axis: usize, indices: Expr<'a>, batch_rank: usize) -> Result<Expr<'a>> {
        let (shape, indices_shape) = (self.shape(), indices.shape());
        ensure!(
            batch_rank <= axis && indices_shape.get(..batch_rank) == shape.get(..batch_rank),
            "the operand shape {shape:?} and the indices shape {indices_shape:?} do not have {batch_rank} batch axes in common"
        );
        let index_rank = indices_shape.len() - batch_rank;
        let result_shape =
            [&shape[..axis], &indices_shape[batch_rank..], &shape[axis + 1..]].concat();
        let indices_map: AffineMap =
            (0..batch_rank).chain(axis..axis + index_rank).map(AffineExpr::dim).collect();
        let mut source_map: AffineMap =
            (0..axis).chain(axis + index_rank..result_shape.len()).map(AffineExpr::dim).collect();
        source_map.insert(axis, AffineExpr::constant(0));
        let indices = indices.clamp_indices(shape[axis])?;
        let generic =
            GenericOp::new_elementwise(ScalarOp::Gather(axis), vec![indices_map, source_map]);
        self.builder.add_generic(
            generic,
            &[indices, self],
            TensorType::new(self.dtype(), &result_shape)?,
        )
    }

    /// A copy of this tensor with `slice` at `index` on the first axis. The index is clamped.
    pub fn update_slice(self, index: Expr<'a>, slice: Expr<'a>) -> Result<Expr<'a>> {
        let shape = self.shape();
        let is_compatible = shape
            .split_first()
            .is_some_and(|(&length, slice_shape)| length > 0 && slice_shape == slice.shape());
        ensure!(
            is_compatible && slice.dtype() == self.dtype(),
            "cannot store an element of type {} in a list of type {}",
            slice.ty(),
            self.ty()
        );
        let index = index.reshape(&[])?.clamp_indices(shape[0])?;
        Ok(if slice.element_count() == 0 {
            self
        } else {
            self.builder.add_op(Op::UpdateSlice, &[self, index, slice], self.ty())
        })
    }

    /// Clamps to `0..length`, and converts to int32.
    fn clamp_indices(self, length: usize) -> Result<Expr<'a>> {
        ensure!(!self.dtype().is_float(), "indices must be integers, got {}", self.ty());
        let widened = if self.dtype() == DType::Int64 { self } else { self.cast(DType::Int32) };
        Ok(widened.max(0.0).min(length as f64 - 1.0).cast(DType::Int32))
    }
}
