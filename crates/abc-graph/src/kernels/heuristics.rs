//! Selects a kernel's default schedule from an analytical cost model, without timing it.

use super::Schedule;
use super::buffers::BufferTable;
use super::kernel::{Kernel, Operand};
use super::tiling::TileDims;
use crate::CpuTarget;

/// A kernel with fewer scalar operations than this takes less time than a barrier.
const MIN_PARALLEL_OP_COUNT: usize = 1 << 15;
/// An operand of up to this many elements stays in one core's L2 cache.
const L2_CACHE_ELEMENT_COUNT: usize = 1 << 16;
/// The number of independent accumulators needed to hide the latency of two FMA units.
const MIN_ACCUMULATOR_COUNT: f64 = 8.0;

pub fn select_default_schedule(
    kernel: &Kernel,
    buffers: &BufferTable,
    target: &CpuTarget,
) -> Schedule {
    let dims = TileDims::select(kernel, buffers);
    let (rows, vectors) = rank_tile_sizes(kernel, dims, target)[0];
    let by_panels = prefers_panel_order(kernel, dims, buffers);
    let innermost_extent = kernel.extents[kernel.extents.len() - 1];
    let op_count = kernel.count_iterations().saturating_mul(kernel.terms.len());
    Schedule {
        rows,
        vectors,
        unroll: if innermost_extent <= Schedule::MAX_UNROLL { innermost_extent } else { 1 },
        by_panels,
        prefetch: by_panels,
        threads: op_count >= MIN_PARALLEL_OP_COUNT,
        fuse: true,
        recipe: None,
    }
}

/// The (rows, vectors) tile sizes that fit in the vector registers, by increasing estimated cost.
pub fn rank_tile_sizes(kernel: &Kernel, dims: TileDims, target: &CpuTarget) -> Vec<(usize, usize)> {
    let (row_extent, lane_extent) = dims.get_extents(kernel);
    let vector_extent = lane_extent.div_ceil(target.vector_width);
    let mut sizes: Vec<_> = list_minimal_sizes(row_extent, Schedule::MAX_ROWS)
        .flat_map(|rows| {
            list_minimal_sizes(vector_extent, Schedule::MAX_VECTORS)
                .map(move |vectors| (rows, vectors))
        })
        .collect();
    sizes.retain(|&(rows, vectors)| {
        let operand_register_count = if rows > 1 { vectors } else { 1 };
        rows * vectors + operand_register_count < target.register_count
    });
    let estimate_cost = |&(rows, vectors): &(usize, usize)| {
        let tile_count = row_extent.div_ceil(rows) * vector_extent.div_ceil(vectors);
        tile_count as f64 * estimate_tile_cost(kernel, dims, rows, vectors)
    };
    sizes.sort_by(|a, b| estimate_cost(a).total_cmp(&estimate_cost(b)));
    sizes
}

/// The sizes up to `max_size` for which no smaller size covers `extent` with as few tiles.
fn list_minimal_sizes(extent: usize, max_size: usize) -> impl Iterator<Item = usize> {
    (1..=extent.min(max_size)).filter(move |&size| size == extent.div_ceil(extent.div_ceil(size)))
}

/// The cost of one tile, in units of one vector multiply-add.
fn estimate_tile_cost(kernel: &Kernel, dims: TileDims, rows: usize, vectors: usize) -> f64 {
    let count_loads = |load: &Operand| {
        let varies_along = |dim: usize| load.access.strides[dim] != 0;
        let row_count = if dims.row_dim.is_some_and(varies_along) { rows } else { 1 };
        row_count * if varies_along(dims.lane_dim) { vectors } else { 1 }
    };
    let accumulator_count = (rows * vectors) as f64;
    let load_count = kernel.reduction_loads().map(count_loads).sum::<usize>() as f64;
    let iteration_cost = if load_count > 0.0 {
        accumulator_count.max(MIN_ACCUMULATOR_COUNT) + 0.3 * load_count + 1.0
    } else {
        0.0
    };
    let epilogue_term_count = kernel.terms.iter().filter(|term| !term.is_in_reduction).count();
    // The quadratic term penalizes code size and compile time.
    let fixed_cost = 16.0
        + accumulator_count * epilogue_term_count as f64 * (1.0 + accumulator_count / 128.0)
        + 0.5 * rows as f64;
    let reduction_length = kernel.count_iterations()
        / kernel.extents[..kernel.parallel_rank].iter().product::<usize>();
    reduction_length as f64 * iteration_cost + fixed_cost
}

/// Panel order streams the weights through the cache only once, and rereads the activations. That
/// is profitable if the weights do not fit in the cache and are not much smaller than the activations.
fn prefers_panel_order(kernel: &Kernel, dims: TileDims, buffers: &BufferTable) -> bool {
    let get_largest_invariant_size = |dim: usize| {
        let invariant_loads = kernel.reduction_loads().filter(|load| load.access.strides[dim] == 0);
        invariant_loads.map(|load| buffers.ty(load.buffer).element_count()).max().unwrap_or(0)
    };
    let weight_count = dims.row_dim.map_or(0, get_largest_invariant_size);
    let activation_count = get_largest_invariant_size(dims.lane_dim);
    let has_constant_weights = kernel.reduction_loads().any(|load| {
        load.access.strides[dims.lane_dim] != 0 && buffers.get_constant(load.buffer).is_some()
    });
    has_constant_weights
        && weight_count > L2_CACHE_ELEMENT_COUNT
        && weight_count > activation_count / 2
}
