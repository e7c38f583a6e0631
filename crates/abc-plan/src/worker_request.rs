//! The requests that the trainer sends to the compile worker.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Features, Recipe};

/// Asks to compile one function in isolation.
#[derive(Serialize, Deserialize)]
pub struct WorkerRequest {
    /// Holds the report of one module's baseline compile, and its snapshot.
    #[serde(with = "abc_support::paths")]
    pub report_directory: PathBuf,
    pub symbol: String,
    pub recipe: Recipe,
    pub query: WorkerQuery,
}

#[derive(Serialize, Deserialize)]
pub enum WorkerQuery {
    /// The code size in bytes, from a snapshot of the front end's output.
    Size,
    /// A [`crate::CandidateCode`], from a snapshot before the middle stage.
    Code { features: Features, cpu_names: Vec<String> },
}
