//! The description of a sandbox's file system.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use abc_support::paths;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::layer::Layer;

/// Linux's limit on the symlinks in one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// The layers, shared directories and replaced files of a sandbox. It does not refer to this
/// machine's mounts, so it can be used on another machine that has access to its layers.
#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    /// From bottom to top.
    pub(super) layers: Vec<Layer>,
    #[serde(with = "paths")]
    pub(super) shared_directories: Vec<PathBuf>,
    pub(super) replacements: Vec<Replacement>,
    pub(super) output_layer: Option<Layer>,
    pub(super) is_output_small: bool,
    pub(super) has_network: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replacement {
    #[serde(with = "paths")]
    pub file: PathBuf,
    #[serde(with = "paths")]
    pub target: PathBuf,
}

impl View {
    /// A view whose writes are discarded. Fails, with advice, if this machine cannot run a sandbox.
    pub fn new() -> Result<View> {
        Host::get_current()?;
        Ok(View::new_unchecked())
    }

    pub(crate) fn new_unchecked() -> View {
        View {
            layers: Vec::new(),
            shared_directories: Vec::new(),
            replacements: Vec::new(),
            output_layer: None,
            is_output_small: false,
            has_network: true,
        }
    }

    /// Puts `layer` above the view's other layers.
    pub fn with_layer(mut self, layer: &Layer) -> View {
        self.layers.push(layer.clone());
        self
    }

    /// Bind-mounts one of abc's own directories, so that writes to it reach the host. A directory
    /// that is created after [`View::new`] may be invisible to the command unless it is shared.
    pub fn with_shared_directory(mut self, directory: &Path) -> View {
        self.shared_directories.push(abc_support::files::resolve_path(directory));
        self
    }

    /// Mounts `file`, read-only, over `target`, which must be canonical.
    pub fn with_replacement(mut self, file: &Path, target: &Path) -> View {
        self.replacements.push(Replacement { file: file.into(), target: target.into() });
        self
    }

    /// Stores the command's changes in `layer`, unless it times out or is cancelled.
    pub fn with_output_layer(self, layer: &Layer) -> View {
        View { output_layer: Some(layer.clone()), ..self }
    }

    /// Like [`View::with_output_layer`], but the changes stay on a tmpfs while the command runs.
    /// This avoids a disk flush when the overlay is unmounted.
    pub fn with_small_output_layer(self, layer: &Layer) -> View {
        View { is_output_small: true, ..self.with_output_layer(layer) }
    }

    /// Gives the command its own loopback device and System V IPC, and none of the host's sockets.
    pub fn without_network(self) -> View {
        View { has_network: false, ..self }
    }

    /// The host file that the view shows at `path`, following symlinks, or `None` if there is none.
    pub fn resolve_path(&self, path: &Path) -> Option<PathBuf> {
        let split_in_reverse = |path: &Path| -> Vec<OsString> {
            let components = path.components().filter(|component| *component != Component::CurDir);
            components.rev().map(|component| component.as_os_str().into()).collect()
        };
        let mut pending = split_in_reverse(&std::path::absolute(path).ok()?);
        let (mut resolved, mut symlink_count) = (PathBuf::new(), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(name);
            let entry = self.find_entry(&resolved)?;
            if let Ok(target) = fs::read_link(&entry) {
                symlink_count += 1;
                if symlink_count > MAX_SYMLINK_COUNT {
                    return None;
                }
                resolved.pop();
                pending.extend(split_in_reverse(&target));
            } else if !pending.is_empty() && !entry.is_dir() {
                return None;
            }
        }
        self.find_entry(&resolved)
    }

    /// Only the last component of `path` may be a symlink.
    fn find_entry(&self, path: &Path) -> Option<PathBuf> {
        if let Some(replacement) = self.replacements.iter().rfind(|entry| entry.target == path) {
            return Some(replacement.file.clone());
        }
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        let is_shared = self.shared_directories.iter().any(|shared| path.starts_with(shared));
        for layer in self.layers.iter().rev().filter(|_| !is_shared) {
            if exists(&layer.get_path(path)) {
                return Some(layer.get_path(path));
            }
            if layer.list_removed().ok()?.iter().any(|removed| path.starts_with(removed)) {
                return None;
            }
        }
        exists(path).then(|| path.to_owned())
    }
}
