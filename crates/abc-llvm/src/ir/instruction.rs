//! The methods of particular kinds of instruction: accesses, comparisons and phis.

use llvm_sys::core::*;

use super::{Block, IntPredicate, Opcode, Type, Value};
use crate::ffi::{self, InstructionEffects, llvm};

impl Value {
    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    /// The instruction after this one, which must not be a terminator.
    pub fn next_instruction(self) -> Value {
        Value(llvm!(LLVMGetNextInstruction(self.0)))
    }

    pub fn effects(self) -> InstructionEffects {
        let mut effects = InstructionEffects::default();
        llvm!(ffi::abc_get_effects(self.0, &mut effects));
        effects
    }

    /// Whether the instruction may write memory, throw or not return.
    pub fn has_side_effects(self) -> bool {
        let effects = self.effects();
        effects.may_write || !effects.always_continues
    }

    /// The address of a load or a store.
    pub fn access_address(self) -> Option<Value> {
        match self.opcode()? {
            Opcode::LLVMLoad => Some(self.operand(0)),
            Opcode::LLVMStore => Some(self.operand(1)),
            _ => None,
        }
    }

    /// The type that a load or a store accesses.
    pub fn access_type(self) -> Type {
        if self.is(Opcode::LLVMStore) { self.operand(0).ty() } else { self.ty() }
    }

    /// The number of bytes that a load or a store accesses.
    pub fn access_size(self) -> u64 {
        self.block().function().module().get_store_size(self.access_type())
    }

    /// Whether it is a load or a store in the default address space, and neither volatile nor atomic.
    pub fn is_simple_access(self) -> bool {
        self.access_address().is_some_and(|address| {
            llvm!(LLVMGetVolatile(self.0) == 0 && LLVMGetPointerAddressSpace(address.ty().0) == 0)
                && !self.is_atomic()
        })
    }

    pub fn set_volatile(self) {
        llvm!(LLVMSetVolatile(self.0, 1))
    }

    /// The predicate of an `icmp`.
    pub fn integer_predicate(self) -> Option<IntPredicate> {
        self.is(Opcode::LLVMICmp).then(|| llvm!(LLVMGetICmpPredicate(self.0)))
    }

    /// The values and blocks of a phi.
    pub fn incoming(self) -> impl Iterator<Item = (Value, Block)> {
        (0..llvm!(LLVMCountIncoming(self.0))).map(move |index| {
            llvm!((
                Value(LLVMGetIncomingValue(self.0, index)),
                Block(LLVMGetIncomingBlock(self.0, index))
            ))
        })
    }

    pub fn find_incoming(self, predecessor: Block) -> Option<Value> {
        self.incoming().find(|&(_, block)| block == predecessor).map(|(value, _)| value)
    }

    pub fn add_incoming(self, mut value: Value, mut predecessor: Block) {
        llvm!(LLVMAddIncoming(self.0, &mut value.0, &mut predecessor.0, 1))
    }

    /// Replaces the value that a phi takes from `predecessor`.
    pub fn set_incoming(self, predecessor: Block, value: Value) {
        for (index, _) in self.incoming().enumerate().filter(|(_, edge)| edge.1 == predecessor) {
            self.set_operand(index, value);
        }
    }

    pub fn replace_uses_with(self, replacement: Value) {
        llvm!(LLVMReplaceAllUsesWith(self.0, replacement.0))
    }

    pub fn replace_operand(self, previous: Value, replacement: Value) {
        for index in (0..self.operand_count()).filter(|&index| self.operand(index) == previous) {
            self.set_operand(index, replacement);
        }
    }

    /// Drops the flags, attributes and metadata that hold only where the instruction was.
    pub fn prepare_for_speculation(self) {
        llvm!(ffi::abc_prepare_for_speculation(self.0))
    }

    /// Copies the metadata of this name from `source`. A `source` without it removes it.
    pub fn copy_metadata(self, name: &str, source: Value) {
        let kind = self.metadata_kind(name);
        llvm!(LLVMSetMetadata(self.0, kind, LLVMGetMetadata(source.0, kind)))
    }

    /// Whether it is an intrinsic that only informs the optimizer.
    pub fn is_optimizer_hint(self) -> bool {
        self.as_call().and_then(|call| call.callee()).is_some_and(|callee| {
            matches!(callee.name(), b"llvm.assume" | b"llvm.experimental.noalias.scope.decl")
        })
    }

    /// The source line of an instruction, if the module has line tables.
    pub fn source_line(self) -> Option<u32> {
        Some(llvm!(LLVMGetDebugLocLine(self.0))).filter(|&line| line > 0)
    }
}
