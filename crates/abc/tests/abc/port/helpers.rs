//! Helpers for the tests of `abc port`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, get_input_path};

/// Creates a sandbox with the sample programs, and two inputs for `grid.f`.
pub fn create_port_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in fs::read_dir(get_input_path("port")).unwrap().map(Result::unwrap) {
        sandbox.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    sandbox.write("short.txt", "6\n");
    sandbox.write("long.txt", "600\n");
    sandbox
}

/// Runs `abc port check`, and asserts its exit code. Returns its JSON report, or else its standard
/// error under the key `error`.
#[track_caller]
pub fn run_check(sandbox: &Sandbox, options: &str, expected_exit_code: i32) -> Value {
    let output = sandbox.shell(&format!("abc port check --json {options}")).output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert_eq!(output.status.code(), Some(expected_exit_code), "{options}\n{stdout}{stderr}");
    serde_json::from_str(&stdout).unwrap_or(json!({ "error": stderr }))
}

/// Returns an array of `field` from each object in `array`.
pub fn collect_field(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

#[track_caller]
pub fn assert_contains(value: &Value, substring: &str) {
    assert!(value.to_string().contains(substring), "expected `{substring}` in {value}");
}
