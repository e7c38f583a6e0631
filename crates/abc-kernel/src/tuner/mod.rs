//! The search: resume from the journal, explore, then validate the best configuration on fresh runs.

mod evaluator;
#[cfg(test)]
pub(crate) mod tests;
mod validation;

use std::time::Duration;

use abc_device::{Api, DeviceInfo};
use abc_measure::{Ratio, median};
use abc_search::{GridOptimizer, Journal, SearchConfig, SearchDriver, SearchSpace, Strategy};
use abc_support::{Budget, CancellationToken, Clock};
use anyhow::Result;
use sha2::{Digest, Sha256};

use self::evaluator::KernelEvaluator;
use self::validation::{ValidatedBest, select_and_validate};
use crate::problem::{KernelArgument, KernelVariant, KernelWorkload, TuningProblem};
use crate::summary::{KernelSummary, KernelTrial};
use crate::worker::pool::{VariantExecutor, WorkerPool};
use crate::worker::protocol::encode_message;

/// The fraction of the budget that is reserved for the validation.
const VALIDATION_BUDGET_FRACTION: f64 = 0.1;
/// The batch size equals the worker count. Larger batches would be proposed from too few results,
/// and each worker holds a copy of the data.
const MAX_WORKER_COUNT: usize = 8;
/// Increment it when the semantics of OpenCL C on CUDA change, to invalidate journals.
const TRANSLATION_VERSION: &str = "2";

pub struct KernelTuner {
    pub device: DeviceInfo,
    pub budget: Duration,
    /// The time limit for compiling and running one candidate.
    pub timeout: Duration,
    pub strategy: Strategy,
    pub seed: u64,
    /// The maximum number of candidates that are compiled in parallel.
    pub jobs: usize,
    pub clock: Clock,
    /// Ends the exploration early. The best configuration so far is still validated and returned.
    pub cancellation: CancellationToken,
}

impl KernelTuner {
    /// Resumes from the trials that `journal` has for the same problem. `fingerprint` identifies any
    /// other inputs of the compilation, such as headers.
    pub fn tune(
        &self,
        problem: &dyn TuningProblem,
        workload: &KernelWorkload,
        fingerprint: &[u8],
        journal: &Journal,
    ) -> Result<KernelSummary> {
        let init_message = encode_message(&(&self.device, workload));
        let hasher = Sha256::new().chain_update(&init_message).chain_update(fingerprint);
        let worker_count = self.choose_worker_count(workload);
        tracing::info!("tuning on {} with {worker_count} workers", self.device);
        let mut pool = WorkerPool::new(init_message, worker_count, self.timeout);
        self.run_search(problem, &mut pool, hasher, journal)
    }

    /// `hasher` has consumed the first part of the journal key: the device and the data.
    fn run_search(
        &self,
        problem: &dyn TuningProblem,
        executor: &mut dyn VariantExecutor,
        hasher: Sha256,
        journal: &Journal,
    ) -> Result<KernelSummary> {
        let (budget, space) = (Budget::start(self.clock, self.budget), problem.parameters());
        let optimizer = self.create_optimizer(problem)?;
        let baseline = space.get_configuration(&optimizer.grid().baseline());
        let configuration_count = optimizer.grid().all_points().map(<[_]>::len);
        let key = self.finish_journal_key(hasher, &problem.build_variant(&baseline)?);
        let config = SearchConfig {
            budget: budget.with_reserve(self.budget.mul_f64(VALIDATION_BUDGET_FRACTION)),
            cancellation: self.cancellation.clone(),
            batch_size: executor.worker_count(),
            enforces_deadline: true,
        };
        let mut driver = SearchDriver::new(vec![optimizer], journal, key, config);
        let mut evaluator =
            KernelEvaluator::new(problem, executor, budget, self.cancellation.clone());

        let resumed_trial_count = driver.resume(&evaluator)?;
        driver.explore(&mut evaluator)?;
        evaluator.finish_exploration();
        let ValidatedBest { point, times, baseline_times } =
            select_and_validate(&mut driver, &mut evaluator, space)?;

        let KernelVariant { program, launch, .. } = evaluator.build_variant(&point)?;
        let trials = driver.trials().iter().map(|trial| KernelTrial::from_grid_trial(trial, space));
        Ok(KernelSummary {
            version: KernelSummary::FORMAT_VERSION,
            kernel: program.kernel_name,
            device: self.device.clone(),
            parameters: space.get_configuration(&point),
            threads: launch.threads,
            block: launch.block,
            time: median(&times),
            baseline,
            baseline_time: baseline_times.as_deref().map(median),
            speed_up: baseline_times.map(|baseline| Ratio::from_paired_costs(baseline, times)),
            configuration_count,
            elapsed_seconds: budget.elapsed().as_secs_f64(),
            resumed_trial_count,
            trials: trials.collect(),
        })
    }

    fn create_optimizer<'a>(&self, problem: &'a dyn TuningProblem) -> Result<GridOptimizer<'a>> {
        let suggestions = problem.suggest_configurations();
        let points =
            suggestions.iter().filter_map(|suggestion| problem.parameters().find_point(suggestion));
        Ok(GridOptimizer::new(problem.build_grid()?, points.collect(), self.strategy, self.seed))
    }

    fn finish_journal_key(&self, mut hasher: Sha256, baseline: &KernelVariant) -> String {
        if (baseline.program.language, self.device.api) == (Api::OpenCl, Api::Cuda) {
            hasher.update(TRANSLATION_VERSION);
        }
        hasher.update(encode_message(&(&baseline.program, &baseline.launch)));
        hex::encode(hasher.finalize())
    }

    /// The workers' copies of the data may take a quarter of the device's memory.
    fn choose_worker_count(&self, workload: &KernelWorkload) -> usize {
        let arrays = workload.argument_lists.iter().flatten().filter_map(KernelArgument::buffer);
        let byte_count: usize = arrays.map(|array| array.bytes.len()).sum();
        self.jobs.min(self.device.memory_bytes / 4 / byte_count.max(1)).clamp(1, MAX_WORKER_COUNT)
    }
}
