//! Function identifiers, which match plan entries and profile samples to functions.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The suffix of the symbol for a cloned function's baseline body.
pub const BASELINE_BODY_SUFFIX: &str = ".abc_base";

/// Follows a function's symbol in the symbol of a function that a transformation added for it.
pub const SUPPORT_FUNCTION_INFIX: &str = ".abc_support";

/// The source annotation that disables abc for a function.
pub const OPT_OUT_ANNOTATION: &str = "abc-off";

/// Identifies one function of a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId {
    /// The linker symbol.
    pub name: String,
    /// The source file that was being compiled.
    #[serde(with = "abc_support::paths")]
    pub file: PathBuf,
    /// A hash of the function's unoptimised IR. `None` unless a plan or a report needs it.
    pub structural_hash: Option<String>,
}

/// Maps `NAME.abc_base`, the baseline body of a cloned function, to `NAME`. Other symbols are unchanged.
pub fn strip_baseline_suffix(symbol: &str) -> &str {
    symbol.strip_suffix(BASELINE_BODY_SUFFIX).unwrap_or(symbol)
}

/// The function whose run time includes that of `symbol`: the owner of a baseline body or of a
/// support function, and otherwise `symbol` itself.
pub fn find_owning_symbol(symbol: &str) -> &str {
    match symbol.contains(SUPPORT_FUNCTION_INFIX) {
        true => symbol.split(".abc_").next().unwrap_or(symbol),
        false => strip_baseline_suffix(symbol),
    }
}
