//! From a GraphDef to a `Graph`.

mod attributes;
mod body;
mod checks;
mod file;
mod frames;
mod importer;
mod item;
mod ops;
mod walk;

#[allow(clippy::enum_variant_names)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::graph::GraphBuilder;
use crate::{Graph, TensorType};
use attributes::PartialShape;
use body::Body;
use importer::Importer;
use proto::{GraphDef, NodeDef};
use walk::BodyImporter;

const MAX_LISTED_NODE_COUNT: usize = 10;
/// Before this version, an empty shape was an unknown one.
const SCALAR_PLACEHOLDER_VERSION: i32 = 22;
/// Each list whose shape depends on another's takes a pass of its own.
const MAX_IMPORT_PASSES: usize = 100;

/// The type of each list's items, by the node that makes the list.
type ListElementTypes = HashMap<String, TensorType>;

/// Which part of a graph is wanted.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Nodes' names, with `:N` for a later output. Without any, all those that feed no other.
    pub outputs: Vec<String>,
    /// For placeholders. Any other node that is given a shape becomes an input too.
    pub shapes: BTreeMap<String, Vec<usize>>,
}

impl Graph {
    pub fn load(path: &Path, selection: &ImportOptions) -> Result<Graph> {
        let load = || {
            let mut bytes = Vec::new();
            ensure!(
                !path.is_dir(),
                "it is a folder; a SavedModel has to be frozen into a GraphDef"
            );
            let source = File::open(path)?;
            file::check_size(source.metadata()?.len())?;
            source.take(file::MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            Graph::import(bytes, selection)
        };
        load().with_context(|| format!("cannot import {}", path.display()))
    }

    /// Takes a GraphDef in binary or in text.
    pub fn import(graph_def: Vec<u8>, selection: &ImportOptions) -> Result<Graph> {
        let GraphDef { node: mut nodes, library, versions, .. } =
            file::parse_graph_def(graph_def.into())?;
        if versions.unwrap_or_default().producer < SCALAR_PLACEHOLDER_VERSION {
            let fed = nodes.iter_mut().filter(|node| selection.shapes.contains_key(&node.name));
            let is_bare = |node: &&mut NodeDef| {
                node.get::<PartialShape>("shape").is_ok_and(|shape| shape == Some(Vec::new()))
            };
            fed.filter(is_bare).for_each(|node| _ = node.attr.remove("shape"));
        }
        let functions = library.unwrap_or_default().function;
        let outputs = if selection.outputs.is_empty() {
            find_default_outputs(&nodes)?
        } else {
            selection.outputs.clone()
        };
        let places: HashMap<&str, usize> =
            nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
        if let Some(name) = selection.shapes.keys().find(|name| !places.contains_key(name.as_str()))
        {
            let inputs =
                nodes.iter().filter(|node| node.op == "Placeholder").map(|node| &node.name);
            bail!(
                "it has no node {name}; its placeholders are: {}",
                format_node_list(inputs.collect())
            );
        }
        ensure!(
            outputs.iter().all(|output| !output.starts_with('^')),
            "an output cannot be a control edge"
        );
        let body = Body::new(
            &nodes,
            &[],
            &outputs,
            &selection.shapes.keys().map(String::as_str).collect(),
        )?;
        let mut lists = ListElementTypes::new();
        // A list's shape may show only when a loop first writes to it, and then we start again.
        for _ in 0..MAX_IMPORT_PASSES {
            let builder = GraphBuilder::default();
            let mut importer = Importer::new(&builder, selection, &functions, lists.clone());
            let results = BodyImporter::import_body(&mut importer, &body, &[], "", &[]);
            if importer.list_types.len() > lists.len() {
                lists = importer.list_types;
                continue;
            }
            check_ops_supported(&importer.unsupported_ops).map_err(|refusal| match &results {
                Err(other) => anyhow!("{refusal}\nBesides, {other:#}"),
                Ok(_) => refusal,
            })?;
            let port = |(item, name): (&item::ImportedValue, &String)| {
                Ok(item
                    .as_tensor()
                    .with_context(|| format!("{name} cannot be an output"))?
                    .to_graph_io(name))
            };
            let outputs = results?.iter().zip(&outputs).map(port).collect::<Result<_>>()?;
            importer.inputs.sort_by_key(|input| places[input.name.as_str()]);
            let status = importer.checks.finish()?;
            return builder.finish(importer.inputs, outputs, status);
        }
        bail!("more than {MAX_IMPORT_PASSES} lists wait for each other's shapes")
    }
}

fn find_default_outputs(nodes: &[NodeDef]) -> Result<Vec<String>> {
    let edges = nodes.iter().flat_map(|node| &node.input);
    let used: HashSet<&str> =
        edges.filter_map(|edge| edge.trim_start_matches('^').split(':').next()).collect();
    let ends = nodes.iter().filter(|node| !used.contains(node.name.as_str()));
    let names = |kept: &dyn Fn(&str) -> bool| {
        ends.clone().filter(|node| kept(&node.op)).map(|node| node.name.clone()).collect::<Vec<_>>()
    };
    let is_idle = |op: &str| ["NoOp", "Assert"].contains(&op);
    let is_source = |op: &str| ["Const", "Placeholder"].contains(&op);
    // Freezing leaves the pivots of branches and loops behind, and those of a loop have no one value.
    let frozen = |name: &String| {
        name.strip_prefix("Identity").is_some_and(|rest| {
            rest.is_empty()
                || rest.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok())
        })
    };
    let computed = names(&|op| !is_idle(op) && !is_source(op));
    let has_frames = nodes.iter().any(|node| node.op == "Switch" || node.op == "_SwitchN");
    let returned = computed.iter().filter(|name| has_frames && frozen(name)).cloned().collect();
    if let Some(outputs) =
        [returned, computed, names(&is_source)].into_iter().find(|names| !names.is_empty())
    {
        return Ok(outputs);
    }
    let all: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    Body::new(nodes, &[], &all, &HashSet::new())?;
    bail!("no node is an output by itself; name one with --output")
}

fn format_node_list(names: Vec<&String>) -> String {
    let shown: Vec<&str> =
        names.iter().take(MAX_LISTED_NODE_COUNT).map(|name| name.as_str()).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn check_ops_supported(unsupported: &BTreeMap<&str, BTreeSet<String>>) -> Result<()> {
    let line = |(op, nodes): (&&str, &BTreeSet<String>)| {
        format!("\n  {op}: {}", format_node_list(nodes.iter().collect()))
    };
    let has_variables =
        unsupported.keys().any(|op| op.contains("Variable") || op.starts_with("VarHandle"));
    let advice = if has_variables {
        "\nIt has variables: freeze it first, with convert_variables_to_constants_v2."
    } else {
        ""
    };
    ensure!(
        unsupported.is_empty(),
        "these ops are not supported:{}{advice}",
        unsupported.iter().map(line).collect::<String>()
    );
    Ok(())
}
