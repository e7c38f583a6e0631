//! Corrupts a routine's results during a run of the Fortran, to test whether the whole-program
//! comparison depends on them. If it does not, an equal result does not validate that routine's
//! port.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};

use crate::agent::{AgentCommand, AgentProcess};
use crate::build::compute_frame_size;
use crate::check::capture::{CallSelection, locate_arguments, set_countdown};
use crate::check::context::CheckContext;
use crate::memory::{ArrayView, Content, ElementReader, Memory, list_child_views};
use crate::program::{ElementType, Routine};

pub struct FaultInjector<'a> {
    context: &'a CheckContext<'a>,
    routine: &'a Routine,
    /// `None` selects every variable that the routine modifies.
    variable: Option<&'a str>,
    next_call_number: u64,
    active_calls: Vec<ActiveCall>,
    /// Whether any call has modified a selected variable, which was then corrupted.
    pub has_injected: bool,
}

struct ActiveCall {
    frame_address: u64,
    /// The arguments and the globals.
    roots: Vec<ArrayView>,
    /// The bytes of each selected view on entry, by its key and address.
    entry_values: HashMap<(String, u64), Vec<u8>>,
}

impl<'a> FaultInjector<'a> {
    pub fn new(context: &'a CheckContext, routine_index: usize, variable: Option<&'a str>) -> Self {
        FaultInjector {
            context,
            routine: &context.program.routines[routine_index],
            variable,
            next_call_number: 1,
            active_calls: Vec::new(),
            has_injected: false,
        }
    }

    /// Requests an event at the routine's first call.
    pub fn prepare_process(&self, process: &mut AgentProcess) -> Result<()> {
        process.query(AgentCommand::TrackAllocations, 0)?;
        set_countdown(process, self.routine, 1)
    }

    /// Saves the selected variables' values, and requests an event at the next sampled call.
    pub fn enter_call(&mut self, process: &mut AgentProcess, frame_address: u64) -> Result<()> {
        let CheckContext { program, globals, .. } = self.context;
        let frame = process.read_bytes(frame_address, compute_frame_size(self.routine) as u64)?;
        let arguments =
            locate_arguments(process, program, self.routine, &frame, &mut BTreeSet::new())?;
        let argument_views = arguments.into_iter().map(|argument| argument.view);
        let roots: Vec<_> =
            argument_views.chain(globals.list_views().map(|(_, view)| view)).collect();
        let mut entry_values = HashMap::new();
        for view in self.select_views(process, &roots) {
            let bytes = ElementReader::new(process, &view).read_all()?;
            entry_values.insert((view.key, view.address), bytes);
        }

        let byte_count = entry_values.values().map(|bytes| bytes.len() as u64).sum();
        let call_number = self.next_call_number;
        self.next_call_number =
            CallSelection::Sample.find_next_call(call_number, byte_count).unwrap_or(u64::MAX);
        set_countdown(process, self.routine, self.next_call_number - call_number)?;
        self.active_calls.push(ActiveCall { frame_address, roots, entry_values });
        Ok(())
    }

    /// Corrupts each selected element that the call has modified.
    pub fn leave_call(&mut self, process: &AgentProcess) -> Result<()> {
        let ActiveCall { frame_address, mut roots, entry_values } =
            self.active_calls.pop().context("a sampled call returned twice")?;
        if let Some(result) = self.routine.result.as_ref().filter(|result| result.is_direct()) {
            let size = result.element_type.size(&self.context.program.derived_types);
            let content = Content::Values(result.element_type);
            roots.push(ArrayView::scalar(&self.routine.name, content, frame_address, size));
        }
        // Views can overlap, so all are read before any is written.
        let mut pending_writes = Vec::new();
        for view in self.select_views(process, &roots) {
            let Content::Values(element_type) = view.content else { continue };
            let element_size = view.element_size as usize;
            let entry_bytes = entry_values.get(&(view.key.clone(), view.address));
            let mut entry_elements =
                entry_bytes.map_or(&[][..], Vec::as_slice).chunks(element_size);
            let mut bytes = ElementReader::new(process, &view).read_all()?;
            let mut is_modified = false;
            for element in bytes.chunks_mut(element_size) {
                if entry_elements.next() != Some(element) {
                    corrupt_value(element_type, element);
                    is_modified = true;
                }
            }
            pending_writes.extend(is_modified.then_some((view, bytes)));
        }
        for (view, bytes) in pending_writes {
            self.has_injected = true;
            let run_length = view.contiguous_run_length();
            for (index, run) in (0..).zip(bytes.chunks((run_length * view.element_size) as usize)) {
                process.write(view.element_address(index * run_length), run)?;
            }
        }
        Ok(())
    }

    /// Returns the views of intrinsic type that belong to the selected variable, at any depth.
    fn select_views(&self, process: &AgentProcess, roots: &[ArrayView]) -> Vec<ArrayView> {
        let derived_types = &self.context.program.derived_types;
        let is_selected = |view: &ArrayView| {
            self.variable.is_none_or(|name| {
                view.key
                    .strip_prefix(name)
                    .is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('%'))
            })
        };
        let (mut worklist, mut selected, mut visited) =
            (roots.to_vec(), Vec::new(), HashSet::new());
        while let Some(view) = worklist.pop() {
            let is_descriptor = matches!(view.content, Content::Descriptors(_));
            let is_empty = view.element_count == 0 || view.element_size == 0;
            if is_empty || !visited.insert((view.key.clone(), view.address, is_descriptor)) {
                continue;
            }
            let is_derived = matches!(view.content, Content::Values(ElementType::Derived(_)));
            if is_derived || view.contains_pointers(derived_types) {
                worklist.extend(list_child_views(process, &view, derived_types));
            } else if is_selected(&view) {
                selected.push(view);
            }
        }
        selected
    }
}

/// Flips the top exponent bit of a real, so that the change survives rounding, or else the lowest bit.
fn corrupt_value(element_type: ElementType, bytes: &mut [u8]) {
    match element_type {
        ElementType::Real(kind) | ElementType::Complex(kind) => {
            bytes[bytes.len().min(kind as usize) - 1] ^= 0x40;
        }
        _ => bytes[0] ^= 1,
    }
}
