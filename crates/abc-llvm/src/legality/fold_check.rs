//! Finds out whether the baseline constant-folds a function's floats to other than their run-time
//! results.
//!
//! `fp_exactness::may_fold_inexactly` is an overapproximation, and the baseline folds nothing in
//! most of the functions that it selects. So such a function gets its recipe, with every operation
//! at its run-time result, while two *probes* go through the baseline pipeline: a plain copy and a
//! pinned one. If they end with the same code, the baseline folded nothing inexactly. Otherwise the
//! plain copy replaces the function.

use super::fp_exactness;
use crate::analysis::PassContext;
use crate::function_id;
use crate::ir::{Function, Module};

const PLAIN_SUFFIX: &[u8] = b".abc_plain";
const PINNED_SUFFIX: &[u8] = b".abc_pinned";

/// Runs before the first action changes `function`.
pub fn create_probes(function: Function) {
    let [_, pinned] = [PLAIN_SUFFIX, PINNED_SUFFIX].map(|suffix| {
        let probe = function.copy_as(&[function.name(), suffix].concat());
        // Full LTO would delete an unused internal function.
        probe.set_internal(false);
        probe
    });
    // The function's calls are pinned strictly, so the probe's must be too.
    fp_exactness::pin_library_calls(pinned);
    fp_exactness::pin_floats(pinned);
}

/// Whether the baseline code may still replace `function`.
pub fn has_probes(function: Function) -> bool {
    function.module().find_function(&[function.name(), PLAIN_SUFFIX].concat()).is_some()
}

/// Runs after the last IR pass, and erases the probes of the function `name`, if it has any.
/// Returns whether the function was replaced by its baseline code.
pub fn resolve_probes(context: PassContext, module: Module, name: &[u8]) -> bool {
    let probes =
        [PLAIN_SUFFIX, PINNED_SUFFIX].map(|suffix| module.find_function(&[name, suffix].concat()));
    let [Some(plain), Some(pinned)] = probes else { return false };
    let has_folded =
        function_id::compute_code_hash(plain) != function_id::compute_code_hash(pinned);
    let replaced =
        module.find_function(name).filter(|function| has_folded && function.is_defined());
    if let Some(function) = replaced {
        function.replace_with_copy(plain, b"");
    }
    for unused in [replaced.unwrap_or(plain), pinned] {
        context.invalidate_analyses(unused);
        unused.erase();
    }
    replaced.is_some()
}
