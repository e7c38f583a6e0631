//! The standard output and the file changes of one run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct RunOutputs {
    pub stdout: Vec<u8>,
    /// Maps each path that the run changed to the path of its new contents in the sandbox's output
    /// layer, or to `None` if the run deleted it.
    pub changed_files: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl RunOutputs {
    pub fn is_empty(&self) -> bool {
        self.stdout.is_empty() && self.changed_files.is_empty()
    }

    /// Returns the file that holds the contents of `path` at the end of the run, or `None` if
    /// `path` was not a regular file at that time.
    pub fn locate_file<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        let is_deleted =
            path.ancestors().any(|ancestor| self.changed_files.get(ancestor) == Some(&None));
        let unchanged_path = (!is_deleted).then_some(path);
        let location = self.changed_files.get(path).map_or(unchanged_path, Option::as_deref);
        location.filter(|location| location.is_file())
    }

    /// Finds a file such as `fort.10` that this run wrote and `other` did not. flang's runtime
    /// creates such a file on a write to a unit that is not open.
    pub fn find_default_unit_missing_in(&self, other: &RunOutputs) -> Option<&Path> {
        self.changed_files
            .keys()
            .filter(|path| !other.changed_files.contains_key(*path))
            .filter_map(|path| path.file_name())
            .map(Path::new)
            .find(|name| name.with_extension("") == *"fort")
    }
}
