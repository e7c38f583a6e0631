//! A function's loops before the first action, with their estimated frequencies.

use std::collections::HashMap;

use crate::analysis::{Analyses, FunctionAnalysis};
use crate::ir::{Block, Opcode, Value};

/// The assumed trip counts of a loop whose own is unknown.
const LONG_TRIP_COUNT: f64 = 16.0;
const SHORT_TRIP_COUNT: f64 = 3.0;

/// A class of instructions that every version of a loop must execute for each source iteration.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumCount)]
pub enum WorkClass {
    Load,
    Store,
    /// Floating-point arithmetic, multiplication and division.
    Arithmetic,
    /// Bitwise operations and shifts.
    Bitwise,
}

pub type WorkCounts = [f64; <WorkClass as strum::EnumCount>::COUNT];

/// A loop without its subloops, or the function without its loops.
#[derive(Clone, Default)]
pub struct SourceLoop {
    /// The function is its own parent.
    pub parent_index: usize,
    pub depth: u32,
    /// The iterations for each instruction that the function executes, under each assumed trip count.
    pub long_frequency: f64,
    pub short_frequency: f64,
    /// The instructions that one iteration executes.
    pub instruction_count: f64,
    pub work_counts: WorkCounts,
}

#[derive(Default)]
pub struct SourceLoops {
    /// The function, then its loops in preorder.
    pub loops: Vec<SourceLoop>,
    /// Each instruction's loop index and class, by line tag.
    pub instructions: Vec<(usize, Option<WorkClass>)>,
}

pub fn classify_work(instruction: Value) -> Option<WorkClass> {
    use Opcode::*;
    Some(match instruction.opcode()? {
        LLVMLoad => WorkClass::Load,
        LLVMStore => WorkClass::Store,
        LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMMul => WorkClass::Arithmetic,
        LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem => WorkClass::Arithmetic,
        LLVMAnd | LLVMOr | LLVMXor | LLVMLShr | LLVMAShr => WorkClass::Bitwise,
        _ => match instruction.as_call()?.builtin_name()? {
            b"fmuladd" | b"fma" | b"sqrt" => WorkClass::Arithmetic,
            _ => return None,
        },
    })
}

impl SourceLoops {
    /// Also tags each instruction with its index in `instructions`.
    pub fn new(analyses: &Analyses) -> SourceLoops {
        let analysis = analyses.summary();
        let mut source = SourceLoops {
            loops: estimate_loops(analysis, analyses.function.is_profiled()),
            instructions: Vec::new(),
        };
        let header_frequencies = list_header_frequencies(analysis);
        for (block, info) in &analysis.blocks {
            let index = (info.loop_index + 1) as usize;
            let source_loop = &mut source.loops[index];
            for class in block.instructions().map(classify_work) {
                source_loop.instruction_count += info.frequency / header_frequencies[index];
                class.inspect(|&class| source_loop.work_counts[class as usize] += 1.0);
                source.instructions.push((index, class));
            }
        }
        let mut tags = 0..;
        analyses.function.set_line_tags(|_| tags.next().unwrap_or_default());
        source.normalize_frequencies();
        source
    }

    fn normalize_frequencies(&mut self) {
        let count_instructions = |get_frequency: fn(&SourceLoop) -> f64| -> f64 {
            self.loops.iter().map(|it| get_frequency(it) * it.instruction_count).sum()
        };
        let long_total = count_instructions(|it| it.long_frequency);
        let short_total = count_instructions(|it| it.short_frequency);
        for source_loop in &mut self.loops {
            source_loop.long_frequency /= long_total;
            source_loop.short_frequency /= short_total;
        }
    }

    /// The loop at `depth` that encloses the loop at `index`, which must be deeper.
    pub fn find_ancestor(&self, index: usize, depth: u32) -> Option<usize> {
        let mut ancestors =
            std::iter::successors(Some(index), |&it| (it > 0).then(|| self.loops[it].parent_index));
        ancestors.find(|&it| it != index && self.loops[it].depth == depth)
    }
}

/// By index in [`SourceLoops::loops`].
fn list_header_frequencies(analysis: &FunctionAnalysis) -> Vec<f64> {
    let mut frequencies = vec![1.0; analysis.loops.len() + 1];
    for (_, info) in analysis.blocks.iter().filter(|(_, info)| info.is_loop_header) {
        frequencies[(info.loop_index + 1) as usize] = info.frequency.max(f64::MIN_POSITIVE);
    }
    frequencies
}

/// How often each loop is entered, by index in `analysis.loops`.
fn list_entry_frequencies(analysis: &FunctionAnalysis) -> Vec<f64> {
    let headers = analysis.blocks.iter().filter(|(_, info)| info.is_loop_header);
    let loop_indexes: HashMap<Block, usize> =
        headers.map(|(block, info)| (*block, info.loop_index as usize)).collect();
    let mut frequencies = vec![0.0; analysis.loops.len()];
    for (block, info) in &analysis.blocks {
        let other_count = f64::from(block.terminator().successor_count()) - 1.0;
        for (position, successor) in block.successors().enumerate() {
            let Some(&index) = loop_indexes.get(&successor) else { continue };
            let probability = match position {
                0 => info.taken_probability,
                _ => (1.0 - info.taken_probability) / other_count,
            };
            if analysis.enclosing_loops(info.loop_index).all(|enclosing| enclosing != index) {
                frequencies[index] += info.frequency * probability;
            }
        }
    }
    frequencies
}

/// LLVM's estimate of a trip count ignores a constant one, and is 32 for most other loops.
fn estimate_loops(analysis: &FunctionAnalysis, is_profiled: bool) -> Vec<SourceLoop> {
    let header_frequencies = list_header_frequencies(analysis);
    let mut loops =
        vec![SourceLoop { long_frequency: 1.0, short_frequency: 1.0, ..SourceLoop::default() }];
    for (summary, entry_frequency) in analysis.loops.iter().zip(list_entry_frequencies(analysis)) {
        let estimate = header_frequencies[loops.len()] / entry_frequency.max(f64::MIN_POSITIVE);
        let limit_trip_count = |limit: f64| match summary.max_trip_count {
            _ if summary.constant_trip_count > 0 => summary.constant_trip_count.into(),
            _ if is_profiled => estimate,
            0 => estimate.min(limit),
            max_count => estimate.min(limit).min(max_count.into()),
        };
        let parent_index = (summary.parent + 1) as usize;
        let (parent, entry_count) =
            (&loops[parent_index], entry_frequency / header_frequencies[parent_index]);
        loops.push(SourceLoop {
            parent_index,
            depth: summary.depth,
            long_frequency: parent.long_frequency * entry_count * limit_trip_count(LONG_TRIP_COUNT),
            short_frequency: parent.short_frequency
                * entry_count
                * limit_trip_count(SHORT_TRIP_COUNT),
            ..SourceLoop::default()
        });
    }
    loops
}
