//! The categorical features from which the predictor estimates whether a function is hot.
//!
//! The strings are stored keys: the predictor matches them by CRC-32, and ignores unknown ones.
//! The function's own name is deliberately not a feature.

use std::collections::BTreeSet;

use abc_plan::Feature::{self, *};
use abc_plan::{CategoricalFeatures, Features};

use crate::ir::Function;

#[rustfmt::skip]
const HOTNESS_FEATURES: &[Feature] = &[
    InstructionCount, InstructionsPerCall, CallFrequency, ParameterCount, CallSiteCount,
    LoopCallSiteCount, IsInternal, IsMergeable, IsRecursive, MaxSwitchSuccessorCount, AllocaCount,
    LoopCount, MaxLoopDepth, HotLoopInstructionCount, LoopFraction, VectorizableLoopFraction,
    NonInlinableCallFraction, IndirectCallFraction, InlinableCallFraction, NarrowAccessFraction,
    StoreFraction, AddFraction, ConstantShiftFraction, BitwiseFraction, MultiplyFraction,
    FloatFraction, DoubleFraction, BranchFraction,
];

pub fn extract_hotness_features(function: Function, features: &Features) -> CategoricalFeatures {
    let mut categorical = CategoricalFeatures::default();
    for &feature in HOTNESS_FEATURES.iter().filter(|&&feature| features[feature] > 0) {
        categorical.add_log2_bucket(feature.legacy_name(), features[feature]);
    }
    categorical.add_log2_bucket(
        "work",
        features[CallFrequency].saturating_mul(features[InstructionsPerCall]),
    );
    let external_callees: BTreeSet<_> =
        function.callees().filter_map(Function::library_name).collect();
    external_callees.iter().for_each(|name| categorical.add(format_args!("calls={name}")));
    categorical
}
