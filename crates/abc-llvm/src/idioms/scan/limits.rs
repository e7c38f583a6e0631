//! Emits the limits on the number of iterations that may be skipped after iteration 0.

use super::evolution::Bound;
use super::expression::{Operation, Stream};
use super::plan::{Dependence, ScanPlan};
use crate::ir::{Builder, IntPredicate, Opcode, PAGE_SIZE, Value};

pub struct LimitEmitter<'a> {
    pub builder: &'a Builder,
    pub plan: &'a ScanPlan,
    /// Returns the definition of a value of iteration 0 that dominates the new code.
    pub get_value: &'a dyn Fn(Value) -> Value,
}

impl LimitEmitter<'_> {
    /// The iterations whose tested elements are in the pages of iteration 0's, and whose loads no
    /// store changes. It is negative if iteration 0's own accesses conflict.
    pub fn emit_readable_count(&self) -> Value {
        let streams = self.plan.groups.iter().flat_map(|group| group.condition.list_streams());
        let page_counts = streams.map(|stream| self.emit_page_count(stream));
        let counts = self.plan.dependences.iter().map(|&it| self.emit_independent_count(it));
        let counts = page_counts.chain(counts);
        counts.reduce(|left, right| self.emit_minimum("llvm.smin", left, right)).expect("a stream")
    }

    /// The iterations within all bounds, as an unsigned number.
    pub fn emit_bounded_count(&self) -> Value {
        let counts = self.plan.bounds.iter().map(|&bound| self.emit_bound_count(bound));
        (counts.reduce(|left, right| self.emit_minimum("llvm.umin", left, right)))
            .unwrap_or(self.create_constant(-1))
    }

    /// Whether every narrowed invariant keeps its value.
    pub fn emit_narrowing_check(&self) -> Value {
        let builder = self.builder;
        let updates = self.plan.loaded_updates();
        let expressions = self.plan.groups.iter().map(|group| &group.condition).chain(updates);
        let mut all_fit = builder.integer_type(1).constant(1);
        for node in expressions.flat_map(|expression| expression.list_nodes()) {
            if let Operation::Narrowed(value, extension) = node.operation {
                let value = builder.build_freeze((self.get_value)(value));
                let narrowed = builder.build_unsigned_cast(value, node.ty);
                let restored = builder.build_cast(extension, narrowed, value.ty());
                let fits = builder.build_compare(IntPredicate::LLVMIntEQ, restored, value);
                all_fit = builder.build_and(fits, all_fit);
            }
        }
        all_fit
    }

    fn emit_page_count(&self, stream: Stream) -> Value {
        let (builder, address) = (self.builder, self.emit_address(stream.load));
        let offset_mask = self.create_constant(PAGE_SIZE - 1);
        if stream.stride < 0 {
            return self.emit_iterations(builder.build_and(address, offset_mask), 0, stream.stride);
        }
        let following_bytes = builder.build_and(builder.build_not(address), offset_mask);
        self.emit_iterations(following_bytes, stream.stride - 1, stream.stride)
    }

    /// Each distance is from the moving access's first byte to the other's last byte, in the
    /// direction of the stride. It wraps to a large number if the other access is behind.
    fn emit_independent_count(&self, dependence: Dependence) -> Value {
        let builder = self.builder;
        let (moving, other, stride) = match dependence {
            Dependence::Invariant { moving, invariant } => {
                (moving.instruction, invariant, moving.stride)
            }
            Dependence::Parallel { store, load, .. } => (load, store.instruction, store.stride),
        };
        let (moving_address, other_address) = (self.emit_address(moving), self.emit_address(other));
        let (span, other_size) = (stride.abs(), other.access_size() as i64);
        let (difference, mut last_byte) = match stride > 0 {
            true => (builder.build_sub(other_address, moving_address), other_size - 1),
            false => (builder.build_sub(moving_address, other_address), span - 1),
        };
        if let Dependence::Parallel { allows_overlap: true, .. } = dependence {
            last_byte -= span;
        }
        let distance = builder.build_add(difference, self.create_constant(last_byte));
        let distance =
            self.emit_minimum("llvm.umin", distance, self.create_constant(64 * PAGE_SIZE));
        self.emit_iterations(distance, other_size - 1 + span, stride)
    }

    fn emit_bound_count(&self, bound: Bound) -> Value {
        let builder = self.builder;
        let (value, limit) = (self.emit_integer(bound.value), self.emit_integer(bound.limit));
        let (low, high) = if bound.step > 0 { (value, limit) } else { (limit, value) };
        let distance = builder.build_sub(high, low);
        let distance = builder.build_sub(distance, low.ty().constant(bound.is_strict.into()));
        let distance = builder.build_unsigned_cast(distance, builder.integer_type(64));
        let step = self.create_constant(bound.step.abs());
        builder.build_freeze(builder.build_binary(Opcode::LLVMUDiv, distance, step))
    }

    /// `(byte_count - reserved_bytes) / |stride|`, rounded down.
    fn emit_iterations(&self, byte_count: Value, reserved_bytes: i64, stride: i64) -> Value {
        let byte_count = self.builder.build_sub(byte_count, self.create_constant(reserved_bytes));
        self.builder.build_ashr(byte_count, self.create_constant(stride.trailing_zeros().into()))
    }

    pub fn emit_minimum(&self, intrinsic: &str, left: Value, right: Value) -> Value {
        self.builder.build_intrinsic(intrinsic, &[left.ty()], &[left, right])
    }

    fn emit_address(&self, access: Value) -> Value {
        self.emit_integer(access.access_address().expect("a load or a store"))
    }

    fn emit_integer(&self, value: Value) -> Value {
        let value = (self.get_value)(value);
        if !value.ty().is_pointer() {
            return value;
        }
        self.builder.build_cast(Opcode::LLVMPtrToInt, value, self.builder.integer_type(64))
    }

    fn create_constant(&self, value: i64) -> Value {
        self.builder.integer_type(64).signed_constant(value)
    }
}
