//! Variants of valid graph and array files, and the errors for invalid ones.

use std::fs;

use abc_graph::{DType, Graph, ImportOptions, Scalar, Tensor, TensorType, convert_graph_def};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::*;

fn read_tiny_graph() -> String {
    fs::read_to_string(get_repository_path("examples/graphs/tiny.pbtxt")).unwrap()
}

fn get_import_error(graph_def: impl AsRef<[u8]>) -> String {
    format!("{:#}", convert_graph_def(graph_def.as_ref(), "").unwrap_err())
}

fn encode_array(dtype: DType, shape: &[usize], values: &[f64]) -> Vec<u8> {
    Tensor::from_values(
        TensorType::new(dtype, shape).unwrap(),
        values.iter().copied().map(Scalar::Float),
    )
    .to_npy()
    .unwrap()
}

#[test]
fn text_format_accepts_crlf_tabs_and_a_byte_order_mark() {
    let expected = convert_graph_def(read_tiny_graph().as_bytes(), "").unwrap();
    let variants = [
        read_tiny_graph().replace('\n', "\r\n\r\n"),
        format!("\u{feff}{}", read_tiny_graph()),
        read_tiny_graph().replace("  ", "\t").replace('"', "'").trim_end().into(),
    ];
    variants
        .iter()
        .for_each(|text| assert_eq!(convert_graph_def(text.as_bytes(), "").unwrap(), expected));
    assert!(
        get_import_error(
            read_tiny_graph().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
        )
        .contains("must be UTF-8")
    );
}

#[test]
fn invalid_graph_is_rejected_with_its_cause() {
    let cases = [
        (
            "input: \"sum\"",
            "input: \"missing:1\"",
            "the input missing:1 of the node y does not exist",
        ),
        (
            "input: \"sum\"",
            "input: [\"sum\", \"^missing\"]",
            "the input missing of the node y does not exist",
        ),
        ("input: \"sum\"", "input: \"sum:1\"", "the output 1 of sum does not exist"),
        (
            "[\"x\", \"weights\"]",
            "[\"sum\", \"weights\"]",
            "a cycle that is not a loop, through product, sum",
        ),
        ("[\"x\", \"weights\"]", "[\"x\", \"weights\", \"^y\"]", "a cycle that is not a loop"),
        (
            "[\"x\", \"weights\"]",
            "[\"x\", \"x\"]",
            "in product (MatMul): the shapes [1, 3] and [1, 3] do not match",
        ),
        ("name: \"bias\"", "name: \"x\"", "two nodes are named x"),
        ("size: 1 }", "size: -1 }", "shape is [?,3]. Give a static shape, as in --shape x=1,3"),
        ("size: 1 }", "size: 99999999999 }", "exceeds the limit"),
        ("DT_FLOAT", "DT_HALF", "the dtype DT_HALF is not supported"),
        ("op: \"Const\"", "op: \"VariableV2\"", "Freeze it first"),
        (
            "op: \"Relu\"",
            "op: 'TensorListSetItem' attr { key: 'resize_if_index_out_of_bounds' value { b: true } }",
            "the list can grow",
        ),
        ("op: \"Relu\"", "opp: \"Relu\"", "opp"),
    ];
    for (old, new, cause) in cases {
        let message = get_import_error(read_tiny_graph().replace(old, new));
        assert!(message.contains(cause), "no `{cause}` in: {message}");
    }
    assert!(get_import_error("").contains("no nodes"));
    assert!(get_import_error(&read_tiny_graph()[..99]).contains("truncated"));
    assert!(get_import_error("node { attr { value { func { ".repeat(99_999)).contains("nesting"));
    let recursive = "node { name: 'y' op: 'f' } library { function { signature { name: 'f' output_arg { name: 'r' } } node_def { name: 'again' op: 'f' } ret { key: 'r' value: 'again:r:0' } } }";
    assert!(get_import_error(recursive).contains("f is recursive"));
}

#[test]
fn all_reachable_unsupported_ops_are_reported_together() {
    let graph = read_tiny_graph().replace("MatMul", "Svd").replace("Relu", "Qr")
        + "node { name: 'z' op: 'Qr' input: 'x' }";
    assert!(
        get_import_error(&graph).ends_with("not supported:\n  Qr: y, z\n  Svd: product"),
        "{}",
        get_import_error(&graph)
    );
    let message = get_import_error(graph.replacen("DT_FLOAT", "DT_HALF", 1));
    assert!(message.contains("Qr: y, z") && message.contains("DT_HALF"), "{message}");
    let sandbox = Sandbox::new();
    sandbox.write("graph.pbtxt", graph);
    assert!(
        sandbox
            .run_shell("abc graph convert graph.pbtxt --output sum --shape product=4,2")
            .contains("tensor<4x2xf32>")
    );
}

#[test]
fn corrupted_file_never_causes_a_panic() {
    let mut rng = Pcg64::seed_from_u64(0);
    for name in ["arrays", "windows", "sums", "control", "control_functional", "old_control"] {
        let original = fs::read(get_input_path(&format!("graphs/{name}/graph.pb"))).unwrap();
        assert!(get_import_error(&original[..original.len() - 1]).contains("truncated"));
        let mut options = ImportOptions::default();
        if name == "windows" {
            // Feeding the image avoids folding its large convolutions after every mutation.
            options.shapes.insert("x".to_owned(), vec![2, 7, 8, 4]);
        }
        let is_mutation_rejected = |_: &usize| {
            let (mut bytes, offset) = (original.clone(), rng.random_range(0..original.len()));
            bytes[offset] = bytes[offset].wrapping_add([1, 255, 2][offset % 3]);
            Graph::import(bytes, &options).and_then(|graph| graph.convert_to_mlir("")).is_err()
        };
        assert!((0..30).filter(is_mutation_rejected).count() > 0);
    }
}

#[test]
fn input_arrays_give_their_shapes_and_are_validated() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a graph",
        read_tiny_graph()
            .replace("size: 1 }", "size: -1 }")
            .replace("\"y\"", "\"y */\\n\\\"\\\\\""),
    );
    let run = |x: Vec<u8>| {
        sandbox.write("x.npy", x);
        sandbox.abc(&["graph", "run", "a graph", "--input=x:0=x.npy", "--output=y */\n\"\\=y.npy"])
    };
    run_successfully(&mut run(encode_array(DType::Float64, &[2, 3], &[1., 1., 1., 0., 0., 2.])));
    assert_eq!(
        sandbox.read("y.npy"),
        encode_array(DType::Float32, &[2, 2], &[9.25, 0., 10.25, 1.25])
    );
    assert_fails_with(
        &mut run(encode_array(DType::Float32, &[3], &[])),
        &["the given shape [3] does not match the declared shape [?,3]"],
    );
    assert_fails_with(&mut run(b"1 2 3".into()), &["x.npy", ".npy file"]);
    assert_fails_with(run(Vec::new()).arg("--output=sum=./x.npy"), &["would be overwritten"]);
    let abc = |arguments: &[&str]| {
        sandbox.abc(&[&["graph", "run", "a graph", "--output=sum=y.npy"], arguments].concat())
    };
    assert_fails_with(&mut abc(&["--shape=x=1,3"]), &["needs --input x=FILE.npy"]);
    assert_fails_with(&mut abc(&["--shape=z=1,3"]), &["no node z. Its placeholders are: x"]);
    assert_fails_with(
        sandbox
            .abc(&["graph", "convert", "a graph", "--shape=x=1,3", "--pipeline=cse"])
            .env("PATH", ""),
        &["apt-get install mlir-22-tools"],
    );
}

#[test]
fn chain_of_a_hundred_thousand_nodes_runs() {
    let format_node = |index: usize| {
        format!("node {{ name: 'n{index}' op: 'AddV2' input: ['n{}', 'x'] }}\n", index - 1)
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "chain",
        read_tiny_graph()
            + "node { name: 'n0' op: 'Neg' input: 'x' }"
            + &(1..=100_000).rev().map(format_node).collect::<String>(),
    );
    sandbox.write("x.npy", encode_array(DType::Float32, &[1, 3], &[1., 2., 3.]));
    sandbox.run_shell("abc graph run chain --input x=x.npy --output n100000=y.npy");
    assert_eq!(
        sandbox.read("y.npy"),
        encode_array(DType::Float32, &[1, 3], &[99_999., 199_998., 299_997.])
    );
}

#[test]
fn legacy_empty_shape_is_unknown_and_a_fed_comparison_is_bool() {
    let sandbox = Sandbox::new();
    let legacy_graph =
        read_tiny_graph().replace("dim { size: 1 } dim { size: 3 }", "").replace("BiasAdd", "Less");
    sandbox.write("old", &legacy_graph);
    sandbox.write("new", legacy_graph + "versions { producer: 22 }");
    assert!(sandbox.run_shell("abc graph convert old --shape x=5,3").contains("tensor<5x3xf32>"));
    assert_fails_with(
        &mut sandbox.abc(&["graph", "convert", "new", "--shape=x=5,3"]),
        &["the declared shape []"],
    );
    assert!(
        sandbox.run_shell("abc graph convert new --shape sum=4").contains("%input0: tensor<4xi1>")
    );
}
