//! Compiles Fortran sources to LLVM IR, in an order that satisfies their module dependencies.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use abc_driver::Language;
use abc_support::process::CommandError;
use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::context::{BuildContext, add_install_hint, create_compiler_command};
use super::inputs::{get_extension, resolve_source_paths, split_flags};
use crate::generated::LIBRARY_MODULE;

/// Runs flang's own optimisations, but defers LLVM's until the IR has been instrumented.
const FLANG_FLAGS: &str = "-g -O2 -ffp-contract=off -mllvm -opt-bisect-limit=0 \
    -mllvm -opt-bisect-verbose=false -S -emit-llvm -o -";
const FORTRAN_EXTENSIONS: [&str; 9] = ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08"];

static MISSING_MODULE_DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Source file '([^']+\.mod)' was not found").expect("the pattern is valid")
});

#[derive(Clone, Default)]
pub struct FortranSources {
    pub files: Vec<PathBuf>,
    /// Flags for flang. Each string is split with shell quoting rules.
    pub flags: Vec<String>,
}

/// Everything needed to rebuild the program without its sources. Capture files store it.
#[derive(Serialize, Deserialize)]
pub struct FortranUnits {
    /// The LLVM IR of each source file.
    pub units: Vec<String>,
    #[serde(with = "abc_support::paths")]
    pub flags: Vec<OsString>,
    module_files: Vec<ModuleFile>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ModuleFile {
    name: String,
    contents: String,
}

/// A source that failed to compile because a `.mod` file does not exist yet.
struct BlockedSource {
    index: usize,
    module_file_name: String,
    error: CommandError,
}

impl FortranSources {
    pub(crate) fn resolve_paths(&self) -> Result<Vec<PathBuf>> {
        resolve_source_paths(&self.files)
    }
}

pub(super) fn is_fortran(path: &Path) -> bool {
    FORTRAN_EXTENSIONS.contains(&get_extension(path).to_lowercase().as_str())
}

impl FortranUnits {
    pub fn compile(build_context: &BuildContext, sources: &FortranSources) -> Result<Self> {
        let _span = tracing::info_span!("compile_fortran").entered();
        let (paths, flags) = (sources.resolve_paths()?, split_flags(&sources.flags)?);
        if let Some(path) = paths.iter().find(|path| !is_fortran(path)) {
            bail!(
                "--fortran {} does not have a Fortran extension: expected .{}",
                path.display(),
                FORTRAN_EXTENSIONS.join(", .")
            );
        }
        let module_directory = build_context.create_subdirectory("modules")?;
        let units = compile_to_ir(build_context, &paths, &flags, &module_directory)?;
        Ok(FortranUnits { units, flags, module_files: read_module_files(&module_directory)? })
    }

    /// Compiles a port's Fortran sources to IR. They may use or redefine the program's modules.
    pub(super) fn compile_port(
        &self,
        build_context: &BuildContext,
        paths: &[PathBuf],
    ) -> Result<Vec<String>> {
        let module_directory = build_context.create_subdirectory("port-modules")?;
        for ModuleFile { name, contents } in &self.module_files {
            let file_name = Path::new(name).file_name().unwrap_or_default();
            fs::write(module_directory.join(file_name), contents)?;
        }
        let mut module_files = read_module_files(&module_directory)?;
        // A source may have been compiled against a module that another source then redefined, so
        // repeat until the module files are stable.
        for _ in 1..paths.len() {
            let units = compile_to_ir(build_context, paths, &self.flags, &module_directory)?;
            let previous_files =
                std::mem::replace(&mut module_files, read_module_files(&module_directory)?);
            if previous_files.iter().all(|file| module_files.contains(file)) {
                return Ok(units);
            }
        }
        compile_to_ir(build_context, paths, &self.flags, &module_directory)
    }
}

fn read_module_files(directory: &Path) -> Result<Vec<ModuleFile>> {
    let files = fs::read_dir(directory)?.map(|entry| {
        let entry = entry?;
        Ok(ModuleFile {
            name: entry.file_name().to_string_lossy().into_owned(),
            contents: String::from_utf8_lossy(&fs::read(entry.path())?).into_owned(),
        })
    });
    files.collect()
}

fn find_missing_module(error: &CommandError) -> Option<String> {
    let CommandError::Failed { stderr, .. } = error else { return None };
    Some(MISSING_MODULE_DIAGNOSTIC.captures(stderr)?[1].to_owned())
}

/// Returns the IR of each source, followed by that of abc's library module if one of them uses it.
/// A source whose module is missing is retried when another source has produced that module.
fn compile_to_ir(
    build_context: &BuildContext,
    paths: &[PathBuf],
    flags: &[OsString],
    module_directory: &Path,
) -> Result<Vec<String>> {
    let mut paths = paths.to_vec();
    let mut units = vec![String::new(); paths.len()];
    let mut ready_indices: Vec<_> = (0..paths.len()).collect();
    let mut blocked_sources = Vec::new();
    while !ready_indices.is_empty() {
        let results = build_context.map_parallel(&ready_indices, |&index| {
            let mut flang = create_compiler_command(Language::Fortran);
            flang.current_dir(module_directory).args(FLANG_FLAGS.split_whitespace());
            Ok(build_context.try_run_tool(flang.args(flags).arg(&paths[index]))?)
        })?;
        for (&index, result) in ready_indices.iter().zip(results) {
            match result {
                Ok(unit) => units[index] = unit,
                Err(error) => match find_missing_module(&error) {
                    Some(module_file_name) => {
                        blocked_sources.push(BlockedSource { index, module_file_name, error });
                    }
                    None => return Err(add_install_hint(error)),
                },
            }
        }
        ready_indices = blocked_sources
            .extract_if(.., |source| module_directory.join(&source.module_file_name).exists())
            .map(|source| source.index)
            .collect();

        let library_file_name = format!("{LIBRARY_MODULE}.mod");
        let needs_library =
            blocked_sources.iter().any(|source| source.module_file_name == library_file_name);
        if ready_indices.is_empty() && needs_library {
            ready_indices.push(paths.len());
            paths
                .push(build_context.get_include_directory()?.join(format!("{LIBRARY_MODULE}.f90")));
            units.push(String::new());
        }
    }
    if let Some(BlockedSource { module_file_name, error, .. }) = blocked_sources.pop() {
        return Err(error).with_context(|| {
            format!("no source produces {module_file_name}; add the file that defines that module")
        });
    }
    for (path, unit) in paths.iter().zip(&units) {
        ensure!(!unit.is_empty(), "flang does not recognise {} as a source file", path.display());
    }
    Ok(units)
}
