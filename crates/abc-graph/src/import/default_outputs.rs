//! Selects a graph's outputs when the user names none.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::body::Body;
use super::proto::NodeDef;

/// The nodes that have no consumer. Constants and placeholders are returned only if every other
/// node has a consumer.
pub fn find_default_outputs(nodes: &[NodeDef]) -> Result<Vec<String>> {
    let inputs = nodes.iter().flat_map(|node| &node.input);
    let consumed_names: HashSet<&str> =
        inputs.filter_map(|input| input.trim_start_matches('^').split(':').next()).collect();
    let (sources, computed): (Vec<&NodeDef>, Vec<&NodeDef>) = nodes
        .iter()
        .filter(|node| !consumed_names.contains(node.name.as_str()))
        .filter(|node| !["NoOp", "Assert"].contains(&node.op.as_str()))
        .partition(|node| ["Const", "Placeholder"].contains(&node.op.as_str()));
    // TensorFlow's lowering to Switch nodes adds pivots: Identity nodes that mark a branch and may have
    // no consumer. A pivot inside a loop has no single value, so the results of the frozen function
    // are recognized by their names instead.
    let has_switch = nodes.iter().any(|node| node.op == "Switch" || node.op == "_SwitchN");
    let function_results = computed
        .iter()
        .copied()
        .filter(|node| has_switch && is_function_result(&node.name))
        .collect();
    if let Some(outputs) =
        [function_results, computed, sources].into_iter().find(|nodes| !nodes.is_empty())
    {
        return Ok(outputs.into_iter().map(|node| node.name.clone()).collect());
    }
    // If the cause is a cycle, that is the more useful error.
    let all_names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    Body::new(nodes, &[], &all_names, &HashSet::new())?;
    bail!("the graph has no default output. Name one with --output")
}

/// Freezing names a function's results `Identity`, `Identity_1` and so on.
fn is_function_result(name: &str) -> bool {
    name.strip_prefix("Identity").is_some_and(|suffix| {
        suffix.is_empty()
            || suffix.strip_prefix('_').is_some_and(|index| index.parse::<u32>().is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_outputs(nodes: &[(&str, &str, &[&str])]) -> Vec<String> {
        let create_node = |&(name, op, inputs): &(&str, &str, &[&str])| NodeDef {
            name: name.into(),
            op: op.into(),
            input: inputs.iter().map(|&input| input.into()).collect(),
            ..NodeDef::default()
        };
        find_default_outputs(&nodes.iter().map(create_node).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn constants_are_outputs_only_if_nothing_is_computed() {
        assert_eq!(find_outputs(&[("a", "Const", &[]), ("b", "NoOp", &[])]), ["a"]);
        assert_eq!(
            find_outputs(&[("a", "Const", &[]), ("b", "Const", &[]), ("c", "Neg", &["b:0"])]),
            ["c"]
        );
    }

    #[test]
    fn pivots_of_a_lowered_function_are_not_outputs() {
        let outputs = find_outputs(&[
            ("switch", "Switch", &[]),
            ("pivot", "Identity", &["switch:1"]),
            ("Identity_1", "Identity", &["switch"]),
            ("Identity_x", "Identity", &["switch"]),
        ]);
        assert_eq!(outputs, ["Identity_1"]);
    }
}
