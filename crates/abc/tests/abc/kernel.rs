//! `abc kernel`, on the real OpenCL and NVRTC. `abc-kernel` tests the search on simulated timings.

mod checks;

use std::collections::BTreeMap;

use abc_array::npy;
use serde_json::Value;

use crate::support::*;

/// Doubles its input. Modes 0 and 1 are correct.
const KERNEL: &str = r#"#include "factor.h"
__kernel void twice(__global float *out, __global const float *in, int count) {
  const int i = get_global_id(0);
  if (i >= count) return;
#if MODE == 2
  return;
#elif MODE == 3
  *(__global volatile float *)8 = 1;
#elif MODE == 4
  while (((__global volatile const float *)in)[0] < 100) {}
#elif MODE == 5
#error <b>no such mode</b>
#endif
  out[i] = FACTOR * in[i];
}
"#;
const SPEC: &str = r#"version = 1
source = "twice.cl"
kernel = "twice"
constraints = ["MODE == 1 or BLOCK == 4"]
[constants]
COUNT = 6
[parameters]
MODE = [0, 1]
BLOCK = [4]
[launch]
threads = ["COUNT"]
block = ["BLOCK"]
[[arguments]]
name = "out"
expected = "out.npy"
[[arguments]]
name = "in"
file = "in.npy"
[[arguments]]
name = "count"
type = "int32"
value = "COUNT"
"#;

/// A sandbox with the kernel and its spec in `k/`. Each edit replaces a string in the spec.
fn create_kernel_sandbox(edits: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k/twice.cl", KERNEL);
    sandbox.write("k/factor.h", "#define FACTOR 2\n");
    sandbox.write("k/in.npy", npy::encode(&[2, 3], &[1f32, 2., 3., 4., 5., 6.]).unwrap());
    sandbox.write("k/out.npy", npy::encode(&[2, 3], &[2f32, 4., 6., 8., 10., 12.]).unwrap());
    let edit = |text: String, &(old, new): &(&str, &str)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    };
    sandbox.write("k/twice.toml", edits.iter().fold(SPEC.to_owned(), edit));
    sandbox
}

/// The limits are generous, so that a busy machine does not reach them.
const TUNE_ARGUMENTS: [&str; 6] =
    ["kernel", "tune", "k/twice.toml", "--json", "--budget=10m", "--timeout=2m"];

/// The kind of each failure, by `"MODE BLOCK"`.
fn list_failures(summary: &Value) -> BTreeMap<String, String> {
    let failed = summary["trials"].as_array().unwrap().iter().filter_map(|trial| {
        let key = format!("{} {}", trial["parameters"]["MODE"], trial["parameters"]["BLOCK"]);
        Some((key, trial["failure"].as_str()?.to_owned()))
    });
    failed.collect()
}

#[test]
fn failing_candidates_are_classified_and_the_correct_one_is_written() {
    let sandbox = create_kernel_sandbox(&[("[0, 1]", "[2, 3, 5, 1]"), ("[4]", "[4, 1000000]")]);
    let summary = read_json(&mut sandbox.abc(&TUNE_ARGUMENTS));
    let expected = [
        ("1 1000000", "did-not-launch"),
        ("2 4", "differed"),
        ("3 4", "crashed"),
        ("5 4", "did-not-build"),
    ];
    assert_eq!(
        list_failures(&summary),
        expected.map(|(key, failure)| (key.into(), failure.into())).into()
    );
    assert_eq!(summary["parameters"], serde_json::json!({"BLOCK": 4, "MODE": 1}));
    assert_eq!(summary["threads"], serde_json::json!([8]));
    assert_eq!(
        serde_json::from_slice::<Value>(&sandbox.read("twice.tuned.json")).unwrap(),
        summary
    );
    sandbox.write(
        "use.c",
        "#include \"twice.tuned.h\"\n_Static_assert(MODE == 1 && BLOCK == 4, \"\");",
    );
    sandbox.run_shell("clang-22 -c use.c");
    let report = String::from_utf8(sandbox.read("twice.tuned.html")).unwrap();
    assert!(report.contains("&lt;b&gt;no such mode") && report.contains("twice.cl:12"), "{report}");
    assert!(report.contains("element 0 is 0, expected 2"));
}

#[test]
fn a_candidate_that_never_returns_times_out() {
    let sandbox = create_kernel_sandbox(&[("[0, 1]", "[4]")]);
    assert_fails_with(
        &mut sandbox.abc(&["kernel", "tune", "k/twice.toml", "--timeout=1s"]),
        &["MODE=4", "timed out after 1s"],
    );
}

#[test]
fn a_search_resumes_until_a_header_changes() {
    let sandbox = create_kernel_sandbox(&[]);
    assert_eq!(read_json(&mut sandbox.abc(&TUNE_ARGUMENTS))["recalled"], 0);
    sandbox.write("k/twice.toml", SPEC.replace("[4]", "[4, 2]"));
    let summary = read_json(&mut sandbox.abc(&TUNE_ARGUMENTS));
    assert_eq!((&summary["recalled"], summary["trials"].as_array().unwrap().len()), (&2.into(), 3));
    let header = sandbox.read("twice.tuned.h");
    sandbox.write("k/factor.h", "#define FACTOR 3\n");
    assert_fails_with(
        &mut sandbox.abc(&TUNE_ARGUMENTS),
        &["all 3 evaluated configurations failed", "in out, element 0 is 3, expected 2"],
    );
    assert_eq!(sandbox.read("twice.tuned.h"), header);
}

#[test]
fn tolerance_applies_to_a_big_endian_column_major_file() {
    let sandbox = create_kernel_sandbox(&[
        ("[0, 1]", "[1]"),
        ("[launch]", "[tolerance]\nabsolute = 0.1\n[launch]"),
    ]);
    let encode_column_major = |last: f32| {
        let header =
            format!("{:<117}\n", "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }");
        let values = [2., 8., 4., 10., 6., last].into_iter().flat_map(f32::to_be_bytes);
        [b"\x93NUMPY\x01\0\x76\0", header.as_bytes(), &values.collect::<Vec<_>>()].concat()
    };
    sandbox.write("k/out.npy", encode_column_major(12.09));
    run_successfully(&mut sandbox.abc(&TUNE_ARGUMENTS));
    sandbox.write("k/out.npy", encode_column_major(12.11));
    assert_fails_with(&mut sandbox.abc(&TUNE_ARGUMENTS), &["element 5 is 12, expected 12.11"]);
    sandbox.write("k/out.npy", &encode_column_major(12.0)[..140]);
    assert_fails_with(&mut sandbox.abc(&TUNE_ARGUMENTS), &["out.npy", "truncated"]);
}

#[test]
fn in_place_and_local_arguments_work() {
    let sandbox = create_kernel_sandbox(&[
        ("expected = \"out.npy\"", "expected = \"out.npy\"\nfile = \"in.npy\""),
        (
            "file = \"in.npy\"\n[[arguments]]\nname = \"count\"",
            "type = \"float32\"\nlocal = \"BLOCK\"\n[[arguments]]\nname = \"count\"",
        ),
    ]);
    sandbox.write("k/twice.cl", "\u{feff}__kernel void twice(__global float *data, __local float *tile, int count) {\r\n\
        int i = get_global_id(0), j = get_local_id(0);\r\n if (i < count) tile[j] = data[i], data[i] += tile[j]; }");
    assert_eq!(list_failures(&read_json(&mut sandbox.abc(&TUNE_ARGUMENTS))), BTreeMap::new());
}

#[test]
fn a_spec_that_does_not_match_its_kernel_is_rejected() {
    for (old, new, phrase) in [
        ("kernel = \"twice\"", "kernel = \"thrice\"", "the source defines: twice"),
        ("int32", "int64", "argument 3"),
    ] {
        assert_fails_with(
            &mut create_kernel_sandbox(&[(old, new)]).abc(&TUNE_ARGUMENTS),
            &[phrase],
        );
    }
}

#[test]
fn user_files_are_not_overwritten() {
    let sandbox = create_kernel_sandbox(&[]);
    assert_fails_with(
        sandbox.abc(&TUNE_ARGUMENTS).args(["--out", "k/factor.json"]),
        &["would be overwritten"],
    );
    for (name, phrase) in [
        ("twice.tuned.json", "did not write twice.tuned.json"),
        ("twice.tuned.h", "did not write twice.tuned.h"),
        ("twice.tuned.html", "did not write twice.tuned.html"),
        ("twice.tuned.journal", "cannot use the journal"),
    ] {
        sandbox.write(name, "{\"user\": \"text\"}");
        assert_fails_with(&mut sandbox.abc(&TUNE_ARGUMENTS), &[phrase]);
        assert_eq!(sandbox.read(name), b"{\"user\": \"text\"}");
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
}

#[test]
fn paths_may_be_special_files_and_need_not_be_utf8() {
    let sandbox = create_kernel_sandbox(&[("[0, 1]", "[1]")]);
    let script = r#"name=$(printf 'caf\351'); mv k "$name"; cd "$name"; mv twice.toml "$name.toml"
        abc kernel compile "$name.toml"
        ln -s ../target.json "$name.tuned.json"; abc kernel tune --timeout=2m "$name.toml"
        test -L "$name.tuned.json"; test -s "$name.tuned.h"
        mkfifo ../pipe; cat ../pipe >../piped.json & abc kernel tune --timeout=2m "$name.toml" -o ../pipe; wait
        test "$(echo ../pipe*)" = "../pipe ../piped.json""#;
    let output = sandbox.shell(script).env("CUDA_PATH", env!("CUDA_PATH")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for name in ["target.json", "piped.json"] {
        assert_eq!(
            serde_json::from_slice::<Value>(&sandbox.read(name)).unwrap()["kernel"],
            "twice"
        );
    }
}

#[test]
fn declared_sizes_are_checked_before_allocation() {
    let tune_with_memory_limit = |sandbox: &Sandbox, phrase| {
        let script = "ulimit -v 8000000; abc kernel tune k/twice.toml";
        assert_fails_with(&mut sandbox.shell(script), &[phrase]);
    };
    let sandbox =
        create_kernel_sandbox(&[("file = \"in.npy\"", "type = \"float32\"\nshape = [4e9]")]);
    tune_with_memory_limit(&sandbox, "the arrays need 15258 MiB");
    let create_npy = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}");
        [b"\x93NUMPY\x01\0\x76\0", format!("{header:<117}\n").as_bytes(), &[0; 24]].concat()
    };
    for (bytes, phrase) in [
        (create_npy("4000000000,"), "needs 16000000000 bytes of data, found 24"),
        // In 64 bits, this product would wrap around to 6.
        (create_npy("2, 9223372036854775811"), "invalid .npy shape"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{}".to_vec(), "header size"),
    ] {
        sandbox.write("k/out.npy", bytes);
        tune_with_memory_limit(&sandbox, phrase);
    }
}

#[test]
fn devices_are_listed_and_missing_ones_explained() {
    let sandbox = create_kernel_sandbox(&[]);
    let devices = read_json(&mut sandbox.abc(&["kernel", "devices", "--json"]));
    assert!(devices.as_array().unwrap().iter().any(|device| device["api"] == "opencl"));
    assert_fails_with(
        sandbox.abc(&TUNE_ARGUMENTS).args(["--device", "opencl:99"]),
        &["abc kernel devices"],
    );
    sandbox.write("none/.keep", "");
    assert_fails_with(
        sandbox.abc(&TUNE_ARGUMENTS).env("OCL_ICD_VENDORS", "none"),
        &["pocl-opencl-icd ocl-icd-libopencl1"],
    );
}

/// The examples, with one value for each size parameter. Both sides of each `#if` remain, except
/// for `UNROLL`.
fn create_examples_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_shell(&format!("cp {}/* .", get_repository_path("examples/kernels")));
    sandbox.run_shell(r"sed -Ei 's/^(BLOCK.* = \[[0-9]+).*/\1]/' *.toml");
    sandbox.run_shell(r"sed -Ei 's/^((COLUMNS|ITEMS|ROWS|UNROLL|VECTORS) = \[).*, /\1/' *.toml");
    sandbox
}

#[test]
fn the_examples_are_correct_on_opencl() {
    let sandbox = create_examples_sandbox();
    for (name, strategy, count) in
        [("convolution", "guided", 2), ("matmul", "genetic", 2), ("reduction", "annealing", 4)]
    {
        let mut command = sandbox.abc(&["kernel", "tune", &format!("{name}.toml"), "--json"]);
        let summary =
            read_json(command.args(["--budget=10m", "--timeout=1m", "--strategy", strategy]));
        assert_eq!(summary["trials"].as_array().unwrap().len(), count, "{name}");
        assert_eq!(list_failures(&summary), BTreeMap::new(), "{name}");
    }
}

#[test]
fn nvrtc_compiles_the_examples() {
    let sandbox = create_examples_sandbox();
    let compile = |name: &str| {
        let mut command = sandbox.abc(&["kernel", "compile", &format!("{name}.toml")]);
        command.env("CUDA_PATH", std::env::var_os("CUDA_PATH").unwrap());
        command
    };
    for (name, count) in [("convolution", 2), ("matmul", 2), ("reduction", 4), ("transpose", 2)] {
        assert_eq!(
            read_stdout(&mut compile(name)),
            format!("NVRTC compiled all {count} configurations.\n")
        );
    }
    sandbox.run_shell("sed -i 's/__syncthreads/undefined_function/' transpose.cu");
    assert_fails_with(
        &mut compile("transpose"),
        &["PAD=", "transpose.cu(14)", "undefined_function"],
    );
}

#[test]
fn a_cuda_kernel_is_tuned_through_the_driver() {
    let sandbox = Sandbox::new();
    sandbox.run_shell(&format!(
        "cp {}/transpose.* .; sed -i 's/^N = .*/N = 64/; s/^PAD.*/PAD = [1]/; s/^ROWS.*/ROWS = [16]/' *.toml",
        get_repository_path("examples/kernels")
    ));
    let summary = read_json(&mut sandbox.abc_with_emulated_cuda(&[
        "kernel",
        "tune",
        "transpose.toml",
        "--json",
        "--budget",
        "10m",
    ]));
    assert_eq!(list_failures(&summary), BTreeMap::new());
    // The emulator's clock counts blocks, so the times are deterministic.
    assert_eq!(summary["parameters"]["TILE"], 64);
    assert!((summary["speed_up"]["estimate"].as_f64().unwrap() - 16.0).abs() < 1e-6);
}
