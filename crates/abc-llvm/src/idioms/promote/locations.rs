//! Finds the locations that a loop reloads, and the instructions that may modify them.

use std::collections::{HashMap, HashSet};

use super::profitability::drop_unprofitable_locations;
use crate::analysis::Loop;
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Opcode, Type, Value};

const MAX_INSTRUCTION_COUNT: usize = 1500;
/// More locations would not fit in registers. It is below 32, so a `u32` holds a set of them.
const MAX_LOCATION_COUNT: usize = 16;
/// The estimated executions of a barrier in each iteration from which side exits cost too much.
const MAX_BARRIER_FREQUENCY: f64 = 0.7;

/// The bytes at a constant offset from a loop-invariant pointer.
#[derive(Clone)]
pub struct Location {
    pub root: Value,
    pub offset: i64,
    pub size: i64,
    pub ty: Type,
    /// The loop's loads and stores of exactly this location, in reverse postorder.
    pub accesses: Vec<Value>,
    /// The estimated accesses in each iteration.
    pub frequency: f64,
}

impl Location {
    pub fn end(&self) -> i64 {
        self.offset + self.size
    }

    pub fn loads(&self) -> impl Iterator<Item = Value> {
        self.accesses.iter().copied().filter(|access| access.is(Opcode::LLVMLoad))
    }

    pub fn stores(&self) -> impl Iterator<Item = Value> {
        self.accesses.iter().copied().filter(|access| access.is(Opcode::LLVMStore))
    }

    pub fn is_written(&self) -> bool {
        self.stores().next().is_some()
    }

    /// Whether `writer` may modify the location, other than by storing to exactly it.
    pub fn may_be_clobbered_by(&self, writer: Value, target: Loop) -> bool {
        let may_write =
            |&access: &Value| target.analyses.get_mod_ref(writer, access, Some(target)).may_write;
        !self.accesses.contains(&writer) && self.accesses.iter().any(may_write)
    }
}

pub struct Promotion<'a> {
    pub target: Loop<'a>,
    pub locations: Vec<Location>,
    /// The simple stores and memory intrinsics that the fast loop runs.
    pub writers: Vec<Value>,
    /// The instructions that may modify a location, and whose addresses cannot be checked.
    pub barriers: Vec<Value>,
    /// The instructions that an iteration reaches up to and including its first barrier.
    fast_path: HashSet<Value>,
}

impl<'a> Promotion<'a> {
    pub fn find(target: Loop<'a>) -> Result<Promotion<'a>, Mismatch> {
        target.predecessor().and(target.latch()).or_unrelated()?;
        let instructions: Vec<_> = target.instructions().collect();
        (instructions.len() <= MAX_INSTRUCTION_COUNT).or_unrelated()?;
        let mut locations = list_locations(target, &instructions);
        (!locations.is_empty()).or_unrelated()?;

        let (mut writers, mut barriers): (Vec<_>, Vec<_>) = (instructions.into_iter())
            .filter(|&value| value.effects().may_write && !is_marker(value))
            .partition(|&value| get_written_address(value).is_some());
        // A volatile access may synchronize with a signal handler or a thread that uses a location.
        barriers.retain(|&barrier| {
            barrier.access_address().is_some()
                || locations.iter().any(|it| it.may_be_clobbered_by(barrier, target))
        });
        let fast_path = find_fast_path(target, &barriers).or_unrelated()?;
        let is_frequent = |&barrier: &Value| {
            fast_path.contains(&barrier)
                && get_relative_frequency(target, barrier.block()) > MAX_BARRIER_FREQUENCY
        };
        (!barriers.iter().any(is_frequent)).or_reject("most iterations make a call")?;

        writers.retain(|writer| fast_path.contains(writer));
        locations.retain(|location| {
            let mut clobbers = barriers.iter().chain(&writers);
            location.loads().any(|load| fast_path.contains(&load))
                && clobbers.any(|&writer| location.may_be_clobbered_by(writer, target))
        });
        (!locations.is_empty()).or_unrelated()?;
        drop_unprofitable_locations(target, &mut locations, &writers);
        (!locations.is_empty()).or_reject("the alias checks would cost more than the loads")?;
        let promotion = Promotion { target, locations, writers, barriers, fast_path };
        (promotion.locations.iter().any(|location| promotion.is_often_accessed(location)))
            .or_unrelated()?;
        target.is_safe_to_clone().or_reject("the loop cannot be duplicated")?;
        Ok(promotion)
    }

    pub fn runs_in_fast_loop(&self, value: Value) -> bool {
        self.fast_path.contains(&value) && !self.barriers.contains(&value)
    }

    /// Whether the fast loop may wait for an access of `location` before it starts.
    pub fn is_often_accessed(&self, location: &Location) -> bool {
        const MIN_FREQUENCY: f64 = 0.2;
        location.frequency >= MIN_FREQUENCY || self.is_always_accessed(location)
    }

    pub fn is_always_accessed(&self, location: &Location) -> bool {
        location.accesses.iter().any(|access| self.target.is_unconditional(access.block()))
    }

    /// Whether the loop loads at a constant offset from the value of a read-only location.
    pub fn has_indirect_locations(&self) -> bool {
        let read_only = self.locations.iter().filter(|location| !location.is_written());
        let pointers: HashSet<Value> = read_only.flat_map(Location::loads).collect();
        let mut loads = self.target.instructions().filter(|value| value.is(Opcode::LLVMLoad));
        loads.any(|load| {
            pointers.contains(&self.target.analyses.strip_constant_offset(load.operand(0)).0)
        })
    }
}

/// The first address that a simple store or a non-volatile memory intrinsic writes.
pub fn get_written_address(writer: Value) -> Option<Value> {
    let Some(call) = writer.as_call() else {
        return (writer.is(Opcode::LLVMStore) && writer.is_simple_access())
            .then(|| writer.operand(1));
    };
    let is_plain = call.is_intrinsic()
        && matches!(call.builtin_name(), Some(b"memcpy" | b"memmove" | b"memset"))
        && writer.operand(3).ty().is_boolean()
        && writer.operand(3).as_integer() == Some(0)
        && writer.operand(0).ty() == writer.block().function().module().pointer_type();
    is_plain.then(|| writer.operand(0))
}

/// A lifetime marker makes memory undefined, so a cached value is still a valid result of a load.
fn is_marker(value: Value) -> bool {
    let intrinsic = value.as_call().filter(|call| call.is_intrinsic());
    matches!(intrinsic.and_then(|call| call.builtin_name()), Some(b"lifetime" | b"assume"))
}

pub fn get_relative_frequency(target: Loop, block: Block) -> f64 {
    target.analyses.get_frequency(block) / target.analyses.get_frequency(target.header())
}

/// The most frequent locations that the loop loads, and that no store overlaps in part.
fn list_locations(target: Loop, instructions: &[Value]) -> Vec<Location> {
    const MAX_OFFSET: i64 = 1 << 40;
    let mut locations: Vec<Location> = Vec::new();
    let mut indexes = HashMap::new();
    for &access in instructions.iter().filter(|value| value.is_simple_access()) {
        let address = access.access_address().expect("it is an access");
        let (root, offset) = target.analyses.strip_constant_offset(address);
        let ty = access.access_type();
        let is_in_range = (-MAX_OFFSET..MAX_OFFSET).contains(&offset);
        if target.defines(root) || root.ty() != address.ty() || !is_in_range {
            continue;
        }
        let index = *indexes.entry((root, offset, ty)).or_insert_with(|| {
            let size = access.access_size() as i64;
            locations.push(Location { root, offset, size, ty, accesses: vec![], frequency: 0.0 });
            locations.len() - 1
        });
        locations[index].accesses.push(access);
        locations[index].frequency += get_relative_frequency(target, access.block());
    }
    let is_partly_written = |location: &Location| {
        locations.iter().any(|other| {
            other.root == location.root
                && (other.offset, other.ty) != (location.offset, location.ty)
                && other.offset < location.end()
                && location.offset < other.end()
                && other.is_written()
        })
    };
    let is_candidate = |it: &&Location| {
        let fits_register = it.ty.is_integer() || it.ty.is_pointer() || it.ty.is_sse_float();
        fits_register && it.loads().next().is_some() && !is_partly_written(it)
    };
    let mut candidates: Vec<_> = locations.iter().filter(is_candidate).cloned().collect();
    candidates.sort_by(|left, right| right.frequency.total_cmp(&left.frequency));
    candidates.truncate(MAX_LOCATION_COUNT);
    candidates
}

/// The instructions that an iteration can reach without passing a barrier. `None` if it cannot
/// reach the backedge.
fn find_fast_path(target: Loop, barriers: &[Value]) -> Option<HashSet<Value>> {
    let barriers: HashSet<Value> = barriers.iter().copied().collect();
    let (mut reached, mut pending) = (HashSet::new(), vec![target.header()]);
    let mut reaches_backedge = false;
    while let Some(block) = pending.pop() {
        if block.instructions().all(|value| reached.insert(value) && !barriers.contains(&value)) {
            reaches_backedge |= Some(block) == target.latch();
            pending.extend(block.successors().filter(|&successor| target.contains(successor)));
        }
    }
    reaches_backedge.then_some(reached)
}
