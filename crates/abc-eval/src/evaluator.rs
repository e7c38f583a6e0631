//! Runs an evaluation: compiles and times each program on its own core, and aggregates the results.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use abc_corpus::{BaselineCompilation, ExtraFlags, Program, ProgramBuilder};
use abc_driver::detect_cpu_name;
use abc_measure::{Core, ExecutionContext, RunOptions, map_on_cores};
use abc_plan::env_vars;
use abc_report::Progress;
use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::compilation::{CompiledProgram, compile_all};
use crate::configuration::BuildConfiguration;
use crate::results::{ConfigurationResult, Evaluation, ProgramResult};
use crate::timing::{LinkRequest, Speedups, TimingExperiment};

/// The timeout of each compile and each run.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct EvalConfig {
    /// Compiler flags for the baseline and for every configuration.
    pub extra_flags: ExtraFlags,
    pub round_count: usize,
    /// Whether a round's runs are sequential instead of interleaved on one core.
    pub run_separately: bool,
    pub cache_directory: PathBuf,
    pub cores: Vec<Core>,
    pub context: ExecutionContext,
}

pub fn evaluate(
    programs: &[Program],
    configurations: &[BuildConfiguration],
    config: &EvalConfig,
) -> Result<Evaluation> {
    let EvalConfig { extra_flags, cache_directory, cores, context, .. } = config;
    let cpu_name = detect_cpu_name(context)?;
    let builders = ProgramBuilder::open_all(programs, extra_flags, cache_directory, cores)?;
    let progress = Progress::new("evaluating", builders.len() * (1 + config.round_count));
    let results_by_program = map_on_cores(cores, &builders, |builder, core| {
        let name = &builder.program.name;
        let _span = tracing::info_span!("evaluate", program = name).entered();
        progress.set_status(name);
        let evaluator = ProgramEvaluator {
            builder,
            configurations,
            config,
            cpu_name: &cpu_name,
            options: RunOptions { core: Some(core), ..RunOptions::new(COMMAND_TIMEOUT) },
            progress: &progress,
            temporary_directory: TempDir::new()?,
        };
        evaluator.evaluate().with_context(|| format!("cannot evaluate {name}"))
    })?;
    // Transposes from [program][configuration] to [configuration][program].
    let mut rows: Vec<_> = results_by_program.into_iter().map(Vec::into_iter).collect();
    let results = configurations.iter().map(|configuration| {
        let programs = rows.iter_mut().filter_map(Iterator::next).collect();
        ConfigurationResult::aggregate(configuration.to_string(), programs)
    });
    Ok(Evaluation {
        cpu_name,
        flags: extra_flags.0.clone(),
        round_count: config.round_count,
        run_separately: config.run_separately,
        results: results.collect(),
    })
}

struct ProgramEvaluator<'a> {
    builder: &'a ProgramBuilder,
    configurations: &'a [BuildConfiguration<'a>],
    config: &'a EvalConfig,
    cpu_name: &'a str,
    options: RunOptions,
    progress: &'a Progress,
    temporary_directory: TempDir,
}

impl ProgramEvaluator<'_> {
    /// Returns one result for each configuration.
    fn evaluate(&self) -> Result<Vec<ProgramResult>> {
        let builds = self.compile_builds()?;
        let speedups = self.time_builds(&builds)?;
        let baseline = &builds[0];
        let results =
            builds[1..].iter().zip(speedups.configurations).map(|(build, speedup)| ProgramResult {
                program: self.builder.program.name.clone(),
                speedup,
                control: speedups.control,
                compile_time: build.compile_seconds / baseline.compile_seconds,
                peak_memory: build.peak_memory_bytes as f64 / baseline.peak_memory_bytes as f64,
                code_size: build.code_bytes as f64 / baseline.code_bytes as f64,
            });
        Ok(results.collect())
    }

    /// Returns the baseline's build, followed by one for each configuration.
    fn compile_builds(&self) -> Result<Vec<CompiledProgram>> {
        let (builder, context) = (self.builder, &self.config.context);
        let directory = self.temporary_directory.path();
        let log_path = directory.join("log");
        let build_baseline =
            || BaselineCompilation::build(builder, self.cpu_name, context, self.options);
        let mut environments = Vec::new();
        for (index, configuration) in self.configurations.iter().enumerate() {
            let plan_path = directory.join(format!("{index}.toml"));
            let mut environment =
                configuration.prepare_environment(builder, plan_path, build_baseline)?;
            environment.push((env_vars::LOG, log_path.clone().into()));
            environments.push(environment);
        }
        let builds = compile_all(builder, &environments, directory, context, self.options)?;
        for line in fs::read_to_string(log_path).unwrap_or_default().lines() {
            self.progress.log_message(&format!("warning: a compile fell back: {line}"));
        }
        self.progress.advance();
        Ok(builds)
    }

    fn time_builds(&self, builds: &[CompiledProgram]) -> Result<Speedups> {
        let experiment = TimingExperiment {
            context: &self.config.context,
            options: self.options,
            round_count: self.config.round_count,
            run_separately: self.config.run_separately,
            configuration_names: self.configurations.iter().map(ToString::to_string).collect(),
        };
        let link_workload = |LinkRequest { build_index, layout_seed, executable_index }| {
            let executable =
                self.temporary_directory.path().join(format!("{executable_index}.exe"));
            self.builder.link(&builds[build_index].objects, layout_seed, &executable)?;
            Ok(self.builder.workload_command(&executable))
        };
        experiment.measure_speedups(link_workload, || self.progress.advance())
    }
}
