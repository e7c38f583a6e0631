//! Random loop kernels over floats and integers, in C or Fortran, without undefined behaviour.
//!
//! Csmith generates no floats and few vectorisable loops, and the corpus's loop generator follows a
//! few templates. These kernels are built from random expressions instead.
//!
//! A kernel takes the bounds `n` and `m`, and the arrays that `driver.c` defines. It has one local
//! variable of each [`ScalarType`].

mod expressions;
mod statements;

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::Rng;

/// Calls exactly [`KERNEL_COUNT`] kernels.
pub const DRIVER: &str = include_str!("driver.c");
const KERNEL_COUNT: usize = 8;
/// The number of functions that the kernels can call. Some exceed LLVM's inlining threshold.
const HELPER_COUNT: usize = 2;
const CONSTANTS: [&str; 8] = ["0.1", "10.0", "1.0", "0.3", "0.7", "3.0", "0.5", "1.7"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopProgramKind {
    Integers,
    Floats,
    Fortran,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScalarType {
    Double,
    Float,
    Unsigned,
    UnsignedLong,
}

struct InductionVariable {
    name: char,
    /// Whether its value stays below 70. Otherwise it stays below 640.
    has_short_range: bool,
}

/// Generates one function.
struct FunctionGenerator<'a> {
    rng: &'a mut Rng,
    kind: LoopProgramKind,
    /// A helper has no arrays, and only loops with small trip counts.
    is_helper: bool,
    /// Whether all loop bounds and subscripts are affine, so that Polly accepts them.
    is_affine: bool,
    /// The probability that a leaf of an expression is a constant.
    constant_probability: f64,
    calls_helpers: bool,
    calls_library: bool,
    /// The type of most of its values.
    default_type: ScalarType,
    /// The induction variables of the enclosing loops, outermost first.
    induction_variables: Vec<InductionVariable>,
    /// The number of blocks that enclose the next statement.
    depth: usize,
    /// After this many more assignments, each block gets one statement. This bounds the compile time.
    remaining_assignments: u32,
}

pub fn generate_source(kind: LoopProgramKind, rng: &mut Rng) -> String {
    let helpers: String = (0..HELPER_COUNT)
        .map(|index| FunctionGenerator::new(kind, true, rng).generate_helper(index))
        .collect();
    let kernels: String = (0..KERNEL_COUNT)
        .map(|index| FunctionGenerator::new(kind, false, rng).generate_kernel(index))
        .collect();
    let table = CONSTANTS.join(", ");
    if kind == LoopProgramKind::Fortran {
        format!(
            "module helpers\nreal(8), parameter :: table(0:7) = [{table}]\ncontains\n{helpers}end module\n\n{kernels}"
        )
    } else {
        format!("static const double table[] = {{{table}}};\n\n{helpers}{kernels}")
    }
}

impl<'a> FunctionGenerator<'a> {
    fn new(kind: LoopProgramKind, is_helper: bool, rng: &'a mut Rng) -> FunctionGenerator<'a> {
        use ScalarType::*;
        let is_affine = !is_helper && rng.random_bool(0.3);
        let type_choices = match kind {
            LoopProgramKind::Integers => [Unsigned, Unsigned, Unsigned, UnsignedLong],
            _ => [Double, Double, Float, Float],
        };
        FunctionGenerator {
            kind,
            is_helper,
            is_affine,
            constant_probability: [0.05, 0.15, 0.5][rng.random_range(0..3)],
            calls_helpers: !is_helper && !is_affine && rng.random_bool(0.4),
            calls_library: !is_affine && rng.random_bool(0.15),
            default_type: type_choices[rng.random_range(0..type_choices.len())],
            induction_variables: Vec::new(),
            depth: 0,
            remaining_assignments: 3,
            rng,
        }
    }

    fn is_c(&self) -> bool {
        self.kind != LoopProgramKind::Fortran
    }

    fn random_bool(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(self.rng).expect("`choices` is not empty").clone()
    }

    fn generate_helper(mut self, index: usize) -> String {
        let statement_count = self.rng.random_range(1..12);
        let body: String = (0..statement_count).map(|_| self.generate_statement()).collect();
        if self.is_c() {
            let (return_type, return_value) = match self.kind {
                LoopProgramKind::Integers => ("unsigned", "u ^ v ^ v >> 32"),
                _ => ("double", "s + r"),
            };
            format!(
                "static {return_type} helper{index}(double s, float r, unsigned u, unsigned long v) {{\n{body}return {return_value};\n}}\n\n"
            )
        } else {
            format!(
                "real(8) function helper{index}(s, r)\nreal(8), value :: s\nreal(4), value :: r\n{body}helper{index} = s + r\nend function\n\n"
            )
        }
    }

    fn generate_kernel(mut self, index: usize) -> String {
        let nest_count = self.choose(&[1, 1, 2]);
        let body: String = (0..nest_count).map(|_| self.generate_loop_nest()).collect();
        let (initial_s, initial_r) = if self.random_bool(self.constant_probability) {
            ("0.1", "3")
        } else {
            ("d[9]", "f[9]")
        };
        if self.is_c() {
            let arrays = "double *d, double *e, float *f, float *g, unsigned char *b, short *h, unsigned *w, unsigned *x, unsigned long *q";
            let arrays = arrays.replace('*', if index % 2 == 1 { "*restrict " } else { "*" });
            format!(
                "void kernel{index}_(int n, int m, {arrays}) {{\ndouble s = {initial_s};\nfloat r = {initial_r};\nunsigned u = 1;\n\
                 unsigned long v = q[9];\n{body}d[5500] = s, f[5500] = r, w[5500] = u, q[5500] = v;\n}}\n\n"
            )
        } else {
            let [initial_s, initial_r] =
                [initial_s, initial_r].map(|value| value.replace('[', "(").replace(']', ")"));
            format!(
                "subroutine kernel{index}(n, m, d, e, f, g)\nuse helpers\ninteger, value :: n, m\nreal(8) :: d(0:*), e(0:*), s\n\
                 real(4) :: f(0:*), g(0:*), r\ns = {initial_s}\nr = {initial_r}\n{body}d(5500) = s\nf(5500) = r\nend subroutine\n\n"
            )
        }
    }
}
