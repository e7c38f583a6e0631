//! Retries of a sandbox's setup. The test changes `PATH`, so it needs a process of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use abc_measure::sandbox::View;
use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunStatus};

/// Fails once for each `failure-*` file in its directory, and otherwise runs the real bwrap.
const FAILING_BWRAP: &str = r#"#!/bin/sh
for marker in "${0%/*}"/failure-*; do
  if [ -e "$marker" ]; then rm "$marker"; echo "injected failure" >&2; exit 1; fi
done
PATH=${PATH#*:}
exec bwrap "$@"
"#;

#[test]
fn a_failed_setup_is_retried_three_times_and_the_command_runs_once() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("bwrap"), FAILING_BWRAP).unwrap();
    fs::set_permissions(directory.join("bwrap"), Permissions::from_mode(0o755)).unwrap();
    let search_path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
    // SAFETY: this is the only test in the process, so no other thread reads the environment.
    unsafe { std::env::set_var("PATH", search_path) };

    let view = View::new().unwrap().with_shared_directory(directory);
    let run_with_failures = |failure_count: usize| {
        for index in 0..failure_count {
            fs::write(directory.join(format!("failure-{index}")), "").unwrap();
        }
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo started >> log; exit 1"]).current_dir(directory);
        let command = CommandSpec::from(shell).with_view(view.clone());
        ExecutionContext::default().run_command(RunOptions::new(Duration::from_secs(60)), command)
    };
    assert_eq!(run_with_failures(0).unwrap().status, RunStatus::Exited(1));
    assert_eq!(run_with_failures(3).unwrap().status, RunStatus::Exited(1));
    let error = run_with_failures(4).unwrap_err();
    assert_eq!(error.to_string(), "the sandbox failed: injected failure");
    assert_eq!(fs::read_to_string(directory.join("log")).unwrap(), "started\nstarted\n");
}
