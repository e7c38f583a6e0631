//! Writes the text of one MLIR function, with SSA naming and common subexpression elimination.

use std::collections::HashMap;
use std::fmt::{Display, Write};

pub struct FunctionWriter {
    text: String,
    /// For each open region: the result name of each pure op so far, by the op's text.
    cse_scopes: Vec<HashMap<String, String>>,
    value_count: usize,
    /// The location that is appended to each op.
    pub location: String,
}

impl FunctionWriter {
    /// `signature` is the text before the function's opening brace.
    pub fn new(signature: impl Display) -> FunctionWriter {
        let mut writer = FunctionWriter {
            text: String::new(),
            cse_scopes: vec![HashMap::new()],
            value_count: 0,
            location: String::new(),
        };
        writer.open_region(signature);
        writer
    }

    pub fn finish(mut self) -> String {
        self.close_region("");
        self.text
    }

    pub fn create_name(&mut self) -> String {
        self.value_count += 1;
        format!("%v{}", self.value_count)
    }

    pub fn create_names(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.create_name()).collect()
    }

    pub fn write_line(&mut self, text: impl Display) {
        writeln!(self.text, "{:1$}{text}", "", 2 * self.cse_scopes.len())
            .expect("writing to a String cannot fail");
    }

    /// Writes `op` unconditionally.
    pub fn emit_op(&mut self, op: impl Display) {
        self.write_line(format!("{op}{}", self.location));
    }

    /// Returns the name of the op's result. If an equal op dominates this point, it is reused.
    pub fn emit_pure_op(&mut self, op: String) -> String {
        if let Some(name) = self.cse_scopes.iter().find_map(|region| region.get(&op)) {
            return name.clone();
        }
        let name = self.create_name();
        self.emit_op(format_args!("{name} = {op}"));
        self.cse_scopes.last_mut().expect("a region is open").insert(op, name.clone());
        name
    }

    pub fn open_region(&mut self, header: impl Display) {
        self.write_line(format_args!("{header} {{"));
        self.cse_scopes.push(HashMap::new());
    }

    /// Returns the names of the op's `count` results.
    pub fn open_region_with_results(&mut self, count: usize, header: impl Display) -> Vec<String> {
        let names = self.create_names(count);
        self.open_region(format_args!(
            "{}{}{header}",
            names.join(", "),
            if count > 0 { " = " } else { "" }
        ));
        names
    }

    /// Closes the current region, and opens the same op's next one, as in `} else {`.
    pub fn open_next_region(&mut self, keyword: &str) {
        self.cse_scopes.pop();
        self.open_region(format_args!("}} {keyword}"));
    }

    pub fn close_region(&mut self, suffix: &str) {
        self.cse_scopes.pop();
        self.emit_op(format_args!("}}{suffix}"));
    }

    pub fn emit_index_constant(&mut self, value: i64) -> String {
        self.emit_pure_op(format!("arith.constant {value} : index"))
    }

    /// The binary op `arith.{op}` on `index` values.
    pub fn emit_index_op(&mut self, op: &str, a: &str, b: &str) -> String {
        self.emit_pure_op(format!("arith.{op} {a}, {b} : index"))
    }

    /// Like `emit_index_op`, with a constant second operand.
    pub fn emit_index_op_imm(&mut self, op: &str, a: &str, immediate: i64) -> String {
        let b = self.emit_index_constant(immediate);
        self.emit_index_op(op, a, &b)
    }
}
