//! Selects the part of a GraphDef to import.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Node names, with `:N` for an output other than the first. If empty, the nodes that have no
    /// consumer are the outputs.
    pub outputs: Vec<String>,
    /// Static shapes for placeholders, by node name. Any other node named here also becomes an input.
    pub shapes: BTreeMap<String, Vec<usize>>,
}
