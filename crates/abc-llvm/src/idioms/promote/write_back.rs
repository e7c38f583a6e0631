//! Moves the stores of some locations from the fast loop to its exits.
//!
//! That is legal if nothing else in the fast loop observes the location: every other read that may
//! alias it has a range check, and no call may unwind or stop the program. An exit stores only if
//! the loop would have, so a read-only page or another thread's data is never written.

use super::entry::build_address;
use super::locations::{Location, Promotion};
use crate::ir::{Block, Builder, Opcode, Value};

/// A load that may read some written locations, without being an access of a promoted one.
pub struct Observer {
    pub load: Value,
    pub location_bits: u32,
}

/// Returns the set of locations whose stores can move if the observers are checked, and those.
pub fn find_observers(promotion: &Promotion, locations: &[Location]) -> (u32, Vec<Observer>) {
    let target = promotion.target;
    let select = |predicate: &dyn Fn(&Location) -> bool| {
        let selected =
            locations.iter().enumerate().filter(|it| it.1.is_written() && predicate(it.1));
        selected.fold(0, |bits, (index, _)| bits | 1 << index)
    };
    let (mut movable_bits, mut observers) = (select(&|_| true), Vec::new());
    for value in target.instructions().filter(|&value| promotion.runs_in_fast_loop(value)) {
        let effects = value.effects();
        // An unwind edge cannot hold a write-back.
        if movable_bits == 0 || !effects.always_continues || value.is(Opcode::LLVMInvoke) {
            return (0, Vec::new());
        }
        if !effects.may_read || locations.iter().any(|it| it.accesses.contains(&value)) {
            continue;
        }
        let may_read = |store| target.analyses.get_mod_ref(value, store, Some(target)).may_read;
        let location_bits = select(&|location| location.stores().any(may_read));
        if !value.is_simple_access() {
            movable_bits &= !location_bits;
        } else if location_bits != 0 {
            // A load of part of a location would always fail its check.
            let (root, _) = target.analyses.strip_constant_offset(value.operand(0));
            movable_bits &= !(location_bits & select(&|location| location.root == root));
            observers.push(Observer { load: value, location_bits });
        }
    }
    (movable_bits, observers)
}

/// Replaces the stores of `location` by stores to two local variables, which the cleanup promotes.
pub struct DeferredStore<'a> {
    location: &'a Location,
    value: Value,
    is_dirty: Value,
}

impl<'a> DeferredStore<'a> {
    /// `start` precedes every entry to the fast loop, and all its exits.
    pub fn create(location: &'a Location, start: Value) -> DeferredStore<'a> {
        let builder = Builder::before(start.block().function().entry_block().first_non_phi());
        let boolean = builder.integer_type(1);
        let [value, is_dirty] = [location.ty, boolean].map(|ty| builder.build_alloca(ty));
        Builder::before(start).build_store(boolean.constant(0), is_dirty);
        for store in location.stores() {
            let builder = Builder::before(store);
            builder.build_store(store.operand(0), value);
            builder.build_store(boolean.constant(1), is_dirty);
        }
        DeferredStore { location, value, is_dirty }
    }

    /// Continues in a new block before `next`.
    fn build_write_back(&self, builder: &Builder, next: Block) {
        let [dirty, done] = [(); 2].map(|()| next.insert_block_before());
        let is_dirty = builder.build_load(builder.integer_type(1), self.is_dirty);
        builder.build_conditional_branch(is_dirty, dirty, done);
        builder.position_at_end(dirty);
        let address = build_address(builder, self.location.root, self.location.offset);
        builder.build_unaligned_store(builder.build_load(self.location.ty, self.value), address);
        builder.build_branch(done);
        builder.position_at_end(done);
    }
}

/// Writes back on all edges from `exiting` to `exit`.
pub fn insert_write_backs(stores: &[DeferredStore], exiting: Block, exit: Block) {
    let edge_count = exiting.successors().filter(|&successor| successor == exit).count();
    if edge_count == 0 || stores.is_empty() {
        return;
    }
    let first = exit.insert_block_before();
    let builder = Builder::before(exiting.terminator());
    builder.position_at_end(first);
    stores.iter().for_each(|store| store.build_write_back(&builder, exit));
    builder.build_branch(exit);
    (1..edge_count).for_each(|_| exit.remove_incoming_block(exiting));
    exit.replace_incoming_block(exiting, builder.block());
    exiting.replace_successor(exit, first);
}
