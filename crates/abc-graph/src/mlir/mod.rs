//! Emits MLIR as text, and runs MLIR's tools on it.

mod entry;
mod function_writer;
mod linalg;
mod scalar;
mod syntax;
pub mod tools;

pub use entry::{ENTRY_SYMBOL, emit_entry_wrapper};
pub use function_writer::FunctionWriter;
pub use linalg::LinalgModule;
pub use scalar::TypedValue;
pub use syntax::{format_dtype, format_location, join_with_commas};
