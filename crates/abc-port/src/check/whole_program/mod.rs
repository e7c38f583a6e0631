//! Runs the whole program with the port linked in, and compares checkpoints, globals and outputs.

mod fault_injection;
mod runner;
mod workload_check;

use anyhow::Result;

use super::capture::ReferenceRun;
use super::compare::{Coverage, OutputComparison};
use super::context::CheckContext;
use super::report::{CheckFailure, CheckReport, CheckStatus, RoutineReport};
use crate::build::{CompiledPort, LinkedProgram};
use crate::workload::PortWorkload;
use runner::ProgramRunner;
use workload_check::WorkloadCheck;

/// With `can_cover_routines`, an equal result also counts for each routine whose replay is unchecked,
/// provided that the comparison depends on that routine's results.
pub fn check_whole_program<'r>(
    context: &CheckContext,
    ported_executable: &LinkedProgram,
    port: &CompiledPort,
    runs: impl Iterator<Item = (&'r PortWorkload, &'r ReferenceRun)>,
    can_cover_routines: bool,
    report: &mut CheckReport,
) -> Result<()> {
    let _span = tracing::info_span!("check_whole_program").entered();
    let standalone =
        port.defines("main").then(|| context.linker.link_standalone(port)).transpose()?;
    let executable = standalone.as_ref().unwrap_or(ported_executable);
    let (mut checks, mut summary) = (Vec::new(), OutputComparison::default());
    for (workload, reference) in runs {
        let runner =
            ProgramRunner { context, workload, reference, compares_globals: standalone.is_none() };
        let mut check = WorkloadCheck::new(runner, port);
        if let Some(failure) = check.find_failure(executable, &mut summary)? {
            report_failure(
                report,
                CheckFailure { workload: workload.format_as_shell(), ..failure },
            );
            report.notes.extend(summary.notes);
            return Ok(());
        }
        checks.push(check);
    }

    let OutputComparison { mut unchecked_reasons, notes, coverage, .. } = summary;
    unchecked_reasons.extend(describe_missing_coverage(coverage, report.routines.is_empty()));
    let is_equal = unchecked_reasons.is_empty();
    report.program_status =
        Some(if is_equal { CheckStatus::Equal } else { CheckStatus::Unchecked });
    report.notes.extend(notes.into_iter().chain(unchecked_reasons));
    if can_cover_routines && is_equal {
        for routine in &mut report.routines {
            if routine.status == Some(CheckStatus::Unchecked) && routine.call_count > 0 {
                report.notes.push(check_routine_coverage(&mut checks, routine)?);
            }
        }
    }
    Ok(())
}

fn report_failure(report: &mut CheckReport, mut failure: CheckFailure) {
    if report
        .routines
        .iter()
        .any(|routine| (1..routine.call_count).contains(&routine.compared_count))
    {
        let hint = "The sampled calls are equal. Use `--calls all` to compare every call.";
        failure.hints.push(hint.to_owned());
    }
    report.failure = Some(failure);
    report.program_status = Some(CheckStatus::Differs);
}

/// Returns a note if too little output was compared for an equal result to be evidence.
/// `is_only_check` means that no routine was replayed.
fn describe_missing_coverage(coverage: Coverage, is_only_check: bool) -> Option<String> {
    let Coverage { has_exclusion, has_line, has_value } = coverage;
    let is_sufficient = match (has_exclusion, is_only_check) {
        (false, false) => true,
        (true, true) => has_value,
        _ => has_value || has_line,
    };
    let cause = if has_exclusion {
        "each of its results is ignored, or varies between runs of the Fortran"
    } else {
        "it has no output and no checkpoint"
    };
    (!is_sufficient).then(|| {
        format!("The whole program is unchecked: {cause}. Print a deterministic result, or add a checkpoint.")
    })
}

/// Marks `routine` as covered if, for each variable that its replay could not compare, a fault
/// injected there is detected on some workload. Returns a note with the outcome.
fn check_routine_coverage(
    checks: &mut [WorkloadCheck],
    routine: &mut RoutineReport,
) -> Result<String> {
    let (name, variables) = (&routine.name, &routine.nondeterministic_variables);
    'variables: for variable in variables.iter().chain(variables.is_empty().then_some(&None)) {
        for check in &mut *checks {
            if check.detects_injected_fault(routine.routine_index, variable.as_deref())? {
                continue 'variables;
            }
        }
        return Ok(format!(
            "The whole-program run does not check {name}: corrupting {} after its calls changes \
             nothing that is compared. Print a result that depends on it, or add a checkpoint.",
            variable.as_deref().unwrap_or("its results")
        ));
    }
    routine.is_covered_by_program = true;
    Ok(format!("The whole-program run checks {name}, since the compared results depend on it."))
}
