//! Computes the patterns by which a plan names source files.
//!
//! A pattern is a path suffix, so that the plan also applies in another checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct SourcePatterns {
    /// Every source file of the build.
    sources: Vec<PathBuf>,
}

impl SourcePatterns {
    pub fn new(sources: Vec<PathBuf>) -> SourcePatterns {
        SourcePatterns { sources }
    }

    /// Returns the shortest suffix of `source` that matches no other source. It never includes the
    /// sources' common parent directory, whose name differs between checkouts. So the pattern of
    /// `util.c` is `util.c`, even if that also matches `sub/util.c`.
    pub fn compute_pattern(&self, source: &Path) -> PathBuf {
        let components: Vec<_> = source.components().collect();
        let count_distinguishing_components = |other: &PathBuf| {
            let suffix_pairs = components.iter().rev().zip(other.components().rev());
            let common_suffix_length = suffix_pairs.take_while(|(a, b)| *a == b).count();
            let prefix_pairs = components.iter().zip(other.components());
            let common_prefix_length = prefix_pairs.take_while(|(a, b)| *a == b).count();
            (common_suffix_length + 1).min(components.len() - common_prefix_length)
        };
        let other_sources = self.sources.iter().filter(|&other| other != source);
        let length = other_sources.map(count_distinguishing_components).fold(1, usize::max);
        components[components.len() - length..].iter().collect()
    }

    /// Lists each source that `pattern` matches but was not computed for, together with the
    /// result of [`Self::compute_pattern`] for that source.
    pub fn find_unintended_matches(&self, pattern: &Path) -> Vec<(&Path, PathBuf)> {
        (self.sources.iter())
            .filter(|source| source.ends_with(pattern))
            .map(|source| (source.as_path(), self.compute_pattern(source)))
            .filter(|(_, source_pattern)| source_pattern != pattern)
            .collect()
    }

    /// Returns the patterns to include and the patterns to exclude, which together select exactly
    /// `selected_sources`.
    pub fn compute_filter<'a>(
        &self,
        selected_sources: impl Iterator<Item = &'a Path>,
    ) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let included: BTreeSet<PathBuf> =
            selected_sources.map(|source| self.compute_pattern(source)).collect();
        let excluded: BTreeSet<PathBuf> = (included.iter())
            .flat_map(|pattern| self.find_unintended_matches(pattern))
            .map(|(_, pattern)| pattern)
            .filter(|pattern| !included.contains(pattern))
            .collect();
        (included.into_iter().collect(), excluded.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCES: [&str; 4] = ["/repo/main.c", "/repo/util.c", "/repo/a/util.c", "/repo/b/util.c"];

    fn create_patterns() -> SourcePatterns {
        SourcePatterns::new(SOURCES.map(PathBuf::from).into())
    }

    #[test]
    fn a_pattern_is_the_shortest_suffix_below_the_common_directory() {
        let patterns = SOURCES.map(|source| create_patterns().compute_pattern(source.as_ref()));
        assert_eq!(patterns, ["main.c", "util.c", "a/util.c", "b/util.c"].map(PathBuf::from));
    }

    #[test]
    fn a_filter_excludes_the_unselected_sources_that_a_pattern_matches() {
        let selected = ["/repo/util.c", "/repo/a/util.c"].map(Path::new);
        let (included, excluded) = create_patterns().compute_filter(selected.into_iter());
        assert_eq!(included, ["a/util.c", "util.c"].map(PathBuf::from));
        assert_eq!(excluded, [PathBuf::from("b/util.c")]);
    }
}
