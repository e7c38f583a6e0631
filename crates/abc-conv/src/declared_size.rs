//! Checks that an image file contains the pixels that its header declares, before allocating them.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{ImageDecoder, ImageFormat};

pub(crate) const CORRUPT_IMAGE_MESSAGE: &str = "truncated or corrupt image";
/// Deflate expands one byte to at most 1,032.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// Pixel data up to this many bytes, or `UNCHECKED_RATIO` times the file's size, is not checked.
const UNCHECKED_SIZE: u64 = 16 << 20;
/// An uncompressed image expands by a factor of at most 24, from 1 bit to RGB.
const UNCHECKED_RATIO: u64 = 24;

pub(crate) fn check_declared_size(
    path: &Path,
    format: ImageFormat,
    decoder: &impl ImageDecoder,
) -> Result<()> {
    let file_size = fs::metadata(path)?.len();
    if decoder.total_bytes() <= UNCHECKED_SIZE.max(UNCHECKED_RATIO.saturating_mul(file_size)) {
        return Ok(());
    }
    let is_complete = match format {
        ImageFormat::Png => has_all_png_rows(path, file_size)?,
        ImageFormat::Bmp => has_complete_rle_data(&fs::read(path)?).is_some(),
        _ => false,
    };
    let (width, height) = decoder.dimensions();
    ensure!(
        is_complete,
        "{CORRUPT_IMAGE_MESSAGE}: its {file_size} bytes do not contain the {width}×{height} pixels that its header declares"
    );
    Ok(())
}

/// Decodes one row at a time, without storing them.
fn has_all_png_rows(path: &Path, file_size: u64) -> Result<bool> {
    let (file, limits) = (BufReader::new(File::open(path)?), png::Limits { bytes: usize::MAX });
    let mut decoder = png::Decoder::new_with_limits(file, limits);
    if decoder.read_header_info()?.raw_bytes() as u64 > MAX_DEFLATE_RATIO * file_size {
        return Ok(false);
    }
    let mut reader = decoder.read_info().context(CORRUPT_IMAGE_MESSAGE)?;
    let mut rows = std::iter::from_fn(|| reader.next_row().map(|row| row.map(drop)).transpose());
    Ok(rows.all(|row| row.is_ok()))
}

/// Returns `Some` if the BMP is run-length encoded, and its data reach the last row or the end marker.
fn has_complete_rle_data(file: &[u8]) -> Option<()> {
    let read_field = |offset: usize| Some(i32::from_le_bytes(*file.get(offset..)?.first_chunk()?));
    let pixels_per_byte =
        read_field(30).filter(|compression| matches!(compression, 1 | 2))? as usize;
    let (mut data, mut row_count) = (file.get(read_field(10)? as usize..)?, read_field(22)?);
    while row_count > 0 {
        let length = match *data {
            [0, 1, ..] => break,
            [0, 0, ..] => {
                row_count -= 1;
                2
            }
            [0, 2, _, rows, ..] => {
                row_count -= i32::from(rows);
                4
            }
            [0, count, ..] => 2 + usize::from(count).div_ceil(pixels_per_byte).next_multiple_of(2),
            _ => 2,
        };
        data = data.get(length..)?;
    }
    Some(())
}
