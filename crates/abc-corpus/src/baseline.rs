//! A program's cached baseline compile: its objects, and each function's features and machine code.

use std::fs::{self, File};
use std::path::PathBuf;

use abc_driver::{PLUGIN, build_recorder::compute_digest};
use abc_measure::function_table::{FunctionTable, read_function_code};
use abc_measure::{ExecutionContext, RunOptions};
use abc_plan::env_vars::{self, ReplayMode};
use abc_plan::{Feature, ModuleReport, PlanEntry, Recipe};
use anyhow::{Context, Result};

use crate::builder::ProgramBuilder;

/// The vectors have one element for each source file.
#[derive(Default)]
pub struct BaselineCompilation {
    pub objects: Vec<PathBuf>,
    pub report_directories: Vec<PathBuf>,
    pub function_table: FunctionTable,
}

impl BaselineCompilation {
    /// Compiles the source files that are not cached for this plugin, these flags and this CPU.
    pub fn build(
        builder: &ProgramBuilder,
        cpu_name: &str,
        context: &ExecutionContext,
        options: RunOptions,
    ) -> Result<BaselineCompilation> {
        BaselineCompilation::build_in_mode(None, builder, cpu_name, context, options)
    }

    /// Like [`Self::build`], but each report directory also gets the snapshot that `mode` writes.
    pub fn build_with_snapshots(
        mode: ReplayMode,
        builder: &ProgramBuilder,
        cpu_name: &str,
        context: &ExecutionContext,
        options: RunOptions,
    ) -> Result<BaselineCompilation> {
        BaselineCompilation::build_in_mode(Some(mode.into()), builder, cpu_name, context, options)
    }

    fn build_in_mode(
        replay_mode: Option<&str>,
        builder: &ProgramBuilder,
        cpu_name: &str,
        context: &ExecutionContext,
        options: RunOptions,
    ) -> Result<BaselineCompilation> {
        // The key includes the CPU, because the meaning of `-march=native` depends on it.
        let cache_key = (compute_digest(PLUGIN), &builder.extra_flags.0, cpu_name, replay_mode);
        let digest = compute_digest(&serde_json::to_vec(&cache_key)?);
        let directory = builder.build_directory.join(format!(".abc-baseline-{digest}"));
        fs::create_dir_all(&directory)?;
        let lock = File::create(directory.join("lock"))?;
        lock.lock()?;
        let mut baseline = BaselineCompilation::default();
        for (source_index, (source, _)) in builder.sources.iter().enumerate() {
            let object = directory.join(format!("{source_index}.o"));
            let report_directory = directory.join(source_index.to_string());
            // The report directory is renamed into place last, so it marks a complete compile.
            if !report_directory.exists() {
                let staging_directory = tempfile::tempdir_in(&directory)?;
                let mut compiler = builder.trial_compile_command(source_index, &object);
                compiler.env(env_vars::REPORT_DIRECTORY, staging_directory.path());
                compiler.envs(replay_mode.map(|mode| (env_vars::REPLAY_MODE, mode)));
                let run = context.run_command(options, compiler)?;
                run.check_success()
                    .with_context(|| format!("cannot compile {}", source.display()))?;
                fs::rename(staging_directory.keep(), &report_directory)?;
            }
            baseline.add_object(object, report_directory)?;
        }
        Ok(baseline)
    }

    fn add_object(&mut self, object: PathBuf, report_directory: PathBuf) -> Result<()> {
        let code_by_symbol = read_function_code(&object)?;
        let reports = ModuleReport::read_all_functions(&report_directory)?;
        let find_code = |symbol: &str| code_by_symbol.get(symbol).copied();
        self.function_table.add_object(self.objects.len(), reports, find_code);
        self.objects.push(object);
        self.report_directories.push(report_directory);
        Ok(())
    }

    /// The plan entry that gives `recipe` to the function at `table_index` of the function table.
    pub fn create_plan_entry(
        &self,
        builder: &ProgramBuilder,
        table_index: usize,
        recipe: &Recipe,
    ) -> PlanEntry {
        let function = &self.function_table.entries[table_index];
        // The linker keeps any one copy of a mergeable function, so its entry must match every file.
        let is_mergeable = function.report.features[Feature::IsMergeable] != 0;
        PlanEntry {
            name: function.report.id.name.clone(),
            file: (!is_mergeable).then(|| builder.sources[function.object_index].0.clone()),
            structural_hash: None,
            recipe: recipe.clone(),
        }
    }
}
