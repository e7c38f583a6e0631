//! Generates `driver.c`, which calls the kernels and prints a checksum after each call.

use serde::Deserialize;

use super::kernel::{LoopKernel, MAX_ELEMENT_COUNT};

/// The arrays and their `prepare_*` and `report_*` functions. It is copied into each `driver.c`, so
/// any edit, even to a comment, changes the digest that recorded trials refer to.
const SUPPORT_SOURCE: &str = include_str!("support.h");
/// Values of `(n, m)` around common vector widths and tile sizes.
const EDGE_CASE_BOUNDS: [(u32, u32); 9] =
    [(0, 0), (1, 1), (2, 1), (4, 0), (5, 4), (17, 3), (32, 32), (67, 33), (131, 9)];
/// The arguments for a kernel's three array parameters.
const DISJOINT_ARRAYS: &str = "a, b, c";
const OVERLAPPING_ARRAYS: [&str; 4] = ["a, a, c", "a, b, a", "a + 8, a, a + 16", "a, a + 8, c"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputKind {
    /// Each kernel runs for about ten milliseconds, on arrays of one size.
    #[default]
    Timed,
    /// Zero, small and odd bounds, and overlapping arrays if the kernel allows aliasing.
    #[serde(rename = "awkward")]
    EdgeCases,
}

pub fn emit_driver(kernels: &[LoopKernel], inputs: InputKind) -> String {
    let emit_declaration = |kernel: &LoopKernel| {
        let index_type = kernel.body.style.index_type;
        format!(
            "void {}({index_type}, {index_type}, void *, void *, void *, const int *);\n",
            kernel.symbol()
        )
    };
    let emit_calls = |kernel: &LoopKernel| match inputs {
        InputKind::Timed => {
            emit_call(kernel, (kernel.n, kernel.m), DISJOINT_ARRAYS, kernel.call_count)
        }
        InputKind::EdgeCases => emit_edge_case_calls(kernel),
    };
    format!(
        "#define MOST {MAX_ELEMENT_COUNT}\n{SUPPORT_SOURCE}\n{}\nint main(void) {{\n{}}}\n",
        kernels.iter().map(emit_declaration).collect::<String>(),
        kernels.iter().map(emit_calls).collect::<String>()
    )
}

fn emit_edge_case_calls(kernel: &LoopKernel) -> String {
    let style = kernel.body.style;
    let is_allowed = |&(n, _): &(u32, u32)| {
        n >= style.min_n() && kernel.element_count(n) <= MAX_ELEMENT_COUNT.into()
    };
    let bounds: Vec<_> = match style.has_constant_bounds {
        true => vec![(kernel.n, kernel.m)],
        false => EDGE_CASE_BOUNDS.into_iter().filter(is_allowed).collect(),
    };
    let overlapping = OVERLAPPING_ARRAYS.into_iter().filter(|_| style.may_alias);
    [DISJOINT_ARRAYS]
        .into_iter()
        .chain(overlapping)
        .flat_map(|arrays| bounds.iter().map(move |&bounds| emit_call(kernel, bounds, arrays, 1)))
        .collect()
}

fn emit_call(kernel: &LoopKernel, (n, m): (u32, u32), arrays: &str, call_count: u32) -> String {
    let (element, count, symbol) =
        (kernel.body.style.element.c_name(), kernel.element_count(n), kernel.symbol());
    format!(
        "  prepare_{element}({count}, {n});\n  REPEAT({call_count}) {symbol}({n}, {m}, {arrays}, p);\n  \
         report_{element}({count}, \"{symbol}({n}, {m}, {arrays})\");\n"
    )
}
