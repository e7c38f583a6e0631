//! Keeps the code generator from turning unpredictable selects into branches.

use std::collections::HashSet;

use crate::ir::{Builder, Function, Opcode, Value};

/// Runs after the last IR pass, since InstCombine would undo it.
pub fn lower_unpredictable_selects(function: Function) {
    let is_scalar_select =
        |value: &Value| value.is(Opcode::LLVMSelect) && !value.operand(0).ty().is_vector();
    let selects: Vec<_> = function.instructions().filter(is_scalar_select).collect();
    // LLVM drops the metadata from some of the selects that it rewrites.
    let marked = selects.iter().filter(|select| select.is_unpredictable());
    let conditions: HashSet<_> = marked.map(|select| select.operand(0)).collect();
    for select in selects.into_iter().filter(|select| conditions.contains(&select.operand(0))) {
        select.set_unpredictable();
        if select.ty().is_sse_float() && !selects_by_mask(select) {
            select_in_integer_registers(select);
        }
    }
}

/// Whether it becomes `minss`, `maxss`, or `cmpss` and bitwise operations.
fn selects_by_mask(select: Value) -> bool {
    let condition = select.operand(0);
    if !condition.is(Opcode::LLVMFCmp) || condition.operand(0).ty() != select.ty() {
        return false;
    }
    let selects_operands = condition.operands().all(|it| select.operands().any(|arm| arm == it));
    selects_operands || condition.count_uses(2) == 1
}

/// x86 has no conditional move for SSE registers.
fn select_in_integer_registers(select: Value) {
    let builder = Builder::before(select);
    let ty = select.ty();
    let integer_type = builder.integer_type(ty.element_bits() * ty.lane_count().unwrap_or(1));
    let [if_true, if_false] = [1, 2]
        .map(|index| builder.build_cast(Opcode::LLVMBitCast, select.operand(index), integer_type));
    let bits = builder.build_select(select.operand(0), if_true, if_false);
    if bits.is(Opcode::LLVMSelect) {
        bits.set_unpredictable();
    }
    select.replace_with(builder.build_cast(Opcode::LLVMBitCast, bits, ty));
}
