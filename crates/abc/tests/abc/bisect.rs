//! `abc bisect`.

use serde_json::{Value, json};

use crate::support::*;

fn create_bisector(sandbox: &Sandbox, build: &str, run: &str) -> std::process::Command {
    sandbox.abc(&["bisect", "--build", build, "--run", run])
}

/// Returns a `[name, recipe]` pair for each failing entry.
fn list_failing_entries(diagnosis: &Value) -> Value {
    let entries = diagnosis["culprits"].as_array().unwrap().iter();
    entries.map(|entry| json!([entry["name"], entry["recipe"]])).collect()
}

/// A shift by 33 is undefined: a vector shift gives 0, and a scalar shift shifts by 1.
const SHIFT_SOURCE: &str = "void shift(unsigned *a, unsigned *by, int n) { for (int i = 0; i < n; i++) a[i] >>= by[i]; }\n";

#[test]
fn reports_the_function_the_action_and_the_undefined_behavior() {
    let sandbox = Sandbox::new();
    sandbox.write("shift.c", [SCALE_SOURCE, SHIFT_SOURCE].concat());
    sandbox.write("main.c", "#include <stdio.h>\nvoid shift(unsigned *, unsigned *, int);\nunsigned a[64] = {64}, by[64] = {33};\n\
        int main(void) { shift(a, by, 64); printf(\"%u\", a[0]); }");
    sandbox.write("Makefile", "CFLAGS = -O2 -Wall -Werror\nmain: main.o shift.o");
    sandbox
        .write("plan.toml", "version = 1\ndefault = ['skip=slp', 'skip=vectorize', 'tail-dup=10']");
    let text =
        read_stdout(create_bisector(&sandbox, "make", "./main").env("ABC_PLAN", "plan.toml"));
    for phrase in [
        "shift in ",
        "shift.c: skip=vectorize\n",
        "ABC_DISABLE=skip=vectorize\n",
        "restores the baseline's result",
        "your program's undefined behaviour",
        "shift exponent 33",
    ] {
        assert!(text.contains(phrase), "no `{phrase}` in: {text}");
    }
    assert!(!sandbox.path("main").exists());
}

#[test]
fn finds_the_models_action_under_lto_and_the_sanitizers_stay_clean() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("other.c", SCALE_SOURCE.replace("scale", "other"));
    let build = "$CC -O2 -flto=thin -rdynamic main.c scale.c other.c";
    let run = "./a.out; date +%N; nm a.out | grep -c scale.abc_base";
    let result =
        read_json(create_bisector(&sandbox, build, run).args(["--json", "--ignore", "[0-9]{9}$"]));
    let diagnosis = &result["diagnosis"];
    assert_eq!(list_failing_entries(diagnosis), json!([["scale", ["clone"]]]));
    assert_eq!(
        [&diagnosis["disable"], &diagnosis["is_cured"], &diagnosis["sanitizers"]],
        [&json!("clone"), &json!(true), &json!("clean")]
    );
}

#[test]
fn reports_no_difference_invalid_commands_and_a_difference_from_lto() {
    let (sandbox, build) = (Sandbox::with_scale(), "$CC -O2 main.c scale.c");
    assert!(
        read_stdout(&mut create_bisector(&sandbox, build, "./a.out")).contains("the same result")
    );
    for (build, run, phrase) in [
        ("$CC absent.c", "./a.out", "unmodified compiler too"),
        (build, "./absent", "cannot execute --run `./absent`"),
        (build, "date +%N", "--ignore"),
        ("$CC main.c scale.c", "./a.out", "compiled no function"),
    ] {
        assert_fails_with(&mut create_bisector(&sandbox, build, run), &[phrase]);
    }
    sandbox.write(
        "plan.toml",
        "version = 1\ndefault = []\n[base]\nlto = true\nfiles = ['main.c', 'scale.c']",
    );
    sandbox.write("scale.c", SCALE_SOURCE);
    let text = read_stdout(
        create_bisector(&sandbox, build, "nm a.out | grep -c ' D a$'").env("ABC_PLAN", "plan.toml"),
    );
    assert!(text.contains("[base]"), "{text}");
}

#[test]
fn rebuilds_and_sanitizes_a_shared_library_that_has_no_object_files() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("main.c", SCALE_CALLER_SOURCE.replace("998 + argc", "999 + argc"));
    sandbox.write(
        "Makefile",
        "main: main.c libscale.so\n\t$(CC) -O2 main.c ./libscale.so -o $@\n\
        libscale.so: scale.c\n\t$(CC) -O2 -shared -fPIC -Wl,--no-undefined $< -o $@",
    );
    sandbox.run_shell("make CC=clang-22");
    let result = read_json(
        create_bisector(&sandbox, "make", "./main; nm *.so | grep -c abc_base").arg("--json"),
    );
    assert_eq!(list_failing_entries(&result["diagnosis"]), json!([["scale", ["clone"]]]));
    assert_eq!(result["diagnosis"]["sanitizers"]["undefined"]["is_in_suspect"], true, "{result}");
}
