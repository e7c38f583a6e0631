//! `abc port scan`: a flat profile of the program, and the globals that each routine accesses.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::process::Command;
use std::time::Duration;

use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunStatus, SamplingClock};
use abc_report::Table;
use abc_support::CancellationToken;
use anyhow::{Context, Result};
use serde::Serialize;

use crate::build::{BuildContext, FortranSources, FortranUnits, LinkedProgram, Linker};
use crate::generated::LIBRARY_MODULE;
use crate::program::{FortranProgram, MAIN_SYMBOL, ModRef, read_program};
use crate::workload::PortWorkload;

/// With fewer profile samples than this, no time fractions are reported.
const MIN_SAMPLE_COUNT: u32 = 20;
const UNLIMITED_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Serialize)]
pub struct ScanReport {
    /// In decreasing order of self time.
    routines: Vec<RoutineSummary>,
    #[serde(rename = "samples")]
    sample_count: u32,
    /// The fraction of the time outside the program's routines: mostly I/O in flang's runtime.
    #[serde(rename = "runtime_share")]
    runtime_fraction: Option<f64>,
    /// The COMMON blocks that different routines declare with different layouts.
    #[serde(rename = "varying_blocks")]
    inconsistent_common_blocks: Vec<CommonBlock>,
}

#[derive(Serialize)]
struct RoutineSummary {
    name: String,
    symbol: String,
    #[serde(rename = "place")]
    source_location: String,
    /// `None` if the profile has too few samples.
    #[serde(rename = "share")]
    time_fraction: Option<f64>,
    arguments: Vec<String>,
    #[serde(rename = "calls")]
    callees: Vec<String>,
    /// The source location of the routine's first I/O statement.
    #[serde(rename = "input_output")]
    io_location: Option<String>,
    globals: Vec<GlobalUse>,
}

#[derive(Serialize)]
struct GlobalUse {
    name: String,
    #[serde(rename = "home")]
    storage_class: String,
    declaration: String,
    offset: u64,
    reads: bool,
    writes: bool,
    equivalent_to: Vec<String>,
}

#[derive(Serialize)]
struct CommonBlock {
    name: String,
    layouts: Vec<CommonBlockLayout>,
}

#[derive(Serialize)]
struct CommonBlockLayout {
    routines: Vec<String>,
    variables: Vec<String>,
}

#[derive(Default)]
struct FlatProfile {
    /// Self samples, by routine index.
    routine_samples: BTreeMap<usize, u32>,
    total_sample_count: u32,
}

impl FlatProfile {
    fn get_sample_count(&self, routine_index: usize) -> u32 {
        self.routine_samples.get(&routine_index).copied().unwrap_or(0)
    }

    fn compute_fraction(&self, sample_count: u32) -> Option<f64> {
        (self.total_sample_count >= MIN_SAMPLE_COUNT)
            .then(|| f64::from(sample_count) / f64::from(self.total_sample_count))
    }
}

/// With `routine_name`, it reports only that routine, and includes the globals of its callees.
pub fn scan_program(
    sources: &FortranSources,
    link_flags: &[String],
    workloads: &[PortWorkload],
    routine_name: Option<&str>,
    cancellation: &CancellationToken,
) -> Result<ScanReport> {
    let build_context = BuildContext::with_sandbox(cancellation)?;
    let fortran = FortranUnits::compile(&build_context, sources)?;
    let program = read_program(&fortran.units)?;
    let selected_routine =
        routine_name.map(|name| program.resolve_routine_name(name)).transpose()?;

    let mut profile = FlatProfile::default();
    if program.find_routine_by_symbol(MAIN_SYMBOL).is_some() {
        let linker = Linker::new(&build_context, &program, &fortran, link_flags, Vec::new())?;
        profile = profile_program(&build_context, &program, &linker.link_profiled()?, workloads)?;
    }

    let is_listed = |&index: &usize| match selected_routine {
        Some(selected_index) => index == selected_index,
        None => {
            profile.get_sample_count(index) > 0
                || program.routines[index].module.as_deref() != Some(LIBRARY_MODULE)
        }
    };
    let mut routine_indices: Vec<_> = (0..program.routines.len()).filter(is_listed).collect();
    routine_indices.sort_by_key(|&index| Reverse(profile.get_sample_count(index)));
    let routines = routine_indices.into_iter().map(|index| {
        let time_fraction = profile.compute_fraction(profile.get_sample_count(index));
        summarize_routine(&program, index, time_fraction, selected_routine.is_some())
    });
    let attributed_count: u32 = profile.routine_samples.values().sum();
    Ok(ScanReport {
        routines: routines.collect(),
        sample_count: profile.total_sample_count,
        runtime_fraction: profile.compute_fraction(profile.total_sample_count - attributed_count),
        inconsistent_common_blocks: find_inconsistent_common_blocks(&program),
    })
}

fn profile_program(
    build_context: &BuildContext,
    program: &FortranProgram,
    executable: &LinkedProgram,
    workloads: &[PortWorkload],
) -> Result<FlatProfile> {
    let _span = tracing::info_span!("profile_program").entered();
    let execution = ExecutionContext::local(build_context.cancellation.clone());
    let mut flat_profile = FlatProfile::default();
    for workload in workloads {
        let mut command = Command::new(&executable.path);
        command.args(&workload.arguments);
        let stdin = workload.copy_stdin(build_context)?;
        let command = CommandSpec::from(command)
            .with_stdin(&stdin)
            .with_view(build_context.create_sandbox_view()?);
        let options = RunOptions {
            sampling_clock: Some(SamplingClock::Wall),
            ..RunOptions::new(UNLIMITED_TIMEOUT)
        };
        let mut result = execution.run_command(options, command)?;
        // A non-zero exit status is not a failure: `STOP 1` is a normal way to end.
        if !matches!(result.status, RunStatus::Exited(_)) {
            result = result.check_success().context("the Fortran program failed")?;
        }
        let profile = result.profile.unwrap_or_default();
        flat_profile.total_sample_count += profile.total_sample_count;
        for (symbol, sample_count) in profile.samples {
            if let Some(index) = program.find_routine_by_symbol(&symbol.name) {
                *flat_profile.routine_samples.entry(index).or_default() += sample_count;
            }
        }
    }
    Ok(flat_profile)
}

fn format_variable(program: &FortranProgram, variable_index: usize) -> String {
    let variable = &program.variables[variable_index];
    program.format_declaration(None, &variable.name, &variable.declaration)
}

fn format_routine_names<'a>(
    program: &FortranProgram,
    routine_indices: impl IntoIterator<Item = &'a usize>,
) -> Vec<String> {
    routine_indices.into_iter().map(|&index| program.routines[index].to_string()).collect()
}

fn summarize_routine(
    program: &FortranProgram,
    routine_index: usize,
    time_fraction: Option<f64>,
    includes_callees: bool,
) -> RoutineSummary {
    let routine = &program.routines[routine_index];
    let accesses = if includes_callees {
        program.collect_transitive_accesses(routine_index)
    } else {
        routine.effects.variables.clone()
    };
    let mut globals: Vec<_> = accesses
        .into_iter()
        .filter(|(index, _)| {
            program.is_shared(&program.storages[program.variables[*index].storage])
        })
        .map(|(index, access)| summarize_global_use(program, index, access))
        .collect();
    globals.sort_by_cached_key(|global| {
        (global.storage_class.clone(), global.offset, global.name.clone())
    });
    let arguments = routine.parameters.iter().filter_map(|parameter| {
        let declaration = parameter.declaration.as_ref()?;
        Some(program.format_declaration(Some(routine_index), &parameter.name, declaration))
    });
    let io_statement = routine.effects.first_io_statement.as_ref();
    RoutineSummary {
        name: routine.to_string(),
        symbol: routine.symbol.clone(),
        source_location: routine.source_location.clone(),
        time_fraction,
        arguments: arguments.collect(),
        callees: format_routine_names(program, &routine.effects.callees),
        io_location: io_statement.map(|statement| statement.source_location.clone()),
        globals,
    }
}

fn summarize_global_use(
    program: &FortranProgram,
    variable_index: usize,
    ModRef { reads, writes }: ModRef,
) -> GlobalUse {
    let variable = &program.variables[variable_index];
    let storage = &program.storages[variable.storage];
    let other_indices = storage.variables.iter().filter(|&&index| index != variable_index);
    let aliases = other_indices.map(|&index| &program.variables[index]).filter(|other| {
        other.offset < variable.byte_range().end
            && variable.offset < other.byte_range().end
            && other.declared_in.iter().any(|routine| variable.declared_in.contains(routine))
    });
    GlobalUse {
        name: variable.name.clone(),
        storage_class: storage.storage_class.to_string(),
        declaration: format_variable(program, variable_index),
        offset: variable.offset,
        reads,
        writes,
        equivalent_to: aliases.map(|alias| alias.name.clone()).collect(),
    }
}

fn find_inconsistent_common_blocks(program: &FortranProgram) -> Vec<CommonBlock> {
    let blocks = program.storages.iter().map(|storage| {
        let layouts = program.list_layouts(storage).into_iter().map(|layout| CommonBlockLayout {
            routines: format_routine_names(program, &layout.routines),
            variables: layout
                .variables
                .iter()
                .map(|&index| format_variable(program, index))
                .collect(),
        });
        CommonBlock { name: storage.storage_class.to_string(), layouts: layouts.collect() }
    });
    blocks.filter(|block| block.layouts.len() > 1).collect()
}

fn format_percentage(fraction: Option<f64>) -> String {
    fraction.map_or("-".to_owned(), |fraction| format!("{:.1}%", 100.0 * fraction))
}

impl ScanReport {
    fn tabulate_routines(&self) -> Table {
        let mut table =
            Table::new(["routine", "time", "globals read", "globals written", "I/O", "symbol"])
                .with_numeric_columns();
        for routine in &self.routines {
            table.add_row([
                routine.name.clone(),
                format_percentage(routine.time_fraction),
                routine.globals.iter().filter(|global| global.reads).count().to_string(),
                routine.globals.iter().filter(|global| global.writes).count().to_string(),
                routine.io_location.clone().unwrap_or_default(),
                routine.symbol.clone(),
            ]);
        }
        table
    }
}

impl RoutineSummary {
    fn tabulate_variables(&self) -> Table {
        let mut table = Table::new(["variable", "storage", "access"]);
        for argument in &self.arguments {
            table.add_row([argument, "argument", ""].map(str::to_owned));
        }
        for global in &self.globals {
            let aliases: String =
                global.equivalent_to.iter().map(|name| format!(", EQUIVALENCE {name}")).collect();
            let access = match (global.reads, global.writes) {
                (_, false) => "read",
                (true, true) => "read, written",
                (false, true) => "written",
            };
            let storage = format!("{}{aliases}", global.storage_class);
            table.add_row([global.declaration.clone(), storage, access.to_owned()]);
        }
        table
    }
}

impl fmt::Display for ScanReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n\n", self.tabulate_routines())?;
        if self.sample_count < MIN_SAMPLE_COUNT {
            write!(f, "No profile: the run is too short, or the sources have no main program.")?;
        } else {
            let percentage = format_percentage(self.runtime_fraction);
            write!(f, "{percentage} of the {} samples are in flang's runtime.", self.sample_count)?;
        }
        for routine in &self.routines {
            if !routine.globals.is_empty() || self.routines.len() == 1 {
                let table = routine.tabulate_variables();
                write!(f, "\n\n{}, at {}:\n\n{table}", routine.name, routine.source_location)?;
            }
        }
        for CommonBlock { name, layouts } in &self.inconsistent_common_blocks {
            write!(f, "\n\n{name} has {} different layouts:", layouts.len())?;
            for CommonBlockLayout { routines, variables } in layouts {
                write!(f, "\n  in {}: {}", routines.join(", "), variables.join("; "))?;
            }
        }
        Ok(())
    }
}
