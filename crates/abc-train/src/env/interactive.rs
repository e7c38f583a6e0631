//! A step-by-step environment for external reinforcement learning libraries.
//!
//! It has the trainer's features, actions, legality checks and measurements. Unlike the trainer, it
//! measures after every action, and rewards the action with the change in the recipe's reduction.
//! Each measurement is a separate compile, so actions need not be chosen in pipeline stage order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abc_corpus::{ExtraFlags, Program, ProgramBuilder};
use abc_measure::{Core, ExecutionContext};
use abc_plan::{Action, ActionSet, Feature, Plan, PlanEntry, Recipe};
use abc_policy::{Episode, FeatureScaler, PolicyObjective};
use abc_support::files;
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::scorer::{EnvironmentFunction, RecipeScore, RecipeScorer};
use super::{size_scorer, time_scorer};
use crate::policy_config::{PolicyConfig, Preset};

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum RewardObjective {
    Size,
    Time,
}

#[derive(Default)]
pub struct StepResult {
    pub reward: f64,
    pub is_terminal: bool,
    /// Why the action was not applied, if it was not.
    pub rejection_reason: Option<String>,
}

pub struct Environment {
    pub functions: Vec<EnvironmentFunction>,
    /// Action index 0 ends the episode, and index `n` applies `actions[n - 1]`.
    pub actions: Vec<Action>,
    /// The current episode's function, its recipe so far, and that recipe's score.
    pub function_index: usize,
    pub recipe: Recipe,
    pub score: RecipeScore,
    scorer: Box<dyn RecipeScorer>,
    /// By function index, the highest reduction over all episodes, and its recipe.
    best_recipes: BTreeMap<usize, (f64, Recipe)>,
    temporary_directory: TempDir,
    owner_process_id: u32,
}

impl Drop for Environment {
    /// A forked child must not delete the files that its parent still uses.
    fn drop(&mut self) {
        self.temporary_directory.disable_cleanup(self.owner_process_id != std::process::id());
    }
}

impl Environment {
    /// Each of `paths` is a source file, or a directory with a `program.toml`.
    pub fn open(
        paths: &[PathBuf],
        objective: RewardObjective,
        flags: &[String],
        context: &ExecutionContext,
    ) -> Result<Environment> {
        ensure!(
            !paths.is_empty(),
            "`programs` is empty; pass a source file, or a directory with a program.toml"
        );
        let extra_flags = build_extra_flags(objective, flags)?;
        let temporary_directory = TempDir::new()?;
        let mut builders = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let builder = open_builder(path, temporary_directory.path().join(index.to_string()))?;
            builders.push(ProgramBuilder { extra_flags: extra_flags.clone(), ..builder });
        }
        let cores = Core::list_available(None)?;
        let (functions, scorer) = match objective {
            RewardObjective::Size => size_scorer::create_scorer(builders, context, &cores)?,
            RewardObjective::Time => time_scorer::create_scorer(builders, context, &cores)?,
        };
        ensure!(!functions.is_empty(), "these programs have no function that abc can optimise");
        Ok(Environment::new(functions, list_actions(objective), scorer, temporary_directory))
    }

    fn new(
        functions: Vec<EnvironmentFunction>,
        actions: Vec<Action>,
        scorer: Box<dyn RecipeScorer>,
        temporary_directory: TempDir,
    ) -> Environment {
        Environment {
            functions,
            actions,
            function_index: 0,
            recipe: Recipe::default(),
            score: RecipeScore::default(),
            scorer,
            best_recipes: BTreeMap::new(),
            temporary_directory,
            owner_process_id: std::process::id(),
        }
    }

    /// Returns the index of the first function with the symbol `name`.
    pub fn find_function(&self, name: &str) -> Result<usize> {
        let index = self.functions.iter().position(|function| function.entry.name == name);
        index.with_context(|| format!("`{name}` is not among the environment's functions"))
    }

    /// Starts a new episode.
    pub fn reset(&mut self, function_index: usize) -> Result<()> {
        let count = self.functions.len();
        let function = self.functions.get(function_index).with_context(|| {
            format!("there is no function {function_index}: the index must be below {count}")
        })?;
        let score = self.scorer.score_recipe(function_index, &Recipe::default())?;
        self.score = score
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("cannot measure the baseline of {}", function.entry.name))?;
        (self.function_index, self.recipe) = (function_index, Recipe::default());
        Ok(())
    }

    pub fn step(&mut self, action_index: usize) -> Result<StepResult> {
        if action_index == 0 {
            return Ok(StepResult { is_terminal: true, ..StepResult::default() });
        }
        let max_index = self.actions.len();
        let &action = self.actions.get(action_index - 1).with_context(|| {
            format!("there is no action {action_index}: the index must be at most {max_index}")
        })?;
        let refuse =
            |reason| Ok(StepResult { rejection_reason: Some(reason), ..StepResult::default() });
        if !self.is_action_allowed(action) {
            return refuse(format!("{action} is not applicable to this function and recipe"));
        }
        let recipe: Recipe = self.recipe.iter().copied().chain([action]).collect();
        let score = match self.scorer.score_recipe(self.function_index, &recipe)? {
            Ok(score) => score,
            Err(reason) => return refuse(reason),
        };
        let best_recipe = self.best_recipes.get(&self.function_index);
        if score.reduction > best_recipe.map_or(0.0, |(reduction, _)| *reduction) {
            self.best_recipes.insert(self.function_index, (score.reduction, recipe.clone()));
        }
        let reward = score.reduction - self.score.reduction;
        (self.recipe, self.score) = (recipe, score);
        Ok(StepResult { reward, ..StepResult::default() })
    }

    fn is_action_allowed(&self, action: Action) -> bool {
        let episode = Episode {
            features: &self.functions[self.function_index].features,
            stage: action.stage(),
            recipe: self.recipe.clone(),
            disabled: ActionSet::default(),
        };
        self.recipe.len() < Recipe::MAX_LENGTH && episode.allows(action)
    }

    /// For each action index, whether it is allowed in the current state.
    pub fn action_mask(&self) -> Vec<bool> {
        let is_allowed = self.actions.iter().map(|&action| self.is_action_allowed(action));
        [true].into_iter().chain(is_allowed).collect()
    }

    /// `ln(1 + x)` of each feature of the baseline compile, then 1 or 0 for whether the recipe
    /// contains each action.
    pub fn observation(&self) -> Vec<f32> {
        let features = &self.functions[self.function_index].features;
        let values = Feature::list_learned().map(|it| FeatureScaler::log_transform(features[it]));
        let indicators = self.actions.iter().map(|action| f32::from(self.recipe.contains(action)));
        values.chain(indicators).collect()
    }

    pub fn observation_upper_bounds(&self) -> Vec<f32> {
        let values = Feature::list_learned().map(|_| FeatureScaler::log_transform(u32::MAX));
        values.chain(self.actions.iter().map(|_| 1.0)).collect()
    }

    /// A plan with each function's best recipe so far. All other functions get the empty recipe.
    pub fn build_best_plan(&self) -> Result<Plan> {
        let function_indices: Vec<_> = self.best_recipes.keys().copied().collect();
        let plan = self.build_plan(&function_indices);
        Ok(self.build_plan(&self.scorer.confirm_improvements(function_indices, &plan)?))
    }

    fn build_plan(&self, function_indices: &[usize]) -> Plan {
        // The map removes duplicates, because several programs can contain one inline function.
        let mut entries = BTreeMap::new();
        for index in function_indices {
            let (entry, recipe) =
                (&self.functions[*index].entry, self.best_recipes[index].1.clone());
            entries.insert((&entry.name, &entry.file), PlanEntry { recipe, ..entry.clone() });
        }
        Plan::new(Some(Recipe::default()), entries.into_values().collect())
    }
}

fn build_extra_flags(objective: RewardObjective, flags: &[String]) -> Result<ExtraFlags> {
    let is_for_size = objective == RewardObjective::Size;
    let default_level = is_for_size.then(|| "-Oz".to_owned());
    // Under LTO, the objects would contain no machine code to measure.
    let user_flags = flags.iter().filter(|flag| !flag.starts_with("-flto")).cloned();
    let extra_flags = ExtraFlags(default_level.into_iter().chain(user_flags).collect());
    ensure!(
        extra_flags.optimize_for_size() == is_for_size,
        "the flags `{}` do not match the objective: use -Os or -Oz for size, and -O2 or -O3 for time",
        flags.join(" ")
    );
    Ok(extra_flags)
}

/// `build_directory` is used only for a single source file. A corpus program is built in the cache.
fn open_builder(path: &Path, build_directory: PathBuf) -> Result<ProgramBuilder> {
    if !path.is_dir() {
        return ProgramBuilder::from_source_file(path, build_directory);
    }
    let program = Program::load(path.canonicalize()?)?;
    ProgramBuilder::open(&program, &files::get_default_cache_directory()?)
}

/// The actions of the standard preset, then those of the 2018 preset.
fn list_actions(objective: RewardObjective) -> Vec<Action> {
    let objective = match objective {
        RewardObjective::Size => PolicyObjective::Size,
        RewardObjective::Time => PolicyObjective::Speed,
    };
    let list = |preset| PolicyConfig { objective: objective.clone(), preset }.list_actions();
    [Preset::Standard, Preset::Legacy2018].map(list).concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_data;

    const ACTIONS: [&str; 3] = ["pass=sink", "pass=gvn", "pass=thread"];

    /// The first action reduces the cost by 1/2, the second raises it by 1/4, and the third fails.
    struct AdditiveScorer;

    impl RecipeScorer for AdditiveScorer {
        fn score_recipe(
            &mut self,
            _: usize,
            recipe: &Recipe,
        ) -> Result<Result<RecipeScore, String>> {
            let effects = recipe.iter().map(|action| match action.name() {
                "pass=sink" => Ok(0.5),
                "pass=gvn" => Ok(-0.25),
                _ => Err("the compile failed".to_owned()),
            });
            let reduction: Result<f64, String> = effects.sum();
            Ok(reduction.map(|reduction| RecipeScore { reduction, bytes: None }))
        }
    }

    fn create_environment() -> Environment {
        let function = EnvironmentFunction {
            entry: PlanEntry {
                name: "f".into(),
                file: None,
                structural_hash: None,
                recipe: Recipe::default(),
            },
            source: "f.c".into(),
            baseline_bytes: 100,
            features: test_data::create_features(true),
        };
        let actions = ACTIONS.map(|name| name.parse().unwrap()).into();
        Environment::new(vec![function], actions, Box::new(AdditiveScorer), TempDir::new().unwrap())
    }

    #[test]
    fn rewards_are_increments_and_the_plan_keeps_the_best_prefix() {
        let mut environment = create_environment();
        let steps = [1, 2, 0].map(|action_index| environment.step(action_index).unwrap());
        let steps = steps.map(|step| (step.reward, step.is_terminal));
        assert_eq!(steps, [(0.5, false), (-0.25, false), (0.0, true)]);
        let plan = environment.build_best_plan().unwrap().to_toml().unwrap();
        assert!(plan.contains("pass=sink") && !plan.contains("pass=gvn"), "{plan}");
    }

    #[test]
    fn failed_action_leaves_the_state_unchanged() {
        let mut environment = create_environment();
        let observation = environment.observation();
        let step = environment.step(3).unwrap();
        assert_eq!(
            (step.reward, step.rejection_reason.as_deref()),
            (0.0, Some("the compile failed"))
        );
        assert_eq!(environment.observation(), observation);
    }

    #[test]
    fn indices_out_of_range_are_errors() {
        let mut environment = create_environment();
        assert!(environment.step(ACTIONS.len() + 1).is_err());
        assert!(environment.reset(1).is_err());
    }
}
