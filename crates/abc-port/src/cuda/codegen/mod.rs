//! Generates the CUDA source of the kernel and of its host-side launcher.

mod buffers;
mod constants;
mod kernel;
mod launcher;
mod operands;
mod operations;
mod statements;

pub use buffers::create_buffers;
pub use kernel::generate_kernel;
pub use launcher::{format_launcher_call, generate_launcher};
