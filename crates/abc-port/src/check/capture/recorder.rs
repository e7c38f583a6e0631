//! Runs the Fortran program, and records sampled calls, checkpoints and its final state.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use abc_measure::RunStatus;
use abc_report::Progress;
use anyhow::{Context, Result, bail};

use super::arguments::{Argument, locate_arguments};
use super::globals::Globals;
use super::records::{CapturedCall, Captures, CheckpointSample, CheckpointSamples, ReferenceRun};
use super::sampling::CallSelection;
use crate::agent::{AgentCommand, AgentEvent, AgentProcess, RunOutputs};
use crate::build::{
    BuildContext, FRAME_SLOT_BYTES, LinkedProgram, compute_frame_size, format_countdown_symbol,
};
use crate::memory::{
    ArrayView, ChunkStore, Content, DescriptorTarget, Memory, MemorySnapshot,
    dereference_descriptor,
};
use crate::program::{Declaration, DerivedType, ElementType, FortranProgram, Indirection, Routine};
use crate::workload::PortWorkload;

/// Beyond this size, only the calls that `--calls` lists are captured.
const MAX_STORE_BYTES: u64 = 4 << 30;
/// The limit on the passes that are captured for each checkpoint name.
const MAX_CHECKPOINT_PASS_COUNT: u64 = 100_000;
/// The fixed cost of capturing a region, as the number of bytes that take the same time to copy.
const REGION_OVERHEAD_BYTES: u64 = 4096;
/// A call number that no run reaches.
const UNREACHABLE_CALL_NUMBER: u64 = i64::MAX as u64;

pub struct Recorder<'a> {
    pub build_context: &'a BuildContext,
    pub program: &'a FortranProgram,
    pub globals: &'a Globals<'a>,
    pub executable: &'a LinkedProgram,
    /// The routines whose calls are captured.
    pub routines: &'a [usize],
    pub selection: &'a CallSelection,
    /// If set, checkpoints, outputs and the final globals are recorded too.
    pub checks_whole_program: bool,
    pub store: &'a mut ChunkStore,
    pub captures: &'a mut Captures,
}

/// A captured call that has not returned yet.
struct ActiveCall {
    call: CapturedCall,
    frame_address: u64,
    start_time: Instant,
}

impl Recorder<'_> {
    pub fn record_run(&mut self, workload: &PortWorkload) -> Result<ReferenceRun> {
        let _span =
            tracing::info_span!("record_run", workload = workload.format_as_shell()).entered();
        let program = self.program;
        let mut process = AgentProcess::start(
            self.build_context,
            self.executable,
            workload,
            self.checks_whole_program,
        )?;
        self.prepare_process(&mut process)?;
        let mut next_call_numbers = self.arm_countdowns(&process)?;

        let mut active_calls = Vec::new();
        let mut checkpoints = BTreeMap::<_, CheckpointSamples>::new();
        let (mut sequence_number, mut final_globals) = (0, None);
        let (progress, start_time) = (Progress::new_unbounded("capturing"), Instant::now());
        let status = loop {
            match process.resume()? {
                AgentEvent::Enter { routine_index, frame_address } => {
                    let routine = &program.routines[routine_index];
                    let number = next_call_numbers[&routine_index];
                    progress.set_status(&format!("call {number} of {routine}"));
                    progress.advance();
                    let call = self
                        .capture_entry(&mut process, routine_index, frame_address, workload, number)
                        .with_context(|| format!("cannot capture call {number} of {routine}"))?;
                    let next_number = self.select_next_call(&call);
                    set_countdown(&process, routine, next_number - number)?;
                    next_call_numbers.insert(routine_index, next_number);
                    active_calls.push(ActiveCall {
                        call,
                        frame_address,
                        start_time: Instant::now(),
                    });
                }
                AgentEvent::Leave => {
                    let call = active_calls.pop().context("a captured call returned twice")?;
                    self.capture_exit(&process, call)?;
                }
                AgentEvent::Checkpoint { name, array } if self.checks_whole_program => {
                    sequence_number += 1;
                    let samples = checkpoints.entry(name.clone()).or_default();
                    self.capture_checkpoint(
                        &process,
                        &name,
                        array.address,
                        sequence_number,
                        samples,
                    )?;
                }
                AgentEvent::Exit => {
                    while let Some(mut active_call) = active_calls.pop() {
                        active_call.call.terminates_program = true;
                        self.capture_exit(&process, active_call)?;
                    }
                    self.count_calls(&process, &next_call_numbers)?;
                    if self.checks_whole_program {
                        final_globals = Some(self.capture_memory(&process, &[])?);
                    }
                }
                AgentEvent::Terminated(status) => break status,
                _ => {}
            }
        };
        self.check_exit_status(&mut process, status, workload)?;
        let outputs =
            if self.checks_whole_program { process.take_outputs()? } else { RunOutputs::default() };
        Ok(ReferenceRun {
            status,
            duration: start_time.elapsed(),
            outputs,
            checkpoints,
            final_globals,
        })
    }

    /// Configures the agent, and captures the initial values of the SAVE variables.
    fn prepare_process(&mut self, process: &mut AgentProcess) -> Result<()> {
        let program = self.program;
        let mut declarations = self
            .routines
            .iter()
            .flat_map(|&index| program.routines[index].parameter_declarations());
        let needs_allocation_ends = declarations.any(|declaration| {
            declaration.is_direct()
                && (declaration.is_array()
                    || declaration.compute_size(&program.derived_types).is_none())
        });
        if needs_allocation_ends {
            process.query(AgentCommand::TrackAllocations, 0)?;
        }
        if self.checks_whole_program {
            process.query(AgentCommand::MakeDeterministic, 0)?;
        }
        let ranges = (self.globals.storages.iter())
            .filter(|(storage, _)| program.find_owning_routine(storage).is_some())
            .map(|(_, range)| range.clone())
            .collect();
        let warnings = &mut self.captures.warnings;
        self.captures.initial_globals =
            MemorySnapshot::capture(process, ranges, Vec::new(), &[], self.store, warnings)?;
        Ok(())
    }

    /// Returns the number of the first call to capture, by routine index.
    fn arm_countdowns(&self, process: &AgentProcess) -> Result<BTreeMap<usize, u64>> {
        let first_number = self.selection.find_next_call(0, 0).unwrap_or(UNREACHABLE_CALL_NUMBER);
        let entries = self.routines.iter().map(|&index| {
            set_countdown(process, &self.program.routines[index], first_number)?;
            Ok((index, first_number))
        });
        entries.collect()
    }

    fn select_next_call(&mut self, call: &CapturedCall) -> u64 {
        let is_sampling = matches!(self.selection, CallSelection::Sample);
        if is_sampling && self.store.size() > MAX_STORE_BYTES && call.number > 1 {
            self.captures.warnings.insert(format!(
                "The captures exceeded {} GiB, so later calls were not sampled.",
                MAX_STORE_BYTES >> 30
            ));
            return UNREACHABLE_CALL_NUMBER;
        }
        let regions = call.entry.regions.iter();
        let cost: u64 = regions.map(|region| region.size() + REGION_OVERHEAD_BYTES).sum();
        // All routines share the sampling budget, so each one's cost is scaled by their number.
        let total_cost = cost * self.routines.len() as u64;
        self.selection.find_next_call(call.number, total_cost).unwrap_or(UNREACHABLE_CALL_NUMBER)
    }

    fn capture_memory(
        &mut self,
        process: &AgentProcess,
        arguments: &[Argument],
    ) -> Result<MemorySnapshot> {
        let roots = arguments.iter().map(|argument| argument.view.clone()).collect();
        self.globals.capture_snapshot(process, roots, self.store, &mut self.captures.warnings)
    }

    fn capture_entry(
        &mut self,
        process: &mut AgentProcess,
        routine_index: usize,
        frame_address: u64,
        workload: &PortWorkload,
        number: u64,
    ) -> Result<CapturedCall> {
        let routine = &self.program.routines[routine_index];
        let frame = process.read_bytes(frame_address, compute_frame_size(routine) as u64)?;
        let arguments =
            locate_arguments(process, self.program, routine, &frame, &mut self.captures.warnings)?;
        Ok(CapturedCall {
            routine_index,
            workload: workload.format_as_shell(),
            number,
            frame,
            entry: self.capture_memory(process, &arguments)?,
            arguments,
            exit: MemorySnapshot::default(),
            terminates_program: false,
            duration: Duration::ZERO,
        })
    }

    fn capture_exit(&mut self, process: &AgentProcess, active_call: ActiveCall) -> Result<()> {
        let ActiveCall { mut call, frame_address, start_time } = active_call;
        call.duration = start_time.elapsed();
        let result_slot = &mut call.frame[..FRAME_SLOT_BYTES];
        process.read(frame_address, result_slot)?;
        call.exit = self.capture_memory(process, &call.arguments)?;
        self.captures.calls.push(call);
        Ok(())
    }

    fn capture_checkpoint(
        &mut self,
        process: &AgentProcess,
        name: &str,
        descriptor_address: u64,
        sequence_number: u64,
        checkpoint: &mut CheckpointSamples,
    ) -> Result<()> {
        let (derived_types, warnings) = (&self.program.derived_types, &mut self.captures.warnings);
        checkpoint.pass_count += 1;
        let is_over_limit = checkpoint.pass_count > MAX_CHECKPOINT_PASS_COUNT
            || self.store.size() > MAX_STORE_BYTES;
        if checkpoint.pass_count > 1 && is_over_limit {
            warnings.insert(format!(
                "Only the first {} passes through the checkpoint {name} are compared.",
                checkpoint.samples.len()
            ));
            return Ok(());
        }
        let view = read_checkpoint_view(process, name, descriptor_address, derived_types)?;
        let roots = vec![view.clone()];
        let snapshot = MemorySnapshot::capture(
            process,
            Vec::new(),
            roots,
            derived_types,
            self.store,
            warnings,
        )?;
        checkpoint.samples.push(CheckpointSample { sequence_number, view, snapshot });
        Ok(())
    }

    /// Derives each routine's total number of calls from what remains of its countdown.
    fn count_calls(
        &mut self,
        process: &AgentProcess,
        next_call_numbers: &BTreeMap<usize, u64>,
    ) -> Result<()> {
        for (&index, next_number) in next_call_numbers {
            let countdown =
                process.read_u64(get_countdown_address(process, &self.program.routines[index])?)?;
            *self.captures.call_counts.entry(index).or_default() +=
                next_number.wrapping_sub(countdown);
        }
        Ok(())
    }

    /// A non-zero exit status is only a warning, since `STOP 1` is a normal way to end.
    fn check_exit_status(
        &mut self,
        process: &mut AgentProcess,
        status: RunStatus,
        workload: &PortWorkload,
    ) -> Result<()> {
        let workload_clause = match workload.format_as_shell() {
            text if text.is_empty() => text,
            text => format!(" on the workload `{text}`"),
        };
        let message =
            format!("Fortran program {status}{workload_clause}{}", process.read_stderr_tail());
        match status {
            RunStatus::Exited(0) => {}
            RunStatus::Exited(_) => _ = self.captures.warnings.insert(format!("The {message}")),
            _ => bail!("the {message}"),
        }
        Ok(())
    }
}

fn get_countdown_address(process: &AgentProcess, routine: &Routine) -> Result<u64> {
    process.symbols().get_address(&format_countdown_symbol(routine))
}

/// Requests an [`AgentEvent::Enter`] at the routine's `call_count`th call from now.
pub fn set_countdown(process: &AgentProcess, routine: &Routine, call_count: u64) -> Result<()> {
    process.write(get_countdown_address(process, routine)?, &call_count.to_ne_bytes())
}

/// Returns the array that Fortran passes to `abc_checkpoint`, with lower bounds of 1.
pub fn read_checkpoint_view(
    process: &AgentProcess,
    name: &str,
    descriptor_address: u64,
    derived_types: &[DerivedType],
) -> Result<ArrayView> {
    let declaration = Declaration {
        indirection: Indirection::AssumedShape,
        ..Declaration::scalar(ElementType::Untyped)
    };
    let descriptor =
        ArrayView::scalar(name, Content::Descriptors(declaration), descriptor_address, 0);
    match dereference_descriptor(process, &descriptor, 0, derived_types) {
        DescriptorTarget::Values(view) => Ok(view),
        _ => bail!("the array passed to the checkpoint {name} is not allocated"),
    }
}
