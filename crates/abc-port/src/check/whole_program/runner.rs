//! Runs a whole program once, and compares its checkpoints and final globals with the reference run.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::fault_injection::FaultInjector;
use crate::agent::{AgentCommand, AgentEvent, AgentProcess, CheckpointArray, RunOutputs};
use crate::build::{CompiledPort, LinkedProgram};
use crate::check::capture::{CheckpointSample, ReferenceRun, read_checkpoint_view};
use crate::check::compare::{IGNORE_NOTHING, IgnorePredicate, MemoryComparer};
use crate::check::context::CheckContext;
use crate::check::replay::describe_termination;
use crate::check::report::Difference;
use crate::memory::{ArrayView, Memory, MemorySnapshot};
use crate::workload::PortWorkload;

/// How a run differs from the reference run. Its outputs have not been compared yet.
#[derive(Default)]
pub struct RunDifferences {
    /// The first differing pass of each checkpoint that has one.
    pub checkpoints: BTreeMap<String, CheckpointMismatch>,
    pub pass_counts: BTreeMap<String, u64>,
    /// Describes the termination, if it differs from that of the reference run.
    pub abnormal_behavior: Option<String>,
    pub globals: Vec<Difference>,
    pub outputs: RunOutputs,
}

pub struct CheckpointMismatch {
    /// Orders the passes through all checkpoints in the reference run.
    pub sequence_number: u64,
    /// Counts the passes through this checkpoint, from 1.
    pub pass_number: u64,
    pub differences: Vec<Difference>,
}

/// The globals whose final values differ between runs of the Fortran itself.
#[derive(Default)]
pub struct NondeterministicGlobals {
    pub names: BTreeSet<String>,
    /// The varying elements' addresses in the reference run. It maps each range's start to its end.
    ranges: BTreeMap<u64, u64>,
    /// The variables that vary as a whole: in their bounds, or as a sum or multiset.
    whole_variables: Vec<Difference>,
}

pub enum RunKind<'a, 'b> {
    /// A run of the port. The given globals are not compared.
    Port(&'a CompiledPort, &'a NondeterministicGlobals),
    /// A repeated run of the Fortran. The globals that differ are added to the given ones.
    Control(&'a mut NondeterministicGlobals),
    /// A run of the Fortran with a routine's results corrupted. The given globals are not compared.
    FaultInjected(&'a mut FaultInjector<'b>, &'a NondeterministicGlobals),
}

pub struct ProgramRunner<'a> {
    pub context: &'a CheckContext<'a>,
    pub workload: &'a PortWorkload,
    pub reference: &'a ReferenceRun,
    /// False for a port with its own `main`, which has its own globals too.
    pub compares_globals: bool,
}

impl NondeterministicGlobals {
    fn contains(&self, address: u64) -> bool {
        self.ranges.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    fn insert_element(&mut self, view: &ArrayView, address: u64) {
        if !self.names.contains(&view.key) {
            self.names.insert(view.key.clone());
        }
        let element_end = address + view.element_size;
        match self.ranges.range_mut(..=address).next_back().filter(|(_, end)| **end >= address) {
            Some((_, end)) => *end = element_end.max(*end),
            None => _ = self.ranges.insert(address, element_end),
        }
    }
}

impl ProgramRunner<'_> {
    pub fn run(&self, executable: &LinkedProgram, mut kind: RunKind) -> Result<RunDifferences> {
        let mut process =
            AgentProcess::start(self.context.build_context, executable, self.workload, true)?;
        process.query(AgentCommand::MakeDeterministic, 0)?;
        if let RunKind::FaultInjected(injector, _) = &kind {
            injector.prepare_process(&mut process)?;
        }
        let timeout = self.context.compute_timeout(self.reference.duration);
        process.deadline = Some(Instant::now() + timeout);

        let final_globals = self.reference.final_globals.as_ref().filter(|_| self.compares_globals);
        let (mut run, mut has_run_exit_handlers) = (RunDifferences::default(), false);
        let status = loop {
            match (process.resume()?, &mut kind) {
                (AgentEvent::Checkpoint { name, array }, _) => {
                    self.handle_checkpoint(&process, name, array, &mut run)?;
                }
                (AgentEvent::Enter { frame_address, .. }, RunKind::FaultInjected(injector, _)) => {
                    // abc's own work does not count toward the timeout.
                    let (deadline, start_time) = (process.deadline.take(), Instant::now());
                    injector.enter_call(&mut process, frame_address)?;
                    process.deadline = deadline.map(|deadline| deadline + start_time.elapsed());
                }
                (AgentEvent::Leave, RunKind::FaultInjected(injector, _)) => {
                    injector.leave_call(&process)?
                }
                (AgentEvent::Exit, kind) => {
                    has_run_exit_handlers = true;
                    if let Some(expected) = final_globals {
                        run.globals = self.compare_globals(&process, expected, kind)?;
                    }
                }
                (AgentEvent::Terminated(status), _) => break status,
                _ => {}
            }
        };
        if status != self.reference.status {
            run.abnormal_behavior =
                Some(describe_termination(status, timeout) + &process.read_stderr_tail());
        } else if final_globals.is_some() && !has_run_exit_handlers {
            run.abnormal_behavior =
                Some("ends without running exit handlers, as _exit does".to_owned());
        }
        run.outputs = process.take_outputs()?;
        Ok(run)
    }

    fn handle_checkpoint(
        &self,
        process: &AgentProcess,
        name: String,
        array: CheckpointArray,
        run: &mut RunDifferences,
    ) -> Result<()> {
        let pass_count = run.pass_counts.entry(name.clone()).or_default();
        let sample = self
            .reference
            .checkpoints
            .get(&name)
            .and_then(|checkpoint| checkpoint.samples.get(*pass_count as usize));
        *pass_count += 1;
        let Some(sample) = sample.filter(|_| !run.checkpoints.contains_key(&name)) else {
            return Ok(());
        };
        let differences = self
            .compare_checkpoint(process, sample, array)
            .with_context(|| format!("cannot compare the checkpoint {name}"))?;
        if !differences.is_empty() {
            let (sequence_number, pass_number) = (sample.sequence_number, *pass_count);
            run.checkpoints
                .insert(name, CheckpointMismatch { sequence_number, pass_number, differences });
        }
        Ok(())
    }

    /// The port's array may have any shape of the right size. It is read in the Fortran's shape.
    fn compare_checkpoint(
        &self,
        process: &AgentProcess,
        CheckpointSample { view: expected, snapshot, .. }: &CheckpointSample,
        CheckpointArray { address, element_count, element_size }: CheckpointArray,
    ) -> Result<Vec<Difference>> {
        let (name, content) = (&expected.key, expected.content.clone());
        let actual = match element_size {
            0 => read_checkpoint_view(process, name, address, &self.context.program.derived_types)?,
            _ => ArrayView::contiguous(
                name,
                content.clone(),
                address,
                element_size,
                &[(1, element_count)],
            ),
        };
        let has_same_size = actual.element_count == expected.element_count
            && actual.element_size == expected.element_size;
        // C passes strings as an array of characters.
        let has_same_byte_count =
            element_size == 1 && element_count == expected.element_count * expected.element_size;
        if !has_same_size && !has_same_byte_count {
            let sizes = [expected, &actual]
                .map(|view| format!("{} of {} bytes", view.element_count, view.element_size));
            return Ok(vec![Difference::new("checkpoint", name, "its size", sizes)]);
        }

        let get_bounds =
            |view: &ArrayView| Vec::from_iter(view.axes.iter().map(|axis| (1, axis.extent)));
        let actual = if actual.is_contiguous() {
            ArrayView::contiguous(
                name,
                content,
                actual.address,
                expected.element_size,
                &get_bounds(expected),
            )
        } else {
            ensure!(
                get_bounds(&actual) == get_bounds(expected),
                "the port passes a non-contiguous section whose shape differs from the Fortran's"
            );
            ArrayView { content, ..actual }
        };
        self.compare_with_snapshot(process, snapshot, |comparer| {
            comparer.compare("checkpoint", expected.clone(), actual, IGNORE_NOTHING)
        })
    }

    fn compare_globals(
        &self,
        process: &AgentProcess,
        expected: &MemorySnapshot,
        kind: &mut RunKind,
    ) -> Result<Vec<Difference>> {
        let CheckContext { globals, options, .. } = self.context;
        let port = if let RunKind::Port(port, _) = kind { Some(*port) } else { None };
        let locations = globals.locate_storages(process.symbols(), port)?;
        let variables = globals.select_variables(&[]);
        let compare = |is_ignored: IgnorePredicate| {
            self.compare_with_snapshot(process, expected, |comparer| {
                globals.compare(comparer, &variables, &locations, is_ignored)
            })
        };
        match kind {
            RunKind::Port(_, ignored) | RunKind::FaultInjected(_, ignored) => {
                let mut differences = compare(&|_, address| ignored.contains(address))?;
                differences.retain(|difference| {
                    !ignored.whole_variables.iter().any(|other| other.has_same_variable(difference))
                });
                Ok(differences)
            }
            RunKind::Control(nondeterministic) => {
                // The predicate records and ignores each differing element, so the remaining
                // differences are those of whole variables: bounds, sums and multisets.
                let nondeterministic = RefCell::new(nondeterministic);
                let differences = compare(&|view, address| {
                    let is_elementwise = !options.ignores_order(&view.key);
                    if is_elementwise {
                        nondeterministic.borrow_mut().insert_element(view, address);
                    }
                    is_elementwise
                })?;
                let nondeterministic = nondeterministic.into_inner();
                nondeterministic
                    .names
                    .extend(differences.iter().map(|difference| difference.variable.clone()));
                nondeterministic.whole_variables.extend(differences);
                Ok(Vec::new())
            }
        }
    }

    fn compare_with_snapshot(
        &self,
        process: &AgentProcess,
        snapshot: &MemorySnapshot,
        compare: impl FnOnce(&mut MemoryComparer) -> Result<()>,
    ) -> Result<Vec<Difference>> {
        let CheckContext { program, options, .. } = self.context;
        let expected = self.context.open_snapshot(snapshot);
        let mut comparer = MemoryComparer::new(options, &program.derived_types, &expected, process);
        compare(&mut comparer).map(|()| comparer.differences)
    }
}
