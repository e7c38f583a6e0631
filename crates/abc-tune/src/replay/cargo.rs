//! Rebuilds the Rust part of a project.
//!
//! Only rustc can compile it, so each variant runs the user's build again, and cargo recompiles the
//! crates that the variant's plan affects. That build's links are recorded, and replace the links
//! of the original recording.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use abc_driver::build_recorder::{self, LinkArgument, RecordedLink, compute_digest};
use abc_driver::rust;
use abc_measure::{CodeFingerprint, read_code_fingerprints};
use abc_plan::rust::is_crate_name;
use abc_plan::{Feature, ModuleReport, PgoLtoConfig, Plan, env_vars};
use anyhow::{Context, Result};

use super::objects::{CargoLinks, ModuleSnapshot, ReplayedBuild};
use super::replayer::{BuildReplayer, FALLBACK_LOG_NAME, check_no_fallback, write_plan};
use crate::record::recorded_build::RecordedBuild;

/// Compiles the crates under `plan` and `build.pgo_lto`, and adds the results to `build`. Does
/// nothing if that would reproduce the recorded code.
pub fn compile_crates(
    replayer: &BuildReplayer,
    plan: &Plan,
    build: &mut ReplayedBuild,
) -> Result<()> {
    if replayer.recorded.crates.is_empty() {
        return Ok(());
    }
    let plan = restrict_plan_to_rust(plan.clone(), &build.pgo_lto);
    if rust::affects_rust(&plan) {
        let store = replayer.create_directory()?;
        build.objects.cargo_links = rebuild_crates(replayer, &plan, &store, |_| {})?;
        build.snapshots.extend(read_snapshots(replayer.recorded, &store)?);
    }
    Ok(())
}

/// Removes the other languages' files from `plan` and `pgo_lto`. Any C that the build recompiles
/// then gives the recorded objects, which the tuner recognises by digest and can replace.
pub fn restrict_plan_to_rust(mut plan: Plan, pgo_lto: &PgoLtoConfig) -> Plan {
    let mut pgo_lto = pgo_lto.clone();
    pgo_lto.files.retain(|file| is_crate_name(file));
    plan.entries.retain(|entry| entry.file.as_deref().is_none_or(is_crate_name));
    plan.with_pgo_lto(Some(pgo_lto))
}

/// Runs the user's build under `plan`, with any variables that `configure` sets, and records it in
/// the empty directory `store`.
pub fn rebuild_crates(
    replayer: &BuildReplayer,
    plan: &Plan,
    store: &Path,
    configure: impl FnOnce(&mut Command),
) -> Result<CargoLinks> {
    let recorded = replayer.recorded;
    let (plan_path, plan_stamps) = (write_plan(plan, store)?, rust::compute_plan_stamps(plan)?);
    // A new value for each build, so that cargo links even if the previous one had the same plan.
    let unique_digest = compute_digest(store.as_os_str().as_encoded_bytes());
    recorded.rebuild(replayer.context, &replayer.budget, |command| {
        command
            .envs(plan_stamps)
            .env(env_vars::CARGO_STAMP, &recorded.crates[0].stamp)
            .env(env_vars::CARGO_ENTRIES_DIGEST, unique_digest)
            .env(env_vars::PLAN, &plan_path)
            .env(env_vars::MODEL, "off")
            .env(env_vars::RECORD_DIRECTORY, store)
            .env(env_vars::LOG, store.join(FALLBACK_LOG_NAME));
        configure(command);
    })?;
    check_no_fallback(store)?;
    read_links(recorded, store)
}

/// Finds the link in `store` of each target that contains Rust.
fn read_links(recorded: &RecordedBuild, store: &Path) -> Result<CargoLinks> {
    let steps = build_recorder::read_steps(store)?;
    let mut all_links: Vec<RecordedLink> = steps.into_iter().filter_map(|step| step.link).collect();
    let mut links = HashMap::new();
    for (target_index, target) in recorded.targets.iter().enumerate() {
        if recorded.list_linked_units(target).iter().any(|&unit| recorded.unit(unit).is_rust()) {
            let output = &recorded.link(target).output;
            let index =
                all_links.iter().rposition(|link| link.output == *output).with_context(|| {
                    format!("the --build command did not relink {}", output.display())
                })?;
            links.insert(target_index, Arc::new(all_links.remove(index)));
        }
    }
    Ok(CargoLinks { store: store.to_owned(), links })
}

/// Returns the functions of each crate recorded in `store`, as snapshots without bitcode.
pub fn read_snapshots(recorded: &RecordedBuild, store: &Path) -> Result<Vec<ModuleSnapshot>> {
    let Some(&unit) = recorded.units.iter().find(|&&unit| recorded.unit(unit).is_rust()) else {
        return Ok(Vec::new());
    };
    let reports = build_recorder::crates::read_reports(store)?;
    let mut functions: Vec<_> = reports.into_iter().flat_map(|report| report.functions).collect();
    // An inline function is in several codegen units, and LTO compiles a crate a second time. Keep
    // one report for each symbol, preferably one that allows actions.
    functions.sort_by_key(|function| {
        (function.symbol.clone(), function.features[Feature::AllowsMiddleActions] == 0)
    });
    let mut symbols = HashSet::new();
    functions.retain(|function| symbols.insert(function.symbol.clone()));
    let mut functions_by_crate = BTreeMap::<PathBuf, Vec<_>>::new();
    for function in functions {
        functions_by_crate.entry(function.id.file.clone()).or_default().push(function);
    }
    let create_snapshot = |(file, functions)| ModuleSnapshot {
        report: ModuleReport { file, functions, ..ModuleReport::default() },
        unit,
        lto_target: None,
    };
    Ok(functions_by_crate.into_iter().map(create_snapshot).collect())
}

/// Returns the fingerprint of every function in the targets' linker inputs, by symbol.
pub fn read_linked_code(
    recorded: &RecordedBuild,
    cargo_links: &CargoLinks,
) -> BTreeMap<String, CodeFingerprint> {
    let mut fingerprints = BTreeMap::new();
    for target_index in 0..recorded.targets.len() {
        let (store, link) = cargo_links.get_link(recorded, target_index);
        for argument in &link.arguments {
            let LinkArgument::Objects { member_digests, .. } = argument else { continue };
            for digest in member_digests {
                // An archive may have members that are not object files.
                let path = build_recorder::get_stored_path(store, digest);
                fingerprints.extend(read_code_fingerprints(&path).unwrap_or_default());
            }
        }
    }
    fingerprints
}
