//! Files, subprocesses, clocks and cancellation, for every other crate.
//!
//! The compiler plugin links this crate, so it must stay small.

mod budget;
mod cancellation;
mod clock;
pub mod executable;
pub mod files;
pub mod memory;
pub mod paths;
pub mod process;
pub mod signals;

pub use budget::Budget;
pub use cancellation::{CancellationToken, Cancelled, catch_cancelled, find_cancelled};
pub use clock::Clock;
