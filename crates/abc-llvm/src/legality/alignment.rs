//! Removes alignment that the source declares and the program may not provide.
//!
//! `malloc` and a C++14 `std::vector` give an `alignas(32)` type 16 bytes, and many arenas give 8.
//! Such a program works as long as no instruction checks the declared alignment. A recipe can
//! introduce such instructions, by vectorizing scalar accesses or by using wider registers.

use crate::ir::{AttributeOwner, Call, Function, Opcode, Value, ValueKind};

/// No x86 instruction checks an alignment of up to this many bytes.
const UNCHECKED_BYTES: u32 = 8;
/// The alignment that SSE checks.
const SSE_BYTES: u32 = 16;

/// Lowers the alignments in `target` to those that the baseline code of `original` checks. LLVM
/// infers the true alignment of local and global variables again.
pub fn lower_alignments(original: Function, target: Function) {
    let vector_bytes = [("+avx512f", 64), ("+avx", 32)]
        .into_iter()
        .find_map(|(feature, bytes)| original.has_target_feature(feature).then_some(bytes))
        .unwrap_or(SSE_BYTES);
    lower_attributes(AttributeOwner::Function(target), target.parameters().count());
    for instruction in target.instructions().collect::<Vec<_>>() {
        match (instruction.opcode(), instruction.as_call()) {
            (Some(Opcode::LLVMLoad | Opcode::LLVMStore), _) => {
                lower_access(instruction, vector_bytes)
            }
            (_, Some(call)) if is_assumption_with_bundles(call) => instruction.erase(),
            (_, Some(call)) => {
                lower_attributes(AttributeOwner::Call(call), call.arguments().count())
            }
            _ => {}
        }
    }
}

/// Whether `call` has a `byval` argument that is aligned to more than `SSE_BYTES`. That alignment
/// is part of the ABI, so it cannot be lowered, and the caller assumes it for the copy's source.
pub fn copies_overaligned_argument(call: Call) -> bool {
    let owner = AttributeOwner::Call(call);
    (1..=call.arguments().count() as u32).any(|index| {
        owner.get(index, "byval").is_some()
            && owner.get_integer(index, "align").is_some_and(|bytes| bytes > SSE_BYTES.into())
    })
}

fn lower_access(access: Value, vector_bytes: u32) {
    access.remove_metadata("align");
    let is_store = access.opcode() == Some(Opcode::LLVMStore);
    let value = if is_store { access.operand(0) } else { access };
    let address = access.operand(is_store.into());
    if access.is_atomic() || is_allocated_by_compiler(address) {
        return;
    }
    let max_bytes = if value.ty().is_vector() { vector_bytes } else { UNCHECKED_BYTES };
    access.set_alignment(access.alignment().min(max_bytes));
}

fn is_allocated_by_compiler(address: Value) -> bool {
    let object = address.underlying_object();
    object.opcode() == Some(Opcode::LLVMAlloca)
        || object.kind() == ValueKind::LLVMGlobalVariableValueKind
}

/// Whether `call` is an `llvm.assume` with operand bundles, as from `__builtin_assume_aligned`.
fn is_assumption_with_bundles(call: Call) -> bool {
    call.is_intrinsic() && call.builtin_name() == Some(b"assume") && call.has_operand_bundles()
}

/// Index 0 is the return value, and the parameters follow.
fn lower_attributes(owner: AttributeOwner, parameter_count: usize) {
    for index in 0..=parameter_count as u32 {
        let is_checked =
            owner.get_integer(index, "align").is_some_and(|bytes| bytes > UNCHECKED_BYTES.into());
        let is_guaranteed = || match owner {
            _ if owner.get(index, "byval").is_some() => true,
            AttributeOwner::Call(call) if index > 0 => {
                is_allocated_by_compiler(call.0.operand(index as usize - 1))
            }
            _ => false,
        };
        if is_checked && !is_guaranteed() {
            owner.set_integer(index, "align", UNCHECKED_BYTES.into());
        }
    }
}
