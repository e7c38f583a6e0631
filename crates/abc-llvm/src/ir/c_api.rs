//! Helpers for the conventions of LLVM's C API.

use std::iter::successors;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use crate::ffi::llvm;

pub const NO_CALLER_SAVED_REGISTERS: &str = "no_caller_saved_registers";

pub fn non_null<T>(pointer: *mut T) -> Option<*mut T> {
    (!pointer.is_null()).then_some(pointer)
}

pub fn iterate_list<T>(
    first: *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    successors(non_null(first), move |&item| non_null(llvm!(next(item))))
}

pub fn get_attribute_kind(name: &str) -> u32 {
    llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

pub fn create_enum_attribute(context_value: LLVMValueRef, name: &str) -> LLVMAttributeRef {
    llvm!(LLVMCreateEnumAttribute(LLVMGetValueContext(context_value), get_attribute_kind(name), 0))
}

/// `context_value` is any value of the `LLVMContext`.
pub fn create_string_attribute(
    context_value: LLVMValueRef,
    name: &str,
    value: &str,
) -> LLVMAttributeRef {
    let (key, text) = (name.as_ptr().cast(), value.as_ptr().cast());
    let context = llvm!(LLVMGetValueContext(context_value));
    llvm!(LLVMCreateStringAttribute(context, key, name.len() as u32, text, value.len() as u32))
}

/// Whether `convention` is `ccc`, or `fastcc`, which LLVM gives to internal functions.
pub fn is_standard_convention(convention: u32) -> bool {
    use llvm_sys::LLVMCallConv::*;
    [LLVMCCallConv as u32, LLVMFastCallConv as u32].contains(&convention)
}
