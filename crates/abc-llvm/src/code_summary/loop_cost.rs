//! The cost of one iteration of each loop of the machine code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, IndexMut};

use abc_plan::CodeMetric::{self, *};

use super::loop_versions::LoopVersion;
use crate::ir::decode_line_tag;
use crate::machine::{MachineBlock, MachineInstruction, SchedulingInfo, SchedulingModel};

/// A block with a lower probability is left out of the dependence chains.
const MIN_CHAIN_BLOCK_PROBABILITY: f64 = 0.5;
/// The chains are followed for this many iterations. The last half gives their steady rate.
const SIMULATED_ITERATION_COUNT: usize = 4;

/// An instruction counts towards a metric if its opcode's name contains one of these.
#[rustfmt::skip]
const OPCODE_CLASSES: &[(CodeMetric, &[&str])] = &[
    (ConditionalMoves, &["CMOV", "SETCC"]),
    (Shuffles, &[
        "SHUF", "PERM", "PCK", "PACK", "PINSR", "PEXTR", "INSERT", "EXTRACT", "ALIGN", "BROADCAST",
        "BLEND", "MOVLH", "MOVHL", "MOVHP", "DI2", "toPQI", "PQIto",
    ]),
    (MaskedAccesses, &["GATHER", "SCATTER", "MASKMOV"]),
    (Divisions, &["DIV", "SQRT"]),
    (WideInstructions, &["Yr", "Ym", "Z256", "PSZr", "PDZr", "DZr", "QZr"]),
];

#[derive(Clone, Default)]
pub struct Metrics([f64; CodeMetric::COUNT]);

/// A loop without its subloops, or the function without its loops.
pub struct MachineLoop<'a> {
    /// The index of the [`LoopVersion`] that it was compiled from.
    pub version_index: usize,
    /// In reverse postorder, each with its executions for each iteration.
    blocks: Vec<(&'a MachineBlock, f64)>,
    has_recurrences: bool,
}

#[derive(Clone)]
pub struct LoopCost {
    /// For one source iteration.
    pub metrics: Metrics,
    pub replication: f64,
    pub body_size: usize,
}

/// The code generator can split one IR loop into a nest. Such a nest counts as one loop.
pub fn find_machine_loops(blocks: &[MachineBlock]) -> Vec<MachineLoop<'_>> {
    let mut loops =
        vec![MachineLoop { version_index: 0, blocks: Vec::new(), has_recurrences: false }];
    let version_indexes = find_version_indexes(blocks);
    // By the block index of a header: the index in `loops`, and the frequency of its iterations.
    let mut regions = HashMap::from([(-1, (0, 1.0))]);
    for (block, block_index) in blocks.iter().zip(0..) {
        let info = block.info;
        if info.loop_header == block_index {
            let mut region = regions[&info.parent_loop_header];
            let parent = &mut loops[region.0];
            let version_index = version_indexes.get(&block_index).copied();
            if let Some(version_index) = version_index.filter(|&it| it != parent.version_index) {
                parent.has_recurrences = false;
                region = (loops.len(), info.frequency.max(f64::MIN_POSITIVE));
                loops.push(MachineLoop {
                    version_index,
                    blocks: Vec::new(),
                    has_recurrences: true,
                });
            }
            regions.insert(block_index, region);
        }
        let (index, iteration_frequency) = regions[&info.loop_header];
        loops[index].blocks.push((block, info.frequency / iteration_frequency));
    }
    loops
}

/// The most common tag of each loop's own instructions, by the index of the loop's header.
fn find_version_indexes(blocks: &[MachineBlock]) -> HashMap<i32, usize> {
    let mut counts: HashMap<i32, BTreeMap<usize, u32>> = HashMap::new();
    for block in blocks {
        for tag in block.instructions.iter().filter_map(|it| decode_line_tag(it.line)) {
            *counts.entry(block.info.loop_header).or_default().entry(tag).or_default() += 1;
        }
    }
    let select_tag = |(header, counts): (i32, BTreeMap<usize, u32>)| {
        let (tag, _) = counts.into_iter().min_by_key(|&(_, count)| Reverse(count))?;
        (tag > 0).then_some((header, tag))
    };
    counts.into_iter().filter_map(select_tag).collect()
}

impl LoopCost {
    pub fn new(target: &MachineLoop, version: &LoopVersion, model: &SchedulingModel) -> LoopCost {
        let (mut metrics, mut chain) = (Metrics::default(), Vec::new());
        // Resource 0 is unused by the models, so it stands for the issue width.
        let mut pressures: BTreeMap<u16, f64> = BTreeMap::new();
        for &(block, weight) in &target.blocks {
            metrics[TakenBranches] += weight * block.info.jump_probability;
            for instruction in &block.instructions {
                list_metrics(instruction).for_each(|metric| metrics[metric] += weight);
                let info = model.get_info(instruction);
                let usages = info.resources.into_iter().zip(info.resource_cycles);
                let usages = usages.take_while(|&(resource, _)| resource > 0);
                for (resource, cycles) in usages.chain([(0, info.issue_cycles)]) {
                    *pressures.entry(resource).or_default() += weight * f64::from(cycles);
                }
                if target.has_recurrences && weight >= MIN_CHAIN_BLOCK_PROBABILITY {
                    chain.push((instruction, info));
                }
            }
        }
        metrics[ResourceCycles] = pressures.into_values().fold(0.0, f64::max);
        metrics[RecurrenceCycles] = compute_recurrence_cycles(&chain);
        // The front end follows at most one taken branch in a cycle.
        metrics[Cycles] =
            metrics[ResourceCycles].max(metrics[RecurrenceCycles]).max(metrics[TakenBranches]);
        metrics[LongStrideAccesses] = version.long_stride_access_count as f64;
        LoopCost {
            metrics: Metrics(metrics.0.map(|value| value / version.replication)),
            replication: version.replication,
            body_size: target.blocks.iter().map(|(block, _)| block.instructions.len()).sum(),
        }
    }
}

fn list_metrics(instruction: &MachineInstruction) -> impl Iterator<Item = CodeMetric> {
    let name = str::from_utf8(instruction.name.bytes()).unwrap_or_default();
    let by_name = OPCODE_CLASSES
        .iter()
        .map(move |&(metric, parts)| (metric, parts.iter().any(|part| name.contains(part))));
    let by_flag = [
        (Instructions, true),
        (Loads, instruction.may_load),
        (Stores, instruction.may_store),
        (SpillAccesses, instruction.is_spill_access),
        (Calls, instruction.is_call),
        (ConditionalBranches, instruction.is_conditional_branch),
        (IndirectBranches, instruction.is_indirect_branch),
    ];
    by_name.chain(by_flag).filter_map(|(metric, applies)| applies.then_some(metric))
}

/// Simulates the register dependences of a loop's `body` on unlimited execution resources, and
/// returns the cycles by which its slowest register advances in each iteration.
fn compute_recurrence_cycles(body: &[(&MachineInstruction, SchedulingInfo)]) -> f64 {
    let mut ready_times: HashMap<u16, i32> = HashMap::new();
    let mut midpoint_times = HashMap::new();
    for iteration in 0..SIMULATED_ITERATION_COUNT {
        if iteration == SIMULATED_ITERATION_COUNT / 2 {
            midpoint_times = ready_times.clone();
        }
        for (instruction, info) in body {
            let uses = instruction.uses.iter().zip(info.read_advances);
            let start_times = uses.filter_map(|(register, advance)| {
                Some(ready_times.get(register)? - i32::from(advance))
            });
            let end_time = start_times.fold(0, i32::max) + i32::from(info.latency);
            let definitions = instruction.definitions.iter().filter(|&&register| register > 0);
            ready_times.extend(definitions.map(|&register| (register, end_time)));
        }
    }
    let advances = ready_times.iter().map(|(register, time)| time - midpoint_times[register]);
    f64::from(advances.fold(0, i32::max)) / (SIMULATED_ITERATION_COUNT / 2) as f64
}

impl Index<CodeMetric> for Metrics {
    type Output = f64;

    fn index(&self, metric: CodeMetric) -> &f64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<CodeMetric> for Metrics {
    fn index_mut(&mut self, metric: CodeMetric) -> &mut f64 {
        &mut self.0[metric as usize]
    }
}
