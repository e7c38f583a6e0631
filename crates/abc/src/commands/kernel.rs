//! `abc kernel`.

use std::path::PathBuf;
use std::time::Duration;

use abc_device::{Api, DeviceInfo};
use abc_kernel::{
    KernelSummary, KernelTuner, OutputPaths, Spec, compile_all_configurations, tune_spec,
};
use abc_report::Table;
use abc_search::Strategy;
use abc_support::{Clock, signals};
use anyhow::Result;
use serde_json::json;

use super::options::{FormatArgs, JobArgs, create_enum_parser};

#[derive(clap::Subcommand)]
pub enum Kernel {
    /// Search a kernel's parameters for the fastest configuration that computes the correct result
    Tune(Tune),
    /// List the OpenCL and CUDA devices
    #[command(after_help = "Example:\n  abc kernel devices --json")]
    Devices(Devices),
    /// Compile every configuration with NVRTC; no GPU is needed
    Compile(Compile),
}

#[derive(clap::Args)]
#[command(after_help = "Running the same command again resumes the search from its journal.\n\n\
    Example:\n  abc kernel tune examples/kernels/matmul.toml --budget 30s")]
pub struct Tune {
    /// The TOML file that describes the kernel, its parameters, its arguments and the expected result
    spec: PathBuf,
    /// The device, such as opencl or cuda:1 [default: the first for the source's language, preferring GPUs]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// The total time, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "60s")]
    budget: Duration,
    /// The time limit for compiling and running one candidate
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "10s")]
    timeout: Duration,
    /// The JSON result; the C header, journal and HTML report are written next to it [default: SPEC's name with .tuned.json, in the current directory]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The search strategy
    #[arg(long, value_parser = create_enum_parser::<Strategy>(), default_value_t)]
    strategy: Strategy,
    /// The random seed of the search
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
pub struct Devices {
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  abc kernel compile examples/kernels/reduction.toml --capability 90"
)]
pub struct Compile {
    /// The TOML file that describes the kernel and its parameters
    spec: PathBuf,
    /// The GPU's compute capability, without the decimal point: 90 for 9.0
    #[arg(long, value_name = "N", default_value_t = 80)]
    capability: u32,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl Kernel {
    pub fn run(self) -> Result<()> {
        match self {
            Kernel::Tune(command) => command.run(),
            Kernel::Devices(command) => command.run(),
            Kernel::Compile(Compile { spec, capability, jobs, format }) => {
                let count = compile_all_configurations(
                    &Spec::load(&spec)?,
                    capability,
                    &jobs.list_cores()?,
                )?;
                format.print(&json!({ "compiled": count }), || {
                    format!("NVRTC compiled all {count} configurations.")
                })
            }
        }
    }
}

impl Tune {
    fn run(self) -> Result<()> {
        let spec = Spec::load(&self.spec)?;
        let outputs = OutputPaths::new(self.out.as_deref(), &self.spec)?;
        let tuner = KernelTuner {
            device: abc_device::select_device(self.device.as_deref(), spec.language())?,
            budget: self.budget,
            timeout: self.timeout,
            strategy: self.strategy,
            seed: self.seed,
            jobs: self.jobs.list_cores()?.len(),
            clock: Clock::system(),
            cancellation: signals::install_handlers()?,
        };
        let summary = tune_spec(&spec, &tuner, &outputs)?;
        self.format.print(&summary, || format_summary(&summary, &outputs))
    }
}

fn format_summary(summary: &KernelSummary, outputs: &OutputPaths) -> String {
    let mut table = Table::new(["parameter", "baseline", "best"]).with_numeric_columns();
    for ((name, value), baseline) in summary.parameters.0.iter().zip(summary.baseline.0.values()) {
        table.add_row([name.clone(), baseline.to_string(), value.to_string()]);
    }
    let sidecars = outputs.sidecars.as_ref().map_or(String::new(), |files| {
        format!(", {} and {}", files.header.display(), files.report.display())
    });
    format!(
        "{table}\n\n{}\n{}\nWrote {}{sidecars}.",
        summary.format_headline(),
        summary.format_trial_counts(),
        outputs.json.display()
    )
}

impl Devices {
    fn run(self) -> Result<()> {
        let devices_by_api = Api::ALL.map(Api::list_devices);
        let devices: Vec<&DeviceInfo> = devices_by_api.iter().flatten().flatten().collect();
        self.format.print(&devices, || {
            let mut table = Table::new([
                "device",
                "name",
                "kind",
                "driver",
                "compute units",
                "memory",
                "local memory",
                "max block size",
            ]);
            for device in &devices {
                table.add_row([
                    device.id(),
                    device.name.clone(),
                    if device.is_gpu { "GPU" } else { "other" }.to_owned(),
                    device.driver.clone(),
                    device.compute_units.to_string(),
                    format!("{} MiB", device.memory_bytes >> 20),
                    format!("{} KiB", device.local_memory_bytes >> 10),
                    device.max_block_size.to_string(),
                ]);
            }
            let errors = devices_by_api.iter().filter_map(|devices| devices.as_ref().err());
            errors.fold(format!("{table}\n"), |text, error| format!("{text}\nNote: {error:#}"))
        })
    }
}
