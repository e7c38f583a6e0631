//! A typed, strided view of an array or scalar in a program's memory.
//!
//! Capture files store these types with postcard: do not reorder their fields or variants.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::program::{BoundExpr, Component, Declaration, DerivedType, ElementType};

/// An element name that goes through a long linked list is shortened to about this many bytes.
const MAX_NAME_LENGTH: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub lower: i64,
    pub extent: u64,
    /// In bytes.
    pub stride: i64,
}

/// What the elements of a view are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Values(ElementType),
    /// Descriptors of variables with this declaration.
    Descriptors(Declaration),
}

/// Elements are identified by their linear index, in column-major order from 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArrayView {
    /// The variable or component without subscripts, such as `cells%flux`.
    pub key: String,
    /// The name and rank of each part of the designator, from the variable to the component.
    pub path: Vec<(String, usize)>,
    pub content: Content,
    /// The address of the first element.
    pub address: u64,
    pub element_size: u64,
    /// For a component of an array, the component's axes come before those of the array.
    pub axes: Vec<Axis>,
    /// For an array argument, this can exceed the declared size, and end within a column.
    pub element_count: u64,
}

impl ArrayView {
    /// A column-major view. `bounds` holds the lower bound and extent of each axis.
    pub fn contiguous(
        name: &str,
        content: Content,
        address: u64,
        element_size: u64,
        bounds: &[(i64, u64)],
    ) -> ArrayView {
        let (mut axes, mut element_count) = (Vec::new(), 1u64);
        for &(lower, extent) in bounds {
            let stride = element_count.saturating_mul(element_size) as i64;
            axes.push(Axis { lower, extent, stride });
            element_count = element_count.saturating_mul(extent);
        }
        let (key, path) = (name.to_owned(), vec![(name.to_owned(), bounds.len())]);
        ArrayView { key, path, content, address, element_size, axes, element_count }
    }

    pub fn scalar(name: &str, content: Content, address: u64, size: u64) -> ArrayView {
        ArrayView::contiguous(name, content, address, size, &[])
    }

    /// A view of a global or a component, which occupies `size` bytes and has constant bounds.
    pub fn from_declaration(
        name: &str,
        declaration: &Declaration,
        address: u64,
        size: u64,
    ) -> Self {
        if !declaration.is_direct() {
            return Self::scalar(name, Content::Descriptors(declaration.clone()), address, size);
        }
        let evaluate = |bound: &Option<BoundExpr>| bound.as_ref().and_then(BoundExpr::as_constant);
        let bounds = declaration.shape.iter().map(|dimension| {
            (
                evaluate(&dimension.lower).unwrap_or(1),
                evaluate(&dimension.extent).unwrap_or(0).max(0) as u64,
            )
        });
        let bounds: Vec<_> = bounds.collect();
        let element_count: u64 = bounds.iter().map(|(_, extent)| extent).product();
        let content = Content::Values(declaration.element_type);
        Self::contiguous(name, content, address, size / element_count.max(1), &bounds)
    }

    /// Returns one view per component, or `None` if the elements are not of a derived type.
    pub fn split_components(&self, derived_types: &[DerivedType]) -> Option<Vec<ArrayView>> {
        let Content::Values(ElementType::Derived(type_index)) = self.content else { return None };
        let DerivedType { size, components, .. } = &derived_types[type_index];
        // The dynamic type of a polymorphic variable may have no debug information. The components
        // that it adds are treated as one byte array.
        let extension_size = self.element_size.saturating_sub(*size);
        let extension = (extension_size > 0).then(|| Component {
            name: "extension".to_owned(),
            offset: *size,
            size: extension_size,
            declaration: Declaration::untyped_bytes(extension_size),
        });
        let components = components.iter().chain(&extension);
        Some(components.map(|component| self.select_component(component, derived_types)).collect())
    }

    fn select_component(&self, component: &Component, derived_types: &[DerivedType]) -> ArrayView {
        let Component { name, offset, declaration, .. } = component;
        // The debug information omits the tail padding of a nested derived type from its size.
        let padded_size =
            declaration.compute_constant_size(derived_types).filter(|_| declaration.is_direct());
        let size = padded_size.unwrap_or(component.size);
        let mut view = ArrayView::from_declaration(name, declaration, self.address + offset, size);

        // All nodes of a linked list share one key: `head%next%next` becomes `head%next`.
        let repetition_start = format!("{}%", self.key).find(&format!("%{name}%"));
        let prefix_length = repetition_start.filter(|_| !declaration.is_direct());
        view.key = format!("{}%{name}", &self.key[..prefix_length.unwrap_or(self.key.len())]);
        view.path.splice(..0, self.path.iter().cloned());
        view.axes.extend(&self.axes);
        view.element_count *= self.element_count;
        view
    }

    pub fn contains_pointers(&self, derived_types: &[DerivedType]) -> bool {
        match self.content {
            Content::Values(element_type) => element_type.contains_pointers(derived_types),
            Content::Descriptors(_) => true,
        }
    }

    /// Converts a linear index to a zero-based index per axis. The last can exceed its extent.
    pub fn unravel_index(&self, mut index: u64) -> impl Iterator<Item = u64> {
        self.axes.iter().enumerate().map(move |(axis_index, axis)| {
            let dividend = index;
            index /= axis.extent.max(1);
            let is_last_axis = axis_index + 1 == self.axes.len();
            if is_last_axis { dividend } else { dividend - index * axis.extent }
        })
    }

    /// Returns the byte offset of an element along each axis.
    fn compute_axis_offsets(&self, index: u64) -> impl Iterator<Item = i64> {
        let positions = self.unravel_index(index).zip(&self.axes);
        positions.map(|(position, axis)| position as i64 * axis.stride)
    }

    pub fn element_address(&self, index: u64) -> u64 {
        self.address.wrapping_add_signed(self.compute_axis_offsets(index).sum())
    }

    /// Formats a designator such as `cells(2)%flux(0,3)`.
    pub fn format_element_name(&self, index: u64) -> String {
        let mut subscripts: Vec<_> = self
            .unravel_index(index)
            .zip(&self.axes)
            .map(|(position, axis)| axis.lower.wrapping_add_unsigned(position).to_string())
            .collect();
        let parts = self.path.iter().map(|(name, rank)| match rank {
            0 => name.clone(),
            _ => format!("{name}({})", subscripts.split_off(subscripts.len() - rank).join(",")),
        });
        let mut name = parts.collect::<Vec<_>>().join("%");
        if name.len() > MAX_NAME_LENGTH && name.is_ascii() {
            name.replace_range(MAX_NAME_LENGTH / 4..name.len() - MAX_NAME_LENGTH / 2, "...");
        }
        name
    }

    /// The number of elements in each run that is contiguous in memory. It is at least 1.
    pub fn contiguous_run_length(&self) -> u64 {
        let mut run_length = 1u64;
        for axis in &self.axes {
            // The extents of an unused dummy argument can be arbitrarily large.
            if axis.stride != run_length.saturating_mul(self.element_size) as i64 {
                return run_length.max(1);
            }
            run_length = run_length.saturating_mul(axis.extent);
        }
        self.element_count.max(1)
    }

    pub fn is_contiguous(&self) -> bool {
        self.contiguous_run_length() >= self.element_count
    }

    /// The smallest range of addresses that contains all elements.
    pub fn address_range(&self) -> Range<u64> {
        if self.element_count == 0 || self.is_contiguous() {
            return self.address..self.address + self.element_count * self.element_size;
        }
        let (mut start, mut end) = (self.address, self.address + self.element_size);
        for offset in self.compute_axis_offsets(self.element_count - 1) {
            start = start.wrapping_add_signed(offset.min(0));
            end = end.wrapping_add_signed(offset.max(0));
        }
        start..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTEGERS: Content = Content::Values(ElementType::Integer(4));

    #[test]
    fn elements_are_in_column_major_order() {
        let view = ArrayView::contiguous("a", INTEGERS, 1000, 4, &[(0, 3), (-1, 2)]);
        assert_eq!((view.format_element_name(4), view.element_address(4)), ("a(1,0)".into(), 1016));
        assert_eq!(view.address_range(), 1000..1024);
    }

    #[test]
    fn negative_stride_extends_the_range_downwards() {
        let mut view = ArrayView::contiguous("a", INTEGERS, 1000, 4, &[(1, 3), (1, 2)]);
        view.axes[1].stride = -40;
        assert_eq!((view.contiguous_run_length(), view.address_range()), (3, 960..1012));
    }

    #[test]
    fn huge_extents_do_not_overflow() {
        let mut view = ArrayView::contiguous("a", INTEGERS, 1000, 4, &[(1, 1 << 31); 3]);
        view.element_count = 5;
        assert_eq!(view.address_range(), 1000..1020);
    }
}
