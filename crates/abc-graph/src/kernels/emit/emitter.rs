//! The state of the kernel emitter, and its queries about the tiling.

use std::ops::Range;

use crate::kernels::Schedule;
use crate::kernels::buffers::{BufferId, BufferTable};
use crate::kernels::kernel::{Kernel, Operand};
use crate::kernels::tiling::Tiling;
use crate::mlir::{FunctionWriter, format_dtype, join_with_commas};
use crate::{DType, TensorType};

/// The caller replaces this with the function's symbol, which is a hash of the function's text.
pub const SYMBOL_PLACEHOLDER: &str = "@unnamed";

/// A bool is an `i1` in registers and a byte in memory.
pub fn get_storage_dtype(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::Uint8 } else { dtype }
}

/// Kernels see every buffer as a one-dimensional memref.
pub fn format_memref_type(ty: &TensorType) -> String {
    format!("memref<{}x{}>", ty.element_count(), format_dtype(get_storage_dtype(ty.dtype)))
}

/// The position of one vector, relative to the current tile and the current reduction iteration.
#[derive(Clone, Copy)]
pub struct TilePosition {
    pub row: usize,
    /// The vector's first lane.
    pub lane: usize,
    /// Added to the index of the innermost reduction loop.
    pub unroll_offset: usize,
    pub width: usize,
}

/// The `String` fields hold the names of SSA values.
pub struct KernelEmitter<'a> {
    pub kernel: &'a Kernel,
    pub buffers: &'a BufferTable,
    pub tiling: &'a Tiling,
    pub schedule: &'a Schedule,
    pub parameters: Vec<BufferId>,
    pub writer: FunctionWriter,
    /// For a parallel dim, the tile's first index. For an open reduction loop, its induction variable.
    pub loop_indices: Vec<Option<String>>,
    /// The tile's index along the lane dim.
    pub panel_index: String,
    /// The tile's index among the tiles that read the same panel.
    pub index_in_panel: String,
}

impl<'a> KernelEmitter<'a> {
    pub fn new(
        kernel: &'a Kernel,
        buffers: &'a BufferTable,
        tiling: &'a Tiling,
        schedule: &'a Schedule,
        attributes: &str,
    ) -> KernelEmitter<'a> {
        let parameters = kernel.list_buffers();
        let declarations =
            join_with_commas(parameters.iter().enumerate().map(|(index, &buffer)| {
                format!(
                    "%buffer{index}: {} {{llvm.noalias}}",
                    format_memref_type(buffers.ty(buffer))
                )
            }));
        let writer = FunctionWriter::new(format!(
            "func.func {SYMBOL_PLACEHOLDER}({declarations}, %thread: index, %threads: index) {attributes}"
        ));
        KernelEmitter {
            kernel,
            buffers,
            tiling,
            schedule,
            parameters,
            writer,
            loop_indices: vec![None; kernel.extents.len()],
            panel_index: String::new(),
            index_in_panel: String::new(),
        }
    }

    pub fn count_tiles(&self, dims: Range<usize>) -> usize {
        dims.map(|dim| self.tiling.count_tiles(self.kernel, dim)).product()
    }

    /// The parallel dims just outside the lane dim along which all tiles read the same panel.
    pub fn find_panel_sharing_dims(&self) -> Range<usize> {
        let last_dim = self.kernel.parallel_rank - 1;
        let row_dim = self.tiling.dims.row_dim.unwrap_or(0);
        let shared_load = self
            .kernel
            .reduction_loads()
            .find(|load| load.access.strides[last_dim] != 0 && load.access.strides[row_dim] == 0);
        let last_varying_dim = shared_load.and_then(|load| {
            load.access.strides[..last_dim].iter().rposition(|&stride| stride != 0)
        });
        last_varying_dim.map_or(0, |dim| dim + 1)..last_dim
    }

    /// The tile's vectors, in row-major order.
    pub fn list_tile_positions(&self) -> Vec<TilePosition> {
        let width = self.tiling.vector_width;
        let list_row = |row| {
            self.tiling.iter_vector_starts().map(move |lane| TilePosition {
                row,
                lane,
                unroll_offset: 0,
                width,
            })
        };
        (0..self.tiling.row_count).flat_map(list_row).collect()
    }

    pub fn format_operand_type(&self, operand: &Operand) -> String {
        format_memref_type(self.buffers.ty(operand.buffer))
    }

    pub fn format_subscript(&self, operand: &Operand, index: &str) -> String {
        let parameter = self
            .parameters
            .iter()
            .position(|&buffer| buffer == operand.buffer)
            .expect("every buffer of the kernel is a parameter");
        format!("%buffer{parameter}[{index}]")
    }

    /// `base + index * stride`.
    pub fn emit_multiply_add(&mut self, base: &str, index: &str, stride: i64) -> String {
        let product = self.writer.emit_index_op_imm("muli", index, stride);
        self.writer.emit_index_op("addi", base, &product)
    }
}
