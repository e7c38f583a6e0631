//! Forces a build system to rebuild its outputs.
//!
//! abc can record only the commands that a build actually runs. So the build runs on top of a layer
//! with copies of the objects and programs that have an old mtime. The user's files are unchanged.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use abc_support::files;
use anyhow::Result;
use walkdir::WalkDir;

use crate::sandbox::{Layer, View};

/// The copies' mtime, from the epoch. Some tools treat an mtime of 0 as a missing file.
const STALE_MTIME_OFFSET: Duration = Duration::from_secs(86_400);
/// The search of a directory tree stops after this many entries.
const MAX_SCANNED_ENTRY_COUNT: usize = 500_000;
const OBJECT_EXTENSIONS: [&str; 4] = ["o", "lo", "obj", "os"];

/// The host's files that the build must regenerate.
pub struct StaleFiles {
    paths: BTreeSet<PathBuf>,
    /// Contains abc's own objects, and is not searched.
    scratch_directory: PathBuf,
}

impl StaleFiles {
    /// The objects under the working directory, and the programs in the workloads' shell commands.
    pub fn find<'a>(
        workloads: impl IntoIterator<Item = &'a str>,
        scratch_directory: &Path,
        view: &View,
    ) -> Result<StaleFiles> {
        let mut stale =
            StaleFiles { paths: BTreeSet::new(), scratch_directory: scratch_directory.into() };
        stale.add_tree(&std::env::current_dir()?, is_object, view);
        for argument in workloads.into_iter().flat_map(str::split_whitespace) {
            stale
                .add_file_and_adjacent_objects(Path::new(argument.trim_matches(['\'', '"'])), view);
        }
        Ok(stale)
    }

    /// Adds a program or library, and the objects in and under its directory, unless `view` has
    /// replaced them. Returns whether it added any file.
    pub fn add_file_and_adjacent_objects(&mut self, file: &Path, view: &View) -> bool {
        let file = files::resolve_path(file);
        view.resolve_path(&file).is_some_and(|contents| is_build_artifact(&contents))
            && !is_system_file(&file)
            && self.add_file(&file, view) | self.add_tree(&file.with_file_name(""), is_object, view)
    }

    /// Adds every program and library under the working directory.
    pub fn add_executables(&mut self, view: &View) -> Result<()> {
        let is_executable =
            |path: &Path| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        self.add_tree(&std::env::current_dir()?, is_executable, view);
        Ok(())
    }

    /// A layer in `directory` with a copy of each file, with an old mtime.
    pub fn create_layer(&self, directory: &Path) -> Result<Layer> {
        let layer = Layer::create(directory)?;
        for path in &self.paths {
            layer.add_copy(path, SystemTime::UNIX_EPOCH + STALE_MTIME_OFFSET)?;
        }
        Ok(layer)
    }

    fn add_tree(&mut self, root: &Path, is_selected: impl Fn(&Path) -> bool, view: &View) -> bool {
        // A general-purpose directory may contain other projects, so its subdirectories are skipped.
        let is_shared = root.parent().is_none()
            || root == std::env::temp_dir()
            || Some(root) == std::env::home_dir().as_deref();
        // The tuner has a separate mechanism for rebuilding Cargo projects.
        let is_cargo_target = |path: &Path| path.join(".rustc_info.json").exists();
        let scratch_directory = self.scratch_directory.clone();
        let walk = WalkDir::new(root).max_depth(if is_shared { 1 } else { usize::MAX }).into_iter();
        let entries = walk.filter_entry(|entry| {
            entry.file_name() != ".git"
                && entry.path() != scratch_directory
                && !(entry.file_type().is_dir() && is_cargo_target(entry.path()))
        });
        let selected = entries.take(MAX_SCANNED_ENTRY_COUNT).flatten().filter(|entry| {
            entry.file_type().is_file()
                && is_selected(entry.path())
                && is_build_artifact(entry.path())
        });
        selected
            .fold(false, |has_added_file, entry| self.add_file(entry.path(), view) | has_added_file)
    }

    fn add_file(&mut self, path: &Path, view: &View) -> bool {
        view.resolve_path(path).is_some_and(|contents| contents == path)
            && self.paths.insert(path.into())
    }
}

fn is_object(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        OBJECT_EXTENSIONS.iter().any(|object_extension| extension == *object_extension)
    })
}

/// Checks the contents, because the extension is ambiguous: a `.obj` file may be a 3-D model.
fn is_build_artifact(path: &Path) -> bool {
    let mut header = Vec::new();
    let is_read = path.is_file()
        && File::open(path).and_then(|file| file.take(256).read_to_end(&mut header)).is_ok();
    let has_magic = [b"\x7fELF", b"BC\xc0\xde", b"!<ar", b"!<th"]
        .iter()
        .any(|magic| header.starts_with(*magic));
    is_read && (has_magic || String::from_utf8_lossy(&header).contains("a libtool object file"))
}

fn is_system_file(path: &Path) -> bool {
    ["/usr", "/bin", "/lib"].iter().any(|directory| path.starts_with(directory))
        && !path.starts_with("/usr/src")
        && !path.starts_with("/usr/local/src")
}
