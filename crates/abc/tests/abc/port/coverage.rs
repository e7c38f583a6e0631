//! `abc port check` reports a result that it could not compare as unchecked, never as equal.

use serde_json::{Value, json};

use super::helpers::{assert_contains, collect_field, run_check};
use crate::support::*;

/// A replay cannot reproduce this function, since the main program has advanced the generator.
const RANDOM_FUNCTION: &str = "function draw()\ncall random_number(draw)\nend\n";

fn create_sandbox(fortran_source: &str, c_source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.f90", fortran_source);
    sandbox.write(
        "port.c",
        format!("#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n{c_source}"),
    );
    sandbox
}

#[track_caller]
fn check_c_port(sandbox: &Sandbox, options: &str, expected_exit_code: i32) -> Value {
    run_check(sandbox, &format!("--fortran main.f90 --port port.c {options}"), expected_exit_code)
}

fn create_random_program(output_statements: &str) -> String {
    format!(
        "call random_number(x)\ntotal = draw() + draw()\n{output_statements}\nend\n{RANDOM_FUNCTION}"
    )
}

#[test]
fn whole_program_covers_a_routine_only_if_the_output_depends_on_it() {
    let constant_port = "float draw_(void) { return -1; }";
    let sandbox = create_sandbox(&create_random_program("print *, 'done', 7"), constant_port);
    assert_contains(
        &check_c_port(&sandbox, "", 2)["notes"],
        "corrupting draw after its calls changes nothing",
    );

    sandbox.write("main.f90", create_random_program("open(7, file='out.txt')\nwrite(7, *) total"));
    let differences = &check_c_port(&sandbox, "", 1)["failure"]["differences"];
    assert_eq!(collect_field(differences, "home"), json!(["file out.txt"]));

    sandbox.write("draw.f90", RANDOM_FUNCTION);
    let report = run_check(&sandbox, "--fortran main.f90 --port draw.f90", 0);
    assert_eq!(collect_field(&report["routines"], "is_covered_by_program"), json!([true]));
}

#[test]
fn only_the_nondeterministic_field_or_element_is_masked() {
    // Only the second call is wrong, and only the first is captured.
    let fortran_source = "integer(8) clock\ncommon clock(2)\ncall system_clock(clock(1))\n\
        do i = 1, 2\ncall step(i, k, clock(2))\nend do\nprint *, 'clock', clock(1), 'k', k\nend\n\
        subroutine step(i, k, n)\ninteger(8) n\nk = i\nn = i\nend\n";
    let c_source =
        "void step_(int *i, int *k, long *n) { *k = *i + K * (*i - 1), *n = *i + N * (*i - 1); }";
    let sandbox = create_sandbox(fortran_source, c_source);
    let check_with_flags = |flags: &str, exit_code| {
        check_c_port(&sandbox, &format!("--calls 1 --cflags='{flags}'"), exit_code)
    };
    assert_contains(
        &check_with_flags("-DK=0 -DN=0", 0)["notes"],
        "1 field in line 1 of the standard output",
    );
    let differences = &check_with_flags("-DK=1 -DN=1", 1)["failure"]["differences"];
    assert_eq!(collect_field(differences, "at"), json!(["clock(2)", "line 1"]));

    sandbox.write("main.f90", fortran_source.replace(", 'k', k", ""));
    assert_contains(&check_with_flags("-DK=1 -DN=0", 2)["notes"], "ignored, or varies");
}

#[test]
fn routine_that_is_never_called_is_unchecked() {
    let fortran_source = "call used(k)\nprint *, 'k', k\nend\nsubroutine used(k)\nk = 1\nend\n\
        subroutine unused(k)\nk = 2\nend\n";
    let sandbox =
        create_sandbox(fortran_source, "void used_(int *k) { *k = 1; }\nvoid unused_(int *k) {}");
    assert_contains(&check_c_port(&sandbox, "", 2)["notes"], "never calls unused");
    check_c_port(&sandbox, "--ignore-routines unused --save calls", 0);
    assert_contains(
        &run_check(&sandbox, "--load calls --port port.c", 2)["notes"],
        "no calls of unused",
    );
    let report = check_c_port(&sandbox, "--ignore-routines unused --ignore-lines k", 2);
    assert_eq!(report["program"], "unchecked");
}

#[test]
fn replay_compares_standard_output_files_and_stop_codes() {
    let fortran_source = "call finish(5)\nend\nsubroutine finish(k)\nprint *, 'k', k\n\
        open(7, file='k.bin', access='stream')\nwrite(7) k\nstop 3\nend\n";
    let c_source = r#"void finish_(int *k) {
        printf("k %d\n", *k + (BUG == 1));
        if (BUG != 2) fwrite(&(int){*k + (BUG == 3) * 256}, 4, 1, fopen("k.bin", "w"));
        exit(3 + (BUG == 4));
    }"#;
    let sandbox = create_sandbox(fortran_source, c_source);
    check_c_port(&sandbox, "--routine finish --cflags=-DBUG=0 --save calls", 0);
    let format_options = |bug| format!("--load calls --port port.c --cflags=-DBUG={bug}");
    for (bug, message) in [
        (1, "standard output"),
        (2, "no file"),
        (3, "offset 1"),
        (4, "exits with status 4, where Fortran exits with status 3"),
    ] {
        assert_contains(&run_check(&sandbox, &format_options(bug), 1)["failure"], message);
    }
    run_check(&sandbox, &format!("{} --ignore-files '*.bin'", format_options(3)), 0);
}

#[test]
fn port_cannot_skip_the_final_comparison_of_globals() {
    let fortran_source = "call set(1)\ncall set(2)\nend\nsubroutine set(i)\ncommon k\nk = i\nend\n";
    let c_source =
        "extern int __BLNK__;\nvoid set_(int *i) { if (*i == 2) _exit(0); __BLNK__ = 1; }";
    let report = check_c_port(&create_sandbox(fortran_source, c_source), "--calls 1", 1);
    assert_contains(&report["failure"]["event"], "_exit");
}
