//! Preserves a module's behavior under the LTO that a plan adds.
//!
//! A linker places the output of LTO at another position in the link order than the input objects,
//! and LTO does not see the symbols that assembly names. A module that depends on either is
//! compiled without LTO.

use std::ffi::CStr;

use llvm_sys::LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorError;
use llvm_sys::core::*;

use crate::ffi::{FfiString, llvm};
use crate::ir::{Call, Function, Module, Opcode, Value};
use crate::legality::fp_exactness;

const CONSTRUCTORS: &CStr = c"llvm.global_ctors";
const DESTRUCTORS: &CStr = c"llvm.global_dtors";
/// The first priority that is not reserved for the implementation.
const IOSTREAM_PRIORITY: u64 = 101;

pub fn rejects_lto(module: Module) -> bool {
    let module_assembly =
        FfiString::from_getter(|length| llvm!(LLVMGetModuleInlineAsm(module.0, length)));
    let mut globals = module.definitions().map(Function::value).chain(module.variables());
    let mut calls = module.definitions().flat_map(Function::calls);
    !list_entries(module, DESTRUCTORS).is_empty()
        || !list_entries(module, CONSTRUCTORS).into_iter().all(is_iostream_constructor)
        || !module_assembly.bytes().is_empty()
        || globals.any(has_named_section)
        || calls.any(names_symbol_in_assembly)
}

/// Runs at the link, before any pass. Only a plan's modules have pinned functions.
pub fn prepare_for_link(module: Module, is_interposable: bool) {
    let pinned: Vec<_> =
        module.definitions().filter(|&function| fp_exactness::is_pinned(function)).collect();
    if pinned.is_empty() {
        return;
    }
    // Pinned functions may be inlined into a module that was compiled for a target with FMA.
    pinned.into_iter().for_each(fp_exactness::lower_multiply_adds);
    initialize_iostream_first(module);
    if is_interposable {
        respect_interposition(module);
    }
}

/// Each entry is a priority, a function and its associated data.
fn list_entries(module: Module, list: &CStr) -> Vec<Value> {
    let array = module.find_global(list).map(|list| Value(llvm!(LLVMGetInitializer(list.0))));
    array.into_iter().flat_map(Value::operands).collect()
}

/// Before libstdc++ 13, every file that includes `<iostream>` has such a constructor.
fn is_iostream_constructor(entry: Value) -> bool {
    entry.operand_count() == 3 && only_initializes_iostream(Function(entry.operand(1).0), 2)
}

fn only_initializes_iostream(function: Function, call_depth: u32) -> bool {
    let is_iostream_call = |call: Call| match call.callee() {
        Some(callee) if callee.name() == b"_ZNSt8ios_base4InitC1Ev" => true,
        Some(callee) if callee.name() == b"__cxa_atexit" => {
            Function(call.0.operand(0).0).name() == b"_ZNSt8ios_base4InitD1Ev"
        }
        Some(callee) => call_depth > 0 && only_initializes_iostream(callee, call_depth - 1),
        None => false,
    };
    let is_iostream_setup = |instruction: Value| {
        instruction.opcode() == Some(Opcode::LLVMRet)
            || instruction.as_call().is_some_and(is_iostream_call)
    };
    function.is_internal() && function.instructions().all(is_iostream_setup)
}

/// Raises the priority of the `<iostream>` constructors, so that no link order runs them too late.
fn initialize_iostream_first(module: Module) {
    let entries = list_entries(module, CONSTRUCTORS);
    let Some((list, first)) = module.find_global(CONSTRUCTORS).zip(entries.first()) else { return };
    let entry_type = llvm!(LLVMTypeOf(first.0));
    let prioritize = |&entry: &Value| {
        let is_late = |priority| priority > IOSTREAM_PRIORITY as i64;
        if !(is_iostream_constructor(entry) && entry.operand(0).as_integer().is_some_and(is_late)) {
            return entry.0;
        }
        let mut fields = [0, 1, 2].map(|index| entry.operand(index).0);
        fields[0] = llvm!(LLVMConstInt(LLVMTypeOf(fields[0]), IOSTREAM_PRIORITY, 0));
        llvm!(LLVMConstNamedStruct(entry_type, fields.as_mut_ptr(), 3))
    };
    let mut entries: Vec<_> = entries.iter().map(prioritize).collect();
    let array = llvm!(LLVMConstArray2(entry_type, entries.as_mut_ptr(), entries.len() as u64));
    llvm!(LLVMSetInitializer(list.0, array));
}

/// Without LTO, a call to another file's exported function goes through the PLT, so that a program
/// or a preloaded library can replace that function. This flag keeps LLVM from inlining it.
fn respect_interposition(module: Module) {
    const FLAG: &str = "SemanticInterposition";
    let (key, length) = (FLAG.as_ptr().cast(), FLAG.len());
    if llvm!(LLVMGetModuleFlag(module.0, key, length)).is_null() {
        llvm!({
            let one = LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module.0)), 1, 0);
            let value = LLVMValueAsMetadata(one);
            LLVMAddModuleFlag(module.0, LLVMModuleFlagBehaviorError, key, length, value)
        })
    }
}

/// Whether `global` has a section that the source names. A program can iterate over such a section
/// in link order, and a linker script can place it.
fn has_named_section(global: Value) -> bool {
    let section = llvm!(LLVMGetSection(global.0));
    // clang itself puts C++ static initializers in `.text.startup`.
    let implicit = [c"", c"llvm.metadata", c".text.startup"];
    !section.is_null() && !implicit.contains(&llvm!(CStr::from_ptr(section)))
}

/// Whether `call` is inline assembly with an operand that is not a register, a number or a
/// placeholder such as `$0`.
fn names_symbol_in_assembly(call: Call) -> bool {
    if !call.is_inline_assembly() {
        return false;
    }
    let assembly = llvm!(LLVMGetCalledValue(call.0.0));
    let text = FfiString::from_getter(|length| llvm!(LLVMGetInlineAsmAsmString(assembly, length)));
    let is_symbol = |token: &str| {
        let token = token.trim_start_matches('$');
        token.starts_with(|character: char| character.is_alphabetic() || "_.\"".contains(character))
    };
    String::from_utf8_lossy(text.bytes()).split(['\n', ';']).any(|statement| {
        let mut tokens = statement
            .split(|character: char| character.is_whitespace() || ",()[]+-*=".contains(character));
        tokens.find(|token| !token.is_empty());
        tokens.any(is_symbol)
    })
}
