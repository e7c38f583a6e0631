//! Decides whether a link can run a plan's LTO.
//!
//! A plan's LTO uses fat objects, which hold both machine code and bitcode, so the user's unchanged
//! link command always works. The options that make the linker use the bitcode are added only if
//! every option and input of the link is known to have the same effect under LTO.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use abc_plan::env_vars::PLAN_OBJECT_TRAILER as TRAILER;
use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::Compiler;
use crate::command_line::CommandLine;
use crate::linker_command::LinkerCommand;
use crate::object_file::{has_embedded_bitcode, is_bitcode, is_shared_library, read_members};

/// The code in these sections runs in the link order of their objects.
const ORDERED_SECTIONS: [&str; 5] = [".init", ".fini", ".preinit", ".ctors", ".dtors"];

/// Appends `PLAN_OBJECT_TRAILER` to the objects that a `-c` command has just compiled with a plan's
/// LTO, so that the link can distinguish them from other fat objects.
pub(crate) fn mark_objects(command_line: &CommandLine) -> Result<()> {
    let paths = command_line.sources().filter_map(|source| command_line.get_object_path(source));
    for path in paths.filter(|path| path.is_file()) {
        let bytes = fs::read(&path)?;
        if bytes.ends_with(TRAILER) || !has_embedded_bitcode(&bytes) {
            continue;
        }
        // Break the hard link, since the other name may be ccache's cached copy.
        if fs::metadata(&path)?.nlink() > 1 {
            fs::remove_file(&path)?;
            fs::write(&path, bytes)?;
        }
        File::options().append(true).open(&path)?.write_all(TRAILER)?;
    }
    Ok(())
}

/// Whether the link makes a shared library whose calls to its own symbols can be interposed.
pub(crate) fn is_interposable(command_line: &CommandLine) -> bool {
    let binds_locally = |flag: &OsString| {
        let mut options = flag.as_bytes().split(|&byte| byte == b',');
        options.any(|option| option == b"-Bsymbolic" || option == b"-Bsymbolic-functions")
    };
    (command_line.has_flag("-shared") || command_line.has_flag("--shared"))
        && !command_line.flags().any(binds_locally)
}

/// The result of scanning a link's options and inputs.
#[derive(Default)]
pub(crate) struct LinkAnalysis {
    pub has_plan_objects: bool,
    /// The first reason why the link must use the machine code, if there is one.
    pub rejection_reason: Option<String>,
    /// `None` for lld, which has LTO built in.
    gold_plugin: Option<PathBuf>,
    /// For each global symbol of the project's archives, whether its last definition is weak.
    archive_symbols: HashMap<Vec<u8>, bool>,
    /// The number of archive members with constructors or named sections.
    ordered_member_count: usize,
}

impl LinkAnalysis {
    pub fn new(compiler: &Compiler, command_line: &CommandLine) -> LinkAnalysis {
        let mut analysis = LinkAnalysis::default();
        if let Err(error) = analysis.scan_link(compiler, command_line) {
            analysis.reject(format!("{error:#}"));
        }
        analysis
    }

    /// The compiler flags that enable LTO. With `has_lto_flag`, clang passes the gold plugin itself.
    pub fn get_driver_flags(&self, has_lto_flag: bool) -> Vec<OsString> {
        let mut options: Vec<OsString> = match &self.gold_plugin {
            None => vec!["--fat-lto-objects".into()],
            Some(_) if has_lto_flag => Vec::new(),
            Some(plugin) => vec!["-plugin".into(), plugin.into(), "-plugin-opt=thinlto".into()],
        };
        // LTO's default level is 2, and a link command often has no `-O` flag.
        options.push("-plugin-opt=O3".into());
        options.into_iter().flat_map(|option| ["-Xlinker".into(), option]).collect()
    }

    fn reject(&mut self, reason: String) {
        self.rejection_reason.get_or_insert(reason);
    }

    fn scan_link(&mut self, compiler: &Compiler, command_line: &CommandLine) -> Result<()> {
        ensure!(!command_line.uses_lto(), "the link has its own -flto flag");
        let command = LinkerCommand::query(compiler, command_line)?;
        let installation = compiler.find_installation()?;
        if let Some(argument) = command.unknown_arguments.first() {
            self.reject(format!("LTO may not preserve the linker argument {}", argument.display()));
        }
        if !command.is_lld {
            self.gold_plugin = installation.find_gold_plugin();
            if self.gold_plugin.is_none() {
                self.reject(format!("{compiler} has no LLVMgold.so, and the linker is not lld"));
            }
        }
        let (mut pending, mut visited) = (command.inputs.clone(), HashSet::new());
        // A missing input is the operand of an unknown option, or else fails the link anyway.
        pending.retain(|path| path.is_file());
        while let Some(path) = pending.pop() {
            let canonical = path.canonicalize()?;
            let is_system =
                canonical.starts_with("/usr/lib") || canonical.starts_with(&installation.prefix);
            if !visited.insert(canonical) || is_shared_library(&path)? {
                continue;
            }
            let bytes = fs::read(&path)?;
            if let Ok(archive) = ArchiveFile::parse(&*bytes) {
                let checks_order = command.is_lld && !is_system;
                self.scan_archive(&path, &archive, &bytes, checks_order)
                    .with_context(|| format!("cannot read {}", path.display()))?;
            } else if is_bitcode(&bytes) || bytes.starts_with(&object::elf::ELFMAG) {
                self.scan_object(&path, &bytes);
            } else if let Some(inputs) = command.list_script_inputs(&bytes) {
                pending.extend(inputs);
            } else {
                self.reject(format!("{} is a linker script", path.display()));
            }
        }
        Ok(())
    }

    fn scan_archive(
        &mut self,
        path: &Path,
        archive: &ArchiveFile,
        bytes: &[u8],
        checks_order: bool,
    ) -> Result<()> {
        for member in read_members(path, archive, bytes) {
            let member = member?;
            self.scan_object(path, &member);
            if checks_order && let Err(error) = self.check_extraction_order(&member) {
                self.reject(format!("{}: {error:#}", path.display()));
            }
        }
        Ok(())
    }

    fn scan_object(&mut self, path: &Path, object: &[u8]) {
        if object.ends_with(TRAILER) {
            self.has_plan_objects = true;
        } else if is_bitcode(object) || has_embedded_bitcode(object) {
            self.reject(format!(
                "{} has bitcode that was not compiled with the plan",
                path.display()
            ));
        }
    }

    /// lld extracts archive members in the order of an object's undefined symbols, and that order
    /// differs between bitcode and machine code. The GNU linkers follow the archive's index instead.
    fn check_extraction_order(&mut self, member: &[u8]) -> Result<()> {
        let Ok(file) = object::File::parse(member) else { return Ok(()) };
        let is_ordered = |name: &str| {
            // The linker defines `__start_NAME` for a section whose name is an identifier.
            name.starts_with(|character| character != '.')
                || ORDERED_SECTIONS.iter().any(|prefix| name.starts_with(prefix))
        };
        // The only constructor that a plan's object can have is iostream's.
        if !member.ends_with(TRAILER)
            && file.sections().any(|section| section.name().is_ok_and(is_ordered))
        {
            self.ordered_member_count += 1;
        }
        if self.ordered_member_count > 1 {
            bail!("lld could reorder its members' constructors or named sections");
        }
        for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
            let name = symbol.name_bytes()?;
            let previous = self.archive_symbols.insert(name.to_vec(), symbol.is_weak());
            if previous.is_some_and(|was_weak| !(was_weak && symbol.is_weak())) {
                bail!("lld could choose another definition of {}", name.escape_ascii());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_library_without_bsymbolic_is_interposable() {
        for (text, expected) in [
            ("-shared", true),
            ("-pie", false),
            ("-shared -Wl,-z,now,-Bsymbolic-functions", false),
            ("-shared -Xlinker -Bsymbolic", false),
        ] {
            assert_eq!(is_interposable(&CommandLine::parse_str(text)), expected, "{text}");
        }
    }
}
