//! Translates FORTRAN 77 to C with f2c, and rejects the translations that are known to be wrong.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use abc_driver::Language;
use abc_support::files;
use abc_support::process::CommandError;
use anyhow::Result;
use regex::Regex;

use super::f2c_abi::{adapt_to_flang_abi, create_prelude_file};
use super::inquiry::InquirySubstitution;
use crate::build::{BuildContext, FortranUnits, create_compiler_command, format_include_flag};
use crate::ir::Module;
use crate::program::FortranProgram;

/// Automatic locals, no promotion of REAL to double, no warnings, and large symbol tables.
const F2C_FLAGS: &str = "-a -R -w -Nn8009 -Nx4000 -NC999 -Nq4000 -Nl4000";
const FIXED_FORM_EXTENSIONS: [&str; 4] = ["f", "for", "ftn", "f77"];
/// The non-standard intrinsics that libf2c implements.
const LIBF2C_FUNCTIONS: [&str; 6] = ["abort_", "exit_", "getarg_", "getenv_", "iargc_", "system_"];

pub enum Translation {
    /// Holds the C source.
    Translated(String),
    /// Holds the reason why f2c cannot translate the source.
    Unsupported(String),
}

pub struct Translator<'a> {
    build_context: &'a BuildContext,
    program: &'a FortranProgram,
    flang_flags: &'a [OsString],
    /// The symbols of all globals and functions that the program defines or calls.
    symbols: BTreeSet<String>,
}

impl<'a> Translator<'a> {
    pub fn new(
        build_context: &'a BuildContext,
        program: &'a FortranProgram,
        fortran: &'a FortranUnits,
    ) -> Result<Self> {
        let mut symbols: BTreeSet<_> =
            program.storages.iter().map(|storage| storage.symbol.clone()).collect();
        for unit in &fortran.units {
            let functions = Module::parse(unit).functions;
            symbols.extend(functions.iter().map(|function| function.symbol.to_owned()));
        }
        let prelude = create_prelude_file();
        fs::write(build_context.get_work_directory()?.join(prelude.name), prelude.contents)?;
        Ok(Translator { build_context, program, flang_flags: &fortran.flags, symbols })
    }

    pub fn translate(&self, unit_index: usize, path: &Path) -> Result<Translation> {
        let extension = path.extension().unwrap_or_default();
        if !FIXED_FORM_EXTENSIONS.iter().any(|fixed_form| extension == *fixed_form) {
            let reason = "f2c supports only fixed-form source without preprocessing";
            return Ok(Translation::Unsupported(reason.to_owned()));
        }
        let is_unsupported =
            |flag: &&OsString| has_prefix(flag, "-fdefault-") || *flag == "-ffree-form";
        if let Some(flag) = self.flang_flags.iter().find(is_unsupported) {
            let reason = format!("f2c has no equivalent of {}", flag.display());
            return Ok(Translation::Unsupported(reason));
        }

        let source = normalize_source(&files::read_bytes(path)?);
        let translation = self.translate_source(&source, unit_index, path)?;
        if matches!(translation, Translation::Translated(_)) {
            return Ok(translation);
        }
        // Inquiry functions are substituted only after a failure, since a valid FORTRAN 77 source
        // can have an array named EPSILON, HUGE or TINY.
        let substitution =
            InquirySubstitution::new(&source, |name| self.symbols.contains(&format!("{name}_")))?;
        if substitution.source == source {
            return Ok(translation);
        }
        Ok(match self.translate_source(&substitution.source, unit_index, path)? {
            Translation::Translated(c_source) => match substitution.restore(c_source) {
                Ok(c_source) => Translation::Translated(c_source),
                Err(conflict) => Translation::Unsupported(conflict.to_string()),
            },
            unsupported => unsupported,
        })
    }

    /// Tries ANSI C, and then K&R C: prototypes do not compile where a call's argument types differ
    /// from the routine's declaration.
    fn translate_source(
        &self,
        source: &[u8],
        unit_index: usize,
        path: &Path,
    ) -> Result<Translation> {
        let copy_path = self.build_context.write_file("f", source)?;
        match self.translate_to_dialect("-A", &copy_path, unit_index, path)? {
            Translation::Unsupported(_) => {
                self.translate_to_dialect("-K", &copy_path, unit_index, path)
            }
            translated => Ok(translated),
        }
    }

    /// `copy_path` is a normalised copy of `original_path` in the work directory.
    fn translate_to_dialect(
        &self,
        dialect_flag: &str,
        copy_path: &Path,
        unit_index: usize,
        original_path: &Path,
    ) -> Result<Translation> {
        let mut f2c = self.create_f2c_command(dialect_flag, copy_path, original_path);
        if let Err(error) = self.build_context.try_run_tool(&mut f2c)? {
            return Ok(Translation::Unsupported(describe_tool_failure(&error, copy_path)));
        }
        let f2c_output = fs::read(copy_path.with_extension("c"))?;
        let f2c_output = String::from_utf8_lossy(&f2c_output);
        let c_source = adapt_to_flang_abi(
            &f2c_output,
            self.program,
            &self.symbols,
            unit_index,
            original_path,
        )?;
        if let Some(name) = self.find_unknown_intrinsic(&c_source)? {
            return Ok(Translation::Unsupported(format!("f2c does not support {name}")));
        }
        if let Some(block) = self.find_padded_equivalence(&c_source)? {
            let reason = format!("f2c miscomputes an EQUIVALENCE into {block}, which flang pads");
            return Ok(Translation::Unsupported(reason));
        }
        let mut clang = create_compiler_command(Language::C);
        clang.args(["-w", "-fsyntax-only"]).arg(self.build_context.write_file("c", &c_source)?);
        Ok(match self.build_context.try_run_tool(&mut clang)? {
            Ok(_) => Translation::Translated(c_source),
            Err(error) => Translation::Unsupported(describe_tool_failure(&error, copy_path)),
        })
    }

    fn create_f2c_command(
        &self,
        dialect_flag: &str,
        copy_path: &Path,
        original_path: &Path,
    ) -> Command {
        let mut f2c = Command::new("f2c");
        f2c.args(F2C_FLAGS.split(' ')).arg(dialect_flag);
        f2c.arg(format_include_flag(&original_path.with_file_name("")));
        f2c.args(self.flang_flags.iter().filter(|flag| has_prefix(flag, "-I")));
        if self.flang_flags.iter().any(|flag| has_prefix(flag, "-ffixed-line-length")) {
            f2c.arg("-f");
        }
        f2c.current_dir(copy_path.with_file_name(""))
            .arg(copy_path.file_name().unwrap_or_default());
        f2c
    }

    /// f2c mistakes a newer intrinsic, such as CPU_TIME, for an external routine.
    fn find_unknown_intrinsic(&self, c_source: &str) -> Result<Option<String>> {
        let extern_pattern = Regex::new(r"(?m)^    extern [^;]*;")?;
        let function_pattern = Regex::new(r"(\w+_)\(")?;
        let unknown_symbol = extern_pattern
            .find_iter(c_source)
            .flat_map(|declaration| function_pattern.captures_iter(declaration.as_str()))
            .map(|captures| captures.extract::<1>().1[0])
            .find(|symbol| !self.symbols.contains(*symbol) && !LIBF2C_FUNCTIONS.contains(symbol));
        Ok(unknown_symbol.map(|symbol| symbol.trim_end_matches('_').to_uppercase()))
    }

    /// f2c computes the offset of an EQUIVALENCE into a COMMON block as if the block had no padding.
    /// Returns the description of such a block that does have padding.
    fn find_padded_equivalence(&self, c_source: &str) -> Result<Option<String>> {
        let program = self.program;
        for captures in Regex::new(r"(?m)^#define \w+ \(.*&(\w+_)\d+ \+")?.captures_iter(c_source) {
            let symbol = captures[1].replace("_BLNK__", "__BLNK__");
            let Some(storage) = program.find_storage(&symbol) else { continue };
            for layout in program.list_layouts(storage) {
                let mut end = 0;
                for variable in layout.variables.iter().map(|&index| &program.variables[index]) {
                    if variable.offset > end {
                        return Ok(Some(storage.storage_class.to_string()));
                    }
                    end = variable.byte_range().end.max(end);
                }
            }
        }
        Ok(None)
    }
}

/// Summarises a failure of f2c or clang in one line.
fn describe_tool_failure(error: &CommandError, copy_path: &Path) -> String {
    match error {
        CommandError::Spawn { program, source } => {
            format!(
                "cannot run {program}: {source}. To install it: apt-get install f2c libf2c2-dev"
            )
        }
        CommandError::Failed { stderr, .. } => {
            let first_error = stderr.lines().find(|line| line.to_lowercase().contains("error"));
            let copy_name = copy_path.file_name().unwrap_or_default().display();
            let diagnostic =
                first_error.unwrap_or(stderr.trim_end()).replace(&format!(" of {copy_name}"), "");
            format!("the source is not FORTRAN 77 ({diagnostic})")
        }
    }
}

fn has_prefix(flag: &OsString, prefix: &str) -> bool {
    flag.as_encoded_bytes().starts_with(prefix.as_bytes())
}

/// f2c rejects a byte order mark and carriage returns, and drops a last line without a newline.
fn normalize_source(source: &[u8]) -> Vec<u8> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let lines = source.strip_suffix(b"\n").unwrap_or(source).split(|&byte| byte == b'\n');
    lines
        .flat_map(|line| [line.strip_suffix(b"\r").unwrap_or(line), b"\n"])
        .flatten()
        .copied()
        .collect()
}
