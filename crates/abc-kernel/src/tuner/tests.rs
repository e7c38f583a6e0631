//! Tests of the search on simulated timings, with a known best configuration.

use abc_array::{Array, Tolerance};
use abc_device::{KernelProgram, LaunchConfig};
use abc_search::{FailureKind, TrialError, TrialResult};

use super::*;
use crate::configuration::{Configuration, ParameterSpace, ParameterValue};
use crate::worker::guard::GuardPattern;
use crate::worker::pool::AbortCondition;

pub(crate) fn create_device_info() -> DeviceInfo {
    DeviceInfo {
        api: Api::Cuda,
        index: 0,
        name: "simulated".to_owned(),
        driver: "1.0".to_owned(),
        is_gpu: true,
        compute_units: 8,
        memory_bytes: 1 << 30,
        local_memory_bytes: 48 << 10,
        max_block_size: 1024,
    }
}

/// Has one parameter, `SIZE`, from 1 to a maximum. A variant's thread count is its `SIZE`.
struct SizeProblem(ParameterSpace);

impl SizeProblem {
    fn new(max_size: i64) -> SizeProblem {
        let values = (1..=max_size).map(ParameterValue::Integer).collect();
        SizeProblem(ParameterSpace::new([("SIZE".to_owned(), values)]).unwrap())
    }
}

impl TuningProblem for SizeProblem {
    fn parameters(&self) -> &ParameterSpace {
        &self.0
    }

    fn meets_constraints(&self, _: &Configuration) -> bool {
        true
    }

    fn build_variant(&self, configuration: &Configuration) -> Result<KernelVariant> {
        let program = KernelProgram {
            language: Api::OpenCl,
            source: configuration.to_c_defines(),
            kernel_name: "simulated".to_owned(),
            options: Vec::new(),
        };
        let launch =
            LaunchConfig::from_threads(&[configuration.0["SIZE"].to_string().parse()?], None);
        Ok(KernelVariant { program, launch, argument_list_index: 0, overhead_seconds: 0.0 })
    }
}

/// Two workers. Checking a batch takes one simulated second, and timing takes no time.
struct SimulatedExecutor {
    clock: Clock,
    /// The kernel's time, from its size and the number of batches checked so far.
    get_seconds: fn(usize, usize) -> f64,
    is_correct: fn(usize, GuardPattern) -> bool,
    /// Cancelled during the third batch, like Ctrl-C.
    interruption: CancellationToken,
    batch_count: usize,
    abort_condition: AbortCondition,
}

impl SimulatedExecutor {
    /// The fastest size is 5, which takes 1 ms. The baseline takes 5 ms.
    fn new(tuner: &KernelTuner) -> SimulatedExecutor {
        SimulatedExecutor {
            clock: tuner.clock,
            get_seconds: |size, _| (1 + size.abs_diff(5)) as f64 * 1e-3,
            is_correct: |_, _| true,
            interruption: CancellationToken::new(),
            batch_count: 0,
            abort_condition: AbortCondition::default(),
        }
    }
}

impl VariantExecutor for SimulatedExecutor {
    fn worker_count(&self) -> usize {
        2
    }

    fn set_abort_condition(&mut self, condition: AbortCondition) {
        self.abort_condition = condition;
    }

    fn check_variants(
        &mut self,
        variants: &[KernelVariant],
        pattern: GuardPattern,
    ) -> Result<Vec<TrialResult>> {
        self.clock.sleep(Duration::from_secs(1));
        self.batch_count += 1;
        if self.batch_count == 3 {
            self.interruption.cancel();
        }
        self.abort_condition.check()?;
        let error =
            TrialError { kind: FailureKind::WrongOutput, message: "wrong output".to_owned() };
        let is_correct =
            |variant: &KernelVariant| (self.is_correct)(variant.launch.threads[0], pattern);
        Ok(variants
            .iter()
            .map(|variant| is_correct(variant).then_some(0.0).ok_or(error.clone()))
            .collect())
    }

    fn time_variant(&mut self, _: usize, variant: &KernelVariant, _: f64) -> Result<TrialResult> {
        Ok(Ok((self.get_seconds)(variant.launch.threads[0], self.batch_count)))
    }
}

fn create_tuner(budget_seconds: u64) -> KernelTuner {
    KernelTuner {
        device: create_device_info(),
        budget: Duration::from_secs(budget_seconds),
        timeout: Duration::from_secs(10),
        strategy: Strategy::Random,
        seed: 0,
        jobs: 2,
        clock: Clock::simulated(),
        cancellation: CancellationToken::new(),
    }
}

fn run_simulation(
    tuner: &KernelTuner,
    max_size: i64,
    mut executor: SimulatedExecutor,
) -> Result<KernelSummary> {
    tuner.run_search(
        &SizeProblem::new(max_size),
        &mut executor,
        Sha256::new(),
        &Journal::in_memory()?,
    )
}

#[test]
fn the_fastest_configuration_is_selected_and_compared_with_the_baseline() {
    let tuner = create_tuner(100);
    let summary = run_simulation(&tuner, 10, SimulatedExecutor::new(&tuner)).unwrap();
    assert_eq!((summary.trials.len(), summary.configuration_count), (10, Some(10)));
    assert_eq!((&summary.threads[..], summary.time), (&[5][..], 1e-3));
    assert!((summary.speed_up.unwrap().estimate - 5.0).abs() < 1e-9);
    assert!(summary.format_headline().ends_with("over the baseline"));
}

#[test]
fn trial_times_are_corrected_for_drift() {
    let tuner = create_tuner(100);
    let executor = SimulatedExecutor {
        get_seconds: |size, batch_count| (size * batch_count) as f64,
        ..SimulatedExecutor::new(&tuner)
    };
    for trial in run_simulation(&tuner, 10, executor).unwrap().trials {
        assert_eq!(trial.parameters.to_string(), format!("SIZE={}", trial.time.unwrap()));
    }
}

#[test]
fn a_speedup_that_validation_does_not_confirm_is_reported_as_not_significant() {
    let tuner = create_tuner(100);
    let executor = SimulatedExecutor {
        get_seconds: |size, batch_count| if size == 2 && batch_count == 1 { 0.5 } else { 1.0 },
        ..SimulatedExecutor::new(&tuner)
    };
    let summary = run_simulation(&tuner, 2, executor).unwrap();
    assert_eq!((summary.time, summary.baseline_time), (1.0, Some(1.0)));
    assert!(summary.format_headline().ends_with("not significant"));
}

#[test]
fn a_finalist_that_fails_validation_is_replaced_by_the_next_fastest() {
    let tuner = create_tuner(100);
    let executor = SimulatedExecutor {
        is_correct: |size, pattern| size != 5 || pattern == GuardPattern::Plain,
        ..SimulatedExecutor::new(&tuner)
    };
    let summary = run_simulation(&tuner, 5, executor).unwrap();
    assert_eq!(summary.threads, [4]);
    assert_eq!(summary.trials.iter().filter(|trial| trial.failure.is_some()).count(), 1);
}

#[test]
fn exploration_leaves_a_tenth_of_the_budget_for_validation() {
    let tuner = create_tuner(100);
    let summary = run_simulation(&tuner, 1000, SimulatedExecutor::new(&tuner)).unwrap();
    assert_eq!(summary.trials.last().unwrap().end_seconds, 89.0);
    assert!(summary.elapsed_seconds <= 100.0, "{}", summary.elapsed_seconds);
}

#[test]
fn a_zero_budget_is_exceeded_until_one_configuration_passes() {
    let tuner = create_tuner(0);
    let executor =
        SimulatedExecutor { is_correct: |size, _| size == 7, ..SimulatedExecutor::new(&tuner) };
    let summary = run_simulation(&tuner, 10, executor).unwrap();
    assert_eq!((summary.threads, summary.baseline_time), (vec![7], None));
}

#[test]
fn the_search_aborts_if_the_first_forty_configurations_fail() {
    let tuner = create_tuner(1000);
    let executor = SimulatedExecutor { is_correct: |_, _| false, ..SimulatedExecutor::new(&tuner) };
    let message = run_simulation(&tuner, 1000, executor).err().unwrap().to_string();
    assert!(
        message.starts_with("all 40 evaluated configurations failed. With SIZE=1"),
        "{message}"
    );
}

#[test]
fn an_interrupted_search_returns_its_best_and_resumes() {
    let (problem, journal) = (SizeProblem::new(10), Journal::in_memory().unwrap());
    let tuner = create_tuner(100);
    let mut executor = SimulatedExecutor {
        interruption: tuner.cancellation.clone(),
        ..SimulatedExecutor::new(&tuner)
    };
    let summary = tuner.run_search(&problem, &mut executor, Sha256::new(), &journal).unwrap();
    assert_eq!(summary.trials.len(), 4);

    let tuner = create_tuner(100);
    let mut executor = SimulatedExecutor::new(&tuner);
    let summary = tuner.run_search(&problem, &mut executor, Sha256::new(), &journal).unwrap();
    assert_eq!((summary.resumed_trial_count, summary.trials.len()), (4, 10));
    assert_eq!(summary.threads, [5]);
}

/// If this key changes, users' journals are no longer resumed.
#[test]
fn the_journal_key_is_stable() {
    let (tuner, problem) = (create_tuner(0), SizeProblem::new(1));
    let variant = problem.build_variant(&problem.0.get_default_configuration()).unwrap();
    let array = Array::from_slice(&[1.5f32]);
    let workload = KernelWorkload {
        argument_lists: vec![vec![
            KernelArgument::Scalar(Array::from_slice(&[7i32])),
            KernelArgument::Input(array.clone()),
            KernelArgument::Output {
                name: "out".to_owned(),
                initial: array.clone(),
                expected: None,
            },
            KernelArgument::Local,
            KernelArgument::Scratch(array),
        ]],
        reference: Some(variant.clone()),
        tolerance: Tolerance::default(),
        include_directory: "/kernels".into(),
    };
    let hasher = Sha256::new().chain_update(encode_message(&(&tuner.device, &workload)));
    assert_eq!(
        tuner.finish_journal_key(hasher, &variant),
        "8e66c95518d88e56787bce72fe4e0a57b02a92f72cc16d88d5e5e07d4bc68d6d"
    );
}
