//! Builds the vector code and the serial loop of a strip:
//!
//! ```text
//! resume:   if fewer than a strip's iterations remain, goto fallback
//!           compute the slice, and store its results in buffers
//! serial:   run one iteration with the results from the buffers
//!           if the strip has more iterations, goto serial; else goto resume
//! ```

use super::PrecomputePlan;
use crate::idioms::strip_mining::iteration_copy::LoopBody;
use crate::idioms::strip_mining::rewrite::StripRewriter;
use crate::ir::{BlockCopies, Builder, IntPredicate, Type, Value};

/// In bytes. A larger alignment would make the function realign its stack.
const BUFFER_ALIGNMENT: u32 = 16;

impl PrecomputePlan<'_> {
    pub fn rewrite(&self) {
        let shape = &self.strips.masks.operands.shape;
        let position =
            shape.target.predecessor().expect("a canonical loop has a preheader").terminator();
        let checks = self.checks.before_loop.iter().map(|check| check.build(position));
        let is_safe = checks.reduce(|all, next| Builder::before(position).build_and(all, next));
        let body = LoopBody::new(shape);
        self.strips.rewrite_with(1, is_safe, |rewriter| self.build_strip_loop(rewriter, &body));
    }

    fn build_strip_loop(&self, rewriter: &StripRewriter, body: &LoopBody) {
        let [strip, serial] = [(); 2].map(|()| rewriter.fallback.insert_block_before());
        let (setup, builder) =
            (rewriter.create_builder(rewriter.resume), rewriter.create_builder(strip));
        let first = rewriter.load_iteration(&setup);
        rewriter.record_certain_pages(&setup);
        let mut emitter = rewriter.create_emitter(&setup, &builder, first);
        emitter.require(&setup, rewriter.build_has_strip(&setup));
        let buffers: Vec<_> = (self.slice.results.iter())
            .map(|&result| self.store_in_buffer(&builder, emitter.build_vector(result)))
            .collect();
        setup.build_branch(strip);
        builder.build_branch(serial);

        builder.position_at_end(serial);
        let iteration = rewriter.load_iteration(&builder);
        let lane = builder.build_sub(iteration, first);
        let copies = rewriter.build_iteration(&builder, body);
        let last_lane = lane.ty().constant((self.strips.lane_count - 1).into());
        let is_last = builder.build_compare(IntPredicate::LLVMIntEQ, lane, last_lane);
        let is_stale =
            rewriter.build_conflict_test(&builder, &copies, &self.checks.in_loop, iteration);
        builder.build_conditional_branch(
            builder.build_or(is_last, is_stale),
            rewriter.resume,
            serial,
        );
        self.remove_errno_writes(&copies);
        for (&result, buffer) in self.slice.results.iter().zip(buffers) {
            replace_by_element(copies.map_value(result), buffer, lane);
        }
    }

    /// Returns the buffer.
    fn store_in_buffer(&self, builder: &Builder, mut vector: Value) -> Value {
        let ty = get_storage_type(builder, vector.ty().element());
        if vector.ty().is_boolean() {
            vector = builder.build_unsigned_cast(vector, vector.ty().with_element(ty));
        }
        let entry = Builder::before(builder.block().function().entry_block().first_non_phi());
        let buffer = entry.build_alloca(ty.array_of(self.strips.lane_count.into()));
        buffer.set_alignment(BUFFER_ALIGNMENT);
        builder.build_store(vector, buffer).set_alignment(BUFFER_ALIGNMENT);
        buffer
    }

    /// Replaces the slice's inner calls of `sqrt` by the intrinsic, which is deleted if it is unused.
    fn remove_errno_writes(&self, copies: &BlockCopies) {
        for &value in self.slice.instructions.iter().filter(|it| !self.slice.results.contains(it)) {
            if value.as_call().is_some_and(|call| !call.is_intrinsic()) {
                let (call, types) = (copies.map_value(value), [value.ty()]);
                let root =
                    Builder::before(call).build_intrinsic("llvm.sqrt", &types, &[call.operand(0)]);
                call.replace_with(root);
            }
        }
    }
}

fn replace_by_element(instruction: Value, buffer: Value, lane: Value) {
    let builder = Builder::before(instruction);
    let ty = get_storage_type(&builder, instruction.ty());
    let mut element = builder.build_load(ty, builder.build_element_address(ty, buffer, lane));
    if ty != instruction.ty() {
        element = builder.build_unsigned_cast(element, instruction.ty());
    }
    instruction.replace_with(element);
}

/// A vector of `i1` would be stored as bits.
fn get_storage_type(builder: &Builder, ty: Type) -> Type {
    if ty.is_boolean() { builder.integer_type(8) } else { ty }
}
