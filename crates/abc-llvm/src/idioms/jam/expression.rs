//! Scalar-evolution expressions in a form that the lookahead can evaluate for any lane.

use super::emitter::{Emitter, Lane};
use crate::analysis::{Loop, Scev, ScevKind};
use crate::ir::{Builder, IntPredicate, Opcode, Type, Value};

/// Bounds the recursion, since an expression's tree can be exponentially larger than its graph.
pub const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub enum Expression<'a> {
    /// It is expanded before the outer loop.
    Invariant(Scev<'a>),
    /// An instruction of the slice.
    Instruction(Value),
    /// A linear or quadratic recurrence of the outer loop.
    Recurrence(Vec<Expression<'a>>),
    Cast(Opcode, Type, Box<Expression<'a>>),
    Operation(ScevKind, Vec<Expression<'a>>),
}

/// Where an expression will be evaluated.
#[derive(Clone, Copy)]
pub struct Scope<'a, 'b> {
    pub outer: Loop<'a>,
    /// Whether a lane can compute an instruction. `None` before the outer loop.
    pub is_available: Option<&'b dyn Fn(Value) -> bool>,
}

impl<'a> Expression<'a> {
    pub fn translate(scev: Scev<'a>, scope: Scope<'a, '_>, depth: usize) -> Option<Self> {
        let outer = scope.outer;
        if depth > MAX_DEPTH || scev.ty().element_bits() > 64 {
            return None;
        }
        if scev.is_invariant(outer) {
            let is_expandable = scev.can_expand_at(outer.predecessor()?.terminator());
            return is_expandable.then_some(Expression::Invariant(scev));
        }
        let is_available = scope.is_available?;
        let operands = scev.operands().map(|it| Expression::translate(it, scope, depth + 1));
        let mut operands: Vec<_> = operands.collect::<Option<_>>()?;
        let opcode = match scev.kind() {
            ScevKind::Truncate => Opcode::LLVMTrunc,
            ScevKind::ZeroExtend => Opcode::LLVMZExt,
            ScevKind::SignExtend => Opcode::LLVMSExt,
            ScevKind::PointerToInteger => Opcode::LLVMPtrToInt,
            ScevKind::Constant | ScevKind::VScale | ScevKind::Unknown => {
                return scev.as_value().filter(|&it| is_available(it)).map(Expression::Instruction);
            }
            ScevKind::Recurrence => {
                let is_supported = scev.recurrence_loop() == Some(outer) && operands.len() <= 3;
                return is_supported.then_some(Expression::Recurrence(operands));
            }
            kind => return Some(Expression::Operation(kind, operands)),
        };
        Some(Expression::Cast(opcode, scev.ty(), Box::new(operands.pop()?)))
    }

    pub fn as_instruction(&self) -> Option<Value> {
        if let Expression::Instruction(value) = self { Some(*value) } else { None }
    }

    /// Visits each `Invariant` and `Instruction`.
    pub fn visit_leaves(&self, visit: &mut dyn FnMut(&Expression<'a>)) {
        match self {
            Expression::Invariant(_) | Expression::Instruction(_) => visit(self),
            Expression::Cast(_, _, operand) => operand.visit_leaves(visit),
            Expression::Recurrence(operands) | Expression::Operation(_, operands) => {
                operands.iter().for_each(|operand| operand.visit_leaves(visit));
            }
        }
    }

    /// The result is never poison, even if the original code would not have computed it.
    pub fn build(&self, emitter: &Emitter, lane: &Lane) -> Value {
        let builder = &emitter.builder;
        let build_all = |operands: &[Expression]| -> Vec<Value> {
            operands.iter().map(|operand| operand.build(emitter, lane)).collect()
        };
        match self {
            Expression::Invariant(scev) => emitter.get_invariant(*scev),
            Expression::Instruction(value) => builder.build_freeze(lane.get_value(*value)),
            Expression::Cast(opcode, ty, operand) => {
                builder.build_cast(*opcode, operand.build(emitter, lane), *ty)
            }
            Expression::Recurrence(operands) => {
                build_recurrence(builder, &build_all(operands), lane.iteration)
            }
            Expression::Operation(kind, operands) => (build_all(operands).into_iter())
                .reduce(|left, right| build_operation(builder, *kind, left, right))
                .expect("an operation has operands"),
        }
    }
}

fn build_recurrence(builder: &Builder, operands: &[Value], iteration: Value) -> Value {
    let one = iteration.ty().constant(1);
    // `iteration * (iteration - 1) / 2`, with the even factor halved first.
    let odd_factor = builder.build_or(builder.build_sub(iteration, one), one);
    let triangular = builder.build_mul(builder.build_lshr(iteration, one), odd_factor);
    operands[1..].iter().zip([iteration, triangular]).fold(operands[0], |sum, (&step, factor)| {
        let term = builder.build_mul(step, builder.build_unsigned_cast(factor, step.ty()));
        build_operation(builder, ScevKind::Add, sum, term)
    })
}

pub fn build_operation(builder: &Builder, kind: ScevKind, left: Value, right: Value) -> Value {
    let predicate = match kind {
        ScevKind::Add if left.ty().is_pointer() => return builder.build_byte_offset(left, right),
        ScevKind::Add if right.ty().is_pointer() => return builder.build_byte_offset(right, left),
        ScevKind::Add => return builder.build_add(left, right),
        ScevKind::Multiply => return builder.build_mul(left, right),
        ScevKind::UnsignedDivide => {
            let one = right.ty().constant(1);
            let divisor = build_operation(builder, ScevKind::UnsignedMax, right, one);
            return builder.build_binary(Opcode::LLVMUDiv, left, divisor);
        }
        _ if left == right => return left,
        ScevKind::UnsignedMax => IntPredicate::LLVMIntUGT,
        ScevKind::SignedMax => IntPredicate::LLVMIntSGT,
        ScevKind::SignedMin => IntPredicate::LLVMIntSLT,
        ScevKind::UnsignedMin | ScevKind::SequentialUnsignedMin => IntPredicate::LLVMIntULT,
        _ => unreachable!("the expression is not a binary operation"),
    };
    builder.build_select(builder.build_compare(predicate, left, right), left, right)
}
