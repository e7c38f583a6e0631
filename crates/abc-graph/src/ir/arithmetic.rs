//! Elementwise ops with NumPy's broadcasting rules, and reductions.

use anyhow::{Result, bail, ensure};

use super::{AffineExpr, AffineMap, Expr, GenericOp, MathOp, ScalarOp};
use crate::{DType, Scalar, TensorType};

/// The second operand of a binary op. An `f64` becomes a scalar with the first operand's dtype.
pub trait ToExpr<'a>: Copy {
    fn to_expr(self, other: Expr<'a>) -> Expr<'a>;
}

impl<'a> ToExpr<'a> for Expr<'a> {
    fn to_expr(self, _: Expr<'a>) -> Expr<'a> {
        self
    }
}

impl<'a> ToExpr<'a> for f64 {
    fn to_expr(self, other: Expr<'a>) -> Expr<'a> {
        other.scalar_like(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $scalar_op:ident),*) => {$(
        impl<'a, T: ToExpr<'a>> std::ops::$trait<T> for Expr<'a> {
            type Output = Expr<'a>;

            fn $method(self, other: T) -> Expr<'a> {
                self.apply_binary(ScalarOp::$scalar_op, other)
            }
        }
    )*};
}

// On bool, AND is the minimum and OR is the maximum.
operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, BitAnd bitand Minimum, BitOr bitor Maximum);

impl<'a, T: ToExpr<'a>> std::ops::Div<T> for Expr<'a> {
    type Output = Expr<'a>;

    fn div(self, divisor: T) -> Expr<'a> {
        let divisor = divisor.to_expr(self);
        if self.dtype().is_float() {
            return self.apply_binary(ScalarOp::Divide, divisor);
        }
        // x86 traps on division by 0 and on MIN / -1, so those divisors multiply instead.
        let may_trap = divisor.equals(0.0) | (divisor.equals(-1.0) & divisor.less(0.0));
        may_trap.select(
            self * divisor,
            self.apply_binary(ScalarOp::Divide, may_trap.select(self.scalar_like(1.0), divisor)),
        )
    }
}

impl<'a> std::ops::Neg for Expr<'a> {
    type Output = Expr<'a>;

    fn neg(self) -> Expr<'a> {
        self.apply_elementwise(ScalarOp::Negate, &[self], self.dtype())
    }
}

impl<'a> std::ops::Not for Expr<'a> {
    type Output = Expr<'a>;

    fn not(self) -> Expr<'a> {
        self.equals(0.0)
    }
}

impl<'a> Expr<'a> {
    /// A scalar constant with this value's dtype.
    pub fn scalar_like(self, value: f64) -> Expr<'a> {
        self.builder.add_scalar(self.dtype(), Scalar::Float(value))
    }

    pub fn apply_binary(self, scalar_op: ScalarOp, other: impl ToExpr<'a>) -> Expr<'a> {
        let is_comparison =
            matches!(scalar_op, ScalarOp::Less | ScalarOp::LessEqual | ScalarOp::Equal);
        self.apply_elementwise(
            scalar_op,
            &[self, other.to_expr(self)],
            if is_comparison { DType::Bool } else { self.dtype() },
        )
    }

    pub fn less(self, other: impl ToExpr<'a>) -> Expr<'a> {
        self.apply_binary(ScalarOp::Less, other)
    }

    pub fn less_equal(self, other: impl ToExpr<'a>) -> Expr<'a> {
        self.apply_binary(ScalarOp::LessEqual, other)
    }

    pub fn equals(self, other: impl ToExpr<'a>) -> Expr<'a> {
        self.apply_binary(ScalarOp::Equal, other)
    }

    pub fn max(self, other: impl ToExpr<'a>) -> Expr<'a> {
        self.apply_binary(ScalarOp::Maximum, other)
    }

    pub fn min(self, other: impl ToExpr<'a>) -> Expr<'a> {
        self.apply_binary(ScalarOp::Minimum, other)
    }

    pub fn apply_math(self, math: MathOp) -> Expr<'a> {
        self.apply_elementwise(ScalarOp::Math(math), &[self], self.dtype())
    }

    pub fn select(self, on_true: Expr<'a>, on_false: Expr<'a>) -> Expr<'a> {
        self.apply_elementwise(
            ScalarOp::Select,
            &[self.cast(DType::Bool), on_true, on_false],
            on_true.dtype(),
        )
    }

    pub fn cast(self, dtype: DType) -> Expr<'a> {
        if dtype == self.dtype() {
            self
        } else {
            self.apply_elementwise(ScalarOp::Convert, &[self], dtype)
        }
    }

    /// Converts float64 to float32, rounding towards zero.
    pub fn truncate_to_float32(self) -> Expr<'a> {
        let truncated = self.apply_elementwise(ScalarOp::TruncateMantissa, &[self], self.dtype());
        // A NaN whose payload is cleared would become an infinity.
        self.equals(self).select(truncated, self).cast(DType::Float32)
    }

    /// Whether each element is in `0..length`.
    pub fn is_index_below(self, length: usize) -> Expr<'a> {
        let widened = self.cast(DType::Int64);
        !widened.less(0.0) & widened.less(length as f64)
    }

    fn apply_elementwise(
        self,
        scalar_op: ScalarOp,
        operands: &[Expr<'a>],
        dtype: DType,
    ) -> Expr<'a> {
        let build = || {
            let value_operands = &operands[usize::from(scalar_op == ScalarOp::Select)..];
            if let [a, b] = value_operands {
                ensure!(
                    a.dtype() == b.dtype(),
                    "the operands {} and {} must have the same dtype",
                    a.ty(),
                    b.ty()
                );
            }
            ensure!(
                dtype.is_float() || !matches!(scalar_op, ScalarOp::Math(_)),
                "expected a float operand, got {dtype}"
            );
            let shape = operands.iter().try_fold(Vec::new(), |shape, operand| {
                broadcast_shapes(&shape, &operand.shape())
            })?;
            let maps = operands
                .iter()
                .map(|operand| operand.get_broadcast_map(&shape))
                .collect::<Result<_>>()?;
            let generic = GenericOp::new_elementwise(scalar_op, maps);
            self.builder.add_generic(generic, operands, TensorType::new(dtype, &shape)?)
        };
        build().unwrap_or_else(|error| {
            self.builder.deferred_error.borrow_mut().get_or_insert(error);
            self
        })
    }

    /// The indexing map that broadcasts this tensor to `shape`.
    pub(super) fn get_broadcast_map(self, shape: &[usize]) -> Result<AffineMap> {
        let source_shape = self.shape();
        ensure!(
            broadcast_shapes(&source_shape, shape)? == shape,
            "the shape {source_shape:?} does not broadcast to {shape:?}"
        );
        let to_expr = |(axis, &length): (usize, &usize)| {
            if length == shape[axis] { AffineExpr::dim(axis) } else { AffineExpr::constant(0) }
        };
        Ok((shape.len() - source_shape.len()..).zip(&source_shape).map(to_expr).collect())
    }

    /// Reduces over `reduction_extents`. In `map`, the reduction dims follow the result's dims.
    pub fn reduce_window(
        self,
        reducer: ScalarOp,
        map: AffineMap,
        shape: &[usize],
        reduction_extents: Vec<usize>,
    ) -> Result<Expr<'a>> {
        let generic = GenericOp {
            scalar_op: ScalarOp::Convert,
            indexing_maps: vec![map],
            reduction_extents,
            reducer: Some(reducer),
        };
        self.builder.add_generic(generic, &[self], TensorType::new(self.dtype(), shape)?)
    }

    /// Keeps each reduced axis, with length 1.
    pub fn reduce(self, reducer: ScalarOp, axes: &[usize]) -> Result<Expr<'a>> {
        let (mut shape, mut map, mut reduction_extents) =
            (self.shape(), AffineExpr::identity_map(self.rank()), Vec::new());
        for axis in (0..self.rank()).filter(|axis| axes.contains(axis)) {
            map[axis] = AffineExpr::dim(shape.len() + reduction_extents.len());
            reduction_extents.push(std::mem::replace(&mut shape[axis], 1));
        }
        if reduction_extents.is_empty() {
            Ok(self)
        } else {
            self.reduce_window(reducer, map, &shape, reduction_extents)
        }
    }

    pub fn mean(self, axes: &[usize]) -> Result<Expr<'a>> {
        let widened = if self.dtype().is_float() { self } else { self.cast(DType::Int64) };
        let sum = widened.reduce(ScalarOp::Add, axes)?;
        Ok((sum / (self.element_count() / sum.element_count().max(1)) as f64).cast(self.dtype()))
    }
}

pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (mut shape, shorter_shape) =
        if a.len() > b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (length, &other) in shape.iter_mut().rev().zip(shorter_shape.iter().rev()) {
        match (*length, other) {
            (1, _) => *length = other,
            (current, _) if other == 1 || other == current => {}
            _ => bail!("the shapes {a:?} and {b:?} do not broadcast"),
        }
    }
    Ok(shape)
}
