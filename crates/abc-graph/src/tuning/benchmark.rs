//! Builds a graph with candidate schedules, checks its outputs, and times it against the default build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use abc_measure::{PairedComparison, Rounds};
use abc_support::{Budget, Clock};
use anyhow::{Result, ensure};

use super::inputs::INPUT_DISTRIBUTIONS;
use super::search::{BASELINE, CANDIDATE, ScheduleTimer};
use crate::kernels::{Instrumentation, KernelProgram, Schedule};
use crate::native::{CInterface, LibraryBuilder, LoadedLibrary, check_available_memory};
use crate::{GraphCompiler, Tensor};

/// The largest accepted error of an output, as a fraction of that output's range.
const OUTPUT_TOLERANCE: f64 = 1e-4;
/// One comparison of two libraries takes this long, or `MIN_RUN_COUNT` runs of each if that is longer.
const COMPARISON_DURATION: Duration = Duration::from_millis(200);
const MIN_RUN_COUNT: usize = 5;
/// Memory placement changes the time by a few percent, so each validation round reloads both libraries.
const VALIDATION_ROUND_COUNT: u32 = 8;

/// Builds and loads variants of one program, which all get the same inputs.
struct VariantBuilder<'a> {
    program: &'a KernelProgram<'a>,
    inputs: Vec<Tensor>,
    interface: CInterface,
    library_builder: LibraryBuilder<'a>,
    thread_count: usize,
}

impl VariantBuilder<'_> {
    fn build_variant(
        &mut self,
        schedules: &[Schedule],
        instrumentation: Instrumentation,
    ) -> Result<PathBuf> {
        let source = self.program.emit_source(schedules, instrumentation);
        self.library_builder.build_from_kernels(&source, &self.interface)
    }

    fn load_variant(&self, path: &Path, instrumentation: Instrumentation) -> Result<LoadedLibrary> {
        let class_count = (instrumentation == Instrumentation::KernelTimers)
            .then_some(self.program.classes.len());
        let graph = self.program.graph;
        LoadedLibrary::open(
            path,
            &self.interface,
            graph,
            &self.inputs,
            self.thread_count,
            class_count,
        )
    }

    /// Builds the default schedules with kernel timers, and selects inputs on which they run without an error.
    fn load_baseline(&mut self, user_inputs: &BTreeMap<String, Tensor>) -> Result<LoadedLibrary> {
        let (graph, schedules) = (self.program.graph, self.program.get_default_schedules());
        let source = self.program.emit_source(&schedules, Instrumentation::KernelTimers);
        // The baseline and one candidate are loaded at the same time.
        check_available_memory(graph, 2 * source.driver.arena_size)?;
        let path = self.library_builder.build_from_kernels(&source, &self.interface)?;
        let mut first_error = None;
        for distribution in &INPUT_DISTRIBUTIONS {
            self.inputs =
                graph.bind_inputs(user_inputs, |input| Ok(distribution.generate_input(input)))?;
            let mut baseline = self.load_variant(&path, Instrumentation::KernelTimers)?;
            baseline.run();
            match baseline.check_status() {
                Ok(()) => return Ok(baseline),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let error = first_error.expect("INPUT_DISTRIBUTIONS is not empty");
        Err(error.context("use --input to give values that the graph accepts"))
    }
}

pub struct GraphBenchmark<'a> {
    variants: VariantBuilder<'a>,
    /// The default build, with kernel timers.
    baseline: LoadedLibrary,
    clock: Clock,
}

impl<'a> GraphBenchmark<'a> {
    pub fn new(
        compiler: &'a GraphCompiler,
        program: &'a KernelProgram,
        user_inputs: &BTreeMap<String, Tensor>,
        clock: Clock,
    ) -> Result<GraphBenchmark<'a>> {
        let mut variants = VariantBuilder {
            program,
            inputs: Vec::new(),
            interface: CInterface::new(program.graph, &compiler.target, Path::new("model")),
            library_builder: compiler.create_library_builder()?,
            thread_count: compiler.cores.len(),
        };
        let baseline = variants.load_baseline(user_inputs)?;
        Ok(GraphBenchmark { variants, baseline, clock })
    }

    /// The seconds that each kernel class takes in the default build: the minimum of a few runs.
    pub fn measure_class_times(&mut self) -> Vec<f64> {
        let mut min_times = vec![f64::INFINITY; self.variants.program.classes.len()];
        for _ in 0..MIN_RUN_COUNT {
            self.baseline.run();
            for (min_time, &time) in min_times.iter_mut().zip(self.baseline.kernel_times()) {
                *min_time = min_time.min(time);
            }
        }
        min_times
    }
}

impl ScheduleTimer for GraphBenchmark<'_> {
    fn measure_relative_costs(
        &mut self,
        changes: &[(usize, Schedule)],
    ) -> Result<Option<Vec<f64>>> {
        let mut schedules = self.variants.program.get_default_schedules();
        for (class_index, schedule) in changes {
            schedules[*class_index] = schedule.clone();
        }
        let path = self.variants.build_variant(&schedules, Instrumentation::KernelTimers)?;
        let mut candidate = self.variants.load_variant(&path, Instrumentation::KernelTimers)?;
        fs::remove_file(path)?;
        let budget = Budget::start(self.clock, COMPARISON_DURATION);
        let rounds = compare_libraries([&mut self.baseline, &mut candidate], budget, |library| {
            library.run();
            library.kernel_times().to_vec()
        })?;
        let compute_cost = |&(class_index, _): &(usize, Schedule)| {
            let ratios = rounds
                .0
                .iter()
                .map(|round| round[CANDIDATE][class_index] / round[BASELINE][class_index]);
            abc_measure::median(&ratios.collect::<Vec<_>>())
        };
        Ok(outputs_match(&candidate, &self.baseline)?
            .then(|| changes.iter().map(compute_cost).collect()))
    }

    fn run_validation(
        self,
        schedules: &[Schedule],
        remaining_time: Duration,
    ) -> Result<Rounds<f64>> {
        let GraphBenchmark { mut variants, baseline, clock } = self;
        // Only two libraries are known to fit in memory.
        drop(baseline);
        let default_schedules = variants.program.get_default_schedules();
        let baseline_path = variants.build_variant(&default_schedules, Instrumentation::Off)?;
        let candidate_path = variants.build_variant(schedules, Instrumentation::Off)?;
        let round_duration = COMPARISON_DURATION.min(remaining_time / (2 * VALIDATION_ROUND_COUNT));
        let run_round = |_| {
            let mut baseline = variants.load_variant(&baseline_path, Instrumentation::Off)?;
            let mut candidate = variants.load_variant(&candidate_path, Instrumentation::Off)?;
            let budget = Budget::start(clock, round_duration);
            let times =
                compare_libraries([&mut baseline, &mut candidate], budget, LoadedLibrary::run)?;
            ensure!(
                outputs_match(&candidate, &baseline)?,
                "the selected schedules together change an output by more than {OUTPUT_TOLERANCE} of its range, so no plan was written"
            );
            Ok(vec![times.compute_median(BASELINE), times.compute_median(CANDIDATE)])
        };
        (0..VALIDATION_ROUND_COUNT).map(run_round).collect::<Result<_>>().map(Rounds)
    }
}

fn outputs_match(candidate: &LoadedLibrary, baseline: &LoadedLibrary) -> Result<bool> {
    let (actual_outputs, expected_outputs) = (candidate.read_outputs()?, baseline.read_outputs()?);
    let mut pairs = actual_outputs.iter().zip(&expected_outputs);
    Ok(pairs.all(|(actual, expected)| actual.compute_relative_error(expected) <= OUTPUT_TOLERANCE))
}

/// Interleaves calls of `measure_run` on the baseline and the candidate. A warm-up run before each
/// call refills the caches and wakes the library's threads.
fn compare_libraries<T>(
    libraries: [&mut LoadedLibrary; 2],
    budget: Budget,
    measure_run: impl Fn(&mut LoadedLibrary) -> T,
) -> Result<Rounds<T>> {
    let comparison =
        PairedComparison::new(libraries.len(), MIN_RUN_COUNT).with_extra_rounds(usize::MAX, budget);
    comparison.run_sequentially(|index| {
        libraries[index].run();
        Ok(measure_run(libraries[index]))
    })
}
