//! Finds a function's affine loop nests, and classifies their innermost loops.
//!
//! A *nest* is a maximal tree of countable loops whose bounds and addresses are affine in its
//! induction variables, which is what Polly can reschedule. Polly's known miscompiles involve
//! bounds that wrap, round or are unsigned, so a tree with such a bound is not a nest.

use abc_plan::{Feature, LoopNestFilter};

use super::FunctionAnalysis;
use crate::ffi::LoopSummary;

/// Polly's compile time grows quickly with a nest's size and depth.
const MAX_INSTRUCTION_COUNT: usize = 400;
const MAX_DEPTH: u32 = 4;
/// Rescheduling does not speed up a loop whose constant trip count is smaller than this.
const MIN_TRIP_COUNT: u32 = 16;

pub struct LoopNest {
    /// The index of the outermost loop in [`FunctionAnalysis::loops`].
    pub root: usize,
    pub innermost_loops: Vec<InnermostLoop>,
}

impl LoopNest {
    pub fn matches_filter(&self, filter: LoopNestFilter) -> bool {
        self.innermost_loops.iter().any(|innermost| innermost.matches_filter(filter))
    }
}

pub struct InnermostLoop {
    pub index: usize,
    summary: LoopSummary,
    /// The depth within the nest. The root has depth 1.
    pub depth: u32,
    /// The number of strided accesses in each loop of the nest, from this one outwards.
    strided_accesses: Vec<u32>,
    /// The number of accesses whose address is invariant in each of those loops.
    invariant_accesses: Vec<u32>,
    /// Neither this loop nor its parent in the nest has a constant trip count below
    /// `MIN_TRIP_COUNT`.
    may_run_long: bool,
}

impl InnermostLoop {
    /// The loop with the fewest strided accesses: 0 is this one, 1 its parent, and so on.
    fn find_least_strided_level(&self) -> usize {
        (0..self.strided_accesses.len())
            .min_by_key(|&level| self.strided_accesses[level])
            .unwrap_or(0)
    }

    pub fn matches_filter(&self, filter: LoopNestFilter) -> bool {
        let (depth, best_level) = (self.depth as usize, self.find_least_strided_level());
        let is_nested = depth > 1;
        self.may_run_long
            && match filter {
                LoopNestFilter::All => true,
                LoopNestFilter::Serial => self.summary.is_serial(),
                LoopNestFilter::PoorInnerLoop => {
                    is_nested && (self.summary.is_serial() || best_level > 0)
                }
                LoopNestFilter::DataReuse => {
                    is_nested
                        && (self.strided_accesses[0] > 0
                            || self.invariant_accesses[1..].iter().any(|&count| count > 0))
                }
                LoopNestFilter::OutermostHasBestLocality => {
                    is_nested && depth <= 3 && best_level == depth - 1
                }
                LoopNestFilter::MiddleHasBestLocality => depth == 3 && best_level == 1,
            }
    }

    /// The `*Fraction` features that this loop's instructions count towards.
    pub fn list_fraction_features(&self) -> impl Iterator<Item = Feature> {
        use Feature::*;
        let has_poor_inner_loop = self.matches_filter(LoopNestFilter::PoorInnerLoop);
        let conditions = [
            (NestFraction, self.matches_filter(LoopNestFilter::All)),
            (SerialNestFraction, self.matches_filter(LoopNestFilter::Serial)),
            (TileableNestFraction, self.matches_filter(LoopNestFilter::DataReuse)),
            (OuterVectorNestFraction, has_poor_inner_loop),
            (
                InterchangeNestFraction,
                self.matches_filter(LoopNestFilter::OutermostHasBestLocality)
                    || self.matches_filter(LoopNestFilter::MiddleHasBestLocality),
            ),
            (OuterVectorDeepFraction, has_poor_inner_loop && self.depth > 2),
            (OuterVectorStridedFraction, has_poor_inner_loop && self.strided_accesses[0] > 0),
            (
                OuterVectorReuseFraction,
                has_poor_inner_loop && self.invariant_accesses[1..].iter().any(|&count| count > 0),
            ),
            (OuterVectorTriangularFraction, has_poor_inner_loop && self.summary.is_triangular),
            (
                OuterVectorDependentFraction,
                has_poor_inner_loop && !self.summary.has_independent_accesses,
            ),
            (OuterVectorUnitStrideFraction, has_poor_inner_loop && self.strided_accesses[1] == 0),
        ];
        conditions.into_iter().filter_map(|(feature, applies)| applies.then_some(feature))
    }
}

/// A summary of one loop and its subloops, for deciding whether it is the root of a nest.
#[derive(Clone)]
struct LoopTree {
    /// The loop and all its subloops are affine, with the loop as the root.
    is_affine: bool,
    /// The number of instructions in the loop and its subloops.
    instruction_count: usize,
    /// This and the next field count the accesses outside subloops. Index 0 is their stride in this
    /// loop, 1 in its parent, and 2 in its grandparent.
    strided_accesses: [u32; 3],
    invariant_accesses: [u32; 3],
}

fn summarize_loop_trees(analysis: &FunctionAnalysis) -> Vec<LoopTree> {
    let FunctionAnalysis { blocks, loops } = analysis;
    let empty = LoopTree {
        is_affine: true,
        instruction_count: 0,
        strided_accesses: [0; 3],
        invariant_accesses: [0; 3],
    };
    let mut trees = vec![empty; loops.len()];
    for (block, info) in blocks {
        let Ok(inner) = usize::try_from(info.loop_index) else { continue };
        let (affine, instruction_count) = (info.affine, block.instructions().count());
        let is_supported =
            !affine.is_unsupported && loops[inner].is_countable && !loops[inner].has_multiple_exits;
        for outer in analysis.enclosing_loops(info.loop_index) {
            trees[outer].is_affine &= is_supported
                && affine.min_affine_depth <= loops[outer].depth
                && loops[inner].depth - loops[outer].depth < MAX_DEPTH;
            trees[outer].instruction_count += instruction_count;
        }
        for level in 0..3 {
            trees[inner].strided_accesses[level] += affine.strided_accesses[level];
            trees[inner].invariant_accesses[level] += affine.invariant_accesses[level];
        }
    }
    trees
}

pub fn find_loop_nests(analysis: &FunctionAnalysis) -> Vec<LoopNest> {
    let (loops, trees) = (&analysis.loops, summarize_loop_trees(analysis));
    let is_nest = |&index: &usize| {
        trees[index].is_affine && trees[index].instruction_count <= MAX_INSTRUCTION_COUNT
    };
    let may_run_long =
        |&index: &usize| !(1..MIN_TRIP_COUNT).contains(&loops[index].constant_trip_count);
    let mut nests: Vec<LoopNest> = Vec::new();
    for index in (0..loops.len()).filter(|&index| loops[index].is_innermost) {
        let path: Vec<usize> = analysis.enclosing_loops(index as i32).take_while(is_nest).collect();
        let Some(&root) = path.last() else { continue };
        let level_count = path.len().min(3);
        let innermost = InnermostLoop {
            index,
            summary: loops[index],
            depth: path.len() as u32,
            strided_accesses: trees[index].strided_accesses[..level_count].to_vec(),
            invariant_accesses: trees[index].invariant_accesses[..level_count].to_vec(),
            may_run_long: path.iter().take(2).all(may_run_long),
        };
        match nests.last_mut().filter(|nest| nest.root == root) {
            Some(nest) => nest.innermost_loops.push(innermost),
            None => nests.push(LoopNest { root, innermost_loops: vec![innermost] }),
        }
    }
    nests
}
