//! A deduplicating file of byte chunks, so that many snapshots of a large program cost only the
//! size of their differences.
//!
//! The file consists of a header (magic bytes and version), the chunks, a postcard-encoded index,
//! and a trailer (the index's offset and checksum).

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// The granularity at which memory is deduplicated.
pub const CHUNK_BYTES: u64 = 1 << 18;
const MAGIC: &[u8; 12] = b"abc captures";
const VERSION: u32 = 1;
const HEADER_BYTES: u64 = 16;
const TRAILER_BYTES: u64 = 16;

/// A reference to bytes in the store. Chunks with equal contents compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    offset: u64,
    length: u64,
    checksum: u64,
}

pub struct ChunkStore {
    file: File,
    chunks_by_hash: HashMap<u128, Chunk>,
    size: u64,
}

impl ChunkStore {
    /// Creates an empty store in a temporary file. With `save_path`, it first checks that
    /// [`Self::save`] will be able to write there.
    pub fn create(save_path: Option<&Path>) -> Result<ChunkStore> {
        let file = match save_path.filter(|path| !files::is_special_file(path)) {
            Some(path) => create_temporary_file_beside(path)
                .with_context(|| format!("cannot write --save {}", path.display()))?,
            None => tempfile::tempfile()?,
        };
        file.write_all_at(&[MAGIC, &VERSION.to_le_bytes()[..]].concat(), 0)?;
        Ok(ChunkStore { file, chunks_by_hash: HashMap::new(), size: HEADER_BYTES })
    }

    /// Opens a saved store, and decodes its index.
    pub fn open<Index: DeserializeOwned>(path: &Path) -> Result<(ChunkStore, Index)> {
        let read_store = || {
            let file = File::open(path)?;
            let version = read_version(&file)
                .context("not a capture file; create one with `abc port check --save`")?;
            files::check_version(version, VERSION)?;
            let size = file.metadata()?.len();
            let trailer_offset = size - TRAILER_BYTES;
            let mut trailer = [[0; 8]; 2];
            file.read_exact_at(trailer.as_flattened_mut(), trailer_offset)?;
            let [offset, checksum] = trailer.map(u64::from_le_bytes);
            let length = trailer_offset.checked_sub(offset).with_context(|| {
                format!("truncated file: its {size} bytes do not end in a valid trailer")
            })?;
            let store = ChunkStore { file, chunks_by_hash: HashMap::new(), size };
            let index = postcard::from_bytes(&store.get(Chunk { offset, length, checksum })?)?;
            anyhow::Ok((store, index))
        };
        read_store().with_context(|| format!("cannot read the captures {}", path.display()))
    }

    pub fn save(&mut self, index: &impl Serialize, path: &Path) -> Result<()> {
        let index_chunk = self.append(&postcard::to_vec(index)?)?;
        let trailer = [index_chunk.offset, index_chunk.checksum].map(u64::to_le_bytes);
        self.append(trailer.as_flattened())?;
        // All other I/O is positional, so the file cursor is still at the start.
        files::write_atomically_with(path, |output| Ok(io::copy(&mut self.file, output).map(drop)?))
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let hash = xxh3_128(bytes);
        if let Some(&chunk) = self.chunks_by_hash.get(&hash) {
            return Ok(chunk);
        }
        let chunk = self.append(bytes)?;
        self.chunks_by_hash.insert(hash, chunk);
        Ok(chunk)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let chunk =
            Chunk { offset: self.size, length: bytes.len() as u64, checksum: xxh3_64(bytes) };
        self.file.write_all_at(bytes, self.size).context("cannot write the captures to disk")?;
        self.size += chunk.length;
        Ok(chunk)
    }

    pub fn get(&self, chunk: Chunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; chunk.length as usize];
        self.file.read_exact_at(&mut bytes, chunk.offset)?;
        ensure!(
            xxh3_64(&bytes) == chunk.checksum,
            "corrupt capture file: checksum mismatch at offset {}; create it again with --save",
            chunk.offset
        );
        Ok(bytes)
    }
}

/// Returns `None` if the file does not start with the magic bytes.
fn read_version(file: &File) -> Option<u32> {
    let mut header = [0; HEADER_BYTES as usize];
    file.read_exact_at(&mut header, 0).ok()?;
    Some(u32::from_le_bytes(header.strip_prefix(MAGIC)?.try_into().ok()?))
}

/// Creates the temporary file in the directory of `save_path`. That file system needs space for the
/// captures in any case, while `$TMPDIR` may be too small.
fn create_temporary_file_beside(save_path: &Path) -> Result<File> {
    let is_empty = save_path.metadata().map_or(true, |metadata| metadata.len() == 0);
    ensure!(
        is_empty || read_version(&File::open(save_path)?).is_some(),
        "the file exists and is not a capture file; choose another path"
    );
    files::check_writable(save_path)?;
    let directory = files::create_parent_directory(&files::resolve_path(save_path))?;
    Ok(tempfile::tempfile_in(directory).or_else(|_| tempfile::tempfile())?)
}
