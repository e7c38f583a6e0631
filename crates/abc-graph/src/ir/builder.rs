//! Adds ops to a graph, and folds those with constant operands. Every indexing map is checked
//! against its operand's bounds here, so later stages assume that all accesses are in bounds.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use anyhow::{Error, Result, ensure};

use super::fold::{SMALL_TENSOR_ELEMENT_COUNT, fold_op};
use super::{
    AffineMap, BlockTree, GenericOp, Graph, GraphIo, Node, Op, RegionId, ScalarOp, StatusOutput,
    ValueId, WhileOp,
};
use crate::{DType, Scalar, Tensor, TensorType};

/// Folding may allocate this many bytes, plus `FOLD_BUDGET_RATIO` times the size of the constants.
const BASE_FOLD_BUDGET: usize = 256 << 20;
const FOLD_BUDGET_RATIO: usize = 8;

#[derive(Default)]
pub struct GraphBuilder {
    constant_bytes: Cell<usize>,
    folded_bytes: Cell<usize>,
    nodes: RefCell<Vec<Node>>,
    region_count: Cell<usize>,
    /// The name of the GraphDef node that is being imported. New ops get this name.
    pub current_name: RefCell<Arc<str>>,
    /// The first error in an elementwise op. Deferring it lets those ops overload Rust's operators.
    pub(super) deferred_error: RefCell<Option<Error>>,
}

/// A handle to a value in a graph under construction.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    pub builder: &'a GraphBuilder,
    pub value: ValueId,
}

/// A loop-carried variable of `GraphBuilder::add_while`.
pub struct LoopVariable<'a> {
    pub initial_value: Expr<'a>,
    /// The variable's argument in the condition region and in the body region.
    pub region_arguments: [Expr<'a>; 2],
    pub next_value: Expr<'a>,
}

impl GraphBuilder {
    pub fn add_op(&self, op: Op, operands: &[Expr], ty: TensorType) -> Expr<'_> {
        let operands: Vec<ValueId> = operands.iter().map(|operand| operand.value).collect();
        let mut nodes = self.nodes.borrow_mut();
        let constants: Option<Vec<&Tensor>> =
            operands.iter().map(|operand| nodes[operand.0].as_constant()).collect();
        let name = self.current_name.borrow().clone();
        let is_exempt_from_budget =
            ty.element_count() <= SMALL_TENSOR_ELEMENT_COUNT || matches!(op, Op::Reshape);
        let folded_bytes =
            self.folded_bytes.get() + if is_exempt_from_budget { 0 } else { ty.byte_size() };
        let budget = BASE_FOLD_BUDGET + FOLD_BUDGET_RATIO * self.constant_bytes.get();
        let node = match constants
            .filter(|_| folded_bytes <= budget)
            .and_then(|constants| fold_op(&op, &constants, &ty))
        {
            Some(tensor) => {
                self.folded_bytes.set(folded_bytes);
                Node { op: Op::Constant(tensor), operands: Vec::new(), ty, name }
            }
            None => Node { op, operands, ty, name },
        };
        nodes.push(node);
        Expr { builder: self, value: ValueId(nodes.len() - 1) }
    }

    pub fn add_constant(&self, tensor: Tensor) -> Expr<'_> {
        let ty = tensor.ty().clone();
        self.constant_bytes.update(|bytes| bytes + ty.byte_size());
        self.add_op(Op::Constant(tensor), &[], ty)
    }

    pub fn add_scalar(&self, dtype: DType, value: Scalar) -> Expr<'_> {
        self.add_constant(Tensor::from_values(TensorType { dtype, shape: Vec::new() }, [value]))
    }

    pub fn add_vector(
        &self,
        dtype: DType,
        values: impl ExactSizeIterator<Item = Scalar>,
    ) -> Result<Expr<'_>> {
        Ok(self.add_constant(Tensor::from_values(TensorType::new(dtype, &[values.len()])?, values)))
    }

    /// The int32 values `0..length` along `axis` of a tensor of `rank`, whose other axes have length 1.
    pub fn add_iota(&self, length: usize, axis: usize, rank: usize) -> Result<Expr<'_>> {
        let mut shape = vec![1; rank];
        shape[axis] = length;
        if length > SMALL_TENSOR_ELEMENT_COUNT {
            // Expressed as a broadcast sum that is too large to fold, so the import does not allocate it.
            let row_count = length / SMALL_TENSOR_ELEMENT_COUNT;
            let remainder_start = (row_count * SMALL_TENSOR_ELEMENT_COUNT) as f64;
            let rows = self.add_iota(row_count, 0, 2)? * SMALL_TENSOR_ELEMENT_COUNT as f64
                + self.add_iota(SMALL_TENSOR_ELEMENT_COUNT, 1, 2)?;
            let remainder =
                self.add_iota(length % SMALL_TENSOR_ELEMENT_COUNT, 0, 1)? + remainder_start;
            return Expr::concatenate(&[rows.reshape(&[rows.element_count()])?, remainder], 0)?
                .reshape(&shape);
        }
        self.add_vector(DType::Int32, (0..length).map(|index| Scalar::Integer(index as i64)))?
            .reshape(&shape)
    }

    pub fn add_generic(
        &self,
        mut generic: GenericOp,
        operands: &[Expr],
        ty: TensorType,
    ) -> Result<Expr<'_>> {
        // An Einsum may reduce over no axis, but a kernel's reduction needs at least one loop.
        generic.reducer.take_if(|_| generic.reduction_extents.is_empty());
        let extents = [&ty.shape[..], &generic.reduction_extents].concat();
        if extents.contains(&0) {
            return match generic.reducer.filter(|_| ty.element_count() > 0) {
                Some(reducer) => self
                    .add_scalar(ty.dtype, reducer.get_neutral_element(ty.dtype))
                    .broadcast(&ty.shape),
                None => Ok(self.add_constant(Tensor::from_values(ty, []))),
            };
        }
        for (map, operand) in generic.indexing_maps.iter().zip(operands) {
            let shape = operand.shape();
            let is_in_bounds =
                map.iter().zip(&shape).all(|(expr, &length)| expr.is_in_bounds(length, &extents));
            ensure!(
                map.len() == shape.len() && is_in_bounds,
                "an access is out of bounds for an operand of shape {shape:?}"
            );
        }
        Ok(self.add_op(Op::Generic(generic), operands, ty))
    }

    /// Multiplies two operands through their indexing maps, and sums over `reduction_extents`.
    pub fn add_contraction(
        &self,
        [(a, a_map), (b, b_map)]: [(Expr, AffineMap); 2],
        shape: &[usize],
        reduction_extents: Vec<usize>,
    ) -> Result<Expr<'_>> {
        ensure!(
            a.dtype() == b.dtype(),
            "the operands {} and {} must have the same dtype",
            a.ty(),
            b.ty()
        );
        let generic = GenericOp {
            scalar_op: ScalarOp::Multiply,
            indexing_maps: vec![a_map, b_map],
            reduction_extents,
            reducer: Some(ScalarOp::Add),
        };
        self.add_generic(generic, &[a, b], TensorType::new(a.dtype(), shape)?)
    }

    /// The regions of a new loop: its condition and its body.
    pub fn allocate_regions(&self) -> [RegionId; 2] {
        let first = self.region_count.replace(self.region_count.get() + 2);
        [RegionId(first), RegionId(first + 1)]
    }

    /// The arguments that represent one loop-carried variable in the condition and in the body.
    pub fn add_region_arguments(&self, regions: [RegionId; 2], ty: &TensorType) -> [Expr<'_>; 2] {
        regions.map(|region| self.add_op(Op::RegionArgument(region), &[], ty.clone()))
    }

    /// Returns the final value of each variable, followed by `exit_value` from the last evaluation
    /// of the condition.
    pub fn add_while(
        &self,
        regions: [RegionId; 2],
        condition: Expr,
        variables: &[LoopVariable],
        exit_value: Option<Expr>,
    ) -> Result<Vec<Expr<'_>>> {
        for LoopVariable { initial_value, next_value, .. } in variables {
            ensure!(
                initial_value.ty() == next_value.ty(),
                "a loop variable changes from {} to {}, but shapes must be static",
                initial_value.ty(),
                next_value.ty()
            );
        }
        let initial_values = variables.iter().map(|variable| variable.initial_value);
        let next_values = variables.iter().map(|variable| variable.next_value);
        let operands: Vec<Expr> = [condition]
            .into_iter()
            .chain(initial_values.clone())
            .chain(next_values)
            .chain(exit_value)
            .collect();
        let region_arguments = [0, 1].map(|region| {
            variables.iter().map(|variable| variable.region_arguments[region].value).collect()
        });
        let while_node = self.add_op(
            Op::While(WhileOp { regions, region_arguments }),
            &operands,
            exit_value.unwrap_or(condition).ty(),
        );
        Ok(initial_values
            .map(Expr::ty)
            .chain(exit_value.map(Expr::ty))
            .enumerate()
            .map(|(index, ty)| self.add_op(Op::LoopResult(index), &[while_node], ty))
            .collect())
    }

    pub fn take_deferred_error(&self) -> Result<()> {
        self.deferred_error.take().map_or(Ok(()), Err)
    }

    pub fn finish(
        &self,
        inputs: Vec<GraphIo>,
        outputs: Vec<GraphIo>,
        status: Option<StatusOutput>,
    ) -> Result<Graph> {
        let nodes = self.nodes.take();
        let results = outputs.iter().chain(status.iter().map(|status| &status.output));
        let blocks =
            BlockTree::from_nodes(&nodes, &results.map(|io| io.value).collect::<Vec<_>>())?;
        Ok(Graph { blocks, nodes, inputs, outputs, status })
    }
}

impl<'a> Expr<'a> {
    pub(super) fn node(self) -> Ref<'a, Node> {
        Ref::map(self.builder.nodes.borrow(), |nodes| &nodes[self.value.0])
    }

    pub(super) fn operand(self, index: usize) -> Expr<'a> {
        Expr { value: self.node().operands[index], ..self }
    }

    pub fn ty(self) -> TensorType {
        self.node().ty.clone()
    }

    pub fn dtype(self) -> DType {
        self.node().ty.dtype
    }

    pub fn shape(self) -> Vec<usize> {
        self.node().ty.shape.clone()
    }

    pub fn rank(self) -> usize {
        self.node().ty.shape.len()
    }

    pub fn element_count(self) -> usize {
        self.node().ty.element_count()
    }

    pub fn as_constant(self) -> Option<Tensor> {
        self.node().as_constant().cloned()
    }

    /// The value of a constant with one element.
    pub fn as_scalar(self) -> Option<Scalar> {
        self.as_constant()
            .filter(|tensor| tensor.ty().element_count() == 1)
            .map(|tensor| tensor.value_at(0))
    }

    pub fn to_graph_io(self, name: &str) -> GraphIo {
        GraphIo { name: name.to_owned(), ty: self.ty(), value: self.value }
    }

    /// Converts to a bool scalar as TensorFlow's `If` does: a non-scalar is true unless it is empty.
    pub fn to_predicate(self) -> Expr<'a> {
        match self.rank() {
            0 => self.cast(DType::Bool),
            _ => self
                .builder
                .add_scalar(DType::Bool, Scalar::Integer((self.element_count() > 0).into())),
        }
    }

    /// A lazy select on this predicate: only the branch that is taken is computed.
    pub fn if_else(self, on_true: Expr<'a>, on_false: Expr<'a>) -> Result<Expr<'a>> {
        ensure!(
            on_true.ty() == on_false.ty(),
            "the branches have the types {} and {}, but shapes must be static",
            on_true.ty(),
            on_false.ty()
        );
        Ok(match self.as_scalar() {
            Some(predicate) if predicate.to_i64() == 0 => on_false,
            None if on_true.value != on_false.value => {
                self.builder.add_op(Op::Conditional, &[self, on_true, on_false], on_true.ty())
            }
            _ => on_true,
        })
    }
}
