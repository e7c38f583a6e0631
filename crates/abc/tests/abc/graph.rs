//! Compares `abc graph` with TensorFlow's outputs, which `scripts/benchmark-graphs fixtures` recorded.

use std::fs;
use std::process::Command;

use abc_graph::{DType, Scalar, Tensor, TensorType, convert_graph_def};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::*;

mod conformance;
mod outputs;
mod runtime_errors;
mod sizes;
mod winograd;

const OP_FIXTURES: [&str; 5] = ["elementwise", "arrays", "sums", "windows", "old_control"];
const MODEL_FIXTURES: [&str; 6] =
    ["control", "control_functional", "recurrent", "recurrent_functional", "vision", "attention"];

struct Fixture {
    sandbox: Sandbox,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Fixture {
    /// Unpacks the fixture `name` as graph.pb, in/NODE.npy and out/NODE.npy.
    fn new(name: &str) -> Fixture {
        let sandbox = Sandbox::new();
        sandbox.write(
            "graph.pb",
            fs::read(get_input_path(&format!("graphs/{name}/graph.pb"))).unwrap(),
        );
        let [inputs, outputs] = ["in", "out"].map(|directory| {
            let arrays = get_input_path(&format!("graphs/{name}/{directory}.npz"));
            run_successfully(sandbox.command("unzip").args([&arrays, "-d", directory]));
            let files =
                fs::read_dir(sandbox.path(directory)).unwrap().map(|entry| entry.unwrap().path());
            files.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect()
        });
        Fixture { sandbox, inputs, outputs }
    }

    fn command_with_inputs(&self, subcommand: &str) -> Command {
        let mut abc = self.sandbox.abc(&["graph", subcommand, "graph.pb"]);
        abc.args(self.inputs.iter().map(|node| format!("--input={node}=in/{node}.npy")));
        abc
    }

    #[track_caller]
    fn check_outputs(&self, options: &[&str]) {
        run_successfully(
            self.command_with_inputs("run")
                .args(options)
                .args(self.outputs.iter().map(|node| format!("--output={node}=actual/{node}.npy"))),
        );
        assert!(!self.sandbox.path("log").exists(), "the compiler wrapper logged a fallback");
        assert!(!self.outputs.is_empty(), "the fixture has no outputs");
        for node in &self.outputs {
            let [actual, expected] = ["actual", "out"].map(|directory| {
                Tensor::read_npy(&self.sandbox.path(&format!("{directory}/{node}.npy"))).unwrap()
            });
            assert_eq!(actual.ty(), expected.ty(), "{node}");
            let error = actual.compute_relative_error(&expected);
            assert!(error < 1e-5, "{node} has a relative error of {error}");
        }
    }
}

#[test]
fn fused_kernels_match_tensorflow() {
    OP_FIXTURES
        .iter()
        .chain(&MODEL_FIXTURES)
        .for_each(|name| Fixture::new(name).check_outputs(&[]));
}

#[test]
fn linalg_module_matches_tensorflow_after_a_pipeline() {
    OP_FIXTURES.iter().chain(&MODEL_FIXTURES[..3]).for_each(|name| {
        Fixture::new(name).check_outputs(&["--pipeline=linalg-fuse-elementwise-ops"])
    });
}

#[test]
fn folded_constants_match_tensorflow() {
    for name in &OP_FIXTURES[..4] {
        let fixture = Fixture { inputs: Vec::new(), ..Fixture::new(name) };
        let module = read_stdout(&mut fixture.command_with_inputs("convert"));
        assert!(module.matches("linalg.generic").count() <= 1, "{name} is not folded");
        fixture.check_outputs(&[]);
    }
}

#[test]
fn random_schedules_match_tensorflow() {
    let mut rng = Pcg64::seed_from_u64(0);
    for name in ["vision", "attention", "recurrent"] {
        let fixture = Fixture::new(name);
        let kernels =
            read_stdout(&mut fixture.sandbox.abc(&["graph", "convert", "graph.pb", "--kernels"]));
        let labels: std::collections::BTreeSet<&str> = kernels
            .lines()
            .filter_map(|line| line.trim().strip_prefix("} loc(")?.strip_suffix(')'))
            .collect();
        assert!(labels.len() > 10);
        let mut format_entry = |label: &&str| {
            let [rows, vectors, unroll] = [5, 3, 4].map(|max| rng.random_range(1..=max));
            let [by_panels, prefetch, threads, fuse] = rng.random::<[bool; 4]>();
            format!(
                "{label} = {{ rows = {rows}, vectors = {vectors}, unroll = {unroll}, by_panels = {by_panels}, prefetch = {prefetch}, threads = {threads}, fuse = {fuse} }}\r\n"
            )
        };
        let entries: String = labels.iter().map(&mut format_entry).collect();
        fixture.sandbox.write(
            "plan.toml",
            format!("\u{feff}version = 1\r\ncpu = 'any'\r\nthreads = 2\r\n[kernels]\r\n{entries}"),
        );
        fixture.check_outputs(&["--plan=plan.toml"]);
    }
}

#[test]
fn convert_prints_mlir_with_locations_branches_and_loops() {
    for name in ["control", "control_functional"] {
        let Fixture { sandbox, .. } = Fixture::new(name);
        let module = sandbox.run_shell(
            "abc graph convert graph.pb | tee module.mlir && mlir-opt-22 module.mlir -o /dev/null",
        );
        assert!(
            ["scf.if", "scf.while", "loc(\"x\")", "/Tanh\")"]
                .iter()
                .all(|text| module.contains(text)),
            "{module}"
        );
        assert_eq!(convert_graph_def(&sandbox.read("graph.pb"), " ").unwrap(), module);
    }
    let tiny = fs::read(get_repository_path("examples/graphs/tiny.pbtxt")).unwrap();
    let count_generic_ops =
        |pipeline| convert_graph_def(&tiny, pipeline).unwrap().matches("linalg.generic").count();
    assert_eq!(
        [
            "",
            "linalg-fuse-elementwise-ops",
            "builtin.module(func.func(linalg-fuse-elementwise-ops))"
        ]
        .map(count_generic_ops),
        [3, 2, 2]
    );
    assert!(convert_graph_def(&tiny, "cse").unwrap().contains("loc(\"product\")"));
    let message = format!("{:#}", convert_graph_def(&tiny, "no-such-pass").unwrap_err());
    assert!(message.contains("'no-such-pass' does not refer to a registered pass"), "{message}");
}

#[test]
fn large_constants_are_not_printed() {
    let Fixture { sandbox, .. } = Fixture::new("vision");
    for option in ["--pipeline=", "--kernels"] {
        let module = read_stdout(&mut sandbox.abc(&["graph", "convert", "graph.pb", option]));
        assert!(module.lines().all(|line| line.matches("e-").count() <= 64));
    }
}

#[test]
fn library_is_callable_from_c_on_each_cpu_and_thread_count() {
    let Fixture { sandbox, .. } = Fixture::new("vision");
    sandbox.write(
        "main.c",
        r#"#include <stdio.h>
        #include "my-net.h"
        float x[my_net_in_x_count], y[my_net_out_Identity_count], expected[my_net_out_Identity_count];
        void load_npy(const char *path, float *array, long size) { FILE *file = fopen(path, "rb"); fseek(file, -size, SEEK_END); fread(array, size, 1, file); }
        int main(void) {
          load_npy("in/x.npy", x, sizeof x), load_npy("out/Identity.npy", expected, sizeof expected);
          int match_count = 0;
          for (int threads = 0; threads < 4; threads++) {
            my_net_instance *net = my_net_open(threads);
            for (int run = 0; run < 2; run++) {
              my_net_run(net, x, y);
              for (int i = 0; i < my_net_out_Identity_count; i++) match_count += __builtin_fabs(y[i] - expected[i]) < 1e-5, y[i] = 9;
            }
            my_net_close(net);
          }
          printf("%d", match_count);
        }"#,
    );
    for (cpu, emulated_cpu) in [("x86-64", "Nehalem"), ("haswell", "Haswell")] {
        sandbox.run_shell(&format!("abc graph build graph.pb -o libmy-net.so --cpu {cpu} && clang-22 main.c ./libmy-net.so -o main"));
        assert_eq!(sandbox.run_shell(&format!("qemu-x86_64 -cpu {emulated_cpu} ./main")), "160");
    }
    assert_eq!(
        sandbox.run_shell("nm -D --defined-only libmy-net.so | grep -vc ' my_net_' || true").trim(),
        "0"
    );
    sandbox.run_shell("clang++-22 -Wall -Werror -fsyntax-only -include my-net.h -xc++ /dev/null");
    assert_fails_with(
        &mut sandbox.abc(&["graph", "build", "graph.pb", "--cpu=z80"]),
        &["cannot build for the CPU z80"],
    );
    sandbox.write("model.h", "// mine");
    assert_fails_with(
        &mut sandbox.abc(&["graph", "build", "graph.pb"]),
        &["abc did not write model.h"],
    );
    assert_eq!(sandbox.read("model.h"), b"// mine");
}

#[test]
fn plan_recipes_reach_the_plugin_and_invalid_plans_are_rejected() {
    let sandbox = Sandbox::new();
    let schedule = "rows = 1\nvectors = 1\nunroll = 1\nby_panels = false\nprefetch = false\nthreads = false\nfuse = true\nrecipe = ['frame-pointer']";
    let plan = format!("version = 1\ncpu = ''\nthreads = 1\n[kernels.'product 2x3']\n{schedule}");
    let build = || {
        sandbox.abc(&[
            "graph",
            "build",
            &get_repository_path("examples/graphs/tiny.pbtxt"),
            "--plan=plan.toml",
        ])
    };
    sandbox.write("plan.toml", &plan);
    fs::create_dir(sandbox.path("reports")).unwrap();
    run_successfully(build().env(abc_plan::env_vars::REPORT_DIRECTORY, sandbox.path("reports")));
    let functions = abc_plan::ModuleReport::read_all_functions(&sandbox.path("reports")).unwrap();
    assert!(
        functions.iter().any(|function| function.recipe.to_comma_separated() == "frame-pointer")
    );
    for (old, new, message) in [
        ("rows = 1", "rows = 0", "`rows` is 0"),
        ("product 2x3", "other", "for another graph"),
        ("version = 1", "version = 2", "upgrade abc"),
    ] {
        sandbox.write("plan.toml", plan.replace(old, new));
        assert_fails_with(&mut build(), &[message]);
    }
}

#[test]
fn tuning_resumes_and_its_plan_matches_tensorflow() {
    let fixture = Fixture::new("recurrent");
    let first_summary =
        read_json(fixture.command_with_inputs("tune").args(["--budget=0s", "--json"]));
    assert!(
        first_summary["trials"].as_u64() > Some(0)
            && first_summary["rejected"] == 0
            && first_summary["recalled"] == 0,
        "{first_summary}"
    );
    fixture.check_outputs(&["--plan=graph.plan.toml"]);
    assert_eq!(
        read_json(fixture.command_with_inputs("tune").args(["--budget=0s", "--json"]))["recalled"],
        first_summary["trials"]
    );
    assert_fails_with(
        fixture.command_with_inputs("tune").arg("--out=graph.pb"),
        &["is not a graph plan"],
    );
}

/// Unpacks an archive that `scripts/benchmark-graphs fixtures` wrote.
fn unpack_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    run_successfully(
        sandbox
            .command("tar")
            .args(["xf", &get_input_path(&format!("graph_conformance/{name}.tar.xz"))]),
    );
    sandbox
}

fn read_text(sandbox: &Sandbox, path: &str) -> String {
    String::from_utf8(sandbox.read(path)).unwrap()
}

fn write_array(sandbox: &Sandbox, path: &str, dtype: DType, shape: &[usize], values: &[f64]) {
    let ty = TensorType::new(dtype, shape).unwrap();
    sandbox.write(
        path,
        Tensor::from_values(ty, values.iter().copied().map(Scalar::Float)).to_npy().unwrap(),
    );
}

fn read_values(sandbox: &Sandbox, path: &str) -> Vec<f64> {
    Tensor::read_npy(&sandbox.path(path)).unwrap().values().map(Scalar::to_f64).collect()
}

fn format_node(name: &str, op: &str, inputs: &[&str], attributes: &[(&str, &str)]) -> String {
    let attributes: String = attributes
        .iter()
        .map(|(key, value)| format!("attr {{ key: '{key}' value {{ {value} }} }} "))
        .collect();
    format!("node {{ name: '{name}' op: '{op}' input: {inputs:?} {attributes}}}\n")
}

/// `values` is the field of a TensorProto, such as `int_val: [1, 2]`.
fn format_constant(name: &str, dtype: &str, shape: &[usize], values: &str) -> String {
    let dimensions: String =
        shape.iter().map(|length| format!("dim {{ size: {length} }} ")).collect();
    let tensor = format!("tensor {{ dtype: {dtype} tensor_shape {{ {dimensions}}} {values} }}");
    format_node(name, "Const", &[], &[("value", &tensor)])
}

fn format_placeholder(name: &str, dtype: &str) -> String {
    format_node(name, "Placeholder", &[], &[("dtype", &format!("type: {dtype}"))])
}
