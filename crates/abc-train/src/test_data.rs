//! Synthetic trials with a known best policy, for unit tests.

use abc_plan::{Feature, Features};
use abc_policy::PolicyObjective;

use crate::data::to_ppm;
use crate::data::trials::{FunctionRecord, ProgramRecord, RecipeTrial, TrialDatabase};
use crate::policy_config::{PolicyConfig, Preset};

/// Reduces the time of a function with many loops by [`TRUE_EFFECT`], and increases that of any
/// other function by half as much.
pub const HELPFUL_ACTION: &str = "pass=sink";
/// Increases the time of every function by [`TRUE_EFFECT`].
pub const HARMFUL_ACTION: &str = "pass=gvn";
pub const TRUE_EFFECT: f32 = 0.2;
const PACKAGE_COUNT: usize = 6;

pub fn create_config() -> PolicyConfig {
    PolicyConfig { objective: PolicyObjective::Speed, preset: Preset::Standard }
}

/// The features of a hot function to which every action applies.
pub fn create_features(has_many_loops: bool) -> Features {
    let mut features = Features::default();
    Feature::ALL.iter().for_each(|&feature| features[feature] = 1);
    features[Feature::Hotness] = 900;
    features[Feature::LoopCount] = if has_many_loops { 500 } else { 1 };
    features
}

/// Each program has two functions with half of its time and code. The first has many loops.
pub fn create_database() -> TrialDatabase {
    let create_function = |has_many_loops| FunctionRecord {
        name: "f".into(),
        file: "f.c".into(),
        features: create_features(has_many_loops),
        code_bytes: 100,
        total_time_ppm: to_ppm(0.5).into(),
        sample_weight: 1,
        code: None,
    };
    let create_trial = |function_index, action: &str, reduction: f32| RecipeTrial {
        function_index,
        recipe: action.parse().unwrap(),
        run_count: 2,
        time_ppm: to_ppm(0.5 * f64::from(1.0 - reduction)),
        inlined_callees: Vec::new(),
        code_bytes: Some(100),
        code: None,
    };
    let create_record = |index: usize| ProgramRecord {
        program: index.to_string(),
        package: index.to_string(),
        code_bytes: 200,
        baseline_run_count: 1,
        functions: [true, false].map(create_function).into(),
        trials: vec![
            create_trial(0, HELPFUL_ACTION, TRUE_EFFECT),
            create_trial(1, HELPFUL_ACTION, -TRUE_EFFECT / 2.0),
            create_trial(0, HARMFUL_ACTION, -TRUE_EFFECT),
            create_trial(1, HARMFUL_ACTION, -TRUE_EFFECT),
        ],
        ..ProgramRecord::default()
    };
    TrialDatabase::new((0..PACKAGE_COUNT).map(create_record).collect())
}
