//! The inexact functions of the C math library, shared by the plugin and the rustc hook.

/// The functions that LLVM constant-folds and whose results are not correctly rounded. Each name
/// also stands for its `float` and `long double` variants, and for the LLVM intrinsic.
pub const INEXACT_LIBM_FUNCTIONS: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cabs", "cbrt", "cos", "cosh",
    "erf", "exp", "exp10", "exp2", "expm1", "log", "log10", "log1p", "log2", "pow", "powi", "sin",
    "sincos", "sinh", "tan", "tanh",
];
