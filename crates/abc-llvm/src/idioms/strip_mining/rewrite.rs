//! Builds the loop over strips around the original loop:
//!
//! ```text
//! resume:   if fewer than a strip's iterations remain, goto fallback
//! strip:    if an iteration may be active, goto fallback
//!           advance by one strip; if another remains, goto strip
//! fallback: the original loop; after a strip's iterations, goto resume
//! ```
//!
//! The values that these blocks share are in `alloca`s, which the cleanup promotes.

use std::collections::HashMap;

use super::emitter::{Emitter, LoopValues, PAGE_SHIFT};
use super::memory_counter::MemoryCounter;
use super::plan::StripPlan;
use crate::analysis::AddressRange;
use crate::idioms::loop_versioning::version_loop;
use crate::ir::IntPredicate::*;
use crate::ir::{Block, Builder, Opcode, Type, Value};

/// A loop with fewer strips runs an unchanged copy.
const MIN_STRIP_COUNT: u32 = 2;

impl StripPlan<'_> {
    pub fn rewrite(&self) {
        self.rewrite_with(MIN_STRIP_COUNT, None, |rewriter| rewriter.build_strip_loop());
    }

    /// `build_strips` emits the code from `resume` on. An unchanged copy of the loop runs if there
    /// are fewer than `min_strip_count` strips, or if `precondition` is false.
    pub(super) fn rewrite_with(
        &self,
        min_strip_count: u32,
        precondition: Option<Value>,
        build_strips: impl FnOnce(&StripRewriter),
    ) {
        let shape = &self.masks.operands.shape;
        let (target, header, latch) = (shape.target, shape.target.header(), shape.latch);
        let position = target.predecessor().expect("a canonical loop has a preheader").terminator();
        let builder = Builder::before(position);
        let backedge_count = builder.build_freeze(shape.backedge_count.expand_at(position));
        let backedge_count = builder.build_unsigned_cast(backedge_count, builder.integer_type(64));
        let (loop_values, has_expected_strides) = self.expand_loop_values(position);
        let min_count = backedge_count.ty().constant((min_strip_count * self.lane_count).into());
        let is_long = builder.build_compare(LLVMIntUGE, backedge_count, min_count);
        let pairs: Vec<_> =
            self.range_pairs.iter().map(|(first, second)| (first, second)).collect();
        let is_legal = builder
            .build_and(has_expected_strides, AddressRange::build_disjoint_check(&pairs, position));
        let is_legal = precondition.map_or(is_legal, |it| builder.build_and(it, is_legal));
        version_loop(target, builder.build_not(builder.build_and(is_long, is_legal)));

        let preheader =
            header.predecessors().find(|&block| block != latch).expect("the loop has an entry");
        let builder = Builder::before(preheader.terminator());
        let phis =
            self.states.iter().copied().chain(self.counters.iter().map(|counter| counter.phi));
        let create_phi_variable = |phi: Value| {
            (
                phi,
                create_variable(
                    &builder,
                    phi.find_incoming(preheader).expect("a phi has a value for each edge"),
                ),
            )
        };
        let rewriter = StripRewriter {
            plan: self,
            loop_values,
            backedge_count,
            iteration: create_variable(&builder, backedge_count.ty().constant(0)),
            variables: phis.map(create_phi_variable).collect(),
            resume: header.insert_block_before(),
            fallback: header.insert_block_before(),
            header,
            latch,
        };
        build_strips(&rewriter);
        rewriter.record_pages();
        rewriter.connect_original_loop(preheader);
    }

    /// Also returns whether each symbolic stride is the size of its element.
    fn expand_loop_values(&self, position: Value) -> (LoopValues, Value) {
        let (operands, builder) = (&self.masks.operands, Builder::before(position));
        let mut values = LoopValues::default();
        let mut has_expected_strides = builder.integer_type(1).constant(1);
        for &(phi, step) in &operands.shape.inductions {
            let start =
                operands.shape.target.get_initial_value(phi).expect("the loop has a preheader");
            values.inductions.insert(phi, (start, step.expand_at(position)));
        }
        for &load in &self.loads {
            let needs_page_check = operands.needs_page_check(load);
            if needs_page_check {
                // No program reads page 0, so it stands for none.
                values
                    .page_variables
                    .insert(load, create_variable(&builder, builder.integer_type(64).constant(0)));
            }
            let Some(stream) = operands.find_stream(load) else { continue };
            let mut start = builder.build_freeze(stream.start.expand_at(position));
            if needs_page_check {
                // A strip may extend past the end of the object.
                start = builder.build_opaque_copy(start, false);
            }
            values.streams.insert(load, (start, stream.stride));
            if let Some(stride) = stream.symbolic_stride {
                let stride = builder.build_freeze(stride.expand_at(position));
                let is_expected = builder.build_compare(
                    LLVMIntEQ,
                    stride,
                    stride.ty().signed_constant(stream.stride),
                );
                has_expected_strides = builder.build_and(has_expected_strides, is_expected);
            }
        }
        (values, has_expected_strides)
    }
}

pub fn create_variable(builder: &Builder, initial_value: Value) -> Value {
    let entry = builder.block().function().entry_block();
    let variable = Builder::before(entry.first_non_phi()).build_alloca(initial_value.ty());
    builder.build_store(initial_value, variable);
    variable
}

pub struct StripRewriter<'a> {
    pub plan: &'a StripPlan<'a>,
    pub loop_values: LoopValues,
    pub backedge_count: Value,
    /// The variable with the number of the current strip's first iteration.
    pub iteration: Value,
    /// Each state or counter phi, and its variable.
    pub variables: Vec<(Value, Value)>,
    pub resume: Block,
    pub fallback: Block,
    pub header: Block,
    pub latch: Block,
}

impl StripRewriter<'_> {
    /// `iteration` is the number of the strip's first iteration.
    pub fn create_emitter<'b>(
        &'b self,
        setup: &'b Builder,
        body: &'b Builder,
        iteration: Value,
    ) -> Emitter<'b> {
        Emitter {
            plan: self.plan,
            loop_values: &self.loop_values,
            setup,
            body,
            fallback: self.fallback,
            iteration,
            scalars: HashMap::new(),
            vectors: HashMap::new(),
            masks: HashMap::new(),
        }
    }

    fn build_strip_loop(&self) {
        let strip = self.fallback.insert_block_before();
        let (setup, body) = (self.create_builder(self.resume), self.create_builder(strip));
        let states = self.variables[..self.plan.states.len()].iter();
        let load_state = |&(phi, variable): &(Value, Value)| {
            (phi, setup.build_freeze(setup.build_load(phi.ty(), variable)))
        };
        let mut emitter = self.create_emitter(&setup, &body, self.load_iteration(&body));
        emitter.scalars.extend(states.map(load_state));
        emitter.require(&setup, self.build_has_strip(&setup));
        let active = emitter.build_mask(self.plan.active.node);
        let active = body.build_intrinsic("llvm.vector.reduce.or", &[active.ty()], &[active]);
        emitter.require(&body, body.build_not(active));
        self.update_counters(&mut emitter);
        self.advance_iteration(&body);
        body.build_conditional_branch(self.build_has_strip(&body), strip, self.fallback);
        setup.build_branch(strip);
    }

    fn update_counters(&self, emitter: &mut Emitter) {
        let body = emitter.body;
        let mut totals = Vec::new();
        for (counter, &(phi, variable)) in
            self.plan.counters.iter().zip(&self.variables[self.plan.states.len()..])
        {
            let mut total = body.build_load(phi.ty(), variable);
            for &(mask, amount) in &counter.increments {
                let count = body.build_unsigned_cast(emitter.build_lane_count(mask.node), phi.ty());
                total =
                    body.build_add(total, body.build_mul(count, phi.ty().signed_constant(amount)));
            }
            totals.push((total, variable));
        }
        let memory_counters = self.plan.memory_counters.iter();
        let counts: Vec<_> = memory_counters
            .map(|&(counter, mask)| (counter, emitter.build_lane_count(mask.node)))
            .collect();
        // The stores follow all page checks, since each of those can still fall back.
        for (total, variable) in totals {
            body.build_store(total, variable);
        }
        for (counter, count) in counts {
            self.update_memory_counter(body, counter, count);
        }
    }

    fn update_memory_counter(&self, builder: &Builder, counter: MemoryCounter, count: Value) {
        let [update, next] = [(); 2].map(|()| self.fallback.insert_block_before());
        let has_matches = builder.build_compare(LLVMIntNE, count, count.ty().constant(0));
        builder.build_conditional_branch(has_matches, update, next);
        builder.position_at_end(update);
        let (address, ty) = (counter.store.operand(1), counter.previous.ty());
        let total = if counter.previous.is_phi() {
            self.build_current_value(builder, counter.previous)
        } else {
            let increment = builder.build_mul(
                builder.build_unsigned_cast(count, ty),
                ty.signed_constant(counter.amount),
            );
            builder.build_add(builder.build_unaligned_load(ty, address), increment)
        };
        builder.build_unaligned_store(total, address);
        builder.build_branch(next);
        builder.position_at_end(next);
    }

    fn record_pages(&self) {
        for &load in &self.plan.loads {
            self.record_page(&Builder::before(load), load, load.operand(0));
        }
    }

    /// Records that `load` reads the page of `address`, if it needs a page check.
    pub fn record_page(&self, builder: &Builder, load: Value, address: Value) {
        if let Some(&variable) = self.loop_values.page_variables.get(&load) {
            let ty = self.index_type();
            let address = builder.build_cast(Opcode::LLVMPtrToInt, address, ty);
            builder.build_store(builder.build_lshr(address, ty.constant(PAGE_SHIFT)), variable);
        }
    }

    /// Enters the original loop from `fallback`, and leaves it for `resume` after one strip.
    fn connect_original_loop(&self, preheader: Block) {
        let (header, latch, ty) = (self.header, self.latch, self.index_type());
        preheader.replace_successor(header, self.resume);
        header.replace_incoming_block(preheader, self.fallback);
        let builder = self.create_builder(self.fallback);
        for phi in header.phis() {
            phi.set_incoming(self.fallback, self.build_current_value(&builder, phi));
        }
        // LLVM would fully unroll the rarely executed loop if it knew this count.
        let lane_count = builder.build_opaque_copy(ty.constant(self.plan.lane_count.into()), false);
        builder.build_branch(header);

        let [new_latch, strip_end] = [(); 2].map(|()| self.fallback.insert_block_before());
        builder.position_at_end(strip_end);
        for &(phi, variable) in &self.variables {
            builder.build_store(
                phi.find_incoming(latch).expect("a phi has a value for each edge"),
                variable,
            );
        }
        self.advance_iteration(&builder);
        builder.build_branch(self.resume);

        latch.replace_successor(header, new_latch);
        header.replace_incoming_block(latch, new_latch);
        let first_phi = header.phis().next().expect("a counted loop has an induction");
        let remaining = Builder::before(first_phi).build_phi(ty, &[(lane_count, self.fallback)]);
        builder.position_at_end(new_latch);
        let next_remaining = builder.build_sub(remaining, ty.constant(1));
        remaining.add_incoming(next_remaining, new_latch);
        let is_unfinished = builder.build_compare(LLVMIntNE, next_remaining, ty.constant(0));
        builder.build_conditional_branch(is_unfinished, header, strip_end);
    }

    /// The value of a header phi in the first iteration of the current strip.
    pub fn build_current_value(&self, builder: &Builder, phi: Value) -> Value {
        if let Some(&(_, variable)) = self.variables.iter().find(|entry| entry.0 == phi) {
            return builder.build_load(phi.ty(), variable);
        }
        let (start, step) = self.loop_values.inductions[&phi];
        let iteration = builder.build_load(self.index_type(), self.iteration);
        let offset = builder.build_mul(builder.build_unsigned_cast(iteration, step.ty()), step);
        if phi.ty().is_pointer() {
            builder.build_byte_offset(start, offset)
        } else {
            builder.build_add(start, offset)
        }
    }

    /// Whether every iteration of the current strip takes the backedge, unless it exits early.
    pub fn build_has_strip(&self, builder: &Builder) -> Value {
        let ty = self.index_type();
        let last_start =
            builder.build_sub(self.backedge_count, ty.constant(self.plan.lane_count.into()));
        builder.build_compare(LLVMIntULE, builder.build_load(ty, self.iteration), last_start)
    }

    fn advance_iteration(&self, builder: &Builder) {
        let (ty, lane_count) = (self.index_type(), self.plan.lane_count.into());
        let next =
            builder.build_add(builder.build_load(ty, self.iteration), ty.constant(lane_count));
        builder.build_store(next, self.iteration);
    }

    /// Appends to `block`, with the loop's debug location.
    pub fn create_builder(&self, block: Block) -> Builder {
        let builder = Builder::before(self.latch.terminator());
        builder.position_at_end(block);
        builder
    }

    pub fn index_type(&self) -> Type {
        self.backedge_count.ty()
    }
}
