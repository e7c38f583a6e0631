//! Looks for a cause of a failure outside abc: a miscompiled baseline, or undefined behaviour in
//! the program. Each function returns a description of the cause, if it finds one.

use abc_measure::{RunResult, RunStatus};
use abc_plan::PlanEntry;
use anyhow::Result;

use super::test_program::{TestBuild, TestProgram};
use crate::build_mode::BuildMode;
use crate::sanitizers::{SanitizerResult, run_sanitizers};

/// `build` is abc's failing build, and `entries` are its recipes.
pub fn diagnose_baseline_miscompilation(
    program: &TestProgram,
    baseline_run: &RunResult,
    build: &TestBuild,
    entries: &[PlanEntry],
) -> Result<Option<String>> {
    let differs_from_baseline = |run: &RunResult| !run.has_same_output(baseline_run);
    // A failure that does not reproduce cannot be attributed to the baseline.
    let Some(abc_run) = run_if_built(program, build)?.filter(differs_from_baseline) else {
        return Ok(None);
    };
    let Some(correct_run) = find_correct_output(program)?.filter(differs_from_baseline) else {
        return Ok(None);
    };
    if abc_run.has_same_output(&correct_run) {
        let cause = "the baseline compiler gives abc's output at -O0 and with -fno-vectorize";
        return Ok(Some(cause.to_owned()));
    }
    if !program.flags.iter().any(|flag| flag.starts_with("-flto")) {
        return Ok(None);
    }
    // Under LTO, abc acts only at the link, and `-fno-vectorize` affects only the compile step.
    let mode = BuildMode::WithEntries(entries, None);
    let run = run_if_built(program, &program.build_with_flags(mode, &["-fno-vectorize"])?)?;
    let cause = "LLVM's vectoriser miscompiles it before the LTO link, where abc starts to act";
    Ok(run.is_some_and(|run| run.has_same_output(&correct_run)).then(|| cause.to_owned()))
}

/// Returns the output on which the baseline compiler's `-O0` and non-vectorised builds agree. `-O0`
/// alone is no proof, because it can legally constant-fold floating-point expressions differently.
fn find_correct_output(program: &TestProgram) -> Result<Option<RunResult>> {
    let run_with_flags = |flags: &[&str]| {
        run_if_built(program, &program.build_with_flags(BuildMode::Baseline, flags)?)
    };
    let runs = run_with_flags(&["-O0"])?.zip(run_with_flags(&["-fno-vectorize", "-fno-lto"])?);
    Ok(runs
        .and_then(|(unoptimized, scalar)| scalar.has_same_output(&unoptimized).then_some(scalar)))
}

/// Returns `None` if the build or its run failed.
fn run_if_built(program: &TestProgram, build: &TestBuild) -> Result<Option<RunResult>> {
    let run = build.failure.is_none().then(|| program.run(build)).transpose()?;
    Ok(run.filter(|run| run.status == RunStatus::Exited(0)))
}

/// Only a sanitizer report inside one of the functions of `failing_entries` counts.
pub fn find_undefined_behavior(
    program: &TestProgram,
    failing_entries: &[PlanEntry],
) -> Result<Option<String>> {
    let result = run_sanitizers(failing_entries, |sanitizers, configure| {
        let build = program.build(BuildMode::Sanitized(sanitizers))?;
        Ok(build.failure.is_none() && program.run_configured(&build, configure).is_ok())
    })?;
    Ok(match result {
        SanitizerResult::UndefinedBehavior(diagnostic) if diagnostic.is_in_failing_function => {
            Some(diagnostic.summary)
        }
        _ => None,
    })
}
