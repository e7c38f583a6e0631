//! Where no action applies, abc's output is byte-identical to the baseline compiler's.

use crate::support::*;

const LONG_RECIPE: &str = "inline=1500,clone,pass=simplify,unroll=8,tail-dup=10,align-function";

fn list_sources() -> [String; 4] {
    [
        get_input_path("size_actions.c"),
        get_input_path("floats.c"),
        get_input_path("floats.f90"),
        get_repository_path("examples/lis-nlogn/lis.cpp"),
    ]
}

#[test]
fn no_model_and_the_empty_recipe_give_the_baseline_bytes() {
    let sandbox = Sandbox::new();
    let flag_sets = [&["-O2", "-g", "-fPIC"][..], &["-O3"]];
    for (source, flags) in list_sources().into_iter().zip(flag_sets.into_iter().cycle()) {
        let baseline = sandbox.compile_object(sandbox.baseline_compiler(&source).args(flags));
        let without_model = sandbox.compile_object(
            sandbox.compiler_with_model(&source).args(flags).env("ABC_MODEL", "off"),
        );
        let with_empty_recipe =
            sandbox.compile_object(sandbox.compiler_with_recipe("", &source).args(flags));
        assert!(without_model == baseline && with_empty_recipe == baseline, "{source} {flags:?}");
    }
}

#[test]
fn two_builds_give_the_same_bytes() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    for source in list_sources() {
        let [first, second] = sandboxes.each_ref().map(|sandbox| {
            [
                sandbox.compiler_with_model(&source),
                sandbox.compiler_with_recipe(LONG_RECIPE, &source),
            ]
            .map(|mut compiler| sandbox.compile_object(&mut compiler))
        });
        assert!(first == second && first[0] != first[1], "{source}");
    }
}

#[test]
fn unsupported_levels_targets_and_sanitizers_give_the_baseline_bytes() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("size_actions.c"));
    for flag in [
        "-O0",
        "-O1",
        "--target=aarch64-linux-gnu",
        "-m32",
        "--target=x86_64-apple-darwin",
        "-fsanitize=address",
        "-fsanitize=signed-integer-overflow",
        "-fsanitize-coverage=trace-pc-guard",
    ] {
        let baseline = sandbox.compile_object(sandbox.baseline_compiler(&source).arg(flag));
        assert!(
            sandbox.compile_object(sandbox.compiler_with_recipe(LONG_RECIPE, &source).arg(flag))
                == baseline,
            "{flag}"
        );
    }
}

#[test]
fn pre_link_lto_objects_equal_the_baselines() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("size_actions.c"));
    for flags in [&["-flto=thin"][..], &["-flto", "-ffat-lto-objects"]] {
        assert!(
            sandbox.compile_object(sandbox.compiler_with_model(&source).args(flags))
                == sandbox.compile_object(sandbox.baseline_compiler(&source).args(flags))
        );
    }
}

#[test]
fn disabled_actions_are_not_applied() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("size_actions.c"));
    let disabled = sandbox.compile_object(
        sandbox.compiler_with_recipe("clone,unroll=8", &source).env("ABC_DISABLE", "unroll, clone"),
    );
    assert!(disabled == sandbox.compile_object(&mut sandbox.baseline_compiler(&source)));
    let has_clones = |list| {
        sandbox
            .compile_functions(sandbox.compiler_with_model(&source).env("ABC_DISABLE", list))
            .keys()
            .any(|name| name.contains(".abc_"))
    };
    assert!(has_clones("") && !has_clones("clone"));
}

#[test]
fn flags_without_an_ir_attribute_also_override_actions() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("size_actions.c"));
    for (action, flag) in
        [("frame-pointer", "-fomit-frame-pointer"), ("vectors=256", "-mprefer-vector-width=none")]
    {
        let equals_baseline = |flags: &[&str]| {
            sandbox.compile_object(sandbox.compiler_with_recipe(action, &source).args(flags))
                == sandbox.compile_object(sandbox.baseline_compiler(&source).args(flags))
        };
        assert!(
            equals_baseline(&["-march=znver5", flag]) && !equals_baseline(&["-march=znver5"]),
            "{action}"
        );
    }
}
