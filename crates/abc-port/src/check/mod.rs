//! `abc port check`: differential testing of a port against the Fortran program.
//!
//! 1. `capture` runs the Fortran program, and snapshots memory around a sample of calls.
//! 2. `replay` restores each call's entry state in another process, and makes the call in the port.
//! 3. `whole_program` runs the complete program with the port linked in.
//!
//! `compare` finds the differences. A difference counts against the port only if a *control*, the
//! same replay or run of the Fortran itself, does not show it too.

mod capture;
mod compare;
mod config;
mod context;
mod pipeline;
mod replay;
mod report;
mod routine_selection;
mod whole_program;

pub use capture::CallSelection;
pub use compare::{CompareOptions, RealTolerance};
pub use config::CheckConfig;
pub use glob::Pattern as FilePattern;
pub use pipeline::check_port;
pub use report::{CheckReport, CheckStatus};
