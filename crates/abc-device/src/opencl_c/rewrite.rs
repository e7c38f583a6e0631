//! Rewrites the preprocessed OpenCL C that C++ would reject or give another meaning.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::token::Token;

const SCALAR_TYPES: &str = "u?char|u?short|u?int|u?long|float|double";
const WIDTHS: &str = "2|3|4|8|16";

/// Patterns of built-in names, and their replacements by the prelude's templates.
static GENERIC_NAMES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    let conversion = format!("convert_({SCALAR_TYPES})({WIDTHS})?(_sat)?(_rt[ezpn])?");
    [
        (format!("({SCALAR_TYPES})({WIDTHS})"), "::opencl::Vector<$1, $2>"),
        (format!("(vload|vstore)({WIDTHS})"), "::opencl::$1<$2>"),
        (
            conversion,
            "::opencl::convert<::opencl::Converted<$1, $2 + 0>, ::opencl::conversion$3$4>",
        ),
    ]
    .map(|(pattern, template)| {
        (Regex::new(&format!("^{pattern}$")).expect("the pattern is valid"), template)
    })
});

pub(super) fn rewrite_tokens(mut tokens: Vec<Token>) -> Result<Vec<Token>> {
    let group_ends = match_brackets(&tokens)?;
    rewrite_local_qualifiers(&mut tokens, &group_ends)?;
    rewrite_vector_literals(&mut tokens, &group_ends);
    tokens.iter_mut().for_each(rewrite_token);
    Ok(tokens)
}

/// For each token, the index of its closing bracket if it opens one, or else its own index.
fn match_brackets(tokens: &[Token]) -> Result<Vec<usize>> {
    let (mut group_ends, mut open_indices): (Vec<_>, _) = ((0..tokens.len()).collect(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        match &*token.text {
            "(" | "[" | "{" => open_indices.push(index),
            ")" | "]" | "}" => {
                ensure!(!open_indices.is_empty(), "{}: unmatched `{}`", token.location, token.text);
                group_ends[open_indices.remove(open_indices.len() - 1)] = index;
            }
            _ => {}
        }
    }
    Ok(group_ends)
}

/// The indices from `start` to the end of the enclosing brackets, without nested brackets' contents.
fn iterate_siblings(
    tokens: &[Token],
    group_ends: &[usize],
    start: usize,
) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |&index| group_ends.get(index).map(|end| end + 1))
        .take_while(|&index| {
            tokens.get(index).is_some_and(|token| !matches!(&*token.text, ")" | "]" | "}"))
        })
}

/// `__local float a[4]` is shared storage, but `__local float *p` is a private variable. CUDA's
/// `__shared__` would make all the threads of a block share `p`.
fn rewrite_local_qualifiers(tokens: &mut [Token], group_ends: &[usize]) -> Result<()> {
    let (mut parentheses_end, mut is_typedef) = (0, false);
    for index in 0..tokens.len() {
        let token = &tokens[index];
        match &*token.text {
            "(" => parentheses_end = parentheses_end.max(group_ends[index]),
            "typedef" | ";" => is_typedef = token.is("typedef"),
            // In a parameter list or a cast, it can only qualify a pointer's target.
            "__local" | "local" if index < parentheses_end => tokens[index] = token.with_text(""),
            "__local" | "local" => {
                let are_pointers = classify_declarators(tokens, group_ends, index);
                let is_storage = are_pointers.contains(&false);
                ensure!(
                    !is_storage || !(is_typedef || are_pointers.contains(&true)),
                    "{}: on CUDA, declare __local storage separately from pointers, and without a typedef",
                    token.location
                );
                tokens[index] = token.with_text(if is_storage { "__shared__" } else { "" });
            }
            _ => {}
        }
    }
    Ok(())
}

/// For each declarator of the declaration that continues at `start`, whether it is a pointer.
fn classify_declarators(tokens: &[Token], group_ends: &[usize], start: usize) -> Vec<bool> {
    let (mut are_pointers, mut is_pointer, mut is_initializer) = (Vec::new(), false, false);
    for index in iterate_siblings(tokens, group_ends, start) {
        match &*tokens[index].text {
            ";" => break,
            "," => {
                are_pointers.push(is_pointer);
                (is_pointer, is_initializer) = (false, false);
            }
            "=" => is_initializer = true,
            _ if is_initializer => {}
            "*" => is_pointer = true,
            "(" => is_pointer |= tokens.get(index + 1).is_some_and(|next| next.is("*")),
            // The body of a function that returns a pointer.
            "{" if is_pointer => break,
            _ => {}
        }
    }
    are_pointers.push(is_pointer);
    are_pointers
}

/// `(T)(a, b)` becomes `make_vector<T>(a, b)`, which compiles only if `T` is a vector type.
fn rewrite_vector_literals(tokens: &mut [Token], group_ends: &[usize]) {
    for open in 1..tokens.len() {
        let (close, previous) = (group_ends[open], &tokens[open - 1]);
        if !tokens[open].is("(") || !tokens.get(close + 1).is_some_and(|next| next.is("(")) {
            continue;
        }
        // After any other identifier the parentheses hold arguments or a condition, as in `if (c) (a, b);`.
        let is_cast = !previous.is_identifier()
            || previous.text.starts_with("_Pragma(")
            || matches!(&*previous.text, "return" | "else" | "do" | "case" | "sizeof");
        let is_scalar_or_declarator = iterate_siblings(tokens, group_ends, open + 1).any(|index| {
            matches!(
                &*tokens[index].text,
                "*" | "void" | "int" | "uint" | "long" | "float" | "double"
            )
        });
        let has_comma =
            iterate_siblings(tokens, group_ends, close + 2).any(|index| tokens[index].is(","));
        if is_cast && has_comma && !is_scalar_or_declarator {
            tokens[open] = tokens[open].with_text("::opencl::make_vector<");
            tokens[close] = tokens[close].with_text(">");
        }
    }
}

fn rewrite_token(token: &mut Token) {
    let replacement = match &*token.text {
        "__kernel" | "kernel" => "__global__".into(),
        "__global" | "global" | "__private" | "private" => String::new(),
        "__constant" | "constant" => "const".into(),
        "restrict" => "__restrict__".into(),
        // OpenCL reduces a shift count modulo the operand's width; CUDA saturates it.
        operator @ ("<<" | ">>") => format!("{operator} ::opencl::ShiftMarker{{}} {operator}"),
        operator @ ("<<=" | ">>=") => format!("{operator} ::opencl::ShiftMarker{{}} ="),
        name => match GENERIC_NAMES.iter().find(|(pattern, _)| pattern.is_match(name)) {
            Some((pattern, template)) => pattern.replace(name, *template).into_owned(),
            None => return,
        },
    };
    token.text = replacement.into();
}
