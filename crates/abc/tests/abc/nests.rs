//! Loop nests that Polly has rescheduled give the baseline compiler's results.

use abc_corpus::loop_generator::{InputKind, KernelLanguage, LoopProgramSpec};
use abc_plan::{Action, ActionFamily};

use crate::support::*;

fn check_generated_nests(language: KernelLanguage, kernel_count: u8) {
    let sandbox = Sandbox::new();
    let mut changed_count = 0;
    let seed = 100;
    let [(kernels, kernel_source), (driver, driver_source)] =
        LoopProgramSpec { seed, kernel_count, language, inputs: InputKind::EdgeCases }
            .generate_sources();
    sandbox.write(kernels, kernel_source);
    sandbox.write(driver, driver_source);
    sandbox.compile(sandbox.baseline_compiler(driver).args(["-O1", "-c"]), "driver.o");
    let build_and_run = |compiler: &mut std::process::Command| {
        sandbox.compile_object(
            compiler.args((language == KernelLanguage::C).then_some("-fverify-intermediate-code")),
        );
        run_successfully(
            sandbox.command("clang-22").args(["out.o", "driver.o", "-lm", "-o", "program"]),
        );
        (
            abc_measure::read_code_size(&sandbox.path("out.o")).unwrap(),
            read_stdout(&mut sandbox.command("./program")),
        )
    };
    let (size, expected) = build_and_run(&mut sandbox.baseline_compiler(kernels));
    for (index, action) in
        Action::all().filter(|action| action.family() == ActionFamily::Nest).enumerate()
    {
        let is_without_clone = (seed + index as u64).is_multiple_of(2);
        let recipe = format!("{}{action}", if is_without_clone { "" } else { "clone," });
        let (new_size, output) = build_and_run(&mut sandbox.compiler_with_recipe(&recipe, kernels));
        let difference = output.lines().zip(expected.lines()).find(|(new, old)| new != old);
        assert!(output == expected, "seed {seed} with {recipe}: {difference:?}");
        changed_count += usize::from(is_without_clone && new_size != size);
    }
    assert!(
        build_and_run(&mut sandbox.compiler_with_model(kernels)).1 == expected,
        "seed {seed} with the model"
    );
    assert!(changed_count >= 3, "only {changed_count} nest actions changed the code size");
}

#[test]
fn generated_c_nests_give_the_baseline_output() {
    check_generated_nests(KernelLanguage::C, 8);
}

#[test]
fn generated_fortran_nests_give_the_baseline_output() {
    check_generated_nests(KernelLanguage::Fortran, 16);
}

#[test]
fn integer_sums_in_memory_lose_no_update() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#include <stdio.h>\nenum { N = 200 };\nunsigned a[N][N], s[2 * N];\n\
        __attribute__((noinline)) void sums(unsigned (*restrict a)[N], unsigned *restrict s) {\n\
          for (int i = 0; i < N; i++) for (int j = 0; j < N; j++) { s[i] += a[i][j]; s[j + N] += a[i][j]; } }\n\
        int main(void) { for (int i = 0; i < N * N; i++) a[i / N][i % N] = i; sums(a, s); for (int i = 0; i < 2 * N; i++) printf(\"%u \", s[i]); }");
    let expected = sandbox.compile_and_run(&mut sandbox.baseline_compiler("a.c"));
    for action in Action::all().filter(|action| action.family() == ActionFamily::Nest) {
        assert_eq!(
            sandbox.compile_and_run(
                &mut sandbox.compiler_with_recipe(&format!("clone,{action}"), "a.c")
            ),
            expected,
            "{action}"
        );
    }
}

#[test]
fn a_store_between_two_sums_is_not_reordered() {
    let sandbox = Sandbox::new();
    sandbox.write("a.f90", "subroutine sums(n, f, g)\ninteger, value :: n\nreal :: f(0:*), g(0:*)\nr = f(9)\n\
        do i = 2, n - 1\ndo j = 0, n - 1\nr = r + ((i + f(i + 8)) * (f(i * 72 + j + 8) / 3) + (10 * g(j + 72) + f(i * 73)))\n\
        f(j) = 0.5 * f(j * 72 + i) - g(j * 73)\nf(i * 73) = f(i * 73) + abs(g(i * 72 + j))\nend do\nend do\nf(5500) = r\nend");
    sandbox.write("main.f90", "real :: f(5600), g(5600)\ninterface\nsubroutine sums(n, f, g)\ninteger, value :: n\nreal f(*), g(*)\nend\nend interface\n\
        do i = 1, 5600\nf(i) = mod(i, 7)\ng(i) = mod(i, 5) + 1\nend do\ncall sums(17, f, g)\nprint *, f(:17), f(5501)\nend");
    sandbox.compile(sandbox.baseline_compiler("main.f90").arg("-c"), "main.o");
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler("a.f90").arg("main.o"));
    for recipe in ["nest=vector-16", "nest=fuse"] {
        assert_eq!(
            sandbox.compile_and_run(sandbox.compiler_with_recipe(recipe, "a.f90").arg("main.o")),
            expected
        );
    }
}

#[test]
fn a_nest_in_main_is_found_between_its_setup_and_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#include <stdio.h>\n#include <stdlib.h>\nint main(int count, char **argv) {\n\
        int n = atoi(argv[1]); double *a = malloc(8L * n * n + 8), sum = 0;\n\
        for (int i = 0; i < n * n; i++) a[i] = i * 0.1;\n\
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[j * n + i] = a[j * n + i] * 0.3 + 1;\n\
        for (int i = 0; i < n * n; i++) sum += a[i];\n printf(\"%a\", sum); }");
    let build_and_run = |compiler: &mut std::process::Command| {
        let program = sandbox.compile(compiler, "program");
        (program, ["-3", "0", "1", "700"].map(|n| read_stdout(sandbox.command("./program").arg(n))))
    };
    let (baseline, optimized) = (
        build_and_run(&mut sandbox.baseline_compiler("a.c")),
        build_and_run(&mut sandbox.compiler_with_recipe("nest=interchange", "a.c")),
    );
    assert!(baseline.0 != optimized.0 && baseline.1 == optimized.1);
}

#[test]
fn the_model_reschedules_a_nest_in_main_despite_guarded_setup_code() {
    let sandbox = Sandbox::new();
    for scale in ["exp(1 - count)", "sinf(count)"] {
        sandbox.write("a.c", format!("#include <math.h>\n#include <stdio.h>\n\
            enum {{ N = 128 }}; static double samples[N][N], products[N][N];\n\
            int main(int count, char **arguments) {{ double scale = {scale};\n\
            for (int i = 0; i < N; i++) for (int j = 0; j < N; j++) samples[i][j] = scale * ((i * 7 + j * 3) % 11);\n\
            for (int i = 0; i < N; i++) for (int j = 0; j < N; j++) for (int k = 0; k < N; k++)\n\
            products[i][j] += samples[k][i] * samples[k][j];\n printf(\"%a\", products[count][99]); }}"));
        let report = read_json(&mut sandbox.abc(&["explain", "--json", "a.c"]));
        assert!(
            report["functions"][0]["recipe"].to_string().contains("nest="),
            "{scale}: {report}"
        );
        assert_eq!(
            sandbox.compile_and_run(&mut sandbox.compiler_with_model("a.c")),
            sandbox.compile_and_run(&mut sandbox.baseline_compiler("a.c")),
            "{scale}"
        );
    }
}

#[test]
fn tiles_are_neither_fully_unrolled_nor_tiled_again() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "void f(float a[][1024]) { for (int i = 0; i < 1024; i++) for (int j = 0; j < 1024; j++) a[j][i] *= 3; }");
    let compile_function =
        |recipe| sandbox.compile_functions(&mut sandbox.compiler_with_recipe(recipe, "a.c"))["f"];
    assert_eq!(
        compile_function("nest=tile-32,pass=unroll-full,nest=vector-64"),
        compile_function("nest=tile-32")
    );
}

#[test]
fn the_budget_limits_the_nests_of_a_small_file() {
    let sandbox = Sandbox::new();
    let create_kernel = |index: usize| {
        format!(
            "void f{index}(int n, float (*a)[n], float (*b)[n], float (*c)[n]) {{ for (int i = 0; i < n; i++)\n\
             for (int j = 0; j < n; j++) for (int k = 0; k < n; k++) c[i][j] += a[i][k] * b[k][j] + {index}; }}\n"
        )
    };
    sandbox.write("a.c", (0..12).map(create_kernel).collect::<String>());
    let report = read_json(&mut sandbox.abc(&["explain", "--json", "a.c"]));
    let count_nest_actions = |key: &str| {
        let functions = report["functions"].as_array().unwrap().iter();
        functions.filter(|function| function[key].to_string().contains("nest=")).count()
    };
    assert_eq!((count_nest_actions("recipe"), count_nest_actions("refused")), (1, 11));
}

#[test]
fn an_action_over_the_budget_is_restricted_to_the_heaviest_nest() {
    let sandbox = Sandbox::new();
    let setup: String = (0..8)
        .map(|index| {
            format!("for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[j][i] += {index};\n")
        })
        .collect();
    sandbox.write("a.c", format!("void f(int n, float (*a)[n], float (*b)[n], float (*c)[n]) {{ {setup}\
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++) c[i][j] += a[i][k] * b[k][j]; }}"));
    let report = read_json(&mut sandbox.abc(&["explain", "--json", "a.c"]));
    let recipe = report["functions"][0]["recipe"].to_string();
    assert!(recipe.contains("nest=") && recipe.contains('@'), "{recipe}");
}

#[test]
fn a_vector_is_not_reloaded_from_one_of_its_elements() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#include <stdio.h>\ntypedef double Lanes __attribute__((vector_size(32)));\nLanes first[99], second[99];\n\
         __attribute__((noinline)) void update(Lanes *a, Lanes *b, int n) { for (int i = 0; i < n; i++) {\n\
         a[i][0] += b[i][1]; Lanes copy = a[i]; copy[1] += 2; b[i] = copy; } }\n\
         int main(int count, char **arguments) { for (int i = 0; i < 396; i++) first[i / 4][i % 4] = i;\n\
         update(first, second, 90 + count); for (int i = 0; i < 8; i++) printf(\"%g \", second[i / 4][i % 4]); }",
    );
    assert_eq!(
        sandbox.compile_and_run(&mut sandbox.compiler_with_recipe("nest=split", "a.c")),
        "0 3 2 3 4 7 6 7 "
    );
}
