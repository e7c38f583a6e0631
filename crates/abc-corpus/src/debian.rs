//! Downloads tarballs of Debian source packages from the system's configured mirrors.
//!
//! apt is given private source lists and package indexes, so no system file changes and root is not
//! needed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_support::process::run_checked;
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::manifest::TarballSpec;

const SYSTEM_SOURCE_LISTS: [&str; 3] = [
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*.list",
    "/etc/apt/sources.list.d/*.sources",
];

/// Returns the path of the tarball, after verifying its checksum. It is downloaded unless
/// `download_directory` already has it.
pub fn fetch_tarball(spec: &TarballSpec, download_directory: &Path) -> Result<PathBuf> {
    let TarballSpec { source_package, file_name, sha256: expected, .. } = spec;
    fs::create_dir_all(download_directory)?;
    let lock = File::create(download_directory.join("lock"))?;
    lock.lock()?;
    let path = download_directory.join(file_name);
    if compute_sha256(&path).ok().as_ref() != Some(expected) {
        tracing::info!("downloading {file_name}");
        download_source_package(source_package, download_directory)
            .with_context(|| format!("cannot download the source package {source_package}"))?;
        let actual = compute_sha256(&path)
            .with_context(|| format!("the source package {source_package} has no {file_name}"))?;
        ensure!(actual == *expected, "the SHA-256 of {file_name} is {actual}, expected {expected}");
    }
    Ok(path)
}

fn compute_sha256(path: &Path) -> Result<String> {
    Ok(hex::encode(Sha256::digest(fs::read(path)?)))
}

fn download_source_package(package: &str, download_directory: &Path) -> Result<()> {
    let list_directory = download_directory.join("apt/parts");
    let index_directory = download_directory.join("apt/lists");
    let run_apt = |arguments: &[&str]| -> Result<()> {
        let mut apt = Command::new("apt-get");
        apt.arg(format!("-oDir::Etc::SourceParts={}", list_directory.display()));
        apt.arg(format!("-oDir::State::Lists={}", index_directory.display()));
        apt.args([
            "-oDir::Etc::SourceList=/dev/null",
            "-oDir::Cache::pkgcache=",
            "-oDir::Cache::srcpkgcache=",
        ]);
        run_checked(apt.args(arguments).current_dir(download_directory))?;
        Ok(())
    };
    let download =
        || run_apt(&["source", "--download-only", "--only-source", "--tar-only", "--", package]);
    // The first attempt fails if the indexes are missing or stale.
    download().or_else(|_| {
        write_deb_src_lists(&list_directory)?;
        fs::create_dir_all(index_directory.join("partial"))?;
        // The update fails if any repository has no sources, which matters only if the retry fails.
        let update_result = run_apt(&["update"]);
        download().map_err(|error| update_result.err().unwrap_or(error))
    })
}

/// Copies the system's source lists, with each `deb` entry changed to `deb-src`.
fn write_deb_src_lists(list_directory: &Path) -> Result<()> {
    fs::create_dir_all(list_directory)?;
    let convert_line = |line: &str| match line.strip_prefix("deb ") {
        Some(repository) => format!("deb-src {repository}\n"),
        None if line.starts_with("Types:") => "Types: deb-src\n".to_owned(),
        None => format!("{line}\n"),
    };
    for pattern in SYSTEM_SOURCE_LISTS {
        for path in glob::glob(pattern)?.flatten() {
            let text: String = fs::read_to_string(&path)?.lines().map(convert_line).collect();
            fs::write(list_directory.join(path.file_name().unwrap_or_default()), text)?;
        }
    }
    Ok(())
}
