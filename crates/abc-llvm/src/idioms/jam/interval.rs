//! Interval arithmetic at run time, which bounds an address over the iterations of loops.
//!
//! Unlike `AddressRange`, it handles trip counts and bases that change from lane to lane, narrow
//! indexes that may wrap, and indexes that a phi selects.

use super::emitter::{Emitter, Lane};
use super::expression::{Expression, MAX_DEPTH, Scope, build_operation};
use super::lanes::find_induction;
use crate::analysis::{Loop, Scev, ScevKind};
use crate::ir::{IntPredicate, Opcode, Value};

/// With these limits, a product is below 2^60.
const MAX_MULTIPLICAND: u64 = 1 << 32;
const MAX_FACTOR: u64 = 1 << 28;
/// An unknown value of at most this many bits is bounded by its type, as a table's index is.
const MAX_TABLE_INDEX_BITS: u32 = 16;

#[derive(Clone)]
pub enum Interval<'a> {
    Point(Expression<'a>),
    Constant {
        start: i64,
        extent: u64,
    },
    Sum(Vec<Interval<'a>>),
    Product(Box<Interval<'a>>, Expression<'a>),
    /// The extension to 64 bits of a value with `bit_count` bits.
    Extension {
        operand: Box<Interval<'a>>,
        bit_count: u32,
        is_signed: bool,
    },
    Union(Vec<Interval<'a>>),
    /// From 0 to the maximum backedge count of the loop.
    Iterations(Loop<'a>, Box<Interval<'a>>),
}

/// Two `i64`s. The value is `start` plus at most `extent`, modulo the width of its own type.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub start: Value,
    pub extent: Value,
}

impl<'a> Interval<'a> {
    pub fn translate(scev: Scev<'a>, scope: Scope<'a, '_>, depth: usize) -> Option<Self> {
        if depth > MAX_DEPTH || scev.ty().element_bits() > 64 {
            return None;
        }
        let translate_exactly = |operand| Expression::translate(operand, scope, 0);
        if let Some(expression) = translate_exactly(scev) {
            return Some(Interval::Point(expression));
        }
        let translate = |operand| Interval::translate(operand, scope, depth + 1);
        let operands: Vec<_> = scev.operands().collect();
        let translate_all = || operands.iter().copied().map(translate).collect::<Option<_>>();
        match scev.kind() {
            ScevKind::Add => translate_all().map(Interval::Sum),
            ScevKind::Truncate | ScevKind::PointerToInteger => translate(operands[0]),
            ScevKind::ZeroExtend => Interval::extend(operands[0], false, scope, depth),
            ScevKind::SignExtend => Interval::extend(operands[0], true, scope, depth),
            ScevKind::Multiply => {
                let index = operands.iter().position(|&it| translate_exactly(it).is_none())?;
                let factors = operands.iter().enumerate().filter(|&(other, _)| other != index);
                let factors =
                    factors.map(|(_, &it)| translate_exactly(it)).collect::<Option<_>>()?;
                let factor = Expression::Operation(ScevKind::Multiply, factors);
                Some(Interval::Product(Box::new(translate(operands[index])?), factor))
            }
            ScevKind::UnsignedDivide => {
                let divisor = operands[1].as_constant().filter(|&divisor| divisor > 0)?;
                let extent = (u64::MAX >> (64 - scev.ty().element_bits())) / divisor as u64;
                (extent >> MAX_TABLE_INDEX_BITS == 0)
                    .then_some(Interval::Constant { start: 0, extent })
            }
            ScevKind::Recurrence => {
                let target = scev.recurrence_loop()?;
                Interval::sweep(scev.as_affine(target)?, target, scope, depth)
            }
            ScevKind::Unknown if let Some(induction) = find_induction(scev, scope.outer) => {
                Interval::sweep(induction, scope.outer, scope, depth)
            }
            ScevKind::Constant | ScevKind::VScale | ScevKind::Unknown => {
                let choices = list_choices(scev.as_value()?, scope.outer)?.into_iter();
                let choices = choices.map(|it| translate(scope.outer.analyses.get_scev(it)?));
                choices.collect::<Option<_>>().map(Interval::Union)
            }
            // A minimum or a maximum is one of its operands.
            _ => translate_all().map(Interval::Union),
        }
    }

    /// The values of an induction variable of `target`.
    fn sweep(
        (start, step): (Scev<'a>, Scev<'a>),
        target: Loop<'a>,
        scope: Scope<'a, '_>,
        depth: usize,
    ) -> Option<Self> {
        let count = Interval::extend(target.get_max_backedge_count()?, false, scope, depth)?;
        let iterations = Box::new(Interval::Iterations(target, Box::new(count)));
        let offset = Interval::Product(iterations, Expression::translate(step, scope, 0)?);
        Some(Interval::Sum(vec![Interval::translate(start, scope, depth + 1)?, offset]))
    }

    fn extend(scev: Scev<'a>, is_signed: bool, scope: Scope<'a, '_>, depth: usize) -> Option<Self> {
        let bit_count = scev.ty().element_bits();
        match Interval::translate(scev, scope, depth + 1) {
            Some(operand) if bit_count == 64 => Some(operand),
            Some(operand) => {
                Some(Interval::Extension { operand: Box::new(operand), bit_count, is_signed })
            }
            None => (bit_count <= MAX_TABLE_INDEX_BITS).then(|| Interval::Constant {
                start: if is_signed { -1 << (bit_count - 1) } else { 0 },
                extent: (1 << bit_count) - 1,
            }),
        }
    }

    pub fn visit_leaves(&self, visit: &mut dyn FnMut(&Expression<'a>)) {
        match self {
            Interval::Point(expression) => expression.visit_leaves(visit),
            Interval::Constant { .. } => {}
            Interval::Sum(operands) | Interval::Union(operands) => {
                operands.iter().for_each(|operand| operand.visit_leaves(visit));
            }
            Interval::Product(operand, factor) => {
                operand.visit_leaves(visit);
                factor.visit_leaves(visit);
            }
            Interval::Extension { operand, .. } | Interval::Iterations(_, operand) => {
                operand.visit_leaves(visit);
            }
        }
    }

    /// Branches to the emitter's fallback if the bounds overflow. `limit` replaces one loop's
    /// backedge count.
    pub fn build(&self, emitter: &Emitter, lane: &Lane, limit: Option<(Loop, Value)>) -> Bounds {
        let (builder, zero) = (&emitter.builder, emitter.constant(0));
        let build = |operand: &Interval| operand.build(emitter, lane, limit);
        let build_point = |point: &Expression| emitter.build_offset(point.build(emitter, lane));
        match self {
            Interval::Point(expression) => Bounds { start: build_point(expression), extent: zero },
            &Interval::Constant { start, extent } => {
                Bounds { start: emitter.constant(start as u64), extent: emitter.constant(extent) }
            }
            Interval::Sum(operands) => (operands.iter().map(build))
                .reduce(|left, right| Bounds {
                    start: builder.build_add(left.start, right.start),
                    extent: emitter.build_checked_add(left.extent, right.extent),
                })
                .expect("a sum has operands"),
            Interval::Product(operand, factor) => {
                build(operand).scale(emitter, build_point(factor))
            }
            &Interval::Extension { ref operand, bit_count, is_signed } => {
                build(operand).extend(emitter, bit_count, is_signed)
            }
            Interval::Union(operands) => (operands.iter().map(build))
                .reduce(|left, right| left.unite(emitter, right))
                .expect("a union has operands"),
            Interval::Iterations(target, count) => {
                let extent = match limit {
                    Some((limited, count)) if limited == *target => count,
                    _ => {
                        let count = build(count);
                        emitter.build_checked_add(count.start, count.extent)
                    }
                };
                Bounds { start: zero, extent }
            }
        }
    }
}

/// The values that a `select`, or a phi that is not in a loop's header, chooses from.
fn list_choices(value: Value, outer: Loop) -> Option<Vec<Value>> {
    const MAX_CHOICE_COUNT: usize = 4;
    let is_in_header =
        || outer.analyses.find_loop(value.block()).is_some_and(|it| it.header() == value.block());
    let choices: Vec<_> = match value.opcode()? {
        Opcode::LLVMSelect => value.operands().skip(1).collect(),
        Opcode::LLVMPHI if !is_in_header() => value.operands().collect(),
        _ => return None,
    };
    (choices.len() <= MAX_CHOICE_COUNT).then_some(choices)
}

impl Bounds {
    fn scale(self, emitter: &Emitter, factor: Value) -> Bounds {
        let builder = &emitter.builder;
        let magnitude = emitter.build_magnitude(factor);
        emitter.require_at_most(self.extent, emitter.constant(MAX_MULTIPLICAND));
        emitter.require_at_most(magnitude, emitter.constant(MAX_FACTOR));
        let descent = build_operation(builder, ScevKind::SignedMin, factor, emitter.constant(0));
        let start = builder.build_mul(self.start, factor);
        Bounds {
            start: builder.build_add(start, builder.build_mul(self.extent, descent)),
            extent: builder.build_mul(self.extent, magnitude),
        }
    }

    fn extend(self, emitter: &Emitter, bit_count: u32, is_signed: bool) -> Bounds {
        let builder = &emitter.builder;
        let narrow = builder.build_unsigned_cast(self.start, builder.integer_type(bit_count));
        let opcode = if is_signed { Opcode::LLVMSExt } else { Opcode::LLVMZExt };
        let start = builder.build_cast(opcode, narrow, self.start.ty());
        let maximum = emitter.constant((1 << (bit_count - u32::from(is_signed))) - 1);
        emitter.require_at_most(self.extent, builder.build_sub(maximum, start));
        Bounds { start, extent: self.extent }
    }

    fn unite(self, emitter: &Emitter, other: Bounds) -> Bounds {
        let builder = &emitter.builder;
        let start = build_operation(builder, ScevKind::SignedMin, self.start, other.start);
        let [first, second] = [self, other].map(|bounds| {
            emitter.build_checked_add(builder.build_sub(bounds.start, start), bounds.extent)
        });
        let is_longer = builder.build_compare(IntPredicate::LLVMIntUGT, first, second);
        Bounds { start, extent: builder.build_select(is_longer, first, second) }
    }
}
