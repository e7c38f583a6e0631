//! The format of `program.toml`. docs/training.md describes its keys for users.

use std::path::{Component, Path, PathBuf};

use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::loop_generator::LoopProgramSpec;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Split {
    Train,
    Test,
}

/// A tarball of a Debian source package, and where to unpack it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TarballSpec {
    #[serde(rename = "debian")]
    pub source_package: String,
    #[serde(rename = "file")]
    pub file_name: String,
    pub sha256: String,
    /// Relative to the program's source directory.
    #[serde(rename = "into")]
    pub destination: PathBuf,
    /// `tar` patterns for the members to unpack. If there are none, all are unpacked.
    #[serde(default, rename = "only")]
    pub member_patterns: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default, rename = "about")]
    _about: String,
    pub split: Split,
    /// The upstream package. The default is the program's name.
    pub(crate) package: Option<String>,
    pub generate: Option<LoopProgramSpec>,
    /// A shell script that runs once, after the tarballs are unpacked.
    pub prepare: Option<String>,
    /// Glob patterns, in compile and link order.
    pub sources: Vec<String>,
    /// Glob patterns for files to leave out of `sources`.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Compiler flags for every language.
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub c_flags: Vec<String>,
    #[serde(default)]
    pub cxx_flags: Vec<String>,
    #[serde(default)]
    pub fortran_flags: Vec<String>,
    /// Linker arguments, which follow the objects.
    #[serde(default)]
    pub link: Vec<String>,
    /// The workload's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// The workload's standard input, relative to the source directory.
    pub stdin: Option<PathBuf>,
    #[serde(default)]
    pub fetch: Vec<TarballSpec>,
}

impl Manifest {
    pub(crate) fn load(path: &Path) -> Result<Manifest> {
        files::read_toml(path, FORMAT_VERSION)
            .and_then(Manifest::validate)
            .with_context(|| format!("cannot load the manifest {}", path.display()))
    }

    /// The manifest of a single source file. Fortran modules are written to `module_directory`.
    pub(crate) fn from_source_file(source: &Path, module_directory: &Path) -> Result<Manifest> {
        for path in [source, module_directory] {
            ensure!(path.to_str().is_some(), "the path {} is not UTF-8", path.display());
        }
        Ok(serde_json::from_value(serde_json::json!({
            "version": FORMAT_VERSION,
            "split": "train",
            "sources": [source],
            "fortran_flags": ["-module-dir", module_directory],
            "link": ["-lm"],
        }))?)
    }

    fn validate(self) -> Result<Manifest> {
        ensure!(!self.sources.is_empty(), "`sources` is empty; list at least one source file");
        for TarballSpec { file_name, destination, .. } in &self.fetch {
            ensure!(
                !file_name.contains('/'),
                "`file = \"{file_name}\"` must be a file name without a directory"
            );
            ensure!(
                destination
                    .components()
                    .all(|it| matches!(it, Component::Normal(_) | Component::CurDir)),
                "`into = \"{}\"` must be a relative path inside the program's directory",
                destination.display()
            );
        }
        Ok(self)
    }
}
