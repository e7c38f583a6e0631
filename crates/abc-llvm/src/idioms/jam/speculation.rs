//! Jams across a conditional call that LLVM knows nothing about, such as the rare recomputation of
//! a norm in a pivoted QR factorization.
//!
//! Such a *barrier* may change any memory, or not return. So the replay ends the group after the
//! iteration that makes the call, and the later lanes' work must leave no trace:
//!
//! - the jammed loop stores nothing;
//! - it reads an object only between two addresses that the original loop has already read;
//! - it runs only while floating-point exceptions are masked. If it raises a flag, the flag is
//!   cleared and the original loop runs instead.

use std::ffi::CStr;

use super::dependences::Dependences;
use super::emitter::Emitter;
use super::expression::build_operation;
use super::inner_loop::InnerLoop;
use super::lookahead::{ByteRange, Lookahead};
use super::path::Path;
use super::slice::{Definition, Slice};
use crate::analysis::{Loop, ScevKind};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};
use crate::legality::float_exceptions::can_raise;

/// The bits of MXCSR that mask the six exceptions.
const EXCEPTION_MASKS: u64 = 0x1f80;

/// Returns the loads that the original loop may not run, and gives each a footprint.
pub fn find_speculative_loads<'a>(
    outer: Loop<'a>,
    path: &Path,
    slice: &mut Slice<'a>,
    inner: &InnerLoop<'a>,
    dependences: &mut Dependences<'a>,
) -> Result<Vec<Value>, Mismatch> {
    if dependences.barriers.is_empty() {
        return Ok(Vec::new());
    }
    const REASON: &str =
        "a call in the outer loop may change the inner loop's inputs, or not return";
    let get_index = |value: Value| path.instructions.iter().position(|&it| it == value);
    let inner_index = get_index(inner.target.header().terminator());
    let is_rare = |&call: &Value| {
        let is_conditional = !path.is_unconditional(call.block());
        is_conditional && call.is(Opcode::LLVMCall) && get_index(call) > inner_index
    };
    (dependences.barriers.iter().all(is_rare) && !inner.has_jammed_stores()).or_reject(REASON)?;
    let is_in_first_lane = |load: &Value| inner.lane_strides.get(load) == Some(&0);
    let loads: Vec<_> = inner.list_jammed_accesses().filter(|it| !is_in_first_lane(it)).collect();
    let slice_load_count = slice.loads.len();
    let is_bounded = |&load: &Value| {
        let object = load.operand(0).underlying_object();
        !outer.defines(object)
            && !object.is(Opcode::LLVMInvoke)
            && dependences.add_footprint(load, outer, slice)
    };
    (loads.iter().all(is_bounded) && slice.loads.len() == slice_load_count).or_reject(REASON)?;
    let is_safe = |&value: &Value| match slice.get_definition(value) {
        Some(Definition::Copy) => {
            let is_in_first_lane = !inner.lanes.is_varying(value) && get_index(value) < inner_index;
            is_in_first_lane || !(value.is(Opcode::LLVMLoad) || can_raise(value) || may_trap(value))
        }
        _ => !(inner.target.defines(value) && may_trap(value)),
    };
    let has_footprints =
        dependences.conflicts.iter().all(|it| dependences.footprints.contains_key(&it.early));
    (has_footprints && path.instructions.iter().all(is_safe)).or_reject(REASON)?;
    Ok(loads)
}

/// Whether it divides integers, or may raise an exception that MXCSR does not control.
fn may_trap(value: Value) -> bool {
    use Opcode::*;
    let is_x87 = |operand: Value| operand.ty().is_float() && !operand.ty().is_sse_float();
    matches!(value.opcode(), Some(LLVMSDiv | LLVMUDiv | LLVMSRem | LLVMURem | LLVMFRem))
        || value.operands().chain([value]).any(is_x87)
        || value.as_call().is_some_and(|call| {
            !matches!(call.builtin_name(), Some(b"fmuladd" | b"fabs" | b"sqrt"))
        })
}

/// The variables of the run-time checks.
pub struct Speculation {
    /// For each object, two `i64` variables that bound the bytes that the original loop has read.
    read_ranges: Vec<(Value, [Value; 2])>,
    /// The operand of `stmxcsr` and `ldmxcsr`.
    control_register: Value,
    /// An `i1` variable that is true once the replay has reached a barrier.
    pub is_interrupted: Value,
}

impl Speculation {
    pub fn new(entry: Block, loads: &[Value]) -> Speculation {
        let builder = Builder::before(entry.first_non_phi());
        let allocate = |bit_count| builder.build_alloca(builder.integer_type(bit_count));
        let mut read_ranges: Vec<(Value, _)> = Vec::new();
        for object in loads.iter().map(|load| load.operand(0).underlying_object()) {
            if read_ranges.iter().any(|&(other, _)| other == object) {
                continue;
            }
            let variables = [allocate(64), allocate(64)];
            let block = object.opcode().map_or(entry, |_| object.block());
            let initializer = Builder::before(block.terminator());
            for (variable, empty) in variables.into_iter().zip([u64::MAX, 0]) {
                initializer.build_store(builder.integer_type(64).constant(empty), variable);
            }
            read_ranges.push((object, variables));
        }
        Speculation { read_ranges, control_register: allocate(32), is_interrupted: allocate(1) }
    }

    fn get_read_range(&self, load: Value) -> [Value; 2] {
        let object = load.operand(0).underlying_object();
        let entry = self.read_ranges.iter().find(|&&(other, _)| other == object);
        entry.expect("each speculative load's object has a range").1
    }

    /// Makes the original `load` extend its object's range.
    pub fn record_reads(&self, load: Value) {
        let builder = Builder::before(load);
        let ty = builder.integer_type(64);
        let start = builder.build_cast(Opcode::LLVMPtrToInt, load.operand(0), ty);
        let end = builder.build_add(start, ty.constant(load.access_size()));
        let updates = [(ScevKind::UnsignedMin, start), (ScevKind::UnsignedMax, end)];
        for (variable, (kind, bound)) in self.get_read_range(load).into_iter().zip(updates) {
            let previous = builder.build_load(ty, variable);
            builder.build_store(build_operation(&builder, kind, previous, bound), variable);
        }
    }

    /// Checks that the jammed loop cannot trap. Returns the value of MXCSR.
    pub fn build_entry_checks(
        &self,
        emitter: &Emitter,
        lookahead: &Lookahead,
        loads: &[Value],
    ) -> Value {
        let builder = &emitter.builder;
        for &load in loads {
            let [start, end] = self
                .get_read_range(load)
                .map(|it| builder.build_load(builder.integer_type(64), it));
            let ByteRange { start: first, end: last } = lookahead.build_group_range(load);
            emitter.require_at_most(start, first);
            emitter.require_at_most(last, end);
        }
        builder.build_store(builder.integer_type(1).constant(0), self.is_interrupted);
        let saved = self.read_control_register(builder);
        let masks = saved.ty().constant(EXCEPTION_MASKS);
        emitter.require(builder.build_compare(
            IntPredicate::LLVMIntEQ,
            builder.build_and(saved, masks),
            masks,
        ));
        saved
    }

    /// Abandons the group if MXCSR differs from `saved`, and restores it.
    pub fn build_exit_check(&self, emitter: &Emitter, saved: Value) {
        let (builder, restore) = (&emitter.builder, emitter.create_block());
        let current = self.read_control_register(builder);
        emitter
            .branch_unless(builder.build_compare(IntPredicate::LLVMIntEQ, current, saved), restore);
        let next = builder.block();
        builder.position_at_end(restore);
        builder.build_store(saved, self.control_register);
        self.build_instruction(builder, c"ldmxcsr ($1)");
        builder.build_branch(emitter.fallback);
        builder.position_at_end(next);
    }

    fn read_control_register(&self, builder: &Builder) -> Value {
        self.build_instruction(builder, c"stmxcsr ($1)");
        builder.build_load(builder.integer_type(32), self.control_register)
    }

    /// LLVM would merge two calls of the `stmxcsr` intrinsic, so this is assembly.
    fn build_instruction(&self, builder: &Builder, text: &CStr) {
        builder.build_assembly(text, c"=r,0,~{memory}", self.control_register, true);
    }

    pub fn record_interruption(&self, barrier: Value) {
        let builder = Builder::before(barrier);
        builder.build_store(builder.integer_type(1).constant(1), self.is_interrupted);
    }
}
