//! A program that relies on the baseline compiler's alignment, sections, float exceptions or frame
//! sizes also works under abc.
//!
//! These tests run the programs. `abc-plugin/tests/filecheck/legality` checks the rewritten IR.

use std::process::Command;

use crate::support::*;

#[test]
fn overaligned_types_need_no_more_alignment_than_in_the_baseline() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("legality/overaligned.cpp"));
    for (offset, recipe) in [
        ("-DOFFSET=16", "clone"),
        ("-DOFFSET=16", "clone,slp=eager,width=8"),
        ("-DOFFSET=8", "slp=eager"),
        ("-DOFFSET=8", "clone,slp=eager"),
    ] {
        let flags = ["-std=c++14", offset];
        let expected = sandbox.compile_and_run(sandbox.baseline_compiler(&source).args(flags));
        let actual =
            sandbox.compile_and_run(sandbox.compiler_with_recipe(recipe, &source).args(flags));
        assert_eq!(actual, expected, "{offset} with {recipe}");
    }
}

#[test]
fn a_clone_links_with_a_bss_of_over_2_gib() {
    let sandbox = Sandbox::with_scale();
    sandbox.write("large.c", "char large[3L << 30];\nint main(int count) { return large[count]; }");
    sandbox.run_shell("abc-cc -O2 -c scale.c; clang-22 -O2 -w -c large.c; abc-cc large.o scale.o");
    assert_eq!(sandbox.list_cloned_functions("a.out"), ["scale"]);
}

#[test]
fn a_clone_needs_no_constructor_and_no_new_section() {
    let sandbox = Sandbox::with_scale();
    sandbox.write(
        "start.c",
        "void scale(float *, int);\nextern unsigned char __abc_processor;\nfloat values[99] = {1};\n\
         void _start(void) { scale(values, 99);\n\
         __asm__(\"syscall\" : : \"a\"(60), \"D\"((int)values[0] * 10 + (__abc_processor & 2))); }",
    );
    sandbox.write(
        "script.ld",
        "SECTIONS { . = 0x400000; .text : { *(.text .rodata*) } . = ALIGN(4096);\n\
         .data : { *(.data) } /DISCARD/ : { *(.comment .note* .llvm_addrsig) }\n\
         .symtab : { *(.symtab) } .strtab : { *(.strtab) } .shstrtab : { *(.shstrtab) } }",
    );
    let output = sandbox.run_shell(
        "flags='-fno-pic -fno-asynchronous-unwind-tables -c'; abc-cc -O2 $flags scale.c; clang-22 $flags start.c
         ld.lld-22 --orphan-handling=error -T script.ld start.o scale.o; ./a.out || echo $?",
    );
    assert_eq!(
        (output.as_str(), sandbox.list_cloned_functions("a.out")),
        ("32\n", vec!["scale".to_owned()])
    );
}

#[test]
fn no_recipe_raises_a_float_exception_that_the_baseline_does_not() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("legality/conditional_floats.c"));
    let main_source = get_input_path("legality/float_exceptions_main.c");
    sandbox.compile(sandbox.baseline_compiler(&main_source).args(["-O0", "-c"]), "main.o");
    let run = |compiler: &mut Command| -> Vec<(String, u32)> {
        let output = sandbox.compile_and_run(compiler.arg("main.o").env("ABC_VERIFY", "1"));
        let cases = output.lines().map(|line| line.split_once(" raised=").unwrap());
        cases.map(|(result, raised)| (result.to_owned(), raised.parse().unwrap())).collect()
    };
    let baseline = run(&mut sandbox.baseline_compiler(&source));
    // The baseline's vectorizers raise extra exceptions, so the reference is its scalar code.
    let scalar =
        run(sandbox.baseline_compiler(&source).args(["-fno-vectorize", "-fno-slp-vectorize"]));
    assert!(scalar.iter().all(|&(_, raised)| raised == 0), "{scalar:?}");
    for recipe in [
        "clone",
        "clone,remainder=masked,slp=eager",
        "clone,pass=if-convert-all,interleave=4",
        "width=2",
        "width=4,slp=eager",
        "pass=if-convert-all,pass=unswitch,cmov=more,skip=machine-sink",
    ] {
        let actual = run(&mut sandbox.compiler_with_recipe(recipe, &source));
        assert_eq!(actual, scalar, "{recipe}; the baseline gives {baseline:?}");
    }
    let assembly =
        sandbox.compile(sandbox.compiler_with_recipe("clone", &source).arg("-S"), "out.s");
    let is_vector_product = |line: &str| line.contains("vmulps") && line.contains("%ymm");
    assert!(String::from_utf8(assembly).unwrap().lines().any(is_vector_product));
}

#[test]
fn fortran_raises_no_exception_in_idle_lanes() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cube.f90",
        "subroutine cube(n, x, y)\nreal(8) x(n), y(n)\n\
         do i = 1, n\nif (x(i) < 1d9) y(i) = y(i) + x(i)**3\nend do\nend",
    );
    sandbox.write(
        "main.f90",
        "use ieee_exceptions\nreal(8) x(99), y(99)\nlogical raised(3)\nx = 2; x(::4) = 1d300; y = 1\n\
         call cube(99, x, y)\ncall ieee_get_flag(ieee_usual, raised)\nprint *, raised, int(sum(y))\nend",
    );
    let output =
        sandbox.compile_and_run(sandbox.compiler_with_recipe("clone", "cube.f90").arg("main.f90"));
    assert_eq!(output.split_whitespace().collect::<Vec<_>>(), ["F", "F", "F", "691"]);
    assert!(sandbox.list_cloned_functions("program").contains(&"cube_".to_owned()));
}

#[test]
fn transformations_keep_the_results_of_paths_and_stores_that_they_do_not_see() {
    let sandbox = Sandbox::new();
    for (name, recipe) in [("many_paths", "scan"), ("unclosed_stream", "stdio,pass=simplify")] {
        let source = get_input_path(&format!("legality/{name}.c"));
        assert_eq!(
            sandbox.compile_and_run(&mut sandbox.compiler_with_recipe(recipe, &source)),
            sandbox.compile_and_run(&mut sandbox.baseline_compiler(&source)),
            "{name}"
        );
    }
}

#[test]
fn a_transformed_function_has_a_large_frame_only_near_the_top_of_the_stack() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("legality/deep_recursion.c"));
    let measure = |compiler: &mut Command| {
        let output = sandbox.compile_and_run(compiler);
        let words: Vec<_> = output.split_whitespace().collect();
        (words[0].to_owned(), words[1].parse::<u32>().unwrap(), words[2].parse::<u32>().unwrap())
    };
    let (expected, frame_bytes, _) = measure(&mut sandbox.baseline_compiler(&source));
    for (recipe, flag) in [("jam=32", "-fPIC"), ("clone,jam=32", "-flto=thin")] {
        let (result, top_bytes, mean_bytes) =
            measure(sandbox.compiler_with_recipe(recipe, &source).arg(flag));
        assert_eq!(result, expected);
        assert!(
            top_bytes > frame_bytes * 5 / 4 + 32 && mean_bytes <= frame_bytes * 9 / 8,
            "{recipe}: {top_bytes} and {mean_bytes} bytes, and the baseline has {frame_bytes}"
        );
    }
}

#[test]
fn a_recursive_frame_does_not_grow() {
    let (sandbox, source) = (Sandbox::new(), get_input_path("legality/recursion.c"));
    let measure_frames = |compiler: &mut Command| -> Vec<u32> {
        sandbox
            .compile_and_run(compiler)
            .split_whitespace()
            .map(|bytes| bytes.parse().unwrap())
            .collect()
    };
    let baseline = measure_frames(&mut sandbox.baseline_compiler(&source));
    assert!(baseline.len() == 2 && baseline[0] > 0, "{baseline:?}");
    for (recipe, flag) in [
        ("clone,nest=vector-16", "-g"),
        ("clone,nest=vector-16", "-flto=thin"),
        ("nest=vector-64,unroll=8", "-g"),
    ] {
        let frames = measure_frames(sandbox.compiler_with_recipe(recipe, &source).arg(flag));
        assert!(
            frames[0] <= baseline[0] * 9 / 8 && frames[1] <= baseline[1] * 5 / 4 + 32,
            "{recipe} {flag}: {frames:?}, and the baseline has {baseline:?}"
        );
    }
}
