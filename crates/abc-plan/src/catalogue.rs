//! The table of all actions. A plan or a model can run no other LLVM pass and set no other option.
//!
//! Passes with known miscompiles (NewGVN, GVNSink, GVNHoist, DFA jump threading, Attributor and
//! LLVM's own loop-nest passes) are deliberately omitted.

use crate::Feature::{
    self, EarlyBackEdgeCount, EarlyInstructionCount, InlinableCallCount, InlinableLoopCallCount,
    InstructionCount, LoopCount,
};
use crate::{CallSiteFilter, Effect, LlvmOptions, LoopNestFilter, Stage, Transform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ActionFamily {
    Inlining,
    /// Function multiversioning.
    Clone,
    /// Runs additional passes.
    Insert,
    /// Loop-nest transformations by Polly.
    Nest,
    /// abc's own transformations of loops and calls.
    Transform,
    /// Disables a baseline pass.
    Skip,
    /// Sets a parameter of the vectorisers, the unroller or the cost model.
    Parameter,
    /// Sets a parameter of the code generator.
    Backend,
    /// Useful only at `-Os` and `-Oz`.
    Size,
    /// Runs one scalar pass before the baseline's simplification passes. Only the `2018` training preset
    /// uses these.
    First,
}

pub(crate) struct ActionDefinition {
    pub name: &'static str,
    pub family: ActionFamily,
    pub stage: Stage,
    /// The action cannot change a function for which this feature is 0.
    pub required_feature: Feature,
    pub effect: Effect,
    pub description: &'static str,
}

const fn define(
    name: &'static str,
    (family, stage): (ActionFamily, Stage),
    required_feature: Feature,
    effect: Effect,
    description: &'static str,
) -> ActionDefinition {
    ActionDefinition { name, family, stage, required_feature, effect, description }
}

const INLINING: (ActionFamily, Stage) = (ActionFamily::Inlining, Stage::Middle);
const CLONE: (ActionFamily, Stage) = (ActionFamily::Clone, Stage::Middle);
const INSERT: (ActionFamily, Stage) = (ActionFamily::Insert, Stage::Middle);
const INSERT_BACKEND: (ActionFamily, Stage) = (ActionFamily::Insert, Stage::Backend);
const NEST: (ActionFamily, Stage) = (ActionFamily::Nest, Stage::Middle);
const SKIP: (ActionFamily, Stage) = (ActionFamily::Skip, Stage::Middle);
const SKIP_BACKEND: (ActionFamily, Stage) = (ActionFamily::Skip, Stage::Backend);
const PARAMETER: (ActionFamily, Stage) = (ActionFamily::Parameter, Stage::Middle);
const BACKEND: (ActionFamily, Stage) = (ActionFamily::Backend, Stage::Backend);

const SIZE_EARLY: (ActionFamily, Stage) = (ActionFamily::Size, Stage::Early);
const SIZE: (ActionFamily, Stage) = (ActionFamily::Size, Stage::Middle);
const SIZE_BACKEND: (ActionFamily, Stage) = (ActionFamily::Size, Stage::Backend);

const NO_OPTIONS: LlvmOptions = &[];

/// A forced vector width would otherwise let the vectoriser reassociate floating-point reductions.
const KEEP_FLOAT_ORDER: (&str, &str) = ("hints-allow-reordering", "false");

const NO_TILING: (&str, &str) = ("polly-tiling", "false");
/// Strip-mines a parallel outer loop, and makes the loop over each strip innermost.
const STRIP_MINE: (&str, &str) = ("polly-vectorizer", "stripmine");
const TILE_SIZE: &str = "polly-default-tile-size";
const STRIP_WIDTH: &str = "polly-prevect-width";
/// Repeated for each loop, from the outermost. A tile size of 1 leaves the preceding loop innermost.
const LOOP_TILE_SIZE: &str = "polly-tile-sizes";

const fn inline(threshold: u32, call_sites: CallSiteFilter) -> Effect {
    Effect::Inline { threshold, call_sites }
}

const fn define_early_pass(
    name: &'static str,
    pipeline: &'static str,
    description: &'static str,
) -> ActionDefinition {
    let effect = Effect::RunPasses(pipeline, NO_OPTIONS);
    define(name, (ActionFamily::First, Stage::Early), EarlyInstructionCount, effect, description)
}

const fn define_transform(
    name: &'static str,
    transform: Transform,
    parameter: u32,
    description: &'static str,
) -> ActionDefinition {
    let (family, effect) = (ActionFamily::Transform, Effect::Transform(transform, parameter));
    define(name, (family, Stage::Middle), transform.feature(), effect, description)
}

#[rustfmt::skip]
pub(crate) const CATALOGUE: &[ActionDefinition] = &[
    define("inline=500", INLINING, InlinableCallCount, inline(500, CallSiteFilter::All),
        "Inline the remaining calls with a threshold of 500 (the baseline's is 250)"),
    define("inline=1500", INLINING, InlinableCallCount, inline(1500, CallSiteFilter::All),
        "Inline the remaining calls with a threshold of 1500"),
    define("inline=loops", INLINING, InlinableLoopCallCount, inline(2500, CallSiteFilter::InLoops),
        "Inline the calls inside loops with a threshold of 2500"),
    define("inline=likely", INLINING, InlinableCallCount, inline(1500, CallSiteFilter::Likely),
        "Inline the calls on likely paths with a threshold of 1500"),

    define("clone", CLONE, InstructionCount, Effect::Clone,
        "Multiversion for x86-64-v3 without FMA; the clone gets the rest of the recipe"),
    define("clone=avx512", CLONE, InstructionCount, Effect::Clone,
        "Alias of `clone`; never chosen by a model or the tuner"),
    define("clone=avx512-256", CLONE, InstructionCount, Effect::Clone,
        "Alias of `clone`; never chosen by a model or the tuner"),

    define("pass=simplify", INSERT, InstructionCount,
        Effect::RunPasses("function-simplification<O3>", NO_OPTIONS),
        "Run the O3 function simplification pipeline again"),
    define("pass=gvn", INSERT, InstructionCount,
        Effect::RunPasses("gvn,instcombine<no-verify-fixpoint>", NO_OPTIONS),
        "Run GVN and InstCombine"),
    define("pass=sink", INSERT, Feature::BranchCount,
        Effect::RunPasses("sink", NO_OPTIONS),
        "Sink instructions into the successors that use them"),
    define("pass=thread", INSERT, Feature::BranchCount,
        Effect::RunPasses("jump-threading,simplifycfg", &[("jump-threading-threshold", "40")]),
        "Run jump threading with a duplication threshold of 40 instructions"),
    define("pass=if-convert", INSERT, Feature::BranchCount,
        Effect::RunPasses("simplifycfg<hoist-common-insts;sink-common-insts>,instcombine<no-verify-fixpoint>",
            &[("phi-node-folding-threshold", "10"), ("two-entry-phi-node-folding-threshold", "16")]),
        "If-convert branches to selects, with higher thresholds"),
    define("pass=if-convert-all", INSERT, Feature::BranchCount,
        Effect::RunPasses("simplifycfg<hoist-common-insts;sink-common-insts;bonus-inst-threshold=6>,instcombine<no-verify-fixpoint>,simplifycfg",
            &[("phi-node-folding-threshold", "30"), ("two-entry-phi-node-folding-threshold", "48"), ("simplifycfg-branch-fold-threshold", "6")]),
        "If-convert with much higher thresholds, and merge branch conditions"),
    define("pass=unswitch", INSERT, LoopCount,
        Effect::RunPasses("loop-mssa(licm<allowspeculation>,simple-loop-unswitch<nontrivial>),simplifycfg,instcombine<no-verify-fixpoint>",
            &[("unswitch-threshold", "400")]),
        "Unswitch loops with a cost threshold of 400"),
    define("pass=unroll-full", INSERT, Feature::ConstantTripLoopCount,
        Effect::RunPasses("loop(loop-unroll-full),sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg",
            &[("unroll-threshold", "1600")]),
        "Fully unroll constant-trip-count loops with a cost threshold of 1600"),
    define("pass=version", INSERT, LoopCount,
        Effect::RunPasses("loop(loop-versioning-licm),loop-mssa(licm<allowspeculation>)",
            &[("licm-versioning-invariant-threshold", "10"), ("licm-versioning-max-depth-threshold", "4")]),
        "Version loops on run-time alias checks, so that LICM can hoist memory accesses"),
    define("pass=split-offsets", INSERT, InstructionCount,
        Effect::RunPasses("separate-const-offset-from-gep,slsr,early-cse", NO_OPTIONS),
        "Split constant offsets from GEPs, then run straight-line strength reduction"),

    define("nest=interchange", NEST, Feature::InterchangeNestFraction,
        Effect::RunPolly(&[
            (LoopNestFilter::OutermostHasBestLocality, &[(LOOP_TILE_SIZE, "512"), (LOOP_TILE_SIZE, "1"), (LOOP_TILE_SIZE, "1")]),
            (LoopNestFilter::MiddleHasBestLocality, &[(LOOP_TILE_SIZE, "32"), (LOOP_TILE_SIZE, "512"), (LOOP_TILE_SIZE, "1")]),
        ]),
        "Interchange loops so that the innermost has the fewest strided accesses"),
    define("nest=vector-16", NEST, Feature::OuterVectorNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::PoorInnerLoop, &[(TILE_SIZE, "128"), STRIP_MINE, (STRIP_WIDTH, "16")])]),
        "Tile by 128, and strip-mine an outer loop by 16 for vectorisation"),
    define("nest=vector-64", NEST, Feature::OuterVectorNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::PoorInnerLoop, &[(TILE_SIZE, "64"), STRIP_MINE, (STRIP_WIDTH, "64")])]),
        "Tile by 64, and strip-mine an outer loop by 64 for vectorisation"),
    define("nest=jam", NEST, Feature::OuterVectorNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::PoorInnerLoop, &[NO_TILING, STRIP_MINE, (STRIP_WIDTH, "8")])]),
        "Unroll and jam an outer loop by 8"),
    define("nest=tile-32", NEST, Feature::TileableNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::DataReuse, &[(TILE_SIZE, "32")])]),
        "Tile by 32"),
    define("nest=tile-128", NEST, Feature::TileableNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::DataReuse, &[(TILE_SIZE, "128")])]),
        "Tile by 128"),
    define("nest=fuse", NEST, Feature::NestFraction,
        Effect::RunPolly(&[(LoopNestFilter::All, &[NO_TILING, ("polly-reschedule", "false"), ("polly-loopfusion-greedy", "true")])]),
        "Fuse adjacent loops"),
    define("nest=split", NEST, Feature::SerialNestFraction,
        Effect::RunPolly(&[(LoopNestFilter::Serial, &[NO_TILING, ("polly-detect-profitability-min-per-loop-insts", "1")])]),
        "Distribute independent statements into separate loops"),

    define_transform("jam=4", Transform::Jam, 4,
        "Run an inner loop with an ordered sum, a recurrence or an update of one array for 4 outer iterations at once"),
    define_transform("jam=8", Transform::Jam, 8,
        "Like `jam=4`, for 8 outer iterations"),
    define_transform("jam=32", Transform::Jam, 32,
        "Like `jam=8`, but for up to 32 outer iterations in the loops where they read adjacent elements"),

    define_transform("scan", Transform::Scan, 0,
        "Skip the iterations before a loop's data-dependent exit with vector tests, within the current page"),
    define_transform("scan=sparse", Transform::Scan, 1,
        "Like scan, and also skip the iterations of any loop that do not enter its conditional work"),

    define_transform("extremum", Transform::Extremum, 0,
        "Search for a minimum, a maximum or its index with vectors, skipping the strips without a new extremum"),

    define_transform("count", Transform::Count, 0,
        "Count matching elements with vectors of the elements' width, also under short-circuit conditions"),

    define_transform("compact", Transform::Compact, 0,
        "If-convert conditional appends, such as `copy_if`, sending the skipped stores to the stack"),

    define_transform("divide", Transform::Divide, 0,
        "Divide by a loop-invariant integer by multiplying with its reciprocal"),
    define_transform("divide=wrap", Transform::Divide, 1,
        "Like divide, but reduce a sum that is less than twice the divisor by a conditional subtraction"),

    define_transform("compare=1", Transform::Compare, 1,
        "Compare the first bytes inline before calling `strcmp`, `strncmp`, `memcmp` or `bcmp`"),
    define_transform("compare=16", Transform::Compare, 16,
        "Compare or measure the first 16 bytes of strings with inline vector code, and call the library for longer ones"),

    define_transform("sort=select", Transform::Sort, 0,
        "Specialise `qsort` and `bsearch` for their comparator and element size, and merge without branches"),
    define_transform("sort=branch", Transform::Sort, 1,
        "Like `sort=select`, but branch on each comparison, which suits presorted data and slow comparators"),

    define_transform("ctype", Transform::Ctype, 0,
        "Replace calls of `isalpha`, `tolower` and the like by lookups in glibc's locale tables"),

    define_transform("copy=2", Transform::Copy, 2,
        "Inline `memcpy`, `memmove` and `memset` for variable lengths of up to 64 bytes (128 with AVX2), as two overlapping moves"),
    define_transform("copy=4", Transform::Copy, 4,
        "Like `copy=2`, with four moves and fewer branches, which suits unpredictable lengths"),

    define_transform("stdio", Transform::Stdio, 0,
        "Access the `FILE` buffer inline in `getc`, `putc` and short `fread` and `fwrite`, while the process has one thread"),

    define_transform("math", Transform::Math, 0,
        "Expand rounding functions, `ldexp` and `frexp` inline, and set `errno` for `sqrt` after its loop"),

    define_transform("thread-switch", Transform::ThreadSwitch, 0,
        "Give each case of a `switch` in a loop its own indirect jump, or a direct one if the next case is known"),

    define_transform("promote", Transform::Promote, 0,
        "Keep fields and globals in registers across may-alias stores and rare calls, with run-time checks"),
    define_transform("promote=inner", Transform::Promote, 1,
        "Like `promote`, in innermost loops only"),

    define_transform("branchless", Transform::Branchless, 20,
        "If-convert a loop's data-dependent branches, with their loads and stores, in regions of about 20 instructions"),
    define_transform("branchless=large", Transform::Branchless, 80,
        "Like `branchless`, in regions of about 80 instructions that may have side exits"),

    define_transform("specialize", Transform::Specialize, 0,
        "Version loop nests for unit strides, or for a single variable stride of 1 to 4"),
    define_transform("specialize=short", Transform::Specialize, 4,
        "Version loop nests for inner trip counts of 1 to 4, fully unrolled"),
    define_transform("specialize=medium", Transform::Specialize, 16,
        "Version loop nests for inner trip counts of 5, 6, 8, 10, 12 and 16, fully unrolled"),

    define_transform("self-inline", Transform::SelfInline, 2,
        "Inline a recursive function into itself once, and its base case at the remaining calls"),
    define_transform("self-inline=4", Transform::SelfInline, 4,
        "Like `self-inline`, for up to 4 levels of the recursion in one frame"),

    define_transform("early-exit", Transform::EarlyExit, 0,
        "Inline the callees' fast paths, and keep the calls for their slow paths"),

    define_transform("prefetch=8", Transform::Prefetch, 8,
        "Prefetch the targets of indirect and hashed accesses 8 iterations ahead"),
    define_transform("prefetch=32", Transform::Prefetch, 32,
        "Prefetch the targets of indirect and hashed accesses 32 iterations ahead"),

    define_transform("bitmask", Transform::Bitmask, 64,
        "Test 64 elements with vectors, and run the loop's body only for the set bits of the mask"),
    define_transform("bitmask=16", Transform::Bitmask, 16,
        "Like `bitmask`, with 16 elements, for shorter loops"),

    define_transform("precompute", Transform::Precompute, 0,
        "Strip-mine a serial loop, and compute its pure arithmetic with vectors into stack buffers"),

    define("skip=vectorize", SKIP, LoopCount, Effect::SkipPasses(&["LoopVectorizePass"]),
        "Disable the loop vectoriser"),
    define("skip=slp", SKIP, InstructionCount, Effect::SkipPasses(&["SLPVectorizerPass"]),
        "Disable the SLP vectoriser"),
    define("skip=unroll", SKIP, LoopCount, Effect::SkipPasses(&["LoopUnrollPass"]),
        "Disable loop unrolling after the vectoriser"),
    define("profile=off", SKIP, Feature::IsProfiled, Effect::DropProfile,
        "Drop profile counts before vectorisation, unrolling and code generation"),

    define("unroll=2", PARAMETER, LoopCount,
        Effect::SetOptions(&[("unroll-partial-threshold", "240"), ("unroll-max-count", "2")]),
        "Unroll counted loops by 2"),
    define("unroll=4", PARAMETER, LoopCount,
        Effect::SetOptions(&[("unroll-partial-threshold", "240"), ("unroll-max-count", "4")]),
        "Unroll counted loops by up to 4"),
    define("unroll=8", PARAMETER, LoopCount,
        Effect::SetOptions(&[("unroll-partial-threshold", "240"), ("unroll-max-count", "8")]),
        "Unroll counted loops by up to 8"),
    define("unroll=all-2", PARAMETER, LoopCount, Effect::SetOptions(&[("unroll-count", "2")]),
        "Unroll every small loop by 2, even with an unknown trip count"),
    define("unroll=all-4", PARAMETER, LoopCount, Effect::SetOptions(&[("unroll-count", "4")]),
        "Unroll every small loop by 4, even with an unknown trip count"),
    define("unroll-exits", PARAMETER, Feature::MultiExitLoopCount,
        Effect::SetOptions(&[("unroll-runtime-multi-exit", "true")]),
        "Allow run-time unrolling of loops with several exits"),
    define("width=2", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("force-vector-width", "2"), KEEP_FLOAT_ORDER]),
        "Force a vectorisation factor of 2 where legal"),
    define("width=4", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("force-vector-width", "4"), KEEP_FLOAT_ORDER]),
        "Force a vectorisation factor of 4 where legal"),
    define("width=8", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("force-vector-width", "8"), KEEP_FLOAT_ORDER]),
        "Force a vectorisation factor of 8 where legal"),
    define("width=max", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("vectorizer-maximize-bandwidth", "true")]),
        "Choose the vectorisation factor from a loop's narrowest type"),
    define("interleave=1", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("force-target-max-vector-interleave", "1")]),
        "Disable interleaving of vector loops"),
    define("interleave=4", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("force-target-max-vector-interleave", "4"), ("small-loop-cost", "80")]),
        "Interleave vector loops by up to 4"),
    define("remainder=masked", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("prefer-predicate-over-epilogue", "predicate-else-scalar-epilogue")]),
        "Fold a vector loop's tail by masking, with no scalar epilogue"),
    define("remainder=vector", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("epilogue-vectorization-minimum-VF", "4")]),
        "Vectorise the epilogue of loops with a vectorisation factor of 4 or more"),
    define("ordered-sums", PARAMETER, Feature::FloatReductionFraction,
        Effect::SetOptions(&[("force-ordered-reductions", "true"), KEEP_FLOAT_ORDER]),
        "Vectorise floating-point reductions in order, without reassociation"),
    define("alias-checks", PARAMETER, Feature::CountedLoopCount,
        Effect::SetOptions(&[("laa-speculate-unit-stride", "false"), ("hoist-runtime-checks", "false")]),
        "Keep run-time alias checks at the inner loop, and do not speculate unit strides"),
    define("slp=eager", PARAMETER, InstructionCount, Effect::SetOptions(&[("slp-threshold", "-4")]),
        "Lower the SLP threshold to -4: vectorise even at a small estimated loss"),
    define("slp=wary", PARAMETER, InstructionCount, Effect::SetOptions(&[("slp-threshold", "6")]),
        "Raise the SLP threshold to 6: vectorise only for a clear estimated gain"),
    define("tune=znver3", PARAMETER, InstructionCount, Effect::TuneCpu("znver3"),
        "Use Zen 3's cost and scheduling models"),
    define("tune=znver5", PARAMETER, InstructionCount, Effect::TuneCpu("znver5"),
        "Use Zen 5's cost and scheduling models"),
    define("tune=skylake", PARAMETER, InstructionCount, Effect::TuneCpu("skylake"),
        "Use Skylake's cost and scheduling models"),
    define("tune=generic", PARAMETER, Feature::HasAvx2, Effect::TuneCpu("generic"),
        "Use the generic cost and scheduling models, not those that `-march` implies"),
    define("vectors=256", PARAMETER, Feature::HasAvx512, Effect::AddAttribute("prefer-vector-width", "256"),
        "Prefer 256-bit vectors on a target with AVX-512"),
    define("weights", PARAMETER, Feature::BranchCount, Effect::SetBranchWeights,
        "Set predicted branch weights, and do not unroll loops that are predicted cold"),

    define("late=gvn", INSERT_BACKEND, LoopCount,
        Effect::RunPasses("gvn,instcombine<no-verify-fixpoint>", NO_OPTIONS),
        "Run GVN and InstCombine after unrolling and vectorisation"),
    define("late=sink", INSERT_BACKEND, Feature::BranchCount, Effect::RunPasses("sink", NO_OPTIONS),
        "Sink instructions after the last IR pass"),

    define("skip=machine-licm", SKIP_BACKEND, LoopCount, Effect::SkipPasses(&["early-machinelicm"]),
        "Disable MachineLICM before register allocation"),
    define("skip=machine-sink", SKIP_BACKEND, Feature::BranchCount, Effect::SkipPasses(&["machine-sink"]),
        "Disable machine instruction sinking"),
    define("skip=tail-merge", SKIP_BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("enable-tail-merge", "false")]),
        "Disable tail merging"),
    define("profile=early", SKIP_BACKEND, Feature::IsProfiled, Effect::DropProfile,
        "Drop profile counts before code generation"),

    define("tail-dup=10", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("tail-dup-placement-threshold", "10"), ("tail-dup-placement-aggressive-threshold", "10")]),
        "Tail-duplicate blocks of up to 10 instructions during block placement"),
    define("tail-dup=all", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("tail-dup-size", "10"), ("tail-dup-pred-size", "256"), ("tail-dup-succ-size", "256")]),
        "Tail-duplicate blocks of up to 10 instructions everywhere, including indirect branches"),
    define("cmov=keep", BACKEND, Feature::SelectCount,
        Effect::SetOptions(&[("x86-cmov-converter", "false"), ("disable-cgp-select2branch", "true")]),
        "Never convert conditional moves to branches"),
    define("cmov=branch", BACKEND, Feature::SelectCount,
        Effect::SetOptions(&[("x86-cmov-converter-force-all", "true")]),
        "Convert all conditional moves to branches"),
    define("cmov=more", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("x86-early-ifcvt", "true"), ("x86-cmov-converter", "false"), ("disable-cgp-select2branch", "true")]),
        "Keep conditional moves, and enable early if-conversion"),
    define("conditions=split", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("x86-br-merging-base-cost", "-1")]),
        "Lower each operand of an `and` or `or` condition to its own branch"),
    define("conditions=merge", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("x86-br-merging-base-cost", "12")]),
        "Lower an `and` or `or` condition to one branch"),
    define("switch=branches", BACKEND, Feature::MaxSwitchSuccessorCount,
        Effect::SetOptions(&[("min-jump-table-entries", "1000")]),
        "Lower switches to comparisons, without jump tables"),
    define("lsr=off", BACKEND, LoopCount, Effect::SkipPasses(&["Loop Strength Reduction"]),
        "Disable loop strength reduction"),
    define("lsr=registers", BACKEND, LoopCount, Effect::SetOptions(&[("lsr-insns-cost", "false")]),
        "Make loop strength reduction minimise registers, not instructions"),
    define("sched=off", BACKEND, InstructionCount, Effect::SetOptions(&[("enable-misched", "false")]),
        "Disable the machine scheduler"),
    define("sched=both", BACKEND, InstructionCount,
        Effect::SetOptions(&[("misched-prera-direction", "bidirectional")]),
        "Schedule bidirectionally before register allocation"),
    define("layout=ext-tsp", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("enable-ext-tsp-block-placement", "true"), ("ext-tsp-block-placement-max-blocks", "1000")]),
        "Use ext-TSP block placement, which minimises taken jumps and their distance"),
    define("layout=likely", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("static-likely-prob", "55"), ("force-loop-cold-block", "true")]),
        "Trust static branch probabilities in block placement, as if from a profile"),
    define("rotate-loops", BACKEND, LoopCount, Effect::SetOptions(&[("force-precise-rotation-cost", "true")]),
        "Use the precise cost model for loop rotation in block placement"),
    define("align-loops=32", BACKEND, LoopCount,
        Effect::SetOptions(&[("x86-experimental-pref-innermost-loop-alignment", "5")]),
        "Align innermost loops to 32 bytes"),
    define("align-loops=64", BACKEND, LoopCount,
        Effect::SetOptions(&[("x86-experimental-pref-innermost-loop-alignment", "6")]),
        "Align innermost loops to 64 bytes"),
    define("align-jumps", BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("align-all-nofallthru-blocks", "5")]),
        "Align blocks without a fall-through predecessor to 32 bytes"),
    define("align-function", BACKEND, InstructionCount, Effect::AlignFunction(0),
        "Align the function's entry to a 64-byte cache line"),
    define("align-function=16", BACKEND, InstructionCount, Effect::AlignFunction(16),
        "Put the function's entry at offset 16 in a cache line"),
    define("align-function=32", BACKEND, InstructionCount, Effect::AlignFunction(32),
        "Put the function's entry at offset 32 in a cache line"),
    define("align-function=48", BACKEND, InstructionCount, Effect::AlignFunction(48),
        "Put the function's entry at offset 48 in a cache line"),

    // Not `enable-pre=false`: GVN would then leave critical edges queued, and split them in the next function.
    define("skip=pre", SIZE_EARLY, Feature::EarlyBranchCount, Effect::SetOptions(&[("enable-load-pre", "false")]),
        "Disable partial redundancy elimination of loads"),
    define("skip=licm", SIZE_EARLY, EarlyBackEdgeCount, Effect::SkipPasses(&["LICMPass"]),
        "Disable LICM"),
    define("skip=widening", SIZE_EARLY, EarlyBackEdgeCount, Effect::SetOptions(&[("indvars-widen-indvars", "false")]),
        "Do not widen induction variables to 64 bits"),
    define("skip=rotate", SIZE_EARLY, EarlyBackEdgeCount, Effect::SkipPasses(&["LoopRotatePass"]),
        "Disable loop rotation"),
    define("skip=threading", SIZE_EARLY, Feature::EarlyBranchCount, Effect::SkipPasses(&["JumpThreadingPass"]),
        "Disable jump threading"),
    define("skip=reassociate", SIZE_EARLY, EarlyInstructionCount, Effect::SkipPasses(&["ReassociatePass"]),
        "Disable reassociation"),
    define("skip=late-licm", SIZE, LoopCount, Effect::SkipPasses(&["LICMPass"]),
        "Disable LICM after the vectoriser"),
    define("skip=machine-cse", SIZE_BACKEND, InstructionCount, Effect::SkipPasses(&["machine-cse"]),
        "Disable MachineCSE"),
    define("skip=edge-splits", SIZE_BACKEND, Feature::BranchCount, Effect::SetOptions(&[("machine-sink-split", "false")]),
        "Do not split critical edges to sink machine instructions"),
    define("layout=short", SIZE_BACKEND, Feature::BranchCount,
        Effect::SetOptions(&[("apply-ext-tsp-for-size", "true"), ("ext-tsp-block-placement-max-blocks", "1000")]),
        "Use ext-TSP block placement for size, which minimises jump instructions"),
    define("tail-merge=all", SIZE_BACKEND, Feature::BranchCount, Effect::SetOptions(&[("tail-merge-size", "1")]),
        "Tail-merge common sequences of any length"),
    define("spills=few", SIZE_BACKEND, InstructionCount, Effect::SetOptions(&[("split-spill-mode", "size")]),
        "Split live ranges to minimise the number of copies, not their frequency"),
    define("copies=local-first", SIZE_BACKEND, Feature::BranchCount, Effect::SetOptions(&[("join-globalcopies", "false")]),
        "Coalesce register copies in block order, with no priority for global copies"),
    define("registers=reverse", SIZE_BACKEND, InstructionCount, Effect::SetOptions(&[("greedy-reverse-local-assignment", "true")]),
        "Allocate local live ranges in reverse instruction order"),
    define("frame-pointer", SIZE_BACKEND, InstructionCount, Effect::AddAttribute("frame-pointer", "all"),
        "Keep the frame pointer, which makes each stack access one byte shorter"),

    define_early_pass("first=adce", "adce",
        "Run aggressive dead-code elimination"),
    define_early_pass("first=bdce", "bdce",
        "Run bit-tracking dead-code elimination"),
    define_early_pass("first=cse", "early-cse<memssa>",
        "Run EarlyCSE"),
    define_early_pass("first=dse", "dse",
        "Run dead-store elimination"),
    define_early_pass("first=gvn", "gvn",
        "Run global value numbering"),
    define_early_pass("first=idioms", "loop(loop-idiom)",
        "Run loop idiom recognition"),
    define_early_pass("first=indvars", "loop(indvars)",
        "Simplify induction variables"),
    define_early_pass("first=instcombine", "instcombine<no-verify-fixpoint>",
        "Run InstCombine"),
    define_early_pass("first=licm", "loop-mssa(licm<allowspeculation>)",
        "Run loop-invariant code motion"),
    define_early_pass("first=loop-deletion", "loop(loop-deletion)",
        "Delete dead loops"),
    define_early_pass("first=memcpy", "memcpyopt",
        "Run MemCpyOpt"),
    define_early_pass("first=merge-accesses", "mldst-motion",
        "Run merged load-store motion"),
    define_early_pass("first=propagate", "correlated-propagation",
        "Run correlated value propagation"),
    define_early_pass("first=reassociate", "reassociate",
        "Reassociate expressions"),
    define_early_pass("first=rotate", "loop(loop-rotate)",
        "Rotate loops"),
    define_early_pass("first=sccp", "sccp",
        "Run sparse conditional constant propagation"),
    define_early_pass("first=simplifycfg", "simplifycfg<hoist-common-insts;sink-common-insts>",
        "Run SimplifyCFG"),
    define_early_pass("first=sink", "sink",
        "Sink instructions into the successors that use them"),
    define_early_pass("first=slsr", "slsr",
        "Run straight-line strength reduction"),
    define_early_pass("first=sroa", "sroa<modify-cfg>",
        "Run scalar replacement of aggregates"),
    define_early_pass("first=tail-calls", "tailcallelim",
        "Run tail-call elimination"),
    define_early_pass("first=thread", "jump-threading",
        "Run jump threading"),
    define_early_pass("first=unroll", "loop(loop-unroll-full)",
        "Fully unroll small constant-trip-count loops"),
    define_early_pass("first=unswitch", "loop-mssa(simple-loop-unswitch<nontrivial>)",
        "Unswitch loops"),
];
