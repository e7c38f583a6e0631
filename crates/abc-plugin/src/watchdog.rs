//! Reports the current function to the wrapper, and terminates a compile that exceeds its timeout.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use abc_plan::{FunctionReport, env_vars};

static STATUS_FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    File::options().append(true).open(env_vars::get_path(env_vars::STATUS_FILE)?).ok()
});

/// Allocates nothing once `STATUS_FILE` is open, so a signal handler may call it.
fn write_status(parts: &[&str]) {
    // If this fails, the wrapper still sees the exit status.
    let _ = STATUS_FILE
        .as_ref()
        .map(|mut file| parts.iter().try_for_each(|part| file.write_all(part.as_bytes())));
}

/// Terminates the compiler. The wrapper then logs `reason` and runs the baseline compiler.
pub fn request_fallback(reason: &str) -> ! {
    exit_with_status(env_vars::STATUS_FALLBACK, reason)
}

/// Writes a final status line for the wrapper, and exits without an output file.
pub fn exit_with_status(prefix: &str, text: &str) -> ! {
    write_status(&[prefix, text, "\n"]);
    abc_llvm::remove_partial_outputs();
    // SAFETY: `_exit` runs no destructors, which could see the partly transformed module.
    unsafe { libc::_exit(1) }
}

extern "C" fn on_timeout(_signal: libc::c_int) {
    request_fallback("the compile exceeded its CPU time limit; increase ABC_TIMEOUT");
}

pub struct Watchdog {
    /// `None` once the timer has started, which it does at the first function with a recipe.
    timeout: Option<Duration>,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Watchdog {
        write_status(&["extracting features\n"]);
        Watchdog { timeout: Some(timeout) }
    }

    pub fn set_current_function(&mut self, function: &FunctionReport) {
        let FunctionReport { id, recipe, .. } = function;
        write_status(&[&format!("{} in {} ({recipe})\n", id.name, id.file.display())]);
        if let Some(timeout) = self.timeout.take() {
            start_cpu_timer(timeout.max(Duration::from_micros(1)));
        }
    }
}

/// The timer counts CPU time, so that machine load does not change the output.
pub fn start_cpu_timer(timeout: Duration) {
    let tv_sec = timeout.as_secs().min(i32::MAX as u64) as _;
    let it_value = libc::timeval { tv_sec, tv_usec: timeout.subsec_micros().into() };
    let timer = libc::itimerval { it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 }, it_value };
    // SAFETY: the handler only writes, unlinks and exits, and the timer's value outlives the call.
    unsafe {
        libc::signal(libc::SIGVTALRM, on_timeout as *const () as libc::sighandler_t);
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_VIRTUAL, &timer, 0usize);
    }
}
