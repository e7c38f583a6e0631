//! The methods of calls.

use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::core::*;

use super::c_api::{
    NO_CALLER_SAVED_REGISTERS, create_enum_attribute, create_string_attribute, get_attribute_kind,
    is_standard_convention,
};
use super::{Call, Function, Value, ValueKind};
use crate::ffi::{FfiString, llvm};

impl Call {
    pub fn called_value(self) -> Value {
        Value(llvm!(LLVMGetCalledValue(self.0.0)))
    }

    /// `None` if the call is indirect, or its signature differs from the callee's.
    pub fn callee(self) -> Option<Function> {
        let target = self.called_value();
        let is_direct = target.kind() == ValueKind::LLVMFunctionValueKind
            && llvm!(LLVMGlobalGetValueType(target.0) == LLVMGetCalledFunctionType(self.0.0));
        is_direct.then_some(Function(target.0))
    }

    pub fn set_callee(self, callee: Function) {
        llvm!(LLVMSetOperand(self.0.0, self.0.operand_count() as u32 - 1, callee.0))
    }

    pub fn has_standard_convention(self) -> bool {
        let (name, length) =
            (NO_CALLER_SAVED_REGISTERS.as_ptr().cast(), NO_CALLER_SAVED_REGISTERS.len() as u32);
        is_standard_convention(llvm!(LLVMGetInstructionCallConv(self.0.0)))
            && llvm!(LLVMGetCallSiteStringAttribute(
                self.0.0,
                LLVMAttributeFunctionIndex,
                name,
                length
            ))
            .is_null()
            && self.callee().is_none_or(Function::has_standard_convention)
    }

    /// Adds the enum attribute `name` to the call site.
    pub fn add_attribute(self, name: &str) {
        let attribute = create_enum_attribute(self.0.0, name);
        llvm!(LLVMAddCallSiteAttribute(self.0.0, LLVMAttributeFunctionIndex, attribute))
    }

    pub fn remove_attribute(self, name: &str) {
        let kind = get_attribute_kind(name);
        llvm!(LLVMRemoveCallSiteEnumAttribute(self.0.0, LLVMAttributeFunctionIndex, kind))
    }

    /// Whether it is a `tail` or `musttail` call.
    pub fn is_marked_tail(self) -> bool {
        self.0.is(super::Opcode::LLVMCall) && llvm!(LLVMIsTailCall(self.0.0)) != 0
    }

    /// Replaces the call by the callee's body. Returns whether that was possible.
    pub fn inline(self) -> bool {
        llvm!(crate::ffi::abc_inline_call(self.0.0))
    }

    /// Whether the call site itself has the enum attribute `name`.
    pub fn has_attribute(self, name: &str) -> bool {
        let kind = get_attribute_kind(name);
        !llvm!(LLVMGetCallSiteEnumAttribute(self.0.0, LLVMAttributeFunctionIndex, kind)).is_null()
    }

    /// Whether the call may return again after a `longjmp`, as `setjmp` does.
    pub fn may_return_twice(self) -> bool {
        self.has_attribute("returns_twice")
            || self.callee().is_some_and(|callee| callee.has_attribute("returns_twice"))
    }

    /// Keeps LLVM from folding or rewriting the call as a known library function.
    pub fn set_nobuiltin(self) {
        self.add_attribute("nobuiltin")
    }

    pub fn clear_nobuiltin(self) {
        self.remove_attribute("nobuiltin")
    }

    pub fn is_nobuiltin(self) -> bool {
        self.has_attribute("nobuiltin")
    }

    /// The text of inline assembly.
    pub fn assembly_template<'a>(self) -> Option<&'a [u8]> {
        let assembly = self.is_inline_assembly().then(|| self.called_value().0)?;
        Some(
            FfiString::from_getter(|length| llvm!(LLVMGetInlineAsmAsmString(assembly, length)))
                .bytes(),
        )
    }

    pub fn is_must_tail(self) -> bool {
        self.0.is(super::Opcode::LLVMCall)
            && llvm!(LLVMGetTailCallKind(self.0.0))
                == llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    pub fn is_inline_assembly(self) -> bool {
        self.called_value().kind() == ValueKind::LLVMInlineAsmValueKind
    }

    /// An intrinsic's name without `llvm.` and its type suffixes, or a declared function's name.
    pub fn builtin_name<'a>(self) -> Option<&'a [u8]> {
        let name = self.callee().filter(|callee| !callee.is_defined())?.name();
        name.strip_prefix(b"llvm.")
            .map_or(Some(name), |rest| rest.split(|&byte| byte == b'.').next())
    }

    pub fn is_intrinsic(self) -> bool {
        self.callee().is_some_and(|callee| callee.name().starts_with(b"llvm."))
    }

    pub fn arguments(self) -> impl Iterator<Item = Value> {
        self.0.operands().take(llvm!(LLVMGetNumArgOperands(self.0.0)) as usize)
    }

    pub fn has_operand_bundles(self) -> bool {
        llvm!(LLVMGetNumOperandBundles(self.0.0)) > 0
    }

    pub fn set_attribute(self, name: &str, value: &str) {
        let attribute = create_string_attribute(self.0.0, name, value);
        llvm!(LLVMAddCallSiteAttribute(self.0.0, LLVMAttributeFunctionIndex, attribute))
    }
}
