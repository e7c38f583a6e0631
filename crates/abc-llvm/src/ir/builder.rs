//! Creates instructions.

use std::ffi::CStr;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMInlineAsmDialect, LLVMRealPredicate};

use super::c_api::create_enum_attribute;
use super::{AttributeOwner, Block, Call, Function, IntPredicate, Module, Opcode, Type, Value};
use crate::ffi::llvm;

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

macro_rules! define_binary_operations {
    ($($name:ident: $opcode:ident),*) => {$(
        pub fn $name(&self, left: Value, right: Value) -> Value {
            self.build_binary(Opcode::$opcode, left, right)
        }
    )*};
}

/// Inserts instructions before one instruction, with its debug location. It folds constants, so a
/// result need not be an instruction.
pub struct Builder {
    handle: LLVMBuilderRef,
    module: Module,
}

impl Builder {
    pub fn before(position: Value) -> Builder {
        let handle = llvm!(LLVMCreateBuilderInContext(LLVMGetValueContext(position.0)));
        llvm!(LLVMPositionBuilderBefore(handle, position.0));
        Builder { handle, module: position.block().function().module() }
    }

    /// Inserts phis: the position precedes the debug records of the block's first instruction.
    pub fn at_start(block: Block) -> Builder {
        let first = block.instructions().next().expect("a block has a terminator");
        let builder = Builder::before(first);
        llvm!(LLVMPositionBuilderBeforeInstrAndDbgRecords(builder.handle, first.0));
        builder
    }

    pub fn integer_type(&self, bit_count: u32) -> Type {
        self.module.integer_type(bit_count)
    }

    /// Continues at the end of `block`, with the same debug location.
    pub fn position_at_end(&self, block: Block) {
        llvm!(LLVMPositionBuilderAtEnd(self.handle, block.0))
    }

    /// Continues with the debug location of `instruction`, if it has one.
    pub fn copy_location(&self, instruction: Value) {
        let location = llvm!(llvm_sys::debuginfo::LLVMInstructionGetDebugLoc(instruction.0));
        if !location.is_null() {
            llvm!(LLVMSetCurrentDebugLocation2(self.handle, location))
        }
    }

    /// The block of the insertion point.
    pub fn block(&self) -> Block {
        Block(llvm!(LLVMGetInsertBlock(self.handle)))
    }

    /// Inserts a copy of `instruction`, with the same operands and metadata.
    pub fn build_copy(&self, instruction: Value) -> Value {
        let copy = llvm!(LLVMInstructionClone(instruction.0));
        llvm!(LLVMInsertIntoBuilder(self.handle, copy));
        Value(copy)
    }

    pub fn build_branch(&self, target: Block) -> Value {
        Value(llvm!(LLVMBuildBr(self.handle, target.0)))
    }

    pub fn build_conditional_branch(
        &self,
        condition: Value,
        if_true: Block,
        if_false: Block,
    ) -> Value {
        Value(llvm!(LLVMBuildCondBr(self.handle, condition.0, if_true.0, if_false.0)))
    }

    pub fn build_indirect_branch(&self, address: Value, destinations: &[Block]) {
        let branch = llvm!(LLVMBuildIndirectBr(self.handle, address.0, destinations.len() as u32));
        destinations.iter().for_each(|block| llvm!(LLVMAddDestination(branch, block.0)));
    }

    pub fn build_phi(&self, ty: Type, incoming: &[(Value, Block)]) -> Value {
        let phi = Value(llvm!(LLVMBuildPhi(self.handle, ty.0, UNNAMED)));
        incoming.iter().for_each(|&(value, block)| phi.add_incoming(value, block));
        phi
    }

    pub fn build_alloca(&self, ty: Type) -> Value {
        Value(llvm!(LLVMBuildAlloca(self.handle, ty.0, UNNAMED)))
    }

    pub fn build_compare(&self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildICmp(self.handle, predicate, left.0, right.0, UNNAMED)))
    }

    pub fn build_select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        Value(llvm!(LLVMBuildSelect(self.handle, condition.0, if_true.0, if_false.0, UNNAMED)))
    }

    /// Zero-extends or truncates.
    pub fn build_unsigned_cast(&self, value: Value, ty: Type) -> Value {
        Value(llvm!(LLVMBuildIntCast2(self.handle, value.0, ty.0, 0, UNNAMED)))
    }

    pub fn build_insert_element(&self, vector: Value, element: Value, lane: u32) -> Value {
        let index = self.integer_type(32).constant(lane.into());
        Value(llvm!(LLVMBuildInsertElement(self.handle, vector.0, element.0, index.0, UNNAMED)))
    }

    /// `base` plus a signed number of bytes. The result may be outside the object.
    pub fn build_byte_offset(&self, base: Value, offset: Value) -> Value {
        self.build_element_address(self.integer_type(8), base, offset)
    }

    pub fn build_unaligned_load(&self, ty: Type, address: Value) -> Value {
        let load = self.build_load(ty, address);
        load.set_alignment(1);
        load
    }

    pub fn build_unaligned_store(&self, value: Value, address: Value) -> Value {
        let store = self.build_store(value, address);
        store.set_alignment(1);
        store
    }

    /// Moves an existing instruction to the insertion point.
    pub fn move_instruction(&self, instruction: Value) {
        llvm!(LLVMInstructionRemoveFromParent(instruction.0));
        llvm!(LLVMInsertIntoBuilder(self.handle, instruction.0));
    }

    pub fn build_binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildBinOp(self.handle, opcode, left.0, right.0, UNNAMED)))
    }

    define_binary_operations! {
        build_add: LLVMAdd, build_sub: LLVMSub, build_mul: LLVMMul, build_and: LLVMAnd,
        build_or: LLVMOr, build_xor: LLVMXor, build_shl: LLVMShl, build_lshr: LLVMLShr,
        build_ashr: LLVMAShr
    }

    pub fn build_not(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildNot(self.handle, value.0, UNNAMED)))
    }

    pub fn build_float_negation(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildFNeg(self.handle, value.0, UNNAMED)))
    }

    pub fn build_cast(&self, opcode: Opcode, value: Value, ty: Type) -> Value {
        Value(llvm!(LLVMBuildCast(self.handle, opcode, value.0, ty.0, UNNAMED)))
    }

    /// Sign-extends or truncates.
    pub fn build_signed_cast(&self, value: Value, ty: Type) -> Value {
        Value(llvm!(LLVMBuildIntCast2(self.handle, value.0, ty.0, 1, UNNAMED)))
    }

    pub fn build_float_compare(
        &self,
        predicate: LLVMRealPredicate,
        left: Value,
        right: Value,
    ) -> Value {
        Value(llvm!(LLVMBuildFCmp(self.handle, predicate, left.0, right.0, UNNAMED)))
    }

    /// Selects the lanes with these indexes. An index past the end gives poison.
    pub fn build_shuffle(&self, vector: Value, lanes: impl Iterator<Item = u32>) -> Value {
        let index_type = self.integer_type(32);
        let mut indexes: Vec<_> = lanes.map(|lane| index_type.constant(lane.into()).0).collect();
        llvm!({
            let mask = LLVMConstVector(indexes.as_mut_ptr(), indexes.len() as u32);
            let poison = LLVMGetPoison(vector.ty().0);
            Value(LLVMBuildShuffleVector(self.handle, vector.0, poison, mask, UNNAMED))
        })
    }

    pub fn build_splat(&self, scalar: Value, lane_count: u32) -> Value {
        let single = self.build_cast(Opcode::LLVMBitCast, scalar, scalar.ty().vector_of(1));
        self.build_shuffle(single, (0..lane_count).map(|_| 0))
    }

    pub fn build_extract_element(&self, vector: Value, index: Value) -> Value {
        Value(llvm!(LLVMBuildExtractElement(self.handle, vector.0, index.0, UNNAMED)))
    }

    pub fn build_element_address(&self, element_type: Type, base: Value, index: Value) -> Value {
        let mut index = index.0;
        Value(llvm!(LLVMBuildGEP2(self.handle, element_type.0, base.0, &mut index, 1, UNNAMED)))
    }

    pub fn build_load(&self, ty: Type, address: Value) -> Value {
        Value(llvm!(LLVMBuildLoad2(self.handle, ty.0, address.0, UNNAMED)))
    }

    pub fn build_store(&self, value: Value, address: Value) -> Value {
        Value(llvm!(LLVMBuildStore(self.handle, value.0, address.0)))
    }

    pub fn build_freeze(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildFreeze(self.handle, value.0, UNNAMED)))
    }

    pub fn build_call(&self, callee: Function, arguments: &[Value]) -> Value {
        self.build_typed_call(llvm!(LLVMGlobalGetValueType(callee.0)), callee.0, arguments)
    }

    fn build_typed_call(
        &self,
        signature: LLVMTypeRef,
        callee: LLVMValueRef,
        arguments: &[Value],
    ) -> Value {
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.0).collect();
        let (start, count) = (arguments.as_mut_ptr(), arguments.len() as u32);
        Value(llvm!(LLVMBuildCall2(self.handle, signature, callee, start, count, UNNAMED)))
    }

    /// `overload_types` selects among the forms of the intrinsic.
    pub fn build_intrinsic(
        &self,
        name: &str,
        overload_types: &[Type],
        arguments: &[Value],
    ) -> Value {
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        self.build_call(self.declare_intrinsic(id, overload_types), arguments)
    }

    /// Calls another form of the intrinsic that `call` calls.
    pub fn build_overload(
        &self,
        call: Call,
        overload_types: &[Type],
        arguments: &[Value],
    ) -> Value {
        let id = llvm!(LLVMGetIntrinsicID(LLVMGetCalledValue(call.0.0)));
        self.build_call(self.declare_intrinsic(id, overload_types), arguments)
    }

    fn declare_intrinsic(&self, id: u32, overload_types: &[Type]) -> Function {
        let mut types: Vec<_> = overload_types.iter().map(|ty| ty.0).collect();
        Function(llvm!(LLVMGetIntrinsicDeclaration(
            self.module.0,
            id,
            types.as_mut_ptr(),
            types.len()
        )))
    }

    /// Calls `llvm.experimental.constrained.NAME`, which the code generator lowers without extra
    /// floating-point exceptions.
    pub fn build_constrained(
        &self,
        name: &str,
        overload_types: &[Type],
        operands: &[Value],
        options: &[&str],
    ) -> Value {
        let options = options.iter().chain(&["fpexcept.ignore"]).map(|option| {
            llvm!({
                let context = LLVMGetModuleContext(self.module.0);
                let text = LLVMMDStringInContext2(context, option.as_ptr().cast(), option.len());
                Value(LLVMMetadataAsValue(context, text))
            })
        });
        let arguments: Vec<_> = operands.iter().copied().chain(options).collect();
        let name = format!("llvm.experimental.constrained.{name}");
        let call = self.build_intrinsic(&name, overload_types, &arguments);
        let strict = create_enum_attribute(call.0, "strictfp");
        llvm!(LLVMAddCallSiteAttribute(call.0, LLVMAttributeFunctionIndex, strict));
        call
    }

    /// Passes an integer, a float or a vector through empty inline assembly, which LLVM cannot analyze. With
    /// `has_side_effects`, LLVM cannot move the assembly either.
    pub fn build_opaque_copy(&self, value: Value, has_side_effects: bool) -> Value {
        let constraints =
            if value.ty().is_vector() || value.ty().is_float() { c"=x,0" } else { c"=r,0" };
        self.build_assembly(c"", constraints, value, has_side_effects)
    }

    /// Calls inline assembly in AT&T syntax, whose result has the type of `operand`.
    pub fn build_assembly(
        &self,
        text: &CStr,
        constraints: &CStr,
        operand: Value,
        has_side_effects: bool,
    ) -> Value {
        let mut ty = operand.ty().0;
        let signature = llvm!(LLVMFunctionType(ty, &mut ty, 1, 0));
        let assembly = llvm!(LLVMGetInlineAsm(
            signature,
            text.as_ptr(),
            text.count_bytes(),
            constraints.as_ptr(),
            constraints.count_bytes(),
            has_side_effects.into(),
            0,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        self.build_typed_call(signature, assembly, &[operand])
    }

    /// An opaque copy that LLVM may hoist or delete.
    pub fn build_pure_opaque_copy(&self, value: Value) -> Value {
        self.build_opaque_copy_with_effects(value, 0)
    }

    /// A copy of `pointer` through which a load may exceed the object. The copy counts as a read of
    /// the object, since cached alias analyses assume that a static buffer's address does not escape.
    pub fn build_unbounded_pointer(&self, pointer: Value) -> Value {
        const READS_ARGUMENT_MEMORY: u64 = 1;
        self.build_opaque_copy_with_effects(pointer, READS_ARGUMENT_MEMORY)
    }

    /// `memory_effects` is the value of the `memory` attribute.
    fn build_opaque_copy_with_effects(&self, value: Value, memory_effects: u64) -> Value {
        let copy = self.build_opaque_copy(value, false);
        for (name, value) in [("memory", memory_effects), ("nounwind", 0), ("willreturn", 0)] {
            AttributeOwner::Call(Call(copy)).set_integer(LLVMAttributeFunctionIndex, name, value);
        }
        copy
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.handle))
    }
}
