//! Black-box optimization with noisy, expensive measurements. It does not know what is being tuned
//! or how it is measured.
//!
//! - [`NoisyOptimizer`] searches any [`SearchSpace`] whose costs are roughly additive, and measures
//!   points repeatedly. The program tuner uses one for each function's recipe.
//! - [`GridOptimizer`] searches a [`Grid`] of interacting parameters, and measures each point once.
//! - [`SearchDriver`] runs grid optimizers against an [`Evaluator`], for kernels and graphs.
//! - [`Journal`] stores trials, so that a search can be resumed.

mod driver;
mod evaluator;
mod gaussian_process;
mod grid;
mod grid_optimizer;
mod history;
mod journal;
mod measurement;
mod noisy_optimizer;
mod space;
mod strategy;
mod surrogate;

pub use driver::{SearchConfig, SearchDriver, StopReason};
pub use evaluator::{Batch, Evaluator, GridCandidate, GridTrial, TrialError, TrialResult};
pub use grid::{Axis, Grid, GridPoint};
pub use grid_optimizer::GridOptimizer;
pub use journal::{Journal, JournalEntry};
pub use measurement::{CostEstimate, FailureKind, Measurement, TrialOutcome};
pub use noisy_optimizer::NoisyOptimizer;
pub use space::{SearchSpace, SeededRng};
pub use strategy::Strategy;
