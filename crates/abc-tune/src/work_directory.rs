//! The directory for the temporary files of one `abc tune` command.

use std::fs;
use std::path::{Path, PathBuf};

use abc_driver::build_recorder::compute_digest;
use abc_support::files;
use anyhow::{Context, Result};

/// A locked directory that is removed on drop. Its path depends only on the plan's path, so the
/// next run removes what a killed run left in it.
pub struct WorkDirectory {
    pub path: PathBuf,
    _lock: fs::File,
}

impl WorkDirectory {
    /// Fails if another process is tuning the plan at `plan_path`.
    pub fn acquire(cache_directory: &Path, plan_path: &Path) -> Result<WorkDirectory> {
        let name = compute_digest(files::resolve_path(plan_path).as_os_str().as_encoded_bytes());
        let lock = files::lock_for_update(&cache_directory.join("tune").join(&name)).with_context(
            || format!("cannot lock the work directory for --out {}", plan_path.display()),
        )?;
        let path = cache_directory.canonicalize()?.join("tune").join(name);
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        Ok(WorkDirectory { path, _lock: lock })
    }
}

impl Drop for WorkDirectory {
    fn drop(&mut self) {
        // If this fails, the next run removes the directory.
        let _ = fs::remove_dir_all(&self.path);
    }
}
