//! Recognises sum, minimum and maximum reductions.

use std::collections::HashSet;

use super::sharing_mode::{ReductionOperator, SharingMode};
use super::value_numbering::ValueNumbering;
use crate::cuda::accesses::MemoryAccess;
use crate::ir::get_operand_type;

/// Matches if `accesses` consist of load-modify-store pairs, all with one operator and type.
pub fn match_reduction(values: &ValueNumbering, accesses: &[&MemoryAccess]) -> Option<SharingMode> {
    let (mut modes, mut paired_loads) = (Vec::new(), HashSet::new());
    for (index, store) in accesses.iter().enumerate().filter(|(_, access)| access.is_write) {
        // The load must directly precede the store: no other access may come between them.
        let load = accesses[..index].last()?;
        let is_pair = load.instruction.opcode == "load"
            && store.instruction.opcode == "store"
            && (load.block_index == store.block_index
                || load.instruction.location == store.instruction.location)
            && values.get_number(load.address) == values.get_number(store.address);
        if !is_pair {
            return None;
        }
        let stored_type = get_operand_type(store.instruction.operands[0]);
        let c_type =
            ["i32", "i64", "float", "double"].into_iter().find(|&name| name == stored_type)?;
        let operator =
            match_operator(values, store.instruction.operand_value(0), load.instruction.result)?;
        modes.push(SharingMode::Reduction { operator, c_type });
        paired_loads.insert(load.instruction.result);
    }
    let covers_all_accesses = paired_loads.len() + modes.len() == accesses.len();
    modes
        .first()
        .copied()
        .filter(|&first| covers_all_accesses && modes.iter().all(|&mode| mode == first))
}

/// Returns the operator that computes `result` from `accumulator`, provided that neither of them,
/// nor any intermediate value, has another use.
fn match_operator(
    values: &ValueNumbering,
    result: &str,
    accumulator: &str,
) -> Option<ReductionOperator> {
    if values.count_uses(result) != 1 {
        return None;
    }
    if let Some(select) = values.find_definition(result, &["select"]) {
        let comparison = values.find_definition(select.operand_value(0), &["icmp", "fcmp"])?;
        let choices = [select.operand_value(1), select.operand_value(2)];
        let is_min_or_max = values.count_uses(comparison.result) == 1
            && values.count_uses(accumulator) == 2
            && choices.contains(&accumulator)
            && comparison.input_values() == choices;
        return match comparison.callee_or_predicate {
            "sgt" | "ogt" if is_min_or_max => Some(ReductionOperator::Max),
            "slt" | "olt" if is_min_or_max => Some(ReductionOperator::Min),
            _ => None,
        };
    }
    let sum = values.find_definition(result, &["add", "fadd", "sub", "fsub"])?;
    // The accumulator cannot be the right operand of a subtraction.
    let addend_count = if sum.opcode.ends_with("add") { 2 } else { 1 };
    let contains_accumulator = |addend: &str| {
        addend == accumulator && values.count_uses(addend) == 1
            || match_operator(values, addend, accumulator) == Some(ReductionOperator::Sum)
    };
    sum.input_values()
        .into_iter()
        .take(addend_count)
        .any(contains_accumulator)
        .then_some(ReductionOperator::Sum)
}
