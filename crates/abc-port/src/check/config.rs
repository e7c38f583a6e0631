//! The options of `abc port check`.

use std::path::PathBuf;
use std::time::Duration;

use super::capture::CallSelection;
use super::compare::CompareOptions;
use crate::build::{FortranSources, PortSources};
use crate::workload::PortWorkload;

pub struct CheckConfig {
    pub fortran: FortranSources,
    pub port: PortSources,
    /// If empty, every routine that the port defines is checked, and then the whole program.
    pub routines: Vec<String>,
    /// Routines of the port that need not be checked, such as those that no workload reaches.
    pub ignored_routines: Vec<String>,
    pub workloads: Vec<PortWorkload>,
    pub calls: CallSelection,
    pub compare_options: CompareOptions,
    /// The timeout of one call or run of the port. If `None`, it is derived from the Fortran's
    /// duration.
    pub timeout: Option<Duration>,
    /// Where to write the captures.
    pub save_path: Option<PathBuf>,
    /// Captures to replay, instead of running the Fortran program.
    pub load_path: Option<PathBuf>,
}
