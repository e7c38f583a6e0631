//! Gives floating-point operations neutral operands in their *idle lanes*: the lanes that compute
//! an operation that the source program does not execute.
//!
//! A quiet NaN propagates through arithmetic without an exception, and a value with all bits set is
//! a quiet NaN. So one `or` on each input of an expression suppresses all its exceptions.

use std::collections::{HashMap, HashSet};

use crate::ir::{Builder, Opcode, Value};

/// The intrinsics that only inspect or move bits.
const BITWISE_INTRINSICS: &[&[u8]] = &[b"arithmetic", b"copysign", b"fabs", b"is", b"vector"];

/// An operand for which an operation raises no exception.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Neutral {
    QuietNan,
    Zero,
}

/// `None` if the instruction raises no exception, or LLVM never speculates it.
fn get_neutral_operand(instruction: Value) -> Option<Neutral> {
    use Opcode::*;
    match instruction.opcode()? {
        LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFRem | LLVMFCmp | LLVMFPTrunc
        | LLVMFPExt => Some(Neutral::QuietNan),
        LLVMFPToSI | LLVMFPToUI => Some(Neutral::Zero),
        LLVMSIToFP | LLVMUIToFP => {
            let integer_bits = instruction.operand(0).ty().element_bits();
            (integer_bits >= instruction.ty().element_bits()).then_some(Neutral::Zero)
        }
        LLVMCall => {
            let call = instruction.as_call().filter(|call| call.is_intrinsic())?;
            let name = call.builtin_name().filter(|name| !BITWISE_INTRINSICS.contains(name))?;
            let is_float_operation = call.callee()?.has_attribute("speculatable")
                && call.arguments().any(|argument| argument.ty().is_float());
            // `minps` and `maxps` signal on a quiet NaN.
            let signals_on_nan = !instruction.ty().is_float()
                || name.starts_with(b"min")
                || name.starts_with(b"max");
            is_float_operation.then_some(match signals_on_nan {
                true => Neutral::Zero,
                false => Neutral::QuietNan,
            })
        }
        _ => None,
    }
}

pub fn can_raise(instruction: Value) -> bool {
    get_neutral_operand(instruction).is_some()
}

/// Returns `value` with the neutral operand in the lanes in which `idle_mask` has all bits set.
/// The mask is an integer, or a vector of integers with the lane count of `value`.
pub fn build_masked(builder: &Builder, value: Value, idle_mask: Value, neutral: Neutral) -> Value {
    let element_type = builder.integer_type(value.ty().exact_element_bits());
    let mask = builder.build_signed_cast(idle_mask, idle_mask.ty().with_element(element_type));
    let mask = match (value.ty().lane_count(), mask.ty().lane_count()) {
        (Some(lane_count), None) => builder.build_splat(mask, lane_count),
        _ => mask,
    };
    let bits = builder.build_cast(Opcode::LLVMBitCast, value, mask.ty());
    let masked_bits = match neutral {
        Neutral::QuietNan => builder.build_binary(Opcode::LLVMOr, bits, mask),
        Neutral::Zero => builder.build_binary(Opcode::LLVMAnd, bits, builder.build_not(mask)),
    };
    builder.build_cast(Opcode::LLVMBitCast, masked_bits, value.ty())
}

/// Masks the operations among `instructions`, which must be from one block and in program order.
pub fn mask_operations(instructions: &[Value], idle_mask: Value) {
    let mut masker = Masker { idle_mask, masked: HashMap::new(), quiet_nans: HashSet::new() };
    instructions.iter().for_each(|&instruction| masker.mask_instruction(instruction));
}

struct Masker {
    idle_mask: Value,
    masked: HashMap<(Value, Neutral), Value>,
    /// The values that are a quiet NaN in every idle lane.
    quiet_nans: HashSet<Value>,
}

impl Masker {
    fn mask_instruction(&mut self, instruction: Value) {
        let intrinsic = instruction.as_call().and_then(|call| call.builtin_name());
        let Some(neutral) = get_neutral_operand(instruction) else {
            let changes_sign =
                instruction.opcode() == Some(Opcode::LLVMFNeg) || intrinsic == Some(b"fabs");
            if changes_sign && self.quiet_nans.contains(&instruction.operand(0)) {
                self.quiet_nans.insert(instruction);
            }
            return;
        };
        let is_input = |&index: &usize| {
            let operand = instruction.operand(index);
            !operand.is_constant() && (intrinsic.is_none() || operand.ty().is_float())
        };
        let mut inputs: Vec<usize> = (0..instruction.operand_count()).filter(is_input).collect();
        for &index in &inputs {
            if neutral == Neutral::Zero || self.may_be_signaling_nan(instruction.operand(index)) {
                self.mask_operand(instruction, index, neutral);
            }
        }
        if neutral == Neutral::Zero || instruction.opcode() == Some(Opcode::LLVMFCmp) {
            return;
        }
        // A NaN addend does not keep the product from overflowing.
        let is_multiply_add = matches!(intrinsic, Some(b"fmuladd" | b"fma"));
        inputs.retain(|&index| !is_multiply_add || index < 2);
        let is_quiet_nan = |index: &usize| self.quiet_nans.contains(&instruction.operand(*index));
        if !inputs.iter().any(is_quiet_nan) {
            // A mask on the accumulator would hide a reduction from the vectorizer.
            let is_phi = |index: &usize| instruction.operand(*index).is_phi();
            match inputs.iter().rfind(|index| !is_phi(index)).or(inputs.last()) {
                Some(index) if !is_phi(index) || !instruction.allows_reassociation() => {
                    self.mask_operand(instruction, *index, neutral)
                }
                _ => return,
            }
        }
        // Other functions can return a number for a NaN, as `pow(NaN, 0)` does.
        if is_multiply_add || matches!(intrinsic, None | Some(b"sqrt")) {
            self.quiet_nans.insert(instruction);
        }
    }

    /// Uninitialized memory can hold a signaling NaN, but arithmetic never returns one.
    fn may_be_signaling_nan(&self, value: Value) -> bool {
        let is_converted = matches!(value.opcode(), Some(Opcode::LLVMSIToFP | Opcode::LLVMUIToFP));
        !(self.quiet_nans.contains(&value) || can_raise(value) || is_converted || value.is_phi())
    }

    fn mask_operand(&mut self, instruction: Value, index: usize, neutral: Neutral) {
        let operand = instruction.operand(index);
        let masked = *self.masked.entry((operand, neutral)).or_insert_with(|| {
            build_masked(&Builder::before(instruction), operand, self.idle_mask, neutral)
        });
        instruction.set_operand(index, masked);
        self.quiet_nans.extend((neutral == Neutral::QuietNan).then_some(masked));
    }
}
