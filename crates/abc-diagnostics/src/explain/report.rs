//! The data of `abc explain`. The serialised names are the keys of its `--json` output.

use std::path::PathBuf;

use abc_plan::{
    Action, ActionSet, FunctionId, FunctionReport, ModuleReport, PlanEntry, Recipe, RecipeOrigin,
    SiteReport,
};
use abc_policy::{
    CompileSettings, Episode, FeatureAttribution, GateDecision, PolicyAction, StepExplanation,
};
use abc_support::paths;
use serde::Serialize;

#[derive(Serialize)]
pub struct ExplainReport {
    /// Sorted by file.
    pub functions: Vec<FunctionExplanation>,
    #[serde(rename = "misfits")]
    pub stale_entries: Vec<StalePlanEntry>,
}

#[derive(Serialize)]
pub struct FunctionExplanation {
    pub name: String,
    #[serde(with = "paths")]
    pub file: PathBuf,
    pub origin: RecipeOrigin,
    pub recipe: Recipe,
    /// The requested actions that a legality check or the user's options ruled out, or that are not
    /// supported for Rust.
    #[serde(rename = "refused")]
    pub rejected: Recipe,
    /// The policy that decided: `generic`, `size` or a CPU name.
    pub policy: Option<String>,
    #[serde(flatten)]
    pub gate_decision: Option<GateDecision>,
    /// The policy's steps, in order. Empty unless a model decided.
    #[serde(rename = "choices")]
    pub steps: Vec<ActionExplanation>,
    /// `None` without `--sites`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sites: Option<Vec<SiteReport>>,
}

#[derive(Serialize)]
pub struct ActionExplanation {
    /// `None` for the step that ends a stage.
    pub action: Option<Action>,
    #[serde(rename = "confidence")]
    pub probability: f32,
    #[serde(rename = "drivers")]
    pub attributions: Vec<FeatureAttribution>,
}

/// A plan entry that no longer applies.
#[derive(Serialize)]
pub struct StalePlanEntry {
    pub name: String,
    #[serde(with = "paths")]
    pub file: Option<PathBuf>,
    /// True if the function was edited, and false if it was removed.
    pub is_edited: bool,
    /// The entry's actions that name a site. They still apply to an edited function.
    pub site_actions: Recipe,
}

impl ExplainReport {
    /// `settings` must be those with which `modules` were compiled.
    pub fn new(
        modules: &[ModuleReport],
        settings: &CompileSettings,
        lists_sites: bool,
    ) -> ExplainReport {
        let (mut functions, mut ids) = (Vec::new(), Vec::new());
        for module in modules {
            let disabled: ActionSet = module.disabled.iter().copied().collect();
            for function in &module.functions {
                functions.push(FunctionExplanation {
                    sites: lists_sites.then(|| function.sites.clone()),
                    ..FunctionExplanation::new(function, disabled, settings)
                });
                ids.push(&function.id);
            }
        }
        functions.sort_by(|a, b| a.file.cmp(&b.file));
        let entries = settings.plan.iter().flat_map(|plan| &plan.entries);
        let stale_entries = entries.filter_map(|entry| detect_stale_entry(entry, &ids)).collect();
        ExplainReport { functions, stale_entries }
    }
}

impl FunctionExplanation {
    fn new(report: &FunctionReport, disabled: ActionSet, settings: &CompileSettings) -> Self {
        let model = settings.model.as_ref().filter(|_| report.origin == RecipeOrigin::Model);
        let policy = model.and_then(|model| model.select_policy(report));
        let FunctionReport { id, features, origin, recipe, rejected, .. } = report.clone();
        let (steps, gate_decision) = policy
            .map(|(_, policy)| policy.explain(Episode::new(&features, disabled), &rejected))
            .unwrap_or_default();
        FunctionExplanation {
            name: id.name,
            file: id.file,
            origin,
            recipe,
            rejected,
            policy: policy.map(|(objective, _)| objective.to_string()),
            gate_decision,
            steps: steps.into_iter().map(ActionExplanation::from).collect(),
            sites: None,
        }
    }
}

impl From<StepExplanation> for ActionExplanation {
    fn from(StepExplanation { step, attributions }: StepExplanation) -> Self {
        let action = match step.action {
            PolicyAction::Apply(action) => Some(action),
            PolicyAction::Stop => None,
        };
        ActionExplanation { action, probability: step.probability, attributions }
    }
}

/// Returns `None` if `entry` is valid for the compiled functions `ids`, or if its file was not compiled.
fn detect_stale_entry(entry: &PlanEntry, ids: &[&FunctionId]) -> Option<StalePlanEntry> {
    let matches: Vec<_> = ids.iter().filter(|id| entry.match_specificity(id).is_some()).collect();
    let is_edited = matches.iter().any(|id| entry.is_stale_for(id));
    let is_removed = matches.is_empty()
        && entry.file.is_some()
        && ids.iter().any(|id| id.file.ends_with(entry.path_suffix()));
    (is_edited || is_removed).then(|| StalePlanEntry {
        name: entry.name.clone(),
        file: entry.file.clone(),
        is_edited,
        site_actions: entry.list_site_actions(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_stale_only_if_its_file_was_compiled() {
        let id = FunctionId {
            name: "f".into(),
            file: "/src/a.c".into(),
            structural_hash: Some("1".into()),
        };
        for (name, file, hash, expected_is_edited) in [
            ("f", Some("a.c"), "1", None),
            ("f", Some("a.c"), "2", Some(true)),
            ("g", Some("a.c"), "1", Some(false)),
            ("g", Some("b.c"), "1", None),
            ("g", None, "1", None),
        ] {
            let entry = PlanEntry {
                name: name.into(),
                file: file.map(Into::into),
                structural_hash: Some(hash.into()),
                recipe: Recipe::default(),
            };
            let is_edited =
                detect_stale_entry(&entry, &[&id]).map(|stale_entry| stale_entry.is_edited);
            assert_eq!(is_edited, expected_is_edited, "{entry:?}");
        }
    }
}
