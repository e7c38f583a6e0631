//! Emits the inner loop for all lanes of a group.
//!
//! Each instruction becomes one scalar if it is uniform, one vector if it is widened, and otherwise
//! a scalar for each lane. Conversions between those forms directly follow the definition, and the
//! cleanup removes the unused ones.

use std::collections::HashMap;
use std::mem::take;
use std::ops::Range;

use super::emitter::{Emitter, Lane};
use super::inner_loop::InnerLoop;
use super::lookahead::Lookahead;
use crate::ir::{Block, IntPredicate, Opcode, Value};

pub struct JammedLoop<'a> {
    inner: &'a InnerLoop<'a>,
    emitter: &'a Emitter<'a>,
    lookahead: Lookahead<'a>,
    lanes: Vec<Lane>,
    vectors: HashMap<Value, Value>,
    /// The first block of each original block's copy.
    entries: HashMap<Block, Block>,
    /// The last block of each original block's copy. Checks split the copies.
    exits: HashMap<Block, Block>,
    /// Each new phi, its original, and its lane unless it is a vector.
    phis: Vec<(Value, Value, Option<usize>)>,
}

impl<'a> JammedLoop<'a> {
    /// Leaves the emitter at the loop's exit. `predecessor` enters the original inner loop.
    pub fn build(
        inner: &'a InnerLoop<'a>,
        emitter: &'a Emitter<'a>,
        mut lookahead: Lookahead<'a>,
        predecessor: Block,
    ) -> JammedLoop<'a> {
        let blocks = inner.blocks.iter().chain([&inner.exit]);
        let mut jammed = JammedLoop {
            inner,
            emitter,
            lanes: take(&mut lookahead.lanes),
            lookahead,
            vectors: HashMap::new(),
            entries: blocks.map(|&block| (block, emitter.create_block())).collect(),
            exits: HashMap::from([(predecessor, emitter.builder.block())]),
            phis: Vec::new(),
        };
        inner.inputs.iter().for_each(|&input| jammed.pack_lanes(input));
        emitter.continue_in(jammed.entries[&inner.blocks[0]]);
        let zero = (emitter.constant(0), jammed.exits[&predecessor]);
        let counter = emitter.builder.build_phi(zero.0.ty(), &[zero]);
        let latch = inner.target.latch().expect("the inner loop has a latch");
        for &block in &inner.blocks {
            jammed.build_block(block);
            match jammed.lookahead.backedge_count.filter(|_| block == latch) {
                Some(backedge_count) => jammed.build_counted_branch(counter, backedge_count),
                None => jammed.build_uniform_branch(block),
            }
        }
        if jammed.lookahead.backedge_count.is_none() {
            counter.erase();
        }
        jammed.connect_phis();
        emitter.builder.position_at_end(jammed.entries[&inner.exit]);
        jammed
    }

    /// The vector of a widened value, or else its scalar in each lane.
    pub fn list_parts(&self, value: Value) -> Vec<Value> {
        match self.inner.widened.contains(&value) {
            true => vec![self.vectors[&value]],
            false => self.lanes.iter().map(|lane| lane.get_value(value)).collect(),
        }
    }

    fn build_block(&mut self, block: Block) {
        let (inner, lane_count) = (self.inner, self.lanes.len());
        self.emitter.builder.position_at_end(self.entries[&block]);
        block.phis().for_each(|phi| self.build_phis(phi));
        block.phis().for_each(|phi| self.build_conversions(phi));
        let is_jammed = |value: &Value| {
            value.block() == block && !value.is_phi() && !inner.deferred_stores.contains(value)
        };
        // A lane that updates a shared element needs the previous lane's result.
        let batch_size = if inner.shared_accesses.is_empty() { lane_count } else { 1 };
        for start in (0..lane_count).step_by(batch_size) {
            for instruction in inner.instructions.iter().copied().filter(is_jammed) {
                self.emitter.builder.copy_location(instruction);
                self.check_load(instruction);
                match inner.widened.contains(&instruction) {
                    true => self.build_vector(instruction),
                    false => self.build_scalars(instruction, start..start + batch_size),
                }
                self.build_conversions(instruction);
            }
        }
        self.exits.insert(block, self.emitter.builder.block());
    }

    fn build_phis(&mut self, phi: Value) {
        let builder = &self.emitter.builder;
        if self.inner.widened.contains(&phi) {
            let vector = builder.build_phi(phi.ty().vector_of(self.lanes.len() as u32), &[]);
            self.vectors.insert(phi, vector);
            return self.phis.push((vector, phi, None));
        }
        for index in 0..self.lanes.len() {
            let scalar = self.find_uniform_copy(phi, index).unwrap_or_else(|| {
                let scalar = builder.build_phi(phi.ty(), &[]);
                self.phis.push((scalar, phi, Some(index)));
                scalar
            });
            self.lanes[index].values.insert(phi, scalar);
        }
    }

    fn connect_phis(&self) {
        for &(copy, original, lane_index) in &self.phis {
            for (value, block) in original.incoming() {
                let value = match lane_index {
                    Some(index) => self.lanes[index].get_value(value),
                    None => self.vectors[&value],
                };
                copy.add_incoming(value, self.exits[&block]);
            }
        }
    }

    /// The first lane's copy of `instruction`, if the lane at `index` can reuse it.
    fn find_uniform_copy(&self, instruction: Value, index: usize) -> Option<Value> {
        (index > 0 && self.is_uniform(instruction)).then(|| self.lanes[0].get_value(instruction))
    }

    fn is_uniform(&self, instruction: Value) -> bool {
        let inner = self.inner;
        match instruction.opcode() {
            Some(Opcode::LLVMStore) => false,
            _ if inner.shared_accesses.contains_key(&instruction) => false,
            _ => {
                !inner.lanes.is_varying(instruction)
                    || inner.lane_strides.get(&instruction) == Some(&0)
            }
        }
    }

    fn build_scalars(&mut self, instruction: Value, indexes: Range<usize>) {
        for index in indexes {
            let value = match self.inner.shared_accesses.get(&instruction) {
                Some(&store) if store == instruction && index + 1 < self.lanes.len() => continue,
                Some(&store) if store != instruction && index > 0 => {
                    self.lanes[index - 1].get_value(store.operand(0))
                }
                _ => self.find_uniform_copy(instruction, index).unwrap_or_else(|| {
                    self.emitter.build_lane_copy(instruction, &self.lanes[index])
                }),
            };
            self.lanes[index].values.insert(instruction, value);
        }
    }

    fn build_vector(&mut self, instruction: Value) {
        let builder = &self.emitter.builder;
        if instruction.access_address().is_some() {
            return self.build_vector_access(instruction);
        }
        let ty = instruction.ty().vector_of(self.lanes.len() as u32);
        let operands: Vec<_> =
            instruction.operands().filter_map(|it| self.vectors.get(&it).copied()).collect();
        let vector = match (instruction.as_call(), instruction.opcode(), &operands[..]) {
            (Some(call), ..) => builder.build_overload(call, &[ty], &operands),
            (_, Some(Opcode::LLVMFNeg), &[operand]) => builder.build_float_negation(operand),
            (_, Some(opcode), &[operand]) => builder.build_cast(opcode, operand, ty),
            (_, Some(opcode), &[left, right]) => builder.build_binary(opcode, left, right),
            _ => unreachable!("a widened instruction has a vector form"),
        };
        vector.copy_fast_math_flags(instruction);
        self.vectors.insert(instruction, vector);
    }

    fn build_vector_access(&mut self, access: Value) {
        let (builder, lane_count) = (&self.emitter.builder, self.lanes.len() as u32);
        let step = self.inner.lane_strides[&access] / access.access_size() as i64;
        let last_index = (lane_count - 1) * step.unsigned_abs() as u32;
        let first_index = if step < 0 { i64::from(last_index) } else { 0 };
        let indexes = (0..lane_count).map(|lane| (first_index + i64::from(lane) * step) as u32);
        let address = self.get_lowest_address(access);
        if access.is(Opcode::LLVMStore) {
            let elements = builder.build_shuffle(self.vectors[&access.operand(0)], indexes);
            builder.build_unaligned_store(elements, address);
        } else {
            let elements =
                builder.build_unaligned_load(access.ty().vector_of(last_index + 1), address);
            self.vectors.insert(access, builder.build_shuffle(elements, indexes));
        }
    }

    /// `access` must have a constant lane stride.
    fn get_lowest_address(&self, access: Value) -> Value {
        let index = if self.inner.lane_strides[&access] < 0 { self.lanes.len() - 1 } else { 0 };
        self.lanes[index].get_value(access.access_address().expect("it is a load or a store"))
    }

    /// Abandons the group if a load without a footprint reads what the group stores.
    fn check_load(&self, load: Value) {
        for range in self.lookahead.list_forbidden_ranges(load) {
            let size = load.access_size();
            match self.inner.lane_strides.get(&load).map(|stride| stride.unsigned_abs()) {
                Some(stride) if stride <= 4 * size => {
                    let span = stride * (self.lanes.len() as u64 - 1) + size;
                    range.require_outside(self.emitter, self.get_lowest_address(load), span);
                }
                _ => self.lanes.iter().for_each(|lane| {
                    range.require_outside(self.emitter, lane.get_value(load.operand(0)), size);
                }),
            }
        }
    }

    fn build_conversions(&mut self, value: Value) {
        let Some(&vector) = self.vectors.get(&value) else { return self.pack_lanes(value) };
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let index = self.emitter.constant(index as u64);
            lane.values.insert(value, self.emitter.builder.build_extract_element(vector, index));
        }
    }

    /// Builds the vector of a scalar that a widened instruction uses.
    fn pack_lanes(&mut self, value: Value) {
        let is_used = self.inner.instructions.iter().any(|user| {
            self.inner.widened.contains(user) && user.operands().any(|operand| operand == value)
        });
        if !is_used || value.ty().is_pointer() {
            return;
        }
        let builder = &self.emitter.builder;
        let empty = value.ty().vector_of(self.lanes.len() as u32).poison();
        let vector = self.lanes.iter().zip(0..).fold(empty, |vector, (lane, index)| {
            builder.build_insert_element(vector, lane.get_value(value), index)
        });
        self.vectors.insert(value, vector);
    }

    fn build_counted_branch(&self, counter: Value, backedge_count: Value) {
        let builder = &self.emitter.builder;
        counter.add_incoming(builder.build_add(counter, self.emitter.constant(1)), builder.block());
        let is_last = builder.build_compare(IntPredicate::LLVMIntEQ, counter, backedge_count);
        builder.build_conditional_branch(is_last, self.entries[&self.inner.exit], counter.block());
    }

    fn build_uniform_branch(&self, block: Block) {
        let builder = &self.emitter.builder;
        let successors: Vec<_> = block.successors().map(|next| self.entries[&next]).collect();
        match block.as_conditional_branch() {
            Some((condition, _)) => {
                let condition = self.lanes[0].get_value(condition);
                builder.build_conditional_branch(condition, successors[0], successors[1])
            }
            None => builder.build_branch(successors[0]),
        };
    }
}
