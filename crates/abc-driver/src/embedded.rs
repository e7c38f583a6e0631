//! The shared libraries that `build.rs` builds and embeds in the executable.

use anyhow::Result;

use crate::memory_file::MemoryFile;

/// `abc-plugin`, the LLVM pass plugin.
pub static PLUGIN: &[u8] = include_bytes!(env!("ABC_PLUGIN"));
/// `abc-lto-hook`, which is preloaded into the linker of an LTO link.
pub static LTO_HOOK: &[u8] = include_bytes!(env!("ABC_LTO_HOOK"));
/// `abc-rustc-hook`, which is preloaded into rustc.
pub static RUSTC_HOOK: &[u8] = include_bytes!(env!("ABC_RUSTC_HOOK"));

/// An immutable in-memory file from which a child process can load `library`.
pub fn create_library_file(library: &[u8]) -> Result<MemoryFile> {
    MemoryFile::from_reader(library)?.seal()
}
