//! A body: the nodes of a graph or a function that its results depend on, in topological order.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::edges::{EdgeSource, InputEdges, NodeGraph};
use super::frames::{Frames, LoopRole};
use super::proto::NodeDef;

const MAX_LISTED_CYCLE_NODES: usize = 8;

pub struct Body<'a> {
    pub graph: NodeGraph<'a>,
    pub results: Vec<EdgeSource>,
    pub frames: Frames,
    /// Node indices in dependency order, ignoring the back edges of loops.
    pub topological_order: Vec<usize>,
}

impl<'a> Body<'a> {
    /// The parameters are those of `NodeGraph::resolve`.
    pub fn new(
        nodes: &'a [NodeDef],
        arguments: &[&'a str],
        results: &[String],
        fed_nodes: &HashSet<&str>,
    ) -> Result<Body<'a>> {
        let (graph, results) = NodeGraph::resolve(nodes, arguments, results, fed_nodes)?;
        let frames = Frames::from_graph(&graph)?;
        let topological_order = sort_topologically(&graph, &frames)?;
        Ok(Body { graph, results, frames, topological_order })
    }
}

/// The nodes that must be imported before `node`.
fn list_dependencies(graph: &NodeGraph, frames: &Frames, node: usize) -> Vec<usize> {
    let sources = graph.edges[node].iter().flat_map(InputEdges::source_nodes);
    match frames.get_role(node) {
        Some(LoopRole::Merge(frame, variable)) => sources
            .filter(|&source| source != frames[frame].variables[variable].next_iteration)
            .collect(),
        Some(LoopRole::Exit(frame, _)) => {
            sources.chain(frames[frame].list_exit_dependencies(node)).collect()
        }
        _ => sources.collect(),
    }
}

/// A depth-first search with an explicit stack, because chains of nodes can be very long.
fn sort_topologically(graph: &NodeGraph, frames: &Frames) -> Result<Vec<usize>> {
    let node_count = graph.nodes.len();
    let (mut is_entered, mut is_finished) = (vec![false; node_count], vec![false; node_count]);
    let roots: Vec<usize> = (0..node_count).filter(|&node| graph.edges[node].is_some()).collect();
    let (mut stack, mut order) = (vec![(None::<usize>, roots.into_iter())], Vec::new());
    while let Some((node, dependencies)) = stack.last_mut() {
        match dependencies.find(|&dependency| !is_finished[dependency]) {
            Some(dependency) if is_entered[dependency] => {
                let cycle = stack
                    .iter()
                    .filter_map(|(node, _)| *node)
                    .skip_while(|&node| node != dependency);
                let names: Vec<&str> = cycle
                    .take(MAX_LISTED_CYCLE_NODES)
                    .map(|node| graph.nodes[node].name.as_str())
                    .collect();
                bail!("the graph has a cycle that is not a loop, through {}", names.join(", "));
            }
            Some(dependency) => {
                is_entered[dependency] = true;
                stack.push((
                    Some(dependency),
                    list_dependencies(graph, frames, dependency).into_iter(),
                ));
            }
            None => {
                node.iter().for_each(|&node| is_finished[node] = true);
                order.extend(*node);
                stack.pop();
            }
        }
    }
    Ok(order)
}
