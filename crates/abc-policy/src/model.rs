//! A model: a generic policy for speed, one for size, and one for each CPU that it was trained on.
//!
//! The file stores features and actions by name, so it stays valid when the catalogue grows.

use std::fmt;
use std::path::Path;

use abc_plan::{ActionFamily, Feature, FunctionReport};
use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Policy, serialization};

const MAGIC: &[u8; 8] = b"abcmodel";
const EMBEDDED: &[u8] = include_bytes!("../../../models/default.abcmodel");

/// What a policy minimises.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyObjective {
    /// Run time on any CPU.
    Speed,
    /// Machine code size.
    Size,
    /// Run time on the CPU with this LLVM name.
    SpeedOnCpu(String),
}

impl fmt::Display for PolicyObjective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            PolicyObjective::Speed => "generic",
            PolicyObjective::Size => "size",
            PolicyObjective::SpeedOnCpu(name) => name,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub policies: Vec<(PolicyObjective, Policy)>,
}

impl Model {
    pub fn embedded() -> Result<Model> {
        Model::from_bytes(EMBEDDED).context("cannot use the built-in model")
    }

    pub fn load(path: &Path) -> Result<Model> {
        files::read_bytes(path)
            .and_then(|bytes| Model::from_bytes(&bytes))
            .with_context(|| format!("cannot use the model {}", path.display()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        let model: Model = serialization::decode_file(MAGIC, bytes)?;
        for (objective, policy) in &model.policies {
            ensure!(
                policy.is_well_formed(),
                "corrupt model file: the weights of the {objective} policy are not finite, or do \
                 not match its layer sizes"
            );
        }
        Ok(model)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serialization::encode_file(MAGIC, self)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, &self.to_bytes()?)
    }

    /// Whether a policy's decisions depend on which of abc's own transformations match.
    pub fn depends_on_transforms(&self) -> bool {
        self.policies.iter().any(|(_, policy)| {
            policy.actions.iter().any(|action| action.family() == ActionFamily::Transform)
                || policy.scalers.iter().any(|scaler| scaler.feature.is_site_fraction())
        })
    }

    pub fn find_policy(&self, objective: &PolicyObjective) -> Option<&Policy> {
        self.policies.iter().find(|(existing, _)| existing == objective).map(|(_, policy)| policy)
    }

    /// Replaces any existing policy for `objective`.
    pub fn insert_policy(&mut self, objective: PolicyObjective, policy: Policy) {
        self.policies.retain(|(existing, _)| *existing != objective);
        self.policies.push((objective, policy));
    }

    /// The policy that the function's optimisation level, `-mtune` and `-march` select.
    pub fn select_policy(&self, function: &FunctionReport) -> Option<&(PolicyObjective, Policy)> {
        let find = |requested: PolicyObjective| {
            self.policies.iter().find(|(objective, _)| *objective == requested)
        };
        if function.features[Feature::SizeLevel] > 0 {
            return find(PolicyObjective::Size);
        }
        find(PolicyObjective::SpeedOnCpu(function.cpu_name.clone()))
            .or_else(|| find(PolicyObjective::Speed))
    }
}
