//! The integer expressions of `#if`, as in C99 section 6.10.1.

use std::iter::Peekable;
use std::slice::Iter;

use anyhow::{Context, Result, bail, ensure};

use super::macros::MacroTable;
use super::token::Token;

/// From the lowest precedence to the highest.
const BINARY_OPERATORS: [&[&str]; 11] = [
    &["?"],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// Bounds the parser's recursion.
const MAX_TOKENS: usize = 4096;

type Tokens<'a> = Peekable<Iter<'a, Token>>;

#[derive(Clone, Copy)]
struct Integer {
    /// `None` after a division by zero, which is an error only in an operand that is evaluated.
    value: Option<i128>,
    is_unsigned: bool,
}

impl Integer {
    /// Wraps `value` to 64 bits.
    fn new(value: Option<i128>, is_unsigned: bool) -> Integer {
        let wrap =
            |value| if is_unsigned { i128::from(value as u64) } else { i128::from(value as i64) };
        Integer { value: value.map(wrap), is_unsigned }
    }

    fn from_bool(value: Option<bool>) -> Integer {
        Integer::new(value.map(i128::from), false)
    }

    fn to_bool(self) -> Option<bool> {
        self.value.map(|value| value != 0)
    }
}

pub(super) fn evaluate_condition(tokens: &[Token], macros: &mut MacroTable) -> Result<bool> {
    let (mut resolved, mut tokens) = (Vec::new(), tokens.iter().peekable());
    while let Some(token) = tokens.next() {
        if token.is("defined") {
            let has_parentheses = tokens.next_if(|next| next.is("(")).is_some();
            let name = tokens.next().context("`defined` needs a macro name")?;
            if has_parentheses {
                expect_token(&mut tokens, ")")?;
            }
            resolved.push(token.with_text(if macros.is_defined(&name.text) { "1" } else { "0" }));
        } else {
            resolved.push(token.clone());
        }
    }
    let expanded = macros.expand(resolved)?;
    ensure!(expanded.len() <= MAX_TOKENS, "#if has more than {MAX_TOKENS} tokens");
    let mut tokens = expanded.iter().peekable();
    let result = parse_expression(&mut tokens, 0)?;
    if let Some(token) = tokens.next() {
        bail!("unexpected `{}` in #if", token.text);
    }
    result.to_bool().context("division by zero in #if")
}

fn expect_token(tokens: &mut Tokens, text: &str) -> Result<()> {
    tokens
        .next_if(|token| token.is(text))
        .map(drop)
        .with_context(|| format!("expected `{text}` in #if"))
}

fn parse_expression(tokens: &mut Tokens, min_precedence: usize) -> Result<Integer> {
    let mut left = parse_operand(tokens)?;
    while let Some(&operator) = tokens.peek()
        && let Some(precedence) =
            BINARY_OPERATORS.iter().position(|level| level.contains(&&*operator.text))
        && precedence >= min_precedence
    {
        tokens.next();
        left = if operator.is("?") {
            let if_true = parse_expression(tokens, 0)?;
            expect_token(tokens, ":")?;
            let if_false = parse_expression(tokens, 0)?;
            let value =
                left.to_bool().and_then(|is_true| if is_true { if_true } else { if_false }.value);
            Integer::new(value, if_true.is_unsigned || if_false.is_unsigned)
        } else {
            apply_operator(&operator.text, left, parse_expression(tokens, precedence + 1)?)
        };
    }
    Ok(left)
}

fn parse_operand(tokens: &mut Tokens) -> Result<Integer> {
    let token = tokens.next().context("expected an operand in #if")?;
    Ok(match &*token.text {
        "(" => {
            let value = parse_expression(tokens, 0)?;
            expect_token(tokens, ")")?;
            value
        }
        "+" | "-" => {
            apply_operator(&token.text, Integer::new(Some(0), false), parse_operand(tokens)?)
        }
        "~" => apply_operator("^", Integer::new(Some(-1), false), parse_operand(tokens)?),
        "!" => Integer::from_bool(parse_operand(tokens)?.to_bool().map(|value| !value)),
        name if token.is_identifier() => Integer::from_bool(Some(name == "true")),
        text => {
            parse_literal(text).with_context(|| format!("`{text}` in #if is not an integer"))?
        }
    })
}

fn parse_literal(text: &str) -> Option<Integer> {
    if let &[b'\'', character, b'\''] = text.as_bytes() {
        return Some(Integer::new(Some(character.into()), false));
    }
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'l']);
    let value = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = value.ok()?;
    Some(Integer::new(Some(value.into()), text.contains('u') || i64::try_from(value).is_err()))
}

fn apply_operator(operator: &str, left: Integer, right: Integer) -> Integer {
    let is_shift = matches!(operator, "<<" | ">>");
    let is_unsigned = left.is_unsigned || (right.is_unsigned && !is_shift);
    let [a, b] = [left, right].map(|operand| Integer::new(operand.value, is_unsigned).value);
    let compare =
        |test: fn(&i128, &i128) -> bool| Integer::from_bool(a.zip(b).map(|(a, b)| test(&a, &b)));
    let compute = |operation: fn(i128, i128) -> Option<i128>| {
        Integer::new(a.zip(b).and_then(|(a, b)| operation(a, b)), is_unsigned)
    };
    match operator {
        "||" => Integer::from_bool(
            left.to_bool()
                .and_then(|is_true| if is_true { Some(is_true) } else { right.to_bool() }),
        ),
        "&&" => Integer::from_bool(
            left.to_bool()
                .and_then(|is_true| if is_true { right.to_bool() } else { Some(is_true) }),
        ),
        "==" => compare(i128::eq),
        "!=" => compare(i128::ne),
        "<" => compare(i128::lt),
        ">" => compare(i128::gt),
        "<=" => compare(i128::le),
        ">=" => compare(i128::ge),
        "|" => compute(|a, b| Some(a | b)),
        "^" => compute(|a, b| Some(a ^ b)),
        "&" => compute(|a, b| Some(a & b)),
        "<<" => compute(|a, b| Some(a << (b & 63))),
        ">>" => compute(|a, b| Some(a >> (b & 63))),
        "+" => compute(|a, b| Some(a + b)),
        "-" => compute(|a, b| Some(a - b)),
        "*" => compute(|a, b| Some(a.wrapping_mul(b))),
        "/" => compute(i128::checked_div),
        _ => compute(i128::checked_rem),
    }
}
