//! The stages of an import, from a file to a `Graph`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::ImportOptions;
use super::attributes::PartialShape;
use super::body::Body;
use super::body_importer::import_body;
use super::default_outputs::find_default_outputs;
use super::importer::Importer;
use super::parser::{MAX_FILE_BYTES, check_size, parse_graph_def};
use super::proto::{FunctionDef, GraphDef, NodeDef};
use super::value::{ImportedValue, ListElementTypes};
use crate::Graph;
use crate::ir::GraphBuilder;

const MAX_LISTED_NODE_COUNT: usize = 10;
/// Before this GraphDef version, a placeholder with the shape `[]` had an unknown shape.
const SCALAR_PLACEHOLDER_VERSION: i32 = 22;
/// Each tensor list whose element shape depends on another list's needs one more import pass.
const MAX_IMPORT_PASSES: usize = 100;

impl Graph {
    /// Imports the GraphDef file at `path`.
    pub fn load(path: &Path, options: &ImportOptions) -> Result<Graph> {
        read_graph_file(path)
            .and_then(|bytes| Graph::import(bytes, options))
            .with_context(|| format!("cannot import {}", path.display()))
    }

    /// Imports a GraphDef in binary or text format.
    pub fn import(graph_def: Vec<u8>, options: &ImportOptions) -> Result<Graph> {
        let _span = tracing::info_span!("import").entered();
        let GraphDef { node: mut nodes, library, versions, .. } =
            parse_graph_def(graph_def.into())?;
        if versions.unwrap_or_default().producer < SCALAR_PLACEHOLDER_VERSION {
            remove_legacy_unknown_shapes(&mut nodes, options);
        }
        let outputs = if options.outputs.is_empty() {
            find_default_outputs(&nodes)?
        } else {
            options.outputs.clone()
        };
        tracing::info!(node_count = nodes.len(), ?outputs, "parsed the GraphDef");
        check_fed_nodes_exist(&nodes, options)?;
        if let Some(output) = outputs.iter().find(|output| output.starts_with('^')) {
            bail!("the output {output} is a control edge. Name a node or NODE:INDEX");
        }
        let fed_nodes = options.shapes.keys().map(String::as_str).collect();
        let body = Body::new(&nodes, &[], &outputs, &fed_nodes)?;
        build_graph(&body, &library.unwrap_or_default().function, &outputs, options)
    }
}

fn read_graph_file(path: &Path) -> Result<Vec<u8>> {
    ensure!(
        !path.is_dir(),
        "expected a GraphDef file, found a directory. Freeze a SavedModel into a GraphDef first"
    );
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    check_size(file.metadata()?.len())?;
    // A pipe has no size, so the read is bounded too.
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Removes the `shape` attribute `[]` from each node that `options` gives a shape.
fn remove_legacy_unknown_shapes(nodes: &mut [NodeDef], options: &ImportOptions) {
    for node in nodes.iter_mut().filter(|node| options.shapes.contains_key(&node.name)) {
        if node.get::<PartialShape>("shape").is_ok_and(|shape| shape == Some(Vec::new())) {
            node.attr.remove("shape");
        }
    }
}

fn check_fed_nodes_exist(nodes: &[NodeDef], options: &ImportOptions) -> Result<()> {
    let names: HashSet<&String> = nodes.iter().map(|node| &node.name).collect();
    let Some(name) = options.shapes.keys().find(|name| !names.contains(name)) else {
        return Ok(());
    };
    let placeholders = nodes.iter().filter(|node| node.op == "Placeholder").map(|node| &node.name);
    bail!(
        "the graph has no node {name}. Its placeholders are: {}",
        format_node_list(placeholders.collect())
    )
}

/// The element type of a list may only become known at the first write to it, inside a loop that
/// already carries the list. The import is then repeated with that type.
fn build_graph(
    body: &Body,
    functions: &[FunctionDef],
    outputs: &[String],
    options: &ImportOptions,
) -> Result<Graph> {
    let mut list_types = ListElementTypes::new();
    for _ in 0..MAX_IMPORT_PASSES {
        let builder = GraphBuilder::default();
        let mut importer = Importer::new(&builder, options, functions, list_types.clone());
        let results = import_body(&mut importer, body, &[], "", &[]);
        if importer.list_types.len() > list_types.len() {
            list_types = importer.list_types;
            continue;
        }
        check_ops_supported(&importer.unsupported_ops).map_err(|error| match &results {
            Err(other_error) => anyhow!("{error}\nThere is also another error: {other_error:#}"),
            Ok(_) => error,
        })?;
        let create_output = |(value, name): (&ImportedValue, &String)| {
            let tensor =
                value.as_tensor().with_context(|| format!("{name} cannot be an output"))?;
            Ok(tensor.to_graph_io(name))
        };
        let outputs = results?.iter().zip(outputs).map(create_output).collect::<Result<_>>()?;
        let node_indices: HashMap<&String, usize> =
            body.graph.nodes.iter().map(|node| &node.name).zip(0..).collect();
        importer.inputs.sort_by_key(|input| node_indices[&input.name]);
        let status = importer.checks.finish()?;
        return builder.finish(importer.inputs, outputs, status);
    }
    bail!(
        "the element shapes of the tensor lists are still unknown after {MAX_IMPORT_PASSES} passes"
    )
}

/// `unsupported_ops` has the node names of each op.
fn check_ops_supported(unsupported_ops: &BTreeMap<&str, BTreeSet<String>>) -> Result<()> {
    let format_line = |(op, nodes): (&&str, &BTreeSet<String>)| {
        format!("\n  {op}: {}", format_node_list(nodes.iter().collect()))
    };
    let has_variables =
        unsupported_ops.keys().any(|op| op.contains("Variable") || op.starts_with("VarHandle"));
    let hint = if has_variables {
        "\nThe graph has variables. Freeze it first with convert_variables_to_constants_v2."
    } else {
        ""
    };
    ensure!(
        unsupported_ops.is_empty(),
        "these ops are not supported:{}{hint}",
        unsupported_ops.iter().map(format_line).collect::<String>()
    );
    Ok(())
}

fn format_node_list(names: Vec<&String>) -> String {
    let listed_names: Vec<&str> =
        names.iter().take(MAX_LISTED_NODE_COUNT).map(|name| name.as_str()).collect();
    match names.len() - listed_names.len() {
        0 => listed_names.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed_names.join(", ")),
    }
}
