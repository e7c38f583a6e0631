//! Keeps one worker in each running job, and replaces the jobs that end.

use std::collections::HashSet;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use abc_support::CancellationToken;
use anyhow::{Result, ensure};

use super::job_array::JobArray;
use super::worker::{CANCELLATION_POLL_INTERVAL, Worker};

/// The interval between calls of `squeue` while there is no worker.
const FAST_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The interval while there are some workers, but fewer than requested.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_POLL_FAILURE_COUNT: u32 = 30;
/// The number of times that the whole array may be submitted without any request completing.
const MAX_ARRAY_SUBMISSION_COUNT: usize = 4;

pub struct WorkerPool {
    jobs: JobArray,
    job_count: usize,
    state: Mutex<PoolState>,
    worker_released: Condvar,
}

#[derive(Default)]
struct PoolState {
    idle_workers: Vec<Worker>,
    jobs_with_worker: HashSet<String>,
    lost_jobs: HashSet<String>,
    last_poll_time: Option<Instant>,
    poll_failure_count: u32,
    submissions_since_last_response: usize,
    last_worker_stderr: String,
    /// The CPU model in the first response. All later responses must match it.
    cpu_name: Option<String>,
}

impl WorkerPool {
    pub fn new(jobs: JobArray, job_count: usize) -> WorkerPool {
        WorkerPool { jobs, job_count, state: Mutex::default(), worker_released: Condvar::new() }
    }

    /// Blocks until a worker is idle.
    pub fn acquire_worker(&self, cancellation: &CancellationToken) -> Result<Worker> {
        let mut state = self.lock_state();
        loop {
            cancellation.check()?;
            self.poll_queue_if_due(&mut state)?;
            if let Some(worker) = state.idle_workers.pop() {
                return Ok(worker);
            }
            let wait_result = self.worker_released.wait_timeout(state, CANCELLATION_POLL_INTERVAL);
            state = wait_result.expect("the pool's lock is not poisoned").0;
        }
    }

    /// Returns a worker that has responded. Fails if its CPU differs from the first worker's.
    pub fn release_worker(&self, worker: Worker, cpu_name: &str) -> Result<()> {
        let mut state = self.lock_state();
        state.submissions_since_last_response = 0;
        state.idle_workers.push(worker);
        self.worker_released.notify_one();
        let first_cpu_name = state.cpu_name.get_or_insert_with(|| cpu_name.to_owned());
        ensure!(
            first_cpu_name == cpu_name,
            "the Slurm jobs run on different CPU models ({first_cpu_name} and {cpu_name}); select \
             one with --slurm=--constraint=..."
        );
        Ok(())
    }

    pub fn remove_lost_worker(&self, worker: Worker) {
        let (job_id, stderr) = worker.into_job_id_and_stderr();
        eprintln!(
            "abc: warning: Slurm job {job_id} was lost; retrying its commands in another job"
        );
        JobArray::cancel_job(&job_id);
        let mut state = self.lock_state();
        state.jobs_with_worker.remove(&job_id);
        state.lost_jobs.insert(job_id);
        (state.last_worker_stderr, state.last_poll_time) = (stderr, None);
    }

    pub fn get_last_worker_stderr(&self) -> String {
        self.lock_state().last_worker_stderr.clone()
    }

    fn lock_state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().expect("the pool's lock is not poisoned")
    }

    fn poll_queue_if_due(&self, state: &mut PoolState) -> Result<()> {
        let worker_count = state.jobs_with_worker.len();
        let interval = if worker_count == 0 { FAST_POLL_INTERVAL } else { SLOW_POLL_INTERVAL };
        let is_due = state.last_poll_time.is_none_or(|time| time.elapsed() > interval);
        if worker_count >= self.job_count || !is_due {
            return Ok(());
        }
        state.last_poll_time = Some(Instant::now());
        // Once a worker has responded, an overloaded controller must not abort a long run.
        let may_fail =
            state.cpu_name.is_some() && state.poll_failure_count < MAX_POLL_FAILURE_COUNT;
        match self.refresh_workers(state) {
            Ok(()) => state.poll_failure_count = 0,
            Err(_) if may_fail => state.poll_failure_count += 1,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Starts a worker in each newly running job, and submits the missing jobs.
    fn refresh_workers(&self, state: &mut PoolState) -> Result<()> {
        let mut live_jobs = self.jobs.list_jobs()?;
        live_jobs.retain(|job| !state.lost_jobs.contains(&job.id));
        // Jobs that were submitted together reach their time limit together. Without this, each of
        // their idle workers would cost a request one attempt.
        let has_ended = |worker: &mut Worker| live_jobs.iter().all(|job| job.id != worker.job_id);
        for worker in state.idle_workers.extract_if(.., has_ended) {
            state.jobs_with_worker.remove(&worker.job_id);
        }
        for job in live_jobs.iter().filter(|job| job.is_running) {
            if state.jobs_with_worker.insert(job.id.clone()) {
                tracing::info!("starting a worker in Slurm job {}", job.id);
                state.idle_workers.push(Worker::spawn(job)?);
            }
        }
        if let Some(missing_count @ 1..) = self.job_count.checked_sub(live_jobs.len()) {
            let submission_count = state.submissions_since_last_response + missing_count;
            ensure!(
                submission_count <= MAX_ARRAY_SUBMISSION_COUNT * self.job_count,
                "{} Slurm jobs were submitted, and none completed a command. {}",
                state.submissions_since_last_response,
                state.last_worker_stderr
            );
            self.jobs.submit_jobs(missing_count)?;
            state.submissions_since_last_response = submission_count;
        }
        Ok(())
    }
}
