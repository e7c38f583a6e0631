//! Builds the control flow around the groups.
//!
//! ```text
//! preheader:  the checks that hold for the whole outer loop
//! dispatch:   for each group width, widest first:
//!               lookahead and jammed loop, or else the next width
//!               replay, then back to dispatch
//!             a few iterations of the original loop, then back to dispatch
//! ```

use super::Nest;
use super::dependences::Conflict;
use super::emitter::{Emitter, Lane};
use super::expression::Expression;
use super::inner_loop::TripCount;
use super::jammed_loop::JammedLoop;
use super::lookahead::{ByteRange, Lookahead};
use super::slice::Definition;
use super::speculation::Speculation;
use crate::analysis::Scev;
use crate::ir::{Block, BlockCopies, Builder, IntPredicate, Value};

/// The iterations of the original loop that run after every group has failed.
const FALLBACK_ITERATION_COUNT: u32 = 4;
const BUFFER_ALIGNMENT: u32 = 16;

/// The original loops' structure, recorded before the control flow changes.
struct Rewriter<'a> {
    nest: &'a Nest<'a>,
    blocks: Vec<Block>,
    exit_edges: Vec<(Block, Block)>,
    preheader: Block,
    latch: Block,
    inner_preheader: Block,
    inner_latch: Block,
    invariants: Vec<(Scev<'a>, Value)>,
    /// For each of the inner loop's results, an array with an element for each lane.
    buffers: Vec<Value>,
    dispatch: Block,
    /// The iteration counter and the outer loop's phis, as phis of `dispatch`.
    state: Lane,
    /// `None` unless the outer loop has a barrier.
    speculation: Option<Speculation>,
}

pub fn rewrite_nest<'a>(nest: &'a Nest<'a>, lane_counts: &[u32]) {
    let rewriter = Rewriter::new(nest, lane_counts[0]);
    let (entry, are_disjoint, entry_end) = rewriter.build_hoisted_checks();
    let (mut start, mut groups) = (rewriter.dispatch, Vec::new());
    for &lane_count in lane_counts {
        let emitter = rewriter.create_emitter(start);
        rewriter.build_group(&emitter, are_disjoint, lane_count);
        groups.push((emitter.builder.block(), lane_count));
        start = emitter.fallback;
    }
    for (end, lane_count) in groups {
        rewriter.build_replay(end, lane_count);
    }
    rewriter.enter_dispatch(entry, entry_end);
    rewriter.limit_iterations(start, FALLBACK_ITERATION_COUNT, None);
    if let Some(speculation) = &rewriter.speculation {
        nest.speculative_loads.iter().for_each(|&load| speculation.record_reads(load));
    }
}

impl<'a> Rewriter<'a> {
    fn new(nest: &'a Nest<'a>, max_lane_count: u32) -> Rewriter<'a> {
        const CANONICAL: &str = "a canonical loop has a preheader and a latch";
        let (outer, inner) = (nest.outer, nest.inner.target);
        let preheader = outer.predecessor().expect(CANONICAL);
        let invariants = expand_invariants(nest, preheader.terminator());
        let dispatch = outer.header().insert_block_before();
        let builder = Builder::before(preheader.terminator());
        builder.position_at_end(dispatch);
        let phis = outer.header().phis().map(|phi| (phi, builder.build_phi(phi.ty(), &[])));
        let values = phis.collect();
        Rewriter {
            nest,
            blocks: outer.list_blocks(),
            exit_edges: outer.list_exit_edges(),
            preheader,
            latch: outer.latch().expect(CANONICAL),
            inner_preheader: inner.predecessor().expect(CANONICAL),
            inner_latch: inner.latch().expect(CANONICAL),
            invariants,
            speculation: (!nest.dependences.barriers.is_empty()).then(|| {
                Speculation::new(dispatch.function().entry_block(), &nest.speculative_loads)
            }),
            buffers: nest
                .inner
                .results
                .iter()
                .map(|&it| allocate_buffer(dispatch, it, max_lane_count))
                .collect(),
            dispatch,
            state: Lane { iteration: builder.build_phi(builder.integer_type(64), &[]), values },
        }
    }

    /// It continues at the end of `block`, and has a new, empty fallback block.
    fn create_emitter(&self, block: Block) -> Emitter<'_> {
        let builder = Builder::before(self.inner_latch.terminator());
        builder.position_at_end(block);
        let fallback = self.blocks[0].insert_block_before();
        Emitter { builder, fallback, invariants: &self.invariants }
    }

    fn list_conflicts(&self, filter: fn(&Conflict) -> bool) -> Vec<&'a Conflict> {
        self.nest.dependences.conflicts.iter().filter(|conflict| filter(conflict)).collect()
    }

    /// Returns the first block, an `i1` that is true if no hoistable conflict occurs in the whole
    /// outer loop, and the last block.
    fn build_hoisted_checks(&self) -> (Block, Value, Block) {
        let entry = self.dispatch.insert_block_before();
        let emitter = self.create_emitter(entry);
        let builder = &emitter.builder;
        for conflict in self.list_conflicts(|conflict| conflict.is_hoistable) {
            let [first, second] = [conflict.early, conflict.other].map(|access| {
                let footprint = &self.nest.dependences.footprints[&access];
                let interval = footprint.in_loop.as_ref().expect("the conflict is hoistable");
                let bounds = interval.build(&emitter, &self.state, None);
                ByteRange::from_bounds(&emitter, bounds, footprint.size)
            });
            emitter.require(first.build_disjoint_check(&emitter, second));
        }
        let (end, boolean) = (self.dispatch.insert_block_before(), builder.integer_type(1));
        let incoming =
            [(boolean.constant(1), builder.block()), (boolean.constant(0), emitter.fallback)];
        builder.build_branch(end);
        builder.position_at_end(emitter.fallback);
        emitter.continue_in(end);
        let are_disjoint = builder.build_phi(boolean, &incoming);
        builder.build_branch(self.dispatch);
        (entry, are_disjoint, end)
    }

    fn build_group(&self, emitter: &Emitter, are_disjoint: Value, lane_count: u32) {
        let (nest, builder) = (self.nest, &emitter.builder);
        if let Some(last_iteration) = nest.path.last_iteration {
            let last = emitter.get_invariant(last_iteration);
            let last = builder.build_unsigned_cast(last, self.state.iteration.ty());
            let remaining = builder.build_sub(last, self.state.iteration);
            emitter.require_at_most(emitter.constant(u64::from(lane_count) - 1), remaining);
        }
        if !self.list_conflicts(|conflict| conflict.is_hoistable).is_empty() {
            let (full_check, next) = (emitter.create_block(), emitter.create_block());
            builder.build_conditional_branch(are_disjoint, next, full_check);
            builder.position_at_end(full_check);
            Lookahead::build(nest, emitter, self.list_conflicts(|_| true), &self.state, lane_count);
            emitter.continue_in(next);
        }
        let conflicts = self.list_conflicts(|conflict| !conflict.is_hoistable);
        let lookahead = Lookahead::build(nest, emitter, conflicts, &self.state, lane_count);
        let speculation = self
            .speculation
            .as_ref()
            .map(|it| (it, it.build_entry_checks(emitter, &lookahead, &nest.speculative_loads)));
        let jammed = JammedLoop::build(&nest.inner, emitter, lookahead, self.inner_preheader);
        for (&result, &buffer) in nest.inner.results.iter().zip(&self.buffers) {
            for (part, index) in jammed.list_parts(result).into_iter().zip(0..) {
                let address =
                    build_element_address(builder, buffer, result, emitter.constant(index));
                let store = builder.build_unaligned_store(part, address);
                if speculation.is_some() {
                    // It keeps the arithmetic ahead of the exit check.
                    store.set_volatile();
                }
            }
        }
        if let Some((speculation, control_register)) = speculation {
            speculation.build_exit_check(emitter, control_register);
        }
    }

    /// Appends a copy of the outer loop to `predecessor`, which has no terminator yet.
    fn build_replay(&self, predecessor: Block, lane_count: u32) {
        let inner = &self.nest.inner;
        let copies = BlockCopies::new(&self.blocks);
        for &(exiting, exit) in &self.exit_edges {
            for phi in exit.phis() {
                let value = phi.find_incoming(exiting).expect("a phi has a value for each edge");
                phi.add_incoming(copies.map_value(value), copies.map_block(exiting));
            }
        }
        if let Some(speculation) = &self.speculation {
            let barriers = self.nest.dependences.barriers.iter();
            barriers.for_each(|&call| speculation.record_interruption(copies.map_value(call)));
        }
        let lane_index = self.limit_iterations(predecessor, lane_count, Some(&copies));
        let preheader = copies.map_block(self.inner_preheader);
        let builder = Builder::before(preheader.terminator());
        let saved = inner.results.iter().zip(&self.buffers).map(|(&result, &buffer)| {
            let address = build_element_address(&builder, buffer, result, lane_index);
            builder.build_unaligned_load(result.ty(), address)
        });
        let saved: Vec<_> = saved.collect();
        let header = copies.map_block(inner.blocks[0]);
        if matches!(inner.trip_count, TripCount::Varying(_)) {
            return header.phis().zip(saved).for_each(|(phi, it)| phi.set_incoming(preheader, it));
        }
        for (&result, value) in inner.results.iter().zip(saved) {
            copies.map_value(result).replace_uses_with(value);
        }
        for &store in &inner.deferred_stores {
            builder.move_instruction(copies.map_value(store));
        }
        let (latch, exit) = (copies.map_block(self.inner_latch), copies.map_block(inner.exit));
        for phi in exit.phis() {
            phi.add_incoming(phi.find_incoming(latch).expect("the latch exits"), preheader);
        }
        header.remove_incoming_block(preheader);
        preheader.replace_successor(header, exit);
    }

    /// Enters the outer loop, or its copy, from `predecessor`, and returns to the dispatch block
    /// after `limit` iterations. Returns the phi that counts them.
    fn limit_iterations(
        &self,
        predecessor: Block,
        limit: u32,
        copies: Option<&BlockCopies>,
    ) -> Value {
        let map_block = |block| copies.map_or(block, |copies| copies.map_block(block));
        let (header, latch) = (map_block(self.blocks[0]), map_block(self.latch));
        let backedge = header.insert_block_before();
        let builder = Builder::before(latch.terminator());
        latch.replace_successor(header, backedge);
        header.replace_incoming_block(latch, backedge);
        header.replace_incoming_block(self.preheader, predecessor);
        for (original, phi) in self.blocks[0].phis().zip(header.phis()) {
            let state = self.state.values[&original];
            phi.set_incoming(predecessor, state);
            state.add_incoming(phi.find_incoming(backedge).expect("it is the latch"), backedge);
        }
        let ty = self.state.iteration.ty();
        let index = Builder::at_start(header).build_phi(ty, &[(ty.constant(0), predecessor)]);
        builder.position_at_end(predecessor);
        builder.build_branch(header);
        builder.position_at_end(backedge);
        let (next_index, limit) =
            (builder.build_add(index, ty.constant(1)), ty.constant(limit.into()));
        index.add_incoming(next_index, backedge);
        self.state
            .iteration
            .add_incoming(builder.build_add(self.state.iteration, next_index), backedge);
        let mut is_last = builder.build_compare(IntPredicate::LLVMIntEQ, next_index, limit);
        if let Some(speculation) = copies.and(self.speculation.as_ref()) {
            is_last = builder
                .build_or(is_last, builder.build_load(is_last.ty(), speculation.is_interrupted));
        }
        let branch = builder.build_conditional_branch(is_last, self.dispatch, header);
        branch.copy_metadata("llvm.loop", latch.terminator());
        latch.terminator().remove_metadata("llvm.loop");
        index
    }

    /// Redirects the preheader to the hoisted checks, which run from `entry` to `end`.
    fn enter_dispatch(&self, entry: Block, end: Block) {
        for phi in self.blocks[0].phis() {
            let initial = phi.find_incoming(self.preheader).expect("it is the preheader");
            self.state.values[&phi].add_incoming(initial, end);
        }
        self.state.iteration.add_incoming(self.state.iteration.ty().constant(0), end);
        self.preheader.replace_successor(self.blocks[0], entry);
    }
}

fn expand_invariants<'a>(nest: &Nest<'a>, position: Value) -> Vec<(Scev<'a>, Value)> {
    let mut invariants = Vec::from_iter(nest.path.last_iteration);
    let mut collect = |leaf: &Expression<'a>| match leaf {
        Expression::Invariant(scev) if !invariants.contains(scev) => invariants.push(*scev),
        _ => {}
    };
    nest.slice.backedge_count.iter().for_each(|count| count.visit_leaves(&mut collect));
    for instruction in &nest.path.instructions {
        if let Some(Definition::ExitValue(expression)) = nest.slice.get_definition(*instruction) {
            expression.visit_leaves(&mut collect);
        }
        if let Some(footprint) = nest.dependences.footprints.get(instruction) {
            footprint.visit_leaves(&mut collect);
        }
    }
    // It may be poison if the loop never uses it.
    let expand = |scev: Scev| match scev.expand_at(position) {
        value if value.as_integer().is_some() => value,
        value => Builder::before(position).build_freeze(value),
    };
    invariants.into_iter().map(|scev| (scev, expand(scev))).collect()
}

fn allocate_buffer(block: Block, element: Value, lane_count: u32) -> Value {
    let function = block.function();
    let builder = Builder::before(function.entry_block().first_non_phi());
    let byte_count = function.module().get_store_size(element.ty()) as u32 * lane_count;
    let buffer = builder.build_alloca(builder.integer_type(8).array_of(byte_count.into()));
    buffer.set_alignment(BUFFER_ALIGNMENT);
    buffer
}

fn build_element_address(builder: &Builder, buffer: Value, element: Value, index: Value) -> Value {
    let size = builder.block().function().module().get_store_size(element.ty());
    builder.build_byte_offset(buffer, builder.build_mul(index, index.ty().constant(size)))
}
