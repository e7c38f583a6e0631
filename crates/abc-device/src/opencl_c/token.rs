//! C's preprocessing tokens.

use std::fmt::{self, Write};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"//[^\n]*|/\*.*?\*/",
        r#""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#,
        r"\.?[0-9](?:[eEpP][+-]|[0-9A-Za-z_.])*",
        r"[0-9A-Za-z_$[^\x00-\x7f]]+",
        r"\.\.\.|<<=?|>>=?|##|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|.",
    ];
    Regex::new(&format!("(?s){}", alternatives.join("|"))).expect("the pattern is valid")
});

#[derive(Clone, PartialEq)]
pub(super) struct Location {
    pub file: Rc<str>,
    pub line: usize,
}

#[derive(Clone)]
pub(super) struct Token {
    pub text: Rc<str>,
    pub location: Location,
    pub has_leading_space: bool,
    /// False for a macro's name that was found inside that macro's own expansion.
    pub is_expandable: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_identifier(&self) -> bool {
        self.text.starts_with(|first: char| first.is_alphabetic() || first == '_')
    }

    pub fn with_text(&self, text: &str) -> Token {
        Token { text: text.into(), is_expandable: true, ..self.clone() }
    }
}

/// In the format of NVRTC's diagnostics.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({})", self.file, self.line)
    }
}

/// Splits `source` into logical lines, without comments.
pub(super) fn tokenize(source: &str, file: &Rc<str>) -> Vec<Vec<Token>> {
    let (mut spliced, mut splice_offsets) = (String::new(), Vec::new());
    for line in source.lines() {
        match line.trim_end().strip_suffix('\\') {
            Some(start) => {
                spliced.push_str(start);
                splice_offsets.push(spliced.len());
            }
            None => spliced.extend([line, "\n"]),
        }
    }
    let (mut lines, mut tokens, mut newline_count, mut has_leading_space) =
        (Vec::new(), Vec::new(), 0, true);
    for token_match in TOKEN_PATTERN.find_iter(&spliced) {
        let text = token_match.as_str();
        let is_space = text.trim().is_empty() || text.starts_with("//") || text.starts_with("/*");
        if text == "\n" {
            lines.push(std::mem::take(&mut tokens));
        } else if !is_space {
            let splice_count =
                splice_offsets.partition_point(|&offset| offset <= token_match.start());
            let location = Location { file: file.clone(), line: 1 + newline_count + splice_count };
            tokens.push(Token {
                text: text.into(),
                location,
                has_leading_space,
                is_expandable: true,
            });
        }
        newline_count += text.matches('\n').count();
        has_leading_space = is_space;
    }
    lines.push(tokens);
    lines
}

/// Joins the tokens with their original spacing.
pub(super) fn join_tokens(tokens: &[Token]) -> String {
    let pieces = tokens
        .iter()
        .flat_map(|token| [if token.has_leading_space { " " } else { "" }, &token.text]);
    pieces.collect::<String>().trim_start().to_owned()
}

/// Prints source code in which `#line` directives give each token its original location.
pub(super) fn print_source(tokens: &[Token]) -> String {
    let (mut source, mut previous) = (String::new(), None);
    for Token { text, location, .. } in tokens {
        if previous.replace(location) != Some(location) {
            write!(source, "\n#line {} \"{}\"\n", location.line, location.file)
                .expect("writing to a string cannot fail");
        }
        source.extend([text, " "]);
    }
    source
}
