//! The result of running one command.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunStatus {
    Exited(i32),
    Signaled(i32),
    TimedOut,
}

impl RunStatus {
    pub(crate) fn from_wait_status(status: i32) -> RunStatus {
        if libc::WIFEXITED(status) {
            RunStatus::Exited(libc::WEXITSTATUS(status))
        } else {
            RunStatus::Signaled(libc::WTERMSIG(status))
        }
    }
}

/// A verb phrase that follows the command's name in a message, such as "timed out".
impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RunStatus::Exited(code) => write!(formatter, "exited with status {code}"),
            RunStatus::Signaled(signal) => write!(formatter, "was killed by signal {signal}"),
            RunStatus::TimedOut => write!(formatter, "timed out"),
        }
    }
}

/// A command's exit status, and the resources that it used.
pub(crate) struct ResourceUsage {
    pub status: RunStatus,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_memory_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunResult {
    pub status: RunStatus,
    /// User and system time, including child processes.
    pub cpu_seconds: f64,
    /// Exact only for a command that ran alone.
    pub wall_seconds: f64,
    /// The peak resident set size of the largest process.
    pub peak_memory_bytes: u64,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Present if the run was sampled.
    pub profile: Option<Profile>,
}

impl RunResult {
    /// A successful run without output that kept one core busy for `seconds`.
    pub fn from_seconds(seconds: f64) -> RunResult {
        RunResult {
            status: RunStatus::Exited(0),
            cpu_seconds: seconds,
            wall_seconds: seconds,
            peak_memory_bytes: 0,
            stdout: Vec::new(),
            stderr: Vec::new(),
            profile: None,
        }
    }

    /// Fails, with the status and stderr, unless the command exited with status 0.
    pub fn check_success(self) -> Result<RunResult> {
        ensure!(
            self.status == RunStatus::Exited(0),
            "the command {}\n{}",
            self.status,
            String::from_utf8_lossy(&self.stderr).trim_end()
        );
        Ok(self)
    }

    /// Compares the exit status, stdout and stderr.
    pub fn has_same_output(&self, other: &RunResult) -> bool {
        self.status == other.status && self.stdout == other.stdout && self.stderr == other.stderr
    }
}
