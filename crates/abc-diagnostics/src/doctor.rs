//! `abc doctor`: checks each tool that abc uses by running it, and says how to install a missing one.

use std::path::Path;
use std::process::Command;
use std::{fmt, fs};

use abc_driver::{INSTALL_COMMAND, Language, fallback_log};
use abc_measure::sandbox::View;
use abc_plan::{ModuleReport, env_vars};
use abc_policy::CompileSettings;
use abc_support::process::{read_stdout, run_checked};
use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use tempfile::TempDir;

/// Programs that only some commands run, each with the advice to show if it is missing.
const OPTIONAL_PROGRAMS: [(&str, &str); 3] = [
    ("f2c", "`abc port c` needs it. To install it: apt-get install f2c libf2c2-dev"),
    ("csmith", "`abc campaign` needs it. To install it: apt-get install csmith libcsmith-dev"),
    ("apt-get", "It is needed to download the corpus's sources"),
];

/// The serialised names are the keys of `abc doctor --json`.
#[derive(Serialize)]
pub struct DoctorCheck {
    #[serde(rename = "subject")]
    pub name: String,
    /// Whether `abc cc` needs the check to pass.
    pub required: bool,
    #[serde(rename = "works")]
    pub passed: bool,
    /// One line: the tool's version or location, or the error.
    pub detail: String,
}

impl DoctorCheck {
    pub fn new(name: &str, required: bool, result: Result<String>) -> DoctorCheck {
        let passed = result.is_ok();
        // The second line of an error is the first line of a failed command's stderr.
        let detail = result.unwrap_or_else(|error| {
            format!("{error:#}").lines().take(2).collect::<Vec<_>>().join(": ")
        });
        DoctorCheck { name: name.to_owned(), required, passed, detail }
    }
}

impl fmt::Display for DoctorCheck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let status = match (self.passed, self.required) {
            (true, _) => "ok",
            (false, true) => "BROKEN",
            (false, false) => "missing",
        };
        write!(f, "{status:8} {:10} {}", self.name, self.detail)
    }
}

pub fn run_checks() -> Vec<DoctorCheck> {
    let mut checks = vec![DoctorCheck::new("settings", true, check_settings())];
    for language in Language::ALL {
        let name = format!("abc {}", language.subcommand());
        checks.push(DoctorCheck::new(&name, language == Language::C, check_compiler(language)));
    }
    let mut add_optional_check = |name, result| checks.push(DoctorCheck::new(name, false, result));
    add_optional_check("lto", check_default_lto());
    add_optional_check("lld", check_lld());
    add_optional_check("profile", check_profile());
    add_optional_check("llvm", check_llvm_tools());
    add_optional_check(
        "sandbox",
        View::new().map(|_| "bubblewrap can isolate workloads".to_owned()),
    );
    for (program, advice) in OPTIONAL_PROGRAMS {
        let version = query_version(Path::new(program));
        add_optional_check(program, version.map_err(|error| anyhow!("{error:#}. {advice}")));
    }
    add_optional_check("fallbacks", check_fallback_log());
    checks
}

fn check_settings() -> Result<String> {
    let CompileSettings { plan, model, .. } = CompileSettings::from_environment()?;
    let model_name = env_vars::get_path(env_vars::MODEL)
        .map_or("built-in".to_owned(), |path| path.display().to_string());
    let mut description = model.map_or("no model".to_owned(), |model| {
        let policies: Vec<_> =
            model.policies.iter().map(|(objective, _)| objective.to_string()).collect();
        format!("{model_name} model with policies: {}", policies.join(", "))
    });
    description.extend(plan.map(|plan| format!("; a plan with {} entries", plan.entries.len())));
    Ok(description)
}

/// A temporary directory with the sources of a minimal test program.
struct ProbeProject(TempDir);

impl ProbeProject {
    fn new() -> Result<ProbeProject> {
        let directory = tempfile::tempdir()?;
        for (name, text) in [
            ("main.c", "int probe(void);\nint main(void) { return probe(); }\n"),
            ("probe.c", "int probe(void) { return 0; }\n"),
            ("probe.cc", "int probe() { return 0; }\n"),
            ("probe.f90", "subroutine probe\nend\n"),
        ] {
            fs::write(directory.path().join(name), text)?;
        }
        Ok(ProbeProject(directory))
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        run_checked(command.current_dir(&self.0).env_remove("LLVM_PROFILE_FILE"))?;
        Ok(())
    }

    /// Builds with the wrapper at `-O2`. Fails if the compile fell back, or if the plugin reported no
    /// function. Under LTO, a report shows that the plugin ran in the linker.
    fn build(&self, language: Language, arguments: &[&str]) -> Result<()> {
        let (report_directory, log_path) = (tempfile::tempdir()?, self.0.path().join("log"));
        let mut compiler = language.create_wrapper_command();
        compiler.arg("-O2").args(arguments).env_remove(env_vars::PLAN).env_remove(env_vars::MODEL);
        self.run(
            compiler
                .env(env_vars::REPORT_DIRECTORY, report_directory.path())
                .env(env_vars::LOG, &log_path),
        )?;
        let fallback = fs::read_to_string(log_path).unwrap_or_default();
        ensure!(fallback.is_empty(), "the plugin failed: {}", fallback.trim_end());
        ensure!(
            !ModuleReport::read_all_functions(report_directory.path())?.is_empty(),
            "the plugin did not run: it needs x86-64 Linux, and LLVM 22 as a shared library"
        );
        Ok(())
    }

    fn build_and_run(&self, flags: &[&str]) -> Result<()> {
        self.build(Language::C, &[flags, &["main.c", "probe.c"]].concat())?;
        self.run(&mut Command::new(self.0.path().join("a.out")))
    }
}

/// The first line of `program --version` that has a digit.
fn query_version(program: &Path) -> Result<String> {
    let text = read_stdout(Command::new(program).arg("--version"))?;
    let line = text.lines().find(|line| line.bytes().any(|byte| byte.is_ascii_digit()));
    Ok(line.unwrap_or_default().trim().to_owned())
}

fn check_compiler(language: Language) -> Result<String> {
    let installation = language.baseline_compiler().find_installation()?;
    let source = match language {
        Language::C => "probe.c",
        Language::Cxx => "probe.cc",
        Language::Fortran => "probe.f90",
    };
    ProbeProject::new()?.build(language, &["-c", source])?;
    let version = query_version(Path::new(language.compiler_name()))?;
    Ok(format!("{version}, in {}", installation.prefix.display()))
}

fn check_default_lto() -> Result<String> {
    let installation = Language::C.baseline_compiler().find_installation()?;
    let mut result = ProbeProject::new()?.build_and_run(&["-flto=thin"]);
    if installation.find_gold_plugin().is_none() {
        let prefix = installation.prefix.display();
        result = result.context(format!("{prefix} has no LLVMgold.so, so LTO needs -fuse-ld=lld"));
    }
    result.map(|()| "the plugin runs in ThinLTO links with the default linker".to_owned())
}

fn check_lld() -> Result<String> {
    let result = ProbeProject::new()?.build_and_run(&["-flto=thin", "-fuse-ld=lld"]);
    result.with_context(|| format!("`abc tune` links with lld 22 ({INSTALL_COMMAND})"))?;
    Ok("the plugin runs in ThinLTO links with lld".to_owned())
}

fn check_profile() -> Result<String> {
    let (probe, profdata_tool) =
        (ProbeProject::new()?, Language::C.baseline_compiler().find_tool("llvm-profdata")?);
    let result = probe.build_and_run(&["-fprofile-generate=counts"]);
    result
        .with_context(|| format!("`abc tune` needs the profiling runtime ({INSTALL_COMMAND})"))?;
    probe.run(Command::new(&profdata_tool).args(["merge", "-o", "merged", "counts"]))?;
    probe.build_and_run(&["-fprofile-use=merged"])?;
    Ok(format!("PGO works, with {}", profdata_tool.display()))
}

/// Checks the versions of the LLVM tools that `abc port` runs.
fn check_llvm_tools() -> Result<String> {
    let mut paths = Vec::new();
    for name in ["opt", "llvm-link", "llvm-objcopy"] {
        let path = Language::Fortran.baseline_compiler().find_tool(name)?;
        let version = query_version(&path)?;
        ensure!(version.contains("version 22."), "{} is {version}, not LLVM 22", path.display());
        paths.push(path.display().to_string());
    }
    Ok(paths.join(", "))
}

fn check_fallback_log() -> Result<String> {
    let path = fallback_log::get_path()
        .context("there is no home directory for the fallback log; set ABC_LOG")?;
    let count = fs::read_to_string(&path).unwrap_or_default().lines().count();
    Ok(format!("{count} compiles fell back to the baseline, according to {}", path.display()))
}
