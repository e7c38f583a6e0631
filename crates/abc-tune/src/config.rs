//! The settings of `abc tune`, from the command line or `abc.toml`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use abc_plan::Plan;
use abc_search::{Journal, Strategy};
use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const CONFIG_VERSION: u32 = 1;
/// A confidence interval needs two samples.
pub(crate) const MIN_ROUND_COUNT: usize = 2;

/// What the tuner minimises.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Objective {
    #[default]
    Speed,
    Size,
}

/// A part of a plan that `--without` can exclude.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlanComponent {
    Pgo,
    Lto,
    Recipes,
}

/// A shell command that runs the program, and its weight in the total cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub command: String,
    #[serde(default = "Workload::default_weight")]
    pub weight: f64,
}

impl Workload {
    pub fn default_weight() -> f64 {
        1.0
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TuneConfig {
    pub version: u32,
    /// The shell command that builds the program.
    pub build: String,
    #[serde(rename = "run")]
    pub runs: Vec<Workload>,
    /// A workload that only the final validation runs.
    pub holdout: Option<String>,
    /// The limit on the wall time of the whole command.
    #[serde(with = "humantime_serde")]
    pub budget: Duration,
    /// The search ends after this many variants, even if time remains.
    pub max_variants: Option<usize>,
    /// The maximum number of rounds in each comparison of builds.
    pub max_rounds: Option<usize>,
    /// The plan's path.
    #[serde(with = "abc_support::paths")]
    pub out: PathBuf,
    pub objective: Objective,
    pub strategy: Strategy,
    /// The components that the plan must not have.
    pub without: Vec<PlanComponent>,
    /// A shell command that reads a run's stdout, and exits with 0 if it is correct.
    pub check: Option<String>,
    /// Regular expressions for output that is excluded from the comparison.
    pub ignore: Vec<String>,
    /// Files that the workloads write, which are compared like stdout.
    pub outputs: Vec<PathBuf>,
    /// A regular expression whose first group is the number to optimise, instead of the run time.
    pub metric: Option<String>,
    /// Whether a higher `metric` is better.
    pub maximize: bool,
}

impl Default for TuneConfig {
    fn default() -> TuneConfig {
        TuneConfig {
            version: CONFIG_VERSION,
            build: String::new(),
            runs: Vec::new(),
            holdout: None,
            budget: Duration::from_secs(180),
            max_variants: None,
            max_rounds: None,
            out: "abc.plan.toml".into(),
            objective: Objective::default(),
            strategy: Strategy::default(),
            without: Vec::new(),
            check: None,
            ignore: Vec::new(),
            outputs: Vec::new(),
            metric: None,
            maximize: false,
        }
    }
}

impl TuneConfig {
    pub fn load(path: &Path) -> Result<TuneConfig> {
        files::read_toml(path, CONFIG_VERSION)
            .with_context(|| format!("cannot load the settings file {}", path.display()))
    }

    pub(crate) fn allows(&self, component: PlanComponent) -> bool {
        !self.without.contains(&component)
    }

    /// Whether `plan` has no excluded component. The model's choices count as recipes.
    pub(crate) fn allows_plan(&self, plan: &Plan) -> bool {
        let pgo_lto = plan.pgo_lto.clone().unwrap_or_default();
        let has_recipes = plan.default.as_ref().is_none_or(|recipe| !recipe.is_empty())
            || plan.entries.iter().any(|entry| !entry.recipe.is_empty());
        self.without.iter().all(|component| match component {
            PlanComponent::Pgo => pgo_lto.profile.is_none(),
            PlanComponent::Lto => !pgo_lto.lto,
            PlanComponent::Recipes => !has_recipes,
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            !self.build.trim().is_empty(),
            "no build command: pass --build COMMAND, or set `build` in abc.toml"
        );
        ensure!(
            !self.runs.is_empty(),
            "no workload: pass --run COMMAND, or add a [[run]] table to abc.toml"
        );
        for Workload { command, weight } in &self.runs {
            ensure!(
                weight.is_finite() && *weight > 0.0,
                "--weight {weight} of the workload `{command}` is invalid: use a finite number above 0"
            );
        }
        if let Some(max_rounds) = self.max_rounds {
            ensure!(
                max_rounds >= MIN_ROUND_COUNT,
                "--max-rounds {max_rounds} gives no confidence interval: use {MIN_ROUND_COUNT} or more"
            );
        }
        ensure!(
            self.metric.is_some() || !self.maximize,
            "--maximize applies only to a metric: add --metric PATTERN, or remove --maximize"
        );
        ensure!(
            self.metric.is_none() || self.objective == Objective::Speed,
            "--metric conflicts with --objective {}: remove one of them",
            self.objective
        );
        ensure!(
            [PlanComponent::Pgo, PlanComponent::Lto, PlanComponent::Recipes]
                .into_iter()
                .any(|it| self.allows(it)),
            "--without pgo,lto,recipes leaves nothing to tune: remove one of the three"
        );
        let has_side_file_extension = ["profdata", "journal", "html"]
            .iter()
            .any(|&extension| self.out.extension() == Some(extension.as_ref()));
        ensure!(
            !has_side_file_extension && !self.out.is_dir(),
            "--out {} is a directory, or has the extension of the plan's profile, journal or report: \
             use a .toml file",
            self.out.display()
        );
        self.check_outputs_are_replaceable()
    }

    /// Fails if the plan or one of its side files would overwrite a file that abc did not write.
    fn check_outputs_are_replaceable(&self) -> Result<()> {
        files::check_writable(&self.out)?;
        if !self.has_side_files() {
            return Ok(());
        }
        let profile_path = self.profile_path();
        let is_generated_profile = |bytes: &[u8]| {
            let existing_profile =
                self.load_existing_plan().and_then(|plan| plan.ok()?.pgo_lto?.profile);
            let journal = Journal::open_existing(&self.journal_path());
            existing_profile.is_some_and(|path| path == profile_path)
                || journal.and_then(|journal| journal.has_note_value(bytes)).unwrap_or(false)
        };
        files::check_replaceable_if(&self.out, |_| Plan::is_plan_file(&self.out))?;
        files::check_replaceable_if(&self.report_path(), abc_report::is_generated_page)?;
        files::check_replaceable_if(&profile_path, is_generated_profile)
    }

    /// Whether the profile, journal and report are written: not if `out` is a pipe or a device.
    pub fn has_side_files(&self) -> bool {
        !files::is_special_file(&self.out)
    }

    /// The plan at `out`, or `None` if there is none.
    pub(crate) fn load_existing_plan(&self) -> Option<Result<Plan>> {
        (self.has_side_files() && Plan::is_plan_file(&self.out)).then(|| Plan::load(&self.out))
    }

    /// If `out` is a symlink, the profile is next to its target, where builds look for it.
    pub fn profile_path(&self) -> PathBuf {
        files::resolve_path(&self.out).with_extension("profdata")
    }

    pub fn journal_path(&self) -> PathBuf {
        self.out.with_extension("journal")
    }

    pub fn report_path(&self) -> PathBuf {
        self.out.with_extension("html")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_setting_is_named_with_its_value() {
        let create_workloads = |weight| vec![Workload { command: "./prog".into(), weight }];
        let valid = TuneConfig {
            build: "make".into(),
            runs: create_workloads(1.0),
            ..TuneConfig::default()
        };
        let metric = Some("(.)".to_owned());
        for (config, expected) in [
            (TuneConfig { build: " ".into(), ..valid.clone() }, "pass --build"),
            (TuneConfig { runs: Vec::new(), ..valid.clone() }, "pass --run"),
            (TuneConfig { runs: create_workloads(-2.0), ..valid.clone() }, "--weight -2"),
            (TuneConfig { runs: create_workloads(f64::NAN), ..valid.clone() }, "--weight NaN"),
            (TuneConfig { max_rounds: Some(1), ..valid.clone() }, "--max-rounds 1"),
            (
                TuneConfig {
                    without: vec![PlanComponent::Lto, PlanComponent::Recipes, PlanComponent::Pgo],
                    ..valid.clone()
                },
                "nothing to tune",
            ),
            (TuneConfig { maximize: true, ..valid.clone() }, "add --metric"),
            (
                TuneConfig { metric, objective: Objective::Size, ..valid.clone() },
                "--objective size",
            ),
            (TuneConfig { out: "plan.html".into(), ..valid.clone() }, "--out plan.html"),
        ] {
            let message = config.validate().unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
