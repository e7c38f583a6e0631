//! Features in stored files. Models, trials and journals store features by name, so that they stay
//! valid when the list changes. They all load through [`Feature::from_stored_name`].

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Feature;

/// Each former name, with the feature that it means. Never remove a row or reuse its name.
const RENAMED_FEATURES: &[(&str, Feature)] = &[
    ("may-start-early", Feature::AllowsEarlyActions),
    ("early-instructions", Feature::EarlyInstructionCount),
    ("early-blocks", Feature::EarlyBlockCount),
    ("early-branches", Feature::EarlyBranchCount),
    ("early-loops", Feature::EarlyBackEdgeCount),
    ("early-phis", Feature::EarlyPhiCount),
    ("early-loads", Feature::EarlyLoadCount),
    ("early-stores", Feature::EarlyStoreCount),
    ("early-addresses", Feature::EarlyGepCount),
    ("early-extensions", Feature::EarlyExtensionCount),
    ("early-calls", Feature::EarlyExternalCallCount),
    ("early-local-calls", Feature::EarlyLocalCallCount),
    ("may-transform", Feature::AllowsMiddleActions),
    ("may-rewrite", Feature::AllowsIrRewrite),
    ("may-clone", Feature::AllowsClone),
    ("may-retune", Feature::AllowsCpuTuning),
    ("is-wide", Feature::HasAvx2),
    ("is-very-wide", Feature::HasAvx512),
    ("heat", Feature::Hotness),
    ("times-called", Feature::CallFrequency),
    ("stack-slots", Feature::AllocaCount),
    ("stack-accesses", Feature::AllocaUseCount),
    ("instructions", Feature::InstructionCount),
    ("blocks", Feature::BlockCount),
    ("branches", Feature::BranchCount),
    ("selects", Feature::SelectCount),
    ("largest-switch", Feature::MaxSwitchSuccessorCount),
    ("arguments", Feature::ParameterCount),
    ("callers", Feature::CallSiteCount),
    ("callers-in-loops", Feature::LoopCallSiteCount),
    ("inlinable-calls", Feature::InlinableCallCount),
    ("inlinable-calls-in-loops", Feature::InlinableLoopCallCount),
    ("smallest-callee", Feature::MinCalleeSize),
    ("loops", Feature::LoopCount),
    ("loop-depth", Feature::MaxLoopDepth),
    ("counted-loops", Feature::CountedLoopCount),
    ("constant-trip-loops", Feature::ConstantTripLoopCount),
    ("multi-exit-loops", Feature::MultiExitLoopCount),
    ("vectorizable-loops", Feature::VectorizableLoopCount),
    ("inner-loop-size", Feature::HotLoopInstructionCount),
    ("inner-loop-blocks", Feature::HotLoopBlockCount),
    ("inner-loop-trips", Feature::HotLoopTripCount),
    ("share-in-loops", Feature::LoopFraction),
    ("share-in-inner-loops", Feature::InnermostLoopFraction),
    ("share-in-counted-loops", Feature::CountedLoopFraction),
    ("share-in-constant-trip-loops", Feature::ConstantTripLoopFraction),
    ("share-in-vectorizable-loops", Feature::VectorizableLoopFraction),
    ("share-in-alias-checked-loops", Feature::AliasCheckedLoopFraction),
    ("share-in-dependent-loops", Feature::LoopCarriedDependenceFraction),
    ("share-in-integer-reductions", Feature::IntegerReductionFraction),
    ("share-in-float-reductions", Feature::FloatReductionFraction),
    ("share-unit-stride", Feature::UnitStrideAccessFraction),
    ("share-other-stride", Feature::StridedAccessFraction),
    ("share-invariant-access", Feature::InvariantAccessFraction),
    ("share-irregular-access", Feature::IrregularAccessFraction),
    ("nest-depth", Feature::MaxNestDepth),
    ("kernels-in-nest", Feature::MaxNestInnermostLoopCount),
    ("share-in-nests", Feature::NestFraction),
    ("share-in-serial-nests", Feature::SerialNestFraction),
    ("share-in-reusing-nests", Feature::TileableNestFraction),
    ("share-in-awkward-nests", Feature::OuterVectorNestFraction),
    ("share-in-misordered-nests", Feature::InterchangeNestFraction),
    ("share-awkward-and-deep", Feature::OuterVectorDeepFraction),
    ("share-awkward-and-leaping", Feature::OuterVectorStridedFraction),
    ("share-awkward-and-summing", Feature::OuterVectorReuseFraction),
    ("share-awkward-and-triangular", Feature::OuterVectorTriangularFraction),
    ("share-awkward-and-dependent", Feature::OuterVectorDependentFraction),
    ("share-awkward-with-smooth-parent", Feature::OuterVectorUnitStrideFraction),
    ("share-load", Feature::LoadFraction),
    ("share-store", Feature::StoreFraction),
    ("share-narrow-access", Feature::NarrowAccessFraction),
    ("share-address", Feature::GepFraction),
    ("share-add", Feature::AddFraction),
    ("share-multiply", Feature::MultiplyFraction),
    ("share-wide-multiply", Feature::WideMultiplyFraction),
    ("share-divide", Feature::DivideFraction),
    ("share-logic", Feature::BitwiseFraction),
    ("share-shift", Feature::ConstantShiftFraction),
    ("share-variable-shift", Feature::VariableShiftFraction),
    ("share-rotate", Feature::RotateFraction),
    ("share-bit-count", Feature::BitCountFraction),
    ("share-min-max", Feature::MinMaxFraction),
    ("share-resize", Feature::IntegerCastFraction),
    ("share-compare", Feature::IntegerCompareFraction),
    ("share-select", Feature::SelectFraction),
    ("share-branch", Feature::BranchFraction),
    ("share-switch", Feature::SwitchFraction),
    ("share-phi", Feature::PhiFraction),
    ("share-float", Feature::FloatFraction),
    ("share-double", Feature::DoubleFraction),
    ("share-float-divide", Feature::FloatDivideFraction),
    ("share-float-convert", Feature::FloatConvertFraction),
    ("share-float-compare", Feature::FloatCompareFraction),
    ("share-vector", Feature::VectorFraction),
    ("share-block-copy", Feature::MemoryIntrinsicFraction),
    ("share-inlinable-call", Feature::InlinableCallFraction),
    ("share-other-call", Feature::NonInlinableCallFraction),
    ("share-indirect-call", Feature::IndirectCallFraction),
    ("gvn-moved-loads", Feature::GvnPreLoads),
    ("bit-tracking-changes", Feature::BdceChanges),
    ("dead-store-changes", Feature::DseChanges),
    ("memcpy-changes", Feature::MemcpyoptChanges),
    ("tail-call-changes", Feature::TailCallElimChanges),
    ("induction-changes", Feature::IndvarsChanges),
    ("vectorizing-not-beneficial", Feature::VectorizationNotBeneficial),
    ("vectorizing-blocked-by-floats", Feature::VectorizationBlockedByFloatOrder),
    ("loops-partly-unrolled", Feature::LoopsPartiallyUnrolled),
    ("final-instructions", Feature::FinalInstructionCount),
    ("final-blocks", Feature::FinalBlockCount),
];

impl Feature {
    /// Parses a current or a former name.
    pub fn from_stored_name(name: &str) -> Option<Feature> {
        let find_renamed = || RENAMED_FEATURES.iter().find(|(old_name, _)| *old_name == name);
        name.parse().ok().or_else(|| find_renamed().map(|&(_, feature)| feature))
    }

    /// The feature's name before any renaming. The hotness predictor hashes this name, so that
    /// renaming a feature does not invalidate its vocabulary.
    pub fn legacy_name(self) -> &'static str {
        let renamed = RENAMED_FEATURES.iter().find(|(_, feature)| *feature == self);
        renamed.map_or(self.name(), |(old_name, _)| old_name)
    }
}

impl Serialize for Feature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Feature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Feature::from_stored_name(&name).ok_or_else(|| {
            serde::de::Error::custom(format!("unknown feature `{name}`; upgrade abc"))
        })
    }
}
