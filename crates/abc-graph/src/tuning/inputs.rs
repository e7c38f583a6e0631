//! Seeded random values for the inputs that the user does not give.

use std::ops::Range;

use abc_search::SeededRng;
use rand::{RngExt, SeedableRng};

use crate::{GraphIo, Scalar, Tensor};

pub struct InputDistribution {
    floats: Range<f64>,
    integers: Range<i64>,
}

/// The tuner uses the first distribution on which the graph does not fail. The later ones suit
/// integers that are divisors, or indices into a short axis.
pub const INPUT_DISTRIBUTIONS: [InputDistribution; 3] = [
    InputDistribution { floats: -1.0..1.0, integers: 0..8 },
    InputDistribution { floats: 0.25..1.0, integers: 1..2 },
    InputDistribution { floats: 0.25..1.0, integers: 0..1 },
];

impl InputDistribution {
    pub fn generate_input(&self, input: &GraphIo) -> Tensor {
        let mut rng = SeededRng::seed_from_u64(input.value.0 as u64);
        let generate_value = || match input.ty.dtype.is_float() {
            true => Scalar::Float(rng.random_range(self.floats.clone())),
            false => Scalar::Integer(rng.random_range(self.integers.clone())),
        };
        Tensor::from_values(input.ty.clone(), std::iter::repeat_with(generate_value))
    }
}
