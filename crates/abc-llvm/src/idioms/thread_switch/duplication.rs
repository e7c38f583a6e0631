//! Tail duplication of one block.

use std::collections::HashSet;

use crate::ir::{Block, BlockCopies, Builder, Opcode, Value};

/// The distinct predecessors whose edges can lead to a copy of `block`, in layout order.
pub fn list_redirectable_predecessors(block: Block) -> Vec<Block> {
    use Opcode::{LLVMBr, LLVMInvoke, LLVMSwitch};
    let predecessors: HashSet<Block> = block.predecessors().collect();
    if predecessors.contains(&block) {
        return Vec::new();
    }
    let is_redirectable = |candidate: &Block| {
        predecessors.contains(candidate)
            && matches!(candidate.terminator().opcode(), Some(LLVMBr | LLVMSwitch | LLVMInvoke))
    };
    block.function().blocks().filter(is_redirectable).collect()
}

/// Makes a copy of `block` for each of `edges`: a predecessor, and the successor that `block` takes
/// after that predecessor, if it is known.
pub fn duplicate_block(block: Block, edges: &[(Block, Option<Block>)]) {
    if edges.is_empty() {
        return;
    }
    // The copies of a latch are not latches of the same loop.
    block.terminator().remove_metadata("llvm.loop");
    let originals: Vec<Value> =
        block.instructions().filter(|value| !value.ty().is_void()).collect();
    let copies: Vec<(Block, Vec<Value>)> = edges
        .iter()
        .map(|&(predecessor, known_successor)| create_copy(block, predecessor, known_successor))
        .map(|copy| (copy, copy.instructions().filter(|value| !value.ty().is_void()).collect()))
        .collect();
    for (index, original) in originals.into_iter().enumerate() {
        let alternatives: Vec<_> =
            copies.iter().map(|(copy, values)| (values[index], *copy)).collect();
        original.merge_definitions(&alternatives);
    }
}

/// The copy has the same sequence of instructions as `block`, apart from its terminator.
fn create_copy(block: Block, predecessor: Block, known_successor: Option<Block>) -> Block {
    let copy = BlockCopies::new(&[block]).map_block(block);
    let edge_count = predecessor.successors().filter(|&successor| successor == block).count();
    predecessor.replace_successor(block, copy);
    for (phi, copied_phi) in block.phis().zip(copy.phis()).collect::<Vec<_>>() {
        // In a loop the value may be from `block` itself, and must not be mapped to the copy.
        let value = phi.find_incoming(predecessor).expect("a phi covers every predecessor");
        let incoming = vec![(value, predecessor); edge_count];
        copied_phi.replace_with(Builder::before(copied_phi).build_phi(phi.ty(), &incoming));
    }
    for _ in 0..edge_count {
        block.remove_incoming_block(predecessor);
    }
    if let Some(successor) = known_successor {
        copy.remove_terminator().build_branch(successor);
    }
    // `merge_definitions` later replaces these values by their copies.
    for phi in copy.successors().flat_map(Block::phis) {
        phi.add_incoming(phi.find_incoming(block).expect("a phi covers every predecessor"), copy);
    }
    copy
}
