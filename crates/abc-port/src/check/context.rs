//! The state that replays and whole-program runs share.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::Result;

use super::capture::{Captures, Globals};
use super::compare::CompareOptions;
use crate::build::{BuildContext, LinkedProgram, Linker};
use crate::memory::{ChunkStore, MemorySnapshot, SnapshotReader};
use crate::program::FortranProgram;

/// The default timeout is `BASE_TIMEOUT + TIMEOUT_FACTOR * (the Fortran's duration)`.
const BASE_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT_FACTOR: u32 = 20;

pub struct CheckContext<'a> {
    pub build_context: &'a BuildContext,
    pub program: &'a FortranProgram,
    pub globals: &'a Globals<'a>,
    pub store: &'a ChunkStore,
    pub captures: &'a Captures,
    pub options: &'a CompareOptions,
    pub timeout: Option<Duration>,
    pub linker: &'a Linker<'a>,
    /// The program without the port. With `--load`, it is linked only when a control needs it.
    pub fortran_executable: OnceCell<LinkedProgram>,
    /// Set if there is no whole-program run. The output of replayed calls is compared instead.
    pub compares_replay_outputs: bool,
}

impl CheckContext<'_> {
    pub fn compute_timeout(&self, fortran_duration: Duration) -> Duration {
        self.timeout.unwrap_or(BASE_TIMEOUT + TIMEOUT_FACTOR * fortran_duration)
    }

    pub fn get_fortran_executable(&self) -> Result<&LinkedProgram> {
        if let Some(executable) = self.fortran_executable.get() {
            return Ok(executable);
        }
        let executable = self.linker.link_instrumented()?;
        Ok(self.fortran_executable.get_or_init(|| executable))
    }

    pub fn open_snapshot<'s>(&'s self, snapshot: &'s MemorySnapshot) -> SnapshotReader<'s> {
        SnapshotReader::new(snapshot, self.store, &self.captures.symbols)
    }
}
