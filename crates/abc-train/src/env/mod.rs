//! Reinforcement learning environments, in which an episode builds one function's recipe.
//!
//! The trainer uses the simulated one. [`Environment`] measures every step, and is the native half
//! of the Python package's Gymnasium environment.

mod interactive;
mod scorer;
pub(crate) mod simulated;
mod size_scorer;
mod time_scorer;

pub use interactive::{Environment, RewardObjective, StepResult};
pub use scorer::{EnvironmentFunction, RecipeScore};
