//! Typed arrays, their comparison within a tolerance, and NumPy's `.npy` files.

#[macro_use]
mod array;
pub mod npy;

pub use array::{Array, Element, Number, Tolerance};
