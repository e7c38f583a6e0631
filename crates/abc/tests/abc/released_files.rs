//! Every file format that a release has written still opens, with nothing lost.
//!
//! `inputs/released/generate.sh` produced the fixtures with abc 0.1.0 (commit 1b7f769). Never
//! regenerate them with a later version: add an archive for a new release instead.

use abc_plan::{Feature, Features};
use serde_json::Value;

use crate::support::*;

fn unpack_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    run_successfully(
        sandbox.command("tar").arg("-xf").arg(get_input_path("released/version-1.tar.xz")),
    );
    sandbox
}

fn parse_json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&sandbox.read(name)).unwrap()
}

fn parse_toml(sandbox: &Sandbox, name: &str) -> Value {
    toml::from_slice(&sandbox.read(name)).unwrap()
}

/// The values of `keys` in each element of `array`.
fn select_keys(array: &Value, keys: &[&str]) -> Vec<Vec<Value>> {
    let select = |element: &Value| keys.iter().map(|&key| element[key].clone()).collect();
    array.as_array().unwrap().iter().map(select).collect()
}

#[test]
fn a_plan_applies_its_recipes_and_its_profile() {
    let sandbox = unpack_fixtures();
    let plan = abc_plan::Plan::load(&sandbox.path("abc.plan.toml")).unwrap();
    let saved: Value = toml::from_str(&plan.to_toml().unwrap()).unwrap();
    assert_eq!(saved["function"], parse_toml(&sandbox, "abc.plan.toml")["function"]);

    let ir = sandbox.run_shell("ABC_PLAN=abc.plan.toml abc cc -O3 -S -emit-llvm program.c -o -");
    assert!(ir.contains("!\"function_entry_count\", i64 30000}"), "{ir}");
    sandbox.run_shell("ABC_PLAN=abc.plan.toml abc cc -O3 program.c -o program");
    assert_eq!(sandbox.list_cloned_functions("program"), ["scale", "sum"]);
}

#[test]
fn journals_keep_every_trial() {
    let sandbox = unpack_fixtures();
    for (name, expected_count) in
        [("abc.plan.journal", 292), ("reduction.tuned.journal", 8), ("graph.plan.toml.journal", 6)]
    {
        let journal = abc_search::Journal::open_existing(&sandbox.path(name)).unwrap();
        let keys = journal.list_search_keys().unwrap();
        let count: usize = keys.iter().map(|key| journal.read_entries(key).unwrap().len()).sum();
        assert_eq!(count, expected_count, "{name}");
    }
}

/// A tuning journal's notes hold each function's features, under their 0.1.0 names.
#[test]
fn a_tuning_journal_imports_into_training() {
    let sandbox = unpack_fixtures();
    let mut train =
        sandbox.abc(&["train", "--journal=abc.plan.journal", "--iterations=1", "--json"]);
    // 0.1.0 imports as many.
    assert_eq!(read_json(train.arg("--trials=new.json.gz"))["trials"], 226);
}

#[test]
fn a_model_makes_the_same_decisions() {
    let sandbox = unpack_fixtures();
    let mut explain = sandbox.abc(&["explain", "program.c", "--json"]);
    let actual = read_json(explain.env("ABC_MODEL", "default.abcmodel"));
    let expected = parse_json(&sandbox, "explain.json");
    let (actual, expected) = (&actual["functions"], &expected["functions"]);
    let keys = ["name", "verdict", "confidence"];
    assert_eq!(select_keys(actual, &keys), select_keys(expected, &keys));
    // Only `sum`, since a guard that 0.1.0 lacked rejects one of the actions for `scale`.
    let keys = ["action", "confidence"];
    assert_eq!(
        select_keys(&actual[1]["choices"], &keys),
        select_keys(&expected[1]["choices"], &keys)
    );
}

#[test]
fn trials_survive_loading_and_saving() {
    let sandbox = unpack_fixtures();
    let trials = abc_train::TrialDatabase::load(&sandbox.path("trials.json.gz")).unwrap();
    trials.save(&sandbox.path("saved.json.gz")).unwrap();
    let [old, new] = ["trials", "saved"].map(|name| {
        let text = sandbox.run_shell(&format!("zcat {name}.json.gz"));
        let mut file: Value = serde_json::from_str(&text).unwrap();
        // A later version has more features, so both files' vectors are put in the current order.
        let order: Vec<Feature> = serde_json::from_value(file["columns"].take()).unwrap();
        for record in file["records"].as_array_mut().unwrap() {
            for function in record["functions"].as_array_mut().unwrap() {
                let features: Features =
                    serde_json::from_value(function["features"].take()).unwrap();
                function["features"] = serde_json::json!(features.reorder(&order));
            }
        }
        file
    });
    assert_eq!(trials.trial_count(), 42);
    assert_eq!((&new["records"], &new["rounds"]), (&old["records"], &old["rounds"]));
}

#[test]
fn execution_counts_train_the_same_predictor() {
    let sandbox = unpack_fixtures();
    let counts = sandbox.read("counts.json.gz");
    sandbox.run_shell("abc train-predictor --counts counts.json.gz --out new.abcpredictor");
    assert!(sandbox.read("counts.json.gz") == counts, "the program was profiled again");
    assert!(sandbox.read("new.abcpredictor") == sandbox.read("trained.abcpredictor"));
}

#[test]
fn a_campaign_keeps_its_counts_and_findings() {
    let sandbox = unpack_fixtures();
    let expected = parse_toml(&sandbox, "campaign.toml");
    let actual =
        read_json(&mut sandbox.abc(&["campaign", "--programs=0", "--out=campaign.toml", "--json"]));
    for key in ["next_seed", "pairs", "corpus", "programs", "runs"] {
        assert_eq!(actual[key], expected[key], "{key}");
    }
    assert_eq!(parse_toml(&sandbox, "campaign.toml")["findings"], expected["findings"]);
    let keys = ["trouble", "is_open"];
    assert_eq!(select_keys(&actual["findings"], &keys), select_keys(&expected["findings"], &keys));
}

/// Users' programs read the winner's JSON and header; abc only has to keep their format.
#[test]
fn a_kernel_winner_is_replaced_by_one_of_the_same_format() {
    let sandbox = unpack_fixtures();
    let read_schema = || {
        let winner = parse_json(&sandbox, "reduction.tuned.json");
        let objects = [&winner, &winner["device"], &winner["parameters"], &winner["trials"][0]];
        let keys =
            objects.map(|object| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>());
        (keys, sandbox.run_shell("awk '/^#define/ { print $2 }' reduction.tuned.h"))
    };
    let expected = read_schema();
    sandbox.run_shell("abc kernel tune reduction.toml --budget 1s --timeout 2m");
    assert_eq!(read_schema(), expected);
}

#[test]
fn a_graph_plan_applies_its_schedule() {
    let sandbox = unpack_fixtures();
    let build_library = |flags: &str| {
        sandbox.run_shell(&format!("abc graph build graph.pbtxt --cpu znver3 {flags}"));
        sandbox.read("libmodel.so")
    };
    assert!(build_library("--plan graph.plan.toml") != build_library(""));
    let plan = abc_graph::GraphPlan::load(&sandbox.path("graph.plan.toml")).unwrap();
    plan.save(&sandbox.path("saved.toml")).unwrap();
    assert_eq!(parse_toml(&sandbox, "saved.toml"), parse_toml(&sandbox, "graph.plan.toml"));
}

#[test]
fn port_captures_replay_every_call() {
    let sandbox = unpack_fixtures();
    let actual = read_json(&mut sandbox.abc(&[
        "port",
        "check",
        "--load=grid.captures",
        "--port=grid.c",
        "--json",
    ]));
    let keys = ["name", "calls", "captured", "compared", "verdict"];
    assert_eq!(
        select_keys(&actual["routines"], &keys),
        select_keys(&parse_json(&sandbox, "port.json")["routines"], &keys)
    );
}
