//! A clone runs on the CPUs that support it, and is otherwise unobservable.

use std::collections::BTreeSet;

use object::{Object, ObjectSymbol};

use crate::support::*;

#[test]
fn cloning_preserves_calls_exceptions_and_addresses() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("objects.cpp"));
    let expected = sandbox.compile_and_run(sandbox.baseline_compiler(&source).arg("-w"));
    for flags in [
        &["-g"][..],
        &["-fPIC", "-fstack-protector-all", "-fcf-protection"],
        &["-fPIC", "-fno-integrated-as"],
        &["-static"],
        &["-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections"],
    ] {
        let mut compiler = sandbox.compiler_with_recipe("clone,align-function=16", &source);
        compiler.args(["-w", "-fverify-intermediate-code"]).args(flags);
        assert_eq!(sandbox.compile_and_run(&mut compiler), expected, "{flags:?}");
        let output_without_avx2 =
            read_stdout(sandbox.command("qemu-x86_64").args(["-cpu", "qemu64", "program"]));
        assert_eq!(output_without_avx2, expected, "{flags:?}");
    }
}

#[test]
fn variadic_and_by_value_arguments_reach_either_body() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#include <stdarg.h>\n#include <stdio.h>\nstruct big { long a[9]; };\n\
        __attribute__((noinline)) double f(struct big b, ...) { va_list v; va_start(v, b); return b.a[8] + va_arg(v, double); }\n\
        int main(void) { printf(\"%g\", f((struct big){.a[8] = 2}, 0.5)); }");
    assert!(
        sandbox
            .compile_functions(&mut sandbox.compiler_with_recipe("clone", "a.c"))
            .contains_key("f.abc_base")
    );
    assert_eq!(sandbox.compile_and_run(&mut sandbox.compiler_with_recipe("clone", "a.c")), "2.5");
    assert_eq!(
        read_stdout(sandbox.command("qemu-x86_64").args(["-cpu", "qemu64", "program"])),
        "2.5"
    );
}

#[test]
fn a_library_exports_the_same_symbols() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("actions.c"));
    let list_exports = |compiler: &mut std::process::Command| -> BTreeSet<String> {
        let library = sandbox.compile(compiler.args(["-shared", "-fPIC"]), "library.so");
        let file = object::File::parse(&*library).unwrap();
        file.dynamic_symbols()
            .filter(|symbol| symbol.is_definition())
            .map(|symbol| symbol.name().unwrap().to_owned())
            .collect()
    };
    assert_eq!(
        list_exports(&mut sandbox.compiler_with_recipe("clone", &source)),
        list_exports(&mut sandbox.baseline_compiler(&source))
    );
}

#[test]
fn clones_run_only_on_cpus_that_support_their_instructions() {
    let sandbox = Sandbox::new();
    let probe = "#include <stdio.h>\nextern char __abc_processor;\n__attribute__((destructor)) void print_flags(void) { printf(\"v3=%d\", __abc_processor & 1); }";
    sandbox.write("probe.c", probe);
    sandbox.compile(sandbox.baseline_compiler("probe.c").arg("-c"), "probe.o");
    for source in [get_input_path("floats.c"), get_input_path("floats.f90")] {
        let expected = sandbox.compile_and_run(&mut sandbox.baseline_compiler(&source));
        sandbox.compile(
            sandbox.compiler_with_recipe("clone", &source).args(["probe.o", "-lm", "-fuse-ld=lld"]),
            "program",
        );
        for (cpu, has_v3) in [
            ("qemu64", 0),
            ("Nehalem", 0),
            ("SandyBridge", 0),
            ("Haswell,-bmi2", 0),
            ("Haswell", 1),
        ] {
            let output = read_stdout(sandbox.command("qemu-x86_64").args(["-cpu", cpu, "program"]));
            assert_eq!(output, format!("{expected}v3={has_v3}"), "{source} on {cpu}");
        }
    }
}

#[test]
fn flags_that_fix_the_instruction_set_or_the_prologue_prevent_cloning() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int f(int x) { return x + 1; }");
    for flag in [
        "-mno-avx",
        "-mgeneral-regs-only",
        "-march=haswell",
        "-pg",
        "-mcmodel=large",
        "-ffreestanding",
    ] {
        assert_eq!(
            sandbox.compile_functions(sandbox.compiler_with_recipe("clone", "a.c").arg(flag)).len(),
            1,
            "{flag}"
        );
    }
}

#[test]
fn objects_whose_hidden_symbols_were_made_local_still_link() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        sandbox.write("part.c", format!("int {name}(int x) {{ return x + 1; }}"));
        sandbox.compile(
            sandbox.compiler_with_recipe("clone", "part.c").arg("-c"),
            &format!("{name}.o"),
        );
        run_successfully(
            sandbox.command("objcopy").args(["--localize-hidden", &format!("{name}.o")]),
        );
    }
    sandbox.write("main.c", "#include <stdio.h>\nint one(int), two(int);\nint main(void) { printf(\"%d\", one(two(1))); }");
    assert_eq!(
        sandbox.compile_and_run(
            sandbox.compiler_with_recipe("clone", "main.c").args(["one.o", "two.o"])
        ),
        "3"
    );
}

#[test]
fn a_debugger_shows_a_clone_under_its_source_name() {
    let sandbox = Sandbox::with_scale();
    sandbox.write(
        "scale.c",
        "void scale(float *a, int n) {\n  for (int i = 0; i < n; i++)\n    a[i] *= 3;\n}\n",
    );
    sandbox.write("main.c", "void scale(float *, int);\nint main(void) {\n  scale(0, 999);\n}\n");
    sandbox.run_shell("abc-cc -O2 -g -c scale.c; llvm-dwarfdump-22 --verify scale.o; abc-cc -O2 -g main.c scale.o");
    assert_eq!(sandbox.list_cloned_functions("a.out"), ["scale"]);
    let transcript = sandbox
        .run_shell("gdb -nx -batch -ex 'break scale' -ex run -ex bt -ex continue -ex bt a.out");
    let frames: Vec<_> = transcript.lines().filter(|line| line.starts_with('#')).collect();
    assert!(frames.len() == 4 && transcript.contains("SIGSEGV"), "{transcript}");
    for (frame, substrings) in frames.iter().zip([
        ["scale (", "scale.c:2"],
        ["main (", "main.c:3"],
        ["scale (", "scale.c:3"],
        ["main (", "main.c:3"],
    ]) {
        assert!(substrings.iter().all(|substring| frame.contains(substring)), "{transcript}");
    }
}

#[test]
fn an_exported_function_has_one_address_and_can_be_interposed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "lib.c",
        "__attribute__((weak)) int hook(void) { return 1; }\nint f(int x) { return x + hook(); }\n\
        int alias(int) __attribute__((alias(\"f\")));\nvoid *address(void) { return f; }",
    );
    sandbox.write("main.c", "#include <dlfcn.h>\n#include <stdio.h>\nint f(int), alias(int); void *address(void);\nint hook(void) { return 5; }\n\
        int main(void) { printf(\"%d %d %d\", address() == f && dlsym(0, \"f\") == f, f(1), alias(2)); }");
    sandbox.compile(
        sandbox.compiler_with_recipe("clone", "lib.c").args(["-shared", "-fPIC"]),
        "libf.so",
    );
    assert!(sandbox.list_cloned_functions("libf.so").contains(&"f".to_owned()));
    for flags in ["-pie", "-fno-pic -no-pie"] {
        let shell_command = format!(
            "abc-cc -O2 {flags} main.c ./libf.so; ./a.out; echo; qemu-x86_64 -cpu qemu64 a.out"
        );
        assert_eq!(sandbox.run_shell(&shell_command), "1 6 7\n1 6 7");
    }
}
