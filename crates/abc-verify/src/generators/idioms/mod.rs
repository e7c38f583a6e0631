//! One family of programs for each of abc's own transformations, and one for the guards.
//!
//! A family is a [`Grammar`] in a TOML file, named like the action. Its rule `kernel` expands to a
//! function with the idiom and to its test, as `prelude.h` describes. An optional rule `header`
//! precedes the kernels. Each program is valid C and valid C++.

use std::collections::BTreeMap;

use super::baseline_record::add_baseline_record;
use super::grammar::Grammar;
use crate::Rng;

const PRELUDE: &str = include_str!("prelude.h");

macro_rules! include_families {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!($name, ".toml")))),*] };
}

/// Each family's name and grammar, in the order in which the campaign tests them.
const FAMILIES: &[(&str, &str)] = include_families![
    "guards",
    "jam",
    "scan",
    "branchless",
    "specialize",
    "extremum",
    "compact",
    "copy",
    "compare",
    "ctype",
    "stdio",
    "sort",
    "promote",
    "thread-switch",
    "prefetch",
    "self-inline",
    "early-exit",
    "precompute",
    "divide",
    "count",
    "math",
    "bitmask"
];

pub fn list_families() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().map(|&(name, _)| name)
}

/// A C file with `main`, which every program is linked with.
pub fn create_driver() -> String {
    add_baseline_record(&[PRELUDE, include_str!("driver.c")].concat())
}

/// Returns `None` if there is no such family.
pub fn generate_source(family: &str, rng: &mut Rng) -> Option<String> {
    let &(_, text) = FAMILIES.iter().find(|&&(name, _)| name == family)?;
    let mut rules: BTreeMap<String, Vec<String>> =
        toml::from_str(text).expect("a family is a table of string arrays");
    rules.entry("header".into()).or_insert_with(|| vec![String::new()]);
    rules.insert("program".into(), vec!["$header$$kernels".into()]);
    let alternatives: Vec<Vec<&str>> =
        rules.values().map(|texts| texts.iter().map(String::as_str).collect()).collect();
    let names = rules.keys().map(String::as_str);
    let rules: Vec<_> = names.zip(alternatives.iter().map(Vec::as_slice)).collect();
    Some(format!("{PRELUDE}{}", Grammar(&rules).generate(rng)))
}

#[cfg(test)]
mod tests {
    use abc_plan::{Action, ActionFamily};
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn every_transformation_has_a_family_that_defines_all_tests() {
        for action in Action::all().filter(|action| action.family() == ActionFamily::Transform) {
            for seed in 0..10 {
                let source = generate_source(action.stem(), &mut Rng::seed_from_u64(seed));
                let source = source.unwrap_or_else(|| panic!("{action} has no family"));
                assert!(source[PRELUDE.len()..].contains("test7"), "{source}");
            }
        }
    }
}
