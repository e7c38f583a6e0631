//! `thread-switch`: threaded dispatch for a `switch` in a loop.
//!
//! In an interpreter or a state machine, every case jumps back to one range check and one indirect
//! jump. That costs a taken branch for each operation, and gives the branch predictor one jump for
//! all transitions. The rewrite has three steps:
//!
//! 1. `jump_table.rs` replaces the `switch` by a table of block addresses and an `indirectbr`.
//! 2. The *dispatch path*, which is the small blocks that lead to the table lookup, is
//!    tail-duplicated, so that each case ends in its own lookup.
//! 3. A copy whose table index is constant branches directly to its case.
//!
//! The other copies share the `indirectbr`, since one for each would make the numbers of edges and
//! phi operands quadratic. LLVM duplicates it after register allocation, as for a computed `goto`.
//!
//! Every execution runs the same operations in the same order as before, so there is no run-time
//! check. A block that must not be duplicated is not part of the dispatch path.

mod duplication;
mod jump_table;

use std::collections::HashSet;

use self::duplication::{duplicate_block, list_redirectable_predecessors};
use self::jump_table::{Dispatch, JumpTable};
use super::matcher::{DEFAULT_CLEANUP, MatchResult, Matcher, Require, Transformation};
use crate::analysis::Loop;
use crate::ir::{Block, Builder, Call, Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::AnyLoop(match_loop), cleanup: DEFAULT_CLEANUP };

/// With fewer distinct successors in the loop, conditional branches are faster.
const MIN_SUCCESSOR_COUNT: usize = 4;
/// The instructions on one route through the dispatch path.
const MAX_PATH_SIZE: usize = 32;
/// The instructions of a block that only some iterations run.
const MAX_MERGE_BLOCK_SIZE: usize = 10;
/// The instructions that the copies of one dispatch path may add, apart from the lookups.
const MAX_ADDED_SIZE: usize = 4000;
const MAX_COPY_COUNT: usize = 512;

fn match_loop(target: Loop<'_>, _parameter: u32) -> MatchResult<'_> {
    let switch = find_largest_switch(target).or_unrelated()?;
    (target.analyses.function.attribute("no-jump-tables") != Some("true"))
        .or_reject("-fno-jump-tables applies to the function")?;
    let table = JumpTable::new(switch).or_reject("the case values are too far apart")?;
    Ok(Box::new(move || {
        let path = PathFinder::find_path(target, switch.block());
        thread_dispatch(path, table.replace_switch());
    }))
}

/// A `switch` in a subloop belongs to that loop's site.
fn find_largest_switch(target: Loop) -> Option<Value> {
    let is_candidate = |switch: &Value| {
        let successors = switch.block().successors().filter(|&block| target.contains(block));
        switch.is(Opcode::LLVMSwitch)
            && target.analyses.find_loop(switch.block()) == Some(target)
            && successors.collect::<HashSet<_>>().len() >= MIN_SUCCESSOR_COUNT
    };
    let switches = target.list_blocks().into_iter().map(Block::terminator).filter(is_candidate);
    switches.max_by_key(|switch| switch.successor_count())
}

/// Searches backwards from the `switch` for the blocks of the dispatch path.
struct PathFinder<'a> {
    target: Loop<'a>,
    switch_block: Block,
    visited: HashSet<Block>,
    path: Vec<Block>,
}

impl PathFinder<'_> {
    /// Returns each block after its predecessors.
    fn find_path(target: Loop, switch_block: Block) -> Vec<Block> {
        let mut finder =
            PathFinder { target, switch_block, visited: HashSet::new(), path: Vec::new() };
        finder.visit_block(switch_block, MAX_PATH_SIZE);
        finder.path
    }

    fn visit_block(&mut self, block: Block, size_limit: usize) {
        let size = count_operations(block);
        if size > size_limit || !self.is_on_path(block, size) || !self.visited.insert(block) {
            return;
        }
        for predecessor in list_redirectable_predecessors(block) {
            self.visit_block(predecessor, size_limit - size);
        }
        self.path.push(block);
    }

    fn is_on_path(&self, block: Block, size: usize) -> bool {
        let analyses = self.target.analyses;
        let is_in_enclosing_loop =
            analyses.find_loop(block).is_some_and(|it| it.contains(self.switch_block));
        let is_small_merge = size <= MAX_MERGE_BLOCK_SIZE && block.predecessors().nth(1).is_some();
        is_in_enclosing_loop
            && (block == self.switch_block || block.terminator().is(Opcode::LLVMBr))
            && (is_small_merge || analyses.dominates(block, self.switch_block))
            && block.instructions().all(can_duplicate)
    }
}

fn count_operations(block: Block) -> usize {
    block.instructions().filter(|instruction| !instruction.is_phi()).count()
}

fn can_duplicate(instruction: Value) -> bool {
    let is_unique = |call: Call| {
        let has_attribute = |name| {
            call.has_attribute(name) || call.callee().is_some_and(|it| it.has_attribute(name))
        };
        // The accesses in a `noalias` scope must be copied together with its declaration.
        call.is_inline_assembly()
            || call.builtin_name() == Some(b"experimental")
            || ["noduplicate", "convergent", "returns_twice"].into_iter().any(has_attribute)
    };
    !matches!(instruction.opcode(), Some(Opcode::LLVMAlloca | Opcode::LLVMLandingPad))
        && !instruction.as_call().is_some_and(is_unique)
}

fn thread_dispatch(path: Vec<Block>, dispatch: Dispatch) {
    let mut remaining_size = MAX_ADDED_SIZE;
    for block in path {
        let size = count_operations(block);
        remaining_size -= size * duplicate_for_predecessors(block, remaining_size / size);
    }
    duplicate_for_predecessors(dispatch.lookup_block, MAX_COPY_COUNT);

    let mut direct_edges = Vec::new();
    for lookup_block in list_redirectable_predecessors(dispatch.jump_block) {
        let address = lookup_block.instructions().find(|value| value.is(Opcode::LLVMLoad));
        let address = address.expect("a lookup block loads from the table");
        match dispatch.find_constant_destination(address) {
            Some(destination) => direct_edges.push((lookup_block, Some(destination))),
            None => prevent_tail_merging(address),
        }
    }
    duplicate_block(dispatch.jump_block, &direct_edges);
}

/// Gives each predecessor its own copy of `block`, up to `limit` copies. Returns their number.
fn duplicate_for_predecessors(block: Block, limit: usize) -> usize {
    let predecessors = list_redirectable_predecessors(block).into_iter().skip(1);
    let edges: Vec<_> = predecessors.take(limit.min(MAX_COPY_COUNT)).map(|it| (it, None)).collect();
    duplicate_block(block, &edges);
    edges.len()
}

/// Neither SimplifyCFG nor the code generator merges block tails across inline assembly.
fn prevent_tail_merging(address: Value) {
    let copy = Builder::before(address.next_instruction()).build_pure_opaque_copy(address);
    address.replace_uses_with(copy);
    copy.set_operand(0, address);
}
