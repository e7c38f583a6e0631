//! Reduces a condition on one byte to the set of values that satisfy it, by evaluating it for all.
//!
//! This covers `switch`es, bit masks and constant tables alike. A byte for which the result is
//! unknown is left to the scalar loop.

use super::expression::{Expression, Operation};
use crate::ir::{IntPredicate, Module, Opcode};

/// The bits of glibc's character types, on a little-endian target.
const BLANK: u16 = 0x1;
const CONTROL: u16 = 0x2;
const PUNCTUATION: u16 = 0x4;
const ALPHANUMERIC: u16 = 0x8;
const UPPER: u16 = 0x100;
const LOWER: u16 = 0x200;
const ALPHA: u16 = 0x400;
const DIGIT: u16 = 0x800;
const HEX_DIGIT: u16 = 0x1000;
const SPACE: u16 = 0x2000;
const PRINTABLE: u16 = 0x4000;
const GRAPHIC: u16 = 0x8000;

#[derive(Clone, PartialEq)]
pub struct ByteClass(Box<[bool; 256]>);

/// Consecutive bytes. It may wrap from 255 to 0.
#[derive(Clone, Copy)]
pub struct ByteRange {
    pub first: u8,
    pub length: usize,
}

impl ByteRange {
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        (0..self.length).map(move |index| self.first.wrapping_add(index as u8))
    }
}

impl ByteClass {
    pub fn from_predicate(predicate: impl Fn(u8) -> bool) -> ByteClass {
        ByteClass(Box::new(std::array::from_fn(|byte| predicate(byte as u8))))
    }

    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    pub fn intersect(&self, other: &ByteClass) -> ByteClass {
        ByteClass::from_predicate(|byte| self.contains(byte) && other.contains(byte))
    }

    /// The maximal ranges of members, or of the other bytes. It is empty if all bytes are alike.
    pub fn list_ranges(&self, is_member: bool) -> Vec<ByteRange> {
        let is_included = |byte: &u8| self.contains(*byte) == is_member;
        let starts =
            (0..=u8::MAX).filter(|it| is_included(it) && !is_included(&it.wrapping_sub(1)));
        let measure = |first| ByteRange { first, length: 256 }.bytes().take_while(is_included);
        starts.map(|first| ByteRange { first, length: measure(first).count() }).collect()
    }

    /// The subset that has the `count` ranges that are the most frequent in text.
    pub fn keep_frequent_ranges(&self, count: usize) -> ByteClass {
        let mut ranges = self.list_ranges(true);
        if ranges.len() <= count {
            return self.clone();
        }
        ranges.sort_by_key(|range| range.bytes().map(estimate_frequency).sum::<u32>());
        let kept: Vec<_> = ranges.iter().rev().take(count).flat_map(|it| it.bytes()).collect();
        ByteClass::from_predicate(|byte| kept.contains(&byte))
    }

    /// The probability that a byte of text is a member.
    pub fn estimate_probability(&self) -> f64 {
        let members = (0..=u8::MAX).filter(|&byte| self.contains(byte));
        let total: u32 = (0..=u8::MAX).map(estimate_frequency).sum();
        f64::from(members.map(estimate_frequency).sum::<u32>()) / f64::from(total)
    }
}

/// The relative frequency of `byte` in text.
fn estimate_frequency(byte: u8) -> u32 {
    match byte {
        b' ' => 400,
        b'a'..=b'z' => 100,
        b'A'..=b'Z' | b'0'..=b'9' => 30,
        b'!'..=b'~' | b'\n' | b'\t' => 10,
        _ => 1,
    }
}

/// The class of `condition` and its byte, if it depends on nothing else.
pub fn classify_condition(
    condition: &Expression,
    module: Module,
) -> Option<(ByteClass, Expression)> {
    let nodes = condition.list_nodes();
    let byte = *nodes.iter().find(|node| node.as_stream().is_some())?;
    let is_known = |node: &&Expression| match node.operation {
        Operation::Element(_) => *node == byte,
        Operation::Invariant(value) => value.as_integer().is_some(),
        Operation::Narrowed(..) => false,
        _ => true,
    };
    (byte.ty.element_bits() == 8 && nodes.iter().all(is_known)).then(|| {
        let is_member = |value| evaluate_node(condition, value, module) == Some(1);
        (ByteClass::from_predicate(is_member), byte.clone())
    })
}

fn sign_extend(value: u64, bit_count: u32) -> i64 {
    (value << (64 - bit_count)) as i64 >> (64 - bit_count)
}

/// The zero-extended value of `node`. `None` if it is poison or unknown.
fn evaluate_node(node: &Expression, byte: u8, module: Module) -> Option<u64> {
    use Opcode::*;
    let bit_count = node.ty.element_bits();
    let unsigned = |index: usize| evaluate_node(&node.operands[index], byte, module);
    let signed =
        |index: usize| Some(sign_extend(unsigned(index)?, node.operands[index].ty.element_bits()));
    let shift = || unsigned(1).filter(|&shift| shift < bit_count.into());
    let result = match &node.operation {
        Operation::Element(_) => byte.into(),
        Operation::Invariant(value) => value.as_integer()? as u64,
        Operation::Binary(opcode @ (LLVMAnd | LLVMOr)) if bit_count == 1 => {
            let decisive = Some(u64::from(*opcode == LLVMOr));
            match unsigned(0) {
                left if left == decisive => decisive?,
                left => unsigned(1).filter(|&right| left.is_some() || Some(right) == decisive)?,
            }
        }
        Operation::Binary(LLVMAdd) => unsigned(0)?.wrapping_add(unsigned(1)?),
        Operation::Binary(LLVMSub) => unsigned(0)?.wrapping_sub(unsigned(1)?),
        Operation::Binary(LLVMMul) => unsigned(0)?.wrapping_mul(unsigned(1)?),
        Operation::Binary(LLVMAnd) => unsigned(0)? & unsigned(1)?,
        Operation::Binary(LLVMOr) => unsigned(0)? | unsigned(1)?,
        Operation::Binary(LLVMXor) => unsigned(0)? ^ unsigned(1)?,
        Operation::Binary(LLVMShl) => unsigned(0)? << shift()?,
        Operation::Binary(LLVMLShr) => unsigned(0)? >> shift()?,
        Operation::Binary(LLVMAShr) => (signed(0)? >> shift()?) as u64,
        Operation::Compare(predicate) => {
            compare_integers(*predicate, signed(0)?, signed(1)?).into()
        }
        Operation::Cast(LLVMSExt) => signed(0)? as u64,
        Operation::Cast(_) => unsigned(0)?,
        Operation::Select => match unsigned(0) {
            Some(condition) => unsigned(2 - condition as usize)?,
            None => unsigned(1).filter(|&value| Some(value) == unsigned(2))?,
        },
        Operation::OneOf(cases) => {
            let value = signed(0)?;
            cases.iter().any(|case| case.as_integer() == Some(value)).into()
        }
        Operation::TableLookup { initializer, offset, scales } => {
            let offset = scales.iter().enumerate().try_fold(*offset, |sum, (index, &scale)| {
                Some(sum.wrapping_add(signed(index)?.wrapping_mul(scale)))
            })?;
            module.read_constant(*initializer, offset.try_into().ok()?, bit_count)? as u64
        }
        Operation::CharacterType(mask) => {
            let (set_bits, clear_bits) = get_portable_types(unsigned(0)?.try_into().ok()?);
            (mask & !(set_bits | clear_bits) == 0).then_some(mask & set_bits)?.into()
        }
        Operation::Binary(_) | Operation::Narrowed(..) | Operation::InClass(_) => return None,
    };
    Some(result & (u64::MAX >> (64 - bit_count)))
}

/// The operands are sign-extended, which also preserves their unsigned order.
fn compare_integers(predicate: IntPredicate, left: i64, right: i64) -> bool {
    use IntPredicate::*;
    let ordering = match predicate {
        LLVMIntULT | LLVMIntULE | LLVMIntUGT | LLVMIntUGE => (left as u64).cmp(&(right as u64)),
        _ => left.cmp(&right),
    };
    match predicate {
        LLVMIntEQ => ordering.is_eq(),
        LLVMIntNE => ordering.is_ne(),
        LLVMIntULT | LLVMIntSLT => ordering.is_lt(),
        LLVMIntULE | LLVMIntSLE => ordering.is_le(),
        LLVMIntUGT | LLVMIntSGT => ordering.is_gt(),
        LLVMIntUGE | LLVMIntSGE => ordering.is_ge(),
    }
}

/// The type bits that POSIX sets for `byte` in every locale, and those that it clears.
fn get_portable_types(byte: u8) -> (u16, u16) {
    const VISIBLE: u16 = ALPHANUMERIC | PRINTABLE | GRAPHIC;
    const SEPARATOR: u16 = BLANK | CONTROL | PUNCTUATION | SPACE;
    const LETTER: u16 = ALPHA | UPPER | LOWER;
    const NOT_SPACE: u16 = LETTER | DIGIT | HEX_DIGIT | ALPHANUMERIC;
    let hex_digit = if byte.is_ascii_hexdigit() { HEX_DIGIT } else { 0 };
    match byte {
        b'a'..=b'z' => (VISIBLE | ALPHA | LOWER | hex_digit, SEPARATOR | DIGIT),
        b'A'..=b'Z' => (VISIBLE | ALPHA | UPPER | hex_digit, SEPARATOR | DIGIT),
        b'0'..=b'9' => (VISIBLE | DIGIT | HEX_DIGIT, SEPARATOR | LETTER),
        b' ' | b'\t' => (SPACE | BLANK, NOT_SPACE),
        b'\n'..=b'\r' => (SPACE, NOT_SPACE),
        _ => (0, DIGIT),
    }
}
