//! Scores a recipe by its function's profiled time, in the same way as the trainer's trials.

use std::collections::HashMap;

use abc_corpus::ProgramBuilder;
use abc_driver::detect_cpu_name;
use abc_measure::{Core, ExecutionContext, map_on_cores};
use abc_plan::Recipe;
use anyhow::{Context, Result};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::scorer::{EnvironmentFunction, RecipeScore, RecipeScorer};
use crate::collector::TrialCollector;

struct TimeScorer {
    collectors: Vec<TrialCollector>,
    /// For each function, the index of its collector, and its index in that collector's record.
    function_locations: Vec<(usize, usize)>,
    /// Each recipe is timed only once, so that replaying an episode gives the same rewards.
    cached_reductions: HashMap<(usize, Recipe), Result<f64, String>>,
    rng: Pcg64,
}

pub fn create_scorer(
    builders: Vec<ProgramBuilder>,
    context: &ExecutionContext,
    cores: &[Core],
) -> Result<(Vec<EnvironmentFunction>, Box<dyn RecipeScorer>)> {
    let cpu_name = detect_cpu_name(context)?;
    let collectors = map_on_cores(cores, builders, |builder, core| {
        let name = builder.program.name.clone();
        TrialCollector::new(builder, &[], &cpu_name, context, core)
            .with_context(|| format!("cannot time {name}"))
    })?;
    let (mut functions, mut function_locations) = (Vec::new(), Vec::new());
    for (collector_index, TrialCollector { program, .. }) in collectors.iter().enumerate() {
        for index in program.find_hot_functions() {
            let function = &program.record.functions[index];
            functions.push(EnvironmentFunction {
                entry: program.create_plan_entry(index, &Recipe::default()),
                source: program.source_path(index),
                baseline_bytes: function.code_bytes,
                features: function.features.clone(),
            });
            function_locations.push((collector_index, index));
        }
    }
    let (cached_reductions, rng) = (HashMap::new(), Pcg64::seed_from_u64(0));
    Ok((functions, Box::new(TimeScorer { collectors, function_locations, cached_reductions, rng })))
}

impl RecipeScorer for TimeScorer {
    fn score_recipe(
        &mut self,
        function_index: usize,
        recipe: &Recipe,
    ) -> Result<Result<RecipeScore, String>> {
        if recipe.is_empty() {
            return Ok(Ok(RecipeScore::default()));
        }
        let key = (function_index, recipe.clone());
        if !self.cached_reductions.contains_key(&key) {
            let (collector_index, index) = self.function_locations[function_index];
            // Measuring on the current core keeps parallel environments on the separate cores that
            // the OS scheduler gave them.
            let core = Core::get_current()?;
            let reduction = self.collectors[collector_index].measure_recipe(
                index,
                recipe,
                core,
                &mut self.rng,
            )?;
            self.cached_reductions.insert(key.clone(), reduction);
        }
        let reduction = self.cached_reductions[&key].clone();
        Ok(reduction.map(|reduction| RecipeScore { reduction, bytes: None }))
    }
}
