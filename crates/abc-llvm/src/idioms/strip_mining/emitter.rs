//! Emits the vector code for one strip.

use std::collections::HashMap;

use super::float_order::FloatComparison;
use super::masks::Node;
use super::plan::StripPlan;
use crate::ir::{Block, Builder, IntPredicate, Opcode, PAGE_SIZE, Value};

pub const PAGE_SHIFT: u64 = PAGE_SIZE.ilog2() as u64;
const BYTES_PER_VECTOR: u32 = 16;

/// What the preheader has computed for the loop.
#[derive(Default)]
pub struct LoopValues {
    /// The first address and the stride of each varying load.
    pub streams: HashMap<Value, (Value, i64)>,
    /// The initial value and the step of each induction.
    pub inductions: HashMap<Value, (Value, Value)>,
    /// For each load that needs a page check, the variable with the page that it last read.
    pub page_variables: HashMap<Value, Value>,
}

pub struct Emitter<'a> {
    pub plan: &'a StripPlan<'a>,
    pub loop_values: &'a LoopValues,
    /// Appends to the code that runs once for each change of the state.
    pub setup: &'a Builder,
    /// Appends to the code that runs for each strip.
    pub body: &'a Builder,
    /// Runs the strip with the original code.
    pub fallback: Block,
    /// The number of the strip's first iteration.
    pub iteration: Value,
    /// Starts with the values of the state.
    pub scalars: HashMap<Value, Value>,
    pub vectors: HashMap<Value, Value>,
    pub masks: HashMap<usize, Value>,
}

impl Emitter<'_> {
    pub fn build_mask(&mut self, node: usize) -> Value {
        if let Some(&mask) = self.masks.get(&node) {
            return mask;
        }
        let body = self.body;
        let mask = match self.plan.masks.nodes[node] {
            Node::Constant(value) => {
                body.integer_type(1).vector_of(self.plan.lane_count).constant(value.into())
            }
            Node::And(left, right) => body.build_and(self.build_mask(left), self.build_mask(right)),
            Node::Or(left, right) => body.build_or(self.build_mask(left), self.build_mask(right)),
            Node::Equals(value, true) => self.build_vector(value),
            Node::Equals(value, false) => body.build_not(self.build_vector(value)),
            Node::IntegerComparison(predicate, left, right) => {
                body.build_compare(predicate, self.build_vector(left), self.build_vector(right))
            }
            Node::FloatComparison { relations, value, bound, .. }
                if relations.is_inequality() && bound.as_float() == Some(0.0) =>
            {
                FloatComparison::new(body, self.build_vector(value), bound, false).build_nonzero()
            }
            Node::FloatComparison { relations, value, bound, is_state } => {
                let may_truncate =
                    is_state && !self.fallback.function().has_target_feature("+sse4.2");
                let (value, bound) = (self.build_vector(value), self.build_scalar(bound));
                FloatComparison::new(body, value, bound, may_truncate).build(relations)
            }
        };
        self.masks.insert(node, mask);
        mask
    }

    /// The number of lanes in the mask, as an `i64`.
    pub fn build_lane_count(&mut self, node: usize) -> Value {
        let (body, lane_count) = (self.body, self.plan.lane_count);
        let byte_type = body.integer_type(8);
        let bytes =
            body.build_unsigned_cast(self.build_mask(node), byte_type.vector_of(lane_count));
        let zero = byte_type.vector_of(BYTES_PER_VECTOR).constant(0);
        let sum = (0..lane_count).step_by(BYTES_PER_VECTOR as usize).fold(zero, |sum, first| {
            body.build_add(sum, body.build_shuffle(bytes, first..first + BYTES_PER_VECTOR))
        });
        let halves = body.build_intrinsic("llvm.x86.sse2.psad.bw", &[], &[sum, zero]);
        body.build_intrinsic("llvm.vector.reduce.add", &[halves.ty()], &[halves])
    }

    /// Continues at the end of a new block if `condition` is true, and otherwise falls back.
    pub fn require(&self, builder: &Builder, condition: Value) {
        let next = self.fallback.insert_block_before();
        builder
            .build_conditional_branch(condition, next, self.fallback)
            .set_branch_weights([15, 1]);
        builder.position_at_end(next);
    }

    /// `value` must be the same in all iterations of a strip. The result is never poison.
    fn build_scalar(&mut self, value: Value) -> Value {
        if let Some(&scalar) = self.scalars.get(&value) {
            return scalar;
        }
        let setup = self.setup;
        let mut scalar = value;
        if self.plan.masks.operands.shape.target.defines(value) {
            scalar = if value.is(Opcode::LLVMLoad) {
                self.build_scalar_load(value)
            } else {
                self.copy_scalar(value)
            };
        }
        let scalar = setup.build_freeze(scalar);
        self.scalars.insert(value, scalar);
        scalar
    }

    fn copy_scalar(&mut self, instruction: Value) -> Value {
        let operands: Vec<_> = (instruction.operands())
            .map(|operand| if operand.is_constant() { operand } else { self.build_scalar(operand) })
            .collect();
        let copy = self.setup.build_copy(instruction);
        operands
            .into_iter()
            .enumerate()
            .for_each(|(index, operand)| copy.set_operand(index, operand));
        copy.prepare_for_speculation();
        copy
    }

    fn build_scalar_load(&mut self, load: Value) -> Value {
        let mut address = self.build_scalar(load.operand(0));
        if self.loop_values.page_variables.contains_key(&load) {
            address = self.setup.build_opaque_copy(address, false);
            self.require_known_page(self.setup, load, address, load.access_size());
        }
        self.setup.build_unaligned_load(load.ty(), address)
    }

    fn require_known_page(&self, builder: &Builder, load: Value, start: Value, size: u64) {
        let ty = builder.integer_type(64);
        let page = builder.build_load(ty, self.loop_values.page_variables[&load]);
        let start = builder.build_cast(Opcode::LLVMPtrToInt, start, ty);
        let offset = builder.build_sub(start, builder.build_shl(page, ty.constant(PAGE_SHIFT)));
        let max_offset = ty.constant((1 << PAGE_SHIFT) - size);
        let is_inside = builder.build_compare(IntPredicate::LLVMIntULE, offset, max_offset);
        let is_known = builder.build_compare(IntPredicate::LLVMIntNE, page, ty.constant(0));
        self.require(builder, builder.build_and(is_known, is_inside));
    }

    /// The result is never poison, even in the lanes that the original does not compute.
    pub fn build_vector(&mut self, value: Value) -> Value {
        if let Some(&vector) = self.vectors.get(&value) {
            return vector;
        }
        let (body, lane_count) = (self.body, self.plan.lane_count);
        let vector = match value.opcode() {
            _ if !self.plan.masks.operands.is_varying(value) => {
                self.setup.build_splat(self.build_scalar(value), lane_count)
            }
            Some(Opcode::LLVMPHI) => self.build_induction(value),
            Some(Opcode::LLVMLoad) => body.build_freeze(self.build_vector_load(value)),
            _ => body.build_freeze(self.widen_operation(value)),
        };
        self.vectors.insert(value, vector);
        vector
    }

    fn build_induction(&self, phi: Value) -> Value {
        let (body, lane_count, ty) = (self.body, self.plan.lane_count, phi.ty());
        let (start, step) = self.loop_values.inductions[&phi];
        let lanes = (0..lane_count).fold(ty.vector_of(lane_count).poison(), |lanes, lane| {
            body.build_insert_element(lanes, ty.constant(lane.into()), lane)
        });
        let first = body
            .build_add(start, body.build_mul(body.build_unsigned_cast(self.iteration, ty), step));
        let offsets = body.build_mul(lanes, body.build_splat(step, lane_count));
        body.build_freeze(body.build_add(body.build_splat(first, lane_count), offsets))
    }

    fn build_vector_load(&self, load: Value) -> Value {
        let (body, lane_count) = (self.body, self.plan.lane_count);
        let (start, stride) = self.loop_values.streams[&load];
        let offset = |bytes: i64| body.integer_type(64).signed_constant(bytes);
        let first = body.build_byte_offset(start, body.build_mul(self.iteration, offset(stride)));
        let extent = stride * i64::from(lane_count - 1);
        let lowest = body.build_byte_offset(first, offset(extent.min(0)));
        if self.loop_values.page_variables.contains_key(&load) {
            self.require_known_page(body, load, lowest, extent.unsigned_abs() + load.access_size());
        }
        let ty = load.ty().vector_of(lane_count);
        if stride.unsigned_abs() == load.access_size() {
            let vector = body.build_unaligned_load(ty, lowest);
            return if stride > 0 {
                vector
            } else {
                body.build_shuffle(vector, (0..lane_count).rev())
            };
        }
        (0..lane_count).fold(ty.poison(), |vector, lane| {
            let address = body.build_byte_offset(first, offset(stride * i64::from(lane)));
            body.build_insert_element(vector, body.build_unaligned_load(load.ty(), address), lane)
        })
    }

    /// Falls back if a lane has its sign bit set, so that the original call can set `errno`.
    fn build_square_root(&mut self, argument: Value) -> Value {
        let (body, vector) = (self.body, self.build_vector(argument));
        let ty = body.integer_type(argument.ty().element_bits());
        let bits = body.build_cast(Opcode::LLVMBitCast, vector, vector.ty().with_element(ty));
        let any_bits = body.build_intrinsic("llvm.vector.reduce.or", &[bits.ty()], &[bits]);
        self.require(body, body.build_compare(IntPredicate::LLVMIntSGE, any_bits, ty.constant(0)));
        body.build_intrinsic("llvm.sqrt", &[vector.ty()], &[vector])
    }

    fn widen_operation(&mut self, instruction: Value) -> Value {
        use Opcode::*;
        let (body, ty) = (self.body, instruction.ty().vector_of(self.plan.lane_count));
        if let Some(call) = instruction.as_call() {
            if !call.is_intrinsic() {
                return self.build_square_root(instruction.operand(0));
            }
            // The flag of `llvm.abs` is a scalar, and false makes it total.
            let arguments: Vec<_> = (call.arguments())
                .map(|it| {
                    if it.ty() == instruction.ty() {
                        self.build_vector(it)
                    } else {
                        it.ty().constant(0)
                    }
                })
                .collect();
            return body.build_overload(call, &[ty], &arguments);
        }
        let operands: Vec<_> = instruction.operands().map(|it| self.build_vector(it)).collect();
        match (instruction.opcode().expect("it is an instruction"), &operands[..]) {
            (LLVMFreeze, &[value]) => value,
            (LLVMFNeg, &[value]) => body.build_float_negation(value),
            // Like the scalar instruction, this wraps a result that is out of range.
            (LLVMFPToSI | LLVMFPToUI, &[value]) if ty.element_bits() < 32 => {
                let wide =
                    body.build_cast(LLVMFPToSI, value, ty.with_element(body.integer_type(32)));
                body.build_unsigned_cast(wide, ty)
            }
            (opcode, &[value]) => body.build_cast(opcode, value, ty),
            (LLVMFCmp, &[left, right]) => {
                body.build_float_compare(instruction.float_predicate(), left, right)
            }
            (opcode, &[left, right]) => match instruction.integer_predicate() {
                Some(predicate) => body.build_compare(predicate, left, right),
                None => body.build_binary(opcode, left, right),
            },
            _ => body.build_select(operands[0], operands[1], operands[2]),
        }
    }
}
