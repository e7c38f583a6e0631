//! Every op on extreme values, empty shapes and each attribute, against TensorFlow's stored results.

use std::collections::BTreeSet;
use std::fs;

use abc_graph::{DType, Graph, ImportOptions, Scalar, Tensor, convert_graph_def};

use super::{format_constant, format_node, read_text, unpack_fixture};
use crate::support::*;

const GROUPS: [&str; 7] =
    ["elementwise", "casts", "reductions", "products", "windows", "resizing", "arrays"];

struct Expectation<'a> {
    node: &'a str,
    relative_tolerance: f64,
    absolute_tolerance: f64,
    checks_zero_sign: bool,
}

impl<'a> Expectation<'a> {
    fn parse(line: &'a str) -> Expectation<'a> {
        let [node, relative, absolute, zero_sign] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("expected 4 fields in {line}")
        };
        Expectation {
            node,
            relative_tolerance: relative.parse().unwrap(),
            absolute_tolerance: absolute.parse().unwrap(),
            checks_zero_sign: zero_sign == "True",
        }
    }

    fn accepts(&self, actual: Scalar, expected: Scalar, dtype: DType) -> bool {
        let (Scalar::Float(actual), Scalar::Float(expected)) = (actual, expected) else {
            return actual == expected;
        };
        if actual == expected {
            return !self.checks_zero_sign || actual.to_bits() == expected.to_bits();
        }
        let tolerance = self.relative_tolerance * expected.abs()
            + self.absolute_tolerance
            + 4.0 * dtype.get_smallest_normal();
        (actual.is_nan() && expected.is_nan())
            || (expected.is_finite() && (actual - expected).abs() <= tolerance)
    }

    fn check(&self, sandbox: &Sandbox) {
        let node = self.node;
        let [actual, expected] = ["actual", "out"].map(|directory| {
            Tensor::read_npy(&sandbox.path(&format!("{directory}/{node}.npy"))).unwrap()
        });
        assert_eq!(actual.ty(), expected.ty(), "{node}");
        for (index, values) in actual.values().zip(expected.values()).enumerate() {
            assert!(
                self.accepts(values.0, values.1, actual.ty().dtype),
                "{node}[{index}]: (actual, expected) = {values:?}"
            );
        }
    }
}

/// Runs the selected cases of a group as one graph. Inputs that are not fed are constants.
fn check_group(
    group: &str,
    feeds_inputs: bool,
    options: &[&str],
    mut is_selected: impl FnMut(&str) -> bool,
) {
    let sandbox = unpack_fixture(group);
    let tolerances = read_text(&sandbox, "tolerances.txt");
    let expectations: Vec<_> = tolerances
        .lines()
        .map(Expectation::parse)
        .filter(|expectation| is_selected(expectation.node))
        .collect();
    assert!(!expectations.is_empty(), "no case of {group} is selected");
    let mut command = sandbox.abc(&["graph", "run", "graph.pb"]);
    command.args(options).args(
        expectations
            .iter()
            .map(|Expectation { node, .. }| format!("--output={node}=actual/{node}.npy")),
    );
    for entry in fs::read_dir(sandbox.path("in")).unwrap().filter(|_| feeds_inputs) {
        let path = entry.unwrap().path();
        command.arg(format!("--input={}={}", path.file_stem().unwrap().display(), path.display()));
    }
    run_successfully(&mut command);
    expectations.iter().for_each(|expectation| expectation.check(&sandbox));
}

fn parse_case_name(node: &str) -> (&str, usize) {
    let (op, index) = node.split(':').next().unwrap().split_once('_').unwrap();
    (op, index.parse().unwrap())
}

/// Whether the case reaches a special path of code generation. The Cast cases with an index below 20
/// convert from floats.
fn has_special_lowering(node: &str) -> bool {
    let (op, index) = parse_case_name(node);
    ["Expm1", "Log", "Log1p", "Einsum"].contains(&op)
        || (["Cast", "MaxPool"].contains(&op) && index < 20)
}

#[test]
fn constant_folding_matches_tensorflow_on_extreme_cases() {
    GROUPS.iter().for_each(|group| check_group(group, false, &[], |_| true));
}

#[test]
fn kernels_match_tensorflow_on_extreme_cases() {
    // Compiling every case takes minutes, so this selects each op's first case, which has extreme float32
    // values, and the cases with a special lowering.
    let mut seen_ops = BTreeSet::new();
    for group in GROUPS {
        check_group(group, true, &[], |node| {
            seen_ops.insert(parse_case_name(node).0.to_owned()) || has_special_lowering(node)
        });
    }
}

#[test]
fn linalg_matches_tensorflow_on_extreme_cases() {
    for group in ["elementwise", "casts", "products", "windows"] {
        check_group(group, true, &["--pipeline=cse"], has_special_lowering);
    }
}

#[test]
fn node_that_tensorflow_rejects_is_named() {
    let mut error_count = 0;
    for group in GROUPS {
        let sandbox = unpack_fixture(group);
        for node in read_text(&sandbox, "errors.txt").lines() {
            let options =
                ImportOptions { outputs: vec![node.to_owned()], ..ImportOptions::default() };
            let error = Graph::import(sandbox.read("graph.pb"), &options).err();
            let message = format!("{:#}", error.unwrap_or_else(|| panic!("{node} is accepted")));
            assert!(message.contains(&format!("in {node} (")), "{message}");
            error_count += 1;
        }
    }
    assert!(error_count > 100, "the fixtures have only {error_count} errors");
}

#[test]
fn unknown_attribute_is_rejected() {
    let convert = |attribute| {
        let graph = format_constant("x", "DT_FLOAT", &[], "float_val: 1")
            + &format_node("y", "Round", &["x"], &[(attribute, "b: true")]);
        convert_graph_def(graph.as_bytes(), "").map_err(|error| format!("{error:#}"))
    };
    assert!(convert("_class").is_ok());
    assert_eq!(
        convert("half_up").unwrap_err(),
        "in y (Round): the attribute half_up is not supported"
    );
}

#[test]
fn batch_statistics_can_be_merged_from_an_untaken_branch() {
    let inference = [("is_training", "b: false")];
    let graph = [
        format_constant("x", "DT_FLOAT", &[1, 1, 2, 1], "float_val: [1, 5]"),
        format_constant("stored", "DT_FLOAT", &[1], "float_val: 7"),
        format_constant("is_training", "DT_BOOL", &[], "bool_val: false"),
        format_node("switch", "Switch", &["x", "is_training"], &[]),
        format_node(
            "a",
            "FusedBatchNormV3",
            &["switch", "stored", "stored", "stored", "stored"],
            &inference,
        ),
        format_node(
            "b",
            "FusedBatchNormV3",
            &["switch:1", "stored", "stored", "stored", "stored"],
            &[],
        ),
        format_node("mean", "Merge", &["a:1", "b:1"], &[]),
    ]
    .concat();
    for (is_training, mean) in [("bool_val: false", "[7.0"), ("bool_val: true", "[3.0")] {
        let module =
            convert_graph_def(graph.replace("bool_val: false", is_training).as_bytes(), "")
                .unwrap();
        assert!(module.contains(mean), "{module}");
    }
}

/// TensorFlow's own CPU kernel has no dilations, so the reference is a filter with zeros between its taps.
#[test]
fn dilated_transposed_convolution_equals_one_with_a_zero_stuffed_filter() {
    let convert = |stride: usize, dilation: usize, filter: &[i32]| {
        let [strides, dilations] =
            [stride, dilation].map(|step| format!("list {{ i: [1, {step}, 1, 1] }}"));
        let attributes =
            [("strides", &*strides), ("dilations", &*dilations), ("padding", "s: 'SAME'")];
        let nodes = [
            format_constant(
                "sizes",
                "DT_INT32",
                &[4],
                &format!("int_val: [1, {}, 1, 1]", 4 * stride),
            ),
            format_constant(
                "filter",
                "DT_FLOAT",
                &[filter.len(), 1, 1, 1],
                &format!("float_val: {filter:?}"),
            ),
            format_constant("x", "DT_FLOAT", &[1, 4, 1, 1], "float_val: [1, 10, 100, 1000]"),
            format_node("y", "Conv2DBackpropInput", &["sizes", "filter", "x"], &attributes),
        ];
        convert_graph_def(nodes.concat().as_bytes(), "").unwrap()
    };
    for (stride, dilation) in
        (1..5).flat_map(|stride| (2..5).map(move |dilation| (stride, dilation)))
    {
        let mut zero_stuffed_filter = vec![0; 3 * dilation + 1];
        zero_stuffed_filter
            .iter_mut()
            .step_by(dilation)
            .zip(1..)
            .for_each(|(tap, weight)| *tap = weight);
        assert_eq!(
            convert(stride, dilation, &[1, 2, 3, 4]),
            convert(stride, 1, &zero_stuffed_filter)
        );
    }
}
