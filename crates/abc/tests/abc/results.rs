//! No action changes a program's output. Float results are bit-identical to the baseline's.

use abc_plan::{Action, ActionFamily};
use rand::SeedableRng;
use rand::seq::IndexedRandom;

use crate::support::*;

const RANDOM_RECIPE_COUNT: usize = 3;

fn join_family(family: ActionFamily) -> String {
    Action::all()
        .filter(|action| action.family() == family)
        .collect::<abc_plan::Recipe>()
        .to_comma_separated()
}

/// Distributes the actions for speed over recipes of at most `length` actions. Adds one recipe each
/// for the early passes and the size actions, and a few long random ones.
fn generate_recipes(seed: u64, length: usize) -> impl Iterator<Item = String> {
    let families = [ActionFamily::First, ActionFamily::Size];
    let speed_actions = Action::all().filter(|action| !families.contains(&action.family()));
    let speed_names: Vec<_> = speed_actions.map(Action::name).collect();
    // Adjacent rows of the catalogue are often values of one setting, so they go to different recipes.
    let recipe_count = speed_names.len().div_ceil(length);
    let short_recipes = (0..recipe_count).map(move |first| {
        speed_names[first..].iter().copied().step_by(recipe_count).collect::<Vec<_>>().join(",")
    });
    let names: Vec<_> = Action::all().map(Action::name).collect();
    let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
    let random_recipes = (0..RANDOM_RECIPE_COUNT)
        .map(move |_| names.sample(&mut rng, 12).copied().collect::<Vec<_>>().join(","));
    short_recipes.chain(families.map(join_family)).chain(random_recipes)
}

fn assert_same_output(
    sandbox: &Sandbox,
    source: &str,
    flags: &[&str],
    recipes: impl Iterator<Item = String>,
) {
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler(source).args(flags));
    assert_ne!(expected, "");
    assert_eq!(
        sandbox.compile_and_run(sandbox.compiler_with_model(source).args(flags)),
        expected,
        "{source} with the model"
    );
    for recipe in recipes {
        assert_eq!(
            sandbox.compile_and_run(sandbox.compiler_with_recipe(&recipe, source).args(flags)),
            expected,
            "{source} with {recipe}"
        );
    }
}

#[test]
fn c_float_reductions_and_constant_expressions_match_the_baseline() {
    assert_same_output(
        &Sandbox::new(),
        &get_input_path("floats.c"),
        &["-Werror", "-fverify-intermediate-code"],
        generate_recipes(0, 3),
    );
}

#[test]
fn floats_match_the_baseline_without_math_errno() {
    let recipes = ["inline=1500", "clone,width=4"].map(str::to_owned).into_iter();
    assert_same_output(&Sandbox::new(), &get_input_path("floats.c"), &["-fno-math-errno"], recipes);
}

#[test]
fn floats_match_the_baseline_at_os_and_oz() {
    for level in ["-Os", "-Oz"] {
        assert_same_output(
            &Sandbox::new(),
            &get_input_path("floats.c"),
            &[level],
            [join_family(ActionFamily::Size), join_family(ActionFamily::First)].into_iter(),
        );
    }
}

#[test]
fn fortran_float_reductions_match_the_baseline() {
    assert_same_output(
        &Sandbox::new(),
        &get_input_path("floats.f90"),
        &[],
        generate_recipes(1, 10),
    );
}

/// Each of the three programs gets a third of the recipes, starting at `first_recipe`.
fn check_csmith_program(seed: u64, first_recipe: usize, options: &[&str]) {
    let sandbox = Sandbox::new();
    run_successfully(
        sandbox
            .command("csmith")
            .args(["--seed", &seed.to_string(), "--max-funcs", "4", "-o", "random.c"])
            .args(options),
    );
    let flags = [
        "-w",
        "-Wno-incompatible-pointer-types",
        "-I/usr/include/csmith",
        "-fverify-intermediate-code",
    ];
    let recipes = generate_recipes(seed, 6).skip(first_recipe).step_by(3);
    assert_same_output(&sandbox, "random.c", &flags, recipes);
    for level in ["-Os", "-Oz"] {
        assert_same_output(
            &sandbox,
            "random.c",
            &[&flags[..], &[level]].concat(),
            [join_family(ActionFamily::Size)].into_iter(),
        );
    }
}

#[test]
fn csmith_with_integers_matches_the_baseline() {
    check_csmith_program(11, 0, &[]);
}

#[test]
fn csmith_without_volatiles_matches_the_baseline() {
    check_csmith_program(14, 1, &["--no-volatiles"]);
}

#[test]
fn csmith_with_floats_matches_the_baseline() {
    check_csmith_program(13, 2, &["--float"]);
}

#[test]
fn fortran_keeps_its_exceptions_and_rounding_mode() {
    let recipes = ["clone", "clone,width=4", "width=2", "inline=1500,pass=if-convert"]
        .map(str::to_owned)
        .into_iter();
    assert_same_output(
        &Sandbox::new(),
        &get_input_path("ieee_module.f90"),
        &[&get_input_path("environment.f90")],
        recipes,
    );
}

#[test]
fn induction_variables_that_wrap_at_two_widths_match_the_baseline() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#include <stdio.h>\nconst double table[64] = {1, 2, 3, 4, 5, 6, 7, 8};\ndouble a[200], b[200];\n\
        __attribute__((noinline)) void f(double *restrict a, double *restrict b, unsigned n) {\n\
        for (unsigned i = 2; i < n; i++) if (a[i] < 1) b[i + 72] = 1, a[i] += table[i & 7]; }\n\
        int main(int count, char **argv) { f(a, b, 40 + count); for (int i = 0; i < 40; i++) printf(\"%g \", a[i]); }");
    assert_same_output(
        &sandbox,
        "a.c",
        &[],
        ["clone", "clone,width=4", "width=8", "clone,pass=version"].map(str::to_owned).into_iter(),
    );
}
