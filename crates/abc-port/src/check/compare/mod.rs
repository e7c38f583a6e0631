//! Compares the Fortran's (expected) variables and outputs with the port's (actual) ones.

mod layout_diagnosis;
mod options;
mod outputs;
mod scalar;
mod text;
mod unordered;
mod variables;

pub use options::CompareOptions;
pub use outputs::{
    MAX_CONTROL_RUN_COUNT, NondeterministicOutput, OutputComparer, OutputComparison,
};
pub use scalar::{RealTolerance, format_scalar};
pub use text::Coverage;
pub use variables::{IGNORE_NOTHING, IgnorePredicate, MemoryComparer};
