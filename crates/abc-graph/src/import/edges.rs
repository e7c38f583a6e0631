//! Resolves the input names of nodes to edges.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::proto::NodeDef;

/// Inside a function, an edge refers to an output by name. This table maps those names to output
/// indices. Any other name refers to output 0.
const OUTPUT_INDICES: [(&str, usize); 9] = [
    ("indices", 1),
    ("output_true", 1),
    ("value_index", 1),
    ("flow", 1),
    ("batch_mean", 1),
    ("batch_variance", 2),
    ("reserve_space_1", 3),
    ("reserve_space_2", 4),
    ("reserve_space_3", 5),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EdgeSource {
    Argument(usize),
    /// A node index and an output index.
    Output(usize, usize),
}

impl EdgeSource {
    pub fn node(self) -> Option<usize> {
        match self {
            EdgeSource::Output(node, _) => Some(node),
            EdgeSource::Argument(_) => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct InputEdges {
    pub data: Vec<EdgeSource>,
    pub control: Vec<usize>,
}

/// The nodes of a graph or a function, with their resolved input edges.
pub struct NodeGraph<'a> {
    pub nodes: &'a [NodeDef],
    /// The input edges, by node index. `None` for a node that no result depends on.
    pub edges: Vec<Option<InputEdges>>,
}

struct NameTable<'a> {
    nodes: HashMap<&'a str, usize>,
    arguments: HashMap<&'a str, usize>,
}

impl NameTable<'_> {
    /// `text` is `NODE`, `NODE:INDEX`, `NODE:OUTPUT:INDEX` or `ARGUMENT`.
    fn resolve_source(&self, text: &str) -> Option<EdgeSource> {
        if let Some(&argument) = self.arguments.get(text) {
            return Some(EdgeSource::Argument(argument));
        }
        let (name, output) = text.split_once(':').unwrap_or((text, "0"));
        let (output_name, index) = output.split_once(':').unwrap_or(("", output));
        let offset =
            OUTPUT_INDICES.iter().find(|entry| entry.0 == output_name).map_or(0, |entry| entry.1);
        Some(EdgeSource::Output(
            *self.nodes.get(name)?,
            usize::from(index.parse::<u16>().ok()?) + offset,
        ))
    }

    /// The error is the first name that does not resolve.
    fn resolve_edges<'t>(
        &self,
        texts: impl IntoIterator<Item = &'t String>,
    ) -> Result<InputEdges, &'t str> {
        let mut edges = InputEdges::default();
        for text in texts {
            let name = text.trim_start_matches('^');
            let source = self.resolve_source(name).ok_or(name)?;
            if text.starts_with('^') {
                edges.control.extend(source.node())
            } else {
                edges.data.push(source)
            }
        }
        Ok(edges)
    }
}

impl InputEdges {
    pub fn source_nodes(&self) -> impl Iterator<Item = usize> {
        self.data.iter().filter_map(|source| source.node()).chain(self.control.iter().copied())
    }
}

impl<'a> NodeGraph<'a> {
    /// Resolves the edges of all nodes that `results` depend on, and returns the sources of the data
    /// results. `results` have the syntax of a node's inputs. The inputs of `fed_nodes` are ignored.
    pub fn resolve(
        nodes: &'a [NodeDef],
        arguments: &[&'a str],
        results: &[String],
        fed_nodes: &HashSet<&str>,
    ) -> Result<(NodeGraph<'a>, Vec<EdgeSource>)> {
        let mut names = NameTable {
            nodes: HashMap::new(),
            arguments: arguments.iter().copied().zip(0..).collect(),
        };
        for (index, node) in nodes.iter().enumerate() {
            ensure!(
                names.nodes.insert(&node.name, index).is_none(),
                "two nodes are named {}",
                node.name
            );
        }
        let results = names
            .resolve_edges(results)
            .or_else(|name| bail!("the output {name} is not a node of the graph"))?;
        let (mut edges, mut worklist) =
            (vec![None; nodes.len()], Vec::from_iter(results.source_nodes()));
        while let Some(index) = worklist.pop() {
            let node = &nodes[index];
            if edges[index].is_none() {
                let node_edges = names.resolve_edges(
                    node.input.iter().filter(|_| !fed_nodes.contains(node.name.as_str())),
                );
                let node_edges = node_edges.or_else(|name| {
                    bail!("the input {name} of the node {} does not exist", node.name)
                })?;
                worklist.extend(edges[index].insert(node_edges).source_nodes());
            }
        }
        Ok((NodeGraph { nodes, edges }, results.data))
    }

    pub fn get_input(&self, node: usize, index: usize) -> Result<EdgeSource> {
        let source = self.edges[node].as_ref().and_then(|edges| edges.data.get(index));
        source
            .copied()
            .with_context(|| format!("the node {} has no input {index}", self.nodes[node].name))
    }

    /// Follows `source` back through any chain of Identity nodes.
    pub fn skip_identities(&self, mut source: EdgeSource) -> EdgeSource {
        // The loop is bounded because cycles have not been rejected yet.
        for _ in self.nodes {
            let identity = source.node().filter(|&node| self.nodes[node].op == "Identity");
            match identity.and_then(|node| self.get_input(node, 0).ok()) {
                Some(input) => source = input,
                None => break,
            }
        }
        source
    }
}
