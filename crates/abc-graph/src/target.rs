//! The CPU that a library is compiled for.

use abc_driver::{Language, detect_cpu_name};
use abc_measure::ExecutionContext;
use abc_support::process::read_stdout;
use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct CpuTarget {
    /// LLVM's name for the CPU.
    pub cpu: String,
    /// The number of float32 lanes in a vector register.
    pub(crate) vector_width: usize,
    /// The number of vector registers.
    pub(crate) register_count: usize,
    pub(crate) march_flag: String,
}

impl CpuTarget {
    /// `cpu` is a value for `-march`. `None` selects the host CPU.
    pub fn new(cpu: Option<&str>) -> Result<CpuTarget> {
        let name = cpu.unwrap_or("native");
        let march_flag = format!("-march={name}");
        let mut compiler = Language::C.baseline_compiler().create_command();
        let macros = read_stdout(compiler.args([&march_flag, "-dM", "-E", "-xc", "-"]))
            .with_context(|| format!("cannot build for the CPU {name}"))?;
        let is_defined = |name: &str| macros.contains(&format!("#define {name} "));
        ensure!(
            is_defined("__x86_64__"),
            "cannot build for the CPU {name}: graphs support only x86-64"
        );
        let (vector_width, register_count) = if is_defined("__AVX512F__") {
            (16, 32)
        } else if is_defined("__AVX__") {
            (8, 16)
        } else {
            (4, 16)
        };
        let cpu = if name == "native" {
            detect_cpu_name(&ExecutionContext::default())?
        } else {
            name.to_owned()
        };
        Ok(CpuTarget { cpu, vector_width, register_count, march_flag })
    }
}
