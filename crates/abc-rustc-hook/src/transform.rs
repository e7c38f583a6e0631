//! Applies one action to one function.

use abc_plan::rust::RustEffect;

use crate::analysis::{CallGraph, Loop, find_loops};
use crate::ir::{Function, set_loop_property};

const CACHE_LINE_BYTES: u32 = 64;
const INT3: u8 = 0xcc;
/// The maximum number of instructions that one inlining action adds to a function.
const MAX_ADDED_INSTRUCTIONS: usize = 2500;
/// A larger loop gets no hint that copies its body.
const MAX_COPIED_LOOP_INSTRUCTIONS: usize = 150;

pub fn apply_effect(effect: RustEffect, function: Function, graph: &CallGraph) {
    match effect {
        RustEffect::Inline { instruction_limit, only_in_loops } => {
            mark_calls_for_inlining(function, graph, instruction_limit, only_in_loops)
        }
        RustEffect::Passes(pipeline) => function.run_passes(pipeline),
        RustEffect::Attribute(name, value) => {
            if function.get_string_attribute(name).is_none() {
                function.set_string_attribute(name, value);
            }
        }
        RustEffect::LoopHint(name, value) => {
            let copies_body = name != "align" && value > Some(1);
            for Loop { latches, blocks, is_innermost } in find_loops(function) {
                let size = blocks.iter().flat_map(|block| block.list_instructions()).count();
                if is_innermost && (!copies_body || size <= MAX_COPIED_LOOP_INSTRUCTIONS) {
                    set_loop_property(&latches, name, value);
                }
            }
        }
        RustEffect::Align(offset) => align_function(function, offset),
    }
}

/// Marks calls as `alwaysinline`, so that the inliner in rustc's pipeline inlines them.
fn mark_calls_for_inlining(
    caller: Function,
    graph: &CallGraph,
    instruction_limit: usize,
    only_in_loops: bool,
) {
    let loops = find_loops(caller);
    let (mut blocks, outside_loops): (Vec<_>, Vec<_>) = caller
        .list_blocks()
        .partition(|block| loops.iter().any(|natural_loop| natural_loop.blocks.contains(block)));
    if !only_in_loops {
        blocks.extend(outside_loops);
    }
    let mut budget = MAX_ADDED_INSTRUCTIONS;
    let instructions = blocks.into_iter().flat_map(|block| block.list_instructions());
    for call in instructions.filter_map(|instruction| instruction.as_call()) {
        let Some(callee) = graph.get_inlinable_callee(caller, call) else { continue };
        let size = callee.list_instructions().count();
        if size <= instruction_limit.min(budget) {
            budget -= size;
            call.add_attribute("alwaysinline");
        }
    }
}

/// Places the entry `offset` bytes into a cache line, unless that violates the declared alignment.
fn align_function(function: Function, offset: u32) {
    let required = function.get_alignment().max(1);
    if function.has_prefix() || !offset.is_multiple_of(required) {
        return;
    }
    function.set_alignment(required.max(CACHE_LINE_BYTES));
    if offset > 0 {
        function.set_prefix(&vec![INT3; offset as usize]);
    }
}
