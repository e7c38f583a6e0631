//! Reads the host's mount table, and chooses the directories that get an overlay.
//!
//! In a user namespace, a directory with a mount point under it cannot be the lower directory of an
//! overlay. Such a directory is split: each subdirectory gets a mount of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

/// Each view mounts these separately, without an overlay.
pub const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Containers put many mounts in these, and splitting them would cost every run hundreds of mounts.
pub const SYSTEM_DIRECTORIES: [&str; 6] = ["/boot", "/etc", "/run", "/snap", "/usr", "/var/lib"];
const UPPER_FILE_SYSTEMS: [&str; 9] =
    ["bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "tmpfs", "xfs", "zfs"];

#[derive(Default)]
pub struct HostMount {
    pub path: PathBuf,
    file_system: String,
    is_read_only: bool,
}

impl HostMount {
    pub fn supports_upper(&self) -> bool {
        UPPER_FILE_SYSTEMS.contains(&&*self.file_system)
    }

    fn is_automounter(&self) -> bool {
        self.file_system == "autofs"
    }
}

/// In mount order. The first entry is a fallback for `/`, which in a chroot is not a mount point.
pub struct MountTable(Vec<HostMount>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MountKind {
    ReadOnly,
    /// An overlay on the host's directory.
    Overlay,
    /// An overlay on copies of the directory's files, with a mount for each subdirectory.
    Split,
}

impl MountTable {
    pub fn read() -> Result<MountTable> {
        let text = fs::read("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?;
        let parse_line = |line: &[u8]| {
            let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
            let separator = fields.iter().position(|field| *field == b"-")?;
            Some(HostMount {
                path: unescape_path(fields.get(4)?),
                file_system: String::from_utf8_lossy(fields.get(separator + 1)?).into(),
                is_read_only: fields.get(5)?.starts_with(b"ro"),
            })
        };
        let mounts = text.split(|&byte| byte == b'\n').filter_map(parse_line);
        let root = HostMount { path: "/".into(), ..HostMount::default() };
        Ok(MountTable([root].into_iter().chain(mounts).collect()))
    }

    /// The mount that holds the canonical `path`.
    pub fn find_mount(&self, path: &Path) -> &HostMount {
        let enclosing_mounts = self.0.iter().filter(|mount| path.starts_with(&mount.path));
        enclosing_mounts.max_by_key(|mount| mount.path.as_os_str().len()).unwrap_or(&self.0[0])
    }

    pub fn list_submounts(&self, directory: &Path) -> impl Iterator<Item = &HostMount> {
        self.0
            .iter()
            .filter(move |mount| mount.path.starts_with(directory) && mount.path != directory)
    }

    /// The mounts of a view, parents first. `user_directories` get an overlay wherever they are.
    pub fn plan_mounts(&self, user_directories: &[PathBuf]) -> Vec<(PathBuf, MountKind)> {
        let mut planner = Planner { table: self, user_directories, mounts: Vec::new() };
        planner.plan_directory(Path::new("/"), false);
        if Path::new("/dev/shm").is_dir() && !Path::new("/dev/shm").is_symlink() {
            planner.plan_directory(Path::new("/dev/shm"), false);
        }
        planner.mounts
    }
}

struct Planner<'a> {
    table: &'a MountTable,
    user_directories: &'a [PathBuf],
    mounts: Vec<(PathBuf, MountKind)>,
}

impl Planner<'_> {
    /// `is_visible` means that a read-only mount of a parent already shows the directory.
    fn plan_directory(&mut self, directory: &Path, is_visible: bool) {
        let (table, is_root) = (self.table, directory.parent().is_none());
        let mount = table.find_mount(directory);
        let is_allowed = |flags| access(directory, flags | AccessFlags::X_OK).is_ok();
        let is_writable_mount = !mount.is_read_only && !mount.is_automounter();
        let is_leaf = !is_root && table.list_submounts(directory).next().is_none();
        if is_writable_mount && is_leaf && is_allowed(AccessFlags::R_OK) {
            return self.mounts.push((directory.into(), MountKind::Overlay));
        }
        let is_system = SYSTEM_DIRECTORIES.iter().any(|system| directory.starts_with(system))
            && !self.user_directories.iter().any(|user_directory| {
                user_directory.parent().is_some() && directory.starts_with(user_directory)
            });
        let is_listed = is_root || (is_writable_mount && !is_system);
        // What an automounter mounts later would appear, writable, under a read-only bind mount.
        let is_split = is_root
            || mount.is_automounter()
            || (is_listed && is_allowed(AccessFlags::R_OK | AccessFlags::W_OK));
        if is_split {
            self.mounts.push((directory.into(), MountKind::Split));
        } else if !is_visible {
            self.mounts.push((directory.into(), MountKind::ReadOnly));
        }

        let submounts = table.list_submounts(directory);
        let submounts = submounts.filter(|mount| !is_system || mount.is_automounter());
        let destinations = submounts.map(|mount| &mount.path).chain(self.user_directories);
        let mut children: BTreeSet<PathBuf> = destinations
            .filter_map(|path| {
                Some(directory.join(path.strip_prefix(directory).ok()?.iter().next()?))
            })
            .collect();
        if is_listed {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            children.extend(entries.map(|entry| entry.path()));
        }
        for child in children {
            let is_kernel = KERNEL_DIRECTORIES.iter().any(|kernel| child == Path::new(kernel));
            if !is_kernel && child.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                self.plan_directory(&child, !is_split);
            }
        }
    }
}

/// mountinfo writes a space, a tab, a newline or a backslash as three octal digits.
fn unescape_path(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |value, digit| value << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
