//! The wrapper accepts the compiler's arguments, and forwards its output, diagnostics and exit status.

mod installations;

use std::fs::File;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[test]
fn output_diagnostics_and_status_match_the_baseline() {
    let sandbox = Sandbox::new();
    sandbox.write("good.c", SCALE_SOURCE);
    sandbox.write("warns.c", "int f(void) { int unused; }\n");
    sandbox.write("syntax_error.c", "int f( {\n");
    sandbox.write(
        "backend_warning.c",
        "__attribute__((warning(\"no\"))) void g(void);\nvoid f(void) { g(); }\n",
    );
    sandbox.write(
        "pragma.c",
        "void g(int); void f(int n) {\n#pragma clang loop vectorize(enable)\nwhile (n--) g(n); }\n",
    );
    sandbox.write("unlinked.c", "int g(void); int main(void) { return g(); }\n");
    sandbox.write("plan.toml", "version = 1\ndefault = [\"clone\", \"width=8\"]");
    run_successfully(sandbox.baseline_compiler("unlinked.c").arg("-c"));
    for arguments in [
        "--version",
        "--help",
        "",
        "-O2",
        "-O2 -c missing.c",
        "-O2 --no-such-flag good.c",
        "-O2 -Wall -c warns.c",
        "-O2 -Wall -Werror -c warns.c",
        "-O2 -c syntax_error.c",
        "-O2 -c backend_warning.c",
        "-O2 -c pragma.c",
        "-O2 -Werror -c good.c warns.c",
        "-O2 -E good.c",
        "-O2 -MM -MT -O2 good.c",
        "-O2 -Werror -c -- good.c",
        "-O2 -c good.c -o",
        "-O2 -Werror unlinked.o",
    ] {
        let baseline =
            sandbox.command("clang-22").args(arguments.split_whitespace()).output().unwrap();
        let wrapped = sandbox
            .abc(&["cc"])
            .args(arguments.split_whitespace())
            .env("ABC_PLAN", "plan.toml")
            .output()
            .unwrap();
        assert_eq!(wrapped, baseline, "{arguments}");
    }
    assert!(!sandbox.path("log").exists());
}

#[test]
fn optimization_remarks_match_the_baseline() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("actions.c"));
    let flags = ["-c", "-Rpass=loop-vectorize|inline", "-Rpass-missed=inline"];
    let baseline = run_successfully(sandbox.baseline_compiler(&source).args(flags));
    assert!(!baseline.stderr.is_empty());
    assert_eq!(run_successfully(sandbox.compiler_with_recipe("", &source).args(flags)), baseline);
}

#[test]
fn diagnostics_on_a_terminal_keep_their_colors() {
    let sandbox = Sandbox::new();
    sandbox.write("warns.c", "int f(void) { int unused; return 0; }\n");
    let run_on_terminal = |compiler: &str| {
        read_stdout(
            sandbox
                .command("script")
                .args(["-qec", &format!("{compiler} -O2 -Wall -c warns.c"), "/dev/null"])
                .env("TERM", "xterm"),
        )
    };
    let baseline = run_on_terminal("clang-22");
    assert!(baseline.contains("\x1b["));
    assert_eq!(run_on_terminal(&format!("'{ABC}' cc")), baseline);
}

#[test]
fn every_entry_point_gives_the_same_object() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SCALE_SOURCE);
    sandbox.write("outer.rsp", "@inner.rsp\r\n");
    sandbox.write("inner.rsp", "\u{feff}\"-O3\"\r\n");
    symlink(ABC, sandbox.path("abc-cc")).unwrap();
    symlink("/usr/bin/clang-22", sandbox.path("cc")).unwrap();
    let expected = sandbox.compile_object(&mut sandbox.compiler_with_recipe("clone", "a.c"));
    assert!(expected != sandbox.compile_object(&mut sandbox.baseline_compiler("a.c")));
    for arguments in [
        &[ABC, "clang-22", "-O3"][..],
        &[ABC, "./cc", "-O3"],
        &[ABC, "cc", "@outer.rsp"],
        &[ABC, "cc", "-O0", "-Xlinker", "-E", "-Qunused-arguments", "-O3"],
        &[env!("CARGO_BIN_EXE_abc-cc"), "-O3"],
        &[sandbox.path("abc-cc").to_str().unwrap(), "-O3"],
    ] {
        let object = sandbox.compile_object(
            sandbox
                .command(arguments[0])
                .args(&arguments[1..])
                .arg("a.c")
                .env("ABC_PLAN", "plan.toml"),
        );
        assert!(object == expected, "{arguments:?}");
    }
}

#[test]
fn abc_cxx_and_abc_fc_compile_their_languages() {
    let sandbox = Sandbox::new();
    for (compiler, source) in [
        (env!("CARGO_BIN_EXE_abc-cxx"), get_input_path("objects.cpp")),
        (env!("CARGO_BIN_EXE_abc-fc"), get_input_path("floats.f90")),
    ] {
        let result =
            sandbox.compile_and_run(sandbox.command(compiler).args(["-O3", "-w", &source]));
        assert_eq!(result, sandbox.compile_and_run(sandbox.baseline_compiler(&source).arg("-w")));
    }
}

#[test]
fn an_unsupported_compiler_is_rejected_by_name() {
    assert_fails_with(&mut Sandbox::new().abc(&["gcc", "-O2", "a.c"]), &["`gcc`", "clang-22"]);
}

#[test]
fn a_missing_compiler_error_has_the_install_command() {
    for level in ["-O0", "-O2"] {
        assert_fails_with(
            Sandbox::new().abc(&["cc", level, "a.c"]).env("PATH", "/nowhere"),
            &["clang-22", "apt-get install"],
        );
    }
}

/// Asserts that `compiler` silently writes the `baseline` object, and logs each of `phrases`.
fn assert_fell_back(
    sandbox: &Sandbox,
    compiler: &mut std::process::Command,
    baseline: &[u8],
    phrases: &[&str],
) {
    let output = run_successfully(compiler.args(["-c", "-o", "fallback.o"]));
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b""[..], &b""[..]));
    assert!(sandbox.read("fallback.o") == baseline);
    let log = String::from_utf8(sandbox.read("log")).unwrap();
    assert!(phrases.iter().all(|phrase| log.contains(phrase)), "{log}");
    let names =
        std::fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    // The failed run leaves no temporary object.
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("fallback")).count(), 1);
}

#[test]
fn a_timeout_falls_back_even_if_the_source_is_stdin() {
    let sandbox = Sandbox::new();
    sandbox.write("plan.toml", "version = 1\ndefault = [\"clone\", \"unroll=8\"]");
    let open_source = || File::open(get_input_path("actions.c")).unwrap();
    let flags = ["-O3", "-I", &get_input_path(""), "-x", "c", "-"];
    let baseline =
        sandbox.compile_object(sandbox.command("clang-22").args(flags).stdin(open_source()));
    let mut compiler = sandbox.abc(&["cc"]);
    compiler
        .args(flags)
        .stdin(open_source())
        .env("ABC_PLAN", "plan.toml")
        .env("ABC_TIMEOUT", "0.001");
    assert_fell_back(&sandbox, &mut compiler, &baseline, &["ABC_TIMEOUT", "clone, unroll=8"]);
}

#[test]
fn a_crash_falls_back() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SCALE_SOURCE);
    let baseline = sandbox.compile_object(&mut sandbox.baseline_compiler("a.c"));
    let crashes_with_plugin = "#!/bin/sh\ncase $* in *-fpass-plugin=*) echo crash >&2; kill -SEGV $$;; esac\nexec /usr/bin/clang-22 \"$@\"\n";
    sandbox.write("script", crashes_with_plugin);
    // Copied by another process, so that no thread of this one holds it open for writing.
    run_successfully(sandbox.command("cp").args(["script", "clang-22"]));
    std::fs::set_permissions(sandbox.path("clang-22"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_fell_back(
        &sandbox,
        &mut sandbox.abc(&["./clang-22", "-O3", "a.c"]),
        &baseline,
        &["SIGSEGV", "a.c"],
    );
}

#[test]
fn a_dash_inside_a_quoted_argument_does_not_read_stdin() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SCALE_SOURCE);
    sandbox.write("flags.rsp", "-O2 \"-IProject - Copy\" -c a.c");
    assert_eq!(
        read_stdout(sandbox.command("sh").args([
            "-c",
            "echo unread | { \"$0\" cc @flags.rsp; cat; }",
            ABC
        ])),
        "unread\n"
    );
}

#[test]
fn the_plugin_is_an_immutable_memory_file() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("script", "#!/bin/sh\nplugin=${1#-fpass-plugin=}\nreadlink $plugin\n\
        if printf x 1<>$plugin || printf x >>$plugin; then echo changed; fi 2>/dev/null\nexec /usr/bin/clang-22 \"$@\"\n");
    let output = sandbox.run_shell("install script clang-22; abc ./clang-22 -O2 -c scale.c");
    assert_eq!(output, "/memfd:abc (deleted)\n");
    assert_eq!(sandbox.list_cloned_functions("scale.o"), ["scale"]);
}

#[test]
fn fifo_device_and_symlink_outputs_match_the_baseline() {
    let sandbox = Sandbox::with_scale();
    // The multiply-add makes the compiler run several times under the plan.
    sandbox.write("a.c", "double axpy(double a, double x, double y) { return a * x + y; }");
    sandbox.write("plan.toml", "version = 1\n[base]\nlto = true\nfiles = ['a.c', 'scale.c']");
    let write_outputs = |compiler: &str| {
        sandbox.run_shell(&format!(
            "rm -f fifo link target; mkfifo fifo; echo old >target; ln -s target link
            {compiler} -O2 -c a.c -o /dev/null; {compiler} -O2 main.c scale.c -o /dev/null
            timeout 60 cat fifo >copy & timeout 60 env {compiler} -O2 -c a.c -o fifo; wait $!; nm -j copy
            {compiler} -O2 -c a.c -o /dev/stdout | cat >copy; nm -j copy
            {compiler} -O2 -c a.c -o link; nm -j link; head -c 4 target; stat -c %F fifo link /dev/null"
        ))
    };
    let expected = write_outputs("clang-22");
    assert_eq!(write_outputs("abc-cc"), expected);
    assert_eq!(write_outputs("ABC_PLAN=plan.toml abc-cc"), expected);
}

#[test]
fn freestanding_code_gets_no_clones() {
    let sandbox = Sandbox::with_scale();
    for (flag, clone_count) in [("-fhosted", 1), ("-ffreestanding", 0)] {
        sandbox.compile_object(sandbox.compiler_with_recipe("clone", "scale.c").arg(flag));
        assert_eq!(sandbox.list_cloned_functions("out.o").len(), clone_count, "{flag}");
    }
}
