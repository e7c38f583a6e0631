//! Compares a replayed call's exit state with the captured one, and checks the guard zones.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use anyhow::Result;

use super::target::{GUARD_BYTE, ReplayLayout, ReplayTarget};
use crate::agent::AgentProcess;
use crate::build::FRAME_SLOT_BYTES;
use crate::check::capture::{Argument, ArgumentRanges, CapturedCall};
use crate::check::compare::{IGNORE_NOTHING, MemoryComparer, format_scalar};
use crate::check::context::CheckContext;
use crate::check::report::Difference;
use crate::memory::{ArrayView, Memory, list_child_views};
use crate::program::ElementType;

/// The side of a region on which a guard zone lies.
#[derive(Clone, Copy, PartialEq)]
enum GuardSide {
    Before,
    After,
}

pub fn compare_exit_state(
    target: &ReplayTarget,
    process: &AgentProcess,
    call: &CapturedCall,
    layout: &ReplayLayout,
) -> Result<Vec<Difference>> {
    let context @ CheckContext { program, globals, options, .. } = target.context;
    let routine = &program.routines[call.routine_index];
    let (entry_memory, exit_memory) =
        (context.open_snapshot(&call.entry), context.open_snapshot(&call.exit));
    let mut comparer = MemoryComparer::new(options, &program.derived_types, &exit_memory, process);
    comparer.entry_memory = Some(&entry_memory);

    let argument_ranges = ArgumentRanges::new(&exit_memory, program, routine, &call.arguments);
    for argument in &call.arguments {
        if !routine.parameters[argument.parameter_index].is_byval() {
            compare_argument(context, &mut comparer, argument, &argument_ranges, layout)?;
        }
    }
    let is_argument = |view: &ArrayView, address| argument_ranges.aliases_global(view, address);
    globals.compare(
        &mut comparer,
        &target.storage_variables,
        &target.storage_locations,
        &is_argument,
    )?;
    if !call.terminates_program {
        let result_slot = process.read_bytes(layout.frame_address, FRAME_SLOT_BYTES as u64)?;
        compare_result(context, &mut comparer, call, &result_slot);
    }
    check_guards(target, &mut comparer, process, call, layout)?;
    Ok(comparer.differences)
}

fn compare_argument(
    context: &CheckContext,
    comparer: &mut MemoryComparer,
    &Argument { parameter_index, ref view, declared_count }: &Argument,
    argument_ranges: &ArgumentRanges,
    layout: &ReplayLayout,
) -> Result<()> {
    let replay_address = layout.translate_address(view.address).unwrap_or(view.address);
    let create_views = |element_count| {
        [view.address, replay_address].map(|address| ArrayView {
            address,
            element_count,
            ..view.clone()
        })
    };
    let [expected, actual] = create_views(declared_count);
    comparer.compare("argument", expected, actual, IGNORE_NOTHING)?;
    if view.element_count > declared_count {
        // In a COMMON block, the variables that follow the array are compared under their own names.
        let variable_end = context.globals.find_variable_end(view.address).unwrap_or(u64::MAX);
        let is_reported_elsewhere = |_: &ArrayView, address| {
            view.address_range().contains(&address)
                && (address >= variable_end
                    || !argument_ranges.owns_overrun_byte(parameter_index, address))
        };
        let [expected, actual] = create_views(view.element_count);
        comparer.compare("argument", expected, actual, &is_reported_elsewhere)?;
    }
    Ok(())
}

/// Compares a function result that is returned by value.
fn compare_result(
    context: &CheckContext,
    comparer: &mut MemoryComparer,
    call: &CapturedCall,
    actual_slot: &[u8],
) {
    let CheckContext { program, options, .. } = context;
    let (routine, derived_types) = (&program.routines[call.routine_index], &program.derived_types);
    let Some(result) = &routine.result else { return };
    if !result.is_direct() || options.is_ignored(&routine.name) {
        return;
    }
    // flang returns the index of an alternate return in 64 bits, but a port may return an `int`.
    let result_type =
        if routine.has_alternate_returns { ElementType::Integer(4) } else { result.element_type };
    let fields = match result_type {
        ElementType::Derived(index) => (derived_types[index].components.iter())
            .map(|component| {
                (
                    component.declaration.element_type,
                    component.offset..component.offset + component.size,
                )
            })
            .collect(),
        _ => vec![(result_type, 0..result_type.size(derived_types))],
    };
    for (element_type, offsets) in fields {
        let element_size = element_type.size(derived_types) as usize;
        for offset in offsets.step_by(element_size.max(1)) {
            let [expected, actual] =
                [&call.frame[..], actual_slot].map(|slot| &slot[offset as usize..][..element_size]);
            if !options.tolerance.are_equal(element_type, expected, actual) {
                let values = [expected, actual].map(|bytes| format_scalar(element_type, bytes));
                comparer.record_difference(Difference::new(
                    "result",
                    &routine.name,
                    &routine.name,
                    values,
                ));
            }
        }
    }
}

fn check_guards(
    target: &ReplayTarget,
    comparer: &mut MemoryComparer,
    process: &AgentProcess,
    call: &CapturedCall,
    layout: &ReplayLayout,
) -> Result<()> {
    let is_overwritten = |guard: Range<u64>| {
        let bytes = process.read_bytes(guard.start, guard.end - guard.start)?;
        anyhow::Ok(bytes.iter().any(|&byte| byte != GUARD_BYTE))
    };
    for (region, placement) in layout.snapshot.regions.iter().zip(&layout.placements) {
        let guards = placement.list_guards(region.size());
        for (guard, side) in guards.into_iter().zip([GuardSide::Before, GuardSide::After]) {
            if !guard.is_empty() && is_overwritten(guard)? {
                let (storage_class, name) =
                    find_boundary_variable(target.context, call, &region.range, side);
                report_overwritten_guard(comparer, &storage_class, &name, side);
            }
        }
    }
    for (last_variable, guard) in target.list_common_guards() {
        if is_overwritten(guard)? {
            let storage_class =
                target.context.program.storages[last_variable.storage].storage_class.to_string();
            report_overwritten_guard(
                comparer,
                &storage_class,
                &last_variable.name,
                GuardSide::After,
            );
        }
    }
    Ok(())
}

fn report_overwritten_guard(
    comparer: &mut MemoryComparer,
    storage_class: &str,
    name: &str,
    side: GuardSide,
) {
    let position = if side == GuardSide::Before { "before its start" } else { "past its end" };
    let values = ["nothing", "written"].map(str::to_owned);
    let entry = comparer.record_difference(Difference::new(storage_class, name, position, values));
    let prefix = entry.diagnosis.take().map(|diagnosis| diagnosis + "; ").unwrap_or_default();
    entry.diagnosis = Some(format!("{prefix}the port writes {position}"));
}

/// Returns the storage class and name of the variable in `region` that is nearest to a guard zone.
fn find_boundary_variable(
    context: &CheckContext,
    call: &CapturedCall,
    region: &Range<u64>,
    side: GuardSide,
) -> (String, String) {
    let derived_types = &context.program.derived_types;
    let entry_memory = context.open_snapshot(&call.entry);
    let arguments =
        call.arguments.iter().map(|argument| ("argument".to_owned(), argument.view.clone()));
    let globals = context
        .globals
        .list_views()
        .map(|(storage, view)| (storage.storage_class.to_string(), view));
    let mut queue: VecDeque<_> = arguments.chain(globals).collect();
    let (mut candidates, mut visited) = (Vec::new(), HashSet::new());
    while let Some((storage_class, view)) = queue.pop_front() {
        if view.contains_pointers(derived_types) {
            for child in list_child_views(&entry_memory, &view, derived_types) {
                if visited.insert((child.address, child.key.clone())) {
                    queue.push_back((storage_class.clone(), child));
                }
            }
        }
        let (start, is_component) = (view.address_range().start, view.path.len() > 1);
        if (region.start..=region.end).contains(&start) && !is_component {
            let distance =
                if side == GuardSide::Before { start - region.start } else { region.end - start };
            candidates.push((distance, (storage_class, view.key)));
        }
    }
    let nearest = candidates.into_iter().min_by_key(|&(distance, _)| distance);
    nearest.map_or(("memory".to_owned(), "?".to_owned()), |(_, variable)| variable)
}
