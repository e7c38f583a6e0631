//! The entry points of `abc kernel tune` and `abc kernel compile`.

use std::path::{Path, PathBuf};

use abc_device::nvrtc;
use abc_measure::{Core, map_on_cores};
use abc_report::Progress;
use abc_search::Journal;
use abc_support::files;
use anyhow::{Context, Result, ensure};

use crate::problem::TuningProblem;
use crate::spec::Spec;
use crate::summary::KernelSummary;
use crate::tuner::KernelTuner;

pub struct OutputPaths {
    pub json: PathBuf,
    /// `None` if `json` is a device or a FIFO.
    pub sidecars: Option<SidecarPaths>,
    /// Whether `--out` named `json`, which permits overwriting any file of that name.
    is_explicit: bool,
}

/// The files that are written next to the JSON file.
pub struct SidecarPaths {
    pub header: PathBuf,
    pub report: PathBuf,
    pub journal: PathBuf,
}

impl OutputPaths {
    /// If `json` is `None`, the files are named after `spec`, in the current directory.
    pub fn new(json: Option<&Path>, spec: &Path) -> Result<OutputPaths> {
        let is_explicit = json.is_some();
        let default_name =
            Path::new(spec.file_name().unwrap_or_default()).with_extension("tuned.json");
        let json = json.map_or(default_name, Path::to_owned);
        if files::is_special_file(&json) {
            return Ok(OutputPaths { json, sidecars: None, is_explicit });
        }
        ensure!(
            json.extension().is_some_and(|extension| extension == "json"),
            "--out {} must end in .json",
            json.display()
        );
        let [header, report, journal] =
            ["h", "html", "journal"].map(|extension| json.with_extension(extension));
        Ok(OutputPaths {
            json,
            sidecars: Some(SidecarPaths { header, report, journal }),
            is_explicit,
        })
    }

    fn check_replaceable(&self, inputs: &[PathBuf]) -> Result<()> {
        let Some(SidecarPaths { header, report, journal }) = &self.sidecars else {
            return Ok(());
        };
        files::check_distinct_files(inputs, [&self.json, header, report, journal])?;
        if !self.is_explicit {
            files::check_replaceable_if(&self.json, KernelSummary::is_summary_json)?;
        }
        files::check_replaceable(header, KernelSummary::HEADER_MARKER.trim_end())?;
        files::check_replaceable_if(report, abc_report::is_generated_page)?;
        [&self.json, header, report].into_iter().try_for_each(|path| files::check_writable(path))
    }
}

/// Tunes without a journal file, and writes no output files.
pub fn tune_in_memory(spec: &Spec, tuner: &KernelTuner) -> Result<KernelSummary> {
    let workload = spec.build_workload(&tuner.device)?;
    tuner.tune(spec, &workload, &[], &Journal::in_memory()?)
}

/// Tunes, resuming from the journal if there is one, and writes `outputs`.
pub fn tune_spec(spec: &Spec, tuner: &KernelTuner, outputs: &OutputPaths) -> Result<KernelSummary> {
    outputs.check_replaceable(&spec.list_input_files())?;
    let workload = spec.build_workload(&tuner.device)?;
    let journal_path = outputs.sidecars.as_ref().map(|sidecars| sidecars.journal.as_path());
    let journal_path = journal_path.filter(|path| !files::is_special_file(path));
    let _lock = journal_path.map(files::lock_for_update).transpose()?;
    let journal = journal_path.map_or_else(Journal::in_memory, Journal::open)?;
    let summary = tuner.tune(spec, &workload, &spec.compute_fingerprint(), &journal)?;
    files::write_atomically(&outputs.json, &serde_json::to_vec_pretty(&summary)?)?;
    if let Some(SidecarPaths { header, report, .. }) = &outputs.sidecars {
        files::write_atomically(header, summary.render_c_header().as_bytes())?;
        files::write_atomically(report, summary.render_html_report()?.as_bytes())?;
    }
    Ok(summary)
}

/// Compiles every configuration with NVRTC, and returns their number. It changes the process's
/// current directory to the kernel source's directory, so that `-I.` finds its headers.
pub fn compile_all_configurations(spec: &Spec, architecture: u32, cores: &[Core]) -> Result<usize> {
    nvrtc::get_version()?;
    let grid = spec.build_grid()?;
    let points = grid.all_points().context(
        "[parameters] has too many combinations to compile them all; remove some values",
    )?;
    let build_program = |point| {
        let configuration = spec.parameters().get_configuration(point);
        Ok((spec.build_variant(&configuration)?.program, configuration))
    };
    let argument_types = spec.get_argument_types();
    std::env::set_current_dir(spec.source_directory())?;
    let progress = Progress::new("compiling", points.len());
    map_on_cores(
        cores,
        points.iter().map(build_program).collect::<Result<Vec<_>>>()?,
        |(program, configuration), _| {
            progress.advance();
            nvrtc::compile_checked(&program, Some(&argument_types), architecture)
                .map(drop)
                .with_context(|| format!("in the configuration {configuration}"))
        },
    )?;
    Ok(points.len())
}
