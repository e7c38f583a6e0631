//! Emits the slice for each lane of a group, with the guards and the dependence checks.

use std::collections::HashMap;

use super::Nest;
use super::dependences::{Conflict, Footprint};
use super::emitter::{Emitter, Lane};
use super::expression::build_operation;
use super::inner_loop::TripCount;
use super::interval::Bounds;
use super::slice::Definition;
use crate::analysis::{Loop, ScevKind};
use crate::ir::{IntPredicate, Opcode, Value};

/// If trip counts vary, a group with fewer common iterations does not pay for its checks.
const MIN_COMMON_TRIP_COUNT: u64 = 10;

/// Two `i64` addresses. The end is exclusive.
#[derive(Clone, Copy)]
pub struct ByteRange {
    pub start: Value,
    pub end: Value,
}

/// The bytes that an instruction accesses in one or more lanes.
#[derive(Clone, Copy)]
struct Hull {
    all: ByteRange,
    /// The bytes in the first row, if the instruction walks down a column.
    first_row: Option<ByteRange>,
}

pub struct Lookahead<'a> {
    nest: &'a Nest<'a>,
    emitter: &'a Emitter<'a>,
    conflicts: Vec<&'a Conflict>,
    /// For each instruction, element `n` covers the lanes up to and including `n`.
    hulls: HashMap<Value, Vec<Hull>>,
    pub lanes: Vec<Lane>,
    /// The jammed loop's backedge count as an `i64`, unless it keeps the original control flow.
    pub backedge_count: Option<Value>,
}

impl<'a> Lookahead<'a> {
    /// `first` has the values of the header's phis. Only `conflicts` are checked.
    pub fn build(
        nest: &'a Nest<'a>,
        emitter: &'a Emitter<'a>,
        conflicts: Vec<&'a Conflict>,
        first: &Lane,
        lane_count: u32,
    ) -> Lookahead<'a> {
        let (hulls, lanes) = (HashMap::new(), Vec::new());
        let mut lookahead =
            Lookahead { nest, emitter, conflicts, hulls, lanes, backedge_count: None };
        for index in 0..lane_count {
            let values = match lookahead.lanes.last() {
                Some(previous) => lookahead.list_next_values(previous),
                None => first.values.clone(),
            };
            let offset = emitter.constant(index.into());
            let mut lane =
                Lane { iteration: emitter.builder.build_add(first.iteration, offset), values };
            lookahead.build_lane(&mut lane, index + 1 == lane_count);
            lookahead.add_backedge_count(&lane);
            lookahead.lanes.push(lane);
        }
        lookahead.check_jammed_accesses();
        lookahead
    }

    fn list_next_values(&self, previous: &Lane) -> HashMap<Value, Value> {
        let outer = self.nest.outer;
        let find_next = |phi| Some((phi, previous.get_value(outer.get_next_value(phi)?)));
        outer.header().phis().filter_map(find_next).collect()
    }

    /// The last lane stops at the inner loop's exit, after which it may leave the outer loop.
    fn build_lane(&mut self, lane: &mut Lane, is_last: bool) {
        let Nest { path, inner, .. } = self.nest;
        for &block in &path.blocks {
            for instruction in block.instructions() {
                self.extend_hull(instruction, lane);
                self.build_definition(instruction, lane);
            }
            if is_last && Some(block) == inner.target.latch() {
                return;
            }
            if let Some(guard) = path.guards.iter().find(|guard| guard.block == block) {
                let condition = self.emitter.builder.build_freeze(lane.get_value(guard.condition));
                let negate = || self.emitter.builder.build_not(condition);
                self.emitter.require(if guard.expected { condition } else { negate() });
            }
        }
    }

    fn build_definition(&self, instruction: Value, lane: &mut Lane) {
        let Some(definition) = self.nest.slice.get_definition(instruction) else { return };
        if instruction.is(Opcode::LLVMLoad) {
            self.check_access(instruction, lane, self.lanes.len(), None);
        }
        let is_uniform = !self.nest.inner.lanes.is_varying(instruction);
        let value = match (definition, self.lanes.first()) {
            (Definition::State, _) => return,
            (_, Some(first)) if is_uniform => first.get_value(instruction),
            (Definition::Alias(source), _) => lane.get_value(*source),
            (Definition::ExitValue(expression), _) => expression.build(self.emitter, lane),
            (Definition::Copy, _) => self.emitter.build_lane_copy(instruction, lane),
            (Definition::SpeculativeCopy, _) => {
                let copy = self.emitter.build_lane_copy(instruction, lane);
                copy.prepare_for_speculation();
                copy
            }
        };
        lane.values.insert(instruction, value);
    }

    fn extend_hull(&mut self, instruction: Value, lane: &Lane) {
        if !self.conflicts.iter().any(|conflict| conflict.other == instruction) {
            return;
        }
        let (emitter, footprint) = (self.emitter, &self.nest.dependences.footprints[&instruction]);
        let hull = Hull::build(emitter, footprint, lane, None);
        let hulls = self.hulls.entry(instruction).or_default();
        hulls.push(hulls.last().map_or(hull, |&previous| previous.unite(emitter, hull)));
    }

    /// If trip counts vary, the jammed loop leaves at least one iteration to every lane.
    fn add_backedge_count(&mut self, lane: &Lane) {
        let Some(count) = &self.nest.slice.backedge_count else { return };
        let (emitter, builder) = (self.emitter, &self.emitter.builder);
        let count = builder.build_unsigned_cast(count.build(emitter, lane), lane.iteration.ty());
        if matches!(self.nest.inner.trip_count, TripCount::Equal(_)) {
            self.backedge_count.get_or_insert(count);
            return;
        }
        emitter.require_at_most(emitter.constant(MIN_COMMON_TRIP_COUNT), count);
        let count = builder.build_sub(count, emitter.constant(1));
        let least = self.backedge_count.unwrap_or(count);
        self.backedge_count = Some(build_operation(builder, ScevKind::UnsignedMin, least, count));
    }

    fn check_jammed_accesses(&self) {
        for access in self.nest.inner.list_jammed_accesses() {
            for (index, lane) in self.lanes.iter().enumerate() {
                self.check_access(access, lane, index, self.get_limit());
            }
        }
    }

    /// Requires that `early`, in the lane at `index`, is disjoint from what it moves ahead of.
    fn check_access(&self, early: Value, lane: &Lane, index: usize, limit: Option<(Loop, Value)>) {
        let (emitter, footprints) = (self.emitter, &self.nest.dependences.footprints);
        let Some(footprint) = footprints.get(&early) else { return };
        let mut own_hull = None;
        for conflict in self.conflicts.iter().filter(|conflict| conflict.early == early) {
            let lane_count = index + usize::from(conflict.includes_own_lane);
            let Some(last_index) = lane_count.checked_sub(1) else { continue };
            let own = *own_hull.get_or_insert_with(|| Hull::build(emitter, footprint, lane, limit));
            let steps = [early, conflict.other]
                .map(|access| footprints[&access].column.as_ref().map(|&(_, step)| step));
            let step = steps[0].filter(|_| steps[0] == steps[1]);
            let other = self.hulls[&conflict.other][last_index];
            own.require_disjoint(emitter, other, step.map(|step| emitter.get_invariant(step)));
        }
    }

    /// The bytes that the jammed loop's `load` reads in all lanes.
    pub fn build_group_range(&self, load: Value) -> ByteRange {
        let (emitter, footprint) = (self.emitter, &self.nest.dependences.footprints[&load]);
        let ranges = self
            .lanes
            .iter()
            .map(|lane| Hull::build(emitter, footprint, lane, self.get_limit()).all);
        ranges.reduce(|left, right| left.unite(emitter, right)).expect("a group has lanes")
    }

    fn get_limit(&self) -> Option<(Loop<'a>, Value)> {
        self.backedge_count.map(|count| (self.nest.inner.target, count))
    }

    /// The ranges that `load` must not touch in the jammed loop, if it has no footprint.
    pub fn list_forbidden_ranges(&self, load: Value) -> Vec<ByteRange> {
        let is_unchecked = !self.nest.dependences.footprints.contains_key(&load);
        let conflicts = self.conflicts.iter().filter(|it| is_unchecked && it.early == load);
        conflicts.filter_map(|conflict| Some(self.hulls[&conflict.other].last()?.all)).collect()
    }
}

impl Hull {
    fn build(
        emitter: &Emitter,
        footprint: &Footprint,
        lane: &Lane,
        limit: Option<(Loop, Value)>,
    ) -> Hull {
        let build_element = |address: Value| {
            ByteRange::from_address(emitter, emitter.build_offset(address), footprint.size)
        };
        let all = match &footprint.in_lane {
            Some(interval) => ByteRange::from_bounds(
                emitter,
                interval.build(emitter, lane, limit),
                footprint.size,
            ),
            None => build_element(build_errno_address(emitter)),
        };
        let first_row =
            footprint.column.as_ref().map(|(start, _)| build_element(start.build(emitter, lane)));
        Hull { all, first_row }
    }

    fn unite(self, emitter: &Emitter, other: Hull) -> Hull {
        let first_rows = self.first_row.zip(other.first_row);
        Hull {
            all: self.all.unite(emitter, other.all),
            first_row: first_rows.map(|(left, right)| left.unite(emitter, right)),
        }
    }

    /// Columns with the same `step` are also disjoint if their first rows are, modulo the step.
    fn require_disjoint(self, emitter: &Emitter, other: Hull, step: Option<Value>) {
        let builder = &emitter.builder;
        let is_disjoint = self.all.build_disjoint_check(emitter, other.all);
        let (Some(step), Some(first), Some(second)) = (step, self.first_row, other.first_row)
        else {
            return emitter.require(is_disjoint);
        };
        let (modular_check, next) = (emitter.create_block(), emitter.create_block());
        builder.build_conditional_branch(is_disjoint, next, modular_check);
        builder.position_at_end(modular_check);
        let period = emitter.build_magnitude(step);
        let is_ordered = emitter.build_at_most(first.start, second.start);
        let [lower, upper] = [(first, second), (second, first)].map(|(left, right)| ByteRange {
            start: builder.build_select(is_ordered, left.start, right.start),
            end: builder.build_select(is_ordered, left.end, right.end),
        });
        let distance = builder.build_sub(upper.start, lower.start);
        emitter.require_at_most(emitter.constant(1), period);
        let phase = builder.build_binary(Opcode::LLVMURem, distance, period);
        emitter.require_at_most(builder.build_sub(lower.end, lower.start), phase);
        let upper_size = builder.build_sub(upper.end, upper.start);
        emitter.require_at_most(upper_size, builder.build_sub(period, phase));
        emitter.continue_in(next);
    }
}

impl ByteRange {
    /// It can wrap only at the top of the address space, where no access succeeds.
    pub fn from_address(emitter: &Emitter, start: Value, size: u64) -> ByteRange {
        ByteRange { start, end: emitter.builder.build_add(start, emitter.constant(size)) }
    }

    pub fn from_bounds(emitter: &Emitter, bounds: Bounds, size: u64) -> ByteRange {
        if bounds.extent.as_integer() == Some(0) {
            return ByteRange::from_address(emitter, bounds.start, size);
        }
        let length = emitter.build_checked_add(bounds.extent, emitter.constant(size));
        ByteRange { start: bounds.start, end: emitter.build_checked_add(bounds.start, length) }
    }

    fn unite(self, emitter: &Emitter, other: ByteRange) -> ByteRange {
        let builder = &emitter.builder;
        ByteRange {
            start: build_operation(builder, ScevKind::UnsignedMin, self.start, other.start),
            end: build_operation(builder, ScevKind::UnsignedMax, self.end, other.end),
        }
    }

    pub fn build_disjoint_check(self, emitter: &Emitter, other: ByteRange) -> Value {
        let is_below = emitter.build_at_most(self.end, other.start);
        emitter.builder.build_or(is_below, emitter.build_at_most(other.end, self.start))
    }

    /// Requires that `size` bytes at `address` are outside the range, with one comparison.
    pub fn require_outside(self, emitter: &Emitter, address: Value, size: u64) {
        let builder = &emitter.builder;
        let start = builder.build_sub(self.start, emitter.constant(size - 1));
        let offset = builder.build_sub(emitter.build_offset(address), start);
        let length = builder.build_sub(self.end, start);
        emitter.require(builder.build_compare(IntPredicate::LLVMIntUGE, offset, length));
    }
}

fn build_errno_address(emitter: &Emitter) -> Value {
    let module = emitter.fallback.function().module();
    let function = module.declare_pure_function("__errno_location", module.pointer_type(), &[]);
    emitter.builder.build_call(function, &[])
}
