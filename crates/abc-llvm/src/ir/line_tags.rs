//! Tags instructions with numbers that survive optimization and code generation.
//!
//! A tag is the line of a synthetic debug location. Passes copy it with the instruction, and it
//! changes no code. The function must not have debug information of its own.

use std::ptr::null_mut;

use llvm_sys::core::LLVMGetModuleContext;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::LLVMMetadataRef;

use super::{Function, Value};
use crate::ffi::llvm;

impl Function {
    /// Gives each instruction the tag `get_tag(instruction)`.
    pub fn set_line_tags(self, mut get_tag: impl FnMut(Value) -> usize) {
        let existing = llvm!(LLVMGetSubprogram(self.0));
        let scope = if existing.is_null() { self.add_subprogram() } else { existing };
        let context = llvm!(LLVMGetModuleContext(self.module().0));
        for instruction in self.instructions() {
            // Line 0 means no location.
            let line = get_tag(instruction) as u32 + 1;
            llvm!({
                let location =
                    LLVMDIBuilderCreateDebugLocation(context, line, 0, scope, null_mut());
                LLVMInstructionSetDebugLoc(instruction.0, location);
            })
        }
    }

    #[rustfmt::skip]
    fn add_subprogram(self) -> LLVMMetadataRef {
        let (name, language) = (c"".as_ptr(), LLVMDWARFSourceLanguage::LLVMDWARFSourceLanguageC);
        let emission = LLVMDWARFEmissionKind::LLVMDWARFEmissionKindNone;
        llvm!({
            let builder = LLVMCreateDIBuilder(self.module().0);
            let file = LLVMDIBuilderCreateFile(builder, name, 0, name, 0);
            let unit = LLVMDIBuilderCreateCompileUnit(
                builder, language, file, name, 0, 1, name, 0, 0, name, 0, emission, 0, 0, 0, name, 0, name, 0,
            );
            let ty = LLVMDIBuilderCreateSubroutineType(builder, file, null_mut(), 0, LLVMDIFlagZero);
            let subprogram = LLVMDIBuilderCreateFunction(
                builder, unit, name, 0, name, 0, file, 0, ty, 0, 1, 0, LLVMDIFlagZero, 1,
            );
            LLVMSetSubprogram(self.0, subprogram);
            LLVMDIBuilderFinalize(builder);
            LLVMDisposeDIBuilder(builder);
            subprogram
        })
    }
}

impl Value {
    pub fn get_line_tag(self) -> Option<usize> {
        decode_line_tag(self.source_line()?)
    }
}

pub fn decode_line_tag(line: u32) -> Option<usize> {
    (line as usize).checked_sub(1)
}
