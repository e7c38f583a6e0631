//! Identifies a function by its source name, source file and structure.
//!
//! Before recipes apply, LTO may rename a function and merge its module with others. So a *tag*,
//! three string attributes, records the identifier before the first pass.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use abc_plan::FunctionId;

use crate::ir::{Function, Value};

const NAME_ATTRIBUTE: &str = "abc-name";
const FILE_ATTRIBUTE: &str = "abc-file";
const STRUCTURAL_HASH_ATTRIBUTE: &str = "abc-shape";

/// Hashes the sequence of opcodes. It ignores names, debug locations and constants, so an edit that
/// keeps the function's structure keeps the hash.
pub fn compute_structural_hash(function: Function) -> u32 {
    let opcodes: Vec<u8> = function
        .instructions()
        .filter_map(|instruction| Some(instruction.opcode()? as u8))
        .collect();
    crc32fast::hash(&opcodes)
}

/// Hashes the opcodes and numeric constants. A fold with a different result changes a constant or,
/// if it decides a branch, the opcodes.
pub fn compute_code_hash(function: Function) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(compute_structural_hash(function));
    hash_constants(function.instructions(), &mut hasher);
    hasher.finalize()
}

pub fn hash_constants(users: impl Iterator<Item = Value>, hasher: &mut crc32fast::Hasher) {
    for operand in users.flat_map(Value::operands) {
        operand.visit_numeric_constants(&mut |text| hasher.update(text));
    }
}

pub fn is_tagged(function: Function) -> bool {
    function.attribute(NAME_ATTRIBUTE).is_some()
}

pub fn add_tag(function: Function, id: &FunctionId) {
    function.set_attribute(NAME_ATTRIBUTE, &id.name);
    // One character for each byte, since the path need not be UTF-8.
    let file: String = id.file.as_os_str().as_bytes().iter().copied().map(char::from).collect();
    function.set_attribute(FILE_ATTRIBUTE, &file);
    id.structural_hash
        .iter()
        .for_each(|hash| function.set_attribute(STRUCTURAL_HASH_ATTRIBUTE, hash));
}

pub fn remove_tag(function: Function) {
    [NAME_ATTRIBUTE, FILE_ATTRIBUTE, STRUCTURAL_HASH_ATTRIBUTE]
        .into_iter()
        .for_each(|attribute| function.remove_attribute(attribute));
}

/// Reads the function's tag. Without one, uses its symbol and `file`, the module's source path.
pub fn identify_function(function: Function, file: &Path) -> FunctionId {
    FunctionId {
        name: function
            .attribute(NAME_ATTRIBUTE)
            .map_or_else(|| strip_promotion_suffix(function), str::to_owned),
        file: function.attribute(FILE_ATTRIBUTE).map_or_else(|| file.to_owned(), decode_path),
        structural_hash: function.attribute(STRUCTURAL_HASH_ATTRIBUTE).map(str::to_owned),
    }
}

fn decode_path(tag: &str) -> PathBuf {
    OsString::from_vec(tag.chars().map(|character| character as u8).collect()).into()
}

/// ThinLTO appends `.llvm.HASH` to the internal symbols that it exports to other modules.
fn strip_promotion_suffix(function: Function) -> String {
    function.display_name().split(".llvm.").next().unwrap_or_default().to_owned()
}
