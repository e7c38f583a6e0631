//! Allocates the job array, and retries a request whose job is lost.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use abc_support::CancellationToken;
use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::job_array::{CleanupProcess, JobArray};
use super::protocol::RunRequest;
use super::worker_pool::WorkerPool;
use crate::command_spec::CommandSpec;
use crate::executor::{Executor, RunOptions};
use crate::run_result::{RunResult, RunStatus};

/// A request fails once this many jobs have been lost while running it.
const MAX_ATTEMPT_COUNT: usize = 4;
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// Its jobs are cancelled when it is dropped. The fields are dropped in order: the workers must
/// exit before their jobs are cancelled.
pub struct SlurmExecutor {
    pool: WorkerPool,
    _cleanup_process: CleanupProcess,
    scratch_directory: TempDir,
}

impl SlurmExecutor {
    /// Submits `job_count` jobs, and returns once one is running. The nodes must have access to
    /// `shared_directory`. From then on it holds this process's temporary files, so a process can
    /// allocate only once.
    pub fn allocate(
        job_count: usize,
        sbatch_options: &str,
        shared_directory: &Path,
        cancellation: &CancellationToken,
    ) -> Result<SlurmExecutor> {
        fs::create_dir_all(shared_directory)?;
        let scratch_directory =
            tempfile::Builder::new().prefix("abc-").tempdir_in(shared_directory.canonicalize()?)?;
        tempfile::env::override_temp_dir(scratch_directory.path())
            .ok()
            .context("this process already has a Slurm allocation")?;
        let job_name = scratch_directory.path().file_name().unwrap_or_default().to_string_lossy();
        let jobs = JobArray::new(&job_name, sbatch_options);
        let executor = SlurmExecutor {
            _cleanup_process: jobs.spawn_cleanup_process(scratch_directory.path())?,
            pool: WorkerPool::new(jobs, job_count),
            scratch_directory,
        };
        ensure!(
            executor.is_scratch_directory_shared(cancellation)?,
            "the Slurm nodes cannot access {}; pass a directory on a shared file system to --cache",
            shared_directory.display()
        );
        Ok(executor)
    }

    fn is_scratch_directory_shared(&self, cancellation: &CancellationToken) -> Result<bool> {
        let mut probe = Command::new("test");
        probe.arg("-d").arg(self.scratch_directory.path());
        let options = RunOptions::new(PROBE_TIMEOUT);
        let results = self.run_interleaved(options, vec![probe.into()], cancellation)?;
        Ok(results[0].status == RunStatus::Exited(0))
    }
}

/// It does not override `check_sandbox`: each worker checks its own node.
impl Executor for SlurmExecutor {
    fn run_interleaved(
        &self,
        options: RunOptions,
        commands: Vec<CommandSpec>,
        cancellation: &CancellationToken,
    ) -> Result<Vec<RunResult>> {
        let request = RunRequest::new(options, commands);
        for _ in 0..MAX_ATTEMPT_COUNT {
            let mut worker = self.pool.acquire_worker(cancellation)?;
            match worker.send_request(&request, cancellation)? {
                Some(response) => {
                    self.pool.release_worker(worker, &response.cpu_name)?;
                    return response.results.map_err(anyhow::Error::msg);
                }
                None => self.pool.remove_lost_worker(worker),
            }
        }
        bail!(
            "{MAX_ATTEMPT_COUNT} consecutive Slurm jobs were lost while running the same command. {}",
            self.pool.get_last_worker_stderr()
        )
    }
}
