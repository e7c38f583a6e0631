//! `abc campaign`.

use std::fs;
use std::path::Path;

use abc_plan::{Action, ActionFamily};
use abc_verify::campaign::CampaignState;
use serde_json::json;

use crate::support::*;

const RECORDED_STATE: &str = "docs/evidence/campaign.toml";
/// Tests only the model's build of the sandbox's corpus.
const CORPUS_CAMPAIGN: &str = "abc campaign --programs=0 --variants=0 --corpus=corpus";

/// Writes a corpus program from file names and their contents.
fn write_program(sandbox: &Sandbox, files: &[(&str, &str)]) {
    sandbox.write("corpus/own/program.toml", "version = 1\nsplit = 'test'\nsources = ['*.c']");
    for (name, contents) in files {
        sandbox.write(&format!("corpus/own/{name}"), contents);
    }
}

/// Writes a program that appends a byte to `runs`, and executes `script` in its second run, which is
/// the first run of abc's build.
fn write_program_with_faulty_second_run(sandbox: &Sandbox, script: &str) {
    let runs = sandbox.path("runs");
    let script = format!("echo >>{0}; [ $(wc -l <{0}) != 2 ] || {{ {script}; }}", runs.display());
    let main = format!("#include <stdlib.h>\nint main(void) {{ return system({script:?}); }}");
    write_program(sandbox, &[("main.c", &main)]);
}

/// A C expression for whether `function` has a clone. Its dispatch code then starts with a
/// `test byte [rip + ...]` instruction, encoded as F6 05.
fn format_clone_check(function: &str) -> String {
    format!("(((volatile char *){function})[1] == 5)")
}

/// Returns the exit status and stdout.
fn run_corpus_campaign(sandbox: &Sandbox) -> (Option<i32>, String) {
    let output = sandbox.shell(CORPUS_CAMPAIGN).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn generated_programs_pass_and_a_resumed_campaign_equals_an_uninterrupted_one() {
    let sandbox = Sandbox::new();
    let run_campaign = |program_count: u32, state_file: &str| {
        let options = format!("--programs={program_count} --out={state_file} --march=x86-64-v2");
        read_json(&mut sandbox.shell(&format!("abc campaign --json {options}")))
    };
    run_campaign(1, "resumed.toml");
    assert_eq!(run_campaign(2, "resumed.toml"), run_campaign(2, "uninterrupted.toml"));
    let state = run_campaign(14, "resumed.toml");
    assert_eq!(state["findings"], json!([]));
    assert_eq!(state["programs"].as_object().unwrap().len(), 10, "{state}");
    assert!(state["pairs"].as_u64() > Some(100), "{state}");
}

#[test]
fn each_transformation_rewrites_its_family_without_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.run_shell("abc campaign --programs=0 --rewrites=1 --march=x86-64-v2");
    let state = CampaignState::load(&sandbox.path("abc.campaign.toml")).unwrap();
    for action in Action::all().filter(|action| action.family() == ActionFamily::Transform) {
        assert!(state.count_family_pairs(action.stem()) > 0, "{action} rewrote nothing");
    }
}

#[test]
fn failure_is_reduced_and_stays_open_until_it_is_fixed() {
    let sandbox = Sandbox::new();
    let functions = [&SCALE_SOURCE.replace("scale", "uncalled"), SCALE_SOURCE].concat();
    let faulty_main = format!(
        "void uncalled(float *, int);\n{}",
        SCALE_CALLER_SOURCE
            .replace("a[0]);", &format!("a[0] + {});", format_clone_check("uncalled")))
    );
    write_program(&sandbox, &[("scale.c", &functions), ("main.c", &faulty_main)]);
    // The first campaign finds the failure, and the second retests it.
    for _ in 0..2 {
        let (status, text) = run_corpus_campaign(&sandbox);
        assert_eq!(status, Some(1), "{text}");
        assert!(text.contains("OPEN\n  uncalled in scale.c: clone\n"), "{text}");
        assert!(text.contains("Open findings: 1"), "{text}");
    }
    write_program(&sandbox, &[("main.c", SCALE_CALLER_SOURCE)]);
    let (status, text) = run_corpus_campaign(&sandbox);
    assert!(status == Some(0) && text.contains("; fixed\n"), "{text}");

    // Both functions are cloned, but only the one that runs is counted.
    let state = read_json(&mut sandbox.shell(&format!("{CORPUS_CAMPAIGN} --json --out=new.toml")));
    assert_eq!(state["runs"]["clone"], 1);
}

#[test]
fn failure_that_does_not_reproduce_is_not_attributed_to_the_baseline() {
    let sandbox = Sandbox::new();
    write_program_with_faulty_second_run(&sandbox, "echo unexpected");
    let (_, text) = run_corpus_campaign(&sandbox);
    assert!(text.contains("Open findings: 1"), "{text}");
}

#[test]
fn interrupted_run_is_not_a_finding() {
    let sandbox = Sandbox::new();
    let script = format!("kill -INT $(cat {}); sleep 60", sandbox.path("pid").display());
    write_program_with_faulty_second_run(&sandbox, &script);
    let output = sandbox.shell(&format!("echo $$ >pid; exec {CORPUS_CAMPAIGN}")).output().unwrap();
    // A third run would mean that abc had started to reduce a failure.
    assert_eq!((output.status.code(), sandbox.read("runs").len()), (Some(130), 2), "{output:?}");
    let state = read_json(&mut sandbox.abc(&["campaign", "--programs=0", "--json"]));
    assert_eq!((&state["findings"], &state["corpus"]), (&json!([]), &json!({})));
}

#[test]
fn much_slower_build_is_a_finding() {
    let sandbox = Sandbox::new();
    // With a clone, the program spins until it has used 50 ms of CPU time.
    let main = format!(
        "#include <time.h>\nvoid scale(float *, int);\n\
         int main(void) {{ while ({} && clock() < CLOCKS_PER_SEC / 20); }}",
        format_clone_check("scale")
    );
    write_program(&sandbox, &[("scale.c", SCALE_SOURCE), ("main.c", &main)]);
    let (_, text) = run_corpus_campaign(&sandbox);
    assert!(text.contains("times as long; OPEN\n  scale in scale.c: clone\n"), "{text}");
}

#[test]
fn recorded_findings_stay_fixed_and_a_baseline_miscompilation_is_diagnosed() {
    let sandbox = Sandbox::new();
    let mut state = CampaignState::load(Path::new(&get_repository_path(RECORDED_STATE))).unwrap();
    // LLVM's vectoriser miscompiles this program under LTO. The retest must diagnose that again.
    let is_miscompiled = |case: String| case == "float-kernels-12721";
    let index = state.findings.iter().position(|it| is_miscompiled(it.case.to_string())).unwrap();
    (state.findings[index].external_cause, state.findings[index].is_open) = (None, true);
    state.save(&sandbox.path("abc.campaign.toml")).unwrap();

    let state = read_json(&mut sandbox.shell("abc campaign --programs=0 --march=x86-64-v2 --json"));
    let cause = state["findings"][index]["undefined"].as_str().unwrap();
    assert!(cause.contains("before the LTO link"), "{cause}");
}

#[test]
fn recorded_campaign_covers_every_action_and_matches_the_documented_totals() {
    let state = CampaignState::load(Path::new(&get_repository_path(RECORDED_STATE))).unwrap();
    for action in Action::all().filter(|action| !action.is_alias()) {
        let pair_count = state.pair_counts_by_action.get(action.name());
        assert!(pair_count > Some(&0), "continue {RECORDED_STATE} until it covers {action}");
    }
    for action in Action::all().filter(|action| action.family() == ActionFamily::Transform) {
        let pair_count = state.count_family_pairs(action.stem());
        assert!(pair_count >= 2000, "{action} has {pair_count} pairs: use --rewrites 2000");
    }
    let expected = format!(
        "The campaign has tested {} generated programs and {} corpus programs, and executed {} \
         functions that had a recipe. It has {} open findings.",
        state.count_generated_programs(),
        state.program_counts["corpus"],
        state.covered_function_count,
        state.count_open_findings()
    );
    // Line breaks and thousands separators are ignored.
    let normalize =
        |text: &str| text.replace(',', "").split_whitespace().collect::<Vec<_>>().join(" ");
    let results = fs::read_to_string(get_repository_path("docs/results.md")).unwrap();
    assert!(
        normalize(&results).contains(&normalize(&expected)),
        "docs/results.md lacks: {expected}"
    );
}
