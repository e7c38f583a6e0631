//! Creates the sources, flags and workload of a test case.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use abc_corpus::loop_generator::{InputKind, KernelLanguage, LoopProgramSpec};
use abc_corpus::{Program, ProgramBuilder};
use abc_driver::Language;
use abc_measure::ExecutionContext;
use anyhow::{Context, Result};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::artifacts::{SharedArtifacts, compile_c, run_tool};
use super::cargo_build;
use super::case::{GeneralKind, TestCase, select_general_kind, select_targeted_kind};
use super::test_program::{SourceFile, TestProgram};
use crate::Rng;
use crate::generators::baseline_record::BASELINE_RECORD_FILE;
use crate::generators::random_loops::{self, LoopProgramKind};
use crate::generators::targeted::GeneratedProgram;
use crate::generators::{csmith, idioms};

/// The timeout of a generated program's baseline run. It is short because about one Csmith program
/// in ten never terminates.
const GENERATED_TIMEOUT: Duration = Duration::from_millis(700);
const IDIOM_TIMEOUT: Duration = Duration::from_secs(5);
const CORPUS_TIMEOUT: Duration = Duration::from_secs(120);

/// `{march}` is replaced by `--march`. Contraction is off, because it would let the compiler choose
/// between differently rounded results on a CPU with FMA.
const MARCH_FLAGS: &str = "-O3 -march={march} -ffp-contract=off";
/// Indexed by the round.
const CORPUS_FLAG_CHOICES: [&str; 4] = ["-O3", MARCH_FLAGS, "-O2 -flto=thin", "-Os"];
const FORTRAN_FLAG_CHOICES: &[&str] =
    &["-O3", "-O3", "-O2", "-O2 -g -fPIC", "-O3 -flto=full", MARCH_FLAGS];
#[rustfmt::skip]
const C_FLAG_CHOICES: &[&str] = &[
    "-O3", "-O3", "-O3", "-O2", "-O2", "-O2 -g -fPIC", "-O3 -fno-math-errno", "-O3 -march=x86-64-v2",
    "-O3 -mtune=znver5", "-O3 -ffp-contract=fast", MARCH_FLAGS, MARCH_FLAGS, "-O3 -flto=thin",
    "-O2 -flto", "-Os", "-Oz",
];
/// The transformations do not apply at `-Os` or `-Oz`.
#[rustfmt::skip]
const IDIOM_FLAG_CHOICES: &[&str] = &[
    "-O3", "-O3", "-O3", "-O2", "-O2 -g -fPIC", "-O3 -g", "-O3 -fno-strict-aliasing", "-O3 -fwrapv",
    "-O3 -march=x86-64-v2", MARCH_FLAGS, "-O3 -flto=thin",
];
const PGO_PROBABILITY: f64 = 0.05;

/// Writes the case's files to `directory`. Returns `None` for a Fortran program in an `-Os` round,
/// because flang has no such level, and for a family that no longer exists.
pub fn create_test_program<'a>(
    case: &TestCase,
    corpus: &[Program],
    artifacts: &'a SharedArtifacts,
    context: &'a ExecutionContext,
    directory: &Path,
) -> Result<Option<TestProgram<'a>>> {
    let directory = directory.to_owned();
    let mut factory = ProgramFactory { artifacts, context, directory, rng: case.create_rng() };
    match case {
        TestCase::General(seed) => factory.generate_general(*seed).map(Some),
        TestCase::Idiom { family, seed } => factory.generate_idiom(family, *seed),
        TestCase::Targeted { seed } => factory.generate_targeted(*seed).map(Some),
        TestCase::Corpus(name, round) => {
            let program = corpus.iter().find(|program| program.name == *name);
            let program = program.with_context(|| format!("the corpus has no program {name}"))?;
            factory.open_corpus_program(program, *round)
        }
    }
}

struct ProgramFactory<'a> {
    artifacts: &'a SharedArtifacts,
    context: &'a ExecutionContext,
    directory: PathBuf,
    rng: Rng,
}

impl<'a> ProgramFactory<'a> {
    fn open_corpus_program(
        &self,
        program: &Program,
        round: usize,
    ) -> Result<Option<TestProgram<'a>>> {
        let builder = ProgramBuilder::open(program, &self.artifacts.cache_directory)?;
        let flags = CORPUS_FLAG_CHOICES[round % CORPUS_FLAG_CHOICES.len()];
        let flags = match builder.link_language() {
            Language::Fortran if flags == "-Os" => return Ok(None),
            Language::Fortran => flags.replace("=thin", "=full"),
            _ => flags.to_owned(),
        };
        let sources = builder.sources.iter().map(|&(ref path, language)| SourceFile {
            path: path.clone(),
            language,
            flags: builder.compile_flags(language).into_iter().map(str::to_owned).collect(),
        });
        Ok(Some(TestProgram {
            source_directory: builder.source_directory.clone(),
            sources: sources.collect(),
            link_arguments: program.manifest.link.iter().map(Into::into).collect(),
            arguments: program.manifest.args.clone(),
            stdin: program.manifest.stdin.clone(),
            baseline_timeout: CORPUS_TIMEOUT,
            ..self.create_empty_program(&flags)
        }))
    }

    fn generate_general(&mut self, seed: u64) -> Result<TestProgram<'a>> {
        let kind = select_general_kind(seed);
        let source = match kind {
            GeneralKind::Csmith => return self.generate_csmith(seed),
            GeneralKind::IntegerLoops => self.generate_random_loops(LoopProgramKind::Integers)?,
            GeneralKind::FloatKernels => self.generate_random_loops(LoopProgramKind::Floats)?,
            GeneralKind::FortranKernels => self.generate_random_loops(LoopProgramKind::Fortran)?,
            GeneralKind::Nests => self.generate_nests(KernelLanguage::C)?,
            GeneralKind::FortranNests => self.generate_nests(KernelLanguage::Fortran)?,
        };
        let is_fortran = matches!(kind, GeneralKind::FortranKernels | GeneralKind::FortranNests);
        let language = if is_fortran { Language::Fortran } else { Language::C };
        let mut program = self.create_program(language, &source, "", Some(self.driver_object()))?;
        // Fortran forbids aliased arrays. Any command-line argument makes the driver avoid them.
        program.arguments.extend(is_fortran.then(|| "disjoint".to_owned()));
        Ok(program)
    }

    fn generate_csmith(&mut self, seed: u64) -> Result<TestProgram<'a>> {
        let mut command = csmith::create_command(seed, &mut self.rng);
        command.current_dir(&self.directory);
        let result = run_tool(command, self.context)
            .context("the campaign needs Debian's csmith and libcsmith-dev packages")?;
        let source = csmith::remove_static_linkage(&String::from_utf8_lossy(&result.stdout));
        self.create_program(Language::C, &source, csmith::COMPILE_FLAGS, None)
    }

    /// Returns the kernels' source, and writes the driver object.
    fn generate_random_loops(&mut self, kind: LoopProgramKind) -> Result<String> {
        fs::copy(&self.artifacts.driver_object, self.driver_object())?;
        Ok(random_loops::generate_source(kind, &mut self.rng))
    }

    /// Returns the kernels' source, and writes the driver object.
    fn generate_nests(&mut self, language: KernelLanguage) -> Result<String> {
        // A random 64-bit seed avoids the small seeds of the training corpus.
        let seed = self.rng.random();
        let spec =
            LoopProgramSpec { seed, kernel_count: 4, language, inputs: InputKind::EdgeCases };
        let [(_, kernels), (_, driver)] = spec.generate_sources();
        self.compile_driver(&driver)?;
        Ok(kernels)
    }

    fn generate_targeted(&mut self, seed: u64) -> Result<TestProgram<'a>> {
        let GeneratedProgram { language, source, driver } =
            select_targeted_kind(seed).generate(&mut self.rng);
        let Some(language) = language else {
            cargo_build::write_project(&self.directory, &source)?;
            let flags = self.choose_flags(cargo_build::FLAG_CHOICES);
            return Ok(self.create_empty_program(flags));
        };
        let driver_object = driver.map(|driver| self.compile_driver(&driver)).transpose()?;
        let program = self.create_program(language, &source, "", driver_object)?;
        // The baseline run must write this file, so a copy from the PGO training run is removed.
        _ = fs::remove_file(self.directory.join(BASELINE_RECORD_FILE));
        Ok(program)
    }

    /// Every third program is compiled as C++.
    fn generate_idiom(&mut self, family: &str, seed: u64) -> Result<Option<TestProgram<'a>>> {
        let Some(source) = idioms::generate_source(family, &mut self.rng) else { return Ok(None) };
        let (language, file_name) =
            if seed % 3 == 1 { (Language::Cxx, "a.cpp") } else { (Language::C, "a.c") };
        fs::write(self.directory.join(file_name), source)?;
        let driver_object = self.artifacts.idiom_driver_object.clone();
        let flags = self.choose_flags(IDIOM_FLAG_CHOICES);
        Ok(Some(TestProgram {
            sources: vec![SourceFile {
                path: file_name.into(),
                language,
                flags: split_flags("-w"),
            }],
            link_arguments: vec![driver_object.into(), "-lm".into(), "-fuse-ld=lld".into()],
            baseline_timeout: IDIOM_TIMEOUT,
            ..self.create_empty_program(flags)
        }))
    }

    /// Writes `source` to a file, and chooses its flags and whether it uses PGO.
    fn create_program(
        &mut self,
        language: Language,
        source: &str,
        source_flags: &str,
        driver_object: Option<PathBuf>,
    ) -> Result<TestProgram<'a>> {
        let is_fortran = language == Language::Fortran;
        let file_name = if is_fortran { "a.f90" } else { "a.c" };
        fs::write(self.directory.join(file_name), source)?;
        let flags =
            self.choose_flags(if is_fortran { FORTRAN_FLAG_CHOICES } else { C_FLAG_CHOICES });
        let source_flags = split_flags(&format!("-w {source_flags}"));
        let mut program = TestProgram {
            sources: vec![SourceFile { path: file_name.into(), language, flags: source_flags }],
            link_arguments: driver_object
                .map(Into::into)
                .into_iter()
                .chain(["-lm".into()])
                .collect(),
            ..self.create_empty_program(flags)
        };
        if !is_fortran && self.rng.random_bool(PGO_PROBABILITY) {
            program.enable_pgo()?;
        }
        Ok(program)
    }

    fn create_empty_program(&self, flags: &str) -> TestProgram<'a> {
        TestProgram {
            artifacts: self.artifacts,
            context: self.context,
            temporary_directory: self.directory.clone(),
            source_directory: self.directory.clone(),
            sources: Vec::new(),
            flags: split_flags(&flags.replace("{march}", &self.artifacts.march)),
            link_arguments: Vec::new(),
            arguments: Vec::new(),
            stdin: None,
            baseline_timeout: GENERATED_TIMEOUT,
        }
    }

    fn choose_flags(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.rng).expect("`choices` is not empty")
    }

    fn driver_object(&self) -> PathBuf {
        self.directory.join("driver.o")
    }

    fn compile_driver(&self, source: &str) -> Result<PathBuf> {
        compile_c(source, "-O1 -c", &self.driver_object(), self.context)?;
        Ok(self.driver_object())
    }
}

fn split_flags(flags: &str) -> Vec<String> {
    flags.split_whitespace().map(str::to_owned).collect()
}
