//! Collects a program's execution counts, by building it with counters and running it once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_corpus::ProgramBuilder;
use abc_driver::Language;
use abc_measure::{Core, ExecutionContext, RunOptions};
use abc_plan::{ModuleReport, env_vars};
use anyhow::{Context, Result};
use tempfile::TempDir;

use super::COMMAND_TIMEOUT;
use crate::data::counts::{ProgramCounts, decode_counters};

const RUNTIME_SOURCE: &str = include_str!("counters.c");

pub fn collect_counts(
    builder: &ProgramBuilder,
    context: &ExecutionContext,
    core: Core,
) -> Result<ProgramCounts> {
    let directory = TempDir::new()?;
    let options = RunOptions { core: Some(core), ..RunOptions::new(COMMAND_TIMEOUT) };
    let (mut objects, mut functions, mut counter_count) = (Vec::new(), Vec::new(), 0);
    for source_index in 0..builder.sources.len() {
        let object = directory.path().join(format!("{source_index}.o"));
        let report_directory = TempDir::new()?;
        let mut compiler = builder.trial_compile_command(source_index, &object);
        compiler.env(env_vars::REPORT_DIRECTORY, report_directory.path());
        compiler.env(env_vars::FIRST_COUNTER, counter_count.to_string());
        context.run_command(options, compiler)?.check_success()?;
        let reports = ModuleReport::read_all(report_directory.path())?;
        for function in reports.into_iter().flat_map(|report| report.instrumented) {
            counter_count += function.counter_count();
            functions.push(function);
        }
        objects.push(object);
    }
    let (compiler, runtime_object) = prepare_runtime(directory.path(), counter_count)?;
    context.run_command(options, compiler)?.check_success()?;
    objects.push(runtime_object);

    let executable = directory.path().join("instrumented");
    builder.link(&objects, 0, &executable)?;
    let run = context.run_command(options, builder.workload_command(&executable))?;
    run.check_success().context("the instrumented workload failed")?;
    let (functions, branches) = decode_counters(functions, &read_counters(&executable)?);
    Ok(ProgramCounts {
        program: builder.program.name.clone(),
        package: builder.program.package().to_owned(),
        digest: builder.digest.clone(),
        functions,
        branches,
    })
}

/// Writes the runtime's source, and returns the command that compiles it and the resulting object.
fn prepare_runtime(directory: &Path, counter_count: usize) -> Result<(Command, PathBuf)> {
    let (source, object) = (directory.join("counters.c"), directory.join("counters.o"));
    fs::write(&source, RUNTIME_SOURCE)?;
    let mut compiler = Language::C.baseline_compiler().create_command();
    compiler.arg(format!("-DCOUNTER_COUNT={counter_count}"));
    compiler.arg("-c").arg(source).arg("-o").arg(&object);
    Ok((compiler, object))
}

fn read_counters(executable: &Path) -> Result<Vec<u64>> {
    let bytes = fs::read(executable.with_extension("counts")).context(
        "the workload wrote no counters; it must return from main or call exit, not _exit",
    )?;
    Ok(bytes.as_chunks().0.iter().map(|&counter| u64::from_ne_bytes(counter)).collect())
}
