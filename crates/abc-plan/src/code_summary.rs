//! The description of a function's machine code, by which two recipes can be compared unrun.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use crate::Recipe;

/// Unless it says otherwise, a metric counts what the code executes for every 1,000 IR instructions
/// that the function executed before the middle stage, if its loops have many iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeMetric {
    /// The greater of `ResourceCycles` and `RecurrenceCycles`, for each loop.
    Cycles,
    /// The cycles that the busiest execution port or the issue width needs.
    ResourceCycles,
    /// The latency of the longest loop-carried chain of register dependences.
    RecurrenceCycles,
    /// `Cycles`, if loops have so few iterations that their least replicated versions run.
    ShortLoopCycles,
    /// `Cycles`, if the slowest version of each loop runs.
    SlowestVersionCycles,
    Instructions,
    /// `Instructions`, under the assumption of `ShortLoopCycles`.
    ShortLoopInstructions,
    Loads,
    Stores,
    /// Spills and reloads.
    SpillAccesses,
    /// Accesses whose stride is unknown, or so large that few iterations share a cache line.
    LongStrideAccesses,
    ConditionalBranches,
    TakenBranches,
    IndirectBranches,
    /// `cmov` and `setcc`.
    ConditionalMoves,
    Calls,
    /// Shuffles, insertions, extractions and moves between register files.
    Shuffles,
    /// Gathers and masked loads and stores.
    MaskedAccesses,
    /// Divisions and square roots.
    Divisions,
    /// Instructions on 256-bit or 512-bit registers.
    WideInstructions,
    /// The source iterations that one iteration executes, in thousandths: a weighted mean over loops.
    Replication,
    /// The versions of a source loop, in thousandths: a weighted mean over loops.
    VersionCount,
    /// The instructions in a loop's body: a weighted mean over loops.
    LoopBodySize,
    /// The size of the stack frame.
    FrameBytes,
    /// The size of the machine code, without a clone's baseline body.
    CodeBytes,
}

/// The value of every metric under one CPU's scheduling model, in the order of [`CodeMetric::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeSummary(Vec<u32>);

/// The result of compiling one function in isolation, with one recipe.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CandidateCode {
    /// The requested actions that were legal.
    pub recipe: Recipe,
    /// Equal for two candidates that execute the same instructions.
    pub hash: u32,
    /// Whether the code would never run, because its stack frame is too large for a recursion.
    pub is_disabled: bool,
    /// One for each CPU of the request.
    pub summaries: Vec<CodeSummary>,
}

impl CodeMetric {
    pub const COUNT: usize = <Self as EnumCount>::COUNT;
    pub const ALL: &[CodeMetric] = Self::VARIANTS;
}

impl Default for CodeSummary {
    fn default() -> Self {
        CodeSummary(vec![0; CodeMetric::COUNT])
    }
}

impl CodeSummary {
    /// Converts a summary that was stored in `stored_order`. Metrics that it lacks are 0.
    pub fn reorder(&self, stored_order: &[CodeMetric]) -> CodeSummary {
        let mut summary = CodeSummary::default();
        for (&metric, &value) in stored_order.iter().zip(&self.0) {
            summary[metric] = value;
        }
        summary
    }
}

impl Index<CodeMetric> for CodeSummary {
    type Output = u32;

    fn index(&self, metric: CodeMetric) -> &u32 {
        &self.0[metric as usize]
    }
}

impl IndexMut<CodeMetric> for CodeSummary {
    fn index_mut(&mut self, metric: CodeMetric) -> &mut u32 {
        &mut self.0[metric as usize]
    }
}
