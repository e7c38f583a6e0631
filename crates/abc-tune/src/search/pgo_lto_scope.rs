//! Determines which translation units the tuner recompiles, and whether PGO and LTO may apply to them.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use abc_driver::build_recorder::crates::read_reports;
use abc_measure::map_on_cores;
use anyhow::{Result, ensure};

use crate::config::{MIN_ROUND_COUNT, Objective};
use crate::record::recorded_build::{RecordedBuild, UnitId};
use crate::replay::benchmark_runner::BenchmarkRunner;
use crate::replay::full_build::BaselineBuild;
use crate::replay::replayer::{BuildReplayer, ReplayOptions};
use crate::replay::rounds::{RoundRunner, TimingMode, WorkloadGroup};

/// The options that the project allows, and the units that they would apply to.
pub struct PgoLtoScope {
    pub units: Vec<UnitId>,
    pub allows_profile: bool,
    pub allows_lto: bool,
}

impl PgoLtoScope {
    /// `warn` receives the reason for each option that is unsafe in this project.
    pub fn analyze(
        replayer: &BuildReplayer,
        mut units: Vec<UnitId>,
        warn: &dyn Fn(&str),
    ) -> Result<PgoLtoScope> {
        let recorded = replayer.recorded;
        units.retain(|&unit| {
            let support = recorded.step(unit).pgo_lto_support;
            support.profile || support.lto || recorded.unit(unit).is_rust()
        });
        let units = filter_float_safe_units(replayer, units)?;
        let allows_profile =
            !units.is_empty() && !units.iter().any(|&unit| recorded.step(unit).uses_profile);
        if recorded.crates.is_empty() {
            let allows_lto = allows_linker_lto(recorded, &units, warn);
            return Ok(PgoLtoScope { units, allows_profile, allows_lto });
        }

        // rustc runs LTO itself, so the link's flags cannot prevent it.
        let (crates, reports) = (&recorded.crates, read_reports(&recorded.store)?);
        let float_sensitive_crate = reports.iter().find(|report| report.has_foldable_floats);
        if let Some(report) = float_sensitive_crate {
            warn(&format!(
                "not adding PGO to crate {}, or LTO to the program: the crate calls a \
                 floating-point function whose result can change with inlining",
                report.file.display()
            ));
        }
        let is_float_safe = float_sensitive_crate.is_none();
        // With the user's LTO, PGO applies only to the final crate, which has every crate's code.
        let is_profile_safe = is_float_safe || !crates.iter().any(|record| record.has_user_lto);
        let has_user_profile = crates.iter().any(|record| record.has_user_profile);
        Ok(PgoLtoScope {
            units,
            allows_profile: allows_profile && is_profile_safe && !has_user_profile,
            allows_lto: is_float_safe && crates.iter().any(|record| record.may_add_lto),
        })
    }
}

fn allows_linker_lto(recorded: &RecordedBuild, units: &[UnitId], warn: &dyn Fn(&str)) -> bool {
    let has_lto_unit = units.iter().any(|&unit| recorded.step(unit).pgo_lto_support.lto);
    if !has_lto_unit || recorded.units.len() < 2 {
        return false;
    }
    let target_links = recorded.targets.iter().map(|target| &recorded.steps[target.step_index]);
    let partial_links =
        recorded.steps.iter().filter(|step| step.flags.iter().any(|flag| flag == "-r"));
    let rejection_reason = (target_links.chain(partial_links))
        .find_map(|step| step.link.as_ref()?.lto_rejection_reason.as_ref());
    if let Some(reason) = rejection_reason {
        warn(&format!("continuing without LTO: {reason}"));
    }
    rejection_reason.is_none()
}

/// Profiles the baseline, and returns the indices in [`RecordedBuild::units`] of the units with a
/// sampled function. It includes the other units of their build steps, which share their flags.
pub fn find_sampled_units(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
) -> Result<Vec<usize>> {
    let recorded = runner.replayer.recorded;
    let all_indices = 0..recorded.units.len();
    // In Rust, and after the user's LTO, a symbol does not identify its unit.
    if runner.objective == Objective::Size
        || !recorded.crates.is_empty()
        || recorded.units.iter().any(|&unit| recorded.step(unit).uses_lto)
    {
        return Ok(all_indices.collect());
    }
    let rounds = runner.run_rounds(
        &[&baseline.build.objects],
        WorkloadGroup::Tuned,
        TimingMode::Profiled,
        MIN_ROUND_COUNT,
        runner.replayer.budget,
    )?;
    let sampled_symbols: BTreeSet<_> = (rounds.samples(0).flatten())
        .flat_map(|timing| &timing.profiles)
        .flat_map(|(_, profile)| profile.samples.keys())
        .collect();
    let mut sampled_steps = HashSet::new();
    for symbol in sampled_symbols {
        let defining_units = (recorded.units.iter())
            .filter(|&&unit| recorded.unit(unit).symbols.contains(&symbol.name));
        // A static function's symbol names its source file. For a global symbol, the linker keeps
        // the first definition.
        let file_name = symbol.source_file.as_ref().and_then(|file| Path::new(file).file_name());
        for (index, &unit) in defining_units.enumerate() {
            if index == 0 || recorded.unit(unit).report.file.file_name() == file_name {
                sampled_steps.insert(unit.step_index);
            }
        }
    }
    ensure!(
        !sampled_steps.is_empty(),
        "the profile of --run has no sample in code that the build optimised: use a workload that \
         spends 0.1 s or more in that code"
    );
    Ok(all_indices
        .filter(|&index| sampled_steps.contains(&recorded.units[index].step_index))
        .collect())
}

/// Removes the units of each build step in which the baseline constant-folds a floating-point
/// operation that can give other bits at run time. Different inlining could change the results of
/// such a step, with or without pinned floats.
fn filter_float_safe_units(
    replayer: &BuildReplayer,
    mut units: Vec<UnitId>,
) -> Result<Vec<UnitId>> {
    let get_report = |unit| &replayer.recorded.unit(unit).report;
    let foldable_units = units.iter().filter(|&&unit| get_report(unit).has_foldable_floats);
    let unsafe_steps = map_on_cores(replayer.cores, foldable_units, |&unit, _| {
        let compute_fingerprint = |pins_floats| {
            let flags = vec!["-fno-lto".into()];
            let options = ReplayOptions { flags, pins_floats, ..ReplayOptions::default() };
            replayer.compile_unit(unit, &options).map(|(_, report)| report.fingerprint)
        };
        let baseline_fingerprint = match get_report(unit).fingerprint {
            None => compute_fingerprint(false)?,
            recorded_fingerprint => recorded_fingerprint,
        };
        Ok((compute_fingerprint(true)? != baseline_fingerprint).then_some(unit.step_index))
    })?;
    units.retain(|unit| !unsafe_steps.contains(&Some(unit.step_index)));
    Ok(units)
}
