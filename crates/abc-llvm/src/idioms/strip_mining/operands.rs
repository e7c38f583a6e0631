//! Decides which of a loop's values can be computed for a whole strip of idle iterations.

use std::collections::HashMap;

use super::shape::LoopShape;
use crate::analysis::{Analyses, Scev};
use crate::ir::{Opcode, Type, Value};
use crate::legality::float_exceptions::can_raise;

/// In bytes. A load with a larger stride costs a cache line for each lane.
const MAX_STRIDE: u64 = 64;
const LANE_WISE_INTRINSICS: &[&[u8]] =
    &[b"abs", b"fabs", b"fmuladd", b"smax", b"smin", b"sqrt", b"umax", b"umin"];

#[derive(Clone, Copy, Default)]
pub struct Dependence {
    /// Whether the value differs between the iterations of a strip.
    pub is_varying: bool,
    pub uses_state: bool,
}

/// A load whose address is affine.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub start: Scev<'a>,
    /// In bytes.
    pub stride: i64,
    /// The real stride, if a run-time check has to show that it equals `stride`.
    pub symbolic_stride: Option<Scev<'a>>,
}

pub struct Operands<'a> {
    pub shape: LoopShape<'a>,
    /// The header phis that change in idle iterations, other than inductions.
    counters: Vec<Value>,
    dependences: HashMap<Value, Option<Dependence>>,
}

impl<'a> Operands<'a> {
    pub fn new(shape: LoopShape<'a>, counters: Vec<Value>) -> Operands<'a> {
        Operands { shape, counters, dependences: HashMap::new() }
    }

    /// `None` if the value cannot be computed ahead of its iteration.
    pub fn classify(&mut self, value: Value) -> Option<Dependence> {
        if !self.shape.target.defines(value) {
            return Some(Dependence::default());
        }
        if let Some(&dependence) = self.dependences.get(&value) {
            return dependence;
        }
        let dependence = self.classify_instruction(value);
        let dependence = dependence.filter(|it| {
            !it.is_varying
                || is_lane_type(value.ty())
                || (value.is(Opcode::LLVMLoad) && value.ty().is_pointer())
        });
        self.dependences.insert(value, dependence);
        dependence
    }

    /// `value` must be classified.
    pub fn is_varying(&self, value: Value) -> bool {
        self.dependences.get(&value).copied().flatten().is_some_and(|it| it.is_varying)
    }

    fn classify_instruction(&mut self, value: Value) -> Option<Dependence> {
        use Opcode::*;
        (!self.shape.is_in_subloop(value.block()) && !value.ty().is_vector()).then_some(())?;
        match value.opcode()? {
            LLVMPHI => return self.classify_phi(value),
            LLVMLoad => return self.classify_load(value),
            LLVMAdd | LLVMSub | LLVMMul | LLVMAnd | LLVMOr | LLVMXor | LLVMShl | LLVMLShr
            | LLVMAShr | LLVMICmp | LLVMSelect | LLVMFreeze | LLVMTrunc | LLVMZExt | LLVMSExt
            | LLVMGetElementPtr | LLVMFNeg | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv
            | LLVMFCmp | LLVMFPExt | LLVMFPTrunc | LLVMSIToFP | LLVMUIToFP | LLVMFPToSI => {}
            LLVMFPToUI if value.ty().element_bits() < 32 => {}
            LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem
                if value.operand(1).as_integer() > Some(0) => {}
            LLVMCall if is_square_root_call(self.shape.target.analyses, value) => {
                let is_certain = self.shape.certain_operations.contains(&value);
                return self
                    .classify(value.operand(0))
                    .filter(|it| is_certain && it.is_varying && !it.uses_state);
            }
            LLVMCall => {
                let name = value.as_call().filter(|call| call.is_intrinsic())?.builtin_name()?;
                LANE_WISE_INTRINSICS.contains(&name).then_some(())?;
            }
            _ => return None,
        }
        let mut result = Dependence::default();
        for operand in value.operands() {
            let dependence = self.classify(operand)?;
            result.is_varying |= dependence.is_varying;
            result.uses_state |= dependence.uses_state;
        }
        let is_certain = !result.uses_state && self.shape.certain_operations.contains(&value);
        (is_certain || !can_raise(value)).then_some(result)
    }

    fn classify_phi(&self, phi: Value) -> Option<Dependence> {
        let is_induction = self.shape.find_step(phi).is_some();
        (phi.block() == self.shape.target.header() && !self.counters.contains(&phi))
            .then_some(Dependence { is_varying: is_induction, uses_state: !is_induction })
    }

    fn classify_load(&mut self, load: Value) -> Option<Dependence> {
        if self.find_stream(load).is_some() {
            return Some(Dependence { is_varying: true, uses_state: false });
        }
        let address = self.classify(load.operand(0)).filter(|address| !address.is_varying)?;
        Some(Dependence { uses_state: address.uses_state || self.shape.has_stores, ..address })
    }

    pub fn find_stream(&self, load: Value) -> Option<Stream<'a>> {
        let target = self.shape.target;
        let position = target.predecessor()?.terminator();
        let (start, step) = target.analyses.get_scev(load.operand(0))?.as_affine(target)?;
        (start.can_expand_at(position) && step.can_expand_at(position)).then_some(())?;
        let stride = step.as_constant().unwrap_or(load.access_size() as i64);
        let symbolic_stride = step.as_constant().is_none().then_some(step);
        (stride.unsigned_abs() <= MAX_STRIDE && !load.ty().is_boolean()).then_some(Stream {
            start,
            stride,
            symbolic_stride,
        })
    }

    /// Whether the original may not read what the test reads for `load`.
    pub fn needs_page_check(&self, load: Value) -> bool {
        // A store can change the pointer from which a uniform address is computed.
        let may_be_stale = self.shape.has_stores
            && !self.is_varying(load)
            && self.shape.target.defines(load.operand(0));
        may_be_stale || !self.shape.always_runs(load.block())
    }
}

/// Whether it calls the C library's `sqrt` or `sqrtf`, which sets `errno` for a negative argument.
pub fn is_square_root_call(analyses: &Analyses, value: Value) -> bool {
    value.as_call().is_some_and(|call| {
        matches!(call.builtin_name(), Some(b"sqrt" | b"sqrtf")) && analyses.is_library_call(call)
    })
}

pub fn is_lane_type(ty: Type) -> bool {
    let bit_count = ty.element_bits();
    !ty.is_vector()
        && ((ty.is_integer() && matches!(bit_count, 1 | 8 | 16 | 32 | 64))
            || (ty.is_sse_float() && bit_count >= 32))
}
