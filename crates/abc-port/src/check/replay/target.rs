//! The executable in which a routine's calls are replayed, and where its data is placed.

use std::ops::Range;

use anyhow::Result;

use crate::build::{CompiledPort, LinkedProgram};
use crate::check::capture::StorageLocation;
use crate::check::context::CheckContext;
use crate::memory::MemorySnapshot;
use crate::program::Variable;

/// Fills the guard zones. Repeated, it encodes a very large integer or real, so an out-of-bounds
/// read changes the results.
pub const GUARD_BYTE: u8 = 0x7f;

pub struct ReplayTarget<'a> {
    pub context: &'a CheckContext<'a>,
    pub executable: &'a LinkedProgram,
    /// `None` for a control, which replays the Fortran routine itself.
    pub port: Option<&'a CompiledPort>,
    /// For each of the globals' storages, its location in `executable`.
    pub storage_locations: Vec<StorageLocation>,
    /// For each of the globals' storages, the variables under which its differences are reported.
    pub storage_variables: Vec<Vec<usize>>,
}

/// Where each region of a call's entry snapshot is placed in the replaying process.
pub struct ReplayLayout<'a> {
    pub snapshot: &'a MemorySnapshot,
    pub placements: Vec<Placement>,
    pub frame_address: u64,
}

#[derive(Clone, Copy)]
pub struct Placement {
    pub address: u64,
    /// The size of the guard zone on each side. It is 0 for a global, which is not in the arena.
    pub guard_size: u64,
}

impl Placement {
    /// Returns the guard zones before and after a region of `size` bytes.
    pub fn list_guards(self, size: u64) -> [Range<u64>; 2] {
        let end = self.address + size;
        [self.address - self.guard_size..self.address, end..end + self.guard_size]
    }
}

impl ReplayLayout<'_> {
    /// Maps a captured address to the replaying process, if it is in a region or at its end.
    pub fn translate_address(&self, address: u64) -> Option<u64> {
        let index = self.snapshot.find_region_index(address)?;
        Some(self.placements[index].address + (address - self.snapshot.regions[index].range.start))
    }
}

impl<'a> ReplayTarget<'a> {
    pub fn new(
        context: &'a CheckContext,
        executable: &'a LinkedProgram,
        port: Option<&'a CompiledPort>,
        routine_index: usize,
    ) -> Result<Self> {
        let mut callers_first = context.program.list_callees_postorder([routine_index]);
        callers_first.reverse();
        Ok(ReplayTarget {
            context,
            executable,
            port,
            storage_locations: context.globals.locate_storages(&executable.symbols, port)?,
            storage_variables: context.globals.select_variables(&callers_first),
        })
    }

    /// Lists the guard zone after each COMMON block that the port uses, with the block's last variable.
    pub fn list_common_guards(&self) -> impl Iterator<Item = (&Variable, Range<u64>)> {
        let CheckContext { program, globals, .. } = self.context;
        let storages =
            globals.storages.iter().map(|(storage, _)| storage).zip(&self.storage_variables);
        storages.filter(|(storage, _)| storage.is_common()).filter_map(
            |(storage, variable_indices)| {
                let range = self.executable.symbols.find_by_name(&storage.symbol)?;
                let guard = range.start + self.port?.get_storage_size(storage)..range.end;
                let variables = variable_indices.iter().map(|&index| &program.variables[index]);
                let last_variable = variables.max_by_key(|variable| variable.byte_range().end)?;
                (!guard.is_empty()).then_some((last_variable, guard))
            },
        )
    }
}
