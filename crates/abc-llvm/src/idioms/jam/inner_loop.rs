//! Decides whether an inner loop can be jammed, and which of its instructions become vectors.

use std::collections::{HashMap, HashSet};

use super::lanes::LaneAnalysis;
use super::slice::is_pure;
use crate::analysis::{Loop, Scev, ScevKind};
use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Block, Opcode, Type, Value};
use crate::legality::float_exceptions::can_raise;

const MAX_BLOCK_COUNT: usize = 12;
const MAX_INSTRUCTION_COUNT: usize = 120;
/// The vector registers that the widest group's recurrences may occupy.
const ACCUMULATOR_REGISTER_COUNT: u32 = 8;
const VECTOR_INTRINSICS: &[&[u8]] = &[b"fmuladd", b"fma", b"fabs", b"sqrt"];

#[derive(Clone, Copy)]
pub enum TripCount<'a> {
    /// Every branch is uniform, so the jammed loop keeps the control flow.
    Uniform,
    /// The backedge count, which is equal in all lanes.
    Equal(Scev<'a>),
    /// The backedge count. The replay resumes each lane, for at least one iteration.
    Varying(Scev<'a>),
}

impl<'a> TripCount<'a> {
    pub fn backedge_count(self) -> Option<Scev<'a>> {
        match self {
            TripCount::Uniform => None,
            TripCount::Equal(count) | TripCount::Varying(count) => Some(count),
        }
    }
}

pub struct InnerLoop<'a> {
    pub target: Loop<'a>,
    pub blocks: Vec<Block>,
    /// Without terminators and assumptions.
    pub instructions: Vec<Value>,
    pub exit: Block,
    pub lanes: LaneAnalysis<'a>,
    pub trip_count: TripCount<'a>,
    /// The values from outside the loop that the jammed loop uses.
    pub inputs: Vec<Value>,
    /// The values that the jammed loop saves for the replay.
    pub results: Vec<Value>,
    /// The stores to an invariant address, as of a sum in memory. Only the replay runs them.
    pub deferred_stores: Vec<Value>,
    /// Maps each access to an element that every lane updates to the store that updates it.
    pub shared_accesses: HashMap<Value, Value>,
    /// The results of [`LaneAnalysis::find_address_stride`].
    pub lane_strides: HashMap<Value, i64>,
    /// The instructions that become one vector instruction for all lanes.
    pub widened: HashSet<Value>,
    recurrences: Vec<Value>,
}

/// A cheap filter: the loop has a second phi, or loads from an address to which it stores.
pub fn is_candidate(target: Loop) -> bool {
    let header = target.header();
    let is_update =
        |store: Value| store.is(Opcode::LLVMStore) && store.operand(1).count_uses(2) == 2;
    target.block_count() <= MAX_BLOCK_COUNT
        && (header.phis().count() > 1 || header.instructions().any(is_update))
}

impl<'a> InnerLoop<'a> {
    pub fn analyze(outer: Loop<'a>, target: Loop<'a>) -> Result<InnerLoop<'a>, Mismatch> {
        let [(exiting, exit)] = target.list_exit_edges()[..] else {
            return Err(Mismatch::Unrelated);
        };
        (Some(exiting) == target.latch() && target.predecessor().is_some()).or_unrelated()?;
        let is_copied =
            |value: &Value| *value != value.block().terminator() && !value.is_optimizer_hint();
        let instructions: Vec<_> = target.instructions().filter(is_copied).collect();
        let is_supported =
            |&value: &Value| value.is_phi() || value.is_simple_access() || is_pure(value);
        (instructions.len() <= MAX_INSTRUCTION_COUNT && instructions.iter().all(is_supported))
            .or_unrelated()?;
        let mut inner = InnerLoop {
            target,
            blocks: target.list_blocks(),
            instructions,
            exit,
            lanes: LaneAnalysis::new(outer, target),
            trip_count: TripCount::Uniform,
            inputs: Vec::new(),
            results: Vec::new(),
            deferred_stores: Vec::new(),
            shared_accesses: HashMap::new(),
            lane_strides: HashMap::new(),
            widened: HashSet::new(),
            recurrences: target.header().phis().filter(|&it| is_recurrence(it, target)).collect(),
        };
        inner.classify_accesses()?;
        inner.select_widened_instructions();
        inner.is_profitable().or_unrelated()?;
        (!inner.instructions.iter().any(|value| value.allows_reassociation()))
            .or_reject("LLVM may already reorder the inner loop's arithmetic")?;
        inner.trip_count = inner.find_trip_count(outer)?;
        inner.list_inputs_and_results();
        Ok(inner)
    }

    /// Whether the jammed loop runs `access`.
    pub fn is_jammed(&self, access: Value) -> bool {
        self.target.defines(access) && !self.deferred_stores.contains(&access)
    }

    pub fn list_jammed_accesses(&self) -> impl Iterator<Item = Value> {
        let instructions = self.instructions.iter().copied();
        instructions.filter(|&value| value.access_address().is_some() && self.is_jammed(value))
    }

    pub fn has_jammed_stores(&self) -> bool {
        self.list_jammed_accesses().any(|access| access.is(Opcode::LLVMStore))
    }

    fn classify_accesses(&mut self) -> Result<(), Mismatch> {
        let accesses: Vec<_> = self.list_jammed_accesses().collect();
        for &store in accesses.iter().filter(|access| access.is(Opcode::LLVMStore)) {
            let is_invariant = !self.target.defines(store.operand(1));
            if is_invariant && self.target.is_unconditional(store.block()) {
                self.deferred_stores.push(store);
                continue;
            }
            (self.blocks.len() == 1).or_unrelated()?;
            if self.lanes.find_address_stride(store) == Some(0) {
                self.add_shared_accesses(store, &accesses).or_unrelated()?;
            }
        }
        let strides = accesses.iter().map(|&it| Some((it, self.lanes.find_address_stride(it)?)));
        self.lane_strides = strides.flatten().collect();
        Ok(())
    }

    /// `store` must write a different element in each iteration, and be the last to access it.
    fn add_shared_accesses(&mut self, store: Value, accesses: &[Value]) -> Option<()> {
        let get_address = |access: Value| self.target.analyses.get_scev(access.access_address()?);
        let address = get_address(store)?;
        let step = address.as_affine(self.target)?.1.as_constant()?;
        let sharing: Vec<_> =
            accesses.iter().copied().filter(|&it| get_address(it) == Some(address)).collect();
        let is_update = step.unsigned_abs() >= store.access_size()
            && sharing.iter().position(|it| it.is(Opcode::LLVMStore)) == Some(sharing.len() - 1)
            && sharing.iter().all(|access| access.access_type() == store.access_type());
        for access in is_update.then_some(sharing)? {
            self.lanes.mark_varying(access);
            self.shared_accesses.insert(access, store);
        }
        Some(())
    }

    fn find_trip_count(&self, outer: Loop<'a>) -> Result<TripCount<'a>, Mismatch> {
        let is_uniform = |block: &Block| {
            block.terminator().is(Opcode::LLVMBr) && !self.lanes.is_varying(block.terminator())
        };
        if self.blocks.iter().all(is_uniform) {
            return Ok(TripCount::Uniform);
        }
        let is_counted_or_uniform =
            |block: &Block| Some(*block) == self.target.latch() || is_uniform(block);
        (self.blocks.iter().all(is_counted_or_uniform))
            .or_reject("a branch in the inner loop depends on the outer iteration")?;
        let (_, successors) =
            self.target.latch().and_then(Block::as_conditional_branch).or_unrelated()?;
        successors.contains(&self.target.header()).or_unrelated()?;
        let count =
            self.target.get_backedge_count().or_reject("the inner loop's trip count is unknown")?;
        let count = count.evaluate_in(outer);
        Ok(match self.lanes.find_stride(count, 0) {
            Some(0) => TripCount::Equal(count),
            _ => TripCount::Varying(count),
        })
    }

    fn list_inputs_and_results(&mut self) {
        let target = self.target;
        let is_counted = self.trip_count.backedge_count().is_some();
        let branches = self.blocks.iter().filter(|&&it| !is_counted || Some(it) != target.latch());
        let conditions = branches.filter_map(|block| Some(block.as_conditional_branch()?.0));
        let jammed = self.instructions.iter().filter(|&&value| self.is_jammed(value));
        let operands: Vec<_> =
            jammed.flat_map(|value| value.operands()).chain(conditions).collect();
        for operand in operands {
            if !target.defines(operand) && !self.inputs.contains(&operand) {
                self.inputs.push(operand);
            }
        }
        let is_deferred = |user: Value| self.deferred_stores.contains(&user);
        self.results = match self.trip_count {
            TripCount::Varying(_) => {
                target.header().phis().filter_map(|phi| target.get_next_value(phi)).collect()
            }
            _ => (self.instructions.iter().copied())
                .filter(|it| it.users().any(|user| !target.defines(user) || is_deferred(user)))
                .collect(),
        };
    }

    /// Whether one vector access serves all lanes. A load of narrow elements may skip every other
    /// one, as in a stereo signal: the skipped elements lie between those that it needs.
    fn has_vector_access(&self, access: Value) -> bool {
        let Some(stride) = self.lane_strides.get(&access) else { return false };
        let (stride, size) = (stride.unsigned_abs(), access.access_size());
        let may_skip = access.is(Opcode::LLVMLoad) && size <= 4;
        is_vector_element(access.access_type())
            && (stride == size || may_skip && stride == 2 * size)
    }

    /// Whether no load has to be gathered lane by lane.
    fn has_only_vector_loads(&self) -> bool {
        let mut loads = self.list_jammed_accesses().filter(|it| it.is(Opcode::LLVMLoad));
        loads.all(|load| self.has_vector_access(load) || self.lane_strides.get(&load) == Some(&0))
    }

    /// Floats pay for gathered loads, and integers do not. A chain that alternated between vectors
    /// and scalars would be slower than scalars alone.
    fn select_widened_instructions(&mut self) {
        let widens_integers = self.has_only_vector_loads();
        let data = self.find_data_instructions();
        let is_selected = |value: &Value| match value.access_address() {
            Some(_) => self.has_vector_access(*value),
            None => widens_integers || value.ty().is_float() || can_raise(*value),
        };
        let selected: HashSet<_> = data.into_iter().filter(is_selected).collect();
        let has_recurrence = self.recurrences.iter().any(|phi| selected.contains(phi));
        if has_recurrence
            && self.shared_accesses.is_empty()
            && selected.iter().copied().all(has_vector_form)
        {
            self.widened = selected;
        }
    }

    /// The varying instructions that feed a recurrence or a store, other than through an address.
    fn find_data_instructions(&self) -> HashSet<Value> {
        let stores = self.list_jammed_accesses().filter(|it| it.is(Opcode::LLVMStore));
        let mut pending: Vec<_> = stores.chain(self.recurrences.iter().copied()).collect();
        let mut data = HashSet::new();
        while let Some(value) = pending.pop() {
            if self.target.defines(value) && self.lanes.is_varying(value) && data.insert(value) {
                pending.extend(value.operands().filter(|it| Some(*it) != value.access_address()));
            }
        }
        data
    }

    /// LLVM vectorizes an integer reduction by itself, so only a vector across lanes may beat it.
    fn is_profitable(&self) -> bool {
        let is_serial = |&phi: &Value| {
            self.lanes.is_varying(phi)
                && (self.widened.contains(&phi) || !is_integer_reduction(phi, self.target))
        };
        self.recurrences.iter().any(is_serial)
            || self.shared_accesses.keys().any(|access| access.is(Opcode::LLVMLoad))
    }

    pub fn get_max_lane_count(&self) -> u32 {
        if self.widened.is_empty() || !self.has_only_vector_loads() {
            return 8;
        }
        let has_avx = self.target.analyses.function.has_target_feature("+avx2");
        let register_bits = if has_avx { 256 } else { 128 };
        let lane_bits: u32 = self.recurrences.iter().map(|phi| phi.ty().element_bits()).sum();
        1 << (ACCUMULATOR_REGISTER_COUNT * register_bits / lane_bits).max(8).ilog2()
    }
}

/// Whether a phi of the header is neither an induction variable nor a pointer.
fn is_recurrence(phi: Value, target: Loop) -> bool {
    let scev = target.analyses.get_scev(phi);
    !phi.ty().is_pointer() && scev.is_none_or(|scev| scev.kind() != ScevKind::Recurrence)
}

fn is_integer_reduction(phi: Value, target: Loop) -> bool {
    use Opcode::*;
    let is_accumulation = |user: Value| {
        matches!(user.opcode(), Some(LLVMAdd | LLVMSub | LLVMAnd | LLVMOr | LLVMXor))
            && Some(user) == target.get_next_value(phi)
    };
    phi.ty().is_integer() && phi.users().all(is_accumulation)
}

fn is_vector_element(ty: Type) -> bool {
    let bit_count = ty.element_bits();
    !ty.is_vector()
        && ((ty.is_sse_float() && bit_count >= 32)
            || (ty.is_integer() && matches!(bit_count, 8 | 16 | 32 | 64)))
}

/// Comparisons of floats and most conversions are absent: their vector forms raise exceptions that
/// the scalar forms do not.
fn has_vector_form(value: Value) -> bool {
    use Opcode::*;
    let has_element_operands = || value.operands().all(|it| is_vector_element(it.ty()));
    match value.opcode() {
        Some(LLVMLoad | LLVMStore) => true,
        Some(LLVMSIToFP) => {
            is_vector_element(value.ty())
                && matches!(value.operand(0).ty().element_bits(), 8 | 16 | 32)
        }
        Some(LLVMUIToFP) => {
            is_vector_element(value.ty()) && matches!(value.operand(0).ty().element_bits(), 8 | 16)
        }
        Some(
            LLVMPHI | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFNeg | LLVMFPExt
            | LLVMFPTrunc | LLVMAdd | LLVMSub | LLVMMul | LLVMAnd | LLVMOr | LLVMXor | LLVMShl
            | LLVMLShr | LLVMAShr | LLVMSExt | LLVMZExt | LLVMTrunc,
        ) => is_vector_element(value.ty()) && has_element_operands(),
        _ => value.as_call().is_some_and(|call| {
            let is_listed = call.builtin_name().is_some_and(|it| VECTOR_INTRINSICS.contains(&it));
            call.is_intrinsic() && is_listed && is_vector_element(value.ty())
        }),
    }
}
