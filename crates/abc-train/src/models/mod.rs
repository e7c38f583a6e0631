//! The supervised models: the cost model, the confidence gate and the profile predictor, and the
//! optimiser that fits them and that PPO also uses.

pub mod calibration;
pub mod cost_model;
pub mod dataset;
pub mod optimizer;
pub mod profile_predictor;
mod regression;
