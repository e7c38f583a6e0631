//! Runs external tools and checks their exit status.

use std::io;
use std::process::{Command, ExitStatus, Output};

use crate::paths::quote_command;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot run {program}")]
    Spawn { program: String, source: io::Error },
    /// The program exited with a non-zero status, or was killed by a signal.
    #[error("{program} failed ({status}){}{stderr}", if stderr.is_empty() { "" } else { "\n" })]
    Failed { program: String, status: ExitStatus, stderr: String },
}

/// Runs `command` to completion and captures its output. Its stdin is empty unless the caller has
/// set one. The full command line is logged at debug level.
pub fn run_checked(command: &mut Command) -> Result<Output, CommandError> {
    tracing::debug!(
        "running {}",
        quote_command([command.get_program()].into_iter().chain(command.get_args()))
    );
    let program = command.get_program().display().to_string();
    match command.output() {
        Err(source) => Err(CommandError::Spawn { program, source }),
        Ok(output) if output.status.success() => Ok(output),
        Ok(Output { status, stderr, .. }) => {
            let stderr = String::from_utf8_lossy(&stderr).trim_end().to_owned();
            Err(CommandError::Failed { program, status, stderr })
        }
    }
}

/// Like [`run_checked`], but returns stdout as text. Invalid UTF-8 is replaced.
pub fn read_stdout(command: &mut Command) -> Result<String, CommandError> {
    Ok(String::from_utf8_lossy(&run_checked(command)?.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_shell(script: &str) -> Result<String, CommandError> {
        read_stdout(Command::new("sh").args(["-c", script]))
    }

    #[test]
    fn stdout_is_returned_and_stdin_is_empty() {
        assert_eq!(run_shell("cat; echo output; echo warning >&2").unwrap(), "output\n");
    }

    #[test]
    fn errors_name_the_program_its_status_and_its_stderr() {
        let get_message = |script| run_shell(script).unwrap_err().to_string();
        assert_eq!(get_message("echo reason >&2; exit 3"), "sh failed (exit status: 3)\nreason");
        assert_eq!(get_message("exit 1"), "sh failed (exit status: 1)");
        let error = run_checked(&mut Command::new("/missing/tool")).unwrap_err();
        assert_eq!(error.to_string(), "cannot run /missing/tool");
    }
}
