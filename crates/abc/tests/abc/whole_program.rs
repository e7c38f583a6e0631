//! Plans with PGO and LTO, and plans that are stale.

mod floats;
mod links;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::support::*;

const CLONE_PLAN: &str = "default = []\n[[function]]\nname = \"churn\"\nfile = \"kernel.c\"\nrecipe = [\"clone\", \"unroll=8\", \"align-loops=64\"]\n";

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let read_source =
        |name: &str| std::fs::read_to_string(get_input_path(&format!("project/{name}"))).unwrap();
    sandbox.write(
        "kernel.c",
        read_source("kernel.c")
            .replace("unsigned long churn", "__attribute__((noinline)) unsigned long churn"),
    );
    sandbox.write("main.c", read_source("main.c"));
    sandbox
}

fn has_clone(program: &[u8]) -> bool {
    object::File::parse(program)
        .unwrap()
        .symbols()
        .any(|symbol| symbol.name() == Ok("churn.abc_base"))
}

fn extract_bitcode(object: &[u8]) -> Option<Vec<u8>> {
    let file = object::File::parse(object).unwrap();
    Some(file.section_by_name(".llvm.lto")?.data().unwrap().to_vec())
}

#[test]
fn recipes_apply_at_the_users_lto_link_with_any_thread_count() {
    let sandbox = create_sandbox();
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler("main.c").arg("kernel.c"));
    for lto in ["-flto=thin", "-flto"] {
        let build = |plan: &str, thread_count: &str| {
            run_successfully(
                sandbox.compiler_with_plan(plan, "main.c").args(["kernel.c", lto, "-c"]),
            );
            let mut linker = sandbox.abc(&[
                "cc",
                "-O3",
                lto,
                "main.o",
                "kernel.o",
                "-fuse-ld=lld",
                &format!("-Wl,--threads={thread_count},--thinlto-jobs={thread_count}"),
            ]);
            assert_eq!(sandbox.compile_and_run(linker.env("ABC_PLAN", "plan.toml")), expected);
            sandbox.read("program")
        };
        let program = build(CLONE_PLAN, "1");
        assert!(has_clone(&program) && program == build(CLONE_PLAN, "4"), "{lto}");
        sandbox.compile(
            sandbox.baseline_compiler("main.c").args(["kernel.c", lto, "-fuse-ld=lld"]),
            "baseline",
        );
        assert!(!has_clone(&build("default = []", "4")), "{lto}");
        assert_eq!(
            abc_measure::read_code_size(&sandbox.path("program")).unwrap(),
            abc_measure::read_code_size(&sandbox.path("baseline")).unwrap()
        );
    }
}

#[test]
fn a_plans_pgo_and_lto_apply_from_any_working_directory() {
    let sandbox = create_sandbox();
    let expected = sandbox.compile_and_run(
        sandbox.baseline_compiler("main.c").args(["kernel.c", "-fprofile-generate=counts"]),
    );
    run_successfully(sandbox.command("llvm-profdata-22").args([
        "merge",
        "counts",
        "-o",
        "merged.profdata",
    ]));
    sandbox.write("plan.toml", format!("version = 1\n{CLONE_PLAN}[base]\nprofile = \"merged.profdata\"\nlto = true\nfiles = [\"kernel.c\"]"));
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let run_compiler = |arguments: &[&str]| {
        run_successfully(
            sandbox
                .abc(&["cc", "-Werror"])
                .args(arguments)
                .current_dir(sandbox.path("out"))
                .env("ABC_PLAN", "../plan.toml"),
        )
    };
    run_compiler(&["-O3", "-c", "../kernel.c"]);
    run_compiler(&["-O3", "-c", "../main.c"]);
    sandbox.write("kernel.bc", extract_bitcode(&sandbox.read("out/kernel.o")).unwrap());
    assert!(
        read_stdout(sandbox.command("llvm-dis-22").args(["kernel.bc", "-o", "-"]))
            .contains("function_entry_count")
    );
    assert!(extract_bitcode(&sandbox.read("out/main.o")).is_none());
    assert!(run_compiler(&["main.o", "kernel.o"]).stderr.is_empty());
    assert!(
        has_clone(&sandbox.read("out/a.out"))
            && read_stdout(&mut sandbox.command("out/a.out")) == expected
    );

    std::fs::remove_file(sandbox.path("merged.profdata")).unwrap();
    assert_fails_with(
        sandbox.compiler_with_model("main.c").env("ABC_PLAN", "plan.toml"),
        &["merged.profdata", "missing"],
    );
}

#[test]
fn a_plans_lto_does_not_fold_floats_across_files() {
    let sandbox = Sandbox::new();
    sandbox.write("callee.c", "#include <math.h>\ndouble multiply_add(double a, double b, double c) { return a * b + c; }\nfloat sine(float x) { return sinf(x); }");
    let caller = "#include <stdio.h>\ndouble multiply_add(double, double, double); float sine(float);\nint main(void) { printf(\"%a %a\", multiply_add(0.1, 10, -1), sine(0x1.000032p-1f)); }";
    sandbox.write("main.c", caller);
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler("main.c").arg("callee.c"));
    assert_ne!(
        sandbox.compile_and_run(sandbox.baseline_compiler("main.c").args([
            "callee.c",
            "-flto=thin",
            "-fuse-ld=lld"
        ])),
        expected
    );
    let plan = "[base]\nlto = true\nfiles = [\"main.c\", \"callee.c\"]";
    assert_eq!(
        sandbox.compile_and_run(sandbox.compiler_with_plan(plan, "main.c").arg("callee.c")),
        expected
    );
}

#[test]
fn stale_entries_defer_to_the_model_and_are_listed() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int unchanged(int x) { return x + 1; }\nint edited(int x) { return x + 1; }\nint removed(int x) { return x + 1; }");
    std::fs::create_dir(sandbox.path("reports")).unwrap();
    sandbox.compile_object(sandbox.compiler_with_model("a.c").env("ABC_REPORT", "reports"));
    let format_entry = |function: &abc_plan::FunctionReport| {
        format!(
            "[[function]]\nname = {:?}\nfile = \"a.c\"\nshape = {:?}\nrecipe = [\"clone\"]\n",
            function.id.name,
            function.id.structural_hash.as_ref().unwrap()
        )
    };
    let entries: String = abc_plan::ModuleReport::read_all_functions(&sandbox.path("reports"))
        .unwrap()
        .iter()
        .map(format_entry)
        .collect();
    sandbox.write("plan.toml", format!("version = 1\ndefault = []\n{entries}"));

    sandbox.write("a.c", "// Moved down.\n\nint unchanged(int y) { return y + 1; }\nint edited(int x) { return x * x + 1; }");
    let report = read_json(sandbox.abc(&["explain", "--json", "a.c"]).env("ABC_PLAN", "plan.toml"));
    let get_column = |table: &str, key: &str| {
        report[table].as_array().unwrap().iter().map(|row| row[key].clone()).collect::<Vec<_>>()
    };
    assert_eq!(get_column("functions", "origin"), ["plan", "model"]);
    assert_eq!(get_column("misfits", "name"), ["edited", "removed"]);
}

#[test]
fn a_plans_lto_skips_other_outputs_and_excluded_files() {
    let sandbox = create_sandbox();
    sandbox.write("header.h", "int f(void);");
    sandbox.write("sub/kernel.c", sandbox.read("kernel.c"));
    sandbox.write("exports", "{ global: churn; absent; local: *; };");
    sandbox.write(
        "plan.toml",
        "version = 1\n[base]\nlto = true\nfiles = [\"kernel.c\"]\nexcept = [\"sub/kernel.c\"]",
    );
    let compile = |arguments: &str| {
        sandbox.compile(
            sandbox
                .abc(&["cc", "-O2", "-Werror"])
                .args(arguments.split(' '))
                .env("ABC_PLAN", "plan.toml"),
            "out",
        )
    };
    assert!(
        compile("header.h").starts_with(b"CPCH")
            && compile("-x c-header header.h").starts_with(b"CPCH")
    );
    assert!(String::from_utf8(compile("-S kernel.c")).unwrap().contains(".globl"));
    assert!(
        extract_bitcode(&compile("-c kernel.c")).is_some()
            && extract_bitcode(&compile("-c sub/kernel.c")).is_none()
    );
    assert!(compile("-shared -fPIC kernel.c -Wl,--version-script=exports").starts_with(b"\x7fELF"));
}

#[test]
fn fortran_keeps_its_guards_under_a_plans_lto() {
    let (sandbox, sources) =
        (Sandbox::new(), [get_input_path("ieee_module.f90"), get_input_path("environment.f90")]);
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler(&sources[0]).arg(&sources[1]));
    let plan =
        "default = [\"clone\", \"width=4\"]\n[base]\nlto = true\nfiles = [\"ieee_module.f90\"]";
    assert!(
        extract_bitcode(
            &sandbox.compile_object(&mut sandbox.compiler_with_plan(plan, &sources[0]))
        )
        .is_some()
    );
    assert_eq!(
        sandbox.compile_and_run(sandbox.compiler_with_plan(plan, &sources[0]).arg(&sources[1])),
        expected
    );
}

#[test]
fn a_plans_lto_does_not_fold_powers_across_files() {
    let sandbox = Sandbox::new();
    sandbox.write("callee.f90", "real(8) function any(x, n)\nreal(8) :: x\nany = x**n\nend\nreal(8) function fixed(x)\nreal(8) :: x\nfixed = x**13\nend");
    sandbox.write(
        "main.f90",
        "real(8), external :: any, fixed\nprint '(2z17)', any(1.1d0, 13), fixed(1.1d0)\nend",
    );
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler("main.f90").arg("callee.f90"));
    assert_ne!(
        sandbox.compile_and_run(sandbox.baseline_compiler("main.f90").args([
            "callee.f90",
            "-flto",
            "-fuse-ld=lld"
        ])),
        expected
    );
    let plan = "[base]\nlto = true\nfiles = [\"main.f90\", \"callee.f90\"]";
    assert_eq!(
        sandbox.compile_and_run(sandbox.compiler_with_plan(plan, "main.f90").arg("callee.f90")),
        expected
    );
}

/// CMake may select an older `llvm-ar` that rejects the bitcode, and gcc may link the objects.
#[test]
fn a_plans_lto_objects_work_with_any_tool() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("one.f90", "integer function one()\none = 1\nend");
    sandbox.write("plan.toml", "version = 1\n[base]\nlto = true\nfiles = ['scale.c', 'one.f90']");
    sandbox.run_shell("export ABC_PLAN=plan.toml; abc-cc -O2 -c scale.c; abc-fc -O2 -c one.f90");
    assert_eq!(sandbox.run_shell("gcc -fno-use-linker-plugin main.c scale.o one.o; ./a.out"), "6");
    assert_eq!(
        sandbox.run_shell("ABC_PLAN=plan.toml abc-cc -O2 main.c scale.o one.o; ./a.out"),
        "6"
    );
    assert!(
        !sandbox.run_shell("nm a.out").contains("one_"),
        "LTO must remove the uncalled function"
    );
}

#[test]
fn a_plans_lto_links_sources_and_archives_with_each_linker() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("plan.toml", "version = 1\n[base]\nlto = true\nfiles = ['scale.c']");
    sandbox.run_shell("ABC_PLAN=plan.toml abc-cc -O2 -c main.c scale.c; ar rcs lib.a scale.o");
    for linker in ["", "-fuse-ld=gold", "-fuse-ld=lld"] {
        for inputs in ["scale.c", "lib.a"] {
            let script =
                format!("ABC_PLAN=plan.toml abc-cc -O2 {linker} main.o {inputs} 2>&1; ./a.out");
            assert_eq!(sandbox.run_shell(&script), "6");
            let uses_lld = sandbox.run_shell("readelf -p .comment a.out").contains("LLD");
            assert_eq!(uses_lld, linker.ends_with("lld"), "{script}");
            assert!(
                sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()),
                "{script}"
            );
        }
    }
}

#[test]
fn plan_file_names_and_profile_path_need_not_be_utf8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    use abc_plan::{PgoLtoConfig, Plan, PlanEntry};

    let sandbox = Sandbox::with_scale();
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    let (source, profile) = (path(b"d\xe9/scale.c"), path(b"d\xe9/p\xff"));
    let recipe = ["clone".parse().unwrap()].into_iter().collect();
    let entry = PlanEntry {
        name: "scale".into(),
        file: Some(source.clone()),
        structural_hash: None,
        recipe,
    };
    let config = PgoLtoConfig {
        profile: Some(profile),
        lto: true,
        files: vec![source],
        excluded_files: Vec::new(),
    };
    let plan = Plan::new(Some(Default::default()), vec![entry]).with_pgo_lto(Some(config));
    plan.save(&sandbox.path("plan.toml")).unwrap();
    let output = sandbox.run_shell(
        r#"d=$(printf 'd\351'); mkdir $d links; mv scale.c $d; ln -s $(command -v ccache) links/clang-22
        clang-22 -O2 -fprofile-generate=counts main.c $d/scale.c; ./a.out >&2
        llvm-profdata-22 merge counts -o $d/$(printf 'p\377')
        export ABC_PLAN=$PWD/plan.toml
        PATH=$PWD/links:$PATH abc-cc -O2 -c $d/scale.c -o $d/scale.o; ccache abc-cc -O2 -c $d/scale.c
        abc-cc -O2 main.c $d/scale.o; ./a.out"#,
    );
    assert_eq!(output, "6");
    assert!(extract_bitcode(&sandbox.read("scale.o")).is_some());
    assert_eq!(sandbox.list_cloned_functions("a.out"), ["scale"]);
}
