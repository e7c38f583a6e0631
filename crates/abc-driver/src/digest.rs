//! Content digests, for cache keys and the build recorder's store.

use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The first 96 bits of the SHA-256 hash, in hexadecimal.
pub fn compute_digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..12])
}

pub fn compute_json_digest(value: &impl Serialize) -> Result<String> {
    Ok(compute_digest(&serde_json::to_vec(value)?))
}
