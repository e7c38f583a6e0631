//! Extracts one function from its module, so that it compiles in milliseconds.
//!
//! The extracted module keeps the callees that may be inlined, and the initializers of constants.
//! It loses what interprocedural passes would infer from callers and large callees, so the code
//! can differ slightly from that in the whole module.

use std::collections::HashSet;
use std::ptr::null_mut;

use llvm_sys::LLVMLinkage::{
    LLVMAvailableExternallyLinkage, LLVMExternalLinkage, LLVMLinkOnceAnyLinkage, LLVMWeakAnyLinkage,
};
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMStripModuleDebugInfo;
use llvm_sys::transforms::pass_builder::*;

use crate::ffi::{self, PipelineKind, llvm};
use crate::hooks::{self, AdvisorFactory};
use crate::ir::{Context, Function, MemoryBuffer, Module, TargetMachine, Value, ValueKind};
use crate::legality::guards;

pub struct ExtractedFunction {
    bitcode: MemoryBuffer,
    symbol: String,
    is_minsize: bool,
}

impl ExtractedFunction {
    /// Extracts `symbol` from `bitcode`, the front end's output. `is_inlinable(name)` returns
    /// whether the function `name` may be inlined, or `None` if the baseline object does not define
    /// it.
    pub fn extract(
        bitcode: &[u8],
        symbol: &str,
        is_inlinable: impl Fn(&str) -> Option<bool>,
    ) -> Option<ExtractedFunction> {
        let context = Context::new();
        let module = context.load_module_lazily(bitcode)?;
        let root = module.find_function(symbol.as_bytes())?;
        let reachable = find_reachable_functions(root, |callee| {
            is_inlinable(&callee.display_name()) != Some(false)
        })?;
        let handles: Vec<_> = reachable.iter().map(|function| function.0).collect();
        llvm!(ffi::abc_drop_other_definitions(module.0, handles.as_ptr(), handles.len()))
            .then_some(())?;
        for function in
            reachable.iter().filter(|function| is_inlinable(&function.display_name()).is_some())
        {
            llvm!(LLVMSetLinkage(function.0, LLVMAvailableExternallyLinkage));
        }
        llvm!(LLVMSetLinkage(root.0, LLVMExternalLinkage));
        let is_minsize = guards::get_size_level(root) > 1;
        remove_dead_globals(module);
        let (bitcode, symbol) = (MemoryBuffer::from_module(module), symbol.to_owned());
        Some(ExtractedFunction { bitcode, symbol, is_minsize })
    }

    /// Compiles the function with the advisor's recipe, and returns its size in bytes.
    pub fn compute_code_size(
        &self,
        machine: &TargetMachine,
        factory: AdvisorFactory,
    ) -> Option<u64> {
        let context = Context::new();
        let module = context.parse_module(&self.bitcode)?;
        hooks::set_advisor_factory(factory);
        let kind = if self.is_minsize { PipelineKind::Oz } else { PipelineKind::Os };
        llvm!(ffi::abc_optimize_module(module.0, machine.0, kind));
        context.read_symbol_size(&machine.emit_object(module)?, self.symbol.as_bytes())
    }
}

/// Returns `root` and the functions that it transitively references and that pass `is_included`.
/// Materializes their bodies.
fn find_reachable_functions(
    root: Function,
    is_included: impl Fn(Function) -> bool,
) -> Option<HashSet<Function>> {
    let (mut reached, mut worklist) = (HashSet::from([root]), vec![root]);
    while let Some(function) = worklist.pop() {
        llvm!(ffi::abc_materialize_function(function.0)).then_some(())?;
        let operands = function.instructions().flat_map(Value::operands).map(resolve_alias);
        let referenced =
            operands.filter(|operand| operand.kind() == ValueKind::LLVMFunctionValueKind);
        worklist.extend(referenced.map(|operand| Function(operand.0)).filter(|&callee| {
            callee.is_defined()
                && !is_interposable(callee)
                && is_included(callee)
                && reached.insert(callee)
        }));
    }
    Some(reached)
}

/// Whether the linker may replace the definition. LLVM never inlines such a function.
fn is_interposable(function: Function) -> bool {
    matches!(llvm!(LLVMGetLinkage(function.0)), LLVMWeakAnyLinkage | LLVMLinkOnceAnyLinkage)
}

/// C++ calls constructors and destructors through aliases.
fn resolve_alias(value: Value) -> Value {
    let is_alias = value.kind() == ValueKind::LLVMGlobalAliasValueKind;
    if is_alias { value.operand(0) } else { value }
}

/// Also strips debug information.
fn remove_dead_globals(module: Module) {
    llvm!({
        LLVMStripModuleDebugInfo(module.0);
        let options = LLVMCreatePassBuilderOptions();
        let error = LLVMRunPasses(module.0, c"globaldce".as_ptr(), null_mut(), options);
        assert!(error.is_null(), "LLVM cannot parse the pipeline `globaldce`");
        LLVMDisposePassBuilderOptions(options);
    })
}
