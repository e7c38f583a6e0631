//! The plugin's report on one module, which `abc explain`, the tuner and the trainer read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Action, CategoricalFeatures, Features, FunctionId, Recipe, SiteId, SiteReport};

/// What chose a function's recipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecipeOrigin {
    Plan,
    Model,
    /// No plan applies, and there is no model.
    #[serde(rename = "stock")]
    Baseline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionReport {
    pub id: FunctionId,
    /// The symbol in the object. It differs from `id.name` if LTO or specialisation renamed the function.
    pub symbol: String,
    /// LLVM's name for the CPU that the user's flags tune for.
    pub cpu_name: String,
    pub features: Features,
    pub origin: RecipeOrigin,
    /// The actions that were applied.
    pub recipe: Recipe,
    /// The requested actions that a legality check or the user's options ruled out, or that are not
    /// supported for Rust.
    pub rejected: Recipe,
    /// The symbols of the callees that a recipe could inline.
    pub inlinable_callees: Vec<String>,
    /// Every loop, and each call that an action matches or nearly matches.
    #[serde(default)]
    pub sites: Vec<SiteReport>,
    /// Each transformation that changed the function, once for each site that it rewrote.
    #[serde(default)]
    pub rewrites: Vec<Action>,
}

impl FunctionReport {
    /// `site` is `None` for a site that an earlier action created.
    pub fn record_rewrite(&mut self, action: Action, site: Option<SiteId>) {
        let action = action.with_site(None);
        self.rewrites.push(action);
        if let Some(report) = self.sites.iter_mut().find(|report| Some(report.id) == site)
            && !report.rewrites.contains(&action)
        {
            report.rewrites.push(action);
        }
    }
}

/// A function with execution counters: one for its executed instructions, then two for each branch
/// (not taken, and taken).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstrumentedFunction {
    pub features: CategoricalFeatures,
    pub instruction_count: u32,
    pub branches: Vec<InstrumentedBranch>,
}

impl InstrumentedFunction {
    pub fn counter_count(&self) -> usize {
        1 + 2 * self.branches.len()
    }
}

/// The trainer stores these in `counts.json.gz`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstrumentedBranch {
    #[serde(rename = "cues")]
    pub features: CategoricalFeatures,
    /// The probability that the branch is taken, by LLVM's static heuristics.
    #[serde(rename = "stock_odds")]
    pub baseline_taken_percent: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModuleReport {
    #[serde(with = "abc_support::paths")]
    pub file: PathBuf,
    /// The actions that `ABC_DISABLE` or the compile's flags disable.
    pub disabled: Vec<Action>,
    /// Empty for the pre-link compile of LTO.
    pub functions: Vec<FunctionReport>,
    /// The functions that had early actions, and were then inlined into all callers and deleted.
    pub fully_inlined: Vec<FunctionReport>,
    /// In counter order. Empty unless `ABC_FIRST_COUNTER` is set.
    pub instrumented: Vec<InstrumentedFunction>,
    /// The path of the module's bitcode, if the replay mode writes a snapshot.
    #[serde(default, with = "abc_support::paths")]
    pub snapshot: Option<PathBuf>,
    /// Whether constant-folding some floating-point operation could change its result.
    pub has_foldable_floats: bool,
    /// Set only if `has_foldable_floats`: a hash of the instructions and constants after the last IR pass.
    pub fingerprint: Option<u32>,
    /// A plan's PGO or LTO could change a floating-point result, even with `ABC_PIN_FLOATS` set.
    pub rejects_pgo_lto: bool,
    /// LTO would reorder the module's constructors or named sections, or duplicate its assembly.
    pub rejects_lto: bool,
}

impl ModuleReport {
    /// Writes the report under a unique name, since parallel compiles share `directory`.
    pub fn write_into(&self, directory: &Path) -> Result<()> {
        let (mut file, _) =
            tempfile::Builder::new().suffix(".json").tempfile_in(directory)?.keep()?;
        Ok(file.write_all(&serde_json::to_vec(self)?)?)
    }

    /// Every report in `directory`, sorted by source file.
    pub fn read_all(directory: &Path) -> Result<Vec<ModuleReport>> {
        let mut reports: Vec<ModuleReport> = Vec::new();
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let report = serde_json::from_slice(&fs::read(&path)?);
                reports.push(
                    report.with_context(|| format!("cannot read the report {}", path.display()))?,
                );
            }
        }
        reports.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(reports)
    }

    /// The only report in `directory`, and the path of its snapshot.
    pub fn read_with_snapshot(directory: &Path) -> Result<(ModuleReport, PathBuf)> {
        let report = ModuleReport::read_all(directory)?.pop();
        let report =
            report.with_context(|| format!("{} has no module report", directory.display()))?;
        // The directory may have been renamed since the report was written.
        let name = report.snapshot.as_deref().and_then(Path::file_name);
        let name =
            name.with_context(|| format!("{} has no module snapshot", directory.display()))?;
        let path = directory.join(name);
        Ok((report, path))
    }

    /// Every function of the reports in `directory`, by source file and then in definition order.
    pub fn read_all_functions(directory: &Path) -> Result<Vec<FunctionReport>> {
        Ok(ModuleReport::read_all(directory)?
            .into_iter()
            .flat_map(|report| report.functions)
            .collect())
    }
}
