//! Moves and copies the integer arithmetic that computes a loop's invariants.

use std::collections::HashMap;

use crate::analysis::Loop;
use crate::ir::{Builder, Opcode, Value};

/// Bounds the depth of the expressions that [`Substitution`] copies.
const MAX_EXPRESSION_DEPTH: usize = 8;

/// Whether `value` is an integer or pointer instruction that cannot trap and depends only on its
/// operands.
fn is_pure_arithmetic(value: Value) -> bool {
    use Opcode::*;
    match value.opcode() {
        Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMLShr | LLVMAShr) => true,
        Some(LLVMAnd | LLVMOr | LLVMXor | LLVMICmp | LLVMGetElementPtr) => true,
        Some(LLVMZExt | LLVMSExt | LLVMTrunc | LLVMPtrToInt) => true,
        Some(LLVMSelect) => !value.ty().is_float(),
        Some(LLVMSDiv | LLVMUDiv) => value.operand(1).as_integer().is_some_and(|it| it > 0),
        _ => false,
    }
}

fn is_integer_min_max(value: Value) -> bool {
    let name = value.as_call().filter(|call| call.is_intrinsic()).and_then(|it| it.builtin_name());
    matches!(name, Some(b"smin" | b"smax" | b"umin" | b"umax"))
}

/// Moves the arithmetic whose operands are invariant in `target` to the end of its preheader.
pub fn hoist_invariant_arithmetic(target: Loop) {
    let preheader = target.predecessor().expect("a canonical loop has a preheader");
    let builder = Builder::before(preheader.terminator());
    for value in target.instructions().collect::<Vec<_>>() {
        if is_pure_arithmetic(value) && !value.operands().any(|operand| target.defines(operand)) {
            builder.move_instruction(value);
        }
    }
}

/// Recomputes expressions with constants in place of some of their leaves.
pub struct Substitution {
    builder: Builder,
    results: HashMap<Value, Value>,
}

impl Substitution {
    /// Each pair is a leaf and its constant. New instructions go before `position`.
    pub fn new(constants: impl Iterator<Item = (Value, Value)>, position: Value) -> Substitution {
        Substitution { builder: Builder::before(position), results: constants.collect() }
    }

    /// `value` must be available at the position. Returns it if it depends on no leaf.
    pub fn apply(&mut self, value: Value) -> Value {
        self.apply_at_depth(value, 0)
    }

    fn apply_at_depth(&mut self, value: Value, depth: usize) -> Value {
        if let Some(&result) = self.results.get(&value) {
            return result;
        }
        if depth == MAX_EXPRESSION_DEPTH
            || !(is_pure_arithmetic(value) || is_integer_min_max(value))
        {
            return value;
        }
        let operands: Vec<_> =
            value.operands().map(|operand| self.apply_at_depth(operand, depth + 1)).collect();
        let mut result = value;
        if !value.operands().eq(operands.iter().copied()) {
            result = self.builder.build_copy(value);
            operands.iter().enumerate().for_each(|(index, &it)| result.set_operand(index, it));
        }
        self.results.insert(value, result);
        result
    }
}
