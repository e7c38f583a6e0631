//! The control flow of an outer iteration that runs the inner loop and continues to the next.

use std::collections::{HashMap, HashSet};

use crate::analysis::{Loop, Scev};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Opcode, Value};

/// Bounds the search in a compound condition.
const MAX_CONDITION_COUNT: usize = 8;

/// A branch that leaves the path unless `condition` equals `expected`.
pub struct Guard {
    pub block: Block,
    pub condition: Value,
    pub expected: bool,
}

impl Guard {
    /// Replaces the condition by a computable one that implies it, such as the first operand of
    /// `is_verbose && sum > limit`. Returns whether there is one.
    pub fn strengthen(&mut self, is_computable: impl Fn(Value) -> bool) -> bool {
        let mut pending = vec![self.condition];
        for _ in 0..MAX_CONDITION_COUNT {
            let Some(condition) = pending.pop() else { break };
            if is_computable(condition) {
                self.condition = condition;
                return true;
            }
            pending.extend(list_deciding_operands(condition, self.expected).into_iter().flatten());
        }
        false
    }
}

/// The operands of a logical `or` if `result` is true, or else those of a logical `and`.
fn list_deciding_operands(condition: Value, result: bool) -> Option<[Value; 2]> {
    let is_result = |index| condition.operand(index) == condition.ty().constant(result.into());
    let second_index = match (condition.opcode()?, result) {
        (Opcode::LLVMOr, true) | (Opcode::LLVMAnd, false) => 1,
        (Opcode::LLVMSelect, true) if is_result(1) => 2,
        (Opcode::LLVMSelect, false) if is_result(2) => 1,
        _ => return None,
    };
    Some([0, second_index].map(|index| condition.operand(index)))
}

pub struct Path<'a> {
    /// The blocks that such an iteration can run, in reverse postorder.
    pub blocks: Vec<Block>,
    /// The instructions of `blocks`.
    pub instructions: Vec<Value>,
    pub guards: Vec<Guard>,
    /// The iteration in which the latch exits, if it is known. The latch then needs no guard.
    pub last_iteration: Option<Scev<'a>>,
    edges: HashSet<(Block, Block)>,
    /// The blocks that every such iteration runs exactly once.
    unconditional_blocks: HashSet<Block>,
}

impl<'a> Path<'a> {
    /// The path avoids the blocks of `excluded`, and each conditional block that could leave it.
    pub fn find(
        outer: Loop<'a>,
        inner: Loop<'a>,
        mut excluded: HashSet<Block>,
    ) -> Result<Path<'a>, Mismatch> {
        loop {
            let (blocks, edges) = find_subgraph(outer, inner, &excluded)
                .or_reject("the control flow around the inner loop cannot be predicted")?;
            let mut path = Path {
                instructions: blocks.iter().flat_map(|block| block.instructions()).collect(),
                unconditional_blocks: find_unconditional_blocks(outer, &blocks, &edges),
                guards: Vec::new(),
                last_iteration: find_last_iteration(outer),
                blocks,
                edges,
            };
            let unguarded_blocks = path.add_guards(outer);
            if unguarded_blocks.is_empty() {
                return Ok(path);
            }
            excluded.extend(unguarded_blocks);
        }
    }

    /// Returns the blocks that can leave the path, but whose branch cannot be a guard.
    fn add_guards(&mut self, outer: Loop) -> Vec<Block> {
        let mut unguarded_blocks = Vec::new();
        for &block in &self.blocks {
            let is_counted = Some(block) == outer.latch() && self.last_iteration.is_some();
            if is_counted || block.successors().all(|next| self.has_edge(block, next)) {
                continue;
            }
            match block.as_conditional_branch().filter(|_| self.is_unconditional(block)) {
                Some((condition, [if_true, _])) => {
                    let expected = self.has_edge(block, if_true);
                    self.guards.push(Guard { block, condition, expected });
                }
                None => unguarded_blocks.push(block),
            }
        }
        unguarded_blocks
    }

    pub fn has_edge(&self, source: Block, destination: Block) -> bool {
        self.edges.contains(&(source, destination))
    }

    pub fn is_unconditional(&self, block: Block) -> bool {
        self.unconditional_blocks.contains(&block)
    }
}

type Edges = HashSet<(Block, Block)>;

/// The blocks and edges on the paths from the header of `outer` through `inner` to the backedge
/// that avoid `excluded`. `None` if there is no such path, or the body is irreducible.
fn find_subgraph(
    outer: Loop,
    inner: Loop,
    excluded: &HashSet<Block>,
) -> Option<(Vec<Block>, Edges)> {
    let (header, latch) = (outer.header(), outer.latch()?);
    let is_allowed = |block: &Block| outer.contains(*block) && !excluded.contains(block);
    let find_between = |first: Block, last: Block| {
        let forward = find_reachable(first, |block| {
            block.successors().filter(|next| is_allowed(next) && *next != header).collect()
        });
        let backward = find_reachable(last, |block| {
            block.predecessors().filter(|source| is_allowed(source) && block != header).collect()
        });
        (is_allowed(&first) && forward.contains(&last)).then(|| &forward & &backward)
    };
    let (before, after) =
        (find_between(header, inner.header())?, find_between(inner.header(), latch)?);
    let (mut blocks, mut edges) = (Vec::new(), Edges::new());
    for block in
        outer.list_blocks().into_iter().filter(|it| before.contains(it) || after.contains(it))
    {
        blocks.push(block);
        for next in block.successors() {
            if blocks.contains(&next) && !outer.analyses.dominates(next, block) {
                return None;
            }
            let is_kept = match after.contains(&block) {
                true => next == header || after.contains(&next),
                false => before.contains(&next),
            };
            edges.extend(is_kept.then_some((block, next)));
        }
    }
    inner.list_blocks().iter().all(is_allowed).then_some((blocks, edges))
}

fn find_reachable(start: Block, list_neighbors: impl Fn(Block) -> Vec<Block>) -> HashSet<Block> {
    let (mut reached, mut pending) = (HashSet::new(), vec![start]);
    while let Some(block) = pending.pop() {
        if reached.insert(block) {
            pending.extend(list_neighbors(block));
        }
    }
    reached
}

/// In reverse postorder, a block is unconditional if no edge jumps over it.
fn find_unconditional_blocks(outer: Loop, blocks: &[Block], edges: &Edges) -> HashSet<Block> {
    let indexes: HashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
    let (mut unconditional, mut furthest_index) = (HashSet::new(), 0);
    for (index, &block) in blocks.iter().enumerate() {
        if furthest_index <= index && outer.analyses.find_loop(block) == Some(outer) {
            unconditional.insert(block);
        }
        let successors = block.successors().filter(|&next| edges.contains(&(block, next)));
        furthest_index = successors.map(|next| indexes[&next]).fold(furthest_index, usize::max);
    }
    unconditional
}

fn find_last_iteration(outer: Loop<'_>) -> Option<Scev<'_>> {
    let latch = outer.latch().filter(|it| it.successors().any(|next| !outer.contains(next)))?;
    let position = outer.predecessor()?.terminator();
    let count = outer.get_exit_count(latch)?;
    (count.ty().element_bits() <= 64 && count.can_expand_at(position)).then_some(count)
}
