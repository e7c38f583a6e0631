//! Emits a kernel's statements in C or Fortran, and estimates their cost.
//!
//! A kernel has the arrays `a`, `b` and `c`, whose dimensions all have the extent `n`; an array `p`
//! of indices below `n`; a second bound `m`, at most `n`; and the scalar `s`. Subscripts start at 0,
//! and are given in row-major order for both languages.

use super::style::{ElementType, KernelLanguage, KernelStyle};

/// A loop's induction variable, its first value, and its exclusive upper bound.
#[derive(Clone, Copy)]
pub struct LoopRange<'a>(pub &'a str, pub &'a str, pub &'a str);

/// `coefficient * n^n_exponent * m^m_exponent`.
#[derive(Clone, Copy)]
struct Monomial {
    coefficient: f64,
    n_exponent: i32,
    m_exponent: i32,
}

pub struct BodyWriter {
    pub style: KernelStyle,
    pub text: String,
    /// The number of dimensions of `a`, `b` and `c`.
    pub ranks: [usize; 3],
    depth: usize,
    /// The number of times that the next statement executes.
    trip_count: Monomial,
    cost_terms: Vec<Monomial>,
}

impl BodyWriter {
    pub fn new(style: KernelStyle) -> BodyWriter {
        BodyWriter {
            style,
            text: String::new(),
            ranks: [1; 3],
            depth: 1,
            trip_count: Monomial { coefficient: 1.0, n_exponent: 0, m_exponent: 0 },
            cost_terms: Vec::new(),
        }
    }

    fn is_c(&self) -> bool {
        self.style.language == KernelLanguage::C
    }

    fn emit_line(&mut self, c: String, fortran: String) {
        let line = if self.is_c() { c } else { fortran };
        self.text += &format!("{}{line}\n", "  ".repeat(self.depth));
    }

    fn emit_block(&mut self, fortran_end: &str, body: impl FnOnce(&mut Self)) {
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.emit_line("}".to_owned(), fortran_end.to_owned());
    }

    /// Emits a loop nest. `ranges[0]` is the outermost loop.
    pub fn emit_loops(&mut self, ranges: &[LoopRange], body: &mut dyn FnMut(&mut Self)) {
        let Some((&LoopRange(variable, start, end), inner_ranges)) = ranges.split_first() else {
            return body(self);
        };
        let (outer_trip_count, index_type) = (self.trip_count, self.style.index_type);
        match (end.parse::<f64>(), end) {
            (Ok(constant), _) => self.trip_count.coefficient *= constant,
            (_, "m") => self.trip_count.m_exponent += 1,
            _ => self.trip_count.n_exponent += 1,
        }
        self.emit_line(
            format!("for ({index_type} {variable} = {start}; {variable} < {end}; {variable}++) {{"),
            format!("do {variable} = {start}, {end} - 1"),
        );
        self.emit_block("end do", |writer| writer.emit_loops(inner_ranges, body));
        self.trip_count = outer_trip_count;
    }

    pub fn emit_if(&mut self, condition: &str, body: impl FnOnce(&mut Self)) {
        self.emit_line(format!("if ({condition}) {{"), format!("if ({condition}) then"));
        self.emit_block("end if", body);
    }

    pub fn assign(&mut self, target: &str, value: &str) {
        let operation_count = value.matches(" * ").count() + value.matches(" + ").count();
        self.cost_terms.push(Monomial {
            coefficient: self.trip_count.coefficient * (1.0 + operation_count as f64 / 4.0),
            ..self.trip_count
        });
        self.emit_line(format!("{target} = {value};"), format!("{target} = {value}"));
    }

    pub fn add_assign(&mut self, target: &str, value: &str) {
        self.assign(target, &format!("{target} + {value}"));
    }

    /// Returns the expression for an array element. Each array must always get the same number of
    /// subscripts.
    pub fn element(&mut self, array: char, subscripts: &[impl AsRef<str>]) -> String {
        self.ranks[array as usize - 'a' as usize] = subscripts.len();
        let subscripts = subscripts.iter().map(|subscript| subscript.as_ref().to_owned());
        if !self.is_c() {
            format!("{array}({})", subscripts.rev().collect::<Vec<_>>().join(", "))
        } else if self.style.is_linearized {
            format!(
                "{array}[{}]",
                subscripts.reduce(|outer, next| format!("({outer})*n+{next}")).unwrap_or_default()
            )
        } else {
            subscripts.fold(array.to_string(), |text, next| format!("{text}[{next}]"))
        }
    }

    pub fn indirect_index(&self, subscript: &str) -> String {
        if self.is_c() { format!("p[{subscript}]") } else { format!("p({subscript})") }
    }

    /// Returns an expression for about `value / 2^bits`.
    pub fn scale_down(&self, value: &str, bits: i32) -> String {
        let factor = 0.9 * 0.5_f64.powi(bits);
        match (self.style.element, self.is_c()) {
            (ElementType::Unsigned | ElementType::Byte, _) => format!("(({value}) >> {bits})"),
            (ElementType::Float, true) => format!("({value}) * {factor}f"),
            (ElementType::Double, false) => format!("({value}) * {factor}d0"),
            _ => format!("({value}) * {factor}"),
        }
    }

    pub fn minimum(&self, x: &str, y: &str) -> String {
        if self.is_c() { format!("({x} < {y} ? {x} : {y})") } else { format!("min({x}, {y})") }
    }

    /// The number of executed statements, weighted by their operation counts.
    pub fn estimate_cost(&self, n: u32, m: u32) -> f64 {
        let evaluate = |term: &Monomial| {
            term.coefficient
                * f64::from(n).powi(term.n_exponent)
                * f64::from(m).powi(term.m_exponent)
        };
        self.cost_terms.iter().map(evaluate).sum()
    }
}
