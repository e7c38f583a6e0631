//! The source languages that abc wraps a compiler for, and their names in each context.

use std::path::Path;
use std::process::Command;

use abc_support::executable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    pub const ALL: [Language; 3] = [Language::C, Language::Cxx, Language::Fortran];

    pub fn from_source(path: &Path) -> Option<Language> {
        match path.extension()?.to_str()? {
            "c" => Some(Language::C),
            "cc" | "cpp" | "cxx" | "C" => Some(Language::Cxx),
            "f" | "F" | "f90" | "F90" | "f95" | "F95" | "f03" | "f08" => Some(Language::Fortran),
            _ => None,
        }
    }

    pub fn from_subcommand(subcommand: &str) -> Option<Language> {
        Language::ALL.into_iter().find(|language| language.subcommand() == subcommand)
    }

    /// The subcommand of `abc` that compiles the language.
    pub fn subcommand(self) -> &'static str {
        ["cc", "c++", "fc"][self as usize]
    }

    /// The environment variable from which build systems read the language's compiler.
    pub fn compiler_variable(self) -> &'static str {
        ["CC", "CXX", "FC"][self as usize]
    }

    pub fn compiler_name(self) -> &'static str {
        ["clang-22", "clang++-22", "flang-22"][self as usize]
    }

    /// `abc cc`, `abc c++` or `abc fc`.
    pub fn create_wrapper_command(self) -> Command {
        let mut command = executable::create_command();
        command.arg(self.subcommand());
        command
    }
}
