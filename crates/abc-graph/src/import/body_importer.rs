//! Imports the nodes of one body in topological order, and converts TensorFlow 1 control flow
//! (Switch, Merge and loop frames) to structured control flow.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::body::Body;
use super::checks::RuntimeChecks;
use super::edges::EdgeSource;
use super::frames::{Frame, LoopRole};
use super::loop_builder::{LoopBuilder, LoopCarriedValue};
use super::proto::NodeDef;
use super::scope::{Scope, Scopes, find_region, push_scope};
use super::switch_merge::{PredicatedValue, SwitchImporter, import_merge};
use super::value::ImportedValue;
use crate::ir::{GraphBuilder, RegionId};

const MAX_BRANCH_DEPTH: usize = 200;

/// Imports the nodes that are not TensorFlow 1 control flow. It may call `import_body` recursively.
pub trait NodeImporter<'a> {
    fn builder(&self) -> &'a GraphBuilder;

    fn checks(&self) -> &RuntimeChecks<'a>;

    /// Returns `None` if the node's outputs are unknown, because it or an input is unsupported.
    fn import_node(
        &mut self,
        node: &'a NodeDef,
        name: &str,
        inputs: Vec<ImportedValue<'a>>,
        scopes: &[Scope<'a>],
    ) -> Result<Option<Vec<ImportedValue<'a>>>>;

    /// Makes the run fail if `node`, a result of the body, is on a branch that is not taken.
    fn require_output(&self, node: &NodeDef, scopes: &[Scope<'a>]) -> Result<()>;
}

struct NodeOutputs<'a> {
    /// The value on the node's control edges. If it is dead or unknown, so are all outputs.
    control: PredicatedValue<'a>,
    outputs: Vec<PredicatedValue<'a>>,
}

impl<'a> NodeOutputs<'a> {
    fn new(values: Vec<ImportedValue<'a>>, scopes: &Scopes<'a>) -> NodeOutputs<'a> {
        let outputs = values.into_iter().map(|value| PredicatedValue::new(value, scopes)).collect();
        NodeOutputs { outputs, ..NodeOutputs::from_control(ImportedValue::Opaque, scopes) }
    }

    fn from_control(value: ImportedValue<'a>, scopes: &Scopes<'a>) -> NodeOutputs<'a> {
        NodeOutputs { control: PredicatedValue::new(value, scopes), outputs: Vec::new() }
    }
}

/// The state of a loop frame whose first Merge has been visited.
struct OpenLoop<'a> {
    loop_builder: LoopBuilder<'a>,
    /// The scopes that enclose the loop.
    outer_scopes: Scopes<'a>,
    /// The loop-carried variables, by their index in the frame.
    variables: HashMap<usize, LoopCarriedValue<'a>>,
    /// The variables' final values, once the first Exit has been visited.
    results: Option<Vec<ImportedValue<'a>>>,
}

impl<'a> OpenLoop<'a> {
    fn get_variable(&self, index: usize) -> Result<LoopCarriedValue<'a>> {
        self.variables.get(&index).cloned().context("a variable of the loop has no live Enter")
    }
}

struct BodyImporter<'b, 'a> {
    importer: &'b mut dyn NodeImporter<'a>,
    body: &'b Body<'a>,
    arguments: &'b [ImportedValue<'a>],
    /// The scopes that enclose the call of this body.
    outer_scopes: Scopes<'a>,
    /// The outputs of each visited node, by node index.
    node_outputs: HashMap<usize, NodeOutputs<'a>>,
    /// The state of each loop, by frame index.
    open_loops: HashMap<usize, OpenLoop<'a>>,
    switches: SwitchImporter<'a>,
}

/// Returns the body's results. `name_prefix` is prepended to the name of each node.
pub fn import_body<'a>(
    importer: &mut dyn NodeImporter<'a>,
    body: &Body<'a>,
    arguments: &[ImportedValue<'a>],
    name_prefix: &str,
    outer_scopes: &[Scope<'a>],
) -> Result<Vec<ImportedValue<'a>>> {
    let mut body_importer = BodyImporter {
        importer,
        body,
        arguments,
        outer_scopes: outer_scopes.into(),
        node_outputs: HashMap::new(),
        open_loops: HashMap::new(),
        switches: SwitchImporter::default(),
    };
    body_importer.visit_nodes(name_prefix)?;
    body.results.iter().map(|&source| body_importer.get_result(source)).collect()
}

impl<'a> BodyImporter<'_, 'a> {
    /// Returns the first error, but continues past it so that all unsupported ops are found.
    fn visit_nodes(&mut self, name_prefix: &str) -> Result<()> {
        let (body, builder) = (self.body, self.importer.builder());
        let mut first_error = None;
        for &node in &body.topological_order {
            let definition = &body.graph.nodes[node];
            let name = format!("{name_prefix}{}", definition.name);
            builder.current_name.replace(name.as_str().into());
            let result = self
                .visit_node(node, &name)
                .and_then(|outputs| builder.take_deferred_error().map(|()| outputs));
            let outputs = result.unwrap_or_else(|error| {
                first_error.get_or_insert_with(|| {
                    error.context(format!("in {} ({})", definition.name, definition.op))
                });
                NodeOutputs::from_control(ImportedValue::Unknown, &self.outer_scopes)
            });
            self.node_outputs.insert(node, outputs);
        }
        first_error.map_or(Ok(()), Err)
    }

    fn get_result(&self, source: EdgeSource) -> Result<ImportedValue<'a>> {
        let PredicatedValue { value, scopes } = self.get_value(source)?;
        if let Some(node) = source.node() {
            self.importer.require_output(&self.body.graph.nodes[node], &scopes)?;
        }
        Ok(value)
    }

    fn get_value(&self, source: EdgeSource) -> Result<PredicatedValue<'a>> {
        let (node, output_index) = match source {
            EdgeSource::Argument(index) => {
                return Ok(PredicatedValue::new(self.arguments[index].clone(), &self.outer_scopes));
            }
            EdgeSource::Output(node, output_index) => (node, output_index),
        };
        let name = &self.body.graph.nodes[node].name;
        let NodeOutputs { control, outputs } = self
            .node_outputs
            .get(&node)
            .with_context(|| format!("{name} is used outside its loop"))?;
        match control.value {
            ImportedValue::Dead | ImportedValue::Unknown => Ok(control.clone()),
            _ => outputs.get(output_index).cloned().with_context(|| {
                format!("the output {output_index} of {name} does not exist, or is not supported")
            }),
        }
    }

    /// The values on the node's data edges and on its control edges, without a loop's back edge. The
    /// Merge of a conditional ignores control edges. It also ignores dead inputs, unless all are dead.
    fn collect_inputs(&self, node: usize) -> Result<[Vec<PredicatedValue<'a>>; 2]> {
        let role = self.body.frames.get_role(node);
        let edges = self.body.graph.edges[node].as_ref().expect("only reachable nodes are visited");
        let mut inputs = match role {
            Some(LoopRole::Merge(frame, index)) => {
                let enter = self.body.frames[frame].variables[index].enter;
                vec![self.get_value(EdgeSource::Output(enter, 0))?]
            }
            _ => edges.data.iter().map(|&source| self.get_value(source)).collect::<Result<_>>()?,
        };
        if self.body.graph.nodes[node].op == "Merge" && role.is_none() {
            if !inputs.iter().all(PredicatedValue::is_dead) {
                inputs.retain(|input| !input.is_dead());
            }
            return Ok([inputs, Vec::new()]);
        }
        let get_control = |node| Some(self.node_outputs.get(node)?.control.clone());
        Ok([inputs, edges.control.iter().filter_map(get_control).collect()])
    }

    fn visit_node(&mut self, node: usize, name: &str) -> Result<NodeOutputs<'a>> {
        let definition = &self.body.graph.nodes[node];
        let [inputs, controls] = self.collect_inputs(node)?;
        let scopes = inputs
            .iter()
            .chain(&controls)
            .map(|input| &input.scopes)
            .max_by_key(|scopes| get_nesting_depth(scopes))
            .unwrap_or(&self.outer_scopes)
            .clone();
        if inputs.iter().chain(&controls).any(PredicatedValue::is_dead) {
            return Ok(NodeOutputs::from_control(ImportedValue::Dead, &scopes));
        }
        if let Some(role) = self.body.frames.get_role(node) {
            return self.import_loop_node(role, &inputs[0].value, &scopes);
        }
        let values: Vec<ImportedValue> = inputs.iter().map(|input| input.value.clone()).collect();
        let unknown_outputs = NodeOutputs::from_control(ImportedValue::Unknown, &scopes);
        Ok(match definition.op.as_str() {
            "Merge" | "Switch" | "_SwitchN" if values.iter().any(ImportedValue::is_unknown) => {
                unknown_outputs
            }
            "Merge" => {
                let PredicatedValue { value, scopes } = import_merge(&inputs)?;
                NodeOutputs::new(vec![value], &scopes)
            }
            "Switch" | "_SwitchN" => {
                let [data, selector] = &values[..] else {
                    bail!("expected 2 inputs, got {}", values.len())
                };
                let (selector, case_count) =
                    (selector.as_tensor()?, definition.get_optional("num_outs")?);
                let outputs = self.switches.import_switch(data, selector, case_count, &scopes)?;
                ensure!(
                    scopes.len() < MAX_BRANCH_DEPTH,
                    "the nesting of branches exceeds the limit of {MAX_BRANCH_DEPTH}"
                );
                NodeOutputs { outputs, ..NodeOutputs::from_control(ImportedValue::Opaque, &scopes) }
            }
            _ => match self.importer.import_node(definition, name, values, &scopes)? {
                Some(results) => NodeOutputs::new(results, &scopes),
                None => unknown_outputs,
            },
        })
    }

    /// A loop's Merge yields its variable in the condition region, its Switch yields it in the body
    /// region, and its Exit yields the final value.
    fn import_loop_node(
        &mut self,
        role: LoopRole,
        input: &ImportedValue<'a>,
        input_scopes: &Scopes<'a>,
    ) -> Result<NodeOutputs<'a>> {
        let (LoopRole::Merge(frame_index, index)
        | LoopRole::Switch(frame_index, index)
        | LoopRole::Exit(frame_index, index)) = role;
        let frame = &self.body.frames[frame_index];
        let mut open_loop = self.open_loops.remove(&frame_index).unwrap_or_else(|| OpenLoop {
            loop_builder: LoopBuilder::new(self.importer.builder()),
            outer_scopes: input_scopes.clone(),
            variables: HashMap::new(),
            results: None,
        });
        let [condition_scope, body_scope] = open_loop.loop_builder.regions.map(Scope::Loop);
        let outputs = match role {
            LoopRole::Merge(..) => {
                if get_nesting_depth(input_scopes) > get_nesting_depth(&open_loop.outer_scopes) {
                    open_loop.outer_scopes = input_scopes.clone();
                }
                let variable = open_loop
                    .loop_builder
                    .add_variable(input.clone(), frame.variables[index].is_invariant);
                let value = open_loop
                    .variables
                    .entry(index)
                    .or_insert(variable)
                    .get_value_in(LoopCarriedValue::CONDITION);
                NodeOutputs::new(vec![value], &push_scope(&open_loop.outer_scopes, condition_scope))
            }
            LoopRole::Switch(..) => {
                let value = open_loop.get_variable(index)?.get_value_in(LoopCarriedValue::BODY);
                NodeOutputs::new(
                    vec![ImportedValue::Opaque, value],
                    &push_scope(&open_loop.outer_scopes, body_scope),
                )
            }
            LoopRole::Exit(..) => {
                let results = match open_loop.results.take() {
                    Some(results) => results,
                    None => self.finish_loop(frame, &open_loop)?,
                };
                let value = open_loop.results.insert(results)[index].clone();
                NodeOutputs::new(vec![value], &open_loop.outer_scopes)
            }
        };
        self.open_loops.insert(frame_index, open_loop);
        Ok(outputs)
    }

    /// Adds the loop to the graph, and returns the final values of its variables.
    fn finish_loop(
        &self,
        frame: &Frame,
        open_loop: &OpenLoop<'a>,
    ) -> Result<Vec<ImportedValue<'a>>> {
        let pair_with_next_value = |index: usize| {
            let next_iteration = EdgeSource::Output(frame.variables[index].next_iteration, 0);
            Ok((open_loop.get_variable(index)?, self.get_value(next_iteration)?.value))
        };
        let variables =
            (0..frame.variables.len()).map(pair_with_next_value).collect::<Result<_>>()?;
        let condition =
            self.get_value(frame.condition.expect("a frame with an Exit has a Switch"))?.value;
        open_loop.loop_builder.finish(
            self.importer.checks(),
            &open_loop.outer_scopes,
            &condition,
            variables,
        )
    }
}

/// A sort key for scopes. A node belongs to the most deeply nested of its inputs' scopes.
fn get_nesting_depth(scopes: &[Scope]) -> (Option<RegionId>, usize) {
    (find_region(scopes), scopes.len())
}
