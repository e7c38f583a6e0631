//! Replaces the fast loop's loads of the locations by SSA values.

use std::collections::{HashMap, HashSet};

use super::locations::Location;
use super::side_exits::SideExits;
use crate::analysis::Loop;
use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};

/// A header phi that carries a read-only location's value, as GVN's load PRE leaves it.
pub struct CarriedLoad {
    location_index: usize,
    /// The header phi first, then the phis between it and the loads.
    phis: Vec<Value>,
}

pub fn find_carried_loads(target: Loop, locations: &[Location]) -> Vec<CarriedLoad> {
    let find = |phi: Value| {
        // An initial value of another kind is unlikely to equal the location's.
        let first = target
            .get_initial_value(phi)
            .filter(|_| !phi.ty().is_float() && !phi.ty().is_vector())?;
        (first.is(Opcode::LLVMLoad) || first.is_phi()).then_some(())?;
        let (mut phis, mut pending) = (vec![phi], vec![target.get_next_value(phi)?]);
        let mut loads = Vec::new();
        while let Some(value) = pending.pop() {
            if !value.is_phi() || !target.defines(value) {
                loads.push(value);
            } else if !phis.contains(&value) {
                (value.block() != target.header()).then_some(())?;
                phis.push(value);
                pending.extend(value.operands());
            }
        }
        let has_loads = |it: &Location| loads.iter().all(|load| it.accesses.contains(load));
        let location_index = locations.iter().position(|it| !it.is_written() && has_loads(it))?;
        (!loads.is_empty()).then_some(CarriedLoad { location_index, phis })
    };
    target.header().phis().filter_map(find).collect()
}

/// Checks that each carried load starts with its location's value. Returns the phis that are still
/// `live`, each with that value.
pub fn check_carried_loads(
    carried_loads: &[CarriedLoad],
    initial_values: &[Value],
    live: &HashSet<Value>,
    exits: &mut SideExits,
) -> Vec<(Value, Value)> {
    let (mut replacements, position) = (Vec::new(), exits.preheader_end);
    for CarriedLoad { location_index, phis } in carried_loads {
        let initial = initial_values[*location_index];
        let first = phis[0].find_incoming(position.block()).expect("it is a header phi");
        let builder = Builder::before(position);
        let differs = builder.build_compare(IntPredicate::LLVMIntNE, first, initial);
        exits.exit_if(builder.build_freeze(differs), position);
        for &phi in phis.iter().filter(|phi| live.contains(phi)) {
            if replacements.iter().all(|&(known, _)| known != phi) {
                replacements.push((phi, initial));
            }
        }
    }
    replacements
}

/// Replaces the uses of the locations' loads, and of the phis in `replacements`. Returns each with
/// its replacement.
pub fn replace_loads(
    locations: &[Location],
    initial_values: &[Value],
    mut replacements: Vec<(Value, Value)>,
) -> Vec<(Value, Value)> {
    for (location, &initial) in locations.iter().zip(initial_values) {
        replacements.extend(find_reaching_values(location, initial));
    }
    // A stored value can be a load that is replaced itself.
    let values: HashMap<Value, Value> = replacements.iter().copied().collect();
    for (load, value) in &mut replacements {
        while let Some(&earlier) = values.get(value) {
            *value = earlier;
        }
        load.replace_uses_with(*value);
    }
    replacements
}

/// Pairs each load of `location` with the value last stored to it, and creates the phis for that.
fn find_reaching_values(location: &Location, initial: Value) -> Vec<(Value, Value)> {
    let mut last_stores: Vec<(Value, Block)> = Vec::new();
    let (mut values, mut placeholders) = (Vec::new(), Vec::new());
    for &access in &location.accesses {
        let stored = last_stores.last().filter(|(_, block)| *block == access.block()).copied();
        if access.is(Opcode::LLVMStore) {
            last_stores.truncate(last_stores.len() - usize::from(stored.is_some()));
            last_stores.push((access.operand(0), access.block()));
        } else if let Some((value, _)) = stored {
            values.push((access, value));
        } else {
            placeholders.push((access, Builder::before(access).build_freeze(initial)));
        }
    }
    initial.merge_definitions(&last_stores);
    for (load, placeholder) in placeholders {
        values.push((load, placeholder.operand(0)));
        placeholder.erase();
    }
    values
}
