//! Each action changes the function that it is given to, and no other.

use std::collections::HashMap;

use abc_plan::{Action, ActionFamily, Stage, strip_baseline_suffix};

use crate::support::*;

/// The function of `inputs/actions.h` that `action` changes.
fn get_target_function(action: Action) -> &'static str {
    match action.name() {
        "inline=500" | "inline=1500" | "inline=likely" => "call",
        "inline=loops" => "calls",
        "pass=simplify" | "pass=gvn" => "reload",
        "weights" | "pass=sink" | "late=sink" => "interpret",
        "pass=thread" | "tail-dup=10" => "rejoin",
        "pass=if-convert" | "pass=if-convert-all" | "cmov=more" => "branchy_arithmetic",
        "pass=unswitch" => "modes",
        "pass=unroll-full" => "rounds",
        "pass=version" => "accumulate",
        "pass=split-offsets" => "offsets",
        "skip=slp" | "slp=wary" => "pair",
        "slp=eager" => "scattered",
        "unroll-exits" => "find",
        "unroll=2" | "unroll=4" | "unroll=8" => "long_hash",
        "unroll=all-2" | "unroll=all-4" => "find",
        "remainder=masked" | "remainder=vector" => "widen",
        "ordered-sums" => "quotients",
        "conditions=merge" => "either",
        "switch=branches" => "interpret",
        "nest=fuse" => "twice",
        "nest=split" => "mixed_dependences",
        _ if action.stem() == "nest" => "columns",
        "width=4" => "halve",
        "width=max" => "widen",
        "skip=tail-merge" => "small_loop",
        "tail-dup=all" => "dispatch",
        "cmov=keep" => "search",
        "cmov=branch" => "larger",
        "conditions=split" => "both",
        _ => "rows",
    }
}

fn format_plan(name: &str, recipe: &[&str]) -> String {
    format!("default = []\n[[function]]\nname = {name:?}\nrecipe = {recipe:?}\n")
}

/// Writes the unoptimized bitcode of `function`, its identical copy `NAME_twin` and their callees,
/// and returns its path. That compiles several times faster than all of `inputs/actions.c`.
fn extract_with_twin(sandbox: &Sandbox, function: &str, cpu: &str) -> String {
    let [full_bitcode, extracted_bitcode] =
        ["all", function].map(|name| format!("{name}-{cpu}.bc"));
    if !sandbox.path(&full_bitcode).exists() {
        let mut compiler = sandbox.baseline_compiler(&get_input_path("actions.c"));
        compiler.arg(format!("-march={cpu}")).args([
            "-c",
            "-emit-llvm",
            "-Xclang",
            "-disable-llvm-passes",
        ]);
        sandbox.compile(&mut compiler, &full_bitcode);
    }
    let names =
        [function, "stir", "put", "reset"].map(|name| format!("{name},{name}_twin")).join(",");
    run_successfully(sandbox.command("opt-22").args([
        "-passes=internalize,globaldce",
        &format!("-internalize-public-api-list={names}"),
        &full_bitcode,
        "-o",
        &extracted_bitcode,
    ]));
    extracted_bitcode
}

/// `campaign.rs` and the FileCheck tests cover abc's own transformations.
#[test]
fn each_action_changes_its_function_and_no_other() {
    let sandbox = Sandbox::new();
    let mut baselines = HashMap::new();
    for action in Action::all().filter(|action| {
        action.stem() != "profile"
            && !matches!(
                action.family(),
                ActionFamily::First | ActionFamily::Size | ActionFamily::Transform
            )
    }) {
        let needs_avx512 = matches!(action.name(), "tune=generic" | "vectors=256");
        let cpu = if needs_avx512 { "znver5" } else { "x86-64" };
        let function = get_target_function(action);
        let (bitcode, baseline) = baselines.entry((function, cpu)).or_insert_with(|| {
            let bitcode = extract_with_twin(&sandbox, function, cpu);
            let code =
                sandbox.compile_functions(sandbox.command("clang-22").args(["-O3", &bitcode]));
            (bitcode, code)
        });
        sandbox.write(
            "plan.toml",
            format!("version = 1\n{}", format_plan(function, &[action.name()])),
        );
        let optimized = sandbox
            .compile_functions(sandbox.abc(&["cc", "-O3", bitcode]).env("ABC_PLAN", "plan.toml"));
        let changed = optimized.iter().filter(|&(symbol, code)| baseline.get(symbol) != Some(code));
        let mut changed: Vec<_> =
            changed.map(|(symbol, _)| strip_baseline_suffix(symbol)).collect();
        changed.retain(|&name| name != "__abc_detect");
        changed.dedup();
        assert_eq!(changed, [function], "{action}");
    }
}

#[test]
fn each_size_action_changes_some_code() {
    let sandbox = Sandbox::new();
    run_successfully(sandbox.command("csmith").args([
        "--seed",
        "14",
        "--no-volatiles",
        "--max-funcs",
        "6",
        "-o",
        "random.c",
    ]));
    let flags = ["-Os", "-w", "-I/usr/include/csmith", "-Dstatic="];
    let sources =
        [get_input_path("size_actions.c"), get_input_path("actions.c"), "random.c".to_owned()];
    let baseline = sources
        .each_ref()
        .map(|source| sandbox.compile_object(sandbox.baseline_compiler(source).args(flags)));
    let has_no_effect = |action: &Action| {
        let compile = |source| {
            sandbox.compile_object(sandbox.compiler_with_recipe(action.name(), source).args(flags))
        };
        sources.iter().zip(&baseline).all(|(source, baseline)| compile(source) == *baseline)
    };
    assert_eq!(
        Action::all()
            .filter(|action| action.family() == ActionFamily::Size)
            .filter(has_no_effect)
            .collect::<Vec<_>>(),
        []
    );
}

/// If a pass kept its worklist for the next function, it would delete live code there.
#[test]
fn an_early_option_leaves_no_state_for_the_next_function() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("size_actions.c"));
    for action in Action::all()
        .filter(|action| action.stage() == Stage::Early && action.family() == ActionFamily::Size)
    {
        let mut compiler =
            sandbox.compiler_with_plan(&format_plan("matches", &[action.name()]), &source);
        let text = sandbox.compile(compiler.args(["-Oz", "-S", "-emit-llvm"]), "out.ll");
        assert!(!String::from_utf8(text).unwrap().contains("llvm.assume"), "{action}");
    }
}

#[test]
fn first_passes_run_in_order_before_the_inliner_unless_floats_could_fold() {
    let sandbox = Sandbox::new();
    let list_early_passes = |recipe: &str, source: &str| {
        sandbox.write("a.c", source);
        let log = run_successfully(sandbox.compiler_with_recipe(recipe, "a.c").args([
            "-c",
            "-Xclang",
            "-fdebug-pass-manager",
        ]))
        .stderr;
        let log = String::from_utf8(log).unwrap();
        let passes = log
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Running pass: ")?.split(' ').next());
        let added = passes
            .skip_while(|&pass| pass != "EarlyCSEPass")
            .take_while(|&pass| pass != "IPSCCPPass");
        added
            .filter(|pass| !pass.contains("AbcPass"))
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let sum = "int f(int *a, int n) { int s = 0; while (n--) s += a[n]; return s; }";
    let baseline = list_early_passes("", sum);
    for action in Action::all().filter(|action| action.family() == ActionFamily::First) {
        assert!(list_early_passes(action.name(), sum).len() > baseline.len(), "{action}");
    }
    assert!(
        list_early_passes("first=sink,first=gvn", sum)
            .ends_with(&["SinkingPass", "GVNPass"].map(str::to_owned))
    );
    let with_multiply_add = format!("{sum} double g(double x) {{ return x * x + 1; }}");
    assert_eq!(
        list_early_passes("first=gvn", &with_multiply_add),
        list_early_passes("", &with_multiply_add)
    );
}

#[test]
fn static_functions_with_the_same_name_do_not_collide() {
    let sandbox = Sandbox::new();
    let plan = "default = []\n[[function]]\nname = \"helper\"\nfile = \"left/unit.c\"\nrecipe = [\"clone\"]";
    for (source, is_cloned) in
        [("left/unit.c", true), ("right/unit.c", false), ("right/../left/unit.c", true)]
    {
        sandbox
            .write(source, "static int helper(int x) { return x + 1; }\nvoid *pointer = helper;");
        assert_eq!(
            sandbox
                .compile_functions(&mut sandbox.compiler_with_plan(plan, source))
                .contains_key("helper.abc_base"),
            is_cloned,
            "{source}"
        );
    }
}

#[test]
fn a_plan_entry_matches_a_fortran_file() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("floats.f90"));
    let plan = "default = []\n[[function]]\nname = \"_QMkernelsPsmooth\"\nfile = \"floats.f90\"\nrecipe = [\"clone\"]";
    sandbox.compile_object(&mut sandbox.compiler_with_plan(plan, &source));
    assert!(
        abc_measure::read_code_fingerprints(&sandbox.path("out.o"))
            .unwrap()
            .contains_key("_QMkernelsPsmooth.abc_base")
    );
}
