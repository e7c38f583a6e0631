//! Removes the branch from conditional copies, such as `if (p(x)) out[k++] = x`.
//!
//! The usual branch-free form always stores to `out[k]`, which can be past the end of `out` or
//! belong to another thread. This action selects the store's address instead: a skipped store goes
//! to the stack. Unlike `branchless`, it converts only the regions that append, and lets them keep a
//! side exit, such as the reallocation in `push_back`. `if_conversion/mod.rs` has the algorithm and
//! the legality argument.

use super::if_conversion::{CLEANUP, Region, RegionLimits, SplitLoop, convert_regions};
use super::matcher::{MatchResult, Matcher, Require, Transformation};
use crate::analysis::Loop;
use crate::ir::{Block, Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: CLEANUP };

const LIMITS: RegionLimits = RegionLimits { max_cost: 32, allows_side_exits: true };
/// The longest chain of address arithmetic between a cursor and its store.
const MAX_ADDRESS_DEPTH: u32 = 5;
const MAX_USER_COUNT: usize = 16;

fn match_loop(target: Loop<'_>, _parameter: u32) -> MatchResult<'_> {
    // In a loop that LLVM has split, the outer loop's own blocks are the conditional ones.
    if let Some(split_loop) = SplitLoop::find(target, LIMITS) {
        let is_outer = |block| target.analyses.find_loop(block) == Some(target);
        target.instructions().any(|value| is_append(value, &is_outer)).or_unrelated()?;
        return Ok(Box::new(move || split_loop.convert()));
    }
    let is_conditional = |block| target.contains(block) && !target.is_unconditional(block);
    target.instructions().any(|value| is_append(value, &is_conditional)).or_unrelated()?;
    let mut regions = Region::find_all(target, LIMITS)?;
    regions.retain(|region| region.instructions().any(|value| is_append(value, &is_conditional)));
    (!regions.is_empty()).or_unrelated()?;
    Ok(Box::new(move || convert_regions(target, &regions)))
}

fn is_append(instruction: Value, is_conditional: &impl Fn(Block) -> bool) -> bool {
    let address = match instruction.as_call() {
        Some(call) if matches!(call.builtin_name(), Some(b"memcpy" | b"memmove")) => {
            instruction.operand(0)
        }
        None if instruction.is(Opcode::LLVMStore) => instruction.operand(1),
        _ => return false,
    };
    is_conditional(instruction.block()) && uses_cursor(address, is_conditional, MAX_ADDRESS_DEPTH)
}

/// Whether `address` is computed from a variable that the loop advances only conditionally.
fn uses_cursor(address: Value, is_conditional: &impl Fn(Block) -> bool, max_depth: u32) -> bool {
    use Opcode::*;
    let is_conditional_step = |user: Value| {
        (user.is(LLVMAdd) || user.is(LLVMGetElementPtr))
            && user.operand_count() == 2
            && user.operand(1).is_constant()
            && is_conditional(user.block())
            && user.users().any(|it| it.is_phi() || (it.is(LLVMStore) && it.operand(0) == user))
    };
    match address.opcode() {
        Some(LLVMPHI | LLVMLoad) => address.users().take(MAX_USER_COUNT).any(is_conditional_step),
        Some(LLVMGetElementPtr | LLVMAdd | LLVMShl | LLVMMul | LLVMSExt | LLVMZExt)
            if max_depth > 0 =>
        {
            address.operands().any(|operand| uses_cursor(operand, is_conditional, max_depth - 1))
        }
        _ => false,
    }
}
