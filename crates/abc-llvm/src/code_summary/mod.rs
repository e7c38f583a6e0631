//! Summarizes a function's machine code, so that two recipes can be compared without running them.
//!
//! LLVM's block frequencies cannot do that: they give a vector loop, its remainder and its fallback
//! the same trip count. So each loop's cost is divided by the source iterations that it executes at
//! once, and multiplied by the frequency of its *source loop*, which is the same for every recipe.
//!
//! | when | module | result |
//! |---|---|---|
//! | before the first action | `source_loops` | each loop's frequency; instructions are tagged |
//! | after the last IR pass | `loop_versions` | each loop's source loop, and its replication |
//! | after block placement | `loop_cost` | the cost of one iteration of each loop |

mod loop_cost;
mod loop_versions;
mod source_loops;

use abc_plan::CodeMetric::{self, *};
use abc_plan::CodeSummary;

use self::loop_cost::{LoopCost, MachineLoop, Metrics, find_machine_loops};
use self::loop_versions::{LoopVersion, find_loop_versions};
use self::source_loops::SourceLoops;
use crate::analysis::{Analyses, PassContext};
use crate::ir::Function;
use crate::machine::{MachineBlock, MachineFunction, SchedulingModel};

/// Its model is that of Sandy Bridge, which LLVM also uses for a generic target.
const FALLBACK_CPU: &str = "x86-64";
/// Metrics are relative to this many source instructions.
const SOURCE_INSTRUCTION_UNIT: f64 = 1000.0;

#[derive(Default)]
pub struct CodeSummarizer {
    source: SourceLoops,
    versions: Vec<LoopVersion>,
}

impl CodeSummarizer {
    pub fn record_source_loops(&mut self, context: PassContext, function: Function) {
        self.source = SourceLoops::new(&Analyses::new(context, function));
    }

    pub fn record_loop_versions(&mut self, context: PassContext, function: Function) {
        self.versions = find_loop_versions(&Analyses::new(context, function), &self.source);
    }

    /// Returns a hash of the code, and a summary for each CPU. The sizes in bytes are left 0.
    pub fn summarize(
        &self,
        function: MachineFunction,
        cpu_names: &[String],
    ) -> (u32, Vec<CodeSummary>) {
        let blocks = function.list_blocks();
        let loops = find_machine_loops(&blocks);
        let summarize_for_cpu = |name: &String| {
            let model = (function.create_scheduling_model(name))
                .or_else(|| function.create_scheduling_model(FALLBACK_CPU));
            self.summarize_loops(&loops, &model.expect("LLVM has a generic scheduling model"))
        };
        (compute_hash(&blocks), cpu_names.iter().map(summarize_for_cpu).collect())
    }

    fn summarize_loops(&self, loops: &[MachineLoop], model: &SchedulingModel) -> CodeSummary {
        let mut costs_by_source: Vec<Vec<LoopCost>> = vec![Vec::new(); self.source.loops.len()];
        for machine_loop in loops {
            let version = &self.versions[machine_loop.version_index];
            if let Some(source_index) = version.source_index {
                costs_by_source[source_index].push(LoopCost::new(machine_loop, version, model));
            }
        }
        let mut totals = Metrics::default();
        for (source_loop, costs) in self.source.loops.iter().zip(&costs_by_source) {
            // A loop that was fully unrolled or deleted has no version.
            if !costs.is_empty() {
                add_source_loop(&mut totals, source_loop, costs);
            }
        }
        let mut summary = CodeSummary::default();
        for &metric in CodeMetric::ALL {
            summary[metric] = (SOURCE_INSTRUCTION_UNIT * totals[metric]).round() as u32;
        }
        summary
    }
}

/// Adds the cost of a source loop, from the `costs` of its versions. With many iterations the most
/// replicated version runs, and with few the least replicated. Among equals, the fastest counts.
fn add_source_loop(totals: &mut Metrics, source: &source_loops::SourceLoop, costs: &[LoopCost]) {
    let select_version = |sign: f64| {
        let get_key = |cost: &LoopCost| (sign * cost.replication, cost.metrics[Cycles]);
        let selected = costs.iter().reduce(|a, b| if get_key(b) < get_key(a) { b } else { a });
        selected.expect("the loop has a version")
    };
    let (long, short) = (select_version(-1.0), select_version(1.0));
    let slowest_cycles = costs.iter().map(|cost| cost.metrics[Cycles]).fold(0.0, f64::max);
    for &metric in CodeMetric::ALL {
        totals[metric] += source.long_frequency * long.metrics[metric];
    }
    totals[SlowestVersionCycles] += source.long_frequency * slowest_cycles;
    totals[ShortLoopCycles] += source.short_frequency * short.metrics[Cycles];
    totals[ShortLoopInstructions] += source.short_frequency * short.metrics[Instructions];
    let weight = source.long_frequency * source.instruction_count;
    totals[Replication] += weight * long.replication;
    totals[VersionCount] += weight * costs.len() as f64;
    totals[LoopBodySize] += weight * long.body_size as f64 / SOURCE_INSTRUCTION_UNIT;
}

fn compute_hash(blocks: &[MachineBlock]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for block in blocks {
        hasher.update(&block.info.alignment.to_le_bytes());
        for instruction in &block.instructions {
            hasher.update(instruction.name.bytes());
            for register in instruction.definitions.iter().chain(&instruction.uses) {
                hasher.update(&register.to_le_bytes());
            }
        }
    }
    hasher.finalize()
}
