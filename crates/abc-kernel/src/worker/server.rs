//! The main loop of a worker process.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};

use abc_search::{FailureKind, TrialResult};
use anyhow::Result;

use super::protocol::{WorkerRequest, encode_message, read_message};
use super::runner::{KernelRunner, to_trial_error};

/// Serves requests from the socket on standard input, until the tuner closes it.
pub fn serve() -> Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (device_info, workload) = read_message(&socket)?;
    let requests = spawn_request_reader(socket.try_clone()?);
    let runner = KernelRunner::open(device_info, workload);
    let startup_result: TrialResult =
        runner.as_ref().map(|_| 0.0).map_err(|error| to_trial_error(FailureKind::Crashed, error));
    socket.write_all(&encode_message(&startup_result))?;
    let mut runner = runner?;
    for request in requests {
        let result = match request {
            WorkerRequest::Check { variant, pattern } => runner.check_variant(&variant, pattern),
            WorkerRequest::Time { variant, cutoff_seconds } => {
                runner.time_variant(&variant, cutoff_seconds)
            }
        };
        socket.write_all(&encode_message(&result))?;
    }
    Ok(())
}

/// The thread ends the process when the socket closes, since a running kernel may never return.
fn spawn_request_reader(socket: UnixStream) -> Receiver<WorkerRequest> {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        while read_message(&socket).is_ok_and(|request| sender.send(request).is_ok()) {}
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(0) }
    });
    requests
}
