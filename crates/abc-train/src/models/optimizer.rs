//! Backpropagation and the Adam optimiser for [`Mlp`].
//!
//! The order of floating-point operations is fixed, so that training gives the same bits on every
//! host.

use abc_policy::{Activations, Mlp};
use rand::RngExt;

/// The decay rates of Adam's first and second moment estimates.
const BETA1: f32 = 0.9;
const BETA2: f32 = 0.99;
const EPSILON: f32 = 1e-8;
/// The output biases get a weaker L2 penalty, since they hold the effect common to all functions.
const OUTPUT_BIAS_L2_SCALE: f32 = 0.15;

/// Draws the hidden layer's weights uniformly, with variance `1 / input_size`. The output layer is
/// left as it is, so a zeroed network still outputs 0.
pub fn initialize_weights(network: &mut Mlp, rng: &mut impl RngExt) {
    let bound = (3.0 / network.input_size as f32).sqrt();
    let weight_count = network.input_size * network.hidden_size;
    network.weights[..weight_count].fill_with(|| rng.random_range(-bound..bound));
}

/// The accumulated gradient and the Adam state of one network.
#[derive(Clone)]
pub struct Adam {
    gradient: Vec<f32>,
    first_moment: Vec<f32>,
    second_moment: Vec<f32>,
    step_count: f32,
}

impl Adam {
    pub fn new(network: &Mlp) -> Adam {
        let zeros = vec![0.0; network.weights.len()];
        Adam {
            gradient: zeros.clone(),
            first_moment: zeros.clone(),
            second_moment: zeros,
            step_count: 0.0,
        }
    }

    /// Accumulates one example's gradient. `output_gradients` is the derivative of the loss with
    /// respect to each output.
    pub fn backpropagate(
        &mut self,
        network: &Mlp,
        input: &[f32],
        activations: &Activations,
        output_gradients: &[f32],
    ) {
        let offset = network.output_layer_offset();
        let (hidden_layer, output_layer) = self.gradient.split_at_mut(offset);
        add_outer_product(output_layer, &activations.hidden, output_gradients);
        let rows = network.weights[offset..].chunks_exact(network.output_size);
        let backpropagate_relu = |(row, &activation): (&[f32], &f32)| {
            if activation > 0.0 { dot_product(row, output_gradients) } else { 0.0 }
        };
        let hidden_gradients: Vec<f32> =
            rows.zip(&activations.hidden).map(backpropagate_relu).collect();
        add_outer_product(hidden_layer, input, &hidden_gradients);
    }

    /// Accumulates the gradient of the penalty `l2_weight / 2 * weight²`.
    pub fn add_l2_gradient(&mut self, network: &Mlp, l2_weight: f32) {
        let output_bias_offset = network.weights.len() - network.output_size;
        let parameters = self.gradient.iter_mut().zip(&network.weights);
        for (index, (gradient, weight)) in parameters.enumerate() {
            let is_bias = index >= output_bias_offset;
            *gradient +=
                weight * if is_bias { l2_weight * OUTPUT_BIAS_L2_SCALE } else { l2_weight };
        }
    }

    /// Applies the accumulated gradient, and resets it.
    pub fn step(&mut self, network: &mut Mlp, learning_rate: f32) {
        self.step_count += 1.0;
        let first_correction = 1.0 - libm::powf(BETA1, self.step_count);
        let second_correction = 1.0 - libm::powf(BETA2, self.step_count);
        let moments = self.first_moment.iter_mut().zip(&mut self.second_moment);
        let state = self.gradient.iter_mut().zip(moments);
        for (weight, (gradient, (first, second))) in network.weights.iter_mut().zip(state) {
            *first = flush_to_zero(BETA1 * *first + (1.0 - BETA1) * *gradient);
            *second = flush_to_zero(BETA2 * *second + (1.0 - BETA2) * *gradient * *gradient);
            let update = learning_rate * (*first / first_correction)
                / ((*second / second_correction).sqrt() + EPSILON);
            *weight = flush_to_zero(*weight - update);
            *gradient = 0.0;
        }
    }
}

/// Keeps values from decaying into the subnormal range, where arithmetic is very slow.
fn flush_to_zero(value: f32) -> f32 {
    if value.abs() < 1e-25 { 0.0 } else { value }
}

/// Adds `input ⊗ gradients` to `matrix`. Its last row holds the biases, whose input is 1.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_outer_product(matrix: &mut [f32], input: &[f32], gradients: &[f32]) {
    for (row, &value) in matrix.chunks_exact_mut(gradients.len()).zip(input.iter().chain([&1.0])) {
        if value != 0.0 {
            row.iter_mut().zip(gradients).for_each(|(sum, gradient)| *sum += value * gradient);
        }
    }
}

/// Uses eight partial sums, so that it can be vectorised without reassociation.
fn dot_product(a: &[f32], b: &[f32]) -> f32 {
    let mut lanes = [0.0f32; 8];
    let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_tail.iter().zip(b_tail).map(|(a, b)| a * b)).sum()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn gradient_matches_finite_differences() {
        let mut rng = Pcg64::seed_from_u64(1);
        let mut network = Mlp::zeroed(5, 7, 11);
        network.weights.fill_with(|| rng.random_range(-1.0..1.0));
        let mut sample_vector =
            |length| (0..length).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
        let (input, output_gradients) = (sample_vector(5), sample_vector(11));
        let mut optimizer = Adam::new(&network);
        optimizer.backpropagate(&network, &input, &network.forward(&input), &output_gradients);
        for (index, gradient) in optimizer.gradient.iter().enumerate() {
            let compute_loss = |delta| {
                let mut perturbed = network.clone();
                perturbed.weights[index] += delta;
                dot_product(&perturbed.forward(&input).output, &output_gradients)
            };
            let expected = (compute_loss(1e-3) - compute_loss(-1e-3)) / 2e-3;
            assert!((expected - gradient).abs() < 1e-2, "weight {index}");
        }
    }

    #[test]
    fn first_step_moves_each_weight_by_the_learning_rate() {
        let mut network = Mlp::zeroed(1, 1, 1);
        let mut optimizer = Adam::new(&network);
        optimizer.gradient = vec![100.0, -0.01, 0.0, 3.0];
        optimizer.step(&mut network, 0.1);
        for (weight, expected) in network.weights.iter().zip([-0.1, 0.1, 0.0, -0.1]) {
            assert!((weight - expected).abs() < 1e-5, "{:?}", network.weights);
        }
    }
}
