//! Compares two texts as sequences of numbers and other characters, ignoring white space.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::options::CompareOptions;
use super::scalar::Real;

const MAX_MISMATCH_COUNT: u64 = 100_000;
const MAX_FORMATTED_LINE_BYTES: usize = 200;
/// The relative difference allowed between two libraries' default formats of one REAL.
const SINGLE_PRECISION_EPSILON: f64 = 1.2e-7;

/// A number, or any other single character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|\S")
        .expect("the pattern is valid")
});

/// An alphanumeric word such as a name or a hexadecimal id, or a single separator.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[\w.+-]+|\S").expect("the pattern is valid"));

pub struct TextMismatch {
    /// The line number in the expected text, or `None` past its end.
    pub line_number: Option<usize>,
    /// The expected and the actual line.
    pub lines: [String; 2],
    /// The total number of lines that differ.
    pub line_count: u64,
}

/// The parts of a text that differ between runs of the Fortran itself.
#[derive(Default)]
pub struct NondeterminismMask {
    /// By line number and byte offset in the line.
    fields: BTreeMap<(usize, usize), FieldKind>,
    /// The first line from which the runs cannot be matched field by field.
    pub unaligned_line: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FieldKind {
    Number,
    Word,
}

/// How much of the output was actually compared.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// Something is ignored, or varies between runs of the Fortran.
    pub has_exclusion: bool,
    /// At least one line is compared in full.
    pub has_line: bool,
    /// At least one number, binary file or checkpoint is compared.
    pub has_value: bool,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    line_number: usize,
    line: &'a [u8],
    offset: usize,
    text: &'a [u8],
}

impl Coverage {
    pub fn merge(&mut self, other: Coverage) {
        self.has_exclusion |= other.has_exclusion;
        self.has_line |= other.has_line;
        self.has_value |= other.has_value;
    }
}

impl NondeterminismMask {
    /// Masks the fields of `expected` that differ in `control`, the text of another Fortran run.
    pub fn add_control(&mut self, expected: &[u8], control: &[u8], options: &CompareOptions) {
        let mut control_lines = split_lines(control, options);
        let mut next_line_number = 1;
        for (line_number, line) in split_lines(expected, options) {
            let fields = control_lines.next().and_then(|(_, control_line)| {
                if line == control_line {
                    return Some(Vec::new());
                }
                // Mask only numbers if that suffices, and otherwise whole words.
                find_varying_fields(&TOKEN, [line, control_line], options)
                    .filter(|fields| fields.iter().all(|(_, kind)| *kind == FieldKind::Number))
                    .or_else(|| find_varying_fields(&WORD, [line, control_line], options))
            });
            let Some(fields) = fields else { return self.set_unaligned(line_number) };
            for (offset, kind) in fields {
                let masked_kind = self.fields.entry((line_number, offset)).or_insert(kind);
                *masked_kind = kind.max(*masked_kind);
            }
            next_line_number = line_number + 1;
        }
        if control_lines.next().is_some() {
            self.set_unaligned(next_line_number);
        }
    }

    pub fn set_unaligned(&mut self, line_number: usize) {
        self.unaligned_line = Some(self.unaligned_line.unwrap_or(line_number).min(line_number));
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.unaligned_line.is_none()
    }

    /// Summarises the masked fields, such as `2 fields from line 7`.
    pub fn describe_fields(&self) -> Option<String> {
        let (first_line, _) = self.fields.keys().next()?;
        Some(match self.fields.len() {
            1 => format!("1 field in line {first_line}"),
            count => format!("{count} fields from line {first_line}"),
        })
    }

    fn get_field(&self, token: Token) -> Option<FieldKind> {
        self.fields.get(&(token.line_number, token.offset)).copied()
    }

    fn has_field_in(&self, line_number: usize) -> bool {
        self.fields.range((line_number, 0)..(line_number + 1, 0)).next().is_some()
    }
}

/// Returns the offsets of the fields that differ, or `None` if the lines' field counts differ.
fn find_varying_fields(
    field_pattern: &Regex,
    lines: [&[u8]; 2],
    options: &CompareOptions,
) -> Option<Vec<(usize, FieldKind)>> {
    let [expected_fields, control_fields] =
        lines.map(|line| field_pattern.find_iter(line).collect::<Vec<_>>());
    let varying_fields =
        expected_fields.iter().zip(&control_fields).filter_map(|(expected, control)| {
            let texts = [expected.as_bytes(), control.as_bytes()];
            let kind =
                if texts.into_iter().all(is_number) { FieldKind::Number } else { FieldKind::Word };
            (!are_tokens_equal(texts, options, false)).then_some((expected.start(), kind))
        });
    (expected_fields.len() == control_fields.len()).then(|| varying_fields.collect())
}

fn is_number(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
        && TOKEN.find(text).is_some_and(|token| token.len() == text.len())
}

fn is_ignored(line: &[u8], options: &CompareOptions) -> bool {
    options.ignored_lines.iter().any(|text| String::from_utf8_lossy(line).contains(text))
}

/// Returns the lines that are neither blank nor ignored, with their numbers.
fn split_lines<'a>(
    text: &'a [u8],
    options: &CompareOptions,
) -> impl Iterator<Item = (usize, &'a [u8])> {
    let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
    lines.filter(|(_, line)| !line.trim_ascii().is_empty() && !is_ignored(line, options))
}

fn tokenize<'a>(
    text: &'a [u8],
    options: &CompareOptions,
) -> Peekable<impl Iterator<Item = Token<'a>>> {
    let tokens = split_lines(text, options).flat_map(|(line_number, line)| {
        TOKEN.find_iter(line).map(move |token| Token {
            line_number,
            line,
            offset: token.start(),
            text: token.as_bytes(),
        })
    });
    tokens.peekable()
}

/// Consumes the tokens that follow `first` in its word.
fn skip_word<'a>(first: Token, tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) {
    let end = WORD.find_at(first.line, first.offset).map_or(0, |word| word.end());
    while tokens
        .next_if(|token| token.line_number == first.line_number && token.offset < end)
        .is_some()
    {}
}

pub fn measure_coverage(
    expected: &[u8],
    mask: &NondeterminismMask,
    options: &CompareOptions,
) -> Coverage {
    let mut coverage = Coverage {
        has_exclusion: !mask.fields.is_empty()
            || expected.split(|&byte| byte == b'\n').any(|line| is_ignored(line, options)),
        has_line: split_lines(expected, options)
            .any(|(line_number, _)| !mask.has_field_in(line_number)),
        has_value: false,
    };
    let mut tokens = tokenize(expected, options);
    while let Some(token) = tokens.next().filter(|_| !coverage.has_value) {
        match mask.get_field(token) {
            Some(FieldKind::Word) => skip_word(token, &mut tokens),
            Some(FieldKind::Number) => {}
            None => coverage.has_value = is_number(token.text),
        }
    }
    coverage
}

/// Compares the expected and the actual text. A masked field matches any one field of its kind.
/// `is_reformatted` means that the port prints through a library other than flang's runtime.
pub fn find_mismatch(
    texts: [&[u8]; 2],
    mask: &NondeterminismMask,
    options: &CompareOptions,
    is_reformatted: bool,
) -> Option<TextMismatch> {
    if texts[0] == texts[1] {
        return None;
    }
    let [mut expected_tokens, mut actual_tokens] = texts.map(|text| tokenize(text, options));
    let (mut first_mismatch, mut line_count, mut last_counted_line) = (None, 0, None);
    while line_count < MAX_MISMATCH_COUNT {
        let tokens = [expected_tokens.next(), actual_tokens.next()];
        let line_number = tokens[0].map(|token| token.line_number);
        if mask.unaligned_line.is_some_and(|limit| line_number.is_none_or(|number| number >= limit))
        {
            break;
        }
        let is_equal = match tokens {
            [None, None] => break,
            [Some(expected), Some(actual)] => match mask.get_field(expected) {
                Some(FieldKind::Number) => is_number(actual.text),
                Some(FieldKind::Word) => {
                    skip_word(expected, &mut expected_tokens);
                    skip_word(actual, &mut actual_tokens);
                    true
                }
                None => are_tokens_equal([expected.text, actual.text], options, is_reformatted),
            },
            _ => false,
        };
        if !is_equal && last_counted_line.replace(line_number) != Some(line_number) {
            line_count += 1;
            first_mismatch.get_or_insert_with(|| (line_number, tokens.map(format_line)));
        }
    }
    first_mismatch.map(|(line_number, lines)| TextMismatch { line_number, lines, line_count })
}

fn format_line(token: Option<Token>) -> String {
    let Some(Token { line, .. }) = token else { return "nothing more".to_owned() };
    let line = line.trim_ascii();
    line[..line.len().min(MAX_FORMATTED_LINE_BYTES)].escape_ascii().to_string()
}

/// Returns the decimal exponent of the last printed digit: -4 for `1.25e-2`.
fn compute_last_digit_exponent(number: &str) -> i32 {
    let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
    let decimal_count = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    exponent.parse::<i32>().unwrap_or(0).saturating_sub(decimal_count as i32)
}

fn are_tokens_equal(tokens: [&[u8]; 2], options: &CompareOptions, is_reformatted: bool) -> bool {
    if tokens[0] == tokens[1] {
        return true;
    }
    let texts = tokens.map(|token| String::from_utf8_lossy(token).to_lowercase().replace('d', "e"));
    if let [Ok(expected), Ok(actual)] = texts.each_ref().map(|text| text.parse::<i128>()) {
        return expected == actual;
    }
    let [Ok(expected), Ok(actual)] = texts.each_ref().map(|text| text.parse::<f64>()) else {
        return false;
    };
    let [expected_exponent, actual_exponent] =
        texts.each_ref().map(|text| compute_last_digit_exponent(text));
    let error = (expected - actual).abs();
    let is_within_last_digit = error < 1.5 * 10f64.powi(expected_exponent.max(actual_exponent));
    let allows_rounding = if expected_exponent == actual_exponent {
        // Two values within the tolerance can still round to different last digits.
        !options.tolerance.is_exact() && error < 1e-2 * expected.abs()
    } else {
        is_reformatted && error <= SINGLE_PRECISION_EPSILON * expected.abs()
    };
    expected == actual
        || is_within_last_digit && allows_rounding
        || options.tolerance.allows(Real::from_f64(expected), Real::from_f64(actual))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn create_mask(expected: &str, control: &str) -> NondeterminismMask {
        let mut mask = NondeterminismMask::default();
        mask.add_control(expected.as_bytes(), control.as_bytes(), &CompareOptions::default());
        mask
    }

    /// Returns `None` if the texts match, and `Some(None)` if `actual` is longer.
    fn find_mismatching_line(expected: &str, control: &str, actual: &str) -> Option<Option<usize>> {
        let (texts, mask) = ([expected, actual].map(str::as_bytes), create_mask(expected, control));
        find_mismatch(texts, &mask, &CompareOptions::default(), true)
            .map(|mismatch| mismatch.line_number)
    }

    #[test]
    fn only_the_varying_field_is_masked() {
        let [expected, control] = ["t=0.31s,sum=5\nid=3fa9,n=7\n", "t=0.4s,sum=5\nid=be,n=7\n"];
        for (actual, line) in [
            ("t= 12.5 s, sum=5 id=77, n=7", None),
            ("t=0.31s,sum=6\nid=3fa9,n=7", Some(Some(1))),
            ("t=NaNs,sum=5\nid=3fa9,n=7", Some(Some(1))),
            ("t=0.31s,sum=5\nid=c0ffee,n=8", Some(Some(2))),
            ("t=0.31s,sum=5\nid=3fa9,n=7 8", Some(None)),
        ] {
            assert_eq!(find_mismatching_line(expected, control, actual), line, "{actual}");
        }
    }

    #[test]
    fn runs_with_different_field_counts_are_unaligned() {
        assert_eq!(create_mask("a 1\nb 2\n", "a 1\nb 2 3\n").unaligned_line, Some(2));
        assert_eq!(create_mask("a 1\n", "a 1\nb 2\n").unaligned_line, Some(2));
        assert_eq!(
            find_mismatching_line("a 1\nb 2\n", "a 1\nb 2 3\n", "a 9\nb 2\n"),
            Some(Some(1))
        );
    }

    #[test]
    fn label_of_a_masked_field_does_not_count_as_coverage() {
        let mask = create_mask("total 1.5", "total 2.5");
        let coverage = measure_coverage(b"total 1.5", &mask, &CompareOptions::default());
        assert!(coverage.has_exclusion && !coverage.has_line && !coverage.has_value);
    }

    #[test]
    fn reformatted_numbers_may_differ_only_in_unprinted_digits() {
        for (expected, actual, is_equal) in [
            ("0.1", "0.100000001", true),
            ("1.5D+02", "150", true),
            ("1.0000000012345678", "1.00000000", true),
            ("1.0000000012345678", "1.000000009999999", false),
        ] {
            assert_eq!(
                find_mismatching_line(expected, expected, actual).is_none(),
                is_equal,
                "{actual}"
            );
        }
    }

    #[test]
    fn change_in_any_deterministic_field_is_detected() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..300 {
            // Each field is a deterministic number (0), a random number (1) or a random id (2).
            let kinds: Vec<u8> = (0..12).map(|_| rng.random_range(0..3)).collect();
            let changed_index = rng.random_range(0..kinds.len());
            let mut generate_text = |changed_index: Option<usize>| -> String {
                let fields = kinds.iter().enumerate().map(|(index, kind)| {
                    let value = match kind {
                        0 => (index + usize::from(changed_index == Some(index))).to_string(),
                        1 => format!("{:e}", rng.random::<f64>() - 0.5),
                        _ => format!("x{:x}", rng.random::<u64>()),
                    };
                    format!("f={value}{}", [",", " ", "\n"][index % 3])
                });
                fields.collect()
            };
            let [expected, control, actual] =
                [None, None, Some(changed_index)].map(&mut generate_text);
            let line = (kinds[changed_index] == 0).then_some(Some(changed_index / 3 + 1));
            assert_eq!(
                find_mismatching_line(&expected, &control, &actual),
                line,
                "{expected}{actual}"
            );
        }
    }
}
