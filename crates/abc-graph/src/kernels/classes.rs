//! Groups kernels into classes, which are the units that the tuner schedules.

use std::collections::HashMap;

use super::Schedule;
use super::buffers::BufferTable;
use super::heuristics::{rank_tile_sizes, select_default_schedule};
use super::kernel::{Instruction, Kernel};
use super::tiling::TileDims;
use crate::CpuTarget;

/// Kernels that differ only in their buffers. They share one schedule.
pub struct KernelClass {
    /// The key in a graph plan: the first kernel's node name and loop extents, as in `dense 8x64x32`.
    /// If several classes have the same name and extents, the second gets the suffix `'`, the third `''`,
    /// and so on.
    pub label: String,
    pub default_schedule: Schedule,
    /// The feasible (rows, vectors) tile sizes, by increasing estimated cost.
    pub tile_sizes: Vec<(usize, usize)>,
    pub has_reduction: bool,
    pub has_epilogue: bool,
}

impl KernelClass {
    fn new(
        label: String,
        kernel: &Kernel,
        buffers: &BufferTable,
        target: &CpuTarget,
    ) -> KernelClass {
        let reduction = kernel.find_reduction();
        KernelClass {
            label,
            default_schedule: select_default_schedule(kernel, buffers, target),
            tile_sizes: rank_tile_sizes(kernel, TileDims::select(kernel, buffers), target),
            has_reduction: reduction.is_some(),
            has_epilogue: reduction.is_some_and(|term| term != kernel.root),
        }
    }
}

/// Returns the classes, and each instruction's class index. A control flow instruction gets index 0.
pub fn classify_kernels(
    instructions: &[Instruction],
    buffers: &BufferTable,
    target: &CpuTarget,
) -> (Vec<KernelClass>, Vec<usize>) {
    let (mut classes, mut indices_by_key) = (Vec::new(), HashMap::new());
    let mut label_counts: HashMap<String, usize> = HashMap::new();
    let classify = |instruction: &Instruction| {
        let Instruction::Call(kernel) = instruction else { return 0 };
        *indices_by_key.entry(kernel.compute_structural_key(buffers)).or_insert_with(|| {
            let extents: Vec<String> = kernel.extents.iter().map(usize::to_string).collect();
            let label = format!("{} {}", kernel.name, extents.join("x"));
            let label_count = label_counts.entry(label.clone()).or_default();
            classes.push(KernelClass::new(
                label + &"'".repeat(*label_count),
                kernel,
                buffers,
                target,
            ));
            *label_count += 1;
            classes.len() - 1
        })
    };
    let class_indices = instructions.iter().map(classify).collect();
    (classes, class_indices)
}
