//! Macro definition and expansion, as in C99 section 6.10.3.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::token::{Token, join_tokens, tokenize};

const MAX_EXPANDED_TOKENS: usize = 4_000_000;
const MAX_NESTING_DEPTH: usize = 200;

struct Macro {
    /// `None` for an object-like macro.
    parameters: Option<Vec<Rc<str>>>,
    is_variadic: bool,
    body: Vec<Token>,
}

enum Pending {
    Token(Token),
    EndOfExpansion,
}

#[derive(Default)]
pub(super) struct MacroTable {
    definitions: HashMap<Rc<str>, Rc<Macro>>,
    /// The macros whose expansions are being rescanned, outermost first.
    active_names: Vec<Rc<str>>,
    expanded_token_count: usize,
    nesting_depth: usize,
}

impl MacroTable {
    /// Takes the tokens after `#define`.
    pub fn define(&mut self, tokens: &[Token]) -> Result<()> {
        let (name, mut body) = tokens.split_first().context("#define needs a macro name")?;
        let (mut parameters, mut is_variadic) = (None, false);
        if body.first().is_some_and(|token| token.is("(") && !token.has_leading_space) {
            let end = body.iter().position(|token| token.is(")")).context("expected `)`")?;
            let groups = body[1..end].split(|token| token.is(",")).filter_map(<[_]>::first);
            let names = groups
                .map(|token| if token.is("...") { "__VA_ARGS__" } else { &token.text }.into());
            (parameters, is_variadic) = (Some(names.collect()), body[end - 1].is("..."));
            body = &body[end + 1..];
        }
        let definition = Macro { parameters, is_variadic, body: body.to_vec() };
        self.definitions.insert(name.text.clone(), definition.into());
        Ok(())
    }

    pub fn undefine(&mut self, name: &str) {
        self.definitions.remove(name);
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    pub fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>> {
        self.nesting_depth += 1;
        ensure!(
            self.nesting_depth <= MAX_NESTING_DEPTH,
            "macro calls are nested more than {MAX_NESTING_DEPTH} deep"
        );
        let mut stack: Vec<_> = tokens.into_iter().rev().map(Pending::Token).collect();
        let mut output = Vec::new();
        while let Some(token) = self.pop_token(&mut stack) {
            let location = token.location.clone();
            let expanded = self.expand_token(token, &mut stack);
            output.extend(expanded.with_context(|| location.to_string())?);
        }
        self.nesting_depth -= 1;
        Ok(output)
    }

    /// Converts the tokens after `#pragma` to one `_Pragma` token, which is not rescanned.
    pub fn expand_pragma(&mut self, origin: &Token, mut tokens: Vec<Token>) -> Result<Token> {
        if tokens.first().is_some_and(|name| name.is("unroll")) {
            let count = self.expand(tokens.split_off(1))?;
            tokens.extend(count);
        }
        let spellings: Vec<_> = tokens.iter().map(|token| &*token.text).collect();
        Ok(origin.with_text(&format!("_Pragma({})", quote_string(&spellings.join(" ")))))
    }

    /// Returns the token if it is final. Otherwise pushes its replacement, to be rescanned.
    fn expand_token(&mut self, token: Token, stack: &mut Vec<Pending>) -> Result<Option<Token>> {
        let next = stack.iter().rev().find(|pending| matches!(pending, Pending::Token(_)));
        let is_call = matches!(next, Some(Pending::Token(next)) if next.is("("));
        if is_call && token.is("_Pragma") {
            let operand = self.pop_arguments(stack, 1)?.concat();
            let literal = join_tokens(&self.expand(operand)?);
            let text = literal.trim_matches('"').replace("\\\"", "\"");
            let tokens = tokenize(&text, &token.location.file).concat();
            return self.expand_pragma(&token, tokens).map(Some);
        }
        let definition = self.definitions.get(&token.text).cloned();
        let Some(definition) = definition.filter(|definition| {
            token.is_expandable && (is_call || definition.parameters.is_none())
        }) else {
            return Ok(Some(token));
        };
        let mut arguments = Vec::new();
        if let Some(expected) = definition.parameters.as_ref().map(Vec::len) {
            let limit = if definition.is_variadic { expected } else { usize::MAX };
            arguments = self.pop_arguments(stack, limit)?;
            if definition.is_variadic && arguments.len() + 1 == expected {
                arguments.push(Vec::new());
            }
            let actual = if expected == 0 && arguments[0].is_empty() { 0 } else { arguments.len() };
            ensure!(actual == expected, "{} takes {expected} arguments, not {actual}", token.text);
        }
        let mut replacement = self.substitute_arguments(&definition, &arguments)?;
        if let Some(first) = replacement.first_mut() {
            first.has_leading_space = token.has_leading_space;
        }
        stack.push(Pending::EndOfExpansion);
        let relocate =
            |original| Pending::Token(Token { location: token.location.clone(), ..original });
        stack.extend(replacement.into_iter().rev().map(relocate));
        self.active_names.push(token.text);
        Ok(None)
    }

    fn pop_token(&mut self, stack: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match stack.pop()? {
                Pending::EndOfExpansion => drop(self.active_names.pop()),
                Pending::Token(mut token) => {
                    token.is_expandable &= !self.active_names.contains(&token.text);
                    return Some(token);
                }
            }
        }
    }

    /// Pops a parenthesised list. The last of `limit` arguments takes all the remaining commas.
    fn pop_arguments(&mut self, stack: &mut Vec<Pending>, limit: usize) -> Result<Vec<Vec<Token>>> {
        self.pop_token(stack);
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        while let Some(token) = self.pop_token(stack) {
            if depth == 0 && (token.is(")") || (token.is(",") && arguments.len() + 1 < limit)) {
                arguments.push(std::mem::take(&mut current));
                if token.is(")") {
                    return Ok(arguments);
                }
            } else {
                depth += i32::from(token.is("(")) - i32::from(token.is(")"));
                current.push(token);
            }
        }
        bail!("unterminated macro argument list")
    }

    fn substitute_arguments(
        &mut self,
        definition: &Macro,
        arguments: &[Vec<Token>],
    ) -> Result<Vec<Token>> {
        let find_parameter = |token: &Token| {
            definition.parameters.iter().flatten().position(|name| *name == token.text)
        };
        let (mut output, mut body) = (Vec::<Token>::new(), definition.body.iter().peekable());
        let mut is_left_empty = true;
        while let Some(first) = body.next() {
            let is_pasted = first.is("##");
            let token = if is_pasted { body.next().context("`##` ends a macro")? } else { first };
            let parameter = find_parameter(token);
            let stringified = body.peek().and_then(|next| find_parameter(next));
            let mut replacement = match (parameter, stringified.filter(|_| token.is("#"))) {
                (_, Some(index)) => {
                    body.next();
                    vec![token.with_text(&quote_string(&join_tokens(&arguments[index])))]
                }
                (Some(index), _) if is_pasted || body.peek().is_some_and(|next| next.is("##")) => {
                    arguments[index].clone()
                }
                (Some(index), _) => self.expand(arguments[index].clone())?,
                (None, _) => vec![token.clone()],
            };
            if let Some(first) = replacement.first_mut() {
                first.has_leading_space = token.has_leading_space;
            }
            match output.last_mut().filter(|_| is_pasted && !is_left_empty) {
                None => is_left_empty = replacement.is_empty(),
                // GNU's `, ## __VA_ARGS__` removes the comma if there are no variadic arguments.
                Some(left) if left.is(",") && definition.is_variadic => {
                    output.pop_if(|_| replacement.is_empty());
                }
                Some(_) if replacement.is_empty() => {}
                Some(left) => {
                    *left = left.with_text(&format!("{}{}", left.text, replacement.remove(0).text))
                }
            }
            self.expanded_token_count += replacement.len();
            ensure!(
                self.expanded_token_count <= MAX_EXPANDED_TOKENS,
                "macros expand to more than {MAX_EXPANDED_TOKENS} tokens"
            );
            output.extend(replacement);
        }
        Ok(output)
    }
}

fn quote_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
