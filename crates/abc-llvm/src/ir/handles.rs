//! Non-owning handles to LLVM's IR objects.

use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMTypeRef, LLVMValueRef};

#[derive(Clone, Copy)]
pub struct Module(pub LLVMModuleRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function(pub LLVMValueRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Block(pub LLVMBasicBlockRef);

/// An instruction, an argument or a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(pub LLVMValueRef);

/// A `call`, `invoke` or `callbr`.
#[derive(Clone, Copy)]
pub struct Call(pub Value);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(pub LLVMTypeRef);
