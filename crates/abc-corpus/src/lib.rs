//! The corpus: benchmark programs to train, evaluate and test on.
//!
//! A program is a directory with a `program.toml`. Its sources come from that directory, from Debian
//! source packages, or from the loop generator. [`ProgramBuilder`] assembles them in the cache, and
//! creates the commands that compile, link and run them.

mod baseline;
mod builder;
mod debian;
pub mod loop_generator;
mod manifest;
mod program;
mod source_tree;

pub use baseline::BaselineCompilation;
pub use builder::{ExtraFlags, ProgramBuilder};
pub use debian::fetch_tarball;
pub use manifest::{Manifest, Split, TarballSpec};
pub use program::{Program, ProgramSelection};
