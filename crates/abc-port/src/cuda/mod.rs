//! `abc port cuda`: generates a kernel and a launcher for a routine that is the body of a parallel
//! loop. Each iteration of that loop is an *item*, and becomes one CUDA thread.
//!
//! 1. `inline` merges the routine and its callees into one function.
//! 2. `accesses` traces each load and store to a shared object, and `partition` groups them by
//!    variable.
//! 3. `dependence` checks that each variable is used in a way that lets the items run in any order.
//! 4. `codegen` translates the function to CUDA, instruction by instruction, so that it performs
//!    the same floating-point operations.

mod accesses;
mod codegen;
mod config;
mod dependence;
mod inline;
mod partition;
mod routine;

use std::fmt;
use std::path::{Path, PathBuf};

use abc_device::{Api, KernelProgram, nvrtc};
use abc_report::Table;
use abc_support::CancellationToken;
use anyhow::{Context, Result};
use serde::Serialize;

use crate::build::{BuildContext, FortranUnits};
use crate::generated::{self, GeneratedFile};
use crate::ir::Module;
use crate::program::read_program;
use accesses::AccessAnalysis;
pub use config::CudaConfig;
use dependence::SharingMode;
use routine::KernelRoutine;

/// The target for which NVRTC test-compiles the kernel.
const COMPUTE_CAPABILITY: u32 = 80;
const KERNEL_HEADER: &str = include_str!("../../library/abc_kernel.h");
const LAUNCH_HEADER: &str = include_str!("../../library/abc_launch.h");

#[derive(Serialize)]
pub struct CudaReport {
    /// The Fortran statement that replaces the loop.
    #[serde(rename = "call")]
    launcher_call: String,
    variables: Vec<VariableSharing>,
    /// `None` if NVRTC is not installed, in which case the kernel was not test-compiled.
    #[serde(rename = "nvrtc")]
    nvrtc_version: Option<String>,
    #[serde(rename = "written", with = "abc_support::paths")]
    written_paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct VariableSharing {
    name: String,
    #[serde(rename = "treatment")]
    mode: SharingMode,
}

struct CudaSources {
    kernel: String,
    launcher: String,
    variables: Vec<VariableSharing>,
}

pub fn generate_cuda(
    config: &CudaConfig,
    output_directory: &Path,
    overwrite: bool,
    cancellation: &CancellationToken,
) -> Result<CudaReport> {
    let build_context = BuildContext::new(cancellation)?;
    let fortran = FortranUnits::compile(&build_context, &config.fortran)?;
    let program = read_program(&fortran.units)?;
    let kernel = KernelRoutine::from_config(config, &program, &fortran)?;
    let sources =
        translate_routine(&build_context, &fortran, &kernel, &config.independent_variables)
            .with_context(|| format!("cannot generate a kernel from {}", kernel.routine))?;

    let name = kernel.format_c_name();
    let nvrtc_version = nvrtc::get_version().ok();
    if nvrtc_version.is_some() {
        compile_with_nvrtc(&name, &sources.kernel)
            .context("NVRTC cannot compile the generated kernel")?;
    }
    let mut files = vec![
        GeneratedFile::new(format!("{name}_kernel.cuh"), sources.kernel),
        GeneratedFile::new(format!("{name}_launch.cu"), sources.launcher),
        GeneratedFile::new("abc_kernel.h", KERNEL_HEADER),
        GeneratedFile::new("abc_launch.h", LAUNCH_HEADER),
    ];
    files.extend(generated::list_library_files());
    Ok(CudaReport {
        launcher_call: codegen::format_launcher_call(&kernel),
        variables: sources.variables,
        nvrtc_version,
        written_paths: generated::write_files(output_directory, &files, overwrite)?,
    })
}

fn translate_routine(
    build_context: &BuildContext,
    fortran: &FortranUnits,
    kernel: &KernelRoutine,
    independent_variables: &[String],
) -> Result<CudaSources> {
    let _span = tracing::info_span!("translate_routine").entered();
    let inlined_ir = inline::inline_callees(build_context, fortran, kernel)?;
    let module = Module::parse(&inlined_ir);
    let memory = AccessAnalysis::from_module(kernel, &module)?;
    let regions = partition::partition_memory(kernel, &memory)?;
    let plan = dependence::plan_sharing(kernel, &memory, regions, independent_variables)?;
    let buffers = codegen::create_buffers(kernel, &plan)?;
    let variables = (plan.regions.iter())
        .filter(|(region, _)| !region.is_descriptor)
        .map(|(region, mode)| VariableSharing { name: region.name.clone(), mode: *mode });
    Ok(CudaSources {
        kernel: codegen::generate_kernel(kernel, &memory, &plan, &buffers)?,
        launcher: codegen::generate_launcher(kernel, &plan, &buffers)?,
        variables: variables.collect(),
    })
}

fn compile_with_nvrtc(name: &str, kernel_source: &str) -> Result<()> {
    let program = KernelProgram {
        language: Api::Cuda,
        source: kernel_source.replace("#include \"abc_kernel.h\"", KERNEL_HEADER),
        kernel_name: format!("{name}_kernel"),
        options: vec!["--fmad=false".to_owned()],
    };
    nvrtc::compile(&program, COMPUTE_CAPABILITY)?;
    Ok(())
}

impl fmt::Display for CudaReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new(["variable", "sharing"]);
        for variable in &self.variables {
            table.add_row([variable.name.clone(), variable.mode.to_string()]);
        }
        writeln!(f, "{table}\n\nReplace the loop with: {}", self.launcher_call)?;
        match &self.nvrtc_version {
            Some(version) => writeln!(f, "The kernel compiles with NVRTC {version}.")?,
            None => {
                writeln!(f, "NVRTC is not installed, so the kernel was not compiled for a GPU.")?
            }
        }
        f.write_str(&generated::format_written_paths(&self.written_paths))
    }
}
