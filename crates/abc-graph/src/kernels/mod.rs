//! The default code generator: fuses the IR into kernels, tiles them, packs their operands, plans
//! their memory, and emits them in MLIR's `scf` and `vector` dialects. `program` runs these stages.
//!
//! A *tile* is the block of results that is computed in registers: a few *rows* of vector *lanes*.
//! A *panel* is the packed part of a weight tensor that one column of tiles reads, as in GEMM.
//! The *epilogue* is the elementwise computation that follows a kernel's reduction.

mod arena;
mod buffers;
mod classes;
mod driver;
mod emit;
mod fusion;
mod heuristics;
mod kernel;
mod packing;
mod program;
mod schedule;
mod tiling;
mod weights;
mod winograd;

pub use classes::KernelClass;
pub use driver::Instrumentation;
pub use program::{KernelProgram, KernelSource, ProgramSource};
pub use schedule::Schedule;
pub use weights::WeightSection;
