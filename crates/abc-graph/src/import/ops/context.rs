//! The interface between the importer and the lowering of one op.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::shapes::{normalize_axis, to_lengths};
use crate::import::checks::RuntimeChecks;
use crate::import::proto::NodeDef;
use crate::import::scope::Scope;
use crate::import::value::{ImportedValue, ListElementTypes};
use crate::ir::{Expr, GraphBuilder};
use crate::{DType, Scalar, Tensor};

pub type SingleResultFn = for<'a> fn(&OpContext<'_, 'a>) -> Result<Expr<'a>>;
pub type MultiResultFn =
    for<'a> fn(&OpContext<'_, 'a>, &mut ListElementTypes) -> Result<Vec<ImportedValue<'a>>>;

/// The node that is being lowered, with its imported inputs. An `index` parameter selects an input.
pub struct OpContext<'c, 'a> {
    pub node: &'a NodeDef,
    /// The node's name, prefixed with the names of the calls that it was inlined through.
    pub name: &'c str,
    pub inputs: Vec<ImportedValue<'a>>,
    pub builder: &'a GraphBuilder,
    pub checks: &'c RuntimeChecks<'a>,
    pub scopes: &'c [Scope<'a>],
}

impl<'a> OpContext<'_, 'a> {
    /// Makes the run fail if this node runs and any element of `is_valid` is false.
    pub fn require(&self, is_valid: Expr<'a>, message: &str) -> Result<()> {
        self.checks.add_check(
            self.scopes,
            is_valid,
            format!("in {} ({}): {message}", self.name, self.node.op),
        )
    }

    pub fn require_indices(&self, indices: Expr<'a>, length: usize) -> Result<()> {
        self.require(indices.is_index_below(length), &format!("an index is not in [0, {length})"))
    }

    pub fn create_bool(&self, value: bool) -> Expr<'a> {
        self.builder.add_scalar(DType::Bool, Scalar::Integer(value.into()))
    }

    /// The axes in a constant input, normalized for `rank`. A duplicate is an error.
    pub fn get_distinct_axes(&self, index: usize, rank: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for value in self.get_integers(index)? {
            let axis = normalize_axis(value, rank)?;
            ensure!(!axes.contains(&axis), "the axis {axis} is given more than once");
            axes.push(axis);
        }
        Ok(axes)
    }

    pub fn get_value(&self, index: usize) -> Result<&ImportedValue<'a>> {
        self.inputs.get(index).with_context(|| {
            format!("expected at least {} inputs, got {}", index + 1, self.inputs.len())
        })
    }

    pub fn get_input(&self, index: usize) -> Result<Expr<'a>> {
        self.get_value(index)?.as_tensor()
    }

    pub fn get_leading_inputs<const N: usize>(&self) -> Result<[Expr<'a>; N]> {
        let mut inputs = [self.get_input(0)?; N];
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = self.get_input(index)?;
        }
        Ok(inputs)
    }

    /// An empty range counts as one input, so the result is never empty.
    pub fn get_inputs(&self, indices: Range<usize>) -> Result<Vec<Expr<'a>>> {
        (indices.start..indices.end.max(indices.start + 1))
            .map(|index| self.get_input(index))
            .collect()
    }

    pub fn get_constant(&self, index: usize) -> Result<Tensor> {
        self.get_input(index)?.as_constant().with_context(|| {
            format!("input {index} must be a constant, because shapes must be static")
        })
    }

    pub fn get_integers(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.get_constant(index)?.values().map(Scalar::to_i64).collect())
    }

    pub fn get_integer(&self, index: usize) -> Result<i64> {
        let [value] = self.get_integers(index)?[..] else {
            bail!("input {index} must have exactly one element")
        };
        Ok(value)
    }

    pub fn get_lengths(&self, index: usize) -> Result<Vec<usize>> {
        to_lengths(&self.get_integers(index)?)
    }

    pub fn get_paddings(&self, index: usize) -> Result<Vec<[usize; 2]>> {
        Ok(self.get_lengths(index)?.as_chunks().0.to_vec())
    }

    pub fn create_integer_vector(&self, dtype: DType, values: &[usize]) -> Result<Expr<'a>> {
        self.builder.add_vector(dtype, values.iter().map(|&value| Scalar::Integer(value as i64)))
    }

    /// Whether `data_format` has the channel axis before the spatial axes.
    pub fn has_channels_first(&self) -> Result<bool> {
        let format = self.node.get_or("data_format", "NHWC".to_owned())?;
        ensure!(
            ["NHWC", "NCHW", "NDHWC", "NCDHW"].contains(&format.as_str()),
            "the data_format {format} is not supported"
        );
        Ok(format.starts_with("NC"))
    }

    /// Calls `lower` on `x` in channels-last layout, and returns its result in the node's `data_format`.
    pub fn with_channels_last(
        &self,
        x: Expr<'a>,
        lower: impl FnOnce(Expr<'a>) -> Result<Expr<'a>>,
    ) -> Result<Expr<'a>> {
        if !self.has_channels_first()? || x.rank() < 3 {
            return lower(x);
        }
        let result = lower(x.transpose(&[vec![0], (2..x.rank()).collect(), vec![1]].concat())?)?;
        result.transpose(&[vec![0, x.rank() - 1], (1..x.rank() - 1).collect()].concat())
    }
}
