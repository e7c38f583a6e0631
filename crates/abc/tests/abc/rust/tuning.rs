//! `abc tune` on Cargo projects, and rustc's profiles.

use abc_driver::rust::raw_profile::convert_to_version_10;
use abc_plan::Recipe;

use super::*;
use crate::tune::{MIN_WORK_FLAGS, assert_variants_succeeded};

/// Each function has a different count, so the test detects a record with the wrong counter offset.
#[test]
fn a_converted_raw_profile_keeps_every_count() {
    let counts = [3, 50, 700, 9000];
    let format_definition = |count| {
        format!(
            "#[unsafe(no_mangle)] #[inline(never)] fn called_{count}() {{ std::hint::black_box({count}); }}\n"
        )
    };
    let format_call = |count| format!("(0..{count}).for_each(|_| dispatch(called_{count}));");
    let dispatch =
        "#[unsafe(no_mangle)] #[inline(never)] fn dispatch(f: fn()) { std::hint::black_box(f)() }";
    let (definitions, calls) =
        (counts.map(format_definition).concat(), counts.map(format_call).concat());
    let sandbox = Sandbox::new();
    sandbox.write("a.rs", format!("{definitions}{dispatch}\nfn main() {{ {calls} }}"));
    sandbox.run_shell("rustc -O -Cprofile-generate a.rs; LLVM_PROFILE_FILE=raw ./a");
    let raw_profile = sandbox.read("raw");
    sandbox.write("converted", convert_to_version_10(&raw_profile).unwrap());
    let listing =
        sandbox.run_shell("llvm-profdata-22 show --all-functions --counts --ic-targets converted");
    for count in counts {
        let record = listing.split(&format!("  called_{count}:\n")).nth(1).unwrap();
        let block_counts = record.lines().find(|line| line.contains("Block counts")).unwrap();
        assert!(block_counts.ends_with(&format!("[{count}]")), "{listing}");
        let is_target = |line: &str| {
            line.contains(&format!("called_{count},")) && line.contains(&format!(" {count} ]"))
        };
        assert!(listing.lines().any(is_target), "{listing}");
    }

    let get_error = |bytes: &[u8]| convert_to_version_10(bytes).unwrap_err().to_string();
    assert!(get_error(&raw_profile[..200]).contains("truncated"));
    assert!(get_error(&sandbox.read("converted")).contains("found 10"));
}

/// PGO promotes the indirect call in `call_indirectly` and inlines it, which adds `add` and `lea`
/// instructions. The metric counts them, so PGO wins whatever the timings.
#[test]
fn tuning_selects_rustcs_pgo_and_searches_only_actions_for_rust() {
    let sandbox = copy_project("stored_plan");
    // With LTO, each build would take several times as long.
    sandbox.write("Cargo.toml", format!("{MANIFEST}[profile.release]\nlto = 'off'"));
    let main = String::from_utf8(sandbox.read("src/main.rs")).unwrap();
    sandbox
        .write("src/main.rs", main.replace("20_000", "4_000").replace("9_000_001", "20_000_001"));
    let count_additions =
        format!("objdump --disassemble=call_indirectly {PROGRAM} | grep -cwE 'add|lea'");
    sandbox.write("run.sh", format!("{PROGRAM}; echo score $((1 + $({count_additions})))"));
    let expected = sandbox.run_shell("cargo run --release");
    let get_addition_count = || sandbox.run_shell(&count_additions).trim().parse::<u32>().unwrap();
    let baseline_addition_count = get_addition_count();

    let summary = read_json(&mut sandbox.shell(&format!(
        "abc tune --json {MIN_WORK_FLAGS} --build 'cargo build --release' --run 'sh run.sh' \
         --metric 'score (.*)' --maximize"
    )));
    assert_variants_succeeded(&summary);
    assert_eq!(summary["sources"][0][0], "profile", "{summary}");
    let mut functions = summary["functions"].as_array().unwrap().iter();
    assert!(
        functions.any(|function| function["name"].as_str().unwrap().ends_with("mix_values")),
        "{summary}"
    );
    let journal = abc_search::Journal::open_existing(&sandbox.path("abc.plan.journal")).unwrap();
    let trials = journal.read_entries(&journal.list_search_keys().unwrap()[0]).unwrap();
    let actions: Vec<_> =
        trials.iter().flat_map(|trial| trial.point.parse::<Recipe>().unwrap().to_vec()).collect();
    assert!(
        !actions.is_empty() && actions.iter().all(|action| action.applies_to_rust()),
        "{actions:?}"
    );

    let build_with_plan = "cd src; ABC_PLAN=../abc.plan.toml abc cargo run --release";
    assert_eq!(sandbox.run_shell(build_with_plan), expected);
    assert!(get_addition_count() > baseline_addition_count);
}

#[test]
fn a_c_library_in_a_cargo_project_is_tuned() {
    let sandbox = Sandbox::new();
    sandbox.write("rust/Cargo.toml", format!("{MANIFEST}[profile.release]\nlto = 'off'"));
    let main = "#[link(name = \"hot\")] unsafe extern \"C\" { safe fn churn(state: u64) -> u64; }\n\
        fn main() { println!(\"{}\", churn(1)) }";
    sandbox.write("rust/src/main.rs", main);
    sandbox.write("rust/build.rs", "fn main() { println!(\"cargo::rustc-link-search=../c\") }");
    let source = "unsigned long churn(unsigned long state) {\n\
        for (int i = 0; i < 9000000; i++) state = state * 5 + __builtin_popcountl(state);\nreturn state; }";
    sandbox.write("c/hot.c", source);
    sandbox.write("c/Makefile", "CFLAGS = -O2\nlibhot.a: hot.o ; ar rc $@ $^");
    sandbox.run_shell("make -sC c CC=clang-22");
    let output = run_successfully(&mut sandbox.shell(&format!(
        "cd rust; abc tune --json {MIN_WORK_FLAGS} --build 'make -C ../c && cargo build --release' --run {PROGRAM}"
    )));
    let summary = serde_json::from_slice(&output.stdout).unwrap();
    assert_variants_succeeded(&summary);
    assert_eq!(summary["functions"][0]["file"], "hot.c", "{summary}");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("warning"), "{output:?}");
}
