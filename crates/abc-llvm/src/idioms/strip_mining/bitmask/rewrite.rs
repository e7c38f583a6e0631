//! Builds the loop over a mask's set bits:
//!
//! ```text
//! resume:   if only the last iteration remains, goto fallback
//!           mask = the strip's active iterations; if it is 0, goto end
//! visit:    skip to the iteration of the lowest set bit, and run it
//!           if it invalidated the mask, goto resume
//!           clear the bit; if another is set, goto visit
//! end:      skip to the end of the strip; goto resume
//! ```
//!
//! The last strip overlaps the one before it, and its repeated lanes are shifted out of the mask.

use super::BitmaskPlan;
use crate::idioms::strip_mining::iteration_copy::LoopBody;

use crate::idioms::strip_mining::rewrite::StripRewriter;
use crate::ir::IntPredicate::*;
use crate::ir::{Builder, Opcode, Value};

impl BitmaskPlan<'_> {
    pub fn rewrite(&self) {
        let body = LoopBody::new(&self.strips.masks.operands.shape);
        self.strips.rewrite_with(1, None, |rewriter| self.build_strip_loop(rewriter, &body));
    }

    fn build_strip_loop(&self, rewriter: &StripRewriter, body: &LoopBody) {
        let [strip, visit, next_bit, end] =
            [(); 4].map(|()| rewriter.fallback.insert_block_before());
        let builder = rewriter.create_builder(strip);
        let (mask, first, limit) = self.build_mask(rewriter, &builder);
        let ty = mask.ty();
        let build_is_nonzero = |bits| builder.build_compare(LLVMIntNE, bits, ty.constant(0));
        builder.build_conditional_branch(build_is_nonzero(mask), visit, end);
        let entry = builder.block();

        builder.position_at_end(visit);
        let bits = builder.build_phi(ty, &[(mask, entry)]);
        let boolean = builder.integer_type(1);
        let lane = builder.build_intrinsic("llvm.cttz", &[ty], &[bits, boolean.constant(1)]);
        let iteration = builder.build_add(first, lane);
        self.skip_iterations(rewriter, &builder, iteration);

        let copies = rewriter.build_iteration(&builder, body);
        let is_stale = rewriter.build_conflict_test(&builder, &copies, &self.clobbers, iteration);
        builder.build_conditional_branch(is_stale, rewriter.resume, next_bit);

        builder.position_at_end(next_bit);
        let other_bits = builder.build_and(bits, builder.build_sub(bits, ty.constant(1)));
        bits.add_incoming(other_bits, next_bit);
        builder.build_conditional_branch(build_is_nonzero(other_bits), visit, end);

        builder.position_at_end(end);
        self.skip_iterations(rewriter, &builder, limit);
        builder.build_branch(rewriter.resume);
    }

    /// Returns an `i64` mask, the iteration of its bit 0, and the first iteration after the strip.
    fn build_mask(&self, rewriter: &StripRewriter, builder: &Builder) -> (Value, Value, Value) {
        let (setup, strip) = (rewriter.create_builder(rewriter.resume), builder.block());
        let (first, ty) = (rewriter.load_iteration(&setup), rewriter.index_type());
        let lane_count = ty.constant(self.strips.lane_count.into());
        let last_start = setup.build_sub(rewriter.backedge_count, lane_count);
        let start = setup.build_intrinsic("llvm.umin", &[ty], &[first, last_start]);
        rewriter.record_certain_pages(&setup);
        let mut emitter = rewriter.create_emitter(&setup, builder, start);
        emitter.require(&setup, setup.build_compare(LLVMIntULT, first, rewriter.backedge_count));
        let lanes = emitter.build_mask(self.strips.active.node);
        setup.build_branch(strip);
        let mask_type = builder.integer_type(self.strips.lane_count);
        let mask = builder
            .build_unsigned_cast(builder.build_cast(Opcode::LLVMBitCast, lanes, mask_type), ty);
        let mask = builder.build_lshr(mask, builder.build_sub(first, start));
        (mask, first, builder.build_add(start, lane_count))
    }

    /// Applies the idle iterations from the current one up to `limit`.
    fn skip_iterations(&self, rewriter: &StripRewriter, builder: &Builder, limit: Value) {
        let count = builder.build_sub(limit, rewriter.load_iteration(builder));
        for &(phi, variable) in &rewriter.variables {
            if let Some(&(_, step)) = self.idle_steps.iter().find(|entry| entry.0 == phi) {
                let change = builder.build_mul(builder.build_unsigned_cast(count, phi.ty()), step);
                let value = builder.build_add(builder.build_load(phi.ty(), variable), change);
                builder.build_store(value, variable);
            }
        }
        builder.build_store(limit, rewriter.iteration);
    }
}
