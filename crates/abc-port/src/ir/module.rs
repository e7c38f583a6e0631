//! A module and its global variables.

use std::collections::HashMap;

use super::function::Function;
use super::syntax::{parse_symbol, slice_from, split_tokens, split_top_level};

#[derive(Default)]
pub struct Module<'a> {
    pub globals: Vec<Global<'a>>,
    /// Both definitions and declarations.
    pub functions: Vec<Function<'a>>,
    /// The text of each named type, by `%name`.
    pub(super) named_types: HashMap<&'a str, &'a str>,
    /// The text of each metadata node, by `!number`.
    pub(super) metadata: HashMap<&'a str, &'a str>,
}

pub struct Global<'a> {
    pub symbol: &'a str,
    pub is_constant: bool,
    pub value_type: &'a str,
    /// `None` for an external declaration.
    pub initializer: Option<&'a str>,
    /// References to its `DIGlobalVariableExpression`s: one per variable of a COMMON block.
    pub debug_nodes: Vec<&'a str>,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Module<'a> {
        let mut module = Module::default();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            match (line.as_bytes().first(), line.split_once(" = ")) {
                (Some(b'!'), Some((name, node))) => _ = module.metadata.insert(name, node),
                (Some(b'%'), Some((name, body))) => {
                    module.named_types.insert(name, body.trim_start_matches("type "));
                }
                (Some(b'@'), Some((name, body))) => {
                    module.globals.extend(Global::parse(name, body));
                }
                _ if line.starts_with("declare ") => {
                    module.functions.extend(Function::parse_signature(line));
                }
                _ if line.starts_with("define ") => {
                    let Some(mut function) = Function::parse_signature(line) else { continue };
                    function.parse_body(text, &mut lines);
                    module.functions.push(function);
                }
                _ => {}
            }
        }
        module
    }

    pub fn defined_functions(&self) -> impl Iterator<Item = &Function<'a>> {
        self.functions.iter().filter(|function| !function.blocks.is_empty())
    }
}

impl<'a> Global<'a> {
    fn parse(name: &'a str, body: &'a str) -> Option<Global<'a>> {
        let clauses = split_top_level(body, b',');
        let tokens = split_tokens(clauses.first()?);
        let keyword_index =
            tokens.iter().position(|token| matches!(*token, "global" | "constant"))?;
        Some(Global {
            symbol: parse_symbol(name)?,
            is_constant: tokens[keyword_index] == "constant",
            value_type: tokens.get(keyword_index + 1)?,
            initializer: tokens.get(keyword_index + 2).map(|token| slice_from(clauses[0], token)),
            debug_nodes: clauses.iter().filter_map(|clause| clause.strip_prefix("!dbg ")).collect(),
        })
    }
}
