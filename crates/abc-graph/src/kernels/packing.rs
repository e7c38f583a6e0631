//! Operand packing: copies a reduction's operands into the order in which its tiles read them.

use super::buffers::{BufferTable, Storage};
use super::kernel::{Kernel, Operand, ScalarExpr, Term};
use super::tiling::Tiling;
use crate::ir::StridedAccess;
use crate::{Tensor, TensorType};

/// Redirects the kernel's loads to packed copies. Constants are packed at compile time. Returns the
/// kernels that pack other operands at run time.
pub fn pack_operands(
    kernel: &mut Kernel,
    tiling: &Tiling,
    buffers: &mut BufferTable,
) -> Vec<Kernel> {
    let (lane_dim, mut packing_kernels) = (tiling.dims.lane_dim, Vec::new());
    if tiling.dims.vectorizes_reduction(kernel) {
        return packing_kernels;
    }
    for index in 0..kernel.terms.len() {
        let Term { expr: ScalarExpr::Load(load, None), is_in_reduction: true, .. } =
            kernel.terms[index].clone()
        else {
            continue;
        };
        let varies_along = |&dim: &usize| load.access.strides[dim] != 0;
        let outer_dims = (0..lane_dim).filter(varies_along);
        let order: Vec<usize> = outer_dims
            .chain([lane_dim])
            .chain((kernel.parallel_rank..kernel.extents.len()).filter(varies_along))
            .collect();
        // A sliding window reads elements more than once, and packing would duplicate them.
        let is_compact = load.access.compute_footprint(&kernel.extents)
            <= buffers.ty(load.buffer).element_count();
        let packed = match buffers.get_constant(load.buffer).cloned() {
            Some(tensor) if varies_along(&lane_dim) && is_compact => {
                pack_constant(&tensor, &load.access, kernel, tiling, &order, buffers)
            }
            _ if load.is_strided_along(lane_dim) && load.is_reused_in(kernel) && is_compact => {
                let order: Vec<usize> =
                    order.into_iter().filter(|&dim| dim != lane_dim).chain([lane_dim]).collect();
                let (packing_kernel, packed) =
                    create_packing_kernel(&load, kernel, &order, buffers);
                packing_kernels.push(packing_kernel);
                packed
            }
            _ => continue,
        };
        kernel.terms[index].expr = ScalarExpr::Load(packed, None);
    }
    packing_kernels
}

/// A kernel that copies `load` to a contiguous buffer with its dims in `order`, and the load of that copy.
fn create_packing_kernel(
    load: &Operand,
    kernel: &Kernel,
    order: &[usize],
    buffers: &mut BufferTable,
) -> (Kernel, Operand) {
    let dtype = buffers.ty(load.buffer).dtype;
    let shape: Vec<usize> = order.iter().map(|&dim| kernel.extents[dim]).collect();
    let contiguous = StridedAccess::contiguous(&shape);
    let copy = buffers.add(TensorType { dtype, shape: shape.clone() }, Storage::Scratch);
    let packed = Operand::new(copy, unpermute_strides(&contiguous, order, kernel));
    let source = Operand::new(load.buffer, permute_strides(&load.access, order));
    let mut packing_kernel =
        Kernel::new(kernel.name.clone(), &shape, Operand::new(copy, contiguous));
    packing_kernel.terms.push(Term {
        expr: ScalarExpr::Load(source, None),
        dtype,
        is_in_reduction: false,
    });
    packing_kernel.canonicalize();
    (packing_kernel, packed)
}

fn permute_strides(access: &StridedAccess, order: &[usize]) -> StridedAccess {
    StridedAccess {
        offset: access.offset,
        strides: order.iter().map(|&dim| access.strides[dim]).collect(),
    }
}

/// The inverse of `permute_strides`. Dims that are not in `order` get stride 0.
fn unpermute_strides(access: &StridedAccess, order: &[usize], kernel: &Kernel) -> StridedAccess {
    let mut strides = vec![0; kernel.extents.len()];
    order.iter().zip(&access.strides).for_each(|(&dim, &stride)| strides[dim] = stride);
    StridedAccess { offset: access.offset, strides }
}

/// Packs `tensor` into panels. A panel holds one tile's lanes for each reduction iteration.
fn pack_constant(
    tensor: &Tensor,
    access: &StridedAccess,
    kernel: &Kernel,
    tiling: &Tiling,
    order: &[usize],
    buffers: &mut BufferTable,
) -> Operand {
    let (lane_dim, width, dtype) = (tiling.dims.lane_dim, tiling.lane_count, tensor.ty().dtype);
    let (size, lane_stride) = (dtype.byte_size(), access.strides[lane_dim]);
    let lane_axis =
        order.iter().position(|&dim| dim == lane_dim).expect("`order` contains the lane dim");
    let mut shape: Vec<usize> = order.iter().map(|&dim| kernel.extents[dim]).collect();
    shape[lane_axis] = tiling.count_tiles(kernel, lane_dim);
    let (outer_access, reduction_access) = (
        permute_strides(access, &order[..lane_axis]),
        permute_strides(access, &order[lane_axis + 1..]),
    );
    let mut bytes = Vec::with_capacity(shape.iter().product::<usize>() * width * size);
    for start in outer_access.iter_offsets(&shape[..lane_axis]) {
        for panel in 0..shape[lane_axis] {
            let first_lane = (panel * width).min(kernel.extents[lane_dim] - width) as i64;
            for offset in (StridedAccess {
                offset: start as i64 + first_lane * lane_stride,
                ..reduction_access.clone()
            })
            .iter_offsets(&shape[lane_axis + 1..])
            {
                let run_length = if lane_stride == 1 { width } else { 1 };
                for lane in (0..width as i64).step_by(run_length) {
                    bytes.extend_from_slice(
                        &tensor.bytes()[(offset as i64 + lane * lane_stride) as usize * size..]
                            [..run_length * size],
                    );
                }
            }
        }
    }
    shape.push(width);
    let mut access = unpermute_strides(&StridedAccess::contiguous(&shape), order, kernel);
    let (panel_stride, ty) =
        (std::mem::replace(&mut access.strides[lane_dim], 1), TensorType { dtype, shape });
    let packed = Tensor::new(ty.clone(), bytes).expect("the loops copy every element");
    Operand {
        buffer: buffers.add(ty, Storage::Constant(packed)),
        access,
        panel_stride: Some(panel_stride),
    }
}
