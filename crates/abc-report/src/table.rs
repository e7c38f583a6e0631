//! Text tables.

use std::fmt;

use comfy_table::{CellAlignment, presets};

const MAX_NAME_LENGTH: usize = 60;

/// A Markdown table with aligned columns.
pub struct Table(comfy_table::Table);

impl Table {
    pub fn new<T: ToString>(headings: impl IntoIterator<Item = T>) -> Table {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header(headings);
        Table(table)
    }

    /// Aligns every column but the first to the right.
    pub fn with_numeric_columns(mut self) -> Table {
        self.0
            .column_iter_mut()
            .skip(1)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        self
    }

    pub fn add_row(&mut self, row: impl IntoIterator<Item = String>) {
        self.0.add_row(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Demangles a C++ or Rust symbol, removes control characters, and truncates it to fit a table.
pub fn format_symbol_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp_symbol = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    // Rust takes precedence, because its legacy mangling is also valid C++ mangling.
    let rust_symbol = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'));
    let name = rust_symbol
        .map(|name| format!("{name:#}"))
        .or_else(|| cpp_symbol?.demangle_with_options(&options).ok())
        .unwrap_or_else(|| symbol.to_owned());
    let printable: String = name.chars().filter(|character| !character.is_control()).collect();
    match printable.char_indices().nth(MAX_NAME_LENGTH) {
        Some((end_index, _)) => format!("{}…", &printable[..end_index]),
        None => printable,
    }
}

#[cfg(test)]
mod tests {
    use super::format_symbol_name;

    #[test]
    fn cpp_and_rust_symbols_are_demangled() {
        for (symbol, expected) in [
            ("RNvC4prog5churn", "RNvC4prog5churn"),
            ("_ZN4prog5churnEi", "prog::churn"),
            ("_ZN4prog5churn17h0123456789abcdefE", "prog::churn"),
            ("_RNvCs1a_4prog5churn", "prog::churn"),
        ] {
            assert_eq!(format_symbol_name(symbol), expected);
        }
    }
}
