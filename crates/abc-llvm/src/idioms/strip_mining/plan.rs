//! Collects the masks of a loop, and the loads that they need.

use std::collections::HashSet;

use super::masks::{Mask, Masks, Node};
use super::memory_counter::MemoryCounter;
use super::operands::Operands;
use super::shape::LoopShape;
use crate::analysis::{AddressRange, Loop};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Opcode, Value};

/// The lanes of a strip for each size of its widest element, in bytes.
const LANE_COUNTS: [(u64, u32); 2] = [(1, 64), (2, 32)];
const DEFAULT_LANE_COUNT: u32 = 16;
const MAX_RANGE_PAIR_COUNT: usize = 16;

pub struct Counter {
    pub phi: Value,
    pub increments: Vec<(Mask, i64)>,
}

pub struct StripPlan<'a> {
    pub(super) masks: Masks<'a>,
    /// The iterations that may not be idle.
    pub(super) active: Mask,
    pub(super) states: Vec<Value>,
    pub(super) counters: Vec<Counter>,
    pub(super) memory_counters: Vec<(MemoryCounter, Mask)>,
    /// The pairs of ranges that must be disjoint.
    pub(super) range_pairs: Vec<(AddressRange<'a>, AddressRange<'a>)>,
    /// The loads that the masks depend on.
    pub(super) loads: Vec<Value>,
    pub(super) lane_count: u32,
}

impl<'a> StripPlan<'a> {
    /// A plan without counters, and with no loads yet.
    pub(super) fn new(masks: Masks<'a>, active: Mask, lane_count: u32) -> StripPlan<'a> {
        StripPlan {
            states: masks.operands.shape.list_states(),
            masks,
            active,
            counters: Vec::new(),
            memory_counters: Vec::new(),
            range_pairs: Vec::new(),
            loads: Vec::new(),
            lane_count,
        }
    }

    /// `has_idiom` is a cheap filter on the loop's instructions.
    pub fn create(
        target: Loop<'a>,
        has_idiom: fn(Value) -> bool,
    ) -> Result<StripPlan<'a>, Mismatch> {
        (LoopShape::has_supported_size(target) && target.instructions().any(has_idiom))
            .or_unrelated()?;
        let is_header_phi = |value: Value| value.is_phi() && value.block() == target.header();
        let is_near_miss =
            || target.instructions().any(|it| has_idiom(it) && it.operands().any(is_header_phi));
        let mut plan = StripPlan::find_counters(target)
            .map_err(|mismatch| if is_near_miss() { mismatch } else { Mismatch::Unrelated })?;
        (!plan.active.is_always()).or_unrelated()?;
        plan.loads = plan.list_loads();
        plan.range_pairs =
            plan.list_range_pairs().or_reject("a counter in memory may alias the elements")?;
        let streams = plan.loads.iter().filter(|&&load| plan.masks.operands.is_varying(load));
        let size = streams.map(|load| load.access_size()).max().or_unrelated()?;
        let lane_count = LANE_COUNTS.iter().find(|entry| entry.0 == size);
        plan.lane_count = lane_count.map_or(DEFAULT_LANE_COUNT, |entry| entry.1);
        Ok(plan)
    }

    /// No condition may use a counter. If one does, all counters are treated as state.
    fn find_counters(target: Loop<'a>) -> Result<StripPlan<'a>, Mismatch> {
        let plan = StripPlan::analyze(target, None)?;
        if plan.counters.is_empty() {
            return Ok(plan);
        }
        let counters: Vec<_> = plan.counters.iter().map(|counter| counter.phi).collect();
        match StripPlan::analyze(target, Some(&counters)) {
            Ok(plan) if plan.counters.len() == counters.len() && !plan.active.is_always() => {
                Ok(plan)
            }
            _ => StripPlan::analyze(target, Some(&[])),
        }
    }

    /// Without `known_counters`, any phi may be a counter, and conditions may use it.
    fn analyze(
        target: Loop<'a>,
        known_counters: Option<&[Value]>,
    ) -> Result<StripPlan<'a>, Mismatch> {
        let shape = LoopShape::analyze(target)?;
        let phis = shape.list_states();
        let mut masks =
            Masks::new(Operands::new(shape, known_counters.unwrap_or_default().to_vec()));
        let is_effect =
            |it: Value| it.has_side_effects() && MemoryCounter::find(it, target).is_none();
        let mut active = masks.find_effects(|block| block.instructions().any(is_effect));
        let (mut states, mut counters) = (Vec::new(), Vec::new());
        for phi in phis {
            (!active.is_always()).or_unrelated()?;
            let next = target.get_next_value(phi).or_unrelated()?;
            let may_count = known_counters.is_none_or(|counters| counters.contains(&phi))
                && phi.ty().is_integer()
                && !phi.ty().is_vector();
            let increments = may_count.then(|| masks.find_increments(next, phi)).flatten();
            match increments.filter(|increments| !increments.is_empty()) {
                Some(increments) => counters.push(Counter { phi, increments }),
                None => {
                    let changes = masks.find_changes(next, phi);
                    active = masks.unite(active, changes);
                    states.push(phi);
                }
            }
        }
        let mut memory_counters = Vec::new();
        for counter in target.instructions().filter_map(|value| MemoryCounter::find(value, target))
        {
            let Some(mask) = masks.get_block_mask(counter.store.block()) else { continue };
            let is_tracked =
                !counter.previous.is_phi() || counters.iter().any(|it| it.phi == counter.previous);
            match mask.is_exact && is_tracked {
                true => memory_counters.push((counter, mask)),
                false => active = masks.unite(active, mask),
            }
        }
        let (range_pairs, loads) = (Vec::new(), Vec::new());
        Ok(StripPlan {
            masks,
            active,
            states,
            counters,
            memory_counters,
            range_pairs,
            loads,
            lane_count: 0,
        })
    }

    fn list_range_pairs(&self) -> Option<Vec<(AddressRange<'a>, AddressRange<'a>)>> {
        let compute_range =
            |access| AddressRange::compute(access, self.masks.operands.shape.target);
        let mut accesses = self.loads.clone();
        let mut pairs = Vec::new();
        for (counter, _) in &self.memory_counters {
            for &access in &accesses {
                pairs.push((compute_range(counter.store)?, compute_range(access)?));
            }
            accesses.push(counter.store);
        }
        (pairs.len() <= MAX_RANGE_PAIR_COUNT).then_some(pairs)
    }

    pub(super) fn list_loads(&self) -> Vec<Value> {
        let operands = &self.masks.operands;
        let (mut worklist, mut visited, mut loads) =
            (self.list_mask_operands(), HashSet::new(), Vec::new());
        while let Some(value) = worklist.pop() {
            if !operands.shape.target.defines(value) || value.is_phi() || !visited.insert(value) {
                continue;
            }
            let is_load = value.is(Opcode::LLVMLoad);
            loads.extend(is_load.then_some(value));
            if !(is_load && operands.is_varying(value)) {
                worklist.extend(value.operands());
            }
        }
        loads
    }

    pub(super) fn list_mask_operands(&self) -> Vec<Value> {
        let increments = self.counters.iter().flat_map(|counter| &counter.increments);
        let masks = increments.map(|it| it.0).chain(self.memory_counters.iter().map(|it| it.1));
        let mut worklist: Vec<_> = masks.chain([self.active]).map(|mask| mask.node).collect();
        let (mut visited, mut values) = (HashSet::new(), Vec::new());
        while let Some(node) = worklist.pop() {
            match self.masks.nodes[node] {
                _ if !visited.insert(node) => {}
                Node::Constant(_) => {}
                Node::And(left, right) | Node::Or(left, right) => worklist.extend([left, right]),
                Node::Equals(value, _) => values.push(value),
                Node::IntegerComparison(_, value, bound)
                | Node::FloatComparison { value, bound, .. } => values.extend([value, bound]),
            }
        }
        values
    }

    /// Whether an iteration is active only if an element passes a bound that the loop updates.
    pub fn tracks_extremum(&self) -> bool {
        self.masks.compares_with_state && !self.active.is_never()
    }

    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty() || !self.memory_counters.is_empty()
    }

    /// Whether the loop does more than update the reductions that LLVM's vectorizer knows.
    pub fn has_irregular_control(&self) -> bool {
        let operands = &self.masks.operands;
        operands.shape.has_stores || self.loads.iter().any(|&load| operands.needs_page_check(load))
    }

    /// Whether the state is only integer minima and maxima.
    pub fn has_only_integer_extrema(&self) -> bool {
        let target = self.masks.operands.shape.target;
        self.states.iter().all(|&phi| {
            phi.ty().is_integer() && target.get_next_value(phi).and_then(Value::as_call).is_some()
        })
    }

    /// Whether a counter is wider than all the elements, which wastes the lanes of LLVM's vectors.
    pub fn has_wide_counter(&self) -> bool {
        let bit_count = self.loads.iter().map(|load| load.ty().element_bits()).max();
        self.counters.iter().any(|counter| Some(counter.phi.ty().element_bits()) > bit_count)
    }
}
