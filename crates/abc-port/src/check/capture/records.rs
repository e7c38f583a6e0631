//! The data that capturing produces.
//!
//! Capture files store [`Captures`] with postcard: do not reorder its fields, or those of its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use abc_measure::RunStatus;
use serde::{Deserialize, Serialize};

use super::arguments::Argument;
use crate::agent::RunOutputs;
use crate::memory::{ArrayView, Chunk, MemorySnapshot, SymbolTable};

#[derive(Default, Serialize, Deserialize)]
pub struct Captures {
    /// The symbols of the executable in which the calls were captured.
    pub symbols: SymbolTable,
    /// In the order in which they returned.
    pub calls: Vec<CapturedCall>,
    /// Object files by the hash of their source text, so that `--load` need not recompile them.
    pub objects: Vec<(u128, Chunk)>,
    /// The total number of calls, captured or not, by routine index.
    pub call_counts: BTreeMap<usize, u64>,
    /// The SAVE variables before the main program starts.
    pub initial_globals: MemorySnapshot,
    /// Reports of data that was not captured, and of runs with a non-zero exit status.
    pub warnings: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct CapturedCall {
    pub routine_index: usize,
    pub workload: String,
    /// Counts the routine's calls in this run, from 1.
    pub number: u64,
    /// The result and the parameters, one per slot.
    pub frame: Vec<u8>,
    pub arguments: Vec<Argument>,
    pub entry: MemorySnapshot,
    pub exit: MemorySnapshot,
    /// Whether the program ended inside this call, as with STOP.
    pub terminates_program: bool,
    pub duration: Duration,
}

/// One run of the Fortran program, with which whole-program runs of the port are compared.
pub struct ReferenceRun {
    pub status: RunStatus,
    pub duration: Duration,
    pub outputs: RunOutputs,
    /// By checkpoint name.
    pub checkpoints: BTreeMap<String, CheckpointSamples>,
    pub final_globals: Option<MemorySnapshot>,
}

#[derive(Default)]
pub struct CheckpointSamples {
    pub pass_count: u64,
    /// The first passes, up to the limits on their number and size.
    pub samples: Vec<CheckpointSample>,
}

/// The array at one pass through a checkpoint.
pub struct CheckpointSample {
    /// Orders the passes through all checkpoints.
    pub sequence_number: u64,
    pub view: ArrayView,
    pub snapshot: MemorySnapshot,
}
