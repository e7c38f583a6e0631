//! Converts the journals of `abc tune` into trials.

use std::path::Path;

use abc_plan::{Recipe, TunedFunction, TunedProgram};
use abc_search::{Journal, JournalEntry};
use anyhow::{Context, Result, ensure};

use super::to_ppm;
use super::trials::{FunctionRecord, ProgramRecord, RecipeTrial, TrialDatabase};

/// Adds one record for each speed search in the journal. It replaces an earlier import of the same
/// search.
pub fn import_journal(path: &Path, database: &mut TrialDatabase) -> Result<()> {
    let journal = Journal::open_existing(path)?;
    let mut trial_count = 0;
    for search in journal.list_search_keys()? {
        let Some(metadata) = journal.read_note(&search, TunedProgram::JOURNAL_KEY)? else {
            continue;
        };
        let program = serde_json::from_slice(&metadata)
            .with_context(|| format!("invalid program metadata in --journal {}", path.display()))?;
        let record = convert_search(&search, program, &journal.read_entries(&search)?);
        trial_count += record.trials.len();
        database.records.retain(|other| !other.has_same_configuration(&record));
        database.records.push(record);
    }
    ensure!(
        trial_count > 0,
        "--journal {} has no timing trials; pass a journal of `abc tune` that optimised for speed",
        path.display()
    );
    Ok(())
}

fn convert_search(search: &str, program: TunedProgram, entries: &[JournalEntry]) -> ProgramRecord {
    let (mut functions, mut trials) = (Vec::new(), Vec::new());
    for (function_index, function) in program.functions.iter().enumerate() {
        let (baseline_trials, recipe_trials): (Vec<_>, Vec<_>) = entries
            .iter()
            .filter_map(|entry| convert_entry(entry, function, function_index))
            .partition(|(trial, _)| trial.recipe.is_empty());
        // The mean of the tuner's initial profile and its later baseline measurements.
        let baseline_sum: f64 = baseline_trials.iter().map(|(_, fraction)| fraction).sum();
        let time_fraction =
            (function.time_fraction + baseline_sum) / (1 + baseline_trials.len()) as f64;
        trials.extend(recipe_trials.into_iter().map(|(trial, _)| trial));
        functions.push(FunctionRecord {
            name: function.journal_key.clone(),
            file: String::new(),
            features: function.features.reorder(&program.feature_order),
            code_bytes: function.code_size,
            total_time_ppm: to_ppm(time_fraction).max(1).into(),
            sample_weight: 1,
            code: None,
        });
    }
    ProgramRecord {
        program: "journal".to_owned(),
        package: search.to_owned(),
        digest: search.to_owned(),
        cpu_name: program.cpu_name,
        code_bytes: program.code_size,
        baseline_run_count: 1,
        functions,
        trials,
        ..ProgramRecord::default()
    }
}

/// Returns the trial and its unrounded time fraction, if `entry` is a successful measurement of
/// `function`.
fn convert_entry(
    entry: &JournalEntry,
    function: &TunedFunction,
    function_index: usize,
) -> Option<(RecipeTrial, f64)> {
    let measurement = entry.outcome.ok().filter(|_| entry.target_key == function.journal_key)?;
    let trial = RecipeTrial {
        function_index,
        recipe: entry.point.parse::<Recipe>().ok().filter(is_function_wide)?,
        run_count: 1,
        time_ppm: to_ppm(measurement.cost),
        inlined_callees: Vec::new(),
        code_bytes: (measurement.fingerprint != function.code_hash).then_some(entry.code_size),
        code: None,
    };
    Some((trial, measurement.cost))
}

/// The policy does not choose sites, so it cannot learn from a recipe that names one.
fn is_function_wide(recipe: &Recipe) -> bool {
    recipe.iter().all(|action| action.site().is_none())
}
