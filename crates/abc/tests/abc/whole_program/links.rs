//! A plan's LTO keeps the user's linker, and is disabled where it would change the linked program's behaviour.

use crate::support::*;

const LINKERS: [&str; 3] = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld"];

/// `main.c` prints `value()`, which is in `value.c`. The plan gives both of them LTO.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "#include <stdio.h>\nint value(void);\nint main(void) { printf(\"%d\", value()); }",
    );
    sandbox.write("value.c", "int value(void) { return 1; }\nint dead_code(void) { return 0; }");
    let files = "['main.c', 'value.c', 'planned.c', 'planned.cc']";
    sandbox.write(
        "plan.toml",
        format!("version = 1\ndefault = []\n[base]\nlto = true\nfiles = {files}"),
    );
    sandbox
}

/// A link command, the output of its `a.out`, and whether it must run the plan's LTO.
type LinkCase<'a> = (&'a str, &'a str, bool);

/// Runs `compile` once and then each of `links`, with the baseline compiler and with the plan.
#[track_caller]
fn assert_links(sandbox: &Sandbox, compile: &str, links: &[LinkCase]) {
    for (setup, has_plan) in [
        ("CC=clang-22 CXX=clang++-22", false),
        ("CC=abc-cc CXX=abc-cxx; export ABC_PLAN=plan.toml", true),
    ] {
        sandbox.run_shell(&format!("{setup}; rm -f *.a; {compile}"));
        for &(link, expected, has_lto) in links {
            let script = format!("{setup}; {link}; ./a.out");
            assert_eq!(sandbox.run_shell(&script), expected, "{script}");
            let has_dead_code = sandbox.run_shell("nm a.out").contains("dead_code");
            assert_eq!(!has_dead_code, has_plan && has_lto, "{script}");
        }
    }
}

fn define_constructor(text: &str) -> String {
    format!(
        "#include <stdio.h>\n__attribute__((constructor)) static void run(void) {{ printf(\"{text}\"); }}\n"
    )
}

#[test]
fn a_link_without_the_plans_objects_matches_the_baseline() {
    let sandbox = create_sandbox();
    sandbox.run_shell("clang-22 -O2 -c main.c value.c; clang-22 main.o value.o -o baseline
        export ABC_PLAN=plan.toml; abc-cc main.o value.o; cmp a.out baseline
        cp value.c planned.c; abc-cc -O2 -Dvalue=other -c planned.c; ar rc unused.a planned.o
        abc-cc main.o value.o unused.a; cmp a.out baseline
        cp main.c tool.c; clang-22 -O2 tool.c value.o -o baseline; abc-cc -O2 tool.c value.o; cmp a.out baseline");
}

#[test]
fn c_gets_no_lto_from_a_plan_with_crates() {
    let sandbox = create_sandbox();
    let (compile, link) = ("$CC -O2 -c main.c value.c", "$CC main.o value.o");
    assert_links(&sandbox, compile, &[(link, "1", true)]);
    sandbox.run_shell("sed -i s/planned.cc/a_crate/ plan.toml");
    assert_links(&sandbox, compile, &[(link, "1", false)]);
}

#[test]
fn legacy_constructor_sections_run_as_without_a_plan() {
    let sandbox = create_sandbox();
    sandbox.write("legacy.c", define_constructor("c"));
    let compile = "$CC -O2 -fno-use-init-array -c legacy.c";
    assert_links(&sandbox, compile, &[("$CC -O2 main.c value.c legacy.o", "c1", true)]);
}

#[test]
fn archives_are_searched_in_the_order_of_the_users_linker() {
    let sandbox = create_sandbox();
    sandbox.write(
        "value.c",
        "int pick(void);\nint value(void) { return pick(); }\nint dead_code(void) { return 0; }",
    );
    sandbox.write("pick.c", "int pick(void) { return N; }");
    let compile = "$CC -O2 -c main.c value.c; ar rc libvalue.a value.o
        for n in 1 2; do $CC -DN=$n -c pick.c; ar rc pick$n.a pick.o; done";
    let link = "$CC main.o pick1.a -L. -lvalue pick2.a";
    assert_links(
        &sandbox,
        compile,
        &[(link, "2", true), (&format!("{link} -fuse-ld=lld"), "1", false)],
    );
}

#[test]
fn options_and_scripts_that_rename_or_place_symbols_get_no_lto() {
    let sandbox = create_sandbox();
    sandbox.write("wrap.c", "int __wrap_value(void) { return 2; }");
    sandbox.write("options", "--wrap value");
    sandbox.write("script", "value = __wrap_value;");
    sandbox.write("list", "/* Only files. */ INPUT(value.o)");
    let links = [
        ("$CC main.o value.o wrap.o -Wl,--wrap=value -fuse-ld=gold", "2", false),
        ("$CC main.o value.o wrap.o -Wl,--wrap=value -fuse-ld=lld", "2", false),
        ("$CC -O2 main.c value.c wrap.c -Xlinker -wrap -Xlinker value", "2", false),
        ("$CC main.o value.o wrap.o -Wl,@options", "2", false),
        ("$CC main.o value.o wrap.o -Wl,--wrap,value -flto=thin", "2", false),
        ("$CC main.o value.o wrap.o -Wl,--defsym,value=__wrap_value", "2", false),
        ("$CC main.o value.o wrap.o script", "2", false),
        ("$CC main.o list -lm -static", "1", true),
    ];
    assert_links(&sandbox, "$CC -O2 -c main.c value.c wrap.c", &links);
}

#[test]
fn constructors_and_named_sections_keep_their_order() {
    let sandbox = create_sandbox();
    let define_entry = |text: &str| {
        format!("static char entry __attribute__((used, section(\"table\"))) = '{text}';\n")
    };
    sandbox.write("first.c", define_constructor("a") + &define_entry("a"));
    sandbox.write("last.c", define_constructor("c") + &define_entry("c"));
    sandbox.write(
        "main.c",
        "#include <stdio.h>\nextern char __start_table[], __stop_table[];\n\
        int main(void) { printf(\" %.*s\", (int)(__stop_table - __start_table), __start_table); }",
    );
    let compile = "for name in main value first planned last; do $CC -O2 -c $name.c; done";
    let links =
        LINKERS.map(|linker| format!("$CC {linker} main.o value.o first.o planned.o last.o"));
    for (source, expected) in [(define_constructor("b"), "abc ac"), (define_entry("b"), "ac abc")] {
        sandbox.write("planned.c", source);
        assert_links(
            &sandbox,
            compile,
            &links.each_ref().map(|link| (link.as_str(), expected, true)),
        );
    }
}

#[test]
fn iostream_is_initialized_before_constructors_outside_lto() {
    let sandbox = create_sandbox();
    sandbox.write(
        "planned.cc",
        "#include <iostream>\nextern \"C\" void greet() { std::cout << 'g'; }",
    );
    sandbox.write(
        "early.c",
        "void greet(void);\n__attribute__((constructor)) static void run(void) { greet(); }",
    );
    let compile = "$CXX -O2 -c planned.cc; $CC -O2 -c main.c value.c; $CC -O2 -c early.c";
    assert_links(
        &sandbox,
        compile,
        &[("$CXX -fuse-ld=lld main.o value.o planned.o early.o", "g1", true)],
    );
    assert!(super::extract_bitcode(&sandbox.read("planned.o")).is_some());
}

#[test]
fn an_object_that_another_tool_rewrote_is_linked_as_machine_code() {
    let sandbox = create_sandbox();
    sandbox.write("extra.c", define_constructor("x"));
    sandbox.write("override.c", "int value(void) { return 2; }");
    let links = [
        ("$CC -r value.o extra.o -o both.o; $CC main.o both.o", "x1", false),
        ("llvm-objcopy-22 --weaken value.o; $CC main.o value.o override.o", "2", false),
    ];
    assert_links(&sandbox, "$CC -O2 -c main.c value.c extra.c override.c", &links);
}

#[test]
fn a_shared_librarys_functions_can_still_be_interposed_and_called_from_assembly() {
    let sandbox = create_sandbox();
    sandbox.write(
        "planned.c",
        "int hook(void);\n__attribute__((visibility(\"hidden\"))) int hidden(void);\n\
        int value(void) { return hook() + hidden(); }",
    );
    sandbox.write(
        "value.c",
        "int hook(void) { return 1; }\n\
        __attribute__((visibility(\"hidden\"))) int hidden(void) { return 10; }",
    );
    sandbox.write("hook.c", "int hook(void) { return 2; }\nint dead_code(void) { return 0; }");
    let build_library = "$CC -O2 -fPIC -c planned.c; $CC -O2 -fPIC -c value.c
        $CC -shared planned.o value.o -o libvalue.so";
    let link = "$CC -O2 main.c hook.c ./libvalue.so";
    assert_links(&sandbox, build_library, &[(link, "12", true)]);
    let code = sandbox.run_shell("objdump --disassemble=value libvalue.so");
    assert!(code.contains("<hook@plt>") && !code.contains("<hidden>"), "{code}");

    sandbox
        .write("planned.c", "__attribute__((naked)) int value(void) { __asm__(\"jmp hidden\"); }");
    assert_links(&sandbox, build_library, &[(link, "10", true)]);
}

#[test]
fn a_recorded_build_has_the_pgo_and_lto_support_of_each_step() {
    let sandbox = create_sandbox();
    sandbox.write("wrap.c", define_constructor("") + "int __wrap_value(void) { return 2; }");
    sandbox.run_shell(
        "mkdir store; export ABC_WATCH=$PWD/store
        abc-cc -O2 -c main.c value.c; abc-cc -O2 -c wrap.c; abc-cc -O2 -flto -c value.c -o user_lto.o
        abc-cc main.o value.o; abc-cc main.o value.o wrap.o -Wl,--wrap=value",
    );
    let steps = abc_driver::build_recorder::read_steps(&sandbox.path("store")).unwrap();
    let support: Vec<_> =
        steps.iter().map(|step| (step.pgo_lto_support.profile, step.pgo_lto_support.lto)).collect();
    assert_eq!(support[..3], [(true, true), (true, false), (false, false)]);
    let get_rejection_reason =
        |index: usize| steps[index].link.as_ref().unwrap().lto_rejection_reason.as_deref();
    assert_eq!(get_rejection_reason(3), None);
    assert!(get_rejection_reason(4).unwrap().contains("--wrap=value"));
}
