//! What an action does, as data. `abc-llvm` implements each effect.

use crate::Transform;

/// LLVM command-line options, as names and values.
pub type LlvmOptions = &'static [(&'static str, &'static str)];

/// Selects affine loop nests by the properties of an innermost loop.
#[derive(Clone, Copy, Debug)]
pub enum LoopNestFilter {
    All,
    /// The loop cannot be vectorised.
    Serial,
    /// The loop has a parent, and cannot be vectorised or has more strided accesses than an outer loop
    /// would have as the innermost.
    PoorInnerLoop,
    /// The loop has a parent, and has strided accesses or data that an outer loop reuses.
    DataReuse,
    /// The outermost loop would have the fewest strided accesses if it were innermost.
    OutermostHasBestLocality,
    /// The middle loop of three would have the fewest strided accesses if it were innermost.
    MiddleHasBestLocality,
}

/// Selects the call sites to inline.
#[derive(Clone, Copy, Debug)]
pub enum CallSiteFilter {
    /// Every call site, except those with a very low estimated frequency.
    All,
    InLoops,
    /// The call sites that most invocations of the function are predicted to reach.
    Likely,
}

/// One run of Polly: the nests that it may transform, and its options.
pub type PollyStep = (LoopNestFilter, LlvmOptions);

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Inline the `call_sites` whose cost is below `threshold`, then simplify again.
    Inline { threshold: u32, call_sites: CallSiteFilter },
    /// Apply the rest of the recipe to a clone for x86-64-v3, which is selected at run time.
    Clone,
    /// Set branch weights from the static profile predictor.
    SetBranchWeights,
    /// Add a string attribute (name, value), unless the function has one of that name.
    AddAttribute(&'static str, &'static str),
    /// Drop the function's profile counts.
    DropProfile,
    /// Run a function pipeline, in `opt -passes` syntax, with these options set.
    RunPasses(&'static str, LlvmOptions),
    /// Run Polly once for each step, then simplify again.
    RunPolly(&'static [PollyStep]),
    /// Apply one of abc's own transformations, with a parameter that it defines.
    Transform(Transform, u32),
    /// Skip the baseline passes with these names.
    SkipPasses(&'static [&'static str]),
    /// Set these options while the stage's baseline passes run on the function.
    SetOptions(LlvmOptions),
    /// Use this CPU's cost and scheduling models, without changing the instruction set.
    TuneCpu(&'static str),
    /// Put the function's entry at this byte offset in a cache line.
    AlignFunction(u32),
}
