//! Replaces the operations whose x86 vector form raises exceptions that the scalar form does not.

use std::collections::HashSet;

use llvm_sys::LLVMRealPredicate::{self, *};

use super::masking::{Neutral, build_masked, can_raise};
use super::widening::Widener;
use crate::ir::{Block, Builder, Function, Opcode, Value};

/// Marks a comparison that the baseline lowers to `ucomiss`, which is quiet. With the value 1, any
/// user but a branch needs the quiet form. With 0, only a float `select` does.
const QUIET_METADATA: &str = "abc.quiet";

pub fn mark_quiet_comparisons(function: Function) {
    for comparison in
        find_comparisons(function).filter(|comparison| !comparison.users().any(is_float_select))
    {
        comparison.set_integer_metadata(QUIET_METADATA, is_only_branched_on(comparison).into());
    }
}

pub fn require_quiet_comparison(instruction: Value) {
    if instruction.opcode() == Some(Opcode::LLVMFCmp) {
        instruction.set_integer_metadata(QUIET_METADATA, 1);
    }
}

pub fn has_combined_comparisons(function: Function) -> bool {
    find_comparisons(function)
        .any(|comparison| comparison.users().any(|user| user.ty().is_boolean()))
}

fn find_comparisons(function: Function) -> impl Iterator<Item = Value> {
    function.instructions().filter(|value| value.opcode() == Some(Opcode::LLVMFCmp))
}

fn is_only_branched_on(comparison: Value) -> bool {
    comparison.users().all(|user| user.opcode() == Some(Opcode::LLVMBr))
}

fn is_float_select(value: Value) -> bool {
    value.opcode() == Some(Opcode::LLVMSelect) && value.ty().is_float()
}

/// `masked_blocks` are the blocks whose idle lanes hold NaNs.
pub fn replace_signaling_operations(function: Function, masked_blocks: &HashSet<Block>) {
    let has_avx = function.has_target_feature("+avx");
    let mut widener = Widener::default();
    for instruction in function.instructions().filter(|&value| can_raise(value)).collect::<Vec<_>>()
    {
        let is_vector = instruction.ty().is_vector();
        match instruction.opcode() {
            Some(Opcode::LLVMFCmp) => {
                let quiet_tag = instruction.take_integer_metadata(QUIET_METADATA);
                let may_add_exception = if is_vector {
                    masked_blocks.contains(&instruction.block())
                        || !(is_minimum_or_maximum(instruction) || instruction.assumes_no_nans())
                } else {
                    match quiet_tag {
                        Some(1) => !is_only_branched_on(instruction),
                        Some(_) => instruction.users().any(is_float_select),
                        None => false,
                    }
                };
                if may_add_exception {
                    make_comparison_quiet(instruction, has_avx || !is_vector);
                }
            }
            // The default expansion also converts the values of 2^31 and above as signed.
            Some(Opcode::LLVMFPToUI) if is_vector && instruction.ty().element_bits() >= 32 => {
                let operand = instruction.operand(0);
                let types = [instruction.ty(), operand.ty()];
                let builder = Builder::before(instruction);
                instruction.replace_with(builder.build_constrained(
                    "fptoui",
                    &types,
                    &[operand],
                    &[],
                ));
            }
            _ if is_vector => widener.fill_register(instruction),
            _ => {}
        }
    }
    widener.complete_phis();
}

/// Whether `comparison` only selects between its own operands. The scalar form of that pattern is
/// `minss` or `maxss`, which signal as well.
fn is_minimum_or_maximum(comparison: Value) -> bool {
    let [left, right] = [0, 1].map(|index| comparison.operand(index));
    comparison.users().all(|user| {
        is_float_select(user) && {
            let arms = [user.operand(1), user.operand(2)];
            arms == [left, right] || arms == [right, left]
        }
    })
}

/// The name and the result for unordered operands, of a predicate for which `cmpps` signals.
fn describe_signaling_predicate(predicate: LLVMRealPredicate) -> Option<(&'static str, bool)> {
    Some(match predicate {
        LLVMRealOLT => ("olt", false),
        LLVMRealOLE => ("ole", false),
        LLVMRealOGT => ("ogt", false),
        LLVMRealOGE => ("oge", false),
        LLVMRealULT => ("ult", true),
        LLVMRealULE => ("ule", true),
        LLVMRealUGT => ("ugt", true),
        LLVMRealUGE => ("uge", true),
        _ => return None,
    })
}

fn make_comparison_quiet(comparison: Value, has_quiet_instruction: bool) {
    let predicate = comparison.float_predicate();
    let Some((name, unordered_result)) = describe_signaling_predicate(predicate) else { return };
    let operands = [0, 1].map(|index| comparison.operand(index));
    let builder = Builder::before(comparison);
    comparison.replace_with(if has_quiet_instruction {
        builder.build_constrained("fcmp", &[operands[0].ty()], &operands, &[name])
    } else {
        // SSE has no quiet ordering of vectors, so the NaNs are removed first.
        let unordered = builder.build_float_compare(LLVMRealUNO, operands[0], operands[1]);
        let [left, right] = operands.map(|operand| match operand.is_constant() {
            true => operand,
            false => build_masked(&builder, operand, unordered, Neutral::Zero),
        });
        let result = builder.build_float_compare(predicate, left, right);
        match unordered_result {
            true => builder.build_binary(Opcode::LLVMOr, result, unordered),
            false => builder.build_binary(Opcode::LLVMAnd, result, builder.build_not(unordered)),
        }
    });
}
