//! `abc tune` after Ctrl-C and `kill -9`.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::*;

/// With one optimised file, LTO is not tried.
const BUILD: &str = "$CC -O0 -c main.c && $CC -O2 main.o kernel.c -o prog";
const EXISTING_PLAN: &str =
    "version = 1\ndefault = ['clone']\n[base]\nlto = true\nfiles = ['kernel.c']";

/// Returns a tuner that searches until it is stopped.
fn create_unlimited_tuner(sandbox: &Sandbox) -> Command {
    sandbox.abc(&[
        "tune",
        "--json",
        "--jobs=1",
        "--budget=1h",
        "--max-rounds=2",
        "--build",
        BUILD,
        "--run=./prog",
    ])
}

fn spawn_and_wait_until(tuner: &mut Command, condition: impl Fn() -> bool) -> Child {
    let mut child = tuner.stdout(Stdio::piped()).spawn().unwrap();
    while !condition() {
        assert_eq!(child.try_wait().unwrap(), None, "the tuner exited early");
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

/// Sends SIGINT, and returns the summary.
fn send_sigint(sandbox: &Sandbox, child: Child) -> Value {
    sandbox.run_shell(&format!("kill -INT {}", child.id()));
    let output = child.wait_with_output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_eq!(summary["is_unconfirmed"], true);
    summary
}

fn count_trials(sandbox: &Sandbox) -> usize {
    let read_count = || {
        let journal = abc_search::Journal::open_existing(&sandbox.path("abc.plan.journal")).ok()?;
        Some(journal.read_entries(journal.list_search_keys().ok()?.first()?).ok()?.len())
    };
    read_count().unwrap_or(0)
}

#[test]
fn a_killed_search_resumes_keeps_the_existing_plan_on_ctrl_c_and_gives_training_data() {
    let sandbox = Sandbox::with_project();
    let mut child =
        spawn_and_wait_until(&mut create_unlimited_tuner(&sandbox), || count_trials(&sandbox) > 0);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!sandbox.path("abc.plan.toml").exists());

    sandbox.write("abc.plan.toml", EXISTING_PLAN);
    let trial_count = count_trials(&sandbox);
    let child = spawn_and_wait_until(&mut create_unlimited_tuner(&sandbox), || {
        count_trials(&sandbox) > trial_count
    });
    assert_eq!(send_sigint(&sandbox, child)["resumed_trials"], trial_count);
    assert_eq!(sandbox.read("abc.plan.toml"), EXISTING_PLAN.as_bytes());

    let mut trainer = sandbox.abc(&["train", "--json", "--journal=abc.plan.journal"]);
    let training = read_json(trainer.args(["--trials=none.json.gz", "--iterations=1"]));
    assert!(training["trials"].as_u64() > Some(0));
}

#[test]
fn ctrl_c_before_the_search_keeps_the_existing_plan_or_writes_the_models() {
    let sandbox = Sandbox::with_project();
    // A relinked program is a mount point, so the check blocks at the first run after the recording.
    // Only the work directory is shared with the host.
    let check =
        "! mountpoint -q prog || { cd ~/.cache/abc/tune/*/ && touch blocked && sleep 600; }";
    let is_blocked = || !sandbox.run_shell("ls -d .cache/abc/tune/*/blocked || true").is_empty();
    let interrupt_tuner = |plan_path| {
        let mut tuner = create_unlimited_tuner(&sandbox);
        let child =
            spawn_and_wait_until(tuner.args(["--check", check, "--out", plan_path]), is_blocked);
        send_sigint(&sandbox, child)["chosen"].clone()
    };
    sandbox.write("existing.toml", EXISTING_PLAN);
    assert_eq!(interrupt_tuner("existing.toml"), "existing");
    assert_eq!(sandbox.read("existing.toml"), EXISTING_PLAN.as_bytes());
    assert_eq!(interrupt_tuner("new.toml"), "model");
    assert_eq!(sandbox.read("new.toml"), b"version = 1\n");
    assert_eq!(interrupt_tuner("/dev/null"), "model");
}
