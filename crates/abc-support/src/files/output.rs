//! Writes an output without damaging what is already at its path.
//!
//! The contents are completed in a temporary file first. That file is renamed over the output where
//! a rename changes nothing but the contents, and copied into the output otherwise.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access, getxattr, listxattr};
use tempfile::NamedTempFile;

/// Linux's limit on the symlinks in one path resolution.
const MAX_SYMLINK_COUNT: usize = 40;
/// Linux's limit on one extended attribute's value, and on the list of their names.
const MAX_XATTR_BYTES: usize = 64 << 10;

/// Writes `bytes` to `path`. See [`write_atomically_with`].
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically_with(path, |file| Ok(file.write_all(bytes)?))
}

/// Calls `write_contents` on a temporary file, and then updates `path` unless that call failed.
///
/// Symlinks are followed, and a device or FIFO is written to. An existing file keeps its mode, owner,
/// extended attributes and hard links. The update is atomic if a rename preserves all of those.
pub fn write_atomically_with(
    path: &Path,
    write_contents: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    check_writable(path)?;
    let write = || -> Result<()> {
        let target = follow_symlinks(path);
        if is_special_file(&target) {
            write_special_file(&target, write_contents)
        } else if target.exists() {
            update_file(&target, write_contents)
        } else {
            create_file(&target, write_contents)
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Creates the directory that contains `path`, with its parents, and returns its absolute path.
pub fn create_parent_directory(path: &Path) -> io::Result<PathBuf> {
    let directory = std::path::absolute(path)?.with_file_name("");
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Fails if `path` is a directory or is write-protected. A missing file passes.
pub fn check_writable(path: &Path) -> Result<()> {
    let check = || -> Result<()> {
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            metadata => metadata?,
        };
        ensure!(!metadata.is_dir(), "the path is a directory; expected a file");
        if !is_special_file(path) {
            // access() ignores the mode for root.
            ensure!(
                !metadata.permissions().readonly(),
                "the file is read-only (mode {:o}); make it writable, or choose a different path",
                metadata.mode() & 0o7777
            );
            access(path, Access::WRITE_OK)?;
        }
        Ok(())
    };
    check().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `path` leads to a device, a FIFO, a socket or an open descriptor such as `/dev/stdout`.
/// Such an output cannot be read back, and no auxiliary file, such as a journal, belongs next to it.
pub fn is_special_file(path: &Path) -> bool {
    parse_descriptor_path(&follow_symlinks(path)).is_some()
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Follows the symlinks of the last component, also to a target that does not exist.
pub(super) fn follow_symlinks(path: &Path) -> PathBuf {
    let mut current = path.to_owned();
    for _ in 0..MAX_SYMLINK_COUNT {
        match current.read_link() {
            Ok(target) if parse_descriptor_path(&current).is_none() => {
                current = current.with_file_name("").join(target);
            }
            _ => break,
        }
    }
    current
}

/// The descriptor that `path` names, if it is an open one in `/proc/self/fd`.
fn parse_descriptor_path(path: &Path) -> Option<RawFd> {
    let descriptor = path.file_name()?.to_str()?.parse().ok()?;
    let directory = path.parent()?.canonicalize().ok()?;
    (directory == fs::canonicalize("/proc/self/fd").ok()? && path.is_symlink())
        .then_some(descriptor)
}

fn write_special_file(
    path: &Path,
    write_contents: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let mut contents = tempfile::tempfile()?;
    write_contents(&mut contents)?;
    contents.rewind()?;
    // Reopening a descriptor would lose its offset and O_APPEND, and fails for a socket.
    let mut output = match parse_descriptor_path(path) {
        Some(descriptor) => {
            // SAFETY: /proc/self/fd lists the descriptor as open, and it is only duplicated.
            unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into()
        }
        None => File::options().write(true).open(path)?,
    };
    io::copy(&mut contents, &mut output)?;
    Ok(())
}

fn create_file(path: &Path, write_contents: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mode = Permissions::from_mode(0o666);
    let mut contents =
        tempfile::Builder::new().permissions(mode).tempfile_in(create_parent_directory(path)?)?;
    write_contents(contents.as_file_mut())?;
    contents.as_file().sync_data()?;
    contents.persist(path)?;
    Ok(())
}

fn update_file(path: &Path, write_contents: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    // A writable file can be in a directory that is not writable.
    let mut contents =
        NamedTempFile::new_in(create_parent_directory(path)?).or_else(|_| NamedTempFile::new())?;
    write_contents(contents.as_file_mut())?;
    contents.as_file().sync_data()?;
    if copy_metadata(path, &contents).unwrap_or(false) {
        match contents.persist(path) {
            Ok(_) => return Ok(()),
            // The rename fails for a file that is bind-mounted into a container.
            Err(error) => contents = error.file,
        }
    }
    let mut output = File::options().write(true).open(path)?;
    contents.rewind()?;
    let byte_count = io::copy(contents.as_file_mut(), &mut output)?;
    output.set_len(byte_count)?;
    Ok(output.sync_data()?)
}

/// Gives `replacement` the owner and mode of `path`. Returns whether a rename then loses nothing.
fn copy_metadata(path: &Path, replacement: &NamedTempFile) -> io::Result<bool> {
    let metadata = fs::metadata(path)?;
    fchown(replacement, Some(metadata.uid()), Some(metadata.gid()))?;
    replacement.as_file().set_permissions(metadata.permissions())?;
    Ok(metadata.nlink() == 1 && read_xattrs(path) == read_xattrs(replacement.path()))
}

/// The extended attributes, which include the ACL. Empty where the file system has none.
fn read_xattrs(path: &Path) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut names = vec![0; MAX_XATTR_BYTES];
    let length = listxattr(path, &mut names[..]).unwrap_or(0);
    let read_xattr = |name: &[u8]| {
        let mut value = vec![0; MAX_XATTR_BYTES];
        let length = getxattr(path, name, &mut value[..]).unwrap_or(0);
        (name.to_vec(), value[..length].to_vec())
    };
    names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(read_xattr)
        .collect()
}
