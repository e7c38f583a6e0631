//! Makes cargo rebuild the crates that a change of plan affects, and no others.
//!
//! A *stamp* is a digest of part of the plan, passed in an environment variable. Each crate's
//! dep-info file lists the variables that it depends on, so cargo rebuilds it when one changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use super::arguments::RustcArguments;
use crate::digest::{compute_digest, compute_json_digest};
use abc_plan::rust::is_crate_name;
use abc_plan::{PgoLtoConfig, Plan, PlanEntry, Recipe, env_vars};
use anyhow::Result;

pub(super) fn has_rust_action(recipe: &Recipe) -> bool {
    recipe.iter().any(|action| action.applies_to_rust())
}

pub(crate) fn applies_to_crates(config: &PgoLtoConfig) -> bool {
    config.files.iter().any(|file| is_crate_name(file))
}

fn get_rust_pgo_lto(plan: &Plan) -> Option<&PgoLtoConfig> {
    plan.pgo_lto.as_ref().filter(|config| !config.is_empty() && applies_to_crates(config))
}

/// Whether the plan can change any crate's code.
pub fn affects_rust(plan: &Plan) -> bool {
    let is_for_rust = |entry: &PlanEntry| {
        entry.file.as_deref().is_none_or(is_crate_name) && has_rust_action(&entry.recipe)
    };
    get_rust_pgo_lto(plan).is_some()
        || plan.default.as_ref().is_some_and(has_rust_action)
        || plan.entries.iter().any(is_for_rust)
}

fn get_crate_variable(crate_name: &str) -> String {
    format!("{}_{crate_name}", env_vars::CARGO_ENTRIES_DIGEST)
}

/// The digest variables to set for cargo. The variable for an empty part of the plan stays unset, as
/// it is in a build without a plan.
pub fn compute_plan_stamps(plan: &Plan) -> Result<BTreeMap<String, String>> {
    let mut stamps = BTreeMap::new();
    let list_entries = |file: Option<&Path>| -> Vec<&PlanEntry> {
        plan.entries.iter().filter(|entry| entry.file.as_deref() == file).collect()
    };
    let disabled = std::env::var_os(env_vars::DISABLE);
    let (config, entries_without_file) = (get_rust_pgo_lto(plan), list_entries(None));
    let default = plan.default.as_ref().filter(|recipe| has_rust_action(recipe));
    if config.is_some() || default.is_some() || !entries_without_file.is_empty() {
        let profile =
            config.and_then(|config| config.profile.as_ref()).map(fs::read).transpose()?;
        let profile = profile.as_deref().map(compute_digest);
        let parts = (config, profile, default, entries_without_file, &disabled);
        stamps.insert(env_vars::CARGO_GLOBAL_DIGEST.into(), compute_json_digest(&parts)?);
    }
    let files = plan.entries.iter().filter_map(|entry| entry.file.as_deref());
    for file in files.filter(|file| is_crate_name(file)).collect::<BTreeSet<_>>() {
        let digest = compute_json_digest(&(list_entries(Some(file)), &disabled))?;
        stamps.insert(get_crate_variable(&file.to_string_lossy()), digest);
    }
    if !plan.entries.is_empty() {
        stamps.insert(
            env_vars::CARGO_ENTRIES_DIGEST.into(),
            compute_json_digest(&(&plan.entries, &disabled))?,
        );
    }
    Ok(stamps)
}

/// Appends the crate's variables to the dep-info file that rustc has written.
pub(super) fn declare_dependencies(options: &RustcArguments) -> Result<()> {
    let Some(path) = options.get_dep_info_path() else { return Ok(()) };
    let mut names = vec![env_vars::CARGO_STAMP.to_owned()];
    if options.is_optimized() {
        names.extend([env_vars::CARGO_GLOBAL_DIGEST, env_vars::RUST_INSTRUMENT].map(str::to_owned));
        // Under LTO, the crate that is linked compiles the functions of all the others.
        names.push(match options.links() {
            true => env_vars::CARGO_ENTRIES_DIGEST.to_owned(),
            false => get_crate_variable(options.get_crate_name()),
        });
    }
    let mut file = File::options().append(true).open(path)?;
    for name in names {
        let value = std::env::var(&name).map(|value| format!("={value}")).unwrap_or_default();
        writeln!(file, "# env-dep:{name}{value}")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is a file and a recipe.
    fn create_plan(entries: &[(&str, &str)]) -> Plan {
        let create_entry = |&(file, recipe): &(&str, &str)| PlanEntry {
            name: "f".into(),
            file: Some(file.into()),
            structural_hash: None,
            recipe: recipe.parse().unwrap(),
        };
        Plan::new(None, entries.iter().map(create_entry).collect())
    }

    #[test]
    fn a_plan_affects_rust_only_with_a_supported_action_for_a_crate() {
        assert!(affects_rust(&create_plan(&[("prog", "clone,unroll=2")])));
        assert!(!affects_rust(&create_plan(&[("prog", "clone"), ("a.c", "unroll=2")])));
    }

    #[test]
    fn a_changed_entry_changes_the_stamps_of_its_crate_and_of_links() {
        let [before, after] = ["unroll=2", "unroll=4"].map(|recipe| {
            compute_plan_stamps(&create_plan(&[("a", recipe), ("b", "width=4")])).unwrap()
        });
        let changed: Vec<_> = before.keys().filter(|&name| before[name] != after[name]).collect();
        assert_eq!(changed, ["ABC_CARGO_ENTRIES", "ABC_CARGO_ENTRIES_a"]);
        assert_eq!(before.len(), 3);
    }
}
