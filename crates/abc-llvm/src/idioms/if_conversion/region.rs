//! Finds the regions that can be if-converted.

use std::collections::{HashMap, HashSet};

use super::predictability::is_unpredictable;
use super::scratch::Access;
use crate::analysis::{Analyses, Loop};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Opcode, Value};
use crate::legality::float_exceptions::can_raise;

const MAX_CASE_COUNT: u32 = 6;
const MAX_BLOCK_COUNT: usize = 24;
/// Bounds the work for each nest, in which every loop lists the blocks of its subloops.
const MAX_LOOP_BLOCK_COUNT: usize = 2000;
/// How far back the search for an earlier access to the same address goes, in instructions.
const MAX_SEARCH_DISTANCE: usize = 32;
const TOO_LARGE: &str = "the conditional code is too long to execute unconditionally";

#[derive(Clone, Copy)]
pub struct RegionLimits {
    /// The estimated machine instructions in the blocks after the head.
    pub max_cost: u32,
    /// Whether the region may have edges to blocks of the loop other than its join block.
    pub allows_side_exits: bool,
}

/// An acyclic set of blocks that is entered only through the branch or `switch` of `head`. All its
/// successors in the loop lead to a common join block, which is not part of the region.
pub struct Region {
    pub head: Block,
    /// In reverse postorder, without `head`.
    pub blocks: Vec<Block>,
    /// The loads that can keep their address when they are skipped.
    safe_loads: HashSet<Value>,
}

impl Region {
    /// Returns disjoint regions of `target` whose branch is likely to be unpredictable, in reverse
    /// postorder. Subloops are sites of their own.
    pub fn find_all(target: Loop, limits: RegionLimits) -> Result<Vec<Region>, Mismatch> {
        (3..=MAX_LOOP_BLOCK_COUNT).contains(&target.block_count()).or_unrelated()?;
        let mut blocks = target.list_blocks();
        blocks.retain(|&block| target.analyses.find_loop(block) == Some(target));
        let order = blocks.iter().enumerate().map(|(index, &block)| (block, index)).collect();
        let finder = RegionFinder { target, limits, order };
        let (mut regions, mut covered) = (Vec::new(), HashSet::new());
        let mut mismatch = Mismatch::Unrelated;
        for head in blocks {
            if !covered.contains(&head) && finder.is_candidate(head) {
                match finder.find_region(head) {
                    Ok(region) => {
                        covered.extend(region.blocks.iter().copied());
                        regions.push(region);
                    }
                    Err(Mismatch::Unrelated) => {}
                    Err(rejection) => mismatch = rejection,
                }
            }
        }
        (!regions.is_empty()).then_some(regions).ok_or(mismatch)
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.instructions())
    }

    /// `None` unless `instruction` is an access that must not use its address when it is skipped.
    pub fn as_predicated_access(&self, instruction: Value) -> Option<Access> {
        Access::new(instruction).filter(|_| !self.safe_loads.contains(&instruction))
    }

    pub fn list_predicated_accesses(&self) -> Vec<Access> {
        self.instructions().filter_map(|value| self.as_predicated_access(value)).collect()
    }
}

struct RegionFinder<'a> {
    target: Loop<'a>,
    limits: RegionLimits,
    /// The index of each block in reverse postorder, except those of subloops.
    order: HashMap<Block, usize>,
}

impl RegionFinder<'_> {
    fn is_candidate(&self, head: Block) -> bool {
        get_branch_condition(head).is_some_and(|condition| {
            let arms = self.list_arms(head);
            arms.len() > 1
                && arms.iter().all(|arm| self.order.contains_key(arm))
                && is_unpredictable(head.terminator(), condition, self.target)
        })
    }

    /// The distinct successors of `head` in the loop.
    fn list_arms(&self, head: Block) -> Vec<Block> {
        let mut seen = HashSet::new();
        head.successors().filter(|&arm| self.target.contains(arm) && seen.insert(arm)).collect()
    }

    fn find_region(&self, head: Block) -> Result<Region, Mismatch> {
        let (mut blocks, obstacle) = self.grow_region(head);
        if let Some(obstacle) = obstacle {
            let join = self.find_first_join(head, &blocks);
            let join = join.filter(|_| self.limits.allows_side_exits).or_mismatch(obstacle)?;
            retain_ancestors(&mut blocks, join);
        }
        let instructions = blocks.iter().flat_map(|block| block.instructions());
        let is_safe = |&value: &Value| is_safe_load(self.target.analyses, value, head);
        Ok(Region { head, safe_loads: instructions.filter(is_safe).collect(), blocks })
    }

    /// Adds blocks until all paths in the loop meet. If they do not, it also returns the reason.
    fn grow_region(&self, head: Block) -> (Vec<Block>, Option<Mismatch>) {
        let (mut blocks, mut frontier) = (Vec::new(), self.list_arms(head));
        let (mut total_cost, mut obstacle) = (0, Mismatch::Unrelated);
        let mut refused = Vec::new();
        while frontier.len() > 1 {
            let is_ready = |block: &Block| {
                self.order.contains_key(block)
                    && *block != self.target.header()
                    && !refused.contains(block)
                    && block.predecessors().all(|from| from == head || blocks.contains(&from))
            };
            let next = frontier.iter().copied().filter(is_ready).min_by_key(|it| self.order[it]);
            let Some(block) = next.filter(|_| blocks.len() < MAX_BLOCK_COUNT) else {
                return (blocks, Some(obstacle));
            };
            match compute_cost(self.target.analyses, block, self.limits.max_cost - total_cost) {
                Ok(cost) => {
                    total_cost += cost;
                    blocks.push(block);
                    frontier.retain(|&other| other != block);
                    for successor in block.successors().filter(|&it| self.target.contains(it)) {
                        frontier.extend((!frontier.contains(&successor)).then_some(successor));
                    }
                }
                Err(mismatch) => {
                    obstacle = mismatch;
                    refused.push(block);
                }
            }
        }
        (blocks, None)
    }

    /// The first block that all arms of `head` reach through `blocks`.
    fn find_first_join(&self, head: Block, blocks: &[Block]) -> Option<Block> {
        let list_reached = |arm| {
            let mut reached = vec![arm];
            for block in blocks {
                if reached.contains(block) {
                    reached.extend(block.successors());
                }
            }
            reached
        };
        let reached: Vec<_> = self.list_arms(head).into_iter().map(list_reached).collect();
        let joins =
            reached[0].iter().copied().filter(|it| reached.iter().all(|set| set.contains(it)));
        joins.filter(|block| self.order.contains_key(block)).min_by_key(|block| self.order[block])
    }
}

/// Fails if `block` costs more than `max_cost`, or cannot run unconditionally.
pub fn compute_cost(analyses: &Analyses, block: Block, max_cost: u32) -> Result<u32, Mismatch> {
    (block.terminator().is(Opcode::LLVMBr) || get_branch_condition(block).is_some())
        .or_unrelated()?;
    let mut total_cost = 0;
    for instruction in block.instructions() {
        total_cost += compute_instruction_cost(analyses, instruction)?;
        (total_cost <= max_cost).or_reject(TOO_LARGE)?;
    }
    Ok(total_cost)
}

fn compute_instruction_cost(analyses: &Analyses, instruction: Value) -> Result<u32, Mismatch> {
    use Opcode::*;
    if instruction.is(LLVMBr) || instruction.is(LLVMSwitch) {
        return Ok(instruction.successor_count() - 1);
    }
    if is_optimization_hint(instruction) {
        return Ok(0);
    }
    if instruction.is_phi() || Access::new(instruction).is_some() {
        return Ok(if instruction.is_phi() { 1 } else { 2 });
    }
    instruction.as_call().is_none_or(|call| call.is_intrinsic()).or_unrelated()?;
    (analyses.is_speculatable(instruction, analyses.function.entry_block().terminator())
        && !instruction.effects().may_read)
        .or_reject("a conditional operation may trap, or is volatile or atomic")?;
    if can_raise(instruction) {
        let mut types = instruction.operands().chain([instruction]).map(Value::ty);
        types.all(|ty| !ty.is_float() || ty.is_sse_float()).or_unrelated()?;
        let is_slow = instruction.is(LLVMFDiv)
            || instruction.as_call().is_some_and(|call| call.builtin_name() != Some(b"fmuladd"));
        return (!instruction.is(LLVMFRem)).then_some(if is_slow { 10 } else { 3 }).or_unrelated();
    }
    Ok(match instruction.opcode() {
        Some(LLVMGetElementPtr | LLVMZExt | LLVMTrunc | LLVMBitCast | LLVMFreeze) => 0,
        Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => 4,
        _ => 1,
    })
}

/// The operand of the conditional `br` or the small `switch` that ends `block`.
pub fn get_branch_condition(block: Block) -> Option<Value> {
    let terminator = block.terminator();
    match terminator.is(Opcode::LLVMSwitch) {
        true => (terminator.successor_count() <= MAX_CASE_COUNT + 1).then(|| terminator.operand(0)),
        false => Some(block.as_conditional_branch()?.0),
    }
}

/// An intrinsic that can be deleted.
pub fn is_optimization_hint(instruction: Value) -> bool {
    let name = instruction.as_call().and_then(|call| call.callee()).map(|callee| callee.name());
    matches!(name, Some(b"llvm.assume"))
}

/// Keeps those of `blocks`, which are in topological order, that have a path to `join`.
fn retain_ancestors(blocks: &mut Vec<Block>, join: Block) {
    let mut ancestors = Vec::new();
    for &block in blocks.iter().rev() {
        if block.successors().any(|next| next == join || ancestors.contains(&next)) {
            ancestors.push(block);
        }
    }
    blocks.retain(|block| ancestors.contains(block));
}

/// Whether `instruction` is a load whose address is readable whenever `head` ends.
fn is_safe_load(analyses: &Analyses, instruction: Value, head: Block) -> bool {
    if !instruction.is(Opcode::LLVMLoad) {
        return false;
    }
    let (address, position) = (instruction.operand(0), head.terminator());
    // What is known about a pointer that the region itself loads does not hold when it is skipped.
    let base = analyses.strip_constant_offset(address).0;
    if analyses.is_available_at(base, position) && analyses.is_speculatable(instruction, position) {
        return true;
    }
    let earlier: Vec<_> = head.instructions().collect();
    // A call could free the memory.
    let earlier = earlier.into_iter().rev().take(MAX_SEARCH_DISTANCE);
    earlier.take_while(|value| value.as_call().is_none_or(|_| !value.effects().may_write)).any(
        |access| {
            access.is_simple_access()
                && access.access_address() == Some(address)
                && access.access_size() >= instruction.access_size()
                && access.alignment() >= instruction.alignment()
        },
    )
}
