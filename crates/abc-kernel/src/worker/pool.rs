//! The tuner's pool of worker processes. They compile in parallel, but time one variant at a time.

use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use abc_search::{FailureKind, TrialError, TrialResult};
use abc_support::{Budget, CancellationToken, Cancelled, executable};
use anyhow::{Context, Result, anyhow};

use super::guard::GuardPattern;
use super::protocol::{SUBCOMMAND, WorkerRequest, encode_message, read_message};
use crate::problem::KernelVariant;

/// The time that a new worker has, in addition to the request timeout, to open the device and run
/// the reference kernel.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a wait checks its timeout and the [`AbortCondition`].
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Checks and times variants: [`WorkerPool`], or a simulation in tests.
///
/// A variant's failure is a [`TrialError`]. An outer error ends the search.
pub(crate) trait VariantExecutor {
    fn worker_count(&self) -> usize;
    fn set_abort_condition(&mut self, condition: AbortCondition);
    /// Checks `variants[i]` on worker `i`, in parallel.
    fn check_variants(
        &mut self,
        variants: &[KernelVariant],
        pattern: GuardPattern,
    ) -> Result<Vec<TrialResult>>;
    /// Returns the kernel's median time. Timing stops early if it exceeds `cutoff_seconds`.
    fn time_variant(
        &mut self,
        worker_index: usize,
        variant: &KernelVariant,
        cutoff_seconds: f64,
    ) -> Result<TrialResult>;
}

/// When to abandon pending requests with [`Cancelled`], without recording their variants as failed.
/// The default is never.
#[derive(Default)]
pub(crate) struct AbortCondition {
    pub cancellation: CancellationToken,
    pub deadline: Option<Budget>,
}

impl AbortCondition {
    pub fn check(&self) -> Result<(), Cancelled> {
        self.cancellation.check()?;
        match self.deadline {
            Some(budget) if budget.is_exhausted() => Err(Cancelled::BudgetExhausted),
            _ => Ok(()),
        }
    }
}

pub(crate) struct WorkerPool {
    /// The first message to each worker: the device and the workload.
    init_message: Vec<u8>,
    /// `None` until the worker is needed, and again after it has been killed.
    workers: Vec<Option<Worker>>,
    request_timeout: Duration,
    abort_condition: AbortCondition,
}

impl VariantExecutor for WorkerPool {
    fn worker_count(&self) -> usize {
        self.workers.len()
    }

    fn set_abort_condition(&mut self, condition: AbortCondition) {
        self.abort_condition = condition;
    }

    fn check_variants(
        &mut self,
        variants: &[KernelVariant],
        pattern: GuardPattern,
    ) -> Result<Vec<TrialResult>> {
        self.start_missing_workers(0..variants.len())?;
        let requests: Vec<_> = variants
            .iter()
            .map(|variant| WorkerRequest::Check { variant: variant.clone(), pattern })
            .collect();
        for (index, request) in requests.iter().enumerate() {
            self.get_running_worker(index).send_request(request);
        }
        let mut results = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let is_reused = self.get_running_worker(index).request_count > 1;
            let mut result = self.wait_for_result(index, self.request_timeout)?;
            // An earlier candidate may have corrupted the worker's memory, so retry in a new one.
            if is_reused
                && let Err(TrialError {
                    kind: FailureKind::Crashed | FailureKind::WrongOutput, ..
                }) = result
            {
                result = self.execute_request(index, request)?;
            }
            results.push(result);
        }
        Ok(results)
    }

    fn time_variant(
        &mut self,
        worker_index: usize,
        variant: &KernelVariant,
        cutoff_seconds: f64,
    ) -> Result<TrialResult> {
        let request = WorkerRequest::Time { variant: variant.clone(), cutoff_seconds };
        self.execute_request(worker_index, &request)
    }
}

impl WorkerPool {
    pub fn new(
        init_message: Vec<u8>,
        worker_count: usize,
        request_timeout: Duration,
    ) -> WorkerPool {
        WorkerPool {
            init_message,
            workers: (0..worker_count).map(|_| None).collect(),
            request_timeout,
            abort_condition: AbortCondition::default(),
        }
    }

    fn execute_request(&mut self, index: usize, request: &WorkerRequest) -> Result<TrialResult> {
        self.start_missing_workers(index..index + 1)?;
        self.get_running_worker(index).send_request(request);
        self.wait_for_result(index, self.request_timeout)
    }

    fn get_running_worker(&mut self, index: usize) -> &mut Worker {
        self.workers[index].as_mut().expect("the worker has been started")
    }

    fn start_missing_workers(&mut self, indices: Range<usize>) -> Result<()> {
        let missing_indices: Vec<_> =
            indices.filter(|&index| self.workers[index].is_none()).collect();
        for &index in &missing_indices {
            let worker = Worker::spawn(&self.init_message);
            self.workers[index] = Some(worker.context("cannot start an abc worker process")?);
        }
        for index in missing_indices {
            self.wait_for_result(index, STARTUP_TIMEOUT + self.request_timeout)?
                .map_err(|error| anyhow!(error.message))
                .context("cannot initialise the device and the reference outputs")?;
        }
        Ok(())
    }

    /// Kills the worker if its variant ran and failed, since the device's state is then unknown.
    fn wait_for_result(&mut self, index: usize, timeout: Duration) -> Result<TrialResult> {
        let result = loop {
            if let Some(result) = self.get_running_worker(index).poll_result(timeout)? {
                break result;
            }
            if let Err(reason) = self.abort_condition.check() {
                self.workers.fill_with(|| None);
                return Err(reason.into());
            }
        };
        if let Err(error) = &result
            && !matches!(error.kind, FailureKind::BuildFailed | FailureKind::LaunchFailed)
        {
            self.workers[index] = None;
        }
        Ok(result)
    }
}

/// A running worker process. Dropping it kills the process.
struct Worker {
    process: Child,
    socket: UnixStream,
    request_count: usize,
    request_start: Instant,
}

impl Worker {
    fn spawn(init_message: &[u8]) -> Result<Worker> {
        let (socket, worker_socket) = UnixStream::pair()?;
        // In its own process group, the worker does not receive Ctrl-C. Its output is discarded,
        // because drivers and kernels may print anything.
        let process = executable::create_command()
            .arg(SUBCOMMAND)
            .stdin(OwnedFd::from(worker_socket))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        tracing::debug!(pid = process.id(), "started a kernel worker");
        let mut worker =
            Worker { process, socket, request_count: 0, request_start: Instant::now() };
        worker.socket.set_read_timeout(Some(POLL_INTERVAL))?;
        worker.socket.write_all(init_message)?;
        Ok(worker)
    }

    fn send_request(&mut self, request: &WorkerRequest) {
        self.request_count += 1;
        self.request_start = Instant::now();
        // If the worker has died, `poll_result` reports it.
        let _ = self.socket.write_all(&encode_message(request));
    }

    /// Waits for up to [`POLL_INTERVAL`]. Returns `None` if the request is still running.
    fn poll_result(&mut self, timeout: Duration) -> Result<Option<TrialResult>> {
        let (kind, message) = match read_message(&self.socket) {
            Ok(result) => return Ok(Some(result)),
            Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                let _ = self.process.kill();
                (FailureKind::Crashed, format!("the worker ended with {}", self.process.wait()?))
            }
            Err(_) if self.request_start.elapsed() > timeout => {
                (FailureKind::TimedOut, format!("timed out after {timeout:.0?}"))
            }
            Err(_) => return Ok(None),
        };
        Ok(Some(Err(TrialError { kind, message })))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
