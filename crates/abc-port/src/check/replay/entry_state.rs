//! Restores a captured call's entry state in the replaying process.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::target::{GUARD_BYTE, Placement, ReplayLayout, ReplayTarget};
use crate::agent::{AgentCommand, AgentProcess};
use crate::build::{FRAME_SLOT_BYTES, compute_slot_offset};
use crate::check::capture::{CapturedCall, read_pointer_slot};
use crate::check::context::CheckContext;
use crate::memory::{CHUNK_BYTES, Memory, MemorySnapshot};

/// A region keeps its address modulo this value, and so its alignment.
const ALIGNMENT: u64 = 64;
const MAX_GUARD_BYTES: u64 = 4096;

/// `is_new_process` means that no call has been replayed in `process` yet.
pub fn restore_entry_state<'c>(
    target: &ReplayTarget,
    process: &mut AgentProcess,
    call: &'c CapturedCall,
    is_new_process: bool,
) -> Result<ReplayLayout<'c>> {
    let layout = allocate_layout(target, process, call)?;
    write_regions(target, process, &layout)?;
    relocate_pointers(target, process, &layout)?;
    write_frame(target, process, call, &layout)?;
    if is_new_process {
        apply_port_initializers(target, process, call)?;
    }
    for (_, guard) in target.list_common_guards() {
        fill_guard(process, guard)?;
    }
    Ok(layout)
}

/// Maps an arena that holds the frame, followed by each region that is not a global.
fn allocate_layout<'c>(
    target: &ReplayTarget,
    process: &mut AgentProcess,
    call: &'c CapturedCall,
) -> Result<ReplayLayout<'c>> {
    let (mut placements, mut arena_size) = (Vec::new(), call.frame.len() as u64);
    for region in &call.entry.regions {
        placements.push(match target.context.globals.find_storage_index(region.range.start) {
            Some(index) => {
                Placement { address: target.storage_locations[index].address, guard_size: 0 }
            }
            None => {
                let guard_size = region.size().clamp(ALIGNMENT, MAX_GUARD_BYTES);
                let offset = (arena_size + guard_size).next_multiple_of(ALIGNMENT)
                    + region.range.start % ALIGNMENT;
                arena_size = offset + region.size() + guard_size;
                Placement { address: offset, guard_size }
            }
        });
    }
    let arena_address = process.query(AgentCommand::MapArena, arena_size)?;
    ensure!(arena_address != 0, "cannot allocate {arena_size} bytes to replay a call");
    for placement in placements.iter_mut().filter(|placement| placement.guard_size > 0) {
        placement.address += arena_address;
    }
    Ok(ReplayLayout { snapshot: &call.entry, placements, frame_address: arena_address })
}

fn fill_guard(process: &AgentProcess, guard: Range<u64>) -> Result<()> {
    process.write(guard.start, &vec![GUARD_BYTE; (guard.end - guard.start) as usize])
}

fn write_regions(
    target: &ReplayTarget,
    process: &AgentProcess,
    layout: &ReplayLayout,
) -> Result<()> {
    for (region, placement) in layout.snapshot.regions.iter().zip(&layout.placements) {
        for guard in placement.list_guards(region.size()) {
            fill_guard(process, guard)?;
        }
        for (index, &chunk) in (0..).zip(&region.chunks) {
            process.write(
                placement.address + index * CHUNK_BYTES,
                &target.context.store.get(chunk)?,
            )?;
        }
    }
    Ok(())
}

fn relocate_pointers(
    target: &ReplayTarget,
    process: &AgentProcess,
    layout: &ReplayLayout,
) -> Result<()> {
    let captured_memory = target.context.open_snapshot(layout.snapshot);
    let relocate = |address| relocate_address(target, layout, address);
    for &address in &layout.snapshot.pointer_addresses {
        let pointer = relocate(captured_memory.read_u64(address)?);
        process.write(relocate(address), &pointer.to_ne_bytes())?;
    }
    for &address in &layout.snapshot.footer_addresses {
        let footer = !relocate(!captured_memory.read_u64(address)?);
        process.write(relocate(address), &footer.to_ne_bytes())?;
    }
    Ok(())
}

fn write_frame(
    target: &ReplayTarget,
    process: &AgentProcess,
    call: &CapturedCall,
    layout: &ReplayLayout,
) -> Result<()> {
    let mut frame = call.frame.clone();
    // The captured frame holds the Fortran's result, which the port must not inherit.
    frame[..FRAME_SLOT_BYTES].fill(GUARD_BYTE);
    let parameters = &target.context.program.routines[call.routine_index].parameters;
    for index in (0..parameters.len()).filter(|&index| parameters[index].is_reference()) {
        let address = relocate_address(target, layout, read_pointer_slot(&frame, index));
        frame[compute_slot_offset(index)..][..8].copy_from_slice(&address.to_ne_bytes());
    }
    process.write(layout.frame_address, &frame)
}

/// An address outside the snapshot, such as that of a procedure or a type description, is relocated
/// through its symbol.
fn relocate_address(target: &ReplayTarget, layout: &ReplayLayout, address: u64) -> u64 {
    let is_captured =
        layout.snapshot.find_region(address).is_some_and(|region| region.range.contains(&address));
    if !is_captured
        && let Some((symbol, captured_range)) =
            target.context.captures.symbols.find_by_address(address)
        && let Some(range) = target.executable.symbols.find_by_name(symbol)
    {
        return range.start + (address - captured_range.start);
    }
    layout.translate_address(address).unwrap_or(address)
}

/// Where the Fortran had not yet modified a variable, restores the port's own initial value in
/// place of the captured one, so that a wrong initialiser is detected.
fn apply_port_initializers(
    target: &ReplayTarget,
    process: &AgentProcess,
    call: &CapturedCall,
) -> Result<()> {
    let CheckContext { program, globals, captures, .. } = target.context;
    let Some(port) = target.port else { return Ok(()) };
    for ((storage, range), location) in globals.storages.iter().zip(&target.storage_locations) {
        let Some(initial_value) = port.get_initial_value(program, storage) else { continue };
        let get_chunks = |snapshot: &MemorySnapshot| {
            snapshot.find_region(range.start).map(|region| region.chunks.clone())
        };
        let is_unmodified = if storage.is_common() {
            !program.is_ever_written(storage)
        } else {
            get_chunks(&call.entry) == get_chunks(&captures.initial_globals)
        };
        if is_unmodified {
            process.write(location.address, &initial_value)?;
        }
    }
    Ok(())
}
