//! Trains abc's model and its profile predictor.
//!
//! Each module uses only those listed before it:
//!
//! - `data`: the stored trials and execution counts;
//! - `policy_config`: a policy's objective, actions and input features;
//! - `models`: the cost model, the confidence gate and the profile predictor;
//! - `ppo`: the reinforcement learning algorithm;
//! - `collector`: builds and runs corpus programs to get new data;
//! - `env`: the simulated environment for PPO, and the interactive one for Python;
//! - `trainer` and `online_training`: the training phases of one policy;
//! - `pipeline`, `predictor_training` and `ablation`: the three commands.

mod ablation;
mod collector;
mod data;
pub mod env;
mod models;
mod online_training;
mod pipeline;
mod policy_config;
mod ppo;
mod predictor_training;
#[cfg(test)]
mod test_data;
mod trainer;

pub use ablation::{AblationConfig, AblationReport, run_ablation_study};
pub use data::counts::ExecutionCounts;
pub use data::trials::TrialDatabase;
pub use models::profile_predictor::PredictorAccuracy;
pub use pipeline::{TrainConfig, TrainingSummary, train_model};
pub use policy_config::Preset;
pub use predictor_training::{PredictorConfig, train_predictor};
pub use trainer::PolicySummary;
