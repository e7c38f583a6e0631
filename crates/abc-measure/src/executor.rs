//! The interface for running and timing commands.

use std::time::Duration;

use abc_support::CancellationToken;
use anyhow::Result;

use crate::command_spec::CommandSpec;
use crate::cores::Core;
use crate::profile::SamplingClock;
use crate::run_result::RunResult;

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    /// The core that all commands are pinned to. `None` lets them use every core.
    pub core: Option<Core>,
    /// The timeout of each command. Interleaved commands share one deadline: the sum of their timeouts.
    pub timeout: Duration,
    /// Enables the sampling profiler.
    pub sampling_clock: Option<SamplingClock>,
}

impl RunOptions {
    /// Without pinning or profiling.
    pub fn new(timeout: Duration) -> RunOptions {
        RunOptions { core: None, timeout, sampling_clock: None }
    }
}

/// Runs commands on this machine, in a Slurm job, or in a simulation. Callers use it through an
/// [`ExecutionContext`](crate::ExecutionContext).
pub trait Executor: Send + Sync {
    /// Starts all `commands` at once, and returns their results in the same order.
    ///
    /// A machine's speed drifts by more than the differences that abc measures. Commands that are
    /// time-sliced on one core experience the same drift, so the ratio of their CPU times is stable
    /// even when the times are not.
    ///
    /// After `cancellation`, it stops the commands and returns early with an unspecified result.
    fn run_interleaved(
        &self,
        options: RunOptions,
        commands: Vec<CommandSpec>,
        cancellation: &CancellationToken,
    ) -> Result<Vec<RunResult>>;

    /// Fails if it is known in advance that commands cannot run in a sandbox view.
    fn check_sandbox(&self) -> Result<()> {
        Ok(())
    }
}
