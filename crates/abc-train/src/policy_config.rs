//! The definition of one policy: its objective, its actions, its input features, and the weight of
//! each record in its training data.

use abc_plan::{Action, ActionFamily, ActionSet, Effect, Feature, Stage};
use abc_policy::{FeatureScaler, Policy, PolicyObjective};

use crate::data::trials::{ProgramRecord, TrialDatabase};

const POLICY_HIDDEN_SIZE: usize = 64;
/// Added to each feature's standard deviation, so that a nearly constant feature is not amplified.
const STD_DEV_OFFSET: f32 = 0.25;
/// A function is cold if its predicted probability of being hot is below this, in thousandths.
pub const MIN_HOTNESS: u32 = 30;
/// The speed actions that can also make a function smaller, and that the size policy may use.
const SIZE_REDUCING_ACTIONS: &str = "skip,late,lsr,cmov,conditions,sched,slp=wary,pass=simplify,\
    pass=gvn,pass=sink,pass=if-convert,pass=split-offsets";

/// The standard training set-up, or an ablation of it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Preset {
    #[default]
    Standard,
    /// Omits the features that record what LLVM's passes did.
    Static,
    /// Stops after the warm-up phase of PPO.
    WarmStart,
    /// The set-up of abc's 2018 predecessor: up to nine scalar passes before the standard pipeline,
    /// and no other action.
    #[strum(serialize = "2018")]
    Legacy2018,
}

#[derive(Clone, PartialEq, Eq)]
pub struct PolicyConfig {
    pub objective: PolicyObjective,
    pub preset: Preset,
}

impl PolicyConfig {
    pub fn is_for_size(&self) -> bool {
        self.objective == PolicyObjective::Size
    }

    /// Whether the policy skips cold functions and has a confidence gate.
    pub fn has_confidence_gate(&self) -> bool {
        !self.is_for_size() && self.preset != Preset::Legacy2018
    }

    /// The weight of the record's trials, where 0 excludes them. A CPU's policy is used only with
    /// `-march` or `-mtune`, so it weights trials on that CPU highest if they had extra flags.
    pub fn record_weight(&self, record: &ProgramRecord) -> f32 {
        match &self.objective {
            _ if record.is_for_size != self.is_for_size() => 0.0,
            PolicyObjective::SpeedOnCpu(cpu_name) if *cpu_name != record.cpu_name => 0.15,
            PolicyObjective::SpeedOnCpu(_) if record.flags.is_empty() => 0.5,
            _ => 1.0,
        }
    }

    /// The records with a positive weight.
    pub fn select_records<'a>(
        &self,
        database: &'a TrialDatabase,
    ) -> impl Iterator<Item = &'a ProgramRecord> {
        database.records.iter().filter(|record| self.record_weight(record) > 0.0)
    }

    /// Like [`Self::select_records`], but without generated programs if there are real ones. Every
    /// generated function is a hot loop nest, so their time distribution is not representative.
    pub fn select_representative_records<'a>(
        &self,
        database: &'a TrialDatabase,
    ) -> Vec<&'a ProgramRecord> {
        let has_real_programs = self.select_records(database).any(|record| !record.is_generated);
        let records = self.select_records(database);
        records.filter(|record| !(has_real_programs && record.is_generated)).collect()
    }

    /// The policy's action space.
    pub fn list_actions(&self) -> Vec<Action> {
        let size_reducing: ActionSet =
            SIZE_REDUCING_ACTIONS.parse().expect("these actions are in the catalogue");
        let is_included = |action: &Action| match action.family() {
            family if self.preset == Preset::Legacy2018 => family == ActionFamily::First,
            family if self.is_for_size() => {
                family == ActionFamily::Size || size_reducing.contains(*action)
            }
            // No recorded trial has a transformation.
            ActionFamily::First | ActionFamily::Size | ActionFamily::Transform => false,
            _ => !matches!(action.effect(), Effect::DropProfile | Effect::AlignFunction(1..)),
        };
        Action::all().filter(is_included).collect()
    }

    /// A policy with zero weights, and with feature scalers fitted to `database`.
    pub fn create_untrained_policy(&self, database: &TrialDatabase) -> Policy {
        let max_actions_per_stage = if self.has_confidence_gate() { 5 } else { 9 };
        let scalers = self.fit_scalers(database);
        Policy::zeroed(scalers, self.list_actions(), max_actions_per_stage, POLICY_HIDDEN_SIZE)
    }

    /// The hotness below which the policy gives a function no recipe.
    pub fn min_hotness(&self) -> u32 {
        if self.has_confidence_gate() { MIN_HOTNESS } else { 0 }
    }

    /// The logits of the exploration prior: first for stopping, then for each of `actions`.
    pub fn prior_logits(&self, actions: &[Action]) -> Vec<f32> {
        let stop_weight = if self.has_confidence_gate() { 15.0 } else { 4.0 };
        let action_weights = actions.iter().map(|action| match action.effect() {
            Effect::Clone | Effect::SetBranchWeights => 14.0,
            Effect::RunPolly(_)
            | Effect::AddAttribute("prefer-vector-width", _)
            | Effect::TuneCpu("generic") => 8.0,
            Effect::Inline { .. } => 3.0,
            _ => 1.0,
        });
        [stop_weight].into_iter().chain(action_weights).map(libm::logf).collect()
    }

    /// Standardises each input feature by its mean and standard deviation over the functions that
    /// ran.
    fn fit_scalers(&self, database: &TrialDatabase) -> Vec<FeatureScaler> {
        let functions = self.select_records(database).flat_map(|record| &record.functions);
        let functions: Vec<_> = functions.filter(|function| function.total_time_ppm > 0).collect();
        let count = functions.len().max(1) as f32;
        let fit_scaler = |feature: Feature| {
            let values = functions
                .iter()
                .map(|function| FeatureScaler::log_transform(function.features[feature]));
            let mean = values.clone().sum::<f32>() / count;
            let variance = values.map(|value| (value - mean) * (value - mean)).sum::<f32>() / count;
            FeatureScaler { feature, mean, std_dev: variance.sqrt() + STD_DEV_OFFSET }
        };
        let inputs = Feature::list_learned().filter(|&feature| self.is_input(feature));
        inputs.map(fit_scaler).collect()
    }

    fn is_input(&self, feature: Feature) -> bool {
        match (feature, feature.stage()) {
            _ if self.preset == Preset::Static && feature.is_pass_decision() => false,
            // This feature reflects the user's flags, and only masks actions.
            (Feature::AllowsCpuTuning, _) => false,
            (Feature::Hotness, _) => self.has_confidence_gate(),
            (_, Stage::Early) => !self.has_confidence_gate(),
            _ => self.preset != Preset::Legacy2018,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_config(objective: PolicyObjective, preset: Preset) -> PolicyConfig {
        PolicyConfig { objective, preset }
    }

    #[test]
    fn cpu_policy_weights_its_own_cpu_highest_and_excludes_size_records() {
        let config = create_config(PolicyObjective::SpeedOnCpu("znver5".into()), Preset::Standard);
        let weigh = |cpu_name: &str, flags: &[&str], is_for_size| {
            config.record_weight(&ProgramRecord {
                cpu_name: cpu_name.into(),
                flags: flags.iter().map(ToString::to_string).collect(),
                is_for_size,
                ..ProgramRecord::default()
            })
        };
        let weights = [
            weigh("znver5", &["-march=native"], false),
            weigh("znver5", &[], false),
            weigh("skylake", &["-march=native"], false),
            weigh("znver5", &["-Oz"], true),
        ];
        assert_eq!(weights, [1.0, 0.5, 0.15, 0.0]);
    }

    #[test]
    fn static_preset_omits_exactly_the_pass_decision_features() {
        let list_inputs = |preset| -> Vec<Feature> {
            let config = create_config(PolicyObjective::Speed, preset);
            Feature::list_learned().filter(|&feature| config.is_input(feature)).collect()
        };
        let (omitted, expected): (Vec<_>, Vec<_>) =
            list_inputs(Preset::Standard).into_iter().partition(|it| it.is_pass_decision());
        assert!(!omitted.is_empty());
        assert_eq!(list_inputs(Preset::Static), expected);
    }
}
