//! `abc port c`: generates a C header for the Fortran program, and translates FORTRAN 77 to C.

mod f2c;
mod f2c_abi;
mod header;
mod inquiry;
mod names;

use std::fmt;
use std::path::{Path, PathBuf};

use abc_support::CancellationToken;
use abc_support::paths::EncodedPath;
use anyhow::{Result, ensure};
use serde::Serialize;

use crate::build::{BuildContext, FortranSources, FortranUnits};
use crate::generated::{self, GeneratedFile, LIBRARY_MODULE};
use crate::program::read_program;
use f2c::{Translation, Translator};
pub(crate) use names::{format_c_bound, to_c_identifier};

#[derive(Serialize)]
pub struct ScaffoldReport {
    #[serde(rename = "written", with = "abc_support::paths")]
    written_paths: Vec<PathBuf>,
    /// The sources that f2c cannot translate, each with the reason.
    #[serde(rename = "untranslated")]
    untranslated_sources: Vec<(EncodedPath, String)>,
}

pub fn generate_scaffold(
    sources: &FortranSources,
    output_directory: &Path,
    overwrite: bool,
    cancellation: &CancellationToken,
) -> Result<ScaffoldReport> {
    let build_context = BuildContext::new(cancellation)?;
    let fortran = FortranUnits::compile(&build_context, sources)?;
    let program = read_program(&fortran.units)?;
    let mut files = vec![GeneratedFile::new("fortran.h", header::generate_header(&program)?)];

    let paths = sources.resolve_paths()?;
    let translator = Translator::new(&build_context, &program, &fortran)?;
    let translations = build_context.map_parallel(paths.iter().enumerate(), |(index, path)| {
        translator.translate(index, path)
    })?;
    let mut untranslated_sources = Vec::new();
    for (path, translation) in paths.into_iter().zip(translations) {
        match translation {
            Translation::Translated(c_source) => {
                let name = format!("{}.c", path.file_stem().unwrap_or_default().display());
                ensure!(
                    files.iter().all(|file| file.name != name),
                    "two --fortran sources would be translated to {name}; rename one of them"
                );
                files.push(GeneratedFile::new(name, c_source));
            }
            Translation::Unsupported(reason) => {
                untranslated_sources.push((EncodedPath(path), reason))
            }
        }
    }

    let has_translation = files.len() > 1;
    files.extend(has_translation.then(f2c_abi::create_prelude_file));
    let library_files = generated::list_library_files().into_iter();
    files.extend(library_files.filter(|file| file.name.starts_with(LIBRARY_MODULE)));
    let written_paths = generated::write_files(output_directory, &files, overwrite)?;
    Ok(ScaffoldReport { written_paths, untranslated_sources })
}

impl fmt::Display for ScaffoldReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (EncodedPath(path), reason) in &self.untranslated_sources {
            let name = path.file_name().unwrap_or_default().display();
            writeln!(f, "{name} is declared in fortran.h, but not translated: {reason}")?;
        }
        f.write_str(&generated::format_written_paths(&self.written_paths))
    }
}
