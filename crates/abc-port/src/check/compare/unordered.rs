//! Order-independent comparisons, for arrays that a parallel port fills in another order.

use std::cmp::Ordering;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::scalar::{Real, RealTolerance, compare_scalars, decode_reals, format_scalar};
use crate::memory::{ArrayView, Content, ElementReader, Memory, decode_integer};
use crate::program::{DerivedType, ElementType};

/// A description of the differing element, and its expected and actual values.
pub type UnorderedMismatch = (String, [String; 2]);

/// An array is treated as a table, with a row per element and a column per intrinsic component.
struct Column {
    key: String,
    element_type: ElementType,
    element_size: usize,
    /// The bytes per row. It exceeds `element_size` if the component is itself an array.
    row_size: usize,
    bytes: Vec<u8>,
}

impl Column {
    fn get_row(&self, row_index: usize) -> impl Iterator<Item = &[u8]> {
        self.bytes[row_index * self.row_size..][..self.row_size].chunks(self.element_size)
    }
}

fn read_columns(
    memory: &dyn Memory,
    array: &ArrayView,
    derived_types: &[DerivedType],
) -> Result<Vec<Column>> {
    let (mut columns, mut worklist) = (Vec::new(), vec![array.clone()]);
    while let Some(view) = worklist.pop() {
        if let Some(components) = view.split_components(derived_types) {
            worklist.extend(components.into_iter().rev());
        } else if let Content::Values(element_type) = view.content {
            let bytes = ElementReader::new(memory, &view).read_all()?;
            columns.push(Column {
                key: view.key,
                element_type,
                element_size: view.element_size.max(1) as usize,
                row_size: bytes.len() / array.element_count.max(1) as usize,
                bytes,
            });
        }
    }
    Ok(columns)
}

/// Returns the row indices in lexicographic order of the rows.
fn sort_rows(columns: &[Column], row_count: usize) -> Vec<usize> {
    let mut row_indices: Vec<_> = (0..row_count).collect();
    row_indices.sort_unstable_by(|&first_row, &second_row| {
        let mut orderings = columns.iter().flat_map(|column| {
            let pairs = column.get_row(first_row).zip(column.get_row(second_row));
            pairs.map(|(first, second)| compare_scalars(column.element_type, first, second))
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    });
    row_indices
}

/// Sorts the expected and the actual array, and compares them. An element of a derived type is
/// sorted as a unit, with all its components.
pub fn compare_as_multisets(
    arrays: [(&dyn Memory, &ArrayView); 2],
    derived_types: &[DerivedType],
    tolerance: RealTolerance,
) -> Result<Option<UnorderedMismatch>> {
    let row_count = arrays[0].1.element_count as usize;
    let [expected, actual] = arrays.map(|(memory, view)| read_columns(memory, view, derived_types));
    let (expected_columns, actual_columns) = (expected?, actual?);
    let expected_rows = sort_rows(&expected_columns, row_count);
    let actual_rows = sort_rows(&actual_columns, row_count);
    for (rank, (expected_row, actual_row)) in (1..).zip(expected_rows.into_iter().zip(actual_rows))
    {
        for (column, actual_column) in expected_columns.iter().zip(&actual_columns) {
            for (expected, actual) in
                column.get_row(expected_row).zip(actual_column.get_row(actual_row))
            {
                if !tolerance.are_equal(column.element_type, expected, actual) {
                    let values =
                        [expected, actual].map(|bytes| format_scalar(column.element_type, bytes));
                    return Ok(Some((
                        format!("{}, number {rank} when sorted", column.key),
                        values,
                    )));
                }
            }
        }
    }
    Ok(None)
}

/// Compares the sums of the expected and the actual array, for each component.
pub fn compare_sums(
    arrays: [(&dyn Memory, &ArrayView); 2],
    derived_types: &[DerivedType],
    tolerance: RealTolerance,
) -> Result<Option<UnorderedMismatch>> {
    let [expected, actual] = arrays.map(|(memory, view)| read_columns(memory, view, derived_types));
    for (column, actual_column) in expected?.iter().zip(&actual?) {
        let [(sum_type, expected_sum), (_, actual_sum)] = [column, actual_column].map(sum_column);
        if !tolerance.are_equal(sum_type, &expected_sum, &actual_sum) {
            let sums = [expected_sum, actual_sum].map(|bytes| format_scalar(sum_type, &bytes));
            return Ok(Some((format!("sum({})", column.key), sums)));
        }
    }
    Ok(None)
}

/// Returns the sum's type and bytes. A true logical counts as 1, and a string as its hash.
fn sum_column(column: &Column) -> (ElementType, Vec<u8>) {
    use ElementType::*;
    let elements = || column.bytes.chunks(column.element_size);
    // Part 0 is the real part, and part 1 the imaginary part.
    let sum_part = |part: usize| {
        sum_exactly(
            elements().filter_map(|bytes| decode_reals(column.element_type, bytes).nth(part)),
        )
    };
    let to_integer = |bytes| match column.element_type {
        Integer(_) => decode_integer(bytes),
        Logical(_) => (decode_integer(bytes) != 0).into(),
        _ => xxh3_64(bytes).into(),
    };
    match column.element_type {
        Real(4) => (Real(4), (sum_part(0) as f32).to_le_bytes().into()),
        Real(_) => (Real(8), sum_part(0).to_le_bytes().into()),
        Complex(_) => (Complex(8), [0, 1].map(|part| sum_part(part).to_le_bytes()).concat()),
        _ => (
            Integer(16),
            elements().map(to_integer).fold(0, i128::wrapping_add).to_le_bytes().into(),
        ),
    }
}

/// Sums in a fixed-point accumulator that spans the range of `f64`, and rounds only at the end.
fn sum_exactly(values: impl Iterator<Item = Real>) -> f64 {
    const LIMB_BITS: usize = 32;
    /// The accumulator's unit is the smallest subnormal, 2^-1074.
    const MIN_EXPONENT: i32 = -1074;
    let mut limbs = [0i128; 2100 / LIMB_BITS + 3];
    let mut non_finite_sum = 0.0;
    for Real { value, .. } in values {
        if !value.is_finite() {
            non_finite_sum += value;
            continue;
        }
        let exponent = (value.to_bits() >> 52) as usize & 0x7ff;
        let fraction = value.to_bits() & ((1 << 52) - 1);
        let significand = i128::from(fraction | u64::from(exponent > 0) << 52);
        let shift = exponent.max(1) - 1;
        limbs[shift / LIMB_BITS] += (significand << (shift % LIMB_BITS)) * value.signum() as i128;
    }
    // Limbs are normalised to a signed range, so a small negative sum does not borrow from the top.
    let mut carry = 0;
    let terms = limbs.iter().enumerate().map(|(index, limb)| {
        let total = limb + carry;
        carry = (total + (1 << (LIMB_BITS - 1))) >> LIMB_BITS;
        // The scale is applied in two halves, since it can exceed the range of `f64`.
        let half_scale = 2f64.powi(((index * LIMB_BITS) as i32 + MIN_EXPONENT) / 2);
        (total - (carry << LIMB_BITS)) as f64 * half_scale * half_scale
    });
    terms.fold(non_finite_sum, |sum, term| sum + term)
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn exact_sum_is_order_independent_and_free_of_cancellation_error() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(3);
        for _ in 0..200 {
            let mut generate_value =
                || rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-1000..1000));
            let expected_sum = generate_value();
            let cancelling_pairs =
                (0..50).map(|_| generate_value()).flat_map(|value| [value, -value]);
            let mut values: Vec<f64> = cancelling_pairs.chain([expected_sum]).collect();
            values.shuffle(&mut rng);
            assert_eq!(sum_exactly(values.into_iter().map(Real::from_f64)), expected_sum);
        }
    }
}
