//! Replaces a `switch` by a range check, a table lookup and an `indirectbr`.

use std::collections::HashMap;

use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};

const MAX_ENTRY_COUNT: u64 = 1024;
/// An operand with at most this many values gets an entry for each, and no range check.
const MAX_COMPLETE_ENTRY_COUNT: u64 = 256;
/// A table starts at 0 if that adds at most this many entries, which saves a subtraction.
const MAX_PADDING_COUNT: i64 = 64;
/// Bounds the recursion that evaluates a table index.
const MAX_EVALUATION_DEPTH: u32 = 16;

pub struct JumpTable {
    switch: Value,
    /// The operand that selects the first entry.
    first_value: i64,
    entry_count: u64,
    needs_range_check: bool,
}

/// The code that has replaced a `switch`.
pub struct Dispatch {
    /// Loads the table entry, and branches to `jump_block`.
    pub lookup_block: Block,
    pub jump_block: Block,
    entries: Vec<Block>,
}

impl JumpTable {
    /// `None` if the table would be too large.
    pub fn new(switch: Value) -> Option<JumpTable> {
        let values: Option<Vec<i64>> =
            switch.switch_cases().map(|(value, _)| value.as_integer()).collect();
        let values = values?;
        let operand_bound = compute_upper_bound(switch.operand(0));
        if operand_bound < MAX_COMPLETE_ENTRY_COUNT {
            let entry_count = operand_bound + 1;
            return Some(JumpTable {
                switch,
                first_value: 0,
                entry_count,
                needs_range_check: false,
            });
        }
        let (minimum, maximum) = (*values.iter().min()?, *values.iter().max()?);
        let first_value = if (0..=MAX_PADDING_COUNT).contains(&minimum) { 0 } else { minimum };
        let entry_count = maximum.abs_diff(first_value).checked_add(1)?;
        let table = JumpTable { switch, first_value, entry_count, needs_range_check: true };
        (entry_count <= MAX_ENTRY_COUNT).then_some(table)
    }

    pub fn replace_switch(&self) -> Dispatch {
        let (block, operand) = (self.switch.block(), self.switch.operand(0));
        let edge_blocks = self.split_edges();
        let default = block.successors().next().expect("a switch has a default successor");
        let entries = self.list_entries(default);
        let destinations: Vec<Block> =
            edge_blocks.into_iter().filter(|edge_block| entries.contains(edge_block)).collect();
        let [lookup_block, jump_block] = [(); 2].map(|()| default.insert_block_before());

        let builder = block.remove_terminator();
        let offset = builder.build_sub(operand, operand.ty().signed_constant(self.first_value));
        let index = builder.build_unsigned_cast(offset, builder.integer_type(64));
        if self.needs_range_check {
            let limit = index.ty().constant(self.entry_count);
            let is_in_range = builder.build_compare(IntPredicate::LLVMIntULT, index, limit);
            let branch = builder.build_conditional_branch(is_in_range, lookup_block, default);
            branch.set_branch_weights([destinations.len() as u32, 1]);
        } else {
            builder.build_branch(lookup_block);
        }

        builder.position_at_end(lookup_block);
        let table = block.function().create_address_table(&entries);
        let entry = builder.build_element_address(table.ty(), table, index);
        let address = builder.build_load(table.ty(), entry);
        builder.build_branch(jump_block);
        builder.position_at_end(jump_block);
        builder.build_indirect_branch(address, &destinations);
        Dispatch { lookup_block, jump_block, entries }
    }

    /// Puts a block before each successor, since an edge of an `indirectbr` cannot be redirected.
    /// Returns these blocks, which have no phis.
    fn split_edges(&self) -> Vec<Block> {
        let block = self.switch.block();
        let successors: Vec<Block> = block.successors().collect();
        let mut edge_counts: HashMap<Block, usize> = HashMap::new();
        successors.iter().for_each(|&successor| *edge_counts.entry(successor).or_default() += 1);
        let builder = Builder::before(self.switch);
        let split_edge = |successor: Block| {
            for _ in 1..edge_counts.remove(&successor)? {
                successor.remove_incoming_block(block);
            }
            let edge_block = successor.insert_block_before();
            builder.position_at_end(edge_block);
            builder.build_branch(successor);
            block.replace_successor(successor, edge_block);
            successor.replace_incoming_block(block, edge_block);
            Some(edge_block)
        };
        successors.into_iter().filter_map(split_edge).collect()
    }

    fn list_entries(&self, default: Block) -> Vec<Block> {
        let mut entries = vec![default; self.entry_count as usize];
        for (value, successor) in self.switch.switch_cases() {
            let number = value.as_integer().expect("a case value has at most 64 bits");
            let index = number.wrapping_sub(self.first_value) as u64 & get_type_mask(value);
            // A case above the operand's upper bound is unreachable.
            if let Some(entry) = entries.get_mut(index as usize) {
                *entry = successor;
            }
        }
        entries
    }
}

impl Dispatch {
    /// The block that the table lookup `load` yields, if its index is constant.
    pub fn find_constant_destination(&self, load: Value) -> Option<Block> {
        let entry = Some(load.operand(0)).filter(|entry| entry.is(Opcode::LLVMGetElementPtr))?;
        let index = evaluate_constant(entry.operand(1), MAX_EVALUATION_DEPTH)?;
        self.entries.get(index as usize).copied()
    }
}

fn get_type_mask(value: Value) -> u64 {
    u64::MAX >> (64 - value.ty().element_bits().min(64))
}

/// An inclusive bound of `value` as an unsigned number.
fn compute_upper_bound(value: Value) -> u64 {
    let mask = get_type_mask(value);
    let get_constant = || value.operand(1).as_integer().map(|number| number as u64 & mask);
    let bound = match value.opcode() {
        Some(Opcode::LLVMZExt) => Some(get_type_mask(value.operand(0))),
        Some(Opcode::LLVMAnd) => get_constant(),
        Some(Opcode::LLVMLShr) => get_constant().map(|shift| mask >> shift.min(63)),
        _ => None,
    };
    bound.unwrap_or(mask)
}

/// Returns the zero-extended value. Tail duplication leaves phis that have one predecessor.
fn evaluate_constant(value: Value, depth: u32) -> Option<u64> {
    use Opcode::*;
    let evaluate_operand = |index| evaluate_constant(value.operand(index), depth.checked_sub(1)?);
    let number = match value.opcode() {
        None => value.as_integer()? as u64,
        Some(LLVMPHI) if value.operands().all(|operand| operand == value.operand(0)) => {
            (value.operand_count() > 0).then(|| evaluate_operand(0))??
        }
        Some(LLVMZExt | LLVMTrunc) => evaluate_operand(0)?,
        Some(LLVMAdd) => evaluate_operand(0)?.wrapping_add(evaluate_operand(1)?),
        Some(LLVMSub) => evaluate_operand(0)?.wrapping_sub(evaluate_operand(1)?),
        _ => return None,
    };
    (value.ty().element_bits() <= 64).then(|| number & get_type_mask(value))
}
