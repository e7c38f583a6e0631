//! Proves that the items access disjoint parts of an array.
//!
//! In every access, one subscript must be the same injective function of the item's index, as `i`
//! is in `a(j, i)`. If all subscripts are in bounds, two items then never access the same element.
//! An array section, or a callee that declares the array with another shape, can invalidate that
//! argument. The kernel then has to check disjointness at run time.

use std::collections::{BTreeMap, BTreeSet};

use super::sharing_mode::SharingMode;
use super::value_numbering::{ValueNumbering, Variance};
use crate::cuda::accesses::MemoryAccess;
use crate::cuda::partition::TransferRegion;
use crate::cuda::routine::KernelRoutine;
use crate::ir::{GepOffset, Instruction, get_operand_value};
use crate::program::ElementType;

/// Identifies a subscript across accesses.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SubscriptKey {
    /// The value number of the array's base address.
    base_number: usize,
    /// The value number of the subscript's term in the linearised index.
    term_number: usize,
    element_size: u64,
}

/// Facts about one access, relative to a subscript that is injective in the item's index.
#[derive(Clone, Copy)]
struct ItemSubscript {
    /// No section or sequence association lets the access leave the slice that the subscript selects.
    is_confined: bool,
    /// The access sees the array in the shape of the kernel routine's declaration.
    has_declared_shape: bool,
    /// All its other subscripts are uniform.
    is_single_element: bool,
}

/// A distance in memory: `bytes` multiplied by uniform values.
struct Stride {
    bytes: u64,
    /// The value numbers of the factors.
    symbolic_factors: BTreeSet<usize>,
}

struct SubscriptAnalysis<'v, 'm, 'a> {
    kernel: &'v KernelRoutine<'v>,
    values: &'v ValueNumbering<'v, 'm, 'a>,
}

/// Returns `Disjoint` or `RuntimeChecked`, or `None` if the accesses share no injective subscript.
pub fn classify_disjoint<'m, 'a>(
    kernel: &KernelRoutine,
    values: &ValueNumbering<'_, 'm, 'a>,
    region: &TransferRegion,
    accesses: &[&MemoryAccess<'m, 'a>],
) -> Option<SharingMode> {
    let analysis = SubscriptAnalysis { kernel, values };
    let candidates: Vec<_> =
        accesses.iter().map(|access| analysis.find_item_subscripts(access)).collect();
    let find_in_all_accesses =
        |key| candidates.iter().map(|subscripts| subscripts.get(key).copied()).collect();
    let subscripts: Vec<ItemSubscript> = candidates[0].keys().find_map(find_in_all_accesses)?;

    let first_address = values.get_number(accesses[0].address);
    let is_single_address =
        accesses.iter().all(|access| values.get_number(access.address) == first_address)
            && subscripts.iter().all(|subscript| subscript.is_single_element);
    // EQUIVALENCE, which makes the region untyped, and pointer remapping can also change the shape.
    let is_single_shape = region.element_type != ElementType::Untyped
        && subscripts.iter().all(|subscript| subscript.has_declared_shape)
        && !kernel.has_array_pointers;
    if subscripts.iter().all(|subscript| subscript.is_confined)
        && (is_single_address || is_single_shape)
    {
        return Some(SharingMode::Disjoint);
    }
    let granularity = accesses.iter().map(|access| compute_granularity(access)).min()?;
    Some(SharingMode::RuntimeChecked { granularity })
}

/// Returns a power of two that divides the access's size: at most 8, or 4 for a memory intrinsic.
fn compute_granularity(access: &MemoryAccess) -> u64 {
    let max_granularity = if access.instruction.opcode == "call" { 4 } else { 8 };
    access.size.map_or(1, |size| 1 << (size | max_granularity).trailing_zeros())
}

impl Stride {
    /// Returns false if this stride is taken to be smaller than `other`: it has fewer bytes, or it
    /// lacks one of the symbolic factors of `other`.
    fn may_be_at_least(&self, other: &Stride) -> bool {
        self.bytes >= other.bytes && self.symbolic_factors.is_superset(&other.symbolic_factors)
    }
}

impl<'m, 'a> SubscriptAnalysis<'_, 'm, 'a> {
    /// Returns the injective subscripts of `access` whose stride exceeds all the offsets within it.
    fn find_item_subscripts(
        &self,
        access: &MemoryAccess<'m, 'a>,
    ) -> BTreeMap<SubscriptKey, ItemSubscript> {
        let find_gep = |value| self.values.find_definition(value, &["getelementptr"]);
        // From the innermost GEP, which yields the address, to the outermost.
        let geps: Vec<_> =
            std::iter::successors(find_gep(access.address), |gep| find_gep(gep.operand_value(1)))
                .collect();
        let access_size = access.size.unwrap_or(0) as i64;
        // The end of the access, relative to the element that the current index selects.
        let mut constant_end = access_size;
        let mut inner_strides = Vec::<Stride>::new();
        let mut subscripts = BTreeMap::new();
        for (depth, gep) in geps.iter().enumerate() {
            for offset in self.decompose_gep(gep).into_iter().rev() {
                let (index, element_size) = match offset {
                    GepOffset::Scaled { index, stride } => (get_operand_value(index), stride),
                    GepOffset::Constant(bytes) => {
                        constant_end += bytes;
                        continue;
                    }
                };
                let mut strides = Vec::new();
                for term in self.split_sum(index) {
                    let (subscript, factor) = self.split_product(term);
                    let stride = self.compute_stride(factor, element_size);
                    let exceeds_inner_strides =
                        !inner_strides.iter().any(|inner| inner.may_be_at_least(&stride));
                    let exceeds_constant_offset = constant_end >= access_size
                        && (!stride.symbolic_factors.is_empty()
                            || constant_end <= stride.bytes as i64);
                    let is_injective = self.values.get_variance(subscript) == Variance::Injective;
                    if is_injective && exceeds_inner_strides && exceeds_constant_offset {
                        let key = SubscriptKey {
                            base_number: self.values.get_number(gep.operand_value(1)),
                            term_number: self.values.get_number(term),
                            element_size,
                        };
                        subscripts.insert(
                            key,
                            self.analyze_subscript(access, &geps, depth, term, element_size),
                        );
                    }
                    strides.push(stride);
                }
                inner_strides.extend(strides);
            }
        }
        subscripts
    }

    /// `term` is part of an index of `geps[depth]`.
    fn analyze_subscript(
        &self,
        access: &MemoryAccess,
        geps: &[&Instruction<'a>],
        depth: usize,
        term: &str,
        element_size: u64,
    ) -> ItemSubscript {
        let (inner_geps, gep, outer_geps) = (&geps[..depth], geps[depth], &geps[depth + 1..]);
        let fits_in_element = access.instruction.opcode != "call"
            || access.size.is_some_and(|size| size <= element_size);
        ItemSubscript {
            is_confined: fits_in_element
                && outer_geps.iter().all(|outer| self.preserves_array_base(outer, gep))
                && inner_geps
                    .iter()
                    .all(|inner| have_same_location(inner, gep) || is_component_access(inner, gep)),
            has_declared_shape: !self.may_reshape(gep),
            is_single_element: geps.iter().all(|gep| self.is_uniform_except(gep, Some(term))),
        }
    }

    /// False if `outer` may move the start of the array that `inner` indexes, from one item to another.
    fn preserves_array_base(&self, outer: &Instruction<'a>, inner: &Instruction<'a>) -> bool {
        have_same_location(outer, inner)
            || is_component_access(inner, outer)
            || self.is_uniform_except(outer, None)
    }

    /// Whether all terms of the GEP's indices are uniform, apart from `excluded_term`.
    fn is_uniform_except(&self, gep: &Instruction<'a>, excluded_term: Option<&str>) -> bool {
        let is_uniform = |term: &str| {
            Some(term) == excluded_term || self.values.get_variance(term) == Variance::Uniform
        };
        self.decompose_gep(gep).iter().all(|offset| match offset {
            GepOffset::Scaled { index, .. } => {
                self.split_sum(get_operand_value(index)).into_iter().all(is_uniform)
            }
            GepOffset::Constant(_) => true,
        })
    }

    /// Whether `gep` comes from a callee with an explicit-shape or assumed-size argument. Sequence
    /// association lets such an argument have any shape.
    fn may_reshape(&self, gep: &Instruction<'a>) -> bool {
        let program = self.kernel.program;
        let symbol = self.values.memory.module.find_enclosing_subprogram(gep.location);
        let Some(routine_index) = program.find_routine_by_symbol(&symbol) else { return true };
        let mut declarations = program.routines[routine_index].parameter_declarations();
        routine_index != self.kernel.routine_index
            && declarations.any(|declaration| declaration.is_direct() && declaration.is_array())
    }

    fn decompose_gep(&self, gep: &Instruction<'a>) -> Vec<GepOffset<'a>> {
        self.values.memory.module.decompose_gep(gep).unwrap_or_default()
    }

    /// Splits a linearised index into one term per non-constant subscript.
    fn split_sum(&self, index: &'a str) -> Vec<&'a str> {
        match self.values.find_definition(index, &["add"]) {
            Some(sum) => {
                sum.input_values().into_iter().flat_map(|term| self.split_sum(term)).collect()
            }
            None => Vec::from_iter(index.starts_with('%').then_some(index)),
        }
    }

    /// Splits a term into its subscript and its uniform factor, if it has one.
    fn split_product(&self, term: &'a str) -> (&'a str, Option<&'a str>) {
        match self.values.find_definition(term, &["mul"]) {
            Some(product)
                if self.values.get_variance(product.operand_value(1)) == Variance::Uniform =>
            {
                (product.operand_value(0), Some(product.operand_value(1)))
            }
            _ => (term, None),
        }
    }

    fn compute_stride(&self, factor: Option<&'a str>, element_size: u64) -> Stride {
        let mut stride = Stride { bytes: element_size, symbolic_factors: BTreeSet::new() };
        let mut worklist = Vec::from_iter(factor);
        while let Some(factor) = worklist.pop() {
            if let Ok(constant) = factor.parse::<i64>() {
                stride.bytes = stride.bytes.saturating_mul(constant.unsigned_abs());
            } else if let Some(product) = self.values.find_definition(factor, &["mul"]) {
                worklist.extend(product.input_values());
            } else {
                stride.symbolic_factors.insert(self.values.get_number(factor));
            }
        }
        stride
    }
}

/// Whether two GEPs have the same source location, and so belong to one designator.
fn have_same_location(first: &Instruction, second: &Instruction) -> bool {
    first.location == second.location && !first.location.is_empty()
}

/// Whether `inner` selects a component of the derived-type element that `outer` selects.
fn is_component_access(inner: &Instruction, outer: &Instruction) -> bool {
    let (inner_type, outer_type) = (inner.operands[0], outer.operands[0]);
    outer_type.starts_with('%')
        && inner_type != "i8"
        && (inner_type != outer_type || inner.operand_value(2) == "0")
}
