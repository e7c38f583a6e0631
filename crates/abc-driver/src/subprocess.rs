//! Runs a compiler as a child process. Its output is captured, so that the output of a run that is
//! retried can be discarded.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::thread;

use abc_support::executable;
use anyhow::{Result, bail};
use nix::pty::{Winsize, openpty};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::sys::termios::{OutputFlags, tcgetattr};

pub fn run_captured(mut command: Command) -> io::Result<Output> {
    // SAFETY: the closure makes one system call, and does not allocate. It makes the kernel
    // terminate the compiler if the wrapper is killed.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    if !io::stderr().is_terminal() {
        return command.spawn()?.wait_with_output();
    }
    // The compiler colours and wraps its diagnostics only for a terminal, so it gets a pseudo-terminal.
    let mut attributes = tcgetattr(io::stderr())?;
    attributes.output_flags.remove(OutputFlags::OPOST);
    let terminal = openpty(&get_window_size(), &attributes)?;
    let child = command.stderr(terminal.slave).spawn()?;
    drop(command);
    let reader = thread::spawn(move || {
        let mut diagnostics = Vec::new();
        // Reading fails with EIO once the child has closed the terminal.
        let _ = File::from(terminal.master).read_to_end(&mut diagnostics);
        diagnostics
    });
    let output = child.wait_with_output()?;
    Ok(Output { stderr: reader.join().expect("reading does not panic"), ..output })
}

fn get_window_size() -> Winsize {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: `TIOCGWINSZ` writes one `Winsize`, or fails and writes nothing.
    unsafe { nix::libc::ioctl(nix::libc::STDERR_FILENO, nix::libc::TIOCGWINSZ, &mut size) };
    size
}

/// Writes captured output to this process's own streams.
pub fn forward_output(output: &Output) -> io::Result<()> {
    io::stderr().write_all(&output.stderr)?;
    io::stdout().write_all(&output.stdout)?;
    io::stdout().flush()
}

/// Puts `library_path` before the entries of the user's `LD_PRELOAD`.
pub fn preload_library(command: &mut Command, library_path: &str) {
    let mut libraries = OsString::from(format!("{library_path}:"));
    libraries.extend(std::env::var_os("LD_PRELOAD"));
    command.env("LD_PRELOAD", libraries);
}

/// Whether the user or the build system stopped the process, as opposed to a crash.
pub fn is_interrupted(status: ExitStatus) -> bool {
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    signals.iter().any(|&signal| status.signal() == Some(signal as i32))
}

/// Follows the shell's convention: 128 plus the signal number for a process that was killed.
pub fn to_exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// The path of abc, for cargo and rustc, which accept a program but no arguments for it.
pub fn get_abc_executable() -> Result<&'static Path> {
    match executable::get_command_prefix() {
        [program] => Ok(Path::new(program)),
        prefix => bail!("cargo cannot run abc as {prefix:?}; use the `abc` command for Rust"),
    }
}
