//! `abc port`: the command line of the Fortran porting tools.

use std::path::PathBuf;
use std::time::Duration;

use abc_port::c::generate_scaffold;
use abc_port::check::{
    CallSelection, CheckConfig, CheckStatus, CompareOptions, FilePattern, RealTolerance, check_port,
};
use abc_port::cuda::{CudaConfig, generate_cuda};
use abc_port::scan::scan_program;
use abc_port::{FortranSources, PortSources, PortWorkload, format_written_paths, write_library};
use abc_support::{paths, signals};
use anyhow::{Result, ensure};

use super::options::FormatArgs;

#[derive(clap::Subcommand)]
pub enum Port {
    /// Profile the Fortran program, and list the globals that each routine reads and writes
    Scan(ScanArgs),
    /// Replay the Fortran program's calls in a C, CUDA or Fortran port, and compare the results
    Check(Box<CheckArgs>),
    /// Generate a C header for the program, and translate its FORTRAN 77 sources to C
    C(ScaffoldArgs),
    /// Generate a CUDA kernel and launcher from a subroutine that is the body of a parallel loop
    Cuda(CudaArgs),
    /// Write the random number and checkpoint library for Fortran, C and CUDA
    #[command(after_help = "Example:\n  abc port library --out src")]
    Library(OutputArgs),
}

#[derive(clap::Args)]
struct FortranArgs {
    /// The Fortran program's source files, in any order
    #[arg(long, value_name = "FILES", num_args = 1.., required = true)]
    fortran: Vec<PathBuf>,
    /// Flags for flang, such as -Iinclude or -DMPI=0
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    fflags: Vec<String>,
}

#[derive(clap::Args)]
struct RunArgs {
    /// The program's command-line arguments. Repeat the option for more workloads
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    args: Vec<String>,
    /// The program's standard input. Repeat the option for more workloads
    #[arg(long, value_name = "FILE")]
    stdin: Vec<PathBuf>,
    /// Flags for the linker, such as -llapack
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    link_flags: Vec<String>,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// The output directory
    #[arg(long, short, value_name = "DIR", default_value = "port")]
    out: PathBuf,
    /// Overwrite existing files that have different contents
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc port scan --fortran *.f --stdin small.txt")]
pub struct ScanArgs {
    #[command(flatten)]
    fortran: FortranArgs,
    /// Report only this routine, and include the globals of its callees
    #[arg(long, value_name = "NAME")]
    routine: Option<String>,
    #[command(flatten)]
    runs: RunArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
#[command(
    mut_arg("fortran", |fortran| fortran.required(false).required_unless_present("load")),
    after_help = "The exit status is 0 if the port is equal, 1 if it differs, and 2 if something is unchecked or on any other error.\n\n\
    Example:\n  abc port check --fortran *.f --port relax.c --routine relax"
)]
pub struct CheckArgs {
    #[command(flatten)]
    fortran: FortranArgs,
    /// The port's source or object files, which define routines under flang's symbols, such as relax_
    #[arg(long, value_name = "FILES", num_args = 1.., required_unless_present = "save")]
    port: Vec<PathBuf>,
    /// Flags for compiling the port's C, C++ or CUDA, such as -Iinclude
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    cflags: Vec<String>,
    /// The routines to check [default: all that the port defines, callees first, and then the whole program]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    routine: Vec<String>,
    /// Do not check these routines of the port, such as those that no workload calls
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "routine")]
    ignore_routines: Vec<String>,
    #[command(flatten)]
    runs: RunArgs,
    /// The calls to capture: all, or call numbers such as 1-20,500 [default: the first calls, then a geometric sample]
    #[arg(long, value_name = "LIST")]
    calls: Option<CallSelection>,
    /// Allow reals to differ by this many units in the last place
    #[arg(long, value_name = "N")]
    ulps: Option<u64>,
    /// Allow reals to differ by this fraction of the Fortran's value
    #[arg(long, value_name = "X", value_parser = parse_tolerance)]
    relative: Option<f64>,
    /// Allow reals to differ by this absolute amount
    #[arg(long, value_name = "X", value_parser = parse_tolerance)]
    absolute: Option<f64>,
    /// Compare these arrays as multisets
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    unordered: Vec<String>,
    /// Compare only the exact sums of these arrays
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    sum: Vec<String>,
    /// Do not compare these variables
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore_variables: Vec<String>,
    /// Do not compare output lines that contain this text
    #[arg(long, value_name = "TEXT")]
    ignore_lines: Vec<String>,
    /// Do not compare written files that match this pattern, such as '*.log'
    #[arg(long, value_name = "GLOB")]
    ignore_files: Vec<FilePattern>,
    /// The timeout for one call or run of the port [default: 10s plus 20 times the Fortran's duration]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Save the captured calls to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Replay the calls in a file from --save, without running the Fortran program
    #[arg(long, value_name = "FILE", requires = "port", conflicts_with_all = ["save", "args", "stdin", "calls"])]
    load: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc port c --fortran *.f --out port")]
pub struct ScaffoldArgs {
    #[command(flatten)]
    fortran: FortranArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc port cuda --fortran *.f90 --routine history --out gpu")]
pub struct CudaArgs {
    #[command(flatten)]
    fortran: FortranArgs,
    /// The subroutine that the loop calls once per iteration (item)
    #[arg(long, value_name = "NAME")]
    routine: String,
    /// The argument that receives the loop index [default: the only scalar integer argument, or else the only one that is neither written nor used in an array bound]
    #[arg(long, value_name = "NAME")]
    item: Option<String>,
    /// The arguments that receive a different array element for each item [default: all, if none is an integer]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    each: Vec<String>,
    /// Assert that no two items access the same element of these arrays
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    independent: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let tolerance: f64 = text.parse()?;
    ensure!(
        (0.0..f64::INFINITY).contains(&tolerance),
        "the tolerance {text} must be finite and non-negative"
    );
    Ok(tolerance)
}

impl Port {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Port::Scan(args) => args.run()?,
            Port::Check(args) => {
                // Status 1 is reserved for a port that differs.
                let status = args.run().unwrap_or_else(|error| {
                    eprintln!("abc: error: {error:#}");
                    CheckStatus::Unchecked
                });
                return Ok(status.to_exit_code());
            }
            Port::C(args) => args.run()?,
            Port::Cuda(args) => args.run()?,
            Port::Library(OutputArgs { out, force, format }) => {
                let written_paths = write_library(&out, force)?;
                let encoded_paths: Vec<_> = written_paths.iter().map(paths::encode).collect();
                format.print(&encoded_paths, || format_written_paths(&written_paths))?;
            }
        }
        Ok(0)
    }
}

impl FortranArgs {
    fn into_sources(self) -> FortranSources {
        FortranSources { files: self.fortran, flags: self.fflags }
    }
}

impl RunArgs {
    fn read_workloads(&self) -> Result<Vec<PortWorkload>> {
        PortWorkload::from_options(&self.args, &self.stdin)
    }
}

impl ScanArgs {
    fn run(self) -> Result<()> {
        let report = scan_program(
            &self.fortran.into_sources(),
            &self.runs.link_flags,
            &self.runs.read_workloads()?,
            self.routine.as_deref(),
            &signals::install_handlers()?,
        )?;
        self.format.print(&report, || &report)
    }
}

impl CheckArgs {
    fn run(self) -> Result<CheckStatus> {
        let CheckArgs { ulps, relative, absolute, timeout, .. } = self;
        let config = CheckConfig {
            fortran: self.fortran.into_sources(),
            workloads: self.runs.read_workloads()?,
            port: PortSources {
                files: self.port,
                flags: self.cflags,
                link_flags: self.runs.link_flags,
            },
            routines: self.routine,
            ignored_routines: self.ignore_routines,
            calls: self.calls.unwrap_or_default(),
            compare_options: CompareOptions {
                tolerance: RealTolerance { ulps, relative, absolute },
                unordered_variables: self.unordered,
                summed_variables: self.sum,
                ignored_variables: self.ignore_variables,
                ignored_lines: self.ignore_lines,
                ignored_files: self.ignore_files,
            },
            timeout,
            save_path: self.save,
            load_path: self.load,
        };
        let report = check_port(&config, &signals::install_handlers()?)?;
        self.format.print(&report, || &report)?;
        Ok(report.status)
    }
}

impl ScaffoldArgs {
    fn run(self) -> Result<()> {
        let OutputArgs { out, force, format } = self.output;
        let sources = self.fortran.into_sources();
        let report = generate_scaffold(&sources, &out, force, &signals::install_handlers()?)?;
        format.print(&report, || &report)
    }
}

impl CudaArgs {
    fn run(self) -> Result<()> {
        let OutputArgs { out, force, format } = self.output;
        let config = CudaConfig {
            fortran: self.fortran.into_sources(),
            routine: self.routine,
            item_argument: self.item,
            per_item_arguments: self.each,
            independent_variables: self.independent,
        };
        let report = generate_cuda(&config, &out, force, &signals::install_handlers()?)?;
        format.print(&report, || &report)
    }
}
