//! Builds the program under a plan as the user's build system would, except for the final link.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use abc_driver::{build_recorder, pgo_lto};
use abc_measure::map_on_cores;
use abc_plan::env_vars::ReplayMode;
use abc_plan::{ModuleReport, PgoLtoConfig, Plan, PlanEntry, Recipe};
use anyhow::Result;

use super::cargo;
use super::link_arguments::build_link_arguments;
use super::objects::{ModuleSnapshot, ObjectOverrides, ReplayedBuild};
use super::replayer::{BuildReplayer, ReplayOptions, write_plan};
use crate::record::recorded_build::UnitId;

/// The recorded build, ready to be linked again.
pub struct BaselineBuild {
    /// The objects that the recorded build did not keep, as after `cc a.c b.c -o program`.
    pub objects_before_lto: ObjectOverrides,
    /// The build after the user's own LTO, if any.
    pub build: ReplayedBuild,
}

impl BaselineBuild {
    pub fn new(replayer: &BuildReplayer) -> Result<BaselineBuild> {
        let (recorded, clock) = (replayer.recorded, replayer.context.clock);
        let mut units_without_object = recorded.units.clone();
        units_without_object.retain(|&unit| recorded.unit(unit).object_digest.is_none());
        let start_time = clock.now();
        let plan = write_plan(&create_tuned_plan(Vec::new()), &replayer.create_directory()?)?;
        let mut build = ReplayedBuild::default();
        compile_units(replayer, &units_without_object, &plan, &mut build)?;
        let objects_before_lto = build.objects.clone();
        run_lto(replayer, &plan, &mut build)?;
        build.snapshots.extend(cargo::read_snapshots(recorded, &recorded.store)?);
        build.duration = clock.elapsed_since(start_time);
        Ok(BaselineBuild { objects_before_lto, build })
    }

    pub fn list_non_lto_snapshots(&self) -> impl Iterator<Item = &ModuleSnapshot> {
        self.build.snapshots.iter().filter(|snapshot| snapshot.lto_target.is_none())
    }
}

/// Returns a plan with `default = []`, so that a function without an entry gets no action.
pub fn create_tuned_plan(entries: Vec<PlanEntry>) -> Plan {
    Plan::new(Some(Recipe::default()), entries)
}

/// Recompiles `units` and the Rust crates under `plan` and `pgo_lto`, and runs any LTO. The other
/// units keep the baseline's objects.
pub fn build_with_plan(
    replayer: &BuildReplayer,
    baseline: &BaselineBuild,
    units: &[UnitId],
    plan: &Plan,
    pgo_lto: &PgoLtoConfig,
) -> Result<ReplayedBuild> {
    let start_time = replayer.context.clock.now();
    let plan_path = write_plan(plan, &replayer.create_directory()?)?;
    let mut build = ReplayedBuild { pgo_lto: pgo_lto.clone(), ..ReplayedBuild::default() };
    build.objects.replaced.clone_from(&baseline.objects_before_lto.replaced);
    cargo::compile_crates(replayer, plan, &mut build)?;
    compile_units(replayer, units, &plan_path, &mut build)?;
    run_lto(replayer, &plan_path, &mut build)?;
    build.duration = replayer.context.clock.elapsed_since(start_time);
    Ok(build)
}

/// Compiles the non-Rust `units` with `build.pgo_lto`, and adds their objects and snapshots to `build`.
fn compile_units(
    replayer: &BuildReplayer,
    units: &[UnitId],
    plan: &Path,
    build: &mut ReplayedBuild,
) -> Result<()> {
    let recorded = replayer.recorded;
    // rustc's link uses the machine code of fat LTO objects, so C gets no LTO in a Rust project.
    let lto = build.pgo_lto.lto && recorded.crates.is_empty();
    let config = PgoLtoConfig { lto, ..build.pgo_lto.clone() };
    let units = units.iter().copied().filter(|&unit| !recorded.unit(unit).is_rust());
    let outputs = map_on_cores(replayer.cores, units, |unit, _| {
        let step = recorded.step(unit);
        let unit_config = if config.applies_to(&recorded.unit(unit).report.file) {
            step.pgo_lto_support.restrict_config(&config)
        } else {
            PgoLtoConfig::default()
        };
        let options = ReplayOptions {
            flags: pgo_lto::build_compile_flags(&unit_config, &step.compiler),
            plan: Some(plan),
            mode: Some(ReplayMode::SnapshotAtMiddle),
            pins_floats: !unit_config.is_empty(),
            symbol_suffix: None,
        };
        Ok((unit, replayer.compile_unit(unit, &options)?))
    })?;
    for (unit, (object, report)) in outputs {
        build.objects.replaced.insert(unit, Some(object));
        if report.snapshot.is_some() {
            build.snapshots.push(ModuleSnapshot { report, unit, lto_target: None });
        }
    }
    Ok(())
}

/// Replaces the bitcode objects of `build` by the native objects that LTO generates from them, so
/// that later links do not repeat LTO.
fn run_lto(replayer: &BuildReplayer, plan: &Path, build: &mut ReplayedBuild) -> Result<()> {
    let (recorded, inputs) = (replayer.recorded, build.objects.clone());
    for (target_index, target) in recorded.targets.iter().enumerate() {
        let mut bitcode_units = recorded.list_linked_units(target);
        bitcode_units.retain(|&unit| {
            inputs.find_object(recorded, unit).is_some_and(|object| is_bitcode_file(&object))
        });
        let Some(&unit) = bitcode_units.first() else { continue };
        let (objects, reports) = link_with_lto(replayer, target_index, &inputs, plan)?;
        build.objects.added.insert(target_index, objects);
        build.objects.replaced.extend(bitcode_units.iter().map(|&unit| (unit, None)));
        let create_snapshot =
            |report| ModuleSnapshot { report, unit, lto_target: Some(target_index) };
        build.snapshots.extend(reports.into_iter().map(create_snapshot));
    }
    Ok(())
}

/// Links a target, and returns the native objects and the plugin's reports of its LTO modules.
fn link_with_lto(
    replayer: &BuildReplayer,
    target_index: usize,
    inputs: &ObjectOverrides,
    plan: &Path,
) -> Result<(Vec<PathBuf>, Vec<ModuleReport>)> {
    let recorded = replayer.recorded;
    let step = &recorded.steps[recorded.targets[target_index].step_index];
    let output_directory = replayer.create_directory()?;
    let object_directory = replayer.create_directory()?;
    let mode = Some(ReplayMode::SnapshotAtMiddle);
    let options = ReplayOptions { plan: Some(plan), mode, ..ReplayOptions::default() };
    let mut linker = replayer.create_wrapper_command(step, &output_directory, &options);
    linker.args(build_link_arguments(recorded, target_index, inputs));
    linker.arg("-o").arg(output_directory.join("output"));
    if !step.uses_lto {
        // The optimisation level at which the wrapper runs a plan's LTO.
        linker.args(["-flto", "-O3"]);
    }
    let mut object_path_option = OsString::from("--lto-obj-path=");
    object_path_option.push(object_directory.join("part"));
    linker.arg("-Xlinker").arg(object_path_option);
    replayer.run_tool(linker, &output_directory)?;

    let entries = fs::read_dir(object_directory)?;
    let mut objects = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    objects.retain(|object| object.metadata().is_ok_and(|metadata| metadata.len() > 0));
    // Numeric order: `part2` precedes `part10`.
    objects.sort_by_key(|object| (object.as_os_str().len(), object.clone()));
    Ok((objects, ModuleReport::read_all(&output_directory)?))
}

fn is_bitcode_file(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && build_recorder::is_bitcode(&magic)
}
