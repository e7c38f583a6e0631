//! abc's own transformations. Each module recognizes one idiom at a loop or a call, checks that it
//! may be rewritten, and rewrites it. `matcher.rs` defines the interface.

mod branchless;
mod compact;
mod count;
mod divide;
mod early_exit;
mod extremum;
mod if_conversion;
mod invariants;
mod jam;
mod library;
mod loop_versioning;
mod matcher;
mod prefetch;
mod promote;
mod scan;
mod self_inline;
mod specialize;
mod strip_mining;
mod thread_switch;

use abc_plan::Transform;

pub use self::if_conversion::lower_unpredictable_selects;
pub use self::library::math::expand_nearest_rounding;
pub use self::matcher::{Mismatch, Transformation};

/// Marks a function that a transformation added to the module. `shim/patches.cpp` reads it too.
pub const SUPPORT_ATTRIBUTE: &str = "abc-support";

pub fn get_transformation(transform: Transform) -> Transformation {
    match transform {
        Transform::Jam => jam::TRANSFORMATION,
        Transform::Scan => scan::TRANSFORMATION,
        Transform::Extremum => extremum::TRANSFORMATION,
        Transform::Count => count::TRANSFORMATION,
        Transform::Compact => compact::TRANSFORMATION,
        Transform::Divide => divide::TRANSFORMATION,
        Transform::Compare => library::compare::TRANSFORMATION,
        Transform::Sort => library::sort::TRANSFORMATION,
        Transform::Ctype => library::ctype::TRANSFORMATION,
        Transform::Copy => library::copy::TRANSFORMATION,
        Transform::Stdio => library::stdio::TRANSFORMATION,
        Transform::Math => library::math::TRANSFORMATION,
        Transform::ThreadSwitch => thread_switch::TRANSFORMATION,
        Transform::Promote => promote::TRANSFORMATION,
        Transform::Branchless => branchless::TRANSFORMATION,
        Transform::Specialize => specialize::TRANSFORMATION,
        Transform::SelfInline => self_inline::TRANSFORMATION,
        Transform::EarlyExit => early_exit::TRANSFORMATION,
        Transform::Prefetch => prefetch::TRANSFORMATION,
        Transform::Bitmask => strip_mining::bitmask::TRANSFORMATION,
        Transform::Precompute => strip_mining::precompute::TRANSFORMATION,
    }
}
