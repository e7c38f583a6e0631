//! Leaves the loop without repeating the tests of an element at which the vector loop stopped.
//!
//! In `while (*p != ',' && *p != '\n')`, the branch predictor cannot know which test will fail. If
//! they all lead to the same exit with the same values, one branch on a flag can take that exit.

use super::fast_path::FastPath;
use crate::analysis::Loop;
use crate::ir::{Block, Builder, Opcode, Value};

pub struct DirectExit {
    /// The first block that tests an element.
    source: Block,
    exit: Block,
    /// The value of each phi in `exit`.
    phi_values: Vec<Value>,
}

impl DirectExit {
    /// `testing_blocks` are the blocks of `path` whose branch depends on an element.
    pub fn find(target: Loop, path: &FastPath, testing_blocks: &[Block]) -> Option<DirectExit> {
        let is_testing = |block: &Block| testing_blocks.contains(block);
        let first = path.blocks.iter().position(is_testing)?;
        let last = path.blocks.iter().rposition(is_testing)?;
        let bypassed_blocks = &path.blocks[first + 1..=last];
        // The exit's code may depend on a store or on the start of a variable's lifetime.
        let is_required = |value: Value| {
            value.is(Opcode::LLVMStore)
                || value.as_call().is_some_and(|call| call.builtin_name() == Some(b"lifetime"))
        };
        let edges =
            testing_blocks.iter().flat_map(|&block| block.successors().map(move |it| (block, it)));
        let mut exits = edges.filter(|&edge| !path.contains_edge(edge)).map(|(block, exit)| {
            (exit, exit.phis().filter_map(|phi| phi.find_incoming(block)).collect::<Vec<_>>())
        });
        let (source, (exit, phi_values)) = (path.blocks[first], exits.next()?);
        let is_available =
            |&value: &Value| target.analyses.is_available_at(value, source.terminator());
        (!target.contains(exit)
            && exits.all(|other| other.0 == exit && other.1 == phi_values)
            && phi_values.iter().all(is_available)
            && !bypassed_blocks.iter().flat_map(|block| block.instructions()).any(is_required))
        .then_some(DirectExit { source, exit, phi_values })
    }

    /// `will_stop` is true at the end of `latch` if the next iteration fails only tests of elements.
    pub fn insert_branch(&self, header: Block, latch: Block, will_stop: Value) {
        let get_incoming =
            |block| (if block == latch { will_stop } else { will_stop.ty().constant(0) }, block);
        let incoming: Vec<_> = header.predecessors().map(get_incoming).collect();
        let flag = Builder::at_start(header).build_phi(will_stop.ty(), &incoming);
        let tests = self.source.terminator().split_block();
        self.source.remove_terminator().build_conditional_branch(flag, self.exit, tests);
        for (phi, &value) in self.exit.phis().zip(&self.phi_values) {
            phi.add_incoming(value, self.source);
        }
    }
}
