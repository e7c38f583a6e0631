//! Reverts a Polly schedule that has more strided memory accesses than the source loops, or
//! that keeps a contiguous loop from being vectorized.
//!
//! Polly keeps the source loops, and branches to its own if its run-time checks pass. It copies
//! arithmetic together with its metadata, so a tag identifies the source block of each new block.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::analysis::{FunctionAnalysis, PassContext};
use crate::ffi::BlockInfo;
use crate::ir::{Block, Builder, Function, Opcode, Value};

const SOURCE_METADATA: &str = "abc.source";
/// Set in the tag of a `freeze` that was inserted only to hold the tag.
const CARRIER_BIT: u32 = 1 << 30;
/// After a strided loop of at most this many iterations, its cache lines are still cached for the
/// next iteration of the outer loop.
const MAX_STRIP_LENGTH: u32 = 64;

/// The state of a function before Polly runs.
pub struct SourceBlocks<'a> {
    analysis: &'a FunctionAnalysis,
    blocks: HashSet<Block>,
    branching_blocks: HashSet<Block>,
}

/// Estimated executions of loads and stores, per call of the function.
#[derive(Default)]
struct AccessCounts {
    strided: f64,
    /// Those whose address changes in the innermost loop, with any stride.
    varying: f64,
}

/// The accesses of one schedule, by the index of the source block that they were copied from.
type CopiedAccesses = BTreeMap<usize, AccessCounts>;

impl AccessCounts {
    fn from_block(info: &BlockInfo) -> AccessCounts {
        AccessCounts {
            strided: info.frequency * f64::from(info.affine.strided_accesses[0]),
            varying: info.frequency
                * f64::from(info.unit_stride_accesses + info.other_stride_accesses),
        }
    }

    fn strided_fraction(&self) -> f64 {
        if self.varying > 0.0 { self.strided / self.varying } else { 0.0 }
    }
}

impl<'a> SourceBlocks<'a> {
    /// Tags the instructions of the blocks with these `indexes` in `analysis`.
    pub fn add_tags(
        function: Function,
        analysis: &'a FunctionAnalysis,
        indexes: impl Iterator<Item = usize>,
    ) -> SourceBlocks<'a> {
        for index in indexes {
            for instruction in analysis.blocks[index].0.instructions().collect::<Vec<_>>() {
                let is_store = instruction.opcode() == Some(Opcode::LLVMStore);
                // A plain copy has no arithmetic to carry the tag.
                if is_store && instruction.operand(0).opcode() == Some(Opcode::LLVMLoad) {
                    let carrier = Builder::before(instruction).build_freeze(instruction.operand(0));
                    carrier.set_integer_metadata(SOURCE_METADATA, CARRIER_BIT | index as u32);
                    instruction.set_operand(0, carrier);
                }
                instruction.set_integer_metadata(SOURCE_METADATA, index as u32);
            }
        }
        SourceBlocks {
            analysis,
            blocks: function.blocks().collect(),
            branching_blocks: find_blocks_of_branching_loops(function),
        }
    }

    /// Removes the tags, and disables each schedule that has more strided accesses than its source.
    pub fn revert_worse_schedules(self, context: PassContext, function: Function) {
        let sources: Vec<Option<usize>> = function.blocks().map(remove_tags).collect();
        context.invalidate_analyses(function);
        let analysis = context.analyze_function(function);
        for (branch_index, copies) in self.count_copied_accesses(function, &analysis, &sources) {
            let branch = analysis.blocks[branch_index].0.terminator();
            let is_versioning_branch =
                branch.opcode() == Some(Opcode::LLVMBr) && branch.successor_count() == 2;
            if is_versioning_branch && self.count_added_strided_accesses(&copies) > 0.5 {
                branch.set_condition(branch.condition().ty().constant(0));
            }
        }
        context.invalidate_analyses(function);
    }

    /// Counts the accesses of each schedule, keyed by the index of the block that branches to it.
    /// `sources` has the source block's index for each block of `analysis`.
    fn count_copied_accesses(
        &self,
        function: Function,
        analysis: &FunctionAnalysis,
        sources: &[Option<usize>],
    ) -> BTreeMap<usize, CopiedAccesses> {
        let indexes: HashMap<Block, usize> =
            analysis.blocks.iter().map(|&(block, _)| block).zip(0..).collect();
        let branching_blocks = find_blocks_of_branching_loops(function);
        let mut schedules: BTreeMap<usize, CopiedAccesses> = BTreeMap::new();
        for (index, &(block, info)) in analysis.blocks.iter().enumerate() {
            let Some(source) = sources[index].filter(|_| !self.blocks.contains(&block)) else {
                continue;
            };
            let Some(&source_index) = indexes.get(&self.analysis.blocks[source].0) else {
                continue;
            };
            let branch_index = find_common_dominator(analysis, index, source_index);
            let counts = AccessCounts::from_block(&info);
            let total = schedules.entry(branch_index).or_default().entry(source).or_default();
            total.varying += counts.varying;
            if branching_blocks.contains(&block) && self.is_vectorizable(source) {
                // The copy stays scalar, which costs as much as strided accesses.
                total.strided += counts.varying;
            } else if !self.is_strip_of_serial_loop(source, analysis, &info) {
                total.strided += counts.strided;
            }
        }
        schedules
    }

    fn count_added_strided_accesses(&self, copies: &CopiedAccesses) -> f64 {
        let count_added = |(&source, copy): (&usize, &AccessCounts)| {
            let source = AccessCounts::from_block(&self.analysis.blocks[source].1);
            source.varying * (copy.strided_fraction() - source.strided_fraction())
        };
        copies.iter().map(count_added).sum()
    }

    /// Whether the source block is in a loop without branches that LLVM can vectorize.
    fn is_vectorizable(&self, source: usize) -> bool {
        let (block, info) = &self.analysis.blocks[source];
        !self.branching_blocks.contains(block)
            && usize::try_from(info.loop_index)
                .is_ok_and(|index| !self.analysis.loops[index].is_serial())
    }

    /// Whether `copy` is in a short, strip-mined loop across the rows of a serial float loop. Such
    /// accesses are strided by design, since they let the rows be vectorized.
    fn is_strip_of_serial_loop(
        &self,
        source: usize,
        analysis: &FunctionAnalysis,
        copy: &BlockInfo,
    ) -> bool {
        let source_loop = usize::try_from(self.analysis.blocks[source].1.loop_index);
        let copy_loop = usize::try_from(copy.loop_index);
        // A chain of integer operations has too little latency to offset the cost of the strides.
        let has_floats = self.analysis.blocks[source]
            .0
            .instructions()
            .any(|instruction| instruction.ty().is_float());
        has_floats
            && source_loop.is_ok_and(|index| self.analysis.loops[index].is_serial())
            && copy_loop.is_ok_and(|index| {
                (1..=MAX_STRIP_LENGTH).contains(&analysis.loops[index].max_trip_count)
            })
    }
}

/// The blocks whose innermost loop has a conditional block.
fn find_blocks_of_branching_loops(function: Function) -> HashSet<Block> {
    let blocks = function.analyze_control_flow();
    let conditional = blocks.iter().filter(|(_, info)| info.is_conditional);
    let loops: HashSet<i32> = conditional.map(|(_, info)| info.loop_index).collect();
    blocks
        .into_iter()
        .filter(|(_, info)| loops.contains(&info.loop_index))
        .map(|(block, _)| block)
        .collect()
}

/// Removes the block's tags, and returns the index of its source block.
fn remove_tags(block: Block) -> Option<usize> {
    let mut source = None;
    for instruction in block.instructions().collect::<Vec<Value>>() {
        let Some(tag) = instruction.take_integer_metadata(SOURCE_METADATA) else { continue };
        source = Some((tag & !CARRIER_BIT) as usize);
        if tag & CARRIER_BIT != 0 {
            instruction.replace_with(instruction.operand(0));
        }
    }
    source
}

fn find_common_dominator(analysis: &FunctionAnalysis, mut left: usize, mut right: usize) -> usize {
    while left != right {
        let depth = |index: usize| analysis.blocks[index].1.dominator_depth;
        let deeper = if depth(left) >= depth(right) { &mut left } else { &mut right };
        // An unreachable block has no dominator.
        let Ok(dominator) = usize::try_from(analysis.blocks[*deeper].1.immediate_dominator) else {
            return 0;
        };
        *deeper = dominator;
    }
    left
}
