//! Tools for porting Fortran routines to C and CUDA, and for checking each step of a port.
//!
//! All knowledge of a program comes from the textual LLVM IR that flang emits for it:
//!
//! - `ir` parses that IR, and `program` extracts routines, globals, types and side effects from it.
//! - `build` instruments, compiles and links it. `agent` controls the running program, whose
//!   variables `memory` reads.
//! - [`scan`], [`check`], [`c`] and [`cuda`] implement the subcommands of `abc port`.

mod agent;
mod build;
pub mod c;
pub mod check;
pub mod cuda;
mod generated;
mod ir;
mod memory;
mod program;
pub mod scan;
mod workload;

pub use build::{FortranSources, PortSources};
pub use generated::{format_written_paths, write_library};
pub use workload::PortWorkload;
