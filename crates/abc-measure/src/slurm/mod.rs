//! An [`Executor`](crate::Executor) that runs commands in the jobs of a Slurm array.
//!
//! Each job only reserves resources. Once it is running, `srun` starts a worker in it, which reads
//! one request at a time from its stdin. A lost job is therefore detected immediately, as a closed
//! pipe. Its request is sent to another worker, and a replacement job is submitted.

mod executor;
mod job_array;
mod protocol;
mod worker;
mod worker_pool;

pub use executor::SlurmExecutor;
pub use protocol::{WORKER_SUBCOMMAND, serve_requests};
