//! The fallback loop, and the edges between it and the fast loop.
//!
//! ```text
//! dispatch:  if state == 0 goto fast, else goto fallback
//! fast:      initial loads and range checks; the loop, with side exits into the fallback
//! fallback:  a copy of the original. If it can hand over, its backedge goes to dispatch.
//! ```
//!
//! `state` has a bit for each awaited location that has not been accessed yet, and [`DISABLED`].

use std::collections::{HashMap, HashSet};

use super::FALLBACK_TAG;
use super::entry::Entry;
use super::locations::Promotion;
use crate::analysis::Loop;
use crate::idioms::loop_versioning::{VersionedLoop, version_loop};
use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};

/// A check has failed, so the rest of the loop runs in the fallback.
const DISABLED: u64 = 1 << 31;
pub const UNLIKELY_WEIGHTS: [u32; 2] = [1, 2000];

pub struct SideExits {
    /// The terminator of the fast loop's preheader.
    pub preheader_end: Value,
    /// The terminator of the block that selects a loop.
    pub dispatch_end: Value,
    /// The address of the state variable.
    state: Value,
    awaited_bits: u64,
    /// Each instruction of the fast loop with its copy, in reverse postorder.
    pairs: Vec<(Value, Value)>,
    copies: HashMap<Value, Value>,
    /// Each exit's block, and the fallback's instruction at which it continues.
    exits: Vec<(Block, Value)>,
    reentry: Option<Reentry>,
}

struct Reentry {
    dispatch: Block,
    /// For each header phi, a phi in `dispatch` and a `freeze` of it. Until the backedge exists,
    /// the `freeze` keeps scalar evolution from taking the phi for its first value.
    initial_values: Vec<(Value, Value)>,
    fallback_header: Block,
    fallback_latch: Block,
}

impl SideExits {
    pub fn create_fallback(promotion: &Promotion, entry: &Entry) -> SideExits {
        let target = promotion.target;
        let awaited_bits = entry.awaited.iter().fold(0, |bits, index| bits | 1 << index);
        let can_reenter = awaited_bits != 0 || !promotion.barriers.is_empty();
        let get_preheader = || target.predecessor().expect("a canonical loop has a preheader");
        let entry_block = target.analyses.function.entry_block();
        let builder = Builder::before(entry_block.first_non_phi());
        let state_type = builder.integer_type(32);
        let state = builder.build_alloca(state_type);
        let previous = get_preheader();
        Builder::before(previous.terminator())
            .build_store(state_type.constant(awaited_bits), state);

        let dispatch = previous.terminator().split_block();
        let initial_values =
            can_reenter.then(|| create_initial_values(target.header(), previous, dispatch));
        let builder = Builder::before(dispatch.terminator());
        let (current, zero) = (builder.build_load(state_type, state), state_type.constant(0));
        let is_blocked = builder.build_compare(IntPredicate::LLVMIntNE, current, zero);
        set_fallback_tags(target, 1);
        let VersionedLoop { copies, .. } = version_loop(target, is_blocked);
        set_fallback_tags(target, 0);

        let preheader_end = get_preheader().terminator();
        let originals = [preheader_end].into_iter().chain(target.instructions());
        let pairs: Vec<_> = originals.map(|value| (value, copies.map_value(value))).collect();
        let reentry = initial_values.map(|initial_values| Reentry {
            dispatch,
            initial_values,
            fallback_header: copies.map_block(target.header()),
            fallback_latch: copies.map_block(target.latch().expect("the matcher requires it")),
        });
        let copies = pairs.iter().copied().collect();
        let exits = Vec::new();
        let created = SideExits {
            preheader_end,
            dispatch_end: dispatch.terminator(),
            state,
            awaited_bits,
            pairs,
            copies,
            exits,
            reentry,
        };
        created.track_awaited_locations(promotion, entry);
        created
    }

    fn track_awaited_locations(&self, promotion: &Promotion, entry: &Entry) {
        let update_state = |original: &Value, opcode: Opcode, mask: u64| {
            let builder = Builder::before(self.copies[original]);
            let current = builder.build_load(builder.integer_type(32), self.state);
            let next = builder.build_binary(opcode, current, current.ty().constant(mask));
            builder.build_store(next, self.state);
        };
        for &index in &entry.awaited {
            let accesses = entry.locations[index].accesses.iter();
            accesses.for_each(|access| update_state(access, Opcode::LLVMAnd, !(1 << index)));
        }
        // A barrier may free a location.
        (promotion.barriers.iter())
            .for_each(|it| update_state(it, Opcode::LLVMOr, self.awaited_bits));
    }

    /// Removes the barriers, and the code that only they lead to, from the fast loop. Returns the
    /// function's remaining instructions.
    pub fn exit_at_barriers(&mut self, barriers: &[Value]) -> HashSet<Value> {
        let function = self.preheader_end.block().function();
        for &barrier in barriers {
            let head = barrier.block();
            let tail = barrier.split_block();
            head.replace_successor(tail, self.create_exit(barrier, self.awaited_bits));
        }
        function.remove_unreachable_blocks();
        // Nothing is allocated between the removal and these filters, so no handle is reused.
        let blocks: HashSet<Block> = function.blocks().collect();
        let live: HashSet<Value> = function.instructions().collect();
        self.exits.retain(|(block, _)| blocks.contains(block));
        self.pairs.retain(|(original, _)| live.contains(original));
        self.copies.retain(|original, _| live.contains(original));
        live
    }

    pub fn list_exit_blocks(&self) -> Vec<Block> {
        self.exits.iter().map(|exit| exit.0).collect()
    }

    pub fn can_exit_at(&self, position: Value) -> bool {
        self.copies.contains_key(&position)
    }

    /// Leaves the fast loop for good before `position`, if `condition` is true.
    pub fn exit_if(&mut self, condition: Value, position: Value) {
        let head = position.block();
        position.split_block();
        self.end_with_exit(&head.remove_terminator(), condition, position);
    }

    /// Like [`SideExits::exit_if`], from the end of another block. `position` must start its block.
    pub fn end_with_exit(&mut self, builder: &Builder, condition: Value, position: Value) {
        let exit = self.create_exit(position, DISABLED);
        let branch = builder.build_conditional_branch(condition, exit, position.block());
        branch.set_branch_weights(UNLIKELY_WEIGHTS);
    }

    /// The block branches to itself until [`SideExits::connect`], so the IR stays valid.
    fn create_exit(&mut self, position: Value, state: u64) -> Block {
        let block = position.block().insert_block_before();
        let builder = Builder::before(position);
        builder.position_at_end(block);
        builder.build_store(builder.integer_type(32).constant(state), self.state);
        builder.build_branch(block);
        self.exits.push((block, self.copies[&position]));
        block
    }

    /// Adds the edges into and out of the fallback, and restores its SSA form. `replacements` pairs
    /// each promoted load with its value.
    pub fn connect(self, replacements: &[(Value, Value)]) {
        if let Some(reentry) = self.reentry {
            reentry.redirect_backedge();
        }
        for &(block, position) in &self.exits {
            block.replace_successor(block, position.split_block());
        }
        let replacements: HashMap<Value, Value> = replacements.iter().copied().collect();
        for (original, copy) in self.pairs.into_iter().filter(|pair| pair.1.count_uses(1) > 0) {
            // A use that an exit reaches without passing `copy` is dominated by `original` there.
            let value = replacements.get(&original).copied().unwrap_or(original);
            let alternatives: Vec<_> = self.exits.iter().map(|exit| (value, exit.0)).collect();
            copy.merge_definitions(&alternatives);
        }
    }
}

impl Reentry {
    fn redirect_backedge(self) {
        let Reentry { dispatch, fallback_header: header, fallback_latch: latch, .. } = self;
        for _ in latch.successors().filter(|&successor| successor == header) {
            for (phi, &(initial, _)) in header.phis().zip(&self.initial_values) {
                initial.add_incoming(phi.find_incoming(latch).expect("it is an edge"), latch);
            }
            header.remove_incoming_block(latch);
        }
        latch.replace_successor(header, dispatch);
        self.initial_values.into_iter().for_each(|(phi, frozen)| frozen.replace_with(phi));
    }
}

fn create_initial_values(header: Block, previous: Block, dispatch: Block) -> Vec<(Value, Value)> {
    let create_initial_value = |phi: Value| {
        let first = phi.find_incoming(dispatch).expect("a phi has a value for each edge");
        let initial = Builder::at_start(dispatch).build_phi(phi.ty(), &[(first, previous)]);
        let frozen = Builder::before(dispatch.terminator()).build_freeze(initial);
        phi.set_incoming(dispatch, frozen);
        (initial, frozen)
    };
    header.phis().map(create_initial_value).collect()
}

fn set_fallback_tags(target: Loop, value: u32) {
    target.set_property(FALLBACK_TAG, value);
    target.list_subloops().into_iter().for_each(|inner| set_fallback_tags(inner, value));
}
