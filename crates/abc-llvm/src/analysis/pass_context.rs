//! Access to the running compiler's pass builder and analyses.

use crate::ffi::{self, AnalysesRef, BlockInfo, FfiString, LoopSummary, PassContextRef, llvm};
use crate::ir::{Block, Call, Function, Module};

/// Valid during one stage of the session.
#[derive(Clone, Copy)]
pub struct PassContext(pub PassContextRef);

/// A function's blocks in layout order, and its loops in preorder.
pub struct FunctionAnalysis {
    pub blocks: Vec<(Block, BlockInfo)>,
    pub loops: Vec<LoopSummary>,
}

impl FunctionAnalysis {
    /// The loop `index` and its ancestors, innermost first. Empty if `index` is -1.
    pub fn enclosing_loops(&self, index: i32) -> impl Iterator<Item = usize> {
        std::iter::successors(usize::try_from(index).ok(), |&inner| {
            self.loops[inner].parent.try_into().ok()
        })
    }
}

impl PassContext {
    pub fn analyze_function(self, function: Function) -> FunctionAnalysis {
        let analyses = llvm!(ffi::abc_create_analyses(self.0, function.0));
        let summary = self.summarize_function(function, analyses);
        llvm!(ffi::abc_destroy_analyses(analyses));
        summary
    }

    pub(super) fn summarize_function(
        self,
        function: Function,
        analyses: AnalysesRef,
    ) -> FunctionAnalysis {
        let block_count = function.blocks().count();
        let mut blocks = vec![BlockInfo::default(); block_count];
        let mut loops = vec![LoopSummary::default(); block_count];
        let loop_count = llvm!(ffi::abc_analyze_function(
            self.0,
            analyses,
            blocks.as_mut_ptr(),
            loops.as_mut_ptr()
        ));
        loops.truncate(loop_count);
        FunctionAnalysis { blocks: function.blocks().zip(blocks).collect(), loops }
    }

    pub fn run_pipeline(self, function: Function, pipeline: &str) {
        self.invalidate_analyses(function);
        let is_parsed = llvm!(ffi::abc_run_pipeline(self.0, function.0, FfiString::new(pipeline)));
        assert!(is_parsed, "LLVM cannot parse the pipeline `{pipeline}`");
    }

    /// Drops the cached analyses of `function`. Call it after any change made outside a pass.
    pub fn invalidate_analyses(self, function: Function) {
        llvm!(ffi::abc_invalidate_analyses(self.0, function.0))
    }

    /// Keeps the vectorizer and LICM from versioning a loop whose induction expressions may wrap at
    /// two bit widths, as `i` and `i & 7` do. LLVM's run-time check covers only the wider one.
    pub fn disable_wrap_check_versioning(self, function: Function) {
        llvm!(ffi::abc_disable_wrap_check_versioning(self.0, function.0));
        self.invalidate_analyses(function);
    }

    /// Lets a patch object replace `functions`, or with `is_patch` reduces `module` to that patch.
    /// `shim/patches.cpp` describes the scheme.
    pub fn prepare_for_patching(
        self,
        module: Module,
        suffix: &str,
        functions: &[Function],
        is_patch: bool,
    ) {
        let functions: Vec<_> = functions.iter().map(|function| function.0).collect();
        llvm!(ffi::abc_prepare_for_patching(
            self.0,
            module.0,
            FfiString::new(suffix),
            functions.as_ptr(),
            functions.len(),
            is_patch
        ))
    }

    /// Whether the library that `-fveclib` selects has a vector variant of `callee`.
    pub fn has_vector_variant(self, caller: Function, callee: Function) -> bool {
        llvm!(ffi::abc_has_vector_variant(self.0, caller.0, FfiString::new(callee.name())))
    }

    pub fn is_library_function(self, caller: Function, callee: Function) -> bool {
        llvm!(ffi::abc_is_library_function(self.0, caller.0, callee.0))
    }

    /// Disables vectorization of the loops around `blocks` whose tail the vectorizer would mask.
    pub fn prevent_tail_folding(self, function: Function, blocks: &[Block]) {
        llvm!(ffi::abc_prevent_tail_folding(
            self.0,
            function.0,
            blocks.as_ptr().cast(),
            blocks.len()
        ));
        self.invalidate_analyses(function);
    }

    pub fn is_below_inline_threshold(self, call: Call, threshold: u32) -> bool {
        llvm!(ffi::abc_is_below_inline_threshold(self.0, call.0.0, threshold as i32))
    }
}
