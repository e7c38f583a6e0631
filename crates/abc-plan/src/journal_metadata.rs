//! The metadata that the tuner stores in its journal, so that the trainer can import its trials.

use serde::{Deserialize, Serialize};

use crate::{Feature, Features};

#[derive(Serialize, Deserialize)]
pub struct TunedProgram {
    #[serde(rename = "processor")]
    pub cpu_name: String,
    /// The size of the program's machine code, in bytes.
    #[serde(rename = "bytes")]
    pub code_size: u64,
    /// The order of the values in each function's features.
    #[serde(rename = "columns")]
    pub feature_order: Vec<Feature>,
    pub functions: Vec<TunedFunction>,
}

impl TunedProgram {
    /// The journal's metadata key under which this is stored, as JSON.
    pub const JOURNAL_KEY: &str = "program";
}

/// A function's baseline measurements. The costs of its trials have the same unit as `time_fraction`.
#[derive(Serialize, Deserialize)]
pub struct TunedFunction {
    /// The function's key in the journal's trials.
    #[serde(rename = "subject")]
    pub journal_key: String,
    pub features: Features,
    #[serde(rename = "bytes")]
    pub code_size: u32,
    #[serde(rename = "hash")]
    pub code_hash: u64,
    /// The function's fraction of the program's run time.
    #[serde(rename = "share")]
    pub time_fraction: f64,
}
