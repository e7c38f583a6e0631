//! A small graph file that declares huge tensors must not exhaust the memory.

use std::fs::File;
use std::process::Command;

use abc_graph::DType;

use super::{format_constant, format_node, format_placeholder, read_values, write_array};
use crate::support::*;

const BILLION: usize = 1_000_000_000;

fn command_with_one_gibibyte(sandbox: &Sandbox, arguments: &str) -> Command {
    sandbox.shell(&format!("ulimit -d 1048576 && abc graph {arguments}"))
}

fn format_integers(name: &str, shape: &[usize], values: &[usize]) -> String {
    format_constant(name, "DT_INT32", shape, &format!("int_val: {values:?}"))
}

fn format_range(name: &str, length: usize) -> String {
    let bounds = [("start", 0), ("limit", length), ("step", 1)]
        .map(|(name, value)| format_integers(name, &[], &[value]));
    bounds.concat() + &format_node(name, "Range", &["start", "limit", "step"], &[])
}

#[test]
fn importing_a_huge_tensor_allocates_no_memory_for_it() {
    let doubling_chain: String = (0..29)
        .map(|index| {
            let operand = format!("n{index}");
            format_node(&format!("n{}", index + 1), "ConcatV2", &[&operand, &operand, "start"], &[])
        })
        .collect();
    let nodes = [
        format_range("range", BILLION),
        format_integers("n0", &[1], &[7]),
        format_integers("shape", &[1], &[BILLION]),
        format_integers("repeated", &[BILLION], &[1, 2]),
        format_integers("empty", &[0, BILLION], &[]),
        format_integers("padding", &[1, 2], &[1, 1]),
        format_node("fill", "Fill", &["shape", "step"], &[]),
        format_node("tile", "Tile", &["n0", "shape"], &[]),
        format_node("one_hot", "OneHot", &["step", "limit", "step", "start"], &[]),
        format_node("mirror", "MirrorPad", &["fill", "padding"], &[("mode", "s: 'REFLECT'")]),
        format_node("empty_sum", "Sum", &["empty", "start"], &[]),
        format_node("arg_max", "ArgMax", &["repeated", "start"], &[]),
        doubling_chain,
    ];
    let sandbox = Sandbox::new();
    sandbox.write("graph", nodes.concat());
    let module = read_stdout(&mut command_with_one_gibibyte(&sandbox, "convert graph"));
    assert!(module.contains("tensor<1000000000xi32>") && module.contains("tensor<536870912xi32>"));
    assert_fails_with(
        &mut command_with_one_gibibyte(&sandbox, "run graph --output range=y.npy"),
        &["memory"],
    );
}

#[test]
fn run_that_exceeds_the_available_memory_is_rejected() {
    let sandbox = Sandbox::new();
    let mut graph = format_constant("huge", "DT_DOUBLE", &[2 * BILLION], "double_val: 1");
    let mut arguments = "run graph".to_owned();
    for index in 0..1000 {
        graph += &format_node(&format!("y{index}"), "Identity", &["huge"], &[]);
        arguments += &format!(" --output y{index}=/dev/null");
    }
    sandbox.write("graph", graph);
    assert_fails_with(&mut command_with_one_gibibyte(&sandbox, &arguments), &["MiB are available"]);
}

#[test]
fn oversized_file_is_rejected_before_it_is_read() {
    let sandbox = Sandbox::new();
    File::create(sandbox.path("graph.pb")).unwrap().set_len(3 << 30).unwrap();
    assert_fails_with(
        &mut command_with_one_gibibyte(&sandbox, "convert graph.pb"),
        &["3221225472 bytes exceeds the limit of 2 GiB"],
    );
}

#[test]
fn large_constants_are_computed_correctly_at_run_time() {
    let sandbox = Sandbox::new();
    let nodes = [
        format_range("range", 150_000),
        format_integers("repeated", &[150_000], &[5, 6, 7]),
        format_placeholder("x", "DT_INT32"),
        format_node("sum", "AddN", &["range", "repeated", "x"], &[]),
    ];
    sandbox.write("graph", nodes.concat());
    write_array(&sandbox, "x.npy", DType::Int32, &[150_000], &[100.0]);
    sandbox.run_shell("abc graph run graph --input x=x.npy --output sum=y.npy");
    let expected = [105, 7].into_iter().chain((2..150_000).map(|index| index + 7));
    assert!(read_values(&sandbox, "y.npy").into_iter().eq(expected.map(f64::from)));
}
