//! Reads function symbols and machine code from ELF files.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Symbol {
    pub name: String,
    /// For a local symbol, the name of its source file, without the directory.
    pub source_file: Option<String>,
}

/// The address range of each function, sorted by start address.
pub(crate) struct SymbolTable(Vec<(Range<u64>, Symbol)>);

impl SymbolTable {
    pub fn read(path: &Path) -> Result<SymbolTable> {
        let bytes = fs::read(path)?;
        let mut functions = Vec::new();
        let mut current_file = None;
        for symbol in object::File::parse(&*bytes)?.symbols() {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            if symbol.kind() == SymbolKind::File {
                current_file = Some(name);
            } else if symbol.kind() == SymbolKind::Text && symbol.size() > 0 {
                let source_file = current_file.clone().filter(|_| symbol.is_local());
                let addresses = symbol.address()..symbol.address() + symbol.size();
                functions.push((addresses, Symbol { name, source_file }));
            }
        }
        functions.sort_by_key(|(addresses, _)| addresses.start);
        Ok(SymbolTable(functions))
    }

    /// The function that contains `address`.
    pub fn find_symbol(&self, address: u64) -> Option<&Symbol> {
        let end_index = self.0.partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, symbol) = self.0[..end_index].last()?;
        addresses.contains(&address).then_some(symbol)
    }
}

/// The start address of each function of a linked program, in ascending order.
pub fn read_function_addresses(program: &Path) -> Result<Vec<(u64, Symbol)>> {
    let SymbolTable(functions) = SymbolTable::read(program)?;
    Ok(functions.into_iter().map(|(addresses, symbol)| (addresses.start, symbol)).collect())
}

/// Identifies a function's machine code, so that identical code is not timed twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeFingerprint {
    /// In bytes.
    pub size: u32,
    /// Covers the code and its alignment.
    pub hash: u64,
}

/// The fingerprint of each function of an object file, by symbol name. With `-ffunction-sections`,
/// a fingerprint does not depend on the addresses of the other functions.
pub fn read_code_fingerprints(object_path: &Path) -> Result<BTreeMap<String, CodeFingerprint>> {
    let bytes = fs::read(object_path)?;
    let file = object::File::parse(&*bytes)?;
    let mut fingerprints = BTreeMap::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let Some(section_index) = symbol.section_index() else { continue };
        let section = file.section_by_index(section_index)?;
        let alignment = (section.align(), symbol.address() % section.align().max(1));
        let mut hasher = DefaultHasher::new();
        (section.data_range(symbol.address(), symbol.size())?, alignment).hash(&mut hasher);
        let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
        fingerprints
            .insert(name, CodeFingerprint { size: symbol.size() as u32, hash: hasher.finish() });
    }
    Ok(fingerprints)
}

/// The total size of the text sections, in bytes.
pub fn read_code_size(path: &Path) -> Result<u64> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let text_sections = file.sections().filter(|section| section.kind() == SectionKind::Text);
    Ok(text_sections.map(|section| section.size()).sum())
}
