//! Global variables, and the linker-level objects that contain them.

use std::fmt;
use std::ops::Range;

use super::declaration::Declaration;

/// The memory of one linker symbol: a COMMON block, a module or SAVE variable, or an EQUIVALENCE
/// group.
pub struct Storage {
    pub symbol: String,
    pub storage_class: StorageClass,
    pub size: u64,
    /// Variable indices, sorted by offset. They overlap under EQUIVALENCE, and where routines
    /// declare a COMMON block with different layouts.
    pub variables: Vec<usize>,
}

/// The variants hold the name of the block, module or routine.
#[derive(Clone, PartialEq, Eq)]
pub enum StorageClass {
    Common(String),
    Module(String),
    Save(String),
    MainProgram,
}

pub struct Variable {
    pub name: String,
    /// The index of the storage that contains it.
    pub storage: usize,
    pub offset: u64,
    pub size: u64,
    pub declaration: Declaration,
    /// The routines that declare it this way. Empty if its declaration is the same everywhere.
    pub declared_in: Vec<usize>,
}

impl Storage {
    /// Infers the storage class from flang's name mangling.
    pub(super) fn from_symbol(symbol: &str) -> Storage {
        let storage_class = match (demangle_component(symbol, 'F'), demangle_component(symbol, 'M'))
        {
            (Some(routine), _) if routine.is_empty() => StorageClass::MainProgram,
            (Some(routine), _) => StorageClass::Save(routine),
            (_, Some(module)) => StorageClass::Module(module),
            _ => StorageClass::Common(symbol.trim_end_matches('_').to_owned()),
        };
        Storage { symbol: symbol.to_owned(), storage_class, size: 0, variables: Vec::new() }
    }

    pub fn is_common(&self) -> bool {
        matches!(self.storage_class, StorageClass::Common(_))
    }

    pub fn is_saved_local(&self) -> bool {
        matches!(self.storage_class, StorageClass::Save(_))
    }
}

impl fmt::Display for StorageClass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StorageClass::Common(name) if name.contains("BLNK") => write!(f, "blank COMMON"),
            StorageClass::Common(name) => write!(f, "COMMON /{name}/"),
            StorageClass::Module(name) => write!(f, "module {name}"),
            StorageClass::Save(name) => write!(f, "SAVE in {name}"),
            StorageClass::MainProgram => write!(f, "main program"),
        }
    }
}

impl Variable {
    /// Its offsets within its storage.
    pub fn byte_range(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

/// Returns the name after the last `tag` in a flang symbol: `grid` for `M` in `_QMgridEu`. The tag
/// `M` marks a module, and `F` an enclosing routine.
pub(super) fn demangle_component(symbol: &str, tag: char) -> Option<String> {
    let (_, suffix) = symbol.strip_prefix("_Q")?.rsplit_once(tag)?;
    Some(suffix.chars().take_while(|character| !character.is_ascii_uppercase()).collect())
}
