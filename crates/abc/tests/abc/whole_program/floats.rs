//! A plan's PGO and LTO preserve floating-point results, even after the sources change.

use super::extract_bitcode;
use crate::support::*;

const LTO_PLAN: &str = "version = 1\ndefault = []\n[base]\nlto = true\nfiles = ['a.c', 'b.c']";

/// Builds with the baseline compiler and with `plan.toml`, and compares the programs' output.
#[track_caller]
fn assert_same_output(sandbox: &Sandbox, build: &str) {
    let run = |setup: &str| sandbox.run_shell(&format!("{setup}; {build}; ./a.out"));
    assert_eq!(run("CC=abc-cc; export ABC_PLAN=plan.toml"), run("CC=clang-22"), "{build}");
}

#[test]
fn an_edited_constant_is_checked_at_every_compile() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#include <stdio.h>\n\
        static double interpolate(double t, double span, double start) { return t * span + start; }\n\
        int main(void) { printf(\"%a\", interpolate(T, 3, -0.9)); }",
    );
    sandbox.write("b.c", "int unrelated(void) { return 1; }");
    sandbox.write("plan.toml", LTO_PLAN);
    sandbox.run_shell("mkdir links; ln -s $(command -v ccache) links/clang-22");
    // 0.25 * 3 is exact, so constant folding gives the run-time result.
    for (constant, has_lto) in [("0.25", true), ("0.3", false)] {
        assert_same_output(&sandbox, &format!("$CC -O2 -DT={constant} b.c a.c"));
        let compile = format!("PATH=$PWD/links:$PATH $CC -O2 -DT={constant} -c a.c");
        assert_same_output(&sandbox, &format!("{compile}; {compile}; $CC a.o"));
        sandbox.run_shell(&format!("ABC_PLAN=plan.toml abc-cc -O2 -DT={constant} -c a.c"));
        assert_eq!(extract_bitcode(&sandbox.read("a.o")).is_some(), has_lto, "{constant}");
    }

    sandbox.run_shell("clang-22 -O2 -DT=0.25 -fprofile-generate=counts a.c; ./a.out; llvm-profdata-22 merge counts -o profile");
    sandbox.write("plan.toml", "version = 1\n[base]\nprofile = 'profile'\nfiles = ['a.c']");
    for (constant, has_profile) in [("0.25", true), ("0.3", false)] {
        assert_same_output(&sandbox, &format!("$CC -O2 -DT={constant} a.c"));
        let script = format!("ABC_PLAN=plan.toml abc-cc -O2 -DT={constant} -S -emit-llvm a.c -o -");
        assert_eq!(
            sandbox.run_shell(&script).contains("ProfileSummary"),
            has_profile,
            "{constant}"
        );
    }
    assert_same_output(&sandbox, "$CC -O2 -flto=thin -DT=0.3 a.c");
}

#[test]
fn lto_does_not_fold_exp2_as_a_power() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#include <math.h>\ndouble raise_two(double x) { return exp2(x); }");
    sandbox.write(
        "b.c",
        "#include <stdio.h>\ndouble raise_two(double);\nint main(void) { printf(\"%a\", raise_two(1.523)); }",
    );
    sandbox.write("plan.toml", LTO_PLAN);
    assert_same_output(&sandbox, "$CC -O2 a.c b.c -lm");
}

#[test]
fn lto_keeps_the_sign_of_a_zero_from_fmax() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#include <math.h>\ndouble clamp(double x, double low) { return fmax(x, low); }",
    );
    sandbox.write(
        "b.c",
        "#include <stdio.h>\ndouble clamp(double, double);\nvolatile double zero = -0.0;\n\
        int main(void) { printf(\"%a %a\", clamp(zero, 0), clamp(0, zero)); }",
    );
    sandbox.write("plan.toml", LTO_PLAN);
    assert_ne!(
        sandbox.run_shell("clang-22 -O2 -flto=thin a.c b.c -lm; ./a.out"),
        sandbox.run_shell("clang-22 -O2 a.c b.c -lm; ./a.out")
    );
    assert_same_output(&sandbox, "$CC -O2 -c a.c; $CC -O2 b.c a.o -lm");
}

/// This inspects the code without running it, since the host may lack FMA.
#[test]
fn lto_neither_splits_a_fused_multiply_add_nor_fuses_another() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "double axpy(double a, double x, double y) { return a * x + y; }");
    sandbox.write(
        "b.c",
        "double axpy(double, double, double);\nvolatile double y;\n\
        int main(void) { y = axpy(0.1, X, y); }",
    );
    sandbox.write("plan.toml", LTO_PLAN);
    for (callee_flags, factor, is_fused) in [("-mfma", "10", true), ("", "y", false)] {
        let disassemble = |compiler: &str| {
            sandbox.run_shell(&format!(
                "{compiler} -O2 {callee_flags} -c a.c; {compiler} -O2 -mfma -DX={factor} -c b.c; \
                {compiler} -O2 a.o b.o; objdump --disassemble=main a.out"
            ))
        };
        let (plain_lto, plan_lto) =
            (disassemble("clang-22 -flto=thin"), disassemble("ABC_PLAN=plan.toml abc-cc"));
        assert_eq!(plain_lto.contains("vfmadd"), !is_fused, "{plain_lto}");
        assert!(
            plan_lto.contains("vfmadd") == is_fused && !plan_lto.contains("axpy"),
            "{plan_lto}"
        );
    }
}

#[test]
fn a_recipe_does_not_split_a_fused_multiply_add() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "void add_ramp(double *y) { for (int i = 0; i < 200; i++) y[i] += i * 0.1; }",
    );
    let mut compiler = sandbox.compiler_with_recipe("pass=unroll-full", "a.c");
    let assembly = sandbox.compile(compiler.args(["-O2", "-mfma", "-S"]), "a.s");
    assert!(String::from_utf8(assembly).unwrap().contains("vfmadd"));
}

#[test]
fn a_plans_objects_stay_out_of_the_users_own_lto() {
    let sandbox = Sandbox::new();
    sandbox.write("c.c", "double axpy(double a, double x, double y) { return a * x + y; }");
    sandbox.write(
        "a.c",
        "#include <stdio.h>\ndouble axpy(double, double, double);\n\
        int main(void) { printf(\"%a\", axpy(0.3, 3, -0.9)); }",
    );
    sandbox.write("plan.toml", LTO_PLAN);
    for link_flags in ["-O2", "-O1", "-fuse-ld=gold"] {
        let compile = "$CC -O2 -c a.c; $CC -O2 -flto=thin -c c.c; ar rc a.a a.o";
        assert_same_output(&sandbox, &format!("{compile}; $CC -flto=thin {link_flags} a.a c.o"));
    }
}

#[test]
fn a_repeated_compile_reports_each_function_once() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int twice(int x) { return 2 * x; }");
    sandbox.write("b.c", "double axpy(double a, double x, double y) { return a * x + y; }");
    sandbox.write("plan.toml", "version = 1\n[base]\nprofile = 'profile'\nfiles = ['a.c', 'b.c']");
    sandbox.run_shell("echo :ir >empty; llvm-profdata-22 merge empty -o profile");
    let mut explain = sandbox.abc(&["explain", "--json", "--build", "$CC -O2 -w -c a.c b.c"]);
    let report = read_json(explain.env("ABC_PLAN", "plan.toml"));
    assert_eq!(report["functions"].as_array().unwrap().len(), 2, "{report}");
}
