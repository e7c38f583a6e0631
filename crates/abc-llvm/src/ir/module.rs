//! The methods of modules.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMSetModuleDataLayout, LLVMStoreSizeOfType};

use super::c_api::{create_enum_attribute, iterate_list, non_null};
use super::{Function, Module, Type, Value, ValueKind};
use crate::ffi::{self, FfiString, llvm};

const FORTRAN_METADATA: &str = "abc.fortran";

impl Module {
    pub fn functions(self) -> impl Iterator<Item = Function> {
        iterate_list(llvm!(LLVMGetFirstFunction(self.0)), LLVMGetNextFunction).map(Function)
    }

    pub fn definitions(self) -> impl Iterator<Item = Function> {
        self.functions().filter(|function| function.is_defined())
    }

    pub fn find_function(self, name: &[u8]) -> Option<Function> {
        let function =
            llvm!(LLVMGetNamedFunctionWithLength(self.0, name.as_ptr().cast(), name.len()));
        non_null(function).map(Function)
    }

    /// Declares a function that accesses no memory and always returns, but is not `speculatable`.
    pub fn declare_pure_function(self, name: &str, result: Type, parameters: &[Type]) -> Function {
        self.find_function(name.as_bytes()).unwrap_or_else(|| {
            let mut parameters: Vec<_> = parameters.iter().map(|parameter| parameter.0).collect();
            let name = CString::new(name).expect("a function's name has no NUL");
            llvm!({
                let count = parameters.len() as u32;
                let signature = LLVMFunctionType(result.0, parameters.as_mut_ptr(), count, 0);
                let function = LLVMAddFunction(self.0, name.as_ptr(), signature);
                // `memory` with the value 0 is `memory(none)`.
                for attribute in
                    ["memory", "nounwind", "willreturn", "nocallback", "nosync", "nofree"]
                {
                    let attribute = create_enum_attribute(function, attribute);
                    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute);
                }
                Function(function)
            })
        })
    }

    pub fn integer_type(self, bit_count: u32) -> Type {
        Type(llvm!(LLVMIntTypeInContext(LLVMGetModuleContext(self.0), bit_count)))
    }

    pub fn pointer_type(self) -> Type {
        Type(llvm!(LLVMPointerTypeInContext(LLVMGetModuleContext(self.0), 0)))
    }

    /// The number of bytes that a store of `ty` writes.
    pub fn get_store_size(self, ty: Type) -> u64 {
        llvm!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self.0), ty.0))
    }

    pub fn triple<'a>(self) -> &'a [u8] {
        llvm!(CStr::from_ptr(LLVMGetTarget(self.0))).to_bytes()
    }

    pub fn source_file<'a>(self) -> &'a [u8] {
        FfiString::from_getter(|length| llvm!(LLVMGetSourceFileName(self.0, length))).bytes()
    }

    pub fn find_global(self, name: &CStr) -> Option<Value> {
        non_null(llvm!(LLVMGetNamedGlobal(self.0, name.as_ptr()))).map(Value)
    }

    /// Declares an external array of `i64`.
    pub fn declare_counters(self, name: &CStr) -> Value {
        self.find_global(name).unwrap_or_else(|| {
            let ty = llvm!(LLVMArrayType2(LLVMInt64TypeInContext(LLVMGetModuleContext(self.0)), 0));
            Value(llvm!(LLVMAddGlobal(self.0, ty, name.as_ptr())))
        })
    }

    /// Whether flang generated the module. It names every module `FIRModule`.
    pub fn is_from_flang(self) -> bool {
        self.source_file() == b"FIRModule"
    }

    /// Whether it is Fortran, or was linked from a module that [`Module::mark_as_fortran`] marked.
    pub fn is_fortran(self) -> bool {
        self.is_from_flang()
            || !llvm!(LLVMGetNamedMetadata(
                self.0,
                FORTRAN_METADATA.as_ptr().cast(),
                FORTRAN_METADATA.len()
            ))
            .is_null()
    }

    pub fn mark_as_fortran(self) {
        llvm!(LLVMGetOrInsertNamedMetadata(
            self.0,
            FORTRAN_METADATA.as_ptr().cast(),
            FORTRAN_METADATA.len()
        ));
    }

    pub fn variables(self) -> impl Iterator<Item = Value> {
        iterate_list(llvm!(LLVMGetFirstGlobal(self.0)), LLVMGetNextGlobal).map(Value)
    }

    /// The functions that have `__attribute__((annotate(TEXT)))`.
    pub fn find_annotated_functions(self, text: &str) -> impl Iterator<Item = Function> {
        let get_initializer =
            |variable: Value| non_null(llvm!(LLVMGetInitializer(variable.0))).map(Value);
        let has_text = move |entry: &Value| {
            let string = get_initializer(entry.operand(1))
                .filter(|string| string.kind() == ValueKind::LLVMConstantDataArrayValueKind);
            string.is_some_and(|string| {
                let bytes =
                    FfiString::from_getter(|length| llvm!(LLVMGetAsString(string.0, length)))
                        .bytes();
                bytes.strip_suffix(b"\0") == Some(text.as_bytes())
            })
        };
        let entries = self.find_global(c"llvm.global.annotations").and_then(get_initializer);
        let is_for_function =
            |entry: &Value| entry.operand(0).kind() == ValueKind::LLVMFunctionValueKind;
        let entries = entries.into_iter().flat_map(Value::operands).filter(is_for_function);
        entries.filter(has_text).map(|entry| Function(entry.operand(0).0))
    }

    /// Runs the IR verifier, and returns its message if the module is invalid.
    pub fn find_verifier_error(self) -> Option<String> {
        llvm!({
            let mut message = null_mut();
            let action = LLVMVerifierFailureAction::LLVMReturnStatusAction;
            let is_broken = LLVMVerifyModule(self.0, action, &mut message) != 0;
            let text = CStr::from_ptr(message).to_string_lossy().replace('\n', " ");
            LLVMDisposeMessage(message);
            is_broken.then_some(text)
        })
    }

    pub fn write_bitcode(self, path: &std::path::Path) -> bool {
        llvm!(ffi::abc_write_bitcode(self.0, FfiString::new(path.as_os_str().as_encoded_bytes())))
    }

    /// Adds the definitions of a module in textual IR.
    pub fn link_textual_ir(self, text: &CStr) {
        let has_failed = llvm!({
            let context = LLVMGetModuleContext(self.0);
            let discards_names = LLVMContextShouldDiscardValueNames(context);
            LLVMContextSetDiscardValueNames(context, 0);
            let length = text.count_bytes();
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRange(text.as_ptr(), length, c"".as_ptr(), 1);
            let mut parsed_module = null_mut();
            let has_failed =
                LLVMParseIRInContext2(context, buffer, &mut parsed_module, null_mut()) != 0 || {
                    LLVMSetTarget(parsed_module, LLVMGetTarget(self.0));
                    LLVMSetModuleDataLayout(parsed_module, LLVMGetModuleDataLayout(self.0));
                    LLVMLinkModules2(self.0, parsed_module) != 0
                };
            LLVMDisposeMemoryBuffer(buffer);
            LLVMContextSetDiscardValueNames(context, discards_names);
            has_failed
        });
        assert!(!has_failed, "cannot parse or link the embedded IR");
    }
}
