//! The class of each instruction, for the instruction-mix features.

use abc_plan::Feature::{self, *};

use crate::ir::Opcode::*;
use crate::ir::{Call, Value};

/// The `*Fraction` features that `instruction` counts towards. `static_features.rs` classifies the
/// calls of functions other than builtins.
pub fn classify_instruction(instruction: Value) -> impl Iterator<Item = Feature> {
    let opcode = instruction.opcode();
    let ty = if opcode == Some(LLVMStore) { instruction.operand(0).ty() } else { instruction.ty() };
    let bits = ty.element_bits();
    let arithmetic = if bits > 32 { DoubleFraction } else { FloatFraction };
    let class = opcode.and_then(|opcode| {
        Some(match opcode {
            LLVMLoad => LoadFraction,
            LLVMStore => StoreFraction,
            LLVMGetElementPtr => GepFraction,
            LLVMAdd | LLVMSub => AddFraction,
            LLVMMul if bits > 64 => WideMultiplyFraction,
            LLVMMul => MultiplyFraction,
            LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem => DivideFraction,
            LLVMAnd | LLVMOr | LLVMXor => BitwiseFraction,
            LLVMShl | LLVMLShr | LLVMAShr if instruction.operand(1).is_constant() => {
                ConstantShiftFraction
            }
            LLVMShl | LLVMLShr | LLVMAShr => VariableShiftFraction,
            LLVMTrunc | LLVMZExt | LLVMSExt => IntegerCastFraction,
            LLVMICmp => IntegerCompareFraction,
            LLVMSelect => SelectFraction,
            LLVMBr if instruction.successor_count() > 1 => BranchFraction,
            LLVMSwitch | LLVMIndirectBr => SwitchFraction,
            LLVMPHI => PhiFraction,
            LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFNeg => arithmetic,
            LLVMFDiv => FloatDivideFraction,
            LLVMFPToSI | LLVMFPToUI | LLVMSIToFP | LLVMUIToFP | LLVMFPExt | LLVMFPTrunc => {
                FloatConvertFraction
            }
            LLVMFCmp => FloatCompareFraction,
            LLVMCall => return classify_builtin(Call(instruction), arithmetic),
            _ => return None,
        })
    });
    let is_narrow = matches!(class, Some(LoadFraction | StoreFraction)) && bits <= 16;
    [class, is_narrow.then_some(NarrowAccessFraction), ty.is_vector().then_some(VectorFraction)]
        .into_iter()
        .flatten()
}

fn classify_builtin(call: Call, arithmetic: Feature) -> Option<Feature> {
    Some(match call.builtin_name()? {
        b"fmuladd" | b"fma" | b"fabs" => arithmetic,
        b"sqrt" => FloatDivideFraction,
        b"floor" | b"ceil" | b"trunc" | b"rint" | b"nearbyint" | b"round" => FloatConvertFraction,
        b"fshl" | b"fshr" | b"bswap" => RotateFraction,
        b"ctpop" | b"ctlz" | b"cttz" => BitCountFraction,
        b"smin" | b"smax" | b"umin" | b"umax" | b"abs" => MinMaxFraction,
        b"memcpy" | b"memmove" | b"memset" => MemoryIntrinsicFraction,
        _ => return None,
    })
}
