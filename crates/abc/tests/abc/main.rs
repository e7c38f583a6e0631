//! Tests of the built `abc`, with the real compilers.

mod actions;
mod bad_files;
mod bisect;
mod builds;
mod caches;
mod campaign;
mod clones;
mod commands;
mod conv;
mod corpus;
mod kernel;
mod nests;
mod policies;
mod port;
mod port_cuda;
mod prediction;
mod results;
mod rust;
mod slurm;
mod stock_bytes;
mod support;
mod tune;
mod users_flags;
mod whole_program;
mod wrapper;
