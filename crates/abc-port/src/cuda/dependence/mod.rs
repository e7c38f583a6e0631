//! Dependence analysis: assigns each shared variable a [`SharingMode`] under which the items can
//! run in any order, or rejects the routine.

mod disjoint;
mod reduction;
mod sharing_mode;
mod value_numbering;

use std::collections::HashSet;

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::accesses::{AccessAnalysis, MemoryAccess};
use super::partition::TransferRegion;
use super::routine::KernelRoutine;
use crate::ir::{Function, get_operand_value};
pub use sharing_mode::SharingMode;
use value_numbering::ValueNumbering;

pub struct SharingPlan {
    pub regions: Vec<(TransferRegion, SharingMode)>,
}

pub fn plan_sharing(
    kernel: &KernelRoutine,
    memory: &AccessAnalysis,
    regions: Vec<TransferRegion>,
    independent_variables: &[String],
) -> Result<SharingPlan> {
    for name in independent_variables {
        if !regions.iter().any(|region| region.name.eq_ignore_ascii_case(name)) {
            bail!("--independent {name}: the routine accesses no shared variable of that name");
        }
    }
    let values = ValueNumbering::new(memory, &regions);
    let regions = regions.into_iter().map(|region| {
        let name = &region.name;
        let is_assumed_disjoint = independent_variables.iter().any(|other| name.eq_ignore_ascii_case(other));
        let mode = classify_region(kernel, &values, &region, is_assumed_disjoint)?;
        tracing::debug!(variable = name, %mode, "classified");
        ensure!(
            region.is_linkable || mode == SharingMode::LastPrivate,
            "{name} has the SAVE attribute, so the launcher cannot access it; move it to a module or COMMON block"
        );
        Ok((region, mode))
    });
    Ok(SharingPlan { regions: regions.collect::<Result<_>>()? })
}

fn classify_region(
    kernel: &KernelRoutine,
    values: &ValueNumbering,
    region: &TransferRegion,
    is_assumed_disjoint: bool,
) -> Result<SharingMode> {
    let memory = values.memory;
    let accesses: Vec<_> =
        region.access_indices.iter().map(|&index| &memory.accesses[index]).collect();
    let Some(first_write) = accesses.iter().find(|access| access.is_write) else {
        return Ok(SharingMode::ReadOnly);
    };
    if region.is_per_item {
        return Ok(SharingMode::Disjoint);
    }
    match disjoint::classify_disjoint(kernel, values, region, &accesses) {
        Some(SharingMode::RuntimeChecked { .. }) if is_assumed_disjoint => {
            return Ok(SharingMode::AssumedDisjoint);
        }
        Some(mode) => return Ok(mode),
        None => {}
    }
    if let Some(mode) = reduction::match_reduction(values, &accesses) {
        return Ok(mode);
    }
    if stores_one_constant(&accesses) {
        return Ok(SharingMode::ConstantStore);
    }
    let is_scalar = region.constant_size().is_some_and(|size| {
        accesses
            .iter()
            .all(|access| !access.pointer.has_dynamic_offset && access.size == Some(size as u64))
    });
    if is_scalar && is_written_before_read(memory.function, &accesses, region.is_linkable) {
        return Ok(SharingMode::LastPrivate);
    }
    if is_assumed_disjoint {
        return Ok(SharingMode::AssumedDisjoint);
    }
    Err(create_dependence_error(memory, &region.name, first_write, &accesses, is_scalar))
}

/// Whether every access is a store of the same constant.
fn stores_one_constant(accesses: &[&MemoryAccess]) -> bool {
    let first_operand = accesses[0].instruction.operands[0];
    !get_operand_value(first_operand).starts_with('%')
        && accesses.iter().all(|access| {
            access.instruction.opcode == "store" && access.instruction.operands[0] == first_operand
        })
}

/// Whether every path from the entry reaches a write before any read. With `is_live_out`, a return
/// counts as a read.
fn is_written_before_read(
    function: &Function,
    accesses: &[&MemoryAccess],
    is_live_out: bool,
) -> bool {
    let blocks = &function.blocks;
    let (mut worklist, mut visited) = (vec![0], HashSet::from([0]));
    while let Some(block_index) = worklist.pop() {
        let instructions = &blocks[block_index].instructions;
        let terminator = &instructions[instructions.len() - 1];
        match accesses.iter().find(|access| access.block_index == block_index) {
            Some(first_access) if first_access.is_write => continue,
            Some(_) => return false,
            None if is_live_out && terminator.opcode == "ret" => return false,
            None => {}
        }
        let successors = (terminator.successor_labels().into_iter())
            .filter_map(|label| blocks.iter().position(|block| block.label == label));
        worklist.extend(successors.filter(|&index| visited.insert(index)));
    }
    true
}

fn create_dependence_error(
    memory: &AccessAnalysis,
    name: &str,
    write: &MemoryAccess,
    accesses: &[&MemoryAccess],
    is_scalar: bool,
) -> Error {
    let format_location =
        |access: &MemoryAccess| memory.module.format_location(access.instruction.location);
    let conflict = match accesses.iter().rfind(|access| !access.is_write) {
        Some(read) => format!("another may read it at {}", format_location(read)),
        None => "another may write it too".to_owned(),
    };
    let hint = if is_scalar {
        String::new()
    } else {
        format!(". If no two items access the same element, add --independent {name}")
    };
    anyhow!(
        "the items may depend on each other through {name}: one writes it at {}, and {conflict}{hint}",
        format_location(write)
    )
}
