//! Generates programs of loop kernels from a seed, for training and for differential testing.
//!
//! Actions give their largest speed-ups on loop nests, and real packages have too few to train on.
//!
//! A seed must always give the same text, because recorded trials and campaign findings refer to
//! their programs by seed.

mod driver;
mod kernel;
mod style;
mod templates;
mod writer;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::Deserialize;

pub use self::driver::InputKind;
use self::kernel::LoopKernel;
pub use self::style::KernelLanguage;

/// Determines one program: the `generate` table of a manifest.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopProgramSpec {
    pub seed: u64,
    #[serde(rename = "kernels")]
    pub kernel_count: u8,
    pub language: KernelLanguage,
    #[serde(default)]
    pub inputs: InputKind,
}

impl LoopProgramSpec {
    /// Returns the file name and text of the kernels, and of their driver.
    pub fn generate_sources(&self) -> [(&'static str, String); 2] {
        let rng = &mut Pcg64::seed_from_u64(self.seed);
        let kernels: Vec<_> = (0..self.kernel_count)
            .map(|index| LoopKernel::generate(index, self.language, rng))
            .collect();
        let file_name = match self.language {
            KernelLanguage::C => "kernels.c",
            KernelLanguage::Fortran => "kernels.f90",
        };
        [
            (file_name, kernels.iter().map(LoopKernel::emit_definition).collect()),
            ("driver.c", driver::emit_driver(&kernels, self.inputs)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    /// The expected digest is that of abc 0.1.0's generator.
    #[test]
    fn seeds_give_the_same_programs_as_before() {
        let mut hasher = Sha256::new();
        for seed in 0..20 {
            for language in [KernelLanguage::C, KernelLanguage::Fortran] {
                for inputs in [InputKind::Timed, InputKind::EdgeCases] {
                    let spec = LoopProgramSpec { seed, kernel_count: 42, language, inputs };
                    spec.generate_sources().iter().for_each(|(_, text)| hasher.update(text));
                }
            }
        }
        assert_eq!(hex::encode(&hasher.finalize()[..8]), "5095b11f83dac68d");
    }
}
