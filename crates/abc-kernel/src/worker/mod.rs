//! Worker processes, which isolate the tuner from candidates that crash or hang.
//!
//! `pool` runs in the tuner, `server` and `runner` run in each worker, and `protocol` connects them.

pub(crate) mod guard;
pub(crate) mod pool;
pub(crate) mod protocol;
mod runner;
mod server;

pub use protocol::SUBCOMMAND;
pub use server::serve;
