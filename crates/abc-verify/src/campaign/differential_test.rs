//! Compares one program, built with the model and with random recipes, with its baseline build.

use std::process::Command;

use abc_measure::{RunResult, RunStatus};
use abc_plan::env_vars::STATUS_GROWTH_LIMIT;
use abc_plan::{PlanEntry, Recipe};
use anyhow::{Result, bail};

use super::case::TestCase;
use super::coverage::FunctionCoverage;
use super::diagnosis::{diagnose_baseline_miscompilation, find_undefined_behavior};
use super::random_recipes::{sample_idiom_recipe, sample_recipe, sample_rust_recipe};
use super::slowdown::detect_slowdown;
use super::state::{Finding, FindingEntry};
use super::test_program::{TestBuild, TestProgram};
use crate::build_mode::{BuildMode, create_plan_entries, create_replay_entries};
use crate::reduction::minimize_failing_entries;

pub struct DifferentialTest<'a> {
    case: &'a TestCase,
    program: &'a TestProgram<'a>,
    baseline: TestBuild,
    expected: RunResult,
    /// The recipe of each function that was executed in a run with correct output.
    pub covered_recipes: Vec<Recipe>,
    pub findings: Vec<Finding>,
}

enum TestOutcome {
    Passed { covered_recipes: Vec<Recipe> },
    Failed { symptom: String },
}

impl<'a> DifferentialTest<'a> {
    /// Builds and runs the baseline. Returns `None` if that run fails or times out, which leaves no
    /// expected output.
    pub fn start(case: &'a TestCase, program: &'a TestProgram) -> Result<Option<Self>> {
        let baseline = program.build(BuildMode::Baseline)?;
        if let Some(failure) = &baseline.failure {
            bail!("the baseline build failed: {failure}");
        }
        let expected = program.run_reference(&baseline)?;
        if expected.status != RunStatus::Exited(0) {
            tracing::info!("skipped: the baseline {}", expected.status);
            return Ok(None);
        }
        let (covered_recipes, findings) = Default::default();
        Ok(Some(DifferentialTest { case, program, baseline, expected, covered_recipes, findings }))
    }

    pub fn test_model_and_random_recipes(&mut self, variant_count: u32) -> Result<()> {
        let model_build = self.program.build(BuildMode::Default)?;
        let model_entries = create_replay_entries(&model_build.functions);
        self.check_output(&model_build, &model_entries)?;
        // Random recipes are allowed to be slow, so only the model's build is timed.
        if self.findings.is_empty() && model_build.failure.is_none() {
            self.check_speed(&model_build, &model_entries)?;
        }
        let rng = &mut self.case.create_rng();
        for _ in 0..variant_count {
            let recipes = model_build.functions.iter().map(|function| match self.case {
                TestCase::Idiom { family, .. } => {
                    (function, sample_idiom_recipe(function, family, rng))
                }
                _ if self.program.is_rust() => (function, sample_rust_recipe(rng)),
                _ => (function, sample_recipe(&function.features, rng)),
            });
            let entries = create_plan_entries(recipes);
            self.check_output(&self.build_with_entries(&entries)?, &entries)?;
        }
        Ok(())
    }

    /// Updates whether an earlier finding of this case is open, and its external cause.
    pub fn retest_finding(&mut self, finding: &mut Finding, variant_count: u32) -> Result<()> {
        let entries: Vec<_> =
            finding.failing_entries.iter().map(FindingEntry::to_plan_entry).collect();
        // A finding that was not reduced to any entries needs the whole test.
        if entries.is_empty() {
            self.test_model_and_random_recipes(variant_count)?;
        }
        let has_failed = !self.findings.is_empty()
            || match finding.is_slowdown {
                true => self.measure_slowdown(&self.program.build(BuildMode::Default)?)?.is_some(),
                false => self.fails_with(&entries)?,
            };
        if has_failed && !entries.is_empty() && !finding.is_slowdown {
            let build = self.build_with_entries(&entries)?;
            finding.external_cause =
                diagnose_baseline_miscompilation(self.program, &self.expected, &build, &entries)?;
        }
        finding.is_open = has_failed && finding.external_cause.is_none();
        Ok(())
    }

    fn build_with_entries(&self, entries: &[PlanEntry]) -> Result<TestBuild> {
        self.program.build(BuildMode::WithEntries(entries, None))
    }

    fn fails_with(&self, entries: &[PlanEntry]) -> Result<bool> {
        let outcome = self.run_and_compare(&self.build_with_entries(entries)?)?;
        Ok(matches!(outcome, TestOutcome::Failed { .. }))
    }

    fn run_and_compare(&self, build: &TestBuild) -> Result<TestOutcome> {
        match &build.failure {
            // A fallback at the limit on code growth is intended behaviour.
            Some(failure) if failure.contains(STATUS_GROWTH_LIMIT) => {
                return Ok(TestOutcome::Passed { covered_recipes: Vec::new() });
            }
            Some(failure) => return Ok(TestOutcome::Failed { symptom: failure.clone() }),
            None => {}
        }
        let coverage = FunctionCoverage::new(&build.executable_path(), &build.functions)?;
        let library = &self.program.artifacts.coverage_library;
        let attach_coverage = |workload: &mut Command| coverage.attach(workload, library);
        let mut run = self.program.run_configured(build, &attach_coverage)?;
        // One timeout can be caused by an overloaded or suspended machine.
        if run.status == RunStatus::TimedOut {
            run = self.program.run_configured(build, &attach_coverage)?;
        }
        if run.has_same_output(&self.expected) {
            return Ok(TestOutcome::Passed { covered_recipes: coverage.read_covered_recipes()? });
        }
        let symptom = match run.status {
            RunStatus::Exited(0) => "the output differs from the baseline's".to_owned(),
            status => format!("the program {status}"),
        };
        Ok(TestOutcome::Failed { symptom })
    }

    /// Records the coverage of `build`, or a finding. `entries` are the recipes that it was built with.
    fn check_output(&mut self, build: &TestBuild, entries: &[PlanEntry]) -> Result<()> {
        match self.run_and_compare(build)? {
            TestOutcome::Passed { covered_recipes } => self.covered_recipes.extend(covered_recipes),
            TestOutcome::Failed { symptom } => {
                tracing::info!("reducing a failure: {symptom}");
                let failing_entries = self.reduce_failure(entries)?;
                let external_cause = self.find_external_cause(build, entries, &failing_entries)?;
                self.findings.push(self.create_finding(symptom, &failing_entries, external_cause));
            }
        }
        Ok(())
    }

    /// Returns no entries if the failure also occurs without recipes, or does not reproduce.
    fn reduce_failure(&self, entries: &[PlanEntry]) -> Result<Vec<PlanEntry>> {
        if self.fails_with(&[])? || !self.fails_with(entries)? {
            return Ok(Vec::new());
        }
        minimize_failing_entries(entries, |entries| self.fails_with(entries))
    }

    fn find_external_cause(
        &self,
        build: &TestBuild,
        entries: &[PlanEntry],
        failing_entries: &[PlanEntry],
    ) -> Result<Option<String>> {
        match diagnose_baseline_miscompilation(self.program, &self.expected, build, entries)? {
            // A targeted program can have intentional undefined behaviour, such as misaligned data.
            None if build.failure.is_none() && !matches!(self.case, TestCase::Targeted { .. }) => {
                find_undefined_behavior(self.program, failing_entries)
            }
            external_cause => Ok(external_cause),
        }
    }

    /// Returns the ratio of the build's CPU time to the baseline's, if it is a slowdown.
    fn measure_slowdown(&self, build: &TestBuild) -> Result<Option<f64>> {
        let builds = [&self.baseline, build];
        let measure_seconds = |index: usize| Ok(self.program.run(builds[index])?.cpu_seconds);
        detect_slowdown(self.expected.cpu_seconds, measure_seconds)
    }

    fn check_speed(&mut self, build: &TestBuild, entries: &[PlanEntry]) -> Result<()> {
        let Some(ratio) = self.measure_slowdown(build)? else { return Ok(()) };
        let failing_entries = minimize_failing_entries(entries, |entries| {
            Ok(self.measure_slowdown(&self.build_with_entries(entries)?)?.is_some())
        })?;
        let symptom = format!("the program ran {ratio:.1} times as long");
        let finding = self.create_finding(symptom, &failing_entries, None);
        self.findings.push(Finding { is_slowdown: true, ..finding });
        Ok(())
    }

    fn create_finding(
        &self,
        symptom: String,
        failing_entries: &[PlanEntry],
        external_cause: Option<String>,
    ) -> Finding {
        let TestProgram { source_directory, flags, artifacts, .. } = self.program;
        let uses_march = flags.iter().any(|flag| flag.ends_with(&format!("={}", artifacts.march)));
        let convert_entry = |entry| FindingEntry::from_plan_entry(entry, source_directory);
        let path_prefix = format!("{}/", source_directory.display());
        Finding {
            case: self.case.clone(),
            flags: flags.join(" "),
            cpu: uses_march.then(|| artifacts.cpu_name.clone()),
            symptom,
            is_slowdown: false,
            failing_entries: failing_entries.iter().map(convert_entry).collect(),
            is_open: external_cause.is_none(),
            external_cause: external_cause.map(|cause| cause.replace(&path_prefix, "")),
        }
    }
}
