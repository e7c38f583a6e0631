//! The user's options for what is compared, and how.

use super::scalar::RealTolerance;

/// Each name in the `_variables` lists refers to a variable, a component such as `cell%flux`, or
/// a checkpoint.
#[derive(Clone, Default)]
pub struct CompareOptions {
    pub tolerance: RealTolerance,
    /// Arrays that are compared as multisets.
    pub unordered_variables: Vec<String>,
    /// Arrays of which only the sum is compared.
    pub summed_variables: Vec<String>,
    pub ignored_variables: Vec<String>,
    /// Output lines that contain one of these substrings are not compared.
    pub ignored_lines: Vec<String>,
    /// Matched against both a file's absolute path and its path from the current directory.
    pub ignored_files: Vec<glob::Pattern>,
}

fn contains_name(names: &[String], name: &str) -> bool {
    names.iter().any(|candidate| candidate.eq_ignore_ascii_case(name))
}

impl CompareOptions {
    pub(crate) fn is_ignored(&self, name: &str) -> bool {
        contains_name(&self.ignored_variables, name)
    }

    pub(crate) fn is_summed(&self, name: &str) -> bool {
        contains_name(&self.summed_variables, name)
    }

    /// Whether an array is compared as a whole, by its sum or as a multiset.
    pub(crate) fn ignores_order(&self, name: &str) -> bool {
        self.is_summed(name) || contains_name(&self.unordered_variables, name)
    }
}
