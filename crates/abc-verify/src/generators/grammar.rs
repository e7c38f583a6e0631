//! Expands a context-free grammar at random.
//!
//! In an alternative, `$name` stands for a new expansion of the rule `name`. `@name` stands for one
//! expansion that all uses in the same kernel share. `$kernels` expands the rule `kernel` once for
//! each kernel, with `@index` as its index. A second `$` ends a name that is followed by a letter.

use std::collections::HashMap;

use rand::seq::IndexedRandom;

use crate::Rng;

const KERNEL_COUNT: usize = 8;

/// Each rule's name and alternatives. The start symbol is `program`.
#[derive(Clone, Copy)]
pub struct Grammar<'a>(pub &'a [(&'a str, &'a [&'a str])]);

type Bindings<'a> = HashMap<&'a str, String>;

impl<'a> Grammar<'a> {
    pub fn generate(self, rng: &mut Rng) -> String {
        self.expand_rule("program", &mut Bindings::new(), rng)
    }

    fn expand_rule(self, name: &str, bindings: &mut Bindings<'a>, rng: &mut Rng) -> String {
        if name == "kernels" {
            let expand_kernel = |index: usize| {
                let mut bindings = bindings.clone();
                bindings.insert("index", index.to_string());
                self.expand_rule("kernel", &mut bindings, rng)
            };
            return (0..KERNEL_COUNT).map(expand_kernel).collect();
        }
        let rule = self.0.iter().find(|(rule_name, _)| *rule_name == name);
        let alternatives = rule.unwrap_or_else(|| panic!("the grammar has no rule `{name}`")).1;
        let mut remaining = *alternatives.choose(rng).expect("a rule has an alternative");
        let mut text = String::new();
        while let Some(start) = remaining.find(['$', '@']) {
            text += &remaining[..start];
            let (sigil, tail) = remaining[start..].split_at(1);
            let is_name = |letter: char| letter.is_ascii_lowercase() || letter == '_';
            let (name, tail) = tail.split_at(tail.find(|it| !is_name(it)).unwrap_or(tail.len()));
            if name.is_empty() {
                (text, remaining) = (text + sigil, tail);
                continue;
            }
            remaining = tail.strip_prefix('$').unwrap_or(tail);
            let bound = bindings.get(name).filter(|_| sigil == "@").cloned();
            let expansion = bound.unwrap_or_else(|| self.expand_rule(name, bindings, rng));
            text += &expansion;
            bindings.extend((sigil == "@").then_some((name, expansion)));
        }
        text + remaining
    }
}
