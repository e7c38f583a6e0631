//! Checks that a call goes to glibc's function.
//!
//! At compile time, the callee must be a declaration with the library's name and prototype, the
//! target must use glibc, and no `-fno-builtin` flag may apply. That is all that LLVM requires to
//! expand `memcpy` or `strcmp`, and it suffices where every implementation gives the same result.
//!
//! Code that relies on glibc's data structures or algorithms also needs [`build_origin_check`]. The
//! compiler cannot see a definition in another file, `--wrap`, `LD_PRELOAD`, or a wrapper that links
//! musl under a `-gnu` triple, but each of them changes the function's address.

use crate::idioms::matcher::{Mismatch, Require};
use crate::ir::{Builder, Call, Function, IntPredicate, Module, Opcode, Type, Value};

/// A function that only glibc has. It is at the start of the code of `libc.so.6`.
const ANCHOR_SYMBOL: &str = "gnu_get_libc_version";
/// `libc.so.6` extends further than this past the anchor, and has its `<ctype.h>`, `<stdlib.h>` and
/// `<stdio.h>` functions within this distance.
const MAX_ANCHOR_DISTANCE: u64 = 1 << 20;

/// A type in a C prototype.
#[derive(Clone, Copy)]
pub enum CType {
    Void,
    Int,
    Size,
    Pointer,
}

impl CType {
    fn matches(self, ty: Type, module: Module) -> bool {
        match self {
            CType::Void => ty.is_void(),
            CType::Int => ty == module.integer_type(32),
            CType::Size => ty == module.integer_type(64),
            CType::Pointer => ty == module.pointer_type(),
        }
    }
}

/// The name of the function that `call` calls directly.
pub fn get_callee_name<'a>(call: Call) -> Result<&'a str, Mismatch> {
    call.callee().and_then(|callee| str::from_utf8(callee.name()).ok()).or_unrelated()
}

pub fn has_prototype(function: Function, result: CType, parameters: &[CType]) -> bool {
    let module = function.module();
    result.matches(function.return_type(), module)
        && function.parameters().count() == parameters.len()
        && function.parameters().zip(parameters).all(|(value, ty)| ty.matches(value.ty(), module))
        && function.has_standard_convention()
}

/// The compile-time check, for a direct call of a library function with this prototype.
pub fn check_call(call: Call, result: CType, parameters: &[CType]) -> Result<(), Mismatch> {
    let callee = call.callee().or_unrelated()?;
    (has_prototype(callee, result, parameters) && call.arguments().count() == parameters.len())
        .or_reject("the function's prototype differs from the C library's")?;
    check_builtin(call, get_callee_name(call)?)
}

/// The compile-time check, for a call or an intrinsic that runs the library function `name`.
pub fn check_builtin(call: Call, name: &str) -> Result<(), Mismatch> {
    let caller = call.0.block().function();
    let module = caller.module();
    targets_glibc(module).or_reject("the target's C library is not glibc")?;
    (!module.defines_symbol(name) && !module.defines_symbol(ANCHOR_SYMBOL))
        .or_reject("the program defines this library function itself")?;
    let is_disabled = call.is_nobuiltin()
        || caller.has_attribute("no-builtins")
        || caller.has_attribute(&format!("no-builtin-{name}"));
    (!is_disabled).or_reject("-fno-builtin or -ffreestanding applies to the call")?;
    (!call.is_must_tail() && !call.has_operand_bundles())
        .or_reject("the call is `musttail`, or has operand bundles")
}

/// Red Hat's and SUSE's triples have no environment.
fn targets_glibc(module: Module) -> bool {
    module.triple().ends_with(b"-linux-gnu") || module.triple().ends_with(b"-linux")
}

/// The run-time check: whether the symbol `name` is resolved to an address in `libc.so.6`. It is
/// false under another C library, where the anchor is null.
pub fn build_origin_check(builder: &Builder, name: &str) -> Value {
    let (module, size_type) = (builder.block().function().module(), builder.integer_type(64));
    // Without PIC, the address of a function is that of its PLT entry. The `\x01` prefix declares
    // the same symbol again, as data, whose address comes from the GOT.
    let function = module.declare_symbol(&format!("\x01{name}"));
    let [function, anchor] = [function, module.declare_weak_symbol(ANCHOR_SYMBOL)]
        .map(|symbol| builder.build_cast(Opcode::LLVMPtrToInt, symbol, size_type));
    let distance = builder.build_sub(function, anchor);
    builder.build_compare(
        IntPredicate::LLVMIntULT,
        distance,
        size_type.constant(MAX_ANCHOR_DISTANCE),
    )
}
