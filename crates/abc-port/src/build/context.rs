//! The temporary build directory, and the running of compilers and other tools in it.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use abc_driver::{INSTALL_COMMAND, Language};
use abc_measure::sandbox::{self, View};
use abc_measure::{Core, map_on_cores};
use abc_support::process::{self, CommandError};
use abc_support::{CancellationToken, Cancelled};
use anyhow::{Result, anyhow};
use tempfile::TempDir;

use crate::generated::list_library_files;
use crate::memory::SymbolTable;

pub struct BuildContext {
    directory: TempDir,
    cores: Vec<Core>,
    /// The number of paths that `allocate_path` has returned.
    path_count: AtomicUsize,
    /// Cancellation is returned as an error, so that `directory` is dropped and removed.
    pub cancellation: CancellationToken,
}

pub struct LinkedProgram {
    pub path: PathBuf,
    pub symbols: SymbolTable,
}

impl BuildContext {
    pub fn new(cancellation: &CancellationToken) -> Result<Self> {
        Self::from_directory(tempfile::Builder::new().prefix("abc-port-").tempdir()?, cancellation)
    }

    /// Creates a context in which the user's program can run. Fails if sandboxing is unavailable.
    pub fn with_sandbox(cancellation: &CancellationToken) -> Result<Self> {
        Self::from_directory(sandbox::create_temporary_directory()?, cancellation)
    }

    fn from_directory(directory: TempDir, cancellation: &CancellationToken) -> Result<Self> {
        let context = BuildContext {
            directory,
            cores: Core::list_available(None)?,
            path_count: AtomicUsize::new(0),
            cancellation: cancellation.clone(),
        };
        let include_directory = context.get_include_directory()?;
        for file in list_library_files() {
            fs::write(include_directory.join(file.name), file.contents)?;
        }
        // A CUDA port gets abc_cuda.h through `-include`, so its own `#include <cuda_runtime.h>`
        // must resolve to an empty file.
        fs::write(include_directory.join("cuda_runtime.h"), "")?;
        Ok(context)
    }

    /// Creates the copy-on-write view of the file system in which the user's program runs.
    pub fn create_sandbox_view(&self) -> Result<View> {
        Ok(View::new()?.with_shared_directory(&self.get_work_directory()?))
    }

    /// Returns the subdirectory's absolute path. It may already exist.
    pub fn create_subdirectory(&self, name: &str) -> Result<PathBuf> {
        let path = std::path::absolute(self.directory.path().join(name))?;
        fs::create_dir_all(&path)?;
        Ok(path)
    }

    /// The directory that contains abc's support library.
    pub fn get_include_directory(&self) -> Result<PathBuf> {
        self.create_subdirectory("include")
    }

    /// The directory of all paths from [`Self::allocate_path`].
    pub fn get_work_directory(&self) -> Result<PathBuf> {
        self.create_subdirectory("work")
    }

    /// Returns a unique path, without creating a file.
    pub fn allocate_path(&self, extension: &str) -> Result<PathBuf> {
        let index = self.path_count.fetch_add(1, Ordering::Relaxed);
        Ok(self.get_work_directory()?.join(format!("{index}.{extension}")))
    }

    /// Writes `contents` to a new file, and returns its path.
    pub fn write_file(&self, extension: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.allocate_path(extension)?;
        fs::write(&path, contents)?;
        Ok(path)
    }

    /// Maps `items` on all cores, preserving their order.
    pub fn map_parallel<Item: Send, Output: Send>(
        &self,
        items: impl IntoIterator<Item = Item, IntoIter: Send>,
        function: impl Fn(Item) -> Result<Output> + Sync,
    ) -> Result<Vec<Output>> {
        map_on_cores(&self.cores, items, |item, _| function(item))
    }

    /// Like [`Self::run_tool`], for callers that handle the tool's failure.
    pub fn try_run_tool(
        &self,
        command: &mut Command,
    ) -> Result<Result<String, CommandError>, Cancelled> {
        let result = process::read_stdout(command.stdin(Stdio::null()));
        // Ctrl-C also kills the tool, which must not be reported as its failure.
        self.cancellation.check().map(|()| result)
    }

    /// Runs an LLVM tool, and returns its standard output.
    pub fn run_tool(&self, command: &mut Command) -> Result<String> {
        self.try_run_tool(command)?.map_err(add_install_hint)
    }

    /// Optimises and compiles LLVM IR (`extension` is `ll`) or C (`c`) to an object file.
    pub fn compile_object(&self, extension: &str, source: &str) -> Result<PathBuf> {
        let source_path = self.write_file(extension, source)?;
        let object_path = self.allocate_path("o")?;
        let mut clang = create_compiler_command(Language::C);
        clang
            .args(["-O2", "-ffp-contract=off", "-w", "-c", "-o"])
            .args([&object_path, &source_path]);
        self.run_tool(&mut clang)?;
        Ok(object_path)
    }

    pub fn link(&self, objects: &[PathBuf], flags: &[OsString]) -> Result<LinkedProgram> {
        let path = self.allocate_path("program")?;
        let mut flang = create_compiler_command(Language::Fortran);
        flang.args(["-fuse-ld=lld", "-no-pie", "-Wl,--strip-debug", "-o"]).arg(&path);
        self.run_tool(flang.args(objects).args(flags).arg("-lm"))?;
        Ok(LinkedProgram { symbols: SymbolTable::read(&path)?, path })
    }
}

pub(super) fn add_install_hint(error: CommandError) -> anyhow::Error {
    match error {
        CommandError::Spawn { program, source } => {
            anyhow!("cannot run {program}: {source}. To install it: {INSTALL_COMMAND}")
        }
        error => error.into(),
    }
}

/// Creates a command for the unmodified clang, clang++ or flang, without abc's plugin.
pub fn create_compiler_command(language: Language) -> Command {
    language.baseline_compiler().create_command()
}

/// Creates a command for a tool such as `opt`, from flang's LLVM installation.
pub fn create_llvm_tool_command(name: &str) -> Result<Command> {
    Ok(Command::new(Language::Fortran.baseline_compiler().find_tool(name)?))
}
