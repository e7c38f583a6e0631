//! Decomposes `getelementptr`s, and reads the initializers of constant globals.

use llvm_sys::core::*;
use llvm_sys::target::*;
use llvm_sys::{LLVMLinkage, LLVMTypeKind};

use super::c_api::non_null;
use super::{Module, Opcode, Value};
use crate::ffi::llvm;

/// The smallest page size of x86-64. If one byte of a page is readable, all are.
pub const PAGE_SIZE: i64 = 4096;

/// `base + offset + index * scale + ...`, in bytes.
pub struct AddressTerms {
    pub base: Value,
    pub offset: i64,
    /// Each variable `i64` index, with its scale.
    pub indexes: Vec<(Value, i64)>,
}

impl Value {
    /// `None` unless it is a scalar `getelementptr` instruction whose variable indexes are `i64`.
    pub fn decompose_address(self) -> Option<AddressTerms> {
        if !self.is(Opcode::LLVMGetElementPtr) || !self.ty().is_pointer() {
            return None;
        }
        let layout = llvm!(LLVMGetModuleDataLayout(self.block().function().module().0));
        let mut terms = AddressTerms { base: self.operand(0), offset: 0, indexes: Vec::new() };
        let mut ty = llvm!(LLVMGetGEPSourceElementType(self.0));
        for (depth, index) in self.operands().skip(1).enumerate() {
            if depth > 0 && llvm!(LLVMGetTypeKind(ty)) == LLVMTypeKind::LLVMStructTypeKind {
                let field = index.as_integer()? as u32;
                let field_offset = llvm!(LLVMOffsetOfElement(layout, ty, field));
                terms.offset = terms.offset.wrapping_add(field_offset as i64);
                ty = llvm!(LLVMStructGetTypeAtIndex(ty, field));
                continue;
            }
            if depth > 0 {
                ty = llvm!(LLVMGetElementType(ty));
            }
            let scale = llvm!(LLVMABISizeOfType(layout, ty)) as i64;
            match index.as_integer() {
                Some(index) => terms.offset = terms.offset.wrapping_add(index.wrapping_mul(scale)),
                None if index.ty().element_bits() == 64 => terms.indexes.push((index, scale)),
                None => return None,
            }
        }
        Some(terms)
    }

    /// Whether it is an `or` whose operands have no common set bit, so that it is also an `add`.
    pub fn is_disjoint_or(self) -> bool {
        self.is(Opcode::LLVMOr) && llvm!(LLVMGetIsDisjoint(self.0)) != 0
    }

    /// The initializer of a constant global that the linker cannot replace with different data.
    pub fn get_constant_initializer(self) -> Option<Value> {
        use LLVMLinkage::*;
        let is_definitive = self.is_constant_global()
            && llvm!(LLVMIsExternallyInitialized(self.0)) == 0
            && matches!(
                llvm!(LLVMGetLinkage(self.0)),
                LLVMExternalLinkage
                    | LLVMInternalLinkage
                    | LLVMPrivateLinkage
                    | LLVMLinkOnceODRLinkage
                    | LLVMWeakODRLinkage
                    | LLVMAvailableExternallyLinkage
            );
        is_definitive.then(|| non_null(llvm!(LLVMGetInitializer(self.0))).map(Value))?
    }
}

impl Module {
    /// The integer element of `constant` that starts at the byte `offset` and has `bit_count` bits.
    pub fn read_constant(self, constant: Value, offset: u64, bit_count: u32) -> Option<i64> {
        let (layout, ty) = (llvm!(LLVMGetModuleDataLayout(self.0)), constant.ty().0);
        if offset >= llvm!(LLVMABISizeOfType(layout, ty)) {
            return None;
        }
        let (index, start) = match llvm!(LLVMGetTypeKind(ty)) {
            LLVMTypeKind::LLVMArrayTypeKind => {
                let size = llvm!(LLVMABISizeOfType(layout, LLVMGetElementType(ty)));
                (u32::try_from(offset / size).ok()?, offset - offset % size)
            }
            LLVMTypeKind::LLVMStructTypeKind => {
                let field = llvm!(LLVMElementAtOffset(layout, ty, offset));
                (field, llvm!(LLVMOffsetOfElement(layout, ty, field)))
            }
            _ => {
                let is_exact = offset == 0 && constant.ty().element_bits() == bit_count;
                return constant.as_integer().filter(|_| is_exact);
            }
        };
        let element = non_null(llvm!(LLVMGetAggregateElement(constant.0, index)))?;
        self.read_constant(Value(element), offset - start, bit_count)
    }
}
