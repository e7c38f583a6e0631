//! Keeps a program that works under the baseline compiler working, with the same results.
//!
//! LLVM's semantics alone do not guarantee that: they allow different float rounding, extra float
//! exceptions, faults on over-aligned types and larger stack frames. Each module either rejects
//! actions for a function, or rewrites the function so that the actions become safe.

pub mod alignment;
pub mod avx512_workarounds;
pub mod call_abi;
pub mod float_exceptions;
pub mod fold_check;
pub mod fp_exactness;
pub mod guards;
pub mod inlining;
mod min_max;
pub mod opt_out;
pub mod plan_lto;
pub mod recursion;
pub mod shields;
pub mod sse41;
