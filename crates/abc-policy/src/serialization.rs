//! The file format of models and predictors.
//!
//! | bytes | contents |
//! |---|---|
//! | 0..8 | the magic string of the file type |
//! | 8..12 | the format version, little-endian |
//! | 12..16 | the CRC-32 of the body, little-endian |
//! | 16.. | the body, in postcard's encoding |
//!
//! postcard is positional: a serialised struct's fields may be renamed, but never reordered.

use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT_VERSION: u32 = 1;

pub fn encode_file(magic: &[u8; 8], contents: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_vec(contents)?;
    let checksum = crc32fast::hash(&body);
    Ok([&magic[..], &FORMAT_VERSION.to_le_bytes(), &checksum.to_le_bytes(), &body].concat())
}

pub fn decode_file<T: DeserializeOwned>(magic: &[u8; 8], bytes: &[u8]) -> Result<T> {
    let describe_truncation =
        || format!("truncated model file: expected a 16-byte header, found {} bytes", bytes.len());
    let rest = bytes.strip_prefix(magic).with_context(|| {
        format!("not an abc model: the file does not start with `{}`", magic.escape_ascii())
    })?;
    let (version, rest) = rest.split_first_chunk().with_context(describe_truncation)?;
    files::check_version(u32::from_le_bytes(*version), FORMAT_VERSION)?;
    let (checksum, body) = rest.split_first_chunk().with_context(describe_truncation)?;
    let (expected, actual) = (u32::from_le_bytes(*checksum), crc32fast::hash(body));
    ensure!(
        actual == expected,
        "corrupt model file: expected the checksum {expected:#010x}, found {actual:#010x}"
    );
    postcard::from_bytes(body).context(
        "the model has a feature, action or field that this abc does not know; upgrade abc",
    )
}
