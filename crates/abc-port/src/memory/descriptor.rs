//! Decodes flang's descriptors: `CFI_cdesc_t` in its `ISO_Fortran_binding.h`.

use super::address_space::{Memory, decode_integer};
use super::view::{ArrayView, Axis, Content};
use crate::program::{Declaration, DerivedType, ElementType, Indirection};

const CFI_VERSION: i128 = 20240719;
const CFI_MAX_RANK: u8 = 15;
const CFI_ATTRIBUTE_POINTER: u8 = 1;
const CFI_TYPE_STRUCT: i8 = 42;
const HEADER_BYTES: u64 = 24;
const AXIS_BYTES: u64 = 24;
/// The address of the dynamic type's description, and one length parameter.
const ADDENDUM_BYTES: u64 = 16;
/// A descriptor whose data exceeds either of these limits is taken to be uninitialised.
const MAX_SPAN_BYTES: u128 = 1 << 46;
const MAX_ADDRESS: u64 = 1 << 56;

pub struct Descriptor {
    base_address: u64,
    element_size: u64,
    type_code: i8,
    attribute: u8,
    axes: Vec<Axis>,
    /// The address of the pointer to its dynamic type's description.
    pub addendum_address: Option<u64>,
}

pub enum DescriptorTarget {
    /// Unallocated or disassociated.
    Null,
    /// An uninitialised or dangling pointer.
    Undefined,
    Values(ArrayView),
}

impl Descriptor {
    pub fn compute_size(rank: usize, has_addendum: bool) -> u64 {
        HEADER_BYTES + AXIS_BYTES * rank as u64 + if has_addendum { ADDENDUM_BYTES } else { 0 }
    }

    /// Returns `None` if there is no initialised descriptor at `address`.
    pub fn read(memory: &dyn Memory, address: u64) -> Option<Descriptor> {
        let header = memory.read_bytes(address, HEADER_BYTES).ok()?;
        let [rank, type_code, attribute, flags] = header[20..].try_into().ok()?;
        if decode_integer(&header[16..20]) != CFI_VERSION || rank > CFI_MAX_RANK {
            return None;
        }
        let bounds =
            memory.read_bytes(address + HEADER_BYTES, AXIS_BYTES * u64::from(rank)).ok()?;
        let axes = bounds.chunks(AXIS_BYTES as usize).map(|axis| {
            let [lower, extent, stride] =
                [0, 8, 16].map(|offset| decode_integer(&axis[offset..offset + 8]) as i64);
            Axis { lower, extent: extent.max(0) as u64, stride }
        });
        let has_addendum = flags & 1 == 1;
        Some(Descriptor {
            base_address: decode_integer(&header[..8]) as u64,
            element_size: decode_integer(&header[8..16]) as u64,
            type_code: type_code as i8,
            attribute,
            axes: axes.collect(),
            addendum_address: has_addendum
                .then(|| address + Self::compute_size(rank.into(), false)),
        })
    }

    /// The size of the descriptor itself.
    pub fn byte_size(&self) -> u64 {
        Descriptor::compute_size(self.axes.len(), self.addendum_address.is_some())
    }

    pub fn is_pointer(&self) -> bool {
        self.attribute == CFI_ATTRIBUTE_POINTER
    }

    /// Returns the number of elements, or `None` if the address or the shape is implausible.
    fn count_elements(&self) -> Option<u64> {
        let span = self
            .axes
            .iter()
            .map(|axis| u128::from(axis.extent) * u128::from(axis.stride.unsigned_abs()))
            .fold(u128::from(self.element_size), u128::saturating_add);
        let count = self.axes.iter().try_fold(1u64, |count, axis| count.checked_mul(axis.extent));
        count.filter(|_| span < MAX_SPAN_BYTES && self.base_address < MAX_ADDRESS)
    }

    /// An assumed-shape array takes its lower bounds from its declaration, not from the descriptor.
    fn apply_declared_bounds(&self, declaration: &Declaration) -> Vec<Axis> {
        let mut axes = self.axes.clone();
        if declaration.indirection == Indirection::AssumedShape {
            for (index, axis) in axes.iter_mut().enumerate() {
                let lower =
                    declaration.shape.get(index).and_then(|dimension| dimension.lower.as_ref());
                axis.lower = lower.and_then(|lower| lower.as_constant()).unwrap_or(1);
            }
        }
        axes
    }

    /// Returns the dynamic type of the elements, or the declared type if that is unknown.
    fn resolve_element_type(
        &self,
        memory: &dyn Memory,
        declaration: &Declaration,
        derived_types: &[DerivedType],
    ) -> ElementType {
        use ElementType::*;
        // The debug information describes the elements of a `class(*)` array as default integers.
        let declared_type = match declaration.element_type {
            Integer(4) => Untyped,
            element_type => element_type,
        };
        // The numbers are the `CFI_type_*` codes.
        match (declared_type, self.type_code) {
            (Derived(_) | Untyped, CFI_TYPE_STRUCT) => {
                self.find_dynamic_type(memory, derived_types).map_or(declared_type, Derived)
            }
            (Untyped, 1..=11 | 17..=24 | 45..=49) => Integer(self.element_size),
            (Untyped, 12..=16 | 39) => Logical(self.element_size),
            (Untyped, 29) => Real(10),
            (Untyped, 36) => Complex(10),
            (Untyped, 25..=31) => Real(self.element_size),
            (Untyped, 32..=38) => Complex(self.element_size / 2),
            (Untyped, 40) => Character(1),
            _ => declared_type,
        }
    }

    /// The addendum points to a type description, whose symbol ends in `XdtX` and the type's name.
    fn find_dynamic_type(
        &self,
        memory: &dyn Memory,
        derived_types: &[DerivedType],
    ) -> Option<usize> {
        let description_address = memory.read_u64(self.addendum_address?).ok()?;
        let (symbol, _) = memory.symbols().find_by_address(description_address)?;
        let (_, name) = symbol.rsplit_once("XdtX")?;
        derived_types
            .iter()
            .position(|candidate| candidate.name == name && candidate.size == self.element_size)
    }
}

/// Returns the target of element `index` of `descriptors`.
pub fn dereference_descriptor(
    memory: &dyn Memory,
    descriptors: &ArrayView,
    index: u64,
    derived_types: &[DerivedType],
) -> DescriptorTarget {
    let address = descriptors.element_address(index);
    let (Content::Descriptors(declaration), Some(descriptor)) =
        (&descriptors.content, Descriptor::read(memory, address))
    else {
        return match memory.read_u64(address) {
            Ok(0) => DescriptorTarget::Null,
            _ => DescriptorTarget::Undefined,
        };
    };
    if descriptor.base_address == 0 {
        return DescriptorTarget::Null;
    }
    let Some(element_count) = descriptor.count_elements() else {
        return DescriptorTarget::Undefined;
    };
    let view = ArrayView {
        key: descriptors.key.clone(),
        path: vec![(descriptors.format_element_name(index), descriptor.axes.len())],
        content: Content::Values(descriptor.resolve_element_type(
            memory,
            declaration,
            derived_types,
        )),
        address: descriptor.base_address,
        element_size: descriptor.element_size,
        axes: descriptor.apply_declared_bounds(declaration),
        element_count,
    };
    let range = view.address_range();
    let is_mapped = |address| memory.read_bytes(address, 1).is_ok();
    if range.is_empty() || is_mapped(range.start) && is_mapped(range.end - 1) {
        DescriptorTarget::Values(view)
    } else {
        DescriptorTarget::Undefined
    }
}

/// Returns the components of a view of a derived type, or the targets of a view of descriptors.
pub fn list_child_views(
    memory: &dyn Memory,
    view: &ArrayView,
    derived_types: &[DerivedType],
) -> Vec<ArrayView> {
    let targets = (0..view.element_count).filter_map(|index| {
        match dereference_descriptor(memory, view, index, derived_types) {
            DescriptorTarget::Values(target) => Some(target),
            _ => None,
        }
    });
    view.split_components(derived_types).unwrap_or_else(|| targets.collect())
}
