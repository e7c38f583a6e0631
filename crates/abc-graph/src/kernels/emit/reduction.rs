//! Emits the reduction loops of one tile, with its accumulators in registers.

use super::emitter::{KernelEmitter, TilePosition};
use crate::ir::ScalarOp;
use crate::kernels::kernel::ScalarExpr;
use crate::mlir::{TypedValue, format_dtype, join_with_commas};

const CACHE_LINE_BYTES: usize = 64;

impl KernelEmitter<'_> {
    /// Returns the value of the `Reduce` term for each vector of the tile's result.
    pub fn emit_reduction(&mut self, term: usize) -> Vec<TypedValue> {
        let (ScalarExpr::Reduce(reducer, operand), dtype) =
            (self.kernel.terms[term].expr.clone(), self.kernel.terms[term].dtype)
        else {
            unreachable!("`term` is the kernel's Reduce term")
        };
        let neutral = self.writer.emit_constant(
            dtype,
            reducer.get_neutral_element(dtype),
            Some(self.tiling.vector_width),
        );
        let accumulators = self.emit_reduction_loop(
            self.kernel.parallel_rank,
            vec![neutral; self.list_tile_positions().len()],
            (reducer, operand),
        );
        if !self.tiling.dims.vectorizes_reduction(self.kernel) {
            return accumulators;
        }
        let vectors_per_row = accumulators.len() / self.tiling.row_count;
        accumulators
            .chunks(vectors_per_row)
            .map(|row| self.emit_horizontal_reduction(reducer, row))
            .collect()
    }

    /// Reduces all lanes of `vectors` to a vector with one lane.
    fn emit_horizontal_reduction(
        &mut self,
        reducer: ScalarOp,
        vectors: &[TypedValue],
    ) -> TypedValue {
        let dtype = vectors[0].dtype;
        let kind = match (reducer, dtype.is_float(), dtype.is_unsigned()) {
            (ScalarOp::MaximumNumber, true, _) => "maxnumf",
            (ScalarOp::Maximum, true, _) => "maximumf",
            (ScalarOp::Maximum | ScalarOp::MaximumNumber, false, true) => "maxui",
            (ScalarOp::Maximum | ScalarOp::MaximumNumber, false, false) => "maxsi",
            (ScalarOp::Minimum, true, _) => "minimumf",
            (ScalarOp::Minimum, false, true) => "minui",
            (ScalarOp::Minimum, false, false) => "minsi",
            (ScalarOp::Multiply, ..) => "mul",
            _ => "add",
        };
        let flags = if dtype.is_float() { " fastmath<reassoc, nsz>" } else { "" };
        let scalar_type = format_dtype(dtype);
        let combined = vectors[1..].iter().fold(vectors[0].clone(), |combined, vector| {
            self.writer.emit_scalar_op(reducer, &[combined, vector.clone()], dtype)
        });
        let scalar = self.writer.emit_pure_op(format!(
            "vector.reduction <{kind}>, {}{flags} : {} into {scalar_type}",
            combined.name,
            combined.format_type()
        ));
        let op = format!("vector.broadcast {scalar} : {scalar_type} to vector<1x{scalar_type}>");
        self.writer.emit_typed_op(op, dtype, Some(1))
    }

    /// Emits the loop over `dim` and the loops inside it, followed by the unrolled remainder iterations.
    /// `reduction` is the reducer and the term that it reduces.
    fn emit_reduction_loop(
        &mut self,
        dim: usize,
        accumulators: Vec<TypedValue>,
        reduction: (ScalarOp, usize),
    ) -> Vec<TypedValue> {
        let (extent, is_innermost) =
            (self.kernel.extents[dim], dim + 1 == self.kernel.extents.len());
        let step = if is_innermost && dim != self.tiling.dims.lane_dim {
            self.schedule.unroll.min(extent)
        } else {
            self.tiling.get_tile_size(dim)
        };
        let main_extent = extent - extent % step;
        let ([zero, end, stride], induction_variable) = (
            [0, main_extent, step].map(|value| self.writer.emit_index_constant(value as i64)),
            self.writer.create_name(),
        );
        let with_names = |names: Vec<String>| -> Vec<TypedValue> {
            names.into_iter().map(|name| TypedValue { name, ..accumulators[0].clone() }).collect()
        };
        let (arguments, types) = (
            with_names(self.writer.create_names(accumulators.len())),
            join_with_commas(accumulators.iter().map(TypedValue::format_type)),
        );
        let iter_args = join_with_commas(
            arguments
                .iter()
                .zip(&accumulators)
                .map(|(argument, initial)| format!("{} = {}", argument.name, initial.name)),
        );
        let results = with_names(self.writer.open_region_with_results(
            accumulators.len(),
            format!(
                "scf.for {induction_variable} = {zero} to {end} step {stride} iter_args({iter_args}) -> ({types})"
            ),
        ));
        self.loop_indices[dim] = Some(induction_variable);
        let next_values = if is_innermost {
            self.emit_prefetch(step);
            self.emit_accumulation(arguments, 0, step, reduction)
        } else {
            self.emit_reduction_loop(dim + 1, arguments, reduction)
        };
        self.writer.emit_op(format!(
            "scf.yield {} : {types}",
            join_with_commas(next_values.iter().map(|accumulator| &accumulator.name))
        ));
        self.writer.close_region("");
        self.loop_indices[dim] = None;
        if main_extent < extent {
            self.emit_accumulation(results, main_extent, extent - main_extent, reduction)
        } else {
            results
        }
    }

    /// Accumulates `iteration_count` iterations of the innermost loop, starting at its current index plus
    /// `first_iteration`. The iterations are vectorized if that loop is the lane dim, and otherwise unrolled.
    fn emit_accumulation(
        &mut self,
        mut accumulators: Vec<TypedValue>,
        first_iteration: usize,
        iteration_count: usize,
        (reducer, operand): (ScalarOp, usize),
    ) -> Vec<TypedValue> {
        let (positions, mut updates) = (self.list_tile_positions(), Vec::new());
        if self.tiling.dims.vectorizes_reduction(self.kernel) {
            let (vectors_per_row, mut next_lane) = (positions.len() / self.tiling.row_count, 0);
            while next_lane < iteration_count {
                let (column, width) = (
                    next_lane / self.tiling.vector_width,
                    self.tiling.vector_width.min(1 << (iteration_count - next_lane).ilog2()),
                );
                let create_update = |row| {
                    (
                        row * vectors_per_row + column,
                        TilePosition {
                            row,
                            lane: next_lane,
                            unroll_offset: first_iteration,
                            width,
                        },
                    )
                };
                updates.extend((0..self.tiling.row_count).map(create_update));
                next_lane += width;
            }
        } else {
            updates.extend((first_iteration..first_iteration + iteration_count).flat_map(
                |unroll_offset| {
                    positions
                        .iter()
                        .map(move |&position| TilePosition { unroll_offset, ..position })
                        .enumerate()
                },
            ));
        }
        for (index, position) in updates {
            let (accumulator, mut value) = (
                accumulators[index].clone(),
                self.emit_terms(true, position, None)
                    .swap_remove(operand)
                    .expect("the reduced term is inside the reduction"),
            );
            if value.lanes != accumulator.lanes {
                // A narrower remainder vector is padded with the neutral element.
                let neutral = self.writer.emit_constant(
                    accumulator.dtype,
                    reducer.get_neutral_element(accumulator.dtype),
                    accumulator.lanes,
                );
                let attributes = format!(
                    "{{offsets = [0], strides = [1]}} : {} into {}",
                    value.format_type(),
                    accumulator.format_type()
                );
                value = self.writer.emit_typed_op(
                    format!(
                        "vector.insert_strided_slice {}, {} {attributes}",
                        value.name, neutral.name
                    ),
                    accumulator.dtype,
                    accumulator.lanes,
                );
            }
            accumulators[index] =
                self.writer.emit_scalar_op(reducer, &[accumulator, value.clone()], value.dtype);
        }
        accumulators
    }

    /// Prefetches the next panel of weights. The tiles that share the current panel each prefetch an
    /// equal part of it.
    fn emit_prefetch(&mut self, iteration_count: usize) {
        let (kernel, lane_count) = (self.kernel, self.tiling.lane_count);
        let Some(load) = kernel.reduction_loads().find(|load| {
            load.panel_stride.is_some() && self.schedule.prefetch && self.schedule.by_panels
        }) else {
            return;
        };
        let (panel_stride, tile_count) =
            (load.panel_stride.unwrap_or(0), self.count_tiles(self.find_panel_sharing_dims()));
        let mut index = self.writer.emit_index_constant(0);
        for dim in kernel.parallel_rank..kernel.extents.len() {
            index = self.emit_multiply_add(
                &index,
                &self.loop_indices[dim].clone().expect("the loop is open"),
                load.access.strides[dim],
            );
        }
        index = self.emit_multiply_add(&index, &self.index_in_panel.clone(), panel_stride);
        // Divides by `tile_count`, as a fixed-point multiplication.
        index = self.writer.emit_index_op_imm("muli", &index, (1i64 << 16) / tile_count as i64 + 1);
        index = self.writer.emit_index_op_imm("shrui", &index, 16);
        index = self.emit_multiply_add(&index, &self.panel_index.clone(), panel_stride);
        for dim in 0..self.find_panel_sharing_dims().start {
            index = self.emit_multiply_add(
                &index,
                &self.loop_indices[dim].clone().expect("the tile loop is open"),
                load.access.strides[dim],
            );
        }
        let elements_per_line = CACHE_LINE_BYTES / self.buffers.ty(load.buffer).dtype.byte_size();
        for offset in
            (0..(iteration_count * lane_count).div_ceil(tile_count)).step_by(elements_per_line)
        {
            let line_index =
                self.writer.emit_index_op_imm("addi", &index, panel_stride + offset as i64);
            self.writer.emit_op(format!(
                "memref.prefetch {}, read, locality<2>, data : {}",
                self.format_subscript(load, &line_index),
                self.format_operand_type(load)
            ));
        }
    }
}
