//! The layout of an LLVM 22 installation.

use std::path::{Path, PathBuf};

use abc_plan::env_vars::LLVM_SONAME;

pub struct LlvmInstallation {
    /// The directory that holds `bin` and `lib`.
    pub prefix: PathBuf,
}

impl LlvmInstallation {
    /// `directory` is clang's resource directory, `PREFIX/lib/clang/22`.
    pub fn from_resource_directory(directory: &Path) -> Option<LlvmInstallation> {
        Some(LlvmInstallation { prefix: directory.ancestors().nth(3)?.to_owned() })
    }

    /// `None` unless the canonical path `executable` is the clang or flang of an LLVM 22 installation.
    pub fn from_driver(executable: &Path) -> Option<LlvmInstallation> {
        let name = executable.file_name()?.to_str()?;
        let is_driver = name.starts_with("clang") || name.starts_with("flang");
        let installation = LlvmInstallation { prefix: executable.parent()?.parent()?.to_owned() };
        (is_driver && installation.find_library(LLVM_SONAME).is_some()).then_some(installation)
    }

    pub fn find_library(&self, file_name: &str) -> Option<PathBuf> {
        let paths = ["lib", "lib64"].map(|directory| self.prefix.join(directory).join(file_name));
        paths.into_iter().find(|path| path.is_file())
    }

    /// The LTO plugin for GNU ld, gold and mold. conda-forge's LLVM has none.
    pub fn find_gold_plugin(&self) -> Option<PathBuf> {
        self.find_library("LLVMgold.so")
    }
}
