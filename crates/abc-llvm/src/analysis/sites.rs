//! A function's sites, and their IDs.

use std::collections::HashMap;

use abc_plan::SiteId;

use super::{Analyses, Loop};
use crate::ir::{Block, Call, Opcode, Value, ValueKind};

/// Holds the ID that a site had before the first action changed the function.
const ID_TAG: &str = "abc.site";
/// The intrinsics that are sites, since the code generator may lower them to calls.
const LIBRARY_INTRINSICS: &[&[u8]] = &[
    b"memcpy", b"memmove", b"memset", b"floor", b"ceil", b"trunc", b"round", b"rint", b"lround",
    b"llround", b"ldexp",
];

/// A loop or a call.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    Loop(Loop<'a>),
    Call(Call),
}

impl<'a> Site<'a> {
    /// The loops in preorder, then the calls in layout order.
    pub fn list_all(analyses: &'a Analyses) -> Vec<Site<'a>> {
        let loops = analyses.list_loops().into_iter().map(Site::Loop);
        let calls = analyses.function.calls().filter(|&call| is_site(call)).map(Site::Call);
        loops.chain(calls).collect()
    }

    /// Like [`Site::list_all`], with each site's ID. Sites with equal hashes are numbered in order.
    pub fn list_with_ids(analyses: &'a Analyses) -> Vec<(Site<'a>, SiteId)> {
        let mut counts: HashMap<u32, u32> = HashMap::new();
        let identify = |site: Site<'a>| {
            let hash = site.compute_hash();
            let count = counts.entry(hash).or_default();
            *count += 1;
            (site, SiteId(hash.wrapping_add(*count)))
        };
        Site::list_all(analyses).into_iter().map(identify).collect()
    }

    /// Hashes a multiset, so the order of instructions and blocks does not matter.
    fn compute_hash(self) -> u32 {
        match self {
            Site::Loop(target) => {
                let operations = target.instructions().filter(|&value| is_stable_operation(value));
                operations.map(hash_operation).fold(0, u32::wrapping_add)
            }
            Site::Call(call) => {
                let arguments = call.arguments().map(hash_argument);
                arguments.fold(hash_operation(call.0), |hash, next| hash.rotate_left(5) ^ next)
            }
        }
    }

    /// The loop's header, or the call's block.
    pub fn block(self) -> Block {
        match self {
            Site::Loop(target) => target.header(),
            Site::Call(call) => call.0.block(),
        }
    }

    /// Records the ID, since actions and passes change the hash.
    pub fn set_id(self, id: SiteId) {
        self.set_tag(ID_TAG, id.0)
    }

    /// The ID that [`Site::set_id`] recorded.
    pub fn get_id(self) -> Option<SiteId> {
        self.get_tag(ID_TAG).map(SiteId)
    }

    /// Attaches a number that survives most of LLVM's passes. A copy of the site has it too.
    pub fn set_tag(self, name: &str, value: u32) {
        match self {
            Site::Loop(target) => target.set_property(name, value),
            Site::Call(call) => call.0.set_integer_metadata(name, value),
        }
    }

    pub fn get_tag(self, name: &str) -> Option<u32> {
        match self {
            Site::Loop(target) => target.get_property(name),
            Site::Call(call) => call.0.get_integer_metadata(name),
        }
    }
}

fn is_site(call: Call) -> bool {
    let may_call_library =
        || call.builtin_name().is_some_and(|name| LIBRARY_INTRINSICS.contains(&name));
    !call.is_inline_assembly() && (!call.is_intrinsic() || may_call_library())
}

/// An edit elsewhere in the function can add or remove phis, branches, casts and address arithmetic.
fn is_stable_operation(value: Value) -> bool {
    use Opcode::*;
    let is_incidental = matches!(
        value.opcode(),
        Some(LLVMPHI | LLVMBr | LLVMGetElementPtr | LLVMZExt | LLVMSExt | LLVMTrunc | LLVMFreeze)
    );
    let is_marker =
        |call: Call| matches!(call.builtin_name(), Some(b"lifetime" | b"assume" | b"experimental"));
    !is_incidental && !value.as_call().is_some_and(is_marker)
}

/// Hashes the opcode, the type that it accesses, and the callee or the global that it accesses.
fn hash_operation(value: Value) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    // A new local variable with a destructor turns a `call` into an `invoke`.
    let opcode = if value.as_call().is_some() { Some(Opcode::LLVMCall) } else { value.opcode() };
    hasher.update(&[opcode.map_or(0, |opcode| opcode as u8)]);
    if let Some(address) = value.access_address() {
        hasher.update(&value.access_type().element_bits().to_le_bytes());
        hasher.update(get_global_stem(address.underlying_object()));
    }
    if let Some(call) = value.as_call() {
        hasher.update(get_global_stem(call.called_value()));
    }
    hasher.finalize()
}

/// Whether an argument is a parameter, a phi or a load depends on the code around the call, so
/// only a global counts.
fn hash_argument(value: Value) -> u32 {
    let object = if value.ty().is_pointer() { value.underlying_object() } else { value };
    crc32fast::hash(get_global_stem(object))
}

/// The name of a global up to its first dot, after which LLVM and LTO append numbers. It is empty
/// for any other value.
fn get_global_stem<'a>(value: Value) -> &'a [u8] {
    use ValueKind::{LLVMFunctionValueKind, LLVMGlobalVariableValueKind};
    let is_global = matches!(value.kind(), LLVMFunctionValueKind | LLVMGlobalVariableValueKind);
    let name = if is_global { value.symbol_name() } else { b"" };
    let name = name.strip_prefix(b"llvm.").unwrap_or(name);
    name.split(|&byte| byte == b'.').next().unwrap_or_default()
}
