//! Visits only the iterations whose elements pass a test, such as `if (a[i] == 0) continue`.
//!
//! The scalar loop spends a branch on each element, and mispredicts it if the data is irregular.
//! Here, vector code computes a mask of a strip's active iterations, and a loop over its set bits
//! runs a copy of the original body for each. In an idle iteration, each header phi keeps its value
//! or changes by a constant, such as the length of a run of zeros.
//!
//! # Legality
//!
//! The mask is a superset of the active iterations, and the copy repeats the original tests. The
//! mask depends on memory and inductions, but on no other header phi. So it stays valid until a
//! store changes an element that it has read. If alias analysis cannot rule that out, the store's
//! address is compared with those elements at run time. After a conflict, or a write that cannot be
//! compared, such as a call, the mask is computed again. The parent module explains why reading
//! ahead cannot fault or raise a floating-point exception.

mod idle_paths;
mod rewrite;

use self::idle_paths::IdlePaths;
use super::masks::Masks;
use super::operands::Operands;
use super::plan::StripPlan;
use super::read_ahead::Clobber;
use super::shape::LoopShape;
use crate::analysis::Loop;
use crate::idioms::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::ir::{Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: super::CLEANUP };

const MIN_LANE_COUNT: u32 = 16;
/// A store that may alias more loads always invalidates the mask.
const MAX_COMPARED_LOAD_COUNT: usize = 3;

struct BitmaskPlan<'a> {
    strips: StripPlan<'a>,
    /// The header phis that idle iterations change, other than inductions, with their steps.
    idle_steps: Vec<(Value, Value)>,
    clobbers: Vec<Clobber>,
}

fn match_loop(target: Loop<'_>, max_lane_count: u32) -> MatchResult<'_> {
    (target.block_count() > 2 && LoopShape::has_supported_size(target)).or_unrelated()?;
    let paths = IdlePaths::new(target).or_unrelated()?;
    target.list_blocks().iter().any(|&block| !target.is_unconditional(block)).or_unrelated()?;
    let plan = create_plan(target, paths, max_lane_count)?;
    Ok(Box::new(move || plan.rewrite()))
}

fn create_plan<'a>(
    target: Loop<'a>,
    mut paths: IdlePaths,
    max_lane_count: u32,
) -> Result<BitmaskPlan<'a>, Mismatch> {
    let shape = LoopShape::analyze_with_calls(target).map_err(|_| Mismatch::Unrelated)?;
    let (states, lane_count) = (shape.list_states(), shape.limit_lane_count(max_lane_count));
    let idle_values = states.iter().map(|&phi| Some((phi, paths.select_idle_value(phi)?)));
    let idle_values = idle_values.collect::<Option<Vec<_>>>().or_unrelated()?;
    let idle_blocks = paths.find_blocks();
    let mut masks = Masks::new(Operands::new(shape, states));
    let (mut active, mut idle_steps) =
        (masks.find_effects(|block| !idle_blocks.contains(&block)), Vec::new());
    for (phi, idle_value) in idle_values {
        idle_steps.extend((idle_value != phi).then(|| (phi, idle_value.operand(1))));
        let changes = masks.find_changes(target.get_next_value(phi).or_unrelated()?, idle_value);
        active = masks.unite(active, changes);
    }
    (!active.is_always() && !active.is_never()).or_unrelated()?;
    let mut strips = StripPlan::new(masks, active, lane_count);
    let tested = strips.list_mask_operands();
    tested.iter().all(|&it| strips.masks.operands.classify(it).is_some()).or_unrelated()?;
    strips.loads = strips.list_loads();
    strips.loads.iter().any(|&load| strips.masks.operands.is_varying(load)).or_unrelated()?;
    (lane_count >= MIN_LANE_COUNT).or_reject("the loop runs at most 16 iterations")?;
    Ok(BitmaskPlan { clobbers: list_clobbers(&strips), strips, idle_steps })
}

fn list_clobbers(strips: &StripPlan) -> Vec<Clobber> {
    let (operands, target) = (&strips.masks.operands, strips.masks.operands.shape.target);
    let find_clobber = |writer: Value| {
        let mut loads = strips.loads.clone();
        loads.retain(|&load| target.analyses.get_mod_ref(writer, load, Some(target)).may_write);
        // A comparison in a subloop would cost more than a new mask.
        let is_comparable = writer.is(Opcode::LLVMStore)
            && !operands.shape.is_in_subloop(writer.block())
            && loads.len() <= MAX_COMPARED_LOAD_COUNT
            && loads.iter().all(|&load| operands.is_varying(load));
        (!loads.is_empty()).then(|| Clobber { writer, loads: is_comparable.then_some(loads) })
    };
    target.instructions().filter(|it| it.effects().may_write).filter_map(find_clobber).collect()
}
