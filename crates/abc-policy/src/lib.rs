//! Inference: the policy that maps a function's features to its recipe, and the static profile
//! predictor. The compiler and the trainer both use this crate, so they compute the same decisions.

mod confidence_gate;
mod episode;
mod explain;
mod mlp;
mod model;
mod policy;
mod predictor;
mod scaler;
mod serialization;
mod settings;

pub use confidence_gate::{Calibration, ConfidenceGate, EFFECTS_PER_ACTION, EffectTerms};
pub use episode::{Episode, PolicyAction};
pub use explain::{FeatureAttribution, StepExplanation};
pub use mlp::{Activations, Mlp, sigmoid};
pub use model::{Model, PolicyObjective};
pub use policy::{GateDecision, Policy, PolicyStep};
pub use predictor::{Classifier, ProfilePredictor, Vocabulary};
pub use scaler::FeatureScaler;
pub use settings::CompileSettings;
