//! The products of a replayed build.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abc_driver::build_recorder::{RecordedLink, get_stored_path};
use abc_plan::{ModuleReport, PgoLtoConfig};

use crate::record::recorded_build::{RecordedBuild, UnitId};

/// The linker inputs of one build, as differences from those of the recorded build.
#[derive(Clone, Default)]
pub struct ObjectOverrides {
    /// The new object of each recompiled unit, or `None` if LTO moved its code into `added`.
    pub replaced: HashMap<UnitId, Option<PathBuf>>,
    /// Objects that are linked before all others, by target index.
    pub added: HashMap<usize, Vec<PathBuf>>,
    pub link_flags: Vec<OsString>,
    pub cargo_links: CargoLinks,
}

impl ObjectOverrides {
    /// Returns the object to link for `unit`, if it has one.
    pub fn find_object(&self, recorded: &RecordedBuild, unit: UnitId) -> Option<PathBuf> {
        self.replaced.get(&unit).cloned().unwrap_or_else(|| {
            let digest = recorded.unit(unit).object_digest.as_ref()?;
            Some(get_stored_path(&recorded.store, digest))
        })
    }
}

/// The links that cargo ran when it rebuilt the crates, which replace the recorded ones.
#[derive(Clone, Default)]
pub struct CargoLinks {
    /// The directory that holds the links' inputs.
    pub store: PathBuf,
    /// The link of each target that contains Rust, by target index.
    pub links: HashMap<usize, Arc<RecordedLink>>,
}

impl CargoLinks {
    /// Returns the store and the link of a target: cargo's if it has one, or else the recorded one.
    pub fn get_link<'a>(
        &'a self,
        recorded: &'a RecordedBuild,
        target_index: usize,
    ) -> (&'a Path, &'a RecordedLink) {
        match self.links.get(&target_index) {
            Some(link) => (&self.store, link),
            None => (&recorded.store, recorded.link(&recorded.targets[target_index])),
        }
    }
}

/// A module's bitcode from just before the middle stage, where variants resume its compilation.
#[derive(Clone)]
pub struct ModuleSnapshot {
    /// Holds the path of the bitcode, and the module's functions.
    pub report: ModuleReport,
    /// The unit whose compiler and flags compile the module.
    pub unit: UnitId,
    /// The index of the target whose LTO link produced the module, if any.
    pub lto_target: Option<usize>,
}

#[derive(Clone, Default)]
pub struct ReplayedBuild {
    pub objects: ObjectOverrides,
    pub snapshots: Vec<ModuleSnapshot>,
    pub pgo_lto: PgoLtoConfig,
    /// The wall time of the compiles and of LTO.
    pub duration: Duration,
}
