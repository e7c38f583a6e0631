//! The kernel templates. Each randomises its loop order, subscripts and terms, and keeps its values
//! finite.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64;

use super::writer::{BodyWriter, LoopRange};

type Template = fn(&mut BodyWriter, &mut Pcg64);

/// Each template and its sampling weight.
pub const TEMPLATES: [(Template, u32); 11] = [
    (emit_matrix_product, 7),
    (emit_stencil, 5),
    (emit_elementwise_maps, 3),
    (emit_row_reduction, 4),
    (emit_recurrence, 2),
    (emit_indirect_access, 1),
    (emit_dynamic_programming, 2),
    (emit_conditional_update, 2),
    (emit_convolution, 2),
    (emit_triangular_update, 2),
    (emit_single_loops, 2),
];

const I: LoopRange = LoopRange("i", "0", "n");
const J: LoopRange = LoopRange("j", "0", "n");
/// The probability that a kernel's innermost loop has a non-unit stride.
const STRIDED_ORDER_PROBABILITY: f64 = 0.25;

fn swap_with_probability<T>([first, second]: [T; 2], probability: f64, rng: &mut Pcg64) -> [T; 2] {
    if rng.random_bool(probability) { [second, first] } else { [first, second] }
}

/// Sums `term` over `range` into `target`, either directly or through the scalar `s`.
fn emit_accumulation(
    writer: &mut BodyWriter,
    target: &str,
    range: LoopRange,
    term: &str,
    rng: &mut Pcg64,
) {
    match rng.random_range(0..3) {
        0 => {
            writer.assign("s", "0");
            writer.emit_loops(&[range], &mut |writer| writer.add_assign("s", term));
            writer.assign(target, "s");
        }
        form => {
            let start = if form == 1 { "0".to_owned() } else { writer.scale_down(target, 1) };
            writer.assign(target, &start);
            writer.emit_loops(&[range], &mut |writer| writer.add_assign(target, term));
        }
    }
}

/// The product of two matrices, either of which may be transposed.
fn emit_matrix_product(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let left = writer.element('b', &swap_with_probability(["i", "k"], 0.25, rng));
    let right = writer.element('c', &swap_with_probability(["k", "j"], 0.35, rng));
    let product = format!("{left} * {right}");
    let term = if rng.random_bool(0.3) { writer.scale_down(&product, 2) } else { product };
    let (target, k) = (writer.element('a', &["i", "j"]), LoopRange("k", "0", "n"));
    let mut ranges = [I, J, k];
    if rng.random_bool(0.55) {
        let j = if rng.random_bool(0.25) { LoopRange("j", "i", "n") } else { J };
        return writer.emit_loops(&[LoopRange("i", "0", "m"), j], &mut |writer| {
            emit_accumulation(writer, &target, k, &term, rng)
        });
    }
    ranges.shuffle(rng);
    ranges[0].2 = "m";
    writer.emit_loops(&ranges, &mut |writer| writer.add_assign(&target, &term));
}

fn emit_stencil(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let variables = &["i", "j", "k"][..*[1, 2, 2, 2, 3].choose(rng).unwrap_or(&2)];
    let sample_point = |rng: &mut Pcg64| -> Vec<String> {
        variables
            .iter()
            .map(|name| format!("{name}{}", ["", "", "-1", "+1"][rng.random_range(0..4)]))
            .collect()
    };
    let points: Vec<_> = (0..rng.random_range(3..9)).map(|_| sample_point(rng)).collect();
    let mut ranges: Vec<_> = variables.iter().map(|name| LoopRange(name, "1", "n - 1")).collect();
    if rng.random_bool(STRIDED_ORDER_PROBABILITY / 2.0) {
        ranges.reverse();
    }
    let emit_sweep = |writer: &mut BodyWriter, to: char, from: char, points: &[Vec<String>]| {
        let sum =
            points.iter().map(|point| writer.element(from, point)).collect::<Vec<_>>().join(" + ");
        let (target, source) = (writer.element(to, variables), writer.element('c', variables));
        let value = format!("{} + {}", writer.scale_down(&sum, 3), writer.scale_down(&source, 3));
        writer.emit_loops(&ranges, &mut |writer| writer.assign(&target, &value));
    };
    let time_loop = [LoopRange("t", "0", "m")];
    let form = rng.random_range(0..4);
    writer.emit_loops(
        &time_loop[..usize::from(form > 0 && rng.random_bool(0.75))],
        &mut |writer| {
            emit_sweep(writer, 'a', if form == 1 { 'a' } else { 'b' }, &points);
            match form {
                2 => emit_sweep(writer, 'b', 'a', &points),
                3 => emit_sweep(
                    writer,
                    'b',
                    'a',
                    &[variables.iter().map(|name| name.to_string()).collect()],
                ),
                _ => {}
            }
        },
    );
}

/// One to three elementwise loop nests that could be fused.
fn emit_elementwise_maps(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let ranges = swap_with_probability([I, J], STRIDED_ORDER_PROBABILITY, rng);
    for (to, from) in [('a', 'b'), ('b', 'a'), ('a', 'b')].into_iter().take(rng.random_range(1..4))
    {
        let (target, first) = (writer.element(to, &["i", "j"]), writer.element(from, &["i", "j"]));
        let second =
            writer.element('c', &swap_with_probability(["i", "j"], STRIDED_ORDER_PROBABILITY, rng));
        let value = format!("{} + {second}", writer.scale_down(&first, 1));
        writer.emit_loops(&ranges, &mut |writer| writer.assign(&target, &value));
    }
}

/// Reduces a matrix to a vector, once or twice: matrix-vector products, sums and minima.
fn emit_row_reduction(writer: &mut BodyWriter, rng: &mut Pcg64) {
    for _ in 0..rng.random_range(1..3) {
        let (target, entry) = (
            writer.element('a', &["i"]),
            writer.element('b', &swap_with_probability(["i", "j"], 0.45, rng)),
        );
        let term = if rng.random_bool(0.75) {
            format!("{entry} * {}", writer.element('c', &["j"]))
        } else {
            entry.clone()
        };
        let j = if rng.random_bool(0.15) { LoopRange("j", "0", "i") } else { J };
        match rng.random_range(0..6) {
            0 => writer.emit_loops(&[I, j], &mut |writer| {
                writer.assign(&target, &writer.minimum(&target, &entry))
            }),
            1 | 2 => writer.emit_loops(&swap_with_probability([I, J], 0.4, rng), &mut |writer| {
                writer.add_assign(&target, &term)
            }),
            _ => writer
                .emit_loops(&[I], &mut |writer| emit_accumulation(writer, &target, j, &term, rng)),
        }
    }
}

/// A recurrence along rows or columns, sometimes next to a statement without one.
fn emit_recurrence(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let previous = writer.element('a', if rng.random() { &["i-1", "j"] } else { &["i", "j-1"] });
    let [target, independent_target, input] =
        ['a', 'b', 'c'].map(|array| writer.element(array, &["i", "j"]));
    let has_independent_statement = rng.random_bool(0.4);
    writer.emit_loops(
        &swap_with_probability([LoopRange("i", "1", "n"), LoopRange("j", "1", "n")], 0.4, rng),
        &mut |writer| {
            writer.assign(&target, &format!("{} + {input}", writer.scale_down(&previous, 1)));
            if has_independent_statement {
                writer.assign(
                    &independent_target,
                    &format!("{} + {input} * {input}", writer.scale_down(&independent_target, 1)),
                );
            }
        },
    );
}

/// Gathers, scatters, and sparse rows of a fixed length.
fn emit_indirect_access(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let (entry, indirect_index) = (writer.element('b', &["i", "j"]), writer.indirect_index("j"));
    if rng.random() {
        let (target, term) = (
            writer.element('a', &["i"]),
            format!("{entry} * {}", writer.element('c', &[indirect_index])),
        );
        let row = LoopRange("j", "0", ["n", "4"][rng.random_range(0..2)]);
        writer.emit_loops(&[LoopRange("i", "0", "n - 3")], &mut |writer| {
            emit_accumulation(writer, &target, row, &term, rng)
        });
    } else {
        let target = writer.element('a', &[indirect_index]);
        writer.emit_loops(&[I, J], &mut |writer| writer.add_assign(&target, &entry));
    }
}

/// An edit-distance recurrence over neighbouring cells, or a Floyd-Warshall update.
fn emit_dynamic_programming(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let target = writer.element('a', &["i", "j"]);
    if rng.random() {
        let [above, left, corner] = [["i-1", "j"], ["i", "j-1"], ["i-1", "j-1"]]
            .map(|subscripts| writer.element('a', &subscripts));
        let diagonal =
            format!("{corner} + {} * {}", writer.element('b', &["i"]), writer.element('c', &["j"]));
        writer.emit_loops(&[LoopRange("i", "1", "n"), LoopRange("j", "1", "n")], &mut |writer| {
            writer.assign("s", &format!("{} + 1", writer.minimum(&above, &left)));
            writer.assign(&target, &writer.minimum("s", &diagonal));
        });
    } else {
        let from = if rng.random() { 'a' } else { 'b' };
        let path = format!(
            "{} + {}",
            writer.element(from, &["i", "k"]),
            writer.element(from, &["k", "j"])
        );
        let mut ranges = [LoopRange("k", "0", "n"), I, J];
        ranges.rotate_left(rng.random_range(0..2));
        ranges[0].2 = "m";
        writer.emit_loops(&ranges, &mut |writer| {
            writer.assign(&target, &writer.minimum(&target, &path))
        });
    }
}

fn emit_conditional_update(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let [target, first, second] = ['a', 'b', 'c'].map(|array| writer.element(array, &["i", "j"]));
    let conditions = [
        format!("{first} > {second}"),
        format!("{first} + {first} < {second}"),
        "i > j".to_owned(),
    ];
    let (condition, form) = (&conditions[rng.random_range(0..3)], rng.random_range(0..3));
    writer.assign("s", "0");
    writer.emit_loops(
        &swap_with_probability([I, J], STRIDED_ORDER_PROBABILITY / 2.0, rng),
        &mut |writer| {
            if form == 0 {
                writer.assign(&target, &second);
            }
            writer.emit_if(condition, |writer| {
                writer.add_assign(
                    if form == 1 { "s" } else { &target },
                    &format!("{first} * {second}"),
                )
            });
        },
    );
    let corner = writer.element('a', &["0", "0"]);
    writer.add_assign(&corner, "s");
}

/// A 1D or 2D convolution with a small window.
fn emit_convolution(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let (width, end) = *[("3", "n - 2"), ("m", "n - m")].choose(rng).unwrap_or(&("3", "n - 2"));
    let [k, l] = ["k", "l"].map(|name| LoopRange(name, "0", width));
    if rng.random() {
        let (target, term) = (
            writer.element('a', &["i"]),
            format!("{} * {}", writer.element('b', &["i+k"]), writer.element('c', &["k"])),
        );
        return writer.emit_loops(&[LoopRange("i", "0", end)], &mut |writer| {
            emit_accumulation(writer, &target, k, &term, rng)
        });
    }
    let term =
        format!("{} * {}", writer.element('b', &["i+k", "j+l"]), writer.element('c', &["k", "l"]));
    let (target, uses_scalar) = (writer.element('a', &["i", "j"]), rng.random::<bool>());
    writer.emit_loops(&[LoopRange("i", "0", end), LoopRange("j", "0", end)], &mut |writer| {
        writer.assign("s", "0");
        writer.emit_loops(&[k, l], &mut |writer| {
            writer.add_assign(if uses_scalar { "s" } else { &target }, &term)
        });
        writer.add_assign(&target, "s");
    });
}

/// An in-place triangular update, as in Gaussian elimination.
fn emit_triangular_update(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let (target, left) = (
        writer.element('a', &["i", "j"]),
        writer.element(if rng.random() { 'a' } else { 'b' }, &["i", "k"]),
    );
    let right =
        writer.element('a', &swap_with_probability(["k", "j"], STRIDED_ORDER_PROBABILITY, rng));
    let value = format!("{target} - {}", writer.scale_down(&format!("{left} * {right}"), 24));
    let ranges = match rng.random_range(0..3) {
        0 => [LoopRange("k", "0", "m"), LoopRange("i", "k + 1", "n"), LoopRange("j", "k + 1", "n")],
        1 => [LoopRange("k", "0", "m"), LoopRange("j", "k + 1", "n"), LoopRange("i", "k + 1", "n")],
        _ => [LoopRange("j", "0", "m"), LoopRange("i", "j", "n"), LoopRange("k", "0", "i")],
    };
    writer.emit_loops(&ranges, &mut |writer| writer.assign(&target, &value));
}

/// Single loops, with a few statements that may depend on earlier iterations.
fn emit_single_loops(writer: &mut BodyWriter, rng: &mut Pcg64) {
    let sample_statement = |_| {
        let target = writer.element(if rng.random() { 'a' } else { 'b' }, &["i"]);
        let first = writer.element(
            if rng.random() { 'a' } else { 'b' },
            &[["i", "i", "i-1", "i+1"][rng.random_range(0..4)]],
        );
        let second = writer.element('c', &[["i", "i", "n-i"][rng.random_range(0..3)]]);
        (target, format!("{} + {second}", writer.scale_down(&format!("{first} * {second}"), 2)))
    };
    let statements: Vec<_> = (0..3).map(sample_statement).collect();
    let statements = &statements[..rng.random_range(1..4)];
    for group in statements.chunks(if rng.random_bool(0.3) { 1 } else { 3 }) {
        writer.emit_loops(&[LoopRange("i", "1", "n - 1")], &mut |writer| {
            group.iter().for_each(|(target, value)| writer.assign(target, value))
        });
    }
}
