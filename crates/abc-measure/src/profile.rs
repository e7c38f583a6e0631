//! The result of sampling a command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::elf::Symbol;

/// The clock that drives the sampling timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SamplingClock {
    /// About 8,000 samples per second. It interrupts sleeps and counts blocked time, so it suits
    /// only single-threaded, CPU-bound workloads.
    Wall,
    /// Correct for any workload, but limited to the kernel's tick rate.
    Cpu,
}

impl SamplingClock {
    /// Selects the clock from the times of a run without competing load.
    pub fn select_for_workload(cpu_seconds: f64, wall_seconds: f64) -> SamplingClock {
        let keeps_one_core_busy = (0.3..1.1).contains(&(cpu_seconds / wall_seconds));
        if keeps_one_core_busy { SamplingClock::Wall } else { SamplingClock::Cpu }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// Each function's sample count, including the system libraries that it calls.
    pub samples: BTreeMap<Symbol, u32>,
    /// Includes the samples that are not attributed to a function.
    pub total_sample_count: u32,
    /// The loaded executables and shared libraries, excluding the system's.
    #[serde(with = "abc_support::paths")]
    pub loaded_objects: BTreeSet<PathBuf>,
    pub has_started_threads: bool,
}
