//! The symbols and sections of a linked executable.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use serde::{Deserialize, Serialize};

/// Executables are linked without PIE, so their link-time addresses are also the run-time
/// addresses.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SymbolTable {
    by_name: HashMap<String, Range<u64>>,
    /// Sorted by start address.
    by_address: Vec<(Range<u64>, String)>,
    /// Each loaded section, and whether it contains code.
    sections: Vec<(Range<u64>, bool)>,
}

impl SymbolTable {
    pub fn read(path: &Path) -> Result<SymbolTable> {
        let bytes = fs::read(path)?;
        let file = object::File::parse(&*bytes)?;
        let mut table = SymbolTable::default();
        // ELF lists global symbols last, so they replace local symbols of the same name.
        for symbol in file.symbols().filter(|symbol| symbol.is_definition() && symbol.size() > 0) {
            let name = symbol.name()?;
            let range = symbol.address()..symbol.address() + symbol.size();
            table.by_name.insert(name.to_owned(), range.clone());
            table.by_address.push((range, name.to_owned()));
        }
        table.by_address.sort_by_key(|(range, _)| range.start);
        for section in file.sections().filter(|section| section.address() != 0) {
            let range = section.address()..section.address() + section.size();
            table.sections.push((range, section.kind() == SectionKind::Text));
        }
        Ok(table)
    }

    pub fn find_by_name(&self, name: &str) -> Option<Range<u64>> {
        self.by_name.get(name).cloned()
    }

    /// Returns the start address of a symbol that the executable must define.
    pub fn get_address(&self, name: &str) -> Result<u64> {
        let range = self.find_by_name(name);
        Ok(range.with_context(|| format!("the linked program has no symbol {name}"))?.start)
    }

    /// Returns the name and range of the symbol that contains `address`.
    pub fn find_by_address(&self, address: u64) -> Option<(&str, Range<u64>)> {
        let end_index = self.by_address.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.by_address[..end_index].last()?;
        range.contains(&address).then(|| (name.as_str(), range.clone()))
    }

    fn find_section(&self, address: u64) -> Option<&(Range<u64>, bool)> {
        self.sections.iter().find(|(range, _)| range.contains(&address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.find_section(address).is_some_and(|&(_, is_code)| is_code)
    }

    /// Returns the end of the symbol that contains `address`. For an anonymous constant, it returns
    /// the end of the section.
    pub fn find_object_end(&self, address: u64) -> Option<u64> {
        let symbol_end = self.find_by_address(address).map(|(_, range)| range.end);
        symbol_end.or_else(|| self.find_section(address).map(|(range, _)| range.end))
    }
}
