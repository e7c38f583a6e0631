//! A copy of all the memory that is reachable from a set of variables.
//!
//! Overlapping ranges are merged into one region, so arguments that alias still do in a replay. The
//! locations of pointers are recorded, so that a replay can relocate them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::address_space::Memory;
use super::descriptor::{Descriptor, DescriptorTarget, dereference_descriptor};
use super::store::{CHUNK_BYTES, Chunk, ChunkStore};
use super::symbols::SymbolTable;
use super::view::{ArrayView, Content};
use crate::program::{DerivedType, ElementType};

#[derive(Default, Serialize, Deserialize)]
pub struct MemorySnapshot {
    /// Disjoint, and sorted by address.
    pub regions: Vec<Region>,
    /// The addresses at which pointers are stored.
    pub pointer_addresses: Vec<u64>,
    /// The addresses of allocation footers. flang's runtime ends the target of a POINTER with the
    /// bitwise complement of its address, which DEALLOCATE checks.
    pub footer_addresses: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Region {
    pub range: Range<u64>,
    pub chunks: Vec<Chunk>,
}

/// Finds the memory that is reachable through descriptors.
struct ReachabilityScan<'a> {
    memory: &'a dyn Memory,
    derived_types: &'a [DerivedType],
    warnings: &'a mut BTreeSet<String>,
    ranges: Vec<Range<u64>>,
    snapshot: MemorySnapshot,
}

impl Region {
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl MemorySnapshot {
    /// Copies `ranges`, `roots` and everything reachable from `roots` into `store`. Each pointer
    /// that cannot be followed adds a message to `warnings`.
    pub fn capture(
        memory: &dyn Memory,
        mut ranges: Vec<Range<u64>>,
        roots: Vec<ArrayView>,
        derived_types: &[DerivedType],
        store: &mut ChunkStore,
        warnings: &mut BTreeSet<String>,
    ) -> Result<MemorySnapshot> {
        ranges.extend(roots.iter().map(ArrayView::address_range));
        let snapshot = MemorySnapshot::default();
        let mut scan = ReachabilityScan { memory, derived_types, warnings, ranges, snapshot };
        scan.visit_views(roots)?;

        let ReachabilityScan { ranges, mut snapshot, .. } = scan;
        let mut buffer = vec![0; CHUNK_BYTES as usize];
        for range in merge_overlapping_ranges(ranges) {
            let chunks = range.clone().step_by(CHUNK_BYTES as usize).map(|start| {
                let buffer = &mut buffer[..CHUNK_BYTES.min(range.end - start) as usize];
                memory.read(start, buffer).and_then(|()| store.put(buffer))
            });
            snapshot.regions.push(Region { chunks: chunks.collect::<Result<_>>()?, range });
        }
        Ok(snapshot)
    }

    /// Returns the index of the region that contains `address`, or ends at it.
    pub fn find_region_index(&self, address: u64) -> Option<usize> {
        let end_index = self.regions.partition_point(|region| region.range.start <= address);
        let index = end_index.checked_sub(1)?;
        (address <= self.regions[index].range.end).then_some(index)
    }

    /// Returns the region that contains `address`, or ends at it.
    pub fn find_region(&self, address: u64) -> Option<&Region> {
        self.find_region_index(address).map(|index| &self.regions[index])
    }
}

impl ReachabilityScan<'_> {
    fn visit_views(&mut self, mut worklist: Vec<ArrayView>) -> Result<()> {
        let mut visited_addresses = HashSet::new();
        while let Some(view) = worklist.pop() {
            if !view.contains_pointers(self.derived_types) {
                continue;
            }
            if let Some(components) = view.split_components(self.derived_types) {
                worklist.extend(components);
                continue;
            }
            for index in 0..view.element_count {
                let address = view.element_address(index);
                if !visited_addresses.insert(address) {
                    continue;
                }
                self.snapshot.pointer_addresses.push(address);
                match view.content {
                    Content::Descriptors(_) => worklist.extend(self.visit_descriptor(&view, index)),
                    Content::Values(element_type) => {
                        self.visit_raw_pointer(&view.key, element_type, address)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A `c_ptr` cannot be followed. A procedure pointer can be relocated only by its symbol.
    fn visit_raw_pointer(
        &mut self,
        name: &str,
        element_type: ElementType,
        address: u64,
    ) -> Result<()> {
        let target = self.memory.read_u64(address)?;
        let has_symbol = self.memory.symbols().find_by_address(target).is_some();
        if target != 0 && (element_type == ElementType::CPointer || !has_symbol) {
            self.warnings.insert(format!("The target of the pointer {name} is not captured."));
        }
        Ok(())
    }

    /// Adds a descriptor's target to the captured ranges, and returns it.
    fn visit_descriptor(&mut self, descriptors: &ArrayView, index: u64) -> Option<ArrayView> {
        let descriptor = Descriptor::read(self.memory, descriptors.element_address(index))?;
        self.snapshot.pointer_addresses.extend(descriptor.addendum_address);
        let DescriptorTarget::Values(target) =
            dereference_descriptor(self.memory, descriptors, index, self.derived_types)
        else {
            return None;
        };
        if let Content::Values(ElementType::Derived(type_index)) = target.content
            && self.derived_types[type_index].size < target.element_size
        {
            self.warnings.insert(format!(
                "The components that the dynamic type of {} adds are compared as bytes, and \
                 pointers among them are not followed.",
                descriptors.key
            ));
        }
        let mut range = target.address_range();
        let footer_address = range.start + (range.end - range.start).next_multiple_of(8);
        if descriptor.is_pointer()
            && self.memory.read_u64(footer_address).ok() == Some(!range.start)
        {
            self.snapshot.footer_addresses.push(footer_address);
            range.end = footer_address + 8;
        }
        self.ranges.push(range);
        Some(target)
    }
}

/// Adjacent ranges are not merged: they may be two globals that another link places apart.
fn merge_overlapping_ranges(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, previous| {
        let overlaps = next.start < previous.end || next.start == previous.start;
        if overlaps {
            previous.end = previous.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// Reads a snapshot through the [`Memory`] interface.
pub struct SnapshotReader<'a> {
    snapshot: &'a MemorySnapshot,
    store: &'a ChunkStore,
    symbols: &'a SymbolTable,
    /// The most recently read chunk, and its bytes.
    cached_chunk: RefCell<(Option<Chunk>, Vec<u8>)>,
}

impl<'a> SnapshotReader<'a> {
    pub fn new(
        snapshot: &'a MemorySnapshot,
        store: &'a ChunkStore,
        symbols: &'a SymbolTable,
    ) -> Self {
        SnapshotReader { snapshot, store, symbols, cached_chunk: RefCell::default() }
    }
}

impl Memory for SnapshotReader<'_> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<()> {
        let (cached_chunk, cached_bytes) = &mut *self.cached_chunk.borrow_mut();
        while !buffer.is_empty() {
            let region = self
                .snapshot
                .find_region(address)
                .filter(|region| address < region.range.end)
                .with_context(|| format!("the memory at {address:#x} was not captured"))?;
            let offset = address - region.range.start;
            let chunk = region.chunks[(offset / CHUNK_BYTES) as usize];
            if *cached_chunk != Some(chunk) {
                *cached_bytes = self.store.get(chunk)?;
                *cached_chunk = Some(chunk);
            }
            let source = &cached_bytes[(offset % CHUNK_BYTES) as usize..];
            let (destination, remainder) = buffer.split_at_mut(source.len().min(buffer.len()));
            destination.copy_from_slice(&source[..destination.len()]);
            address += destination.len() as u64;
            buffer = remainder;
        }
        Ok(())
    }

    fn symbols(&self) -> &SymbolTable {
        self.symbols
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::BufferMemory;

    #[test]
    fn overlapping_ranges_merge_and_adjacent_ranges_do_not() {
        let ranges = vec![20..30, 0..10, 5..8, 25..40, 10..12];
        assert_eq!(merge_overlapping_ranges(ranges), [0..10, 10..12, 20..40]);
    }

    #[test]
    fn snapshot_reads_across_chunks_and_stores_unchanged_memory_once() {
        let memory = BufferMemory::from_i32s(&Vec::from_iter(0..100_000));
        let capture = |store: &mut ChunkStore| {
            let ranges = vec![0..4, 8..400_000];
            MemorySnapshot::capture(&memory, ranges, Vec::new(), &[], store, &mut BTreeSet::new())
        };
        let mut store = ChunkStore::create(None).unwrap();
        capture(&mut store).unwrap();
        let store_size = store.size();
        let snapshot = capture(&mut store).unwrap();
        assert_eq!(store.size(), store_size);

        let reader = SnapshotReader::new(&snapshot, &store, memory.symbols());
        let address = CHUNK_BYTES - 100;
        assert_eq!(
            reader.read_bytes(address, 200).unwrap(),
            memory.read_bytes(address, 200).unwrap()
        );
        assert!(reader.read_bytes(0, 8).is_err());
    }
}
