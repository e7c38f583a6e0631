//! Excludes the functions with `__attribute__((annotate("abc-off")))`, and those that inline them.

use abc_plan::OPT_OUT_ANNOTATION;

use crate::ir::{Function, Module, Value, ValueKind};

/// The inliner copies this attribute to callers, also during LTO. The value is LLVM's default, so
/// it changes no code, and no front end sets it explicitly.
const INHERITED_MARKER: (&str, &str) = ("stack-probe-size", "4096");

pub fn mark_functions(module: Module) {
    let mut worklist: Vec<Function> = module.find_annotated_functions(OPT_OUT_ANNOTATION).collect();
    while let Some(function) = worklist.pop() {
        worklist.extend(
            find_outlined_regions(function)
                .filter(|region| !region.has_attribute(OPT_OUT_ANNOTATION) && *region != function),
        );
        function.set_attribute(OPT_OUT_ANNOTATION, "");
        if !function.has_attribute(INHERITED_MARKER.0) {
            function.set_attribute(INHERITED_MARKER.0, INHERITED_MARKER.1);
        }
    }
}

/// The functions into which the front end outlined the OpenMP regions of `function`.
fn find_outlined_regions(function: Function) -> impl Iterator<Item = Function> {
    let operands = function.instructions().flat_map(Value::operands);
    let referenced = operands
        .filter(|operand| operand.kind() == ValueKind::LLVMFunctionValueKind)
        .map(|operand| Function(operand.0));
    referenced.filter(|region| region.is_internal() && region.display_name().contains(".omp"))
}

pub fn is_opted_out(function: Function) -> bool {
    function.has_attribute(OPT_OUT_ANNOTATION)
        || function.attribute(INHERITED_MARKER.0) == Some(INHERITED_MARKER.1)
}
