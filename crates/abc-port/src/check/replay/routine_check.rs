//! Replays each routine's captured calls in the port, until one differs.

use abc_report::Progress;
use anyhow::Result;

use super::replayer::{CallReplayer, ProcessChoice, ReplayResult, describe_termination};
use crate::agent::RunOutputs;
use crate::build::{CompiledPort, LinkedProgram};
use crate::check::capture::{CapturedCall, Captures};
use crate::check::compare::{
    MAX_CONTROL_RUN_COUNT, NondeterministicOutput, OutputComparer, OutputComparison,
};
use crate::check::context::CheckContext;
use crate::check::report::{CheckFailure, CheckReport, CheckStatus, RoutineReport};

/// The state of the check of one routine.
struct RoutineCheck<'a> {
    context: &'a CheckContext<'a>,
    port: &'a CompiledPort,
    replayer: CallReplayer<'a>,
    /// The calls replayed in the port so far.
    history: Vec<(&'a CapturedCall, ProcessChoice)>,
    /// The replayer of the Fortran itself, and the number of calls of `history` that it has replayed.
    control: Option<(CallReplayer<'a>, usize)>,
    report: &'a mut RoutineReport,
    notes: &'a mut Vec<String>,
}

/// Replays the calls of each routine. If `linked_port` is `None`, it only reports the call counts.
pub fn check_routines(
    context: &CheckContext,
    routine_indices: &[usize],
    linked_port: Option<(&LinkedProgram, &CompiledPort)>,
) -> Result<CheckReport> {
    let _span = tracing::info_span!("check_routines").entered();
    let CheckContext { program, captures, .. } = context;
    let mut report = CheckReport {
        notes: captures.warnings.iter().cloned().collect(),
        ..CheckReport::default()
    };
    let progress = Progress::new("replaying", captures.calls.len());
    for &routine_index in routine_indices {
        let calls = list_calls(captures, routine_index);
        let call_count = captures.call_counts.get(&routine_index).copied();
        let mut routine_report = RoutineReport {
            name: program.routines[routine_index].to_string(),
            call_count: call_count.unwrap_or(0),
            captured_count: calls.len() as u64,
            routine_index,
            ..RoutineReport::default()
        };
        if calls.is_empty() {
            report.notes.push(describe_missing_calls(&routine_report.name, call_count));
            routine_report.status = Some(CheckStatus::Unchecked);
        } else if let Some((executable, port)) = linked_port {
            let check = RoutineCheck {
                context,
                port,
                replayer: CallReplayer::new(context, executable, Some(port), routine_index)?,
                history: Vec::new(),
                control: None,
                report: &mut routine_report,
                notes: &mut report.notes,
            };
            let failure = check.run(&calls, &progress)?;
            report.failure = report.failure.or(failure);
        }
        tracing::info!(routine = routine_report.name, status = ?routine_report.status, "checked");
        report.routines.push(routine_report);
    }
    Ok(report)
}

/// Returns a routine's calls in the order in which they started.
fn list_calls(captures: &Captures, routine_index: usize) -> Vec<&CapturedCall> {
    let mut calls: Vec<_> =
        captures.calls.iter().filter(|call| call.routine_index == routine_index).collect();
    // They are stored in the order in which they returned, which differs under recursion.
    for workload_calls in calls.chunk_by_mut(|call, next| call.workload == next.workload) {
        workload_calls.sort_by_key(|call| call.number);
    }
    calls
}

fn describe_missing_calls(name: &str, call_count: Option<u64>) -> String {
    match call_count {
        None => format!("The captures have no calls of {name}."),
        Some(0) => format!(
            "The program never calls {name}. Add a workload that does, or list it in --ignore-routines."
        ),
        Some(count) => format!("--calls selects none of the {count} calls of {name}."),
    }
}

impl<'a> RoutineCheck<'a> {
    /// Sets the routine's status, and returns its failure if it differs.
    fn run(
        mut self,
        calls: &[&'a CapturedCall],
        progress: &Progress,
    ) -> Result<Option<CheckFailure>> {
        let (program, routine_index) = (self.context.program, self.report.routine_index);
        self.report_opaque_statics();
        let mut failure = self.check_calls(calls, progress)?;
        if failure.is_none() && self.report.status.is_none() && self.context.compares_replay_outputs
        {
            failure = self.check_outputs()?;
        }
        if failure.is_none()
            && !self.port.find_signature_mismatches(&program.routines[routine_index]).is_empty()
        {
            let scope = format!("how {} is called", self.report.name);
            failure = Some(CheckFailure { scope, ..CheckFailure::default() });
        }
        if failure.is_some() {
            self.report.status = Some(CheckStatus::Differs);
        } else if self.report.status.is_none() {
            let is_compared = self.report.compared_count > 0;
            self.report.status =
                Some(if is_compared { CheckStatus::Equal } else { CheckStatus::Unchecked });
        }
        Ok(failure.map(|failure| CheckFailure {
            routine: Some(self.report.name.clone()),
            hints: self.port.list_declaration_warnings(program, routine_index),
            ..failure
        }))
    }

    fn report_opaque_statics(&mut self) {
        let CheckContext { program, globals, .. } = self.context;
        for &index in &self.replayer.opaque_storages {
            let (storage, _) = globals.storages[index];
            self.notes.push(format!(
                "The port has no static variable that matches {} ({}). It is not compared, and only \
                 consecutive calls of {} are replayed.",
                program.variables[storage.variables[0]].name, storage.storage_class, self.report.name
            ));
        }
    }

    fn check_calls(
        &mut self,
        calls: &[&'a CapturedCall],
        progress: &Progress,
    ) -> Result<Option<CheckFailure>> {
        for call in calls {
            progress.advance();
            if let Some(ReplayResult { abnormal_behavior, differences, .. }) =
                self.check_call(call)?
            {
                return Ok(Some(CheckFailure {
                    scope: format!("call {} of {}", call.number, self.report.name),
                    call_number: Some(call.number),
                    workload: call.workload.clone(),
                    abnormal_behavior,
                    differences,
                    ..CheckFailure::default()
                }));
            }
        }
        Ok(None)
    }

    /// Returns how the port differs, if it does. Differences that the control shows too are excluded.
    fn check_call(&mut self, call: &'a CapturedCall) -> Result<Option<ReplayResult>> {
        let Some(choice) = self.replayer.choose_process(call) else { return Ok(None) };
        self.history.push((call, choice));
        let mut result = self.replayer.replay(call, choice)?;
        // An exit status is not captured, so only the control can supply the expected one.
        if result.matches_capture() && !call.terminates_program {
            self.report.compared_count += 1;
            return Ok(None);
        }

        let control = self.advance_control()?;
        if let Some(behavior) = &control.abnormal_behavior {
            self.report.nondeterministic_variables.insert(None);
            self.report_nondeterminism(call, behavior);
            return Ok(None);
        }
        if let (Some(actual), Some(expected)) = (result.exit_status, control.exit_status)
            && actual != expected
        {
            let timeout = self.context.compute_timeout(call.duration);
            let [actual, expected] =
                [actual, expected].map(|status| describe_termination(status, timeout));
            result.abnormal_behavior = Some(format!("{actual}, where Fortran {expected}"));
        }
        let nondeterministic_variables: Vec<_> = (result.differences)
            .extract_if(.., |difference| {
                control.differences.iter().any(|other| other.has_same_variable(difference))
            })
            .map(|difference| difference.variable)
            .collect();
        if !result.matches_capture() || nondeterministic_variables.is_empty() {
            self.report.compared_count += 1;
            return Ok((!result.matches_capture()).then_some(result));
        }
        let behavior = format!(
            "gives different values of {}; --ignore-variables excludes a variable.",
            nondeterministic_variables.join(", ")
        );
        self.report_nondeterminism(call, &behavior);
        self.report
            .nondeterministic_variables
            .extend(nondeterministic_variables.into_iter().map(Some));
        Ok(None)
    }

    /// Marks the routine as unchecked, with a note for the first such call.
    fn report_nondeterminism(&mut self, call: &CapturedCall, control_behavior: &str) {
        if self.report.status.replace(CheckStatus::Unchecked).is_none() {
            self.notes.push(format!(
                "Call {} of {} depends on state that is not captured, such as a file, the clock, \
                 RANDOM_NUMBER or an uninitialised local. When replayed, the Fortran itself \
                 {control_behavior}",
                call.number, self.report.name
            ));
        }
    }

    /// Replays the rest of `history` in the Fortran, with the same process boundaries as in the port,
    /// so that both have the same files and runtime state. Returns the result of the last call.
    fn advance_control(&mut self) -> Result<ReplayResult> {
        let (mut replayer, replayed_count) = match self.control.take() {
            Some(control) => control,
            None => {
                let executable = self.context.get_fortran_executable()?;
                (CallReplayer::new(self.context, executable, None, self.report.routine_index)?, 0)
            }
        };
        let mut result = ReplayResult::default();
        for &(call, choice) in &self.history[replayed_count..] {
            result = replayer.replay(call, choice)?;
        }
        self.control = Some((replayer, self.history.len()));
        Ok(result)
    }

    /// Completes the control, and returns the outputs of each of its processes. The next control
    /// starts from the beginning of `history`.
    fn collect_control_outputs(&mut self) -> Result<Vec<RunOutputs>> {
        self.advance_control()?;
        self.control.take().map_or(Ok(Vec::new()), |(mut replayer, _)| replayer.take_outputs())
    }

    /// Compares the text and files that the replayed calls write, process by process.
    fn check_outputs(&mut self) -> Result<Option<CheckFailure>> {
        let actual_runs = self.replayer.take_outputs()?;
        let performs_io = self.context.program.performs_io(self.report.routine_index);
        if !performs_io && actual_runs.iter().all(RunOutputs::is_empty) {
            return Ok(None);
        }
        let expected_runs = self.collect_control_outputs()?;
        let (mut control_runs, mut unchecked_reasons, mut notes) =
            (Vec::new(), Vec::new(), Vec::new());
        for (process_index, (expected, actual)) in
            expected_runs.iter().zip(&actual_runs).enumerate()
        {
            if let Some(path) = expected.find_default_unit_missing_in(actual) {
                unchecked_reasons.push(format!(
                    "{} writes to a unit that its caller opens, so its replay wrote {} instead. \
                     Check the whole program, without --routine and --load.",
                    self.report.name,
                    path.display()
                ));
                continue;
            }
            let comparison =
                self.compare_process_outputs(expected, actual, process_index, &mut control_runs)?;
            if !comparison.differences.is_empty() {
                return Ok(Some(CheckFailure {
                    scope: format!("what the replayed calls of {} write", self.report.name),
                    differences: comparison.differences,
                    ..CheckFailure::default()
                }));
            }
            unchecked_reasons.extend(comparison.unchecked_reasons);
            notes.extend(comparison.notes);
        }
        if !unchecked_reasons.is_empty() {
            self.report.status = Some(CheckStatus::Unchecked);
        }
        self.notes.extend(unchecked_reasons.into_iter().chain(notes));
        Ok(None)
    }

    /// While the outputs differ, repeats the control to detect nondeterministic output.
    /// `control_runs` caches the outputs of each repetition, by process index.
    fn compare_process_outputs(
        &mut self,
        expected: &RunOutputs,
        actual: &RunOutputs,
        process_index: usize,
        control_runs: &mut Vec<Vec<RunOutputs>>,
    ) -> Result<OutputComparison> {
        let (options, is_reformatted) = (self.context.options, self.port.uses_non_flang_output());
        let compare = |nondeterminism: &NondeterministicOutput| {
            OutputComparer { options, nondeterminism, is_reformatted }.compare(expected, actual)
        };
        let mut nondeterminism = NondeterministicOutput::default();
        let mut comparison = compare(&nondeterminism)?;
        for repetition in 0..MAX_CONTROL_RUN_COUNT {
            if comparison.differences.is_empty() || repetition > 0 && nondeterminism.is_empty() {
                break;
            }
            if control_runs.len() == repetition {
                control_runs.push(self.collect_control_outputs()?);
            }
            if let Some(control) = control_runs[repetition].get(process_index) {
                nondeterminism.add_control(expected, control, options)?;
            }
            comparison = compare(&nondeterminism)?;
        }
        Ok(comparison)
    }
}
