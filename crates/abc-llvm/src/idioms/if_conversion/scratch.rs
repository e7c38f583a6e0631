//! Memory accesses, and the stack slots that they use in place of their address when they are skipped.

use crate::ir::{AttributeOwner, Block, Builder, Opcode, Value};

const MAX_ACCESS_SIZE: u32 = 64;
const MAX_ALIGNMENT: u32 = 16;
/// Marks the `alloca`, with the size of one slot, so that a function's loops can share it.
const SLOT_SIZE_TAG: &str = "abc.scratch";

/// A load, a store, or a memory intrinsic of constant size.
#[derive(Clone, Copy)]
pub struct Access {
    pub instruction: Value,
    size: u32,
    /// The operand indexes of the addresses.
    source: Option<usize>,
    destination: Option<usize>,
}

impl Access {
    /// `None` if `instruction` is volatile or atomic, too large, or no access.
    pub fn new(instruction: Value) -> Option<Access> {
        let (size, source, destination) = if instruction.is_simple_access() {
            let size = instruction.access_size().max(instruction.alignment().into());
            (instruction.alignment() <= MAX_ALIGNMENT).then_some(())?;
            match instruction.is(Opcode::LLVMLoad) {
                true => (size, Some(0), None),
                false => (size, None, Some(1)),
            }
        } else {
            let source = match instruction.as_call()?.callee()?.name() {
                b"llvm.memcpy.p0.p0.i64" | b"llvm.memmove.p0.p0.i64" => Some(1),
                b"llvm.memset.p0.i64" => None,
                _ => return None,
            };
            let is_volatile = instruction.operand(3).as_integer() != Some(0);
            (instruction.operand(2).as_integer().filter(|_| !is_volatile)? as u64, source, Some(0))
        };
        let size = u32::try_from(size).ok().filter(|&size| size <= MAX_ACCESS_SIZE)?;
        Some(Access { instruction, size, source, destination })
    }

    /// Whether one instruction with selected operands can replace both accesses.
    pub fn can_merge_with(self, other: Access) -> bool {
        let (first, second) = (self.instruction, other.instruction);
        first.opcode() == second.opcode()
            && match first.as_call().zip(second.as_call()) {
                Some((first, second)) => {
                    first.called_value() == second.called_value() && self.size == other.size
                }
                None => first.access_type() == second.access_type(),
            }
    }

    /// Lowers the alignment to one that holds for the addresses of both accesses.
    pub fn merge_alignment(self, other: Access) {
        if self.instruction.as_call().is_none() {
            let alignment = self.instruction.alignment().min(other.instruction.alignment());
            self.instruction.set_alignment(alignment);
        }
    }

    /// Drops the facts about the original addresses.
    pub fn drop_annotations(self) {
        self.instruction.prepare_for_speculation();
        if let Some(call) = self.instruction.as_call() {
            for index in self.source.into_iter().chain(self.destination) {
                AttributeOwner::Call(call).set_integer(index as u32 + 1, "align", 1);
            }
        }
    }
}

/// Loads have their own slot, so they read zeros and never wait for a skipped store.
#[derive(Clone, Copy)]
pub struct ScratchSlots {
    source: Value,
    destination: Value,
}

impl ScratchSlots {
    /// Returns slots that fit each of `accesses`, and are available after `preheader`.
    pub fn allocate(
        accesses: impl Iterator<Item = Access>,
        preheader: Block,
    ) -> Option<ScratchSlots> {
        let size = accesses.map(|access| access.size).max()?.next_power_of_two().max(8);
        let builder = Builder::before(preheader.terminator());
        let slot_type = builder.integer_type(64).vector_of(size / 8);
        let entry = preheader.function().entry_block();
        let is_reusable = |value: &Value| value.get_integer_metadata(SLOT_SIZE_TAG) == Some(size);
        let slots = entry.instructions().find(is_reusable).unwrap_or_else(|| {
            let ty = builder.integer_type(64).vector_of(size / 4);
            let slots = Builder::before(entry.first_non_phi()).build_alloca(ty);
            slots.set_alignment(size.min(MAX_ALIGNMENT));
            slots.set_integer_metadata(SLOT_SIZE_TAG, size);
            slots
        });
        // SROA would replace a select that it knows to point into the stack by a branch.
        let source = builder.build_opaque_copy(slots, false);
        builder.build_unaligned_store(slot_type.constant(0), source);
        let offset = builder.integer_type(64).constant(size.into());
        Some(ScratchSlots { source, destination: builder.build_byte_offset(source, offset) })
    }

    /// The indexes of the address operands of `access`, each with its slot.
    pub fn assign_slots(self, access: Access) -> impl Iterator<Item = (usize, Value)> {
        let source = access.source.map(|index| (index, self.source));
        source.into_iter().chain(access.destination.map(|index| (index, self.destination)))
    }
}
