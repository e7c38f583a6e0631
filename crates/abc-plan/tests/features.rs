//! Feature names, their migration, and feature vectors.

use std::collections::HashSet;

use abc_plan::{CategoricalFeatures, Feature, Features, Stage, TunedProgram};
use serde_json::json;

/// In the order of that release's feature vectors.
const RELEASED_NAMES: &str = include_str!("feature_names_0.1.0.txt");

#[test]
fn released_names_load_as_the_same_features_in_the_same_order() {
    let names: Vec<_> = RELEASED_NAMES.lines().collect();
    let features: Vec<Feature> = serde_json::from_value(json!(names)).unwrap();
    assert!(features.is_sorted_by(|a, b| a < b));
    assert_eq!(features.iter().map(|feature| feature.legacy_name()).collect::<Vec<_>>(), names);
}

#[test]
fn features_are_stored_under_their_current_names() {
    assert_eq!(json!(Feature::Hotness), "hotness");
    assert_eq!(serde_json::from_value::<Vec<Feature>>(json!(Feature::ALL)).unwrap(), Feature::ALL);
    let error = serde_json::from_value::<Feature>(json!("absent")).unwrap_err();
    assert!(error.to_string().contains("unknown feature `absent`"), "{error}");
}

#[test]
fn journal_metadata_with_former_names_keeps_its_values() {
    let function =
        json!({"subject": "f", "features": [7, 900], "bytes": 1, "hash": 2, "share": 0.5});
    let columns = ["share-awkward-with-smooth-parent", "heat"];
    let note =
        json!({"processor": "znver5", "bytes": 1, "columns": columns, "functions": [function]});
    let program: TunedProgram = serde_json::from_value(note).unwrap();

    let mut expected = Features::default();
    expected[Feature::OuterVectorUnitStrideFraction] = 7;
    expected[Feature::Hotness] = 900;
    assert_eq!(program.functions[0].features.reorder(&program.feature_order), expected);
}

#[test]
fn copying_a_stage_leaves_other_stages_unchanged() {
    let (mut source, mut features) = (Features::default(), Features::default());
    Feature::ALL.iter().for_each(|&feature| source[feature] = 1);
    features.copy_stage_from(&source, Stage::Middle);
    let boundary_features = [
        Feature::EarlyLocalCallCount,
        Feature::AllowsMiddleActions,
        Feature::CallsTooCostly,
        Feature::LoopsVectorized,
    ];
    assert_eq!(boundary_features.map(|feature| features[feature]), [0, 1, 1, 0]);
}

#[test]
fn addition_saturates() {
    let mut features = Features::default();
    features.add(Feature::CallsInlined, u32::MAX - 1);
    features.add_all(&features.clone());
    assert_eq!(features[Feature::CallsInlined], u32::MAX);
}

#[test]
fn buckets_round_down_to_a_power_of_two() {
    let mut features = CategoricalFeatures::default();
    for value in [0, 1, 7, 8, u32::MAX] {
        features.add_log2_bucket("n", value);
    }
    assert_eq!(features.iter().collect::<Vec<_>>(), ["n~0", "n~1", "n~4", "n~8", "n~2147483648"]);
}

#[test]
fn manual_lists_every_feature() {
    let rows: HashSet<_> = include_str!("../../../docs/features.md").lines().collect();
    for &feature in Feature::ALL {
        let former_name = Some(feature.legacy_name()).filter(|&name| name != feature.name());
        let former_name = former_name.map(|name| format!("`{name}` ")).unwrap_or_default();
        let row = format!("| `{feature}` | {} | {former_name}|", feature.description());
        assert!(rows.contains(row.as_str()), "add this row to docs/features.md:\n{row}");
    }
}
