//! The linker command that a compiler driver would run: its program, options and input files.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::Compiler;
use crate::command_line::{CommandLine, CompilerArgument, split_arguments};

/// The options with an operand that have the same effect with and without LTO. Any unlisted option
/// counts as unsafe, such as `--wrap`, `--defsym`, `-T`, `-r` and `--exclude-libs`.
#[rustfmt::skip]
const LTO_SAFE_OPTIONS: &[&str] = &[
    "L", "Map", "O", "dependency-file", "dynamic-linker", "dynamic-list", "e", "entry",
    "export-dynamic-symbol", "h", "hash-style", "l", "m", "o", "rpath", "rpath-link", "soname",
    "sysroot", "u", "undefined", "version-script", "z",
];
/// The LTO-safe options that have no operand, or take it only after `=`.
#[rustfmt::skip]
const LTO_SAFE_SWITCHES: &[&str] = &[
    "(", ")", "Bdynamic", "Bstatic", "Bsymbolic", "Bsymbolic-functions", "E", "S", "X",
    "allow-shlib-undefined", "as-needed", "build-id", "color-diagnostics", "compress-debug-sections",
    "disable-new-dtags", "discard-all", "discard-locals", "eh-frame-hdr", "enable-new-dtags",
    "end-group", "export-dynamic", "fatal-warnings", "gc-sections", "no-allow-shlib-undefined",
    "no-as-needed", "no-copy-dt-needed-entries", "no-dynamic-linker", "no-export-dynamic",
    "no-gc-sections", "no-pie", "no-relax", "no-undefined", "no-undefined-version",
    "no-whole-archive", "pie", "pop-state", "push-state", "relax", "s", "shared", "sort-common",
    "start-group", "static", "strip-all", "strip-debug", "threads", "undefined-version",
    "warn-common", "whole-archive", "x",
];
/// GNU ld searches these after the directories that `-L` names.
const DEFAULT_DIRECTORIES: [&str; 3] =
    ["/usr/local/lib/x86_64-linux-gnu", "/usr/local/lib64", "/usr/local/lib"];
/// A linker script with only these keywords is just a list of files, as `libc.so` is.
const FILE_LIST_KEYWORDS: [&str; 5] =
    ["AS_NEEDED", "GROUP", "INPUT", "OUTPUT_FORMAT", "elf64-x86-64"];

#[derive(Default)]
pub struct LinkerCommand {
    pub is_lld: bool,
    /// Objects, archives, shared libraries and scripts, without the driver's own temporary objects.
    pub inputs: Vec<PathBuf>,
    /// The options that LTO may not preserve, and the libraries that were not found.
    pub unknown_arguments: Vec<OsString>,
    search_directories: Vec<PathBuf>,
    sysroot: OsString,
}

impl LinkerCommand {
    /// Runs the driver with `-###`, so its configuration files and default libraries are included.
    pub fn query(compiler: &Compiler, command_line: &CommandLine) -> Result<LinkerCommand> {
        let mut driver = compiler.create_command();
        for argument in &command_line.arguments {
            match argument {
                CompilerArgument::Flag(flag, operand) => driver.arg(flag).args(operand),
                CompilerArgument::LinkerInput(path) => driver.arg(path),
                CompilerArgument::Source(..) => driver.arg("/dev/null"),
            };
        }
        driver.args(["-###", "-fno-lto", "-w"]).stdin(Stdio::null());
        let output = driver.output().map_err(|error| compiler.describe_spawn_error(error))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // The last job is the link.
        let start = output.stderr.windows(3).rposition(|bytes| bytes == b"\n \"");
        let arguments = start.map(|start| split_arguments(&output.stderr[start..]));
        let arguments =
            arguments.with_context(|| format!("`{compiler} -###` printed no link command"))?;
        let program = fs::canonicalize(&arguments[0])?;
        let is_lld = program.file_name().is_some_and(|name| name.to_string_lossy().contains("lld"));
        let mut command = LinkerCommand { is_lld, ..LinkerCommand::default() };
        command.parse_arguments(CommandLine::default().expand_response_files(&arguments[1..]));
        Ok(command)
    }

    fn parse_arguments(&mut self, arguments: Vec<OsString>) {
        // Every `-L` applies to every `-l`, so those are resolved last.
        let mut libraries = Vec::new();
        let (mut is_static, mut saved_states) = (false, Vec::new());
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            if !argument.as_bytes().starts_with(b"-") {
                self.inputs.extend((argument != "/dev/null").then(|| argument.into()));
                continue;
            }
            let Some((name, operand)) = parse_option(&argument, &mut arguments) else {
                self.unknown_arguments.push(argument);
                continue;
            };
            match name {
                "L" => self.search_directories.push(operand.into()),
                "l" => libraries.push((operand, is_static)),
                "sysroot" => self.sysroot = operand,
                "Bstatic" | "static" => is_static = true,
                "Bdynamic" => is_static = false,
                "push-state" => saved_states.push(is_static),
                "pop-state" => is_static = saved_states.pop().unwrap_or_default(),
                "z" if operand == "muldefs" => self.unknown_arguments.push(operand),
                _ => {}
            }
        }
        self.search_directories.extend(DEFAULT_DIRECTORIES.map(PathBuf::from));
        for (name, is_static) in libraries {
            match self.find_library(&name, is_static) {
                Some(path) => self.inputs.push(path),
                None => self.unknown_arguments.push(name),
            }
        }
    }

    fn find_library(&self, name: &OsStr, is_static: bool) -> Option<PathBuf> {
        search_library(&self.search_directories, name, is_static)
    }

    /// The files that a linker script lists. `None` if the script has any other command.
    pub fn list_script_inputs(&self, script: &[u8]) -> Option<Vec<PathBuf>> {
        let mut chunks = str::from_utf8(script).ok()?.split("/*");
        let first_chunk = chunks.next();
        let after_comments = chunks.filter_map(|chunk| Some(chunk.split_once("*/")?.1));
        let code = first_chunk.into_iter().chain(after_comments);
        let tokens = code.flat_map(|chunk| chunk.split([' ', '\t', '\n', '(', ')', ',']));
        let resolve = |token: &str| match token.strip_prefix("-l") {
            Some(name) => self.find_library(name.as_ref(), false),
            None if token.starts_with('/') => {
                let mut in_sysroot = self.sysroot.clone();
                in_sysroot.push(token);
                [in_sysroot.into(), PathBuf::from(token)].into_iter().find(|path| path.is_file())
            }
            None if Path::new(token).is_file() => Some(token.into()),
            None => self.find_library(format!(":{token}").as_ref(), false),
        };
        tokens
            .filter(|token| !token.is_empty() && !FILE_LIST_KEYWORDS.contains(token))
            .map(resolve)
            .collect()
    }
}

/// Resolves `-lNAME` or `-l:FILE` as a linker does. `name` is the operand of `-l`.
pub fn search_library(
    directories: &[impl AsRef<Path>],
    name: &OsStr,
    is_static: bool,
) -> Option<PathBuf> {
    let extensions: &[&[u8]] = if is_static { &[b".a"] } else { &[b".so", b".a"] };
    let file_names = match name.as_bytes().strip_prefix(b":") {
        Some(file_name) => vec![file_name.to_vec()],
        None => extensions
            .iter()
            .map(|extension| [b"lib", name.as_bytes(), extension].concat())
            .collect(),
    };
    let mut candidates = directories.iter().flat_map(|directory| {
        file_names.iter().map(|file_name| directory.as_ref().join(OsStr::from_bytes(file_name)))
    });
    candidates.find(|path| path.is_file())
}

/// The name and operand of an LTO-safe option. A separate operand is taken from `rest`.
fn parse_option(
    argument: &OsStr,
    rest: &mut impl Iterator<Item = OsString>,
) -> Option<(&'static str, OsString)> {
    let without_dash = argument.as_bytes().strip_prefix(b"-")?;
    let mut parts =
        without_dash.strip_prefix(b"-").unwrap_or(without_dash).splitn(2, |&byte| byte == b'=');
    let name = parts.next()?;
    let joined = parts.next().map(|operand| OsStr::from_bytes(operand).to_owned());
    let find = |names: &[&'static str]| {
        names.iter().copied().find(|candidate| candidate.as_bytes() == name)
    };
    if let Some(name) = find(LTO_SAFE_SWITCHES) {
        return Some((name, OsString::new()));
    }
    if let Some(name) = find(LTO_SAFE_OPTIONS) {
        return Some((name, joined.or_else(|| rest.next())?));
    }
    ["L", "l", "O", "z"].into_iter().find_map(|name| {
        Some((name, OsStr::from_bytes(without_dash.strip_prefix(name.as_bytes())?).to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Parses `arguments`, followed by `-L` for a directory with `libx.a` and `libx.so`.
    fn parse_with_library(arguments: &str) -> (LinkerCommand, TempDir) {
        let directory = tempfile::tempdir().unwrap();
        for name in ["libx.a", "libx.so"] {
            fs::write(directory.path().join(name), "").unwrap();
        }
        let mut arguments = split_arguments(arguments.as_bytes());
        arguments.extend(["-L".into(), directory.path().into()]);
        let mut command = LinkerCommand::default();
        command.parse_arguments(arguments);
        (command, directory)
    }

    #[test]
    fn libraries_resolve_according_to_the_static_state() {
        let (command, directory) =
            parse_with_library("-lx --push-state -Bstatic -l x --pop-state -lx -l:libx.a");
        let expected =
            ["libx.so", "libx.a", "libx.so", "libx.a"].map(|name| directory.path().join(name));
        assert_eq!(command.inputs, expected);
    }

    #[test]
    fn only_listed_options_are_safe() {
        let (command, _) = parse_with_library(
            "-o out --hash-style=gnu -znow --wrap=f -z muldefs a.o -lmissing_library",
        );
        assert_eq!(command.inputs, [Path::new("a.o")]);
        assert_eq!(command.unknown_arguments, ["--wrap=f", "muldefs", "missing_library"]);
    }

    #[test]
    fn a_script_is_expanded_only_if_it_is_a_file_list() {
        let (command, directory) = parse_with_library("");
        let inputs = command.list_script_inputs(b"/* a = b; */ GROUP ( libx.a AS_NEEDED ( -lx ) )");
        assert_eq!(inputs.unwrap(), ["libx.a", "libx.so"].map(|name| directory.path().join(name)));
        assert_eq!(command.list_script_inputs(b"INPUT(libx.a) a = b;"), None);
    }
}
