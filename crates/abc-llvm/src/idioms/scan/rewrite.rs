//! Inserts the vector loop on the backedge of the fast path:
//!
//! ```text
//! if (the iteration took the fast path && readable >= WIDTH) {
//!   last = readable - WIDTH;
//!   for (index = 0; !(stops = test_vector(index)); ) {
//!     index += WIDTH;
//!     if (index <= min(last, bounded)) continue;
//!     if (index >= min(readable, bounded)) break;
//!     index = last;  // The last vector of a page overlaps the previous one.
//!   }
//!   advance(min(index + first_lane(stops), bounded));
//! }
//! ```

use std::cell::RefCell;
use std::collections::HashMap;

use super::emitter::Emitter;
use super::expression::Stream;
use super::fast_path::FastPath;
use super::limits::LimitEmitter;
use super::plan::{ScanPlan, Update};
use crate::ir::IntPredicate::*;
use crate::ir::{Block, Builder, Opcode, Value};

const LIKELY: [u32; 2] = [127, 1];

pub fn insert_vector_loop(plan: &ScanPlan) {
    let (header, latch) = (plan.path.header(), plan.path.latch());
    let end = latch.function().blocks().skip_while(|&block| block != latch).nth(1);
    let resume = end.unwrap_or(latch).insert_block_before();
    let builder = Builder::before(latch.terminator());
    let rewriter = Rewriter { plan, builder, resume, forwarded: RefCell::default() };
    let [check, setup] = [(); 2].map(|()| resume.insert_block_before());
    let builder = &rewriter.builder;

    builder.position_at_end(check);
    builder.build_conditional_branch(rewriter.emit_path_check(), setup, resume);
    builder.position_at_end(setup);
    let (skipped_count, will_stop) = rewriter.emit_search();
    let advanced_values = rewriter.emit_effects(skipped_count);
    let advance = builder.block();
    builder.build_branch(resume);

    builder.position_at_end(resume);
    for ((phi, _), advanced) in plan.variables.iter().zip(advanced_values) {
        let next = phi.find_incoming(latch).expect("a phi has a value for each edge");
        let merged =
            builder.build_phi(phi.ty(), &[(next, check), (next, setup), (advanced, advance)]);
        phi.add_incoming(merged, resume);
    }
    let no = will_stop.ty().constant(0);
    let will_stop = builder.build_phi(no.ty(), &[(no, check), (no, setup), (will_stop, advance)]);
    builder.build_branch(header).copy_metadata("llvm.loop", latch.terminator());
    latch.terminator().remove_metadata("llvm.loop");
    for _ in latch.successors().filter(|&successor| successor == header) {
        header.remove_incoming_block(latch);
    }
    latch.replace_successor(header, check);
    if let Some(direct_exit) = &plan.direct_exit {
        direct_exit.insert_branch(header, resume, will_stop);
    }
}

struct Rewriter<'a> {
    plan: &'a ScanPlan,
    builder: Builder,
    /// The new latch.
    resume: Block,
    forwarded: RefCell<HashMap<Value, Value>>,
}

impl Rewriter<'_> {
    fn create_constant(&self, value: i64) -> Value {
        self.builder.integer_type(64).signed_constant(value)
    }

    /// The definition of `value` at the latch, if the iteration took the fast path.
    fn get_value(&self, value: Value) -> Value {
        let path = &self.plan.path;
        if value.opcode().is_none() || !path.blocks[1..].contains(&value.block()) {
            return value;
        }
        let forward = || forward_to_latch(path, value.block(), value, value.ty().poison());
        *self.forwarded.borrow_mut().entry(value).or_insert_with(forward)
    }

    /// Whether iteration 0 took the fast path, and satisfied the assumptions.
    fn emit_path_check(&self) -> Value {
        let (builder, path) = (&self.builder, &self.plan.path);
        let [no, yes] = [0, 1].map(|value| builder.integer_type(1).constant(value));
        let is_on_path = forward_to_latch(path, path.header(), yes, no);
        self.plan.assumptions.iter().fold(is_on_path, |all, &(condition, outcome)| {
            let condition = builder.build_freeze(self.get_value(condition));
            builder.build_and(all, if outcome { condition } else { builder.build_not(condition) })
        })
    }

    /// Emits the vector loop, and returns the number of iterations to skip. Also returns whether the
    /// next one is within the bounds and fails a test.
    fn emit_search(&self) -> (Value, Value) {
        let (builder, plan) = (&self.builder, self.plan);
        let [entry, body, step, tail, found, done] =
            [(); 6].map(|()| self.resume.insert_block_before());
        let limits = LimitEmitter { builder, plan, get_value: &|value| self.get_value(value) };
        let emit_minimum = |left, right| limits.emit_minimum("llvm.umin", left, right);
        let width = self.create_constant((plan.lane_count / plan.unroll_factor).into());

        let readable_count = limits.emit_readable_count();
        let has_vector = builder.build_compare(LLVMIntSGE, readable_count, width);
        let may_enter = builder.build_and(has_vector, limits.emit_narrowing_check());
        builder.build_conditional_branch(may_enter, entry, self.resume).set_branch_weights(LIKELY);

        builder.position_at_end(entry);
        let bounded_count = limits.emit_bounded_count();
        let last_index = builder.build_sub(readable_count, width);
        let end_index = emit_minimum(last_index, bounded_count);
        let bases = self.emit_opaque_addresses();
        builder.build_branch(body);

        builder.position_at_end(body);
        let index =
            builder.build_phi(width.ty(), &[(self.create_constant(0), entry), (last_index, tail)]);
        let stops = self.emit_stop_mask(&bases, index);
        let has_stop = builder.build_compare(LLVMIntNE, stops, stops.ty().constant(0));
        builder.build_conditional_branch(has_stop, found, step);

        builder.position_at_end(step);
        let next_index = builder.build_add(index, width);
        index.add_incoming(next_index, step);
        let has_next = builder.build_compare(LLVMIntULE, next_index, end_index);
        builder.build_conditional_branch(has_next, body, tail);

        builder.position_at_end(tail);
        let max_count = emit_minimum(readable_count, bounded_count);
        let has_tail = builder.build_compare(LLVMIntULT, next_index, max_count);
        builder.build_conditional_branch(has_tail, body, done).set_branch_weights([1, 15]);

        builder.position_at_end(found);
        let stop_index = builder.build_add(index, self.emit_first_stop(stops));
        let is_within_bounds = builder.build_compare(LLVMIntULT, stop_index, bounded_count);
        let stop_index = emit_minimum(stop_index, bounded_count);
        builder.build_branch(done);

        builder.position_at_end(done);
        let no = is_within_bounds.ty().constant(0);
        let count = builder.build_phi(width.ty(), &[(stop_index, found), (max_count, tail)]);
        (count, builder.build_phi(no.ty(), &[(is_within_bounds, found), (no, tail)]))
    }

    /// Each tested load's address in iteration 0, without an object that LLVM could take bounds from.
    fn emit_opaque_addresses(&self) -> HashMap<Value, Value> {
        let mut addresses = HashMap::new();
        for stream in self.plan.groups.iter().flat_map(|group| group.condition.list_streams()) {
            addresses.entry(stream.load).or_insert_with(|| {
                self.builder.build_unbounded_pointer(self.get_value(stream.load.operand(0)))
            });
        }
        addresses
    }

    /// Has a set bit for each lane that leaves the fast path, in the iterations after `index`.
    fn emit_stop_mask(&self, bases: &HashMap<Value, Value>, index: Value) -> Value {
        let (builder, &ScanPlan { lane_count, unroll_factor, .. }) = (&self.builder, self.plan);
        let load_vector = |stream: Stream| {
            let is_backward = stream.stride < 0;
            let lowest = if is_backward { lane_count / unroll_factor } else { 1 };
            let lowest = self.create_constant(i64::from(lowest) - i64::from(stream.is_delayed));
            let iteration = builder.build_add(index, lowest);
            let address = self.emit_advanced(bases[&stream.load], stream.stride, iteration);
            let vector =
                builder.build_unaligned_load(stream.load.ty().vector_of(lane_count), address);
            if is_backward == self.plan.is_backward {
                return vector;
            }
            builder.build_shuffle(vector, (0..lane_count).rev())
        };
        let get_invariant = &|value| self.get_value(value);
        let emitter = Emitter {
            builder,
            lane_count: Some(lane_count),
            load_element: &load_vector,
            get_invariant,
        };
        let (mask_type, mut stops) = (builder.integer_type(lane_count), None);
        let all_lanes = builder.integer_type(1).vector_of(lane_count).constant(1);
        let mut dense_passes = all_lanes;
        let emit_stops =
            |passes| builder.build_cast(Opcode::LLVMBitCast, builder.build_not(passes), mask_type);
        for group in &self.plan.groups {
            let passes = emitter.emit_node(&group.condition);
            let is_tested = |lane: &u32| group.offsets.contains(&(lane % unroll_factor).into());
            let tested_lanes: u64 = (0..lane_count).filter(is_tested).map(|lane| 1 << lane).sum();
            if tested_lanes.count_ones() == lane_count {
                dense_passes = builder.build_and(passes, dense_passes);
                continue;
            }
            let own_stops = builder.build_and(emit_stops(passes), mask_type.constant(tested_lanes));
            stops = Some(stops.map_or(own_stops, |stops| builder.build_or(stops, own_stops)));
        }
        builder.build_or(emit_stops(dense_passes), stops.unwrap_or(mask_type.constant(0)))
    }

    /// The number of iterations before the first one that has a bit in `stops`, which is not 0.
    fn emit_first_stop(&self, stops: Value) -> Value {
        let builder = &self.builder;
        let intrinsic = if self.plan.is_backward { "llvm.ctlz" } else { "llvm.cttz" };
        let is_zero_poison = builder.integer_type(1).constant(1);
        let lane = builder.build_intrinsic(intrinsic, &[stops.ty()], &[stops, is_zero_poison]);
        let lane = builder.build_unsigned_cast(lane, builder.integer_type(64));
        builder.build_lshr(lane, self.create_constant(self.plan.unroll_factor.ilog2().into()))
    }

    /// `value + step * count`, for an integer or a pointer.
    fn emit_advanced(&self, value: Value, step: i64, count: Value) -> Value {
        let builder = &self.builder;
        if step == 0 {
            return value;
        }
        let offset = builder.build_mul(count, self.create_constant(step));
        if value.ty().is_pointer() {
            return builder.build_byte_offset(value, offset);
        }
        builder.build_add(value, builder.build_unsigned_cast(offset, value.ty()))
    }

    /// Applies the stores of `count` iterations. Returns the header phis' values after them.
    fn emit_effects(&self, count: Value) -> Vec<Value> {
        let (builder, plan) = (&self.builder, self.plan);
        let load_element = &|stream: Stream| {
            let address = self.get_value(stream.load.operand(0));
            builder.build_unaligned_load(
                stream.load.ty(),
                self.emit_advanced(address, stream.stride, count),
            )
        };
        let get_invariant = &|value| self.get_value(value);
        let emitter = Emitter { builder, lane_count: None, load_element, get_invariant };
        let emit_update = |(_, update): &(Value, Update)| match update {
            Update::Affine(value, step) => self.emit_advanced(self.get_value(*value), *step, count),
            Update::Loaded(expression) => emitter.emit_node(expression),
        };
        let next_values = plan.variables.iter().map(emit_update).collect();
        let stored_values: Vec<_> = plan.invariant_stores.iter().map(emit_update).collect();
        if let Some((store, source)) = plan.copy {
            self.emit_copy(store, source, count);
        }
        for ((store, _), value) in plan.invariant_stores.iter().zip(stored_values) {
            let address = self.get_value(store.operand(1));
            builder.build_store(value, address).set_alignment(store.alignment());
        }
        next_values
    }

    fn emit_copy(&self, store: Value, source: Stream, count: Value) {
        let builder = &self.builder;
        let lowest = if source.stride < 0 { count } else { self.create_constant(1) };
        let source_lowest =
            builder.build_sub(lowest, self.create_constant(source.is_delayed.into()));
        let [to, from] = [(store.operand(1), lowest), (source.load.operand(0), source_lowest)].map(
            |(address, index)| self.emit_advanced(self.get_value(address), source.stride, index),
        );
        let length = builder.build_mul(count, self.create_constant(source.stride.abs()));
        let is_volatile = builder.integer_type(1).constant(0);
        let overload_types = [to.ty(), from.ty(), length.ty()];
        builder.build_intrinsic("llvm.memmove", &overload_types, &[to, from, length, is_volatile]);
    }
}

/// Adds phis that carry `value` from `start` to the latch along the fast path's edges. On any other
/// way to the latch, the result is `default`.
fn forward_to_latch(path: &FastPath, start: Block, value: Value, default: Value) -> Value {
    let mut definitions = HashMap::from([(start, value)]);
    for &block in path.blocks.iter().skip_while(|&&block| block != start).skip(1) {
        let get_incoming = |source: Block| {
            let definition =
                definitions.get(&source).filter(|_| path.contains_edge((source, block)));
            (definition.copied().unwrap_or(default), source)
        };
        let incoming: Vec<_> = block.predecessors().map(get_incoming).collect();
        let definition = match incoming[..] {
            [(only, _)] => only,
            _ => Builder::at_start(block).build_phi(value.ty(), &incoming),
        };
        definitions.insert(block, definition);
    }
    definitions[&path.latch()]
}
