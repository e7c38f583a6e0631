//! The extension module `abc_compiler._native`. It only converts arguments and results.

mod conversion;
mod convolution;
mod environment;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::collections::BTreeMap;
    use std::ffi::OsString;
    use std::io::{self, Write};
    use std::path::PathBuf;

    use abc_graph::{Graph, ImportOptions};
    use abc_kernel::{KernelTuner, Spec, tune_in_memory};
    use abc_measure::Core;
    use abc_support::{Clock, signals};
    use pyo3::prelude::*;

    use crate::conversion::{parse_duration, parse_job_count, parse_variant, run_detached};

    #[pymodule_export]
    use crate::{conversion::Error, convolution::convolve, environment::Environment};

    /// Sets the command with which abc starts its worker processes.
    #[pyfunction]
    fn set_executable(program: OsString, arguments: Vec<OsString>) {
        abc_support::executable::set_command_prefix(program, arguments);
    }

    /// Runs an `abc` command line, including the program name, and returns its exit status.
    #[pyfunction]
    fn run_command(arguments: Vec<OsString>) -> u8 {
        let status = abc::run(&arguments);
        // Rust flushes its standard output at exit only in a Rust `main`.
        let _ = io::stdout().flush();
        status
    }

    #[pyfunction]
    fn convert_graph_def(
        py: Python,
        graph_def: &[u8],
        pass_pipeline: &str,
        outputs: Vec<String>,
        shapes: BTreeMap<String, Vec<usize>>,
    ) -> PyResult<String> {
        let options = ImportOptions { outputs, shapes };
        run_detached(py, || {
            Graph::import(graph_def.to_vec(), &options)?.convert_to_mlir(pass_pipeline)
        })
    }

    #[derive(FromPyObject)]
    #[pyo3(from_item_all)]
    struct TunerConfig {
        device: Option<String>,
        budget: f64,
        timeout: f64,
        strategy: String,
        seed: u64,
        jobs: Option<usize>,
    }

    /// Takes the spec as JSON, and returns the summary as JSON.
    #[pyfunction]
    fn tune_kernel(
        py: Python,
        spec: &str,
        source: PathBuf,
        directory: PathBuf,
        config: TunerConfig,
    ) -> PyResult<String> {
        run_detached(py, || {
            let spec = Spec::from_json(spec, source, &directory)?;
            let device = abc_device::select_device(config.device.as_deref(), spec.language())?;
            signals::with_handlers(|token| {
                let tuner = KernelTuner {
                    device,
                    budget: parse_duration(config.budget)?,
                    timeout: parse_duration(config.timeout)?,
                    strategy: parse_variant(&config.strategy)?,
                    seed: config.seed,
                    jobs: Core::list_available(parse_job_count(config.jobs)?.map(usize::from))?
                        .len(),
                    clock: Clock::system(),
                    cancellation: token.clone(),
                };
                Ok(serde_json::to_string(&tune_in_memory(&spec, &tuner)?)?)
            })?
        })
    }
}
