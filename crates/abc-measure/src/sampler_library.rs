//! The `abc-sampler` shared library, which is embedded in abc.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use anyhow::Result;
use nix::sys::memfd::{MFdFlags, memfd_create};

pub static BYTES: &[u8] = include_bytes!(env!("ABC_SAMPLER"));
/// The library's path inside a sandbox view.
pub const SANDBOX_PATH: &str = "/.abc/sampler.so";

/// The path from which a child process outside a sandbox can load the library. It is a memfd,
/// because the temporary directory may be mounted `noexec`.
pub fn get_host_path() -> Result<String> {
    static MEMFD: OnceLock<File> = OnceLock::new();

    let memfd = match MEMFD.get() {
        Some(memfd) => memfd,
        None => {
            let mut memfd = File::from(memfd_create("abc", MFdFlags::MFD_CLOEXEC)?);
            memfd.write_all(BYTES)?;
            MEMFD.get_or_init(|| memfd)
        }
    };
    Ok(format!("/proc/{}/fd/{}", std::process::id(), memfd.as_raw_fd()))
}
