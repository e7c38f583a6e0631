//! Runs test cases in parallel batches, and saves the state after each batch.

use std::path::PathBuf;

use abc_corpus::Program;
use abc_measure::{Core, ExecutionContext, map_on_cores};
use abc_plan::Action;
use abc_report::Progress;
use abc_support::files;
use anyhow::{Context, Result};

use super::artifacts::SharedArtifacts;
use super::case::TestCase;
use super::differential_test::DifferentialTest;
use super::program_factory::create_test_program;
use super::state::{CampaignState, Finding};
use crate::generators::idioms;

/// The number of programs in a batch, for each core.
const GENERATED_BATCH_SIZE: u64 = 32;
const CORPUS_BATCH_SIZE: usize = 4;
/// This ends the campaign if a transformation matches nothing.
const MAX_PROGRAMS_PER_PAIR: u64 = 4;
/// An estimate for sizing batches, and for the family that tests no particular action.
const TYPICAL_PAIRS_PER_IDIOM_PROGRAM: u64 = 60;
const IDIOM_BATCH_SIZE: u64 = 16;

pub struct CampaignConfig {
    pub state_path: PathBuf,
    /// The total number of generated programs to reach, including those already in the state file.
    pub program_count: u64,
    /// The number of pairs to reach for each of abc's own transformations, with its family.
    pub idiom_pair_count: u64,
    /// The number of builds with random recipes, for each program.
    pub variant_count: u32,
    pub corpus: Vec<Program>,
    /// The number of times that each corpus program is tested, each time with other flags.
    pub round_count: usize,
    /// The CPU for the programs whose flags include `-march`.
    pub march: String,
    pub cache_directory: PathBuf,
    pub cores: Vec<Core>,
    pub context: ExecutionContext,
}

struct Campaign<'a> {
    config: &'a CampaignConfig,
    artifacts: SharedArtifacts,
    progress: Progress,
}

/// If the campaign is cancelled, this returns the state after the last complete batch.
pub fn run_campaign(config: &CampaignConfig) -> Result<CampaignState> {
    let _lock = files::lock_for_update(&config.state_path)?;
    let mut state = CampaignState::load(&config.state_path)?;
    match run_remaining_cases(config, &mut state) {
        _ if config.context.cancellation.is_cancelled() => CampaignState::load(&config.state_path),
        result => result.map(|()| state),
    }
}

fn run_remaining_cases(config: &CampaignConfig, state: &mut CampaignState) -> Result<()> {
    let count_remaining_programs = |state: &CampaignState| {
        config.program_count.saturating_sub(state.count_generated_programs())
    };
    let corpus_cases = list_remaining_corpus_cases(config, state);
    let case_count = count_remaining_programs(state) as usize + corpus_cases.len();
    let campaign = Campaign {
        config,
        artifacts: SharedArtifacts::new(&config.cache_directory, &config.march, &config.context)?,
        progress: Progress::new("comparing", case_count),
    };
    campaign.retest_findings(&mut state.findings)?;
    campaign.save_state(state)?;
    // A skipped program is not counted, so the number of seeds is not known in advance.
    while let remaining_count @ 1.. = count_remaining_programs(state) {
        let first_seed = state.next_seed;
        state.next_seed += remaining_count.min(GENERATED_BATCH_SIZE * config.cores.len() as u64);
        let cases: Vec<_> = (first_seed..state.next_seed).map(TestCase::from_seed).collect();
        campaign.run_batch(&cases, state)?;
    }
    while let cases @ [_, ..] = &take_idiom_cases(config, state)[..] {
        campaign.run_batch(cases, state)?;
    }
    let mut batches = corpus_cases.chunks(CORPUS_BATCH_SIZE * config.cores.len());
    batches.try_for_each(|cases| campaign.run_batch(cases, state))
}

/// Returns the next cases of the first family that has too few pairs, and advances its seed.
fn take_idiom_cases(config: &CampaignConfig, state: &mut CampaignState) -> Vec<TestCase> {
    for family in idioms::list_families() {
        let seed = state.next_idiom_seeds.get(family).copied().unwrap_or_default();
        let (pair_count, seed_limit) = match Action::all().any(|action| action.stem() == family) {
            true => {
                (state.count_family_pairs(family), config.idiom_pair_count * MAX_PROGRAMS_PER_PAIR)
            }
            false => (seed * TYPICAL_PAIRS_PER_IDIOM_PROGRAM, u64::MAX),
        };
        let missing_count = config.idiom_pair_count.saturating_sub(pair_count);
        let case_count =
            missing_count.div_ceil(TYPICAL_PAIRS_PER_IDIOM_PROGRAM).min(IDIOM_BATCH_SIZE);
        let seeds = seed..seed_limit.min(seed + case_count);
        if !seeds.is_empty() {
            state.next_idiom_seeds.insert(family.to_owned(), seeds.end);
            return seeds.map(|seed| TestCase::Idiom { family: family.to_owned(), seed }).collect();
        }
    }
    Vec::new()
}

fn list_remaining_corpus_cases(config: &CampaignConfig, state: &CampaignState) -> Vec<TestCase> {
    let mut cases = Vec::new();
    for round in 0..config.round_count {
        for Program { name, .. } in &config.corpus {
            if !state.completed_rounds.get(name).is_some_and(|rounds| rounds.contains(&round)) {
                cases.push(TestCase::Corpus(name.clone(), round));
            }
        }
    }
    cases
}

impl Campaign<'_> {
    /// Results are not saved after cancellation, because a killed process looks like a failure.
    fn save_state(&self, state: &CampaignState) -> Result<()> {
        self.config.context.cancellation.check()?;
        state.save(&self.config.state_path)
    }

    /// Retests the open and the fixed findings, which makes them a regression suite.
    fn retest_findings(&self, findings: &mut [Finding]) -> Result<()> {
        let CampaignConfig { corpus, cores, march, variant_count, .. } = self.config;
        let is_available = |case: &TestCase| match case {
            TestCase::Corpus(name, _) => corpus.iter().any(|program| program.name == *name),
            TestCase::General(_) | TestCase::Idiom { .. } | TestCase::Targeted { .. } => true,
        };
        let findings = findings
            .iter_mut()
            .filter(|finding| finding.external_cause.is_none() && is_available(&finding.case))
            .filter(|finding| finding.is_reproducible_on(march, &self.artifacts.cpu_name));
        map_on_cores(cores, findings, |finding, _| {
            self.with_differential_test(&finding.case.clone(), |mut test| {
                test.retest_finding(finding, *variant_count)?;
                Ok(finding.is_open)
            })
        })?;
        Ok(())
    }

    fn run_batch(&self, cases: &[TestCase], state: &mut CampaignState) -> Result<()> {
        let results = map_on_cores(&self.config.cores, cases, |case, _| {
            let mut result = None;
            self.with_differential_test(case, |mut test| {
                test.test_model_and_random_recipes(self.config.variant_count)?;
                self.progress.advance();
                let has_failed = test.findings.iter().any(|finding| finding.is_open);
                result = Some((test.covered_recipes, test.findings));
                Ok(has_failed)
            })?;
            Ok(result)
        })?;
        for (case, result) in cases.iter().zip(results) {
            if let TestCase::Corpus(name, round) = case {
                state.completed_rounds.entry(name.clone()).or_default().insert(*round);
            }
            if let Some((covered_recipes, findings)) = result {
                state.record_coverage(case, &covered_recipes);
                state.findings.extend(findings);
            }
        }
        self.save_state(state)
    }

    /// Calls `run_test`, unless the case is skipped for lack of a baseline result. `run_test` returns
    /// whether the case failed, in which case the program's directory is kept.
    fn with_differential_test(
        &self,
        case: &TestCase,
        run_test: impl FnOnce(DifferentialTest) -> Result<bool>,
    ) -> Result<()> {
        let _span = tracing::info_span!("test", %case).entered();
        let directory = self.artifacts.create_case_directory(case)?;
        let CampaignConfig { corpus, context, .. } = self.config;
        let has_failed =
            create_test_program(case, corpus, &self.artifacts, context, directory.path())
                .and_then(|program| match program {
                    Some(program) => {
                        DifferentialTest::start(case, &program)?.map_or(Ok(false), run_test)
                    }
                    None => Ok(false),
                })
                .with_context(|| format!("cannot test {case}"))?;
        if has_failed {
            let path = directory.keep();
            self.progress
                .log_message(&format!("{case} fails; its files are in {}", path.display()));
        }
        Ok(())
    }
}
