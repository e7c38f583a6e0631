//! Masks the operations whose result only one arm of a `select` uses.
//!
//! Before a recipe applies, LLVM has turned `d != 0 ? n / d : 0` into a division and a `select`. In
//! the baseline, the code generator may move the division under a branch again. In vector code it
//! cannot, and in scalar code that a recipe has changed it may not.

use std::collections::{HashMap, HashSet};

use super::lowering::require_quiet_comparison;
use super::masking::{can_raise, mask_operations};
use super::predication::is_mask_call;
use crate::ir::{Block, Builder, Function, Opcode, Value};

/// The depth, in instructions, of the search for an existing mask. An operation that is further
/// from its mask gets a second one, which is redundant but correct.
const MAX_MASK_DISTANCE: u32 = 10;

/// The lanes in which `condition` equals `polarity`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Predicate {
    condition: Value,
    polarity: bool,
}

impl Predicate {
    /// Looks through a negation.
    fn new(condition: Value, polarity: bool) -> Predicate {
        if condition.opcode() == Some(Opcode::LLVMXor) && condition.operand(1).is_all_ones() {
            return Predicate::new(condition.operand(0), !polarity);
        }
        Predicate { condition, polarity }
    }
}

/// The operands that the instruction uses only under a predicate.
fn get_guarded_operands(instruction: Value) -> Vec<(Value, Predicate)> {
    let guard = |value, condition, polarity| {
        (instruction.operand(value), Predicate::new(instruction.operand(condition), polarity))
    };
    match instruction.opcode() {
        Some(Opcode::LLVMSelect) => vec![guard(1, 0, true), guard(2, 0, false)],
        Some(opcode @ (Opcode::LLVMAnd | Opcode::LLVMOr)) if instruction.ty().is_boolean() => {
            let polarity = opcode == Opcode::LLVMAnd;
            vec![guard(1, 0, polarity), guard(0, 1, polarity)]
        }
        _ => Vec::new(),
    }
}

/// Whether each lane of its result depends only on the same lane of its operands.
fn is_lane_wise(value: Value) -> bool {
    use Opcode::*;
    match value.opcode() {
        Some(
            LLVMFNeg | LLVMSelect | LLVMICmp | LLVMAnd | LLVMOr | LLVMXor | LLVMAdd | LLVMSub
            | LLVMMul | LLVMTrunc | LLVMSExt | LLVMZExt,
        ) => true,
        Some(LLVMBitCast) => value.ty().lane_count() == value.operand(0).ty().lane_count(),
        _ => {
            can_raise(value)
                || value.as_call().is_some_and(|call| call.builtin_name() == Some(b"fabs"))
        }
    }
}

/// The instructions that compute `root` and whose results are used only under `predicate` in
/// `block`, each before its operands. It is empty unless one of them is floating-point arithmetic.
fn find_guarded_expression(
    root: Value,
    predicate: Predicate,
    block: Block,
    loop_indexes: &HashMap<Block, i32>,
) -> Vec<Value> {
    let (mut members, mut expression, mut worklist) = (HashSet::new(), Vec::new(), vec![root]);
    while let Some(value) = worklist.pop() {
        let is_guarded_use = |user: Value| {
            let use_count = user.operands().filter(|&operand| operand == value).count();
            members.contains(&user)
                || (use_count == 1
                    && user.block() == block
                    && get_guarded_operands(user).contains(&(value, predicate)))
        };
        // Scalarized loads and stores split a vector loop's body into several blocks.
        if is_lane_wise(value)
            && loop_indexes[&value.block()] == loop_indexes[&block]
            && !members.contains(&value)
            && value.users().all(is_guarded_use)
        {
            members.insert(value);
            expression.push(value);
            worklist.extend(value.operands());
        }
    }
    let is_arithmetic = |&value: &Value| can_raise(value) && !value.ty().is_boolean();
    if expression.iter().any(is_arithmetic) { expression } else { Vec::new() }
}

fn index_loops(function: Function) -> HashMap<Block, i32> {
    let blocks = function.analyze_control_flow().into_iter();
    blocks.map(|(block, info)| (block, info.loop_index)).collect()
}

pub fn has_speculated_operations(function: Function) -> bool {
    let loop_indexes = index_loops(function);
    function.instructions().any(|instruction| {
        get_guarded_operands(instruction).into_iter().any(|(root, predicate)| {
            !find_guarded_expression(root, predicate, instruction.block(), &loop_indexes).is_empty()
        })
    })
}

/// Returns the blocks in which it added a mask.
pub fn mask_select_arms(function: Function) -> HashSet<Block> {
    let (mut masked_blocks, loop_indexes) = (HashSet::new(), index_loops(function));
    for block in function.blocks() {
        let instructions: Vec<Value> = block.instructions().collect();
        let mut masked_values = HashSet::new();
        for &instruction in instructions.iter().rev() {
            for (root, predicate) in get_guarded_operands(instruction) {
                if masked_values.contains(&(root, predicate)) {
                    continue;
                }
                let members = find_guarded_expression(root, predicate, block, &loop_indexes);
                let mut operations = members.iter().filter(|&&member| can_raise(member));
                if !is_always_branchless(instruction, &members)
                    && !operations
                        .all(|&operation| uses_mask(operation, predicate, MAX_MASK_DISTANCE))
                {
                    mask_expression(&members, predicate, block);
                    masked_values.extend(members.into_iter().map(|member| (member, predicate)));
                    masked_blocks.insert(block);
                }
            }
        }
    }
    masked_blocks
}

/// Whether the baseline also executes the expression unconditionally, to select with `cmpss`.
fn is_always_branchless(user: Value, expression: &[Value]) -> bool {
    let condition = user.operand(0);
    let is_expensive = |value: &Value| {
        matches!(value.opcode(), Some(Opcode::LLVMFDiv | Opcode::LLVMFRem))
            || value
                .as_call()
                .is_some_and(|call| !matches!(call.builtin_name(), Some(b"fabs" | b"fmuladd")))
    };
    user.opcode() == Some(Opcode::LLVMSelect)
        && !user.ty().is_vector()
        && user.ty().is_sse_float()
        && condition.opcode() == Some(Opcode::LLVMFCmp)
        && condition.operand(0).ty() == user.ty()
        && condition.count_uses(2) == 1
        && !expression.iter().any(is_expensive)
}

/// Whether the vectorizer has masked one of the value's inputs, when it if-converted a block.
fn uses_mask(value: Value, predicate: Predicate, max_distance: u32) -> bool {
    if is_mask_call(value) {
        return value.ty().is_vector() && Predicate::new(value.operand(1), true) == predicate;
    }
    max_distance > 0
        && is_lane_wise(value)
        && value.operands().any(|operand| uses_mask(operand, predicate, max_distance - 1))
}

fn mask_expression(expression: &[Value], predicate: Predicate, block: Block) {
    let Predicate { condition, polarity } = predicate;
    let members: HashSet<Value> = expression.iter().copied().collect();
    let instructions: Vec<Value> = block.instructions().collect();
    let is_involved = |value: &Value| {
        members.contains(value) || value.operands().any(|operand| members.contains(&operand))
    };
    let after_condition =
        instructions.iter().position(|&value| value == condition).map(|index| index + 1);
    let start = instructions.iter().position(is_involved).max(after_condition);
    let later_instructions = &instructions[start.expect("the block uses the expression")..];

    let builder = Builder::before(later_instructions[0]);
    let idle_lanes = if polarity { builder.build_not(condition) } else { condition };
    // Before the insertion point, only other members use a member, so they can all move there.
    let later_instructions: HashSet<_> = later_instructions.iter().collect();
    let earlier_members =
        expression.iter().rev().filter(|member| !later_instructions.contains(member));
    earlier_members.for_each(|&member| builder.move_instruction(member));
    let ordered: Vec<Value> =
        block.instructions().filter(|value| members.contains(value)).collect();
    mask_operations(&ordered, idle_lanes);
    // The mask needs the condition as a value, for which the code generator would use `cmpss`.
    let mut worklist = [ordered, vec![condition]].concat();
    let mut visited = HashSet::new();
    while let Some(value) = worklist.pop() {
        if value.ty().is_boolean() && is_lane_wise(value) && visited.insert(value) {
            require_quiet_comparison(value);
            worklist.extend(value.operands());
        }
    }
}
