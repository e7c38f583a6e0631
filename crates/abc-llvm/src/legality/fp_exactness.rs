//! Keeps floating-point results bit-identical to the baseline's.
//!
//! LLVM's constant folder and the generated code disagree on two kinds of operation:
//!
//! - inexact library functions, such as `sinf` and `pow`;
//! - `llvm.fmuladd`. With three constants it is folded fused, although plain x86-64 runs it unfused.
//!   With two constant factors it is folded unfused, although an FMA target runs it fused.
//!
//! So any change to which operands become constant can change a result. There are two defenses:
//!
//! - **Lowering**, for a recipe. Multiply-adds become what the code generator would emit, after
//!   which every fold is exact. That equals the baseline's result unless the baseline folds one
//!   itself, which `fold_check.rs` detects.
//! - **Pinning**, for a recipe's library calls, and for PGO and LTO, which change inlining
//!   everywhere. The operations are marked `nobuiltin`, so that they always give their run-time
//!   result.

use abc_plan::INEXACT_LIBM_FUNCTIONS;

use super::min_max;
use crate::analysis::{PassContext, PotentialConstants};
use crate::ir::{Builder, Call, Function, Module, Opcode, Value};

/// Marks a function whose floats are pinned.
const PINNED_ATTRIBUTE: &str = "abc-pinned";
/// Marks a function in which even the calls that every pipeline would rewrite are pinned. The
/// baseline's passes have had their chance, so an action would make such a call rewritable.
const STRICT_ATTRIBUTE: &str = "abc-pinned-strictly";

/// Whether `call` calls one of `names`, or its `float` or `long double` variant.
pub(super) fn calls_any_of(call: Call, names: &[&str]) -> bool {
    call.builtin_name().is_some_and(|name| {
        let is_variant = |rest: &[u8]| matches!(rest, b"" | b"f" | b"l");
        names.iter().any(|stem| name.strip_prefix(stem.as_bytes()).is_some_and(is_variant))
    })
}

pub fn is_inexact(call: Call) -> bool {
    calls_any_of(call, INEXACT_LIBM_FUNCTIONS)
}

/// LLVM folds single precision in double, rewrites powers, and folds `exp2` and `exp10` with `pow`.
/// It evaluates any other call with the C library's function of the same name.
fn differs_when_folded(call: Call) -> bool {
    is_inexact(call)
        && (call.0.ty().element_bits() < 64
            || calls_any_of(call, &["exp2", "exp10", "pow", "powi"]))
}

/// Whether making an operand of `call` constant, or no longer constant, could change its result. The
/// vectorizer can replace a pinned intrinsic by an unpinned one with constant operands.
pub fn is_sensitive_to_folding(call: Call) -> bool {
    differs_when_folded(call) && (call.is_intrinsic() || !call.is_nobuiltin())
}

pub fn has_fma(function: Function) -> bool {
    function.has_target_feature("+fma") || function.has_target_feature("+fma4")
}

fn find_multiply_adds(function: Function) -> Vec<Call> {
    let calls = function.calls();
    calls.filter(|call| call.builtin_name() == Some(b"fmuladd")).collect()
}

/// Whether the code generator emits an FMA instruction for the `llvm.fmuladd` `call` in `function`.
fn is_lowered_to_fma(call: Call, function: Function) -> bool {
    let ty = call.0.ty();
    let is_half = ty.element_bits() == 16;
    ty.is_sse_float()
        && if is_half { function.has_target_feature("+avx512fp16") } else { has_fma(function) }
}

pub fn has_multiply_adds(function: Function) -> bool {
    !find_multiply_adds(function).is_empty()
}

/// Lowers each multiply-add as the code generator would: to `llvm.fma`, or to a product and a sum.
pub fn lower_multiply_adds(function: Function) {
    for call in find_multiply_adds(function) {
        if is_lowered_to_fma(call, function) {
            fuse_multiply_add(call)
        } else {
            unfuse_multiply_add(call)
        }
    }
}

/// Inlines `callee` at `call`, and returns whether that was possible. The inliner folds constants as
/// it copies, so the floats are made exact first.
pub fn inline_exactly(call: Call, callee: Function) -> bool {
    if !has_multiply_adds(callee) && !callee.calls().any(is_sensitive_to_folding) {
        return call.inline();
    }
    let lowered = callee.copy_as(b"");
    lower_multiply_adds(lowered);
    pin_library_calls(lowered);
    call.set_callee(lowered);
    let is_inlined = call.inline();
    if !is_inlined {
        call.set_callee(callee);
    }
    lowered.erase();
    is_inlined
}

fn unfuse_multiply_add(call: Call) {
    let [left, right, addend] = [0, 1, 2].map(|index| call.0.operand(index));
    let builder = Builder::before(call.0);
    let product = builder.build_binary(Opcode::LLVMFMul, left, right);
    let sum = builder.build_binary(Opcode::LLVMFAdd, product, addend);
    product.copy_fast_math_flags(call.0);
    sum.copy_fast_math_flags(call.0);
    call.0.replace_with(sum);
}

fn fuse_multiply_add(call: Call) {
    let arguments: Vec<Value> = call.arguments().collect();
    let fused = Builder::before(call.0).build_intrinsic("llvm.fma", &[call.0.ty()], &arguments);
    fused.copy_fast_math_flags(call.0);
    call.0.replace_with(fused);
}

/// The calls whose result may change if an argument becomes constant.
fn find_foldable_calls(function: Function) -> impl Iterator<Item = Call> {
    let is_strict = function.has_attribute(STRICT_ATTRIBUTE);
    let calls = function.calls();
    calls
        .filter(move |&call| differs_when_folded(call) && (is_strict || !is_always_rewritten(call)))
}

/// Whether every pipeline transforms `call` identically: it folds it, or rewrites it to a product,
/// a square root or an exponential.
fn is_always_rewritten(call: Call) -> bool {
    let is_simple_power = || {
        let [base, exponent] = [0, 1].map(|index| call.0.operand(index).as_float());
        base.is_some_and(|base| base == 10.0 || base.log2().fract() == 0.0)
            || exponent.is_some_and(|exponent| [0.0, 0.5, 1.0, 2.0].contains(&exponent.abs()))
    };
    call.arguments().all(Value::is_constant)
        || (calls_any_of(call, &["pow"]) && call.arguments().count() == 2 && is_simple_power())
}

pub fn has_foldable_floats(function: Function) -> bool {
    has_multiply_adds(function) || find_foldable_calls(function).next().is_some()
}

/// Makes every operation of `function` give its run-time result, whatever PGO or LTO inlines.
///
/// It does not split multiply-adds, which would then be vectorized differently. So the wrapper can
/// compare the pinned and the unpinned baseline code: if they are equal, pinning changed no result.
pub fn pin_floats(function: Function) {
    function.set_attribute(PINNED_ATTRIBUTE, "");
    for call in find_multiply_adds(function) {
        if is_lowered_to_fma(call, function) {
            fuse_multiply_add(call)
        } else {
            call.set_nobuiltin()
        }
    }
    find_foldable_calls(function).for_each(Call::set_nobuiltin);
}

/// Keeps a recipe from folding the inexact library calls of `function`, if it has any.
pub fn pin_library_calls(function: Function) {
    if function.calls().any(differs_when_folded) {
        function.set_attribute(STRICT_ATTRIBUTE, "");
        pin_floats(function);
    }
}

/// Whether different inlining could change a result of the module even if it is pinned: the sign
/// of a zero from `fmax`, or a multiply-add that is fused once inlined into a function with FMA.
pub fn has_unpinnable_floats(module: Module) -> bool {
    let mut calls = module.definitions().flat_map(Function::calls);
    let has_unfused = |function| !has_fma(function) && has_multiply_adds(function);
    calls.any(min_max::is_min_or_max)
        || (module.definitions().any(has_fma) && module.definitions().any(has_unfused))
}

pub fn is_pinned(function: Function) -> bool {
    function.has_attribute(PINNED_ATTRIBUTE)
}

/// Called after `pass` has changed `function`. If the function is pinned, pins its new calls too.
pub fn maintain_pinning(function: Function, pass: &[u8]) {
    let creates_calls = matches!(
        pass,
        b"LoopVectorizePass" | b"SLPVectorizerPass" | b"VectorCombinePass" | b"InstCombinePass"
    );
    let creates_constants = matches!(
        pass,
        b"SROAPass" | b"EarlyCSEPass" | b"InstCombinePass" | b"GVNPass" | b"SCCPPass"
    );
    if creates_calls && is_pinned(function) {
        pin_floats(function);
    }
    if creates_constants && is_pinned(function) {
        allow_exact_folds(function);
    }
}

/// Unpins the operations with constant operands whose folded and run-time results are equal. The
/// baseline folds them too.
fn allow_exact_folds(function: Function) {
    for call in function.calls().collect::<Vec<_>>() {
        let operands: Option<Vec<f64>> = call.arguments().map(Value::as_float).collect();
        let is_single = call.0.ty().element_bits() == 32;
        match operands.as_deref().filter(|_| call.0.ty().is_sse_float() && call.is_nobuiltin()) {
            Some(&[a, b, c]) if call.builtin_name() == Some(b"fmuladd") => {
                let [x, y, z] = [a, b, c].map(|operand| operand as f32);
                let is_exact = if is_single {
                    x.mul_add(y, z).to_bits() == (x * y + z).to_bits()
                } else {
                    a.mul_add(b, c).to_bits() == (a * b + c).to_bits()
                };
                if is_exact && call.0.ty().element_bits() >= 32 {
                    unfuse_multiply_add(call);
                }
            }
            Some([0.0]) if calls_any_of(call, &["sin", "cos", "tan", "exp", "exp2"]) => {
                call.clear_nobuiltin()
            }
            _ => {}
        }
    }
}

fn may_trap(instruction: Value) -> bool {
    let is_square_root = instruction.as_call().is_some_and(|call| calls_any_of(call, &["sqrt"]));
    let has_safe_divisor =
        || instruction.operand(1).as_float().is_some_and(|divisor| divisor.abs() >= 1.0);
    is_square_root || (instruction.opcode() == Some(Opcode::LLVMFDiv) && !has_safe_divisor())
}

/// Whether `function` has a square root or a division that may trap. A Fortran program can trap on
/// exceptions and reports them at `stop`, and flang does not tell LLVM.
pub fn may_raise_exceptions(function: Function) -> bool {
    function.instructions().any(may_trap)
}

/// Whether unrolling, peeling or jump threading may make an operation constant whose folded result
/// differs from its run-time result.
pub fn may_fold_inexactly(context: PassContext, function: Function) -> bool {
    let multiply_adds = if is_pinned(function) { Vec::new() } else { find_multiply_adds(function) };
    let inexact: Vec<Call> =
        function.calls().filter(|&call| is_sensitive_to_folding(call)).collect();
    if multiply_adds.is_empty() && inexact.is_empty() {
        return false;
    }
    let constants = PotentialConstants::compute(&context.analyze_function(function));
    let may_fold = |&call: &Call| {
        let operand_count = if is_lowered_to_fma(call, function) { 2 } else { 3 };
        call.arguments().take(operand_count).all(|value| constants.may_be_constant(value))
    };
    multiply_adds.iter().any(may_fold)
        || inexact
            .iter()
            .any(|call| call.arguments().any(|value| constants.may_become_constant(value)))
}
