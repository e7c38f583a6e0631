//! The value of a Const node.

use anyhow::{Context, Result};

use super::attributes::{Attribute, parse_dtype, parse_shape};
use super::proto::attribute::Value;
use super::proto::{self, DataType};
use crate::ir::{Expr, GraphBuilder, SMALL_TENSOR_ELEMENT_COUNT};
use crate::{DType, Scalar, Tensor, TensorType};

pub enum Literal {
    Dense(Tensor),
    /// The leading elements of a large tensor. The last is repeated at run time to fill the rest.
    Repeated(TensorType, Vec<Scalar>),
}

impl Literal {
    pub fn into_expr(self, builder: &GraphBuilder) -> Result<Expr<'_>> {
        match self {
            Literal::Dense(tensor) => Ok(builder.add_constant(tensor)),
            Literal::Repeated(ty, mut values) => {
                let last = builder.add_scalar(ty.dtype, values.pop().unwrap_or(Scalar::Integer(0)));
                let padding = [0, ty.element_count() - values.len()];
                builder
                    .add_vector(ty.dtype, values.into_iter())?
                    .pad(&[padding], last)?
                    .reshape(&ty.shape)
            }
        }
    }
}

impl Attribute for Option<Literal> {
    fn from_value(value: &Value) -> Option<Result<Self>> {
        if let Value::Tensor(proto) = value { Some(parse_literal(proto)) } else { None }
    }
}

/// `None` for a string tensor, which only assertions use.
fn parse_literal(proto: &proto::Tensor) -> Result<Option<Literal>> {
    if proto.dtype() == DataType::DtString {
        return Ok(None);
    }
    let lengths = parse_shape(&proto.tensor_shape.clone().unwrap_or_default());
    let shape: Option<Vec<usize>> = lengths.and_then(|lengths| lengths.into_iter().collect());
    let ty = TensorType::new(
        parse_dtype(proto.dtype)?,
        &shape.context("the constant's shape is not fully defined")?,
    )?;
    if !proto.tensor_content.is_empty() {
        let tensor = Tensor::new(ty, proto.tensor_content.clone())?;
        let is_bool = tensor.ty().dtype == DType::Bool;
        // Re-encoding makes every true byte 1.
        return Ok(Some(Literal::Dense(if is_bool {
            Tensor::from_values(tensor.ty().clone(), tensor.values())
        } else {
            tensor
        })));
    }
    let leading_values: Vec<Scalar> = match ty.dtype {
        DType::Float32 => {
            proto.float_val.iter().map(|&value| Scalar::Float(value.into())).collect()
        }
        DType::Float64 => proto.double_val.iter().map(|&value| Scalar::Float(value)).collect(),
        DType::Int64 => proto.int64_val.iter().map(|&value| Scalar::Integer(value)).collect(),
        DType::Bool => proto.bool_val.iter().map(|&value| Scalar::Integer(value.into())).collect(),
        _ => proto.int_val.iter().map(|&value| Scalar::Integer(value.into())).collect(),
    };
    if ty.element_count() > SMALL_TENSOR_ELEMENT_COUNT.max(leading_values.len()) {
        return Ok(Some(Literal::Repeated(ty, leading_values)));
    }
    let values = leading_values.iter().chain(leading_values.last().into_iter().cycle()).copied();
    Ok(Some(Literal::Dense(Tensor::from_values(ty, values))))
}
