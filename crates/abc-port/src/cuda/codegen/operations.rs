//! LLVM's arithmetic as C expressions. Integer variables are unsigned, so that they wrap.
//!
//! Each `emit_` function returns `None` for an operation that it does not support.

use crate::ir::Type;

/// The functions that CUDA's math library provides under their libm names.
const MATH_FUNCTIONS: &str = "sqrt cbrt fabs exp exp2 exp10 log log2 log10 pow sin cos tan asin acos atan atan2 \
    sinh cosh tanh asinh acosh atanh erf erfc tgamma lgamma hypot floor ceil trunc round rint nearbyint \
    copysign fma fmod ldexp lround llround j0 j1 y0 y1 nextafter";

/// A C expression, with its LLVM type.
pub struct Operand {
    pub text: String,
    pub llvm_type: Type,
}

impl Operand {
    fn format_signed(&self) -> String {
        match self.llvm_type {
            Type::Integer(1) => format!("-(i32){}", self.text),
            Type::Integer(bits) => format!("(i{bits}){}", self.text),
            _ => self.text.clone(),
        }
    }

    /// Prevents C's promotion of a narrow integer to a signed `int`.
    fn format_unsigned(&self) -> String {
        match self.llvm_type {
            Type::Integer(..32) => format!("(u32){}", self.text),
            _ => self.text.clone(),
        }
    }
}

pub fn emit_binary(opcode: &str, left: &Operand, right: &Operand) -> Option<String> {
    let (a, b) = (left.format_unsigned(), right.format_unsigned());
    // LLVM can speculate an oversized shift and discard its result. In C, that is undefined.
    let shift_count = format!("({b} & {})", 8 * left.llvm_type.size() - 1);
    let expression = match opcode {
        "add" | "fadd" => format!("{a} + {b}"),
        "sub" | "fsub" => format!("{a} - {b}"),
        "mul" | "fmul" => format!("{a} * {b}"),
        "udiv" | "fdiv" => format!("{a} / {b}"),
        "urem" => format!("{a} % {b}"),
        "sdiv" => format!("{} / {}", left.format_signed(), right.format_signed()),
        "srem" => format!("{} % {}", left.format_signed(), right.format_signed()),
        "frem" => format!("fmod({a}, {b})"),
        "and" => format!("{a} & {b}"),
        "or" => format!("{a} | {b}"),
        "xor" => format!("{a} ^ {b}"),
        "shl" => format!("{a} << {shift_count}"),
        "lshr" => format!("{a} >> {shift_count}"),
        "ashr" => format!("{} >> {shift_count}", left.format_signed()),
        _ => return None,
    };
    Some(if left.llvm_type == Type::Integer(1) {
        format!("({expression}) & 1")
    } else {
        expression
    })
}

pub fn emit_comparison(predicate: &str, left: &Operand, right: &Operand) -> Option<String> {
    let [a, b] = [left, right].map(|operand| {
        if predicate.starts_with('s') { operand.format_signed() } else { operand.text.clone() }
    });
    let operator = match predicate.get(predicate.len().checked_sub(2)?..)? {
        _ if predicate == "ord" => return Some(format!("{a} == {a} && {b} == {b}")),
        _ if predicate == "uno" => return Some(format!("{a} != {a} || {b} != {b}")),
        _ if predicate == "one" => return Some(format!("{a} < {b} || {a} > {b}")),
        "eq" => "==",
        "ne" => "!=",
        "gt" => ">",
        "ge" => ">=",
        "lt" => "<",
        "le" => "<=",
        _ => return None,
    };
    // An unordered predicate is true for a NaN. In C, only `!=` is.
    let is_unordered = matches!(left.llvm_type, Type::Float(_)) && predicate.starts_with('u');
    Some(if is_unordered && operator != "!=" {
        format!("{a} {operator} {b} || {a} != {a} || {b} != {b}")
    } else {
        format!("{a} {operator} {b}")
    })
}

/// `c_type` is the C name of `target_type`.
pub fn emit_cast(
    opcode: &str,
    source: &Operand,
    target_type: &Type,
    c_type: &str,
) -> Option<String> {
    Some(match opcode {
        "trunc" if *target_type == Type::Integer(1) => format!("{} & 1", source.text),
        "trunc" | "zext" | "fpext" | "fptrunc" | "uitofp" | "fptoui" | "ptrtoint" => {
            format!("({c_type}){}", source.text)
        }
        "sext" | "sitofp" => format!("({c_type}){}", source.format_signed()),
        "fptosi" => format!("(i{}){}", 8 * target_type.size(), source.text),
        "bitcast" => format!("abc_bit_cast<{c_type}>({})", source.text),
        _ => return None,
    })
}

/// Supports LLVM intrinsics, libm, and a few functions of flang's runtime.
pub fn emit_call(callee: &str, arguments: &[Operand]) -> Option<String> {
    let intrinsic = callee.strip_prefix("llvm.").and_then(|suffix| suffix.split('.').next());
    let texts: Vec<_> = arguments.iter().map(Operand::format_signed).collect();
    let suffix = if arguments.first()?.llvm_type == Type::Float(32) { "f" } else { "" };
    let name = intrinsic.or(callee.strip_suffix(suffix)).unwrap_or(callee);
    Some(match (name, &texts[..]) {
        ("abc.subscript", [value]) => value.clone(),
        ("powi", [base, exponent]) => format!("abc_powi({base}, {exponent})"),
        ("abs", [value, _]) => {
            format!("{value} < 0 ? -{} : {value}", arguments[0].format_unsigned())
        }
        ("smax", [a, b]) => format!("{a} > {b} ? {a} : {b}"),
        ("smin", [a, b]) => format!("{a} < {b} ? {a} : {b}"),
        ("maxnum", [a, b]) => format!("fmax{suffix}({a}, {b})"),
        ("minnum", [a, b]) => format!("fmin{suffix}({a}, {b})"),
        ("_FortranAModReal4" | "_FortranAModReal8", [a, b, ..]) => {
            format!("fmod{suffix}({a}, {b})")
        }
        ("_FortranAModuloReal4" | "_FortranAModuloReal8", [a, b, ..]) => {
            format!("abc_modulo({a}, {b})")
        }
        // The callee is such as `llvm.fptosi.sat.i32.f64`.
        ("fptosi", [value]) => {
            format!("abc_saturating_cast<{}>({value})", callee.split('.').nth(3)?)
        }
        ("cabs", [real, imaginary]) => format!("hypot({real}, {imaginary})"),
        ("cabsf", [complex]) => format!("hypotf({complex}.m[0], {complex}.m[1])"),
        ("malloc", [size]) => format!("(char *)malloc({size})"),
        ("free", [pointer]) => format!("free({pointer})"),
        _ if MATH_FUNCTIONS.split_whitespace().any(|function| function == name) => {
            format!("{name}{suffix}({})", texts.join(", "))
        }
        _ => return None,
    })
}
