//! Real build systems and compiler features, with the built-in model.

use crate::support::*;

#[test]
fn make_cmake_and_meson_builds_get_recipes() {
    let sandbox = Sandbox::with_project();
    sandbox.write("kernel.c", [SCALE_SOURCE.as_bytes(), &sandbox.read("kernel.c")].concat());
    let expected = sandbox.run_shell("clang-22 main.c kernel.c; ./a.out 9");
    for (build, program, kernel_file) in [
        ("make CC='abc cc'", "prog", "kernel.o"),
        ("CC=abc-cc cmake -B c -DCMAKE_BUILD_TYPE=Release; make -C c", "c/prog", "c/libkernel.so"),
        (
            "CC=clang-22 cmake -G Ninja -B l -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_C_COMPILER_LAUNCHER=abc; ninja -C l",
            "l/prog",
            "l/libkernel.so",
        ),
        (
            "CC=abc-cc cmake -G Ninja -B i -DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON; ninja -C i",
            "i/prog",
            "i/libkernel.so",
        ),
        ("CC='abc cc' meson setup m --werror; ninja -C m", "m/prog", "m/libkernel.a.p/kernel.c.o"),
    ] {
        sandbox.run_shell(build);
        assert_eq!(sandbox.run_shell(&format!("./{program} 9")), expected, "{build}");
        assert!(
            sandbox.list_cloned_functions(kernel_file).contains(&"scale".to_owned()),
            "{build}"
        );
    }
}

#[test]
fn configure_results_match_the_baseline() {
    let sandbox = Sandbox::with_project();
    let checks = "AC_CONFIG_HEADERS([config.h])\nAC_C_BIGENDIAN\nAC_C_INLINE\nAC_C_RESTRICT\nAC_OPENMP\nAC_SYS_LARGEFILE\n\
        AC_FUNC_MMAP\nAC_CHECK_SIZEOF([long double])\nAC_CHECK_HEADERS([unistd.h absent.h])\nAC_CHECK_FUNCS([fork absent])\n\
        AC_CHECK_LIB([m], [sin])\nAC_CHECK_LIB([absent], [f])\nAC_CONFIG_FILES";
    let script = String::from_utf8(sandbox.read("configure.ac")).unwrap();
    sandbox.write("configure.ac", script.replace("AC_CONFIG_FILES", checks));
    sandbox.write("kernel.c", [SCALE_SOURCE.as_bytes(), &sandbox.read("kernel.c")].concat());
    sandbox.run_shell("autoreconf -i");
    let run_configure = |compiler: &str| {
        let script = format!(
            "mkdir {compiler}; cd {compiler}; ../configure CC={compiler} CFLAGS='-g -O2 -flto' 2>&1; cat config.h"
        );
        sandbox.run_shell(&script).replace(compiler, "CC")
    };
    assert_eq!(run_configure("abc-cc"), run_configure("clang-22"));
    assert_eq!(sandbox.run_shell("make -sC abc-cc >&2; abc-cc/prog 0"), "1\n");
    assert!(
        sandbox.list_cloned_functions("abc-cc/.libs/libkernel.so").contains(&"scale".to_owned())
    );
}

#[test]
fn precompiled_headers_can_come_from_either_compiler() {
    let sandbox = Sandbox::new();
    sandbox.write("all.h", SCALE_SOURCE);
    sandbox.write("a.c", SCALE_CALLER_SOURCE);
    for header_compiler in ["abc-cc", "clang-22"] {
        sandbox.run_shell(&format!("{header_compiler} -O2 -Werror -x c-header all.h -o all.pch; abc-cc -O2 -Werror -include-pch all.pch -c a.c"));
        assert_eq!(sandbox.run_shell("abc-cc a.o; ./a.out"), "6");
        assert!(sandbox.list_cloned_functions("a.o").contains(&"scale".to_owned()));
    }
}

#[test]
fn cxx_modules_compile_in_one_step_or_two() {
    let sandbox = Sandbox::new();
    sandbox.write("m.cppm", format!("export module m;\nexport {SCALE_SOURCE}"));
    sandbox
        .write("main.cpp", SCALE_CALLER_SOURCE.replace("void scale(float *, int);", "import m;"));
    let compiler = "abc-cxx -std=c++20 -O2 -Werror";
    for arguments in [
        "m.cppm -c -fmodule-output=m.pcm".to_owned(),
        format!("m.cppm --precompile; {compiler} -c m.pcm"),
    ] {
        assert_eq!(
            sandbox.run_shell(&format!(
                "{compiler} {arguments}; {compiler} -fmodule-file=m=m.pcm main.cpp m.o; ./a.out"
            )),
            "6"
        );
        assert_eq!(sandbox.list_cloned_functions("m.o").len(), 1, "{arguments}");
    }
}

#[test]
fn sanitized_programs_match_the_baseline() {
    let sandbox = Sandbox::with_scale();
    for lto in ["", "-flto"] {
        sandbox.run_shell(&format!("abc-cc -O2 {lto} -fsanitize=address,undefined main.c scale.c; clang-22 -O2 {lto} -fsanitize=address,undefined main.c scale.c -o baseline; cmp a.out baseline"));
        assert_fails_with(&mut sandbox.shell("./a.out overflow"), &["global-buffer-overflow"]);
    }
}

#[test]
fn coverage_counts_match_the_baseline() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("plan.toml", "version = 1\ndefault = ['first=simplifycfg', 'first=rotate', 'clone', 'inline=500', 'unroll=4']");
    for (flags, report) in [
        ("--coverage", "llvm-cov-22 gcov -t -b scale.gcda"),
        (
            "-fprofile-instr-generate -fcoverage-mapping",
            "llvm-profdata-22 merge *.profraw -o p; llvm-cov-22 show a.out -instr-profile p",
        ),
        ("-fprofile-generate", "llvm-profdata-22 show --all-functions --counts *.profraw"),
    ] {
        let read_counts = |compiler: &str| {
            sandbox.run_shell(&format!("rm -f *.gcda *.profraw; {compiler} -O2 {flags} -c main.c scale.c; {compiler} {flags} main.o scale.o; ./a.out; {report}"))
        };
        let expected = read_counts("clang-22");
        assert!(expected.contains("100"), "{expected}");
        assert_eq!(read_counts("abc-cc"), expected);
        assert_eq!(read_counts("ABC_PLAN=plan.toml abc-cc"), expected);
        assert!(sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()));
    }
}

#[test]
fn clones_work_in_static_and_gold_links() {
    let sandbox = Sandbox::with_scale();
    for flags in ["-static", "-static-pie", "-static -flto=thin", "-fuse-ld=gold"] {
        assert_eq!(
            sandbox.run_shell(&format!("abc-cc -O2 -Werror {flags} main.c scale.c; ./a.out")),
            "6"
        );
        assert!(sandbox.list_cloned_functions("a.out").contains(&"scale".to_owned()), "{flags}");
    }
}

#[test]
fn recipes_preserve_openmp_exceptions_and_longjmp() {
    let sandbox = Sandbox::new();
    for source in [get_input_path("unwinding.cpp"), get_input_path("parallel.f90")] {
        let expected = sandbox.compile_and_run(sandbox.baseline_compiler(&source).arg("-fopenmp"));
        assert_eq!(
            sandbox.compile_and_run(sandbox.compiler_with_model(&source).arg("-fopenmp")),
            expected
        );
        for recipe in [
            "clone,inline=1500,nest=interchange,pass=unswitch,tail-dup=all",
            "first=gvn,skip=licm,nest=fuse,width=8,clone",
        ] {
            assert_eq!(
                sandbox
                    .compile_and_run(sandbox.compiler_with_recipe(recipe, &source).arg("-fopenmp")),
                expected
            );
            assert!(
                sandbox.list_cloned_functions("program").iter().any(|name| name.contains("omp_")),
                "{source}"
            );
        }
    }
}

#[test]
fn cross_compiles_and_their_links_match_the_baseline() {
    let sandbox = Sandbox::with_scale();
    for (target, lto) in [
        ("aarch64-linux-gnu", ""),
        ("riscv64-linux-gnu", "-flto"),
        ("i686-linux-gnu", ""),
        ("i686-linux-gnu", "-flto"),
    ] {
        let arguments =
            format!("--target={target} -O2 {lto} -fuse-ld=lld -nostdlib -shared -fPIC scale.c");
        sandbox.run_shell(&format!(
            "abc-cc {arguments} -o actual; clang-22 {arguments} -o baseline; cmp actual baseline"
        ));
    }
}

#[test]
fn parallel_compiles_need_no_writable_home_directory() {
    let sandbox = Sandbox::with_scale();
    sandbox.run_shell("abc-cc -O2 -c scale.c; mkdir home out");
    // Not even root can write under /proc.
    for home in ["HOME=$PWD/home", "HOME=/proc/1 TMPDIR=/proc/1", "HOME=$PWD/absent", "-u HOME"] {
        let script = format!(
            "seq 4 | xargs -P4 -I% env -u ABC_LOG {home} abc-cc -O2 -c scale.c -o out/%.o 2>&1; \
            for object in out/*; do cmp $object scale.o; done; ls out | wc -l; rm out/*; ls -A home"
        );
        assert_eq!(sandbox.run_shell(&script), "4\n", "{home}");
    }
    assert_eq!(
        sandbox.run_shell(
            "env -u ABC_LOG HOME=/proc/1 ABC_TIMEOUT=0 abc-cc -O2 main.c scale.c 2>&1; ./a.out"
        ),
        "6"
    );
    assert!(!sandbox.path("absent").exists());
}
