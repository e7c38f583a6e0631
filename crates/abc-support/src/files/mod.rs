//! Reads users' files with size and version checks, and writes outputs without data loss.

mod output;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::de::DeTable;

pub use output::{
    check_writable, create_parent_directory, is_special_file, write_atomically,
    write_atomically_with,
};

/// Far larger than any real plan, model or manifest.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Fails for a file of more than 64 MiB. The caller adds the path to the error.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "the file's size is over the limit of {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?).context("the file is not UTF-8 text; convert it to UTF-8")
}

pub fn check_version(version: u32, max_version: u32) -> Result<()> {
    ensure!(
        version <= max_version,
        "the file's format version {version} is newer than this abc supports ({max_version}); upgrade abc"
    );
    ensure!(version > 0, "invalid format version 0; versions start at 1");
    Ok(())
}

/// Checks the `version` key first, so that a newer file is not reported as malformed.
pub fn read_toml<T: DeserializeOwned>(path: &Path, max_version: u32) -> Result<T> {
    let text = read_text(path)?;
    let table = DeTable::parse(&text)?;
    let add_source_text = |mut error: toml::de::Error| {
        error.set_input(Some(&text));
        error
    };
    let version = table.get_ref().get("version").with_context(|| {
        format!("missing key `version`; add `version = {max_version}` as the first line")
    })?;
    let version = u32::deserialize(version.clone().into_deserializer()).map_err(add_source_text)?;
    check_version(version, max_version)?;
    Ok(T::deserialize(table.into_deserializer()).map_err(add_source_text)?)
}

/// Like [`check_replaceable_if`], for files that abc generates with a fixed `prefix`.
pub fn check_replaceable(path: &Path, prefix: &str) -> Result<()> {
    check_replaceable_if(path, |bytes| bytes.starts_with(prefix.as_bytes()))
}

/// Fails if writing `path` would overwrite contents that `is_generated` does not recognize as abc's
/// output. A missing, empty or special file passes.
pub fn check_replaceable_if(path: &Path, is_generated: impl FnOnce(&[u8]) -> bool) -> Result<()> {
    ensure!(
        !path.exists()
            || is_special_file(path)
            || read_bytes(path).is_ok_and(|bytes| bytes.is_empty() || is_generated(&bytes)),
        "abc did not write {}, and will not overwrite it; move it, or pass a different --out",
        path.display()
    );
    check_writable(path)
}

/// Fails if an output is also an input or another output, through any symlink or hard link.
pub fn check_distinct_files<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    #[derive(PartialEq, Eq, Hash)]
    enum FileId {
        Existing { device: u64, inode: u64 },
        Missing(PathBuf),
    }
    let get_file_id = |path: &PathBuf| match fs::metadata(path) {
        Ok(metadata) => FileId::Existing { device: metadata.dev(), inode: metadata.ino() },
        Err(_) => FileId::Missing(resolve_path(path)),
    };
    let mut file_ids: HashSet<_> = inputs.into_iter().map(get_file_id).collect();
    for output in outputs.into_iter().filter(|output| !is_special_file(output)) {
        ensure!(
            file_ids.insert(get_file_id(output)),
            "{} is in use as an input or another output, and would be overwritten; choose a different path",
            output.display()
        );
    }
    Ok(())
}

/// Takes an exclusive lock for updating `path`, until the result is dropped. The lock is held on
/// `path.lock`, whose contents are never changed.
pub fn lock_for_update(path: &Path) -> Result<File> {
    let acquire_lock = || -> Result<File> {
        if is_special_file(path) {
            return Ok(tempfile::tempfile()?);
        }
        let lock_path = resolve_path(path).with_added_extension("lock");
        create_parent_directory(&lock_path)?;
        let lock = File::options().read(true).append(true).create(true).open(lock_path)?;
        lock.try_lock()
            .context("the file is locked by another abc process; wait for it to exit")?;
        Ok(lock)
    };
    acquire_lock().with_context(|| format!("cannot update {}", path.display()))
}

/// Like `canonicalize`, but the file need not exist.
pub fn resolve_path(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(output::follow_symlinks(path)).unwrap_or_default();
    let resolve_prefix =
        |prefix: &Path| Some(prefix.canonicalize().ok()?.join(absolute.strip_prefix(prefix).ok()?));
    crate::paths::normalize(&absolute.ancestors().find_map(resolve_prefix).unwrap_or_default())
}

pub fn get_default_cache_directory() -> Result<PathBuf> {
    let directory = std::env::var_os("XDG_CACHE_HOME")
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(directory
        .context("cannot find the home directory for the default cache; pass --cache DIR")?
        .join("abc"))
}
