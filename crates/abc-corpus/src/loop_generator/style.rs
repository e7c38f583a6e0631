//! The properties of a kernel that are independent of its template.

use rand::RngExt;
use rand_pcg::Pcg64;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelLanguage {
    C,
    Fortran,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementType {
    Double,
    Float,
    Unsigned,
    Byte,
}

impl ElementType {
    pub fn c_name(self) -> &'static str {
        ["double", "float", "unsigned", "uint8_t"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct KernelStyle {
    pub language: KernelLanguage,
    pub element: ElementType,
    /// The C type of the bounds and induction variables.
    pub index_type: &'static str,
    /// Whether C arrays are indexed as `a[i*n+j]` instead of `a[i][j]`.
    pub is_linearized: bool,
    /// Whether the array parameters lack `restrict`.
    pub may_alias: bool,
    /// Whether `n` and `m` are compile-time constants.
    pub has_constant_bounds: bool,
}

impl KernelStyle {
    /// Fortran kernels have only floating-point elements and `int` indices.
    pub fn sample(language: KernelLanguage, rng: &mut Pcg64) -> KernelStyle {
        use ElementType::*;
        let is_c = language == KernelLanguage::C;
        KernelStyle {
            language,
            element: [Double, Double, Double, Float, Float, Unsigned, Unsigned, Byte]
                [rng.random_range(0..if is_c { 8 } else { 5 })],
            index_type: ["int", "int", "int", "long", "size_t", "unsigned"]
                [rng.random_range(0..if is_c { 6 } else { 1 })],
            is_linearized: rng.random_bool(0.4),
            may_alias: is_c && rng.random_bool(0.5),
            has_constant_bounds: rng.random_bool(0.35),
        }
    }

    /// The smallest valid `n`. Below it, a variable-length array would be empty, or an unsigned
    /// bound would wrap.
    pub fn min_n(self) -> u32 {
        let is_signed = matches!(self.index_type, "int" | "long");
        let allows_zero =
            self.language == KernelLanguage::Fortran || (is_signed && self.is_linearized);
        if allows_zero { 0 } else { 4 }
    }
}
