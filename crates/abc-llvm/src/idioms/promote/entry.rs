//! Decides when the fast loop may load its locations.
//!
//! The original loop may never access a location, whose pointer may then be null or dangling. So
//! the initial load needs one of these:
//!
//! - the location is dereferenceable, or every path from the header accesses it;
//! - the fallback loop has accessed it since the last barrier. Such a location is *awaited*: the
//!   loop starts in the fallback, and switches after the iteration that accesses the last of them;
//! - a run-time check shows that it is on the same page as an *anchor*, which is a location of one
//!   of the first two kinds.

use std::collections::HashMap;

use super::locations::{Location, Promotion};
use super::side_exits::SideExits;
use crate::ir::{Block, Builder, IntPredicate, Opcode, PAGE_SIZE, Value, ValueKind};

/// The same-page check of two locations this far apart fails for 1 in 16 addresses.
const MAX_ANCHOR_DISTANCE: i64 = 256;

pub struct Entry {
    /// The locations that can be loaded. The other fields hold indexes into it.
    pub locations: Vec<Location>,
    pub awaited: Vec<usize>,
    /// Each location that is not an anchor, and its anchor.
    neighbors: Vec<(usize, usize)>,
}

pub fn plan_entry(promotion: &Promotion) -> Entry {
    let anticipated = find_anticipated_locations(promotion);
    let mut candidates: Vec<_> = (promotion.locations.iter().enumerate())
        .map(|(index, it)| (it, anticipated >> index & 1 == 1 || is_dereferenceable(promotion, it)))
        .collect();
    candidates.sort_by_key(|&(it, is_safe)| (!is_safe, !promotion.is_always_accessed(it)));

    let mut entry = Entry { locations: Vec::new(), awaited: Vec::new(), neighbors: Vec::new() };
    let mut anchors = Vec::new();
    for (location, is_safe) in candidates {
        let index = entry.locations.len();
        let get_distance = |anchor: usize| (entry.locations[anchor].offset - location.offset).abs();
        let nearest_anchor = (anchors.iter().copied())
            .filter(|&anchor: &usize| entry.locations[anchor].root == location.root)
            .min_by_key(|&anchor| get_distance(anchor))
            .filter(|&anchor| get_distance(anchor) <= MAX_ANCHOR_DISTANCE);
        // Once the fast loop waits for an iteration, waiting for another access in it is free.
        let is_free_to_await = !entry.awaited.is_empty() && promotion.is_always_accessed(location);
        match nearest_anchor {
            _ if is_safe => anchors.push(index),
            Some(anchor) if !is_free_to_await => entry.neighbors.push((index, anchor)),
            _ if promotion.is_often_accessed(location) => {
                anchors.push(index);
                entry.awaited.push(index);
            }
            _ => continue,
        }
        entry.locations.push(location.clone());
    }
    entry
}

fn is_dereferenceable(promotion: &Promotion, location: &Location) -> bool {
    let (target, root) = (promotion.target, location.root);
    let may_be_freed = !promotion.barriers.is_empty()
        && root.kind() != ValueKind::LLVMGlobalVariableValueKind
        && !root.is(Opcode::LLVMAlloca);
    let position = target.predecessor().expect("the matcher requires it").terminator();
    !may_be_freed
        && location.offset >= 0
        && target.analyses.is_dereferenceable(root, location.end() as u64, position)
}

/// The set of locations that every path from the header accesses before it leaves the iteration,
/// reaches a barrier or may stop. It is the greatest fixed point of a backward data-flow problem.
fn find_anticipated_locations(promotion: &Promotion) -> u32 {
    let header = promotion.target.header();
    let bits: HashMap<Value, u32> = (promotion.locations.iter().enumerate())
        .flat_map(|(index, location)| location.accesses.iter().map(move |&it| (it, 1 << index)))
        .collect();
    let is_transparent =
        |value: &Value| value.effects().always_continues && !promotion.barriers.contains(value);
    let summarize = |block: Block| {
        let prefix = block.instructions().take_while(is_transparent);
        let accessed = prefix.filter_map(|value| bits.get(&value)).fold(0, |all, bit| all | bit);
        (block, accessed, block.instructions().all(|value| is_transparent(&value)))
    };
    let summaries: Vec<_> = promotion.target.list_blocks().into_iter().map(summarize).collect();
    let mut sets: HashMap<Block, u32> = summaries.iter().map(|it| (it.0, u32::MAX)).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &(block, accessed, continues) in summaries.iter().rev() {
            let get_set = |next| sets.get(&next).filter(|_| next != header).map_or(0, |&set| set);
            let later = block.successors().map(get_set).fold(u32::MAX, |all, set| all & set);
            let set = if continues { accessed | later } else { accessed };
            has_changed |= sets.insert(block, set) != Some(set);
        }
    }
    sets[&header]
}

impl Entry {
    /// Emits the same-page checks, and returns the initial value of each location.
    pub fn build_initial_loads(&self, exits: &mut SideExits) -> Vec<Value> {
        let position = exits.preheader_end;
        let builder = Builder::before(position);
        let crossings = self.neighbors.iter().map(|&(index, anchor)| {
            build_page_crossing_check(&builder, &self.locations[index], &self.locations[anchor])
        });
        if let Some(crosses_page) = crossings.reduce(|any, one| builder.build_or(any, one)) {
            exits.exit_if(crosses_page, position);
        }
        let builder = Builder::before(position);
        let build_load = |(index, location): (usize, &Location)| {
            let address = build_address(&builder, location.root, location.offset);
            if self.neighbors.iter().all(|&(neighbor, _)| neighbor != index) {
                return builder.build_unaligned_load(location.ty, address);
            }
            // The location may be outside the anchor's object, which LLVM must not know.
            let address = builder.build_opaque_copy(address, true);
            builder.build_freeze(builder.build_unaligned_load(location.ty, address))
        };
        self.locations.iter().enumerate().map(build_load).collect()
    }
}

pub fn build_address(builder: &Builder, root: Value, offset: i64) -> Value {
    builder.build_byte_offset(root, builder.integer_type(64).signed_constant(offset))
}

/// True unless all bytes of `location` and one of `anchor` are on one page.
fn build_page_crossing_check(builder: &Builder, location: &Location, anchor: &Location) -> Value {
    let integer = builder.integer_type(64);
    let first = location.offset.min(anchor.end() - 1);
    let last = (location.end() - 1).max(anchor.offset);
    let address = build_address(builder, location.root, first);
    let address = builder.build_cast(Opcode::LLVMPtrToInt, address, integer);
    let page_offset = builder.build_and(address, integer.signed_constant(PAGE_SIZE - 1));
    let limit = integer.signed_constant(PAGE_SIZE - (last - first));
    builder.build_compare(IntPredicate::LLVMIntSGE, page_offset, limit)
}
