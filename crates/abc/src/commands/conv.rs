//! `abc conv`.

use std::path::PathBuf;
use std::time::Duration;

use abc_conv::bench::{BackendComparison, OptimizationBreakdown};
use abc_conv::{Backend, ConvolutionTiming, Convolver, DecodedImage, Filter, TuningOptions};
use abc_report::Table;
use abc_support::{CancellationToken, files};
use anyhow::{Context, Result, ensure};

use super::options::{CacheArgs, FormatArgs, JobArgs, create_enum_parser};

/// The benchmark's filter. It is not separable, and has a zero border.
const DEFAULT_FILTER: &str = "0 0 0 0 0 0 0\n0 0 1 2 1 0 0\n0 1 -2 -3 -2 1 0\n0 2 -3 5 -3 2 0\n0 1 -2 -3 -2 1 0\n0 0 1 2 1 0 0\n0 0 0 0 0 0 0";

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    disable_help_subcommand = true,
    after_help = "Example:\n  abc conv photo.png --filter examples/filters/sharpen.txt -o sharp.png"
)]
pub struct Conv {
    #[command(subcommand)]
    command: Option<Command>,
    /// A BMP, PNG, PGM or PPM file
    #[arg(required = true)]
    image: Option<PathBuf>,
    /// The filter: rows of numbers, after an optional line with the size
    #[arg(long, value_name = "FILE", required = true)]
    filter: Option<PathBuf>,
    /// The output: an image, which is rounded and clamped, or a .npy file of unclamped floats
    #[arg(long, short, value_name = "FILE", required = true)]
    out: Option<PathBuf>,
    /// First tune each device for this long, such as 30s, and store the results in the cache
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    backend_args: BackendArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Compare the back ends, and chart each optimisation's speed-up over the naive kernel
    Bench(Bench),
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  abc conv bench --size 600x400 --filter examples/filters/sharpen.txt"
)]
struct Bench {
    /// The width and height of the random greyscale image
    #[arg(long, value_name = "WxH", value_parser = parse_size, default_value = "1920x1080")]
    size: (usize, usize),
    /// The filter: rows of numbers [default: a 5×5 filter with a zero border]
    #[arg(long, value_name = "FILE")]
    filter: Option<PathBuf>,
    /// Output 8-bit pixels instead of floats
    #[arg(long)]
    pixels: bool,
    /// The tuning time for each device; the results are stored in the cache
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "20s")]
    budget: Duration,
    /// The chart [default: abc-conv.svg]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    backend_args: BackendArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
struct BackendArgs {
    /// The back end [default: the fastest available; for bench, all]
    #[arg(long, value_parser = create_enum_parser::<Backend>())]
    backend: Option<Backend>,
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    jobs: JobArgs,
}

fn parse_size(text: &str) -> Result<(usize, usize)> {
    let (width, height) =
        text.split_once(['x', '×']).context("expected WIDTHxHEIGHT, such as 600x400")?;
    Ok((width.parse()?, height.parse()?))
}

impl BackendArgs {
    fn create_convolver(&self) -> Convolver {
        let mut convolver = Convolver::new(self.backend);
        convolver.cache_directory = self.cache.cache.clone().or(convolver.cache_directory);
        convolver.max_threads = self.jobs.jobs;
        convolver
    }

    fn build_tuning_options(&self, budget: Duration) -> Result<TuningOptions> {
        let jobs = self.jobs.list_cores()?.len();
        Ok(TuningOptions { budget, jobs, cancellation: CancellationToken::new() })
    }
}

impl Conv {
    pub fn run(self) -> Result<()> {
        if let Some(Command::Bench(bench)) = self.command {
            return bench.run();
        }
        let [image, filter, out] =
            [self.image, self.filter, self.out].map(|path| path.expect("clap requires it"));
        files::check_distinct_files([&image, &filter], [&out])?;
        files::check_writable(&out)?;
        let (filter, decoded_image) = (Filter::read(&filter)?, DecodedImage::read(&image)?);
        let tuning =
            self.budget.map(|budget| self.backend_args.build_tuning_options(budget)).transpose()?;
        let backend = decoded_image.convolve_to_file(
            &out,
            &filter,
            &mut self.backend_args.create_convolver(),
            tuning.as_ref(),
        )?;
        self.format.print(&serde_json::json!({ "backend": backend }), || {
            format!("Wrote {} with the {backend} back end.", out.display())
        })
    }
}

impl Bench {
    fn run(self) -> Result<()> {
        let out = self.out.clone().unwrap_or_else(|| "abc-conv.svg".into());
        ensure!(
            out.extension().is_some_and(|extension| extension == "svg")
                || files::is_special_file(&out),
            "--out {} must end in .svg",
            out.display()
        );
        if self.out.is_none() {
            files::check_replaceable_if(&out, BackendComparison::is_chart)?;
        }
        files::check_distinct_files(&self.filter, [&out])?;
        files::check_writable(&out)?;
        let filter = self.filter.as_deref().map_or_else(|| DEFAULT_FILTER.parse(), Filter::read)?;
        let tuning = self.backend_args.build_tuning_options(self.budget)?;
        let comparison = self.backend_args.create_convolver().run_benchmark(
            self.size,
            self.pixels,
            &filter,
            &tuning,
        )?;
        files::write_atomically(&out, comparison.render_chart()?.as_bytes())?;
        self.format.print(&comparison, || {
            format!("{}\nWrote {}.", format_comparison(&comparison), out.display())
        })
    }
}

fn format_comparison(comparison: &BackendComparison) -> String {
    let mut table = Table::new(["", "kernel, ms", "transfers, ms", "fraction of speed-up"])
        .with_numeric_columns();
    let mut add_row = |name: String, timing: &ConvolutionTiming, fraction: String| {
        table.add_row([
            name,
            format!("{:.3}", 1e3 * timing.kernel),
            format!("{:.3}", 1e3 * timing.transfer),
            fraction,
        ]);
    };
    let mut remarks = String::new();
    for OptimizationBreakdown {
        backend,
        device,
        stages,
        unused_optimizations,
        speed_up,
        bandwidth_fraction,
        ..
    } in &comparison.devices
    {
        add_row(format!("{backend}, naive"), &stages[0].timing, String::new());
        for stage in &stages[1..] {
            add_row(
                format!("+ {}", stage.name),
                &stage.timing,
                format!("{:.0}%", 100.0 * stage.speedup_fraction),
            );
        }
        remarks += &format!(
            "\nOn {device}, the tuned kernel is {speed_up:.1} times as fast as the naive one, and reaches {:.0}% of the copy bandwidth. Unused optimisations: {}.",
            100.0 * bandwidth_fraction,
            unused_optimizations.join(", ")
        );
    }
    add_row("cpu".to_owned(), &comparison.cpu, String::new());
    format!("{table}\n{remarks}")
}
