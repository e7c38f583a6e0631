//! The part of LLVM 23's C API that the hook uses.
//!
//! Symbols are resolved at their first call, so that the library also loads into processes without
//! LLVM.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub type Handle = *mut c_void;

/// The definition that follows this library's in the loader's search order, or null.
pub fn find_symbol(name: &CStr) -> Handle {
    // SAFETY: `name` is NUL-terminated.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// The function pointer of a symbol. The caller must give the correct signature.
macro_rules! resolve {
    ($symbol:expr, fn($($parameter:ty),*) $(-> $result:ty)?) => {{
        static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            let name = std::ffi::CString::new($symbol).expect("a symbol has no NUL");
            let address = $crate::api::find_symbol(&name);
            assert!(!address.is_null(), "rustc's LLVM does not export {name:?}");
            address as usize
        });
        std::mem::transmute::<usize, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(*ADDRESS)
    }};
}
pub(crate) use resolve;

macro_rules! declare {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case)]
        pub unsafe fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the signature is the one in LLVM's `llvm-c` headers.
            unsafe { resolve!(stringify!($name), fn($($type),*) $(-> $result)?)($($parameter),*) }
        }
    )*};
}

type CharPointer = *const c_char;

declare! {
    fn LLVMGetModuleIdentifier(module: Handle, length: *mut usize) -> CharPointer;
    fn LLVMGetSourceFileName(module: Handle, length: *mut usize) -> CharPointer;
    fn LLVMGetTarget(module: Handle) -> CharPointer;
    fn LLVMGetModuleDataLayout(module: Handle) -> Handle;
    fn LLVMGetFirstFunction(module: Handle) -> Handle;
    fn LLVMGetNextFunction(function: Handle) -> Handle;
    fn LLVMGetGlobalParent(function: Handle) -> Handle;
    fn LLVMGetFirstBasicBlock(function: Handle) -> Handle;
    fn LLVMGetNextBasicBlock(block: Handle) -> Handle;
    fn LLVMGetBasicBlockTerminator(block: Handle) -> Handle;
    fn LLVMGetFirstInstruction(block: Handle) -> Handle;
    fn LLVMGetNextInstruction(instruction: Handle) -> Handle;
    fn LLVMGetNumSuccessors(terminator: Handle) -> c_uint;
    fn LLVMGetSuccessor(terminator: Handle, index: c_uint) -> Handle;

    fn LLVMGetValueName2(value: Handle, length: *mut usize) -> CharPointer;
    fn LLVMGetValueContext(value: Handle) -> Handle;
    fn LLVMGetLinkage(function: Handle) -> c_int;
    fn LLVMTypeOf(value: Handle) -> Handle;
    fn LLVMGetOperand(value: Handle, index: c_uint) -> Handle;
    fn LLVMGetNumArgOperands(call: Handle) -> c_uint;
    fn LLVMGetCalledValue(call: Handle) -> Handle;
    fn LLVMGetAllocatedType(alloca: Handle) -> Handle;
    fn LLVMABISizeOfType(layout: Handle, value_type: Handle) -> u64;
    fn LLVMIsACallInst(value: Handle) -> Handle;
    fn LLVMIsAInvokeInst(value: Handle) -> Handle;
    fn LLVMIsACallBrInst(value: Handle) -> Handle;
    fn LLVMIsAAllocaInst(value: Handle) -> Handle;
    fn LLVMIsAFunction(value: Handle) -> Handle;
    fn LLVMIsAInlineAsm(value: Handle) -> Handle;
    fn LLVMGetInlineAsmAsmString(assembly: Handle, length: *mut usize) -> CharPointer;
    fn LLVMIsAConstantInt(value: Handle) -> Handle;
    fn LLVMIsAConstantFP(value: Handle) -> Handle;
    fn LLVMConstIntGetSExtValue(value: Handle) -> i64;
    fn LLVMConstRealGetDouble(value: Handle, loses_info: *mut c_int) -> f64;
    fn LLVMInt32TypeInContext(context: Handle) -> Handle;
    fn LLVMDoubleTypeInContext(context: Handle) -> Handle;
    fn LLVMConstInt(value_type: Handle, value: u64, sign_extend: c_int) -> Handle;
    fn LLVMConstStringInContext2(context: Handle, text: CharPointer, length: usize, omit_nul: c_int) -> Handle;
    fn LLVMGetAlignment(value: Handle) -> c_uint;
    fn LLVMSetAlignment(value: Handle, bytes: c_uint);
    fn LLVMHasPrefixData(function: Handle) -> c_int;
    fn LLVMSetPrefixData(function: Handle, data: Handle);

    fn LLVMGetEnumAttributeKindForName(name: CharPointer, length: usize) -> c_uint;
    fn LLVMGetEnumAttributeAtIndex(function: Handle, index: c_uint, kind: c_uint) -> Handle;
    fn LLVMGetCallSiteEnumAttribute(call: Handle, index: c_uint, kind: c_uint) -> Handle;
    fn LLVMGetStringAttributeAtIndex(function: Handle, index: c_uint, name: CharPointer, length: c_uint) -> Handle;
    fn LLVMGetStringAttributeValue(attribute: Handle, length: *mut c_uint) -> CharPointer;
    fn LLVMCreateEnumAttribute(context: Handle, kind: c_uint, value: u64) -> Handle;
    fn LLVMCreateStringAttribute(context: Handle, name: CharPointer, name_length: c_uint, value: CharPointer, value_length: c_uint) -> Handle;
    fn LLVMAddAttributeAtIndex(function: Handle, index: c_uint, attribute: Handle);
    fn LLVMAddCallSiteAttribute(call: Handle, index: c_uint, attribute: Handle);

    fn LLVMGetMDKindIDInContext(context: Handle, name: CharPointer, length: c_uint) -> c_uint;
    fn LLVMGetMetadata(instruction: Handle, kind: c_uint) -> Handle;
    fn LLVMSetMetadata(instruction: Handle, kind: c_uint, node: Handle);
    fn LLVMGetMDNodeNumOperands(node: Handle) -> c_uint;
    fn LLVMGetMDNodeOperands(node: Handle, operands: *mut Handle);
    fn LLVMGetMDString(value: Handle, length: *mut c_uint) -> CharPointer;
    fn LLVMMDStringInContext2(context: Handle, text: CharPointer, length: usize) -> Handle;
    fn LLVMMDNodeInContext2(context: Handle, operands: *mut Handle, count: usize) -> Handle;
    fn LLVMTemporaryMDNode(context: Handle, operands: *mut Handle, count: usize) -> Handle;
    fn LLVMMetadataReplaceAllUsesWith(temporary: Handle, replacement: Handle);
    fn LLVMMetadataAsValue(context: Handle, metadata: Handle) -> Handle;
    fn LLVMValueAsMetadata(value: Handle) -> Handle;

    fn LLVMGetTargetFromName(name: CharPointer) -> Handle;
    fn LLVMCreateTargetMachineOptions() -> Handle;
    fn LLVMDisposeTargetMachineOptions(options: Handle);
    fn LLVMCreateTargetMachineWithOptions(target: Handle, triple: CharPointer, options: Handle) -> Handle;
    fn LLVMDisposeTargetMachine(machine: Handle);
    fn LLVMCreatePassBuilderOptions() -> Handle;
    fn LLVMDisposePassBuilderOptions(options: Handle);
    fn LLVMRunPasses(module: Handle, pipeline: CharPointer, machine: Handle, options: Handle) -> Handle;
    fn LLVMRunPassesOnFunction(function: Handle, pipeline: CharPointer, machine: Handle, options: Handle) -> Handle;
}
