//! If-conversion of acyclic regions of a loop's body, including their memory accesses.
//!
//! LLVM turns a branch into selects only if its arms are tiny and safe to speculate. This module
//! moves all the blocks of a [`Region`] into its head, and makes each instruction harmless in the
//! executions that would have skipped it:
//!
//! - a phi becomes a tree of selects on the branch conditions;
//! - an access takes its address from a select, whose other arm is a scratch slot on the stack;
//! - two accesses in the two arms of one branch become one access with selected operands;
//! - a floating-point operation gets operands that raise no exception.
//!
//! # Legality
//!
//! The blocks are emitted in topological order, so the accesses of the path that the original takes
//! keep their order, addresses and values. Every other store goes to the scratch slot, and every
//! other load reads that slot or memory that is known to be readable. All other instructions are
//! speculatable. A value from a skipped block may be poison, but it reaches only the arm that a
//! select does not choose. Since a skipped block has no effect, a side exit can be taken after the
//! whole region instead of in its middle.

mod linearizer;
mod lowering;
mod predictability;
mod region;
mod scratch;
mod split_loop;

pub use self::lowering::lower_unpredictable_selects;
pub use self::predictability::is_unpredictable;
pub use self::region::{Region, RegionLimits};
use self::scratch::ScratchSlots;
pub use self::split_loop::SplitLoop;
use crate::analysis::Loop;

/// The default cleanup has SROA, which would turn a select of addresses back into a branch.
pub const CLEANUP: &str = "early-cse,instcombine<no-verify-fixpoint>,simplifycfg";

/// `regions` must be disjoint, in reverse postorder, and in the canonical loop `target`.
pub fn convert_regions(target: Loop, regions: &[Region]) {
    let preheader = target.predecessor().expect("a canonical loop has a preheader");
    let accesses = regions.iter().flat_map(Region::list_predicated_accesses);
    let scratch = ScratchSlots::allocate(accesses, preheader);
    for region in regions {
        linearizer::linearize_region(region, scratch);
    }
}
