//! Compiles MLIR into a shared library, and loads and calls such a library.

mod c_interface;
mod library_builder;
mod loaded_library;
mod memory_limit;

pub use c_interface::CInterface;
pub use library_builder::LibraryBuilder;
pub use loaded_library::LoadedLibrary;
pub use memory_limit::check_available_memory;
