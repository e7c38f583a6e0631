//! Recognises and reads a link's input files.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind};

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde")
}

pub fn is_relocatable(bytes: &[u8]) -> bool {
    object::File::parse(bytes).is_ok_and(|file| file.kind() == ObjectKind::Relocatable)
}

/// Whether `bytes` is a fat LTO object.
pub fn has_embedded_bitcode(bytes: &[u8]) -> bool {
    object::File::parse(bytes).is_ok_and(|file| file.section_by_name(".llvm.lto").is_some())
}

/// Reads only the ELF header, since shared libraries can be large.
pub fn is_shared_library(path: &Path) -> Result<bool> {
    const TYPE_OFFSET: usize = 16;
    const ET_DYN: [u8; 2] = [3, 0];
    let mut header = Vec::new();
    File::open(path)?.take(TYPE_OFFSET as u64 + 2).read_to_end(&mut header)?;
    Ok(header.starts_with(&object::elf::ELFMAG) && header.get(TYPE_OFFSET..) == Some(&ET_DYN))
}

/// The contents of each member of `archive`, which was parsed from the `bytes` of the file at `path`.
/// The members of a thin archive are separate files, relative to its directory.
pub fn read_members<'a>(
    path: &Path,
    archive: &ArchiveFile<'a>,
    bytes: &'a [u8],
) -> impl Iterator<Item = Result<Cow<'a, [u8]>>> {
    archive.members().map(move |member| {
        let member = member?;
        Ok(if member.is_thin() {
            fs::read(path.with_file_name("").join(OsStr::from_bytes(member.name())))?.into()
        } else {
            member.data(bytes)?.into()
        })
    })
}
