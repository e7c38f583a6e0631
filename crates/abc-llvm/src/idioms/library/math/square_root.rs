//! Moves the `errno` update of `sqrt` after its loop, which can then be vectorized.
//!
//! The loop uses `llvm.sqrt`, and records whether any operand was negative. Each exit then calls
//! `sqrt` with -1 or 1. Nothing else in the loop may access `errno`, so the delay is unobservable.

use llvm_sys::LLVMRealPredicate::LLVMRealOLT;

use super::format::Format;
use crate::analysis::{Analyses, Loop};
use crate::idioms::matcher::{MatchResult, Require};
use crate::ir::{Block, Builder, Call, Opcode, Value};

/// Each call inspects its whole loop, so these bound the matcher's time.
const MAX_BLOCK_COUNT: usize = 16;
const MAX_INSTRUCTION_COUNT: usize = 400;

pub fn match_call(analyses: &Analyses, call: Call) -> MatchResult<'_> {
    let target = analyses.find_loop(call.0.block()).or_unrelated()?;
    (target.block_count() <= MAX_BLOCK_COUNT
        && target.is_innermost()
        && !target.has_indirect_edges()
        && target.instructions().nth(MAX_INSTRUCTION_COUNT).is_none())
    .or_unrelated()?;
    (!target.instructions().any(|instruction| may_observe_errno(analyses, call, instruction)))
        .or_reject("a call or a memory access in the loop may use `errno`")?;
    let preheader = target.predecessor().or_unrelated()?;
    let exits = list_dedicated_exits(target);
    Ok(Box::new(move || defer_error(call, preheader, &exits)))
}

fn may_observe_errno(analyses: &Analyses, square_root: Call, instruction: Value) -> bool {
    if instruction.is_simple_access() {
        let ty = instruction.access_type();
        // `errno` is an `int`.
        let has_other_type = ty.is_float() || ty.is_pointer();
        return !has_other_type && analyses.get_mod_ref(square_root.0, instruction, None).may_write;
    }
    // Every square root stores the same value in `errno`.
    let is_square_root = |call: Call| {
        matches!(call.builtin_name(), Some(b"sqrt" | b"sqrtf"))
            && call.0.is(Opcode::LLVMCall)
            && (call.is_intrinsic() || analyses.is_library_call(call))
    };
    let has_effects = instruction.effects().may_read || instruction.has_side_effects();
    // No call can be inserted at the start of a landing pad.
    instruction.is(Opcode::LLVMInvoke)
        || (has_effects && !instruction.as_call().is_some_and(is_square_root))
}

/// In LoopSimplify form, only the loop branches to these blocks.
fn list_dedicated_exits(target: Loop) -> Vec<Block> {
    let mut exits = Vec::new();
    for (_, exit) in target.list_exit_edges() {
        if !exits.contains(&exit) {
            exits.push(exit);
        }
    }
    exits
}

fn defer_error(call: Call, preheader: Block, exits: &[Block]) {
    let (builder, operand) = (Builder::before(call.0), call.0.operand(0));
    let (format, flag_type) = (Format::new(&builder, operand.ty()), builder.integer_type(1));
    let entry = preheader.function().entry_block();
    let error_flag = Builder::before(entry.first_non_phi()).build_alloca(flag_type);
    Builder::before(preheader.terminator()).build_store(flag_type.constant(0), error_flag);

    let [zero, one] =
        [format.constant(0), format.encode_power(0)].map(|bits| format.build_float(&builder, bits));
    let is_negative = builder.build_float_compare(LLVMRealOLT, operand, zero);
    let had_error = builder.build_load(flag_type, error_flag);
    builder.build_store(builder.build_or(had_error, is_negative), error_flag);
    let root = builder.build_intrinsic("llvm.sqrt", &[operand.ty()], &[operand]);
    root.copy_fast_math_flags(call.0);

    for exit in exits {
        let builder = Builder::before(exit.first_non_phi());
        let has_error = builder.build_load(flag_type, error_flag);
        let argument = builder.build_select(has_error, builder.build_float_negation(one), one);
        builder.build_copy(call.0).set_operand(0, argument);
    }
    call.0.replace_with(root);
}
