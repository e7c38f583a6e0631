//! `math`: expands calls of exactly specified `float` and `double` functions inline.
//!
//! On x86-64 a call clobbers every vector register, and keeps its loop from being vectorized.
//!
//! | module | functions |
//! |---|---|
//! | `rounding.rs` | `floor`, `ceil`, `trunc`, `round`, `rint`, `lrint`, `lround` |
//! | `exponent.rs` | `ldexp`, `scalbn`, `frexp` |
//! | `square_root.rs` | `sqrt` where it must set `errno` |
//!
//! Each expansion gives the library's result and `errno` in every rounding mode, and raises no
//! exception that the library does not, including `inexact`. That rules out the usual `floor` by
//! conversion to an integer, and any expansion of `nearbyint`.

mod exponent;
mod format;
mod rounding;
mod square_root;

use self::rounding::Direction;
use super::glibc;
use crate::analysis::Analyses;
use crate::idioms::matcher::{DEFAULT_CLEANUP, MatchResult, Matcher, Require, Transformation};
use crate::ir::{Call, Function, Opcode};
use crate::legality::sse41::rounds_to_nearest;

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: DEFAULT_CLEANUP };

#[derive(Clone, Copy)]
enum Operation {
    Round(Direction),
    Rint,
    Lround,
    Lrint,
    Ldexp,
    Frexp,
    Sqrt,
}

fn match_call(analyses: &Analyses, call: Call, _parameter: u32) -> MatchResult<'_> {
    let name = call.builtin_name().and_then(|name| str::from_utf8(name).ok()).or_unrelated()?;
    let stem = name.strip_suffix('f').unwrap_or(name);
    let operation = find_operation(stem).or_unrelated()?;
    let argument_type = call.arguments().next().or_unrelated()?.ty();
    let is_scalar = argument_type.is_sse_float() && !argument_type.is_vector();
    (is_scalar && argument_type.element_bits() >= 32 && call.0.is(Opcode::LLVMCall))
        .or_unrelated()?;
    is_lowered_to_call(operation, call).or_unrelated()?;
    let suffix = if argument_type.element_bits() == 32 { "f" } else { "" };
    glibc::check_builtin(call, &format!("{stem}{suffix}"))?;
    (call.is_intrinsic() || analyses.is_library_call(call) || has_lround_prototype(call, stem))
        .or_reject("the function's prototype differs from the C library's")?;
    Ok(match operation {
        Operation::Round(direction) => Box::new(move || rounding::expand_round(call, direction)),
        Operation::Rint => Box::new(move || rounding::expand_rint(call)),
        Operation::Lround => Box::new(move || rounding::expand_lround(call)),
        Operation::Lrint => Box::new(move || rounding::expand_lrint(call)),
        Operation::Ldexp => Box::new(move || exponent::expand_ldexp(call)),
        Operation::Frexp => Box::new(move || exponent::expand_frexp(call)),
        Operation::Sqrt => return square_root::match_call(analyses, call),
    })
}

/// Keeps the library's result for each `round` in `clone`, whose original lacks SSE4.1.
pub fn expand_nearest_rounding(clone: Function) {
    let is_affected = |call: &Call| rounds_to_nearest(*call) && call.0.ty().is_sse_float();
    for call in clone.calls().filter(is_affected).collect::<Vec<_>>() {
        rounding::expand_round(call, Direction::Nearest);
    }
}

fn find_operation(name: &str) -> Option<Operation> {
    Some(match name {
        "floor" => Operation::Round(Direction::Down),
        "ceil" => Operation::Round(Direction::Up),
        "trunc" => Operation::Round(Direction::TowardZero),
        "round" => Operation::Round(Direction::Nearest),
        "rint" => Operation::Rint,
        "lround" | "llround" => Operation::Lround,
        "lrint" | "llrint" => Operation::Lrint,
        "ldexp" | "scalbn" => Operation::Ldexp,
        "frexp" => Operation::Frexp,
        "sqrt" => Operation::Sqrt,
        _ => return None,
    })
}

/// False where the code generator has its own expansion.
fn is_lowered_to_call(operation: Operation, call: Call) -> bool {
    match operation {
        Operation::Round(_) | Operation::Rint => {
            !call.0.block().function().has_target_feature("+sse4.1")
        }
        Operation::Lrint | Operation::Frexp | Operation::Sqrt => !call.is_intrinsic(),
        Operation::Lround | Operation::Ldexp => true,
    }
}

/// LLVM does not know the prototypes of `lround`, `lrint` and their variants.
fn has_lround_prototype(call: Call, stem: &str) -> bool {
    let has_suffix = call.builtin_name() != Some(stem.as_bytes());
    matches!(find_operation(stem), Some(Operation::Lround | Operation::Lrint))
        && call.arguments().count() == 1
        && has_suffix == (call.0.operand(0).ty().element_bits() == 32)
        && call.0.ty() == call.0.block().function().module().integer_type(64)
        && call.has_standard_convention()
}
