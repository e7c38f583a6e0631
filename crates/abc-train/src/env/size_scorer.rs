//! Scores a recipe by its function's code size. A worker process compiles only that function,
//! which is much faster than compiling its file.

use std::path::PathBuf;
use std::time::Duration;

use abc_corpus::{BaselineCompilation, ProgramBuilder};
use abc_driver::compile_worker::CompileWorkerClient;
use abc_driver::{Language, detect_cpu_name};
use abc_measure::function_table::read_function_code;
use abc_measure::{Core, ExecutionContext, RunOptions, map_on_cores};
use abc_plan::env_vars::ReplayMode;
use abc_plan::{Feature, Plan, Recipe, WorkerQuery, WorkerRequest, env_vars};
use anyhow::{Result, ensure};

use super::scorer::{EnvironmentFunction, RecipeScore, RecipeScorer};

const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);

struct SizeScorer {
    context: ExecutionContext,
    compile_worker: CompileWorkerClient,
    builders: Vec<ProgramBuilder>,
    functions: Vec<SizedFunction>,
}

struct SizedFunction {
    /// The index of its program, and of its source file in that program.
    source_location: (usize, usize),
    report_directory: PathBuf,
    symbol: String,
    /// Its baseline size in a compile of the whole file.
    whole_file_bytes: u32,
    /// Its baseline size when it is compiled alone, once that has been measured.
    isolated_bytes: Option<u32>,
}

pub fn create_scorer(
    builders: Vec<ProgramBuilder>,
    context: &ExecutionContext,
    cores: &[Core],
) -> Result<(Vec<EnvironmentFunction>, Box<dyn RecipeScorer>)> {
    let cpu_name = detect_cpu_name(context)?;
    let baselines = map_on_cores(cores, &builders, |builder, _| {
        ensure!(
            builder.link_language() != Language::Fortran,
            "{} contains Fortran, and flang has no -Os or -Oz; use the time objective",
            builder.program.name
        );
        let options = RunOptions::new(COMPILE_TIMEOUT);
        BaselineCompilation::build_with_snapshots(
            ReplayMode::SnapshotAtStart,
            builder,
            &cpu_name,
            context,
            options,
        )
    })?;
    let (mut environment_functions, mut functions) = (Vec::new(), Vec::new());
    for (program_index, (builder, baseline)) in builders.iter().zip(&baselines).enumerate() {
        for (table_index, entry) in baseline.function_table.entries.iter().enumerate() {
            // A function that an LLVM pass created is not in the front end's snapshot.
            if entry.report.features[Feature::EarlyInstructionCount] == 0 {
                continue;
            }
            environment_functions.push(EnvironmentFunction {
                entry: baseline.create_plan_entry(builder, table_index, &Recipe::default()),
                source: builder.source_directory.join(&builder.sources[entry.object_index].0),
                baseline_bytes: entry.code.size,
                features: entry.report.features.clone(),
            });
            functions.push(SizedFunction {
                source_location: (program_index, entry.object_index),
                report_directory: baseline.report_directories[entry.object_index].clone(),
                symbol: entry.report.symbol.clone(),
                whole_file_bytes: entry.code.size,
                isolated_bytes: None,
            });
        }
    }
    let (context, compile_worker) = (context.clone(), CompileWorkerClient::default());
    Ok((
        environment_functions,
        Box::new(SizeScorer { context, compile_worker, builders, functions }),
    ))
}

impl SizeScorer {
    fn measure_size(&mut self, function_index: usize, recipe: &Recipe) -> Result<u32> {
        let SizedFunction { report_directory, symbol, .. } = &self.functions[function_index];
        self.compile_worker.compile_function(&WorkerRequest {
            report_directory: report_directory.clone(),
            symbol: symbol.clone(),
            recipe: recipe.clone(),
            query: WorkerQuery::Size,
        })
    }

    fn measure_reduction(&mut self, function_index: usize, recipe: &Recipe) -> Result<RecipeScore> {
        let baseline_bytes = match self.functions[function_index].isolated_bytes {
            Some(bytes) => bytes,
            None => self.measure_size(function_index, &Recipe::default())?,
        };
        self.functions[function_index].isolated_bytes = Some(baseline_bytes);
        let bytes = match recipe.is_empty() {
            true => baseline_bytes,
            false => self.measure_size(function_index, recipe)?,
        };
        let saved_bytes = f64::from(baseline_bytes) - f64::from(bytes);
        Ok(RecipeScore {
            reduction: saved_bytes / f64::from(baseline_bytes.max(1)),
            bytes: Some(bytes),
        })
    }
}

impl RecipeScorer for SizeScorer {
    fn score_recipe(
        &mut self,
        function_index: usize,
        recipe: &Recipe,
    ) -> Result<Result<RecipeScore, String>> {
        Ok(self.measure_reduction(function_index, recipe).map_err(|error| format!("{error:#}")))
    }

    fn confirm_improvements(
        &self,
        function_indices: Vec<usize>,
        plan: &Plan,
    ) -> Result<Vec<usize>> {
        let directory = tempfile::tempdir()?;
        let plan_path = directory.path().join("plan.toml");
        plan.save(&plan_path)?;
        let (builders, functions) = (&self.builders, &self.functions);
        let indices_by_source = function_indices
            .chunk_by(|&a, &b| functions[a].source_location == functions[b].source_location);
        let improved =
            map_on_cores(&Core::list_available(None)?, indices_by_source, |indices, _| {
                let (program_index, source_index) = functions[indices[0]].source_location;
                let object = directory.path().join(format!("{program_index}-{source_index}.o"));
                let mut compiler =
                    builders[program_index].trial_compile_command(source_index, &object);
                compiler.env(env_vars::PLAN, &plan_path);
                self.context
                    .run_command(RunOptions::new(COMPILE_TIMEOUT), compiler)?
                    .check_success()?;
                let code_by_symbol = read_function_code(&object)?;
                let is_smaller = |&index: &usize| {
                    let SizedFunction { symbol, whole_file_bytes, .. } = &functions[index];
                    code_by_symbol.get(symbol).is_some_and(|code| code.size < *whole_file_bytes)
                };
                Ok(indices.iter().copied().filter(is_smaller).collect::<Vec<_>>())
            })?;
        Ok(improved.concat())
    }
}
