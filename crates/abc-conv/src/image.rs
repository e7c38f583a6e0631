//! An image in memory.

use anyhow::{Result, ensure};

use crate::sample::{OutputSample, Sample};

/// The kernel uses 32-bit indices.
pub(crate) const MAX_SAMPLE_COUNT: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ImageShape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl ImageShape {
    pub fn new(height: usize, width: usize, channels: usize) -> Result<ImageShape> {
        let count = height.saturating_mul(width).saturating_mul(channels);
        ensure!(count > 0, "the image is empty: its shape is {height}×{width}×{channels}");
        ensure!(
            count <= MAX_SAMPLE_COUNT,
            "the image has {count} samples, which exceeds the limit of 2³⁰"
        );
        Ok(ImageShape { height, width, channels })
    }

    pub fn row_length(self) -> usize {
        self.width * self.channels
    }

    pub fn sample_count(self) -> usize {
        self.height * self.row_length()
    }
}

/// Samples in row-major order, with each pixel's channels interleaved.
#[derive(Clone, Copy)]
pub struct Image<'a, I> {
    pub(crate) samples: &'a [I],
    pub(crate) shape: ImageShape,
}

impl<'a, I: Sample> Image<'a, I> {
    pub fn new(samples: &'a [I], height: usize, width: usize, channels: usize) -> Result<Self> {
        let shape = ImageShape::new(height, width, channels)?;
        ensure!(
            samples.len() == shape.sample_count(),
            "`samples` has {} elements, expected {height}×{width}×{channels}",
            samples.len()
        );
        Ok(Image { samples, shape })
    }
}

/// Requests huge pages, since faulting in 4 KiB pages takes longer than the convolution.
pub(crate) fn allocate_zeroed<O: OutputSample>(count: usize) -> Vec<O> {
    const HUGE_PAGE_BYTES: usize = 2 << 20;

    let mut values = bytemuck::zeroed_vec(count);
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    let start = bytes.as_ptr().align_offset(HUGE_PAGE_BYTES);
    if let Some(pages) = bytes.get_mut(start..).filter(|pages| pages.len() >= HUGE_PAGE_BYTES) {
        // SAFETY: the pages belong to `values`, and this advice does not change their contents.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
    values
}
