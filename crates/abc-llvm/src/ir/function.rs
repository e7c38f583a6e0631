//! The methods of functions.

use std::ptr::null_mut;

use llvm_sys::comdat::LLVMGetComdat;
use llvm_sys::core::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage};

use super::c_api::{
    NO_CALLER_SAVED_REGISTERS, create_enum_attribute, create_string_attribute, get_attribute_kind,
    is_standard_convention, iterate_list, non_null,
};
use super::{AttributeOwner, Block, Call, Function, Module, Type, Value};
use crate::ffi::{self, ControlFlowInfo, FfiString, llvm};

impl Function {
    pub fn name<'a>(self) -> &'a [u8] {
        self.value().symbol_name()
    }

    /// The name, for plans and reports.
    pub fn display_name(self) -> String {
        String::from_utf8_lossy(self.name()).into_owned()
    }

    /// The name of a declaration, if it has only the characters of a C identifier.
    pub fn library_name<'a>(self) -> Option<&'a str> {
        let is_identifier =
            |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        str::from_utf8(self.name()).ok().filter(|name| !self.is_defined() && is_identifier(name))
    }

    /// The name of the CPU whose cost model and scheduling model apply to the function.
    pub fn tune_cpu(self) -> String {
        self.attribute("tune-cpu").or(self.attribute("target-cpu")).unwrap_or_default().to_owned()
    }

    pub fn calls(self) -> impl Iterator<Item = Call> {
        self.instructions().filter_map(Value::as_call)
    }

    /// The callee of each direct call.
    pub fn callees(self) -> impl Iterator<Item = Function> {
        self.calls().filter_map(Call::callee)
    }

    pub fn module(self) -> Module {
        Module(llvm!(LLVMGetGlobalParent(self.0)))
    }

    pub fn has_explicit_section(self) -> bool {
        !llvm!(LLVMGetSection(self.0)).is_null()
    }

    pub fn is_defined(self) -> bool {
        llvm!(LLVMIsDeclaration(self.0)) == 0
    }

    pub fn is_internal(self) -> bool {
        use LLVMLinkage::*;
        matches!(llvm!(LLVMGetLinkage(self.0)), LLVMInternalLinkage | LLVMPrivateLinkage)
    }

    /// Whether every definition that a call may reach at run time behaves like this one.
    pub fn has_exact_semantics(self) -> bool {
        use LLVMLinkage::*;
        const FLAG: &str = "SemanticInterposition";
        match llvm!(LLVMGetLinkage(self.0)) {
            LLVMExternalLinkage => {
                llvm!(LLVMGetModuleFlag(self.module().0, FLAG.as_ptr().cast(), FLAG.len()))
                    .is_null()
            }
            LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage => true,
            _ => self.is_internal(),
        }
    }

    pub fn remove_personality(self) {
        llvm!(LLVMSetPersonalityFn(self.0, null_mut()))
    }

    pub fn set_internal(self, is_internal: bool) {
        use LLVMLinkage::*;
        llvm!(LLVMSetLinkage(
            self.0,
            if is_internal { LLVMInternalLinkage } else { LLVMExternalLinkage }
        ))
    }

    pub fn has_comdat(self) -> bool {
        !llvm!(LLVMGetComdat(self.0)).is_null()
    }

    pub fn has_address_taken_block(self) -> bool {
        llvm!(ffi::abc_has_address_taken_block(self.0))
    }

    pub fn has_standard_convention(self) -> bool {
        is_standard_convention(llvm!(LLVMGetFunctionCallConv(self.0)))
            && !self.has_attribute(NO_CALLER_SAVED_REGISTERS)
    }

    /// Whether data or code precedes its first instruction, as with CFI type tags.
    pub fn has_prefix_or_prologue(self) -> bool {
        llvm!(LLVMHasPrefixData(self.0) != 0 || LLVMHasPrologueData(self.0) != 0)
            || self.has_attribute("patchable-function-prefix")
            || self.has_metadata(&["type", "kcfi_type", "func_sanitize", "pcsections"])
    }

    fn has_metadata(self, names: &[&str]) -> bool {
        let kinds = llvm!({
            let mut count = 0;
            let entries = LLVMGlobalCopyAllMetadata(self.0, &mut count);
            let kind = |index| LLVMValueMetadataEntriesGetKind(entries, index as u32);
            let kinds: Vec<u32> = (0..count).map(kind).collect();
            LLVMDisposeValueMetadataEntries(entries);
            kinds
        });
        names.iter().any(|name| kinds.contains(&self.value().metadata_kind(name)))
    }

    pub fn is_profiled(self) -> bool {
        self.has_metadata(&["prof"])
    }

    pub fn is_hot_by_profile(self) -> bool {
        llvm!(ffi::abc_is_hot_by_profile(self.0))
    }

    pub fn drop_profile(self) {
        let kind = self.value().metadata_kind("prof");
        llvm!(LLVMGlobalEraseMetadata(self.0, kind));
        self.instructions()
            .for_each(|instruction| llvm!(LLVMSetMetadata(instruction.0, kind, null_mut())));
    }

    pub fn value(self) -> Value {
        Value(self.0)
    }

    pub fn return_type(self) -> Type {
        Type(llvm!(LLVMGetReturnType(LLVMGlobalGetValueType(self.0))))
    }

    pub fn parameters(self) -> impl Iterator<Item = Value> {
        iterate_list(llvm!(LLVMGetFirstParam(self.0)), LLVMGetNextParam).map(Value)
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        iterate_list(llvm!(LLVMGetFirstBasicBlock(self.0)), LLVMGetNextBasicBlock).map(Block)
    }

    pub fn instructions(self) -> impl Iterator<Item = Value> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn analyze_control_flow(self) -> Vec<(Block, ControlFlowInfo)> {
        let mut infos = vec![ControlFlowInfo::default(); self.blocks().count()];
        llvm!(ffi::abc_analyze_control_flow(self.0, infos.as_mut_ptr()));
        self.blocks().zip(infos).collect()
    }

    pub fn count_instructions(self) -> u32 {
        self.instructions().count() as u32
    }

    /// Whether it has the enum or string attribute `name`.
    pub fn has_attribute(self, name: &str) -> bool {
        match get_attribute_kind(name) {
            0 => self.attribute(name).is_some(),
            kind => !llvm!(LLVMGetEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, kind))
                .is_null(),
        }
    }

    /// The value of the string attribute `name`.
    pub fn attribute<'a>(self, name: &str) -> Option<&'a str> {
        let (key, length) = (name.as_ptr().cast(), name.len() as u32);
        let attribute = non_null(llvm!(LLVMGetStringAttributeAtIndex(
            self.0,
            LLVMAttributeFunctionIndex,
            key,
            length
        )))?;
        let value = FfiString::from_u32_getter(|length| {
            llvm!(LLVMGetStringAttributeValue(attribute, length))
        });
        str::from_utf8(value.bytes()).ok()
    }

    pub fn set_attribute(self, name: &str, value: &str) {
        let attribute = create_string_attribute(self.0, name, value);
        llvm!(LLVMAddAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute))
    }

    pub fn copy_attribute(self, name: &str, source: Function) {
        let attribute = AttributeOwner::Function(source).get(LLVMAttributeFunctionIndex, name);
        if let Some(attribute) = attribute {
            llvm!(LLVMAddAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute))
        }
    }

    pub fn remove_attribute(self, name: &str) {
        llvm!(LLVMRemoveStringAttributeAtIndex(
            self.0,
            LLVMAttributeFunctionIndex,
            name.as_ptr().cast(),
            name.len() as u32
        ))
    }

    /// Marks it `optnone`, which minimizes its compile time.
    pub fn disable_optimization(self) {
        for kind in ["alwaysinline", "optsize", "minsize"].map(get_attribute_kind) {
            llvm!(LLVMRemoveEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, kind));
        }
        for name in ["noinline", "optnone"] {
            llvm!(LLVMAddAttributeAtIndex(
                self.0,
                LLVMAttributeFunctionIndex,
                create_enum_attribute(self.0, name)
            ));
        }
    }

    pub fn has_target_feature(self, feature: &str) -> bool {
        self.attribute("target-features")
            .is_some_and(|list| list.split(',').any(|item| item == feature))
    }

    /// Places the function's entry `offset` bytes into a cache line, unless that violates its
    /// declared alignment or it already has prefix or prologue data.
    pub fn set_cache_line_offset(self, offset: u32) {
        const CACHE_LINE_BYTES: u32 = 64;
        const INT3_PADDING: [u8; CACHE_LINE_BYTES as usize] = [0xcc; _];
        let declared_alignment = llvm!(LLVMGetAlignment(self.0));
        if offset > 0
            && (self.has_prefix_or_prologue() || !offset.is_multiple_of(declared_alignment.max(1)))
        {
            return;
        }
        llvm!(LLVMSetAlignment(self.0, declared_alignment.max(CACHE_LINE_BYTES)));
        if offset > 0 {
            let context = llvm!(LLVMGetValueContext(self.0));
            let padding = llvm!(LLVMConstStringInContext2(
                context,
                INT3_PADDING.as_ptr().cast(),
                offset as usize,
                1
            ));
            llvm!(LLVMSetPrefixData(self.0, padding));
        }
    }

    /// Disables unrolling of the loops that are entered less than `frequency` times per call.
    pub fn disable_unrolling_of_cold_loops(self, frequency: f64) {
        llvm!(ffi::abc_disable_unrolling_of_cold_loops(self.0, frequency))
    }

    /// Erases its calls of `llvm.NAME`, which must return nothing.
    pub fn erase_intrinsic_calls(self, name: &[u8]) {
        let calls: Vec<_> = self
            .calls()
            .filter(|call| call.is_intrinsic() && call.builtin_name() == Some(name))
            .collect();
        calls.into_iter().for_each(|call| call.0.erase());
    }

    /// Creates an internal copy with this `name`.
    pub fn copy_as(self, name: &[u8]) -> Function {
        Function(llvm!(ffi::abc_copy_function(self.0, FfiString::new(name))))
    }

    /// Moves the name, linkage and uses to `copy`. This function becomes internal, as `new_name`.
    pub fn replace_with_copy(self, copy: Function, new_name: &[u8]) {
        llvm!(ffi::abc_replace_with_copy(self.0, FfiString::new(new_name), copy.0))
    }

    pub fn erase(self) {
        llvm!(LLVMDeleteFunction(self.0))
    }
}
