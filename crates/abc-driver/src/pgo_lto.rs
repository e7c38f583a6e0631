//! Decides whether a compile can use a plan's profile (PGO) and LTO, and builds the flags for them.

use std::ffi::OsString;

use abc_plan::{ModuleReport, PgoLtoConfig};
use serde::{Deserialize, Serialize};

use crate::Compiler;
use crate::command_line::{CommandLine, join_option};

/// Qualifies static functions by file name, without directories, so that a profile works in any checkout.
pub const PORTABLE_PROFILE_FLAGS: [&str; 2] = ["-mllvm", "-static-func-full-module-prefix=false"];

/// Selects lld, with GNU ld's handling of undefined symbols in version scripts and of sections that
/// are referenced only through `__start_` symbols.
pub const LLD_FLAGS: [&str; 2] = ["-fuse-ld=lld", "-Wl,--undefined-version,-z,nostart-stop-gc"];

/// Prefixes of flags that select an output other than an object, or that set a code generation
/// option which bitcode does not record.
const LTO_INCOMPATIBLE_FLAGS: &[&str] = &[
    "-S",
    "-emit-llvm",
    "-fbasic-block-",
    "-femulated-tls",
    "-fno-integrated-as",
    "-fno-lto",
    "-fno-zero-initialized-in-bss",
    "-fstack-size-section",
    "-fstack-usage",
    "-gsplit-dwarf",
    "-mllvm",
    "-no-integrated-as",
];

/// Which of PGO and LTO can be added to a compile without changing the program's behaviour.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PgoLtoSupport {
    pub profile: bool,
    pub lto: bool,
}

impl PgoLtoSupport {
    pub const FULL: PgoLtoSupport = PgoLtoSupport { profile: true, lto: true };

    /// The support that the flags and the installed linker plugin allow. The sources may restrict it.
    pub fn for_command(compiler: &Compiler, command_line: &CommandLine) -> PgoLtoSupport {
        // The user's LTO folds floating-point operations across files, which no single compile can check.
        // A vector math library rounds differently from libm, so results depend on which loops are vectorised.
        if command_line.uses_lto()
            || command_line.has_flag_with_prefix("-fveclib")
            || !command_line.targets_x86_64_linux()
        {
            return PgoLtoSupport::default();
        }
        let has_gold_plugin = || {
            compiler
                .find_installation()
                .is_ok_and(|installation| installation.find_gold_plugin().is_some())
        };
        PgoLtoSupport {
            profile: !command_line.has_flag_with_prefix("-fprofile-")
                && !command_line.has_flag("--coverage"),
            lto: !LTO_INCOMPATIBLE_FLAGS.iter().any(|flag| command_line.has_flag_with_prefix(flag))
                && (command_line.has_flag_with_prefix("-fuse-ld=lld") || has_gold_plugin()),
        }
    }

    /// Removes what the module of `report` rejects. A command's flags apply to all of its sources, so
    /// one module restricts the whole command.
    pub fn restrict_to_module(self, report: &ModuleReport) -> PgoLtoSupport {
        PgoLtoSupport {
            profile: self.profile && !report.rejects_pgo_lto,
            lto: self.lto && !report.rejects_pgo_lto && !report.rejects_lto,
        }
    }

    /// The supported part of `config`, without its file lists.
    pub fn restrict_config(self, config: &PgoLtoConfig) -> PgoLtoConfig {
        let profile = config.profile.clone().filter(|_| self.profile);
        PgoLtoConfig { profile, lto: config.lto && self.lto, ..PgoLtoConfig::default() }
    }
}

/// The flags that apply `config` to a compile. The caller must also set `ABC_PIN_FLOATS`.
pub fn build_compile_flags(config: &PgoLtoConfig, compiler: &Compiler) -> Vec<OsString> {
    let mut flags = Vec::new();
    if let Some(profile) = &config.profile {
        flags.push(join_option("-fprofile-use=", profile));
        flags.extend(PORTABLE_PROFILE_FLAGS.map(OsString::from));
        // An edited function loses its profile counts, which needs no warning.
        flags.extend(["-mllvm", "-no-pgo-warn-mismatch"].map(OsString::from));
    }
    if config.lto {
        // flang warns that its ThinLTO support is incomplete.
        flags.push(if compiler.is_flang() { "-flto=full" } else { "-flto=thin" }.into());
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Language;

    #[test]
    fn the_users_flags_restrict_pgo_and_lto() {
        for (flags, expected) in [
            ("", (true, true)),
            ("--coverage", (false, true)),
            ("-fprofile-use=p", (false, true)),
            ("-gsplit-dwarf=single", (true, false)),
            ("-flto", (false, false)),
            ("-fveclib=libmvec", (false, false)),
            ("-m32", (false, false)),
        ] {
            let command_line = CommandLine::parse_str(&format!("-fuse-ld=lld {flags}"));
            let support =
                PgoLtoSupport::for_command(&Language::C.baseline_compiler(), &command_line);
            assert_eq!((support.profile, support.lto), expected, "{flags}");
        }
    }

    #[test]
    fn a_module_that_rejects_lto_keeps_the_profile() {
        let config = PgoLtoConfig { profile: Some("p".into()), lto: true, ..Default::default() };
        let restrict =
            |report| PgoLtoSupport::FULL.restrict_to_module(&report).restrict_config(&config);
        assert_eq!(restrict(ModuleReport::default()), config);
        assert_eq!(
            restrict(ModuleReport { rejects_lto: true, ..Default::default() }),
            PgoLtoConfig { lto: false, ..config.clone() }
        );
        assert!(restrict(ModuleReport { rejects_pgo_lto: true, ..Default::default() }).is_empty());
    }
}
