//! Recursive functions with loops: direct, mutual, through a pointer, and through another file.

use super::Grammar;

pub const DRIVER: &str = include_str!("recursion_driver.c");

#[rustfmt::skip]
pub const GRAMMAR: Grammar = Grammar(&[
    ("program", &["\
typedef void Kernel(int, int, void *, void *, void *);
extern Kernel *volatile kernels[];
void record_stack_depth(void), call_kernel(int, int, int, void *, void *, void *);
$kernels"]),
    ("kernel", &["\
Kernel kernel@index;
__attribute__((noinline)) static void forward@index(int depth, int n, void *a, void *b, void *c) { kernel@index(depth, n, a, b, c); }
void helper@index(int n, @element *a, @element *b, @element *c) {
  @element row[$buffer_length];
  for (int i = 0; i < n; i++) row[i] = a[i] + b[i];
  $loops
  for (int i = 0; i < n; i++) c[i] += row[n - 1 - i];
}
void kernel@index(int depth, int n, void *$aliasing first, void *$aliasing second, void *$aliasing third) {
  @element *a = first, *b = second, *c = third;
  if (depth == 0) return record_stack_depth();
  $body
}
"]),
    ("element", &["float", "double", "unsigned", "unsigned char"]),
    ("aliasing", &["restrict", ""]),
    ("buffer_length", &["20", "64", "500"]),
    ("body", &["$call $work", "$call $work", "$work $call", "$work $call $work"]),
    ("call", &[
        "kernel@index(depth - 1, n, a, b, c);",
        "forward@index(depth - 1, n, a, b, c);",
        "kernels[@index](depth - 1, n, a, b, c);",
        "call_kernel(@index, depth - 1, n, a, b, c);",
    ]),
    ("work", &["$loops", "$loops", "$loops", "helper@index(n, a, b, c);"]),
    ("loops", &[
        "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];",
        "for (int j = 0; j < n; j++) for (int i = 0; i < n; i++) c[i * 64 + j] += a[i * 64 + j] * b[j];",
        "for (int i = 0; i < n; i++) { @element sum = 0; for (int j = 0; j < n; j++) sum += a[i * n + j] * b[j]; c[i] = sum; }",
        "for (int i = 0; i < n * n; i++) c[i] += a[i] * b[i + 1] + a[i + 2] * b[i + 3];",
        "{ @element copy[32]; for (int i = 0; i < 32; i++) copy[i] = a[i] * b[i]; for (int i = 0; i < n; i++) c[i] += copy[(i * 5 + n) & 31]; }",
    ]),
]);
