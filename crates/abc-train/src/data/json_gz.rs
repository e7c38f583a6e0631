//! Reads and writes gzipped JSON files that have a top-level `version` key.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use abc_support::files;
use anyhow::Result;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Bounds the memory that a corrupt file can take. A thousand hours of trials stay below it.
const MAX_DECOMPRESSED_BYTES: u64 = 4 << 30;

pub fn read<T: DeserializeOwned>(path: &Path, expected_version: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }

    let mut json = Vec::new();
    GzDecoder::new(BufReader::new(File::open(path)?))
        .take(MAX_DECOMPRESSED_BYTES)
        .read_to_end(&mut json)?;
    files::check_version(serde_json::from_slice::<Header>(&json)?.version, expected_version)?;
    Ok(serde_json::from_slice(&json)?)
}

pub fn write(path: &Path, contents: &impl Serialize) -> Result<()> {
    let mut compressed = Vec::new();
    GzEncoder::new(&serde_json::to_vec(contents)?[..], Compression::default())
        .read_to_end(&mut compressed)?;
    files::write_atomically(path, &compressed)
}
