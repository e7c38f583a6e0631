//! The tuner's key in the journal, and the notes that it stores there besides the trials.

use std::fs;
use std::path::Path;

use abc_driver::PLUGIN;
use abc_driver::build_recorder::{RecordedUnit, compute_digest};
use abc_measure::function_table::FunctionTable;
use abc_plan::rust::is_crate_name;
use abc_plan::{Feature, TunedFunction, TunedProgram, env_vars};
use abc_search::Journal;
use anyhow::{Context, Result};

use crate::config::{PlanComponent, TuneConfig};
use crate::record::recorded_build::RecordedBuild;
use crate::search::function_search::FunctionSearch;
use crate::search::pgo_lto::PgoLtoSelection;

const SELECTION_NOTE: &str = "base";
const PROFILE_NOTE: &str = "profile";

/// The journal is in memory if the plan has no side files.
pub fn open_journal(config: &TuneConfig) -> Result<Journal> {
    if config.has_side_files() {
        Journal::open(&config.journal_path())
    } else {
        Journal::in_memory()
    }
}

/// Returns a digest of everything whose change would invalidate earlier trials.
pub fn compute_journal_key(
    config: &TuneConfig,
    recorded: &RecordedBuild,
    cpu_name: &str,
) -> Result<String> {
    let digest_unit = |unit: &RecordedUnit| match &unit.report.snapshot {
        Some(path) => Ok(Some(compute_digest(&fs::read(path)?))),
        None => Ok(unit.object_digest.clone()),
    };
    let unit_digests = (recorded.units.iter())
        .map(|&unit| digest_unit(recorded.unit(unit)))
        .collect::<Result<Vec<_>>>()?;
    // A flag with a path may name a temporary directory, which differs in every build.
    let flags: Vec<_> = (recorded.units.iter())
        .flat_map(|&unit| &recorded.step(unit).flags)
        .filter(|flag| !flag.as_encoded_bytes().contains(&b'/'))
        .collect();
    let inputs = (
        &config.runs,
        config.objective,
        &config.metric,
        config.maximize,
        [PlanComponent::Pgo, PlanComponent::Lto].map(|component| config.allows(component)),
        unit_digests,
        std::env::var_os(env_vars::DISABLE),
        flags,
        cpu_name,
        compute_digest(PLUGIN),
    );
    Ok(compute_digest(&serde_json::to_vec(&inputs)?))
}

pub fn write_pgo_lto_selection(
    journal: &Journal,
    key: &str,
    selection: &PgoLtoSelection,
) -> Result<()> {
    // The profile comes first, so that a killed run never leaves a selection without it.
    if let Some(profile) = &selection.config.profile {
        journal.write_note(key, PROFILE_NOTE, &fs::read(profile)?)?;
    }
    journal.write_note(key, SELECTION_NOTE, &serde_json::to_vec(selection)?)
}

/// Returns an earlier run's selection, and extracts its profile to `profile_directory`.
pub fn read_pgo_lto_selection(
    journal: &Journal,
    key: &str,
    profile_directory: &Path,
) -> Result<Option<PgoLtoSelection>> {
    let Some(note) = journal.read_note(key, SELECTION_NOTE)? else { return Ok(None) };
    let mut selection: PgoLtoSelection = serde_json::from_slice(&note)?;
    if let Some(profile_path) = &mut selection.config.profile {
        let profile = journal.read_note(key, PROFILE_NOTE)?.context(
            "the journal records a PGO build but not its profile: delete the journal to start again",
        )?;
        *profile_path = profile_directory.join("resumed.profdata");
        fs::write(profile_path, profile)?;
    }
    Ok(Some(selection))
}

/// Stores the functions' features, which `abc train --journal` needs to learn from the trials.
pub fn write_training_metadata(
    journal: &Journal,
    key: &str,
    cpu_name: &str,
    function_table: &FunctionTable,
    searches: &[FunctionSearch],
) -> Result<()> {
    let functions = &function_table.entries;
    // Rust functions have too few features to train on.
    if functions.iter().any(|function| is_crate_name(&function.report.id.file)) {
        return Ok(());
    }
    let describe_function = |search: &FunctionSearch| TunedFunction {
        journal_key: search.journal_key.clone(),
        features: functions[search.function_index].report.features.clone(),
        code_size: search.reference_code.size,
        code_hash: search.reference_code.hash,
        time_fraction: search.cost_fraction,
    };
    let program = TunedProgram {
        cpu_name: cpu_name.to_owned(),
        code_size: functions.iter().map(|function| u64::from(function.code.size)).sum(),
        feature_order: Feature::ALL.to_vec(),
        functions: searches.iter().map(describe_function).collect(),
    };
    journal.write_note(key, TunedProgram::JOURNAL_KEY, &serde_json::to_vec(&program)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_selection_has_the_same_settings_and_profile() {
        let (journal, directory) = (Journal::in_memory().unwrap(), tempfile::tempdir().unwrap());
        let mut selection = PgoLtoSelection { sampled_unit_indices: vec![2], ..Default::default() };
        let profile_path = selection.config.profile.insert(directory.path().join("a")).clone();
        fs::write(&profile_path, "counts").unwrap();
        write_pgo_lto_selection(&journal, "key", &selection).unwrap();
        fs::remove_file(profile_path).unwrap();

        let read = |key| read_pgo_lto_selection(&journal, key, directory.path()).unwrap();
        let resumed = read("key").unwrap();
        assert_eq!(resumed.sampled_unit_indices, [2]);
        assert_eq!(fs::read(resumed.config.profile.unwrap()).unwrap(), b"counts");
        assert!(read("other key").is_none());
    }
}
