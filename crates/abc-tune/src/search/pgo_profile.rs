//! Collects the profile for PGO, by running the workloads on instrumented builds.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_driver::Language;
use abc_driver::pgo_lto::PORTABLE_PROFILE_FLAGS;
use abc_driver::rust::raw_profile;
use abc_measure::map_on_cores;
use abc_plan::env_vars;
use anyhow::{Context, Result, ensure};

use crate::record::recorded_build::UnitId;
use crate::replay::benchmark_runner::BenchmarkRunner;
use crate::replay::cargo;
use crate::replay::full_build::{BaselineBuild, create_tuned_plan};
use crate::replay::objects::ObjectOverrides;
use crate::replay::replayer::ReplayOptions;

const INSTRUMENT_FLAG: &str = "-fprofile-generate";
const PROFILE_PATH_VARIABLE: &str = "LLVM_PROFILE_FILE";

/// Instruments `units`, runs the workloads, and returns the path of the merged `.profdata` file.
pub fn collect_profile(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    units: &[UnitId],
) -> Result<PathBuf> {
    let replayer = runner.replayer;
    let raw_directory = replayer.create_directory()?;
    // Separate runs, since one program cannot link the profile runtimes of two LLVM versions.
    let (rust_units, other_units): (Vec<UnitId>, Vec<UnitId>) =
        units.iter().partition(|&&unit| replayer.recorded.unit(unit).is_rust());
    if !rust_units.is_empty() {
        run_instrumented_crates(runner, baseline, &raw_directory)?;
    }
    if !other_units.is_empty() {
        run_instrumented_units(runner, baseline, &other_units, &raw_directory)?;
    }
    ensure!(
        fs::read_dir(&raw_directory)?.next().is_some(),
        "the instrumented program wrote no profile: it must call `exit` or return from `main`"
    );
    let profile = replayer.create_directory()?.join("merged.profdata");
    let mut merge = Command::new(Language::C.baseline_compiler().find_tool("llvm-profdata")?);
    merge.args(["merge", "-o"]).arg(&profile).arg(&raw_directory);
    replayer.run_tool(merge, &raw_directory).context("llvm-profdata failed")?;
    Ok(profile)
}

/// Adds the raw profiles of the C, C++ and Fortran `units` to `output_directory`.
fn run_instrumented_units(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    units: &[UnitId],
    output_directory: &Path,
) -> Result<()> {
    let replayer = runner.replayer;
    let flags =
        [INSTRUMENT_FLAG].iter().chain(&PORTABLE_PROFILE_FLAGS).map(OsString::from).collect();
    let options = ReplayOptions { flags, pins_floats: true, ..ReplayOptions::default() };
    let objects = map_on_cores(replayer.cores, units, |&unit, _| {
        let (object, _) = replayer.compile_unit(unit, &options)?;
        Ok((unit, Some(object)))
    })?;
    // The counters are inserted before LTO, so a low LTO level does not change the counts.
    let fast_lto_flags = format!("-Wl,--lto-O1,--thinlto-jobs={}", replayer.cores.len());
    let mut build = ObjectOverrides {
        link_flags: vec![INSTRUMENT_FLAG.into(), fast_lto_flags.into()],
        ..baseline.objects_before_lto.clone()
    };
    build.replaced.extend(objects);
    let path_pattern = output_directory.join("%m.profraw");
    runner.run_with_variable(&build, PROFILE_PATH_VARIABLE, path_pattern.as_os_str())
}

/// Adds the raw profiles of the Rust crates to `output_directory`, converted to the format that
/// `llvm-profdata` 22 reads.
fn run_instrumented_crates(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    output_directory: &Path,
) -> Result<()> {
    let replayer = runner.replayer;
    let (plan, store) = (create_tuned_plan(Vec::new()), replayer.create_directory()?);
    let cargo_links = cargo::rebuild_crates(replayer, &plan, &store, |command| {
        command.env(env_vars::RUST_INSTRUMENT, "1");
    })?;
    let build = ObjectOverrides { cargo_links, ..baseline.objects_before_lto.clone() };
    let rustc_directory = replayer.create_directory()?;
    let path_pattern = rustc_directory.join("rust-%m.profraw");
    runner.run_with_variable(&build, PROFILE_PATH_VARIABLE, path_pattern.as_os_str())?;
    for entry in fs::read_dir(rustc_directory)? {
        let entry = entry?;
        let converted = raw_profile::convert_to_version_10(&fs::read(entry.path())?)
            .context("cannot read the raw profile that the instrumented program wrote")?;
        fs::write(output_directory.join(entry.file_name()), converted)?;
    }
    Ok(())
}
