//! The random program generators of the campaign, apart from the corpus's loop generator.
//!
//! A seed must always give the same text, because a finding refers to its program by seed.

pub mod baseline_record;
pub mod csmith;
mod grammar;
pub mod idioms;
pub mod random_loops;
pub mod targeted;

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use strum::VariantArray;

    use super::random_loops::{LoopProgramKind, generate_source};
    use super::targeted::TargetedKind;
    use crate::Rng;

    /// The expected checksums are those of the generators that wrote docs/evidence/campaign.toml.
    #[test]
    fn seeds_give_the_same_programs_as_before() {
        let (mut loops, mut targeted) = (crc32fast::Hasher::new(), crc32fast::Hasher::new());
        for seed in 0..100 {
            let rng = &mut Rng::seed_from_u64(seed);
            for kind in
                [LoopProgramKind::Integers, LoopProgramKind::Floats, LoopProgramKind::Fortran]
            {
                loops.update(generate_source(kind, rng).as_bytes());
            }
            for kind in TargetedKind::VARIANTS {
                targeted.update(kind.generate(rng).source.as_bytes());
            }
        }
        assert_eq!((loops.finalize(), targeted.finalize()), (0x21a846d6, 0x5dd9ab57));
    }
}
