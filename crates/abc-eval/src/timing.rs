//! Times the builds of one program against the baseline, and checks that their outputs are equal.

use abc_measure::{CommandSpec, ExecutionContext, PairedComparison, Ratio, RunOptions, RunResult};
use anyhow::{Context, Result, bail};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Candidate indices in the comparison: the baseline, the A/A control, then each configuration.
const BASELINE: usize = 0;
const CONTROL: usize = 1;
const FIRST_CONFIGURATION: usize = 2;

pub struct TimingExperiment<'a> {
    pub context: &'a ExecutionContext,
    pub options: RunOptions,
    pub round_count: usize,
    /// Whether a round's runs are sequential instead of interleaved.
    pub run_separately: bool,
    pub configuration_names: Vec<String>,
}

/// One request to link a build.
pub struct LinkRequest {
    /// 0 for the baseline, and `1 + i` for configuration `i`.
    pub build_index: usize,
    pub layout_seed: u32,
    /// Differs between the executables that are in use at the same time.
    pub executable_index: usize,
}

#[derive(Debug)]
pub struct Speedups {
    /// The speed-up of the baseline's copy over the baseline.
    pub control: Ratio,
    pub configurations: Vec<Ratio>,
}

impl TimingExperiment<'_> {
    /// `link_workload` links a build, and returns the command that runs it.
    pub fn measure_speedups(
        &self,
        link_workload: impl Fn(LinkRequest) -> Result<CommandSpec>,
        on_round_end: impl Fn(),
    ) -> Result<Speedups> {
        let link_candidate = |candidate: usize, layout_seed| {
            let build_index = candidate.saturating_sub(CONTROL);
            link_workload(LinkRequest { build_index, layout_seed, executable_index: candidate })
        };
        let reference = self.context.run_command(self.options, link_candidate(BASELINE, 0)?)?;
        let reference = reference.check_success().context("the baseline workload failed")?;
        let candidate_count = FIRST_CONFIGURATION + self.configuration_names.len();
        let mut rng = Pcg64::seed_from_u64(0);
        let comparison = PairedComparison::new(candidate_count, self.round_count);
        let rounds = comparison.run_batched(|order| {
            let commands = order.iter().map(|&candidate| link_candidate(candidate, rng.random()));
            let runs = self.run_round(commands.collect::<Result<_>>()?)?;
            self.check_outputs(order, &runs, &reference)?;
            on_round_end();
            Ok(runs.iter().map(|run| run.cpu_seconds).collect())
        })?;
        let compute_speedup = |candidate| rounds.compute_speedup(candidate, BASELINE);
        Ok(Speedups {
            control: compute_speedup(CONTROL),
            configurations: (FIRST_CONFIGURATION..candidate_count).map(compute_speedup).collect(),
        })
    }

    fn run_round(&self, commands: Vec<CommandSpec>) -> Result<Vec<RunResult>> {
        if !self.run_separately {
            return self.context.run_interleaved(self.options, commands);
        }
        commands
            .into_iter()
            .map(|command| self.context.run_command(self.options, command))
            .collect()
    }

    /// A mismatch in a baseline run is reported first: a nondeterministic workload explains all others.
    fn check_outputs(
        &self,
        order: &[usize],
        runs: &[RunResult],
        reference: &RunResult,
    ) -> Result<()> {
        let mismatches = order.iter().zip(runs).filter(|(_, run)| !run.has_same_output(reference));
        match mismatches.min_by_key(|(candidate, _)| **candidate) {
            None => Ok(()),
            Some((&(BASELINE | CONTROL), _)) => bail!(
                "the baseline's output differs from run to run; the workload must not print times \
                 or addresses"
            ),
            Some((candidate, run)) => bail!(
                "the output under `{}` differs from the baseline's (the run {})",
                self.configuration_names[candidate - FIRST_CONFIGURATION],
                run.status
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;
    use std::process::Command;
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::Duration;

    use abc_measure::MockExecutor;

    use super::*;

    const ROUND_COUNT: usize = 30;

    /// The mock's programs are named after their build index.
    fn get_build_index(command: &CommandSpec) -> usize {
        command.program().to_str().unwrap().parse().unwrap()
    }

    /// Returns the speed-ups of two configurations, and the layout seeds that were requested.
    fn run_experiment(
        executor: MockExecutor,
        run_separately: bool,
    ) -> Result<(Speedups, BTreeSet<u32>)> {
        let experiment = TimingExperiment {
            context: &ExecutionContext::mock(executor),
            options: RunOptions::new(Duration::from_secs(60)),
            round_count: ROUND_COUNT,
            run_separately,
            configuration_names: vec!["first".into(), "second".into()],
        };
        let layout_seeds = RefCell::new(BTreeSet::new());
        let link_workload = |request: LinkRequest| {
            layout_seeds.borrow_mut().insert(request.layout_seed);
            Ok(Command::new(request.build_index.to_string()).into())
        };
        let speedups = experiment.measure_speedups(link_workload, || {})?;
        Ok((speedups, layout_seeds.into_inner()))
    }

    #[test]
    fn recovers_the_true_speedups_under_noise() {
        for run_separately in [false, true] {
            let executor = MockExecutor::new(|command: &CommandSpec| {
                RunResult::from_seconds([1.0, 0.8, 1.25][get_build_index(command)])
            });
            let (speedups, layout_seeds) =
                run_experiment(executor.with_noise(0.02, 1), run_separately).unwrap();
            let ratios = [speedups.control, speedups.configurations[0], speedups.configurations[1]];
            for (ratio, expected) in ratios.iter().zip([1.0, 1.25, 0.8]) {
                assert!((ratio.estimate / expected - 1.0).abs() < 0.02, "{speedups:?}");
                assert!(ratio.low < ratio.estimate && ratio.estimate < ratio.high, "{speedups:?}");
            }
            // The reference run and every timed run have their own layout.
            assert_eq!(layout_seeds.len(), 1 + 4 * ROUND_COUNT);
        }
    }

    #[test]
    fn changed_output_names_its_configuration() {
        let executor = MockExecutor::new(|command: &CommandSpec| RunResult {
            stdout: vec![(get_build_index(command) == 2).into()],
            ..RunResult::from_seconds(1.0)
        });
        let error = run_experiment(executor, false).unwrap_err().to_string();
        assert!(error.contains("under `second`"), "{error}");
    }

    #[test]
    fn nondeterministic_output_is_not_blamed_on_a_configuration() {
        let run_count = AtomicU32::new(0);
        let executor = MockExecutor::new(move |_: &CommandSpec| RunResult {
            stdout: run_count.fetch_add(1, Ordering::Relaxed).to_le_bytes().into(),
            ..RunResult::from_seconds(1.0)
        });
        let error = run_experiment(executor, false).unwrap_err().to_string();
        assert!(error.contains("differs from run to run"), "{error}");
    }
}
