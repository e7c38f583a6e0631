//! A simulated program, which replaces the compiler and the workloads in tests. Its builds and runs
//! advance a simulated clock, and their costs have seeded noise around known values.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use abc_measure::{CodeFingerprint, Core, ExecutionContext, TimingNoise};
use abc_plan::{Action, Recipe};
use abc_search::{FailureKind, Strategy};
use abc_support::{Budget, Cancelled, Clock};
use anyhow::{Result, ensure};

use crate::config::Objective;
use crate::replay::rounds::{BuildResult, BuildTiming, RoundRunner, TimingMode, WorkloadGroup};
use crate::search::driver::{BatchCosts, VariantEvaluator};
use crate::search::function_search::{FunctionCosts, FunctionSearch, Proposal, create_optimizer};
use crate::search::recipe_space::RecipeSpace;
use crate::search::scheduler::SearchScheduler;

/// The search space of every simulated function. No two of these actions conflict.
const ACTIONS: &str = "clone,weights,unroll=2,skip=slp,lsr=off,tail-dup=10,skip=vectorize";
const SAMPLES_PER_RUN: f64 = 4000.0;
const CODE_SIZE: u32 = 400;
pub const BUILD_DURATION: Duration = Duration::from_millis(400);
pub const RUN_DURATION: Duration = Duration::from_millis(250);

pub fn parse_recipe(actions: &str) -> Recipe {
    actions.parse().unwrap()
}

/// Returns the search of a function that has `cost_fraction` of the reference's cost.
pub fn create_function_search(
    function_index: usize,
    cost_fraction: f64,
    seed: u64,
) -> FunctionSearch {
    let space = RecipeSpace::from_actions(&parse_recipe(ACTIONS), &[0.0; _], Recipe::default());
    FunctionSearch {
        function_index,
        reference_code: compute_fingerprint(&Recipe::default()),
        journal_key: format!("function{function_index}"),
        cost_fraction,
        optimizer: create_optimizer(space, Strategy::Guided, seed),
        inlinable_callees: Vec::new(),
    }
}

/// Every recipe gives different machine code.
pub fn compute_fingerprint(recipe: &Recipe) -> CodeFingerprint {
    let mut hasher = DefaultHasher::new();
    recipe.to_comma_separated().hash(&mut hasher);
    CodeFingerprint { size: CODE_SIZE, hash: hasher.finish() }
}

pub struct SimulatedFunction {
    pub cost_fraction: f64,
    /// The factor by which each named action multiplies the cost. Other actions have no effect.
    pub cost_factors: &'static [(&'static str, f64)],
}

impl SimulatedFunction {
    fn compute_cost(&self, recipe: &Recipe) -> f64 {
        let factors = self.cost_factors.iter().filter(|(name, _)| has_action(recipe, name));
        self.cost_fraction * factors.map(|(_, factor)| factor).product::<f64>()
    }
}

fn has_action(recipe: &[Action], name: &str) -> bool {
    recipe.iter().any(|action| action.name() == name)
}

/// A full build's cost relative to the baseline's, on the tuned workloads and on the holdout.
pub type SimulatedBuild = Result<(f64, f64), FailureKind>;

pub struct SimulatedProgram {
    pub functions: Vec<SimulatedFunction>,
    /// A variant with this action fails in this way.
    pub failing_action: Option<(&'static str, FailureKind)>,
    /// The elapsed time at which the user interrupts.
    pub interrupt_time: Option<Duration>,
    pub has_holdout: bool,
    pub context: ExecutionContext,
    pub budget: Budget,
    /// One core, so that the order of events is deterministic.
    pub cores: Vec<Core>,
    /// The mode, workloads and number of builds of every call of [`RoundRunner::run_round`].
    pub round_log: Mutex<Vec<(TimingMode, WorkloadGroup, usize)>>,
    noise: TimingNoise,
    seed: u64,
}

impl SimulatedProgram {
    /// `noise` is the relative standard deviation of each simulated cost.
    pub fn new(budget: Duration, noise: f64, seed: u64) -> SimulatedProgram {
        let context = ExecutionContext { clock: Clock::simulated(), ..ExecutionContext::default() };
        SimulatedProgram {
            functions: Vec::new(),
            failing_action: None,
            interrupt_time: None,
            has_holdout: false,
            budget: context.start_budget(budget),
            context,
            cores: Core::list_available(Some(1)).unwrap(),
            round_log: Mutex::default(),
            noise: TimingNoise::new(noise, seed),
            seed,
        }
    }

    pub fn create_scheduler(&self) -> SearchScheduler {
        let fractions = || self.functions.iter().map(|function| function.cost_fraction).enumerate();
        let searches = fractions().map(|(index, fraction)| {
            create_function_search(index, fraction, 100 * self.seed + index as u64)
        });
        SearchScheduler::new(Objective::Speed, searches.collect(), fractions().collect())
    }

    /// Returns the program's cost without noise. `recipes` has one recipe for each function.
    pub fn compute_true_cost(&self, recipes: &[Recipe]) -> f64 {
        self.functions
            .iter()
            .zip(recipes)
            .map(|(function, recipe)| function.compute_cost(recipe))
            .sum()
    }

    /// Advances the clock, and is cancelled in the same cases as a real command.
    fn run_command(&self, duration: Duration) -> Result<()> {
        let remaining = self.budget.remaining();
        self.context.clock.sleep(duration.min(remaining));
        if self.interrupt_time.is_some_and(|time| self.budget.elapsed() >= time) {
            self.context.cancellation.cancel();
        }
        self.context.cancellation.check()?;
        ensure!(duration <= remaining, Cancelled::BudgetExhausted);
        Ok(())
    }

    fn find_failure(&self, proposal: &Proposal) -> Option<FailureKind> {
        let (name, failure) = self.failing_action?;
        has_action(&proposal.recipe, name).then_some(failure)
    }

    fn profile_variant(&self, proposals: &[Proposal]) -> FunctionCosts {
        let mut recipes = vec![Recipe::default(); self.functions.len()];
        for proposal in proposals {
            recipes[proposal.function_index] = proposal.recipe.clone();
        }
        let costs = (self.functions.iter().zip(&recipes))
            .map(|(function, recipe)| self.noise.perturb(function.compute_cost(recipe)));
        FunctionCosts { costs: costs.collect(), sample_count: SAMPLES_PER_RUN }
    }
}

impl VariantEvaluator for SimulatedProgram {
    type Variant = Vec<Proposal>;

    fn build_variant(&self, proposals: &mut Vec<Proposal>) -> Result<Option<Vec<Proposal>>> {
        self.run_command(BUILD_DURATION)?;
        let fails_to_build =
            |proposal: &Proposal| self.find_failure(proposal) == Some(FailureKind::BuildFailed);
        if proposals.iter().any(fails_to_build) {
            proposals.retain(fails_to_build);
            return Ok(None);
        }
        for proposal in proposals.iter_mut() {
            proposal.code = compute_fingerprint(&proposal.recipe);
        }
        Ok(Some(proposals.clone()))
    }

    fn run_round(&self, variants: &[&Vec<Proposal>], _: Core, _: usize) -> Result<BatchCosts> {
        self.run_command(RUN_DURATION * (1 + variants.len() as u32))?;
        let run_variant = |proposals: &&Vec<Proposal>| {
            let failure = proposals.iter().find_map(|proposal| self.find_failure(proposal));
            failure.map_or_else(|| Ok(self.profile_variant(proposals)), Err)
        };
        Ok(BatchCosts {
            reference: self.profile_variant(&[]),
            variants: variants.iter().map(run_variant).collect(),
        })
    }

    fn estimate_run_duration(&self) -> Duration {
        RUN_DURATION
    }

    fn is_exclusive(&self) -> bool {
        false
    }

    fn is_noisy(&self) -> bool {
        true
    }
}

impl RoundRunner for SimulatedProgram {
    type Build = SimulatedBuild;

    fn get_usable_cores(&self, _: TimingMode) -> &[Core] {
        &self.cores
    }

    fn max_round_count(&self) -> usize {
        usize::MAX
    }

    fn has_holdout(&self) -> bool {
        self.has_holdout
    }

    fn run_round(
        &self,
        builds: &[&SimulatedBuild],
        order: &[usize],
        workloads: WorkloadGroup,
        mode: TimingMode,
        _: Core,
    ) -> Result<Vec<BuildResult>> {
        self.run_command(RUN_DURATION * builds.len() as u32)?;
        self.round_log.lock().unwrap().push((mode, workloads, builds.len()));
        let run_build = |&index: &usize| {
            let (tuned_cost, holdout_cost) = (*builds[index])?;
            let cost = if workloads == WorkloadGroup::Tuned { tuned_cost } else { holdout_cost };
            Ok(BuildTiming { cost: self.noise.perturb(cost), profiles: Vec::new() })
        };
        Ok(order.iter().map(run_build).collect())
    }
}
