//! Compiles one program under every configuration, and measures the cost of each build.

use std::path::{Path, PathBuf};

use abc_corpus::ProgramBuilder;
use abc_measure::{ExecutionContext, RunOptions, read_code_size};
use anyhow::{Context, Result};

use crate::configuration::WrapperEnvironment;

#[derive(Clone, Default)]
pub struct CompiledProgram {
    pub objects: Vec<PathBuf>,
    /// The CPU time of all compiles.
    pub compile_seconds: f64,
    /// The peak of the largest compiler process.
    pub peak_memory_bytes: u64,
    pub code_bytes: u64,
}

/// Returns the baseline's build, followed by one for each of `environments`. The compiles of each
/// source file run interleaved, so that their times are comparable.
pub fn compile_all(
    builder: &ProgramBuilder,
    environments: &[WrapperEnvironment],
    output_directory: &Path,
    context: &ExecutionContext,
    options: RunOptions,
) -> Result<Vec<CompiledProgram>> {
    let mut builds = vec![CompiledProgram::default(); 1 + environments.len()];
    for (source_index, (source, language)) in builder.sources.iter().enumerate() {
        let get_object =
            |build_index: usize| output_directory.join(format!("{build_index}-{source_index}.o"));
        let wrappers = environments.iter().map(|environment| {
            let mut wrapper = language.baseline_compiler().create_clean_wrapper_command();
            wrapper.envs(environment.iter().cloned());
            wrapper
        });
        let compilers = [language.baseline_compiler().create_command()].into_iter().chain(wrappers);
        let commands = compilers.enumerate().map(|(build_index, compiler)| {
            builder.compile_command(compiler, source_index, &get_object(build_index))
        });
        let runs = context.run_interleaved(options, commands)?;
        for (build_index, (build, run)) in builds.iter_mut().zip(runs).enumerate() {
            let run = run
                .check_success()
                .with_context(|| format!("cannot compile {}", source.display()))?;
            build.compile_seconds += run.cpu_seconds;
            build.peak_memory_bytes = build.peak_memory_bytes.max(run.peak_memory_bytes);
            build.code_bytes += read_code_size(&get_object(build_index))?;
            build.objects.push(get_object(build_index));
        }
    }
    Ok(builds)
}
