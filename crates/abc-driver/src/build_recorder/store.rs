//! The store's layout: `DIGEST.o` for each recorded input file, and `TIME-PID.step` for each command.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::step::BuildStep;
use crate::digest::compute_digest;

pub fn get_stored_path(store: &Path, digest: &str) -> PathBuf {
    store.join(format!("{digest}.o"))
}

/// Adds a file atomically, since parallel links share inputs. Returns its digest.
pub fn store_file(store: &Path, bytes: &[u8]) -> Result<String> {
    let digest = compute_digest(bytes);
    let path = get_stored_path(store, &digest);
    if !path.exists() {
        let temporary_path = path.with_extension(std::process::id().to_string());
        fs::write(&temporary_path, bytes)?;
        fs::rename(temporary_path, path)?;
    }
    Ok(digest)
}

pub fn write_step(store: &Path, step: &BuildStep) -> Result<()> {
    let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_nanos();
    let path = store.join(format!("{time}-{}.step", std::process::id()));
    Ok(fs::write(path, serde_json::to_vec(step)?)?)
}

/// The recorded steps, oldest first.
pub fn read_steps(store: &Path) -> Result<Vec<BuildStep>> {
    let mut paths =
        fs::read_dir(store)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "step"));
    paths.sort();
    paths.iter().map(|path| Ok(serde_json::from_slice(&fs::read(path)?)?)).collect()
}
