//! `abc explain`, `abc doctor` and `abc actions`.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn explain_reports_the_applied_recipes_and_their_attributions() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("actions.c"));
    let report = read_json(&mut sandbox.abc(&["explain", &source, "--json"]));
    let mut plan = "default = []\n".to_owned();
    let mut recipes = BTreeSet::new();
    for function in report["functions"].as_array().unwrap() {
        let steps: Vec<_> = function["choices"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|step| !step["action"].is_null())
            .collect();
        assert_eq!(
            steps.iter().map(|step| step["action"].clone()).collect::<serde_json::Value>(),
            function["recipe"]
        );
        assert!(
            steps.iter().all(|step| (0.0..=1.0).contains(&step["confidence"].as_f64().unwrap()))
        );
        assert!(steps.iter().all(|step| step["drivers"][0]["feature"].is_string()));
        plan += &format!(
            "[[function]]\nname = {}\nrecipe = {}\n",
            function["name"], function["recipe"]
        );
        recipes.insert(function["recipe"].to_string());
    }
    assert!(recipes.len() >= 3, "{recipes:?}");
    assert!(
        sandbox.compile_object(&mut sandbox.compiler_with_plan(&plan, &source))
            == sandbox.compile_object(&mut sandbox.compiler_with_model(&source))
    );
}

#[test]
fn explain_omits_actions_that_the_build_disabled() {
    let sandbox = Sandbox::with_scale();
    let explain_functions = |arguments: &[&str], disabled: &str| {
        let mut explain = sandbox.abc(&["explain", "--json"]);
        read_json(explain.args(arguments).env("ABC_DISABLE", disabled))["functions"].clone()
    };
    let build = "ABC_DISABLE=clone $CC -O3 -c scale.c";
    let disabled_in_build = explain_functions(&["--build", build], "");
    assert_eq!(disabled_in_build, explain_functions(&["scale.c"], "clone"));
    assert_ne!(disabled_in_build, explain_functions(&["scale.c"], ""));
}

#[test]
fn explain_follows_a_build_and_shows_rejected_actions() {
    let sandbox = Sandbox::new();
    sandbox.write("plan.toml", "version = 1\ndefault = [\"clone\"]");
    let build = format!("$CXX -O2 -w -c '{}'", get_input_path("objects.cpp"));
    let text =
        read_stdout(sandbox.abc(&["explain", "--build", &build]).env("ABC_PLAN", "plan.toml"));
    assert!(
        text.contains("Square::area")
            && text.contains("set by the plan")
            && text.contains("clone (rejected)"),
        "{text}"
    );
    assert_fails_with(&mut sandbox.abc(&["explain", "--build", "exit 3"]), &["build failed"]);
}

#[test]
fn explain_reports_a_path_that_is_not_utf8() {
    let sandbox = Sandbox::with_scale();
    let script = r#"name=$(printf 'caf\351'); mkdir "$name"; mv scale.c "$name"; cd "$name"; abc explain scale.c --json"#;
    let report: serde_json::Value = serde_json::from_str(&sandbox.run_shell(script)).unwrap();
    let file: Vec<u8> = serde_json::from_value(report["functions"][0]["file"].clone()).unwrap();
    assert!(file.ends_with(b"caf\xe9/scale.c"), "{}", file.escape_ascii());
}

#[test]
fn features_record_what_the_baseline_passes_did() {
    use abc_plan::Feature::*;

    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("reports")).unwrap();
    sandbox.compile_object(
        sandbox.compiler_with_recipe("", &get_input_path("actions.c")).env("ABC_REPORT", "reports"),
    );
    let reports = abc_plan::ModuleReport::read_all_functions(&sandbox.path("reports")).unwrap();
    let get_features =
        |name: &str| &reports.iter().find(|report| report.id.name == name).unwrap().features;
    assert_eq!(
        [
            get_features("scale")[LoopsVectorized],
            get_features("hash")[LoopsVectorized],
            get_features("hash")[LoopsNotVectorized]
        ],
        [1, 0, 1]
    );
    assert_eq!(
        [
            get_features("reset")[CallsInlined],
            get_features("call")[CallsInlined],
            get_features("call")[InlinableCallCount]
        ],
        [2, 0, 1]
    );
    assert_eq!(
        [
            get_features("rows")[MaxLoopDepth],
            get_features("find")[MultiExitLoopCount],
            get_features("rounds")[HotLoopTripCount]
        ],
        [2, 1, 96]
    );
    assert_eq!(
        [get_features("pair")[SlpVectorized], get_features("small_loop")[LoopsFullyUnrolled]],
        [1, 1]
    );
    assert!(
        get_features("call")[CallsTooCostly] > 0
            && get_features("scale")[SroaRemovedAccesses] > 0
            && get_features("scale")[UnitStrideAccessFraction] > 0
    );
}

#[test]
fn doctor_fails_only_when_abc_cc_cannot_work() {
    let sandbox = Sandbox::new();
    assert!(!read_stdout(&mut sandbox.abc(&["doctor"])).contains("BROKEN"));

    std::os::unix::fs::symlink("/usr/bin/clang-22", sandbox.path("clang-22")).unwrap();
    let without_flang = read_stdout(sandbox.abc(&["doctor"]).env("PATH", sandbox.path("")));
    assert!(without_flang.contains("missing  abc fc"), "{without_flang}");

    let without_clang = sandbox.abc(&["doctor"]).env("PATH", "/nowhere").output().unwrap();
    assert_eq!(without_clang.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&without_clang.stdout).contains("apt-get install clang-22"));
}

#[test]
fn the_manual_lists_the_current_actions() {
    let manual = std::fs::read_to_string(get_repository_path("docs/actions.md")).unwrap();
    let start = manual.find("| action ").unwrap();
    let (_, rest) = manual[start..].split_once("\n\n").unwrap();
    let table = read_stdout(&mut Sandbox::new().abc(&["actions"]));
    assert_is_current("docs/actions.md", &format!("{}{table}\n{rest}", &manual[..start]));
}
