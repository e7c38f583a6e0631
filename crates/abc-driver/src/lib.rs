//! The compiler driver: it runs clang, flang or rustc with abc's plugin or hook loaded, and falls
//! back to the baseline compiler if that fails. On success, it prints only the compiler's output.
//!
//! [`run_as_wrapper`] is the entry point for C, C++ and Fortran, and [`rust`] has the entry points for Cargo.

mod build_command;
pub mod build_recorder;
mod caches;
pub mod command_line;
pub mod compile_worker;
mod compiler;
mod cpu_name;
mod digest;
mod embedded;
pub mod fallback_log;
mod installation;
mod invocation;
mod language;
mod linker_command;
mod memory_file;
mod object_file;
pub mod pgo_lto;
mod plan_lto;
mod plugin_run;
pub mod rust;
mod subprocess;
mod wrapper;

pub use build_command::create_build_command;
pub use compiler::{Compiler, INSTALL_COMMAND};
pub use cpu_name::detect_cpu_name;
pub use embedded::PLUGIN;
pub use installation::LlvmInstallation;
pub use language::Language;
pub use wrapper::{print_error, run_as_wrapper, run_compiler_main};
