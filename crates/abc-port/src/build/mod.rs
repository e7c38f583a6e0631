//! Compiles, instruments and links the Fortran program and its port, in a temporary directory.

mod context;
mod fortran;
mod inputs;
mod instrumentation;
mod linker;
mod port;

pub use context::{BuildContext, LinkedProgram, create_compiler_command, create_llvm_tool_command};
pub use fortran::{FortranSources, FortranUnits};
pub use inputs::format_include_flag;
pub use instrumentation::{
    CHECKPOINT_SYMBOL, FRAME_SLOT_BYTES, compute_frame_size, compute_slot_offset,
    format_countdown_symbol, format_invoker_symbol,
};
pub use linker::Linker;
pub use port::{CompiledPort, PortSources};
