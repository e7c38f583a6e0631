//! The ops of the IR.

use std::sync::Arc;

use super::{AffineMap, ScalarOp};
use crate::{Tensor, TensorType};

/// The index of the node that defines a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub usize);

/// The condition or the body of a loop. A nested region has a higher ID than its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegionId(pub(super) usize);

/// A `linalg.generic`: one parallel dim for each axis of the result, followed by the reduction dims.
#[derive(Debug)]
pub struct GenericOp {
    /// Applied to one element of each operand in every iteration.
    pub scalar_op: ScalarOp,
    /// The indexing map of each operand.
    pub indexing_maps: Vec<AffineMap>,
    pub reduction_extents: Vec<usize>,
    /// Combines the results of `scalar_op` over the reduction dims.
    pub reducer: Option<ScalarOp>,
}

impl GenericOp {
    pub fn new_elementwise(scalar_op: ScalarOp, indexing_maps: Vec<AffineMap>) -> GenericOp {
        GenericOp { scalar_op, indexing_maps, reduction_extents: Vec::new(), reducer: None }
    }
}

/// An `scf.while`. Both arrays have the condition at index 0 and the body at index 1.
#[derive(Debug)]
pub struct WhileOp {
    pub regions: [RegionId; 2],
    /// For each region, one `Op::RegionArgument` for each loop-carried variable.
    pub region_arguments: [Vec<ValueId>; 2],
}

#[derive(Debug)]
pub enum Op {
    Input,
    Constant(Tensor),
    Reshape,
    Generic(GenericOp),
    /// Padding or concatenation: inserts one operand into the result for each map. If there is one
    /// more operand, it is a scalar that fills the remaining elements. The maps have unit strides.
    InsertSlices(Vec<AffineMap>),
    /// Operands: a tensor, a dynamic index on its first axis, and the slice to store there.
    UpdateSlice,
    /// Operands: a predicate, the result if it is true, and the result if it is false.
    Conditional,
    RegionArgument(RegionId),
    /// Operands: the condition, the variables' initial values, their next values, and optionally
    /// an exit value.
    While(WhileOp),
    /// The final value of the loop variable at this index. The index after the last variable selects
    /// the loop's exit value.
    LoopResult(usize),
}

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub operands: Vec<ValueId>,
    pub ty: TensorType,
    /// The name of the GraphDef node that this was imported from.
    pub name: Arc<str>,
}

impl Node {
    pub fn as_constant(&self) -> Option<&Tensor> {
        match &self.op {
            Op::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// For an `Op::While`: the variables' initial values and their next values.
    pub fn split_loop_operands(&self) -> (&[ValueId], &[ValueId]) {
        let variable_count = (self.operands.len() - 1) / 2;
        self.operands[1..=2 * variable_count].split_at(variable_count)
    }

    /// For an `Op::While`: a value that the condition region computes and that outlives the loop.
    pub fn get_exit_value(&self) -> Option<ValueId> {
        self.operands.last().copied().filter(|_| self.operands.len().is_multiple_of(2))
    }
}
