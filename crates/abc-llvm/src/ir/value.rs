//! The methods of instructions, arguments and constants.

use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::{
    LLVMFastMathAllowReassoc, LLVMFastMathFlags, LLVMFastMathNoNaNs, LLVMFastMathNoSignedZeros,
    LLVMRealPredicate,
};

use super::c_api::{iterate_list, non_null};
use super::{Block, Call, Function, Opcode, Type, Value, ValueKind};
use crate::ffi::{self, FfiString, llvm};

impl Value {
    pub fn kind(self) -> ValueKind {
        llvm!(LLVMGetValueKind(self.0))
    }

    /// `None` for anything but an instruction.
    pub fn opcode(self) -> Option<Opcode> {
        (self.kind() == ValueKind::LLVMInstructionValueKind)
            .then(|| llvm!(LLVMGetInstructionOpcode(self.0)))
    }

    pub fn is_constant(self) -> bool {
        llvm!(LLVMIsConstant(self.0)) != 0
    }

    pub fn as_float(self) -> Option<f64> {
        (self.kind() == ValueKind::LLVMConstantFPValueKind)
            .then(|| llvm!(LLVMConstRealGetDouble(self.0, &mut 0)))
    }

    pub fn as_integer(self) -> Option<i64> {
        let fits =
            self.kind() == ValueKind::LLVMConstantIntValueKind && self.ty().element_bits() <= 64;
        fits.then(|| llvm!(LLVMConstIntGetSExtValue(self.0)))
    }

    /// The predicate of a comparison, such as `IntSLT`.
    pub fn format_predicate(self) -> Option<String> {
        let name = match self.opcode()? {
            Opcode::LLVMICmp => format!("{:?}", llvm!(LLVMGetICmpPredicate(self.0))),
            Opcode::LLVMFCmp => format!("{:?}", llvm!(LLVMGetFCmpPredicate(self.0))),
            _ => return None,
        };
        Some(name.replace("LLVM", ""))
    }

    /// Returns the number of uses, up to `limit`.
    pub fn count_uses(self, limit: usize) -> u32 {
        iterate_list(llvm!(LLVMGetFirstUse(self.0)), LLVMGetNextUse).take(limit).count() as u32
    }

    /// The name of a global.
    pub fn symbol_name<'a>(self) -> &'a [u8] {
        FfiString::from_getter(|length| llvm!(LLVMGetValueName2(self.0, length))).bytes()
    }

    pub fn is_constant_global(self) -> bool {
        self.kind() == ValueKind::LLVMGlobalVariableValueKind
            && llvm!(LLVMIsGlobalConstant(self.0)) != 0
    }

    pub fn ty(self) -> Type {
        Type(llvm!(LLVMTypeOf(self.0)))
    }

    pub fn operand(self, index: usize) -> Value {
        Value(llvm!(LLVMGetOperand(self.0, index as u32)))
    }

    pub fn operand_count(self) -> usize {
        llvm!(LLVMGetNumOperands(self.0)) as usize
    }

    pub fn operands(self) -> impl Iterator<Item = Value> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    /// Calls `visit` with the textual IR of each number in a constant.
    pub fn visit_numeric_constants(self, visit: &mut impl FnMut(&[u8])) {
        use ValueKind::*;
        match self.kind() {
            LLVMConstantIntValueKind
            | LLVMConstantFPValueKind
            | LLVMConstantDataVectorValueKind
            | LLVMConstantDataArrayValueKind => {
                let text = llvm!(LLVMPrintValueToString(self.0));
                visit(llvm!(std::ffi::CStr::from_ptr(text)).to_bytes());
                llvm!(LLVMDisposeMessage(text));
            }
            LLVMConstantVectorValueKind
            | LLVMConstantArrayValueKind
            | LLVMConstantStructValueKind => {
                self.operands().for_each(|element| element.visit_numeric_constants(visit));
            }
            _ => {}
        }
    }

    /// The parent of an instruction.
    pub fn block(self) -> Block {
        Block(llvm!(LLVMGetInstructionParent(self.0)))
    }

    pub fn users(self) -> impl Iterator<Item = Value> {
        let uses = iterate_list(llvm!(LLVMGetFirstUse(self.0)), LLVMGetNextUse);
        uses.map(|value_use| Value(llvm!(LLVMGetUser(value_use))))
    }

    pub fn set_operand(self, index: usize, operand: Value) {
        llvm!(LLVMSetOperand(self.0, index as u32, operand.0))
    }

    pub fn is_phi(self) -> bool {
        self.opcode() == Some(Opcode::LLVMPHI)
    }

    /// Whether it is an integer constant with all bits set, or a vector of such.
    pub fn is_all_ones(self) -> bool {
        self.ty().is_integer() && self.0 == llvm!(LLVMConstAllOnes(self.ty().0))
    }

    pub fn is_atomic(self) -> bool {
        llvm!(LLVMIsAtomic(self.0)) != 0
    }

    /// The alignment of a load or a store, in bytes.
    pub fn alignment(self) -> u32 {
        llvm!(LLVMGetAlignment(self.0))
    }

    pub fn set_alignment(self, bytes: u32) {
        llvm!(LLVMSetAlignment(self.0, bytes))
    }

    pub fn float_predicate(self) -> LLVMRealPredicate {
        llvm!(LLVMGetFCmpPredicate(self.0))
    }

    /// `None` for a value that cannot have fast-math flags.
    fn fast_math_flags(self) -> Option<LLVMFastMathFlags> {
        let has_flags = self.opcode().is_some() && llvm!(LLVMCanValueUseFastMathFlags(self.0)) != 0;
        has_flags.then(|| llvm!(LLVMGetFastMathFlags(self.0)))
    }

    pub fn copy_fast_math_flags(self, source: Value) {
        if let Some(flags) = self.fast_math_flags().and(source.fast_math_flags()) {
            llvm!(LLVMSetFastMathFlags(self.0, flags))
        }
    }

    pub fn allows_reassociation(self) -> bool {
        self.fast_math_flags().is_some_and(|flags| flags & LLVMFastMathAllowReassoc != 0)
    }

    pub fn ignores_zero_sign(self) -> bool {
        self.fast_math_flags().is_some_and(|flags| flags & LLVMFastMathNoSignedZeros != 0)
    }

    pub fn assumes_no_nans(self) -> bool {
        self.fast_math_flags().is_some_and(|flags| flags & LLVMFastMathNoNaNs != 0)
    }

    pub fn get_metadata(self, name: &str) -> Option<Value> {
        non_null(llvm!(LLVMGetMetadata(self.0, self.metadata_kind(name)))).map(Value)
    }

    pub fn set_metadata(self, name: &str, node: Value) {
        llvm!(LLVMSetMetadata(self.0, self.metadata_kind(name), node.0))
    }

    /// Attaches a number to the instruction, as metadata of this name.
    pub fn set_integer_metadata(self, name: &str, number: u32) {
        llvm!({
            let context = LLVMGetValueContext(self.0);
            let number = LLVMConstInt(LLVMInt32TypeInContext(context), number.into(), 0);
            let node = LLVMMDNodeInContext2(context, &mut LLVMValueAsMetadata(number), 1);
            LLVMSetMetadata(self.0, self.metadata_kind(name), LLVMMetadataAsValue(context, node));
        })
    }

    /// Returns the number that [`Value::set_integer_metadata`] attached.
    pub fn get_integer_metadata(self, name: &str) -> Option<u32> {
        self.get_metadata(name)?.operand(0).as_integer().map(|number| number as u32)
    }

    pub fn take_integer_metadata(self, name: &str) -> Option<u32> {
        self.get_integer_metadata(name).inspect(|_| self.remove_metadata(name))
    }

    pub fn remove_metadata(self, name: &str) {
        llvm!(LLVMSetMetadata(self.0, self.metadata_kind(name), null_mut()))
    }

    /// Replaces all uses of the instruction with `replacement`, and erases it.
    pub fn replace_with(self, replacement: Value) {
        llvm!(LLVMReplaceAllUsesWith(self.0, replacement.0));
        self.erase();
    }

    pub fn erase(self) {
        llvm!(LLVMInstructionEraseFromParent(self.0))
    }

    pub fn underlying_object(self) -> Value {
        Value(llvm!(ffi::abc_get_underlying_object(self.0)))
    }

    pub fn as_defined_function(self) -> Option<Function> {
        let function =
            (self.kind() == ValueKind::LLVMFunctionValueKind).then_some(Function(self.0));
        function.filter(|function| function.is_defined())
    }

    pub fn as_call(self) -> Option<Call> {
        matches!(self.opcode()?, Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr)
            .then_some(Call(self))
    }

    pub(super) fn metadata_kind(self, name: &str) -> u32 {
        let context = llvm!(LLVMGetValueContext(self.0));
        llvm!(LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32))
    }

    /// The names of the loop properties on a branch, such as `llvm.loop.unroll.count`.
    pub fn list_loop_properties<'a>(self) -> Vec<&'a [u8]> {
        let is_node =
            |value: &Value| !value.0.is_null() && !llvm!(LLVMIsAMDNode(value.0)).is_null();
        let node = self.get_metadata("llvm.loop");
        let properties = node.into_iter().flat_map(Value::operands).filter(is_node);
        let names = properties.filter_map(|property| non_null(property.operands().next()?.0));
        let read_string =
            |name| FfiString::from_u32_getter(|length| llvm!(LLVMGetMDString(name, length)));
        names.map(|name| read_string(name).bytes()).collect()
    }
}
