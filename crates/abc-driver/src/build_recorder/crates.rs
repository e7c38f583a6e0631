//! The store's records of a build's optimised Rust crates, and `abc-rustc-hook`'s reports on them.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abc_plan::ModuleReport;
use anyhow::Result;
use object::read::archive::ArchiveFile;
use serde::{Deserialize, Serialize};

use super::step::{BuildStep, LinkArgument, RecordedUnit};

/// One optimised crate of the build.
#[derive(Serialize, Deserialize)]
pub struct CrateRecord {
    pub name: String,
    /// The build's `ABC_CARGO_STAMP`. A build with the same stamp reuses the compiled crates.
    pub stamp: String,
    pub may_add_lto: bool,
    pub has_user_lto: bool,
    pub has_user_profile: bool,
}

fn get_record_directory(store: &Path) -> PathBuf {
    store.join("crates")
}

fn get_report_directory(store: &Path) -> PathBuf {
    store.join("crate-reports")
}

/// `suffix` distinguishes crates with the same name. Returns the directory for the hook's reports.
pub(crate) fn write_crate(store: &Path, record: &CrateRecord, suffix: &str) -> Result<PathBuf> {
    let (record_directory, report_directory) =
        (get_record_directory(store), get_report_directory(store));
    fs::create_dir_all(&record_directory)?;
    fs::create_dir_all(&report_directory)?;
    // A later build replaces the record, and a concurrent link must not read a partial file.
    let file = tempfile::NamedTempFile::new_in(store)?;
    serde_json::to_writer(&file, record)?;
    file.persist(record_directory.join(format!("{}{suffix}", record.name)))?;
    Ok(report_directory)
}

pub fn read_crates(store: &Path) -> Result<Vec<CrateRecord>> {
    let entries = fs::read_dir(get_record_directory(store)).into_iter().flatten();
    entries.map(|entry| Ok(serde_json::from_slice(&fs::read(entry?.path())?)?)).collect()
}

/// One report for each codegen unit that rustc compiled to machine code.
pub fn read_reports(store: &Path) -> Result<Vec<ModuleReport>> {
    let directory = get_report_directory(store);
    if directory.exists() { ModuleReport::read_all(&directory) } else { Ok(Vec::new()) }
}

/// Adds to `step` a unit for each object of a recorded crate among a link's `arguments`. rustc's
/// other objects count as unoptimised.
pub(super) fn add_codegen_units(
    store: &Path,
    arguments: &[LinkArgument],
    step: &mut BuildStep,
) -> Result<()> {
    let crates = read_crates(store)?;
    for argument in arguments.iter().filter(|_| !crates.is_empty()) {
        let LinkArgument::Objects { path, member_digests, is_archive } = argument else { continue };
        let names = read_object_names(path, *is_archive)?;
        let is_codegen_unit = |name: &[u8]| name.ends_with(b".rcgu.o");
        if !names.iter().any(|name| is_codegen_unit(name) || name == b"symbols.o") {
            continue;
        }
        for (digest, name) in member_digests.iter().cloned().zip(names) {
            // Codegen units are named `CRATE-HASH.….rcgu.o`.
            let crate_name = name.split(|byte| b"-.".contains(byte)).next().unwrap_or_default();
            match crates
                .iter()
                .find(|record| is_codegen_unit(&name) && record.name.as_bytes() == crate_name)
            {
                Some(record) => step.units.push(RecordedUnit {
                    report: ModuleReport { file: (&record.name).into(), ..ModuleReport::default() },
                    symbols: Vec::new(),
                    object_digest: Some(digest),
                }),
                None => step.unoptimized_objects.push(digest),
            }
        }
    }
    Ok(())
}

fn read_object_names(path: &Path, is_archive: bool) -> Result<Vec<Vec<u8>>> {
    if !is_archive {
        return Ok(vec![path.file_name().unwrap_or_default().as_bytes().to_vec()]);
    }
    let bytes = fs::read(path)?;
    Ok(ArchiveFile::parse(&*bytes)?
        .members()
        .flatten()
        .map(|member| member.name().to_vec())
        .collect())
}
