//! Finds and selects the programs of a corpus directory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::manifest::{Manifest, Split};

const MANIFEST_FILE: &str = "program.toml";

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    /// The directory that holds the manifest.
    pub directory: PathBuf,
    pub manifest: Manifest,
}

impl Program {
    pub fn load(directory: PathBuf) -> Result<Program> {
        let manifest = Manifest::load(&directory.join(MANIFEST_FILE))?;
        let name = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Program { name, directory, manifest })
    }

    /// Loads every program in `corpus_directory`, sorted by name.
    pub fn load_corpus(corpus_directory: &Path) -> Result<Vec<Program>> {
        let entries =
            corpus_directory.canonicalize().and_then(fs::read_dir).with_context(|| {
                let directory = corpus_directory.display();
                format!("cannot read the corpus {directory}; pass its directory with --corpus")
            })?;
        let mut directories = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        directories.retain(|directory| directory.join(MANIFEST_FILE).exists());
        directories.sort();
        let programs = directories.into_iter().map(Program::load).collect::<Result<Vec<_>>>()?;
        ensure_one_split_per_package(&programs)?;
        Ok(programs)
    }

    pub fn package(&self) -> &str {
        self.manifest.package.as_deref().unwrap_or(&self.name)
    }

    pub fn ensure_training_split(programs: &[Program]) -> Result<()> {
        for Program { name, manifest, .. } in programs {
            ensure!(
                manifest.split == Split::Train,
                "cannot train on {name}: its manifest has `split = \"test\"`"
            );
        }
        Ok(())
    }
}

/// Programs of one package share code, so splitting them would leak test data into training.
fn ensure_one_split_per_package(programs: &[Program]) -> Result<()> {
    for program in programs {
        let is_in_other_split = |other: &Program| {
            other.package() == program.package() && other.manifest.split != program.manifest.split
        };
        ensure!(
            !programs.iter().any(is_in_other_split),
            "the package `{}` is in both splits; give all its programs the same `split`",
            program.package()
        );
    }
    Ok(())
}

/// A subset of a corpus.
#[derive(Clone, Debug)]
pub struct ProgramSelection {
    pub corpus_directory: PathBuf,
    pub names: Vec<String>,
}

impl ProgramSelection {
    /// Loads the named programs, or all of `default_split` if no names are given.
    pub fn load_programs(&self, default_split: Split) -> Result<Vec<Program>> {
        let mut programs = Program::load_corpus(&self.corpus_directory)?;
        let corpus = self.corpus_directory.display();
        for name in &self.names {
            ensure!(
                programs.iter().any(|program| program.name == *name),
                "there is no {name}/{MANIFEST_FILE} in {corpus}"
            );
        }
        programs.retain(|program| match self.names.is_empty() {
            true => program.manifest.split == default_split,
            false => self.names.contains(&program.name),
        });
        ensure!(
            !programs.is_empty(),
            "no NAME/{MANIFEST_FILE} in {corpus} has `split = \"{default_split}\"`"
        );
        Ok(programs)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Each program is a name and the keys of its manifest, apart from `version` and `sources`.
    fn select(programs: &[(&str, &str)], names: &[&str]) -> Result<Vec<String>> {
        let corpus = TempDir::new()?;
        for (name, keys) in programs {
            fs::create_dir(corpus.path().join(name))?;
            let manifest = format!("version = 1\nsources = ['*.c']\n{keys}");
            fs::write(corpus.path().join(name).join(MANIFEST_FILE), manifest)?;
        }
        let selection = ProgramSelection {
            corpus_directory: corpus.path().to_owned(),
            names: names.iter().map(ToString::to_string).collect(),
        };
        Ok(selection.load_programs(Split::Test)?.into_iter().map(|it| it.name).collect())
    }

    #[track_caller]
    fn assert_error_contains(result: Result<Vec<String>>, expected: &str) {
        let message = format!("{:#}", result.unwrap_err());
        assert!(message.contains(expected), "{message}");
    }

    #[test]
    fn names_override_the_default_split() {
        let programs = [("c", "split = 'test'"), ("b", "split = 'train'"), ("a", "split = 'test'")];
        assert_eq!(select(&programs, &[]).unwrap(), ["a", "c"]);
        assert_eq!(select(&programs, &["b"]).unwrap(), ["b"]);
        assert_error_contains(select(&programs, &["d"]), "no d/program.toml");
        assert_error_contains(select(&programs[1..2], &[]), "split = \"test\"");
    }

    #[test]
    fn package_in_both_splits_is_rejected() {
        let programs = [("a", "split = 'test'"), ("b", "split = 'train'\npackage = 'a'")];
        assert_error_contains(select(&programs, &[]), "`a` is in both splits");
    }

    #[test]
    fn tarball_paths_must_stay_inside_their_directories() {
        for (paths, expected) in [
            ("file = '../a.tar'\ninto = 'lib'", "without a directory"),
            ("file = 'a.tar'\ninto = '../lib'", "must be a relative path"),
            ("file = 'a.tar'\ninto = '/lib'", "must be a relative path"),
        ] {
            let keys = format!("split = 'test'\n[[fetch]]\ndebian = 'a'\nsha256 = ''\n{paths}");
            assert_error_contains(select(&[("a", &keys)], &[]), expected);
        }
    }
}
