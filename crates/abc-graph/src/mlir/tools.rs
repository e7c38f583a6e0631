//! Runs `mlir-opt` and `mlir-translate`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use abc_driver::Language;
use abc_support::process::{read_stdout, run_checked};
use anyhow::Result;

const MLIR_OPT: &str = "mlir-opt";
const MLIR_TRANSLATE: &str = "mlir-translate";

/// Lowers `math`, `vector` and `scf` towards the `llvm` dialect. The caller lowers the rest, with its
/// choice of calling convention.
pub const LLVM_LOWERING_PASSES: &str = "test-math-polynomial-approximation,canonicalize,cse,convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,convert-scf-to-cf";

fn find_tool(tool: &str) -> Result<PathBuf> {
    Language::C.baseline_compiler().find_tool(tool)
}

/// Fails unless both tools are installed.
pub fn get_mlir_version() -> Result<String> {
    find_tool(MLIR_TRANSLATE)?;
    let stdout = read_stdout(Command::new(find_tool(MLIR_OPT)?).arg("--version"))?;
    Ok(stdout.lines().find(|line| line.contains("version")).unwrap_or_default().trim().to_owned())
}

fn run_tool(tool: &str, module: &str, options: &[&str]) -> Result<String> {
    let input = tempfile::NamedTempFile::new()?;
    fs::write(&input, module)?;
    let output = run_checked(Command::new(find_tool(tool)?).args(options).stdin(input.reopen()?))?;
    // Passes such as `print-op-stats` write their reports to stderr.
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A pipeline without an anchor op is anchored on `builtin.module`.
pub fn run_pass_pipeline(module: &str, pipeline: &str) -> Result<String> {
    let pipeline = pipeline.trim();
    let is_anchored = ["builtin.module", "any"]
        .iter()
        .any(|anchor| pipeline.split('(').next().map(str::trim) == Some(anchor));
    let option = if is_anchored {
        format!("--pass-pipeline={pipeline}")
    } else {
        format!("--pass-pipeline=builtin.module({pipeline})")
    };
    run_tool(MLIR_OPT, module, &[&option, "--mlir-print-debuginfo", "--mlir-print-local-scope"])
}

pub fn translate_to_llvm_ir(module: &str) -> Result<String> {
    run_tool(MLIR_TRANSLATE, module, &["--mlir-to-llvmir"])
}
