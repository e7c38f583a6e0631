//! The constant tensors of a library, laid out in one read-only section.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::arena::ALIGNMENT;
use crate::Tensor;

#[derive(Default)]
pub struct WeightSection {
    /// Each tensor with its byte offset.
    tensors: Vec<(usize, Tensor)>,
    size: usize,
}

impl WeightSection {
    /// Returns the tensor's byte offset in the section.
    pub fn add(&mut self, tensor: Tensor) -> usize {
        let offset = self.size;
        self.size += tensor.ty().byte_size().next_multiple_of(ALIGNMENT);
        self.tensors.push((offset, tensor));
        offset
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let file = File::create(path)?;
        let mut tensors = self.tensors.iter();
        tensors.try_for_each(|(offset, tensor)| file.write_all_at(tensor.bytes(), *offset as u64))
    }
}
