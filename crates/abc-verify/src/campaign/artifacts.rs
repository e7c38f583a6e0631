//! The files and settings that all test programs of a campaign share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use abc_driver::{Language, detect_cpu_name};
use abc_measure::{ExecutionContext, RunOptions, RunResult};
use anyhow::{Context, Result};
use tempfile::TempDir;

use super::case::TestCase;
use super::coverage;
use crate::generators::{idioms, random_loops};

/// The campaign's subdirectory of the cache.
const CAMPAIGN_DIRECTORY: &str = "campaign";
/// The timeout of each compile, link and other tool.
pub const BUILD_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct SharedArtifacts {
    pub cache_directory: PathBuf,
    /// The compiled [`random_loops::DRIVER`].
    pub driver_object: PathBuf,
    /// The compiled [`idioms::create_driver`].
    pub idiom_driver_object: PathBuf,
    /// The compiled [`coverage::LIBRARY_SOURCE`].
    pub coverage_library: PathBuf,
    /// The value of `--march`.
    pub march: String,
    /// `march`, with `native` resolved to the host's CPU.
    pub cpu_name: String,
    _directory: TempDir,
}

impl SharedArtifacts {
    pub fn new(
        cache_directory: &Path,
        march: &str,
        context: &ExecutionContext,
    ) -> Result<SharedArtifacts> {
        Language::C.baseline_compiler().check_installed()?;
        fs::create_dir_all(cache_directory.join(CAMPAIGN_DIRECTORY))?;
        let cache_directory = cache_directory.canonicalize()?;
        let directory = tempfile::tempdir_in(cache_directory.join(CAMPAIGN_DIRECTORY))?;
        let driver_object = directory.path().join("driver.o");
        compile_c(random_loops::DRIVER, "-O2 -fPIC -c", &driver_object, context)?;
        let idiom_driver_object = directory.path().join("idiom_driver.o");
        compile_c(&idioms::create_driver(), "-O1 -fPIC -c", &idiom_driver_object, context)?;
        let coverage_library = directory.path().join("coverage.so");
        compile_c(coverage::LIBRARY_SOURCE, "-O2 -fPIC -shared", &coverage_library, context)?;
        Ok(SharedArtifacts {
            cache_directory,
            driver_object,
            idiom_driver_object,
            coverage_library,
            march: march.to_owned(),
            cpu_name: if march == "native" { detect_cpu_name(context)? } else { march.to_owned() },
            _directory: directory,
        })
    }

    pub fn create_case_directory(&self, case: &TestCase) -> Result<TempDir> {
        let parent = self.cache_directory.join(CAMPAIGN_DIRECTORY);
        Ok(tempfile::Builder::new().prefix(&format!("{case}-")).tempdir_in(parent)?)
    }
}

/// Writes `source` next to `output_path`, and compiles it with the baseline compiler.
pub fn compile_c(
    source: &str,
    flags: &str,
    output_path: &Path,
    context: &ExecutionContext,
) -> Result<()> {
    let source_path = output_path.with_extension("c");
    fs::write(&source_path, source)?;
    let mut compiler = Language::C.baseline_compiler().create_command();
    compiler.args(flags.split(' ')).arg(source_path).arg("-o").arg(output_path);
    run_tool(compiler, context).map(drop)
}

/// Runs a command that must succeed within [`BUILD_TIMEOUT`].
pub fn run_tool(command: Command, context: &ExecutionContext) -> Result<RunResult> {
    let program = command.get_program().display().to_string();
    let result = context.run_command(RunOptions::new(BUILD_TIMEOUT), command)?;
    result.check_success().with_context(|| format!("{program} failed"))
}
