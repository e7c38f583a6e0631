//! A complete graph, with its inputs and outputs.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{BlockTree, Node, ValueId};
use crate::{Tensor, TensorType};

/// An input or an output of a graph.
#[derive(Clone, Debug)]
pub struct GraphIo {
    pub name: String,
    pub ty: TensorType,
    pub(crate) value: ValueId,
}

/// The extra result of a graph that can fail at run time.
pub struct StatusOutput {
    /// An int32 scalar: 0 for success, or a 1-based index into `messages`.
    pub output: GraphIo,
    pub messages: Vec<String>,
}

/// An imported GraphDef.
pub struct Graph {
    /// The ops in topological order, indexed by `ValueId`.
    pub(crate) nodes: Vec<Node>,
    pub(crate) blocks: BlockTree,
    pub inputs: Vec<GraphIo>,
    pub outputs: Vec<GraphIo>,
    pub(crate) status: Option<StatusOutput>,
}

impl std::ops::Index<ValueId> for Graph {
    type Output = Node;

    fn index(&self, value: ValueId) -> &Node {
        &self.nodes[value.0]
    }
}

impl Graph {
    /// Returns one tensor for each graph input, in order and converted to the input's dtype.
    /// `get_missing_input` is called for each input whose name is not in `tensors`.
    pub fn bind_inputs(
        &self,
        tensors: &BTreeMap<String, Tensor>,
        get_missing_input: impl Fn(&GraphIo) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let bind_input = |input: &GraphIo| match tensors.get(&input.name) {
            Some(tensor) => tensor
                .convert_to(input.ty.dtype)
                .with_context(|| format!("invalid array for the input {}", input.name)),
            None => get_missing_input(input),
        };
        self.inputs.iter().map(bind_input).collect()
    }

    /// The inputs, the outputs and the status, in the order of the entry function's parameters.
    pub(crate) fn list_ios(&self) -> impl Iterator<Item = &GraphIo> {
        self.inputs.iter().chain(self.list_results())
    }

    /// The outputs, then the status.
    pub(crate) fn list_results(&self) -> impl Iterator<Item = &GraphIo> {
        self.outputs.iter().chain(self.status.iter().map(|status| &status.output))
    }
}
