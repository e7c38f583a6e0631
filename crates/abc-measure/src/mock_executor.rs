//! Simulated timings, for deterministic tests of searches and comparisons.

use std::sync::Mutex;
use std::time::Duration;

use abc_support::{CancellationToken, Clock};
use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use crate::command_spec::CommandSpec;
use crate::executor::{Executor, RunOptions};
use crate::run_result::{RunResult, RunStatus};

/// Seeded log-normal noise.
pub struct TimingNoise {
    log_std_dev: f64,
    rng: Mutex<Pcg64>,
}

impl TimingNoise {
    /// A `log_std_dev` of 0.03 gives a relative standard deviation of about 3%.
    pub fn new(log_std_dev: f64, seed: u64) -> TimingNoise {
        TimingNoise { log_std_dev, rng: Mutex::new(Pcg64::seed_from_u64(seed)) }
    }

    pub fn perturb(&self, seconds: f64) -> f64 {
        let mut rng = self.rng.lock().expect("the lock is not poisoned");
        seconds * (self.log_std_dev * rng.sample::<f64, _>(StandardNormal)).exp()
    }
}

/// Starts no process. A script computes each command's result, and a simulated clock advances by
/// the wall time of each, as if all commands shared one core.
pub struct MockExecutor {
    script: Box<dyn Fn(&CommandSpec) -> RunResult + Send + Sync>,
    noise: TimingNoise,
    clock: Clock,
}

impl MockExecutor {
    pub fn new(script: impl Fn(&CommandSpec) -> RunResult + Send + Sync + 'static) -> MockExecutor {
        let (noise, clock) = (TimingNoise::new(0.0, 0), Clock::simulated());
        MockExecutor { script: Box::new(script), noise, clock }
    }

    /// Multiplies each command's times by a [`TimingNoise`] factor.
    pub fn with_noise(self, log_std_dev: f64, seed: u64) -> MockExecutor {
        MockExecutor { noise: TimingNoise::new(log_std_dev, seed), ..self }
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    fn simulate_run(&self, command: &CommandSpec, timeout: Duration) -> RunResult {
        let (mut result, noise_factor) = ((self.script)(command), self.noise.perturb(1.0));
        result.cpu_seconds *= noise_factor;
        result.wall_seconds *= noise_factor;
        let timeout_seconds = timeout.as_secs_f64();
        if result.wall_seconds > timeout_seconds {
            result = RunResult {
                status: RunStatus::TimedOut,
                ..RunResult::from_seconds(timeout_seconds)
            };
        }
        self.clock.sleep(Duration::from_secs_f64(result.wall_seconds));
        result
    }
}

impl Executor for MockExecutor {
    fn run_interleaved(
        &self,
        options: RunOptions,
        commands: Vec<CommandSpec>,
        _cancellation: &CancellationToken,
    ) -> Result<Vec<RunResult>> {
        Ok(commands.iter().map(|command| self.simulate_run(command, options.timeout)).collect())
    }
}
