//! Selects between a loop and a copy of it at run time.

use crate::analysis::Loop;
use crate::ir::{Block, BlockCopies, Value};

pub struct VersionedLoop {
    /// The blocks of the copy, which runs if the condition is true.
    pub copies: BlockCopies,
    pub copy_preheader: Block,
}

/// `target` must be in canonical form and safe to clone, and `condition` must be available at the
/// end of its preheader. Both versions keep their exits, which get a phi operand for each.
pub fn version_loop(target: Loop, condition: Value) -> VersionedLoop {
    let (header, mut blocks) = (target.header(), target.list_blocks());
    let exit_edges = target.list_exit_edges();
    let selector = target.predecessor().expect("a canonical loop has a preheader");
    let preheader = selector.terminator().split_block();
    debug_assert!(preheader.successors().eq([header]));
    blocks.insert(0, preheader);
    let copies = BlockCopies::new(&blocks);
    for (exiting, exit) in exit_edges {
        for phi in exit.phis() {
            let value = phi.find_incoming(exiting).expect("a phi has a value for each edge");
            phi.add_incoming(copies.map_value(value), copies.map_block(exiting));
        }
    }
    let copy_preheader = copies.map_block(preheader);
    selector.remove_terminator().build_conditional_branch(condition, copy_preheader, preheader);
    VersionedLoop { copies, copy_preheader }
}
