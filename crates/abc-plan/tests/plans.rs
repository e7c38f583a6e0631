//! The plan file, and the matching of its entries to functions.

use std::path::Path;

use abc_plan::{Action, FunctionId, Plan, PlanEntry, Recipe};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PLAN: &str = "version = 1
default = ['weights']
[base]
lto = true
files = ['trees.c', './zlib/deflate.c']
except = ['contrib/trees.c']
[[function]]
name = 'f'
file = 'zlib/deflate.c'
shape = '5d0c41e7'
recipe = ['clone']
[[function]]
name = 'inline_function'
recipe = []
";

fn load_plan(text: &str) -> anyhow::Result<Plan> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("plan.toml");
    std::fs::write(&path, text)?;
    Plan::load(&path)
}

fn create_id(name: &str, file: &str, structural_hash: Option<&str>) -> FunctionId {
    FunctionId {
        name: name.into(),
        file: file.into(),
        structural_hash: structural_hash.map(Into::into),
    }
}

fn arbitrary_recipe() -> impl Strategy<Value = Recipe> {
    prop::collection::vec(prop::sample::select(Action::all().collect::<Vec<_>>()), 0..8)
        .prop_map(Recipe::from_iter)
}

#[test]
fn a_stale_entry_selects_only_its_site_actions() {
    for (recipe, expected) in
        [("clone,width=4@0123abcd", Some("width=4@0123abcd")), ("clone", None)]
    {
        let entry = PlanEntry {
            name: "f".into(),
            file: None,
            structural_hash: Some("1".into()),
            recipe: recipe.parse().unwrap(),
        };
        let plan = Plan::new(None, vec![entry]);
        let select_recipe = |hash| {
            let selected = plan.select_recipe(&create_id("f", "/a.c", Some(hash)));
            selected.map(|recipe| recipe.to_comma_separated())
        };
        assert_eq!(select_recipe("1").as_deref(), Some(recipe));
        assert_eq!(select_recipe("2").as_deref(), expected);
    }
}

#[test]
fn a_stale_entry_defers_to_the_model_and_a_missing_one_to_the_default() {
    let plan = load_plan(PLAN).unwrap();
    let find_recipe = |name, hash| {
        plan.find_recipe(&create_id(name, "/zlib/deflate.c", Some(hash))).map(Recipe::to_string)
    };
    assert_eq!(find_recipe("f", "5d0c41e7").as_deref(), Some("clone"));
    assert_eq!(find_recipe("f", "00000000"), None);
    assert_eq!(find_recipe("g", "5d0c41e7").as_deref(), Some("weights"));
}

#[test]
fn pgo_and_lto_follow_the_longest_matching_suffix() {
    let config = load_plan(PLAN).unwrap().pgo_lto.unwrap();
    for (source, expected) in [
        ("/src/trees.c", true),
        ("/src/zlib/deflate.c", true),
        ("/src/contrib/trees.c", false),
        ("/src/subtrees.c", false),
    ] {
        assert_eq!(config.applies_to(Path::new(source)), expected, "{source}");
    }
}

#[test]
fn restricting_a_plan_drops_only_what_other_files_use() {
    let plan = load_plan(PLAN).unwrap();
    assert_eq!(plan.restrict_to_sources(&["/zlib/deflate.c".into()]), plan);
    let expected = Plan::new(plan.default.clone(), plan.entries[1..].to_vec());
    assert_eq!(plan.restrict_to_sources(&["/zlib/other.c".into()]), expected);
}

#[test]
fn invalid_plans_are_rejected_with_the_cause() {
    let duplicate = "[[function]]\nname = 'f'\nfile = './zlib/deflate.c'\nrecipe = []";
    for (text, expected) in [
        (format!("{PLAN}{duplicate}"), "`f` has two entries"),
        (PLAN.replace("lto = true", "profile = 'absent'"), "absent is missing"),
        (PLAN.replace("shape", "hash"), "unknown field `hash`"),
    ] {
        let message = format!("{:#}", load_plan(&text).unwrap_err());
        assert!(message.contains(expected), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_entry_round_trips(name in any::<String>(), file in any::<String>(), recipe in arbitrary_recipe()) {
        let entry = PlanEntry { name, file: Some(file.into()), structural_hash: None, recipe };
        let plan = Plan::new(None, vec![entry]);
        prop_assert_eq!(load_plan(&plan.to_toml().unwrap()).unwrap(), plan);
    }

    #[test]
    fn the_most_specific_entry_applies_in_any_order(order in Just(vec![0, 1, 2, 3]).prop_shuffle()) {
        let files = [None, Some("a.c"), Some("src/a.c"), Some("other/src/a.c")];
        let create_recipe = |index: usize| Recipe::from_iter(Action::all().nth(index));
        let create_entry = |&index: &usize| PlanEntry {
            name: "f".into(),
            file: files[index].map(Into::into),
            structural_hash: None,
            recipe: create_recipe(index),
        };
        let plan = Plan::new(None, order.iter().map(create_entry).collect());
        let find_recipe = |name, file| plan.find_recipe(&create_id(name, file, None)).cloned();
        prop_assert_eq!(find_recipe("f", "/project/src/a.c"), Some(create_recipe(2)));
        prop_assert_eq!(find_recipe("f", "/project/mysrc/a.c"), Some(create_recipe(1)));
        prop_assert_eq!(find_recipe("f", "/project/src/data.c"), Some(create_recipe(0)));
        prop_assert_eq!(find_recipe("g", "/project/src/a.c"), None);
    }
}
