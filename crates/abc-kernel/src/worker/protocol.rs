//! The messages between the tuner and a worker: length-prefixed postcard, over a Unix socket.
//!
//! The tuner first sends the device and the workload, and then [`WorkerRequest`]s. The worker answers
//! each message with a [`TrialResult`](abc_search::TrialResult).

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::guard::GuardPattern;
use crate::problem::KernelVariant;

/// The hidden subcommand of `abc` that runs a worker.
pub const SUBCOMMAND: &str = "kernel-worker";

#[derive(Serialize, Deserialize)]
pub(super) enum WorkerRequest {
    /// Compile the variant, run it once on freshly uploaded arguments, and check the results.
    Check { variant: KernelVariant, pattern: GuardPattern },
    /// Measure the median run time. Stop early if the runs take longer than `cutoff_seconds`.
    Time { variant: KernelVariant, cutoff_seconds: f64 },
}

/// The journal key hashes this encoding, so it must not change.
pub(crate) fn encode_message(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; 8];
    postcard::to_extend(message, &mut bytes).expect("every message is serialisable");
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    bytes
}

pub(super) fn read_message<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    socket.read_exact(&mut length)?;
    socket.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
