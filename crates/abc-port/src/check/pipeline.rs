//! The stages of a check: compile, capture or load, save, replay, and run the whole program.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;

use abc_support::{CancellationToken, files};
use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::capture::{Captures, Globals, Recorder, ReferenceRun};
use super::compare::CompareOptions;
use super::config::CheckConfig;
use super::context::CheckContext;
use super::replay::check_routines;
use super::report::CheckReport;
use super::routine_selection::select_routines;
use super::whole_program::check_whole_program;
use crate::build::{BuildContext, CompiledPort, FortranSources, FortranUnits, Linker};
use crate::memory::ChunkStore;
use crate::program::{FortranProgram, read_program};

/// The index of a capture file: the sources' hashes, their IR, and the captures.
type CaptureIndex = (Vec<u64>, FortranUnits, Captures);

pub fn check_port(config: &CheckConfig, cancellation: &CancellationToken) -> Result<CheckReport> {
    let build_context = &BuildContext::with_sandbox(cancellation)?;
    let (mut store, fortran, loaded_captures) = load_or_compile(config, build_context)?;
    let is_loaded = loaded_captures.is_some();
    let program = &read_program(&fortran.units)?;
    let port = (!config.port.files.is_empty())
        .then(|| CompiledPort::compile(build_context, &config.port, &fortran, program))
        .transpose()?;
    let routines = &select_routines(config, program, port.as_ref(), loaded_captures.as_ref())?;
    let checks_whole_program = !is_loaded
        && port.as_ref().is_some_and(|port| config.routines.is_empty() || port.has_checkpoints());
    tracing::info!(routine_count = routines.len(), checks_whole_program, "selected the routines");

    // Saved objects can be reused only if they are instrumented for the same routines.
    let captured_routines = match &loaded_captures {
        Some(captures) => captures.call_counts.keys().copied().collect(),
        None => routines.clone(),
    };
    let mut captures = loaded_captures.unwrap_or_default();
    let linker =
        &Linker::new(build_context, program, &fortran, &config.port.link_flags, captured_routines)?;
    for &(source_hash, chunk) in &captures.objects {
        linker.add_cached_object(source_hash, &store.get(chunk)?)?;
    }
    let fortran_executable = (!is_loaded).then(|| linker.link_instrumented()).transpose()?;
    let ported_executable = port.as_ref().map(|port| linker.link_ported(port)).transpose()?;
    if let Some(executable) = &fortran_executable {
        captures.symbols = executable.symbols.clone();
    }
    let globals = &Globals::new(program, &captures.symbols);

    let mut reference_runs = Vec::new();
    if let Some(executable) = &fortran_executable {
        let mut recorder = Recorder {
            build_context,
            program,
            globals,
            executable,
            routines,
            selection: &config.calls,
            checks_whole_program,
            store: &mut store,
            captures: &mut captures,
        };
        for workload in &config.workloads {
            reference_runs.push(recorder.record_run(workload)?);
        }
    }
    validate_variable_names(&config.compare_options, program, &reference_runs)?;
    if let Some(path) = &config.save_path {
        save_captures(path, &config.fortran, &fortran, linker, &mut captures, &mut store)?;
    }

    let context = CheckContext {
        build_context,
        program,
        globals,
        store: &store,
        captures: &captures,
        options: &config.compare_options,
        timeout: config.timeout,
        linker,
        fortran_executable: fortran_executable.map_or_else(OnceCell::new, OnceCell::from),
        compares_replay_outputs: !checks_whole_program,
    };
    let linked_port = ported_executable.as_ref().zip(port.as_ref());
    let mut report = check_routines(&context, routines, linked_port)?;
    if let Some((executable, port)) = linked_port
        && checks_whole_program
        && report.failure.is_none()
    {
        let runs = config.workloads.iter().zip(&reference_runs);
        let can_cover_routines = config.routines.is_empty();
        check_whole_program(&context, executable, port, runs, can_cover_routines, &mut report)?;
    }
    report.finalize();
    Ok(report)
}

/// Reads the IR and the captures from `--load`, or else compiles the sources.
fn load_or_compile(
    config: &CheckConfig,
    build_context: &BuildContext,
) -> Result<(ChunkStore, FortranUnits, Option<Captures>)> {
    let Some(path) = &config.load_path else {
        let store = ChunkStore::create(config.save_path.as_deref())?;
        return Ok((store, FortranUnits::compile(build_context, &config.fortran)?, None));
    };
    let (store, (source_hashes, fortran, captures)) = ChunkStore::open::<CaptureIndex>(path)?;
    ensure!(
        config.fortran.files.is_empty() || source_hashes == hash_sources(&config.fortran)?,
        "--load {} was captured from different sources than --fortran; create it again with --save",
        path.display()
    );
    Ok((store, fortran, Some(captures)))
}

fn save_captures(
    path: &Path,
    sources: &FortranSources,
    fortran: &FortranUnits,
    linker: &Linker,
    captures: &mut Captures,
    store: &mut ChunkStore,
) -> Result<()> {
    for (source_hash, object_path) in linker.list_cached_objects() {
        captures.objects.push((source_hash, store.put(&fs::read(object_path)?)?));
    }
    store.save(&(hash_sources(sources)?, fortran, captures), path)
}

/// The hashes are sorted, so that the order of the sources does not matter.
fn hash_sources(sources: &FortranSources) -> Result<Vec<u64>> {
    let mut hashes = Vec::new();
    for path in sources.resolve_paths()? {
        hashes.push(xxh3_64(&files::read_bytes(&path)?));
    }
    hashes.sort_unstable();
    Ok(hashes)
}

/// Rejects a misspelt name, which would otherwise have no effect.
fn validate_variable_names(
    options: &CompareOptions,
    program: &FortranProgram,
    reference_runs: &[ReferenceRun],
) -> Result<()> {
    let globals = program.variables.iter().map(|variable| &variable.name);
    let arguments_and_results = program.routines.iter().flat_map(|routine| {
        routine.parameters.iter().map(|parameter| &parameter.name).chain([&routine.name])
    });
    let checkpoints = reference_runs.iter().flat_map(|run| run.checkpoints.keys());
    let valid_names: Vec<_> = globals.chain(arguments_and_results).chain(checkpoints).collect();
    for (option, names) in [
        ("--unordered", &options.unordered_variables),
        ("--sum", &options.summed_variables),
        ("--ignore-variables", &options.ignored_variables),
    ] {
        for name in names {
            let variable = name.split('%').next().unwrap_or_default();
            ensure!(
                valid_names.iter().any(|valid_name| valid_name.eq_ignore_ascii_case(variable)),
                "{option}: there is no variable or checkpoint {name}; `abc port scan` lists the variables"
            );
        }
    }
    Ok(())
}
