//! Proximal policy optimisation (Schulman et al., arXiv 1707.06347).
//!
//! An episode builds one function's recipe, one action at a time. A critic estimates each
//! transition's advantage, and a few epochs of Adam maximise the clipped surrogate objective. A KL
//! penalty towards a broad prior keeps the policy exploring; its weight is the temperature. When a
//! policy is fine-tuned, the prior also includes the parent's logits, which has the effect of adding
//! a fraction of the parent's expected rewards to the observed ones.

mod agent;
mod rollout;

pub use agent::{FINAL_HYPERPARAMETERS, INITIAL_HYPERPARAMETERS, PpoAgent, PpoHyperparameters};
pub use rollout::{Rollout, Trajectory};
