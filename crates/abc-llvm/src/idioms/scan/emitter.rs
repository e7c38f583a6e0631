//! Emits the instructions of an [`Expression`], for a vector of iterations or for one.

use super::byte_class::{ByteClass, ByteRange};
use super::expression::{Expression, Operation, Stream};
use crate::ir::{Builder, IntPredicate, Opcode, Type, Value};

/// A class with more ranges is approximated by a subset.
pub const MAX_RANGE_COUNT: usize = 12;
/// With AVX2, a class with more ranges is looked up in a bitmap.
const MAX_AVX2_RANGE_COUNT: usize = 3;
const AVX2_LANE_COUNT: u32 = 32;

pub struct Emitter<'a> {
    pub builder: &'a Builder,
    /// `None` for scalar code.
    pub lane_count: Option<u32>,
    pub load_element: &'a dyn Fn(Stream) -> Value,
    /// Returns the definition of an invariant that dominates the new code.
    pub get_invariant: &'a dyn Fn(Value) -> Value,
}

impl Emitter<'_> {
    /// The result is not poison.
    pub fn emit_node(&self, node: &Expression) -> Value {
        let builder = self.builder;
        let operands: Vec<_> = node.operands.iter().map(|it| self.emit_node(it)).collect();
        match &node.operation {
            Operation::Element(stream) => builder.build_freeze((self.load_element)(*stream)),
            Operation::Invariant(value) => self.emit_splat((self.get_invariant)(*value)),
            Operation::Narrowed(value, _) => {
                self.emit_splat(builder.build_unsigned_cast((self.get_invariant)(*value), node.ty))
            }
            Operation::Binary(opcode @ (Opcode::LLVMShl | Opcode::LLVMLShr | Opcode::LLVMAShr)) => {
                builder.build_freeze(builder.build_binary(*opcode, operands[0], operands[1]))
            }
            Operation::Binary(opcode) => builder.build_binary(*opcode, operands[0], operands[1]),
            Operation::Compare(predicate) => {
                builder.build_compare(*predicate, operands[0], operands[1])
            }
            Operation::Cast(opcode) => {
                builder.build_cast(*opcode, operands[0], self.widen(node.ty))
            }
            Operation::Select => builder.build_select(operands[0], operands[1], operands[2]),
            Operation::OneOf(cases) => self.emit_any(cases.iter().map(|&case| {
                builder.build_compare(IntPredicate::LLVMIntEQ, operands[0], self.emit_splat(case))
            })),
            Operation::InClass(class) => self.emit_class_test(class, operands[0]),
            Operation::TableLookup { .. } | Operation::CharacterType(_) => {
                unreachable!("a plan has lookups only as byte classes")
            }
        }
    }

    fn widen(&self, ty: Type) -> Type {
        self.lane_count.map_or(ty, |lane_count| ty.vector_of(lane_count))
    }

    fn emit_splat(&self, scalar: Value) -> Value {
        let scalar =
            if scalar.as_integer().is_some() { scalar } else { self.builder.build_freeze(scalar) };
        self.lane_count.map_or(scalar, |lane_count| self.builder.build_splat(scalar, lane_count))
    }

    fn emit_any(&self, conditions: impl Iterator<Item = Value>) -> Value {
        let none = self.widen(self.builder.integer_type(1)).constant(0);
        conditions.fold(none, |any, next| self.builder.build_or(next, any))
    }

    /// It may be false for a member, but never true for another byte.
    fn emit_class_test(&self, class: &ByteClass, bytes: Value) -> Value {
        let has_avx2 = self.builder.block().function().has_target_feature("+avx2");
        if has_avx2
            && self.lane_count == Some(AVX2_LANE_COUNT)
            && class.list_ranges(true).len() > MAX_AVX2_RANGE_COUNT
        {
            return self.emit_bitmap_test(class, bytes);
        }
        let class = class.keep_frequent_ranges(MAX_RANGE_COUNT);
        let [members, others] = [true, false].map(|is_member| class.list_ranges(is_member));
        let count_long = |ranges: &[ByteRange]| ranges.iter().filter(|it| it.length > 1).count();
        let emit_ranges = |ranges: &[ByteRange]| {
            self.emit_any(ranges.iter().map(|&range| self.emit_range_test(range, bytes)))
        };
        if count_long(&members) < count_long(&others) || (others.is_empty() && !class.contains(0)) {
            emit_ranges(&members)
        } else {
            self.builder.build_not(emit_ranges(&others))
        }
    }

    fn emit_range_test(&self, range: ByteRange, bytes: Value) -> Value {
        let offsets = self.builder.build_sub(bytes, bytes.ty().constant(range.first.into()));
        let length = bytes.ty().constant(range.length as u64);
        self.builder.build_compare(IntPredicate::LLVMIntULT, offsets, length)
    }

    /// A byte's low nibble selects a bitmap row, and its high nibble a bit in that row.
    fn emit_bitmap_test(&self, class: &ByteClass, bytes: Value) -> Value {
        let (builder, ty) = (self.builder, bytes.ty());
        // `pshufb` gives 0 where the index has its top bit set.
        let look_up = |get_entry: &dyn Fn(u8) -> u8, indexes| {
            let table = (0..AVX2_LANE_COUNT).fold(ty.poison(), |table, lane| {
                let entry = ty.element().constant(get_entry(lane as u8 % 16).into());
                builder.build_insert_element(table, entry, lane)
            });
            builder.build_intrinsic("llvm.x86.avx2.pshuf.b", &[], &[table, indexes])
        };
        // A set bit marks a byte that differs from 0x80, so that an ASCII class has one bitmap.
        let is_inverted = class.contains(0x80);
        let get_row = |first: u8| {
            let is_marked = |bit: &u8| class.contains(first + 16 * bit) != is_inverted;
            (0..8).filter(is_marked).map(|bit| 1 << bit).sum()
        };
        let mut rows = look_up(&get_row, bytes);
        if (0x80..0x90).any(|first| get_row(first) != 0) {
            let flipped = builder.build_xor(bytes, ty.constant(0x80));
            rows = builder.build_or(rows, look_up(&|nibble| get_row(0x80 + nibble), flipped));
        }
        let bits = look_up(&|nibble| 1 << (nibble % 8), builder.build_lshr(bytes, ty.constant(4)));
        let predicate = if is_inverted { IntPredicate::LLVMIntEQ } else { IntPredicate::LLVMIntNE };
        builder.build_compare(predicate, builder.build_and(rows, bits), ty.constant(0))
    }
}
