//! The kernel tuner: searches an OpenCL or CUDA kernel's parameters for the fastest configuration
//! that computes the correct result.
//!
//! A [`TuningProblem`], usually a [`Spec`], maps each [`Configuration`] to a [`KernelVariant`].
//! [`KernelTuner`] checks and times variants in worker processes, and returns a [`KernelSummary`].

mod commands;
mod configuration;
mod problem;
mod spec;
mod summary;
mod tuner;
pub mod worker;

pub use commands::{
    OutputPaths, SidecarPaths, compile_all_configurations, tune_in_memory, tune_spec,
};
pub use configuration::{Configuration, ParameterSpace, ParameterValue};
pub use problem::{KernelArgument, KernelVariant, KernelWorkload, TuningProblem};
pub use spec::Spec;
pub use summary::KernelSummary;
pub use tuner::KernelTuner;
