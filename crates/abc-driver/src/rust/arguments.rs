//! A partial parser for rustc's command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// The options of one rustc command, as names and values. `-C opt-level=3` has the name `opt-level`.
pub struct RustcArguments(Vec<(String, String)>);

impl RustcArguments {
    pub fn parse(arguments: &[OsString]) -> RustcArguments {
        let mut rest =
            arguments.iter().flat_map(|argument| RustcArguments::expand_response_file(argument));
        let mut options = Vec::new();
        while let Some(argument) = rest.next() {
            let option = match argument.as_str() {
                "-O" => "opt-level=3".to_owned(),
                "--test" => "--crate-type=bin".to_owned(),
                "-C" | "--codegen" => rest.next().unwrap_or_default(),
                "--crate-name" | "--crate-type" | "--emit" | "--out-dir" | "--print"
                | "--target" => {
                    format!("{argument}={}", rest.next().unwrap_or_default())
                }
                _ => argument.strip_prefix("-C").unwrap_or(&argument).to_owned(),
            };
            let (name, value) = option.split_once('=').unwrap_or((&option, ""));
            options.push((name.replace('_', "-"), value.to_owned()));
        }
        RustcArguments(options)
    }

    /// Cargo passes a very long command line as `@file`, with one argument on each line.
    fn expand_response_file(argument: &OsStr) -> Vec<String> {
        let argument = argument.to_string_lossy();
        let file = argument.strip_prefix('@').and_then(|path| fs::read_to_string(path).ok());
        file.map_or_else(
            || vec![argument.into_owned()],
            |text| text.lines().map(str::to_owned).collect(),
        )
    }

    fn get_all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(option_name, _)| option_name == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn get_last<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.get_all(name).last()
    }

    fn list_contains(&self, name: &str, item: &str) -> bool {
        self.get_all(name).flat_map(|list| list.split(',')).any(|element| element == item)
    }

    pub fn get_crate_name(&self) -> &str {
        self.get_last("--crate-name").unwrap_or_default()
    }

    /// Whether it compiles a crate to code for the one target that abc supports.
    pub fn generates_code(&self) -> bool {
        self.get_last("--crate-name").is_some()
            && self.get_last("--print").is_none()
            && (self.get_last("--emit").is_none() || self.list_contains("--emit", "link"))
            && self.get_last("--target").is_none_or(|target| target == TARGET)
    }

    pub fn is_optimized(&self) -> bool {
        self.generates_code() && matches!(self.get_last("opt-level"), Some("2" | "3" | "s" | "z"))
    }

    /// Whether the user has chosen LLVM's passes or options, which recipes must not override.
    pub fn customizes_pipeline(&self) -> bool {
        ["llvm-args", "no-prepopulate-passes", "no-vectorize-loops", "no-vectorize-slp", "passes"]
            .iter()
            .any(|name| self.get_last(name).is_some())
    }

    pub fn has_user_profile(&self) -> bool {
        ["instrument-coverage", "profile-generate", "profile-use", "profile-sample-use"]
            .iter()
            .any(|name| self.get_last(name).is_some())
    }

    /// `None` if the boolean option is absent.
    fn get_switch(&self, name: &str) -> Option<bool> {
        self.get_last(name).map(|value| !matches!(value, "off" | "no" | "n" | "false"))
    }

    pub fn has_user_lto(&self) -> bool {
        self.get_switch("lto") == Some(true)
    }

    /// Whether the crate emits bitcode for the user's own LTO. If not, cargo passes `-Cembed-bitcode=no`.
    pub fn emits_user_lto_bitcode(&self) -> bool {
        let is_library = self.list_crate_types().any(|kind| matches!(kind, "lib" | "rlib"));
        self.get_switch("linker-plugin-lto") == Some(true)
            || (is_library && self.get_switch("embed-bitcode") != Some(false))
    }

    fn list_crate_types(&self) -> impl Iterator<Item = &str> {
        self.get_all("--crate-type").flat_map(|list| list.split(','))
    }

    /// Whether the crate is a final artefact, such as an executable, as opposed to only an rlib.
    pub fn links(&self) -> bool {
        self.get_last("--crate-type").is_none()
            || self.list_crate_types().any(|kind| !matches!(kind, "lib" | "rlib"))
    }

    /// Whether rustc supports LTO for the crate, and the user has set no LTO or dynamic linking option.
    pub fn may_add_lto(&self) -> bool {
        self.list_crate_types().all(|kind| matches!(kind, "bin" | "cdylib" | "staticlib"))
            && ["lto", "linker-plugin-lto", "prefer-dynamic"]
                .iter()
                .all(|name| self.get_last(name).is_none())
    }

    pub fn get_dep_info_path(&self) -> Option<PathBuf> {
        let (name, extra) =
            (self.get_last("--crate-name")?, self.get_last("extra-filename").unwrap_or(""));
        let path = Path::new(self.get_last("--out-dir")?).join(format!("{name}{extra}.d"));
        path.exists().then_some(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_crate(flags: &str) -> RustcArguments {
        let text = format!("rustc --crate-name prog {flags}");
        RustcArguments::parse(&text.split_whitespace().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_crate_is_optimized_only_if_it_generates_code_for_the_supported_target() {
        for (flags, expected) in [
            ("-O", true),
            ("-C opt-level=0 --codegen opt_level=s --emit=dep-info,link", true),
            ("-Copt-level=3 -Copt-level=1", false),
            ("-O --emit metadata", false),
            ("-O --print=cfg", false),
            ("-O --target wasm32-wasip1", false),
        ] {
            assert_eq!(parse_crate(flags).is_optimized(), expected, "{flags}");
        }
    }

    #[test]
    fn crate_types_and_the_users_lto_decide_the_role_in_lto() {
        // Whether the crate links, may get the plan's LTO, and feeds the user's LTO.
        for (flags, expected) in [
            ("--crate-type bin", (true, true, false)),
            ("--crate-type bin -Clto=off", (true, false, false)),
            ("--crate-type lib -Cembed-bitcode=no", (false, false, false)),
            ("--crate-type lib -Clinker-plugin-lto", (false, false, true)),
            ("--crate-type lib,cdylib", (true, false, true)),
        ] {
            let options = parse_crate(flags);
            assert_eq!(
                (options.links(), options.may_add_lto(), options.emits_user_lto_bitcode()),
                expected,
                "{flags}"
            );
        }
    }
}
