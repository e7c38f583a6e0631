//! Repeats the recorded compiles and links under other plans, and times the resulting programs.
//!
//! C, C++ and Fortran are recompiled from the bitcode that the recorded build saved, without the
//! front end or the user's build system. Rust needs cargo: see [`cargo`].

pub mod benchmark_runner;
pub mod cargo;
pub mod full_build;
mod link_arguments;
pub mod objects;
pub mod replayer;
pub mod rounds;
