//! A command and its descendants, which are all killed when the command ends.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use abc_support::CancellationToken;
use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::sched_setaffinity;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::cores::Core;

/// Descendants inherit this variable, which identifies those that leave the process group.
const TREE_ID_VARIABLE: &str = "ABC_PROCESS_TREE";
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_millis(150);
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Each time slice starts with cold caches. The kernel's shorter default slows a program with a few
/// megabytes of data by a third. With much longer slices, interleaved commands see different noise.
const TIME_SLICE: Duration = Duration::from_millis(8);

/// Pins the calling process to `core`, and requests a time slice of [`TIME_SLICE`].
fn pin_to_core(core: Core) -> io::Result<()> {
    sched_setaffinity(Pid::from_raw(0), &core.0)?;
    // SAFETY: all zeroes is a valid `sched_attr`, and the kernel only reads it.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        attributes.size = size_of::<libc::sched_attr>() as u32;
        attributes.sched_nice = libc::getpriority(libc::PRIO_PROCESS, 0);
        attributes.sched_runtime = TIME_SLICE.as_nanos() as u64;
        // Best effort: kernels before 6.12 ignore `sched_runtime`, and seccomp may deny the call.
        libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
    }
    Ok(())
}

pub struct ProcessTree {
    group_leader: Pid,
    tree_id: String,
    is_reaped: bool,
}

impl ProcessTree {
    /// Starts `command` in a new process group, pinned to `core` if one is given.
    pub fn spawn(command: &mut Command, core: Option<Core>) -> io::Result<ProcessTree> {
        static TREE_COUNT: AtomicU64 = AtomicU64::new(0);

        let tree_index = TREE_COUNT.fetch_add(1, Ordering::Relaxed);
        let tree_id = format!("{:08x}{tree_index:08x}", std::process::id());
        let configure_child = move || {
            set_pdeathsig(Signal::SIGTERM)?;
            core.map_or(Ok(()), pin_to_core)
        };
        // SAFETY: `configure_child` only makes system calls, and does not allocate.
        unsafe { command.pre_exec(configure_child) };
        let child = command.env(TREE_ID_VARIABLE, &tree_id).process_group(0).spawn()?;
        let group_leader = Pid::from_raw(child.id() as i32);
        Ok(ProcessTree { group_leader, tree_id, is_reaped: false })
    }

    /// Returns whether the group leader exited before `deadline` or cancellation. It is not reaped,
    /// so its process ID cannot be reused yet.
    pub fn wait_until(&self, deadline: Instant, cancellation: &CancellationToken) -> Result<bool> {
        // SAFETY: a successful `pidfd_open` returns a new descriptor, which nothing else owns.
        let pidfd = unsafe {
            let descriptor = libc::syscall(libc::SYS_pidfd_open, self.group_leader.as_raw(), 0);
            OwnedFd::from_raw_fd(Errno::result(descriptor)? as i32)
        };
        loop {
            let remaining = deadline.saturating_duration_since(Instant::now());
            let timeout = PollTimeout::try_from(remaining.min(CANCELLATION_POLL_INTERVAL))?;
            match poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], timeout) {
                Ok(0) | Err(Errno::EINTR) if remaining.is_zero() || cancellation.is_cancelled() => {
                    return Ok(false);
                }
                Ok(0) | Err(Errno::EINTR) => {}
                ready_count => return Ok(ready_count? > 0),
            }
        }
    }

    /// Sends SIGTERM and waits for a grace period, in which `make` can delete its partial output.
    pub fn request_termination(&self) {
        if killpg(self.group_leader, Signal::SIGTERM).is_ok() {
            std::thread::sleep(TERMINATION_GRACE_PERIOD);
        }
    }

    /// Kills the remaining processes. Returns the group leader's wait status and resource usage.
    pub fn kill_and_reap(&mut self) -> (i32, libc::rusage) {
        // This fails only if the whole group has exited.
        let _ = killpg(self.group_leader, Signal::SIGKILL);
        self.is_reaped = true;
        let mut status = 0;
        // SAFETY: all zeroes is a valid `rusage`, and both pointers are to local variables.
        let usage = unsafe {
            let mut usage = mem::zeroed();
            libc::wait4(self.group_leader.as_raw(), &mut status, 0, &mut usage);
            usage
        };
        if status != 0 {
            self.kill_escaped_processes();
        }
        (status, usage)
    }

    /// Kills the descendants that have left the process group.
    fn kill_escaped_processes(&self) {
        let assignment = format!("{TREE_ID_VARIABLE}={}", self.tree_id);
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            if environment.split(|&byte| byte == 0).any(|entry| entry == assignment.as_bytes()) {
                // The process may have exited since its environment was read.
                let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
            }
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.kill_and_reap();
        }
    }
}
