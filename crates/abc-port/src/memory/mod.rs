//! Reads Fortran variables from the memory of a live process or from a stored snapshot.

mod address_space;
mod descriptor;
mod element_reader;
mod snapshot;
mod store;
mod symbols;
mod view;

#[cfg(test)]
pub use address_space::BufferMemory;
pub use address_space::{Memory, decode_integer};
pub use descriptor::{Descriptor, DescriptorTarget, dereference_descriptor, list_child_views};
pub use element_reader::ElementReader;
pub use snapshot::{MemorySnapshot, SnapshotReader};
pub use store::{CHUNK_BYTES, Chunk, ChunkStore};
pub use symbols::SymbolTable;
pub use view::{ArrayView, Content};
