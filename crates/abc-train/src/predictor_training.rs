//! `abc train-predictor`: collects missing execution counts, and fits the profile predictor.

use std::path::PathBuf;
use std::sync::Mutex;

use abc_corpus::{ExtraFlags, Program, ProgramBuilder};
use abc_measure::{Core, ExecutionContext, map_on_cores};
use abc_report::Progress;
use abc_support::files;
use anyhow::{Context, Result, ensure};

use crate::collector::collect_counts;
use crate::data::counts::ExecutionCounts;
use crate::models::profile_predictor::{PredictorAccuracy, fit_predictor};

pub struct PredictorConfig {
    pub programs: Vec<Program>,
    pub counts_path: PathBuf,
    pub predictor_path: PathBuf,
    pub cache_directory: PathBuf,
    pub cores: Vec<Core>,
    pub context: ExecutionContext,
}

pub fn train_predictor(config: &PredictorConfig) -> Result<PredictorAccuracy> {
    files::check_distinct_files([&config.counts_path], [&config.predictor_path])
        .context("--counts and --out must be different files")?;
    files::check_writable(&config.predictor_path)?;
    let counts = update_counts(config)?;
    ensure!(
        !counts.programs.is_empty(),
        "the predictor cannot be trained on generated programs; add a program without `generate`"
    );
    let (predictor, accuracy) = fit_predictor(&counts.programs, &config.cores)?;
    files::write_atomically(&config.predictor_path, &predictor.to_bytes()?)?;
    Ok(accuracy)
}

/// Runs the programs that are missing from the counts file, and saves the file after each.
fn update_counts(config: &PredictorConfig) -> Result<ExecutionCounts> {
    let PredictorConfig { programs, counts_path, cache_directory, cores, context, .. } = config;
    Program::ensure_training_split(programs)?;
    let _lock = files::lock_for_update(counts_path)?;
    let counts = ExecutionCounts::load(counts_path)?;
    let mut builders =
        ProgramBuilder::open_all(programs, &ExtraFlags::default(), cache_directory, cores)?;
    // Generated programs are not representative: every function is hot, and the branch
    // probabilities are the generator's.
    builders.retain(|ProgramBuilder { program, digest, .. }| {
        program.manifest.generate.is_none()
            && counts.programs.iter().all(|existing| existing.digest != *digest)
    });
    let (progress, counts) = (Progress::new("counting", builders.len()), Mutex::new(counts));
    map_on_cores(cores, builders, |builder, core| {
        let name = &builder.program.name;
        progress.set_status(name);
        let program_counts = collect_counts(&builder, context, core)
            .with_context(|| format!("cannot collect the execution counts of {name}"))?;
        progress.advance();
        let mut counts = counts.lock().expect("the mutex is not poisoned");
        counts.insert(program_counts);
        counts.save(counts_path)
    })?;
    Ok(counts.into_inner().expect("the mutex is not poisoned"))
}
