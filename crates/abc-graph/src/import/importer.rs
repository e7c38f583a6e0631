//! Imports one node: a graph input, a function call, functional control flow, or an ordinary op.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::ImportOptions;
use super::body::Body;
use super::body_importer::{NodeImporter, import_body};
use super::checks::RuntimeChecks;
use super::edges::EdgeSource;
use super::input_type::resolve_input_type;
use super::loop_builder::{LoopBuilder, LoopCarriedValue};
use super::ops::{self, OpContext};
use super::proto::{Callee, FunctionDef, NodeDef};
use super::scope::{Scope, push_scope};
use super::switch_merge::build_case_conditions;
use super::value::{ImportedValue, ListElementTypes};
use crate::ir::{Expr, GraphBuilder, GraphIo, Op};

const MAX_CALL_DEPTH: usize = 50;
/// The limit on the number of nodes after functions are inlined.
const MAX_NODE_COUNT: usize = 2_000_000;

pub struct Importer<'a> {
    builder: &'a GraphBuilder,
    pub list_types: ListElementTypes,
    pub checks: RuntimeChecks<'a>,
    pub inputs: Vec<GraphIo>,
    /// The node names of each unsupported op.
    pub unsupported_ops: BTreeMap<&'a str, BTreeSet<String>>,
    options: &'a ImportOptions,
    functions: HashMap<&'a str, &'a FunctionDef>,
    bodies: HashMap<String, Rc<Body<'a>>>,
    call_depth: usize,
    node_count: usize,
}

impl<'a> Importer<'a> {
    pub fn new(
        builder: &'a GraphBuilder,
        options: &'a ImportOptions,
        library: &'a [FunctionDef],
        list_types: ListElementTypes,
    ) -> Importer<'a> {
        let functions = library
            .iter()
            .filter_map(|function| Some((function.signature.as_ref()?.name.as_str(), function)))
            .collect();
        Importer {
            builder,
            list_types,
            checks: RuntimeChecks::default(),
            inputs: Vec::new(),
            unsupported_ops: BTreeMap::new(),
            options,
            functions,
            bodies: HashMap::new(),
            call_depth: 0,
            node_count: 0,
        }
    }
}

impl<'a> NodeImporter<'a> for Importer<'a> {
    fn builder(&self) -> &'a GraphBuilder {
        self.builder
    }

    fn checks(&self) -> &RuntimeChecks<'a> {
        &self.checks
    }

    fn import_node(
        &mut self,
        node: &'a NodeDef,
        name: &str,
        inputs: Vec<ImportedValue<'a>>,
        scopes: &[Scope<'a>],
    ) -> Result<Option<Vec<ImportedValue<'a>>>> {
        self.node_count += 1;
        ensure!(
            self.node_count <= MAX_NODE_COUNT,
            "the graph exceeds the limit of {MAX_NODE_COUNT} nodes after inlining its functions"
        );
        let is_input = self.options.shapes.contains_key(name) || node.op == "Placeholder";
        let get_callee = |attribute| node.get::<Callee>(attribute).map(|callee| callee.name);
        Ok(Some(match node.op.as_str() {
            _ if is_input && self.call_depth == 0 => {
                vec![ImportedValue::Tensor(self.import_input(node)?)]
            }
            "PartitionedCall" | "StatefulPartitionedCall" => {
                self.inline_call(&get_callee("f")?, name, &inputs, scopes)?
            }
            "If" | "StatelessIf" => {
                let branches = [get_callee("then_branch")?, get_callee("else_branch")?];
                self.import_branches(&branches, name, &inputs, scopes, |selector| {
                    let predicate = selector.to_predicate();
                    Ok(vec![predicate, !predicate])
                })?
            }
            "Case" | "StatelessCase" => {
                let branches: Vec<String> = node
                    .get::<Vec<Callee>>("branches")?
                    .into_iter()
                    .map(|callee| callee.name)
                    .collect();
                self.import_branches(&branches, name, &inputs, scopes, |selector| {
                    Ok(build_case_conditions(selector.reshape(&[])?, branches.len()).collect())
                })?
            }
            "While" | "StatelessWhile" => {
                self.import_while(&get_callee("cond")?, &get_callee("body")?, name, inputs, scopes)?
            }
            op if self.functions.contains_key(op) => self.inline_call(op, name, &inputs, scopes)?,
            op => {
                let Some(lowering) = ops::find_lowering(op) else {
                    self.unsupported_ops.entry(op).or_default().insert(name.to_owned());
                    return Ok(None);
                };
                node.check_attribute_names()?;
                let context = OpContext {
                    node,
                    name,
                    inputs,
                    builder: self.builder,
                    checks: &self.checks,
                    scopes,
                };
                return lowering.apply(context, &mut self.list_types);
            }
        }))
    }

    /// Only outputs that the user named are checked. The default outputs may include the pivot nodes
    /// of both branches of a condition.
    fn require_output(&self, node: &NodeDef, scopes: &[Scope<'a>]) -> Result<()> {
        if self.call_depth > 0 || self.options.outputs.is_empty() || scopes.is_empty() {
            return Ok(());
        }
        match self.checks.compute_reachability(scopes) {
            Some(is_reached) => {
                let message = format!("in {} ({}): its branch is not taken", node.name, node.op);
                self.checks.add_check(&[], is_reached, message)
            }
            None => Ok(()),
        }
    }
}

impl<'a> Importer<'a> {
    fn import_input(&mut self, node: &NodeDef) -> Result<Expr<'a>> {
        let ty = resolve_input_type(node, self.options.shapes.get(&node.name))?;
        let input = self.builder.add_op(Op::Input, &[], ty);
        self.inputs.push(input.to_graph_io(&node.name));
        Ok(input)
    }

    fn get_function_body(&mut self, name: &str, argument_count: usize) -> Result<Rc<Body<'a>>> {
        let function = *self
            .functions
            .get(name)
            .with_context(|| format!("the function {name} is not in the graph's library"))?;
        let signature =
            function.signature.as_ref().expect("`functions` is keyed by the signature's name");
        ensure!(
            signature.input_arg.len() == argument_count,
            "the function {name} takes {} arguments, but is called with {argument_count}",
            signature.input_arg.len()
        );
        if !self.bodies.contains_key(name) {
            let parameters: Vec<&str> =
                signature.input_arg.iter().map(|parameter| parameter.name.as_str()).collect();
            let data_results =
                signature.output_arg.iter().map(|result| function.ret.get(&result.name).cloned());
            let control_results =
                function.control_ret.values().map(|node| Some(format!("^{node}")));
            let results: Vec<String> =
                data_results.chain(control_results).collect::<Option<_>>().with_context(|| {
                    format!("the function {name} does not define all its results")
                })?;
            let body = Body::new(&function.node_def, &parameters, &results, &HashSet::new());
            self.bodies.insert(
                name.to_owned(),
                body.with_context(|| format!("in the function {name}"))?.into(),
            );
        }
        Ok(self.bodies[name].clone())
    }

    fn inline_call(
        &mut self,
        function: &str,
        caller: &str,
        arguments: &[ImportedValue<'a>],
        scopes: &[Scope<'a>],
    ) -> Result<Vec<ImportedValue<'a>>> {
        let body = self.get_function_body(function, arguments.len())?;
        ensure!(
            self.call_depth < MAX_CALL_DEPTH,
            "the function {function} is recursive, or calls nest deeper than the limit of {MAX_CALL_DEPTH}"
        );
        self.call_depth += 1;
        let results = import_body(self, &body, arguments, &format!("{caller}/"), scopes);
        self.call_depth -= 1;
        self.builder.current_name.replace(caller.into());
        results
    }

    /// Imports an `If` or a `Case`. `build_conditions` maps the first input to one predicate for each
    /// of `functions`.
    fn import_branches(
        &mut self,
        functions: &[String],
        name: &str,
        inputs: &[ImportedValue<'a>],
        scopes: &[Scope<'a>],
        build_conditions: impl Fn(Expr<'a>) -> Result<Vec<Expr<'a>>>,
    ) -> Result<Vec<ImportedValue<'a>>> {
        let (selector, arguments) =
            inputs.split_first().context("expected at least 1 input, got 0")?;
        if matches!(selector, ImportedValue::Unknown) {
            let results = functions
                .iter()
                .map(|function| self.inline_call(function, name, arguments, scopes))
                .collect::<Result<Vec<_>>>()?;
            return Ok(vec![ImportedValue::Unknown; results.first().map_or(0, Vec::len)]);
        }
        let mut merged_results: Option<Vec<ImportedValue>> = None;
        let conditions = build_conditions(selector.as_tensor()?)?;
        let feasible_branches: Vec<_> = functions
            .iter()
            .zip(conditions)
            .filter(|(_, condition)| condition.as_scalar().is_none_or(|value| value.to_i64() != 0))
            .collect();
        for (index, &(function, condition)) in feasible_branches.iter().enumerate().rev() {
            // The branches nest as an if-else chain, in which the last has no condition of its own.
            let else_scopes =
                feasible_branches[..index].iter().map(|&(_, other)| Scope::Branch(other, false));
            let then_scope = merged_results.is_some().then_some(Scope::Branch(condition, true));
            let scopes: Vec<Scope> =
                scopes.iter().copied().chain(else_scopes).chain(then_scope).collect();
            let results = self.inline_call(function, name, arguments, &scopes)?;
            merged_results = Some(match merged_results {
                Some(else_results) => results
                    .into_iter()
                    .zip(else_results)
                    .map(|(on_true, on_false)| ImportedValue::if_else(condition, on_true, on_false))
                    .collect::<Result<_>>()?,
                None => results,
            });
        }
        merged_results.context("expected at least 1 branch, got 0")
    }

    fn import_while(
        &mut self,
        condition_function: &str,
        body_function: &str,
        name: &str,
        inputs: Vec<ImportedValue<'a>>,
        scopes: &[Scope<'a>],
    ) -> Result<Vec<ImportedValue<'a>>> {
        let (body, loop_builder) =
            (self.get_function_body(body_function, inputs.len())?, LoopBuilder::new(self.builder));
        ensure!(
            body.results.len() == inputs.len(),
            "the loop has {} variables, but its body returns {} values",
            inputs.len(),
            body.results.len()
        );
        let is_invariant = |index: usize| {
            body.graph.skip_identities(body.results[index]) == EdgeSource::Argument(index)
        };
        let variables: Vec<LoopCarriedValue> = inputs
            .into_iter()
            .enumerate()
            .map(|(index, initial_value)| {
                loop_builder.add_variable(initial_value, is_invariant(index))
            })
            .collect();
        let get_arguments = |region| {
            variables.iter().map(|variable| variable.get_value_in(region)).collect::<Vec<_>>()
        };
        let [condition_scopes, body_scopes] =
            loop_builder.regions.map(|region| push_scope(scopes, Scope::Loop(region)));
        let [condition] = &self.inline_call(
            condition_function,
            name,
            &get_arguments(LoopCarriedValue::CONDITION),
            &condition_scopes,
        )?[..] else {
            bail!("the loop condition must return exactly one value")
        };
        let next_values = self.inline_call(
            body_function,
            name,
            &get_arguments(LoopCarriedValue::BODY),
            &body_scopes,
        )?;
        loop_builder.finish(
            &self.checks,
            scopes,
            condition,
            variables.into_iter().zip(next_values).collect(),
        )
    }
}
