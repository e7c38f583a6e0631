//! Lexical helpers for one line of LLVM IR.

/// Splits `text` at each `separator` that is outside all brackets and quotes. The pieces are
/// trimmed, and empty ones are dropped.
pub fn split_top_level(text: &str, separator: u8) -> Vec<&str> {
    let mut pieces = Vec::new();
    let (mut start, mut depth, mut is_quoted) = (0, 0, false);
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            _ if byte == separator && depth == 0 => {
                pieces.push(text[start..offset].trim());
                start = offset + 1;
            }
            _ => {}
        }
    }
    pieces.push(text[start..].trim());
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// Splits at spaces. A bracketed or quoted span stays within one token.
pub fn split_tokens(text: &str) -> Vec<&str> {
    split_top_level(text, b' ')
}

/// Returns the elements of `NAME(a, b)`, `[a, b]`, `{a, b}` or `<a, b>`.
pub fn split_list(text: &str) -> Vec<&str> {
    match text.find(['(', '[', '{', '<']) {
        Some(bracket) => split_top_level(&text[bracket + 1..text.len() - 1], b','),
        None => Vec::new(),
    }
}

/// Returns the suffix of `text` that starts at `subslice`, which must be borrowed from `text`.
pub fn slice_from<'a>(text: &'a str, subslice: &str) -> &'a str {
    &text[subslice.as_ptr() as usize - text.as_ptr() as usize..]
}

/// Returns `ptr` for the operand `ptr noalias %1`.
pub fn get_operand_type(operand: &str) -> &str {
    split_tokens(operand).first().copied().unwrap_or_default()
}

/// Returns `%1` for the operand `ptr noalias %1`. The type is optional, and the value may be a
/// constant expression.
pub fn get_operand_value(operand: &str) -> &str {
    let tokens = split_tokens(operand);
    let expression_start =
        tokens.iter().find(|token| matches!(**token, "getelementptr" | "inttoptr" | "splat"));
    expression_start.or(tokens.last()).map_or("", |token| slice_from(operand, token))
}

/// Returns the name in `@name`, `@"name"` or `@name(…)`.
pub fn parse_symbol(token: &str) -> Option<&str> {
    Some(token.strip_prefix('@')?.split('(').next()?.trim_matches('"'))
}

/// Returns the first symbol in a constant, and the byte offset from it. Only a `getelementptr` of
/// `i8` is handled, which is LLVM's canonical form for a constant offset.
pub fn parse_constant_address(constant: &str) -> Option<(&str, i64)> {
    if !constant.contains('@') {
        return None;
    }
    let value = get_operand_value(constant);
    if value.starts_with("getelementptr") {
        let ["i8", base, offset] = split_list(value)[..] else { return None };
        let (symbol, base_offset) = parse_constant_address(base)?;
        Some((symbol, base_offset + get_operand_value(offset).parse::<i64>().ok()?))
    } else if value.starts_with(['{', '[']) {
        split_list(value).into_iter().find_map(parse_constant_address)
    } else {
        Some((parse_symbol(value)?, 0))
    }
}

/// Decodes a string literal, whose escapes are `\\` and a backslash with two hexadecimal digits.
pub fn unescape_string(literal: &str) -> Vec<u8> {
    let mut remainder = literal.trim_start_matches('c').trim_matches('"');
    let mut bytes = Vec::new();
    while let Some((unescaped, escape)) = remainder.split_once('\\') {
        let code = escape.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.extend(unescaped.bytes().chain([code.unwrap_or(b'\\')]));
        remainder = escape.get(if code.is_some() { 2 } else { 1 }..).unwrap_or_default();
    }
    bytes.extend(remainder.bytes());
    bytes
}
