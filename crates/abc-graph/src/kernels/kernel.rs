//! A kernel: one loop nest that evaluates a scalar expression with at most one reduction.

use std::sync::Arc;

use super::buffers::{BufferId, BufferTable, Storage};
use crate::ir::{ScalarOp, StridedAccess};
use crate::{DType, Scalar, TensorType};

#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub buffer: BufferId,
    pub access: StridedAccess,
    /// For a packed constant: the distance in elements from one panel to the next.
    pub panel_stride: Option<i64>,
}

impl Operand {
    pub fn new(buffer: BufferId, access: StridedAccess) -> Operand {
        Operand { buffer, access, panel_stride: None }
    }
}

/// A data-dependent offset of an access: the term that computes an index, and that index's stride.
pub type DynamicOffset = Option<(usize, i64)>;

/// The `usize` values are indices into `Kernel::terms`.
#[derive(Clone, Debug, PartialEq)]
pub enum ScalarExpr {
    Literal(Scalar),
    Load(Operand, DynamicOffset),
    Apply(ScalarOp, Vec<usize>),
    Reduce(ScalarOp, usize),
}

/// A node of a kernel's expression DAG.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub expr: ScalarExpr,
    pub dtype: DType,
    /// Whether the term is evaluated inside the reduction loops.
    pub is_in_reduction: bool,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: Arc<str>,
    /// The extents of the `parallel_rank` parallel loops, followed by those of the reduction loops.
    pub extents: Vec<usize>,
    pub parallel_rank: usize,
    pub terms: Vec<Term>,
    /// The term whose value is stored to `result`.
    pub root: usize,
    pub result: Operand,
    pub result_dynamic_offset: DynamicOffset,
    /// Whether the next kernel overwrites part of this kernel's result, and so needs a barrier first.
    pub is_overwritten: bool,
}

/// A program is a flat list of instructions that nest as `If … Else … End` and `While … Do … End`.
/// The buffer of an `If` or a `Do` holds its bool condition.
#[derive(Clone)]
pub enum Instruction {
    Call(Box<Kernel>),
    If(BufferId),
    Else,
    While,
    Do(BufferId),
    End,
}

impl Kernel {
    /// A kernel with only parallel loops and no terms yet. The first term added is its root.
    pub fn new(name: Arc<str>, extents: &[usize], result: Operand) -> Kernel {
        Kernel {
            name,
            extents: extents.to_vec(),
            parallel_rank: extents.len(),
            terms: Vec::new(),
            root: 0,
            result,
            result_dynamic_offset: None,
            is_overwritten: false,
        }
    }

    pub fn count_iterations(&self) -> usize {
        self.extents.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent))
    }

    /// The index of the `Reduce` term.
    pub fn find_reduction(&self) -> Option<usize> {
        self.terms.iter().position(|term| matches!(term.expr, ScalarExpr::Reduce(..)))
    }

    pub fn loads(&self) -> impl Iterator<Item = (&Term, &Operand)> {
        self.terms.iter().filter_map(|term| match &term.expr {
            ScalarExpr::Load(operand, _) => Some((term, operand)),
            _ => None,
        })
    }

    pub fn reduction_loads(&self) -> impl Iterator<Item = &Operand> {
        self.loads().filter(|(term, _)| term.is_in_reduction).map(|(_, operand)| operand)
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let loads = self.terms.iter_mut().filter_map(|term| match &mut term.expr {
            ScalarExpr::Load(operand, _) => Some(operand),
            _ => None,
        });
        loads.chain([&mut self.result])
    }

    /// The distinct buffers that the kernel accesses, with the result buffer first.
    pub fn list_buffers(&self) -> Vec<BufferId> {
        let mut buffers = vec![self.result.buffer];
        for (_, operand) in self.loads() {
            if !buffers.contains(&operand.buffer) {
                buffers.push(operand.buffer);
            }
        }
        buffers
    }

    /// A key that is equal for kernels that differ only in their name and their buffers.
    pub fn compute_structural_key(&self, buffers: &BufferTable) -> String {
        let mut anonymous = Kernel { name: "".into(), ..self.clone() };
        anonymous.operands_mut().for_each(|operand| {
            operand.buffer.0 = buffers.get_constant(operand.buffer).is_some().into()
        });
        format!("{anonymous:?}")
    }

    pub fn canonicalize(&mut self) {
        self.remove_dead_terms();
        self.coalesce_loops();
    }

    /// Also removes identity conversions, and sorts the terms topologically.
    fn remove_dead_terms(&mut self) {
        let old_terms = std::mem::take(&mut self.terms);
        let mut new_indices = vec![None; old_terms.len()];
        self.root = self.copy_live_term(self.root, &old_terms, &mut new_indices);
        self.result_dynamic_offset = self.result_dynamic_offset.map(|(term, stride)| {
            (self.copy_live_term(term, &old_terms, &mut new_indices), stride)
        });
    }

    /// Merges adjacent loops across which every access is contiguous, and drops loops of extent 1.
    fn coalesce_loops(&mut self) {
        for dim in (0..self.extents.len()).rev() {
            let (extent, next_dim) = (self.extents[dim], dim + 1);
            let next_extent =
                self.extents.get(next_dim).copied().filter(|_| next_dim != self.parallel_rank);
            let is_contiguous = |length: &usize| {
                self.operands_mut().all(|operand| {
                    operand.access.strides[dim] == operand.access.strides[next_dim] * *length as i64
                })
            };
            match next_extent.filter(is_contiguous) {
                Some(length) => self.extents[next_dim] = length * extent,
                // The last parallel loop and the last reduction loop are kept, even with extent 1.
                None if extent > 1
                    || (next_extent.is_none() && (dim == 0 || dim == self.parallel_rank)) =>
                {
                    continue;
                }
                None => {}
            }
            self.extents.remove(dim);
            self.operands_mut().for_each(|operand| _ = operand.access.strides.remove(dim));
            self.parallel_rank -= usize::from(dim < self.parallel_rank);
        }
        if self.parallel_rank == 0 {
            self.extents.insert(0, 1);
            self.operands_mut().for_each(|operand| operand.access.strides.insert(0, 0));
            self.parallel_rank = 1;
        }
    }

    fn copy_live_term(
        &mut self,
        index: usize,
        old_terms: &[Term],
        new_indices: &mut [Option<usize>],
    ) -> usize {
        if let Some(new_index) = new_indices[index] {
            return new_index;
        }
        let mut term = old_terms[index].clone();
        match &mut term.expr {
            ScalarExpr::Apply(_, operands) => operands.iter_mut().for_each(|operand| {
                *operand = self.copy_live_term(*operand, old_terms, new_indices)
            }),
            ScalarExpr::Reduce(_, operand) | ScalarExpr::Load(_, Some((operand, _))) => {
                *operand = self.copy_live_term(*operand, old_terms, new_indices)
            }
            _ => {}
        }
        let new_index = match &term.expr {
            ScalarExpr::Apply(ScalarOp::Convert, operands)
                if self.terms[operands[0]].dtype == term.dtype =>
            {
                operands[0]
            }
            _ => {
                self.terms.push(term);
                self.terms.len() - 1
            }
        };
        *new_indices[index].insert(new_index)
    }

    /// Splits the kernel into its reduction and its epilogue. `None` if it lacks either.
    pub fn split_epilogue(&self, buffers: &mut BufferTable) -> Option<[Kernel; 2]> {
        let reduction = self.find_reduction().filter(|&reduction| reduction != self.root)?;
        let shape = &self.extents[..self.parallel_rank];
        let intermediate = buffers.add(
            TensorType { dtype: self.terms[reduction].dtype, shape: shape.to_vec() },
            Storage::Scratch,
        );
        let mut operand = Operand::new(intermediate, StridedAccess::contiguous(shape));
        operand.access.strides.resize(self.extents.len(), 0);
        let reduction_kernel = Kernel {
            root: reduction,
            result: operand.clone(),
            result_dynamic_offset: None,
            is_overwritten: false,
            ..self.clone()
        };
        let mut epilogue_kernel = Kernel { extents: shape.to_vec(), ..self.clone() };
        epilogue_kernel.terms[reduction].expr = ScalarExpr::Load(operand, None);
        epilogue_kernel
            .operands_mut()
            .for_each(|operand| operand.access.strides.truncate(self.parallel_rank));
        let mut kernels = [reduction_kernel, epilogue_kernel];
        kernels.iter_mut().for_each(Kernel::canonicalize);
        Some(kernels)
    }
}
