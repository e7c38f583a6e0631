//! Affine indexing maps, from the loop indices of an op to the indices of an operand.

/// The index on one axis: `offset + Σ coefficient * dim`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AffineExpr {
    pub offset: i64,
    /// (dim, coefficient) pairs.
    pub terms: Vec<(usize, i64)>,
}

/// One expression for each axis of an operand.
pub type AffineMap = Vec<AffineExpr>;

impl AffineExpr {
    pub fn dim(dim: usize) -> AffineExpr {
        AffineExpr::constant(0).add_term(dim, 1)
    }

    pub fn constant(offset: i64) -> AffineExpr {
        AffineExpr { offset, terms: Vec::new() }
    }

    pub fn add_term(mut self, dim: usize, coefficient: i64) -> AffineExpr {
        self.terms.push((dim, coefficient));
        self
    }

    pub fn identity_map(rank: usize) -> AffineMap {
        (0..rank).map(AffineExpr::dim).collect()
    }

    /// The dim, if the expression is exactly one dim.
    pub fn as_dim(&self) -> Option<usize> {
        match self.terms[..] {
            [(dim, 1)] if self.offset == 0 => Some(dim),
            _ => None,
        }
    }

    /// Whether the value is in `0..length` in every iteration of a loop nest with `extents`.
    pub fn is_in_bounds(&self, length: usize, extents: &[usize]) -> bool {
        let last_values = self
            .terms
            .iter()
            .map(|&(dim, coefficient)| i128::from(coefficient) * (extents[dim] as i128 - 1));
        let compute_bound = |select: fn(i128, i128) -> i128| {
            i128::from(self.offset)
                + last_values.clone().map(|value| select(value, 0)).sum::<i128>()
        };
        compute_bound(i128::min) >= 0 && compute_bound(i128::max) < length as i128
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_check_covers_both_ends_of_the_iteration_space() {
        // 4 - d0 + 2 * d1 ranges over 0..=8 for these extents.
        let expr = AffineExpr::constant(4).add_term(0, -1).add_term(1, 2);
        assert!(expr.is_in_bounds(9, &[5, 3]));
        assert!(!expr.is_in_bounds(8, &[5, 3]));
        assert!(!expr.is_in_bounds(9, &[6, 3]));
        assert!(!AffineExpr::constant(0).add_term(0, i64::MAX).is_in_bounds(9, &[3]));
    }
}
