//! One run of a command in a view.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::host::{Host, SESSION_PATH, SUPERVISOR_PATH};
use super::layer::Layer;
use super::mounts::MountKind;
use super::storage::remove_tree;
use super::view::View;
use crate::command_spec::CommandSpec;
use crate::run_result::{ResourceUsage, RunStatus};

/// The temporary files of one run. It must outlive the bwrap process.
pub struct SandboxSession {
    host: Arc<Host>,
    directory: PathBuf,
    output_layer: Option<Layer>,
}

impl View {
    /// The bwrap command that runs `command` in this view. The caller may set its standard streams,
    /// but not its environment or working directory. Every process in the view is killed when bwrap
    /// is killed, or when the thread that spawned it exits.
    pub fn wrap_command(&self, command: &CommandSpec) -> Result<(Command, SandboxSession)> {
        let session = SandboxSession::create(self)?;
        let upper_directory = self.output_layer.as_ref().map(|_| &*session.directory);
        let mut bwrap = session.host.create_command(&self.layers, upper_directory)?;
        bwrap.arg("--bind").arg(session.get_shared_directory()).arg(SESSION_PATH);
        add_network_arguments(&mut bwrap, self, &session.host);
        add_bind_mounts(&mut bwrap, self);
        add_supervised_command(&mut bwrap, command)?;
        Ok((bwrap, session))
    }
}

fn add_network_arguments(bwrap: &mut Command, view: &View, host: &Host) {
    if !view.has_network {
        bwrap.args(["--unshare-net", "--unshare-ipc"]);
        return;
    }
    for socket in &host.sockets {
        if view.resolve_path(socket).as_ref() == Some(socket) {
            bwrap.arg("--ro-bind-try").args([socket, socket]);
        }
    }
}

fn add_bind_mounts(bwrap: &mut Command, view: &View) {
    for directory in &view.shared_directories {
        bwrap.arg("--bind").args([directory, directory]);
    }
    for replacement in &view.replacements {
        bwrap.arg("--ro-bind").args([&replacement.file, &replacement.target]);
    }
}

fn add_supervised_command(bwrap: &mut Command, command: &CommandSpec) -> Result<()> {
    // The host's sccache server would write the objects outside the view.
    bwrap.args(["--setenv", "SCCACHE_SERVER_UDS"]).arg(Path::new(SESSION_PATH).join("sccache"));
    for (name, value) in &command.environment {
        match value {
            Some(value) => bwrap.arg("--setenv").args([name, value]),
            None => bwrap.arg("--unsetenv").arg(name),
        };
    }
    let working_directory = command.working_directory.as_deref().unwrap_or(".".as_ref());
    bwrap.arg("--chdir").arg(std::path::absolute(working_directory)?);
    bwrap.args(["--", SUPERVISOR_PATH]).arg(Path::new(SESSION_PATH).join("report"));
    bwrap.arg(command.program()).arg(command.get_arg0()).args(command.arguments());
    Ok(())
}

impl SandboxSession {
    fn create(view: &View) -> Result<SandboxSession> {
        let host = Host::get_current()?;
        let needs_disk = view.output_layer.is_some() && !view.is_output_small;
        let storage = if needs_disk { host.storage } else { host.fast_storage };
        let directory = tempfile::tempdir_in(storage)?.keep();
        let session = SandboxSession { host, directory, output_layer: view.output_layer.clone() };
        fs::create_dir(session.get_shared_directory())?;
        Ok(session)
    }

    /// Call this after bwrap has exited. It fills the output layer, and returns the command's exit
    /// status, or `None` if bwrap failed or was killed.
    pub fn finish(self) -> Result<Option<RunStatus>> {
        Ok(self.collect_usage()?.map(|usage| usage.status))
    }

    /// Whether bwrap completed its mounts and reached the command.
    pub(crate) fn has_command_started(&self) -> bool {
        self.get_report_path().exists()
    }

    pub(crate) fn collect_usage(self) -> Result<Option<ResourceUsage>> {
        let report = fs::read_to_string(self.get_report_path());
        let report = report.unwrap_or_default();
        let numbers: Vec<u64> = report.split(' ').map_while(|field| field.parse().ok()).collect();
        let [status, wall_microseconds, cpu_microseconds, peak_kibibytes] = numbers[..] else {
            return Ok(None);
        };
        for (index, mount) in self.host.mounts.iter().enumerate() {
            if let Some(layer) = &self.output_layer
                && mount.kind != MountKind::ReadOnly
            {
                layer
                    .import_upper(&self.directory.join(index.to_string()), &mount.target)
                    .context("cannot store the files that the command wrote")?;
            }
        }
        Ok(Some(ResourceUsage {
            status: RunStatus::from_wait_status(status as i32),
            cpu_seconds: cpu_microseconds as f64 / 1e6,
            wall_seconds: wall_microseconds as f64 / 1e6,
            peak_memory_bytes: peak_kibibytes * 1024,
        }))
    }

    fn get_report_path(&self) -> PathBuf {
        self.get_shared_directory().join("report")
    }

    fn get_shared_directory(&self) -> PathBuf {
        self.directory.join("shared")
    }
}

impl Drop for SandboxSession {
    fn drop(&mut self) {
        remove_tree(&self.directory);
    }
}
