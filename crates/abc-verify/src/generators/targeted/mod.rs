//! Generators that each target one risk: code that relies on behaviour which the language does not
//! guarantee, or that reaches a rarely used part of LLVM. Each is a [`Grammar`].

mod float_traps;
mod overaligned;
mod recursion;
mod rust;
mod stencils;
mod wide_integers;

use abc_driver::Language;

use super::baseline_record::add_baseline_record;
use super::grammar::Grammar;
use crate::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TargetedKind {
    FloatTraps,
    FortranFloatTraps,
    OverAligned,
    Recursion,
    Rust,
    Stencils,
    WideIntegers,
}

pub struct GeneratedProgram {
    /// `None` for Rust.
    pub language: Option<Language>,
    pub source: String,
    /// A C file with `main`, which is always compiled without abc.
    pub driver: Option<String>,
}

impl TargetedKind {
    pub fn generate(self, rng: &mut Rng) -> GeneratedProgram {
        let (grammar, language, driver): (Grammar, _, _) = match self {
            Self::FloatTraps => (float_traps::C, Some(Language::C), Some(float_traps::DRIVER)),
            Self::FortranFloatTraps => {
                (float_traps::FORTRAN, Some(Language::Fortran), Some(float_traps::DRIVER))
            }
            Self::OverAligned => (overaligned::GRAMMAR, Some(Language::C), None),
            Self::Recursion => (recursion::GRAMMAR, Some(Language::C), Some(recursion::DRIVER)),
            Self::Rust => (rust::GRAMMAR, None, None),
            Self::Stencils => (stencils::GRAMMAR, Some(Language::C), None),
            Self::WideIntegers => (wide_integers::GRAMMAR, Some(Language::C), None),
        };
        let driver = driver.map(add_baseline_record);
        GeneratedProgram { language, source: grammar.generate(rng), driver }
    }
}
