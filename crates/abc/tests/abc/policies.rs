//! Which of a model's policies a compile uses, and the limits on each policy's actions.

use crate::support::*;

#[test]
fn the_level_and_the_tuning_flags_select_the_policy() {
    let sandbox = Sandbox::with_scale();
    for (flags, policy) in [
        (&["-O2"][..], "generic"),
        (&["-march=haswell"], "generic"),
        (&["-mtune=znver5"], "znver5"),
        (&["-march=znver5"], "znver5"),
        (&["-march=znver5", "-mtune=skylake"], "generic"),
        (&["-Os"], "size"),
        (&["-Oz", "-march=znver5"], "size"),
    ] {
        let report = read_json(sandbox.abc(&["explain", "--json", "scale.c"]).args(flags));
        assert_eq!(report["functions"][0]["policy"], policy, "{flags:?}");
    }
}

#[test]
fn no_policy_chooses_an_avx512_clone() {
    let sandbox = Sandbox::with_scale();
    let report = read_json(&mut sandbox.abc(&["explain", "--json", "scale.c", "-mtune=znver5"]));
    let function = &report["functions"][0];
    let actions =
        function["choices"].as_array().unwrap().iter().filter_map(|step| step["action"].as_str());
    let clones = actions.filter(|action| action.starts_with("clone"));
    assert_eq!((function["policy"].as_str(), clones.collect()), (Some("znver5"), vec!["clone"]));
}

#[test]
fn size_levels_shrink_code_and_never_duplicate_it() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("actions.c"));
    for level in ["-Os", "-Oz"] {
        let measure_size = |compiler: &mut std::process::Command| {
            sandbox
                .compile_functions(compiler.arg(level))
                .values()
                .map(|code| code.size)
                .sum::<u32>()
        };
        assert!(
            measure_size(&mut sandbox.compiler_with_model(&source))
                < measure_size(&mut sandbox.baseline_compiler(&source)),
            "{level}"
        );
        let baseline = sandbox.compile_object(sandbox.baseline_compiler(&source).arg(level));
        assert!(
            sandbox.compile_object(
                sandbox.compiler_with_recipe("clone,inline=1500,nest=jam", &source).arg(level)
            ) == baseline
        );
        assert!(
            sandbox.compile_object(
                sandbox.compiler_with_model(&source).arg(level).env("ABC_MODEL", "off")
            ) == baseline
        );
    }
}

#[test]
fn a_function_over_the_instruction_limit_keeps_the_baseline() {
    let sandbox = Sandbox::new();
    for (call_count, is_too_large) in [(40, false), (8000, true)] {
        let calls: String =
            (0..call_count).map(|index| format!("n = g(n * {index} ^ n >> 3);\n")).collect();
        sandbox.write("a.c", format!("int g(int);\nvoid f(int n) {{ while (n) {{ {calls} }} }}"));
        let function = &read_json(&mut sandbox.abc(&["explain", "--json", "a.c"]))["functions"][0];
        assert_eq!(function["verdict"] == "huge", is_too_large, "{function}");
    }
}
