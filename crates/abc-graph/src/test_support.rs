//! Small graphs and a fixed target for the unit tests, which run no external tool.

use crate::ir::{AffineExpr, Expr, GraphBuilder, Op};
use crate::{CpuTarget, DType, Graph, Scalar, Tensor, TensorType};

pub fn create_avx2_target() -> CpuTarget {
    CpuTarget {
        cpu: "znver3".into(),
        vector_width: 8,
        register_count: 16,
        march_flag: "-march=znver3".into(),
    }
}

pub fn create_tensor(
    dtype: DType,
    shape: &[usize],
    values: impl IntoIterator<Item = f64>,
) -> Tensor {
    Tensor::from_values(
        TensorType::new(dtype, shape).unwrap(),
        values.into_iter().map(Scalar::Float),
    )
}

/// A graph with one float32 input of `input_shape`, and the output that `compute_output` returns for it.
pub fn build_graph(
    input_shape: &[usize],
    compute_output: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>,
) -> Graph {
    let builder = GraphBuilder::default();
    builder.current_name.replace("op".into());
    let input =
        builder.add_op(Op::Input, &[], TensorType::new(DType::Float32, input_shape).unwrap());
    let output = compute_output(input);
    builder.take_deferred_error().unwrap();
    builder.finish(vec![input.to_graph_io("x")], vec![output.to_graph_io("y")], None).unwrap()
}

/// `relu(x · weights)` with constant weights, which are 0, 1, 2 and so on in row-major order.
pub fn add_dense_layer(x: Expr, output_width: usize) -> Expr {
    let [row_count, input_width] = x.shape()[..] else { panic!("expected a matrix") };
    let weights = create_tensor(DType::Float32, &[input_width, output_width], (0..).map(f64::from));
    let [row, column, depth] = [0, 1, 2].map(AffineExpr::dim);
    let operands =
        [(x, vec![row, depth.clone()]), (x.builder.add_constant(weights), vec![depth, column])];
    x.builder
        .add_contraction(operands, &[row_count, output_width], vec![input_width])
        .unwrap()
        .max(0.0)
}
