//! Finds the frames of TensorFlow 1 loops, which are cycles in the graph.
//!
//! Each loop variable flows through Enter → Merge → Switch. From the Switch it leaves through an Exit,
//! or returns to the Merge through the body and a NextIteration. One LoopCond controls all Switches.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::edges::{EdgeSource, NodeGraph};

/// A node's role in a loop. The fields are the frame index and the variable's index in that frame.
#[derive(Clone, Copy)]
pub enum LoopRole {
    Merge(usize, usize),
    Switch(usize, usize),
    Exit(usize, usize),
}

pub struct FrameVariable {
    /// The indices of the variable's Enter and NextIteration nodes.
    pub enter: usize,
    pub next_iteration: usize,
    /// Whether the body returns the variable unchanged. A constant then stays a constant in the loop.
    pub is_invariant: bool,
}

#[derive(Default)]
pub struct Frame {
    pub variables: Vec<FrameVariable>,
    pub condition: Option<EdgeSource>,
    first_exit: Option<usize>,
}

#[derive(Default)]
pub struct Frames {
    frames: Vec<Frame>,
    roles: HashMap<usize, LoopRole>,
}

impl std::ops::Index<usize> for Frames {
    type Output = Frame;

    fn index(&self, frame: usize) -> &Frame {
        &self.frames[frame]
    }
}

impl Frame {
    /// The loop is built at its first Exit, which must therefore come after the whole body.
    pub fn list_exit_dependencies(&self, exit: usize) -> Vec<usize> {
        match self.first_exit.filter(|&first| first != exit) {
            Some(first) => vec![first],
            None => self.variables.iter().map(|variable| variable.next_iteration).collect(),
        }
    }
}

impl Frames {
    pub fn get_role(&self, node: usize) -> Option<LoopRole> {
        self.roles.get(&node).copied()
    }

    pub fn from_graph(graph: &NodeGraph) -> Result<Frames> {
        let mut frames = Frames::default();
        frames.add_merges(graph)?;
        frames.add_switches(graph)?;
        frames.add_exits(graph)?;
        Ok(frames)
    }

    /// Each Merge of an Enter and a NextIteration is a loop variable.
    fn add_merges(&mut self, graph: &NodeGraph) -> Result<()> {
        let mut indices_by_name = HashMap::new();
        for merge in list_nodes(graph, "Merge") {
            let find_input = |op| {
                let sources = graph.edges[merge].as_ref()?.data.iter();
                sources.filter_map(|source| source.node()).find(|&node| graph.nodes[node].op == op)
            };
            let (Some(enter), Some(next_iteration)) =
                (find_input("Enter"), find_input("NextIteration"))
            else {
                continue;
            };
            let name: String = graph.nodes[enter]
                .get("frame_name")
                .with_context(|| graph.nodes[enter].name.clone())?;
            let frame = *indices_by_name.entry(name).or_insert(self.frames.len());
            self.frames.resize_with(indices_by_name.len(), Frame::default);
            let variables = &mut self.frames[frame].variables;
            self.roles.insert(merge, LoopRole::Merge(frame, variables.len()));
            variables.push(FrameVariable { enter, next_iteration, is_invariant: false });
        }
        Ok(())
    }

    fn add_switches(&mut self, graph: &NodeGraph) -> Result<()> {
        for switch in list_nodes(graph, "Switch") {
            let condition = graph.get_input(switch, 1)?;
            let is_loop_condition =
                condition.node().is_some_and(|node| graph.nodes[node].op == "LoopCond");
            if let Some(LoopRole::Merge(frame, index)) = self.get_input_role(graph, switch)?
                && is_loop_condition
            {
                self.roles.insert(switch, LoopRole::Switch(frame, index));
                self.frames[frame].condition = Some(condition);
                let variable = &mut self.frames[frame].variables[index];
                let next_value =
                    graph.skip_identities(graph.get_input(variable.next_iteration, 0)?);
                variable.is_invariant = next_value == EdgeSource::Output(switch, 1);
            }
        }
        Ok(())
    }

    fn add_exits(&mut self, graph: &NodeGraph) -> Result<()> {
        for exit in list_nodes(graph, "Exit") {
            let Some(LoopRole::Switch(frame, index)) = self.get_input_role(graph, exit)? else {
                bail!("the Exit node {} does not belong to a loop", graph.nodes[exit].name)
            };
            self.roles.insert(exit, LoopRole::Exit(frame, index));
            self.frames[frame].first_exit.get_or_insert(exit);
        }
        Ok(())
    }

    /// The role of the node that produces the first input of `node`.
    fn get_input_role(&self, graph: &NodeGraph, node: usize) -> Result<Option<LoopRole>> {
        let source = graph.skip_identities(graph.get_input(node, 0)?);
        Ok(source.node().and_then(|node| self.get_role(node)))
    }
}

/// The reachable nodes with this `op`.
fn list_nodes(graph: &NodeGraph, op: &str) -> impl Iterator<Item = usize> {
    (0..graph.nodes.len())
        .filter(move |&node| graph.edges[node].is_some() && graph.nodes[node].op == op)
}
