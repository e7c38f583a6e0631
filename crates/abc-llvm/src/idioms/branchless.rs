//! Removes the data-dependent branches of a loop.
//!
//! A merge, a partition, a binary search, a heap sift or an arithmetic decoder mispredicts about
//! every second comparison. This action if-converts each region whose condition depends on the
//! loop's data, and marks the selects on such conditions as unpredictable, so that the code
//! generator keeps them as conditional moves. `if_conversion/mod.rs` has the algorithm and the
//! legality argument. The action's parameter is the largest cost of a region.

use super::if_conversion::{
    CLEANUP, Region, RegionLimits, SplitLoop, convert_regions, is_unpredictable,
};
use super::matcher::{MatchResult, Matcher, Transformation};
use crate::analysis::Loop;
use crate::ir::{Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: CLEANUP };

/// A side exit leaves a branch behind, so only the variant with large regions tries them.
const MIN_COST_FOR_SIDE_EXITS: u32 = 40;
/// The longest chain of instructions from a select to the header phi that it updates.
const MAX_RECURRENCE_LENGTH: u32 = 3;

fn match_loop(target: Loop<'_>, max_cost: u32) -> MatchResult<'_> {
    let limits = RegionLimits { max_cost, allows_side_exits: max_cost >= MIN_COST_FOR_SIDE_EXITS };
    if let Some(split_loop) = SplitLoop::find(target, limits) {
        return Ok(Box::new(move || split_loop.convert()));
    }
    let regions = match Region::find_all(target, limits) {
        Ok(regions) => regions,
        Err(_) if list_selects(target).any(|select| may_become_branch(select, target)) => {
            Vec::new()
        }
        Err(mismatch) => return Err(mismatch),
    };
    Ok(Box::new(move || {
        list_selects(target).for_each(Value::set_unpredictable);
        convert_regions(target, &regions);
    }))
}

/// The selects on an unpredictable condition, except those of subloops.
fn list_selects(target: Loop) -> impl Iterator<Item = Value> {
    let blocks = target.list_blocks().into_iter();
    let blocks = blocks.filter(move |&block| target.analyses.find_loop(block) == Some(target));
    blocks.flat_map(|block| block.instructions()).filter(move |&value| {
        value.is(Opcode::LLVMSelect)
            && !value.ty().is_boolean()
            && !value.operand(0).ty().is_vector()
            && !value.is_unpredictable()
            && is_unpredictable(value, value.operand(0), target)
    })
}

/// The code generator uses a branch for a float select on an integer condition, for a select with
/// a memory operand, and for a select on the critical path of an innermost loop.
fn may_become_branch(select: Value, target: Loop) -> bool {
    if select.ty().is_float() {
        return !select.operand(0).is(Opcode::LLVMFCmp) || select.operand(0).count_uses(2) > 1;
    }
    select.operands().any(|operand| operand.is(Opcode::LLVMLoad) && operand.count_uses(2) == 1)
        || updates_header_phi(select, target, MAX_RECURRENCE_LENGTH)
}

fn updates_header_phi(value: Value, target: Loop, max_length: u32) -> bool {
    value.users().take(4).any(|user| {
        (user.is_phi() && user.block() == target.header())
            || (max_length > 1 && updates_header_phi(user, target, max_length - 1))
    })
}
