//! Counts executed instructions and branch outcomes, as training data for the profile predictor.
//!
//! Each function has one counter of executed instructions, then two for each branch: not taken, and
//! taken. The counters of all modules are in one external array.

use abc_plan::{Feature, Features, InstrumentedBranch, InstrumentedFunction, env_vars};

use crate::analysis::PassContext;
use crate::features::{extract_hotness_features, find_unweighted_branches};
use crate::ir::{Builder, Function, Opcode, Value};

/// `first_counter` is the index of the module's first counter.
pub fn instrument_functions(
    context: PassContext,
    functions: &[(Function, Features)],
    first_counter: usize,
) -> Vec<InstrumentedFunction> {
    let mut next_counter = first_counter;
    let instrument = |(function, features): &(Function, Features)| {
        let instrumented = instrument_function(context, *function, features, next_counter);
        next_counter += instrumented.counter_count();
        instrumented
    };
    functions.iter().map(instrument).collect()
}

fn instrument_function(
    context: PassContext,
    function: Function,
    features: &Features,
    first_counter: usize,
) -> InstrumentedFunction {
    let counters = function.module().declare_counters(env_vars::COUNTERS_SYMBOL);
    let mut instrumented = InstrumentedFunction {
        features: extract_hotness_features(function, features),
        instruction_count: features[Feature::InstructionCount],
        branches: Vec::new(),
    };
    let branches = find_unweighted_branches(&context.analyze_function(function));
    for block in function.blocks() {
        let instruction_count = block.instructions().count();
        build_increment(block.terminator(), counters, first_counter, None, instruction_count);
    }
    for branch in branches {
        let index = first_counter + instrumented.counter_count();
        let condition = branch.instruction.condition();
        build_increment(branch.instruction, counters, index, Some(condition), 1);
        instrumented.branches.push(InstrumentedBranch {
            features: branch.features,
            baseline_taken_percent: (100.0 * branch.baseline_probability).round() as u8,
        });
    }
    function.disable_optimization();
    context.invalidate_analyses(function);
    instrumented
}

/// Inserts `counters[index + condition] += amount` before `position`.
fn build_increment(
    position: Value,
    counters: Value,
    index: usize,
    condition: Option<Value>,
    amount: usize,
) {
    let builder = Builder::before(position);
    let ty = builder.integer_type(64);
    let offset = condition.map(|condition| builder.build_cast(Opcode::LLVMZExt, condition, ty));
    let index = ty.constant(index as u64);
    let index = offset.map_or(index, |offset| builder.build_binary(Opcode::LLVMAdd, index, offset));
    let address = builder.build_element_address(ty, counters, index);
    let count = builder.build_load(ty, address);
    let sum = builder.build_binary(Opcode::LLVMAdd, count, ty.constant(amount as u64));
    builder.build_store(sum, address);
}
