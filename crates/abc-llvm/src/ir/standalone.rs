//! What it takes to compile a module outside the compiler's own pipeline.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use llvm_sys::bit_reader::{LLVMGetBitcodeModuleInContext2, LLVMParseBitcodeInContext2};
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::core::*;
use llvm_sys::object::*;
use llvm_sys::prelude::*;
use llvm_sys::target::*;
use llvm_sys::target_machine::*;

use super::Module;
use crate::ffi::llvm;

/// An `LLVMContext` that prints no diagnostics. It owns the modules that are loaded into it.
pub struct Context(LLVMContextRef);

pub struct MemoryBuffer(LLVMMemoryBufferRef);

/// An x86-64 code generator. Each function's attributes select its CPU.
pub struct TargetMachine(pub LLVMTargetMachineRef);

impl Context {
    pub fn new() -> Context {
        // The default handler would exit on an error.
        extern "C" fn ignore_diagnostic(_: LLVMDiagnosticInfoRef, _: *mut c_void) {}
        let context = Context(llvm!(LLVMContextCreate()));
        llvm!(LLVMContextSetDiscardValueNames(context.0, 1));
        llvm!(LLVMContextSetDiagnosticHandler(context.0, Some(ignore_diagnostic), null_mut()));
        context
    }

    pub fn parse_module(&self, bitcode: &MemoryBuffer) -> Option<Module> {
        let mut module = null_mut();
        let status = llvm!(LLVMParseBitcodeInContext2(self.0, bitcode.0, &mut module));
        (status == 0).then_some(Module(module))
    }

    /// Reads a function's body only when it is materialized, so `bitcode` must outlive the module.
    pub fn load_module_lazily(&self, bitcode: &[u8]) -> Option<Module> {
        let (start, length, mut module) = (bitcode.as_ptr().cast(), bitcode.len(), null_mut());
        let buffer = llvm!(LLVMCreateMemoryBufferWithMemoryRange(start, length, c"".as_ptr(), 0));
        let status = llvm!(LLVMGetBitcodeModuleInContext2(self.0, buffer, &mut module));
        (status == 0).then_some(Module(module))
    }

    pub fn read_symbol_size(&self, object: &MemoryBuffer, symbol: &[u8]) -> Option<u64> {
        llvm!({
            let (mut message, mut size) = (null_mut(), None);
            let binary = LLVMCreateBinary(object.0, self.0, &mut message);
            (!binary.is_null()).then_some(())?;
            let symbols = LLVMObjectFileCopySymbolIterator(binary);
            while size.is_none() && LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbols) == 0 {
                size = (CStr::from_ptr(LLVMGetSymbolName(symbols)).to_bytes() == symbol)
                    .then(|| LLVMGetSymbolSize(symbols));
                LLVMMoveToNextSymbol(symbols);
            }
            LLVMDisposeSymbolIterator(symbols);
            LLVMDisposeBinary(binary);
            size
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        llvm!(LLVMContextDispose(self.0))
    }
}

impl MemoryBuffer {
    pub fn from_bytes(bytes: &[u8]) -> MemoryBuffer {
        let (start, length) = (bytes.as_ptr().cast(), bytes.len());
        MemoryBuffer(llvm!(LLVMCreateMemoryBufferWithMemoryRangeCopy(start, length, c"".as_ptr())))
    }

    pub fn from_module(module: Module) -> MemoryBuffer {
        MemoryBuffer(llvm!(LLVMWriteBitcodeToMemoryBuffer(module.0)))
    }
}

impl Drop for MemoryBuffer {
    fn drop(&mut self) {
        llvm!(LLVMDisposeMemoryBuffer(self.0))
    }
}

impl TargetMachine {
    /// The code generator of `-Os` and `-Oz`.
    pub fn for_size() -> TargetMachine {
        TargetMachine::new(LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault)
    }

    /// The code generator of `-O3`.
    pub fn for_speed() -> TargetMachine {
        TargetMachine::new(LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive)
    }

    fn new(level: LLVMCodeGenOptLevel) -> TargetMachine {
        TargetMachine(llvm!({
            LLVMInitializeX86TargetInfo();
            LLVMInitializeX86Target();
            LLVMInitializeX86TargetMC();
            LLVMInitializeX86AsmPrinter();
            LLVMInitializeX86AsmParser();
            LLVMCreateTargetMachine(
                LLVMGetTargetFromName(c"x86-64".as_ptr()),
                c"x86_64-pc-linux-gnu".as_ptr(),
                c"x86-64".as_ptr(),
                c"".as_ptr(),
                level,
                LLVMRelocMode::LLVMRelocPIC,
                LLVMCodeModel::LLVMCodeModelDefault,
            )
        }))
    }

    pub fn emit_object(&self, module: Module) -> Option<MemoryBuffer> {
        let (kind, mut message, mut object) =
            (LLVMCodeGenFileType::LLVMObjectFile, null_mut(), null_mut());
        let status = llvm!(LLVMTargetMachineEmitToMemoryBuffer(
            self.0,
            module.0,
            kind,
            &mut message,
            &mut object
        ));
        (status == 0).then_some(MemoryBuffer(object))
    }
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        llvm!(LLVMDisposeTargetMachine(self.0))
    }
}
