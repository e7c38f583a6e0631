//! This process's directories for overlayfs layers, and file operations on them.
//!
//! overlayfs refuses an upper directory on NFS or on another overlay, and a lower directory inside
//! another lower directory. So each local temporary directory gets a storage directory.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::sys::stat::Mode;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::unistd::mkfifo;

use super::mounts::MountTable;

pub const PREFIX: &str = "abc-sandbox-";

/// Each directory is locked while this process lives.
static DIRECTORIES: OnceLock<Vec<(PathBuf, File)>> = OnceLock::new();

/// The storage directories, in order of preference. They are deleted at exit, or, if this process
/// is killed, by the next run.
pub fn get_directories(table: &MountTable) -> Vec<&'static Path> {
    extern "C" fn remove_directories() {
        DIRECTORIES.get().into_iter().flatten().for_each(|(path, _)| remove_tree(path));
    }

    let directories = DIRECTORIES.get_or_init(|| {
        let parents = [std::env::temp_dir(), "/var/tmp".into(), "/tmp".into(), "/dev/shm".into()];
        // SAFETY: the handler takes no arguments and does not unwind.
        unsafe { libc::atexit(remove_directories) };
        let parents = parents.iter().filter_map(|parent| parent.canonicalize().ok());
        parents
            .filter(|parent| table.find_mount(parent).supports_upper())
            .inspect(|parent| remove_abandoned(parent))
            .filter_map(|parent| create_locked(&parent).ok())
            .collect()
    });
    directories.iter().map(|(path, _)| &**path).collect()
}

pub fn is_large_tmpfs(directory: &Path) -> bool {
    const MIN_FREE_SIZE: u64 = 1 << 30;
    statfs(directory).is_ok_and(|status| {
        status.filesystem_type() == TMPFS_MAGIC
            && status.blocks_available() * status.block_size() as u64 >= MIN_FREE_SIZE
    })
}

fn create_locked(parent: &Path) -> io::Result<(PathBuf, File)> {
    let unlocked = tempfile::tempdir_in(parent)?.keep();
    // A setgid parent would give every layer a group that a user namespace does not map.
    chown(&unlocked, None, Some(get_effective_ids().1))?;
    fs::set_permissions(&unlocked, Permissions::from_mode(0o700))?;
    let lock = File::open(&unlocked)?;
    lock.lock()?;
    let path = parent.join(format!("{PREFIX}{}", lock.metadata()?.ino()));
    fs::rename(unlocked, &path)?;
    Ok((path, lock))
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // The name includes the inode number, so a user's directory cannot match by accident.
        let is_storage_directory = |metadata: Metadata| {
            metadata.is_dir()
                && metadata.uid() == get_effective_ids().0
                && entry.file_name() == *format!("{PREFIX}{}", metadata.ino())
        };
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(is_storage_directory)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            remove_tree(&entry.path());
        }
    }
}

/// Also removes directories without permissions, such as overlayfs's work directory. What it cannot
/// remove is left to the next run of abc.
pub fn remove_tree(directory: &Path) {
    if fs::remove_dir_all(directory).is_err() {
        let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| remove_tree(&entry.path()));
        let _ = fs::remove_dir_all(directory);
    }
}

/// The effective user and group.
pub fn get_effective_ids() -> (u32, u32) {
    // SAFETY: these calls have no arguments and cannot fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

/// The path under `to` that corresponds to `path` under `from`.
pub fn rebase_path(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

/// Gives the owner read access to a file, or full access to a directory.
pub fn grant_access(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let required = if metadata.is_dir() { 0o700 } else { 0o400 };
    if (metadata.is_dir() || metadata.is_file()) && metadata.mode() & required != required {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() | required))?;
    }
    Ok(())
}

/// Creates a directory with the mode of `original`, plus full permissions for the owner.
pub fn create_directory(path: &Path, original: &Metadata) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(original.mode() & 0o1777 | 0o700))
}

/// Copies a file with its mode and modification time, a symlink or a FIFO. It skips other kinds.
pub fn copy_entry(source: &Path, destination: &Path) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    if metadata.is_file() {
        fs::copy(source, destination)?;
        File::open(destination)?.set_modified(metadata.modified()?)?;
    } else if metadata.is_symlink() {
        symlink(fs::read_link(source)?, destination)?;
    } else if metadata.file_type().is_fifo() {
        mkfifo(destination, Mode::from_bits_truncate(metadata.mode()))?;
    }
    Ok(())
}
