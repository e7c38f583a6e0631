//! Writes generated sources and abc's support library into the user's output directory.

use std::fs;
use std::path::{Path, PathBuf};

use abc_support::files;
use anyhow::{Result, ensure};

/// The Fortran module that provides random numbers and checkpoints.
pub(crate) const LIBRARY_MODULE: &str = "abc_port";
pub(crate) const CUDA_EMULATION_HEADER: &str = "abc_cuda.h";

pub(crate) struct GeneratedFile {
    pub name: String,
    pub contents: String,
}

impl GeneratedFile {
    pub fn new(name: impl Into<String>, contents: impl Into<String>) -> Self {
        GeneratedFile { name: name.into(), contents: contents.into() }
    }

    fn is_up_to_date(&self, path: &Path) -> bool {
        path.is_file() && fs::read(path).is_ok_and(|bytes| bytes == self.contents.as_bytes())
    }
}

pub(crate) fn list_library_files() -> [GeneratedFile; 3] {
    [
        GeneratedFile::new("abc_port.f90", include_str!("../library/abc_port.f90")),
        GeneratedFile::new("abc_port.h", include_str!("../library/abc_port.h")),
        GeneratedFile::new(CUDA_EMULATION_HEADER, include_str!("../library/abc_cuda.h")),
    ]
}

/// Writes the random number and checkpoint library for Fortran, C and CUDA.
pub fn write_library(output_directory: &Path, overwrite: bool) -> Result<Vec<PathBuf>> {
    write_files(output_directory, &list_library_files(), overwrite)
}

/// Returns the files' paths. Unless `overwrite` is set, it writes nothing if any of the files
/// already exists with different contents.
pub(crate) fn write_files(
    output_directory: &Path,
    generated_files: &[GeneratedFile],
    overwrite: bool,
) -> Result<Vec<PathBuf>> {
    let paths: Vec<_> =
        generated_files.iter().map(|file| output_directory.join(&file.name)).collect();
    let outdated_files: Vec<_> = generated_files
        .iter()
        .zip(&paths)
        .filter(|(file, path)| !file.is_up_to_date(path))
        .collect();
    for (_, path) in &outdated_files {
        ensure!(
            overwrite || !path.is_file(),
            "{} already exists with different contents; use another --out, or --force to overwrite it",
            path.display()
        );
        files::check_writable(path)?;
    }
    for (file, path) in outdated_files {
        files::write_atomically(path, file.contents.as_bytes())?;
    }
    Ok(paths)
}

pub fn format_written_paths(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    format!("Wrote {}.", names.join(", "))
}

/// Renders a Jinja template of C or CUDA source. An undefined name in the template is an error.
pub(crate) fn render_template(template: &str, context: minijinja::Value) -> Result<String> {
    let mut environment = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax?);
    environment.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    Ok(environment.render_str(template, context)?)
}
