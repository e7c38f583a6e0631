//! The C side of a library: its header, and the source of the functions that the header declares.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use minijinja::{Environment, Value, context};

use crate::mlir::ENTRY_SYMBOL;
use crate::{CpuTarget, Graph, GraphIo};

pub struct CInterface {
    /// Every exported function starts with this and `_`.
    pub prefix: String,
    template_context: Value,
}

fn to_c_identifier(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_ascii_alphanumeric() { character } else { '_' })
        .collect()
}

fn escape_c_string(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    text.bytes().map(escape).collect()
}

impl CInterface {
    /// The functions of `libNAME.so` start with `NAME_`.
    pub fn new(graph: &Graph, target: &CpuTarget, library_path: &Path) -> CInterface {
        let stem = library_path.file_prefix().unwrap_or_default().to_string_lossy();
        let stem = to_c_identifier(stem.strip_prefix("lib").unwrap_or(&stem));
        // The runtime's own symbols start with `team_` and `abc_`.
        let is_valid_prefix = stem.starts_with(|character: char| character.is_ascii_alphabetic())
            && !["team", "abc"].contains(&stem.as_str());
        let (prefix, mut used_names) =
            (if is_valid_prefix { stem } else { format!("model{stem}") }, HashSet::new());
        let describe_parameter = |(index, io): (usize, &GraphIo)| {
            let (direction, qualifier) =
                if index < graph.inputs.len() { ("in", "const ") } else { ("out", "") };
            let mut name = format!("{direction}_{}", to_c_identifier(&io.name));
            while !used_names.insert(name.clone()) {
                name += &format!("_{index}");
            }
            let (node, pointer_type) = (
                io.name.escape_default().to_string(),
                format!("{qualifier}{} *", io.ty.dtype.c_name()),
            );
            context! { name, node, pointer_type, ty => io.ty.to_string(), element_count => io.ty.element_count() }
        };
        let parameters: Vec<Value> =
            graph.inputs.iter().chain(&graph.outputs).enumerate().map(describe_parameter).collect();
        let messages: Vec<String> = graph
            .status
            .iter()
            .flat_map(|status| &status.messages)
            .map(|message| escape_c_string(message))
            .collect();
        CInterface {
            template_context: context! { prefix => prefix.as_str(), parameters, messages, cpu => target.cpu.as_str(), entry => ENTRY_SYMBOL },
            prefix,
        }
    }

    /// Identifies a header that abc wrote, and so may overwrite.
    pub const HEADER_START: &str = "// Written by abc graph build";

    pub fn render_header(&self) -> Result<String> {
        Ok(Environment::new()
            .render_str(include_str!("model.h.in"), self.template_context.clone())?
            + "\n")
    }

    /// `build_context` has the variables of `entry.c.in` that depend on how the graph was lowered.
    pub(super) fn render_source(&self, build_context: Value) -> Result<String> {
        let entry = Environment::new().render_str(
            include_str!("entry.c.in"),
            context! { ..build_context, ..self.template_context.clone() },
        )?;
        Ok([include_str!("runtime.c"), &self.render_header()?.replace("#pragma once", ""), &entry]
            .concat())
    }

    pub(super) fn render_version_script(&self) -> String {
        let names = ["open", "close", "run", "run_list", "get_error_message", "set_kernel_times"]
            .map(|name| format!("{}_{name};", self.prefix));
        format!("{{ global: {} local: *; }};", names.join(" "))
    }
}
