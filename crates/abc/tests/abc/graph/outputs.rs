//! Outputs go through symlinks and FIFOs, and files that abc did not write are not overwritten.

use abc_graph::DType;

use super::{read_values, write_array};
use crate::support::*;

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("graph", std::fs::read(get_repository_path("examples/graphs/tiny.pbtxt")).unwrap());
    write_array(&sandbox, "x.npy", DType::Float32, &[1, 3], &[1.0; 3]);
    sandbox
}

#[test]
fn arrays_are_written_through_symlinks_and_fifos() {
    let sandbox = create_sandbox();
    sandbox.run_shell("echo old > target && chmod 600 target && ln -s target link && mkfifo fifo
        timeout 100 cat fifo > piped &
        abc graph run graph --input x=x.npy --output y=link --output sum=fifo --output product=/dev/null && wait");
    assert_eq!(
        sandbox.run_shell("stat -c %F link fifo && stat -c %a target"),
        "symbolic link\nfifo\n600\n"
    );
    assert_eq!(read_values(&sandbox, "target"), [9.25, 0.0]);
    assert_eq!(read_values(&sandbox, "piped"), [9.25, -5.25]);
}

#[test]
fn library_in_a_fifo_gets_no_header() {
    let sandbox = create_sandbox();
    sandbox.run_shell(
        "mkfifo libpipe.so
        timeout 100 cat libpipe.so > piped &
        abc graph build graph -o libpipe.so && wait",
    );
    assert!(sandbox.read("piped").starts_with(b"\x7fELF") && !sandbox.path("pipe.h").exists());
}

#[test]
fn paths_need_not_be_utf8() {
    let sandbox = create_sandbox();
    let listing = sandbox.run_shell(
        r#"name=$(printf 'caf\351') && mkdir "$name" && mv graph x.npy "$name" &&
        abc graph build "$name/graph" -o "$name/lib$name.so" --json > written.json &&
        abc graph run "$name/graph" --input "x=$name/x.npy" --output "y=$name/$name.npy" &&
        LC_ALL=C ls -b "$name""#,
    );
    assert_eq!(listing, "caf\\351.h\ncaf\\351.npy\ngraph\nlibcaf\\351.so\nx.npy\n");
    let written: serde_json::Value = serde_json::from_slice(&sandbox.read("written.json")).unwrap();
    assert_eq!(written["header"], serde_json::json!(b"caf\xe9/caf\xe9.h"));
}

#[test]
fn tuner_does_not_overwrite_an_unrelated_file_at_its_journal_path() {
    let sandbox = create_sandbox();
    sandbox.write("graph.plan.toml.journal", "notes");
    assert_fails_with(
        &mut sandbox.abc(&["graph", "tune", "graph", "--budget=0s"]),
        &["graph.plan.toml.journal"],
    );
    assert_eq!(sandbox.read("graph.plan.toml.journal"), b"notes");
}
