//! Typed handles to the IR of the module that rustc is compiling.

use std::ffi::{CString, c_char, c_uint};
use std::ptr::null_mut;

use crate::api::*;

/// Calls the C API.
macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: every handle comes from the module that rustc passed to the current hook call,
        // and has the kind that its wrapper type names. No other thread uses that module's context.
        unsafe { $call }
    };
}

/// `LLVMAttributeFunctionIndex`.
const FUNCTION_INDEX: c_uint = c_uint::MAX;
/// The `LLVMLinkage` values of definitions that the linker may replace: `linkonce` and `weak`.
const INTERPOSABLE_LINKAGES: [i32; 2] = [2, 5];

#[derive(Clone, Copy)]
pub struct Module(Handle);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function(Handle);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block(Handle);

#[derive(Clone, Copy)]
pub struct Instruction(Handle);

/// A `call`, `invoke` or `callbr`.
#[derive(Clone, Copy)]
pub struct Call(Handle);

fn to_option(handle: Handle) -> Option<Handle> {
    (!handle.is_null()).then_some(handle)
}

fn iterate_list(first: Handle, next: unsafe fn(Handle) -> Handle) -> impl Iterator<Item = Handle> {
    std::iter::successors(to_option(first), move |&item| to_option(llvm!(next(item))))
}

/// Copies the string of a getter that stores its length through a pointer.
fn read_string<Length: Default + TryInto<usize>>(
    get: impl FnOnce(*mut Length) -> *const c_char,
) -> String {
    let mut length = Length::default();
    let start = get(&raw mut length);
    match length.try_into() {
        Ok(length) if !start.is_null() => {
            String::from_utf8_lossy(llvm!(std::slice::from_raw_parts(start.cast(), length))).into()
        }
        _ => String::new(),
    }
}

fn get_attribute_kind(name: &str) -> c_uint {
    llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

impl Module {
    pub fn new(handle: Handle) -> Module {
        Module(handle)
    }

    pub fn get_identifier(self) -> String {
        read_string(|length| llvm!(LLVMGetModuleIdentifier(self.0, length)))
    }

    pub fn get_source_name(self) -> String {
        read_string(|length| llvm!(LLVMGetSourceFileName(self.0, length)))
    }

    pub fn list_definitions(self) -> impl Iterator<Item = Function> {
        let functions = iterate_list(llvm!(LLVMGetFirstFunction(self.0)), LLVMGetNextFunction);
        functions.map(Function).filter(|function| function.list_blocks().next().is_some())
    }

    pub fn run_passes(self, pipeline: &str) {
        self.run_passes_on(self.0, pipeline, LLVMRunPasses);
    }

    /// The target machine only supplies costs, which follow each function's `target-cpu`.
    fn run_passes_on(
        self,
        unit: Handle,
        pipeline: &str,
        run: unsafe fn(Handle, *const c_char, Handle, Handle) -> Handle,
    ) {
        let pipeline = CString::new(pipeline).expect("a pipeline has no NUL");
        let error = llvm!({
            let target = LLVMGetTargetFromName(c"x86-64".as_ptr());
            let machine_options = LLVMCreateTargetMachineOptions();
            let machine =
                LLVMCreateTargetMachineWithOptions(target, LLVMGetTarget(self.0), machine_options);
            let options = LLVMCreatePassBuilderOptions();
            let error = run(unit, pipeline.as_ptr(), machine, options);
            LLVMDisposePassBuilderOptions(options);
            LLVMDisposeTargetMachine(machine);
            LLVMDisposeTargetMachineOptions(machine_options);
            error
        });
        assert!(error.is_null(), "rustc's LLVM cannot parse the pipeline {pipeline:?}");
    }
}

impl Function {
    pub fn get_name(self) -> String {
        read_string(|length| llvm!(LLVMGetValueName2(self.0, length)))
    }

    pub fn list_blocks(self) -> impl Iterator<Item = Block> {
        iterate_list(llvm!(LLVMGetFirstBasicBlock(self.0)), LLVMGetNextBasicBlock).map(Block)
    }

    pub fn list_instructions(self) -> impl Iterator<Item = Instruction> {
        self.list_blocks().flat_map(Block::list_instructions)
    }

    pub fn list_calls(self) -> impl Iterator<Item = Call> {
        self.list_instructions().filter_map(Instruction::as_call)
    }

    pub fn is_interposable(self) -> bool {
        INTERPOSABLE_LINKAGES.contains(&llvm!(LLVMGetLinkage(self.0)))
    }

    /// The total size of its `alloca`s, which rustc gives byte array types.
    pub fn count_stack_bytes(self) -> u64 {
        let layout = llvm!(LLVMGetModuleDataLayout(LLVMGetGlobalParent(self.0)));
        let allocas = self
            .list_instructions()
            .filter_map(|instruction| to_option(llvm!(LLVMIsAAllocaInst(instruction.0))));
        allocas.map(|alloca| llvm!(LLVMABISizeOfType(layout, LLVMGetAllocatedType(alloca)))).sum()
    }

    /// For an enum attribute, such as `noinline`.
    pub fn has_attribute(self, name: &str) -> bool {
        let kind = get_attribute_kind(name);
        !llvm!(LLVMGetEnumAttributeAtIndex(self.0, FUNCTION_INDEX, kind)).is_null()
    }

    pub fn get_string_attribute(self, name: &str) -> Option<String> {
        let (start, length) = (name.as_ptr().cast(), name.len() as c_uint);
        let attribute = llvm!(LLVMGetStringAttributeAtIndex(self.0, FUNCTION_INDEX, start, length));
        to_option(attribute).map(|attribute| {
            read_string(|length| llvm!(LLVMGetStringAttributeValue(attribute, length)))
        })
    }

    pub fn set_string_attribute(self, name: &str, value: &str) {
        llvm!({
            let attribute = LLVMCreateStringAttribute(
                LLVMGetValueContext(self.0),
                name.as_ptr().cast(),
                name.len() as c_uint,
                value.as_ptr().cast(),
                value.len() as c_uint,
            );
            LLVMAddAttributeAtIndex(self.0, FUNCTION_INDEX, attribute);
        })
    }

    /// 0 if it has the target's default.
    pub fn get_alignment(self) -> u32 {
        llvm!(LLVMGetAlignment(self.0))
    }

    pub fn set_alignment(self, bytes: u32) {
        llvm!(LLVMSetAlignment(self.0, bytes))
    }

    pub fn has_prefix(self) -> bool {
        llvm!(LLVMHasPrefixData(self.0)) != 0
    }

    /// Puts `bytes` between the aligned address and the entry point.
    pub fn set_prefix(self, bytes: &[u8]) {
        llvm!({
            let context = LLVMGetValueContext(self.0);
            let data = LLVMConstStringInContext2(context, bytes.as_ptr().cast(), bytes.len(), 1);
            LLVMSetPrefixData(self.0, data);
        })
    }

    pub fn run_passes(self, pipeline: &str) {
        let module = Module(llvm!(LLVMGetGlobalParent(self.0)));
        module.run_passes_on(self.0, pipeline, LLVMRunPassesOnFunction);
    }
}

impl Block {
    pub fn list_instructions(self) -> impl Iterator<Item = Instruction> {
        iterate_list(llvm!(LLVMGetFirstInstruction(self.0)), LLVMGetNextInstruction)
            .map(Instruction)
    }

    pub fn list_successors(self) -> impl Iterator<Item = Block> {
        let terminator = llvm!(LLVMGetBasicBlockTerminator(self.0));
        (0..llvm!(LLVMGetNumSuccessors(terminator)))
            .map(move |index| Block(llvm!(LLVMGetSuccessor(terminator, index))))
    }
}

/// Sets `llvm.loop.NAME` on the loop with these latches, and keeps its other properties.
pub fn set_loop_property(latches: &[Block], name: &str, value: Option<u32>) {
    let name = format!("llvm.loop.{name}");
    let list_operands = |node: Handle| {
        let mut operands = vec![null_mut(); llvm!(LLVMGetMDNodeNumOperands(node)) as usize];
        llvm!(LLVMGetMDNodeOperands(node, operands.as_mut_ptr()));
        operands
    };
    let is_replaced = |property: Handle| {
        let key = list_operands(property).first().copied().and_then(to_option);
        key.is_some_and(|key| read_string(|length| llvm!(LLVMGetMDString(key, length))) == name)
    };
    llvm!({
        let first_latch = LLVMGetBasicBlockTerminator(latches[0].0);
        let context = LLVMGetValueContext(first_latch);
        let kind = LLVMGetMDKindIDInContext(context, c"llvm.loop".as_ptr(), 9);
        let mut property = vec![LLVMMDStringInContext2(context, name.as_ptr().cast(), name.len())];
        property.extend(value.map(|value| {
            LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(context), value.into(), 0))
        }));

        // The first operand of a loop's node is the node itself.
        let placeholder = LLVMTemporaryMDNode(context, null_mut(), 0);
        let mut operands = vec![placeholder];
        let existing = to_option(LLVMGetMetadata(first_latch, kind)).map(list_operands);
        let retained =
            existing.into_iter().flatten().skip(1).filter(|&operand| !is_replaced(operand));
        operands.extend(retained.map(|operand| LLVMValueAsMetadata(operand)));
        operands.push(LLVMMDNodeInContext2(context, property.as_mut_ptr(), property.len()));
        let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
        LLVMMetadataReplaceAllUsesWith(placeholder, node);
        let node = LLVMMetadataAsValue(context, node);
        for latch in latches {
            LLVMSetMetadata(LLVMGetBasicBlockTerminator(latch.0), kind, node);
        }
    })
}

impl Instruction {
    pub fn as_call(self) -> Option<Call> {
        let casts = [LLVMIsACallInst, LLVMIsAInvokeInst, LLVMIsACallBrInst];
        casts.into_iter().find_map(|cast| to_option(llvm!(cast(self.0)))).map(Call)
    }
}

impl Call {
    /// `None` for an indirect call and for inline assembly.
    pub fn get_callee(self) -> Option<Function> {
        to_option(llvm!(LLVMIsAFunction(LLVMGetCalledValue(self.0)))).map(Function)
    }

    /// False for the empty assembly of `black_box`.
    pub fn is_inline_assembly(self) -> bool {
        to_option(llvm!(LLVMIsAInlineAsm(LLVMGetCalledValue(self.0)))).is_some_and(|assembly| {
            !read_string(|length| llvm!(LLVMGetInlineAsmAsmString(assembly, length))).is_empty()
        })
    }

    pub fn returns_double(self) -> bool {
        llvm!(LLVMTypeOf(self.0) == LLVMDoubleTypeInContext(LLVMGetValueContext(self.0)))
    }

    /// The value of each argument that is a scalar constant.
    pub fn list_constant_arguments(self) -> Vec<Option<f64>> {
        let read_constant = |index| {
            llvm!({
                let argument = LLVMGetOperand(self.0, index);
                let float = to_option(LLVMIsAConstantFP(argument));
                let integer = to_option(LLVMIsAConstantInt(argument));
                float
                    .map(|float| LLVMConstRealGetDouble(float, &mut 0))
                    .or(integer.map(|integer| LLVMConstIntGetSExtValue(integer) as f64))
            })
        };
        (0..llvm!(LLVMGetNumArgOperands(self.0))).map(read_constant).collect()
    }

    pub fn has_attribute(self, name: &str) -> bool {
        let kind = get_attribute_kind(name);
        !llvm!(LLVMGetCallSiteEnumAttribute(self.0, FUNCTION_INDEX, kind)).is_null()
    }

    pub fn add_attribute(self, name: &str) {
        let kind = get_attribute_kind(name);
        llvm!({
            let attribute = LLVMCreateEnumAttribute(LLVMGetValueContext(self.0), kind, 0);
            LLVMAddCallSiteAttribute(self.0, FUNCTION_INDEX, attribute);
        })
    }
}
