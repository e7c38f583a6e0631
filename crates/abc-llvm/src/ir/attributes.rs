//! The attributes of return values and parameters.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMAttributeRef;

use super::c_api::{get_attribute_kind, non_null};
use super::{Call, Function};
use crate::ffi::llvm;

/// A function or a call site. Attribute index 0 is the return value, and 1 the first parameter.
#[derive(Clone, Copy)]
pub enum AttributeOwner {
    Function(Function),
    Call(Call),
}

impl AttributeOwner {
    pub fn get(self, index: u32, name: &str) -> Option<LLVMAttributeRef> {
        let kind = get_attribute_kind(name);
        non_null(match self {
            Self::Function(function) => llvm!(LLVMGetEnumAttributeAtIndex(function.0, index, kind)),
            Self::Call(call) => llvm!(LLVMGetCallSiteEnumAttribute(call.0.0, index, kind)),
        })
    }

    pub fn get_integer(self, index: u32, name: &str) -> Option<u64> {
        self.get(index, name).map(|attribute| llvm!(LLVMGetEnumAttributeValue(attribute)))
    }

    /// Replaces any attribute of this name.
    pub fn set_integer(self, index: u32, name: &str, value: u64) {
        let create = |owner| {
            llvm!(LLVMCreateEnumAttribute(
                LLVMGetValueContext(owner),
                get_attribute_kind(name),
                value
            ))
        };
        match self {
            Self::Function(Function(function)) => {
                llvm!(LLVMAddAttributeAtIndex(function, index, create(function)))
            }
            Self::Call(call) => llvm!(LLVMAddCallSiteAttribute(call.0.0, index, create(call.0.0))),
        }
    }
}
