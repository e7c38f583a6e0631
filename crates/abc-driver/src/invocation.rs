//! One compile or link command: what abc adds to it, and how it is run.
//!
//! The compiler usually runs once. It runs again if a source rules out the plan's PGO or LTO, and
//! without the plugin if abc may have caused a failure.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::process::{Command, ExitStatus};

use abc_plan::env_vars::{self, PgoLtoCheck};
use abc_plan::{Action, ModuleReport, PgoLtoConfig, Stage};
use abc_policy::CompileSettings;
use anyhow::Result;

use crate::command_line::{CommandLine, is_pipe};
use crate::embedded::{self, LTO_HOOK, PLUGIN};
use crate::memory_file::MemoryFile;
use crate::pgo_lto::{self, PgoLtoSupport};
use crate::plan_lto::{self, LinkAnalysis};
use crate::plugin_run::PluginRun;
use crate::{Compiler, caches, fallback_log, rust, subprocess};

/// Flag prefixes that the IR does not reflect, each with the actions that would override it.
const ACTIONS_DISABLED_BY_FLAG: [(&str, &str); 3] = [
    ("-fomit-frame-pointer", "frame-pointer"),
    ("-mprefer-vector-width=", "vectors"),
    // A clone's dispatch code runs `cpuid` and writes to `.data`.
    ("-ffreestanding", "clone"),
];

pub struct Invocation<'a> {
    compiler: &'a Compiler,
    arguments: &'a [OsString],
    command_line: &'a CommandLine,
    /// A copy of the standard input if it is a source, since the compiler may run more than once.
    stdin: Option<MemoryFile>,
    /// Whether the command's compiles get `-fpass-plugin`.
    loads_plugin: bool,
    /// Set if the command's link runs LTO with the plugin.
    lto_cache_key: Option<String>,
    /// Set if the command links, and that link can run the plan's LTO.
    lto_link: Option<LinkAnalysis>,
    /// The plan's PGO and LTO, restricted by the command's flags. The sources may restrict them further.
    pgo_lto: PgoLtoConfig,
    /// Extends the cache key if the compiler is a symlink to ccache.
    ccache_flags: Vec<OsString>,
    /// The plan's entries for these sources, as TOML, so that the plugin need not parse the whole plan.
    restricted_plan: Option<String>,
}

impl<'a> Invocation<'a> {
    pub fn new(
        compiler: &'a Compiler,
        arguments: &'a [OsString],
        command_line: &'a CommandLine,
    ) -> Result<Invocation<'a>> {
        let mut invocation = Invocation {
            compiler,
            arguments,
            command_line,
            stdin: None,
            loads_plugin: false,
            lto_cache_key: None,
            lto_link: None,
            pgo_lto: PgoLtoConfig::default(),
            ccache_flags: Vec::new(),
            restricted_plan: None,
        };
        let optimizes_sources = command_line.optimizes() && command_line.sources().next().is_some();
        if !command_line.can_use_plugin() || !(optimizes_sources || command_line.links()) {
            return Ok(invocation);
        }
        let settings = CompileSettings::from_environment()?;
        invocation.loads_plugin =
            optimizes_sources && (settings.is_enabled() || env_vars::are_reports_requested());
        invocation.configure_pgo_lto(&settings)?;
        if invocation.loads_plugin {
            invocation.configure_compile(&settings)?;
        }
        if command_line.reads_stdin() && invocation.uses_plugin() {
            invocation.stdin = Some(MemoryFile::from_reader(io::stdin())?);
        }
        Ok(invocation)
    }

    /// Whether the plugin runs in a compile or in the link.
    pub fn uses_plugin(&self) -> bool {
        self.loads_plugin || self.lto_cache_key.is_some()
    }

    fn configure_pgo_lto(&mut self, settings: &CompileSettings) -> Result<()> {
        let command_line = self.command_line;
        let config = settings.plan.as_ref().and_then(|plan| plan.pgo_lto.as_ref());
        if let Some(config) = config {
            self.select_pgo_lto(config);
        }
        // At any optimisation level, `abc-lto-hook` must exclude the plan's objects from the user's LTO.
        let runs_user_lto = (command_line.optimizes_at_link() && settings.is_enabled())
            || (command_line.uses_lto() && config.is_some_and(|config| config.lto));
        if command_line.links() && (runs_user_lto || self.runs_plan_lto(&self.pgo_lto)) {
            self.lto_cache_key = Some(caches::compute_lto_cache_key(settings)?);
        }
        Ok(())
    }

    /// Sets `pgo_lto` and `lto_link` to the part of `config` that the flags and the link's inputs allow.
    fn select_pgo_lto(&mut self, config: &PgoLtoConfig) {
        let (compiler, command_line) = (self.compiler, self.command_line);
        if config.lto && command_line.links() {
            let analysis = LinkAnalysis::new(compiler, command_line);
            match &analysis.rejection_reason {
                Some(reason) => tracing::info!("linking without the plan's LTO: {reason}"),
                None => self.lto_link = Some(analysis),
            }
        }
        if self.loads_plugin
            && command_line.absolute_sources().iter().any(|source| config.applies_to(source))
        {
            let mut support = PgoLtoSupport::for_command(compiler, command_line);
            support.lto &= command_line.compiles_only || self.lto_link.is_some();
            // If the plan names crates, its LTO is rustc's, which would apply no recipe to C code.
            support.lto &= !rust::applies_to_crates(config);
            self.pgo_lto = support.restrict_config(config);
        }
    }

    fn configure_compile(&mut self, settings: &CompileSettings) -> Result<()> {
        self.ccache_flags =
            caches::compute_ccache_key_flags(self.compiler, self.command_line, settings)?;
        // An LTO link needs the entries of other files too.
        if let Some(plan) = settings.plan.as_ref().filter(|_| self.lto_cache_key.is_none())
            && let Some(sources) = self.command_line.original_sources()
        {
            self.restricted_plan =
                Some(plan.restrict_to_sources(&sources).with_pgo_lto(None).to_toml()?);
        }
        Ok(())
    }

    fn runs_plan_lto(&self, config: &PgoLtoConfig) -> bool {
        self.lto_link.as_ref().is_some_and(|link| link.has_plan_objects || config.lto)
    }

    /// Runs the command with the additional environment `variables`, and forwards its output.
    pub fn run(&self, variables: &[(&str, OsString)]) -> Result<ExitStatus> {
        let _fifo_writer = self.open_output_fifo();
        let (run, config) = self.run_with_safe_pgo_lto(variables)?;
        if run.needs_fallback(!config.is_empty() || self.runs_plan_lto(&config)) {
            return self.run_fallback(&run);
        }
        if config.lto && self.command_line.compiles_only && run.output.status.success() {
            plan_lto::mark_objects(self.command_line)?;
        }
        subprocess::forward_output(&run.output)?;
        Ok(run.output.status)
    }

    /// Keeps an output FIFO open, so that its reader sees no end of file after a run that wrote nothing.
    fn open_output_fifo(&self) -> Option<File> {
        let output = self.command_line.output.as_ref();
        let fifo = output.filter(|path| !self.command_line.links() && is_pipe(path))?;
        File::options().write(true).open(fifo).ok()
    }

    /// Returns the final compiler run, and the PGO and LTO settings that it used.
    fn run_with_safe_pgo_lto(
        &self,
        variables: &[(&str, OsString)],
    ) -> Result<(PluginRun, PgoLtoConfig)> {
        let reports = if self.pgo_lto.is_empty() {
            Vec::new()
        } else if env_vars::are_reports_requested() {
            // `ExitIfUnsafe` could compile one source and exit at the next. The rerun would then report
            // the first source a second time.
            self.run_probe(false)?
        } else {
            let run =
                self.run_with_plugin(&self.pgo_lto, Some(PgoLtoCheck::ExitIfUnsafe), variables)?;
            let reports = run.parse_reports()?;
            if reports.is_empty() {
                return Ok((run, self.pgo_lto.clone()));
            }
            reports
        };
        let config = self.check_sources(&reports)?.restrict_config(&self.pgo_lto);
        if config != self.pgo_lto {
            tracing::info!(
                profile = config.profile.is_some(),
                lto = config.lto,
                "the sources restrict the plan's PGO and LTO"
            );
        }
        Ok((self.run_with_plugin(&config, None, variables)?, config))
    }

    /// Runs the user's unchanged command.
    fn run_fallback(&self, failed_run: &PluginRun) -> Result<ExitStatus> {
        let status = self.create_command(&[], &[])?.status();
        let status = status.map_err(|error| self.compiler.describe_spawn_error(error))?;
        if status.success() {
            // An unwritable log must not fail the build, and a warning would change `configure` results.
            _ = fallback_log::record_compile(
                self.arguments,
                failed_run.output.status,
                &failed_run.status_text,
            );
        }
        Ok(status)
    }

    /// Which of PGO and LTO are safe for the modules of `reports`. Both require *pinning*, which disables
    /// constant folding of inexact floating-point operations. That preserves the baseline's results only
    /// if the baseline pipeline gives the same IR with and without it.
    fn check_sources(&self, reports: &[ModuleReport]) -> Result<PgoLtoSupport> {
        let support = reports.iter().fold(PgoLtoSupport::FULL, PgoLtoSupport::restrict_to_module);
        if support.restrict_config(&self.pgo_lto).is_empty()
            || !reports.iter().any(|report| report.has_foldable_floats)
        {
            return Ok(support);
        }
        let compute_fingerprints = |pins_floats| -> Result<Vec<u32>> {
            Ok(self
                .run_probe(pins_floats)?
                .iter()
                .filter_map(|report| report.fingerprint)
                .collect())
        };
        let unpinned = compute_fingerprints(false)?;
        let is_safe = !unpinned.is_empty() && unpinned == compute_fingerprints(true)?;
        Ok(if is_safe { support } else { PgoLtoSupport::default() })
    }

    /// Runs the command to the end of the baseline IR pipeline. It writes no output file.
    fn run_probe(&self, pins_floats: bool) -> Result<Vec<ModuleReport>> {
        let plugin = embedded::create_library_file(PLUGIN)?;
        let mut command = self.create_command(&self.build_plugin_flags(&plugin), &[])?;
        command.env(env_vars::PGO_LTO_CHECK, <&str>::from(PgoLtoCheck::Fingerprint));
        command.envs(pins_floats.then_some((env_vars::PIN_FLOATS, "1")));
        command.env(env_vars::MODEL, "off").env("CCACHE_DISABLE", "1");
        command.env_remove(env_vars::PLAN).env_remove(env_vars::REPORT_DIRECTORY);
        PluginRun::run(self.compiler, command, &plugin)?.parse_reports()
    }

    fn run_with_plugin(
        &self,
        config: &PgoLtoConfig,
        check: Option<PgoLtoCheck>,
        variables: &[(&str, OsString)],
    ) -> Result<PluginRun> {
        let plugin = embedded::create_library_file(PLUGIN)?;
        let link = self.lto_link.as_ref().filter(|_| self.runs_plan_lto(config));
        let link_flags = link.map(|link| link.get_driver_flags(config.lto)).unwrap_or_default();
        let mut command =
            self.create_command(&self.build_compile_flags(config, &plugin), &link_flags)?;

        // These in-memory files must stay open until the compiler has exited.
        let _hook = self.preload_lto_hook(&mut command, &plugin, link.is_some())?;
        let plan =
            self.restricted_plan.as_ref().map(|text| MemoryFile::from_reader(text.as_bytes()));
        let plan = plan.transpose()?;

        command.envs(variables.iter().cloned());
        command.envs((!config.is_empty()).then_some((env_vars::PIN_FLOATS, "1")));
        command.envs(check.map(|check| (env_vars::PGO_LTO_CHECK, <&str>::from(check))));
        command.envs(plan.as_ref().map(|plan| (env_vars::PLAN, plan.path())));
        command.env(env_vars::DISABLE, self.list_disabled_actions(config));
        command.envs(env_vars::are_reports_requested().then_some(("CCACHE_DISABLE", "1")));
        PluginRun::run(self.compiler, command, &plugin)
    }

    /// Makes an LTO link load `plugin`. Returns the hook's file, or `None` if there is no such link.
    fn preload_lto_hook(
        &self,
        command: &mut Command,
        plugin: &MemoryFile,
        runs_plan_lto: bool,
    ) -> Result<Option<MemoryFile>> {
        let Some(cache_key) = &self.lto_cache_key else { return Ok(None) };
        let hook = embedded::create_library_file(LTO_HOOK)?;
        subprocess::preload_library(command, &hook.path());
        let is_interposable = plan_lto::is_interposable(self.command_line);
        command
            .env(env_vars::LTO_PLUGIN, plugin.path())
            .env(env_vars::LTO_CACHE_KEY, format!("{cache_key}-{is_interposable}"))
            .envs(runs_plan_lto.then_some((env_vars::PLAN_LTO, "1")))
            .envs(is_interposable.then_some((env_vars::INTERPOSABLE, "1")));
        Ok(Some(hook))
    }

    /// The user's command, with flags added before and after its own.
    fn create_command(
        &self,
        leading_flags: &[OsString],
        trailing_flags: &[OsString],
    ) -> Result<Command> {
        let mut command = self.compiler.create_command();
        if let Some(stdin) = &self.stdin {
            command.stdin(File::open(stdin.path())?);
        }
        let separator = self.arguments.iter().position(|argument| argument == "--");
        let (flags, files) = self.arguments.split_at(separator.unwrap_or(self.arguments.len()));
        command.args(leading_flags).args(flags).args(trailing_flags).args(files);
        Ok(command)
    }

    fn build_compile_flags(&self, config: &PgoLtoConfig, plugin: &MemoryFile) -> Vec<OsString> {
        let mut flags = self.build_plugin_flags(plugin);
        flags.extend(pgo_lto::build_compile_flags(config, self.compiler));
        if config.lto && self.command_line.compiles_only {
            // The build's `ar` or `nm` may reject pure bitcode, and its link may not allow LTO.
            flags.push("-ffat-lto-objects".into());
        }
        flags.extend(self.ccache_flags.iter().cloned());
        flags
    }

    fn build_plugin_flags(&self, plugin: &MemoryFile) -> Vec<OsString> {
        if !self.loads_plugin {
            return Vec::new();
        }
        let mut flags = vec![format!("-fpass-plugin={}", plugin.path()).into()];
        // A crash is retried without the plugin, so clang's reproducer files are not needed. flang
        // writes none, and rejects the flag.
        flags.extend((!self.compiler.is_flang()).then(|| "-fno-crash-diagnostics".into()));
        flags
    }

    /// The user's `ABC_DISABLE`, plus the actions that conflict with the command's flags.
    fn list_disabled_actions(&self, config: &PgoLtoConfig) -> OsString {
        let mut list = std::env::var_os(env_vars::DISABLE).unwrap_or_default();
        for (prefix, actions) in ACTIONS_DISABLED_BY_FLAG {
            if self.command_line.has_flag_with_prefix(prefix) {
                list.push(format!(",{actions}"));
            }
        }
        // A profile matches only the control flow that the baseline has at the point of instrumentation.
        if self.command_line.has_flag_with_prefix("-fprofile-") || !config.is_empty() {
            for action in Action::all().filter(|action| action.stage() == Stage::Early) {
                list.push(format!(",{action}"));
            }
        }
        list
    }
}
