//! The recorded compiles and links of the user's build, restricted to what the workloads load.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use abc_driver::build_recorder::crates::{CrateRecord, read_crates};
use abc_driver::build_recorder::{
    self, BuildStep, LinkArgument, RecordedLink, RecordedUnit, compute_digest,
};
use abc_driver::create_build_command;
use abc_measure::sandbox::{Layer, View};
use abc_measure::{CommandSpec, ExecutionContext, RunStatus};
use abc_support::Budget;
use anyhow::{Result, bail, ensure};

use super::source_patterns::SourcePatterns;

/// The lines of a failed build's stdout, and of its stderr, that the error quotes.
const BUILD_LOG_TAIL_LINES: usize = 20;

/// Identifies a translation unit. One build step can compile several.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnitId {
    pub step_index: usize,
    pub unit_index: usize,
}

/// A program or shared library that the build links and the workloads load.
pub struct LinkTarget {
    pub step_index: usize,
    pub path: PathBuf,
}

pub struct RecordedBuild {
    /// The file system after the build. The build's outputs exist only in this view, which also
    /// shares the work directory with the host.
    pub view: View,
    build_command: String,
    /// The files written by all calls of [`RecordedBuild::rebuild`].
    rebuilt_layer: Mutex<Option<Layer>>,
    /// The directory of the recorded steps, and of copies of their inputs named by digest.
    pub store: PathBuf,
    pub steps: Vec<BuildStep>,
    /// The optimised Rust crates.
    pub crates: Vec<CrateRecord>,
    pub targets: Vec<LinkTarget>,
    /// The translation units that are linked into `targets`, in link order.
    pub units: Vec<UnitId>,
    pub source_patterns: SourcePatterns,
    units_by_object_digest: HashMap<String, UnitId>,
}

impl RecordedBuild {
    /// Reads the steps that the compiler wrapper recorded in `store`.
    pub(super) fn from_store(
        build_command: &str,
        view: View,
        store: PathBuf,
        loaded_objects: &BTreeSet<PathBuf>,
    ) -> Result<RecordedBuild> {
        let mut steps = build_recorder::read_steps(&store)?;
        inline_partial_links(&mut steps);
        let sources =
            steps.iter().flat_map(|step| &step.units).map(|unit| unit.report.file.clone());
        let mut build = RecordedBuild {
            crates: read_crates(&store)?,
            targets: (loaded_objects.iter())
                .filter_map(|path| find_link_target(&steps, &view, path))
                .collect(),
            source_patterns: SourcePatterns::new(sources.collect()),
            units_by_object_digest: index_units_by_object_digest(&steps),
            units: Vec::new(),
            build_command: build_command.to_owned(),
            rebuilt_layer: Mutex::default(),
            view,
            store,
            steps,
        };
        let mut visited = HashSet::new();
        build.units = (build.targets.iter())
            .flat_map(|target| build.list_linked_units(target))
            .filter(|&unit| visited.insert(unit))
            .collect();
        Ok(build)
    }

    /// Runs the user's build again, with the variables that `configure` sets. The build sees the
    /// outputs of the recorded build and of earlier calls. The workloads do not see its outputs.
    pub fn rebuild(
        &self,
        context: &ExecutionContext,
        budget: &Budget,
        configure: impl FnOnce(&mut Command),
    ) -> Result<()> {
        let mut command = create_build_command(&self.build_command)?;
        configure(&mut command);
        let mut layer = self.rebuilt_layer.lock().expect("the mutex is not poisoned");
        run_build(context, budget, command, self.view.clone(), &mut layer, &self.store).map(drop)
    }

    /// Lists the loaded objects and the linker inputs that no recorded step produced.
    pub(super) fn find_unrecorded_files(&self, loaded_objects: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let unoptimized_digests: HashSet<&String> =
            self.steps.iter().flat_map(|step| &step.unoptimized_objects).collect();
        let is_recorded = |digest: &String| {
            self.units_by_object_digest.contains_key(digest) || unoptimized_digests.contains(digest)
        };
        let arguments = self.targets.iter().flat_map(|target| &self.link(target).arguments);
        let unrecorded_inputs = arguments.filter_map(|argument| match argument {
            LinkArgument::Objects { path, member_digests, .. } => {
                (!member_digests.iter().all(is_recorded)).then_some(path)
            }
            _ => None,
        });
        let unrecorded_objects = (loaded_objects.iter())
            .filter(|&path| self.targets.iter().all(|target| target.path != *path));
        unrecorded_objects.chain(unrecorded_inputs).cloned().collect()
    }

    /// Fails unless the workloads load code that the build optimised.
    pub(super) fn check_is_tunable(&self, loaded_objects: &BTreeSet<PathBuf>) -> Result<()> {
        ensure!(
            !self.steps.is_empty(),
            "--build `{}` ran none of $CC, $CXX and $FC. If the project is configured for another \
             compiler, make --build configure a new build directory. If it is up to date, make \
             --build clean it first",
            self.build_command
        );
        let paths: Vec<_> = loaded_objects.iter().map(|path| path.display().to_string()).collect();
        let object_list =
            if paths.is_empty() { "only system files".to_owned() } else { paths.join(", ") };
        ensure!(
            !self.targets.is_empty(),
            "--run loads no program or library that the build linked with $CC, $CXX or $FC: it \
             loaded {object_list}. Make --run execute the build's output. Statically linked programs \
             and libraries loaded with dlopen are not supported"
        );
        ensure!(
            !self.units.is_empty(),
            "no source file of {object_list} was compiled at -O2, -O3, -Os or -Oz for x86-64 \
             without sanitizers: add -O2 to the build's flags"
        );
        Ok(())
    }

    pub fn link(&self, target: &LinkTarget) -> &RecordedLink {
        self.steps[target.step_index].link.as_ref().expect("a target's step has a link")
    }

    /// The step that compiled `unit`.
    pub fn step(&self, unit: UnitId) -> &BuildStep {
        &self.steps[unit.step_index]
    }

    pub fn unit(&self, unit: UnitId) -> &RecordedUnit {
        &self.step(unit).units[unit.unit_index]
    }

    pub fn find_unit_by_object_digest(&self, digest: &str) -> Option<UnitId> {
        self.units_by_object_digest.get(digest).copied()
    }

    pub fn list_linked_units(&self, target: &LinkTarget) -> Vec<UnitId> {
        let units = self.link(target).arguments.iter().flat_map(|argument| match argument {
            &LinkArgument::Unit(unit_index) => {
                vec![UnitId { step_index: target.step_index, unit_index }]
            }
            LinkArgument::Objects { member_digests, .. } => (member_digests.iter())
                .filter_map(|digest| self.find_unit_by_object_digest(digest))
                .collect(),
            _ => Vec::new(),
        });
        units.collect()
    }

    /// Whether a translation unit of `source` defines `symbol`.
    pub fn defines_symbol(&self, source: &Path, symbol: &String) -> bool {
        let mut units = self.steps.iter().flat_map(|step| &step.units);
        units.any(|unit| unit.report.file == source && unit.symbols.contains(symbol))
    }
}

fn index_units_by_object_digest(steps: &[BuildStep]) -> HashMap<String, UnitId> {
    let mut units = HashMap::new();
    for (step_index, step) in steps.iter().enumerate() {
        for (unit_index, unit) in step.units.iter().enumerate() {
            let id = UnitId { step_index, unit_index };
            units.extend(unit.object_digest.clone().map(|digest| (digest, id)));
        }
    }
    units
}

/// Finds the last step that linked `path`. It also compares digests, since a build may copy or
/// rename the linker's output.
fn find_link_target(steps: &[BuildStep], view: &View, path: &Path) -> Option<LinkTarget> {
    let digest = compute_digest(&fs::read(view.resolve_path(path)?).ok()?);
    let step_index = steps.iter().rposition(|step| {
        step.link.as_ref().is_some_and(|link| link.digest == digest || link.output == path)
    })?;
    Some(LinkTarget { step_index, path: path.to_owned() })
}

/// Replaces the output of each partial link (`-r`) by its inputs, in the links that use it.
fn inline_partial_links(steps: &mut [BuildStep]) {
    let mut inputs_by_output: HashMap<String, Vec<String>> = HashMap::new();
    for step in steps {
        let Some(link) = &mut step.link else { continue };
        let mut inputs = Vec::new();
        for argument in &mut link.arguments {
            if let LinkArgument::Objects { member_digests, .. } = argument {
                let expand_digest = |digest: &String| {
                    inputs_by_output.get(digest).cloned().unwrap_or_else(|| vec![digest.clone()])
                };
                *member_digests = member_digests.iter().flat_map(expand_digest).collect();
                inputs.extend(member_digests.iter().cloned());
            }
        }
        if step.units.is_empty() && step.flags.iter().any(|flag| flag == "-r") {
            inputs_by_output.insert(link.digest.clone(), inputs);
        }
    }
}

/// Runs `command` in `view` with `output_layer` on top, and merges its writes into `output_layer`.
pub(super) fn run_build<'a>(
    context: &ExecutionContext,
    budget: &Budget,
    command: Command,
    view: View,
    output_layer: &'a mut Option<Layer>,
    parent_directory: &Path,
) -> Result<&'a Layer> {
    let directory = tempfile::tempdir_in(parent_directory)?;
    let layer = Layer::create(&directory)?;
    let view = output_layer.iter().fold(view, View::with_layer).with_output_layer(&layer);
    let run =
        context.run_within_budget(budget, CommandSpec::from(command).with_view(view), None)?;
    if run.status != RunStatus::Exited(0) {
        let [stdout, stderr] = [&run.stdout, &run.stderr].map(|output| format_log_tail(output));
        bail!("the --build command {}{stdout}{stderr}", run.status);
    }
    let _ = directory.keep();
    output_layer.take().map(|lower| layer.merge_lower(lower)).transpose()?;
    Ok(output_layer.insert(layer))
}

/// Returns the last lines of `output`, each preceded by a newline.
fn format_log_tail(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let skipped_count = text.lines().count().saturating_sub(BUILD_LOG_TAIL_LINES);
    text.lines().skip(skipped_count).map(|line| format!("\n{line}")).collect()
}
