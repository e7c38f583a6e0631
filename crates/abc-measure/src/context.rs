//! The executor, clock and cancellation token that a front end passes to a library.

use std::sync::Arc;
use std::time::Duration;

use abc_support::{Budget, CancellationToken, Cancelled, Clock};
use anyhow::{Result, ensure};

use crate::command_spec::CommandSpec;
use crate::executor::{Executor, RunOptions};
use crate::local_executor::LocalExecutor;
use crate::mock_executor::MockExecutor;
use crate::profile::SamplingClock;
use crate::run_result::{RunResult, RunStatus};
use crate::sandbox::View;

/// Where commands run, how time is read, and whether to stop. Clones share all three.
#[derive(Clone)]
pub struct ExecutionContext {
    pub executor: Arc<dyn Executor>,
    pub clock: Clock,
    pub cancellation: CancellationToken,
}

/// A local context that signals do not cancel.
impl Default for ExecutionContext {
    fn default() -> ExecutionContext {
        ExecutionContext::local(CancellationToken::new())
    }
}

impl ExecutionContext {
    pub fn local(cancellation: CancellationToken) -> ExecutionContext {
        ExecutionContext { executor: Arc::new(LocalExecutor), clock: Clock::system(), cancellation }
    }

    /// A context on the simulated clock of `executor`.
    pub fn mock(executor: MockExecutor) -> ExecutionContext {
        let (clock, cancellation) = (executor.clock(), CancellationToken::new());
        ExecutionContext { executor: Arc::new(executor), clock, cancellation }
    }

    pub fn start_budget(&self, total: Duration) -> Budget {
        Budget::start(self.clock, total)
    }

    /// Like [`View::new`], but the executor decides which machine must support the sandbox.
    pub fn create_view(&self) -> Result<View> {
        self.executor.check_sandbox()?;
        Ok(View::new_unchecked())
    }

    /// See [`Executor::run_interleaved`]. Fails with [`Cancelled::Interrupted`] if the token is
    /// cancelled before or during the run, so [`RunStatus::TimedOut`] is always a real timeout.
    pub fn run_interleaved(
        &self,
        options: RunOptions,
        commands: impl IntoIterator<Item: Into<CommandSpec>>,
    ) -> Result<Vec<RunResult>> {
        self.cancellation.check()?;
        let commands: Vec<CommandSpec> = commands.into_iter().map(Into::into).collect();
        for command in &commands {
            tracing::debug!("running {command}");
        }
        let results = self.executor.run_interleaved(options, commands, &self.cancellation);
        self.cancellation.check()?;
        results
    }

    /// Like [`ExecutionContext::run_interleaved`], for one command.
    pub fn run_command(
        &self,
        options: RunOptions,
        command: impl Into<CommandSpec>,
    ) -> Result<RunResult> {
        Ok(self.run_interleaved(options, [command])?.remove(0))
    }

    /// Runs `command` on any core. Fails with [`Cancelled::BudgetExhausted`] if `budget` ends first.
    pub fn run_within_budget(
        &self,
        budget: &Budget,
        command: impl Into<CommandSpec>,
        sampling_clock: Option<SamplingClock>,
    ) -> Result<RunResult> {
        let options = RunOptions { core: None, timeout: budget.remaining(), sampling_clock };
        let result = self.run_command(options, command)?;
        ensure!(result.status != RunStatus::TimedOut, Cancelled::BudgetExhausted);
        Ok(result)
    }
}
