//! The log of compiles that failed with abc and then succeeded without it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::SystemTime;

use abc_plan::env_vars;

pub fn get_path() -> Option<PathBuf> {
    let state_directory = env_vars::get_path("XDG_STATE_HOME")
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    env_vars::get_path(env_vars::LOG).or_else(|| Some(state_directory?.join("abc/fallbacks.log")))
}

/// `status_text` is the plugin's status file: a line for each step that it started, and a reason if
/// it aborted the compile.
pub(crate) fn record_compile(
    arguments: &[OsString],
    exit_status: ExitStatus,
    status_text: &str,
) -> io::Result<()> {
    let event = describe_failure(exit_status, status_text);
    append_event(&format!("{event}; used the baseline compiler for {arguments:?}"))
}

fn describe_failure(exit_status: ExitStatus, status_text: &str) -> String {
    let reason = status_text.lines().find_map(|line| line.strip_prefix(env_vars::STATUS_FALLBACK));
    let reason =
        reason.map_or_else(|| format!("the compiler failed ({exit_status})"), str::to_owned);
    let last_step = status_text.lines().rfind(|line| !line.starts_with(env_vars::STATUS_FALLBACK));
    format!("{}: {reason}", last_step.unwrap_or("loading the plugin"))
}

/// Records that a crate was compiled without its plan.
pub(crate) fn record_crate(crate_name: &str, reason: &str) -> io::Result<()> {
    append_event(&format!("crate {crate_name}: {reason}; used plain rustc"))
}

fn append_event(event: &str) -> io::Result<()> {
    tracing::info!("fallback: {event}");
    let Some(path) = get_path() else { return Ok(()) };
    let time = humantime::format_rfc3339_seconds(SystemTime::now());
    let line = format!("{time} {event} in {:?}\n", std::env::current_dir()?);
    abc_support::files::create_parent_directory(&path)?;
    File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_failure_names_the_last_step_and_the_reason() {
        let killed = ExitStatus::from_raw(9);
        let status_text = format!("f in a.c\ng in a.c\n{}timeout\n", env_vars::STATUS_FALLBACK);
        assert_eq!(describe_failure(killed, &status_text), "g in a.c: timeout");
        assert_eq!(
            describe_failure(killed, ""),
            "loading the plugin: the compiler failed (signal: 9 (SIGKILL))"
        );
    }
}
