//! A partial parser for the command lines of clang and flang.
//!
//! The compiler always receives the user's arguments unchanged, and the plugin reads the optimisation
//! level and the target from the IR. The parser only separates inputs from flags, for the build
//! recorder, and detects commands that do not need the plugin.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use abc_support::paths::normalize;

use crate::Language;

/// A command with more response files than this, nested or not, runs without the plugin.
const MAX_RESPONSE_FILE_COUNT: u32 = 256;

/// The flags whose operand is the next argument.
#[rustfmt::skip]
const FLAGS_WITH_OPERAND: &[&str] = &[
    "--config", "--param", "--sysroot", "-A", "-B", "-D", "-F", "-I", "-J", "-L", "-T", "-U",
    "-Xassembler", "-Xclang", "-Xflang", "-Xlinker", "-Xpreprocessor", "-arch", "-e", "-idirafter",
    "-imacros", "-include", "-include-pch", "-iprefix", "-iquote", "-isysroot", "-isystem",
    "-iwithprefix", "-iwithprefixbefore", "-l", "-mllvm", "-mmlir", "-module-dir", "-resource-dir",
    "-rpath", "-target", "-u", "-z",
];
/// These take an operand, and concern only dependency and diagnostics files.
const SIDE_OUTPUT_FLAGS: &[&str] =
    &["-MF", "-MJ", "-MQ", "-MT", "--serialize-diagnostics", "-serialize-diagnostics"];
/// With one of these, the driver generates no code, or is not in its default mode.
#[rustfmt::skip]
const NO_CODEGEN_FLAGS: &[&str] = &[
    "-E", "-M", "-MM", "-fsyntax-only", "-###", "--precompile", "--analyze", "-emit-ast", "-cc1",
    "-cc1as", "-fc1", "--driver-mode=cl",
];
const HEADER_EXTENSIONS: &[&str] = &["h", "hh", "hpp", "hxx", "H"];
/// The source extensions that [`Language::from_source`] does not classify.
const OTHER_SOURCE_EXTENSIONS: &[&str] = &[
    "s", "S", "i", "ii", "c++", "cp", "cppm", "ccm", "cxxm", "c++m", "ixx", "pcm", "ll", "bc", "m",
    "mm", "for", "F03", "F08",
];

#[derive(Clone, Debug, PartialEq)]
pub enum CompilerArgument {
    /// A flag, and its operand if that is a separate argument.
    Flag(OsString, Option<OsString>),
    /// A source file, and the language that a preceding `-x` selects.
    Source(OsString, Option<OsString>),
    /// Any other file.
    LinkerInput(OsString),
}

#[derive(Debug, Default)]
pub struct CommandLine {
    /// Response files are expanded. `-o`, `-x`, `-c` and the dependency file flags are omitted.
    pub arguments: Vec<CompilerArgument>,
    pub output: Option<OsString>,
    /// The command has `-c`.
    pub compiles_only: bool,
    pub writes_dependencies: bool,
    /// A response file cannot be read, or an input is a pipe that can be read only once.
    has_unreadable_input: bool,
}

impl CommandLine {
    pub fn parse(arguments: &[OsString]) -> CommandLine {
        let mut command_line = CommandLine::default();
        let mut rest = command_line.expand_response_files(arguments).into_iter();
        let (mut language, mut has_only_files) = (None, false);
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy().into_owned();
            let mut operand = || {
                Some(OsStr::from_bytes(&argument.as_bytes()[2..]).to_owned())
                    .filter(|joined| !joined.is_empty())
                    .or_else(|| rest.next())
            };
            match text.as_str() {
                _ if has_only_files || text == "-" || !text.starts_with('-') => {
                    command_line.add_file(argument, &language)
                }
                "--" => has_only_files = true,
                "-c" => command_line.compiles_only = true,
                "-MD" | "-MMD" => command_line.writes_dependencies = true,
                flag if flag.starts_with("-Wp,-M") => command_line.writes_dependencies = true,
                "-MP" | "-MG" => {}
                flag if SIDE_OUTPUT_FLAGS.contains(&flag) => drop(rest.next()),
                flag if SIDE_OUTPUT_FLAGS.iter().any(|prefix| flag.starts_with(prefix)) => {}
                flag if flag.starts_with("-o") => command_line.output = operand(),
                flag if flag.starts_with("-x") => {
                    language = operand().filter(|name| name != "none")
                }
                flag if FLAGS_WITH_OPERAND.contains(&flag) => {
                    command_line.arguments.push(CompilerArgument::Flag(argument, rest.next()))
                }
                _ => command_line.arguments.push(CompilerArgument::Flag(argument, None)),
            }
        }
        command_line
    }

    #[cfg(test)]
    pub(crate) fn parse_str(text: &str) -> CommandLine {
        CommandLine::parse(&split_arguments(text.as_bytes()))
    }

    /// Replaces each `@file` with the file's arguments, recursively.
    pub(crate) fn expand_response_files(&mut self, arguments: &[OsString]) -> Vec<OsString> {
        let mut pending: Vec<OsString> = arguments.iter().rev().cloned().collect();
        let (mut expanded, mut file_count) = (Vec::new(), 0);
        while let Some(argument) = pending.pop() {
            let Some(path) = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes) else {
                expanded.push(argument);
                continue;
            };
            file_count += 1;
            match Some(path)
                .filter(|path| file_count <= MAX_RESPONSE_FILE_COUNT && !is_pipe(path))
                .and_then(read_response_file)
            {
                Some(file_arguments) => pending.extend(file_arguments.into_iter().rev()),
                None => self.has_unreadable_input = true,
            }
        }
        expanded
    }

    fn add_file(&mut self, file: OsString, language: &Option<OsString>) {
        let path = Path::new(&file);
        self.has_unreadable_input |= file != "/dev/stdin" && is_pipe(&file);
        let is_source = language.is_some()
            || Language::from_source(path).is_some()
            || has_extension(path, OTHER_SOURCE_EXTENSIONS);
        self.arguments.push(if is_source {
            CompilerArgument::Source(file, language.clone())
        } else {
            CompilerArgument::LinkerInput(file)
        });
    }

    /// The flags and their operands, in order.
    pub fn flags(&self) -> impl Iterator<Item = &OsString> {
        self.arguments
            .iter()
            .flat_map(|argument| match argument {
                CompilerArgument::Flag(flag, operand) => [Some(flag), operand.as_ref()],
                _ => [None, None],
            })
            .flatten()
    }

    fn flag_names(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().filter_map(|argument| {
            if let CompilerArgument::Flag(flag, _) = argument { flag.to_str() } else { None }
        })
    }

    pub fn sources(&self) -> impl Iterator<Item = &OsString> {
        self.arguments.iter().filter_map(|argument| {
            if let CompilerArgument::Source(source, _) = argument { Some(source) } else { None }
        })
    }

    pub fn has_flag_with_prefix(&self, prefix: &str) -> bool {
        // The rest of the flag may be a path that is not UTF-8.
        self.arguments.iter().any(|argument| {
            matches!(argument, CompilerArgument::Flag(flag, _) if flag.as_bytes().starts_with(prefix.as_bytes()))
        })
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flag_names().any(|flag| flag == name)
    }

    /// False if a flag selects a target other than x86-64 Linux.
    pub(crate) fn targets_x86_64_linux(&self) -> bool {
        let triples = self.arguments.iter().rev().filter_map(|argument| match argument {
            CompilerArgument::Flag(flag, Some(triple)) if flag == "-target" => triple.to_str(),
            CompilerArgument::Flag(flag, _) => flag.to_str()?.strip_prefix("--target="),
            _ => None,
        });
        let is_supported = |triple: &str| {
            triple.starts_with("x86_64-") && triple.contains("-linux") && !triple.ends_with("x32")
        };
        triples.take(1).all(is_supported)
            && !["-m16", "-m32", "-mx32"].iter().any(|flag| self.has_flag(flag))
    }

    /// The path of the object that `-c` writes for `source`.
    pub(crate) fn get_object_path(&self, source: &OsStr) -> Option<PathBuf> {
        let default = || Some(Path::new(Path::new(source).file_name()?).with_extension("o"));
        self.output.as_ref().map(PathBuf::from).or_else(default)
    }

    pub fn absolute_sources(&self) -> Vec<PathBuf> {
        self.sources()
            .filter_map(|source| Some(normalize(&std::path::absolute(source).ok()?)))
            .collect()
    }

    /// The source paths that the plugin will report for the command's functions. `None` if they
    /// cannot be known: a preprocessed source, for example, names its original in a line marker.
    pub fn original_sources(&self) -> Option<Vec<PathBuf>> {
        let is_original = |argument: &CompilerArgument| match argument {
            CompilerArgument::Source(source, language) => {
                language.as_ref().is_none_or(|name| name == "c" || name == "c++")
                    && Language::from_source(Path::new(source)).is_some()
            }
            // It may be a source with an extension that abc does not know.
            CompilerArgument::LinkerInput(_) => false,
            CompilerArgument::Flag(flag, _) => !flag.as_bytes().starts_with(b"-working-directory"),
        };
        self.arguments.iter().all(is_original).then(|| self.absolute_sources())
    }

    /// Whether the command runs LTO at a level that abc optimises. LTO's default level is 2.
    pub fn optimizes_at_link(&self) -> bool {
        self.uses_lto()
            && (self.optimizes()
                || self.optimization_level().is_none() && !self.has_flag_with_prefix("-fsanitize"))
    }

    pub fn reads_stdin(&self) -> bool {
        self.sources().any(|source| source == "-" || source == "/dev/stdin")
    }

    /// Whether the command generates code, and can safely be run a second time.
    pub fn can_use_plugin(&self) -> bool {
        !self.has_unreadable_input
            && !self.flag_names().any(|flag| NO_CODEGEN_FLAGS.contains(&flag))
    }

    pub fn links(&self) -> bool {
        let is_linked = |argument: &CompilerArgument| match argument {
            CompilerArgument::Flag(..) => false,
            CompilerArgument::Source(_, language) => {
                !language.as_ref().is_some_and(|name| name.as_bytes().ends_with(b"header"))
            }
            CompilerArgument::LinkerInput(file) => {
                !has_extension(Path::new(file), HEADER_EXTENSIONS)
            }
        };
        self.arguments.iter().any(is_linked) && !self.compiles_only && !self.emits_assembly()
    }

    pub fn emits_assembly(&self) -> bool {
        self.has_flag("-S")
    }

    /// Whether the level is `-O2` or higher, `-Os` or `-Oz`, without a sanitizer.
    pub fn optimizes(&self) -> bool {
        let is_speed_level =
            |level: &str| level == "fast" || level.parse().is_ok_and(|number: u32| number >= 2);
        (self.optimizes_for_size() || self.optimization_level().is_some_and(is_speed_level))
            && !self.has_flag_with_prefix("-fsanitize")
    }

    pub fn optimizes_for_size(&self) -> bool {
        matches!(self.optimization_level(), Some("s" | "z"))
    }

    fn optimization_level(&self) -> Option<&str> {
        self.flag_names()
            .filter_map(|flag| flag.strip_prefix("-O").or(flag.strip_prefix("--optimize=")))
            .last()
    }

    pub fn uses_lto(&self) -> bool {
        let lto_flags = self
            .flag_names()
            .filter(|&flag| matches!(flag, "-flto" | "-fno-lto") || flag.starts_with("-flto="));
        lto_flags.last().is_some_and(|flag| flag != "-fno-lto")
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|actual| extensions.iter().any(|expected| actual == *expected))
}

fn read_response_file(path: &OsStr) -> Option<Vec<OsString>> {
    let contents = fs::read(path).ok()?;
    Some(split_arguments(contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents)))
}

/// Follows LLVM's tokeniser: quotes group, and a backslash escapes the next byte, even inside quotes.
pub(crate) fn split_arguments(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.iter().copied();
    let (mut arguments, mut current, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => current.extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote.is_none() && byte.is_ascii_whitespace() => {
                arguments.push(std::mem::take(&mut current))
            }
            _ => current.push(byte),
        }
    }
    arguments.push(current);
    arguments.into_iter().filter(|argument| !argument.is_empty()).map(OsString::from_vec).collect()
}

/// `prefix` followed by `path`, which need not be UTF-8.
pub(crate) fn join_option(prefix: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(prefix);
    argument.push(path);
    argument
}

pub(crate) fn is_pipe(path: &OsStr) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo())
}

#[cfg(test)]
mod tests {
    use super::CompilerArgument::{Flag, LinkerInput, Source};
    use super::*;

    /// Asserts that `predicate` holds for each of `positives` and for none of `negatives`.
    #[track_caller]
    fn assert_classifies(
        predicate: fn(&CommandLine) -> bool,
        positives: &[&str],
        negatives: &[&str],
    ) {
        for text in positives.iter().chain(negatives) {
            assert_eq!(
                predicate(&CommandLine::parse_str(text)),
                positives.contains(text),
                "{text}"
            );
        }
    }

    #[test]
    fn operands_outputs_and_languages_are_separated_from_files() {
        let command_line = CommandLine::parse_str(
            "-I a.c -MD -MF b.d -MTb.o -c -ob.o b.c -x c++ c.txt -xnone d.o -- -e.c",
        );
        let expected = [
            Flag("-I".into(), Some("a.c".into())),
            Source("b.c".into(), None),
            Source("c.txt".into(), Some("c++".into())),
            LinkerInput("d.o".into()),
            Source("-e.c".into(), None),
        ];
        assert_eq!(command_line.arguments, expected);
        assert_eq!(command_line.output, Some("b.o".into()));
        assert!(command_line.compiles_only && command_line.writes_dependencies);
    }

    #[test]
    fn the_last_optimization_flag_decides_whether_a_command_optimizes() {
        assert_classifies(
            CommandLine::optimizes,
            &["-O2", "-O0 -O3", "-Ofast", "-Oz", "--optimize=2"],
            &["", "-O", "-O1", "-Og", "-O3 -O0", "-Xlinker -O2", "-O2 -fsanitize=address"],
        );
        assert_classifies(
            CommandLine::optimizes_at_link,
            &["-flto", "-fno-lto -flto=thin -O3"],
            &["-O2", "-flto -fno-lto", "-flto -O1", "-flto -fsanitize=cfi", "-flto-jobs=2"],
        );
    }

    #[test]
    fn a_command_links_unless_it_stops_early_or_has_only_headers() {
        assert_classifies(
            CommandLine::links,
            &["a.c", "a.o -lm", "-x c -"],
            &["--version", "-c a.c", "-S a.c", "a.h", "-x c++-header a.txt"],
        );
    }

    #[test]
    fn the_last_target_flag_decides_the_target() {
        assert_classifies(
            CommandLine::targets_x86_64_linux,
            &["", "-target aarch64-linux-gnu --target=x86_64-pc-linux-musl"],
            &["-m32", "--target=x86_64-linux-gnux32", "-target x86_64-apple-darwin"],
        );
    }

    #[test]
    fn original_sources_are_known_only_for_plain_source_files() {
        let sources = CommandLine::parse_str("-c /build/../src/a.c").original_sources();
        assert_eq!(sources, Some(vec!["/src/a.c".into()]));
        assert_classifies(
            |command_line| command_line.original_sources().is_some(),
            &["-x c++ a.c"],
            &["a.i", "-x cpp-output a.c", "a.c b.CPP", "-working-directory=sub a.c"],
        );
    }

    #[test]
    fn response_files_nest_and_a_cycle_or_a_missing_file_is_unsupported() {
        let directory = tempfile::tempdir().unwrap();
        let get_argument = |name: &str| format!("'@{}'", directory.path().join(name).display());
        for (name, contents) in [
            ("outer", format!("-g {} a.c", get_argument("inner"))),
            ("inner", "\u{feff}\"-O3\"\r\n".to_owned()),
            ("cycle", get_argument("cycle")),
        ] {
            fs::write(directory.path().join(name), contents).unwrap();
        }
        let parse_file = |name| CommandLine::parse_str(&get_argument(name));
        assert_eq!(parse_file("outer").arguments, CommandLine::parse_str("-g -O3 a.c").arguments);
        let is_supported =
            ["outer", "cycle", "missing"].map(|name| parse_file(name).can_use_plugin());
        assert_eq!(is_supported, [true, false, false]);
    }

    #[test]
    fn splitting_follows_quotes_and_backslashes() {
        let arguments = split_arguments(br#" a\ b "c 'd'"e 'f\'g'  "" "#);
        assert_eq!(arguments, ["a b", "c 'd'e", "f'g"]);
    }
}
