//! The analyses that features, legality checks and transformations share.

mod address_range;
mod analyses;
mod loop_nests;
mod loops;
mod pass_context;
mod potential_constants;
mod scev;
mod sites;

pub use address_range::AddressRange;
pub use analyses::{Analyses, Loop, Scev};
pub use loop_nests::{LoopNest, find_loop_nests};
pub use pass_context::{FunctionAnalysis, PassContext};
pub use potential_constants::PotentialConstants;
pub use sites::Site;

pub use crate::ffi::ScevKind;
