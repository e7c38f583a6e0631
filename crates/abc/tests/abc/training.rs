//! `abc train`, `abc evidence` and `abc train-predictor`.

use std::fs;

use abc_policy::{Model, PolicyObjective};
use abc_train::TrialDatabase;
use serde_json::Value;

use crate::corpus::create_corpus;
use crate::support::*;

/// A nonzero budget always collects at least one round of trials, and this one allows no more.
const ONE_ROUND: &str = "--budget=1ms";

/// A sandbox whose corpus has an example program, which is run with `argument`.
fn create_example_corpus(example: &str, argument: &str) -> Sandbox {
    let source = fs::read(get_repository_path(&format!("examples/{example}"))).unwrap();
    create_corpus(&source, &format!("args = [\"{argument}\"]"))
}

fn create_convolution_corpus() -> Sandbox {
    create_example_corpus("convolution/convolution.c", "20")
}

/// Trains `own.abcmodel` on `own.json.gz`, and returns the summary.
fn train_model(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let mut abc = sandbox.abc(&["train", "--trials=own.json.gz", "--out=own.abcmodel"]);
    let summary = read_json(abc.args(["--iterations=1", "--json"]).args(arguments));
    assert_eq!(summary["faults"], 0);
    summary
}

fn list_policy_names(summary: &Value) -> Vec<&str> {
    let policies = summary["policies"].as_array().unwrap();
    policies.iter().map(|policy| policy["name"].as_str().unwrap()).collect()
}

fn load_trained_model(sandbox: &Sandbox) -> Model {
    Model::load(&sandbox.path("own.abcmodel")).unwrap()
}

#[test]
fn training_collects_trials_resumes_and_writes_a_usable_model() {
    let sandbox = create_convolution_corpus();
    let count_trials = |arguments| train_model(&sandbox, arguments)["trials"].as_u64().unwrap();
    let (first_count, second_count) = (count_trials(&[ONE_ROUND]), count_trials(&[ONE_ROUND]));
    assert!(0 < first_count && first_count < second_count);
    assert_eq!(TrialDatabase::load(&sandbox.path("own.json.gz")).unwrap().records.len(), 1);
    assert!(sandbox.read("own.svg").starts_with(b"<svg"));

    let train_offline = || (count_trials(&[]), sandbox.read("own.abcmodel"));
    let (offline_count, offline_model) = train_offline();
    assert_eq!(offline_count, second_count);
    assert!(offline_model == train_offline().1, "the same trials gave different models");

    let source = get_input_path("floats.c");
    let mut compiler = sandbox.compiler_with_model(&source);
    assert_eq!(
        sandbox.compile_and_run(compiler.env("ABC_MODEL", "own.abcmodel")),
        sandbox.compile_and_run(&mut sandbox.baseline_compiler(&source))
    );
}

#[test]
fn training_changes_only_the_policies_that_have_trials() {
    let (sandbox, built_in) = (create_convolution_corpus(), Model::embedded().unwrap());
    assert_eq!(list_policy_names(&train_model(&sandbox, &[ONE_ROUND, "--flags=-Oz"])), ["size"]);
    let model = load_trained_model(&sandbox);
    let is_changed = |objective| model.find_policy(objective) != built_in.find_policy(objective);
    assert!(is_changed(&PolicyObjective::Size) && !is_changed(&PolicyObjective::Speed));

    let summary = train_model(&sandbox, &[ONE_ROUND, "--flags", "-mtune=native"]);
    let ["generic", cpu_policy, "size"] = list_policy_names(&summary)[..] else {
        panic!("unexpected policies: {summary}");
    };
    let mut explain = sandbox.abc(&["explain", "--json", "corpus/own/main.c", "-mtune=native"]);
    let explanation = read_json(explain.env("ABC_MODEL", "own.abcmodel"));
    assert_eq!(explanation["functions"][0]["policy"], cpu_policy);
}

#[test]
fn training_does_not_overwrite_a_corrupt_trials_file() {
    let sandbox = create_convolution_corpus();
    sandbox.write("own.json.gz", "not gzip");
    assert_fails_with(
        &mut sandbox.abc(&["train", ONE_ROUND, "--trials=own.json.gz"]),
        &["own.json.gz"],
    );
    assert_fails_with(
        &mut sandbox.abc(&["train", "--trials=own.json.gz", "--out=./own.json.gz"]),
        &["different files"],
    );
    assert_eq!(sandbox.read("own.json.gz"), b"not gzip");
}

#[test]
fn training_without_trials_suggests_a_budget() {
    assert_fails_with(
        &mut Sandbox::new().abc(&["train", "--trials=none.json.gz"]),
        &["none.json.gz", "--budget"],
    );
}

#[test]
fn training_rejects_a_program_of_the_test_split() {
    let sandbox = Sandbox::new();
    sandbox.write("corpus/own/program.toml", "version = 1\nsplit = 'test'\nsources = ['*.c']");
    assert_fails_with(
        &mut sandbox.abc(&["train", "own", ONE_ROUND, "--trials=new.json.gz"]),
        &["cannot train on own", "split = \"test\""],
    );
}

#[test]
fn ablation_study_evaluates_every_alternative() {
    // The 2018 preset's actions are illegal in floating-point code, so this program has none.
    let sandbox = create_example_corpus("lis-quadratic/lis.c", "9000");
    train_model(&sandbox, &[ONE_ROUND]);
    let summary = train_model(&sandbox, &[ONE_ROUND, "--preset=2018"]);
    assert_eq!(list_policy_names(&summary), ["generic"]);
    let model = load_trained_model(&sandbox);
    let policy = model.find_policy(&PolicyObjective::Speed).unwrap();
    assert_eq!(policy.max_actions_per_stage, 9);
    assert!(policy.actions.iter().all(|action| action.stem() == "first"));

    let command = "abc evidence own --trials=own.json.gz --iterations=1 --runs=2";
    let report = read_json(&mut sandbox.shell(&format!("{command} --json")));
    assert_eq!(report["standings"].as_array().unwrap().len(), 8, "{report}");
    let chart = String::from_utf8(sandbox.read("evidence/contenders.svg")).unwrap();
    assert!(chart.contains("random recipes") && chart.contains("the 2018 set-up"));
    assert!(sandbox.read("evidence/calibration.svg").starts_with(b"<svg"));
    assert_fails_with(
        &mut sandbox.shell(&format!("{command} --flags=-Oz")),
        &["no trials for the size policy"],
    );
}

#[test]
fn predictor_training_counts_branches_exactly_and_is_reproducible() {
    // The branch goes its less frequent way in 30% of the calls.
    let source = b"volatile int count;\n\
        __attribute__((noinline)) void visit(int i) { if (i % 10 < 3) count++; }\n\
        int main(void) { for (int i = 0; i < 1000; i++) visit(i); }";
    let sandbox = create_corpus(source, "");
    let train_predictor = || {
        let command = "abc train-predictor --counts=counts.json.gz --out=own.abcpredictor --json";
        assert_eq!(read_json(&mut sandbox.shell(command))["least_misses"], 0.3);
        ["counts.json.gz", "own.abcpredictor"].map(|name| sandbox.read(name))
    };
    assert!(train_predictor() == train_predictor());
}
