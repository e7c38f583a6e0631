//! Extracts features from the functions of an LLVM module, and applies recipes to them.
//!
//! The compiler runs its own pipeline. The C++ shim calls `hooks` from it, and they drive a
//! `session`, which requests each function's actions from an [`Advisor`] at three stages.
//!
//! Each module uses only those above it:
//!
//! | module | responsibility |
//! |---|---|
//! | `ffi`, `ir`, `machine`, `options` | typed access to the shim, LLVM's IR, machine code and LLVM's options |
//! | `analysis` | block frequencies, loops, affine nests, potential constants |
//! | `legality` | the guards, and the rewrites that keep a recipe from changing behavior |
//! | `idioms` | abc's own transformations: a matcher and a rewrite for each |
//! | `features` | the inputs of the policy and of the profile predictor |
//! | `transforms` | the actions, one module for each kind |
//! | `code_summary`, `isolation` | a description of machine code; a copy of one function to try recipes on |
//! | `session` | the stages |
//! | `hooks`, `candidate`, `extract` | the entry points for a compiler, and for compiling one function alone |
//!
//! Most tests are the FileCheck files in `abc-plugin/tests/filecheck`.

mod advisor;
mod analysis;
mod candidate;
mod code_summary;
mod extract;
mod features;
mod ffi;
mod function_id;
mod hooks;
mod idioms;
mod ir;
mod isolation;
mod legality;
mod machine;
mod option_lock;
mod options;
mod session;
mod transforms;

pub use advisor::{Advisor, SessionOptions};
pub use extract::ExtractedFunction;
pub use hooks::{AdvisorFactory, add_plugin_to_lto, register_callbacks, remove_partial_outputs};
pub use ir::TargetMachine;
pub use isolation::{IsolatedFunction, Snapshot};

// The plugin uses the LLVM of the process that loads it. A test binary has to link one.
#[cfg(test)]
#[link(name = "LLVM")]
#[link(name = "stdc++")]
unsafe extern "C" {}
