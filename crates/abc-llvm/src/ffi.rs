//! The functions and structures of the C++ shim.

use std::ffi::c_void;

use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMTypeRef, LLVMValueRef};
use llvm_sys::target_machine::LLVMTargetMachineRef;

/// Calls LLVM or the shim.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: every handle in this crate comes from the module that the compiler passed to the
        // running hook, on this thread, and is not used after its value has been erased.
        unsafe { $call }
    }};
}
pub(crate) use llvm;

/// A borrowed byte string with a C layout.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FfiString {
    start: *const u8,
    length: usize,
}

impl FfiString {
    pub fn new(bytes: &(impl AsRef<[u8]> + ?Sized)) -> FfiString {
        FfiString { start: bytes.as_ref().as_ptr(), length: bytes.as_ref().len() }
    }

    /// Wraps a C API getter that returns a pointer and writes the length to its argument.
    pub fn from_getter(get: impl FnOnce(&mut usize) -> *const std::ffi::c_char) -> FfiString {
        let mut length = 0;
        FfiString { start: get(&mut length).cast(), length }
    }

    /// Like [`FfiString::from_getter`], for a getter whose length is an `unsigned`.
    pub fn from_u32_getter(get: impl FnOnce(&mut u32) -> *const std::ffi::c_char) -> FfiString {
        let mut length = 0;
        FfiString { start: get(&mut length).cast(), length: length as usize }
    }

    /// The slice is valid until LLVM modifies or frees the string's owner.
    pub fn bytes<'a>(self) -> &'a [u8] {
        if self.length == 0 {
            &[]
        } else {
            llvm!(std::slice::from_raw_parts(self.start, self.length))
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct BlockInfo {
    /// The estimated number of executions per call of the function.
    pub frequency: f64,
    /// The estimated probability of the edge to the first successor.
    pub taken_probability: f64,
    /// The index of the innermost loop around the block, or -1.
    pub loop_index: i32,
    /// A block index, or -1 for the entry block and for unreachable blocks.
    pub immediate_dominator: i32,
    /// The depth in the dominator tree.
    pub dominator_depth: u32,
    pub is_loop_header: bool,
    /// This and the next three count loads and stores by their stride in the innermost loop.
    pub unit_stride_accesses: u32,
    pub other_stride_accesses: u32,
    pub invariant_accesses: u32,
    pub irregular_accesses: u32,
    pub affine: AffineAccessInfo,
}

/// Whether a block's addresses and conditions are affine in the enclosing induction variables.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AffineAccessInfo {
    /// The block is affine in a nest whose root has at least this loop depth. The value exceeds the
    /// block's own depth if there is no such nest.
    pub min_affine_depth: u32,
    /// The block has a call, a volatile or atomic access, or a bound that wraps, rounds or is
    /// unsigned.
    pub is_unsupported: bool,
    /// The accesses whose stride is unknown or over 4 elements, in each of the three innermost
    /// loops.
    pub strided_accesses: [u32; 3],
    /// The accesses whose address is invariant in each of those loops.
    pub invariant_accesses: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct LoopSummary {
    /// A loop index, or -1. Loops are in preorder.
    pub parent: i32,
    pub depth: u32,
    /// 0 if unknown.
    pub constant_trip_count: u32,
    /// 0 if unknown.
    pub max_trip_count: u32,
    /// The trip count varies with an outer loop.
    pub is_triangular: bool,
    pub is_innermost: bool,
    /// The trip count can be computed before the loop starts.
    pub is_countable: bool,
    pub has_multiple_exits: bool,
    /// No memory dependence prevents vectorization, possibly after run-time alias checks.
    pub has_independent_accesses: bool,
    pub needs_alias_checks: bool,
    pub has_integer_reduction: bool,
    pub has_float_reduction: bool,
    /// A loop-carried value is neither an induction variable nor a reduction.
    pub has_recurrence: bool,
    /// Each iteration depends on a value of the previous one, other than an integer reduction.
    pub has_dependence_chain: bool,
}

impl LoopSummary {
    pub fn is_serial(&self) -> bool {
        self.has_dependence_chain || !self.has_independent_accesses
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ControlFlowInfo {
    /// Identifies the innermost loop around the block, or is -1.
    pub loop_index: i32,
    /// An iteration of that loop, or else a call of the function, may skip the block.
    pub is_conditional: bool,
}

/// Machine code: `bytes`, then the 32-bit displacement of `target` if it is not null.
#[repr(C)]
pub struct CodeFragment {
    pub bytes: FfiString,
    pub target: LLVMValueRef,
    /// The bytes of the same instruction that follow the displacement.
    pub trailing_byte_count: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct InstructionEffects {
    /// These two are also true for a volatile or an ordered atomic access.
    pub may_read: bool,
    pub may_write: bool,
    /// It neither throws, exits nor loops forever.
    pub always_continues: bool,
}

/// LLVM's `SCEVTypes`.
#[repr(u16)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "the shim constructs the variants")]
pub enum ScevKind {
    Constant,
    VScale,
    Truncate,
    ZeroExtend,
    SignExtend,
    Add,
    Multiply,
    UnsignedDivide,
    Recurrence,
    UnsignedMax,
    SignedMax,
    UnsignedMin,
    SignedMin,
    SequentialUnsignedMin,
    PointerToInteger,
    Unknown,
}

#[repr(C)]
pub struct ScevNode {
    pub kind: ScevKind,
    pub has_no_unsigned_wrap: bool,
    pub has_no_signed_wrap: bool,
    pub ty: LLVMTypeRef,
    /// Null unless the kind is `Constant` or `Unknown`.
    pub value: LLVMValueRef,
    /// Null unless the kind is `Recurrence`.
    pub recurrence_loop: LoopRef,
    pub operands: *const ScevRef,
    pub operand_count: usize,
}

/// The passes that `abc_optimize_module` runs.
#[repr(u8)]
pub enum PipelineKind {
    Os,
    Oz,
    /// The middle stage and the passes of `-O3` that follow it.
    AfterMiddleO3,
}

pub type PassContextRef = *mut c_void;
pub type AnalysesRef = *mut c_void;
pub type LoopRef = *mut c_void;
pub type ScevRef = *mut c_void;

// `shim/analyses.cpp`.
unsafe extern "C" {
    pub fn abc_create_analyses(context: PassContextRef, function: LLVMValueRef) -> AnalysesRef;
    pub fn abc_destroy_analyses(analyses: AnalysesRef);
    pub fn abc_block_dominates(
        analyses: AnalysesRef,
        first: LLVMBasicBlockRef,
        second: LLVMBasicBlockRef,
    ) -> bool;
    pub fn abc_is_available_at(
        analyses: AnalysesRef,
        value: LLVMValueRef,
        position: LLVMValueRef,
    ) -> bool;
    pub fn abc_get_innermost_loop(analyses: AnalysesRef, block: LLVMBasicBlockRef) -> LoopRef;
    pub fn abc_list_loops(analyses: AnalysesRef, loops: *mut LoopRef) -> usize;
    pub fn abc_list_loop_blocks(
        analyses: AnalysesRef,
        target: LoopRef,
        blocks: *mut LLVMBasicBlockRef,
    ) -> usize;
    pub fn abc_get_loop_header(target: LoopRef) -> LLVMBasicBlockRef;
    pub fn abc_get_loop_latch(target: LoopRef) -> LLVMBasicBlockRef;
    pub fn abc_get_loop_predecessor(target: LoopRef) -> LLVMBasicBlockRef;
    pub fn abc_get_parent_loop(target: LoopRef) -> LoopRef;
    pub fn abc_loop_contains(target: LoopRef, block: LLVMBasicBlockRef) -> bool;
    pub fn abc_is_safe_to_clone(target: LoopRef) -> bool;
    pub fn abc_set_loop_property(target: LoopRef, name: FfiString, value: u32);
    pub fn abc_get_loop_property(target: LoopRef, name: FfiString) -> i64;
    pub fn abc_get_mod_ref(
        analyses: AnalysesRef,
        instruction: LLVMValueRef,
        access: LLVMValueRef,
        across: LoopRef,
    ) -> u8;
    pub fn abc_is_speculatable(
        analyses: AnalysesRef,
        instruction: LLVMValueRef,
        position: LLVMValueRef,
    ) -> bool;
    pub fn abc_is_dereferenceable(
        analyses: AnalysesRef,
        pointer: LLVMValueRef,
        byte_count: u64,
        position: LLVMValueRef,
    ) -> bool;
    pub fn abc_is_library_call(analyses: AnalysesRef, call: LLVMValueRef) -> bool;
    pub fn abc_get_effects(instruction: LLVMValueRef, effects: &mut InstructionEffects);
    pub fn abc_strip_constant_offset(
        analyses: AnalysesRef,
        pointer: LLVMValueRef,
        offset: &mut i64,
    ) -> LLVMValueRef;
}

// `shim/scev.cpp`.
unsafe extern "C" {
    pub fn abc_describe_scev(expression: ScevRef, node: *mut ScevNode);
    pub fn abc_get_scev(analyses: AnalysesRef, value: LLVMValueRef) -> ScevRef;
    pub fn abc_get_scev_at_scope(
        analyses: AnalysesRef,
        expression: ScevRef,
        scope: LoopRef,
    ) -> ScevRef;
    pub fn abc_get_exit_count(
        analyses: AnalysesRef,
        target: LoopRef,
        exiting: LLVMBasicBlockRef,
        is_upper_bound: bool,
    ) -> ScevRef;
    pub fn abc_combine_scevs(
        analyses: AnalysesRef,
        kind: ScevKind,
        left: ScevRef,
        right: ScevRef,
    ) -> ScevRef;
    pub fn abc_cast_scev(
        analyses: AnalysesRef,
        expression: ScevRef,
        ty: LLVMTypeRef,
        is_signed: bool,
    ) -> ScevRef;
    pub fn abc_is_scev_invariant(
        analyses: AnalysesRef,
        expression: ScevRef,
        target: LoopRef,
    ) -> bool;
    pub fn abc_can_expand_scev(
        analyses: AnalysesRef,
        expression: ScevRef,
        position: LLVMValueRef,
    ) -> bool;
    pub fn abc_expand_scev(
        analyses: AnalysesRef,
        expression: ScevRef,
        position: LLVMValueRef,
    ) -> LLVMValueRef;
}

// `shim/control_flow.cpp`.
unsafe extern "C" {
    pub fn abc_split_block(first: LLVMValueRef) -> LLVMBasicBlockRef;
    pub fn abc_replace_incoming_block(
        block: LLVMBasicBlockRef,
        previous: LLVMBasicBlockRef,
        replacement: LLVMBasicBlockRef,
    );
    pub fn abc_remove_incoming_block(block: LLVMBasicBlockRef, predecessor: LLVMBasicBlockRef);
    pub fn abc_remove_unreachable_blocks(function: LLVMValueRef);
    pub fn abc_copy_blocks(
        blocks: *const LLVMBasicBlockRef,
        copies: *mut LLVMBasicBlockRef,
        count: usize,
    );
    pub fn abc_merge_definitions(
        original: LLVMValueRef,
        blocks: *const LLVMBasicBlockRef,
        values: *const LLVMValueRef,
        count: usize,
    );
    pub fn abc_prepare_for_speculation(instruction: LLVMValueRef);
}

unsafe extern "C" {
    pub fn abc_register_callbacks(builder: *mut c_void);

    pub fn abc_add_plugin_to_lto(config: *mut c_void, plugin: FfiString, key: FfiString);
    pub fn abc_run_pipeline(
        context: PassContextRef,
        function: LLVMValueRef,
        pipeline: FfiString,
    ) -> bool;
    pub fn abc_invalidate_analyses(context: PassContextRef, function: LLVMValueRef);

    pub fn abc_is_option_unset(name: FfiString) -> bool;
    pub fn abc_set_option(name: FfiString, value: FfiString);
    pub fn abc_reset_option(name: FfiString);
    pub fn abc_remove_partial_outputs();

    pub fn abc_analyze_function(
        context: PassContextRef,
        analyses: AnalysesRef,
        blocks: *mut BlockInfo,
        loops: *mut LoopSummary,
    ) -> usize;
    pub fn abc_analyze_control_flow(function: LLVMValueRef, blocks: *mut ControlFlowInfo);
    pub fn abc_is_library_function(
        context: PassContextRef,
        caller: LLVMValueRef,
        callee: LLVMValueRef,
    ) -> bool;
    pub fn abc_get_underlying_object(pointer: LLVMValueRef) -> LLVMValueRef;
    pub fn abc_has_vector_variant(
        context: PassContextRef,
        caller: LLVMValueRef,
        callee: FfiString,
    ) -> bool;
    pub fn abc_is_hot_by_profile(function: LLVMValueRef) -> bool;
    pub fn abc_has_address_taken_block(function: LLVMValueRef) -> bool;

    pub fn abc_is_below_inline_threshold(
        context: PassContextRef,
        call: LLVMValueRef,
        threshold: i32,
    ) -> bool;
    pub fn abc_write_bitcode(module: LLVMModuleRef, path: FfiString) -> bool;
    pub fn abc_inline_call(call: LLVMValueRef) -> bool;
    pub fn abc_copy_function(original: LLVMValueRef, name: FfiString) -> LLVMValueRef;
    pub fn abc_prepare_for_patching(
        context: PassContextRef,
        module: LLVMModuleRef,
        suffix: FfiString,
        functions: *const LLVMValueRef,
        count: usize,
        is_patch: bool,
    );
    pub fn abc_materialize_function(function: LLVMValueRef) -> bool;
    pub fn abc_drop_other_definitions(
        module: LLVMModuleRef,
        functions: *const LLVMValueRef,
        count: usize,
    ) -> bool;
    pub fn abc_isolate_functions(
        functions: *const LLVMValueRef,
        count: usize,
        max_initializer_bytes: u64,
    ) -> LLVMModuleRef;
    pub fn abc_optimize_module(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        kind: PipelineKind,
    );
    pub fn abc_prevent_tail_folding(
        context: PassContextRef,
        function: LLVMValueRef,
        blocks: *const LLVMBasicBlockRef,
        count: usize,
    );
    pub fn abc_disable_unrolling_of_cold_loops(function: LLVMValueRef, frequency: f64);
    pub fn abc_disable_wrap_check_versioning(context: PassContextRef, function: LLVMValueRef);
    pub fn abc_reenable_vectorization(function: LLVMValueRef);
    pub fn abc_replace_with_copy(original: LLVMValueRef, new_name: FfiString, copy: LLVMValueRef);
    pub fn abc_has_large_code_model(function: LLVMValueRef) -> bool;
    pub fn abc_set_prologue(function: LLVMValueRef, fragments: *const CodeFragment, count: usize);
    pub fn abc_has_branch_protection(module: LLVMModuleRef) -> bool;
}
