"""Generates seeded inputs of any size. None of them was used for training or tuning."""

import random
from pathlib import Path

import numpy

C_BODIES = [
    "int s = {a}; for (int i = 0; i < n; i++) s += p[i] > {b} ? p[i] * {a} : p[i] >> 2; return s;",
    "if (n < {a}) return p[0]; p[n % {b}] ^= n; return PREVIOUS(p, n - {a}) + p[1];",
    "switch (n & 3) {{ case 0: return p[{a}]; case 1: return -n; default: return n / {b}; }}",
    'if (!p) {{ printf("%d: {a}\\n", n); return 0; }} p[2] += n * {b}; return p[2] % {a};',
    "while (n > 1 && p[n / 2] < p[n]) {{ p[n] = p[n / 2] + {a}; n /= 2; }} return n + {b};",
]
FILTER = "1 -2 3 0 1\n0 2 -1 1 2\n3 1 -2 2 0\n1 0 2 -3 1\n-1 2 0 1 1\n"
KERNEL = """__kernel void scale(__global float *out, __global const float *in, int count) {
  for (int i = get_global_id(0) * ITEMS, end = min(i + ITEMS, count); i < end; i++)
    out[i] = 3 * in[i];
}"""
PARAMETERS = {"BLOCK": [64, 16, 256], "ITEMS": [1, 4, 16, 64]}


def write_lines(name: str, *lines: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")


def generate_c_source(count: int, prefix: str = "f") -> str:
    rng, lines = random.Random(count), ["#include <stdio.h>"]
    for index in range(count):
        body = C_BODIES[index % len(C_BODIES)].format(a=rng.randint(3, 40), b=rng.randint(3, 40))
        body = body.replace("PREVIOUS", f"{prefix}{index - 1}")
        lines.append(f"int {prefix}{index}(unsigned *p, int n) {{ {body} }}")
    return "\n".join(lines)


def write_sources(count: int) -> None:
    """Writes a C, a C++ and a Rust source file with `count` functions each."""
    write_lines("many.c", generate_c_source(count))
    method = "struct S# { std::vector<int> v; int f(int); }; int S#::f(int n) { "
    method += "return n < (int)v.size() ? v[n] * # : std::count(v.begin(), v.end(), n + #); }"
    methods = [method.replace("#", str(index)) for index in range(count)]
    write_lines("many.cpp", "#include <algorithm>", "#include <vector>", *methods)
    function = "#[unsafe(no_mangle)] pub fn f@(v: &[u32]) -> u32 { "
    function += "v.iter().position(|x| *x > @).map_or(@, |at| v[at / 2] ^ @) }"
    functions = [function.replace("@", str(index + 1)) for index in range(count)]
    function_names = [f"f{index + 1}," for index in range(count)]
    calls = "].iter().map(|f| f(std::hint::black_box(&[7, 9]))).sum::<u32>()) }"
    write_lines("src/main.rs", *functions, 'fn main() { println!("{}", [', *function_names, calls)
    write_lines("Cargo.toml", "[package]", "name = 'many'", "edition = '2024'")


def write_fortran(count: int) -> None:
    routine = """SUBROUTINE R#(I)
COMMON /C#/ A(100), B(100)
A(I) = B(I) * # + I
DO 10 K = 1, I
A(I) = A(I) + B(K) / 2
10 CONTINUE
END"""
    calls = [f"CALL R{index}(I)" for index in range(count)]
    lines = ["DO 10 I = 1, 100", *calls, "10 CONTINUE", "END"]
    for index in range(count):
        lines += routine.replace("#", str(index)).splitlines()
    write_lines(
        "many.f",
        *[
            line.replace("10 CONT", "   10 CONT") if line[0] == "1" else f"      {line}"
            for line in lines
        ],
    )


def write_plan(count: int) -> None:
    entry = '[[function]]\nname = "g#"\nfile = "lib/part#.c"\nrecipe = ["clone", "unroll=4"]'
    write_lines(
        "plan.toml", "version = 1", *[entry.replace("#", str(index)) for index in range(count)]
    )
    write_lines("one.c", generate_c_source(10))


def write_project(file_count: int) -> None:
    """Writes a C project that builds with make and is also a corpus program."""
    for index in range(file_count):
        write_lines(f"corpus/own/part{index}.c", generate_c_source(10, f"p{index}f"))
    write_lines(
        "corpus/own/main.c",
        "#include <stdio.h>\nint p0f0(unsigned *, int); unsigned data[4000];",
        "int main(void) { unsigned sum = 0; for (int i = 0; i < 50000; i++)",
        "  data[i % 4000] = i, sum += p0f0(data, 4000);",
        '  printf("%u\\n", sum); }',
    )
    write_lines("corpus/own/program.toml", "version = 1", "split = 'train'", "sources = ['*.c']")
    objects = "$(patsubst %.c,%.o,$(wildcard corpus/own/*.c))"
    write_lines("Makefile", "CFLAGS = -O3", f"program: {objects}", "\t$(CC) $^ -o $@")


def write_image(width: int, height: int) -> None:
    """Writes a smooth image with a little noise, which compresses like a photograph."""
    import cv2

    rng = numpy.random.default_rng(0)
    coarse = rng.integers(0, 240, (height // 50, width // 50), numpy.uint8)
    pixels = cv2.resize(coarse, (width, height)) + rng.integers(0, 8, (height, width), numpy.uint8)
    for name in "in.png", "in.pgm":
        cv2.imwrite(name, pixels)
    write_lines("filter.txt", FILTER)


def write_kernel(count: int) -> None:
    values = numpy.random.default_rng(0).random(count, numpy.float32)
    numpy.save("in.npy", values)
    numpy.save("out.npy", 3 * values)
    write_lines("scale.cl", KERNEL)
    write_lines(
        "scale.toml",
        "version = 1\nsource = 'scale.cl'\nkernel = 'scale'",
        f"launch = {{ threads = ['{count} / ITEMS'], block = ['BLOCK'] }}",
        "arguments = [{ name = 'out', expected = 'out.npy' }, { name = 'in', file = 'in.npy' },",
        f"  {{ name = 'count', type = 'int32', value = {count} }}]",
        "[parameters]",
        *[f"{name} = {values}" for name, values in PARAMETERS.items()],
    )


def write_graph(node_count: int) -> None:
    """Writes a GraphDef with a chain of gated layers of five nodes each."""
    import tensorflow as tf

    rng, graph_def = numpy.random.default_rng(0), tf.compat.v1.GraphDef()
    dtype = tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)
    shape = tf.compat.v1.AttrValue(shape=tf.TensorShape([1, 16]).as_proto())
    graph_def.node.add(name="n0", op="Placeholder", attr={"dtype": dtype, "shape": shape})
    for first_index in range(0, node_count, 5):
        weights = tf.make_tensor_proto(rng.standard_normal((16, 16), numpy.float32) / 4)
        attributes = {"dtype": dtype, "value": tf.compat.v1.AttrValue(tensor=weights)}
        graph_def.node.add(name=f"n{first_index + 1}", op="Const", attr=attributes)
        steps = [("MatMul", [0, 1]), ("Tanh", [2]), ("Mul", [3, 0]), ("Maximum", [4, 3])]
        for offset, (op, inputs) in enumerate(steps, 2):
            names = [f"n{first_index + input_offset}" for input_offset in inputs]
            graph_def.node.add(
                name=f"n{first_index + offset}", op=op, input=names, attr={"T": dtype}
            )
    Path("graph.pb").write_bytes(graph_def.SerializeToString())
    numpy.save("x.npy", rng.random((1, 16), numpy.float32))
