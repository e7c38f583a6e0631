//! Detects whether a differing array is a transposed or shifted copy of the expected one.
//!
//! Each hypothesis maps an element's index to the index at which the port would have stored it. It
//! is tested on the elements that the Fortran modified. It holds if about two thirds or more of
//! their values are at the mapped indices, and it leaves fewer than half as many mismatches as the
//! identity mapping. Otherwise, it holds if it maps the set of elements that the Fortran modified
//! onto the set that the port modified.

use crate::memory::ArrayView;

/// A hypothesis is tested on at most this many elements.
const MAX_SAMPLE_COUNT: usize = 1000;
/// Shifts are tried along this many leading axes.
const MAX_SHIFTED_AXIS_COUNT: usize = 3;

/// The slices hold the first elements of `view`, contiguously.
pub struct ArrayMismatch<'a> {
    pub view: &'a ArrayView,
    /// The values before the call. Without them, all elements count as modified.
    pub on_entry: Option<&'a [u8]>,
    pub expected: &'a [u8],
    pub actual: &'a [u8],
    pub are_equal: &'a dyn Fn(&[u8], &[u8]) -> bool,
}

struct Hypothesis<'a> {
    description: String,
    /// The result may be out of bounds.
    map_index: Box<dyn Fn(u64) -> i64 + 'a>,
}

impl ArrayMismatch<'_> {
    pub fn diagnose(&self) -> Option<String> {
        let fortran_writes = self.list_modified_indices(self.expected);
        let port_writes = self.list_modified_indices(self.actual);
        let Some(&last_written_index) = fortran_writes.last() else {
            return Some("Fortran leaves it unchanged".to_owned());
        };
        if port_writes.is_empty() {
            return Some("the port leaves it unchanged".to_owned());
        }
        // An odd step avoids sampling only one row of an array with power-of-two extents.
        let step = fortran_writes.len().div_ceil(MAX_SAMPLE_COUNT) | 1;
        let sample: Vec<u64> = fortran_writes.iter().copied().step_by(step).collect();
        let mut hypotheses = self.list_transpositions(last_written_index);
        hypotheses.extend(self.list_shifts());

        let best_by_values = hypotheses
            .iter()
            .filter_map(|hypothesis| {
                Some((self.count_unexplained(hypothesis, &sample)?, hypothesis))
            })
            .min_by_key(|&(unexplained_count, _)| unexplained_count)
            .map(|(_, hypothesis)| hypothesis);
        let maps_write_set = |hypothesis: &&Hypothesis| {
            let is_written_by_port = |index| port_writes.binary_search(&index).is_ok();
            fortran_writes != port_writes
                && fortran_writes.len() == port_writes.len()
                && sample.iter().all(|&index| {
                    self.map_within_bounds(hypothesis, index).is_some_and(is_written_by_port)
                })
        };
        let best = best_by_values.or_else(|| hypotheses.iter().find(maps_write_set))?;
        Some(best.description.clone())
    }

    fn element_count(&self) -> u64 {
        self.expected.len() as u64 / self.view.element_size.max(1)
    }

    fn get_element<'b>(&self, array: &'b [u8], index: u64) -> &'b [u8] {
        let element_size = self.view.element_size as usize;
        &array[index as usize * element_size..][..element_size]
    }

    fn list_modified_indices(&self, on_exit: &[u8]) -> Vec<u64> {
        let is_modified = |&index: &u64| {
            self.on_entry.is_none_or(|on_entry| {
                self.get_element(on_entry, index) != self.get_element(on_exit, index)
            })
        };
        (0..self.element_count()).filter(is_modified).collect()
    }

    /// Maps `index`, unless the result is out of bounds.
    fn map_within_bounds(&self, hypothesis: &Hypothesis, index: u64) -> Option<u64> {
        u64::try_from((hypothesis.map_index)(index))
            .ok()
            .filter(|&mapped| mapped < self.element_count())
    }

    /// Returns the number of sampled values that are not at their mapped indices, or `None` if the
    /// hypothesis does not hold.
    fn count_unexplained(&self, hypothesis: &Hypothesis, sample: &[u64]) -> Option<usize> {
        let get_expected = |index| self.get_element(self.expected, index);
        let is_stored_at = |index, actual_index| {
            (self.are_equal)(get_expected(index), self.get_element(self.actual, actual_index))
        };
        let (hits, misses): (Vec<_>, Vec<_>) = sample
            .iter()
            .filter_map(|&index| Some((index, self.map_within_bounds(hypothesis, index)?)))
            .partition(|&(index, mapped_index)| is_stored_at(index, mapped_index));
        let identity_miss_count =
            sample.iter().filter(|&&index| !is_stored_at(index, index)).count();
        // A single repeated value would fit any hypothesis.
        let mut moved_values = (hits.iter())
            .filter(|&&(index, _)| !is_stored_at(index, index))
            .map(|&(index, _)| get_expected(index));
        let has_distinct_values =
            moved_values.next().is_some_and(|first| moved_values.any(|value| value != first));
        let explains_two_thirds = 3 * hits.len() + 2 >= 2 * sample.len();
        (has_distinct_values && explains_two_thirds && 2 * misses.len() < identity_miss_count)
            .then_some(sample.len() - hits.len())
    }

    /// Row-major layouts. The port's row length may be the last extent, the leading dimension, or
    /// the number of columns in use.
    fn list_transpositions(&self, last_written_index: u64) -> Vec<Hypothesis<'_>> {
        let view = self.view;
        let [first_axis, .., last_axis] = view.axes[..] else { return Vec::new() };
        let used_column_count = view.unravel_index(last_written_index).last().unwrap_or(0) + 1;
        let hypotheses =
            [last_axis.extent, first_axis.extent, used_column_count].map(|row_length| {
                let mut extents: Vec<_> = view.axes.iter().map(|axis| axis.extent).collect();
                extents[view.axes.len() - 1] = row_length;
                let map_index = move |index| {
                    let positions = view.unravel_index(index).zip(&extents);
                    positions.fold(0u64, |outer_index, (position, &extent)| {
                        outer_index.saturating_mul(extent).saturating_add(position)
                    }) as i64
                };
                let description =
                    "it looks transposed: Fortran's first subscript runs fastest, and C's last";
                Hypothesis { description: description.to_owned(), map_index: Box::new(map_index) }
            });
        hypotheses.into()
    }

    /// The shifts that a wrong lower bound causes: along each axis, by 0, ±1, ±lower or ±(lower - 1).
    fn list_shifts(&self) -> Vec<Hypothesis<'_>> {
        // Each entry holds the shift along every axis so far, and the resulting linear shift.
        let mut shifts: Vec<(Vec<i64>, i64)> = vec![(Vec::new(), 0)];
        let mut stride = 1i64;
        for (axis_index, axis) in self.view.axes.iter().enumerate() {
            let mut distances = vec![0];
            if axis_index < MAX_SHIFTED_AXIS_COUNT {
                for distance in [1, axis.lower, axis.lower.saturating_sub(1)] {
                    distances.extend([distance, distance.saturating_neg()]);
                }
            }
            distances.sort_by_key(|&distance| (distance.unsigned_abs(), distance));
            distances.dedup();
            let extended_shifts = distances.iter().flat_map(|&distance| {
                shifts.iter().map(move |(axis_shifts, linear_shift)| {
                    let linear_shift = linear_shift.saturating_add(distance.saturating_mul(stride));
                    ([&axis_shifts[..], &[distance]].concat(), linear_shift)
                })
            });
            shifts = extended_shifts.collect();
            stride = stride.saturating_mul(axis.extent as i64);
        }
        shifts.retain(|&(_, linear_shift)| linear_shift != 0);
        // Of two equivalent shifts, the smaller is the more likely.
        shifts.sort_by_key(|(axis_shifts, _)| {
            axis_shifts.iter().map(|distance| u128::from(distance.unsigned_abs())).sum::<u128>()
        });
        let hypotheses = shifts.into_iter().map(|(axis_shifts, linear_shift)| {
            let distances: Vec<_> =
                axis_shifts.iter().map(|distance| format!("{distance:+}")).collect();
            Hypothesis {
                description: format!(
                    "it looks offset by ({}): check the lower bounds",
                    distances.join(",")
                ),
                map_index: Box::new(move |index| linear_shift.saturating_add_unsigned(index)),
            }
        });
        hypotheses.collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::memory::Content;
    use crate::program::ElementType;

    #[test]
    fn transpositions_and_shifts_are_diagnosed_and_other_errors_are_not() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        for _ in 0..200 {
            let [row_count, column_count] = [(); 2].map(|()| rng.random_range(3..12usize));
            let bounds = [(rng.random_range(-2..3), row_count as u64), (1, column_count as u64)];
            let view =
                ArrayView::contiguous("a", Content::Values(ElementType::Integer(4)), 0, 4, &bounds);
            let expected: Vec<u32> = (0..row_count * column_count).map(|_| rng.random()).collect();
            let encode = |get_value: &dyn Fn(usize) -> u32| -> Vec<u8> {
                (0..expected.len()).flat_map(|index| get_value(index).to_le_bytes()).collect()
            };
            let diagnose = |get_actual: &dyn Fn(usize) -> u32| {
                let mismatch = ArrayMismatch {
                    view: &view,
                    on_entry: Some(&encode(&|_| 0)),
                    expected: &encode(&|index| expected[index]),
                    actual: &encode(get_actual),
                    are_equal: &|first, second| first == second,
                };
                mismatch.diagnose().unwrap_or_default()
            };
            let diagnose_shift = |distance: usize| {
                diagnose(&|index| index.checked_sub(distance).map_or(0, |source| expected[source]))
            };
            let transpose =
                |index: usize| expected[index / column_count + index % column_count * row_count];
            assert!(diagnose(&transpose).contains("transposed"));
            assert!(diagnose_shift(1).contains("(+1,+0)"));
            assert!(diagnose_shift(row_count).contains("(+0,+1)"));
            assert_eq!(diagnose(&|index| expected[index] ^ 1), "");
            assert_eq!(diagnose(&|index| expected[index] ^ u32::from(index == 4)), "");
        }
    }
}
