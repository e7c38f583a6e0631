//! The methods of types.

use std::ptr::null_mut;

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;

use super::{Type, Value};
use crate::ffi::llvm;

impl Type {
    fn kind(self) -> LLVMTypeKind {
        llvm!(LLVMGetTypeKind(self.0))
    }

    pub fn is_vector(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMVectorTypeKind
    }

    /// `None` for a scalar.
    pub fn lane_count(self) -> Option<u32> {
        self.is_vector().then(|| llvm!(LLVMGetVectorSize(self.0)))
    }

    pub fn vector_of(self, lane_count: u32) -> Type {
        Type(llvm!(LLVMVectorType(self.0, lane_count)))
    }

    pub fn array_of(self, element_count: u64) -> Type {
        Type(llvm!(LLVMArrayType2(self.0, element_count)))
    }

    /// The type with this type's lane count, or none, and the element type `element`.
    pub fn with_element(self, element: Type) -> Type {
        self.lane_count().map_or(element, |lane_count| element.vector_of(lane_count))
    }

    pub fn poison(self) -> Value {
        Value(llvm!(LLVMGetPoison(self.0)))
    }

    /// An integer constant of this type, from the low bits of `value`. For a vector type, a splat.
    pub fn constant(self, value: u64) -> Value {
        if let Some(lane_count) = self.lane_count() {
            let mut lanes = vec![self.element().constant(value).0; lane_count as usize];
            return Value(llvm!(LLVMConstVector(lanes.as_mut_ptr(), lane_count)));
        }
        let mask = u64::MAX >> (64 - self.element_bits().min(64));
        Value(llvm!(if value == 0 {
            LLVMConstNull(self.0)
        } else {
            LLVMConstInt(self.0, value & mask, 0)
        }))
    }

    /// Like [`Type::constant`], but sign-extended to a type of over 64 bits.
    pub fn signed_constant(self, value: i64) -> Value {
        match self.element_bits() {
            ..=64 => self.constant(value as u64),
            _ => Value(llvm!(LLVMConstInt(self.0, value as u64, 1))),
        }
    }

    pub fn is_boolean(self) -> bool {
        self.is_integer() && self.element_bits() == 1
    }

    /// Whether it is, or is a vector of, any floating-point type.
    pub fn is_float(self) -> bool {
        use LLVMTypeKind::*;
        self.is_sse_float()
            || matches!(
                self.element().kind(),
                LLVMBFloatTypeKind | LLVMX86_FP80TypeKind | LLVMFP128TypeKind
            )
    }

    /// Like [`Type::element_bits`], but exact for `x86_fp80` and `fp128`.
    pub fn exact_element_bits(self) -> u32 {
        match self.element().kind() {
            LLVMTypeKind::LLVMX86_FP80TypeKind => 80,
            LLVMTypeKind::LLVMFP128TypeKind => 128,
            _ => self.element_bits(),
        }
    }

    pub fn element(self) -> Type {
        if self.is_vector() { Type(llvm!(LLVMGetElementType(self.0))) } else { self }
    }

    pub fn is_void(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMVoidTypeKind
    }

    pub fn is_pointer(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMPointerTypeKind
    }

    pub fn is_integer(self) -> bool {
        self.element().kind() == LLVMTypeKind::LLVMIntegerTypeKind
    }

    /// Whether it is `half`, `float` or `double`, or a vector of one of them.
    pub fn is_sse_float(self) -> bool {
        use LLVMTypeKind::*;
        matches!(self.element().kind(), LLVMFloatTypeKind | LLVMDoubleTypeKind | LLVMHalfTypeKind)
    }

    /// The width of the type, or of a vector's elements. It is exact for integers and for floats of
    /// up to 32 bits, and 64 for every other type.
    pub fn element_bits(self) -> u32 {
        use LLVMTypeKind::*;
        match self.element().kind() {
            LLVMIntegerTypeKind => llvm!(LLVMGetIntTypeWidth(self.element().0)),
            LLVMHalfTypeKind | LLVMBFloatTypeKind => 16,
            LLVMFloatTypeKind => 32,
            _ => 64,
        }
    }

    /// Whether it is or contains a vector that AVX and SSE code pass in different registers.
    pub fn contains_wide_vector(self) -> bool {
        if self.is_vector() {
            // AVX-512 passes vectors of booleans as masks.
            return self.element_bits() == 1
                || llvm!(LLVMGetVectorSize(self.0)) * self.element_bits() > 128;
        }
        let mut subtypes = vec![null_mut(); llvm!(LLVMGetNumContainedTypes(self.0)) as usize];
        llvm!(LLVMGetSubtypes(self.0, subtypes.as_mut_ptr()));
        subtypes.into_iter().any(|subtype| Type(subtype).contains_wide_vector())
    }
}
