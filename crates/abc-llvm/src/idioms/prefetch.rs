//! Prefetches the target of an indirect access, some iterations ahead.
//!
//! Hardware prefetchers follow strides, so `a[index[i]]`, `table[hash(key[i])]` and `p[i]->field`
//! miss the cache. Out-of-order execution overlaps these misses only within its window, which a long
//! body or a mispredicted branch cuts short. The transformation copies the computation of the address,
//! with each induction variable and each strided load advanced by the action's distance, and
//! prefetches the result.
//!
//! Legality: a prefetch has no effect, whatever its address. The copied instructions cannot trap: a
//! division is unsigned, and follows the original, which has the same divisor. A look-ahead load is
//! clamped to the page of the loop's last element if the loop certainly reads that, and to the page
//! of the current element otherwise. It may pass the end of the array within that page, which is
//! what helps the short rows of a sparse matrix. LLVM cannot see that, since the pointer passes
//! through inline assembly.

use std::collections::HashMap;

use super::matcher::{DEFAULT_CLEANUP, MatchResult, Matcher, Require, Transformation};
use crate::analysis::{Loop, Scev};
use crate::ir::{Builder, Opcode, PAGE_SIZE, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Loop(match_loop), cleanup: DEFAULT_CLEANUP };

const MAX_PREFETCH_COUNT: usize = 4;
/// These bound the work for each loop.
const MAX_ADDRESS_COUNT: usize = 64;
const MAX_SLICE_SIZE: usize = 40;
const MAX_STRIDE: u64 = 256;
/// A table with a narrower index stays in the cache.
const MIN_INDEX_BITS: u32 = 16;
const MIN_BACKEDGE_COUNT: i64 = 64;

/// How the look-ahead copy of a value is computed.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// It is assumed not to change.
    Current,
    /// An induction variable with this step.
    Induction(i64),
    /// A load with this stride in bytes.
    StridedLoad(i64),
    /// A phi, which is replaced by this value: a subloop's initial value, or the next element.
    Replaced(Value),
    /// The same operation on the look-ahead operands.
    Copy,
}

/// The in-loop values that an address depends on, operands first.
struct Slice<'a> {
    target: Loop<'a>,
    steps: Vec<(Value, Step)>,
    visit_count: usize,
}

struct Prefetch<'a> {
    address: Value,
    slice: Slice<'a>,
    position: Value,
}

fn match_loop(target: Loop<'_>, distance: u32) -> MatchResult<'_> {
    let mut prefetches: Vec<Prefetch> = Vec::new();
    let mut visited_bases = Vec::new();
    let accesses = target.instructions().filter(|access| access.is_simple_access());
    for address in accesses.filter_map(Value::access_address).take(MAX_ADDRESS_COUNT) {
        let base = target.analyses.strip_constant_offset(address).0;
        if prefetches.len() < MAX_PREFETCH_COUNT && !visited_bases.contains(&base) {
            visited_bases.push(base);
            prefetches.extend(Prefetch::new(target, address, base));
        }
    }
    (!prefetches.is_empty()).or_unrelated()?;
    let max_count = target.get_max_backedge_count().and_then(Scev::as_constant);
    (max_count.is_none_or(|count| !(0..MIN_BACKEDGE_COUNT).contains(&count)))
        .or_reject("the loop runs at most 64 iterations")?;
    Ok(Box::new(move || {
        let count = find_certain_backedge_count(target);
        let mut lookaheads = HashMap::new();
        prefetches
            .iter()
            .for_each(|prefetch| prefetch.emit(distance.into(), count, &mut lookaheads));
    }))
}

impl<'a> Prefetch<'a> {
    fn new(target: Loop<'a>, address: Value, base: Value) -> Option<Prefetch<'a>> {
        (target.defines(base) && estimate_index_bits(base, 0) >= MIN_INDEX_BITS).then_some(())?;
        let mut slice = Slice { target, steps: Vec::new(), visit_count: 0 };
        slice.add_value(address)?;
        slice.is_irregular().then_some(())?;
        let position = slice.find_position()?;
        Some(Prefetch { address, slice, position })
    }

    /// `lookaheads` has the look-ahead loads of the earlier prefetches.
    fn emit(&self, distance: i64, count: Option<Scev>, lookaheads: &mut HashMap<Value, Value>) {
        let (builder, target) = (Builder::before(self.position), self.slice.target);
        let mut copies: HashMap<Value, Value> = HashMap::new();
        for &(value, step) in &self.slice.steps {
            let get_copy = |operand| copies.get(&operand).copied().unwrap_or(operand);
            let copy = match step {
                Step::Current => value,
                Step::Replaced(replacement) => get_copy(replacement),
                Step::Induction(step) => emit_offset(&builder, value, step.wrapping_mul(distance)),
                Step::StridedLoad(stride) => *lookaheads
                    .entry(value)
                    .or_insert_with(|| emit_lookahead_load(target, value, stride, distance, count)),
                Step::Copy => emit_copy(&builder, value, get_copy),
            };
            copies.insert(value, copy);
        }
        let address = copies[&self.address];
        // A read of data, into every cache level.
        let [is_write, locality, is_data] =
            [0, 3, 1].map(|it| builder.integer_type(32).constant(it));
        builder.build_intrinsic(
            "llvm.prefetch",
            &[address.ty()],
            &[address, is_write, locality, is_data],
        );
    }
}

impl Slice<'_> {
    /// Returns whether `value` changes between iterations, or `None` if it cannot be predicted.
    fn add_value(&mut self, value: Value) -> Option<bool> {
        if !self.target.defines(value) {
            return Some(false);
        }
        if let Some(entry) = self.steps.iter().find(|entry| entry.0 == value) {
            return Some(entry.1 != Step::Current);
        }
        self.visit_count += 1;
        (self.visit_count <= MAX_SLICE_SIZE && !value.ty().is_vector()).then_some(())?;
        let step = self.select_step(value)?;
        self.steps.push((value, step));
        Some(step != Step::Current)
    }

    fn select_step(&mut self, value: Value) -> Option<Step> {
        use Opcode::*;
        let owner = self.target.analyses.find_loop(value.block())?;
        let is_own = owner == self.target;
        match value.opcode()? {
            LLVMPHI if value.block() != owner.header() => return None,
            LLVMPHI if is_own && let Some(step) = self.find_step(value) => {
                return Some(Step::Induction(step));
            }
            LLVMPHI => {
                let replacement = match is_own {
                    true => owner.get_next_value(value).filter(|next| next.is(LLVMLoad))?,
                    false => owner.get_initial_value(value)?,
                };
                self.add_value(replacement)?;
                return Some(Step::Replaced(replacement));
            }
            LLVMLoad => {
                (is_own && value.is_simple_access()).then_some(())?;
                return self.select_load_step(value);
            }
            LLVMUDiv | LLVMURem | LLVMSDiv | LLVMSRem => {
                (is_own && !self.add_value(value.operand(1))?).then_some(())?;
            }
            LLVMCall => {
                let name = value.as_call().filter(|call| call.is_intrinsic())?.builtin_name()?;
                matches!(name, b"fshl" | b"fshr" | b"bswap" | b"umin" | b"smin" | b"smax" | b"abs")
                    .then_some(())?;
            }
            LLVMGetElementPtr | LLVMZExt | LLVMSExt | LLVMTrunc | LLVMPtrToInt | LLVMIntToPtr
            | LLVMAdd | LLVMSub | LLVMMul | LLVMAnd | LLVMOr | LLVMXor | LLVMShl | LLVMLShr
            | LLVMAShr | LLVMICmp | LLVMSelect | LLVMFreeze => {}
            _ => return None,
        }
        let changes =
            value.operands().try_fold(false, |any, it| Some(self.add_value(it)? || any))?;
        Some(if changes || !is_own { Step::Copy } else { Step::Current })
    }

    fn select_load_step(&self, load: Value) -> Option<Step> {
        let address = load.operand(0);
        if self.target.is_likely_invariant(address) {
            return Some(Step::Current);
        }
        // The array's base may be loaded again in each iteration.
        let stride = self.find_step(address).or_else(|| self.find_index_stride(address))?;
        (1..=MAX_STRIDE).contains(&stride.unsigned_abs()).then_some(Step::StridedLoad(stride))
    }

    fn find_index_stride(&self, address: Value) -> Option<i64> {
        let Some(terms) = address.decompose_address() else {
            return self.guess_step(address);
        };
        let (mut index, scale) = match terms.indexes[..] {
            [] => return self.find_index_stride(terms.base),
            [term] if self.target.is_likely_invariant(terms.base) => term,
            _ => return None,
        };
        if index.is(Opcode::LLVMZExt) || index.is(Opcode::LLVMSExt) {
            index = index.operand(0);
        }
        self.find_step(index).or_else(|| self.guess_step(index))?.checked_mul(scale)
    }

    /// The step of a header phi on some path, as for a cursor that advances conditionally.
    fn guess_step(&self, phi: Value) -> Option<i64> {
        if !phi.is_phi() || phi.block() != self.target.header() {
            return None;
        }
        phi.users().take(MAX_SLICE_SIZE).find_map(|user| {
            let step = match user.decompose_address() {
                Some(terms) => terms.indexes.is_empty().then_some(terms.offset)?,
                None => user.is(Opcode::LLVMAdd).then(|| user.operand(1).as_integer())??,
            };
            user.users().any(|it| it.is_phi() && self.target.defines(it)).then_some(step)
        })
    }

    fn find_step(&self, value: Value) -> Option<i64> {
        self.target.analyses.get_scev(value)?.as_affine(self.target)?.1.as_constant()
    }

    /// Whether the address depends on a strided load, or on a hash of an induction variable.
    fn is_irregular(&self) -> bool {
        self.steps.iter().any(|&(value, step)| match step {
            Step::StridedLoad(_) => true,
            Step::Copy => value.is(Opcode::LLVMXor) && !value.operand(1).is_constant(),
            _ => false,
        })
    }

    /// The earliest position after every original instruction that the copies rely on.
    fn find_position(&self) -> Option<Value> {
        let is_anchor = |&&(value, step): &&(Value, Step)| match step {
            Step::Copy => is_division(value),
            _ => !matches!(step, Step::Replaced(_)),
        };
        let anchors: Vec<_> = self.steps.iter().filter(is_anchor).map(|entry| entry.0).collect();
        let follows_all = |position: &Value| {
            anchors.iter().all(|&anchor| self.target.analyses.is_available_at(anchor, *position))
        };
        anchors.iter().map(|&anchor| find_position_after(anchor)).find(follows_all)
    }
}

fn is_division(value: Value) -> bool {
    use Opcode::*;
    matches!(value.opcode(), Some(LLVMUDiv | LLVMURem | LLVMSDiv | LLVMSRem))
}

fn find_position_after(value: Value) -> Value {
    if value.is_phi() { value.block().first_non_phi() } else { value.next_instruction() }
}

/// An estimate of the logarithm of the number of values that `value` can take.
fn estimate_index_bits(value: Value, depth: usize) -> u32 {
    let type_bits = value.ty().element_bits();
    let estimate_operand = |index| estimate_index_bits(value.operand(index), depth + 1);
    let get_constant = || value.operand(1).as_integer().and_then(|it| u64::try_from(it).ok());
    let estimate = match value.opcode().filter(|_| depth < 4) {
        Some(Opcode::LLVMGetElementPtr) if value.operand_count() > 1 => {
            Some(estimate_operand(value.operand_count() - 1))
        }
        Some(Opcode::LLVMZExt | Opcode::LLVMSExt) => Some(estimate_operand(0)),
        Some(Opcode::LLVMAnd | Opcode::LLVMURem) => get_constant().map(u64::bit_width),
        Some(Opcode::LLVMLShr) => {
            get_constant().map(|it| estimate_operand(0).saturating_sub(it as u32))
        }
        _ => None,
    };
    estimate.unwrap_or(type_bits)
}

/// The backedge count as an `i64`, if nothing can end the loop earlier or unmap a page.
fn find_certain_backedge_count(target: Loop<'_>) -> Option<Scev<'_>> {
    let is_harmless = |value: Value| match value.as_call() {
        Some(call) => {
            !value.has_side_effects() || (call.is_intrinsic() && value.effects().always_continues)
        }
        None => value.access_address().is_none() || value.is_simple_access(),
    };
    let is_finite = |inner: Loop| inner.is_innermost() && inner.get_max_backedge_count().is_some();
    (target.list_exit_edges().iter().all(|edge| Some(edge.0) == target.latch())
        && target.instructions().all(is_harmless)
        && target.list_subloops().into_iter().all(is_finite))
    .then_some(())?;
    target.get_backedge_count()?.cast(target.analyses.function.module().integer_type(64), false)
}

/// The address that `load` reads in the last iteration, if it reads every element up to there.
fn expand_last_address(target: Loop, load: Value, count: Scev) -> Option<Value> {
    let position =
        target.predecessor().filter(|_| target.is_unconditional(load.block()))?.terminator();
    let (start, stride) = target.analyses.get_scev(load.operand(0))?.as_affine(target)?;
    let last = start + stride * count;
    last.can_expand_at(position).then(|| last.expand_at(position))
}

fn emit_lookahead_load(
    target: Loop,
    load: Value,
    stride: i64,
    distance: i64,
    count: Option<Scev>,
) -> Value {
    let last = count.and_then(|count| expand_last_address(target, load, count));
    let builder = Builder::before(load.next_instruction());
    let (address, ty) = (load.operand(0), builder.integer_type(64));
    let [current, last] = [address, last.unwrap_or(address)]
        .map(|it| builder.build_cast(Opcode::LLVMPtrToInt, it, ty));
    let page = builder.build_and(last, ty.signed_constant(-PAGE_SIZE));
    let (intrinsic, limit) = match stride > 0 {
        true => ("llvm.smin", emit_offset(&builder, page, PAGE_SIZE - load.access_size() as i64)),
        false => ("llvm.smax", page),
    };
    let ahead = emit_offset(&builder, current, stride * distance);
    let clamped = builder.build_intrinsic(intrinsic, &[ty], &[ahead, limit]);
    let pointer = builder.build_cast(Opcode::LLVMIntToPtr, clamped, address.ty());
    builder.build_freeze(
        builder.build_unaligned_load(load.ty(), builder.build_unbounded_pointer(pointer)),
    )
}

fn emit_offset(builder: &Builder, value: Value, offset: i64) -> Value {
    if value.ty().is_pointer() {
        return builder.build_byte_offset(value, builder.integer_type(64).signed_constant(offset));
    }
    builder.build_add(value, value.ty().signed_constant(offset))
}

/// A signed division becomes unsigned, which cannot overflow, and is equal for valid indexes.
fn emit_copy(builder: &Builder, value: Value, get_copy: impl Fn(Value) -> Value) -> Value {
    if is_division(value) {
        let is_remainder = value.is(Opcode::LLVMURem) || value.is(Opcode::LLVMSRem);
        let opcode = if is_remainder { Opcode::LLVMURem } else { Opcode::LLVMUDiv };
        return builder.build_binary(opcode, get_copy(value.operand(0)), value.operand(1));
    }
    let copy = builder.build_copy(value);
    copy.prepare_for_speculation();
    value
        .operands()
        .enumerate()
        .for_each(|(index, operand)| copy.set_operand(index, get_copy(operand)));
    copy
}
