//! Runs commands as child processes of this process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Instant;

use abc_support::CancellationToken;
use anyhow::{Context, Result, bail};

use crate::command_spec::CommandSpec;
use crate::executor::{Executor, RunOptions};
use crate::process_tree::ProcessTree;
use crate::run_result::{ResourceUsage, RunResult, RunStatus};
use crate::sampler::Sampler;
use crate::sandbox::{MAX_SETUP_ATTEMPT_COUNT, SandboxSession, View};

pub struct LocalExecutor;

impl Executor for LocalExecutor {
    fn run_interleaved(
        &self,
        options: RunOptions,
        commands: Vec<CommandSpec>,
        cancellation: &CancellationToken,
    ) -> Result<Vec<RunResult>> {
        let processes =
            commands.iter().map(|command| RunningProcess::spawn(command.clone(), options));
        let processes = processes.collect::<Result<Vec<_>>>()?;
        let deadline = Instant::now() + options.timeout * processes.len() as u32;
        let wait = |(process, command): (RunningProcess, &CommandSpec)| {
            process.wait_for_result(command, options, deadline, cancellation)
        };
        processes.into_iter().zip(&commands).map(wait).collect()
    }

    fn check_sandbox(&self) -> Result<()> {
        View::new().map(drop)
    }
}

struct RunningProcess {
    tree: ProcessTree,
    start_time: Instant,
    stdout: File,
    stderr: File,
    sampler: Option<Sampler>,
    session: Option<SandboxSession>,
}

impl RunningProcess {
    fn spawn(mut spec: CommandSpec, options: RunOptions) -> Result<RunningProcess> {
        let attach_sampler = |clock| Sampler::attach(&mut spec, clock);
        let sampler = options.sampling_clock.map(attach_sampler).transpose()?;
        let (mut command, session) = match spec.view() {
            Some(view) => {
                view.wrap_command(&spec).map(|(bwrap, session)| (bwrap, Some(session)))?
            }
            None => (spec.create_unsandboxed_command(), None),
        };
        let stdin_path = spec.stdin_path.as_deref().map_or(Path::new("/dev/null"), Path::new);
        let stdin = File::open(stdin_path);
        command.stdin(stdin.with_context(|| format!("cannot open {}", stdin_path.display()))?);
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);

        let start_time = Instant::now();
        let tree = ProcessTree::spawn(&mut command, options.core)
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(RunningProcess { tree, start_time, stdout, stderr, sampler, session })
    }

    /// If the sandbox's setup fails, this spawns `spec` again, which replaces an invalid mount plan.
    /// The retried command may then run after the others instead of interleaved with them.
    fn wait_for_result(
        mut self,
        spec: &CommandSpec,
        options: RunOptions,
        deadline: Instant,
        cancellation: &CancellationToken,
    ) -> Result<RunResult> {
        let mut usage = self.wait_for_usage(deadline, cancellation)?;
        for _ in 1..MAX_SETUP_ATTEMPT_COUNT {
            if !self.has_setup_failed(usage.status) {
                break;
            }
            tracing::debug!("the sandbox's setup failed; retrying {spec}");
            self = RunningProcess::spawn(spec.clone(), options)?;
            usage = self.wait_for_usage(deadline, cancellation)?;
        }
        self.collect_result(usage)
    }

    /// Whether bwrap, which ended with `status`, exited before it started the command.
    fn has_setup_failed(&self, status: RunStatus) -> bool {
        matches!(status, RunStatus::Exited(_))
            && self.session.as_ref().is_some_and(|session| !session.has_command_started())
    }

    fn collect_result(self, mut usage: ResourceUsage) -> Result<RunResult> {
        let (stdout, stderr) = (read_from_start(self.stdout)?, read_from_start(self.stderr)?);
        // bwrap's own usage includes mounting the view, so use the supervisor's report.
        if let (Some(session), RunStatus::Exited(_)) = (self.session, usage.status) {
            let Some(reported_usage) = session.collect_usage()? else {
                bail!("the sandbox failed: {}", String::from_utf8_lossy(&stderr).trim_end());
            };
            usage = reported_usage;
        }
        let ResourceUsage { status, cpu_seconds, wall_seconds, peak_memory_bytes } = usage;
        let profile = self.sampler.map(Sampler::collect_profile).transpose()?;
        Ok(RunResult {
            status,
            cpu_seconds,
            wall_seconds,
            peak_memory_bytes,
            stdout,
            stderr,
            profile,
        })
    }

    fn wait_for_usage(
        &mut self,
        deadline: Instant,
        cancellation: &CancellationToken,
    ) -> Result<ResourceUsage> {
        let has_exited = self.tree.wait_until(deadline, cancellation)?;
        if !has_exited {
            self.tree.request_termination();
        }
        let wall_seconds = self.start_time.elapsed().as_secs_f64();
        let (wait_status, rusage) = self.tree.kill_and_reap();
        let status =
            if has_exited { RunStatus::from_wait_status(wait_status) } else { RunStatus::TimedOut };
        let to_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(ResourceUsage {
            status,
            cpu_seconds: to_seconds(rusage.ru_utime) + to_seconds(rusage.ru_stime),
            wall_seconds,
            peak_memory_bytes: rusage.ru_maxrss as u64 * 1024,
        })
    }
}

fn read_from_start(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
