//! The methods of scalar-evolution expressions. Arithmetic wraps, and its operands must have the
//! same integer type, except that an `i64` can be added to a pointer.

use std::mem::MaybeUninit;
use std::ops::{Add, Mul, Sub};

use super::{Loop, Scev};
use crate::ffi::{self, ScevKind, ScevNode, llvm};
use crate::ir::{Type, Value, non_null};

/// LLVM interns the expressions, so this compares their structure.
impl PartialEq for Scev<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl<'a> Scev<'a> {
    pub fn node(self) -> ScevNode {
        let mut node = MaybeUninit::uninit();
        llvm!({
            ffi::abc_describe_scev(self.handle, node.as_mut_ptr());
            node.assume_init()
        })
    }

    pub fn kind(self) -> ScevKind {
        self.node().kind
    }

    pub fn ty(self) -> Type {
        Type(self.node().ty)
    }

    pub fn operands(self) -> impl Iterator<Item = Scev<'a>> {
        let ScevNode { operands, operand_count, .. } = self.node();
        (0..operand_count).map(move |index| Scev { handle: llvm!(*operands.add(index)), ..self })
    }

    /// The value of a `Constant` or an `Unknown`.
    pub fn as_value(self) -> Option<Value> {
        non_null(self.node().value).map(Value)
    }

    /// Sign-extended.
    pub fn as_constant(self) -> Option<i64> {
        self.as_value()?.as_integer()
    }

    /// The loop of a `Recurrence`.
    pub fn recurrence_loop(self) -> Option<Loop<'a>> {
        self.analyses.wrap_loop(self.node().recurrence_loop)
    }

    /// The start and the step, if it is an affine recurrence of `target`.
    pub fn as_affine(self, target: Loop) -> Option<(Scev<'a>, Scev<'a>)> {
        let mut operands = self.operands();
        let is_affine =
            self.node().recurrence_loop == target.handle && self.node().operand_count == 2;
        is_affine.then(|| operands.next().zip(operands.next()))?
    }

    pub fn is_invariant(self, target: Loop) -> bool {
        llvm!(ffi::abc_is_scev_invariant(self.analyses.handle, self.handle, target.handle))
    }

    /// Replaces the recurrences of the loops inside `scope` by their final values, where possible.
    pub fn evaluate_in(self, scope: Loop) -> Scev<'a> {
        let handle =
            llvm!(ffi::abc_get_scev_at_scope(self.analyses.handle, self.handle, scope.handle));
        Scev { handle, ..self }
    }

    /// A constant of this expression's type, or an `i64` if that is a pointer.
    pub fn create_constant(self, value: i64) -> Scev<'a> {
        let offset_type = || self.analyses.function.module().integer_type(64);
        let ty = if self.ty().is_pointer() { offset_type() } else { self.ty() };
        self.analyses.get_scev(ty.signed_constant(value)).expect("an integer has an expression")
    }

    /// `kind` is `Add`, `Multiply`, `UnsignedDivide`, or a minimum or maximum.
    pub fn combine(self, kind: ScevKind, other: Scev) -> Scev<'a> {
        let handle =
            llvm!(ffi::abc_combine_scevs(self.analyses.handle, kind, self.handle, other.handle));
        Scev { handle, ..self }
    }

    /// Extends or truncates to the integer type `ty`. It can fail only for a pointer.
    pub fn cast(self, ty: Type, is_signed: bool) -> Option<Scev<'a>> {
        let analyses = self.analyses;
        analyses.wrap_scev(llvm!(ffi::abc_cast_scev(analyses.handle, self.handle, ty.0, is_signed)))
    }

    pub fn can_expand_at(self, position: Value) -> bool {
        llvm!(ffi::abc_can_expand_scev(self.analyses.handle, self.handle, position.0))
    }

    /// Emits instructions that compute the value before `position`. The analyses stay valid.
    pub fn expand_at(self, position: Value) -> Value {
        Value(llvm!(ffi::abc_expand_scev(self.analyses.handle, self.handle, position.0)))
    }
}

impl<'a> Add for Scev<'a> {
    type Output = Scev<'a>;

    fn add(self, other: Scev<'a>) -> Scev<'a> {
        self.combine(ScevKind::Add, other)
    }
}

impl<'a> Mul for Scev<'a> {
    type Output = Scev<'a>;

    fn mul(self, other: Scev<'a>) -> Scev<'a> {
        self.combine(ScevKind::Multiply, other)
    }
}

/// `other` must not be a pointer.
impl<'a> Sub for Scev<'a> {
    type Output = Scev<'a>;

    fn sub(self, other: Scev<'a>) -> Scev<'a> {
        self.combine(ScevKind::Add, other.combine(ScevKind::Multiply, other.create_constant(-1)))
    }
}
