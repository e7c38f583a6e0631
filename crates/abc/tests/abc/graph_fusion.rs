//! Differential test: a random int32 graph must give the same results when compiled as when constant-folded.

use abc_graph::{DType, Scalar, Tensor, TensorType};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::*;

const SHAPE: [usize; 3] = [6, 10, 36];

struct GraphGenerator {
    text: String,
    node_count: usize,
    rng: Pcg64,
}

impl GraphGenerator {
    fn add_node(&mut self, op: &str, inputs: &[&str], attributes: &str) -> String {
        self.node_count += 1;
        self.text += &format!(
            "node {{ name: 'n{}' op: '{op}' input: {inputs:?} {attributes} }}\n",
            self.node_count
        );
        format!("n{}", self.node_count)
    }

    fn add_constant(&mut self, shape: &[usize], values: &[i64]) -> String {
        let lengths: String =
            shape.iter().map(|length| format!("dim {{ size: {length} }} ")).collect();
        self.add_node("Const", &[], &format!("attr {{ key: 'value' value {{ tensor {{ dtype: DT_INT32 tensor_shape {{ {lengths} }} int_val: {values:?} }} }} }}"))
    }

    fn add_vector(&mut self, values: impl IntoIterator<Item = usize>) -> String {
        let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
        self.add_constant(&[values.len()], &values)
    }

    fn add_random_constant(&mut self, shape: &[usize], limit: usize) -> String {
        let values: Vec<i64> =
            (0..shape.iter().product()).map(|_| self.rng.random_range(0..limit as i64)).collect();
        self.add_constant(shape, &values)
    }

    /// Applies a random op to `x`, and updates `shape`. The rank stays 3.
    fn add_random_op(&mut self, x: &str, shape: &mut [usize; 3]) -> String {
        let (axis, is_small) =
            (self.rng.random_range(0..3), shape.iter().product::<usize>() < 3000);
        let axis_node = self.add_constant(&[], &[axis as i64]);
        match self.rng.random_range(0..11) {
            0 => {
                let mut permutation = [0, 1, 2];
                permutation.shuffle(&mut self.rng);
                *shape = permutation.map(|axis| shape[axis]);
                let permutation = self.add_vector(permutation);
                self.add_node("Transpose", &[x, &permutation], "")
            }
            1 => {
                let factor = (2..5)
                    .rev()
                    .find(|factor| shape[axis].is_multiple_of(*factor))
                    .unwrap_or(shape[axis]);
                shape[axis] /= factor;
                shape[self.rng.random_range(0..3)] *= factor;
                let lengths = self.add_vector(*shape);
                self.add_node("Reshape", &[x, &lengths], "")
            }
            2 => {
                let starts = shape.map(|length| self.rng.random_range(0..length.div_ceil(3)));
                let steps: [usize; 3] = std::array::from_fn(|index| 1 + usize::from(index == axis));
                let bounds = [starts, *shape, steps].map(|values| self.add_vector(values));
                *shape =
                    std::array::from_fn(|axis| (shape[axis] - starts[axis]).div_ceil(steps[axis]));
                self.add_node("StridedSlice", &[x, &bounds[0], &bounds[1], &bounds[2]], "")
            }
            3 => self.add_node("ReverseV2", &[x, &axis_node], ""),
            4 if is_small => {
                let paddings: [usize; 6] = std::array::from_fn(|_| self.rng.random_range(0..3));
                (0..3).for_each(|axis| shape[axis] += paddings[2 * axis] + paddings[2 * axis + 1]);
                let [paddings, fill_value] = [
                    self.add_constant(&[3, 2], &paddings.map(|padding| padding as i64)),
                    self.add_random_constant(&[], 9),
                ];
                self.add_node("PadV2", &[x, &paddings, &fill_value], "")
            }
            5 if is_small => {
                shape[axis] *= 2;
                let other = self.add_node("Square", &[x], "");
                self.add_node("ConcatV2", &[&other, x, &axis_node], "")
            }
            6 => {
                let op = *["Sum", "Max"].choose(&mut self.rng).unwrap();
                let reduced = self.add_node(
                    op,
                    &[x, &axis_node],
                    "attr { key: 'keep_dims' value { b: true } }",
                );
                self.add_node("Sub", &[x, &reduced], "")
            }
            7 if shape[0] * shape[1] < 300 => {
                let columns = self.rng.random_range(1..50);
                let weights = self
                    .add_random_constant(&[std::mem::replace(&mut shape[2], columns), columns], 9);
                self.add_node("BatchMatMulV2", &[x, &weights], "")
            }
            8 if shape[0] * shape[1] * shape[1] < 9000 => {
                shape[2] = shape[1];
                self.add_node("BatchMatMulV2", &[x, x], "attr { key: 'adj_y' value { b: true } }")
            }
            9 => {
                let indices = self.add_random_constant(&[shape[axis]], shape[axis]);
                self.add_node("GatherV2", &[x, &indices, &axis_node], "")
            }
            _ => {
                let mut lengths = *shape;
                lengths[axis] = 1;
                let other = self.add_random_constant(&lengths, 99);
                self.add_node("AddV2", &[x, &other], "")
            }
        }
    }
}

/// Set `GRAPH_SEEDS=N` to test N graphs.
#[test]
fn compiled_random_graphs_match_constant_folding() {
    for seed in 0..std::env::var("GRAPH_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        let (mut generator, sandbox) = (
            GraphGenerator { text: String::new(), node_count: 0, rng: Pcg64::seed_from_u64(seed) },
            Sandbox::new(),
        );
        let values: Vec<i64> =
            (0..SHAPE.iter().product()).map(|_| generator.rng.random_range(-99..99)).collect();
        let default = generator.add_constant(&SHAPE, &values);
        let x = generator.add_node(
            "PlaceholderWithDefault",
            &[&default],
            "attr { key: 'dtype' value { type: DT_INT32 } }",
        );
        let mut add_chain = |_| {
            let mut shape = SHAPE;
            (0..7).fold(x.clone(), |value, _| generator.add_random_op(&value, &mut shape))
        };
        let outputs: Vec<String> = (0..16).map(&mut add_chain).collect();
        sandbox.write("graph", &generator.text);
        sandbox.write(
            "x.npy",
            Tensor::from_values(
                TensorType::new(DType::Int32, &SHAPE).unwrap(),
                values.into_iter().map(Scalar::Integer),
            )
            .to_npy()
            .unwrap(),
        );
        let run = |directory: &str| {
            let mut abc = sandbox.abc(&["graph", "run", "graph"]);
            abc.args(outputs.iter().map(|node| format!("--output={node}={directory}/{node}")));
            abc
        };
        run_successfully(&mut run("folded"));
        run_successfully(run("compiled").arg(format!("--input={x}=x.npy")));
        for node in &outputs {
            assert!(
                sandbox.read(&format!("folded/{node}"))
                    == sandbox.read(&format!("compiled/{node}")),
                "{node} of seed {seed}"
            );
        }
    }
}
