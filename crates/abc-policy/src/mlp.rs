//! A multi-layer perceptron with one hidden ReLU layer.
//!
//! It uses no linear algebra library, so that its outputs are bit-identical on every host: each sum
//! has a fixed order, and Rust never contracts floating-point operations.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mlp {
    pub input_size: usize,
    pub hidden_size: usize,
    pub output_size: usize,
    /// Two row-major matrices: input to hidden, then hidden to output. Each has a row for every
    /// source unit, followed by a row of biases.
    pub weights: Vec<f32>,
}

pub struct Activations {
    pub hidden: Vec<f32>,
    pub output: Vec<f32>,
}

impl Mlp {
    pub fn zeroed(input_size: usize, hidden_size: usize, output_size: usize) -> Mlp {
        let weights = vec![0.0; (input_size + 1) * hidden_size + (hidden_size + 1) * output_size];
        Mlp { input_size, hidden_size, output_size, weights }
    }

    /// Validates a deserialised network: its sizes, its weight count, and that all weights are finite.
    pub(crate) fn is_valid(&self, input_size: usize, output_size: usize) -> bool {
        // The stored sizes are untrusted, and their products could overflow a `usize`.
        let [inputs, hidden, outputs] =
            [self.input_size, self.hidden_size, self.output_size].map(|size| size as u128);
        (self.input_size, self.output_size) == (input_size, output_size)
            && hidden > 0
            && (inputs + 1) * hidden + (hidden + 1) * outputs == self.weights.len() as u128
            && self.weights.iter().all(|weight| weight.is_finite())
    }

    /// The index in `weights` at which the second matrix starts.
    pub fn output_layer_offset(&self) -> usize {
        (self.input_size + 1) * self.hidden_size
    }

    pub fn forward(&self, input: &[f32]) -> Activations {
        let (hidden_layer, output_layer) = self.weights.split_at(self.output_layer_offset());
        let mut hidden = apply_linear_layer(hidden_layer, input, self.hidden_size);
        hidden.iter_mut().for_each(|unit| *unit = unit.max(0.0));
        let output = apply_linear_layer(output_layer, &hidden, self.output_size);
        Activations { hidden, output }
    }
}

pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-log_odds))
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn apply_linear_layer(matrix: &[f32], input: &[f32], width: usize) -> Vec<f32> {
    let mut sums = matrix[input.len() * width..].to_vec();
    for (row, &value) in matrix.chunks_exact(width).zip(input) {
        if value != 0.0 {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
        }
    }
    sums
}
