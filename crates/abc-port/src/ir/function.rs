//! Functions and their basic blocks.

use std::collections::HashMap;
use std::str::Lines;

use super::instruction::Instruction;
use super::syntax::{parse_symbol, slice_from, split_list, split_tokens};

/// Maps each SSA value of a function to the instruction that defines it.
pub type Definitions<'f, 'a> = HashMap<&'a str, &'f Instruction<'a>>;

pub struct Function<'a> {
    pub symbol: &'a str,
    pub return_type: &'a str,
    /// As printed, such as `ptr noalias %0`.
    pub parameters: Vec<&'a str>,
    /// A reference to its `DISubprogram`.
    pub debug_node: Option<&'a str>,
    /// Empty for a declaration.
    pub blocks: Vec<BasicBlock<'a>>,
}

pub struct BasicBlock<'a> {
    /// As a branch refers to it, such as `%4`.
    pub label: String,
    pub instructions: Vec<Instruction<'a>>,
}

impl<'a> Function<'a> {
    /// Parses a `define` or `declare` line. The result has no blocks.
    pub fn parse_signature(line: &'a str) -> Option<Function<'a>> {
        let tokens = split_tokens(line);
        let name_index = tokens.iter().position(|token| token.starts_with('@'))?;
        Some(Function {
            symbol: parse_symbol(tokens[name_index])?,
            return_type: tokens[name_index - 1],
            parameters: split_list(tokens[name_index]),
            debug_node: tokens.iter().skip_while(|token| **token != "!dbg").nth(1).copied(),
            blocks: Vec::new(),
        })
    }

    /// Consumes `lines`, an iterator over `module_text`, up to the function's closing brace.
    pub(super) fn parse_body(&mut self, module_text: &'a str, lines: &mut Lines<'a>) {
        // An unlabelled entry block is numbered after the unnamed parameters.
        let entry_label = format!("%{}", self.parameters.len());
        let mut block = BasicBlock { label: entry_label, instructions: Vec::new() };
        while let Some(mut line) = lines.next().filter(|line| *line != "}") {
            // A switch is the only instruction that spans several lines.
            if line.starts_with("  switch ") {
                let last_line = lines.find(|line| line.starts_with("  ]")).unwrap_or(line);
                let from_first = slice_from(module_text, line);
                let from_last = slice_from(module_text, last_line);
                line = &from_first[..from_first.len() - from_last.len() + last_line.len()];
            }
            if line.starts_with(' ') {
                block.instructions.push(Instruction::parse(line.trim()));
            } else if let Some((label, _)) = line.split_once(':') {
                let next_block =
                    BasicBlock { label: format!("%{label}"), instructions: Vec::new() };
                self.blocks.push(std::mem::replace(&mut block, next_block));
            }
        }
        self.blocks.push(block);
        self.blocks.retain(|block| !block.instructions.is_empty());
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    pub fn filter_by_opcode(&self, opcode: &str) -> impl Iterator<Item = &Instruction<'a>> {
        self.instructions().filter(move |instruction| instruction.opcode == opcode)
    }

    pub fn index_definitions(&self) -> Definitions<'_, 'a> {
        self.instructions()
            .filter(|instruction| !instruction.result.is_empty())
            .map(|instruction| (instruction.result, instruction))
            .collect()
    }

    /// Returns the index of the parameter named `value`.
    pub fn find_parameter(&self, value: &str) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.rsplit(' ').next() == Some(value))
    }
}
