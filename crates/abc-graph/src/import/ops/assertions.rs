//! Ops whose only effect is a run-time check.

use anyhow::{Result, ensure};

use super::context::OpContext;
use super::elementwise::is_finite;
use crate::import::attributes::{PartialShape, is_shape_compatible};
use crate::import::value::{ImportedValue, ListElementTypes};
use crate::ir::Expr;

pub fn lower_assert<'a>(
    context: &OpContext<'_, 'a>,
    _: &mut ListElementTypes,
) -> Result<Vec<ImportedValue<'a>>> {
    let condition = context.get_input(0)?;
    ensure!(condition.rank() == 0, "the condition must be a scalar, not {}", condition.ty());
    context.require(condition.to_predicate(), "the assertion failed")?;
    Ok(Vec::new())
}

pub fn lower_check_numerics<'a>(context: &OpContext<'_, 'a>) -> Result<Expr<'a>> {
    let (x, message) = (context.get_input(0)?, context.node.get_or("message", String::new())?);
    context.require(is_finite(x), &format!("the tensor has a NaN or an infinity: {message}"))?;
    Ok(x)
}

pub fn lower_ensure_shape<'a>(
    context: &OpContext<'_, 'a>,
    _: &mut ListElementTypes,
) -> Result<Vec<ImportedValue<'a>>> {
    let input = context.get_value(0)?;
    let expected_shape = context.node.get::<PartialShape>("shape")?;
    if let (ImportedValue::Tensor(x), Some(_)) = (input, &expected_shape) {
        let shape = x.shape();
        let is_compatible = is_shape_compatible(&expected_shape, &shape);
        context.require(
            context.create_bool(is_compatible),
            &format!("the shape {shape:?} does not match the attribute shape"),
        )?;
    }
    Ok(vec![input.clone()])
}
