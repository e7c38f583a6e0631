//! With another LLVM 22 first on the `PATH`, abc uses that installation's compiler, library and tools.

use crate::support::*;

const OTHER_LLVM_PATH: &str = "PATH=\"$PWD/other llvm/bin:$PATH\"";

/// Creates a second LLVM with conda-forge's layout, which has no `LLVMgold.so`. Its executables are
/// copies, so they load libraries through its own directory. Its configuration file adds
/// `-ffunction-sections`, which identifies its objects.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::with_scale();
    sandbox.write("other llvm/bin/clang.cfg", "-ffunction-sections");
    sandbox.run_shell(
        "prefix=$(clang-22 -print-resource-dir)/../../..; cd 'other llvm'; mkdir lib
        cp $prefix/bin/clang bin/clang-22; cp $prefix/bin/lld bin/ld.lld; ln -s $prefix/bin/llvm-profdata bin
        ln -s $prefix/lib/libLLVM.so.22.1 $prefix/lib/libclang-cpp.so.22.1 $prefix/lib/clang lib",
    );
    sandbox
}

#[test]
fn ccache_never_returns_the_other_compilers_object() {
    let sandbox = create_sandbox();
    // ccache does not cache a source whose mtime is too recent.
    sandbox.run_shell("touch -d yesterday scale.c");
    for level in ["-O2", "-O0"] {
        for (path, is_other) in
            [("", false), (OTHER_LLVM_PATH, true), ("", false), (OTHER_LLVM_PATH, true)]
        {
            let script = format!("{path} ccache abc-cc {level} -c scale.c; readelf -SW scale.o");
            assert_eq!(sandbox.run_shell(&script).contains(".text.scale"), is_other, "{script}");
        }
    }
    let statistics = sandbox.run_shell("ccache --print-stats");
    assert!(statistics.contains("preprocessed_cache_hit\t4"), "{statistics}");
}

#[test]
fn lto_runs_in_the_linkers_own_llvm() {
    let sandbox = create_sandbox();
    let trace = sandbox.run_shell(&format!(
        "{OTHER_LLVM_PATH} LD_DEBUG=libs LD_DEBUG_OUTPUT=trace abc-cc -O2 -flto=thin -fuse-ld=lld main.c scale.c
        grep -h 'calling init.*libLLVM' trace.*"
    ));
    assert!(trace.lines().all(|line| line.contains("other llvm")), "{trace}");
    assert!(sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()));
}

#[test]
fn without_the_gold_plugin_a_plan_keeps_the_linker_and_its_recipes() {
    let sandbox = create_sandbox();
    sandbox.write(
        "plan.toml",
        "version = 1\ndefault = ['clone']\n[base]\nlto = true\nfiles = ['scale.c']",
    );
    for (linker, has_lto) in [("", false), ("-fuse-ld=lld", true)] {
        let sections = sandbox.run_shell(&format!(
            "export ABC_PLAN=plan.toml {OTHER_LLVM_PATH}
            abc-cc -O2 {linker} -c scale.c; abc-cc -O2 {linker} main.c scale.o; readelf -SW scale.o"
        ));
        assert_eq!(sections.contains(".llvm.lto"), has_lto);
        assert_eq!(sandbox.run_shell("readelf -p .comment a.out").contains("LLD"), has_lto);
        assert!(sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()), "{linker}");
    }
}

#[test]
fn doctor_reports_on_the_llvm_in_use() {
    let sandbox = create_sandbox();
    let report = sandbox.run_shell(&format!("{OTHER_LLVM_PATH} abc doctor"));
    let find_row = |name: &str| {
        report.lines().find(|row| row.get(9..).is_some_and(|rest| rest.starts_with(name))).unwrap()
    };
    for (name, status, phrase) in [
        ("abc cc", "ok", "other llvm"),
        ("lto", "missing", "LLVMgold.so"),
        ("lld", "ok", "LTO"),
        ("profile", "ok", "other llvm/bin/llvm-profdata"),
    ] {
        let row = find_row(name);
        assert!(row.starts_with(status) && row.contains(phrase), "{row}");
    }
}
