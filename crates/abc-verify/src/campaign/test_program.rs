//! Builds and runs one test program.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use abc_driver::Language;
use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunResult, RunStatus};
use abc_plan::{FunctionReport, env_vars};
use anyhow::Result;
use tempfile::TempDir;

use super::artifacts::{BUILD_TIMEOUT, SharedArtifacts, run_tool};
use super::cargo_build;
use crate::build_mode::{BuildMode, read_function_reports};

/// Lower than the plugin's default, so that a recipe with a very long compile time does not stall
/// the campaign.
const PLUGIN_TIMEOUT_SECONDS: &str = "200";
/// Every run after the baseline's first has this multiple of `baseline_timeout` as its timeout.
const TIMEOUT_FACTOR: u32 = 10;
const EXECUTABLE_NAME: &str = "program";

pub struct SourceFile {
    pub path: PathBuf,
    pub language: Language,
    pub flags: Vec<String>,
}

pub struct TestProgram<'a> {
    pub artifacts: &'a SharedArtifacts,
    pub context: &'a ExecutionContext,
    /// The parent of each build's directory.
    pub temporary_directory: PathBuf,
    /// The working directory of every compile and run.
    pub source_directory: PathBuf,
    /// Empty for a Cargo project.
    pub sources: Vec<SourceFile>,
    /// For every compile, and for the link.
    pub flags: Vec<String>,
    pub link_arguments: Vec<OsString>,
    /// The workload's arguments and standard input.
    pub arguments: Vec<String>,
    pub stdin: Option<PathBuf>,
    pub baseline_timeout: Duration,
}

pub struct TestBuild {
    directory: TempDir,
    pub functions: Vec<FunctionReport>,
    /// The error message if the build failed, or the reason if a compile fell back.
    pub failure: Option<String>,
}

impl TestBuild {
    pub fn executable_path(&self) -> PathBuf {
        self.directory.path().join(EXECUTABLE_NAME)
    }
}

impl TestProgram<'_> {
    pub fn is_rust(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn build(&self, mode: BuildMode) -> Result<TestBuild> {
        self.build_with_flags(mode, &[])
    }

    /// `extra_flags` follow all other compiler flags. They are ignored for Rust.
    pub fn build_with_flags(&self, mode: BuildMode, extra_flags: &[&str]) -> Result<TestBuild> {
        let directory = tempfile::tempdir_in(&self.temporary_directory)?;
        let error = match self.is_rust() {
            true => self.run_cargo(mode, directory.path())?,
            false => self.compile_and_link(mode, extra_flags, directory.path())?,
        };
        let fallback_log = fs::read_to_string(directory.path().join("log")).ok();
        Ok(TestBuild {
            functions: read_function_reports(directory.path())?,
            failure: error.or(fallback_log.as_deref().map(parse_fallback_reason)),
            directory,
        })
    }

    /// Returns the error message if the build fails.
    fn run_cargo(&self, mode: BuildMode, build_directory: &Path) -> Result<Option<String>> {
        let cargo = cargo_build::create_command(mode, &self.flags, build_directory)?;
        let error = self.run_build_command(cargo)?;
        if error.is_none() {
            let executable = build_directory.join(cargo_build::EXECUTABLE_PATH);
            fs::rename(executable, build_directory.join(EXECUTABLE_NAME))?;
        }
        Ok(error)
    }

    /// Returns the first error message if the build fails.
    fn compile_and_link(
        &self,
        mode: BuildMode,
        extra_flags: &[&str],
        build_directory: &Path,
    ) -> Result<Option<String>> {
        let run_compiler = |language: Language, arguments: &[OsString]| {
            let mut compiler = match mode {
                BuildMode::Baseline => language.baseline_compiler().create_command(),
                _ => language.create_wrapper_command(),
            };
            compiler.args(arguments).args(&self.flags).args(extra_flags);
            compiler.env_remove(env_vars::PLAN).env(env_vars::VERIFY, "1");
            compiler.env(env_vars::TIMEOUT, PLUGIN_TIMEOUT_SECONDS);
            mode.configure_command(&mut compiler, build_directory)?;
            self.run_build_command(compiler)
        };
        let (mut link_arguments, mut error) = (Vec::new(), None);
        for (index, SourceFile { path, language, flags }) in self.sources.iter().enumerate() {
            let object = build_directory.join(format!("{index}.o")).into_os_string();
            let mut arguments: Vec<OsString> = flags.iter().map(Into::into).collect();
            arguments.extend(["-c".into(), path.into(), "-o".into(), object.clone()]);
            error = error.or(run_compiler(*language, &arguments)?);
            link_arguments.push(object);
        }
        link_arguments.extend_from_slice(&self.link_arguments);
        link_arguments.extend(["-o".into(), build_directory.join(EXECUTABLE_NAME).into()]);
        let link_language = self.sources.iter().map(|source| source.language).max();
        Ok(error.or(run_compiler(link_language.unwrap_or(Language::C), &link_arguments)?))
    }

    /// Returns the error message if the command fails.
    fn run_build_command(&self, mut command: Command) -> Result<Option<String>> {
        command.current_dir(&self.source_directory);
        let run = self.context.run_command(RunOptions::new(BUILD_TIMEOUT), command)?;
        Ok(run.check_success().err().map(|error| error.to_string()))
    }

    /// The baseline's first run, whose timeout decides whether the program is tested at all.
    pub fn run_reference(&self, baseline: &TestBuild) -> Result<RunResult> {
        self.run_workload(baseline, self.baseline_timeout, &|_| {})
    }

    pub fn run(&self, build: &TestBuild) -> Result<RunResult> {
        self.run_configured(build, &|_| {})
    }

    /// `configure` can set environment variables for the run.
    pub fn run_configured(
        &self,
        build: &TestBuild,
        configure: &dyn Fn(&mut Command),
    ) -> Result<RunResult> {
        self.run_workload(build, self.baseline_timeout * TIMEOUT_FACTOR, configure)
    }

    fn run_workload(
        &self,
        build: &TestBuild,
        timeout: Duration,
        configure: &dyn Fn(&mut Command),
    ) -> Result<RunResult> {
        let mut command = Command::new(build.executable_path());
        configure(command.args(&self.arguments).current_dir(&self.source_directory));
        let stdin =
            self.stdin.as_ref().map_or("/dev/null".into(), |it| self.source_directory.join(it));
        let command = CommandSpec::from(command).with_arg0(EXECUTABLE_NAME).with_stdin(&stdin);
        self.context.run_command(RunOptions::new(timeout), command)
    }

    /// Profiles the workload, and makes later builds use the profile. It has no effect if the
    /// instrumented run fails or times out.
    pub fn enable_pgo(&mut self) -> Result<()> {
        let build = self.build_with_flags(BuildMode::Baseline, &["-fprofile-generate"])?;
        let raw_profile = self.temporary_directory.join("counts.profraw");
        let run = self.run_workload(&build, self.baseline_timeout, &|workload| {
            workload.env("LLVM_PROFILE_FILE", &raw_profile);
        })?;
        if run.status == RunStatus::Exited(0) {
            let mut merge =
                Command::new(Language::C.baseline_compiler().find_tool("llvm-profdata")?);
            merge.args(["merge", "-o", "default.profdata"]).arg(raw_profile);
            merge.current_dir(&self.source_directory);
            run_tool(merge, self.context)?;
            self.flags.push("-fprofile-use".to_owned());
        }
        Ok(())
    }
}

/// Extracts the reason from a fallback log line. The rest of the line has a timestamp and temporary
/// paths, which do not belong in the state file.
fn parse_fallback_reason(log: &str) -> String {
    let event = log.split_once("; used ").map_or(log, |(event, _)| event);
    event.split_once("): ").map_or(event, |(_, reason)| reason).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn fallback_reason_omits_the_timestamp_and_the_command() {
        let log = "2026-01-01T00:00:00Z f in /tmp/a.c (clone): the IR is invalid; \
                   used the baseline compiler for [\"-O3\"] in \"/tmp\"\n";
        assert_eq!(super::parse_fallback_reason(log), "the IR is invalid");
    }
}
