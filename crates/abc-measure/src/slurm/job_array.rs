//! Submits, lists and cancels jobs with `sbatch`, `squeue` and `scancel`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use abc_support::process::{CommandError, read_stdout};
use anyhow::{Result, bail};

/// The time limit ends a job that abc fails to cancel. While abc runs, it replaces expired jobs.
const DEFAULT_SBATCH_OPTIONS: [&str; 4] =
    ["--time=60", "--ntasks=1", "--no-requeue", "--output=/dev/null"];

/// This process's jobs, which are identified by their shared name.
pub struct JobArray {
    name: String,
    sbatch_options: Vec<String>,
}

pub struct Job {
    /// The array's ID and the task's index, such as `12_3`.
    pub id: String,
    /// The value for `srun --jobid`. For the array's last job it is the ID of the whole array, so
    /// it is not safe for `scancel`.
    pub numeric_id: String,
    pub is_running: bool,
}

/// Cancels the jobs and deletes the scratch directory when its stdin closes. That happens when it
/// is dropped, and also when abc is killed.
pub struct CleanupProcess(Child);

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        // `wait` closes stdin first. If the process has died, the jobs end at their time limit.
        let _ = self.0.wait();
    }
}

impl JobArray {
    /// `sbatch_options` is split at whitespace.
    pub fn new(name: &str, sbatch_options: &str) -> JobArray {
        let sbatch_options = sbatch_options.split_whitespace().map(str::to_owned).collect();
        JobArray { name: name.to_owned(), sbatch_options }
    }

    pub fn submit_jobs(&self, job_count: usize) -> Result<()> {
        let mut sbatch = Command::new("sbatch");
        sbatch.args(DEFAULT_SBATCH_OPTIONS).args(&self.sbatch_options);
        sbatch.args(["--job-name", &self.name]).arg(format!("--array=1-{job_count}"));
        run_slurm_command(sbatch.arg("--wrap=exec sleep infinity")).map(drop)
    }

    /// The jobs that are pending, configuring, running or suspended.
    pub fn list_jobs(&self) -> Result<Vec<Job>> {
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--array", "--all", "--states=PD,CF,R,S", "--format=%i %A %t"]);
        let parse_job = |line: &str| {
            let [id, numeric_id, state] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
            Some(Job { id: id.into(), numeric_id: numeric_id.into(), is_running: state == "R" })
        };
        let listing = run_slurm_command(squeue.args(["--name", &self.name]))?;
        Ok(listing.lines().filter_map(parse_job).collect())
    }

    /// If this fails, the job ends at its time limit.
    pub fn cancel_job(job_id: &str) {
        let _ = run_slurm_command(Command::new("scancel").arg(job_id));
    }

    pub fn spawn_cleanup_process(&self, scratch_directory: &Path) -> Result<CleanupProcess> {
        let shell = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; scancel --name "$0"; rm -rf -- "$1""#, &self.name])
            .arg(scratch_directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(CleanupProcess(shell))
    }
}

fn run_slurm_command(command: &mut Command) -> Result<String> {
    match read_stdout(command) {
        Err(CommandError::Spawn { program, source }) => {
            bail!("cannot run {program}: {source}; --slurm needs Slurm's commands on the PATH")
        }
        result => Ok(result?),
    }
}
