//! The record of one command. It lasts for one tuning run, so its format can change freely.

use std::ffi::OsString;
use std::path::PathBuf;

use abc_plan::ModuleReport;
use abc_support::paths;
use serde::{Deserialize, Serialize};

use crate::Compiler;
use crate::pgo_lto::PgoLtoSupport;

/// One compile or link command of the build.
#[derive(Serialize, Deserialize)]
pub struct BuildStep {
    pub compiler: Compiler,
    /// The working directory.
    #[serde(with = "paths")]
    pub directory: PathBuf,
    pub flags: Vec<OsString>,
    /// The user's own flags enable LTO.
    pub uses_lto: bool,
    /// The user's own flags generate or use a profile.
    pub uses_profile: bool,
    /// Which of PGO and LTO a plan could add. `Invocation`'s floating-point fingerprint check is not
    /// included, and may restrict them further.
    pub pgo_lto_support: PgoLtoSupport,
    pub units: Vec<RecordedUnit>,
    /// The digests of the objects that the command compiled without the plugin.
    pub unoptimized_objects: Vec<String>,
    pub link: Option<RecordedLink>,
}

/// One optimised translation unit.
#[derive(Serialize, Deserialize)]
pub struct RecordedUnit {
    /// Its `functions` are empty; `symbols` has their names.
    pub report: ModuleReport,
    pub symbols: Vec<String>,
    /// `None` if the same command linked the unit, and so wrote no object file.
    pub object_digest: Option<String>,
}

impl RecordedUnit {
    /// Whether this is a codegen unit of a crate, which only rustc can compile.
    pub fn is_rust(&self) -> bool {
        self.report.snapshot.is_none()
    }
}

#[derive(Serialize, Deserialize)]
pub struct RecordedLink {
    #[serde(with = "paths")]
    pub output: PathBuf,
    /// The digest of `output`.
    pub digest: String,
    pub arguments: Vec<LinkArgument>,
    /// Why a plan could not add LTO to the link.
    pub lto_rejection_reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum LinkArgument {
    Flag(OsString),
    /// An index into the step's `units`.
    Unit(usize),
    /// One object, or the members of an archive.
    Objects {
        #[serde(with = "paths")]
        path: PathBuf,
        member_digests: Vec<String>,
        is_archive: bool,
    },
    /// An `argument` that names any other file, such as a shared library or a version script.
    OtherFile {
        argument: OsString,
        #[serde(with = "paths")]
        path: PathBuf,
        digest: String,
    },
}
