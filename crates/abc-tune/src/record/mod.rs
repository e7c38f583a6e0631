//! Runs the user's build once, records its compiles and links, and calibrates the workloads.

pub mod output_checker;
pub mod recorded_build;
pub mod run_sandbox;
mod source_patterns;
pub mod workloads;

use std::fs;
use std::path::Path;
use std::time::Duration;

use abc_driver::create_build_command;
use abc_measure::ExecutionContext;
use abc_measure::sandbox::View;
use abc_measure::staleness::StaleFiles;
use abc_plan::env_vars;
use abc_support::Budget;
use anyhow::Result;
use tracing::{debug, info_span};

use self::output_checker::OutputChecker;
use self::recorded_build::{RecordedBuild, run_build};
use self::workloads::WorkloadSet;
use crate::budget::CommandDurations;
use crate::config::TuneConfig;

/// The build system reruns only the steps whose outputs have a stale mtime. Each pass records one
/// more level of dependencies to mark as stale: the program, its libraries, and their objects.
const MAX_RECORDING_PASSES: usize = 4;

pub struct Recording {
    pub build: RecordedBuild,
    pub workloads: WorkloadSet,
    pub durations: CommandDurations,
}

/// Repeats the build until it has recorded how every file that the workloads load is produced.
pub fn record_build(
    config: &TuneConfig,
    context: &ExecutionContext,
    budget: Budget,
    view: View,
    work_directory: &Path,
) -> Result<Recording> {
    let _span = info_span!("record").entered();
    let checker = OutputChecker::new(config)?;
    let store = work_directory.join("recorded");
    fs::create_dir_all(&store)?;
    let host_view = view.with_shared_directory(work_directory);
    let workload_commands = config.runs.iter().map(|workload| workload.command.as_str());
    let mut stale_files = StaleFiles::find(workload_commands, work_directory, &host_view)?;
    let (mut output_layer, mut longest_build, mut pass_count) = (None, Duration::ZERO, 0);
    loop {
        pass_count += 1;
        let mut command = create_build_command(&config.build)?;
        command.env(env_vars::RECORD_DIRECTORY, &store).env(env_vars::MODEL, "off");
        command.env_remove(env_vars::PLAN);
        let stale_directory = tempfile::tempdir_in(work_directory)?;
        let stale_layer = stale_files.create_layer(stale_directory.path())?;
        let stale_view = host_view.clone().with_layer(&stale_layer);
        let start_time = context.clock.now();
        let layer =
            run_build(context, &budget, command, stale_view, &mut output_layer, work_directory)?;
        longest_build = longest_build.max(context.clock.elapsed_since(start_time));

        // The workloads run without the stale layer, so that they see the real mtimes.
        let view = host_view.clone().with_layer(layer);
        let workloads =
            WorkloadSet::calibrate(config, &checker, context, budget, &view, work_directory)?;
        let loaded_objects = &workloads.loaded_objects;
        let build = RecordedBuild::from_store(&config.build, view, store.clone(), loaded_objects)?;
        debug!(pass_count, step_count = build.steps.len(), unit_count = build.units.len());

        let mut needs_another_pass = false;
        if pass_count < MAX_RECORDING_PASSES {
            for file in build.find_unrecorded_files(loaded_objects) {
                needs_another_pass |= stale_files.add_file_and_adjacent_objects(&file, &build.view);
            }
        }
        if !needs_another_pass {
            build.check_is_tunable(loaded_objects)?;
            let durations =
                CommandDurations { build: longest_build, run: workloads.compute_total_duration() };
            return Ok(Recording { build, workloads, durations });
        }
    }
}
