//! Counters that the loop keeps in memory, as in `if (p(x)) stats->count++`.
//!
//! A strip updates such a counter once, and only if the original would store to it. That is
//! invisible if the counter is disjoint from the other counters and from all that the test reads,
//! which the preheader checks.

use crate::analysis::Loop;
use crate::ir::{Opcode, Value};

/// A store of `previous + amount` to a loop-invariant address.
#[derive(Clone, Copy)]
pub struct MemoryCounter {
    pub store: Value,
    /// A load from the same address, or a header phi if LLVM has forwarded the stored value.
    pub previous: Value,
    pub amount: i64,
}

impl MemoryCounter {
    pub fn find(store: Value, target: Loop) -> Option<MemoryCounter> {
        (store.is(Opcode::LLVMStore) && !target.defines(store.operand(1))).then_some(())?;
        let (sum, block) = (store.operand(0), store.block());
        (sum.is(Opcode::LLVMAdd) && sum.block() == block && sum.ty().element_bits() <= 64)
            .then_some(())?;
        let (previous, amount) = (sum.operand(0), sum.operand(1).as_integer()?);
        let is_counter = match previous.opcode()? {
            Opcode::LLVMLoad => {
                previous.block() == block
                    && previous.operand(0) == store.operand(1)
                    && previous.count_uses(2) == 1
                    && sum.count_uses(2) == 1
            }
            Opcode::LLVMPHI if previous.block() == target.header() => {
                let next = target.get_next_value(previous).filter(|next| next.is_phi())?;
                Some(next.block()) == target.latch()
                    && block.successors().count() == 1
                    && next.find_incoming(block) == Some(sum)
                    && next.incoming().all(|(value, from)| from == block || value == previous)
            }
            _ => false,
        };
        (is_counter && !sum.ty().is_vector()).then_some(MemoryCounter { store, previous, amount })
    }
}
