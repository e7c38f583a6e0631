//! The value on an edge of the GraphDef during the import.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, bail};

use crate::TensorType;
use crate::ir::Expr;

/// The element type of each tensor list, by the name of the node that creates the list.
pub type ListElementTypes = HashMap<String, TensorType>;

#[derive(Clone)]
pub enum ImportedValue<'a> {
    /// A tensor, or a tensor list whose elements are stacked along a new first axis.
    Tensor(Expr<'a>),
    /// A list whose element shape is not known yet: the node that creates it, and its length.
    UnshapedList(Rc<str>, usize),
    /// A string or a resource handle. It can be forwarded, but not read.
    Opaque,
    /// The result of a branch that is never taken.
    Dead,
    /// The result of a node that is unsupported or failed to import, or of one that depends on it.
    Unknown,
}

impl<'a> ImportedValue<'a> {
    pub fn is_unknown(&self) -> bool {
        matches!(self, ImportedValue::Unknown)
    }

    pub fn as_tensor(&self) -> Result<Expr<'a>> {
        match self {
            ImportedValue::Tensor(expr) => Ok(*expr),
            ImportedValue::UnshapedList(creator_name, _) => {
                bail!("the element shape of the list {creator_name} is unknown")
            }
            _ => bail!("expected a numeric tensor"),
        }
    }

    pub fn if_else(
        condition: Expr<'a>,
        on_true: ImportedValue<'a>,
        on_false: ImportedValue<'a>,
    ) -> Result<ImportedValue<'a>> {
        Ok(match (on_true, on_false) {
            (ImportedValue::Tensor(on_true), ImportedValue::Tensor(on_false)) => {
                ImportedValue::Tensor(condition.if_else(on_true, on_false)?)
            }
            (ImportedValue::Tensor(_), other) | (other, _) => other,
        })
    }
}
