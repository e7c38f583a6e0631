//! Validation and manipulation of axes and shapes.

use anyhow::{Context, Result, ensure};

use crate::ir::Expr;

/// Larger than any real length or stride, and small enough that a product of two cannot overflow.
const MAX_LENGTH: i64 = i32::MAX as i64;

pub fn to_length(value: i64) -> Result<usize> {
    ensure!(
        (0..=MAX_LENGTH).contains(&value),
        "expected a length from 0 to {MAX_LENGTH}, got {value}"
    );
    Ok(value as usize)
}

pub fn to_lengths(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().map(|&value| to_length(value)).collect()
}

/// A negative `value` counts from the last axis.
pub fn normalize_axis(value: i64, rank: usize) -> Result<usize> {
    ensure!(
        (-(rank as i64)..rank as i64).contains(&value),
        "the axis {value} is out of range for rank {rank}"
    );
    Ok(value.rem_euclid(rank as i64) as usize)
}

pub fn check_same_shape(a: Expr, b: Expr) -> Result<()> {
    ensure!(a.shape() == b.shape(), "the shapes {:?} and {:?} must be equal", a.shape(), b.shape());
    Ok(())
}

pub fn get_last_axis(x: Expr) -> Result<usize> {
    normalize_axis(-1, x.rank())
}

pub fn get_shape<const N: usize>(x: Expr) -> Result<[usize; N]> {
    x.shape()
        .try_into()
        .ok()
        .with_context(|| format!("expected a tensor of rank {N}, got {}", x.ty()))
}

pub fn squeeze_axes<'a>(x: Expr<'a>, axes: &[usize]) -> Result<Expr<'a>> {
    let remaining_axes = x.shape().into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    x.reshape(&remaining_axes.map(|(_, length)| length).collect::<Vec<_>>())
}

pub fn expand_dims(x: Expr, axis: i64) -> Result<Expr> {
    let mut shape = x.shape();
    shape.insert(normalize_axis(axis, x.rank() + 1)?, 1);
    x.reshape(&shape)
}
