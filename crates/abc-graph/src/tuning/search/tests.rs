//! The search on simulated timings, for which the best schedules are known.

use abc_measure::TimingNoise;
use abc_support::Clock;

use super::*;
use crate::kernels::KernelProgram;
use crate::test_support::{add_dense_layer, build_graph, create_avx2_target};
use crate::{Graph, ImportOptions};

const BUILD_DURATION: Duration = Duration::from_secs(1);
/// The first two classes account for more than `HOT_TIME_FRACTION`.
const CLASS_TIMES: [f64; 3] = [0.3, 0.69, 0.01];

struct SimulatedTimer<'a> {
    clock: Clock,
    noise: TimingNoise,
    /// A schedule's relative cost during the search. `None` stands for wrong outputs.
    get_cost: &'a dyn Fn(&Schedule) -> Option<f64>,
    /// The relative cost of the tuned model in the validation.
    validation_cost: f64,
}

impl ScheduleTimer for SimulatedTimer<'_> {
    fn measure_relative_costs(
        &mut self,
        changes: &[(usize, Schedule)],
    ) -> Result<Option<Vec<f64>>> {
        self.clock.sleep(BUILD_DURATION);
        Ok(changes
            .iter()
            .map(|(_, schedule)| Some(self.noise.perturb((self.get_cost)(schedule)?)))
            .collect())
    }

    fn run_validation(self, _: &[Schedule], _: Duration) -> Result<Rounds<f64>> {
        let run_round = |_| vec![self.noise.perturb(1.0), self.noise.perturb(self.validation_cost)];
        Ok(Rounds((0..8).map(run_round).collect()))
    }
}

fn create_search(classes: &[KernelClass], budget_seconds: u64) -> ScheduleSearch<'_> {
    ScheduleSearch {
        classes,
        class_times: CLASS_TIMES.into(),
        cpu: "znver3",
        thread_count: 1,
        seed: u64::MAX,
        budget: Budget::start(Clock::simulated(), Duration::from_secs(budget_seconds)),
        cancellation: CancellationToken::new(),
    }
}

fn run_search(
    search: &ScheduleSearch,
    journal: &Journal,
    get_cost: &dyn Fn(&Schedule) -> Option<f64>,
    validation_cost: f64,
) -> (GraphPlan, GraphTuningSummary) {
    let (clock, noise) = (search.budget.clock(), TimingNoise::new(0.002, 0));
    search.run(SimulatedTimer { clock, noise, get_cost, validation_cost }, journal).unwrap()
}

/// Three dense layers of different sizes, whose default schedules all fuse the epilogue.
fn create_classes() -> Vec<KernelClass> {
    let graph = build_graph(&[16, 32], |x| [48, 64, 16].into_iter().fold(x, add_dense_layer));
    KernelProgram::new(&graph, &create_avx2_target()).classes
}

fn prefer_unfused(schedule: &Schedule) -> Option<f64> {
    Some(if schedule.fuse { 1.05 } else { 0.7 })
}

#[test]
fn faster_schedules_of_the_hot_classes_are_found_within_the_budget() {
    let classes = create_classes();
    let search = create_search(&classes, 15);
    let (plan, summary) = run_search(&search, &Journal::in_memory().unwrap(), &prefer_unfused, 0.7);
    assert!(plan.kernels.keys().eq([&classes[0].label, &classes[1].label]), "{plan:?}");
    assert!(plan.kernels.values().all(|schedule| !schedule.fuse), "{plan:?}");
    assert_eq!(summary.tuned_kernels[0].label, classes[1].label);
    assert!(search.budget.elapsed() <= search.budget.total);
    assert_eq!(plan.resolve_schedules(&classes, "znver3").unwrap()[2], classes[2].default_schedule);
}

#[test]
fn plan_is_empty_if_the_validation_shows_no_speedup() {
    let classes = create_classes();
    let (plan, _) = run_search(
        &create_search(&classes, 15),
        &Journal::in_memory().unwrap(),
        &prefer_unfused,
        1.02,
    );
    assert!(plan.kernels.is_empty(), "{plan:?}");
}

#[test]
fn finalist_is_dropped_if_its_improvement_does_not_repeat() {
    let classes = create_classes();
    let journal = Journal::in_memory().unwrap();
    run_search(&create_search(&classes, 15), &journal, &prefer_unfused, 0.7);
    let (plan, _) = run_search(&create_search(&classes, 0), &journal, &|_| Some(1.0), 0.7);
    assert!(plan.kernels.is_empty(), "{plan:?}");
}

#[test]
fn schedules_that_change_the_outputs_are_rejected() {
    let classes = create_classes();
    let get_cost = |schedule: &Schedule| schedule.fuse.then_some(0.9);
    let (plan, summary) =
        run_search(&create_search(&classes, 15), &Journal::in_memory().unwrap(), &get_cost, 0.9);
    assert!(summary.rejected_trial_count >= 2);
    assert!(
        plan.kernels.len() == 2 && plan.kernels.values().all(|schedule| schedule.fuse),
        "{plan:?}"
    );
}

#[test]
fn new_search_runs_one_round_without_a_budget_and_a_resumed_one_runs_none() {
    let classes = create_classes();
    let journal = Journal::in_memory().unwrap();
    let count_trials = || {
        let (_, summary) = run_search(&create_search(&classes, 0), &journal, &prefer_unfused, 1.0);
        (summary.trial_count, summary.resumed_trial_count)
    };
    assert_eq!([count_trials(), count_trials()], [(2, 0), (2, 2)]);
}

#[test]
fn resumed_trials_include_classes_that_are_no_longer_hot() {
    let classes = create_classes();
    let journal = Journal::in_memory().unwrap();
    run_search(&create_search(&classes, 0), &journal, &prefer_unfused, 1.0);
    let search = ScheduleSearch { class_times: vec![0.0, 1.0, 0.0], ..create_search(&classes, 0) };
    let (_, summary) = run_search(&search, &journal, &prefer_unfused, 1.0);
    assert_eq!((summary.tuned_kernels.len(), summary.resumed_trial_count), (1, 2));
}

#[test]
fn cancellation_ends_the_exploration_and_keeps_the_best_schedules() {
    let classes = create_classes();
    let search = create_search(&classes, 1000);
    let get_cost = |_: &Schedule| {
        search.cancellation.cancel();
        Some(0.8)
    };
    let (plan, summary) = run_search(&search, &Journal::in_memory().unwrap(), &get_cost, 0.8);
    assert_eq!((summary.trial_count, plan.kernels.len()), (2, 2));
}

#[test]
fn journal_key_matches_existing_journals() {
    let graph_def = include_bytes!("../../../../../examples/graphs/tiny.pbtxt");
    let graph = Graph::import(graph_def.into(), &ImportOptions::default()).unwrap();
    let classes = KernelProgram::new(&graph, &create_avx2_target()).classes;
    // From a journal that commit 1b7f769 wrote.
    let expected = "znver3 1 9a5bb41962c0162401a3571a8575736182c63af946b23fc5c4fb5d8ee21cf7a8";
    assert_eq!(create_search(&classes, 0).compute_journal_key(), expected);
}
