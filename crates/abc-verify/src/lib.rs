//! Differential testing, which finds programs whose result abc changes, and bisection, which finds
//! the function and the action that cause the change.

pub mod bisect;
mod build_mode;
pub mod campaign;
mod generators;
mod reduction;
mod sanitizers;

/// PCG's output for a seed is stable across releases, so a seed always generates the same program.
type Rng = rand_pcg::Pcg64;
