//! Buffered reading of a view's elements.

use std::ops::Range;

use anyhow::Result;

use super::address_space::Memory;
use super::view::ArrayView;

const READ_BUFFER_BYTES: u64 = 1 << 16;

pub struct ElementReader<'a> {
    memory: &'a dyn Memory,
    view: &'a ArrayView,
    view_range: Range<u64>,
    buffer_address: u64,
    buffer: Vec<u8>,
}

impl<'a> ElementReader<'a> {
    pub fn new(memory: &'a dyn Memory, view: &'a ArrayView) -> Self {
        let view_range = view.address_range();
        ElementReader { memory, view, view_range, buffer_address: 0, buffer: Vec::new() }
    }

    /// Returns the bytes of the elements at `indices`, which must be contiguous in memory.
    pub fn read_run(&mut self, indices: Range<u64>) -> Result<&[u8]> {
        let address = self.view.element_address(indices.start);
        let length = (indices.end - indices.start) * self.view.element_size;
        let buffer_end = self.buffer_address + self.buffer.len() as u64;
        if address < self.buffer_address || address + length > buffer_end {
            let aligned_address = address - address % READ_BUFFER_BYTES;
            let start = aligned_address.max(self.view_range.start).min(address);
            let end = (start + READ_BUFFER_BYTES).min(self.view_range.end).max(address + length);
            self.buffer_address = start;
            self.buffer.resize((end - start) as usize, 0);
            self.memory.read(start, &mut self.buffer)?;
        }
        Ok(&self.buffer[(address - self.buffer_address) as usize..][..length as usize])
    }

    /// Gathers the first `element_count` elements into a contiguous buffer.
    pub fn read_first(&mut self, element_count: u64) -> Result<Vec<u8>> {
        let (element_size, run_length) =
            (self.view.element_size, self.view.contiguous_run_length());
        let mut bytes = Vec::with_capacity((element_count * element_size) as usize);
        for indices in split_into_runs(element_count, run_length, element_size) {
            bytes.extend(self.read_run(indices)?);
        }
        Ok(bytes)
    }

    pub fn read_all(&mut self) -> Result<Vec<u8>> {
        self.read_first(self.view.element_count)
    }

    /// Partitions the element indices into ranges that are contiguous in both readers' views.
    pub fn list_common_runs(&self, other: &Self) -> impl Iterator<Item = Range<u64>> + use<> {
        let run_length = self.view.contiguous_run_length().min(other.view.contiguous_run_length());
        split_into_runs(self.view.element_count, run_length, self.view.element_size)
    }
}

/// Splits `0..element_count` at multiples of `run_length`, and further so that each range fits the
/// read buffer.
fn split_into_runs(
    element_count: u64,
    run_length: u64,
    element_size: u64,
) -> impl Iterator<Item = Range<u64>> {
    let max_length = (READ_BUFFER_BYTES / element_size.max(1)).max(1);
    (0..element_count).step_by(run_length as usize).flat_map(move |run_start| {
        let run_end = element_count.min(run_start + run_length);
        let starts = (run_start..run_end).step_by(max_length as usize);
        starts.map(move |start| start..run_end.min(start + max_length))
    })
}
