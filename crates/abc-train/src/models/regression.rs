//! The supervised training loop: minibatch Adam with input dropout and an L2 penalty.

use abc_policy::Mlp;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::optimizer::{Adam, initialize_weights};

pub struct FitConfig {
    pub hidden_size: usize,
    pub epoch_count: usize,
    pub batch_size: usize,
    /// Decays linearly to 0 over the last third of the epochs.
    pub learning_rate: f32,
    /// The probability of zeroing each input.
    pub dropout: f32,
    /// The weight of the L2 penalty, relative to the loss summed over all examples.
    pub l2_weight: f32,
}

/// Fits a network to `example_count` examples. `get_input` returns the input of the example with
/// an index. `differentiate_loss` takes that index and the network's outputs, and writes the
/// derivative of the loss with respect to each output.
pub fn fit_network(
    (input_size, output_size): (usize, usize),
    example_count: usize,
    config: &FitConfig,
    rng: &mut impl RngExt,
    get_input: impl Fn(usize) -> Vec<f32>,
    differentiate_loss: impl Fn(usize, &[f32], &mut [f32]),
) -> Mlp {
    let mut network = Mlp::zeroed(input_size, config.hidden_size, output_size);
    initialize_weights(&mut network, rng);
    let mut optimizer = Adam::new(&network);
    let mut order: Vec<usize> = (0..example_count).collect();
    for epoch in 0..config.epoch_count {
        let remaining_fraction = 1.0 - epoch as f32 / config.epoch_count as f32;
        let learning_rate = config.learning_rate * (3.0 * remaining_fraction).min(1.0);
        order.shuffle(rng);
        for batch in order.chunks(config.batch_size) {
            for &index in batch {
                let mut input = get_input(index);
                apply_dropout(&mut input, config.dropout, rng);
                let activations = network.forward(&input);
                let mut output_gradients = vec![0.0; output_size];
                differentiate_loss(index, &activations.output, &mut output_gradients);
                optimizer.backpropagate(&network, &input, &activations, &output_gradients);
            }
            let l2_weight = config.l2_weight * batch.len() as f32 / example_count as f32;
            optimizer.add_l2_gradient(&network, l2_weight);
            optimizer.step(&mut network, learning_rate);
        }
    }
    network
}

/// Inverted dropout: the surviving inputs are scaled up, so that the mean is unchanged.
fn apply_dropout(input: &mut [f32], probability: f32, rng: &mut impl RngExt) {
    for value in input.iter_mut().filter(|value| **value != 0.0) {
        *value *= if rng.random::<f32>() < probability { 0.0 } else { 1.0 / (1.0 - probability) };
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn fits_a_nonlinear_function() {
        let config = FitConfig {
            hidden_size: 16,
            epoch_count: 200,
            batch_size: 8,
            learning_rate: 0.01,
            dropout: 0.0,
            l2_weight: 0.0,
        };
        let inputs: Vec<f32> = (-20..=20).map(|step| step as f32 / 10.0).collect();
        let network = fit_network(
            (1, 1),
            inputs.len(),
            &config,
            &mut Pcg64::seed_from_u64(1),
            |index| vec![inputs[index]],
            |index, outputs, gradients| gradients[0] = outputs[0] - inputs[index].abs(),
        );
        for input in [-1.55f32, -0.45, 0.75, 1.95] {
            assert!((network.forward(&[input]).output[0] - input.abs()).abs() < 0.05, "{input}");
        }
    }
}
