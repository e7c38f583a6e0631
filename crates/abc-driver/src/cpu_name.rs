//! Detects the CPU on which timings run.

use std::time::Duration;

use abc_measure::{ExecutionContext, RunOptions};
use anyhow::{Context, Result};

use crate::Language;

const TIMEOUT: Duration = Duration::from_secs(60);

/// LLVM's name, such as `znver5`, for the CPU on which `context` runs commands. Under Slurm, that is
/// a compute node's.
pub fn detect_cpu_name(context: &ExecutionContext) -> Result<String> {
    let compiler = Language::C.baseline_compiler();
    compiler.check_installed()?;
    let mut command = compiler.create_command();
    command.args(["-###", "-march=native", "-c", "-xc", "-"]);
    let result = context.run_command(RunOptions::new(TIMEOUT), command)?;
    let stderr = String::from_utf8_lossy(&result.check_success()?.stderr).into_owned();
    let name = stderr.split('"').skip_while(|&argument| argument != "-target-cpu").nth(2);
    let name =
        name.with_context(|| format!("`{compiler} -### -march=native` printed no -target-cpu"))?;
    Ok(name.to_owned())
}
