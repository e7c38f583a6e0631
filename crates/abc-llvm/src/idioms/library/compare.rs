//! `compare`: inline code for the first bytes of `strcmp`, `strncmp`, `memcmp`, `bcmp` and `strlen`.
//!
//! Most of these calls end within a few bytes, so they cost little more than the call: a jump through
//! the PLT, the caller's spills, and the library's set-up.
//!
//! - `compare=1` compares the first bytes, and calls the library if they are equal. It suits a search
//!   in which most candidates differ.
//! - `compare=16` finds the first byte that ends the comparison among the first 16, with one vector
//!   comparison and no branch that depends on its index. It calls the library if there is none.
//!
//! The result is the difference of the bytes as `unsigned char`s, as in glibc and musl. (glibc's
//! `memcmp` returns other values of the same sign for some addresses and processors.) Nothing is
//! read if the length is 0. A vector is read only if it is within the page of its first byte, and
//! bytes past the one that ends the comparison do not affect the result.

use llvm_sys::LLVMAttributeFunctionIndex;

use super::fast_path::{FastPath, THREADING_CLEANUP};
use super::glibc::{self, CType};
use crate::analysis::Analyses;
use crate::idioms::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::ir::IntPredicate::*;
use crate::ir::{AttributeOwner, Call, IntPredicate, Opcode, PAGE_SIZE, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: THREADING_CLEANUP };

const VECTOR_BYTES: u64 = 16;
/// The value of the attribute `memory(argmem: read)`.
const READS_ARGUMENT_MEMORY: u64 = 1;

struct Comparison {
    call: Call,
    operands: [Value; 2],
    length: Option<Value>,
    stops_at_nul: bool,
}

fn match_call(_analyses: &Analyses, call: Call, byte_count: u32) -> MatchResult<'_> {
    use CType::*;
    let uses_vectors = u64::from(byte_count) == VECTOR_BYTES;
    let (parameters, stops_at_nul): (&[CType], _) = match glibc::get_callee_name(call)? {
        "strcmp" => (&[Pointer, Pointer], true),
        "strncmp" => (&[Pointer, Pointer, Size], true),
        "memcmp" | "bcmp" => (&[Pointer, Pointer, Size], false),
        "strlen" if uses_vectors => {
            glibc::check_call(call, Size, &[Pointer])?;
            check_vector_support(call)?;
            return Ok(Box::new(move || measure_by_vector(call)));
        }
        _ => return Err(Mismatch::Unrelated),
    };
    glibc::check_call(call, Int, parameters)?;
    let operands = [call.0.operand(0), call.0.operand(1)];
    let comparison = Comparison { call, operands, length: call.arguments().nth(2), stops_at_nul };
    (!comparison.is_expanded_by_llvm()).or_unrelated()?;
    if uses_vectors {
        check_vector_support(call)?;
        return Ok(Box::new(move || comparison.compare_by_vector()));
    }
    Ok(Box::new(move || comparison.compare_first_bytes()))
}

fn check_vector_support(call: Call) -> Result<(), Mismatch> {
    let caller = call.0.block().function();
    (!caller.has_target_feature("-sse2") && !caller.has_attribute("noimplicitfloat"))
        .or_reject("the function may not use SSE2")
}

impl Comparison {
    /// The code generator expands a short `memcmp` of constant length into word comparisons.
    fn is_expanded_by_llvm(&self) -> bool {
        let max_length = if self.is_equality_test() { 64 } else { 16 };
        let length = self.length.and_then(Value::as_integer);
        !self.stops_at_nul && length.is_some_and(|length| (0..=max_length).contains(&length))
    }

    fn is_equality_test(&self) -> bool {
        self.call.0.users().all(|user| {
            matches!(user.integer_predicate(), Some(LLVMIntEQ | LLVMIntNE))
                && user.operand(1).as_integer() == Some(0)
        })
    }

    /// Returns a fast path on which the length is not 0.
    fn start_fast_path(&self) -> FastPath {
        let path = FastPath::new(self.call);
        if let Some(length) = self.length {
            let is_empty = path.compare_with(LLVMIntEQ, length, 0);
            path.add_case(is_empty, || path.finish(Some(self.call.0.ty().constant(0))));
        }
        path
    }

    fn compare_first_bytes(&self) {
        let path = self.start_fast_path();
        // A program may compare uninitialized bytes, and ignore the result.
        let [left, right] =
            self.operands.map(|operand| path.build_freeze(path.load_character(operand)));
        let differs = path.build_compare(LLVMIntNE, left, right);
        path.add_case(differs, || path.finish(Some(path.build_sub(left, right))));
        path.fall_back();
    }

    fn compare_by_vector(&self) {
        let is_equality_test = self.is_equality_test();
        let path = self.start_fast_path();
        let [left, right] = load_vectors(&path, self.operands);
        let mut stops = build_mask(&path, LLVMIntNE, left, right);
        if self.stops_at_nul {
            stops = path.build_or(stops, build_mask(&path, LLVMIntEQ, left, left.ty().constant(0)));
        }
        if let Some(length) = self.length {
            if is_equality_test && !self.stops_at_nul {
                return finish_equality_test(&path, stops, length);
            }
            stops = path.build_or(stops, build_last_byte_mask(&path, length));
        }
        let index = find_first_stop(&path, stops);
        let [left, right] = self
            .operands
            .map(|operand| path.load_character(path.build_byte_offset(operand, index)));
        path.finish(Some(path.build_sub(left, right)));
    }
}

fn measure_by_vector(call: Call) {
    let path = FastPath::new(call);
    let [bytes] = load_vectors(&path, [call.0.operand(0)]);
    let stops = build_mask(&path, LLVMIntEQ, bytes, bytes.ty().constant(0));
    path.finish(Some(find_first_stop(&path, stops)));
}

/// Loads a vector from each pointer, or makes the call if one would cross a page boundary.
fn load_vectors<const COUNT: usize>(path: &FastPath, pointers: [Value; COUNT]) -> [Value; COUNT] {
    let size_type = path.integer_type(64);
    for pointer in pointers {
        let address = path.build_cast(Opcode::LLVMPtrToInt, pointer, size_type);
        let offset = path.build_and(address, size_type.constant(PAGE_SIZE as u64 - 1));
        path.require(path.compare_with(LLVMIntULE, offset, PAGE_SIZE as u64 - VECTOR_BYTES));
    }
    let vector_type = path.integer_type(8).vector_of(VECTOR_BYTES as u32);
    pointers.map(|pointer| {
        path.build_freeze(path.build_unaligned_load(vector_type, hide_object(path, pointer)))
    })
}

/// Returns a copy of `pointer` through which a load may exceed the object. The copy counts as a read
/// of the object, since cached alias analyses assume that a static buffer's address does not escape.
fn hide_object(path: &FastPath, pointer: Value) -> Value {
    let copy = path.build_opaque_copy(pointer, false);
    let attributes = AttributeOwner::Call(Call(copy));
    for (name, value) in [("memory", READS_ARGUMENT_MEMORY), ("nounwind", 0), ("willreturn", 0)] {
        attributes.set_integer(LLVMAttributeFunctionIndex, name, value);
    }
    copy
}

/// An `i32` with a bit for each lane in which the comparison holds.
fn build_mask(path: &FastPath, predicate: IntPredicate, left: Value, right: Value) -> Value {
    let lanes = path.build_compare(predicate, left, right);
    let bits = path.build_cast(Opcode::LLVMBitCast, lanes, path.integer_type(VECTOR_BYTES as u32));
    path.build_unsigned_cast(bits, path.integer_type(32))
}

/// The bit of lane `length - 1`, or 0 if the vector has no such lane.
fn build_last_byte_mask(path: &FastPath, length: Value) -> Value {
    let mask_type = path.integer_type(32);
    let index = path.build_sub(path.build_unsigned_cast(length, mask_type), mask_type.constant(1));
    let bit = path.build_shl(mask_type.constant(1), index);
    path.build_select(
        path.compare_with(LLVMIntULE, length, VECTOR_BYTES),
        bit,
        mask_type.constant(0),
    )
}

/// Returns the index of the lowest bit of `stops`, or makes the call if it has none.
fn find_first_stop(path: &FastPath, stops: Value) -> Value {
    path.require(path.compare_with(LLVMIntNE, stops, 0));
    let is_zero_poison = path.integer_type(1).constant(1);
    let index = path.build_intrinsic("llvm.cttz", &[stops.ty()], &[stops, is_zero_poison]);
    path.build_unsigned_cast(index, path.integer_type(64))
}

/// Finishes with a value that is 0 if the first `length` lanes have no mismatch.
fn finish_equality_test(path: &FastPath, mismatches: Value, length: Value) {
    let mask_type = mismatches.ty();
    path.add_case(path.compare_with(LLVMIntULE, length, VECTOR_BYTES), || {
        let length = path.build_unsigned_cast(length, mask_type);
        path.finish(Some(
            path.build_shl(mismatches, path.build_sub(mask_type.constant(32), length)),
        ));
    });
    path.add_case(path.compare_with(LLVMIntNE, mismatches, 0), || path.finish(Some(mismatches)));
    path.fall_back();
}
