//! Conditional floating-point code, whose conditions exclude the values that would raise an exception.

use super::Grammar;

pub const DRIVER: &str = include_str!("float_traps_driver.c");

#[rustfmt::skip]
pub const C: Grammar = Grammar(&[
    ("program", &["$kernels"]),
    ("kernel", &["\
static $inlining @type helper@index(@type value, @type reference, int is_valid) {
  if (!is_valid) return 0;
  return $helper_value;
}
void kernel@index$_(int n, float *@aliasing fx, float *@aliasing fr, float *@aliasing fy, double *@aliasing dx,
    double *@aliasing dr, double *@aliasing dy, int *@aliasing valid, int *@aliasing counts) {
  @type sum = 0, *x = _Generic(sum, float: fx, double: dx), *r = _Generic(sum, float: fr, double: dr),
    *y = _Generic(sum, float: fy, double: dy);
  $body
  y[255] = sum;
}
"]),
    ("type", &["float", "double"]),
    ("aliasing", &["restrict", "restrict", ""]),
    ("inlining", &["", "inline"]),
    ("helper_value", &["reference / value", "value * value + reference", "(value - reference) * (value + reference) / value"]),
    ("body", &[
        "for (int i = 0; i < n; i++) { $statement }",
        "for (int i = 0; i < n; i++) { $statement }",
        "for (int i = 0; i < n; i++) { $statement $statement }",
        "for (int i = 0; i < $short_count; i++) { $statement }",
        "for (int i = 0; i < (n & 15); i++) { $statement }",
        "for (int j = 0; j < n / 9; j++) for (int k = 0; k < n / 8; k++) { int i = k * 16 + j; $statement }",
        "for (int j = 0; j < n; j++) { int i = 3; if (counts[j]) sum += $value; y[j] = r[j]; }",
        "for (int i = 0; i < n; i++) { if (!($condition)) break; y[i] = $value; }",
        "for (int i = 4; i < 6; i++) y[i] = $value;",
        "{ int i = 3; $statement } { int i = 4; $statement }",
    ]),
    ("short_count", &["2", "4", "7", "8", "13", "64"]),
    ("statement", &[
        "if ($condition) y[i] = $value;",
        "if ($condition) y[i] = $value; else y[i] = 0;",
        "y[i] = $condition ? $value : r[i];",
        "y[i] = !($condition) ? 1 : $value;",
        "if ($condition) sum += $value;",
        "if ($condition && $value > 2) counts[i] = 1;",
        "counts[i] += $condition && $value < 3;",
        "if ($condition) counts[i] = ($integer)(x[i] * 100);",
        "if ($condition) counts[i] = (unsigned)(x[i] * 1e9f);",
        "if ($condition) { y[i] = $value; if (i & 1) y[i] += $value; }",
        "if ($condition) y[i] = x[i] < r[i] ? x[i] : r[i];",
        "if (x[i] > 2) counts[i] = i;",
        "y[i] = helper@index(x[i], r[i], $condition);",
    ]),
    ("integer", &["int", "short", "long"]),
    ("condition", &["valid[i]", "valid[i]", "x[i] > 0 && x[i] < 100", "x[i] != 0 && valid[i] > 0"]),
    ("value", &[
        "r[i] / x[i]", "1 / x[i]", "x[i] * x[i]", "x[i] * 8", "x[i] + x[i]", "(x[i] - r[i]) * (x[i] - r[i])", "x[i] * r[i] + 1",
        "x[i] - x[i] * r[i]", "__builtin_elementwise_sqrt(x[i])", "(float)x[i] * 2", "r[i] / (x[i] * x[i])",
    ]),
]);

#[rustfmt::skip]
pub const FORTRAN: Grammar = Grammar(&[
    ("program", &["$kernels"]),
    ("kernel", &["\
subroutine kernel@index(n, fx, fr, fy, dx, dr, dy, valid, counts)
  integer, value :: n
  real(4) :: fx(256), fr(256), fy(256)
  real(8) :: dx(256), dr(256), dy(256), total
  integer :: valid(256), counts(256)
  total = 0
$body
  dy(256) = total
end subroutine
"]),
    ("prefix", &["f", "d"]),
    ("x", &["@prefix$x(i)"]),
    ("r", &["@prefix$r(i)"]),
    ("y", &["@prefix$y(i)"]),
    ("body", &[
        "do i = 1, $count\n$statement\nend do",
        "do i = 1, $count\n$statement\nend do",
        "do i = 1, n\n$statement\n$statement\nend do",
        "do j = 1, n / 9\ndo k = 0, n / 8\ni = k * 16 + j\n$statement\nend do\nend do",
        "where (valid(:n) > 0) @prefix$y(:n) = @prefix$r(:n) / @prefix$x(:n)",
        "where (valid(:n) > 0) @prefix$y(:n) = @prefix$x(:n)**2",
        "total = sum(@prefix$x(:n) * @prefix$r(:n), mask = valid(:n) > 0)",
        "do i = 5, 6\n$y = $value\nend do",
    ]),
    ("count", &["n", "n", "n", "2", "7", "13", "64", "iand(n, 15)"]),
    ("statement", &[
        "if ($condition) $y = $value",
        "if ($condition) then\n$y = $value\nelse\n$y = 0\nend if",
        "if (.not. ($condition)) cycle\n$y = $value",
        "if ($condition) total = total + $value",
        "if ($condition) counts(i) = int($x * 100)",
        "if ($condition) then\nif ($value > 2) counts(i) = 1\nend if",
        "if ($condition) $y = max($x, $r)",
        "if ($x > 2) counts(i) = i",
    ]),
    ("condition", &["valid(i) > 0", "valid(i) > 0", "$x > 0 .and. $x < 100"]),
    ("value", &[
        "$r / $x", "$x**2", "$x * 8", "$x + $x", "($x - $r)**2", "$x * $r + 1", "$x - $x * $r", "sqrt($x)", "real($x, 4) * 2",
    ]),
]);
