//! Register tiling: selects the loops that a tile spans, and the tile's size.

use super::Schedule;
use super::buffers::BufferTable;
use super::kernel::{Kernel, Operand};
use crate::CpuTarget;

/// Packing an operand at run time is profitable if each element is read at least this many times.
const MIN_REUSE_FOR_PACKING: usize = 4;
/// A shorter loop fills too few lanes to be vectorized.
const MIN_VECTORIZED_EXTENT: usize = 4;

/// The loops that a kernel's tiles span.
#[derive(Clone, Copy)]
pub struct TileDims {
    /// The vectorized loop: the innermost parallel loop, or the innermost reduction loop.
    pub lane_dim: usize,
    /// The loop that is unrolled across the tile's rows.
    pub row_dim: Option<usize>,
}

pub struct Tiling {
    pub dims: TileDims,
    pub lane_count: usize,
    pub row_count: usize,
    /// The lanes in one vector. It is a power of two, because LLVM scalarizes other widths in loops.
    pub vector_width: usize,
}

impl Operand {
    /// Whether vectorizing `dim` needs a gather or a scatter for this operand.
    pub fn is_strided_along(&self, dim: usize) -> bool {
        !(0..=1).contains(&self.access.strides[dim])
    }

    pub fn is_reused_in(&self, kernel: &Kernel) -> bool {
        kernel.count_iterations() / self.access.compute_footprint(&kernel.extents)
            >= MIN_REUSE_FOR_PACKING
    }
}

impl TileDims {
    pub fn select(kernel: &Kernel, buffers: &BufferTable) -> TileDims {
        let (last_parallel_dim, innermost_dim) =
            (kernel.parallel_rank - 1, kernel.extents.len() - 1);
        let needs_gather = |load: &Operand| {
            load.is_strided_along(last_parallel_dim)
                && !load.is_reused_in(kernel)
                && buffers.get_constant(load.buffer).is_none()
        };
        let can_vectorize_reduction = innermost_dim > last_parallel_dim
            && kernel.extents[innermost_dim] >= 2 * MIN_VECTORIZED_EXTENT
            && !kernel.reduction_loads().any(|load| load.is_strided_along(innermost_dim));
        if can_vectorize_reduction
            && (kernel.extents[last_parallel_dim] < MIN_VECTORIZED_EXTENT
                || kernel.reduction_loads().any(needs_gather))
        {
            return TileDims { lane_dim: innermost_dim, row_dim: Some(last_parallel_dim) };
        }
        // Prefer a row loop along which the rows can share a loaded vector.
        let shares_vectors = |&dim: &usize| {
            kernel.reduction_loads().any(|load| {
                load.access.strides[dim] == 0 && load.access.strides[last_parallel_dim] != 0
            })
        };
        TileDims {
            lane_dim: last_parallel_dim,
            row_dim: (0..last_parallel_dim)
                .rev()
                .find(shares_vectors)
                .or(last_parallel_dim.checked_sub(1)),
        }
    }

    pub fn vectorizes_reduction(self, kernel: &Kernel) -> bool {
        self.lane_dim >= kernel.parallel_rank
    }

    /// The extents of the row loop and of the lane loop.
    pub fn get_extents(self, kernel: &Kernel) -> (usize, usize) {
        (self.row_dim.map_or(1, |dim| kernel.extents[dim]), kernel.extents[self.lane_dim])
    }
}

impl Tiling {
    pub fn new(kernel: &Kernel, dims: TileDims, schedule: &Schedule, target: &CpuTarget) -> Tiling {
        let (row_extent, lane_extent) = dims.get_extents(kernel);
        let vector_width = 1 << lane_extent.min(target.vector_width).ilog2();
        let mut lane_count = lane_extent.min(schedule.vectors * target.vector_width);
        if dims.vectorizes_reduction(kernel) {
            // Overlapping vectors would add some elements twice.
            lane_count -= lane_count % vector_width;
        }
        Tiling { dims, lane_count, row_count: row_extent.min(schedule.rows), vector_width }
    }

    /// The first lane of each vector in a row. The last vector may overlap the previous one.
    pub fn iter_vector_starts(&self) -> impl Iterator<Item = usize> {
        (0..self.lane_count)
            .step_by(self.vector_width)
            .map(|lane| lane.min(self.lane_count - self.vector_width))
    }

    pub fn get_tile_size(&self, dim: usize) -> usize {
        match dim {
            _ if dim == self.dims.lane_dim => self.lane_count,
            _ if Some(dim) == self.dims.row_dim => self.row_count,
            _ => 1,
        }
    }

    /// There is no remainder loop: a partial last tile is shifted back, and recomputes some elements.
    pub fn count_tiles(&self, kernel: &Kernel, dim: usize) -> usize {
        kernel.extents[dim].div_ceil(self.get_tile_size(dim))
    }
}
