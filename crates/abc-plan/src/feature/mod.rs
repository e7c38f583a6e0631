//! The numeric features that describe a function to the policy.

mod migration;
mod vector;

use strum::{EnumCount, EnumMessage, EnumString, IntoStaticStr, VariantArray};

pub use self::vector::Features;
use crate::Stage;

/// Variants are ordered by the stage at which they become known. Their doc comments are shown by
/// `abc explain` and in `docs/features.md`.
///
/// Each `…Fraction` is in thousandths of the function's estimated executed instructions, and
/// `Hotness` is in thousandths. Each `Allows…`, `Has…` and `Is…` is 0 or 1.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    EnumCount,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
    strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    // Early stage: the function before LLVM's simplification pipeline.
    /// Early-stage actions are legal in the function's module.
    AllowsEarlyActions,
    /// 1 at `-Os`, 2 at `-Oz`, otherwise 0.
    SizeLevel,
    /// Instructions before simplification.
    EarlyInstructionCount,
    /// Basic blocks before simplification.
    EarlyBlockCount,
    /// Conditional branches and switches before simplification.
    EarlyBranchCount,
    /// Blocks with a backward branch before simplification.
    EarlyBackEdgeCount,
    /// Phi nodes before simplification.
    EarlyPhiCount,
    /// Loads before simplification.
    EarlyLoadCount,
    /// Stores before simplification.
    EarlyStoreCount,
    /// `getelementptr` instructions before simplification.
    EarlyGepCount,
    /// Sign and zero extensions before simplification.
    EarlyExtensionCount,
    /// Indirect calls and calls to other modules, before simplification.
    EarlyExternalCallCount,
    /// Calls to functions of the same module, before simplification.
    EarlyLocalCallCount,

    // Results of the legality checks.
    /// Middle-stage actions are legal.
    AllowsMiddleActions,
    /// Inlining and inserted passes are legal.
    AllowsIrRewrite,
    /// Transformations and loop-nest actions are legal, at the sites that no guard rejects.
    AllowsSiteRewrite,
    /// A loop transformation may make a float operation constant, and so change its result.
    HasFoldableFloats,
    /// An AVX2 clone is legal.
    AllowsClone,
    /// `tune=` actions are legal: the user has not selected a CPU to tune for.
    AllowsCpuTuning,

    // The target.
    /// The target has AVX2.
    HasAvx2,
    /// The target has AVX-512.
    HasAvx512,

    // Size, linkage and calls.
    /// Predicted probability that the function is hot.
    Hotness,
    /// Estimated calls of the function for every 100 calls into the module.
    CallFrequency,
    /// `alloca` instructions.
    AllocaCount,
    /// Uses of `alloca` instructions.
    AllocaUseCount,
    /// Instructions.
    InstructionCount,
    /// Basic blocks.
    BlockCount,
    /// Conditional branches and switches.
    BranchCount,
    /// Selects, and integer `min`, `max` and `abs` intrinsics.
    SelectCount,
    /// Successors of the largest switch or indirect branch.
    MaxSwitchSuccessorCount,
    /// Parameters.
    ParameterCount,
    /// Call sites in the module that call the function.
    CallSiteCount,
    /// Call sites inside loops that call the function.
    LoopCallSiteCount,
    /// The function has internal linkage.
    IsInternal,
    /// The linker may keep another module's copy, as for inline functions and templates.
    IsMergeable,
    /// The function calls itself.
    IsRecursive,
    /// The function is on a cycle of direct calls in its module.
    IsOnCallCycle,
    /// The function is on such a cycle, or reaches an indirect call or another module, which may call it again.
    IsPossiblyRecursive,
    /// The function has profile counts.
    IsProfiled,
    /// Estimated executed instructions for each call.
    InstructionsPerCall,
    /// Calls that an `inline=` action could inline.
    InlinableCallCount,
    /// Inlinable calls inside loops.
    InlinableLoopCallCount,
    /// Instructions in the smallest inlinable callee.
    MinCalleeSize,

    // Loops.
    /// Loops.
    LoopCount,
    /// Depth of the deepest loop.
    MaxLoopDepth,
    /// Loops with a computable trip count.
    CountedLoopCount,
    /// Loops with a constant trip count.
    ConstantTripLoopCount,
    /// Loops with several exits.
    MultiExitLoopCount,
    /// Loops with no memory dependence, recurrence or floating-point reduction.
    VectorizableLoopCount,
    /// Instructions in the hottest innermost loop.
    HotLoopInstructionCount,
    /// Basic blocks in the hottest innermost loop.
    HotLoopBlockCount,
    /// Trip count of the hottest innermost loop, or 0 if it is not constant.
    HotLoopTripCount,
    /// Instructions in loops.
    LoopFraction,
    /// Instructions in innermost loops.
    InnermostLoopFraction,
    /// Instructions in loops with a computable trip count.
    CountedLoopFraction,
    /// Instructions in loops with a constant trip count.
    ConstantTripLoopFraction,
    /// Instructions in vectorisable loops.
    VectorizableLoopFraction,
    /// Instructions in loops that need run-time alias checks to be vectorised.
    AliasCheckedLoopFraction,
    /// Instructions in innermost loops with a recurrence or a memory dependence.
    LoopCarriedDependenceFraction,
    /// Instructions in innermost loops with an integer reduction.
    IntegerReductionFraction,
    /// Instructions in innermost loops with a floating-point reduction.
    FloatReductionFraction,
    /// Loads and stores with unit stride.
    UnitStrideAccessFraction,
    /// Loads and stores with another loop-invariant stride.
    StridedAccessFraction,
    /// Loads and stores with a loop-invariant address.
    InvariantAccessFraction,
    /// Loads and stores in loops whose address is not a recurrence of the loop.
    IrregularAccessFraction,

    // Affine loop nests, which Polly can transform.
    /// Affine loop nests.
    NestCount,
    /// Depth of the deepest affine nest.
    MaxNestDepth,
    /// Maximum number of innermost loops in one affine nest.
    MaxNestInnermostLoopCount,
    /// Instructions in the innermost loops of affine nests.
    NestFraction,
    /// Instructions in nests whose innermost loop cannot be vectorised.
    SerialNestFraction,
    /// Instructions in nests with strided accesses, or with data reuse across an outer loop.
    TileableNestFraction,
    /// Instructions in outer-loop vectorisation candidates: nests whose innermost loop is serial, or more strided than an outer loop.
    OuterVectorNestFraction,
    /// Instructions in nests where an outer loop has fewer strided accesses than the innermost.
    InterchangeNestFraction,
    /// Instructions in outer-loop vectorisation candidates of depth 3 or more.
    OuterVectorDeepFraction,
    /// Instructions in outer-loop vectorisation candidates whose innermost loop has strided accesses.
    OuterVectorStridedFraction,
    /// Instructions in outer-loop vectorisation candidates with an access that is invariant in an outer loop.
    OuterVectorReuseFraction,
    /// Instructions in outer-loop vectorisation candidates whose innermost bound depends on an outer loop.
    OuterVectorTriangularFraction,
    /// Instructions in outer-loop vectorisation candidates whose innermost loop has a memory dependence.
    OuterVectorDependentFraction,
    /// Instructions in outer-loop vectorisation candidates with no strided access along the next outer loop.
    OuterVectorUnitStrideFraction,

    // The sites that abc's own transformations match. Any match makes the fraction at least 1.
    /// Sites that `jam` matches.
    JamSiteFraction,
    /// Sites that `scan` matches.
    ScanSiteFraction,
    /// Sites that `extremum` matches.
    ExtremumSiteFraction,
    /// Sites that `count` matches.
    CountSiteFraction,
    /// Sites that `compact` matches.
    CompactSiteFraction,
    /// Sites that `divide` matches.
    DivideSiteFraction,
    /// Sites that `compare` matches.
    CompareSiteFraction,
    /// Sites that `sort` matches.
    SortSiteFraction,
    /// Sites that `ctype` matches.
    CtypeSiteFraction,
    /// Sites that `copy` matches.
    CopySiteFraction,
    /// Sites that `stdio` matches.
    StdioSiteFraction,
    /// Sites that `math` matches.
    MathSiteFraction,
    /// Sites that `thread-switch` matches.
    ThreadSwitchSiteFraction,
    /// Sites that `promote` matches.
    PromoteSiteFraction,
    /// Sites that `branchless` matches.
    BranchlessSiteFraction,
    /// Sites that `specialize` matches.
    SpecializeSiteFraction,
    /// Sites that `self-inline` matches.
    SelfInlineSiteFraction,
    /// Sites that `early-exit` matches.
    EarlyExitSiteFraction,
    /// Sites that `prefetch` matches.
    PrefetchSiteFraction,
    /// Sites that `bitmask` matches.
    BitmaskSiteFraction,
    /// Sites that `precompute` matches.
    PrecomputeSiteFraction,

    // Instruction mix.
    /// Loads.
    LoadFraction,
    /// Stores.
    StoreFraction,
    /// Loads and stores of 16 bits or fewer.
    NarrowAccessFraction,
    /// `getelementptr` instructions.
    GepFraction,
    /// Integer additions and subtractions.
    AddFraction,
    /// Integer multiplications of up to 64 bits.
    MultiplyFraction,
    /// Integer multiplications of over 64 bits.
    WideMultiplyFraction,
    /// Integer divisions and remainders.
    DivideFraction,
    /// `and`, `or` and `xor`.
    BitwiseFraction,
    /// Shifts by a constant.
    ConstantShiftFraction,
    /// Shifts by a variable.
    VariableShiftFraction,
    /// Funnel shifts and byte swaps.
    RotateFraction,
    /// `ctpop`, `ctlz` and `cttz`.
    BitCountFraction,
    /// Integer `min`, `max` and `abs`.
    MinMaxFraction,
    /// Integer truncations and extensions.
    IntegerCastFraction,
    /// Integer comparisons.
    IntegerCompareFraction,
    /// Selects.
    SelectFraction,
    /// Conditional branches.
    BranchFraction,
    /// Switches and indirect branches.
    SwitchFraction,
    /// Phi nodes.
    PhiFraction,
    /// Floating-point arithmetic of up to 32 bits, except division.
    FloatFraction,
    /// Floating-point arithmetic of over 32 bits, except division.
    DoubleFraction,
    /// Floating-point divisions and square roots.
    FloatDivideFraction,
    /// Floating-point conversions and rounding.
    FloatConvertFraction,
    /// Floating-point comparisons.
    FloatCompareFraction,
    /// Instructions of vector type.
    VectorFraction,
    /// `memcpy`, `memmove` and `memset`.
    MemoryIntrinsicFraction,
    /// Calls that an `inline=` action could inline.
    InlinableCallFraction,
    /// Other direct calls.
    NonInlinableCallFraction,
    /// Indirect calls.
    IndirectCallFraction,

    // Pass statistics of the simplification pipeline, for the function and its inlined callees.
    /// Loads and stores that SROA removed.
    SroaRemovedAccesses,
    /// Runs of InstCombine that changed the function.
    InstcombineChanges,
    /// Instructions that InstCombine removed.
    InstcombineRemovedInstructions,
    /// Instructions that EarlyCSE removed.
    EarlyCseRemovedInstructions,
    /// Runs of SimplifyCFG that changed the function.
    SimplifycfgChanges,
    /// Basic blocks that SimplifyCFG removed.
    SimplifycfgRemovedBlocks,
    /// Instructions that GVN removed.
    GvnRemovedInstructions,
    /// Fully redundant loads that GVN removed.
    GvnRemovedLoads,
    /// Partially redundant loads that GVN removed.
    GvnPreLoads,
    /// Runs of jump threading that changed the function.
    JumpThreadingChanges,
    /// Runs of correlated value propagation that changed the function.
    ValuePropagationChanges,
    /// Runs of reassociation that changed the function.
    ReassociateChanges,
    /// Runs of bit-tracking dead-code elimination that changed the function.
    BdceChanges,
    /// Runs of dead-store elimination that changed the function.
    DseChanges,
    /// Runs of MemCpyOpt that changed the function.
    MemcpyoptChanges,
    /// Runs of tail-call elimination that changed the function.
    TailCallElimChanges,
    /// Instructions that LICM hoisted.
    LicmHoisted,
    /// Memory locations that LICM promoted to registers.
    LicmPromoted,
    /// Invariant loads that LICM did not hoist because a store may alias them.
    LicmBlockedByAliasing,
    /// Invariant loads that LICM did not hoist because they are conditional.
    LicmBlockedByCondition,
    /// Loops that were rotated.
    LoopsRotated,
    /// Loops that were unswitched.
    LoopsUnswitched,
    /// Runs of loop idiom recognition that changed the function.
    LoopIdiomChanges,
    /// Runs of induction-variable simplification that changed the function.
    IndvarsChanges,
    /// Loops that were fully unrolled.
    LoopsFullyUnrolled,
    /// Loops that were peeled.
    LoopsPeeled,
    /// Calls that were inlined.
    CallsInlined,
    /// Calls whose inline cost was over the threshold.
    CallsTooCostly,

    // Pass statistics of the vectorisers and the unroller. They are known only at the back-end stage.
    /// Loops that were vectorised.
    LoopsVectorized,
    /// Loops that the vectoriser rejected.
    LoopsNotVectorized,
    /// Loops that the vectoriser's cost model rejected.
    VectorizationNotBeneficial,
    /// Loops not vectorised because that would reorder floating-point operations.
    VectorizationBlockedByFloatOrder,
    /// Trees that the SLP vectoriser vectorised.
    SlpVectorized,
    /// Trees that the SLP vectoriser's cost model rejected.
    SlpNotBeneficial,
    /// Loops that were partially unrolled.
    LoopsPartiallyUnrolled,
    /// Instructions after the last IR pass.
    FinalInstructionCount,
    /// Basic blocks after the last IR pass.
    FinalBlockCount,
}

impl Feature {
    pub const COUNT: usize = <Self as EnumCount>::COUNT;
    pub const ALL: &[Feature] = Self::VARIANTS;

    /// The features that the trainer and the environments observe. The recorded trials lack the
    /// others, which describe sites and their guards.
    pub fn list_learned() -> impl Iterator<Item = Feature> {
        use Feature::*;
        let guards = [AllowsSiteRewrite, HasFoldableFloats, IsOnCallCycle, IsPossiblyRecursive];
        Feature::ALL
            .iter()
            .copied()
            .filter(move |it| !it.is_site_fraction() && !guards.contains(it))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn description(self) -> &'static str {
        self.get_documentation().unwrap_or_default().trim_end_matches('.')
    }

    /// The first stage at which the feature is known.
    pub fn stage(self) -> Stage {
        let stage_starts = [Feature::AllowsMiddleActions, Feature::LoopsVectorized];
        Stage::ALL[stage_starts.partition_point(|&start| start <= self)]
    }

    /// Whether the feature records what a baseline pass did, as opposed to a property of the IR.
    pub fn is_pass_decision(self) -> bool {
        self >= Feature::SroaRemovedAccesses
    }

    /// Whether the feature measures the sites that one of abc's own transformations matches.
    pub fn is_site_fraction(self) -> bool {
        self.name().ends_with("-site-fraction")
    }

    /// Whether the value is in thousandths.
    pub fn is_per_mille(self) -> bool {
        self == Feature::Hotness || self.name().ends_with("-fraction")
    }
}
