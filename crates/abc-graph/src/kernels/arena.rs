//! Static memory planning: assigns each scratch buffer a byte range in one arena. Buffers whose live
//! intervals do not overlap can share a range.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::buffers::{BufferId, BufferTable, Storage};
use super::kernel::Instruction;

pub const ALIGNMENT: usize = 64;

#[derive(Default)]
pub struct Arena {
    pub ranges: HashMap<BufferId, Range<usize>>,
    pub size: usize,
    /// The end of each free range, by its start.
    free_by_start: BTreeMap<usize, usize>,
    /// The (length, start) of each free range.
    free_by_length: BTreeSet<(usize, usize)>,
}

impl Arena {
    pub fn from_instructions<'a>(
        instructions: impl Iterator<Item = &'a Instruction>,
        buffers: &BufferTable,
    ) -> Arena {
        let intervals = compute_live_intervals(instructions, buffers);
        // At one instruction, allocations sort before releases, so a result never aliases an operand.
        let mut events: Vec<_> = intervals
            .into_iter()
            .flat_map(|(buffer, [first, last])| [(first, false, buffer), (last, true, buffer)])
            .collect();
        events.sort();
        let mut arena = Arena::default();
        for (_, is_end, buffer) in events {
            if is_end {
                arena.release(arena.ranges[&buffer].clone());
            } else {
                let range =
                    arena.allocate(buffers.ty(buffer).byte_size().next_multiple_of(ALIGNMENT));
                arena.ranges.insert(buffer, range);
            }
        }
        arena
    }

    fn remove_free_range(&mut self, start: usize) -> Option<usize> {
        let end = self.free_by_start.remove(&start)?;
        self.free_by_length.remove(&(end - start, start));
        Some(end)
    }

    /// Takes the best-fitting free range. If none fits, grows the arena.
    fn allocate(&mut self, length: usize) -> Range<usize> {
        let best_fit = self.free_by_length.range((length, 0)..).next().map(|&(_, start)| start);
        let trailing_range = self
            .free_by_start
            .last_key_value()
            .filter(|(_, end)| **end == self.size)
            .map(|(&start, _)| start);
        let start = best_fit.or(trailing_range).unwrap_or(self.size);
        if let Some(end) = self.remove_free_range(start).filter(|&end| end > start + length) {
            self.release(start + length..end);
        }
        self.size = self.size.max(start + length);
        start..start + length
    }

    /// Frees a range, and coalesces it with its free neighbors.
    fn release(&mut self, Range { mut start, end }: Range<usize>) {
        if let Some((&previous_start, _)) =
            self.free_by_start.range(..start).next_back().filter(|(_, end)| **end == start)
        {
            self.remove_free_range(previous_start);
            start = previous_start;
        }
        let end = self.remove_free_range(end).unwrap_or(end);
        self.free_by_start.insert(start, end);
        self.free_by_length.insert((end - start, start));
    }
}

/// The indices of the first and the last instruction that use each scratch buffer. A buffer that is
/// defined before a loop and used inside it is live until the loop's `End`.
fn compute_live_intervals<'a>(
    instructions: impl Iterator<Item = &'a Instruction>,
    buffers: &BufferTable,
) -> HashMap<BufferId, [usize; 2]> {
    let mut intervals: HashMap<BufferId, [usize; 2]> = HashMap::new();
    // For each open branch or loop: a loop's start index, and the buffers that must outlive it.
    let mut open_regions: Vec<(Option<usize>, Vec<BufferId>)> = Vec::new();
    for (index, instruction) in instructions.enumerate() {
        let used_buffers = match instruction {
            Instruction::Call(kernel) => kernel.list_buffers(),
            Instruction::If(condition) => {
                open_regions.push((None, Vec::new()));
                vec![*condition]
            }
            Instruction::While => {
                open_regions.push((Some(index), Vec::new()));
                Vec::new()
            }
            Instruction::Do(condition) => vec![*condition],
            Instruction::Else => Vec::new(),
            Instruction::End => open_regions.pop().expect("each End closes an If or a While").1,
        };
        for buffer in used_buffers
            .into_iter()
            .filter(|&buffer| matches!(buffers.storage(buffer), Storage::Scratch))
        {
            let interval = intervals.entry(buffer).or_insert([index; 2]);
            interval[1] = index;
            if let Some((_, live_through)) =
                open_regions.iter_mut().find(|(loop_start, _)| *loop_start > Some(interval[0]))
            {
                live_through.push(buffer);
            }
        }
    }
    intervals
}

#[cfg(test)]
mod tests {
    use abc_search::SeededRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::ir::StridedAccess;
    use crate::kernels::kernel::{Kernel, Operand};
    use crate::{DType, TensorType};

    fn create_write(buffer: BufferId) -> Instruction {
        let result = Operand::new(buffer, StridedAccess::contiguous(&[1]));
        Instruction::Call(Kernel::new("write".into(), &[1], result).into())
    }

    #[test]
    fn buffer_used_in_a_loop_is_live_until_the_loop_ends() {
        let mut buffers = BufferTable::default();
        let ty = TensorType::new(DType::Float32, &[16]).unwrap();
        let [outer, first, second] = [(); 3].map(|()| buffers.add(ty.clone(), Storage::Scratch));
        let instructions = [
            create_write(outer),
            Instruction::While,
            create_write(outer),
            create_write(first),
            create_write(second),
            Instruction::End,
        ];
        let arena = Arena::from_instructions(instructions.iter(), &buffers);
        assert_eq!([outer, first, second].map(|buffer| arena.ranges[&buffer].start), [0, 64, 64]);
        assert_eq!(arena.size, 128);
    }

    #[test]
    fn live_ranges_never_overlap_and_free_ranges_coalesce() {
        let (mut rng, mut arena) = (SeededRng::seed_from_u64(0), Arena::default());
        let mut live_ranges: Vec<Range<usize>> = Vec::new();
        for _ in 0..2000 {
            if live_ranges.is_empty() || rng.random_bool(0.55) {
                let range = arena.allocate(rng.random_range(1..20));
                assert!(range.end <= arena.size);
                assert!(
                    live_ranges
                        .iter()
                        .all(|live| live.end <= range.start || range.end <= live.start)
                );
                live_ranges.push(range);
            } else {
                arena.release(live_ranges.swap_remove(rng.random_range(0..live_ranges.len())));
            }
        }
        live_ranges.into_iter().for_each(|range| arena.release(range));
        assert_eq!(arena.free_by_start, [(0, arena.size)].into());
    }
}
