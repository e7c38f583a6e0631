//! Finds the blocks through which an iteration can be idle.
//!
//! An iteration that enters any other block is active, so the mask needs none of the conditions
//! that follow.

use std::collections::{HashMap, HashSet};

use crate::analysis::Loop;
use crate::ir::{Block, Opcode, Value};

pub struct IdlePaths<'a> {
    target: Loop<'a>,
    /// The blocks that an iteration can complete without a side effect or a subloop.
    pure_blocks: HashSet<Block>,
    /// The edges that give a header phi another value than its idle one.
    active_edges: HashSet<(Block, Block)>,
}

impl<'a> IdlePaths<'a> {
    /// `None` if every iteration has a side effect or enters a subloop.
    pub fn new(target: Loop<'a>) -> Option<IdlePaths<'a>> {
        let mut pure_blocks = HashSet::new();
        for block in target.list_blocks() {
            if (block == target.header()
                || block.predecessors().any(|it| pure_blocks.contains(&it)))
                && target.analyses.find_loop(block) == Some(target)
                && !block.instructions().any(Value::has_side_effects)
            {
                pure_blocks.insert(block);
            }
        }
        let is_latch_pure = pure_blocks.contains(&target.latch()?);
        is_latch_pure.then(|| IdlePaths { target, pure_blocks, active_edges: HashSet::new() })
    }

    /// Returns the next value of the header phi in idle iterations: `phi` if possible, and otherwise
    /// `phi` plus a constant. It marks the edges that give it another value as active.
    pub fn select_idle_value(&mut self, phi: Value) -> Option<Value> {
        let next = self.target.get_next_value(phi)?;
        let is_increment = |value: &Value| {
            value.is(Opcode::LLVMAdd)
                && value.operand(0) == phi
                && value.operand(1).as_integer().is_some()
        };
        let increments = self.target.instructions().filter(is_increment);
        [phi].into_iter().chain(increments).find(|&candidate| {
            let mut edges = Vec::new();
            let is_possible = self.can_equal(next, candidate, &mut HashMap::new(), &mut edges);
            self.active_edges.extend(edges.into_iter().filter(|_| is_possible));
            is_possible
        })
    }

    /// Follows selects and phis. It adds the edges on which `value` differs to `edges`.
    fn can_equal(
        &self,
        value: Value,
        expected: Value,
        results: &mut HashMap<Value, bool>,
        edges: &mut Vec<(Block, Block)>,
    ) -> bool {
        if value == expected || !self.target.defines(value) {
            return value == expected;
        }
        if let Some(&result) = results.get(&value) {
            return result;
        }
        // This ends the search in a cycle of phis.
        results.insert(value, false);
        let mut result = false;
        if value.is(Opcode::LLVMSelect) {
            result =
                value.operands().skip(1).any(|arm| self.can_equal(arm, expected, results, edges));
        } else if value.is_phi() && value.block() != self.target.header() {
            for (arm, from) in value.incoming().filter(|(_, from)| self.pure_blocks.contains(from))
            {
                match self.can_equal(arm, expected, results, edges) {
                    true => result = true,
                    false => edges.push((from, value.block())),
                }
            }
        }
        results.insert(value, result);
        result
    }

    /// The pure blocks that reach the backedge through no active edge.
    pub fn find_blocks(&self) -> HashSet<Block> {
        let mut blocks = HashSet::new();
        for block in self.target.list_blocks().into_iter().rev() {
            let is_idle_edge = |to| {
                to == self.target.header()
                    || (blocks.contains(&to) && !self.active_edges.contains(&(block, to)))
            };
            if self.pure_blocks.contains(&block) && block.successors().any(is_idle_edge) {
                blocks.insert(block);
            }
        }
        blocks
    }
}
