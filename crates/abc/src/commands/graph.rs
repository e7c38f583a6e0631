//! `abc graph`: converts, builds, runs and tunes TensorFlow graphs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use abc_graph::{
    CpuTarget, GraphCompiler, GraphPlan, GraphTuner, GraphTuningSummary, ImportOptions,
    LoweringPath, Tensor,
};
use abc_support::{Budget, Clock, files, paths, signals};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::options::{FormatArgs, JobArgs};

#[derive(clap::Subcommand)]
pub enum Graph {
    /// Print a graph as MLIR, optionally after a pass pipeline
    Convert(ConvertArgs),
    /// Compile a graph into a shared library with a C header
    Build(BuildArgs),
    /// Compile a graph and run it once
    Run(RunArgs),
    /// Search for faster schedules of a graph's kernels, and write them to a plan
    Tune(TuneArgs),
}

#[derive(clap::Args)]
struct GraphFileArgs {
    /// A frozen GraphDef, binary or text
    graph: PathBuf,
    /// The static shape of an input, as in x=1,224,224,3
    #[arg(long, value_name = "NODE=LENGTHS", value_parser = parse_shape)]
    shape: Vec<(String, Vec<usize>)>,
}

#[derive(clap::Args)]
struct OutputArgs {
    /// An output node of the graph [default: the nodes that have no consumer]
    #[arg(long, value_name = "NODE")]
    output: Vec<String>,
}

#[derive(clap::Args)]
struct InputArgs {
    /// The values and the shape of an input
    #[arg(long, value_name = "NODE=FILE.npy", value_parser = OsStringValueParser::new().try_map(parse_input))]
    input: Vec<(String, PathBuf)>,
}

#[derive(clap::Args)]
struct LoweringArgs {
    /// Use the schedules in this plan from `abc graph tune`
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Run this MLIR pass pipeline instead of abc's fusion and tiling
    #[arg(long, value_name = "TEXT", conflicts_with = "plan")]
    pipeline: Option<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  abc graph convert examples/graphs/tiny.pbtxt --pipeline 'linalg-fuse-elementwise-ops,cse'"
)]
pub struct ConvertArgs {
    #[command(flatten)]
    source: GraphFileArgs,
    #[command(flatten)]
    outputs: OutputArgs,
    /// An MLIR pass pipeline, in the syntax of mlir-opt's --pass-pipeline [default: none]
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pipeline: String,
    /// Print the fused kernels that `build` would compile for the host CPU
    #[arg(long, conflicts_with = "pipeline")]
    kernels: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc graph build examples/graphs/tiny.pbtxt -o libmodel.so")]
pub struct BuildArgs {
    #[command(flatten)]
    source: GraphFileArgs,
    #[command(flatten)]
    outputs: OutputArgs,
    /// The library's path; for libNAME.so, the header NAME.h is written to the same directory
    #[arg(long, short, value_name = "FILE", default_value = "libmodel.so")]
    out: PathBuf,
    /// The target CPU, as a value of -march [default: the host CPU]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    #[command(flatten)]
    lowering: LoweringArgs,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  abc graph run model.pb --input x=x.npy --output Identity=y.npy"
)]
pub struct RunArgs {
    #[command(flatten)]
    source: GraphFileArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// An output node, and the file to write its value to
    #[arg(long, value_name = "NODE=FILE.npy", value_parser = OsStringValueParser::new().try_map(parse_node_and_path), required = true)]
    output: Vec<(String, PathBuf)>,
    #[command(flatten)]
    lowering: LoweringArgs,
    #[command(flatten)]
    jobs: JobArgs,
}

#[derive(clap::Args)]
#[command(
    after_help = "Inputs without --input get seeded random values. Running the same command again resumes from the journal.\n\n\
    Example:\n  abc graph tune examples/graphs/tiny.pbtxt --budget 10s"
)]
pub struct TuneArgs {
    #[command(flatten)]
    source: GraphFileArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    outputs: OutputArgs,
    /// The total time for tuning, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "60s")]
    budget: Duration,
    /// The plan's path; the journal is FILE.journal [default: GRAPH's name with .plan.toml, in the current directory]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The random seed of the search
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    format: FormatArgs,
}

fn parse_node_and_path(argument: OsString) -> Result<(String, PathBuf)> {
    let bytes = argument.as_bytes();
    let separator = bytes
        .iter()
        .position(|&byte| byte == b'=')
        .context("expected NODE=VALUE, but the argument has no `=`")?;
    let node = str::from_utf8(&bytes[..separator]).context("the node name must be UTF-8")?;
    Ok((node.to_owned(), OsStr::from_bytes(&bytes[separator + 1..]).into()))
}

/// Accepts NODE:0, which is TensorFlow's name for a node's first output.
fn parse_input(argument: OsString) -> Result<(String, PathBuf)> {
    let (node, path) = parse_node_and_path(argument)?;
    Ok((node.strip_suffix(":0").unwrap_or(&node).to_owned(), path))
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>)> {
    let (node, lengths) = parse_input(text.into())?;
    let lengths = lengths.to_string_lossy();
    let parse_length =
        |text: &str| text.trim().parse().with_context(|| format!("invalid axis length `{text}`"));
    Ok((node, lengths.split_terminator(',').map(parse_length).collect::<Result<_>>()?))
}

impl GraphFileArgs {
    fn load_graph(
        &self,
        outputs: Vec<String>,
        inputs: &BTreeMap<String, Tensor>,
    ) -> Result<abc_graph::Graph> {
        let mut shapes = BTreeMap::new();
        for (node, shape) in self
            .shape
            .iter()
            .map(|(node, shape)| (node, shape))
            .chain(inputs.iter().map(|(node, tensor)| (node, &tensor.ty().shape)))
        {
            let previous_shape = shapes
                .insert(node.clone(), shape.clone())
                .filter(|previous_shape| previous_shape != shape);
            ensure!(
                previous_shape.is_none(),
                "--shape and --input give {node} the conflicting shapes {:?} and {shape:?}",
                previous_shape.unwrap_or_default()
            );
        }
        abc_graph::Graph::load(&self.graph, &ImportOptions { outputs, shapes })
    }
}

impl InputArgs {
    fn read_tensors(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        for (node, path) in &self.input {
            let previous_tensor = tensors.insert(node.clone(), Tensor::read_npy(path)?);
            ensure!(previous_tensor.is_none(), "--input {node} is given more than once");
        }
        Ok(tensors)
    }
}

impl JobArgs {
    fn create_graph_compiler(&self, cpu: Option<&str>) -> Result<GraphCompiler> {
        Ok(GraphCompiler { target: CpuTarget::new(cpu)?, cores: self.list_cores()? })
    }
}

impl LoweringArgs {
    fn into_lowering_path(self) -> Result<LoweringPath> {
        Ok(self.pipeline.map_or(
            LoweringPath::FusedKernels(self.plan.as_deref().map(GraphPlan::load).transpose()?),
            LoweringPath::PassPipeline,
        ))
    }
}

impl Graph {
    pub fn run(self) -> Result<()> {
        match self {
            Graph::Convert(arguments) => arguments.run(),
            Graph::Build(arguments) => arguments.run(),
            Graph::Run(arguments) => arguments.run(),
            Graph::Tune(arguments) => arguments.run(),
        }
    }
}

impl ConvertArgs {
    fn run(self) -> Result<()> {
        let graph = self.source.load_graph(self.outputs.output, &BTreeMap::new())?;
        let mlir = if self.kernels {
            JobArgs::default().create_graph_compiler(None)?.emit_kernel_modules(&graph)?
        } else {
            graph.convert_to_mlir(&self.pipeline)?
        };
        Ok(io::stdout().write_all(mlir.as_bytes())?)
    }
}

impl BuildArgs {
    fn run(self) -> Result<()> {
        let graph = self.source.load_graph(self.outputs.output, &BTreeMap::new())?;
        files::check_distinct_files(
            [&self.source.graph].into_iter().chain(&self.lowering.plan),
            [&self.out],
        )?;
        let compiler = self.jobs.create_graph_compiler(self.cpu.as_deref())?;
        let header_path =
            compiler.build_library(&graph, &self.lowering.into_lowering_path()?, &self.out)?;
        let json = serde_json::json!({
            "library": paths::encode(&self.out),
            "header": header_path.as_deref().map(paths::encode),
        });
        self.format.print(&json, || match &header_path {
            Some(header_path) => {
                format!("Wrote {} and {}.", self.out.display(), header_path.display())
            }
            None => format!("Wrote {}.", self.out.display()),
        })
    }
}

impl RunArgs {
    fn run(self) -> Result<()> {
        let (nodes, paths): (Vec<_>, Vec<_>) = self.output.into_iter().unzip();
        let inputs = self.inputs.input.iter().map(|(_, path)| path);
        files::check_distinct_files(
            inputs.chain([&self.source.graph]).chain(&self.lowering.plan),
            &paths,
        )?;
        paths.iter().try_for_each(|path| files::check_writable(path))?;
        let tensors = self.inputs.read_tensors()?;
        let graph = self.source.load_graph(nodes, &tensors)?;
        let inputs = graph.bind_inputs(&tensors, |input| {
            bail!("the graph needs --input {}=FILE.npy, of type {}", input.name, input.ty)
        })?;
        let outputs = self.jobs.create_graph_compiler(None)?.run_graph(
            &graph,
            &self.lowering.into_lowering_path()?,
            &inputs,
        )?;
        paths
            .iter()
            .zip(outputs)
            .try_for_each(|(path, output)| files::write_atomically(path, &output.to_npy()?))
    }
}

impl TuneArgs {
    fn run(self) -> Result<()> {
        let tensors = self.inputs.read_tensors()?;
        let graph = self.source.load_graph(self.outputs.output, &tensors)?;
        let get_default_plan_path = || {
            PathBuf::from(self.source.graph.file_name().unwrap_or_default())
                .with_extension("plan.toml")
        };
        let tuner = GraphTuner {
            cancellation: signals::install_handlers()?,
            budget: Budget::start(Clock::system(), self.budget),
            seed: self.seed,
            plan_path: self.out.unwrap_or_else(get_default_plan_path),
        };
        let summary = tuner.tune(&self.jobs.create_graph_compiler(None)?, &graph, &tensors)?;
        self.format.print(&summary, || {
            format!("{}\nWrote {}.", format_summary(&summary), tuner.plan_path.display())
        })
    }
}

fn format_summary(summary: &GraphTuningSummary) -> String {
    let GraphTuningSummary {
        speedup,
        kernel_count,
        changed_kernel_count,
        trial_count,
        rejected_trial_count,
        ..
    } = summary;
    let (default_milliseconds, tuned_milliseconds) =
        (1e3 * summary.default_time, 1e3 * summary.tuned_time);
    let result = match changed_kernel_count {
        0 => format!(
            "No schedule was significantly faster than the default build, which takes {default_milliseconds:.3} ms."
        ),
        _ => format!(
            "The run time went from {default_milliseconds:.3} ms to {tuned_milliseconds:.3} ms, a speedup of {speedup}."
        ),
    };
    format!(
        "{result}\nThe plan changes {changed_kernel_count} of {kernel_count} kernels. \
        Trials: {trial_count}, of which {rejected_trial_count} were rejected for wrong outputs."
    )
}
