//! Finds the application's code in the address space.

use std::ffi::{OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, slice};

use crate::layout;

/// In a sandbox, `/.abc` holds this library and the supervisor.
const SYSTEM_DIRECTORIES: [&str; 6] =
    ["/.abc", "/usr/lib", "/usr/lib64", "/usr/bin", "/lib", "/lib64"];

/// An executable segment of a loaded program or shared library.
pub struct CodeSegment {
    pub path: PathBuf,
    /// The difference between addresses in memory and addresses in the ELF file.
    load_bias: usize,
    addresses: Range<usize>,
}

/// The segments of the objects that are outside the system's directories.
pub fn list_application_segments() -> io::Result<Vec<CodeSegment>> {
    let maps = fs::read("/proc/self/maps")?;
    let segments = list_executable_ranges().into_iter().filter_map(|(load_bias, addresses)| {
        Some(CodeSegment { path: find_mapped_file(&maps, addresses.start)?, load_bias, addresses })
    });
    let is_application_file = |path: &Path| {
        path.exists() && !SYSTEM_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
    };
    Ok(segments.filter(|segment| is_application_file(&segment.path)).collect())
}

/// The sample for `address`, or `None` if it is outside `segments`. It is async-signal-safe.
pub fn encode_sample(segments: &[CodeSegment], address: usize) -> Option<u64> {
    let index = segments.iter().position(|segment| segment.addresses.contains(&address))?;
    Some((index as u64) << layout::OBJECT_SHIFT | (address - segments[index].load_bias) as u64)
}

/// The load bias and the addresses of each executable segment.
type ExecutableRanges = Vec<(usize, Range<usize>)>;

fn list_executable_ranges() -> ExecutableRanges {
    unsafe extern "C" fn visit_object(
        info: *mut libc::dl_phdr_info,
        _info_size: usize,
        ranges: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `ranges` is the vector below.
        let (load_bias, headers, ranges) = unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            ((*info).dlpi_addr as usize, headers, &mut *ranges.cast::<ExecutableRanges>())
        };
        for header in headers {
            if header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0 {
                let start = load_bias + header.p_vaddr as usize;
                ranges.push((load_bias, start..start + header.p_memsz as usize));
            }
        }
        0
    }

    let mut ranges = ExecutableRanges::new();
    // SAFETY: `visit_object` casts its last argument back to this vector's type.
    unsafe { libc::dl_iterate_phdr(Some(visit_object), (&raw mut ranges).cast()) };
    ranges
}

/// Looks `address` up in `maps`, the contents of `/proc/self/maps`. Unlike the dynamic loader's name
/// for an object, the result is a canonical path.
fn find_mapped_file(maps: &[u8], address: usize) -> Option<PathBuf> {
    let parse_address = |digits| usize::from_str_radix(digits, 16).ok();
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let range_field = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?;
        let (start, end) = range_field.split_once('-')?;
        let addresses = parse_address(start)?..parse_address(end)?;
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        addresses.contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_in_the_application_are_encoded() {
        let segments = list_application_segments().unwrap();
        let sample = encode_sample(&segments, encode_sample as *const () as usize).unwrap();
        let segment = &segments[(sample >> layout::OBJECT_SHIFT) as usize];
        assert_eq!(segment.path, std::env::current_exe().unwrap());
        assert_eq!(encode_sample(&segments, libc::getpid as *const () as usize), None);
    }

    #[test]
    fn a_mapped_path_may_contain_spaces() {
        let maps = b"1000-2000 r-xp 0 08:01 7 /my programs/a\n2000-3000 rw-p 0 00:00 0 [heap]\n";
        assert_eq!(find_mapped_file(maps, 0x1fff), Some("/my programs/a".into()));
        assert_eq!(find_mapped_file(maps, 0x2000), None);
    }
}
