//! Makes files of another owner or group writable in a view.
//!
//! An unprivileged user namespace maps one user and one group. overlayfs cannot copy up a file or
//! directory with any other owner or group, and fails the write with `EOVERFLOW`. A copy in a layer
//! above the host's directory belongs to this user, so it can be copied up.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::storage::{self, copy_entry, create_directory, get_effective_ids, rebase_path};

const MAX_FILE_SIZE: u64 = 256 << 20;
const MAX_TOTAL_SIZE: u64 = 1 << 30;

/// Limits the number of bytes that are copied into base layers.
#[derive(Default)]
pub struct CopyQuota {
    copied_size: u64,
}

impl CopyQuota {
    /// Returns whether the entry was within the limits, and could be read.
    pub fn try_copy(&mut self, source: &Path, metadata: &Metadata, destination: &Path) -> bool {
        let fits =
            metadata.len() <= MAX_FILE_SIZE && self.copied_size + metadata.len() <= MAX_TOTAL_SIZE;
        let is_copied = fits && copy_entry(source, destination).is_ok();
        self.copied_size += if is_copied { metadata.len() } else { 0 };
        is_copied
    }
}

/// Fills `base`, the lowest of abc's layers in the overlay at `target`. An entry that it misses or
/// cannot copy stays readable.
pub struct UnmappedCopier<'a> {
    pub target: &'a Path,
    pub base: &'a Path,
    pub quota: &'a mut CopyQuota,
}

impl UnmappedCopier<'_> {
    /// Creates the directory and its parents in the layer, empty.
    pub fn copy_directory(&self, directory: &Path) {
        let chain: Vec<_> = directory.ancestors().take_while(|path| *path != self.target).collect();
        for path in chain.into_iter().rev() {
            let copy = rebase_path(path, self.target, self.base);
            let _ = path.metadata().and_then(|metadata| create_directory(&copy, &metadata));
        }
    }

    /// Copies every writable, unmapped entry under `directory`.
    pub fn copy_tree(&mut self, directory: &Path) {
        self.copy_entries(directory, true, 200_000);
    }

    /// A cheap search from the overlay's root, for directories such as the parents of
    /// `/scratch/project/user`.
    pub fn copy_top_directories(&mut self) {
        self.copy_entries(self.target, false, 5_000);
    }

    /// Searches breadth first, and stops after `max_entry_count` entries. Unless `is_exhaustive`, it
    /// enters only unmapped directories, and copies only files under 1 MiB.
    fn copy_entries(&mut self, root: &Path, is_exhaustive: bool, mut max_entry_count: usize) {
        let mut queue = std::collections::VecDeque::from([root.to_owned()]);
        while let Some(directory) = queue.pop_front().filter(|_| max_entry_count > 0) {
            let is_parent_unmapped = directory.metadata().is_ok_and(|parent| is_unmapped(&parent));
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            for entry in entries.take(max_entry_count) {
                max_entry_count -= 1;
                let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
                let is_writable = || access(&path, AccessFlags::W_OK).is_ok();
                let is_storage =
                    entry.file_name().as_encoded_bytes().starts_with(storage::PREFIX.as_bytes());
                if metadata.is_dir() && !is_storage {
                    if (is_parent_unmapped || is_unmapped(&metadata)) && is_writable() {
                        self.copy_directory(&path);
                    }
                    queue.extend((is_exhaustive || is_unmapped(&metadata)).then_some(path));
                } else if metadata.is_file()
                    && (is_exhaustive || metadata.len() < 1 << 20)
                    && (is_parent_unmapped || is_unmapped(&metadata))
                    && is_writable()
                {
                    self.copy_directory(&directory);
                    let copy = rebase_path(&path, self.target, self.base);
                    if is_unmapped(&metadata) && !copy.exists() {
                        self.quota.try_copy(&path, &metadata, &copy);
                    }
                }
            }
        }
    }
}

fn is_unmapped(metadata: &Metadata) -> bool {
    (metadata.uid(), metadata.gid()) != get_effective_ids()
}
