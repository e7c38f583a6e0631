//! One kernel: its body, its declaration, and the problem size at which it is timed.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use super::style::{ElementType, KernelLanguage, KernelStyle};
use super::templates::TEMPLATES;
use super::writer::BodyWriter;

/// The maximum number of elements in each array.
pub const MAX_ELEMENT_COUNT: u32 = 1 << 20;
/// The value of [`BodyWriter::estimate_cost`] that takes about ten milliseconds.
const TARGET_COST: f64 = 3e7;
/// The `m` that is assumed when `n` is chosen. With a smaller `m`, loop tiling has no effect.
const DEFAULT_M: u32 = 12;

pub struct LoopKernel {
    index: u8,
    pub body: BodyWriter,
    /// The extent of each array dimension.
    pub n: u32,
    /// The trip count of a time loop or of a partial outer loop.
    pub m: u32,
    pub call_count: u32,
}

impl LoopKernel {
    pub fn generate(index: u8, language: KernelLanguage, rng: &mut Pcg64) -> LoopKernel {
        let mut body = BodyWriter::new(KernelStyle::sample(language, rng));
        let (emit_body, _) = TEMPLATES
            .choose_weighted(rng, |&(_, weight)| weight)
            .expect("the weights are positive");
        emit_body(&mut body, rng);
        let mut kernel = LoopKernel { index, body, n: 0, m: 0, call_count: 0 };
        kernel.n = kernel.sample_n(rng);
        let estimate_cost = |m| kernel.body.estimate_cost(kernel.n, m);
        let candidates = 1..=(kernel.n / 2).min(256);
        let m = candidates.take_while(|&m| estimate_cost(m) <= TARGET_COST).last().unwrap_or(1);
        let call_count = (TARGET_COST / estimate_cost(m)).round().max(1.0) as u32;
        LoopKernel { m, call_count, ..kernel }
    }

    /// The largest `n` within [`TARGET_COST`] and a random memory footprint, which ranges from the L1
    /// cache to main memory. It is sometimes rounded down to a power of two.
    fn sample_n(&self, rng: &mut Pcg64) -> u32 {
        let max_element_count =
            MAX_ELEMENT_COUNT >> [0, 0, 1, 1, 2, 3, 4, 6, 9, 12][rng.random_range(0..10)];
        let is_within_limits = |&n: &u32| {
            self.element_count(n) <= max_element_count.into()
                && self.body.estimate_cost(n, DEFAULT_M) <= TARGET_COST
        };
        let candidates = std::iter::successors(Some(8), |n| Some(n + 1 + n / 16));
        let n = candidates.take_while(is_within_limits).last().unwrap_or(8);
        if rng.random_bool(0.25) { 1 << n.ilog2() } else { n }
    }

    /// The number of elements in the largest array.
    pub fn element_count(&self, n: u32) -> u64 {
        u64::from(n).pow(self.body.ranks.into_iter().max().unwrap_or(1) as u32)
    }

    pub fn symbol(&self) -> String {
        format!("kernel{}_", self.index)
    }

    pub fn emit_definition(&self) -> String {
        match self.body.style.language {
            KernelLanguage::C => self.emit_c(),
            KernelLanguage::Fortran => self.emit_fortran(),
        }
    }

    fn emit_c(&self) -> String {
        let LoopKernel { n, m, body: BodyWriter { style, text, ranks, .. }, .. } = self;
        let (element, index_type) = (style.element.c_name(), style.index_type);
        let qualifier = if style.may_alias { "" } else { "restrict " };
        let declare_array = |(name, rank): (char, &usize)| {
            let extent =
                if style.has_constant_bounds { format!("[{n}]") } else { "[n]".to_owned() };
            format!(
                "{element} (*{qualifier}{name}){}",
                extent.repeat(if style.is_linearized { 0 } else { rank - 1 })
            )
        };
        let arrays = ('a'..).zip(ranks).map(declare_array).collect::<Vec<_>>().join(", ");
        let bounds = if style.has_constant_bounds {
            format!("  n = {n}, m = {m};\n")
        } else {
            String::new()
        };
        format!(
            "#include <stddef.h>\n#include <stdint.h>\nvoid {}({index_type} n, {index_type} m, {arrays}, const int *{qualifier}p) {{\n{bounds}  {element} s;\n{text}}}\n\n",
            self.symbol()
        )
    }

    fn emit_fortran(&self) -> String {
        let LoopKernel { index, n, m, body: BodyWriter { style, text, ranks, .. }, .. } = self;
        let kind = if style.element == ElementType::Double { 8 } else { 4 };
        let declare_array =
            |(name, &rank): (char, &usize)| format!("{name}({})", vec!["0:n-1"; rank].join(", "));
        let arrays = ('a'..).zip(ranks).map(declare_array).collect::<Vec<_>>().join(", ");
        let (bound_names, constants) = match style.has_constant_bounds {
            true => ("unused_n, unused_m", format!("  integer, parameter :: n = {n}, m = {m}\n")),
            false => ("n, m", String::new()),
        };
        format!(
            "subroutine kernel{index}({bound_names}, a, b, c, p)\n  integer, value :: {bound_names}\n{constants}  \
             integer :: p(0:*), i, j, k, l, t\n  real({kind}) :: {arrays}, s\n{text}end subroutine\n\n"
        )
    }
}
