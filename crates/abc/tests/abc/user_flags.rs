//! The user's flags, pragmas and attributes keep their meaning, and the model still applies.

use crate::support::*;

#[test]
fn the_model_applies_under_full_and_thin_lto() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("small.c", "int twice(int x) { return 2 * x; }");
    for flags in ["-O2 -flto", "-O3 -flto=thin", "-O2 -flto=thin -fuse-ld=lld"] {
        let shell_command = format!(
            "abc-cc {flags} -c main.c scale.c small.c; llvm-ar-22 rc lib.a scale.o; abc-cc {flags} -Werror main.o small.o lib.a; ./a.out"
        );
        assert_eq!(sandbox.run_shell(&shell_command), "6");
        assert!(
            sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned())
                && !sandbox.run_shell("nm a.out").contains("twice"),
            "{flags}"
        );
    }
    let source = get_input_path("size_actions.c");
    let measure_code_size = |compiler: &str| {
        sandbox.run_shell(&format!("{compiler} -Oz -flto -fuse-ld=lld -shared -fPIC {source}"));
        abc_measure::read_code_size(&sandbox.path("a.out")).unwrap()
    };
    assert_ne!(measure_code_size("abc-cc"), measure_code_size("clang-22"));
}

#[test]
fn lto_uses_the_users_linker() {
    let sandbox = Sandbox::with_scale();
    // GNU ld and lld take `get_id` from different archives.
    sandbox.write(
        "print.c",
        "#include <stdio.h>\nint get_id(void);\nvoid print_id(void) { printf(\"%d\", get_id()); }",
    );
    sandbox.write(
        "first.c",
        "void print_id(void);\n__attribute__((constructor)) void first(void) { print_id(); }",
    );
    sandbox.run_shell("for n in 1 2; do echo \"int get_id(void) { return $n; }\" | clang-22 -c -xc - -o id$n.o; ar rc id$n.a id$n.o; done; \
        clang-22 -c print.c; ar rc print.a print.o");
    for (flags, expected) in
        [("-flto", "26"), ("-flto=thin -fuse-ld=gold", "26"), ("-flto=thin -fuse-ld=lld", "16")]
    {
        for compiler in ["clang-22", "abc-cc"] {
            let shell_command = format!(
                "{compiler} -O2 {flags} main.c scale.c first.c id1.a print.a id2.a; ./a.out"
            );
            assert_eq!(sandbox.run_shell(&shell_command), expected, "{shell_command}");
        }
        assert!(sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()), "{flags}");
    }
    sandbox.run_shell("abc-cc -O2 -flto -c main.c");
    assert_fails_with(
        &mut sandbox.shell("abc-cc -O2 -flto main.o"),
        &["undefined reference to `scale'"],
    );
}

#[test]
fn parallel_lto_with_per_function_options_equals_serial_lto() {
    let sandbox = Sandbox::new();
    let recipes = [
        "'width=2', 'sched=off'",
        "'unroll=8', 'cmov=branch'",
        "",
        "'pass=if-convert-all', 'tail-dup=all'",
    ];
    let mut plan = "version = 1\ndefault = []\n".to_owned();
    let functions =
        sandbox.compile_functions(&mut sandbox.baseline_compiler(&get_input_path("actions.c")));
    for unit in 0..4 {
        let renamed: String =
            functions.keys().map(|name| format!("#define {name} {name}{unit}\n")).collect();
        sandbox.write(
            &format!("unit{unit}.c"),
            format!("{renamed}#include \"{}\"", get_input_path("actions.c")),
        );
        for (index, name) in functions.keys().enumerate() {
            plan += &format!(
                "[[function]]\nname = '{name}{unit}'\nrecipe = [{}]\n",
                recipes[(unit + index) % 4]
            );
        }
    }
    sandbox.write("plan.toml", plan);
    sandbox.run_shell("export ABC_PLAN=plan.toml; abc-cc -O3 -flto=thin -fPIC -c unit*.c; clang-22 -O3 -flto=thin -shared unit*.o -o baseline; \
        for jobs in 1 4; do abc-cc -O3 -flto=thin -flto-jobs=$jobs -shared unit*.o -o $jobs; done; cmp 1 4; if cmp 1 baseline; then false; fi");
}

#[test]
fn with_a_profile_the_model_optimizes_only_hot_functions() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("scale.c", [SCALE_SOURCE, &SCALE_SOURCE.replace("scale", "unused")].concat());
    sandbox.run_shell("abc-cc -O2 -c scale.c");
    assert_eq!(sandbox.list_cloned_functions("scale.o"), ["scale", "unused"]);
    sandbox.run_shell("clang-22 -O2 -fprofile-generate=counts main.c scale.c; ./a.out; llvm-profdata-22 merge counts -o default.profdata");
    let text = sandbox.run_shell("abc-cc -O2 -Werror -fprofile-use -c scale.c; abc-cc -O2 -fprofile-use -S -emit-llvm -o - scale.c");
    assert_eq!(sandbox.list_cloned_functions("scale.o"), ["scale"]);
    assert!(text.contains("\"function_entry_count\", i64 100}"));
    let report = read_json(&mut sandbox.abc(&["explain", "--json", "scale.c", "-fprofile-use"]));
    let recipe = report["functions"][0]["recipe"].to_string();
    assert!(!recipe.contains("weights") && !recipe.contains("profile"), "{recipe}");
}

#[test]
fn a_users_llvm_option_also_applies_to_the_clone() {
    let sandbox = Sandbox::with_scale();
    for lto in ["", "-flto=thin -Wl,-plugin-opt=-force-vector-width=1"] {
        let code = sandbox.run_shell(&format!("abc-cc -O2 {lto} -mllvm -force-vector-width=1 -fno-slp-vectorize -fno-unroll-loops -shared -fPIC scale.c; objdump -d a.out"));
        assert!(code.contains("vmulss") && !code.contains("mulps"), "{code}");
    }
}

#[test]
fn loop_pragmas_override_the_recipe() {
    let sandbox = Sandbox::new();
    let format_source = |pragma: &str| {
        format!(
            "void f(float a[][512]) {{ for (int i = 0; i < 512; i++)\n#pragma {pragma}\nfor (int j = 0; j < 512; j++) a[j][i] *= 3; }}\n{SCALE_SOURCE}"
        )
    };
    let recipe = "nest=interchange,width=8,unroll=8,pass=unroll-full";
    for pragma in [
        "clang loop vectorize(disable) unroll(disable)",
        "clang loop vectorize_width(2) interleave_count(1)",
        "unroll 3",
        "nounroll",
    ] {
        sandbox.write("a.c", format_source(pragma));
        let baseline = sandbox.compile_functions(&mut sandbox.baseline_compiler("a.c"));
        // `nounroll` still allows vectorization, and unrolling of the outer loop.
        let recipe =
            if pragma == "nounroll" { "nest=interchange,pass=unroll-full" } else { recipe };
        assert_eq!(
            sandbox.compile_functions(&mut sandbox.compiler_with_recipe(recipe, "a.c"))["f"],
            baseline["f"],
            "{pragma}"
        );
        assert!(
            sandbox
                .compile_functions(&mut sandbox.compiler_with_model("a.c"))
                .contains_key("scale.abc_base")
        );
    }
}

#[test]
fn remarks_cover_both_bodies_and_do_not_change_the_recipes() {
    let sandbox = Sandbox::with_scale();
    let remarks = sandbox.run_shell("abc-cc -O2 -c -Rpass=loop-vectorize scale.c 2>&1");
    assert!(
        remarks.contains("scale.c:1:")
            && remarks.contains("width: 8")
            && remarks.contains("width: 4"),
        "{remarks}"
    );
    for source in ["floats.c", "size_actions.c"].map(get_input_path) {
        let explain =
            |flags: &[&str]| read_json(sandbox.abc(&["explain", "--json", &source]).args(flags));
        let expected = explain(&[]);
        for flags in [
            &["-Rpass=.*", "-Rpass-missed=.*", "-Rpass-analysis=.*"][..],
            &["-fsave-optimization-record", "-g"],
        ] {
            assert!(explain(flags) == expected, "{source} {flags:?}");
        }
    }
}

#[test]
fn the_opt_out_annotation_propagates_through_inlining() {
    let sandbox = Sandbox::new();
    let opted_out = format!(
        "__attribute__((annotate(\"abc-off\"))) {}",
        SCALE_SOURCE.replace("scale", "opted_out")
    );
    let caller =
        "void opted_out(float *, int);\nvoid caller(float *a, int n) { opted_out(a, n); }\n";
    let other = format!("__attribute__((annotate(\"other\"))) {SCALE_SOURCE}");
    sandbox.write("a.c", format!("{opted_out}{caller}{other}"));
    let baseline = sandbox.compile_functions(&mut sandbox.baseline_compiler("a.c"));
    let optimized = sandbox.compile_functions(
        &mut sandbox.compiler_with_recipe("skip=rotate,clone,align-function", "a.c"),
    );
    assert!(
        optimized["opted_out"] == baseline["opted_out"]
            && optimized["caller"] == baseline["caller"]
    );
    assert_eq!(sandbox.list_cloned_functions("out.o"), ["scale"]);

    sandbox.write("a.c", opted_out.replace("{ for", "{\n#pragma omp parallel for\nfor") + &other);
    sandbox.compile_object(sandbox.compiler_with_recipe("clone", "a.c").arg("-fopenmp"));
    assert_eq!(sandbox.list_cloned_functions("out.o"), ["scale"]);

    sandbox.write("a.c", opted_out + &other);
    sandbox.write("b.c", caller);
    for lto in ["-flto", "-flto=thin"] {
        sandbox.run_shell(&format!(
            "abc-cc -O2 {lto} -shared -fPIC -Wl,-Bsymbolic -fno-semantic-interposition a.c b.c"
        ));
        assert_eq!(sandbox.list_cloned_functions("a.out"), ["scale"], "{lto}");
    }
}
