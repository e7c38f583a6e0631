//! The transformations of calls of the C library. `glibc.rs` checks that a call goes to glibc's
//! function, and `fast_path.rs` puts inline code before a call, which remains for the other cases.

pub mod compare;
pub mod copy;
pub mod ctype;
mod fast_path;
mod glibc;
pub mod math;
pub mod sort;
pub mod stdio;
