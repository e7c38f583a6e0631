//! The correctness checks and the translation of OpenCL C, on each kind of device.

use std::process::Command;

use abc_array::npy;
use serde_json::Value;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum TestDevice {
    OpenCl,
    EmulatedCuda,
    Cuda,
}

fn create_tune_command(sandbox: &Sandbox, device: TestDevice) -> Command {
    let name = if device == TestDevice::OpenCl { "opencl" } else { "cuda" };
    let arguments =
        ["kernel", "tune", "spec.toml", "--json", "--budget=10m", "--timeout=1m", "--device", name];
    if device == TestDevice::EmulatedCuda {
        sandbox.abc_with_emulated_cuda(&arguments)
    } else {
        sandbox.abc(&arguments)
    }
}

fn create_compile_command(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.abc(&["kernel", "compile", "spec.toml"]);
    command.env("CUDA_PATH", env!("CUDA_PATH"));
    command
}

/// The outputs are correct in every mode. Every mode but 0 also makes one illegal write.
const ILLEGAL_WRITES: &str = "__kernel void copy(__global float *out, __global float *in,
    __global int *workspace, __global int *counter) {
  const int index = get_global_id(0);
  workspace[index] = index;
  out[index] = in[index];
  if (index > 0) return;
  ++*counter;
  if (MODE == 2) out[-1] = 0;
  if (MODE == 3) out[7] = in[7];
  if (MODE == 4) in[7] += 1;
  if (MODE == 5) workspace[1000] = 0;
  if (MODE == 6) in[0] = 0;
  if (MODE == 7) out[1 << 24] = 0;
  if (MODE == 8) out[-(1 << 19)] = 0;
  if (MODE == 9) out[7] = max(out[7], 0.0f);
  if (MODE == 10) out[7] = min(out[7], 0.0f);
}";

fn write_illegal_writes_spec(sandbox: &Sandbox, modes: &str) {
    let values = npy::encode(&[7], &[1f32, 2., 3., 4., 5., 6., 7.]).unwrap();
    sandbox.write("values.npy", values);
    sandbox.write("copy.cl", ILLEGAL_WRITES);
    let spec = format!(
        r#"version = 1
        source = "copy.cl"
        kernel = "copy"
        parameters.MODE = {modes}
        launch.threads = [7]
        arguments = [
          {{ name = "out", expected = "values.npy" }},
          {{ name = "in", file = "values.npy" }},
          {{ name = "workspace", type = "int32", shape = [7] }},
          {{ name = "counter", type = "int32", shape = [1], value = 3, scratch = true }},
        ]"#
    );
    sandbox.write("spec.toml", spec);
}

fn get_failure_message(summary: &Value, mode: u64) -> Option<&str> {
    let trials = summary["trials"].as_array().unwrap();
    trials.iter().find(|trial| trial["parameters"]["MODE"] == mode).unwrap()["message"].as_str()
}

fn assert_illegal_writes_are_rejected(device: TestDevice, cases: &[(u64, &str)]) {
    let sandbox = Sandbox::new();
    let modes: Vec<_> = [0].into_iter().chain(cases.iter().map(|&(mode, _)| mode)).collect();
    write_illegal_writes_spec(&sandbox, &format!("{modes:?}"));
    let summary = read_json(&mut create_tune_command(&sandbox, device));
    assert_eq!(summary["parameters"]["MODE"], 0, "{summary}");
    for &(mode, phrase) in cases {
        let message = get_failure_message(&summary, mode);
        assert!(
            message.is_some_and(|message| message.contains(phrase)),
            "mode {mode}: {message:?}"
        );
    }
}

const NEAR_WRITES: [(u64, &str); 5] = [
    (2, "out-of-bounds write to element -1 of out"),
    (3, "out-of-bounds write to element 7 of out"),
    (4, "out-of-bounds write to element 7 of argument 2"),
    (5, "out-of-bounds write to element 1000 of argument 3"),
    (6, "modified element 0 of argument 2"),
];
/// These fault, with a message from the driver or the operating system.
const FAR_WRITES: [(u64, &str); 2] = [(7, ""), (8, "")];

#[test]
fn illegal_writes_are_rejected_on_opencl() {
    assert_illegal_writes_are_rejected(TestDevice::OpenCl, &NEAR_WRITES);
}

/// Each mode's write leaves one of the two guard patterns unchanged.
#[test]
fn conditional_writes_are_rejected_on_opencl() {
    let sandbox = Sandbox::new();
    write_illegal_writes_spec(&sandbox, "[9, 10]");
    assert_fails_with(
        &mut create_tune_command(&sandbox, TestDevice::OpenCl),
        &["all 2 evaluated configurations failed", "out-of-bounds write to element 7 of out"],
    );
}

#[test]
fn far_writes_fault_on_opencl() {
    assert_illegal_writes_are_rejected(TestDevice::OpenCl, &FAR_WRITES);
}

#[test]
fn illegal_writes_are_rejected_on_emulated_cuda() {
    assert_illegal_writes_are_rejected(
        TestDevice::EmulatedCuda,
        &[NEAR_WRITES[0], NEAR_WRITES[4], FAR_WRITES[0]],
    );
}

#[test]
fn an_incorrect_candidate_from_the_journal_is_not_selected() {
    let sandbox = Sandbox::new();
    write_illegal_writes_spec(&sandbox, "[0]");
    run_successfully(&mut create_tune_command(&sandbox, TestDevice::OpenCl));
    let journal = abc_search::Journal::open(&sandbox.path("spec.tuned.journal")).unwrap();
    let key = journal.list_search_keys().unwrap().remove(0);
    let mut entry = journal.read_entries(&key).unwrap().remove(0);
    entry.point = r#"{"MODE":3}"#.to_owned();
    entry.outcome.as_mut().unwrap().cost = 1e-9;
    journal.append_entries(&key, &[entry]).unwrap();
    write_illegal_writes_spec(&sandbox, "[0, 3]");
    for _ in 0..2 {
        let summary = read_json(&mut create_tune_command(&sandbox, TestDevice::OpenCl));
        assert_eq!((&summary["recalled"], &summary["parameters"]["MODE"]), (&2.into(), &0.into()));
        assert!(get_failure_message(&summary, 3).unwrap().contains("out-of-bounds"));
    }
}

/// The spec passes a float32 array and an int32 scalar.
fn write_signature_spec(sandbox: &Sandbox, source_name: &str, source: &str) {
    sandbox.write(source_name, source);
    sandbox.write("ones.npy", npy::encode(&[1], &[1f32]).unwrap());
    let spec = format!(
        r#"version = 1
        source = "{source_name}"
        kernel = "fill"
        parameters.UNUSED = [0]
        launch.threads = [1]
        arguments = [{{ name = "out", expected = "ones.npy" }}, {{ name = "n", type = "int32", value = 1 }}]"#
    );
    sandbox.write("spec.toml", spec);
}

const WRONG_SIGNATURES: [(&str, &str); 8] = [
    ("__global float *out", "2 arguments are given"),
    ("__global float *out, int n, int extra", "2 arguments are given"),
    ("__global float *out, long n", "argument 2 is a scalar int32"),
    ("__global float *out, float n", "argument 2 is a scalar int32"),
    ("__global float *out, __global int *n", "argument 2 is a scalar int32"),
    ("long out, int n", "argument 1 is an array of float32"),
    ("__global double *restrict out, int n", "argument 1 is an array of float32"),
    ("__global const int *out, int n", "argument 1 is an array of float32"),
];

#[test]
fn arguments_must_match_the_parameters() {
    let sandbox = Sandbox::new();
    for (index, (parameters, phrase)) in WRONG_SIGNATURES.into_iter().enumerate() {
        write_signature_spec(
            &sandbox,
            "fill.cl",
            &format!("__kernel void fill({parameters}) {{}}"),
        );
        // OpenCL compiles slowly, and `abc-device` tests the rules that both back ends share.
        if index % 3 == 0 {
            assert_fails_with(&mut create_tune_command(&sandbox, TestDevice::OpenCl), &[phrase]);
        }
        assert_fails_with(&mut create_compile_command(&sandbox), &[phrase]);
    }
    for parameters in [
        "float4 *__restrict__ out, const unsigned n",
        "void *out, Mode n",
        "volatile char *out, int n",
    ] {
        let source =
            format!("enum Mode {{ A }};\nextern \"C\" __global__ void fill({parameters}) {{}}");
        write_signature_spec(&sandbox, "fill.cu", &source);
        run_successfully(&mut create_compile_command(&sandbox));
    }
    assert_cuda_arguments_are_checked(TestDevice::EmulatedCuda);
}

/// Without the check this kernel passes, since the bits of the integer 1 are a nonzero float.
fn assert_cuda_arguments_are_checked(device: TestDevice) {
    let sandbox = Sandbox::new();
    write_signature_spec(
        &sandbox,
        "fill.cu",
        "__global__ void fill(float *out, float n) { *out = n != 0; }",
    );
    assert_fails_with(
        &mut create_tune_command(&sandbox, device),
        &["argument 2 is a scalar int32"],
    );
}

fn create_semantics_sandbox(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("check.cl", std::fs::read(get_input_path("opencl_semantics.cl")).unwrap());
    sandbox.write("semantics/outer.h", "#pragma once\n#include \"inner.h\"\nfloat4 make_in_header(float x) { return (Quad)(x, x + 1,\\\n x + 2, x + 3); }\n");
    sandbox.write("semantics/inner.h", "typedef float4 Quad;\n");
    let mut expected = [1i32; 200];
    expected[0] += 6;
    sandbox.write("expected.npy", npy::encode(&[200], &expected).unwrap());
    let spec = format!(
        r#"version = 1
        source = "check.cl"
        kernel = "check"
        options = ["-D FROM_OPTIONS=5 {options}"]
        parameters.UNUSED = [0]
        launch.threads = [6]
        arguments = [{{ name = "passed", value = 1, expected = "expected.npy" }}, {{ name = "one", type = "int32", value = 1 }}]"#
    );
    sandbox.write("spec.toml", spec);
    sandbox
}

#[test]
fn opencl_c_has_the_same_semantics_on_opencl_and_cuda() {
    let sandbox = create_semantics_sandbox("");
    run_successfully(&mut create_tune_command(&sandbox, TestDevice::OpenCl));
    run_successfully(&mut create_compile_command(&sandbox));
    run_successfully(&mut create_tune_command(
        &create_semantics_sandbox("-DIS_EMULATED"),
        TestDevice::EmulatedCuda,
    ));
}

#[test]
fn opencl_c_that_cannot_be_translated_is_an_error_with_its_line() {
    let sandbox = Sandbox::new();
    for (statement, phrase) in [
        ("float4 v = (float4)(1, 2, 3);", "as many components"),
        ("float4 v = (float4)(1, 2, 3, 4); *out = v.wzyx.x;", "fill.cl(2)"),
        ("int4 v = (int4)(true);", "cast a bool"),
        ("*out = remquo(9.0f, 2.0f, &n);", "deleted"),
        ("*out = convert_float_rtz(n);", "no suffix but _rte"),
        ("__local float tile[4], *row;", "fill.cl(2): on CUDA, declare __local storage separately"),
        ("#include \"fill.cl\"", "nested more than"),
        ("#if 1 / 0\n#endif", "fill.cl(2): division by zero"),
    ] {
        let source = format!("__kernel void fill(__global float *out, int n) {{\n{statement}\n}}");
        write_signature_spec(&sandbox, "fill.cl", &source);
        assert_fails_with(&mut create_compile_command(&sandbox), &[phrase]);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn checks_and_translation_work_on_nvidia_gpu() {
    run_successfully(&mut create_tune_command(&create_semantics_sandbox(""), TestDevice::Cuda));
    assert_illegal_writes_are_rejected(TestDevice::Cuda, &[&NEAR_WRITES[..], &FAR_WRITES].concat());
    assert_cuda_arguments_are_checked(TestDevice::Cuda);
}
