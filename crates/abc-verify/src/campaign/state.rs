//! The state file, `abc.campaign.toml`: what a campaign has tested and found, and where it resumes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use abc_plan::{PlanEntry, Recipe};
use abc_support::files;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::case::TestCase;

const FORMAT_VERSION: u32 = 1;

/// A *pair* is a function and its recipe, executed in a run with correct output.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CampaignState {
    version: u32,
    /// Every lower seed has been tested or skipped.
    pub(super) next_seed: u64,
    /// The same for the family of each transformation.
    #[serde(default, rename = "idioms")]
    pub(super) next_idiom_seeds: BTreeMap<String, u64>,
    /// The completed rounds of each corpus program, by its name.
    #[serde(rename = "corpus")]
    pub(super) completed_rounds: BTreeMap<String, BTreeSet<usize>>,
    /// The number of tested programs of each kind. Skipped programs are not counted.
    #[serde(rename = "programs")]
    pub program_counts: BTreeMap<String, u64>,
    #[serde(rename = "pairs")]
    pub covered_function_count: u64,
    /// For each action, the number of pairs whose recipe contains it. A transformation must
    /// also have rewritten the function.
    #[serde(rename = "runs")]
    pub pair_counts_by_action: BTreeMap<String, u64>,
    pub findings: Vec<Finding>,
}

/// One failure of one test case.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub case: TestCase,
    pub flags: String,
    /// The CPU that `flags` target, if they use the campaign's `--march`.
    pub cpu: Option<String>,
    #[serde(rename = "trouble")]
    pub symptom: String,
    /// Whether the output was correct, and the failure is that the model's build was too slow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_slowdown: bool,
    /// The minimal functions and actions that reproduce it. Empty if it could not be reduced.
    #[serde(rename = "culprits")]
    pub failing_entries: Vec<FindingEntry>,
    /// Evidence that abc is not the cause, such as a sanitizer report in a failing function.
    #[serde(rename = "undefined")]
    pub external_cause: Option<String>,
    /// Whether it has no external cause, and reproduced when it was last tested.
    pub is_open: bool,
}

/// A plan entry whose actions are strings, so that it loads after an action has been removed.
#[derive(Serialize, Deserialize)]
pub struct FindingEntry {
    pub function: String,
    pub file: PathBuf,
    pub actions: Vec<String>,
}

impl Finding {
    /// A finding would wrongly appear fixed if it were rebuilt for another CPU, or if this host
    /// cannot run its clone. `cpu_name` is `march` with `native` resolved.
    pub(super) fn is_reproducible_on(&self, march: &str, cpu_name: &str) -> bool {
        let has_same_target = match &self.cpu {
            Some(cpu) => cpu == cpu_name,
            None => !self.flags.contains("=native") || march == "native",
        };
        let is_supported = |entry: &FindingEntry| {
            entry.to_plan_entry().recipe.iter().all(|action| action.is_supported_by_host())
        };
        has_same_target && self.failing_entries.iter().all(is_supported)
    }
}

impl FindingEntry {
    pub(super) fn from_plan_entry(entry: &PlanEntry, source_directory: &Path) -> FindingEntry {
        let file = entry.file.clone().unwrap_or_default();
        FindingEntry {
            function: entry.name.clone(),
            file: file.strip_prefix(source_directory).unwrap_or(&file).to_owned(),
            actions: entry.recipe.iter().map(ToString::to_string).collect(),
        }
    }

    pub(super) fn to_plan_entry(&self) -> PlanEntry {
        PlanEntry {
            name: self.function.clone(),
            file: Some(self.file.clone()),
            structural_hash: None,
            recipe: self.actions.iter().filter_map(|name| name.parse().ok()).collect(),
        }
    }
}

impl CampaignState {
    /// Returns an empty state if `path` does not exist.
    pub fn load(path: &Path) -> Result<CampaignState> {
        let state = match path.exists() {
            true => files::read_toml(path, FORMAT_VERSION).with_context(|| {
                format!("cannot load the campaign's state file {}", path.display())
            })?,
            false => CampaignState::default(),
        };
        Ok(CampaignState { version: FORMAT_VERSION, ..state })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, toml::to_string(self)?.as_bytes())
    }

    pub fn count_generated_programs(&self) -> u64 {
        let generated =
            self.program_counts.iter().filter(|(kind, _)| *kind != TestCase::CORPUS_KIND);
        generated.map(|(_, count)| count).sum()
    }

    /// The pairs of all actions whose stem is `family`.
    pub fn count_family_pairs(&self, family: &str) -> u64 {
        let counts = self.pair_counts_by_action.iter();
        counts
            .filter(|(name, _)| name.split('=').next() == Some(family))
            .map(|(_, count)| count)
            .sum()
    }

    pub fn count_open_findings(&self) -> usize {
        self.findings.iter().filter(|finding| finding.is_open).count()
    }

    pub(super) fn record_coverage(&mut self, case: &TestCase, covered_recipes: &[Recipe]) {
        *self.program_counts.entry(case.kind_name()).or_default() += 1;
        self.covered_function_count += covered_recipes.len() as u64;
        for recipe in covered_recipes {
            for action in recipe.iter().collect::<BTreeSet<_>>() {
                *self.pair_counts_by_action.entry(action.to_string()).or_default() += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_finding(case: TestCase, flags: &str, cpu: Option<&str>) -> Finding {
        Finding {
            case,
            flags: flags.to_owned(),
            cpu: cpu.map(str::to_owned),
            symptom: String::new(),
            is_slowdown: false,
            failing_entries: Vec::new(),
            external_cause: None,
            is_open: true,
        }
    }

    #[test]
    fn every_kind_of_case_survives_a_round_trip() {
        let cases = [
            TestCase::General(7),
            TestCase::Targeted { seed: 7 },
            TestCase::Idiom { family: "scan".into(), seed: 7 },
            TestCase::Corpus("lua".into(), 1),
        ];
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.toml");
        let mut state = CampaignState::load(&path).unwrap();
        state.findings = cases.clone().map(|case| create_finding(case, "-O3", None)).into();
        state.save(&path).unwrap();
        let findings = CampaignState::load(&path).unwrap().findings;
        assert_eq!(findings.into_iter().map(|finding| finding.case).collect::<Vec<_>>(), cases);
    }

    #[test]
    fn coverage_counts_an_action_once_for_each_function() {
        let mut state = CampaignState::default();
        let recipes = ["pass=gvn,pass=sink,pass=gvn", "pass=gvn"].map(|it| it.parse().unwrap());
        state.record_coverage(&TestCase::General(0), &recipes);
        state.record_coverage(&TestCase::Corpus("lua".into(), 0), &[]);
        assert_eq!((state.count_generated_programs(), state.covered_function_count), (1, 2));
        let counts = &state.pair_counts_by_action;
        assert_eq!((counts["pass=gvn"], counts["pass=sink"]), (2, 1));
    }

    #[test]
    fn finding_for_another_cpu_is_not_retested() {
        let finding = create_finding(TestCase::General(0), "-O3 -march=native", Some("znver5"));
        assert!(finding.is_reproducible_on("native", "znver5"));
        assert!(!finding.is_reproducible_on("native", "skylake"));
    }
}
