//! The connection to one worker process, through `srun`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use abc_support::{CancellationToken, executable};
use anyhow::{Context, Result};

use super::job_array::Job;
use super::protocol::{RunRequest, RunResponse, WORKER_SUBCOMMAND, decode_message, encode_message};

pub const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A worker is considered lost if it has not responded this long after the request's timeout.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Worker {
    pub job_id: String,
    srun: Child,
    responses: Receiver<RunResponse>,
    stderr_file: File,
}

impl Worker {
    pub fn spawn(job: &Job) -> Result<Worker> {
        let stderr_file = tempfile::tempfile()?;
        let mut srun = Command::new("srun")
            .args(["--quiet", "--ntasks=1", "--export=ALL", "--jobid", &job.numeric_id])
            .args(executable::get_command_prefix())
            .arg(WORKER_SUBCOMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr_file.try_clone()?)
            // A separate process group does not receive the terminal's SIGINT.
            .process_group(0)
            .spawn()
            .context("cannot run srun")?;
        let stdout = srun.stdout.take().expect("stdout is piped");
        let (sender, responses) = channel();
        thread::spawn(move || {
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            let mut responses = lines.filter_map(|line| decode_message(&line));
            responses.try_for_each(|response| sender.send(response))
        });
        Ok(Worker { job_id: job.id.clone(), srun, responses, stderr_file })
    }

    /// Waits for the response. Returns `None` if the worker is lost.
    pub fn send_request(
        &mut self,
        request: &RunRequest,
        cancellation: &CancellationToken,
    ) -> Result<Option<RunResponse>> {
        let deadline = Instant::now() + request.compute_total_timeout() + RESPONSE_TIMEOUT;
        let stdin = self.srun.stdin.as_mut().expect("stdin is piped");
        let is_sent = stdin.write_all(encode_message(request)?.as_bytes()).is_ok();
        while is_sent && Instant::now() < deadline {
            cancellation.check()?;
            match self.responses.recv_timeout(CANCELLATION_POLL_INTERVAL) {
                Ok(response) => return Ok(Some(response)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        cancellation.check()?;
        Ok(None)
    }

    pub fn into_job_id_and_stderr(mut self) -> (String, String) {
        let stderr = self.stderr_file.rewind().and_then(|()| io::read_to_string(&self.stderr_file));
        (std::mem::take(&mut self.job_id), stderr.unwrap_or_default().trim_end().to_owned())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // When its stdin closes, the worker deletes its sandbox files and exits, which disconnects
        // the response channel.
        drop(self.srun.stdin.take());
        let _ = self.responses.recv_timeout(EXIT_TIMEOUT);
        let _ = self.srun.kill().and_then(|()| self.srun.wait());
    }
}
