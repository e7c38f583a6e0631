//! The categorical features from which the predictor estimates a branch's probability: the form of
//! its condition, and each edge's *exclusive region*: the code that runs only if it is taken.
//!
//! The strings are stored keys: the predictor matches them by CRC-32, and ignores unknown ones. So
//! changing one needs new execution counts and a retrained predictor. The less obvious keys:
//!
//! | key | meaning |
//! |---|---|
//! | `odds` | LLVM's static probability of the first edge, in tenths |
//! | `edges` | each edge's kind; `own` leads to a block without other predecessors |
//! | `larger` | the log2 ratio of the sizes of the two edges' exclusive regions |
//! | `realm`, `loops` | the instructions and loops in an edge's exclusive region |
//! | `joins`, `ends` | the successor's predecessor count, and its terminator |
//! | `rejoins` | the successor branches to the other successor |
//! | `does`, `later-does` | an effect of the successor, if it is exclusive to the edge or not |
//! | `letter` | an integer constant that is a printable ASCII code |

use std::collections::HashMap;

use abc_plan::CategoricalFeatures;

use crate::analysis::FunctionAnalysis;
use crate::ffi::BlockInfo;
use crate::ir::Opcode::*;
use crate::ir::{Block, Function, Value, ValueKind};

/// The nesting depth to which `and` and `or` conditions are described.
const MAX_CONDITION_DEPTH: u32 = 2;
/// Bounds the work for a large block with many predecessors.
const MAX_SCANNED_INSTRUCTIONS: usize = 100;

pub struct UnweightedBranch {
    pub instruction: Value,
    pub features: CategoricalFeatures,
    pub baseline_probability: f64,
}

/// Finds the conditional branches without `branch_weights`. It omits the exits of countable loops:
/// LLVM derives a trip count from their weights, and a low estimate prevents vectorization.
pub fn find_unweighted_branches(analysis: &FunctionAnalysis) -> Vec<UnweightedBranch> {
    let graph = ControlFlowGraph::new(analysis);
    (0..analysis.blocks.len()).filter_map(|index| graph.describe_branch(index)).collect()
}

#[derive(Clone, Copy, Default)]
struct RegionSize {
    instruction_count: u32,
    loop_count: u32,
}

struct ControlFlowGraph<'a> {
    analysis: &'a FunctionAnalysis,
    block_indexes: HashMap<Block, usize>,
    predecessor_counts: Vec<u32>,
    /// The size of each block's subtree in the dominator tree.
    dominated_regions: Vec<RegionSize>,
}

impl ControlFlowGraph<'_> {
    fn new(analysis: &FunctionAnalysis) -> ControlFlowGraph<'_> {
        let blocks = analysis.blocks.iter().map(|&(block, _)| block);
        let block_indexes: HashMap<_, _> = blocks.clone().zip(0..).collect();
        let mut predecessor_counts = vec![0; analysis.blocks.len()];
        for successor in blocks.flat_map(Block::successors) {
            predecessor_counts[block_indexes[&successor]] += 1;
        }
        let dominated_regions = measure_dominated_regions(&analysis.blocks);
        ControlFlowGraph { analysis, block_indexes, predecessor_counts, dominated_regions }
    }

    fn describe_branch(&self, index: usize) -> Option<UnweightedBranch> {
        let (block, info) = &self.analysis.blocks[index];
        let instruction = block.terminator();
        if instruction.opcode() != Some(LLVMBr)
            || instruction.successor_count() != 2
            || instruction.has_branch_weights()
        {
            return None;
        }
        let successors: Vec<usize> =
            block.successors().map(|next| self.block_indexes[&next]).collect();
        let edges = [0, 1].map(|side| self.classify_edge(index, successors[side]));
        let enclosing_loop =
            usize::try_from(info.loop_index).ok().map(|index| &self.analysis.loops[index]);
        if edges.contains(&"exit")
            && enclosing_loop.is_some_and(|enclosing_loop| {
                enclosing_loop.is_countable && !enclosing_loop.has_multiple_exits
            })
        {
            return None;
        }
        let mut features = CategoricalFeatures::default();
        let condition_summary =
            describe_condition(instruction.condition(), "if", MAX_CONDITION_DEPTH, &mut features);
        features.add(format_args!("odds={}", (info.taken_probability * 10.0) as u32));
        features.add(format_args!("edges={}/{}", edges[0], edges[1]));
        features.add(format_args!("{condition_summary}/{}/{}", edges[0], edges[1]));
        features.add(format_args!("header={}", info.is_loop_header));
        features.add_log2_bucket(
            "depth",
            enclosing_loop.map_or(0, |enclosing_loop| enclosing_loop.depth),
        );
        features.add_log2_bucket("frequency", (info.frequency * 16.0) as u32);
        features.add_log2_bucket("dominators", info.dominator_depth);
        let [first, second] = [0, 1].map(|side| {
            self.measure_exclusive_region(successors[side]).instruction_count.max(1).ilog2() as i32
        });
        features.add(format_args!("larger={}", (first - second).clamp(-5, 5)));
        self.describe_successor("then", index, successors[0], successors[1], &mut features);
        self.describe_successor("else", index, successors[1], successors[0], &mut features);
        Some(UnweightedBranch {
            instruction,
            features,
            baseline_probability: info.taken_probability,
        })
    }

    fn classify_edge(&self, from: usize, to: usize) -> &'static str {
        let (source, target) = (&self.analysis.blocks[from].1, &self.analysis.blocks[to].1);
        let stays_in_loop = self
            .analysis
            .enclosing_loops(target.loop_index)
            .any(|index| index as i32 == source.loop_index);
        match (source.loop_index < 0 || stays_in_loop, target.is_loop_header) {
            (false, _) => "exit",
            (true, true) if source.loop_index == target.loop_index => "back",
            (true, true) => "enter",
            (true, false) if self.predecessor_counts[to] > 1 => "join",
            (true, false) => "own",
        }
    }

    /// The code that runs only if the forward edge into the block `index` is taken.
    fn measure_exclusive_region(&self, index: usize) -> RegionSize {
        let back_edge_count = u32::from(self.analysis.blocks[index].1.is_loop_header);
        let is_exclusive = self.predecessor_counts[index] <= 1 + back_edge_count;
        if is_exclusive { self.dominated_regions[index] } else { RegionSize::default() }
    }

    fn describe_successor(
        &self,
        side: &str,
        from: usize,
        to: usize,
        other: usize,
        features: &mut CategoricalFeatures,
    ) {
        let [source, block, other] = [from, to, other].map(|index| self.analysis.blocks[index].0);
        let RegionSize { instruction_count, loop_count } = self.measure_exclusive_region(to);
        features.add_log2_bucket(format_args!("{side}.realm"), instruction_count);
        features.add_log2_bucket(format_args!("{side}.loops"), loop_count.min(2));
        features.add_log2_bucket(format_args!("{side}.joins"), self.predecessor_counts[to]);
        let terminator = block.terminator();
        let successor_count = terminator.successor_count().min(3);
        features.add(format_args!("{side}.ends={}{successor_count}", classify_value(terminator)));
        if to == from + 1 {
            features.add(format_args!("{side}.is-next"));
        }
        if successor_count <= 2 && block.successors().any(|next| next == other) {
            features.add(format_args!("{side}.rejoins={successor_count}"));
        }
        let next_block = block.successors().next().filter(|_| successor_count == 1);
        let result = block
            .find_return_value_from(source)
            .or_else(|| next_block?.find_return_value_from(block));
        result.iter().for_each(|&result| {
            features.add(format_args!("{side}.returns={}", classify_value(result)))
        });
        let prefix = if instruction_count > 0 { "" } else { "later-" };
        let mut effects: Vec<_> = block
            .instructions()
            .take(MAX_SCANNED_INSTRUCTIONS)
            .filter_map(classify_effect)
            .collect();
        effects.sort_unstable();
        effects.dedup();
        effects
            .iter()
            .for_each(|effect| features.add(format_args!("{side}.{prefix}does={effect}")));
    }
}

fn measure_dominated_regions(blocks: &[(Block, BlockInfo)]) -> Vec<RegionSize> {
    let measure_block = |(block, info): &(Block, BlockInfo)| RegionSize {
        instruction_count: block.instructions().count() as u32,
        loop_count: info.is_loop_header.into(),
    };
    let mut regions: Vec<_> = blocks.iter().map(measure_block).collect();
    let mut bottom_up: Vec<usize> = (0..blocks.len()).collect();
    bottom_up.sort_by_key(|&index| std::cmp::Reverse(blocks[index].1.dominator_depth));
    for index in bottom_up {
        if let Ok(dominator) = usize::try_from(blocks[index].1.immediate_dominator) {
            regions[dominator].instruction_count += regions[index].instruction_count;
            regions[dominator].loop_count += regions[index].loop_count;
        }
    }
    regions
}

fn classify_effect(instruction: Value) -> Option<&'static str> {
    let Some(call) = instruction.as_call() else {
        return match instruction.opcode()? {
            LLVMStore if instruction.operand(0).is_constant() => Some("store-constant"),
            LLVMStore => Some("store"),
            LLVMLoad => Some("load"),
            LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv => Some("floats"),
            _ => None,
        };
    };
    Some(match call.callee() {
        _ if call.is_intrinsic() => str::from_utf8(call.builtin_name()?).ok()?,
        _ if call.arguments().any(Value::is_constant_global) => "call-with-text",
        None => "call-indirect",
        Some(callee) if callee.is_defined() => "call-local",
        Some(callee) => callee.library_name().unwrap_or("call-other"),
    })
}

/// Adds the features of `condition`, and returns a summary of it for use in combined features.
fn describe_condition(
    condition: Value,
    role: &str,
    depth: u32,
    features: &mut CategoricalFeatures,
) -> String {
    let opcode = condition.opcode();
    let Some(predicate) = condition.format_predicate() else {
        let (connective, operand_indexes) = match opcode {
            Some(LLVMAnd) => ("and", [0, 1]),
            Some(LLVMOr) => ("or", [0, 1]),
            Some(LLVMSelect) if condition.operand(2).is_constant() => ("and", [0, 1]),
            Some(LLVMSelect) => ("or", [0, 2]),
            _ => {
                features.add(format_args!("{role}={}", classify_value(condition)));
                return "flag".to_owned();
            }
        };
        features.add(format_args!("{role}={connective}"));
        for operand_index in operand_indexes.into_iter().filter(|_| depth > 0) {
            describe_condition(condition.operand(operand_index), connective, depth - 1, features);
        }
        return connective.to_owned();
    };
    let [left, right] = [0, 1].map(|index| condition.operand(index));
    let (left_class, right_class) = (classify_value(left), classify_value(right));
    let bit_width = if left.ty().is_pointer() { 0 } else { left.ty().element_bits() };
    let constant_class = if right.is_constant() { &right_class } else { "value" };
    features.add(format_args!("{role}={predicate}"));
    features.add(format_args!("{role}={predicate}:{right_class}"));
    features.add(format_args!("{role}={predicate}:{bit_width}:{constant_class}"));
    if role == "if" {
        features.add(format_args!("if={left_class}:{predicate}"));
        features.add(format_args!("if={left_class}:{predicate}:{constant_class}"));
        features.add_log2_bucket(format_args!("{predicate}:uses"), left.count_uses(8));
    }
    format!("{predicate}:{constant_class}")
}

/// A short class name: a constant's range, or else the value's opcode or kind.
fn classify_value(value: Value) -> String {
    if let Some(number) = value.as_integer() {
        return match number {
            -1..=1 => number.to_string(),
            ..-1 => "negative".to_owned(),
            2..32 => "small".to_owned(),
            32..127 => "letter".to_owned(),
            127..65536 => "medium".to_owned(),
            _ => "large".to_owned(),
        };
    }
    if let Some(call) = value.as_call() {
        return format!(
            "call-{}",
            call.callee().and_then(Function::library_name).unwrap_or("other")
        );
    }
    let format_kind = |value: Value| {
        value.opcode().map_or_else(|| format!("{:?}", value.kind()), |opcode| format!("{opcode:?}"))
    };
    let text = match value.opcode() {
        Some(LLVMLoad) => format!("load-{}", format_kind(value.operand(0).underlying_object())),
        Some(LLVMAnd)
            if value.operand(1).as_integer().is_some_and(|mask| mask.count_ones() == 1) =>
        {
            "bit".to_owned()
        }
        None if value.kind() == ValueKind::LLVMConstantFPValueKind => {
            format!("float-{}", value.as_float() == Some(0.0))
        }
        _ => format_kind(value),
    };
    text.replace("LLVM", "").replace("ValueKind", "")
}
