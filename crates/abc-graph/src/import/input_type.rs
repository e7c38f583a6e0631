//! The tensor type of a graph input.

use anyhow::{Context, Result, ensure};

use super::attributes::{PartialShape, is_shape_compatible};
use super::proto::NodeDef;
use crate::{DType, TensorType};

/// The attributes that may hold the dtype of a node's first output, in order of precedence.
const DTYPE_ATTRIBUTES: [&str; 6] = ["dtype", "DstT", "out_type", "output_type", "Tparams", "T"];
/// The name prefixes of the ops that return bool. Their `T` is the dtype of their operands.
const PREDICATE_OP_PREFIXES: [&str; 8] =
    ["Less", "Greater", "Equal", "NotEqual", "Logical", "Is", "All", "Any"];

/// `node` is a placeholder, or any node for which the user has given a shape.
pub fn resolve_input_type(
    node: &NodeDef,
    requested_shape: Option<&Vec<usize>>,
) -> Result<TensorType> {
    let shape = resolve_shape(node, requested_shape)?;
    TensorType::new(resolve_dtype(node)?, &shape)
}

fn resolve_shape(node: &NodeDef, requested_shape: Option<&Vec<usize>>) -> Result<Vec<usize>> {
    let declared_shape = node.get_or::<PartialShape>("shape", None)?;
    let format_lengths = |unknown_length: &str| {
        let format_length = |length: &Option<usize>| {
            length.map_or(unknown_length.to_owned(), |length| length.to_string())
        };
        Some(declared_shape.as_ref()?.iter().map(format_length).collect::<Vec<_>>().join(","))
    };
    let description =
        format_lengths("?").map_or("unknown".to_owned(), |lengths| format!("[{lengths}]"));
    if let Some(shape) = requested_shape {
        ensure!(
            is_shape_compatible(&declared_shape, shape),
            "the given shape {shape:?} does not match the declared shape {description}"
        );
        return Ok(shape.clone());
    }
    declared_shape.clone().and_then(|lengths| lengths.into_iter().collect()).with_context(|| {
        let example = format_lengths("1").unwrap_or("1,224,224,3".to_owned());
        format!(
            "the declared shape is {description}. Give a static shape, as in --shape {}={example}",
            node.name
        )
    })
}

fn resolve_dtype(node: &NodeDef) -> Result<DType> {
    if PREDICATE_OP_PREFIXES.iter().any(|prefix| node.op.starts_with(prefix)) {
        return Ok(DType::Bool);
    }
    let attribute = DTYPE_ATTRIBUTES.into_iter().find(|name| node.attr.contains_key(*name));
    node.get(attribute.unwrap_or("dtype"))
}
