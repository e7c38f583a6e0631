//! Declares and renames global symbols.

use std::ffi::CString;

use llvm_sys::LLVMLinkage;
use llvm_sys::core::*;

use super::{Function, Module, Value};
use crate::ffi::llvm;

impl Module {
    /// The function or variable with this name.
    fn find_symbol(self, name: &str) -> Option<Value> {
        let function = self.find_function(name.as_bytes()).map(Function::value);
        function.or_else(|| self.find_global(&CString::new(name).ok()?))
    }

    pub fn defines_symbol(self, name: &str) -> bool {
        self.find_symbol(name).is_some_and(|symbol| llvm!(LLVMIsDeclaration(symbol.0)) == 0)
    }

    /// Returns the address of the symbol `name`, and declares it if the module does not have it.
    pub fn declare_symbol(self, name: &str) -> Value {
        self.find_symbol(name).unwrap_or_else(|| {
            let name = CString::new(name).expect("a symbol's name has no NUL");
            // An empty array, so that LLVM assumes nothing about the symbol's size.
            let ty = llvm!(LLVMArrayType2(self.integer_type(8).0, 0));
            Value(llvm!(LLVMAddGlobal(self.0, ty, name.as_ptr())))
        })
    }

    /// Like [`Module::declare_symbol`], but a new declaration is null if nothing defines `name`.
    pub fn declare_weak_symbol(self, name: &str) -> Value {
        self.find_symbol(name).unwrap_or_else(|| {
            let symbol = self.declare_symbol(name);
            llvm!(LLVMSetLinkage(symbol.0, LLVMLinkage::LLVMExternalWeakLinkage));
            symbol
        })
    }
}

impl Function {
    /// LLVM appends a number if the module already has a symbol of this name.
    pub fn set_name(self, name: &[u8]) {
        llvm!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()))
    }
}
