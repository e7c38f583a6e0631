//! One function's dominator tree, loops, scalar evolution and alias analysis.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ptr::null_mut;

use super::{FunctionAnalysis, PassContext};
use crate::ffi::{self, AnalysesRef, LoopRef, ScevRef, llvm};
use crate::ir::{Block, Call, Function, Value, non_null};

/// No query changes the IR. After a change to the control-flow graph, no query is valid, including
/// those of a [`Loop`] or a [`Scev`].
pub struct Analyses {
    pub context: PassContext,
    pub function: Function,
    pub(super) handle: AnalysesRef,
    summary: OnceCell<FunctionAnalysis>,
    frequencies: OnceCell<HashMap<Block, f64>>,
}

/// A natural loop. `loops.rs` has its methods.
#[derive(Clone, Copy)]
pub struct Loop<'a> {
    pub analyses: &'a Analyses,
    pub(super) handle: LoopRef,
}

/// An expression of LLVM's ScalarEvolution. `scev.rs` has its methods.
#[derive(Clone, Copy)]
pub struct Scev<'a> {
    pub(super) analyses: &'a Analyses,
    pub(super) handle: ScevRef,
}

/// What an instruction may do to a memory location.
#[derive(Clone, Copy)]
pub struct ModRef {
    pub may_read: bool,
    pub may_write: bool,
}

impl Analyses {
    pub fn new(context: PassContext, function: Function) -> Analyses {
        let handle = llvm!(ffi::abc_create_analyses(context.0, function.0));
        Analyses {
            context,
            function,
            handle,
            summary: OnceCell::new(),
            frequencies: OnceCell::new(),
        }
    }

    /// Its loops are in the order of [`Analyses::list_loops`].
    pub fn summary(&self) -> &FunctionAnalysis {
        self.summary.get_or_init(|| self.context.summarize_function(self.function, self.handle))
    }

    /// The estimated executions of `block` for each call of the function.
    pub fn get_frequency(&self, block: Block) -> f64 {
        let blocks = || self.summary().blocks.iter().map(|(block, info)| (*block, info.frequency));
        self.frequencies.get_or_init(|| blocks().collect())[&block]
    }

    /// In preorder.
    pub fn list_loops(&self) -> Vec<Loop<'_>> {
        let mut handles = vec![null_mut(); self.function.blocks().count()];
        let count = llvm!(ffi::abc_list_loops(self.handle, handles.as_mut_ptr()));
        handles[..count].iter().map(|&handle| Loop { analyses: self, handle }).collect()
    }

    /// The innermost loop that contains `block`.
    pub fn find_loop(&self, block: Block) -> Option<Loop<'_>> {
        self.wrap_loop(llvm!(ffi::abc_get_innermost_loop(self.handle, block.0)))
    }

    /// `None` unless `value` is a scalar integer or a pointer.
    pub fn get_scev(&self, value: Value) -> Option<Scev<'_>> {
        self.wrap_scev(llvm!(ffi::abc_get_scev(self.handle, value.0)))
    }

    pub fn dominates(&self, first: Block, second: Block) -> bool {
        llvm!(ffi::abc_block_dominates(self.handle, first.0, second.0))
    }

    /// Whether an instruction just before `position` may use `value`.
    pub fn is_available_at(&self, value: Value, position: Value) -> bool {
        llvm!(ffi::abc_is_available_at(self.handle, value.0, position.0))
    }

    /// What `instruction` may do to the memory that the load or store `access` accesses. With
    /// `across`, the two may be in any iterations of that loop, and otherwise they are in the same.
    pub fn get_mod_ref(&self, instruction: Value, access: Value, across: Option<Loop>) -> ModRef {
        let across = across.map_or(null_mut(), |target| target.handle);
        let bits = llvm!(ffi::abc_get_mod_ref(self.handle, instruction.0, access.0, across));
        ModRef { may_read: bits & 1 != 0, may_write: bits & 2 != 0 }
    }

    /// Whether running `instruction` at `position` cannot trap or have a side effect. LLVM does not
    /// count floating-point exceptions: see `float_exceptions::can_raise`.
    pub fn is_speculatable(&self, instruction: Value, position: Value) -> bool {
        llvm!(ffi::abc_is_speculatable(self.handle, instruction.0, position.0))
    }

    pub fn is_dereferenceable(&self, pointer: Value, byte_count: u64, position: Value) -> bool {
        llvm!(ffi::abc_is_dereferenceable(self.handle, pointer.0, byte_count, position.0))
    }

    /// Whether LLVM knows the callee as a C library function, and `-fno-builtin` does not apply.
    pub fn is_library_call(&self, call: Call) -> bool {
        llvm!(ffi::abc_is_library_call(self.handle, call.0.0))
    }

    /// Splits `pointer` into a base and a constant offset in bytes.
    pub fn strip_constant_offset(&self, pointer: Value) -> (Value, i64) {
        let mut offset = 0;
        (Value(llvm!(ffi::abc_strip_constant_offset(self.handle, pointer.0, &mut offset))), offset)
    }

    pub(super) fn wrap_loop(&self, handle: LoopRef) -> Option<Loop<'_>> {
        non_null(handle).map(|handle| Loop { analyses: self, handle })
    }

    pub(super) fn wrap_scev(&self, handle: ScevRef) -> Option<Scev<'_>> {
        non_null(handle).map(|handle| Scev { analyses: self, handle })
    }
}

impl Drop for Analyses {
    fn drop(&mut self) {
        llvm!(ffi::abc_destroy_analyses(self.handle))
    }
}
