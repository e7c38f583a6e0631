//! Records a link's arguments, and copies the files that they name into the store.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abc_support::paths::normalize;
use abc_support::process::run_checked;
use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;

use super::step::{LinkArgument, RecordedUnit};
use super::store::store_file;
use crate::Compiler;
use crate::command_line::{CommandLine, CompilerArgument};
use crate::linker_command::search_library;
use crate::object_file::{is_bitcode, is_relocatable, read_members};

pub struct LinkArgumentRecorder<'a> {
    pub compiler: &'a Compiler,
    pub command_line: &'a CommandLine,
    pub store: &'a Path,
    pub temporary_directory: &'a Path,
}

impl LinkArgumentRecorder<'_> {
    /// `units` are the translation units that the same command compiled with the plugin.
    pub fn record_arguments(&self, units: &[RecordedUnit]) -> Result<Vec<LinkArgument>> {
        let mut recorded = Vec::new();
        for argument in &self.command_line.arguments {
            match argument {
                CompilerArgument::Flag(flag, operand) => {
                    recorded.extend(self.record_flag(flag, operand.as_ref())?)
                }
                CompilerArgument::Source(source, language) => {
                    recorded.push(self.record_source(source, language.as_deref(), units)?)
                }
                CompilerArgument::LinkerInput(path) => {
                    recorded.push(self.record_input_file(path, Path::new(path))?)
                }
            }
        }
        Ok(recorded)
    }

    fn record_flag(
        &self,
        flag: &OsString,
        operand: Option<&OsString>,
    ) -> Result<Vec<LinkArgument>> {
        let mut joined = flag.clone();
        joined.extend(operand.cloned());
        let library_name = joined.as_bytes().strip_prefix(b"-l").map(OsStr::from_bytes);
        if let Some(library) = library_name.and_then(|name| self.find_project_library(name)) {
            return Ok(vec![self.record_input_file(&joined, &library)?]);
        }
        if let Some(list) = flag.as_bytes().strip_prefix(b"-Wl,") {
            return self.record_linker_options(list.split(|&byte| byte == b','));
        }
        match operand {
            Some(operand) if flag == "-Xlinker" => self.record_linker_options([operand.as_bytes()]),
            _ => Ok([flag].into_iter().chain(operand).cloned().map(LinkArgument::Flag).collect()),
        }
    }

    /// Each option becomes `-Xlinker OPTION`. It may name a file, alone or after `=`.
    fn record_linker_options<'a>(
        &self,
        options: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Vec<LinkArgument>> {
        let mut recorded = Vec::new();
        for option in options {
            let value = option.rsplit(|&byte| byte == b'=').next().unwrap_or(option);
            let path = Path::new(OsStr::from_bytes(value));
            // A bare name of this form may be the operand of `-soname`, which is not an input.
            let is_shared_library_name = !option.starts_with(b"-")
                && (path.extension().is_some_and(|extension| extension == "so")
                    || path.to_string_lossy().contains(".so."));
            let option = OsStr::from_bytes(option);
            recorded.push(LinkArgument::Flag("-Xlinker".into()));
            recorded.push(if path.is_file() && !is_shared_library_name {
                self.record_input_file(option, path)?
            } else {
                LinkArgument::Flag(option.to_owned())
            });
        }
        Ok(recorded)
    }

    /// Searches only the `-L` directories, since system libraries need no copy.
    fn find_project_library(&self, name: &OsStr) -> Option<PathBuf> {
        let directories =
            self.command_line.arguments.iter().filter_map(|argument| match argument {
                CompilerArgument::Flag(flag, Some(directory)) if flag == "-L" => {
                    Some(directory.as_os_str())
                }
                CompilerArgument::Flag(flag, None) => {
                    flag.as_bytes().strip_prefix(b"-L").map(OsStr::from_bytes)
                }
                _ => None,
            });
        search_library(&directories.collect::<Vec<_>>(), name, false)
            .filter(|path| !path.starts_with("/usr/lib"))
    }

    /// A source that is not among `units` has no snapshot, and the compiler has deleted its temporary
    /// object, so it is compiled again.
    fn record_source(
        &self,
        source: &OsStr,
        language: Option<&OsStr>,
        units: &[RecordedUnit],
    ) -> Result<LinkArgument> {
        let file = normalize(&std::path::absolute(source)?);
        if let Some(index) = units.iter().position(|unit| unit.report.file == file) {
            return Ok(LinkArgument::Unit(index));
        }
        let object = self.temporary_directory.join("unoptimized.o");
        let mut command = self.compiler.create_command();
        command.args(self.command_line.flags());
        command.args(language.iter().flat_map(|&name| ["-x".as_ref(), name]));
        run_checked(command.args(["-w", "-c", "-o"]).arg(&object).arg(source))?;
        self.record_input_file(object.as_os_str(), &object)
    }

    /// Copies the file at `path` into the store. `argument` is the link argument that names it.
    fn record_input_file(&self, argument: &OsStr, path: &Path) -> Result<LinkArgument> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let path = std::path::absolute(path)?;
        if let Ok(archive) = ArchiveFile::parse(&*bytes) {
            let member_digests = read_members(&path, &archive, &bytes)
                .map(|member| store_file(self.store, &member?))
                .collect::<Result<_>>()?;
            return Ok(LinkArgument::Objects { path, member_digests, is_archive: true });
        }
        let digest = store_file(self.store, &bytes)?;
        Ok(if is_bitcode(&bytes) || is_relocatable(&bytes) {
            LinkArgument::Objects { path, member_digests: vec![digest], is_archive: false }
        } else {
            LinkArgument::OtherFile { argument: argument.to_owned(), path, digest }
        })
    }
}
