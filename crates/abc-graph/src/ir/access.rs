//! Strided accesses: indexing maps that are flattened to an offset and one stride per loop.

use super::AffineExpr;

/// At loop indices `i`, the accessed element is at `offset + Σ strides[d] * i[d]`, in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StridedAccess {
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl StridedAccess {
    /// Visits a row-major tensor of shape `extents` in memory order.
    pub fn contiguous(extents: &[usize]) -> StridedAccess {
        let axis_stride = |axis: usize| extents[axis + 1..].iter().product::<usize>() as i64;
        StridedAccess { offset: 0, strides: (0..extents.len()).map(axis_stride).collect() }
    }

    /// Flattens `map` for a row-major operand of `shape`, in a loop nest with `extents`.
    pub fn from_map(map: &[AffineExpr], shape: &[usize], extents: &[usize]) -> StridedAccess {
        let mut access = StridedAccess { offset: 0, strides: vec![0; extents.len()] };
        for (expr, axis_stride) in map.iter().zip(StridedAccess::contiguous(shape).strides) {
            access.offset += expr.offset * axis_stride;
            for &(dim, coefficient) in expr.terms.iter().filter(|(dim, _)| extents[*dim] > 1) {
                access.strides[dim] += coefficient * axis_stride;
            }
        }
        access
    }

    /// Whether both accesses visit the same elements. Strides of loops with extent 1 are ignored.
    pub fn is_equivalent(&self, other: &StridedAccess, extents: &[usize]) -> bool {
        let has_equal_stride = |(dim, &extent): (usize, &usize)| {
            extent == 1 || self.strides[dim] == other.strides[dim]
        };
        self.offset == other.offset && extents.iter().enumerate().all(has_equal_stride)
    }

    /// The product of the extents of the loops that the access depends on.
    pub fn compute_footprint(&self, extents: &[usize]) -> usize {
        extents
            .iter()
            .zip(&self.strides)
            .filter(|(_, stride)| **stride != 0)
            .map(|(extent, _)| extent)
            .product()
    }

    /// Composes two accesses. `self` reads a view of `shape` in a loop nest with `extents`, and
    /// `inner` maps the view's indices to its source. Returns the direct access to the source, or
    /// `None` if that is not strided.
    ///
    /// Adjacent axes of the view are merged wherever `inner` is contiguous across them. An offset
    /// into the view is then a mixed-radix number with one digit per merged axis, and the composition
    /// is linear as long as no digit carries.
    pub fn compose(
        &self,
        extents: &[usize],
        shape: &[usize],
        inner: &StridedAccess,
    ) -> Option<StridedAccess> {
        // The (length, stride) of each merged axis, innermost first.
        let mut merged_axes: Vec<(i64, i64)> = Vec::new();
        for (&length, &stride) in
            shape.iter().zip(&inner.strides).rev().filter(|(length, _)| **length > 1)
        {
            match merged_axes.last_mut() {
                Some(axis) if axis.0 * axis.1 == stride => axis.0 *= length as i64,
                _ => merged_axes.push((length as i64, stride)),
            }
        }
        let to_digits = |mut offset: i64| -> Vec<i64> {
            let take_digit = |&(length, _): &(i64, i64)| {
                let digit = offset % length;
                offset /= length;
                digit
            };
            merged_axes.iter().map(take_digit).collect()
        };
        let to_source_offset = |digits: &[i64]| {
            digits.iter().zip(&merged_axes).map(|(digit, axis)| digit * axis.1).sum::<i64>()
        };
        let start = to_digits(self.offset);
        let (mut lowest, mut highest) = (start.clone(), start.clone());
        let mut strides = Vec::new();
        for (&extent, &stride) in extents.iter().zip(&self.strides) {
            let step = to_digits(if extent > 1 { stride } else { 0 });
            let bounds = if stride < 0 { &mut lowest } else { &mut highest };
            bounds
                .iter_mut()
                .zip(&step)
                .for_each(|(bound, digit)| *bound += digit * (extent as i64 - 1));
            strides.push(to_source_offset(&step));
        }
        let has_no_carry = lowest
            .iter()
            .zip(highest)
            .zip(&merged_axes)
            .all(|((&low, high), axis)| low >= 0 && high < axis.0);
        has_no_carry
            .then(|| StridedAccess { offset: inner.offset + to_source_offset(&start), strides })
    }

    /// The offset of each iteration, in row-major loop order.
    pub fn iter_offsets<'a>(&'a self, extents: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        let (mut indices, mut next_offset) = (vec![0; extents.len()], self.offset);
        (0..extents.iter().product()).map(move |_: usize| {
            let offset = next_offset as usize;
            for ((index, &extent), stride) in
                indices.iter_mut().zip(extents).zip(&self.strides).rev()
            {
                *index += 1;
                next_offset += stride;
                if *index < extent {
                    break;
                }
                *index = 0;
                next_offset -= stride * extent as i64;
            }
            offset
        })
    }
}

#[cfg(test)]
mod tests {
    use abc_search::SeededRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn composed_access_equals_applying_both_accesses() {
        let (mut rng, mut composed_count) = (SeededRng::seed_from_u64(0), 0);
        for _ in 0..20_000 {
            let mut generate_access = || {
                let extents: Vec<usize> =
                    (0..rng.random_range(0..4)).map(|_| rng.random_range(1..5)).collect();
                let strides = extents.iter().map(|_| rng.random_range(-4..9)).collect();
                (extents, StridedAccess { offset: rng.random_range(0..12), strides })
            };
            let ((extents, outer), (shape, inner)) = (generate_access(), generate_access());
            let inner_offsets: Vec<usize> = inner.iter_offsets(&shape).collect();
            let expected: Option<Vec<usize>> = outer
                .iter_offsets(&extents)
                .map(|offset| inner_offsets.get(offset).copied())
                .collect();
            if let Some((expected, actual)) = expected
                .and_then(|expected| Some((expected, outer.compose(&extents, &shape, &inner)?)))
            {
                assert_eq!(
                    actual.iter_offsets(&extents).collect::<Vec<_>>(),
                    expected,
                    "{outer:?} of {extents:?} through {inner:?} of {shape:?}"
                );
                composed_count += 1;
            }
        }
        assert!(composed_count > 1000, "only {composed_count} pairs of accesses were composable");
    }
}
