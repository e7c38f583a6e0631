//! Validates and normalises the user's source paths and compiler flags.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use abc_support::files;
use anyhow::{Context, Result, ensure};

/// Splits each value with shell quoting rules. `-I` directories are made absolute, since the
/// compilers run in other directories.
pub fn split_flags(option_values: &[String]) -> Result<Vec<OsString>> {
    let mut flags: Vec<OsString> = Vec::new();
    for value in option_values {
        let arguments = shlex::split(value).with_context(|| {
            format!("unterminated quote in the compiler or linker flags `{value}`")
        })?;
        for argument in arguments {
            let follows_include_flag = flags.pop_if(|previous| previous == "-I").is_some();
            let directory =
                argument.strip_prefix("-I").or(follows_include_flag.then_some(&argument));
            flags.push(match directory {
                Some(directory) if !directory.is_empty() => {
                    format_include_flag(&std::path::absolute(directory)?)
                }
                _ => argument.into(),
            });
        }
    }
    Ok(flags)
}

pub fn format_include_flag(directory: &Path) -> OsString {
    OsString::from_iter(["-I".as_ref(), directory.as_os_str()])
}

pub fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns absolute paths without duplicates. Each path must be a readable regular file.
pub fn resolve_source_paths(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut absolute_paths, mut canonical_paths) = (Vec::new(), HashSet::new());
    for path in paths {
        let metadata = File::open(path)
            .and_then(|file| file.metadata())
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(metadata.is_file(), "the source {} is not a regular file", path.display());
        if canonical_paths.insert(files::resolve_path(path)) {
            absolute_paths.push(std::path::absolute(path)?);
        }
    }
    Ok(absolute_paths)
}
