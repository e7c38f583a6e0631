//! Compiles a frozen TensorFlow graph through MLIR to a native library.
//!
//! `import` parses a GraphDef into the `ir`. `mlir` prints that as a `linalg` module. By default,
//! `kernels` instead fuses and tiles it into `vector` kernels, whose schedules `tuning` searches.
//! `native` compiles either form into a shared library.
//!
//! ```no_run
//! let graph_def = std::fs::read("model.pb")?;
//! println!("{}", abc_graph::convert_graph_def(&graph_def, "canonicalize,cse")?);
//! # anyhow::Ok(())
//! ```

mod compiler;
mod convert;
mod dtype;
mod import;
mod ir;
mod kernels;
mod mlir;
mod native;
mod plan;
mod target;
mod tensor;
#[cfg(test)]
mod test_support;
mod tuning;

pub use compiler::{GraphCompiler, LoweringPath};
pub use convert::convert_graph_def;
pub use dtype::{DType, Scalar};
pub use import::ImportOptions;
pub use ir::{Graph, GraphIo};
pub use kernels::Schedule;
pub use mlir::tools::get_mlir_version;
pub use plan::GraphPlan;
pub use target::CpuTarget;
pub use tensor::{Tensor, TensorType};
pub use tuning::{GraphTuner, GraphTuningSummary};
