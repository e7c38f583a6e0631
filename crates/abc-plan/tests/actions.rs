//! Parsing of actions and recipes, and the legality, applicability and conflict rules.

use abc_plan::{Action, ActionSet, Effect, Feature, Features, Recipe, Stage};

fn parse_action(name: &str) -> Action {
    name.parse().unwrap()
}

/// A function for which every action is legal and applicable, except `weights`.
fn create_permissive_features() -> Features {
    let mut features = Features::default();
    Feature::ALL.iter().for_each(|&feature| features[feature] = 1);
    features[Feature::SizeLevel] = 0;
    features[Feature::WideMultiplyFraction] = 0;
    features
}

#[test]
fn every_action_parses_from_its_own_name() {
    Action::all().for_each(|action| assert_eq!(parse_action(action.name()), action));
}

#[test]
fn unknown_value_error_lists_the_alternatives() {
    let error = "width=3".parse::<Action>().unwrap_err().to_string();
    assert_eq!(error, "unknown action `width=3`; choose from width=2, width=4, width=8, width=max");
}

#[test]
fn a_stem_in_a_set_means_all_of_its_values() {
    let set: ActionSet = ", cmov,weights".parse().unwrap();
    let names: Vec<_> =
        Action::all().filter(|&action| set.contains(action)).map(Action::name).collect();
    assert_eq!(names, ["weights", "cmov=keep", "cmov=branch", "cmov=more"]);
    assert!("cmov,absent".parse::<ActionSet>().is_err());
}

#[test]
fn recipes_keep_their_order_and_have_a_maximum_length() {
    let recipe: Recipe = "late=gvn, clone,pass=gvn".parse().unwrap();
    assert_eq!(recipe.to_comma_separated(), "late=gvn,clone,pass=gvn");
    assert_eq!(Recipe::from_iter(recipe.actions_at(Stage::Middle)).to_string(), "clone, pass=gvn");
    assert_eq!(Recipe::default().to_string(), "baseline");
    assert!("pass=gvn,".repeat(Recipe::MAX_LENGTH).parse::<Recipe>().is_ok());
    assert!("pass=gvn,".repeat(Recipe::MAX_LENGTH + 1).parse::<Recipe>().is_err());
}

#[test]
fn values_of_one_setting_conflict_but_passes_and_skips_compose() {
    for (first, second, expected) in [
        ("unroll=2", "unroll=4", true),
        ("pass=gvn", "pass=gvn", true),
        ("pass=gvn", "pass=sink", false),
        ("skip=slp", "skip=unroll", false),
        ("unroll=2", "width=2", false),
    ] {
        let has_conflict = parse_action(first).conflicts_with(parse_action(second));
        assert_eq!(has_conflict, expected, "{first} and {second}");
    }
}

#[test]
fn each_legality_feature_disables_only_its_actions() {
    for (feature, value, illegal_name, legal_name) in [
        (Feature::AllowsEarlyActions, 0, "first=gvn", "pass=gvn"),
        (Feature::AllowsMiddleActions, 0, "width=4", "cmov=keep"),
        (Feature::AllowsIrRewrite, 0, "late=gvn", "width=4"),
        (Feature::AllowsClone, 0, "clone", "inline=500"),
        (Feature::AllowsCpuTuning, 0, "tune=skylake", "clone"),
        (Feature::SizeLevel, 1, "inline=500", "pass=gvn"),
    ] {
        let mut features = create_permissive_features();
        assert!(parse_action(illegal_name).is_legal_for(&features), "{illegal_name}");
        features[feature] = value;
        assert!(!parse_action(illegal_name).is_legal_for(&features), "{illegal_name}");
        assert!(parse_action(legal_name).is_legal_for(&features), "{legal_name}");
    }
}

#[test]
fn a_guarded_site_leaves_only_transformations_and_nest_actions() {
    let mut features = Features::default();
    features[Feature::AllowsSiteRewrite] = 1;
    for action in Action::all().filter(|action| action.stage() == Stage::Middle) {
        let is_local = matches!(action.effect(), Effect::Transform(..) | Effect::RunPolly(_));
        assert_eq!(action.is_legal_for(&features), is_local, "{action}");
    }
}

#[test]
fn aliases_regressions_and_actions_without_effect_are_legal_but_not_applicable() {
    let recipe: Recipe = "clone,clone=avx512,unroll=2,pass=gvn".parse().unwrap();
    let mut features = create_permissive_features();
    assert_eq!(recipe.filter_applicable(&features).to_string(), "clone, unroll=2, pass=gvn");
    features[Feature::LoopCount] = 0;
    features[Feature::WideMultiplyFraction] = 1;
    assert!(recipe.iter().all(|action| action.is_legal_for(&features)));
    assert_eq!(recipe.filter_applicable(&features).to_string(), "pass=gvn");
    assert_eq!(parse_action("clone=avx512").resolve_alias(), parse_action("clone"));
}
