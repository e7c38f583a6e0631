//! Copies one function out of its module just before the middle stage, so that it can be compiled
//! with several recipes.
//!
//! The copy loses what alias analysis infers from the whole module, and the user's pipeline
//! options. Its code therefore predicts the function's real code, and is never emitted.

use llvm_sys::core::LLVMDisposeModule;

use crate::ffi::{self, llvm};
use crate::ir::{Context, Function, MemoryBuffer, Module, Value};
use crate::legality::guards::MAX_CALLEE_INSTRUCTIONS;

/// A larger constant becomes a declaration, since every compile parses the copy.
const MAX_INITIALIZER_BYTES: u64 = 4096;
const MAX_CALLEE_COUNT: usize = 32;

pub struct IsolatedFunction {
    pub(crate) bitcode: MemoryBuffer,
    pub(crate) symbol: Vec<u8>,
}

/// A module that was written just before the middle stage.
pub struct Snapshot {
    module: Module,
    _context: Context,
}

impl IsolatedFunction {
    /// With `includes_callees`, the copy also has the functions that a recipe may inline. Returns
    /// `None` for a function with a computed `goto`, whose tables cannot be copied.
    pub(crate) fn new(function: Function, includes_callees: bool) -> Option<IsolatedFunction> {
        (!function.has_address_taken_block()).then_some(())?;
        let functions = if includes_callees { list_with_callees(function) } else { vec![function] };
        let handles: Vec<_> = functions.iter().map(|function| function.0).collect();
        let module = Module(llvm!(ffi::abc_isolate_functions(
            handles.as_ptr(),
            handles.len(),
            MAX_INITIALIZER_BYTES
        )));
        if function.module().is_fortran() {
            module.mark_as_fortran();
        }
        let bitcode = MemoryBuffer::from_module(module);
        llvm!(LLVMDisposeModule(module.0));
        Some(IsolatedFunction { bitcode, symbol: function.name().to_vec() })
    }

    pub fn symbol(&self) -> String {
        String::from_utf8_lossy(&self.symbol).into_owned()
    }
}

/// `root`, then the small functions that it calls or passes, breadth first.
fn list_with_callees(root: Function) -> Vec<Function> {
    let (mut functions, mut next_index) = (vec![root], 0);
    while let Some(&caller) = functions.get(next_index) {
        let operands = caller.calls().flat_map(|call| call.0.operands());
        for callee in operands.filter_map(Value::as_defined_function) {
            if functions.len() <= MAX_CALLEE_COUNT
                && !functions.contains(&callee)
                && callee.has_exact_semantics()
                && !callee.has_address_taken_block()
                && callee.count_instructions() <= MAX_CALLEE_INSTRUCTIONS
            {
                functions.push(callee);
            }
        }
        next_index += 1;
    }
    functions
}

impl Snapshot {
    pub fn parse(bitcode: &[u8]) -> Option<Snapshot> {
        let context = Context::new();
        let module = context.parse_module(&MemoryBuffer::from_bytes(bitcode))?;
        Some(Snapshot { module, _context: context })
    }

    /// See [`IsolatedFunction::new`].
    pub fn isolate_function(
        &self,
        symbol: &str,
        includes_callees: bool,
    ) -> Option<IsolatedFunction> {
        let function = self.module.find_function(symbol.as_bytes()).filter(|it| it.is_defined())?;
        IsolatedFunction::new(function, includes_callees)
    }
}
