//! Emits a kernel's terms for one vector of a tile: addresses, loads, scalar ops and the store.

use super::emitter::{KernelEmitter, TilePosition, get_storage_dtype};
use crate::ir::ScalarOp;
use crate::kernels::kernel::{DynamicOffset, Operand, ScalarExpr};
use crate::mlir::{FunctionWriter, TypedValue, format_dtype, join_with_commas};
use crate::{DType, Scalar};

impl KernelEmitter<'_> {
    /// Emits either the terms inside the reduction or those outside it. Returns each term's value,
    /// with `None` for the other kind. `reduced_value` is the value of the `Reduce` term.
    pub fn emit_terms(
        &mut self,
        is_in_reduction: bool,
        position: TilePosition,
        reduced_value: Option<&TypedValue>,
    ) -> Vec<Option<TypedValue>> {
        let mut values: Vec<Option<TypedValue>> = Vec::new();
        for term in &self.kernel.terms {
            let value = (term.is_in_reduction == is_in_reduction).then(|| match &term.expr {
                ScalarExpr::Literal(value) => {
                    self.writer.emit_constant(term.dtype, *value, Some(position.width))
                }
                ScalarExpr::Load(operand, dynamic_offset) => {
                    self.emit_load(operand, *dynamic_offset, term.dtype, position, &values)
                }
                ScalarExpr::Apply(scalar_op, operands) => {
                    let operands: Vec<TypedValue> =
                        operands.iter().filter_map(|&operand| values[operand].clone()).collect();
                    self.writer.emit_scalar_op(*scalar_op, &operands, term.dtype)
                }
                ScalarExpr::Reduce(..) => {
                    reduced_value.expect("the reduction is emitted first").clone()
                }
            });
            values.push(value);
        }
        values
    }

    /// Stores the root term of `values` to the kernel's result.
    pub fn emit_store(&mut self, position: TilePosition, values: &[Option<TypedValue>]) {
        let kernel = self.kernel;
        let root = values[kernel.root].as_ref().expect("the root term is outside the reduction");
        let (address, lane_offsets) =
            self.emit_address(&kernel.result, kernel.result_dynamic_offset, position, values);
        let value = self.writer.emit_conversion(root, get_storage_dtype(root.dtype));
        let (memref_type, value_type) =
            (self.format_operand_type(&kernel.result), value.format_type());
        let op = match lane_offsets {
            Some(offsets) => {
                let mask = self.writer.emit_constant(
                    DType::Bool,
                    Scalar::Integer(1),
                    Some(position.width),
                );
                let types = join_with_commas([
                    memref_type,
                    offsets.format_type(),
                    mask.format_type(),
                    value_type,
                ]);
                format!(
                    "vector.scatter {address} [{}], {}, {} : {types}",
                    offsets.name, mask.name, value.name
                )
            }
            None => format!("vector.store {}, {address} : {memref_type}, {value_type}", value.name),
        };
        self.writer.emit_op(op);
    }

    /// Returns the subscript of the first lane's element. If the access needs a gather or a scatter,
    /// also returns each lane's offset from that element.
    fn emit_address(
        &mut self,
        operand: &Operand,
        dynamic_offset: DynamicOffset,
        position: TilePosition,
        values: &[Option<TypedValue>],
    ) -> (String, Option<TypedValue>) {
        let (strides, dims) = (&operand.access.strides, self.tiling.dims);
        let mut index = self.writer.emit_index_constant(0);
        for (dim, loop_index) in self.loop_indices.clone().into_iter().enumerate() {
            match (loop_index, operand.panel_stride.filter(|_| dim == dims.lane_dim)) {
                (_, Some(panel_stride)) => {
                    index = self.emit_multiply_add(&index, &self.panel_index.clone(), panel_stride)
                }
                (Some(loop_index), None) if strides[dim] != 0 => {
                    index = self.emit_multiply_add(&index, &loop_index, strides[dim])
                }
                _ => {}
            }
        }
        let lanes = Some(position.width);
        let emit_lane_offsets = |writer: &mut FunctionWriter| {
            let offsets = join_with_commas(
                (0..position.width as i64).map(|lane| lane * strides[dims.lane_dim]),
            );
            writer.emit_typed_op(
                format!("arith.constant dense<[{offsets}]> : vector<{}xi32>", position.width),
                DType::Int32,
                lanes,
            )
        };
        let mut offsets = (position.width > 1 && operand.is_strided_along(dims.lane_dim))
            .then(|| emit_lane_offsets(&mut self.writer));
        if let Some((term, stride)) = dynamic_offset {
            let dynamic_index =
                values[term].clone().expect("an index term is in the same loop as its access");
            if position.width > 1
                && self.varies_by_lane(term)
                && operand.buffer != self.kernel.result.buffer
            {
                let factors = [
                    dynamic_index,
                    self.writer.emit_constant(DType::Int32, Scalar::Integer(stride), lanes),
                ];
                let addends = [
                    self.writer.emit_scalar_op(ScalarOp::Multiply, &factors, DType::Int32),
                    emit_lane_offsets(&mut self.writer),
                ];
                offsets = Some(self.writer.emit_scalar_op(ScalarOp::Add, &addends, DType::Int32));
            } else {
                let scalar_index = self.writer.emit_pure_op(format!(
                    "vector.extract {}[0] : i32 from {}",
                    dynamic_index.name,
                    dynamic_index.format_type()
                ));
                let scalar_index = self
                    .writer
                    .emit_pure_op(format!("arith.index_cast {scalar_index} : i32 to index"));
                index = self.emit_multiply_add(&index, &scalar_index, stride);
            }
        }
        let offset_in_tile = dims.row_dim.map_or(0, |dim| strides[dim] * position.row as i64)
            + strides[dims.lane_dim] * position.lane as i64
            + strides[strides.len() - 1] * position.unroll_offset as i64;
        let index =
            self.writer.emit_index_op_imm("addi", &index, operand.access.offset + offset_in_tile);
        (self.format_subscript(operand, &index), offsets)
    }

    fn emit_load(
        &mut self,
        operand: &Operand,
        dynamic_offset: DynamicOffset,
        dtype: DType,
        position: TilePosition,
        values: &[Option<TypedValue>],
    ) -> TypedValue {
        let ((address, offsets), memref_type, lanes) = (
            self.emit_address(operand, dynamic_offset, position, values),
            self.format_operand_type(operand),
            Some(position.width),
        );
        let scalar_type = format_dtype(get_storage_dtype(dtype));
        let vector_type = format!("vector<{}x{scalar_type}>", position.width);
        let op = match offsets {
            Some(offsets) => {
                let [mask, pass_through] = [DType::Bool, get_storage_dtype(dtype)]
                    .map(|dtype| self.writer.emit_constant(dtype, Scalar::Integer(1), lanes));
                let types = join_with_commas([
                    memref_type,
                    offsets.format_type(),
                    mask.format_type(),
                    pass_through.format_type(),
                ]);
                format!(
                    "vector.gather {address} [{}], {}, {} : {types} into {vector_type}",
                    offsets.name, mask.name, pass_through.name
                )
            }
            None if operand.access.strides[self.tiling.dims.lane_dim] == 1 => {
                format!("vector.load {address} : {memref_type}, {vector_type}")
            }
            None => format!(
                "vector.broadcast {} : {scalar_type} to {vector_type}",
                self.writer.emit_pure_op(format!("memref.load {address} : {memref_type}"))
            ),
        };
        let loaded = self.writer.emit_typed_op(op, get_storage_dtype(dtype), lanes);
        self.writer.emit_conversion(&loaded, dtype)
    }

    fn varies_by_lane(&self, term_index: usize) -> bool {
        let mut varies: Vec<bool> = Vec::new();
        for term in &self.kernel.terms[..=term_index] {
            varies.push(match &term.expr {
                ScalarExpr::Literal(_) => false,
                ScalarExpr::Load(operand, dynamic_offset) => {
                    operand.access.strides[self.tiling.dims.lane_dim] != 0
                        || dynamic_offset.is_some_and(|(index_term, _)| varies[index_term])
                }
                ScalarExpr::Apply(_, operands) => operands.iter().any(|&operand| varies[operand]),
                ScalarExpr::Reduce(..) => true,
            });
        }
        varies[term_index]
    }
}
