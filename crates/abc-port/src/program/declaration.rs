//! The declared type and shape of a Fortran variable.
//!
//! Capture files store these types with postcard: do not reorder their fields or variants.

use serde::{Deserialize, Serialize};

use super::bound_expr::{AddressBase, BoundExpr, BoundInput, Operator};

/// The type of a scalar or an array element. Intrinsic types hold their KIND.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ElementType {
    Integer(u64),
    Real(u64),
    Complex(u64),
    Logical(u64),
    Character(u64),
    /// An index into the program's derived types.
    Derived(usize),
    Procedure,
    /// `type(c_ptr)`. Its target has no known type or size.
    CPointer,
    /// The bytes of a `class(*)` variable, or of storage without debug information.
    Untyped,
}

/// How a variable's address leads to its data. All but `Direct` go through a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Indirection {
    Direct,
    AssumedShape,
    Allocatable,
    Pointer,
    /// An allocatable, pointer or polymorphic scalar. The debug information does not say which.
    ScalarDescriptor,
}

/// A bound is `None` if it is assumed or deferred, or if abc cannot trace its computation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dimension {
    pub lower: Option<BoundExpr>,
    pub extent: Option<BoundExpr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Declaration {
    pub element_type: ElementType,
    /// The length of a CHARACTER variable.
    pub length: Option<BoundExpr>,
    /// Empty for a scalar.
    pub shape: Vec<Dimension>,
    pub indirection: Indirection,
}

#[derive(Default)]
pub struct DerivedType {
    pub name: String,
    pub size: u64,
    pub components: Vec<Component>,
}

pub struct Component {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    pub declaration: Declaration,
}

impl ElementType {
    /// The storage size in bytes. For CHARACTER, that of one character.
    pub fn size(self, derived_types: &[DerivedType]) -> u64 {
        match self {
            Self::Integer(kind) | Self::Logical(kind) | Self::Character(kind) => kind,
            Self::Real(kind) => kind.next_power_of_two(),
            Self::Complex(kind) => 2 * kind.next_power_of_two(),
            Self::Derived(index) => derived_types[index].size,
            Self::Procedure | Self::CPointer => 8,
            Self::Untyped => 1,
        }
    }

    /// Whether a value contains addresses, which differ between processes.
    pub fn contains_pointers(self, derived_types: &[DerivedType]) -> bool {
        match self {
            Self::Derived(index) => derived_types[index].components.iter().any(|component| {
                !component.declaration.is_direct()
                    || component.declaration.element_type.contains_pointers(derived_types)
            }),
            _ => matches!(self, Self::Procedure | Self::CPointer),
        }
    }
}

impl Declaration {
    pub fn scalar(element_type: ElementType) -> Self {
        Self { element_type, length: None, shape: Vec::new(), indirection: Indirection::Direct }
    }

    /// An array of `size` untyped bytes, with a lower bound of 0.
    pub fn untyped_bytes(size: u64) -> Self {
        let [lower, extent] = [0, size as i64].map(|bound| Some(BoundExpr::Constant(bound)));
        Self { shape: vec![Dimension { lower, extent }], ..Self::scalar(ElementType::Untyped) }
    }

    /// Whether the data is at the variable's address, without a descriptor.
    pub fn is_direct(&self) -> bool {
        self.indirection == Indirection::Direct
    }

    pub fn is_array(&self) -> bool {
        !self.shape.is_empty()
    }

    pub fn is_character(&self) -> bool {
        matches!(self.element_type, ElementType::Character(_))
    }

    /// Whether its descriptor has an addendum, which identifies the dynamic type.
    pub fn has_addendum(&self) -> bool {
        matches!(self.element_type, ElementType::Derived(_) | ElementType::Untyped)
    }

    /// Whether a bound or the length is computed from the given parameter.
    pub fn depends_on(&self, parameter_index: usize) -> bool {
        let bounds = self.shape.iter().flat_map(|dimension| [&dimension.lower, &dimension.extent]);
        let mut inputs = bounds.chain([&self.length]).flatten().flat_map(BoundExpr::list_inputs);
        inputs.any(|input| match input {
            BoundInput::Parameter { index, .. } => *index == parameter_index,
            BoundInput::Load { base, .. } => *base == AddressBase::Parameter(parameter_index),
        })
    }

    /// Returns the size of the data in bytes, or `None` if an extent or the length is unknown.
    pub fn compute_size(&self, derived_types: &[DerivedType]) -> Option<BoundExpr> {
        let element_size = BoundExpr::Constant(self.element_type.size(derived_types) as i64);
        let extents = self.shape.iter().map(|dimension| &dimension.extent);
        let mut factors = extents.chain(self.is_character().then_some(&self.length));
        factors.try_fold(element_size, |size, factor| {
            let factor = BoundExpr::binary(Operator::Max, factor.clone()?, BoundExpr::Constant(0));
            Some(BoundExpr::binary(Operator::Multiply, size, factor))
        })
    }

    pub fn compute_constant_size(&self, derived_types: &[DerivedType]) -> Option<u64> {
        Some(self.compute_size(derived_types)?.as_constant()? as u64)
    }

    /// Formats the type and attributes, such as `real(8), allocatable`.
    pub fn format_type(
        &self,
        derived_types: &[DerivedType],
        format_input: &dyn Fn(&BoundInput) -> String,
    ) -> String {
        let length = match &self.length {
            Some(length) => length.format("", format_input),
            None => if self.is_direct() { "*" } else { ":" }.to_owned(),
        };
        let type_name = match self.element_type {
            ElementType::Integer(kind) => format!("integer({kind})"),
            ElementType::Real(kind) => format!("real({kind})"),
            ElementType::Complex(kind) => format!("complex({kind})"),
            ElementType::Logical(kind) => format!("logical({kind})"),
            ElementType::Character(1) => format!("character({length})"),
            ElementType::Character(kind) => format!("character({length}, {kind})"),
            ElementType::Derived(index) => format!("type({})", derived_types[index].name),
            ElementType::Procedure => "procedure".to_owned(),
            ElementType::CPointer => "type(c_ptr)".to_owned(),
            ElementType::Untyped => "type(*)".to_owned(),
        };
        let attribute = match self.indirection {
            Indirection::Direct | Indirection::AssumedShape => "",
            Indirection::Allocatable => ", allocatable",
            Indirection::Pointer => ", pointer",
            Indirection::ScalarDescriptor => ", by descriptor",
        };
        type_name + attribute
    }

    /// Formats the array specification, such as `(0:n, *)`. It is empty for a scalar.
    pub fn format_bounds(&self, format_input: &dyn Fn(&BoundInput) -> String) -> String {
        const ONE: BoundExpr = BoundExpr::Constant(1);
        let format_dimension = |Dimension { lower, extent }: &Dimension| {
            let explicit_lower = lower.as_ref().filter(|lower| **lower != ONE);
            let explicit_lower = explicit_lower.map(|lower| lower.format("", format_input));
            if !self.is_direct() {
                return explicit_lower.unwrap_or_default() + ":";
            }
            let upper = lower.clone().zip(extent.clone()).map(|(lower, extent)| {
                let last_offset = BoundExpr::binary(Operator::Subtract, extent, ONE);
                BoundExpr::binary(Operator::Add, last_offset, lower).format("", format_input)
            });
            explicit_lower.map_or(String::new(), |lower| lower + ":")
                + upper.as_deref().unwrap_or("*")
        };
        let dimensions: Vec<_> = self.shape.iter().map(format_dimension).collect();
        if dimensions.is_empty() { String::new() } else { format!("({})", dimensions.join(", ")) }
    }
}
