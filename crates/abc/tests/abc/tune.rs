//! `abc tune` with the real tools.
//!
//! The tests limit the variants and rounds instead of the time. Those that need a known winner use
//! code size or a metric as the cost. abc-tune's own tests cover the search on simulated timings.

mod interruption;
pub mod isolation;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const SINGLE_COMMAND_BUILD: &str = "$CC -O2 main.c kernel.c -o prog";
/// Limits the tuner to two variants and two rounds, with a budget that no test reaches.
pub const MIN_WORK_FLAGS: &str = "--jobs=1 --budget=1h --max-variants=2 --max-rounds=2";
const SIZE_OBJECTIVE: &str = "--objective=size";

fn create_tuner(sandbox: &Sandbox, build: &str, run: &str) -> Command {
    let mut tuner = sandbox.abc(&["tune", "--json", "--build", build, "--run", run]);
    tuner.args(MIN_WORK_FLAGS.split(' '));
    tuner
}

/// Asserts that both variants built and gave correct results.
#[track_caller]
pub fn assert_variants_succeeded(summary: &Value) {
    assert_eq!((&summary["variants"], &summary["failures"]), (&json!(2), &json!({})), "{summary}");
}

/// Tunes the sample project, and asserts that the search covered its hot function.
#[track_caller]
fn tune_project(tuner: &mut Command) -> Value {
    let summary = read_json(tuner);
    assert_variants_succeeded(&summary);
    let hottest = &summary["functions"][0];
    // LTO, if it is selected, inlines `churn` into `main`.
    assert!(hottest["name"] == "churn" || hottest["name"] == "main", "{summary}");
    assert!(hottest["before"].as_f64() > Some(0.0), "{summary}");
    summary
}

#[test]
fn tunes_an_up_to_date_make_project_with_a_static_library() {
    let sandbox = Sandbox::with_project();
    run_successfully(sandbox.command("make").env("CC", "clang-22"));
    sandbox.write("vendor/prebuilt.o", "not an output of the build");
    let read_outputs =
        || ["prog", "prog.map", "main.d", "libkernel.a"].map(|name| sandbox.read(name));
    let read_mtimes = || {
        ["kernel.c", "vendor/prebuilt.o"]
            .map(|name| fs::metadata(sandbox.path(name)).unwrap().modified().unwrap())
    };
    let original_state = (read_outputs(), read_mtimes());
    let summary = tune_project(&mut create_tuner(&sandbox, "make", "./prog"));
    assert_eq!(summary["ran_one_at_a_time"], false);
    assert_eq!((&summary["fresh_runs"], &summary["lacked_time"]), (&json!(2), &json!(false)));
    assert!((read_outputs(), read_mtimes()) == original_state);
    assert!(String::from_utf8(sandbox.read("abc.plan.html")).unwrap().contains("<svg"));

    let expected = sandbox.run_shell("./prog");
    assert_eq!(sandbox.run_shell("ABC_PLAN=abc.plan.toml make -sB CC='abc cc'; ./prog"), expected);
}

#[test]
fn tunes_a_cmake_project_with_a_shared_library() {
    let build = "cmake -G Ninja -B out -DCMAKE_BUILD_TYPE=Release -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON && ninja -C out";
    tune_project(&mut create_tuner(&Sandbox::with_project(), build, "cd out && ./prog"));
}

#[test]
fn tunes_a_meson_project() {
    let build = "test -d out || meson setup out; ninja -C out";
    tune_project(create_tuner(&Sandbox::with_project(), build, "out/prog 1").arg(SIZE_OBJECTIVE));
}

#[test]
fn tunes_an_autotools_project_with_libtool() {
    let sandbox = Sandbox::with_project();
    fs::remove_file(sandbox.path("Makefile")).unwrap();
    let mut configure = sandbox.shell("autoreconf --install && ./configure && make");
    run_successfully(configure.env("CC", format!("{ABC} cc")));
    tune_project(create_tuner(&sandbox, "make", "./prog 1").arg(SIZE_OBJECTIVE));
}

#[test]
fn tunes_a_build_that_uses_lto_and_deletes_its_directory() {
    let build = "t=$(mktemp -d) && cp *.c $t && (cd $t && $CC -O3 -flto -fuse-ld=lld -c *.c && $CC -O3 -flto -fuse-ld=lld *.o) && cp $t/a.out 'my prog' && rm -r $t";
    tune_project(&mut create_tuner(&Sandbox::with_project(), build, "'./my prog'"));
}

#[test]
fn tunes_fortran_with_a_module() {
    let sandbox = Sandbox::new();
    sandbox.write("kernel.f90", "module kernel\ncontains\nsubroutine churn(a)\nreal :: a(:)\ndo i = 1, size(a)\na(i) = a(i) * 0.5 + i\nend do\nend\nend");
    sandbox.write("main.f90", "use kernel\nreal :: a(999) = 1\ndo i = 1, 40000\ncall churn(a)\nend do\nprint *, sum(a)\nend");
    let build = "$FC -O2 -c kernel.f90 && $FC -O2 main.f90 kernel.o -o prog";
    let summary = read_json(&mut create_tuner(&sandbox, build, "./prog"));
    assert_variants_succeeded(&summary);
    // LTO, if it is selected, inlines the subroutine into the main program.
    let hottest = summary["functions"][0]["name"].as_str().unwrap();
    assert!(["_QMkernelPchurn", "_QQmain", "main"].contains(&hottest), "{summary}");
}

#[test]
fn a_strong_definition_still_overrides_a_weak_one_in_variants() {
    let sandbox = Sandbox::with_project();
    sandbox.write("default.c", "__attribute__((weak)) unsigned long churn(void) { return 0; }");
    // `main.c` is not optimised, so that LTO is not tried and `churn` gets a patch of its own.
    let build = "$CC -O0 -c main.c default.c && $CC -O2 -fPIC main.o default.o kernel.c -o prog";
    tune_project(create_tuner(&sandbox, build, "./prog 1").arg(SIZE_OBJECTIVE));
}

#[test]
fn the_reported_size_reduction_is_reproduced_in_another_checkout() {
    let [tuned_checkout, other_checkout] = [(); 2].map(|()| {
        let sandbox = Sandbox::with_project();
        let source =
            "void scale(int *a, int *b, int n) { for (int i = 0; i < n; i++) a[i] *= b[i]; }";
        sandbox.write("extra.c", source);
        sandbox
    });
    let build = "$CC -O3 -rdynamic *.c -o prog";
    let mut tuner = tuned_checkout.abc(&["tune", "--json", "--build", build, "--run=./prog 1"]);
    let summary =
        read_json(tuner.args(["--jobs=1", "--budget=1h", "--max-variants=24", SIZE_OBJECTIVE]));
    assert!(
        summary["chosen"] == "tuned" && summary["gain"]["low"].as_f64() > Some(1.0),
        "{summary}"
    );

    other_checkout.write("subdirectory/moved.toml", tuned_checkout.read("abc.plan.toml"));
    let arguments = "-O3 ../extra.c ../kernel.c ../main.c -rdynamic -fuse-ld=lld";
    other_checkout.run_shell(&format!(
        "cd subdirectory; ABC_PLAN=moved.toml abc cc {arguments} -o ../tuned; clang-22 {arguments} -o ../baseline"
    ));
    let [tuned_size, baseline_size] = ["tuned", "baseline"]
        .map(|name| abc_measure::read_code_size(&other_checkout.path(name)).unwrap() as f64);
    let relative_error =
        baseline_size / tuned_size / summary["gain"]["estimate"].as_f64().unwrap() - 1.0;
    assert!(relative_error.abs() < 0.03, "{baseline_size} {tuned_size} {summary}");
}

/// Tunes a program that executes the C statement `fault` if it contains a clone. The search's
/// second variant has one.
fn assert_faulty_variant_is_rejected(fault: &str, expected_failure: &str) {
    let sandbox = Sandbox::with_project();
    let source = format!(
        "#include <stdio.h>\n#include <stdlib.h>\n__attribute__((weak)) extern char __abc_processor;\n\
         __attribute__((constructor)) void inject_fault(void) {{ if (&__abc_processor) {fault}; }}"
    );
    sandbox.write("fault.c", source);
    // With one optimised file, LTO is not tried.
    let build = "$CC -O0 -c main.c fault.c && $CC -O2 main.o kernel.c fault.o -o prog";
    let mut tuner = create_tuner(&sandbox, build, "echo same > result; ./prog");
    let summary = read_json(tuner.arg("--output-file=result").env("ABC_MODEL", "off"));
    let failures = summary["failures"].as_object().unwrap();
    assert_eq!(Vec::from_iter(failures.keys()), [expected_failure], "{summary}");
    assert!(!String::from_utf8(sandbox.read("abc.plan.toml")).unwrap().contains("clone"));
    assert!(!sandbox.path("result").exists());
}

#[test]
fn a_variant_that_crashes_is_rejected() {
    assert_faulty_variant_is_rejected("abort()", "crashed");
}

#[test]
fn a_variant_that_hangs_is_rejected() {
    assert_faulty_variant_is_rejected("system(\"sleep 600\")", "hung");
}

#[test]
fn a_variant_with_different_stdout_is_rejected() {
    assert_faulty_variant_is_rejected("puts(\"other\")", "differed");
}

#[test]
fn a_variant_with_a_different_output_file_is_rejected() {
    assert_faulty_variant_is_rejected("fputs(\"x\", fopen(\"result\", \"a\"))", "differed");
}

#[test]
fn a_workload_that_starts_threads_runs_serially() {
    let sandbox = Sandbox::new();
    let source = "#include <pthread.h>\nvoid *idle(void *p) { return p; }\n\
        int main(void) { pthread_t t; pthread_create(&t, 0, idle, 0); return pthread_join(t, 0); }";
    sandbox.write("main.c", source);
    let mut tuner = create_tuner(&sandbox, "$CC -O2 main.c -o prog", "./prog");
    assert_eq!(read_json(tuner.arg(SIZE_OBJECTIVE))["ran_one_at_a_time"], true);
}

#[test]
fn nondeterministic_output_is_an_error_unless_a_check_command_accepts_it() {
    let (sandbox, run) = (Sandbox::with_project(), "./prog 1; date +'took %N'");
    let mut tuner = create_tuner(&sandbox, SINGLE_COMMAND_BUILD, run);
    assert_fails_with(&mut tuner, &["took", "--ignore", "--check"]);
    assert!(!sandbox.path("abc.plan.toml").exists());
    tune_project(tuner.args(["--check", "grep -q took", SIZE_OBJECTIVE]));
}

/// The metric is lower if a function that never runs has a clone. The search covers only hot
/// functions, so the model's build is chosen in the first run and the existing plan in the second.
#[test]
fn the_model_and_the_existing_plan_are_built_and_timed() {
    let sandbox = Sandbox::with_project();
    let unused_functions = [SCALE_SOURCE, "int get_one(void) { return 1; }\n"].concat();
    sandbox.write("kernel.c", [sandbox.read("kernel.c"), unused_functions.into()].concat());
    let tune_for_symbol = |symbol: &str| {
        let run = format!("./prog; echo cost $((2 - $(grep -c {symbol} prog)))");
        let build = "$CC -O0 -c main.c && $CC -O2 -rdynamic main.o kernel.c -o prog";
        let mut tuner = sandbox.abc(&["tune", "--json", "--build", build, "--run", &run]);
        read_json(tuner.args([
            "--jobs=1",
            "--budget=1h",
            "--max-variants=0",
            "--max-rounds=2",
            r"--metric=cost (\d)",
        ]))
    };
    assert_eq!(tune_for_symbol("scale.abc_base")["chosen"], "model");
    assert_eq!(sandbox.read("abc.plan.toml"), b"version = 1\n");

    let plan = "version = 1 # a comment\n[[function]]\nname = 'get_one'\nrecipe = ['clone']\n";
    sandbox.write("abc.plan.toml", plan);
    let summary = tune_for_symbol("get_one.abc_base");
    assert!(summary["chosen"] == "existing" && summary["wins"] == true, "{summary}");
    assert_eq!(sandbox.read("abc.plan.toml"), plan.as_bytes());
}

/// In every workload, the metric halves if the program has a `.text.hot` section, which PGO adds.
#[test]
fn a_settings_file_gives_weights_a_holdout_a_metric_and_ignore_patterns() {
    let sandbox = Sandbox::with_project();
    let build =
        "$CC -O0 -c main.c && $CC -O2 -Wl,-z,keep-text-section-prefix main.o kernel.c -o prog";
    let run = "./prog; date +pid%N; echo cost $((2 - $(grep -c text.hot prog)))";
    let settings = format!(
        "\u{feff}version = 1\r\nbuild = '{build}'\r\nout = 'plans/mine.toml'\r\nholdout = '{run}'\r\n\
         max_variants = 2\r\nmax_rounds = 2\r\nbudget = '1h'\r\n\
         metric = 'cost (\\d)'\r\nignore = ['^pid.*']\r\nstrategy = 'genetic'\r\n\
         [[run]]\r\ncommand = '{run}'\r\nweight = 3\r\n[[run]]\r\ncommand = '{run} # again'\r\n"
    );
    sandbox.write("abc.toml", settings);
    let summary = tune_project(&mut sandbox.abc(&["tune", "--json", "--jobs=1"]));
    for key in ["gain", "holdout"] {
        assert!((summary[key]["estimate"].as_f64().unwrap() - 2.0).abs() < 1e-9, "{summary}");
    }
    assert_eq!(summary["sources"][0][0], "profile");
    assert!(
        sandbox.path("plans/mine.toml").exists() && sandbox.path("plans/mine.profdata").exists()
    );
}

#[test]
fn each_error_names_its_cause() {
    let sandbox = Sandbox::with_project();
    for (build, run, cause) in [
        ("echo broken >&2; false", "./prog 1", "broken"),
        ("clang-22 -O2 *.c -o prog", "./prog 1", "none of $CC"),
        ("$CC *.c -o prog", "./prog 1", "add -O2"),
        (SINGLE_COMMAND_BUILD, "true", "--run loads no program"),
        (SINGLE_COMMAND_BUILD, "./prog 1; exit 4", "status 4"),
    ] {
        assert_fails_with(&mut create_tuner(&sandbox, build, run), &[cause]);
    }
    assert_fails_with(
        create_tuner(&sandbox, SINGLE_COMMAND_BUILD, "./prog 1").arg("--output-file=main.c"),
        &["no workload writes --output-file main.c"],
    );
    assert_fails_with(&mut sandbox.abc(&["tune", "--run=./prog"]), &["--build"]);
}

#[test]
fn a_file_with_constant_folded_floats_gets_no_lto() {
    let sandbox = Sandbox::with_project();
    let folding_source = "#include <stdio.h>\nstatic double mad(double a, double b, double c) { return a * b + c; }\n\
        void print_sign(void) { printf(\"%d\", mad(0.1, 10, -1) > 0); }";
    sandbox.write("folded.c", folding_source);
    // LTO is selected because it removes this function.
    let statements = "a = a * b + c;".repeat(200);
    sandbox.write(
        "unfolded.c",
        format!("double unused(double a, double b, double c) {{ {statements} return a; }}"),
    );
    let build =
        "for f in *.c; do $CC -O2 -c $f; done && $CC main.o kernel.o folded.o unfolded.o -o prog";
    assert_eq!(
        read_json(create_tuner(&sandbox, build, "./prog 1").arg(SIZE_OBJECTIVE))["wins"],
        true
    );
    let pgo_lto = abc_plan::Plan::load(&sandbox.path("abc.plan.toml")).unwrap().pgo_lto.unwrap();
    let applies_to = |path: &str| pgo_lto.applies_to(path.as_ref());
    assert!(applies_to("/any/unfolded.c") && !applies_to("/any/folded.c"), "{pgo_lto:?}");
}

#[test]
fn a_users_file_at_the_path_of_the_plan_or_a_side_file_is_not_overwritten() {
    let sandbox = Sandbox::with_project();
    sandbox.write("settings.toml", "version = 1\nbuild = 'make'");
    sandbox.write("profile.toml", "version = 1");
    for name in ["page.html", "profile.profdata", "trials.journal"] {
        sandbox.write(name, "the user's data");
    }
    for name in ["settings.toml", "page.html", "profile.profdata", "trials.journal"] {
        let (original, plan_path) =
            (sandbox.read(name), std::path::Path::new(name).with_extension("toml"));
        assert_fails_with(
            create_tuner(&sandbox, "make", "./prog").arg("--out").arg(plan_path),
            &[name],
        );
        assert_eq!(sandbox.read(name), original);
    }
}

#[test]
fn a_build_that_outlasts_the_budget_is_killed_and_changes_no_file() {
    let sandbox = Sandbox::with_project();
    sandbox.write("slow.mk", "all: model.obj table\nmodel.obj: main.c\n\techo lost > $@\ntable:\n\t(echo half; sleep 600) > $@");
    sandbox.write("model.obj", "edited");
    let mut tuner =
        sandbox.abc(&["tune", "--build=make -f slow.mk", "--run=./prog", "--budget=1s"]);
    assert_fails_with(&mut tuner, &["--budget 1s ran out"]);
    assert!(sandbox.read("model.obj") == b"edited" && !sandbox.path("table").exists());
}

/// The metric halves if the program has a `.text.hot` section, which PGO adds.
#[test]
fn without_leaves_components_out_of_the_plan() {
    let sandbox = Sandbox::with_project();
    let tune_without = |components: &str| {
        let run = "./prog; echo cost $((2 - $(grep -c text.hot prog)))";
        let build =
            "$CC -O0 -c main.c && $CC -O2 -Wl,-z,keep-text-section-prefix main.o kernel.c -o prog";
        let mut tuner = create_tuner(&sandbox, build, run);
        let summary = read_json(tuner.args([r"--metric=cost (\d)", "--without", components]));
        (summary, abc_plan::Plan::load(&sandbox.path("abc.plan.toml")).unwrap())
    };
    let (summary, plan) = tune_without("lto,recipes");
    assert_eq!((&summary["chosen"], &summary["variants"]), (&json!("base"), &json!(0)));
    assert!(plan.entries.is_empty() && plan.default.is_some_and(|recipe| recipe.is_empty()));
    assert!(plan.pgo_lto.is_some_and(|config| config.profile.is_some() && !config.lto));

    // The existing plan is as good as any, but has a profile.
    let (summary, plan) = tune_without("pgo,lto");
    assert_variants_succeeded(&summary);
    assert_eq!(plan.pgo_lto, None);
}
