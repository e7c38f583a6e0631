//! Tests of the translated text. The `abc kernel` tests compile and run it.

use anyhow::Result;

use super::{PRELUDE, translate_to_cuda};
use crate::program::{Api, KernelProgram};

fn translate(source: &str, options: &str) -> Result<KernelProgram> {
    translate_to_cuda(&KernelProgram {
        language: Api::OpenCl,
        source: source.to_owned(),
        kernel_name: "run".to_owned(),
        options: vec![options.to_owned()],
    })
}

/// The translated source, without the prelude, `#line` directives and spaces.
fn translate_body(source: &str, options: &str) -> String {
    let program = translate(source, options).unwrap();
    let lines = program.source.strip_prefix(PRELUDE).unwrap().lines();
    let text = lines.filter(|line| !line.starts_with("#line")).collect::<String>().replace(' ', "");
    text.strip_prefix("namespaceopencl::program{").unwrap().strip_suffix('}').unwrap().to_owned()
}

#[track_caller]
fn assert_translations(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(translate_body(source, ""), expected.replace(' ', ""), "{source}");
    }
}

#[test]
fn macros_expand_as_in_c99() {
    assert_translations(&[
        ("#define A B + 1\n#define B A\nA", "A + 1"),
        ("#define F(x) x * x\nF((a, b)) F", "(a, b) * (a, b) F"),
        ("#define F (x)\nF", "(x)"),
        ("#define CAT(a, b) a##b\n#define N 4\nCAT(x, N) CAT(, y)", "xN y"),
        ("#define S(x) #x\nS(\"a\")", r#""\"a\"""#),
        ("#define V(f, ...) g(f, ##__VA_ARGS__)\nV(1) V(1, 2, 3)", "g(1) g(1, 2, 3)"),
        ("#define A 1 \\\n + 2 // comment\nA\n#undef A\nA", "1 + 2 A"),
        ("#define N 4\n#pragma unroll N", "_Pragma(\"unroll 4\")"),
    ]);
}

#[test]
fn conditions_follow_c99_integer_rules() {
    for (condition, expected) in [
        ("1 + 2 * 3 == 7", true),
        ("1 << 2 + 1 == 8", true),
        ("-1 < 0", true),
        ("-1 < 0u", false),
        ("0x10 == 020 && 'a' == 97", true),
        ("0 && 1 / 0", false),
        ("1 ? 2 : 1 / 0", true),
        ("UNDEFINED", false),
        ("defined(cl_khr_fp64) && !defined UNDEFINED", true),
    ] {
        let source = format!("#if {condition}\ntrue\n#elif 1\nfalse\n#else\nunreachable\n#endif");
        assert_eq!(translate_body(&source, ""), expected.to_string(), "{condition}");
    }
}

#[test]
fn local_storage_is_shared_but_local_pointers_are_not() {
    assert_translations(&[
        ("__local float tile[4];", "__shared__ float tile[4];"),
        ("__local float *row = tile;", "float *row = tile;"),
        ("local int (*rows)[4];", "int (*rows)[4];"),
        (
            "__kernel void f(__global int *restrict a, __local int *b)",
            "__global__ void f(int *__restrict__ a, int *b)",
        ),
    ]);
}

#[test]
fn vector_literals_are_distinguished_from_comma_expressions() {
    assert_translations(&[
        ("v = (float2)(a, b);", "v = ::opencl::make_vector<::opencl::Vector<float, 2>>(a, b);"),
        ("return (Pair)(a, b);", "return ::opencl::make_vector<Pair>(a, b);"),
        ("x = (int)(a, b);", "x = (int)(a, b);"),
        ("if (c) (a, b);", "if (c) (a, b);"),
    ]);
}

#[test]
fn shifts_and_generic_functions_use_the_prelude() {
    assert_translations(&[
        ("a << b", "a << ::opencl::ShiftMarker{} << b"),
        ("a >>= b", "a >>= ::opencl::ShiftMarker{} = b"),
        ("vload4(0, p) vload5", "::opencl::vload<4>(0, p) vload5"),
    ]);
}

#[test]
fn defines_are_applied_and_other_options_go_to_nvrtc() {
    assert_eq!(translate_body("A B", "-D A=2 -DB"), "21");
    let program = translate("#pragma OPENCL FP_CONTRACT OFF", "-DA -w").unwrap();
    assert_eq!(program.options, ["--std=c++17", "-w", "--fmad=false"]);
    assert_eq!(program.kernel_name, "opencl::program::run");
}

#[test]
fn errors_name_their_source_location() {
    for (source, expected) in [
        ("\n#if 1 / 0\n#endif", "<source>(2): division by zero"),
        ("#line 7 \"a.cl\"\n#error stop", "a.cl(7): #error stop"),
        ("#if 1", "<source>: #if without #endif"),
        ("#define F(a) a\nF(1, 2)", "<source>(2): F takes 1 arguments, not 2"),
        ("#include \"missing.h\"", "<source>(1): cannot find the header \"missing.h\""),
        ("__local int tile[4], *row;", "<source>(1): on CUDA, declare __local storage separately"),
        ("\n\n)", "<source>(3): unmatched `)`"),
    ] {
        let message = format!("{:#}", translate(source, "").err().unwrap());
        assert!(message.starts_with(expected), "{source}: {message}");
    }
}
