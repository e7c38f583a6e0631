//! The plan file: a program's recipes, and its PGO and LTO settings.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use abc_support::{files, paths};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{FunctionId, Recipe};

const FORMAT_VERSION: u32 = 1;

/// The recipe of one function: a `[[function]]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanEntry {
    /// The linker symbol.
    pub name: String,
    /// A suffix of the source file's path. `None` matches any file.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "paths")]
    pub file: Option<PathBuf>,
    /// The function's hash when the recipe was tuned. `None` matches any version of the function.
    #[serde(rename = "shape", skip_serializing_if = "Option::is_none")]
    pub structural_hash: Option<String>,
    pub recipe: Recipe,
}

impl PlanEntry {
    /// The number of path components that match, or `None` if the entry is not for `function`.
    pub fn match_specificity(&self, function: &FunctionId) -> Option<usize> {
        if self.name != function.name {
            return None;
        }
        let suffix = self.path_suffix();
        function.file.ends_with(&suffix).then(|| suffix.components().count())
    }

    /// Whether `function` has been edited since the entry was written.
    pub fn is_stale_for(&self, function: &FunctionId) -> bool {
        self.structural_hash.is_some() && self.structural_hash != function.structural_hash
    }

    /// The actions that name a site. They still apply if the entry is stale, where the site exists.
    pub fn list_site_actions(&self) -> Recipe {
        self.recipe.iter().copied().filter(|action| action.site().is_some()).collect()
    }

    pub fn path_suffix(&self) -> PathBuf {
        self.file.as_deref().map(strip_relative_components).unwrap_or_default()
    }
}

fn strip_relative_components(file: &Path) -> PathBuf {
    file.components()
        .filter(|component| !matches!(component, Component::CurDir | Component::ParentDir))
        .collect()
}

/// The optimisations that apply to whole source files: the `[base]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PgoLtoConfig {
    /// The file stores it relative to the plan's directory. [`Plan::load`] makes it absolute.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "paths")]
    pub profile: Option<PathBuf>,
    /// ThinLTO for C and C++, and full LTO for Fortran.
    #[serde(default)]
    pub lto: bool,
    /// Path suffixes of the sources that get the profile and LTO.
    #[serde(with = "paths")]
    pub files: Vec<PathBuf>,
    /// Path suffixes of the sources that get neither. If both lists match, the longer suffix takes precedence.
    #[serde(rename = "except", default, skip_serializing_if = "Vec::is_empty", with = "paths")]
    pub excluded_files: Vec<PathBuf>,
}

impl PgoLtoConfig {
    /// Whether it has neither a profile nor LTO.
    pub fn is_empty(&self) -> bool {
        self.profile.is_none() && !self.lto
    }

    pub fn applies_to(&self, source: &Path) -> bool {
        let find_longest_match = |files: &[PathBuf]| {
            files
                .iter()
                .map(|file| strip_relative_components(file))
                .filter(|suffix| source.ends_with(suffix))
                .map(|suffix| suffix.components().count())
                .max()
        };
        find_longest_match(&self.files) > find_longest_match(&self.excluded_files)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    version: u32,
    /// The recipe of every function without an entry. If `None`, the model decides for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Recipe>,
    #[serde(rename = "base", skip_serializing_if = "Option::is_none")]
    pub pgo_lto: Option<PgoLtoConfig>,
    #[serde(default, rename = "function", skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<PlanEntry>,
}

impl Plan {
    pub fn new(default: Option<Recipe>, entries: Vec<PlanEntry>) -> Plan {
        Plan { version: FORMAT_VERSION, default, pgo_lto: None, entries }
    }

    pub fn with_pgo_lto(self, pgo_lto: Option<PgoLtoConfig>) -> Plan {
        Plan { pgo_lto, ..self }
    }

    pub fn load(path: &Path) -> Result<Plan> {
        files::read_toml(path, FORMAT_VERSION)
            .and_then(|plan: Plan| plan.validate(path))
            .with_context(|| format!("cannot use the plan {}", path.display()))
    }

    /// Whether `path` parses as a plan, even if [`Plan::load`] would reject it.
    pub fn is_plan_file(path: &Path) -> bool {
        files::read_toml::<Plan>(path, FORMAT_VERSION).is_ok()
    }

    /// Rejects duplicate entries, and resolves the profile's path against the plan's `path`.
    fn validate(mut self, path: &Path) -> Result<Plan> {
        let mut keys = HashSet::new();
        for entry in &self.entries {
            let is_new = keys.insert((&entry.name, entry.path_suffix()));
            ensure!(
                is_new,
                "function `{}` has two entries for the same file; remove one",
                entry.name
            );
        }
        if let Some(profile) = self.pgo_lto.as_mut().and_then(|config| config.profile.as_mut()) {
            *profile = path.canonicalize()?.with_file_name("").join(&profile);
            ensure!(
                profile.is_file(),
                "the profile {} is missing; restore it, or remove `profile` from [base]",
                profile.display()
            );
        }
        Ok(self)
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string_pretty(self)?)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, self.to_toml()?.as_bytes())
    }

    /// The part of the plan that can affect `sources`.
    pub fn restrict_to_sources(&self, sources: &[PathBuf]) -> Plan {
        let is_relevant =
            |entry: &&PlanEntry| sources.iter().any(|source| source.ends_with(entry.path_suffix()));
        let config = self
            .pgo_lto
            .clone()
            .filter(|config| sources.iter().any(|source| config.applies_to(source)));
        Plan::new(self.default.clone(), self.entries.iter().filter(is_relevant).cloned().collect())
            .with_pgo_lto(config)
    }

    /// The matching entry with the longest path suffix.
    pub fn find_entry(&self, function: &FunctionId) -> Option<&PlanEntry> {
        let matches = self
            .entries
            .iter()
            .filter_map(|entry| Some((entry.match_specificity(function)?, entry)));
        matches.max_by_key(|&(specificity, _)| specificity).map(|(_, entry)| entry)
    }

    /// Like [`Plan::find_recipe`], but a stale entry gives its site actions if it has any.
    pub fn select_recipe(&self, function: &FunctionId) -> Option<Recipe> {
        self.find_recipe(function).cloned().or_else(|| {
            Some(self.find_entry(function)?.list_site_actions()).filter(|recipe| !recipe.is_empty())
        })
    }

    /// The recipe of an up-to-date entry, or the default for a function without an entry.
    pub fn find_recipe(&self, function: &FunctionId) -> Option<&Recipe> {
        match self.find_entry(function) {
            Some(entry) => (!entry.is_stale_for(function)).then_some(&entry.recipe),
            None => self.default.as_ref(),
        }
    }
}
