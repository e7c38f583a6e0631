//! The command with which abc re-executes itself, as a compiler wrapper or a worker process.
//!
//! Like `argv[0]`, it is a property of the process: the front end sets it once at start-up.

use std::ffi::OsString;
use std::process::Command;
use std::sync::OnceLock;

static COMMAND_PREFIX: OnceLock<Vec<OsString>> = OnceLock::new();

/// Sets the program that runs abc, and the arguments that precede abc's own. Only the first call
/// has an effect. The default is the `abc` on the `PATH`.
pub fn set_command_prefix(program: OsString, arguments: Vec<OsString>) {
    COMMAND_PREFIX.get_or_init(|| [vec![program], arguments].concat());
}

pub fn get_command_prefix() -> &'static [OsString] {
    COMMAND_PREFIX.get_or_init(|| vec!["abc".into()])
}

pub fn create_command() -> Command {
    let prefix = get_command_prefix();
    let mut command = Command::new(&prefix[0]);
    command.args(&prefix[1..]);
    command
}
