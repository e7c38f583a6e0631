//! An invalid plan, model or variable gives an error that names it and the cause.

use crate::support::*;

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int f(int x) { return x + 1; }");
    sandbox
}

fn assert_rejected(variable: &str, contents: &[u8], cause: &str) {
    let sandbox = create_sandbox();
    sandbox.write("bad.file", contents);
    assert_fails_with(
        sandbox.compiler_with_model("a.c").arg("-c").env(variable, "bad.file"),
        &["bad.file", cause],
    );
    assert!(!sandbox.path("a.o").exists());
}

#[test]
fn invalid_plans_are_rejected() {
    let entry = "[[function]]\nname = \"f\"\nrecipe = []\n";
    for (text, cause) in [
        ("version = 2\nfuture_key = 1", "version 2 is newer"),
        ("", "`version = 1`"),
        ("version = 1\ndefault = [\"clone\"", "line 2"),
        ("version = 1\ndefault = [\"newgvn\"]", "unknown action `newgvn`"),
        ("version = 1\ndefault = [\"unroll=3\"]", "choose from unroll=2, unroll=4"),
        ("version = 1\n[[function]]\nname = \"f\"\nrecipes = []", "unknown field `recipes`"),
        (&format!("version = 1\n{entry}{entry}"), "two entries"),
        (&format!("version = 1\ndefault = {:?}", ["pass=gvn"; 65]), "over the limit"),
    ] {
        assert_rejected("ABC_PLAN", text.as_bytes(), cause);
    }
    assert_rejected("ABC_PLAN", b"\xff\xfev\0", "not UTF-8");
}

#[test]
fn invalid_models_are_rejected() {
    let model = std::fs::read(get_repository_path("models/default.abcmodel")).unwrap();
    let with_byte =
        |index: usize, byte: u8| [&model[..index], &[byte], &model[index + 1..]].concat();
    assert_rejected("ABC_MODEL", &with_byte(8, 2), "version 2 is newer");
    assert_rejected("ABC_MODEL", &with_byte(model.len() - 1, !model[model.len() - 1]), "corrupt");
    assert_rejected("ABC_MODEL", &model[..model.len() - 1], "corrupt");
    assert_rejected("ABC_MODEL", &model[..10], "truncated");
    assert_rejected("ABC_MODEL", b"version = 1", "not an abc model");
}

#[test]
fn invalid_variables_are_rejected() {
    let sandbox = create_sandbox();
    for (variable, value, cause) in [
        ("ABC_PLAN", "absent.toml", "No such file"),
        ("ABC_MODEL", "/dev/zero", "over the limit"),
        ("ABC_DISABLE", "clones", "unknown action"),
        ("ABC_TIMEOUT", "-1", "negative"),
    ] {
        assert_fails_with(sandbox.compiler_with_model("a.c").env(variable, value), &[value, cause]);
    }
}

#[test]
fn a_secondary_output_never_overwrites_a_users_file() {
    let sandbox = Sandbox::new();
    let user_svg = "<svg xmlns=\"http://www.w3.org/2000/svg\"><text>user text</text></svg>";
    for (name, arguments) in [
        ("notes.svg", ["train", "--out=notes.abcmodel"]),
        ("contenders.svg", ["evidence", "--out=."]),
        ("evidence.json", ["evidence", "--out=."]),
    ] {
        sandbox.write(name, user_svg);
        assert_fails_with(&mut sandbox.abc(&arguments), &["abc did not write", name]);
        assert_eq!(sandbox.read(name), user_svg.as_bytes());
    }
    // abc's own chart may be replaced, so training fails at its next check instead.
    sandbox.write("notes.svg", std::fs::read(get_repository_path("models/default.svg")).unwrap());
    assert_fails_with(&mut sandbox.abc(&["train", "--out=notes.abcmodel"]), &["no trials"]);
    assert_fails_with(
        &mut sandbox.abc(&["eval", "--model=notes.svg", "--out=./notes.svg"]),
        &["is in use"],
    );
}

#[test]
fn a_plan_can_have_a_byte_order_mark_and_crlf_line_endings() {
    let sandbox = create_sandbox();
    let expected = sandbox.compile_object(&mut sandbox.compiler_with_recipe("clone", "a.c"));
    sandbox.write("saved.toml", "\u{feff}version = 1\r\n\r\n[[function]]\r\nname = 'f'\r\nfile = './a.c'\r\nrecipe = [\r\n\t'clone',\r\n]");
    assert!(
        sandbox.compile_object(sandbox.compiler_with_model("a.c").env("ABC_PLAN", "saved.toml"))
            == expected
    );
}

#[test]
fn a_plan_cannot_inject_options_or_commands() {
    for action in [
        "-print-after-all",
        "pass=dot-cfg",
        "pass=gvn,dot-cfg",
        "unroll=2 -load=x.so",
        "tune=$(touch x)",
    ] {
        assert_rejected(
            "ABC_PLAN",
            format!("version = 1\ndefault = [{action:?}]").as_bytes(),
            "unknown action",
        );
    }
    assert_rejected(
        "ABC_PLAN",
        b"version = 1\n[base]\nfiles = []\nflags = ['-MD']",
        "unknown field `flags`",
    );

    // The profile's path is the only text of a plan that reaches a command line.
    let sandbox = Sandbox::with_scale();
    sandbox.run_shell("clang-22 -O2 -fprofile-generate=counts main.c scale.c; ./a.out; llvm-profdata-22 merge counts -o merged");
    let name = "@x -MD -Wl,-Map=x;touch x $(touch x)";
    sandbox.write(name, sandbox.read("merged"));
    sandbox.write("plan.toml", format!(
        "version = 1\n[[function]]\nname = {name:?}\nrecipe = ['clone']\n[base]\nlto = true\nprofile = {name:?}\nfiles = ['scale.c', {name:?}]"
    ));
    let files_before = sandbox.run_shell("ls");
    assert_eq!(sandbox.run_shell("ABC_PLAN=plan.toml abc-cc -O2 main.c scale.c; ./a.out"), "6");
    assert_eq!(sandbox.run_shell("ls"), files_before);
}
