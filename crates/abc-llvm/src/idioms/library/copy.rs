//! `copy`: inline code for short `memcpy`, `memmove` and `memset` of variable length.
//!
//! LLVM calls the library for every variable length, also for the loops that it turns into these
//! intrinsics. For a few bytes, the call and the caller's spills cost more than the copy.
//!
//! Two overlapping moves of `width` bytes cover every length from `width` to `2 * width`, and four
//! cover those up to `4 * width`. So a few branches select a width for each length up to 64, and
//! longer ones call the library. `copy=2` has fewer moves, and `copy=4` has fewer branches to
//! mispredict. If the length is a multiple of the elements' size, no move is narrower than an element,
//! so that a later load of an element can be forwarded from one store.
//!
//! The moves access exactly the bytes that the call does, and none if the length is 0. All loads
//! precede all stores, so the ranges may overlap, as they may in glibc's `memcpy`.

use super::fast_path::FastPath;
use super::glibc;
use crate::analysis::Analyses;
use crate::idioms::matcher::{DEFAULT_CLEANUP, MatchResult, Matcher, Require, Transformation};
use crate::ir::IntPredicate::*;
use crate::ir::{Call, Opcode, Type, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: DEFAULT_CLEANUP };

/// The longest inline copy. It is twice as long with AVX2.
pub const MAX_SHORT_BYTES: u64 = 64;
const VECTOR_BYTES: u64 = 16;
/// Bounds the search for the factors of a length.
const MAX_SEARCH_DEPTH: u32 = 5;

fn match_call(_analyses: &Analyses, call: Call, move_count: u32) -> MatchResult<'_> {
    let name = find_variable_length_function(call).or_unrelated()?;
    (call.0.operand(3).as_integer() == Some(0)).or_reject("the access is volatile")?;
    glibc::check_builtin(call, name)?;
    Ok(Box::new(move || inline_short_lengths(call, move_count)))
}

/// The library function that `call` runs, if it is a memory intrinsic of variable length.
pub fn find_variable_length_function(call: Call) -> Option<&'static str> {
    let name = match call.callee()?.name() {
        b"llvm.memcpy.p0.p0.i64" => "memcpy",
        b"llvm.memmove.p0.p0.i64" => "memmove",
        b"llvm.memset.p0.i64" => "memset",
        _ => return None,
    };
    (!call.0.operand(2).is_constant()).then_some(name)
}

/// Rewrites a memory intrinsic, with 2 or 4 moves for each width.
pub fn inline_short_lengths(call: Call, move_count: u32) {
    let [destination, source, length] = [0, 1, 2].map(|index| call.0.operand(index));
    let has_avx2 = call.0.block().function().has_target_feature("+avx2");
    let copy = ShortCopy {
        path: FastPath::new(call),
        destination,
        source,
        length,
        move_count: move_count.into(),
        max_length: if has_avx2 { 2 * MAX_SHORT_BYTES } else { MAX_SHORT_BYTES },
    };
    let (path, scalar_widths) = (&copy.path, copy.list_scalar_widths());
    let max_scalar_length = scalar_widths.first().map_or(0, |width| copy.move_count * width);
    let needs_vectors = path.compare_with(LLVMIntUGT, length, max_scalar_length);
    path.add_case(needs_vectors, || copy.build_vector_cases());
    for &width in scalar_widths {
        path.add_case(path.compare_with(LLVMIntUGE, length, width), || copy.build_moves(width));
    }
    path.finish(None);
}

struct ShortCopy {
    path: FastPath,
    destination: Value,
    /// A pointer, or the `i8` of a `memset`.
    source: Value,
    length: Value,
    move_count: u64,
    max_length: u64,
}

impl ShortCopy {
    /// The widths below that of a vector, in descending order.
    fn list_scalar_widths(&self) -> &'static [u64] {
        match (count_trailing_zeros(self.length, MAX_SEARCH_DEPTH), self.move_count) {
            (0 | 1, 2) => &[8, 4, 1],
            (0 | 1, _) => &[4, 1],
            (2, 2) => &[8, 4],
            (2, _) => &[4],
            (3, _) => &[8],
            _ => &[],
        }
    }

    fn build_vector_cases(&self) {
        let (path, mut width) = (&self.path, VECTOR_BYTES);
        while self.move_count * width <= self.max_length {
            let fits = path.compare_with(LLVMIntULE, self.length, self.move_count * width);
            path.add_case(fits, || self.build_moves(width));
            width *= 2;
        }
        path.fall_back();
    }

    /// Copies `width` to `move_count * width` bytes, or 1 to 3 if `width` is 1.
    fn build_moves(&self, width: u64) {
        let (path, size_type) = (&self.path, self.length.ty());
        let first = size_type.constant(0);
        let last = path.build_sub(self.length, size_type.constant(width));
        // Half of the length, rounded down to a multiple of `width`.
        let half = path.build_lshr(self.length, size_type.constant(1));
        let middle = path.build_and(half, size_type.constant(width.wrapping_neg()));
        let offsets = match (width, self.move_count) {
            (1, _) => vec![first, middle, last],
            (_, 2) => vec![first, last],
            _ => vec![first, middle, path.build_sub(last, middle), last],
        };
        let ty = get_move_type(path, width);
        let build_value = |&offset: &Value| match self.source.ty().is_pointer() {
            true => path.build_unaligned_load(ty, path.build_byte_offset(self.source, offset)),
            false => repeat_byte(path, self.source, ty),
        };
        let values: Vec<_> = offsets.iter().map(build_value).collect();
        for (offset, value) in offsets.into_iter().zip(values) {
            path.build_unaligned_store(value, path.build_byte_offset(self.destination, offset));
        }
        path.finish(None);
    }
}

fn get_move_type(path: &FastPath, width: u64) -> Type {
    match width as u32 {
        width @ ..=8 => path.integer_type(8 * width),
        width => path.integer_type(8).vector_of(width),
    }
}

fn repeat_byte(path: &FastPath, byte: Value, ty: Type) -> Value {
    match ty.lane_count() {
        Some(lane_count) => path.build_splat(byte, lane_count),
        None => path.build_mul(path.build_unsigned_cast(byte, ty), ty.constant(u64::MAX / 0xff)),
    }
}

/// A lower bound on the number of trailing zero bits of the integer `value`.
fn count_trailing_zeros(value: Value, depth: u32) -> u32 {
    use Opcode::*;
    if let Some(constant) = value.as_integer() {
        return constant.trailing_zeros();
    }
    let count = |index| count_trailing_zeros(value.operand(index), depth - 1);
    match value.opcode().filter(|_| depth > 0) {
        Some(LLVMShl) => count(0) + value.operand(1).as_integer().map_or(0, |it| it as u32 % 64),
        Some(LLVMMul) => count(0) + count(1),
        Some(LLVMAnd) => count(0).max(count(1)),
        Some(LLVMAdd | LLVMSub | LLVMOr) => count(0).min(count(1)),
        Some(LLVMSelect) => count(1).min(count(2)),
        Some(LLVMZExt | LLVMSExt) => count(0),
        _ => 0,
    }
}
