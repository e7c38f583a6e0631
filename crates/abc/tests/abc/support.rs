//! Helpers that the end-to-end tests share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use abc_driver::Language;
use abc_measure::{CodeFingerprint, read_code_fingerprints};
use tempfile::TempDir;

pub const ABC: &str = env!("CARGO_BIN_EXE_abc");

/// A function that the built-in model clones.
pub const SCALE_SOURCE: &str =
    "void scale(float *a, int n) { for (int i = 0; i < n; i++) a[i] *= 3; }\n";
/// A program that calls it, and prints 6.
pub const SCALE_CALLER_SOURCE: &str = "#include <stdio.h>\nvoid scale(float *, int);\nfloat a[999] = {2};\n\
    int main(int argc, char **argv) { for (int i = 0; i < 99; i++) scale(a + 1, 998); scale(a, 998 + argc); printf(\"%g\", a[0]); }\n";

pub fn get_repository_path(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn get_input_path(name: &str) -> String {
    get_repository_path(&format!("crates/abc/tests/inputs/{name}"))
}

/// `PATH`, with the Rust toolchain first: rustup cannot find it under the sandbox's `HOME`.
fn get_search_path() -> String {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    format!("{toolchain}:{}", std::env::var("PATH").unwrap())
}

fn detect_language(source: &str) -> Language {
    Language::from_source(Path::new(source)).unwrap()
}

/// A temporary directory that is the working directory and `HOME` of the commands that it creates.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(TempDir::new().unwrap())
    }

    /// Creates a sandbox with the sources and build files of a small program.
    pub fn with_project() -> Sandbox {
        let sandbox = Sandbox::new();
        for entry in fs::read_dir(get_input_path("project")).unwrap().map(Result::unwrap) {
            sandbox.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        sandbox
    }

    /// Creates a sandbox with [`SCALE_SOURCE`] in `scale.c` and its caller in `main.c`.
    pub fn with_scale() -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("scale.c", format!("__attribute__((noinline)) {SCALE_SOURCE}"));
        sandbox.write("main.c", SCALE_CALLER_SOURCE);
        sandbox
    }

    /// abc, with an emulator replacing the CUDA driver and NVRTC.
    pub fn abc_with_emulated_cuda(&self, arguments: &[&str]) -> Command {
        if !self.path("libcuda.so").exists() {
            run_successfully(self.command(get_input_path("cuda_emulator.sh")).arg(self.path("")));
        }
        let mut command = self.abc(arguments);
        command.env("LD_LIBRARY_PATH", self.path(""));
        command
    }

    /// A shell command, with abc's executables first on `PATH`.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = self.command("sh");
        let bin_directory = Path::new(ABC).parent().unwrap().display();
        shell.args(["-ec", script]).env("PATH", format!("{bin_directory}:{}", get_search_path()));
        shell
    }

    /// Returns the command's stdout. It must succeed, and abc must not fall back to the baseline.
    pub fn run_shell(&self, script: &str) -> String {
        let stdout = read_stdout(&mut self.shell(script));
        assert_eq!(fs::read_to_string(self.path("log")).unwrap_or_default(), "", "{script}");
        stdout
    }

    /// The functions of an object or program that were cloned.
    pub fn list_cloned_functions(&self, file: &str) -> Vec<String> {
        let symbols = read_code_fingerprints(&self.path(file)).unwrap().into_keys();
        symbols
            .filter_map(|name| Some(name.strip_suffix(abc_plan::BASELINE_BODY_SUFFIX)?.to_owned()))
            .collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", get_search_path());
        command.env("HOME", self.0.path()).env("ABC_LOG", self.path("log")).current_dir(&self.0);
        // PoCL is slow to compile, so the tests share its cache.
        command.env("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl"));
        command
    }

    pub fn abc(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(ABC);
        command.args(arguments);
        command
    }

    /// abc as the source's compiler, with this recipe for every function.
    pub fn compiler_with_recipe(&self, recipe: &str, source: &str) -> Command {
        let actions: Vec<_> = recipe.split(',').filter(|name| !name.is_empty()).collect();
        self.compiler_with_plan(&format!("default = {actions:?}"), source)
    }

    pub fn compiler_with_plan(&self, body: &str, source: &str) -> Command {
        self.write("plan.toml", format!("version = 1\n{body}"));
        let mut command = self.compiler_with_model(source);
        command.env("ABC_PLAN", "plan.toml");
        command
    }

    pub fn compiler_with_model(&self, source: &str) -> Command {
        self.abc(&[detect_language(source).subcommand(), "-O3", source])
    }

    pub fn baseline_compiler(&self, source: &str) -> Command {
        let mut command = self.command(detect_language(source).compiler_name());
        command.args(["-O3", source]);
        command
    }

    /// Runs a compiler, which must succeed with empty stderr and without falling back.
    pub fn compile(&self, compiler: &mut Command, output: &str) -> Vec<u8> {
        let run = run_successfully(compiler.args(["-o", output]));
        assert_eq!(String::from_utf8_lossy(&run.stderr), "");
        assert_eq!(fs::read_to_string(self.path("log")).unwrap_or_default(), "");
        self.read(output)
    }

    pub fn compile_object(&self, compiler: &mut Command) -> Vec<u8> {
        self.compile(compiler.arg("-c"), "out.o")
    }

    pub fn compile_functions(&self, compiler: &mut Command) -> BTreeMap<String, CodeFingerprint> {
        self.compile_object(compiler.arg("-ffunction-sections"));
        read_code_fingerprints(&self.path("out.o")).unwrap()
    }

    /// Returns the compiled program's stdout.
    pub fn compile_and_run(&self, compiler: &mut Command) -> String {
        self.compile(compiler.arg("-lm"), "program");
        read_stdout(&mut self.command(self.path("program")))
    }
}

pub fn run_successfully(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    output
}

pub fn read_stdout(command: &mut Command) -> String {
    String::from_utf8(run_successfully(command).stdout).unwrap()
}

pub fn read_json(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&read_stdout(command)).unwrap()
}

#[track_caller]
pub fn assert_fails_with(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    for phrase in phrases {
        assert!(message.contains(phrase), "no `{phrase}` in: {message}");
    }
}

/// Checks a generated file of the repository, or rewrites it if `UPDATE_DOCS` is set.
#[track_caller]
pub fn assert_is_current(path: &str, contents: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(get_repository_path(path), contents).unwrap();
    }
    let committed = fs::read_to_string(get_repository_path(path)).unwrap();
    assert!(committed == contents, "{path} is out of date; run this test with UPDATE_DOCS=1");
}
