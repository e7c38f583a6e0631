//! Captures, locates and compares the program's globals.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;

use crate::build::CompiledPort;
use crate::check::compare::{IgnorePredicate, MemoryComparer};
use crate::memory::{ArrayView, ChunkStore, Memory, MemorySnapshot, SymbolTable};
use crate::program::{FortranProgram, Storage, Variable};

/// All shared globals, not only those that a routine uses: its port may write to others.
pub struct Globals<'a> {
    program: &'a FortranProgram,
    /// Each storage with its address range in the capturing executable, sorted by address.
    pub storages: Vec<(&'a Storage, Range<u64>)>,
}

/// A storage's address in an executable other than the one that captured the calls.
#[derive(Clone, Copy)]
pub struct StorageLocation {
    pub address: u64,
    /// Set for a SAVE variable of a ported routine that has no matching static in the port. abc can
    /// neither set nor compare the port's equivalent.
    pub is_opaque: bool,
}

fn create_variable_view(variable: &Variable, storage_address: u64) -> ArrayView {
    let Variable { name, declaration, offset, size, .. } = variable;
    ArrayView::from_declaration(name, declaration, storage_address + offset, *size)
}

impl<'a> Globals<'a> {
    pub fn new(program: &'a FortranProgram, symbols: &SymbolTable) -> Globals<'a> {
        let mut storages: Vec<_> = (program.storages.iter())
            .filter(|storage| program.is_shared(storage))
            .filter_map(|storage| Some((storage, symbols.find_by_name(&storage.symbol)?)))
            .collect();
        storages.sort_by_key(|(_, range)| range.start);
        Globals { program, storages }
    }

    /// Captures all globals, `roots`, and the memory reachable from them.
    pub fn capture_snapshot(
        &self,
        memory: &dyn Memory,
        mut roots: Vec<ArrayView>,
        store: &mut ChunkStore,
        warnings: &mut BTreeSet<String>,
    ) -> Result<MemorySnapshot> {
        let derived_types = &self.program.derived_types;
        let views = self.list_views().map(|(_, view)| view);
        roots.extend(views.filter(|view| view.contains_pointers(derived_types)));
        let ranges = self.storages.iter().map(|(_, range)| range.clone()).collect();
        MemorySnapshot::capture(memory, ranges, roots, derived_types, store, warnings)
    }

    /// Returns the index in `storages` of the storage that contains a captured address.
    pub fn find_storage_index(&self, address: u64) -> Option<usize> {
        let index =
            self.storages.partition_point(|(_, range)| range.start <= address).checked_sub(1)?;
        self.storages[index].1.contains(&address).then_some(index)
    }

    /// Lists every variable at its captured address, with its storage.
    pub fn list_views(&self) -> impl Iterator<Item = (&'a Storage, ArrayView)> {
        self.storages.iter().flat_map(|(storage, range)| {
            let variables = storage.variables.iter().map(|&index| &self.program.variables[index]);
            variables.map(|variable| (*storage, create_variable_view(variable, range.start)))
        })
    }

    /// Returns the end of the global variable that contains a captured address. If several overlap
    /// there, it returns the nearest end.
    pub fn find_variable_end(&self, address: u64) -> Option<u64> {
        let (storage, storage_range) = &self.storages[self.find_storage_index(address)?];
        (storage.variables.iter())
            .map(|&index| create_variable_view(&self.program.variables[index], storage_range.start))
            .map(|view| view.address_range())
            .filter(|range| range.contains(&address))
            .map(|range| range.end)
            .min()
    }

    /// Locates each storage in an executable that may contain `port`.
    pub fn locate_storages(
        &self,
        symbols: &SymbolTable,
        port: Option<&CompiledPort>,
    ) -> Result<Vec<StorageLocation>> {
        let locations = self.storages.iter().map(|(storage, _)| {
            let owner = self.program.find_owning_routine(storage);
            let (mut symbol, mut is_opaque) = (storage.symbol.clone(), false);
            if let Some(port) = port
                && !port.defines_or_references(&storage.symbol)
                && owner.is_some_and(|owner| port.defines(&owner.symbol))
            {
                match port.find_matching_static(self.program, storage) {
                    Some(static_symbol) => symbol = static_symbol,
                    None => is_opaque = true,
                }
            }
            Ok(StorageLocation { address: symbols.get_address(&symbol)?, is_opaque })
        });
        locations.collect()
    }

    /// For each storage, chooses the variables under which to report its differences.
    pub fn select_variables(&self, preferred_routines: &[usize]) -> Vec<Vec<usize>> {
        let storages = self.storages.iter();
        storages
            .map(|(storage, _)| self.program.select_variable_names(storage, preferred_routines))
            .collect()
    }

    /// Compares all globals. `storage_variables` and `locations` have one entry per storage.
    pub fn compare(
        &self,
        comparer: &mut MemoryComparer,
        storage_variables: &[Vec<usize>],
        locations: &[StorageLocation],
        is_ignored: IgnorePredicate,
    ) -> Result<()> {
        let entries = self.storages.iter().zip(storage_variables).zip(locations);
        for (((storage, range), variable_indices), location) in entries {
            let Some(&first_index) = variable_indices.first().filter(|_| !location.is_opaque)
            else {
                continue;
            };
            let preferred_routines = &self.program.variables[first_index].declared_in;
            let storage_class = storage.storage_class.to_string();
            let mut compared_end = 0;
            for variable in variable_indices.iter().map(|&index| &self.program.variables[index]) {
                // A variable from another routine's layout reports only the bytes not yet compared.
                let is_from_other_layout = !variable.declared_in.is_empty()
                    && !preferred_routines
                        .iter()
                        .any(|routine| variable.declared_in.contains(routine));
                let skipped =
                    range.start..range.start + if is_from_other_layout { compared_end } else { 0 };
                comparer.compare(
                    &storage_class,
                    create_variable_view(variable, range.start),
                    create_variable_view(variable, location.address),
                    &|view, address| skipped.contains(&address) || is_ignored(view, address),
                )?;
                compared_end = compared_end.max(variable.byte_range().end);
            }
        }
        Ok(())
    }
}
