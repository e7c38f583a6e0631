//! The `weights` action: a predicted profile for a function that has no measured one.

use crate::advisor::Advisor;
use crate::analysis::PassContext;
use crate::features::find_unweighted_branches;
use crate::ir::Function;

/// The sum of a branch's two weights. Neither weight is ever 0.
const WEIGHT_TOTAL: u32 = 100;
/// A loop is cold if it is entered less often than this per call of the function.
const COLD_LOOP_FREQUENCY: f64 = 0.005;

/// Gives predicted weights to the branches that have none.
pub fn set_predicted_weights(context: PassContext, advisor: &dyn Advisor, function: Function) {
    for branch in find_unweighted_branches(&context.analyze_function(function)) {
        let probability = advisor.predict_branch_probability(&branch.features);
        let taken = ((probability * WEIGHT_TOTAL as f32).round() as u32).clamp(1, WEIGHT_TOTAL - 1);
        branch.instruction.set_branch_weights([taken, WEIGHT_TOTAL - taken]);
    }
    context.invalidate_analyses(function);
}

pub fn disable_unrolling_of_cold_loops(function: Function) {
    function.disable_unrolling_of_cold_loops(COLD_LOOP_FREQUENCY);
}
