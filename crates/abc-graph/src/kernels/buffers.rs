//! The buffers that kernels read and write.

use crate::{Tensor, TensorType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

#[derive(Clone)]
pub enum Storage {
    /// An intermediate result, which is allocated in the arena.
    Scratch,
    /// The caller's array, by its index in `Graph::list_ios`.
    Io(usize),
    Constant(Tensor),
}

#[derive(Clone, Default)]
pub struct BufferTable(Vec<(TensorType, Storage)>);

impl BufferTable {
    pub fn add(&mut self, ty: TensorType, storage: Storage) -> BufferId {
        self.0.push((ty, storage));
        BufferId(self.0.len() - 1)
    }

    pub fn ty(&self, buffer: BufferId) -> &TensorType {
        &self.0[buffer.0].0
    }

    pub fn storage(&self, buffer: BufferId) -> &Storage {
        &self.0[buffer.0].1
    }

    pub fn get_constant(&self, buffer: BufferId) -> Option<&Tensor> {
        match self.storage(buffer) {
            Storage::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }
}
