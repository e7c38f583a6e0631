//! Drops the locations whose alias checks would cost more than their accesses.
//!
//! A store whose address depends on loaded data, as in `counts[keys[i]]++`, has no range. Its check
//! runs each time, once for each root, and costs about as much as two accesses that hit the cache.

use super::locations::{Location, get_relative_frequency, get_written_address};
use crate::analysis::Loop;
use crate::ir::{Opcode, Value, ValueKind};

/// In accesses of a location.
const CHECK_COST: f64 = 2.0;
const MAX_ADDRESS_DEPTH: usize = 5;

pub fn drop_unprofitable_locations(target: Loop, locations: &mut Vec<Location>, writers: &[Value]) {
    let is_scattered = |&writer: &Value| {
        get_written_address(writer).is_some_and(|it| depends_on_data(it, target, locations, 0))
    };
    let scattered: Vec<Value> = writers.iter().copied().filter(is_scattered).collect();
    let clobbers: Vec<Vec<bool>> = (locations.iter())
        .map(|location| {
            scattered.iter().map(|&it| location.may_be_clobbered_by(it, target)).collect()
        })
        .collect();
    let is_profitable = |index: usize| {
        // One check covers a root's fields, or all globals.
        let shares_check = |&other: &usize| {
            let roots = [locations[index].root, locations[other].root];
            let is_global = |root: &Value| root.kind() == ValueKind::LLVMGlobalVariableValueKind;
            clobbers[other].contains(&true) && (roots[0] == roots[1] || roots.iter().all(is_global))
        };
        let group: Vec<usize> = (0..locations.len()).filter(shares_check).collect();
        let checked = (0..scattered.len()).filter(|&it| group.iter().any(|&at| clobbers[at][it]));
        let check_count: f64 =
            checked.map(|it| get_relative_frequency(target, scattered[it].block())).sum();
        let access_count: f64 = group.iter().map(|&at| locations[at].frequency).sum();
        !group.contains(&index) || access_count >= CHECK_COST * check_count
    };
    let mut verdicts = (0..locations.len()).map(is_profitable).collect::<Vec<_>>().into_iter();
    locations.retain(|_| verdicts.next() == Some(true));
}

/// Whether `value` depends on a load that stays in the fast loop, in the same iteration.
fn depends_on_data(value: Value, target: Loop, locations: &[Location], depth: usize) -> bool {
    let is_promoted = |load: Value| locations.iter().any(|it| it.accesses.contains(&load));
    if depth == MAX_ADDRESS_DEPTH || !target.defines(value) || value.is_phi() {
        false
    } else if value.is(Opcode::LLVMLoad) {
        // The next round promotes a field behind a promoted pointer.
        let (root, _) = target.analyses.strip_constant_offset(value.operand(0));
        target.defines(root) && !is_promoted(root)
    } else {
        value.operands().any(|operand| depends_on_data(operand, target, locations, depth + 1))
    }
}
