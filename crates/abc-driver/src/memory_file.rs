//! Anonymous in-memory files (`memfd_create`), which child processes open through `/proc`.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// Above the descriptors that build tools leave open. The plugin's path is then the same in every
/// build, which matters because `-grecord-command-line` writes it into the object.
const MIN_DESCRIPTOR: i32 = 40;

/// A file that child processes inherit. The plugin is loaded from one, so there is no extracted copy
/// on disk that could be stale, raced on or modified by another user.
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn from_reader(mut contents: impl io::Read) -> Result<MemoryFile> {
        let descriptor = memfd_create("abc", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)
            .and_then(|memfd| fcntl(&memfd, FcntlArg::F_DUPFD(MIN_DESCRIPTOR)))
            .context("cannot create an in-memory file; `ulimit -n` must be 64 or more")?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        io::copy(&mut contents, &mut file)?;
        Ok(MemoryFile(file))
    }

    /// Makes the contents immutable.
    pub fn seal(self) -> Result<MemoryFile> {
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        fcntl(&self.0, FcntlArg::F_ADD_SEALS(seals))?;
        Ok(self)
    }

    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// A path that stays valid in a descendant that closes its inherited descriptors.
    pub fn owner_path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}
