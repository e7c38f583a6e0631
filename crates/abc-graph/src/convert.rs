//! Converts a graph to MLIR text.

use anyhow::Result;

use crate::mlir::{LinalgModule, tools};
use crate::{Graph, ImportOptions};

/// Imports a binary or text GraphDef with the default options, and calls [`Graph::convert_to_mlir`].
pub fn convert_graph_def(graph_def: &[u8], pass_pipeline: &str) -> Result<String> {
    Graph::import(graph_def.to_vec(), &ImportOptions::default())?.convert_to_mlir(pass_pipeline)
}

impl Graph {
    /// The graph as a `linalg` module, after `pass_pipeline`. An empty pipeline does not run `mlir-opt`.
    pub fn convert_to_mlir(&self, pass_pipeline: &str) -> Result<String> {
        let module = LinalgModule::from_graph(self).to_text();
        if pass_pipeline.trim().is_empty() {
            Ok(module)
        } else {
            tools::run_pass_pipeline(&module, pass_pipeline)
        }
    }
}
