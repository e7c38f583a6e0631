//! A copy of one iteration of the loop, for the transformations that run scalar code in a strip.

use super::rewrite::StripRewriter;
use super::shape::LoopShape;
use crate::ir::{Block, BlockCopies, Builder, Opcode, Value};

/// The parts of a loop that are listed before its control-flow graph changes.
pub struct LoopBody {
    blocks: Vec<Block>,
    early_exits: Vec<(Block, Block)>,
    counted_block: Option<Block>,
    /// The calls that could unmap a page that the loop has read.
    opaque_calls: Vec<Value>,
}

impl LoopBody {
    pub fn new(shape: &LoopShape) -> LoopBody {
        let (target, counted_block) = (shape.target, shape.counted_block);
        let mut early_exits = target.list_exit_edges();
        early_exits.retain(|&(block, _)| Some(block) != counted_block);
        let opaque_calls = target.instructions().filter(|&it| LoopShape::is_opaque_call(it));
        let opaque_calls = opaque_calls.collect();
        LoopBody { blocks: target.list_blocks(), early_exits, counted_block, opaque_calls }
    }
}

impl StripRewriter<'_> {
    /// Appends the iteration whose number is in the variable `iteration`, and increments that. It
    /// must not be the last iteration, since the copy has only the early exits.
    pub fn build_iteration(&self, builder: &Builder, body: &LoopBody) -> BlockCopies {
        body.opaque_calls.iter().for_each(|&call| self.clear_pages(&Builder::before(call)));
        let copies = BlockCopies::new(&body.blocks);
        for &(exiting, exit) in &body.early_exits {
            for phi in exit.phis() {
                let value = phi.find_incoming(exiting).expect("a phi has a value for each edge");
                phi.add_incoming(copies.map_value(value), copies.map_block(exiting));
            }
        }
        if let Some(block) = body.counted_block {
            let next = block
                .successors()
                .find(|it| body.blocks.contains(it))
                .expect("it reaches the latch");
            copies.map_block(block).remove_terminator().build_branch(copies.map_block(next));
        }

        let (header, end) = (copies.map_block(self.header), self.fallback.insert_block_before());
        copies.map_block(self.latch).replace_successor(header, end);
        let phis: Vec<_> =
            self.header.phis().map(|phi| (phi, self.build_current_value(builder, phi))).collect();
        builder.build_branch(header);
        builder.position_at_end(end);
        for &(phi, variable) in &self.variables {
            let next = phi.find_incoming(self.latch).expect("a phi has a value for each edge");
            builder.build_store(copies.map_value(next), variable);
        }
        let iteration = self.load_iteration(builder);
        builder
            .build_store(builder.build_add(iteration, iteration.ty().constant(1)), self.iteration);
        phis.into_iter().for_each(|(phi, value)| copies.map_value(phi).replace_with(value));
        copies
    }

    pub fn load_iteration(&self, builder: &Builder) -> Value {
        builder.build_load(self.index_type(), self.iteration)
    }

    /// The address that the varying `load` reads in the iteration with this number.
    pub fn build_stream_address(&self, builder: &Builder, load: Value, iteration: Value) -> Value {
        let (start, stride) = self.loop_values.streams[&load];
        let offset = builder.build_mul(iteration, iteration.ty().signed_constant(stride));
        builder.build_byte_offset(start, offset)
    }

    /// Records the pages that the current iteration is certain to read before it has any effect.
    pub fn record_certain_pages(&self, builder: &Builder) {
        for load in self.header.instructions().take_while(|value| !value.has_side_effects()) {
            if !load.is(Opcode::LLVMLoad) || !self.loop_values.page_variables.contains_key(&load) {
                continue;
            }
            if self.loop_values.streams.contains_key(&load) {
                let address =
                    self.build_stream_address(builder, load, self.load_iteration(builder));
                self.record_page(builder, load, address);
            } else if !self.plan.masks.operands.shape.target.defines(load.operand(0)) {
                self.record_page(builder, load, load.operand(0));
            }
        }
    }

    fn clear_pages(&self, builder: &Builder) {
        for load in &self.plan.loads {
            if let Some(&variable) = self.loop_values.page_variables.get(load) {
                builder.build_store(self.index_type().constant(0), variable);
            }
        }
    }
}
