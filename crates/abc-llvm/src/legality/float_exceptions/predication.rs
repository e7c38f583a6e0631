//! Keeps LLVM from speculating conditional floating-point operations.
//!
//! Their block calls `abc.idle_mask`, which returns 0, and masks the operands with the result. No
//! pass may speculate that call, so none can speculate the operations. The loop vectorizer can
//! still vectorize it, since it declares masked vector variants: it passes them the block's
//! predicate, from which [`lower_masks`] computes the idle lanes.

use std::collections::{HashMap, HashSet};

use super::masking::{can_raise, mask_operations};
use crate::analysis::PassContext;
use crate::ir::{Block, Builder, Function, Module, Opcode, Value};

/// Its argument differs between blocks, so that LLVM does not merge two calls.
const MASK_FUNCTION: &str = "abc.idle_mask";
const LANE_COUNTS: [u32; 6] = [2, 4, 8, 16, 32, 64];

/// The most operations that SimplifyCFG speculates with its default thresholds.
const MAX_SPECULATED_OPERATION_COUNT: usize = 4;

/// Runs before each action that transforms the IR, and before the vectorizer.
pub fn protect_conditional_operations(context: PassContext, function: Function) {
    // Inlining and simplification merge and split blocks, which invalidates earlier masks.
    remove_masks(context, function);
    if !function.instructions().any(can_raise) {
        return;
    }
    for (index, (block, info)) in function.analyze_control_flow().into_iter().enumerate() {
        if !info.is_conditional {
            continue;
        }
        let instructions: Vec<Value> = block.instructions().collect();
        let Some(&first) = instructions.iter().find(|&&value| can_raise(value)) else { continue };
        let builder = Builder::before(first);
        let block_id = function.module().integer_type(32).constant(index as u64);
        let call = builder.build_call(declare_mask_function(function.module()), &[block_id]);
        let variants = LANE_COUNTS
            .map(|count| format!("_ZGV_LLVM_M{count}v_{MASK_FUNCTION}({MASK_FUNCTION}.v{count})"));
        let mask_call = call.as_call().expect("it was built as a call");
        mask_call.set_attribute("vector-function-abi-variant", &variants.join(","));
        mask_operations(&instructions, call);
    }
    context.invalidate_analyses(function);
}

/// Undoes [`protect_conditional_operations`]. Returns whether there were masks.
pub fn remove_masks(context: PassContext, function: Function) -> bool {
    let calls = find_mask_calls(function);
    if !calls.is_empty() {
        calls.iter().copied().for_each(replace_by_zero);
        context.run_pipeline(function, "instsimplify");
    }
    !calls.is_empty()
}

fn declare_mask_function(module: Module) -> Function {
    let [integer, boolean] = [32, 1].map(|bit_count| module.integer_type(bit_count));
    for count in LANE_COUNTS {
        let parameters = [integer.vector_of(count), boolean.vector_of(count)];
        module.declare_pure_function(
            &format!("{MASK_FUNCTION}.v{count}"),
            parameters[0],
            &parameters,
        );
    }
    module.declare_pure_function(MASK_FUNCTION, integer, &[integer])
}

fn is_mask_function(function: Function) -> bool {
    function.name().starts_with(MASK_FUNCTION.as_bytes())
}

pub fn is_mask_call(value: Value) -> bool {
    value.as_call().and_then(|call| call.callee()).is_some_and(is_mask_function)
}

fn find_mask_calls(function: Function) -> Vec<Value> {
    function.instructions().filter(|&value| is_mask_call(value)).collect()
}

fn replace_by_zero(call: Value) {
    call.replace_with(call.ty().constant(0));
}

/// Runs after the loop vectorizer, so that the scalar code gets the baseline's SLP vectorizer and
/// unroller. A mask stays where a later pass could still speculate its block or hoist from it.
pub fn release_scalar_masks(function: Function) {
    release_scalar_masks_except(function, may_be_speculated);
}

fn may_be_speculated(block: Block) -> bool {
    let has_side_effect = |value: Value| {
        value.opcode() == Some(Opcode::LLVMStore)
            || value.as_call().is_some_and(|call| !call.is_intrinsic() && !is_mask_call(value))
    };
    !block.instructions().any(has_side_effect)
        && block.instructions().filter(|&instruction| can_raise(instruction)).count()
            <= MAX_SPECULATED_OPERATION_COUNT
}

/// The masks of loop-invariant operations always stay, since the code generator hoists those too.
fn release_scalar_masks_except(function: Function, keeps_mask: fn(Block) -> bool) {
    let mut calls = find_mask_calls(function);
    calls.retain(|call| !call.ty().is_vector());
    if calls.is_empty() {
        return;
    }
    let control_flow: HashMap<_, _> = function.analyze_control_flow().into_iter().collect();
    for call in calls {
        let block = call.block();
        let is_outside_loop = |value: Value| {
            value.opcode().is_none()
                || control_flow[&value.block()].loop_index != control_flow[&block].loop_index
        };
        let is_hoistable =
            control_flow[&block].loop_index >= 0 && has_invariant_operation(block, is_outside_loop);
        if !(control_flow[&block].is_conditional && (is_hoistable || keeps_mask(block))) {
            replace_by_zero(call);
        }
    }
}

fn has_invariant_operation(block: Block, is_outside_loop: impl Fn(Value) -> bool) -> bool {
    let mut invariants = HashSet::new();
    for instruction in block.instructions() {
        let is_invariant = |operand| invariants.contains(&operand) || is_outside_loop(operand);
        if !matches!(instruction.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMLoad))
            && instruction.operands().all(is_invariant)
        {
            invariants.insert(instruction);
        }
    }
    invariants.into_iter().any(can_raise)
}

/// Replaces the remaining calls by instructions. Returns the blocks that use a vector mask.
pub fn lower_masks(function: Function) -> HashSet<Block> {
    release_scalar_masks_except(function, |_| false);
    let mut masked_blocks = HashSet::new();
    for call in find_mask_calls(function) {
        let builder = Builder::before(call);
        call.replace_with(if call.ty().is_vector() {
            masked_blocks.insert(call.block());
            masked_blocks.extend(call.users().map(Value::block));
            builder.build_signed_cast(builder.build_not(call.operand(1)), call.ty())
        } else {
            builder.build_opaque_copy(call.ty().constant(0), true)
        });
    }
    masked_blocks
}

pub fn remove_declarations(module: Module) {
    let declarations: Vec<_> =
        module.functions().filter(|&function| is_mask_function(function)).collect();
    for declaration in declarations {
        // A later inliner may have copied a call into a function without a recipe.
        declaration.value().users().collect::<Vec<_>>().into_iter().for_each(replace_by_zero);
        declaration.erase();
    }
}
