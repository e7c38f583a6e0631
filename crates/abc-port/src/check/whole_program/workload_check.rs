//! The whole-program check on one workload.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::fault_injection::FaultInjector;
use super::runner::{NondeterministicGlobals, ProgramRunner, RunDifferences, RunKind};
use crate::build::{CompiledPort, LinkedProgram};
use crate::check::compare::{
    MAX_CONTROL_RUN_COUNT, NondeterministicOutput, OutputComparer, OutputComparison,
};
use crate::check::report::CheckFailure;

pub struct WorkloadCheck<'a> {
    runner: ProgramRunner<'a>,
    port: &'a CompiledPort,
    nondeterministic_output: NondeterministicOutput,
    nondeterministic_globals: NondeterministicGlobals,
    control_run_count: usize,
    /// The checkpoints that the port reaches.
    compared_checkpoints: BTreeSet<String>,
}

impl<'a> WorkloadCheck<'a> {
    pub fn new(runner: ProgramRunner<'a>, port: &'a CompiledPort) -> Self {
        WorkloadCheck {
            runner,
            port,
            nondeterministic_output: NondeterministicOutput::default(),
            nondeterministic_globals: NondeterministicGlobals::default(),
            control_run_count: 0,
            compared_checkpoints: BTreeSet::new(),
        }
    }

    /// Runs the port. It adds the coverage, notes and unchecked reasons to `summary`.
    pub fn find_failure(
        &mut self,
        executable: &LinkedProgram,
        summary: &mut OutputComparison,
    ) -> Result<Option<CheckFailure>> {
        let port = self.port;
        let (run, comparison) = self
            .run_and_compare(port.uses_non_flang_output(), |runner, ignored| {
                runner.run(executable, RunKind::Port(port, ignored))
            })?;
        summary.notes.extend(comparison.notes);
        summary.unchecked_reasons.extend(comparison.unchecked_reasons);
        summary.coverage.merge(comparison.coverage);
        if !self.nondeterministic_globals.names.is_empty() {
            let names =
                Vec::from_iter(self.nondeterministic_globals.names.iter().map(String::as_str));
            let names = names.join(", ");
            summary.notes.push(format!(
                "Not compared, since runs of the Fortran differ: elements of {names}."
            ));
        }

        let RunDifferences {
            checkpoints,
            pass_counts,
            abnormal_behavior,
            globals: mut differences,
            ..
        } = run;
        if let Some((name, mismatch)) =
            checkpoints.into_iter().min_by_key(|(_, mismatch)| mismatch.sequence_number)
        {
            return Ok(Some(CheckFailure {
                scope: format!("pass {} of the checkpoint {name}", mismatch.pass_number),
                checkpoint: Some(name),
                call_number: Some(mismatch.pass_number),
                differences: mismatch.differences,
                ..CheckFailure::default()
            }));
        }
        let reference_checkpoints = &self.runner.reference.checkpoints;
        if let Some(name) =
            pass_counts.keys().find(|name| !reference_checkpoints.contains_key(*name))
        {
            bail!(
                "the port reaches the checkpoint {name}, but the Fortran does not; use the same names in both"
            );
        }
        if abnormal_behavior.is_none()
            && let Some(failure) = self.compare_pass_counts(&pass_counts, summary)
        {
            return Ok(Some(failure));
        }
        self.compared_checkpoints = pass_counts.into_keys().collect();

        differences.extend(comparison.differences);
        Ok((abnormal_behavior.is_some() || !differences.is_empty()).then(|| CheckFailure {
            scope: "the whole program".to_owned(),
            abnormal_behavior,
            differences,
            ..CheckFailure::default()
        }))
    }

    /// Checks that the port passes through each checkpoint as often as the Fortran.
    fn compare_pass_counts(
        &self,
        pass_counts: &BTreeMap<String, u64>,
        summary: &mut OutputComparison,
    ) -> Option<CheckFailure> {
        let ProgramRunner { context, reference, compares_globals, .. } = self.runner;
        let has_checkpoints = self.port.has_checkpoints();
        for (name, checkpoint) in &reference.checkpoints {
            let (is_ignored, expected_count) =
                (context.options.is_ignored(name), checkpoint.pass_count);
            // A port of single routines may omit their checkpoints, since their calls are compared.
            let is_optional = is_ignored || compares_globals && !has_checkpoints;
            match pass_counts.get(name).copied().unwrap_or(0) {
                count if count == expected_count => summary.coverage.has_value |= !is_ignored,
                0 if is_optional => summary.notes.push(format!("The port never reaches the checkpoint {name}.")),
                0 if !has_checkpoints => summary.unchecked_reasons.push(format!(
                    "The port never reaches the checkpoint {name}. Add it, or list it in --ignore-variables."
                )),
                count => {
                    return Some(CheckFailure {
                        scope: format!("the checkpoint {name}"),
                        checkpoint: Some(name.clone()),
                        abnormal_behavior: Some(format!("reaches the checkpoint {count} times, where Fortran reaches it {expected_count} times")),
                        ..CheckFailure::default()
                    });
                }
            }
        }
        None
    }

    /// Whether corrupting `variable` after the routine's calls changes anything that is compared.
    /// `None` corrupts every variable that the routine modifies.
    pub fn detects_injected_fault(
        &mut self,
        routine_index: usize,
        variable: Option<&str>,
    ) -> Result<bool> {
        let context = self.runner.context;
        let mut has_injected = false;
        let (run, comparison) = self.run_and_compare(false, |runner, ignored| {
            let mut injector = FaultInjector::new(context, routine_index, variable);
            let run = runner.run(
                context.get_fortran_executable()?,
                RunKind::FaultInjected(&mut injector, ignored),
            );
            has_injected = injector.has_injected;
            run
        })?;
        if !has_injected {
            // The routine modifies no variable. If it performs I/O, its output has been compared.
            return Ok(variable.is_none() && context.program.performs_io(routine_index));
        }
        Ok(run.abnormal_behavior.is_some()
            || !run.globals.is_empty()
            || !comparison.differences.is_empty()
            || run.checkpoints.keys().any(|name| self.compared_checkpoints.contains(name)))
    }

    /// Calls `execute`, and removes the differences that control runs of the Fortran show too.
    fn run_and_compare(
        &mut self,
        is_reformatted: bool,
        mut execute: impl FnMut(&ProgramRunner, &NondeterministicGlobals) -> Result<RunDifferences>,
    ) -> Result<(RunDifferences, OutputComparison)> {
        let (options, reference) = (self.runner.context.options, self.runner.reference);
        let mut run = execute(&self.runner, &self.nondeterministic_globals)?;
        loop {
            let comparer = OutputComparer {
                options,
                nondeterminism: &self.nondeterministic_output,
                is_reformatted,
            };
            let comparison = match run.abnormal_behavior {
                None => comparer.compare(&reference.outputs, &run.outputs)?,
                Some(_) => OutputComparison::default(),
            };
            let is_equal = run.abnormal_behavior.is_none()
                && run.checkpoints.is_empty()
                && run.globals.is_empty()
                && comparison.differences.is_empty();
            if is_equal || !self.is_control_run_useful() {
                return Ok((run, comparison));
            }
            self.run_control()?;
            // Globals are compared while the process is alive, so masking them needs another run.
            if !run.globals.is_empty() && !self.nondeterministic_globals.names.is_empty() {
                run.globals = execute(&self.runner, &self.nondeterministic_globals)?.globals;
            }
        }
    }

    fn is_control_run_useful(&self) -> bool {
        let is_deterministic = self.nondeterministic_output.is_empty()
            && self.nondeterministic_globals.names.is_empty();
        self.control_run_count < if is_deterministic { 1 } else { MAX_CONTROL_RUN_COUNT }
    }

    /// Runs the Fortran again, and records what differs from the reference run as nondeterministic.
    fn run_control(&mut self) -> Result<()> {
        self.control_run_count += 1;
        tracing::debug!(run = self.control_run_count, "running the Fortran again as a control");
        let ProgramRunner { context, reference, .. } = self.runner;
        let kind = RunKind::Control(&mut self.nondeterministic_globals);
        let control = self.runner.run(context.get_fortran_executable()?, kind)?;
        if let Some(behavior) = control.abnormal_behavior {
            bail!(
                "the whole program cannot be compared, since a second run of the Fortran itself {behavior}"
            );
        }
        if let Some(name) = control.checkpoints.keys().next() {
            bail!(
                "the checkpoint {name} differs between two runs of the Fortran itself; make it \
                 deterministic, or list it in --ignore-variables"
            );
        }
        self.nondeterministic_output.add_control(
            &reference.outputs,
            &control.outputs,
            context.options,
        )
    }
}
