//! Finds LLVM 22's compilers, and the installation and tools that belong to each.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

use abc_plan::env_vars;
use abc_support::executable;
use abc_support::process::{CommandError, run_checked};
use anyhow::{Context, Error, Result, anyhow, ensure};

use crate::{Language, LlvmInstallation};

/// The shell command that installs every LLVM package that abc uses.
pub const INSTALL_COMMAND: &str = env!("LLVM_INSTALL_COMMAND");

/// clang, clang++ or flang, by the name or path with which it is run.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Compiler(OsString);

impl Language {
    pub fn baseline_compiler(self) -> Compiler {
        Compiler(self.compiler_name().into())
    }
}

impl Compiler {
    /// The compiler in `abc COMPILER ARGS`. It must be LLVM 22's, since the plugin loads into no other.
    pub fn from_name(name: &OsStr) -> Result<Compiler> {
        let file_name = Path::new(name).file_name().unwrap_or_default();
        let has_known_name =
            Language::ALL.iter().any(|language| file_name == language.compiler_name());
        let compiler = Compiler(name.to_owned());
        ensure!(
            has_known_name || compiler.find_installation_by_path().is_some(),
            "`{}` is neither a command of abc nor one of clang-22, clang++-22 and flang-22; see `abc --help`",
            name.display()
        );
        Ok(compiler)
    }

    pub fn create_command(&self) -> Command {
        Command::new(&self.0)
    }

    /// The canonical path of the executable.
    pub(crate) fn find_executable(&self) -> Option<PathBuf> {
        which::which(&self.0).ok()?.canonicalize().ok()
    }

    fn find_installation_by_path(&self) -> Option<LlvmInstallation> {
        LlvmInstallation::from_driver(&self.find_executable()?)
    }

    /// Infers the installation from the executable's path. For a wrapper script or a symlink to ccache,
    /// it runs the compiler with `-print-resource-dir` instead.
    pub fn find_installation(&self) -> Result<LlvmInstallation> {
        if let Some(installation) = self.find_installation_by_path() {
            return Ok(installation);
        }
        let output = match run_checked(self.create_command().arg("-print-resource-dir")) {
            Err(CommandError::Spawn { source, .. }) => {
                return Err(self.describe_spawn_error(source));
            }
            result => result?,
        };
        let directory = Path::new(OsStr::from_bytes(output.stdout.trim_ascii_end()));
        LlvmInstallation::from_resource_directory(directory)
            .with_context(|| format!("`{self} -print-resource-dir` printed no resource directory"))
    }

    /// Searches this compiler's installation, and then the `PATH`. `name` has no version suffix, as in
    /// `llvm-profdata`.
    pub fn find_tool(&self, name: &str) -> Result<PathBuf> {
        let versioned_name = format!("{name}-22");
        let directory =
            self.find_installation().map(|installation| installation.prefix.join("bin"));
        let installed_paths = directory
            .iter()
            .flat_map(|directory| [directory.join(&versioned_name), directory.join(name)]);
        let mut candidates = installed_paths.chain([PathBuf::from(&versioned_name)]);
        candidates.find_map(|path| which::which(path).ok()).with_context(|| {
            let package = if name.starts_with("mlir-") { "mlir-22-tools" } else { "llvm-22" };
            format!(
                "{name} is neither in the installation of {self} nor on the PATH as {versioned_name}. \
                 To install it: apt-get install {package}"
            )
        })
    }

    pub fn is_flang(&self) -> bool {
        Path::new(&self.0).file_name().is_some_and(|name| name.to_string_lossy().contains("flang"))
    }

    /// `abc COMPILER`, without the `ABC_PLAN`, `ABC_MODEL` and `ABC_DISABLE` of this process.
    pub fn create_clean_wrapper_command(&self) -> Command {
        let mut command = executable::create_command();
        command
            .arg(&self.0)
            .env_remove(env_vars::PLAN)
            .env_remove(env_vars::MODEL)
            .env_remove(env_vars::DISABLE);
        command
    }

    pub fn check_installed(&self) -> Result<()> {
        self.find_executable()
            .map(drop)
            .ok_or_else(|| self.describe_spawn_error(io::ErrorKind::NotFound.into()))
    }

    pub(crate) fn describe_spawn_error(&self, cause: io::Error) -> Error {
        anyhow!("cannot run {self}: {cause}. To install it: {INSTALL_COMMAND}")
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}
