//! Converts the raw profiles of LLVM 23's runtime (version 11) for `llvm-profdata` 22 (version 10).
//!
//! rustup installs its own `llvm-profdata` only on request, and every LLVM reads the indexed profiles
//! of older ones. Version 11 adds uniformity counters for GPUs: three header fields, and a pointer in
//! each function record. On a CPU there are none, so removing those fields loses nothing.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

const MAGIC: u64 = u64::from_be_bytes(*b"\xfflprofr\x81");
/// The low half of the version field. The high half holds flags.
const VERSION: u32 = 11;

// Lengths and offsets are in 64-bit words.
const HEADER_LENGTH: usize = 19;
const VERSION_FIELD: usize = 1;
const BINARY_IDS_SIZE_FIELD: usize = 2;
const RECORD_COUNT_FIELD: usize = 3;
const BITMAP_SIZE_FIELD: usize = 7;
/// The number of uniformity counters, their padding, and their address.
const UNIFORMITY_FIELDS: Range<usize> = 9..12;
const RECORD_LENGTH: usize = 9;
const COUNTER_POINTER_FIELD: usize = 2;
const UNIFORMITY_POINTER_FIELD: usize = 3;

/// `bytes` holds the counts of one program or shared library.
pub fn convert_to_version_10(bytes: &[u8]) -> Result<Vec<u8>> {
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let describe_truncation = || format!("truncated raw profile of {} bytes", bytes.len());
    let (header, rest) = words.split_at_checked(HEADER_LENGTH).with_context(describe_truncation)?;
    ensure!(header[0] == MAGIC, "not a raw profile: its magic number is {:#x}", header[0]);
    let version = header[VERSION_FIELD] as u32;
    ensure!(version == VERSION, "expected a raw profile of version {VERSION}, found {version}");
    ensure!(
        header[BITMAP_SIZE_FIELD] == 0 && header[UNIFORMITY_FIELDS.start] == 0,
        "the raw profile has coverage bitmaps or GPU counters, which abc does not convert"
    );
    let binary_ids_length = header[BINARY_IDS_SIZE_FIELD] as usize / 8;
    let (binary_ids, rest) =
        rest.split_at_checked(binary_ids_length).with_context(describe_truncation)?;
    let records_length = (header[RECORD_COUNT_FIELD] as usize).saturating_mul(RECORD_LENGTH);
    let (records, rest) =
        rest.split_at_checked(records_length).with_context(describe_truncation)?;

    let mut output = header.to_vec();
    output[VERSION_FIELD] -= 1;
    output.drain(UNIFORMITY_FIELDS);
    output.extend(binary_ids);
    for (index, record) in records.chunks(RECORD_LENGTH).enumerate() {
        let mut record = record.to_vec();
        record.remove(UNIFORMITY_POINTER_FIELD);
        // The pointer is relative to its record, which has moved back by one word for each earlier record.
        record[COUNTER_POINTER_FIELD] =
            record[COUNTER_POINTER_FIELD].wrapping_add(8 * index as u64);
        output.extend(record);
    }
    output.extend(rest);
    Ok(output.into_iter().flat_map(u64::to_le_bytes).collect())
}
