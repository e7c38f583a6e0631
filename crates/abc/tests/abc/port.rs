//! `abc port scan`, `check` and `c`.

mod coverage;
pub mod helpers;
mod isolation;

use std::fs;

use serde_json::json;

use crate::support::*;
use helpers::{assert_contains, collect_field, create_port_sandbox, run_check};

/// Copies the file `source` to `destination`, with each of `replacements` applied.
fn copy_with_edits(
    sandbox: &Sandbox,
    source: &str,
    destination: &str,
    replacements: &[(&str, &str)],
) {
    let mut text = String::from_utf8(sandbox.read(source)).unwrap();
    for (old, new) in replacements {
        assert!(text.contains(old), "{source} does not contain `{old}`");
        text = text.replace(old, new);
    }
    sandbox.write(destination, text);
}

#[test]
fn scan_ranks_routines_and_lists_their_globals() {
    let sandbox = create_port_sandbox();
    let hot_loop = "      DO 5 K = 1, 9000000\n    5 RESID = SQRT(RESID + K)\n      LAST = ISTEP";
    copy_with_edits(&sandbox, "grid.f", "slow.f", &[("      LAST = ISTEP", hot_loop)]);
    let report =
        read_json(&mut sandbox.shell("abc port scan --fortran slow.f --stdin short.txt --json"));
    let relax = &report["routines"][0];
    assert_eq!(relax["name"], "relax");
    assert!(relax["share"].is_f64(), "{relax}");
    let globals = &relax["globals"];
    assert_eq!(
        collect_field(globals, "name"),
        json!(["corner", "u", "v", "ncalls", "last", "omega"])
    );
    assert_eq!(collect_field(globals, "reads"), json!([true, true, true, true, false, true]));
    assert_eq!(collect_field(globals, "writes"), json!([false, false, true, true, true, false]));
    assert_eq!(globals[1]["declaration"], "real(8) :: u(0:5, -1:3)");
    assert_eq!(globals[1]["equivalent_to"], json!(["corner"]));
    assert_eq!(collect_field(&report["varying_blocks"], "name"), json!(["COMMON /grid/"]));
    assert_contains(&report["routines"], "SAVE in tick");
    assert_contains(&report["routines"], "real(8) :: a(lda, *)");

    let text = sandbox.run_shell("abc port scan --fortran items.f90 --routine drive");
    assert!(text.contains("real(8) :: column(3, 300)") && text.contains("module shared"), "{text}");
}

#[test]
fn common_porting_bugs_are_detected_and_diagnosed() {
    let sandbox = create_port_sandbox();
    let report =
        run_check(&sandbox, "--fortran grid.f --port grid.c --stdin short.txt --save calls", 0);
    assert_eq!(collect_field(&report["routines"], "compared"), json!([6, 6, 6]));
    assert_eq!((&report["program"], &report["notes"]), (&json!("equal"), &json!([])));

    fs::remove_file(sandbox.path("grid.f")).unwrap();
    let find_failure = |options: &str| {
        run_check(&sandbox, &format!("--load calls --port grid.c {options}"), 1)["failure"].take()
    };
    for (bug, routine, call_number, elements, diagnosis) in [
        ("LOWER_BOUND", "relax", 1, json!(["v(1,2)"]), "offset by (+1,+0)"),
        ("ROW_MAJOR", "mix", 1, json!(["a(2,1)"]), "transposed"),
        ("OFF_BY_ONE", "mix", 1, json!(["b(5)"]), "offset by (+1)"),
        ("COMMON_LAYOUT", "relax", 2, json!(["ncalls", "last"]), "several layouts"),
        ("UNDERRUN", "mix", 1, json!(["before its start"]), "writes before"),
        ("COUNTER", "tick", 4, json!(["nticks", "total"]), r#""fortran":"110""#),
        ("COUNTER -DSTATIC_NAME=renamed", "tick", 4, json!(["total"]), "blank COMMON"),
        ("CRASH", "relax", 1, json!([]), "crashes with signal 11"),
        ("EXIT", "relax", 1, json!([]), "stops the program"),
    ] {
        let failure = find_failure(&format!("--cflags='-DBUG={bug}'"));
        let actual =
            (&failure["routine"], &failure["call"], collect_field(&failure["differences"], "at"));
        assert_eq!(actual, (&json!(routine), &json!(call_number), elements), "{bug}");
        assert_contains(&failure, diagnosis);
    }
    assert_contains(&find_failure("--cflags=-DBY_VALUE")["hints"], "passes m by reference");
    let failure = find_failure("--routine RELAX --cflags=-DBUG=HANG --timeout 2s");
    assert_contains(&failure["event"], "still running");
}

#[test]
fn tolerances_apply_and_an_unmatched_static_limits_the_replay() {
    let sandbox = create_port_sandbox();
    let options =
        "--fortran grid.f --stdin short.txt --stdin long.txt --save calls --routine relax,tick";
    assert_eq!(
        collect_field(&run_check(&sandbox, options, 0)["routines"], "calls"),
        json!([606, 606])
    );
    let options = "--load calls --port grid.c --routine relax --cflags=-DBUG=TWO_ULPS";
    run_check(&sandbox, &format!("{options} --ulps 1"), 1);
    run_check(&sandbox, &format!("{options} --ulps 2"), 0);
    run_check(&sandbox, &format!("{options} --relative 1e-15"), 0);

    let options = "--load calls --port grid.c --routine tick --cflags=-DSTATIC_NAME=renamed";
    let report = run_check(&sandbox, options, 0);
    assert_eq!(report["routines"][0]["compared"], 206);
    assert_contains(&report["notes"], "nticks");
}

#[test]
fn bug_in_an_unsampled_call_is_detected_by_the_whole_program_run() {
    let sandbox = create_port_sandbox();
    let options = "--fortran grid.f --port grid.c --stdin long.txt --cflags=-DBUG=IN_CALL_500";
    let report = run_check(&sandbox, options, 1);
    assert_eq!(report["program"], "differs");
    assert_eq!(report["failure"]["differences"][0]["at"], "all(30)");
    let failure =
        &run_check(&sandbox, &format!("{options} --routine relax --calls 2,490-510"), 1)["failure"];
    assert_eq!(failure["call"], 500);
    assert_eq!(collect_field(&failure["differences"], "at"), json!(["u(5,3)"]));
}

#[test]
fn fortran_77_with_crlf_and_a_byte_order_mark_is_translated() {
    let sandbox = create_port_sandbox();
    let source = String::from_utf8(sandbox.read("grid.f")).unwrap().replace('\n', "\r\n");
    sandbox.write("my code/the grid.f", format!("\u{feff}{source}"));
    sandbox.write("timer.f", "      SUBROUTINE TIMER(T)\n      CALL CPU_TIME(T)\n      END\n");
    let stdout =
        sandbox.run_shell("abc port c --fortran 'my code/the grid.f' timer.f --out 'my port'");
    assert!(stdout.contains("timer.f is declared in fortran.h, but not translated"), "{stdout}");
    assert!(stdout.contains("CPU_TIME"), "{stdout}");
    let options = "--fortran my*/*.f --port my*/*.c --stdin short.txt";
    let routines = &run_check(&sandbox, options, 0)["routines"];
    assert_eq!(
        collect_field(routines, "name"),
        json!(["relax", "mix", "tick", "sweep", "root_mean", "twist"])
    );
    assert_eq!(collect_field(routines, "verdict"), json!(vec!["equal"; 6]));
    sandbox.run_shell("clang-22 -fsyntax-only -xc my*/fortran.h");

    // Inject a bug: the port returns normally instead of taking the alternate return.
    copy_with_edits(
        &sandbox,
        "my port/the grid.c",
        "my port/the grid.c",
        &[("return 1;", "return 0;")],
    );
    let failure = &run_check(&sandbox, options, 1)["failure"];
    assert_eq!((&failure["routine"], &failure["call"]), (&json!("sweep"), &json!(3)));
    assert_fails_with(
        &mut sandbox.shell("abc port c --fortran my*/*.f timer.f --out 'my port'"),
        &["the grid.c", "--force"],
    );
}

#[test]
fn all_modern_fortran_types_are_compared() {
    let sandbox = create_port_sandbox();
    let report = run_check(&sandbox, "--fortran modern.f90 --port modern.f90 --save calls", 0);
    assert_eq!(collect_field(&report["routines"], "compared"), json!([6, 6, 3, 3, 3, 3, 3, 3, 9]));
    let mutations = [
        ("tiny + 1_1", "tiny"),
        ("3037000500_16", "3_16"),
        ("-half", "half"),
        ("long / 3", "long * 0.3333333333333333d0"),
        ("cmplx(scale, 1)", "cmplx(scale, 2)"),
        ("wide / 7", "wide"),
        ("glyphs(2:2) // glyphs(1:1)", "glyphs"),
        ("halves(2) + 1_2", "2"),
        ("label(2)(2:3)", "label(2)(1:2)"),
        ("a(0:, :)", "a(-1:, :)"),
        ("flux(2, 1) + step", "flux(2, 1)"),
        ("step < 2", "step < 1"),
        ("node(step, head)", "node(-step, head)"),
        ("resized(0:step + 1)", "resized(0:step)"),
        ("real(step)]", "0.0]"),
        ("// '!'", "// '?'"),
        ("side + 1", "side + 2"),
        ("i * i,", "i + i,"),
        ("source=0.5", "source=0.25"),
    ];
    copy_with_edits(&sandbox, "modern.f90", "mutant.f90", &mutations);
    for (routine, expected_elements) in [
        ("kinds", "glyphs half halves(2) huge_integer label(2) long tiny wide words(2) z"),
        ("section", "a(0,1) b(1,1) field(-1,3)"),
        ("world::update_cells", "cells(-1)%alive cells(0)%flux(2,1)"),
        ("grow", "figure%extension(2) head%key history(2) resized title"),
        ("ramp", "values(1)"),
        ("allocate_values", "result(1)"),
    ] {
        let report =
            run_check(&sandbox, &format!("--load calls --port mutant.f90 --routine {routine}"), 1);
        let differences = report["failure"]["differences"].as_array().unwrap();
        let mut elements: Vec<_> =
            differences.iter().map(|difference| difference["at"].as_str().unwrap()).collect();
        elements.sort();
        assert_eq!(elements.join(" "), expected_elements);
    }
}

#[test]
fn reordered_array_is_equal_under_unordered_and_sum() {
    let sandbox = create_port_sandbox();
    sandbox.run_shell(
        "abc port c --fortran modern.f90 --out .; clang++-22 -fsyntax-only -xc++ fortran.h",
    );
    let report = run_check(&sandbox, "--fortran modern.f90 --port modern.c --save calls", 0);
    assert_eq!(collect_field(&report["routines"], "compared"), json!([3, 3, 3, 3]));
    let reversed = "--load calls --port modern.c --cflags=-DINDEX=5-i";
    run_check(&sandbox, reversed, 1);
    run_check(&sandbox, &format!("{reversed} --unordered bank"), 0);
    // The same weights and ids, but paired differently.
    run_check(&sandbox, &format!("{reversed} --cflags=-DID=5-i --unordered bank"), 1);
    run_check(&sandbox, &format!("{reversed} --cflags=-DID=5-i --sum bank"), 0);
    let report = run_check(&sandbox, &format!("{reversed} --cflags=-DID=i+1 --sum bank"), 1);
    assert_contains(&report["failure"], r#""at":"sum(bank%id)","count":1,"fortran":"10""#);
}

#[test]
fn uncaptured_state_makes_a_routine_unchecked_and_not_different() {
    let sandbox = Sandbox::new();
    let routines = "subroutine noisy(x, n)\ncall random_number(x)\nn = n + 1\nend\n\
        subroutine fatal(n)\ncommon k\nk = n\nstop\nend\nsubroutine idle\nend\n";
    sandbox.write("routines.f90", routines);
    sandbox
        .write("main.f90", "n = 0\ncall random_number(x)\ncall noisy(x, n)\ncall fatal(n)\nend\n");
    let options = "--fortran main.f90 routines.f90 --port routines.f90 --routine noisy,fatal,idle --save calls";
    let report = run_check(&sandbox, options, 2);
    assert_eq!(
        collect_field(&report["routines"], "verdict"),
        json!(["unchecked", "equal", "unchecked"])
    );
    assert_contains(&report["notes"], "the Fortran itself gives different values of x");
    assert_contains(&report["notes"], "never calls idle");
    run_check(&sandbox, "--load calls --port routines.f90 --routine noisy --ignore-variables x", 0);

    sandbox.write("mutant.f90", routines.replace("k = n\nstop", "k = 7"));
    let failure =
        &run_check(&sandbox, "--load calls --port mutant.f90 --routine fatal", 1)["failure"];
    assert_contains(&failure["event"], "where Fortran stops");
    assert_eq!(collect_field(&failure["differences"], "at"), json!(["k"]));
}

#[test]
fn errors_exit_with_status_2_and_name_their_cause() {
    let sandbox = create_port_sandbox();
    run_check(&sandbox, "--fortran grid.f --stdin short.txt --save calls", 0);
    let captures = sandbox.read("calls");
    sandbox.write("truncated", &captures[..captures.len() - 9]);
    sandbox.write("version_9", [&captures[..12], &[9], &captures[13..]].concat());
    sandbox.write("syntax_error.c", "void relax_(");
    sandbox.write("misnamed.c", "void relax(void) {}");
    sandbox
        .write("mangled.cpp", "extern \"C\" void tick_(int *) {}\nvoid relax_(int *, double *) {}");
    sandbox.write("missing_module.f90", "use absent\nend\n");
    for (options, message) in [
        ("--fortran missing.f --port grid.c", "cannot read missing.f"),
        ("--fortran missing_module.f90 --port grid.c", "no source produces absent.mod"),
        ("--fortran grid.f --save grid.c", "is not a capture file"),
        ("--fortran grid.f --port grid.c", "End of file"),
        (
            "--fortran grid.f --port grid.c --args a --args b --args c --stdin short.txt --stdin short.txt",
            "cannot be paired",
        ),
        ("--load calls --port syntax_error.c", "syntax_error.c:1"),
        (
            "--load calls --port misnamed.c --routine relax",
            "does not define relax_, though it defines relax",
        ),
        ("--load calls --port mangled.cpp", "does not define relax_; C++ and CUDA need extern"),
        ("--load calls --port misnamed.c --routine relx", "no routine relx"),
        ("--load calls --port grid.c --ignore-variables typo", "no variable or checkpoint typo"),
        ("--load calls --port grid.c --fortran modern.f90", "different sources"),
        ("--load truncated --port grid.c", "cannot read the captures"),
        ("--load version_9 --port grid.c", "version 9"),
    ] {
        assert_contains(&run_check(&sandbox, options, 2)["error"], message);
    }
}

#[test]
fn interleaved_c_output_and_writes_past_a_routines_common_layout_are_compared() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.f90",
        "common /c/ k, tail(2)\nprint *, 'a'\ncall report\nprint *, 'b', k\nend\n\
         subroutine report\ncommon /c/ n\nn = 2\nprint *, 1.5\nend\n",
    );
    sandbox.write(
        "report.c",
        r#"#include <stdio.h>
        extern int c_[];
        void report_(void) { c_[0] = 2, c_[2] = TAIL; printf("%f\n", NUMBER); }"#,
    );
    let check_with_flags = |flags: &str, exit_code| {
        run_check(
            &sandbox,
            &format!("--fortran main.f90 --port report.c --cflags='{flags}'"),
            exit_code,
        )
    };
    check_with_flags("-DTAIL=0 -DNUMBER=1.5", 0);
    for (flags, element) in
        [("-DTAIL=0 -DNUMBER=1.501", "line 2"), ("-DTAIL=1 -DNUMBER=1.5", "tail(2)")]
    {
        let report = check_with_flags(flags, 1);
        assert_eq!(collect_field(&report["failure"]["differences"], "at"), json!([element]));
    }
}

#[test]
fn wrong_initializers_and_common_block_overruns_are_detected() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.f90",
        "call fill\nend\nsubroutine fill\ncommon /grid/ a(3) /table/ d(2)\ninteger :: k = 1\nk = k + 1\na = d(2) * k\nend\n\
         block data\ncommon /table/ d(2)\ndata d /1, 2/\nend",
    );
    sandbox.write(
        "correct.c",
        "extern float grid_[];\nfloat table_[2] = {1, 2};\n\
         void fill_(void) { static int k = 1; k++; for (int i = 0; i < 3; i++) grid_[i] = table_[1] * k; }",
    );
    run_check(&sandbox, "--fortran main.f90 --port correct.c --routine fill --save calls", 0);
    for (old, new, element) in [
        ("i < 3", "i < 4", "past its end"),
        ("{1, 2}", "{2, 1}", "d(1)"),
        ("k = 1", "k = 0", "\"k\""),
    ] {
        copy_with_edits(&sandbox, "correct.c", "mutant.c", &[(old, new)]);
        assert_contains(&run_check(&sandbox, "--load calls --port mutant.c", 1), element);
    }
}

#[test]
fn inquiry_functions_and_a_last_line_without_a_newline_are_translated() {
    let sandbox = Sandbox::new();
    let lines = [
        "DOUBLE PRECISION D(3)",
        "CALL LIMITS(3D0, D, R)",
        "PRINT *, 'HUGE(R)', INT(COSH(R))",
        "END",
        "SUBROUTINE LIMITS(X, D, R)",
        "IMPLICIT NONE",
        "DOUBLE PRECISION X, D(3)",
        "REAL R",
        "D(1) = 1.0 + 3.0 * EPSILON(X)",
        "D(2) = HUGE(D(1))",
        "D(3) = tiny(1D0)",
        "R = EPSILON(R) + TINY(1.0) * HUGE(1.0)",
        "END",
    ];
    sandbox.write("limits.f", lines.map(|line| format!("      {line}")).join("\n"));
    sandbox.run_shell("abc port c --fortran limits.f");
    let report = run_check(&sandbox, "--fortran limits.f --port port/limits.c", 0);
    assert_eq!(collect_field(&report["routines"], "compared"), json!([1]));
}
