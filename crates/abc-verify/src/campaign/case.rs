//! The identity of a test case. It determines the program, its flags and its random recipes, so a
//! finding can be reproduced from the state file alone.

use std::fmt;

use rand::SeedableRng;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::Rng;
use crate::generators::targeted::TargetedKind;

/// The generators of general-purpose programs, as opposed to the [`TargetedKind`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum GeneralKind {
    Csmith,
    IntegerLoops,
    FloatKernels,
    FortranKernels,
    Nests,
    FortranNests,
}

/// Indexed by the seed modulo its length. Repetition sets the frequency of each kind.
#[rustfmt::skip]
const GENERAL_KINDS: [GeneralKind; 16] = {
    use GeneralKind::*;
    [
        Csmith, FloatKernels, IntegerLoops, FortranKernels, Nests, Csmith, FloatKernels, IntegerLoops,
        FortranNests, Csmith, FloatKernels, IntegerLoops, Csmith, FortranKernels, FloatKernels, Csmith,
    ]
};

/// The state file tells the variants apart by their shape: an integer, a table's keys or an array.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TestCase {
    /// The seed of a program of a [`GeneralKind`].
    General(u64),
    /// The seed of a program of the family for one of abc's own transformations.
    Idiom { family: String, seed: u64 },
    /// The seed of a program of a [`TargetedKind`].
    Targeted { seed: u64 },
    /// A corpus program's name, and the round, which selects its flags.
    Corpus(String, usize),
}

impl fmt::Display for TestCase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            TestCase::General(seed)
            | TestCase::Idiom { seed, .. }
            | TestCase::Targeted { seed } => {
                write!(f, "{}-{seed}", self.kind_name())
            }
            TestCase::Corpus(name, round) => write!(f, "{name}-{round}"),
        }
    }
}

pub fn select_general_kind(seed: u64) -> GeneralKind {
    GENERAL_KINDS[seed as usize % GENERAL_KINDS.len()]
}

pub fn select_targeted_kind(seed: u64) -> TargetedKind {
    TargetedKind::VARIANTS[seed as usize % TargetedKind::VARIANTS.len()]
}

impl TestCase {
    /// The kind of every [`TestCase::Corpus`].
    pub const CORPUS_KIND: &str = "corpus";

    /// Two of every three seeds are targeted. 3 is coprime to the lengths of both lists of kinds,
    /// so every kind occurs.
    pub fn from_seed(seed: u64) -> TestCase {
        if seed.is_multiple_of(3) { TestCase::General(seed) } else { TestCase::Targeted { seed } }
    }

    pub fn kind_name(&self) -> String {
        match self {
            TestCase::General(seed) => select_general_kind(*seed).to_string(),
            TestCase::Targeted { seed } => select_targeted_kind(*seed).to_string(),
            TestCase::Idiom { family, .. } => family.clone(),
            TestCase::Corpus(..) => TestCase::CORPUS_KIND.to_owned(),
        }
    }

    /// Seeded with the case's name, so renaming a kind changes its programs.
    pub fn create_rng(&self) -> Rng {
        Rng::seed_from_u64(crc32fast::hash(self.to_string().as_bytes()).into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn consecutive_seeds_reach_every_kind() {
        let general = GENERAL_KINDS.iter().map(ToString::to_string);
        let expected: BTreeSet<_> =
            general.chain(TargetedKind::VARIANTS.iter().map(ToString::to_string)).collect();
        let actual: BTreeSet<_> =
            (0..48).map(|seed| TestCase::from_seed(seed).kind_name()).collect();
        assert_eq!(actual, expected);
    }
}
