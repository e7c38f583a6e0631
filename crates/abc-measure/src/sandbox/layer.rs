//! A set of changes to the file system, and its conversion to and from overlayfs directories.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use abc_support::paths;
use anyhow::{Context, Result};
use nix::sys::stat::{Mode, SFlag, mknod};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::storage::{copy_entry, create_directory, get_effective_ids, grant_access, rebase_path};

/// The changes that commands made to the file system.
///
/// Its directory holds the new files under their absolute paths, and a list of removed paths. This
/// needs no device nodes or extended attributes, so it may be on a network file system.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layer {
    #[serde(with = "paths")]
    directory: PathBuf,
    /// Distinguishes successive layers in one directory.
    creation_time: SystemTime,
}

impl Layer {
    /// An empty layer in `directory`, which the caller removes. Do not change a layer after a
    /// command has run on top of it.
    pub fn create(directory: impl AsRef<Path>) -> Result<Layer> {
        let directory = std::path::absolute(directory)?;
        let layer = Layer { directory, creation_time: SystemTime::now() };
        fs::create_dir_all(layer.get_path(Path::new("/")))?;
        File::create_new(layer.get_removed_list_path())?;
        Ok(layer)
    }

    /// Where the layer stores the file at the absolute `path`, if it has it.
    pub fn get_path(&self, path: &Path) -> PathBuf {
        rebase_path(path, Path::new("/"), &self.directory.join("files"))
    }

    /// Adds a copy of the host's file at the canonical `path`, with the mtime `modified`.
    pub fn add_copy(&self, path: &Path, modified: SystemTime) -> Result<()> {
        let copy = self.get_path(path);
        fs::create_dir_all(copy.with_file_name(""))?;
        fs::copy(path, &copy).with_context(|| format!("cannot copy {}", path.display()))?;
        Ok(File::open(copy)?.set_modified(modified)?)
    }

    /// The absolute paths of the regular files that were created or opened for writing, sorted.
    pub fn list_files(&self) -> Result<Vec<PathBuf>> {
        let root = self.get_path(Path::new("/"));
        let mut files = Vec::new();
        for entry in WalkDir::new(&root).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                files.push(rebase_path(entry.path(), &root, Path::new("/")));
            }
        }
        Ok(files)
    }

    /// The absolute paths that were removed. A directory may have been created again since.
    pub fn list_removed(&self) -> Result<Vec<PathBuf>> {
        let list = fs::read(self.get_removed_list_path())?;
        let entries = list.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
        Ok(entries.map(|entry| OsStr::from_bytes(entry).into()).collect())
    }

    /// Merges the earlier changes in `lower` into this layer, and deletes `lower`. Both layers
    /// must be on one file system.
    pub fn merge_lower(&self, lower: Layer) -> Result<()> {
        self.move_unshadowed(&lower, Path::new("/"), &self.list_removed()?)?;
        let mut removed = File::options().append(true).open(self.get_removed_list_path())?;
        removed.write_all(&fs::read(lower.get_removed_list_path())?)?;
        Ok(fs::remove_dir_all(lower.directory)?)
    }

    fn move_unshadowed(&self, lower: &Layer, directory: &Path, removed: &[PathBuf]) -> Result<()> {
        for entry in fs::read_dir(lower.get_path(directory))? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            match self.get_path(&path).symlink_metadata() {
                _ if removed.contains(&path) => {}
                Err(_) => fs::rename(entry.path(), self.get_path(&path))?,
                Ok(metadata) if metadata.is_dir() && entry.file_type()?.is_dir() => {
                    self.move_unshadowed(lower, &path, removed)?
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn exists(&self) -> bool {
        self.directory.exists()
    }

    fn get_removed_list_path(&self) -> PathBuf {
        self.directory.join("removed")
    }

    /// Moves in the contents of `upper`, the upper directory of an overlay that was at `target`.
    pub(super) fn import_upper(&self, upper: &Path, target: &Path) -> Result<()> {
        let mut removed = File::options().append(true).open(self.get_removed_list_path())?;
        for entry in fs::read_dir(upper)? {
            let source = entry?.path();
            let path = rebase_path(&source, upper, target);
            let (metadata, destination) = (source.symlink_metadata()?, self.get_path(&path));
            fs::create_dir_all(self.get_path(target))?;
            let is_whiteout = metadata.file_type().is_char_device() && metadata.rdev() == 0;
            grant_access(&source, &metadata)?;
            if is_whiteout || (metadata.is_dir() && is_opaque(&source)?) {
                removed.write_all(&[path.as_os_str().as_bytes(), &[0]].concat())?;
            }
            if metadata.is_dir() {
                create_directory(&destination, &metadata)?;
                self.import_upper(&source, &path)?;
            } else if !is_whiteout && fs::rename(&source, &destination).is_err() {
                copy_entry(&source, &destination)?;
            }
        }
        Ok(())
    }

    /// Writes the changes under `target` as overlayfs lower directories in `output_directory`, and
    /// returns them, the lowest first. It leaves out the paths for which `is_mount` is true.
    pub(super) fn export_lowers(
        &self,
        target: &Path,
        is_mount: impl Fn(&Path) -> bool,
        output_directory: &Path,
    ) -> Result<Vec<PathBuf>> {
        // A directory in `files` above a whiteout hides the host's, as an opaque one would.
        let [whiteouts, files] = ["whiteouts", "files"].map(|name| output_directory.join(name));
        for path in BTreeSet::from_iter(self.list_removed()?) {
            let whiteout = rebase_path(&path, target, &whiteouts);
            let is_inside = path.ancestors().skip(1).find(|path| is_mount(path)) == Some(target);
            // Nothing can be created under the whiteout of a removed parent.
            if is_inside && fs::create_dir_all(whiteout.with_file_name("")).is_ok() {
                mknod(&whiteout, SFlag::S_IFCHR, Mode::empty(), 0)?;
            }
        }
        let root = self.get_path(target);
        let entries = WalkDir::new(&root).min_depth(1).into_iter();
        let entries =
            entries.filter_entry(|entry| !is_mount(&rebase_path(entry.path(), &root, target)));
        for entry in entries.take_while(|_| root.is_dir()) {
            let entry = entry?;
            let (metadata, copy) =
                (entry.path().symlink_metadata()?, rebase_path(entry.path(), &root, &files));
            fs::create_dir_all(&files)?;
            if metadata.is_dir() {
                create_directory(&copy, &metadata)?;
            } else if metadata.gid() != get_effective_ids().1
                || fs::hard_link(entry.path(), &copy).is_err()
            {
                copy_entry(entry.path(), &copy)?;
            }
        }
        Ok([whiteouts, files].into_iter().filter(|lower| lower.exists()).collect())
    }
}

/// Whether the directory was removed and created again, so that it hides the lower layers' entries.
fn is_opaque(directory: &Path) -> Result<bool> {
    let (path, mut value) = (CString::new(directory.as_os_str().as_bytes())?, 0u8);
    let name = c"user.overlay.opaque";
    // SAFETY: both strings end in NUL, and `value` is a buffer of one byte.
    unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) };
    Ok(value == b'y')
}
