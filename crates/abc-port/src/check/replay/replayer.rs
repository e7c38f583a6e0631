//! Replays the calls of one routine, reusing a process for as long as its state allows.

use std::time::{Duration, Instant};

use abc_measure::RunStatus;
use anyhow::Result;

use super::entry_state::restore_entry_state;
use super::exit_state::compare_exit_state;
use super::target::ReplayTarget;
use crate::agent::{AgentCommand, AgentEvent, AgentProcess, RunOutputs};
use crate::build::{CompiledPort, LinkedProgram, format_invoker_symbol};
use crate::check::capture::CapturedCall;
use crate::check::context::CheckContext;
use crate::check::report::Difference;
use crate::memory::{Chunk, MemorySnapshot};
use crate::workload::PortWorkload;

/// A process is not reused after a call whose exit snapshot has at least this size, since the
/// memory that a replayed call allocates is never freed.
const MAX_REUSED_PROCESS_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct ReplayResult {
    /// What the call did instead of returning or stopping as the captured call did.
    pub abnormal_behavior: Option<String>,
    pub differences: Vec<Difference>,
    /// The program's exit status, if the call terminated it as the captured call did.
    pub exit_status: Option<RunStatus>,
}

/// The process in which a call can be replayed.
#[derive(Clone, Copy, PartialEq)]
pub enum ProcessChoice {
    Reuse,
    StartNew,
}

pub struct CallReplayer<'a> {
    target: ReplayTarget<'a>,
    /// The storages that affect the routine but that abc cannot set in the port, as indices into
    /// the globals' storages. A call can be replayed only if earlier calls left the right values there.
    pub opaque_storages: Vec<usize>,
    process: Option<AgentProcess<'a>>,
    /// The contents that the opaque storages should have in `process`. `None` forbids its reuse.
    opaque_state: Option<Vec<Chunk>>,
    /// The outputs of the processes that have ended.
    outputs: Vec<RunOutputs>,
}

impl ReplayResult {
    pub fn matches_capture(&self) -> bool {
        self.abnormal_behavior.is_none() && self.differences.is_empty()
    }
}

impl<'a> CallReplayer<'a> {
    pub fn new(
        context: &'a CheckContext,
        executable: &'a LinkedProgram,
        port: Option<&'a CompiledPort>,
        routine_index: usize,
    ) -> Result<Self> {
        let CheckContext { program, globals, .. } = context;
        let target = ReplayTarget::new(context, executable, port, routine_index)?;
        let accesses = program.collect_transitive_accesses(routine_index);
        let opaque_storages = (0..globals.storages.len()).filter(|&index| {
            let (storage, _) = globals.storages[index];
            target.storage_locations[index].is_opaque
                && program.is_ever_written(storage)
                && storage.variables.iter().any(|variable| accesses.contains_key(variable))
        });
        let opaque_storages = opaque_storages.collect();
        Ok(CallReplayer {
            target,
            opaque_storages,
            process: None,
            opaque_state: None,
            outputs: Vec::new(),
        })
    }

    fn get_opaque_state(&self, snapshot: &MemorySnapshot) -> Vec<Chunk> {
        let storages = &self.target.context.globals.storages;
        (self.opaque_storages.iter())
            .filter_map(|&index| snapshot.find_region(storages[index].1.start))
            .flat_map(|region| region.chunks.iter().copied())
            .collect()
    }

    /// Returns `None` if neither the current process nor a new one has the opaque state of `call`.
    pub fn choose_process(&self, call: &CapturedCall) -> Option<ProcessChoice> {
        let required_state = self.get_opaque_state(&call.entry);
        if self.process.is_some() && self.opaque_state.as_ref() == Some(&required_state) {
            return Some(ProcessChoice::Reuse);
        }
        let initial_state = self.get_opaque_state(&self.target.context.captures.initial_globals);
        (required_state == initial_state).then_some(ProcessChoice::StartNew)
    }

    /// If outputs are compared, the process exits normally, so that it flushes its files.
    fn stop_process(&mut self) -> Result<()> {
        let context = self.target.context;
        if let Some(mut process) = self.process.take().filter(|_| context.compares_replay_outputs) {
            process.deadline = Some(Instant::now() + context.compute_timeout(Duration::ZERO));
            let event = process.send_command(AgentCommand::Exit, [0, 0])?;
            process.run_to_end(event)?;
            self.outputs.push(process.take_outputs()?);
        }
        Ok(())
    }

    /// Stops the current process, and returns the outputs of each process so far.
    pub fn take_outputs(&mut self) -> Result<Vec<RunOutputs>> {
        self.stop_process().map(|()| std::mem::take(&mut self.outputs))
    }

    fn start_process(&self) -> Result<AgentProcess<'a>> {
        let ReplayTarget { context, executable, .. } = self.target;
        let workload = PortWorkload::default();
        AgentProcess::start(
            context.build_context,
            executable,
            &workload,
            context.compares_replay_outputs,
        )
    }

    pub fn replay(&mut self, call: &CapturedCall, choice: ProcessChoice) -> Result<ReplayResult> {
        if choice == ProcessChoice::StartNew {
            self.stop_process()?;
        }
        let is_new_process = self.process.is_none();
        let mut process = self.process.take().map_or_else(|| self.start_process(), Ok)?;
        process.deadline = None;
        process.query(AgentCommand::MakeDeterministic, 0)?;
        let layout = restore_entry_state(&self.target, &mut process, call, is_new_process)?;

        let timeout = self.target.context.compute_timeout(call.duration);
        process.deadline = Some(Instant::now() + timeout);
        let abnormal_behavior =
            match self.invoke_routine(&mut process, call, layout.frame_address)? {
                AgentEvent::Terminated(status) => {
                    let behavior =
                        describe_termination(status, timeout) + &process.read_stderr_tail();
                    return Ok(ReplayResult {
                        abnormal_behavior: Some(behavior),
                        ..ReplayResult::default()
                    });
                }
                AgentEvent::Exit if !call.terminates_program => {
                    Some(format!("stops the program{}", process.read_stderr_tail()))
                }
                AgentEvent::Reply(_) if call.terminates_program => {
                    Some("returns, where Fortran stops the program".to_owned())
                }
                _ => None,
            };
        let differences = compare_exit_state(&self.target, &process, call, &layout)?;

        let mut exit_status = None;
        if abnormal_behavior.is_none() && call.terminates_program {
            process.deadline = Some(Instant::now() + timeout);
            exit_status = Some(process.run_to_end(AgentEvent::Exit)?);
            self.outputs.push(process.take_outputs()?);
        } else if abnormal_behavior.is_none() {
            let snapshot_size: u64 = call.exit.regions.iter().map(|region| region.size()).sum();
            let is_reusable =
                snapshot_size < MAX_REUSED_PROCESS_BYTES || !self.opaque_storages.is_empty();
            self.opaque_state = is_reusable.then(|| self.get_opaque_state(&call.exit));
            self.process = Some(process);
        }
        Ok(ReplayResult { abnormal_behavior, differences, exit_status })
    }

    /// Makes the call, and returns the first event that is not a checkpoint.
    fn invoke_routine(
        &self,
        process: &mut AgentProcess,
        call: &CapturedCall,
        frame_address: u64,
    ) -> Result<AgentEvent> {
        let symbol =
            format_invoker_symbol(&self.target.context.program.routines[call.routine_index]);
        let invoker_address = self.target.executable.symbols.get_address(&symbol)?;
        let mut event =
            process.send_command(AgentCommand::Invoke, [invoker_address, frame_address])?;
        while matches!(event, AgentEvent::Checkpoint { .. }) {
            event = process.resume()?;
        }
        Ok(event)
    }
}

/// Returns a verb phrase, such as `crashes with signal 11`.
pub fn describe_termination(status: RunStatus, timeout: Duration) -> String {
    match status {
        RunStatus::TimedOut => {
            format!("is still running after {timeout:.0?}; increase --timeout if it needs longer")
        }
        RunStatus::Signaled(signal) => format!("crashes with signal {signal}"),
        RunStatus::Exited(code) => format!("exits with status {code}"),
    }
}
