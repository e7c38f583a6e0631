//! One rustc command, with the subset of the plan's PGO, LTO and recipes that is safe for the crate.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fs, io};

use abc_plan::rust::{HookRequest, STATUS_FOLDABLE_FLOATS, STATUS_LOADED, STATUS_OPTIMIZING};
use abc_plan::{Action, ModuleReport, Plan, Stage, env_vars};
use abc_policy::CompileSettings;
use anyhow::{Context, Result};

use super::arguments::RustcArguments;
use super::{recorder, stamps};
use crate::command_line::join_option;
use crate::embedded::{self, RUSTC_HOOK};
use crate::memory_file::MemoryFile;
use crate::{fallback_log, subprocess};

/// The exit status of an internal compiler error, and of a fatal error in LLVM.
const INTERNAL_ERROR: i32 = 101;

pub struct RustcInvocation<'a> {
    /// Starts with the path of rustc.
    arguments: &'a [OsString],
    options: RustcArguments,
    settings: CompileSettings,
}

/// What abc adds to the compilation of an optimised crate.
#[derive(Default)]
struct CrateOptimizations {
    profile: Option<PathBuf>,
    lto: bool,
    has_recipes: bool,
    report_directory: Option<PathBuf>,
}

impl CrateOptimizations {
    fn changes_inlining(&self) -> bool {
        self.lto || self.profile.is_some()
    }

    fn needs_hook(&self) -> bool {
        self.changes_inlining() || self.has_recipes || self.report_directory.is_some()
    }

    fn build_flags(&self) -> Vec<OsString> {
        let mut flags = Vec::new();
        if let Some(profile) = &self.profile {
            flags.push(join_option("-Cprofile-use=", profile));
            // An edited function loses its profile counts, which needs no warning.
            flags.push("-Cllvm-args=-no-pgo-warn-mismatch".into());
        }
        flags.extend(self.lto.then(|| "-Clto=thin".into()));
        // A width hint would otherwise let the vectoriser reassociate floating-point reductions.
        // rustc emits no such hints itself.
        flags.push("-Cllvm-args=-hints-allow-reordering=false".into());
        flags
    }
}

/// The result of one run of rustc with the hook.
#[derive(Debug, PartialEq)]
enum HookOutcome {
    /// A success, an interruption, or an error in the user's code.
    Finished(ExitStatus),
    /// The hook stopped rustc, because PGO or LTO could change a floating-point result.
    FoldableFloats,
    /// A failure that abc may have caused, with its reason.
    Failed(String),
}

impl HookOutcome {
    /// `status_text` is the hook's status file.
    fn from_run(exit_status: ExitStatus, status_text: &str) -> HookOutcome {
        let has_crashed = match exit_status.code() {
            Some(code) => {
                code == INTERNAL_ERROR || (code != 0 && status_text.contains(STATUS_OPTIMIZING))
            }
            None => !subprocess::is_interrupted(exit_status),
        };
        if status_text.contains(STATUS_FOLDABLE_FLOATS) {
            HookOutcome::FoldableFloats
        } else if has_crashed {
            HookOutcome::Failed(format!("rustc failed ({exit_status})"))
        } else if exit_status.success() && !status_text.contains(STATUS_LOADED) {
            HookOutcome::Failed("rustc did not load LLVM as a shared library".to_owned())
        } else {
            HookOutcome::Finished(exit_status)
        }
    }
}

/// The rustc command, prefixed by the user's `RUSTC_WRAPPER`. sccache is bypassed if `needs_hook`,
/// because it compiles in a server process that cannot load the hook.
pub fn create_command(arguments: &[OsString], needs_hook: bool) -> Command {
    let wrapper = env_vars::get_path(env_vars::RUSTC_WRAPPER)
        .filter(|wrapper| !(needs_hook && wrapper.ends_with("sccache")))
        .map(OsString::from);
    let mut command_line = wrapper.iter().chain(arguments);
    let mut command = Command::new(command_line.next().expect("the arguments start with rustc"));
    command.args(command_line);
    command
}

impl<'a> RustcInvocation<'a> {
    pub fn new(arguments: &'a [OsString]) -> Result<RustcInvocation<'a>> {
        let settings = CompileSettings::from_environment()?;
        Ok(RustcInvocation { arguments, options: RustcArguments::parse(arguments), settings })
    }

    pub fn run(&self) -> Result<u8> {
        let status = self.run_with_fallbacks(self.select_optimizations()?)?;
        if status.success() {
            stamps::declare_dependencies(&self.options)?;
        }
        Ok(subprocess::to_exit_code(status))
    }

    fn run_with_fallbacks(&self, mut optimizations: CrateOptimizations) -> Result<ExitStatus> {
        let mut failure = None;
        while optimizations.needs_hook() && failure.is_none() {
            match self.run_with_hook(&optimizations)? {
                HookOutcome::Finished(status) => return Ok(status),
                HookOutcome::FoldableFloats if optimizations.lto => optimizations.lto = false,
                HookOutcome::FoldableFloats => optimizations.profile = None,
                HookOutcome::Failed(reason) => failure = Some(reason),
            }
        }
        let status =
            self.create_rustc(false)?.status().with_context(|| self.describe_spawn_error())?;
        if let Some(reason) = failure.filter(|_| status.success()) {
            // A log that cannot be written must not fail the build.
            _ = fallback_log::record_crate(self.options.get_crate_name(), &reason);
        }
        Ok(status)
    }

    fn select_optimizations(&self) -> Result<CrateOptimizations> {
        let options = &self.options;
        if !options.is_optimized() {
            return Ok(CrateOptimizations::default());
        }
        let crate_name = Path::new(options.get_crate_name());
        let plan = self.settings.plan.as_ref();
        let config = plan
            .and_then(|plan| plan.pgo_lto.as_ref())
            .filter(|config| config.applies_to(crate_name));
        let has_recipes = |plan: &Plan| {
            let entries = plan.entries.iter().filter(|entry| {
                options.links() || entry.file.as_deref().is_none_or(|file| file == crate_name)
            });
            entries.map(|entry| &entry.recipe).chain(&plan.default).any(stamps::has_rust_action)
        };
        let recorded_reports = env_vars::get_path(env_vars::RECORD_DIRECTORY)
            .map(|store| recorder::record_crate(&store, options));
        // The user's LTO may inline between this crate and one whose floating-point calls are unknown here.
        let may_add_profile = !self.has_profile_flags() && !options.emits_user_lto_bitcode();
        Ok(CrateOptimizations {
            profile: config.and_then(|config| config.profile.clone()).filter(|_| may_add_profile),
            lto: config.is_some_and(|config| config.lto) && options.may_add_lto(),
            has_recipes: plan.is_some_and(has_recipes),
            report_directory: recorded_reports
                .transpose()?
                .or(env_vars::get_path(env_vars::REPORT_DIRECTORY)),
        })
    }

    fn is_instrumented(&self) -> bool {
        self.options.is_optimized() && env_vars::get_path(env_vars::RUST_INSTRUMENT).is_some()
    }

    fn has_profile_flags(&self) -> bool {
        self.options.has_user_profile() || self.is_instrumented()
    }

    /// The user's command, plus the flags that other crates or the tuner need even after a fallback.
    fn create_rustc(&self, needs_hook: bool) -> Result<Command> {
        let mut rustc = create_command(self.arguments, needs_hook);
        let options = &self.options;
        let config = self.settings.plan.as_ref().and_then(|plan| plan.pgo_lto.as_ref());
        // An unoptimised crate is not rebuilt when the plan changes, so it always embeds bitcode for LTO.
        let needs_bitcode = !options.is_optimized() || config.is_some_and(|config| config.lto);
        rustc.args((options.generates_code() && needs_bitcode).then_some("-Cembed-bitcode=yes"));
        rustc.args(self.is_instrumented().then_some("-Cprofile-generate"));
        if options.is_optimized()
            && options.links()
            && env_vars::get_path(env_vars::RECORD_DIRECTORY).is_some()
        {
            recorder::intercept_link(&mut rustc, options)?;
        }
        Ok(rustc)
    }

    /// Output is forwarded only from the final run. Otherwise cargo would start dependent crates on
    /// metadata that the next run replaces.
    fn run_with_hook(&self, optimizations: &CrateOptimizations) -> Result<HookOutcome> {
        let mut rustc = self.create_rustc(true)?;
        rustc.args(optimizations.build_flags());
        // rustc's incremental cache is not keyed by the recipes, so it is replaced by an empty one.
        let empty_cache =
            self.options.get_last("incremental").map(|_| tempfile::tempdir()).transpose()?;
        rustc.args(empty_cache.as_ref().map(|cache| join_option("-Cincremental=", cache.path())));

        let status_file = MemoryFile::from_reader(io::empty())?;
        let pending_reports = tempfile::tempdir()?;
        let request = self.create_hook_request(optimizations, &status_file, pending_reports.path());
        let request_file = MemoryFile::from_reader(&*serde_json::to_vec(&request)?)?;
        let hook = embedded::create_library_file(RUSTC_HOOK)?;
        subprocess::preload_library(&mut rustc, &hook.owner_path());
        rustc.env(env_vars::RUSTC_HOOK, request_file.owner_path());
        let output =
            subprocess::run_captured(rustc).with_context(|| self.describe_spawn_error())?;

        let outcome =
            HookOutcome::from_run(output.status, &fs::read_to_string(status_file.path())?);
        if matches!(outcome, HookOutcome::Finished(_)) {
            if let Some(directory) = &optimizations.report_directory {
                for report in ModuleReport::read_all(pending_reports.path())? {
                    report.write_into(directory)?;
                }
            }
            subprocess::forward_output(&output)?;
        }
        Ok(outcome)
    }

    fn create_hook_request(
        &self,
        optimizations: &CrateOptimizations,
        status_file: &MemoryFile,
        report_directory: &Path,
    ) -> HookRequest {
        let is_disabled = |action: &Action| {
            !action.applies_to_rust()
                || self.settings.disabled.contains(*action)
                // The crate that runs the LTO applies middle-stage actions, since it has every crate's IR.
                || (self.options.emits_user_lto_bitcode() && action.stage() == Stage::Middle)
                || (self.options.customizes_pipeline()
                    && (action.stage() == Stage::Middle || action.rewrites_ir()))
        };
        HookRequest {
            crate_name: self.options.get_crate_name().to_owned(),
            plan: self.settings.plan.clone().map(|plan| plan.with_pgo_lto(None)),
            disabled: Action::all().filter(is_disabled).collect(),
            has_profile: self.has_profile_flags() || optimizations.profile.is_some(),
            rejects_foldable_floats: optimizations.changes_inlining(),
            report_directory: optimizations
                .report_directory
                .as_ref()
                .map(|_| report_directory.into()),
            status_path: status_file.owner_path(),
        }
    }

    fn describe_spawn_error(&self) -> String {
        format!("cannot run {}", self.arguments[0].display())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use nix::sys::signal::Signal;

    use super::*;

    #[test]
    fn a_run_is_repeated_only_if_abc_may_have_caused_its_failure() {
        let exited = |code: i32| ExitStatus::from_raw(code << 8);
        let killed = |signal: Signal| ExitStatus::from_raw(signal as i32);
        for (exit_status, status_text, is_final) in [
            (exited(0), STATUS_LOADED, true),
            (exited(0), "", false),
            (exited(1), STATUS_LOADED, true),
            (exited(1), STATUS_OPTIMIZING, false),
            (exited(INTERNAL_ERROR), STATUS_LOADED, false),
            (killed(Signal::SIGSEGV), "", false),
            (killed(Signal::SIGINT), STATUS_OPTIMIZING, true),
        ] {
            let outcome = HookOutcome::from_run(exit_status, status_text);
            assert_eq!(
                outcome == HookOutcome::Finished(exit_status),
                is_final,
                "{exit_status}: {status_text}"
            );
        }
        assert_eq!(
            HookOutcome::from_run(exited(1), STATUS_FOLDABLE_FLOATS),
            HookOutcome::FoldableFloats
        );
    }
}
