//! The builds that a new plan must beat: the baseline, plain `abc cc`, and any existing plan.

use abc_plan::{PgoLtoConfig, Plan};
use abc_support::find_cancelled;
use anyhow::Result;
use tracing::info_span;

use super::decision::Candidate;
use crate::config::{PlanComponent, TuneConfig};
use crate::record::recorded_build::UnitId;
use crate::replay::full_build::{BaselineBuild, build_with_plan};
use crate::replay::objects::ObjectOverrides;
use crate::replay::replayer::BuildReplayer;

/// Returns the plan that is equivalent to plain `abc cc`: the model decides for every function.
pub fn create_model_plan() -> Plan {
    Plan::new(None, Vec::new())
}

/// Returns the baseline first. `warn` receives the reason for each plan that cannot be built.
pub fn build_references(
    config: &TuneConfig,
    replayer: &BuildReplayer,
    baseline: &BaselineBuild,
    sampled_units: &[UnitId],
    warn: &dyn Fn(&str),
) -> Result<Vec<(Candidate, ObjectOverrides)>> {
    let _span = info_span!("build_references").entered();
    // The holdout is not profiled, so it may run any unit.
    let executed_units =
        if config.holdout.is_some() { &replayer.recorded.units } else { sampled_units };
    let build_or_fall_back = |plan: Plan, description: &str| {
        match build_with_model(replayer, baseline, executed_units, plan) {
            // If the plugin fails, `abc cc` also falls back to the baseline's code.
            Err(error) if find_cancelled(&error).is_none() => {
                warn(&format!(
                    "cannot build {description}, so the baseline replaces it: {error:#}"
                ));
                Ok(baseline.build.objects.clone())
            }
            result => result,
        }
    };
    let mut builds = vec![(Candidate::Baseline, baseline.build.objects.clone())];
    if config.allows(PlanComponent::Recipes) {
        builds.push((Candidate::Model, build_or_fall_back(create_model_plan(), "with the model")?));
    }
    match config.load_existing_plan() {
        Some(Ok(plan)) if !config.allows_plan(&plan) => {
            warn("replacing the existing plan, which has a component that --without excludes");
        }
        Some(Ok(plan)) if plan != create_model_plan() => {
            builds.push((Candidate::Existing, build_or_fall_back(plan, "the existing plan")?));
        }
        Some(Err(error)) => warn(&format!("replacing the existing plan: {error:#}")),
        _ => {}
    }
    Ok(builds)
}

/// Recompiles `executed_units`, and the units that the PGO and LTO of `plan` apply to.
fn build_with_model(
    replayer: &BuildReplayer,
    baseline: &BaselineBuild,
    executed_units: &[UnitId],
    plan: Plan,
) -> Result<ObjectOverrides> {
    let (recorded, pgo_lto) = (replayer.recorded, plan.pgo_lto.clone().unwrap_or_default());
    let mut units = recorded.units.clone();
    units.retain(|&unit| {
        executed_units.contains(&unit) || pgo_lto.applies_to(&recorded.unit(unit).report.file)
    });
    // The replay passes the PGO and LTO flags itself, so the plan only tells the link to expect LTO.
    let plan =
        plan.with_pgo_lto(Some(PgoLtoConfig { lto: pgo_lto.lto, ..PgoLtoConfig::default() }));
    Ok(build_with_plan(&replayer.with_model()?, baseline, &units, &plan, &pgo_lto)?.objects)
}
