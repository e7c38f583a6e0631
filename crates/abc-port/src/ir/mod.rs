//! Parses the textual LLVM IR that flang and clang emit, so that abc itself needs no libLLVM.
//!
//! It relies on the layout of LLVM's printer: one definition or instruction per line. Values and
//! types stay slices of the input text until a caller needs their structure.

mod function;
mod instruction;
mod metadata;
mod module;
mod syntax;
#[cfg(test)]
mod tests;
mod types;

pub use function::{Definitions, Function};
pub use instruction::Instruction;
pub use metadata::MetadataNode;
pub use module::{Global, Module};
pub use syntax::{
    get_operand_type, get_operand_value, parse_constant_address, parse_symbol, slice_from,
    split_list, split_tokens, split_top_level, unescape_string,
};
pub use types::{GepOffset, Type};
