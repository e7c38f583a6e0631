//! A subroutine, function or main program.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::declaration::{Declaration, ElementType};
use crate::ir::{get_operand_type, split_tokens};

/// flang's symbol for the Fortran main program.
pub const MAIN_SYMBOL: &str = "_QQmain";
/// The parameter attributes that affect the calling convention.
const ABI_ATTRIBUTES: [&str; 5] = ["signext", "zeroext", "nest", "byval(", "sret("];

pub struct Routine {
    pub name: String,
    pub module: Option<String>,
    pub symbol: String,
    pub source_location: String,
    /// The translation unit that defines it.
    pub unit_index: usize,
    /// The ABI-level parameters, including a hidden result pointer and hidden string lengths.
    pub parameters: Vec<Parameter>,
    pub llvm_return_type: String,
    /// The function result, if it is returned by value.
    pub result: Option<Declaration>,
    pub has_alternate_returns: bool,
    pub effects: SideEffects,
}

pub struct Parameter {
    pub name: String,
    pub llvm_type: String,
    /// Its `ABI_ATTRIBUTES`, separated by spaces.
    pub attributes: String,
    /// `None` for a hidden string length.
    pub declaration: Option<Declaration>,
}

/// Whether memory may be read (referenced) and written (modified).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModRef {
    pub reads: bool,
    pub writes: bool,
}

#[derive(Default)]
pub struct SideEffects {
    /// The globals that the routine accesses itself or passes to a callee, by variable index.
    pub variables: BTreeMap<usize, ModRef>,
    pub written_parameters: BTreeSet<usize>,
    /// The routines that it calls, or passes as procedure arguments.
    pub callees: BTreeSet<usize>,
    /// Internal I/O, which reads or writes a string, does not count.
    pub first_io_statement: Option<IoStatement>,
}

pub struct IoStatement {
    pub source_location: String,
    /// The names of the variables in its I/O list.
    pub variables: Vec<String>,
}

impl ModRef {
    pub fn merge(&mut self, other: ModRef) {
        self.reads |= other.reads;
        self.writes |= other.writes;
    }
}

impl Routine {
    pub fn is_main(&self) -> bool {
        self.symbol == MAIN_SYMBOL
    }

    /// Returns a parameter's name. The nth hidden length is named after the nth string parameter.
    pub fn format_parameter_name(&self, index: usize) -> String {
        let is_hidden_length = |parameter: &&Parameter| {
            parameter.declaration.is_none() && parameter.llvm_type == "i64"
        };
        let mut strings = self.parameters.iter().filter(|parameter| {
            let declaration = parameter.declaration.as_ref();
            declaration
                .is_some_and(|declaration| declaration.is_character() && declaration.is_direct())
        });
        let parameter = &self.parameters[index];
        match strings.nth(self.parameters[..index].iter().filter(is_hidden_length).count()) {
            Some(string) if is_hidden_length(&parameter) => format!("{}_length", string.name),
            _ => parameter.name.clone(),
        }
    }

    pub fn parameter_declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.parameters.iter().flat_map(|parameter| &parameter.declaration)
    }

    /// Whether it is an internal procedure that accesses its host's variables.
    pub fn uses_host_association(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.attributes.contains("nest"))
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(module) = &self.module {
            write!(f, "{module}::")?;
        }
        f.write_str(&self.name)
    }
}

impl Parameter {
    /// Parses IR such as `ptr noalias %0`. The name and declaration are left empty.
    pub(super) fn from_ir(text: &str) -> Parameter {
        let mut attributes = split_tokens(text);
        attributes.retain(|token| ABI_ATTRIBUTES.iter().any(|prefix| token.starts_with(prefix)));
        Parameter {
            name: String::new(),
            llvm_type: get_operand_type(text).to_owned(),
            attributes: attributes.join(" "),
            declaration: None,
        }
    }

    pub fn is_scalar_integer(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| {
            !declaration.is_array()
                && declaration.is_direct()
                && matches!(declaration.element_type, ElementType::Integer(_))
        })
    }

    /// Whether it is a pointer at the ABI level.
    pub fn is_reference(&self) -> bool {
        self.llvm_type == "ptr"
    }

    /// Whether it points to the callee's own copy of an aggregate.
    pub fn is_byval(&self) -> bool {
        self.attributes.contains("byval")
    }
}
