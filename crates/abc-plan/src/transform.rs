//! The list of abc's own transformations. `abc-llvm/src/idioms` has a module for each.

use crate::Feature;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Transform {
    Jam,
    Scan,
    Extremum,
    Count,
    Compact,
    Divide,
    Compare,
    Sort,
    Ctype,
    Copy,
    Stdio,
    Math,
    ThreadSwitch,
    Promote,
    Branchless,
    Specialize,
    SelfInline,
    EarlyExit,
    Prefetch,
    Bitmask,
    Precompute,
}

impl Transform {
    /// Whether it copies code from the functions that a matched call calls or passes.
    pub fn inlines_callees(self) -> bool {
        matches!(self, Transform::Sort | Transform::EarlyExit)
    }

    /// The feature that measures the sites that the transformation matches.
    pub const fn feature(self) -> Feature {
        match self {
            Transform::Jam => Feature::JamSiteFraction,
            Transform::Scan => Feature::ScanSiteFraction,
            Transform::Extremum => Feature::ExtremumSiteFraction,
            Transform::Count => Feature::CountSiteFraction,
            Transform::Compact => Feature::CompactSiteFraction,
            Transform::Divide => Feature::DivideSiteFraction,
            Transform::Compare => Feature::CompareSiteFraction,
            Transform::Sort => Feature::SortSiteFraction,
            Transform::Ctype => Feature::CtypeSiteFraction,
            Transform::Copy => Feature::CopySiteFraction,
            Transform::Stdio => Feature::StdioSiteFraction,
            Transform::Math => Feature::MathSiteFraction,
            Transform::ThreadSwitch => Feature::ThreadSwitchSiteFraction,
            Transform::Promote => Feature::PromoteSiteFraction,
            Transform::Branchless => Feature::BranchlessSiteFraction,
            Transform::Specialize => Feature::SpecializeSiteFraction,
            Transform::SelfInline => Feature::SelfInlineSiteFraction,
            Transform::EarlyExit => Feature::EarlyExitSiteFraction,
            Transform::Prefetch => Feature::PrefetchSiteFraction,
            Transform::Bitmask => Feature::BitmaskSiteFraction,
            Transform::Precompute => Feature::PrecomputeSiteFraction,
        }
    }
}
