//! One run of the compiler with the plugin, and the interpretation of its result.

use std::process::{Command, Output};
use std::{fs, io};

use abc_plan::{ModuleReport, env_vars};
use abc_support::paths::quote_command;
use anyhow::Result;

use crate::memory_file::MemoryFile;
use crate::{Compiler, subprocess};

pub struct PluginRun {
    pub output: Output,
    /// The contents of the plugin's status file. Empty if the plugin never started.
    pub status_text: String,
    failed_to_load: bool,
}

impl PluginRun {
    pub fn run(
        compiler: &Compiler,
        mut command: Command,
        plugin: &MemoryFile,
    ) -> Result<PluginRun> {
        let status_file = MemoryFile::from_reader(io::empty())?;
        command.env(env_vars::STATUS_FILE, status_file.path());
        tracing::debug!("running {compiler} {}", quote_command(command.get_args()));
        let output = subprocess::run_captured(command)
            .map_err(|error| compiler.describe_spawn_error(error))?;
        Ok(PluginRun {
            status_text: String::from_utf8_lossy(&fs::read(status_file.path())?).into_owned(),
            failed_to_load: String::from_utf8_lossy(&output.stderr).contains(&plugin.path()),
            output,
        })
    }

    /// The reports of the modules at which an [`env_vars::PgoLtoCheck`] stopped the compile.
    pub fn parse_reports(&self) -> Result<Vec<ModuleReport>> {
        let reports =
            self.status_text.lines().filter_map(|line| line.strip_prefix(env_vars::STATUS_REPORT));
        reports.map(|json| Ok(serde_json::from_str(json)?)).collect()
    }

    /// Whether the run failed in a way that abc may have caused. Exit status 1 before the plugin started
    /// is an error in the user's code or flags, unless abc added PGO or LTO flags.
    pub fn needs_fallback(&self, has_pgo_lto_flags: bool) -> bool {
        match self.output.status.code() {
            Some(0) => false,
            Some(1) => has_pgo_lto_flags || !self.status_text.is_empty() || self.failed_to_load,
            _ => !subprocess::is_interrupted(self.output.status),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Language;

    #[test]
    fn only_failures_that_abc_may_have_caused_need_a_fallback() {
        let plugin = MemoryFile::from_reader(io::empty()).unwrap();
        let load_error = format!("echo cannot load {} >&2; exit 1", plugin.path());
        for (script, has_pgo_lto_flags, expected) in [
            ("echo f >$ABC_STATUS", true, false),
            ("exit 1", false, false),
            ("exit 1", true, true),
            ("echo f >$ABC_STATUS; exit 1", false, true),
            (&load_error, false, true),
            ("exit 70", false, true),
            ("kill -KILL $$", false, true),
            ("echo f >$ABC_STATUS; kill -TERM $$", true, false),
        ] {
            let mut command = Command::new("sh");
            command.args(["-c", script]);
            let run = PluginRun::run(&Language::C.baseline_compiler(), command, &plugin).unwrap();
            assert_eq!(run.needs_fallback(has_pgo_lto_flags), expected, "{script}");
        }
    }
}
