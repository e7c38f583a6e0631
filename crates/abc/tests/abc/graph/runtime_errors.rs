//! Where TensorFlow raises an error for some inputs, a run returns a status that names the node.

use abc_graph::DType;

use super::{
    format_constant, format_node, format_placeholder, read_text, read_values, unpack_fixture,
    write_array,
};
use crate::support::*;

/// Prints the result or the error message for each line of arguments.
const CALLER_SOURCE: &str = r#"#include <stdio.h>
#include <xmmintrin.h>
#include "model.h"
int main(void) {
  model_instance *model = model_open(2);
  unsigned mxcsr = _mm_getcsr();
  for (int selector, n, result; scanf("%d %d %*s", &selector, &n) == 2;) {
    int status = model_run(model, &selector, &n, &result);
    status ? puts(model_get_error_message(status)) : printf("%d\n", result);
  }
  model_close(model);
  return _mm_getcsr() != mxcsr || model_get_error_message(0) || model_get_error_message(-1) || model_get_error_message(9999);
}"#;

fn check_statuses(graph: &str, options: &str) {
    let sandbox = unpack_fixture("runtime_errors");
    sandbox.write("main.c", CALLER_SOURCE);
    sandbox.run_shell(&format!("abc graph build {graph}.pb --output Identity {options} && clang-22 -Wall -Werror main.c ./libmodel.so -o main"));
    let actual = sandbox.run_shell(&format!("timeout 60 ./main < {graph}.txt"));
    let expected = read_text(&sandbox, &format!("{graph}.txt"));
    assert_eq!(actual.lines().count(), expected.lines().count());
    for (actual, case) in actual.lines().zip(expected.lines()) {
        let result_or_node = actual.split(" (").next().unwrap().rsplit(['/', ' ']).next().unwrap();
        assert!(
            case.ends_with(&format!(" {result_or_node}")),
            "{graph}: expected `{case}`, got `{actual}`"
        );
    }
}

#[test]
fn kernels_fail_exactly_where_tensorflow_does() {
    ["functional", "lowered", "v1"].iter().for_each(|graph| check_statuses(graph, ""));
}

#[test]
fn linalg_fails_exactly_where_tensorflow_does() {
    check_statuses("functional", "--pipeline=cse");
}

fn create_lookup_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let nodes = [
        format_placeholder("indices", "DT_INT32"),
        format_constant("table", "DT_FLOAT", &[2], "float_val: [10, 20]"),
        format_node("lookup", "Gather", &["table", "indices"], &[]),
    ];
    sandbox.write("graph", nodes.concat());
    sandbox
}

#[test]
fn command_names_the_failing_node_and_writes_no_output() {
    let sandbox = create_lookup_sandbox();
    let run = |indices: &[f64]| {
        write_array(&sandbox, "indices.npy", DType::Int32, &[2], indices);
        sandbox.abc(&[
            "graph",
            "run",
            "graph",
            "--input=indices=indices.npy",
            "--output=lookup=y.npy",
        ])
    };
    run_successfully(&mut run(&[1.0, 0.0]));
    assert_fails_with(
        &mut run(&[1.0, 2.0]),
        &["failed in lookup (Gather): an index is not in [0, 2)"],
    );
    assert_eq!(read_values(&sandbox, "y.npy"), [20.0, 10.0]);
}

#[test]
fn tuner_generates_inputs_that_the_graph_accepts() {
    let sandbox = create_lookup_sandbox();
    let tune =
        |option| sandbox.abc(&["graph", "tune", "graph", "--budget=0s", "--out=/dev/null", option]);
    run_successfully(&mut tune("--shape=indices=64"));
    write_array(&sandbox, "indices.npy", DType::Int32, &[1], &[5.0]);
    assert_fails_with(&mut tune("--input=indices=indices.npy"), &["--input", "in lookup (Gather)"]);
}

#[test]
fn only_a_graph_that_can_fail_computes_a_status() {
    let sandbox = Sandbox::new();
    let nodes = [
        format_placeholder("x", "DT_INT32"),
        format_constant("three", "DT_INT32", &[], "int_val: 3"),
        format_node("safe", "FloorDiv", &["x", "three"], &[]),
        format_node("checked", "FloorDiv", &["three", "x"], &[]),
    ];
    sandbox.write("graph", nodes.concat());
    for (node, results) in
        [("safe", "-> (tensor<4xi32>) {"), ("checked", "-> (tensor<4xi32>, tensor<i32>) {")]
    {
        let module =
            sandbox.run_shell(&format!("abc graph convert graph --shape x=4 --output {node}"));
        assert!(module.contains(results), "{module}");
    }
}

#[test]
fn output_on_an_untaken_branch_is_an_error() {
    let sandbox = Sandbox::new();
    let nodes = [
        format_placeholder("predicate", "DT_BOOL"),
        format_constant("x", "DT_FLOAT", &[], "float_val: 3"),
        format_node("switch", "Switch", &["x", "predicate"], &[]),
        format_node("y", "Neg", &["switch:1"], &[]),
    ];
    sandbox.write("graph", nodes.concat());
    let run = |predicate: f64| {
        write_array(&sandbox, "p.npy", DType::Bool, &[], &[predicate]);
        sandbox.abc(&["graph", "run", "graph", "--input=predicate=p.npy", "--output=y=y.npy"])
    };
    assert_fails_with(&mut run(0.0), &["in y (Neg): its branch is not taken"]);
    run_successfully(&mut run(1.0));
    assert_eq!(read_values(&sandbox, "y.npy"), [-3.0]);
}
