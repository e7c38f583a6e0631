//! Winograd convolutions satisfy the error bound in docs/graphs.md, including on extreme inputs.

use abc_graph::DType;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{format_constant, format_node, format_placeholder, read_values, write_array};
use crate::support::*;

const CHANNEL_COUNT: usize = 64;
const INPUT_SIZE: usize = 10;
const OUTPUT_SIZE: usize = INPUT_SIZE - 2;
/// The documented worst case, in units of 2^-24 times the error scale.
const ERROR_BOUND: f64 = 16.0 * (CHANNEL_COUNT + 12) as f64;

/// One output element's exact value and error scale: the sum over the channels of the window's
/// largest magnitude times the filter's L1 norm.
fn convolve_exactly(image: &[f64], filter: &[f64], index: usize) -> (f64, f64) {
    let (pixel, output) = (index / CHANNEL_COUNT, index % CHANNEL_COUNT);
    let corner = pixel / OUTPUT_SIZE * INPUT_SIZE + pixel % OUTPUT_SIZE;
    let (mut sum, mut scale) = (0.0, 0.0);
    for channel in 0..CHANNEL_COUNT {
        let (mut largest, mut norm) = (0f64, 0.0);
        for tap in 0..9 {
            let value = image[(corner + tap / 3 * INPUT_SIZE + tap % 3) * CHANNEL_COUNT + channel];
            let weight = filter[(tap * CHANNEL_COUNT + channel) * CHANNEL_COUNT + output];
            sum += value * weight;
            (largest, norm) = (largest.max(value.abs()), norm + weight.abs());
        }
        scale += largest * norm;
    }
    (sum, scale)
}

#[test]
fn winograd_keeps_its_error_bound_and_falls_back_on_extreme_inputs() {
    let mut rng = Pcg64::seed_from_u64(0);
    let mut generate_noise = |count: usize, limit: f32| -> Vec<f64> {
        (0..count).map(|_| (limit * rng.random_range(-1f32..1.0)).into()).collect()
    };
    let filter = generate_noise(9 * CHANNEL_COUNT * CHANNEL_COUNT, 1.0 / 1024.0);
    let element_count = INPUT_SIZE * INPUT_SIZE * CHANNEL_COUNT;
    let mut images = [1.0, 1.0, 1.0, 1.0, 3e38].map(|limit| generate_noise(element_count, limit));
    images[1][element_count / 2 + 200] = 60_000.0;
    images[2][element_count / 2 + 200] = f64::INFINITY;
    images[3][element_count - 1] = f64::NAN;

    let sandbox = Sandbox::new();
    let filter_shape = [3, 3, CHANNEL_COUNT, CHANNEL_COUNT];
    let mut graph =
        format_constant("filter", "DT_FLOAT", &filter_shape, &format!("float_val: {filter:?}"));
    let mut command = sandbox.abc(&["graph", "run", "graph"]);
    for (index, image) in images.iter().enumerate() {
        let [x, y] = ["x", "y"].map(|name| format!("{name}{index}"));
        graph += &format_placeholder(&x, "DT_FLOAT");
        graph += &format_node(
            &y,
            "Conv2D",
            &[&x, "filter"],
            &[("strides", "list { i: [1, 1, 1, 1] }"), ("padding", "s: 'VALID'")],
        );
        write_array(
            &sandbox,
            &x,
            DType::Float32,
            &[1, INPUT_SIZE, INPUT_SIZE, CHANNEL_COUNT],
            image,
        );
        command.args([format!("--input={x}={x}"), format!("--output={y}={y}")]);
    }
    let uses_winograd = |graph: &str| {
        sandbox.write("graph", graph);
        sandbox
            .run_shell("abc graph convert graph --kernels --output y0 --shape x0=1,10,10,64")
            .contains("scf.if")
    };
    let masked_graph = graph.replacen(&format!("{:?}", filter[0]), "0", 1);
    assert!(!uses_winograd(&masked_graph) && uses_winograd(&graph));
    run_successfully(&mut command);

    for (image_index, image) in images.iter().enumerate() {
        for (index, actual) in
            read_values(&sandbox, &format!("y{image_index}")).into_iter().enumerate()
        {
            let (expected, scale) = convolve_exactly(image, &filter, index);
            let is_correct = match expected.is_finite() {
                true => (actual - expected).abs() <= ERROR_BOUND * scale / f64::from(1 << 24),
                false => actual == expected || (actual.is_nan() && expected.is_nan()),
            };
            assert!(is_correct, "y{image_index}[{index}] is {actual}, expected {expected}");
        }
    }
}
