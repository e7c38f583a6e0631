//! The directives of the C preprocessor. NVRTC has no option that stops after preprocessing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use abc_support::files;
use anyhow::{Context, Result, bail, ensure};

use super::condition::evaluate_condition;
use super::macros::MacroTable;
use super::token::{Location, Token, join_tokens, tokenize};

const MAX_INCLUDE_DEPTH: usize = 100;

#[derive(Default)]
pub(super) struct Preprocessor {
    pub include_directories: Vec<PathBuf>,
    macros: MacroTable,
    /// The files that have `#pragma once`.
    single_inclusion_files: HashSet<PathBuf>,
    include_stack: Vec<PathBuf>,
    /// Lines are expanded together, since a macro's arguments may span several.
    unexpanded: Vec<Token>,
    output: Vec<Token>,
}

/// The state of one `#if` ... `#endif`.
#[derive(PartialEq)]
enum Conditional {
    Active,
    AwaitingBranch,
    Finished,
}

struct FileState {
    conditionals: Vec<Conditional>,
    /// The name and the line offset that `#line` has set.
    name: Rc<str>,
    line_offset: isize,
}

impl FileState {
    fn is_active(&self) -> bool {
        self.conditionals.iter().all(|state| *state == Conditional::Active)
    }
}

impl Preprocessor {
    pub fn into_tokens(self) -> Vec<Token> {
        self.output
    }

    pub fn process_source(&mut self, source: &str, name: &str) -> Result<()> {
        let mut file = FileState { conditionals: Vec::new(), name: name.into(), line_offset: 0 };
        for mut tokens in tokenize(source.trim_start_matches('\u{feff}'), &file.name) {
            for Token { location, .. } in &mut tokens {
                let line = location.line.saturating_add_signed(file.line_offset);
                *location = Location { file: file.name.clone(), line };
            }
            match &tokens[..] {
                [hash, directive, operands @ ..] if hash.is("#") => self
                    .process_directive(directive, operands, &mut file)
                    .with_context(|| directive.location.to_string())?,
                [hash] if hash.is("#") => {}
                _ if file.is_active() => self.unexpanded.extend(tokens),
                _ => {}
            }
        }
        ensure!(file.conditionals.is_empty(), "{}: #if without #endif", file.name);
        self.flush_lines()
    }

    fn flush_lines(&mut self) -> Result<()> {
        self.output.extend(self.macros.expand(std::mem::take(&mut self.unexpanded))?);
        Ok(())
    }

    fn process_directive(
        &mut self,
        directive: &Token,
        operands: &[Token],
        file: &mut FileState,
    ) -> Result<()> {
        let (name, operand) =
            (&*directive.text, join_tokens(operands.get(..1).unwrap_or_default()));
        let previous = match name {
            "if" | "ifdef" | "ifndef" if file.is_active() => Conditional::AwaitingBranch,
            "if" | "ifdef" | "ifndef" => Conditional::Finished,
            "elif" | "elifdef" | "elifndef" | "else" | "endif" => {
                file.conditionals.pop().with_context(|| format!("#{name} without #if"))?
            }
            _ if file.is_active() => return self.execute_directive(directive, operands, file),
            _ => return Ok(()),
        };
        let state = match name {
            "endif" => return Ok(()),
            _ if previous != Conditional::AwaitingBranch => Conditional::Finished,
            "ifdef" | "elifdef" if !self.macros.is_defined(&operand) => previous,
            "ifndef" | "elifndef" if self.macros.is_defined(&operand) => previous,
            "if" | "elif" if !evaluate_condition(operands, &mut self.macros)? => previous,
            _ => Conditional::Active,
        };
        file.conditionals.push(state);
        Ok(())
    }

    fn execute_directive(
        &mut self,
        directive: &Token,
        operands: &[Token],
        file: &mut FileState,
    ) -> Result<()> {
        self.flush_lines()?;
        match (&*directive.text, operands) {
            ("define", _) => self.macros.define(operands)?,
            ("undef", [name, ..]) => self.macros.undefine(&name.text),
            ("include", [first, ..]) if first.is("<") => {
                self.include_file(&join_tokens(operands))?
            }
            ("include", _) => {
                let name = join_tokens(&self.macros.expand(operands.to_vec())?);
                self.include_file(&name)?;
            }
            ("pragma", [name]) if name.is("once") => {
                self.single_inclusion_files
                    .extend(self.include_stack.last().map(|path| files::resolve_path(path)));
            }
            ("pragma", _) => {
                self.output.push(self.macros.expand_pragma(directive, operands.to_vec())?)
            }
            ("line", [number, name @ ..]) => {
                let number: u32 = number.text.parse().context("#line needs a number")?;
                file.line_offset += number as isize - directive.location.line as isize - 1;
                if let [name] = name {
                    file.name = name.text.trim_matches('"').into();
                }
            }
            ("warning", _) => {}
            ("error", _) => bail!("#error {}", join_tokens(operands)),
            (name, _) => bail!("invalid directive #{name} {}", join_tokens(operands)),
        }
        Ok(())
    }

    /// `operand` is the file's name in quotes or angle brackets.
    fn include_file(&mut self, operand: &str) -> Result<()> {
        ensure!(
            self.include_stack.len() < MAX_INCLUDE_DEPTH,
            "#include is nested more than {MAX_INCLUDE_DEPTH} deep"
        );
        let name = operand.trim_matches(['"', '<', '>']);
        let including_file = self.include_stack.last().filter(|_| operand.starts_with('"'));
        let directories = including_file.and_then(|path| path.parent()).into_iter();
        let path = directories
            .chain(self.include_directories.iter().map(PathBuf::as_path))
            .map(|directory: &Path| directory.join(name))
            .find(|path| path.is_file())
            .with_context(|| format!("cannot find the header {operand}"))?;
        if self.single_inclusion_files.contains(&files::resolve_path(&path)) {
            return Ok(());
        }
        let bytes =
            files::read_bytes(&path).with_context(|| format!("cannot read {}", path.display()))?;
        self.include_stack.push(path);
        self.process_source(&String::from_utf8_lossy(&bytes), &name.replace(['\\', '"'], "?"))?;
        self.include_stack.pop();
        Ok(())
    }
}
