//! A serializable command, which an executor can send to another machine.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use abc_support::paths::quote_command;
use serde::{Deserialize, Serialize};

use crate::sandbox::view::View;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CommandSpec {
    program: OsString,
    arguments: Vec<OsString>,
    /// Changes to the inherited environment. `None` unsets a variable.
    pub(crate) environment: Vec<(OsString, Option<OsString>)>,
    pub(crate) working_directory: Option<OsString>,
    arg0: Option<OsString>,
    pub(crate) stdin_path: Option<OsString>,
    pub(crate) view: Option<View>,
}

/// Copies the program, arguments, environment changes and working directory. Stdin is empty.
impl From<Command> for CommandSpec {
    fn from(command: Command) -> CommandSpec {
        let environment =
            command.get_envs().map(|(name, value)| (name.into(), value.map(OsString::from)));
        CommandSpec {
            program: command.get_program().into(),
            arguments: command.get_args().map(OsString::from).collect(),
            environment: environment.collect(),
            working_directory: command.get_current_dir().map(OsString::from),
            ..CommandSpec::default()
        }
    }
}

/// The program and its arguments, quoted for a shell.
impl fmt::Display for CommandSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&quote_command([&self.program].into_iter().chain(&self.arguments)))
    }
}

impl CommandSpec {
    /// Sets `argv[0]`, which is the program's path by default.
    pub fn with_arg0(self, arg0: &str) -> CommandSpec {
        CommandSpec { arg0: Some(arg0.into()), ..self }
    }

    pub fn with_stdin(self, path: &Path) -> CommandSpec {
        CommandSpec { stdin_path: Some(path.into()), ..self }
    }

    /// Runs the command in a sandbox.
    pub fn with_view(self, view: View) -> CommandSpec {
        CommandSpec { view: Some(view), ..self }
    }

    pub fn program(&self) -> &OsStr {
        &self.program
    }

    pub fn arguments(&self) -> &[OsString] {
        &self.arguments
    }

    pub fn view(&self) -> Option<&View> {
        self.view.as_ref()
    }

    /// The value that the command sets for the environment variable `name`.
    pub fn get_variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.iter().rfind(|(key, _)| key == name)?.1.as_deref()
    }

    pub(crate) fn get_arg0(&self) -> &OsStr {
        self.arg0.as_ref().unwrap_or(&self.program)
    }

    /// Ignores the view and the stdin path.
    pub(crate) fn create_unsandboxed_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0(self.get_arg0()).args(&self.arguments);
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(directory) = &self.working_directory {
            command.current_dir(directory);
        }
        command
    }
}
