//! Inspects and changes the control-flow graph. No change here updates an analysis.

use std::collections::HashMap;
use std::ptr::null_mut;

use llvm_sys::LLVMLinkage;
use llvm_sys::comdat::{LLVMGetComdat, LLVMSetComdat};
use llvm_sys::core::*;

use super::{Block, Builder, Call, Function, Opcode, Value};
use crate::ffi::{self, llvm};

impl Block {
    pub fn phis(self) -> impl Iterator<Item = Value> {
        self.instructions().take_while(|instruction| instruction.is_phi())
    }

    /// The first instruction that is not a phi.
    pub fn first_non_phi(self) -> Value {
        self.instructions().find(|value| !value.is_phi()).expect("a block has a terminator")
    }

    /// One block for each incoming edge.
    pub fn predecessors(self) -> impl Iterator<Item = Block> {
        let users = Value(llvm!(LLVMBasicBlockAsValue(self.0))).users();
        users.filter(|user| user.opcode().is_some()).map(Value::block)
    }

    /// The condition and the successors, if the block ends in a conditional `br`.
    pub fn as_conditional_branch(self) -> Option<(Value, [Block; 2])> {
        let terminator = self.terminator();
        (terminator.is(Opcode::LLVMBr) && terminator.successor_count() == 2).then(|| {
            let successors = [0, 1].map(|index| llvm!(LLVMGetSuccessor(terminator.0, index)));
            (terminator.condition(), successors.map(Block))
        })
    }

    /// Creates an empty block, and puts it before this one in the layout.
    pub fn insert_block_before(self) -> Block {
        let context = llvm!(LLVMGetValueContext(self.function().0));
        Block(llvm!(LLVMInsertBasicBlockInContext(context, self.0, c"".as_ptr())))
    }

    /// Redirects the edges to `previous`. It updates no phi.
    pub fn replace_successor(self, previous: Block, replacement: Block) {
        for (index, _) in self.successors().enumerate().filter(|&(_, block)| block == previous) {
            llvm!(LLVMSetSuccessor(self.terminator().0, index as u32, replacement.0));
        }
    }

    /// Makes the block's phis take from `replacement` what they took from `previous`.
    pub fn replace_incoming_block(self, previous: Block, replacement: Block) {
        llvm!(ffi::abc_replace_incoming_block(self.0, previous.0, replacement.0))
    }

    /// Removes one edge from `predecessor` from the block's phis.
    pub fn remove_incoming_block(self, predecessor: Block) {
        llvm!(ffi::abc_remove_incoming_block(self.0, predecessor.0))
    }

    /// Erases the terminator, and returns a builder at the block's end with its debug location.
    pub fn remove_terminator(self) -> Builder {
        let builder = Builder::before(self.terminator());
        builder.position_at_end(self);
        self.terminator().erase();
        builder
    }
}

impl Value {
    /// Moves this instruction and the rest of its block to a new block, which the old one branches to.
    pub fn split_block(self) -> Block {
        Block(llvm!(ffi::abc_split_block(self.0)))
    }

    /// Restores SSA form after `alternatives` to this instruction were added: each is a value, and
    /// the block at whose end it replaces the instruction.
    pub fn merge_definitions(self, alternatives: &[(Value, Block)]) {
        let (values, blocks): (Vec<_>, Vec<_>) =
            alternatives.iter().map(|&(value, block)| (value.0, block.0)).unzip();
        llvm!(ffi::abc_merge_definitions(self.0, blocks.as_ptr(), values.as_ptr(), values.len()))
    }
}

impl Call {
    /// Returns a block without phis that only the normal return of the call leads to.
    pub fn split_after(self) -> Block {
        let block = self.0.block();
        if let Some(next) = block.instructions().skip_while(|&value| value != self.0).nth(1) {
            return next.split_block();
        }
        let normal = block.successors().next().expect("an invoke has a normal destination");
        let join = normal.insert_block_before();
        let builder = Builder::before(self.0);
        builder.position_at_end(join);
        builder.build_branch(normal);
        block.replace_successor(normal, join);
        normal.replace_incoming_block(block, join);
        join
    }
}

impl Function {
    pub fn entry_block(self) -> Block {
        Block(llvm!(LLVMGetEntryBasicBlock(self.0)))
    }

    /// Creates a constant array of the addresses of `blocks`. It is in the function's comdat, since
    /// the linker must discard both or neither.
    pub fn create_address_table(self, blocks: &[Block]) -> Value {
        let mut addresses: Vec<_> =
            blocks.iter().map(|block| llvm!(LLVMBlockAddress(self.0, block.0))).collect();
        let (module, count) = (self.module(), addresses.len() as u64);
        llvm!({
            let array = LLVMConstArray2(module.pointer_type().0, addresses.as_mut_ptr(), count);
            let table = LLVMAddGlobal(module.0, LLVMTypeOf(array), c"abc.jump_table".as_ptr());
            LLVMSetInitializer(table, array);
            LLVMSetGlobalConstant(table, 1);
            LLVMSetLinkage(table, LLVMLinkage::LLVMPrivateLinkage);
            LLVMSetComdat(table, LLVMGetComdat(self.0));
            Value(table)
        })
    }

    pub fn remove_unreachable_blocks(self) {
        llvm!(ffi::abc_remove_unreachable_blocks(self.0))
    }
}

/// Copies of some blocks. References between the originals become references between the copies.
pub struct BlockCopies {
    blocks: HashMap<Block, Block>,
    values: HashMap<Value, Value>,
}

impl BlockCopies {
    /// Nothing branches to the copies yet, and no phi outside them is updated.
    pub fn new(originals: &[Block]) -> BlockCopies {
        let mut copies = vec![Block(null_mut()); originals.len()];
        llvm!(ffi::abc_copy_blocks(
            originals.as_ptr().cast(),
            copies.as_mut_ptr().cast(),
            originals.len()
        ));
        let blocks: HashMap<_, _> = originals.iter().copied().zip(copies).collect();
        let values =
            blocks.iter().flat_map(|(old, new)| old.instructions().zip(new.instructions()));
        BlockCopies { values: values.collect(), blocks }
    }

    /// The copy of `block`, or `block` if it was not copied.
    pub fn map_block(&self, block: Block) -> Block {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    /// The copy of `value`, or `value` if it was not copied.
    pub fn map_value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }
}
