//! The messages between abc and a worker, and the worker's main loop.
//!
//! `srun` forwards whole lines, so each message is one line: postcard data in base64.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use abc_support::CancellationToken;
use anyhow::{Context, Result};
use base64::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::command_spec::CommandSpec;
use crate::cores::{Core, read_cpu_name};
use crate::executor::{Executor, RunOptions};
use crate::local_executor::LocalExecutor;
use crate::profile::SamplingClock;
use crate::run_result::{RunResult, RunStatus};

/// The hidden subcommand of abc that calls [`serve_requests`].
pub const WORKER_SUBCOMMAND: &str = "slurm-worker";
/// Distinguishes a message from the output of a site's prolog script.
const MESSAGE_PREFIX: &str = "abc ";
/// Slurm kills a job's processes one at a time. This delay gives it time to kill the worker too, so
/// that a command that Slurm killed is retried instead of being reported as a crash.
const FAILURE_REPORT_DELAY: Duration = Duration::from_millis(300);

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    /// The worker substitutes its own core for the one in [`RunOptions`].
    is_pinned: bool,
    timeout: Duration,
    sampling_clock: Option<SamplingClock>,
    commands: Vec<CommandSpec>,
}

impl RunRequest {
    pub fn new(options: RunOptions, commands: Vec<CommandSpec>) -> RunRequest {
        let RunOptions { core, timeout, sampling_clock } = options;
        RunRequest { is_pinned: core.is_some(), timeout, sampling_clock, commands }
    }

    pub fn compute_total_timeout(&self) -> Duration {
        self.timeout * self.commands.len() as u32
    }
}

#[derive(Serialize, Deserialize)]
pub struct RunResponse {
    pub cpu_name: String,
    pub results: Result<Vec<RunResult>, String>,
}

pub fn encode_message(message: &impl Serialize) -> Result<String> {
    Ok(format!("{MESSAGE_PREFIX}{}\n", BASE64_STANDARD.encode(postcard::to_vec(message)?)))
}

/// `None` if `line` is not a message.
pub fn decode_message<T: DeserializeOwned>(line: &str) -> Option<T> {
    postcard::from_bytes(&BASE64_STANDARD.decode(line.strip_prefix(MESSAGE_PREFIX)?).ok()?).ok()
}

/// Runs the requests from stdin and writes the responses to stdout, until stdin is closed.
pub fn serve_requests() -> Result<()> {
    for line in io::stdin().lines() {
        let request = decode_message(&line?).context("cannot decode the request on stdin")?;
        io::stdout().write_all(encode_message(&handle_request(request)?)?.as_bytes())?;
    }
    Ok(())
}

fn handle_request(request: RunRequest) -> Result<RunResponse> {
    let RunRequest { is_pinned, timeout, sampling_clock, commands } = request;
    let core = is_pinned.then(Core::get_current).transpose()?;
    let options = RunOptions { core, timeout, sampling_clock };
    let results = LocalExecutor.run_interleaved(options, commands, &CancellationToken::new());
    if results.iter().flatten().any(|result| result.status != RunStatus::Exited(0)) {
        thread::sleep(FAILURE_REPORT_DELAY);
    }
    let results = results.map_err(|error| format!("{error:#}"));
    Ok(RunResponse { cpu_name: read_cpu_name()?, results })
}
