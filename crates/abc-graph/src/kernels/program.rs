//! The kernel pipeline: from a graph to kernels, and from kernels and schedules to MLIR.

use std::collections::BTreeMap;

use abc_plan::Recipe;
use sha2::{Digest, Sha256};

use super::Schedule;
use super::buffers::BufferTable;
use super::classes::{KernelClass, classify_kernels};
use super::driver::{EmittedDriver, Instrumentation, ScheduledInstruction, emit_driver};
use super::emit::{SYMBOL_PLACEHOLDER, emit_kernel};
use super::fusion::fuse_graph;
use super::heuristics::select_default_schedule;
use super::kernel::{Instruction, Kernel};
use super::packing::pack_operands;
use super::tiling::{TileDims, Tiling};
use super::winograd::rewrite_convolutions;
use crate::mlir::format_location;
use crate::{CpuTarget, Graph};

/// A graph's fused kernels, before they are scheduled.
pub struct KernelProgram<'a> {
    pub graph: &'a Graph,
    target: &'a CpuTarget,
    instructions: Vec<Instruction>,
    /// For each instruction, an index into `classes`.
    class_indices: Vec<usize>,
    buffers: BufferTable,
    pub classes: Vec<KernelClass>,
}

/// The MLIR of a scheduled program.
pub struct ProgramSource {
    /// The kernels by symbol. A symbol is a hash of the text and the recipe, so equal kernels compile once.
    pub kernels: BTreeMap<String, KernelSource>,
    pub driver: EmittedDriver,
    /// Whether any kernel uses more than one thread.
    pub is_threaded: bool,
    pub instrumentation: Instrumentation,
}

pub struct KernelSource {
    pub text: String,
    pub recipe: Option<Recipe>,
}

struct ScheduledKernel {
    kernel: Kernel,
    tiling: Tiling,
    schedule: Schedule,
}

impl<'a> KernelProgram<'a> {
    pub fn new(graph: &'a Graph, target: &'a CpuTarget) -> KernelProgram<'a> {
        let (instructions, mut buffers) = fuse_graph(graph);
        let instructions = rewrite_convolutions(instructions, &mut buffers);
        let (classes, class_indices) = classify_kernels(&instructions, &buffers, target);
        tracing::info!(
            instructions = instructions.len(),
            classes = classes.len(),
            "fused the graph"
        );
        KernelProgram { graph, target, instructions, class_indices, buffers, classes }
    }

    pub fn get_default_schedules(&self) -> Vec<Schedule> {
        self.classes.iter().map(|class| class.default_schedule.clone()).collect()
    }

    /// `schedules` has one schedule for each class.
    pub fn emit_source(
        &self,
        schedules: &[Schedule],
        instrumentation: Instrumentation,
    ) -> ProgramSource {
        let mut buffers = self.buffers.clone();
        let (mut kernels, mut instructions) = (BTreeMap::new(), Vec::new());
        for (instruction, &class_index) in self.instructions.iter().zip(&self.class_indices) {
            let Instruction::Call(kernel) = instruction else {
                instructions.push(ScheduledInstruction {
                    instruction: instruction.clone(),
                    symbol: String::new(),
                    is_threaded: false,
                    class_index,
                });
                continue;
            };
            for scheduled in self.apply_schedule(kernel, &schedules[class_index], &mut buffers) {
                let (symbol, source) = self.emit_function(&scheduled, &buffers, class_index);
                kernels.entry(symbol.clone()).or_insert(source);
                instructions.push(ScheduledInstruction {
                    instruction: Instruction::Call(scheduled.kernel.into()),
                    symbol,
                    is_threaded: scheduled.schedule.threads,
                    class_index,
                });
            }
        }
        ProgramSource {
            kernels,
            driver: emit_driver(self.graph, &instructions, &buffers, instrumentation),
            is_threaded: instructions.iter().any(|instruction| instruction.is_threaded),
            instrumentation,
        }
    }

    /// Returns, in program order, the kernels that pack operands at run time, the main kernel, and
    /// its epilogue if that is not fused. Only the main kernel gets `schedule`.
    fn apply_schedule(
        &self,
        kernel: &Kernel,
        schedule: &Schedule,
        buffers: &mut BufferTable,
    ) -> Vec<ScheduledKernel> {
        let (kernel, epilogue) =
            match (!schedule.fuse).then(|| kernel.split_epilogue(buffers)).flatten() {
                Some([reduction, epilogue]) => (reduction, Some(epilogue)),
                None => (kernel.clone(), None),
            };
        let mut main = self.tile_kernel(kernel, schedule.clone(), buffers);
        let packing_kernels = pack_operands(&mut main.kernel, &main.tiling, buffers);
        let apply_default_schedule = |kernel: Kernel| {
            let schedule = select_default_schedule(&kernel, buffers, self.target);
            self.tile_kernel(kernel, schedule, buffers)
        };
        packing_kernels
            .into_iter()
            .map(apply_default_schedule)
            .chain([main])
            .chain(epilogue.map(apply_default_schedule))
            .collect()
    }

    fn tile_kernel(
        &self,
        kernel: Kernel,
        schedule: Schedule,
        buffers: &BufferTable,
    ) -> ScheduledKernel {
        let tiling =
            Tiling::new(&kernel, TileDims::select(&kernel, buffers), &schedule, self.target);
        ScheduledKernel { kernel, tiling, schedule }
    }

    /// Returns the function's symbol and its source.
    fn emit_function(
        &self,
        ScheduledKernel { kernel, tiling, schedule }: &ScheduledKernel,
        buffers: &BufferTable,
        class_index: usize,
    ) -> (String, KernelSource) {
        let attributes = format!(
            "attributes {{no_inline, passthrough = [\"nounwind\", [\"target-cpu\", \"{}\"]]}}",
            self.target.cpu
        );
        let text = emit_kernel(kernel, buffers, tiling, schedule, &attributes);
        let digest =
            Sha256::new().chain_update(&text).chain_update(format!("{:?}", schedule.recipe));
        let symbol = format!("abc_{}", hex::encode(&digest.finalize()[..8]));
        let text = format!(
            "{}{}\n",
            text.replacen(SYMBOL_PLACEHOLDER, &format!("@{symbol}"), 1).trim_end(),
            format_location(&self.classes[class_index].label)
        );
        (symbol, KernelSource { text, recipe: schedule.recipe.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Expr, MathOp};
    use crate::kernels::buffers::Storage;
    use crate::test_support::{add_dense_layer, build_graph, create_avx2_target};

    fn count_calls(
        graph: &Graph,
        edit_schedule: impl Fn(&mut Schedule),
        callee_prefix: &str,
    ) -> usize {
        let target = create_avx2_target();
        let program = KernelProgram::new(graph, &target);
        let mut schedules = program.get_default_schedules();
        schedules.iter_mut().for_each(edit_schedule);
        let driver = program.emit_source(&schedules, Instrumentation::Off).driver;
        driver.text.matches(&format!("func.call @{callee_prefix}")).count()
    }

    fn add_three_layers(x: Expr) -> Expr {
        (0..3).fold(x, |x, _| add_dense_layer(x, 32))
    }

    #[test]
    fn epilogue_is_fused_unless_the_schedule_splits_it() {
        let graph = build_graph(&[4, 32], add_three_layers);
        assert_eq!(count_calls(&graph, |_| {}, "abc_"), 3);
        assert_eq!(count_calls(&graph, |schedule| schedule.fuse = false, "abc_"), 6);
    }

    #[test]
    fn producer_is_not_fused_if_it_would_be_recomputed() {
        let graph = build_graph(&[4, 32], |x| add_dense_layer(x.apply_math(MathOp::Exp), 32));
        assert_eq!(count_calls(&graph, |_| {}, "abc_"), 2);
        let graph = build_graph(&[32, 4], |x| add_dense_layer(x.transpose(&[1, 0]).unwrap(), 32));
        assert_eq!(count_calls(&graph, |_| {}, "abc_"), 1);
    }

    #[test]
    fn barriers_separate_dependent_kernels_only_if_they_are_threaded() {
        let graph = build_graph(&[4, 32], add_three_layers);
        assert_eq!(count_calls(&graph, |schedule| schedule.threads = false, "abc_barrier"), 0);
        assert_eq!(count_calls(&graph, |schedule| schedule.threads = true, "abc_barrier"), 2);
    }

    #[test]
    fn equal_kernels_share_a_class_and_equal_labels_are_disambiguated() {
        let graph = build_graph(&[4, 32], |x| add_three_layers(x) + 1.0);
        let target = create_avx2_target();
        let program = KernelProgram::new(&graph, &target);
        let labels: Vec<&str> = program.classes.iter().map(|class| class.label.as_str()).collect();
        assert_eq!(labels, ["op 4x32x32", "op 4x32x32'"]);
        assert_eq!(program.class_indices, [0, 0, 1]);
    }

    #[test]
    fn every_tile_size_fits_in_the_registers() {
        let (graph, target) =
            (build_graph(&[96, 64], |x| add_dense_layer(x, 128)), create_avx2_target());
        let class = &KernelProgram::new(&graph, &target).classes[0];
        assert!(
            class.tile_sizes.iter().all(|(rows, vectors)| rows * vectors < target.register_count)
        );
        assert!(
            class.default_schedule.rows * class.default_schedule.vectors >= 8,
            "{:?}",
            class.default_schedule
        );
    }

    #[test]
    fn weights_are_packed_into_panels_and_the_last_panel_overlaps() {
        let (graph, target) =
            (build_graph(&[4, 2], |x| add_dense_layer(x, 12)), create_avx2_target());
        let program = KernelProgram::new(&graph, &target);
        let Instruction::Call(kernel) = &program.instructions[0] else {
            panic!("expected a kernel")
        };
        let schedule = Schedule { vectors: 1, ..program.classes[0].default_schedule.clone() };
        let mut buffers = program.buffers.clone();
        let scheduled = program.apply_schedule(kernel, &schedule, &mut buffers);
        let weights = scheduled[0]
            .kernel
            .reduction_loads()
            .find(|load| load.panel_stride == Some(16))
            .unwrap();
        let Storage::Constant(packed) = buffers.storage(weights.buffer) else {
            panic!("expected a constant")
        };
        let expected = [0..8, 12..20, 4..12, 16..24].into_iter().flatten();
        assert_eq!(
            packed.values().map(|value| value.to_i64()).collect::<Vec<_>>(),
            Vec::from_iter(expected)
        );
    }
}
