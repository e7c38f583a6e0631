//! The static profile predictor: branch weights and hotness.

use crate::support::*;

const ALLOCATION_SOURCE: &str = "#include <stdio.h>\n#include <stdlib.h>\n\
    int *allocate(int n) { int *p = malloc(n); if (!p) { fprintf(stderr, \"cannot allocate %d\", n); return 0; } *p = n; return p; }\n";

/// The two weights of each branch that has weights.
fn read_weights(sandbox: &Sandbox, compiler: &mut std::process::Command) -> Vec<(u32, u32)> {
    let text =
        String::from_utf8(sandbox.compile(compiler.args(["-S", "-emit-llvm"]), "a.ll")).unwrap();
    let parse_weights = |line: &str| {
        let mut numbers = line.split_once("branch_weights")?.1.split("i32 ").skip(1);
        let mut next = || numbers.next()?.trim_end_matches([',', ' ', '}']).parse().ok();
        next().zip(next())
    };
    text.lines().filter_map(parse_weights).collect()
}

#[test]
fn weights_predict_that_an_allocation_succeeds() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", ALLOCATION_SOURCE);
    assert_eq!(read_weights(&sandbox, &mut sandbox.baseline_compiler("a.c")), []);
    let [(failure_weight, success_weight)] =
        read_weights(&sandbox, &mut sandbox.compiler_with_recipe("weights", "a.c"))[..]
    else {
        panic!("expected one branch with weights")
    };
    assert!(success_weight > 5 * failure_weight, "{failure_weight} to {success_weight}");
}

#[test]
fn weights_never_override_builtin_expect_or_a_profile() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", ALLOCATION_SOURCE.replace("(!p)", "(__builtin_expect(!p, 1))"));
    assert!(
        sandbox.compile_object(&mut sandbox.compiler_with_recipe("weights", "a.c"))
            == sandbox.compile_object(&mut sandbox.baseline_compiler("a.c"))
    );

    sandbox.write(
        "a.c",
        format!("{ALLOCATION_SOURCE}int main(void) {{ return puts(\"done\") < 0; }}"),
    );
    sandbox.compile_and_run(sandbox.baseline_compiler("a.c").arg("-fprofile-generate=counts"));
    run_successfully(sandbox.command("llvm-profdata-22").args([
        "merge",
        "counts",
        "-o",
        "default.profdata",
    ]));
    assert_eq!(
        read_weights(&sandbox, sandbox.compiler_with_recipe("weights", "a.c").arg("-fprofile-use")),
        read_weights(&sandbox, sandbox.baseline_compiler("a.c").arg("-fprofile-use"))
    );
}

#[test]
fn cold_code_does_not_grow() {
    let sandbox = Sandbox::new();
    let fail = "static __attribute__((noinline)) void fail(char *message) { fprintf(stderr, \"%s\\n\", message); fputs(\"aborting\\n\", stderr); fflush(stderr); exit(1); }";
    let cold_loop = "if (__builtin_expect(n == 77, 0)) for (int i = 0; i < m; i++) a[1] = a[1] * 31 + a[i + 2];";
    sandbox.write("a.c", format!("#include <stdio.h>\n#include <stdlib.h>\n{fail}\nvoid run(unsigned *a, int n, int m) {{ if (!a) fail(getenv(\"A\")); {cold_loop} }}"));
    let functions = read_json(&mut sandbox.abc(&["explain", "--json", "a.c"]))["functions"].clone();
    let error_handler =
        functions.as_array().unwrap().iter().find(|function| function["name"] == "fail").unwrap();
    assert_eq!(error_handler["verdict"], "cold", "{functions}");
    let measure_size = |recipe| {
        sandbox.compile_functions(&mut sandbox.compiler_with_recipe(recipe, "a.c"))["run"].size
    };
    assert!(
        measure_size("weights,unroll=8") <= measure_size("")
            && measure_size("") < measure_size("unroll=8")
    );
}
