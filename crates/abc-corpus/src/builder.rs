//! The commands that compile, link and run one program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_driver::Language;
use abc_driver::command_line::CommandLine;
use abc_measure::{CommandSpec, Core, map_on_cores};
use abc_plan::env_vars;
use abc_support::process::run_checked;
use anyhow::{Context, Result, ensure};

use crate::manifest::Manifest;
use crate::program::Program;
use crate::source_tree::SourceTree;

/// Compiler flags that follow the manifest's in every compile.
#[derive(Clone, Debug, Default)]
pub struct ExtraFlags(pub Vec<String>);

impl ExtraFlags {
    pub fn optimize_for_size(&self) -> bool {
        CommandLine::parse(&self.0.iter().map(Into::into).collect::<Vec<_>>()).optimizes_for_size()
    }
}

pub struct ProgramBuilder {
    pub program: Program,
    pub extra_flags: ExtraFlags,
    /// A hash of the manifest and of the program's local and generated files.
    pub digest: String,
    /// The working directory of every compile, link and run.
    pub source_directory: PathBuf,
    /// Where baseline builds are cached.
    pub build_directory: PathBuf,
    /// In compile and link order, relative to `source_directory`.
    pub sources: Vec<(PathBuf, Language)>,
}

impl ProgramBuilder {
    /// Downloads and assembles the program's sources in `cache_directory`, if they are not there.
    pub fn open(program: &Program, cache_directory: &Path) -> Result<ProgramBuilder> {
        let describe_error = || format!("cannot prepare the sources of {}", program.name);
        let tree = SourceTree::prepare(program, cache_directory).with_context(describe_error)?;
        Ok(ProgramBuilder {
            program: program.clone(),
            extra_flags: ExtraFlags::default(),
            sources: tree.resolve_sources(&program.manifest).with_context(describe_error)?,
            digest: tree.digest,
            source_directory: tree.directory.clone(),
            build_directory: tree.directory,
        })
    }

    /// Opens `programs` in parallel. flang has no `-Os` or `-Oz`, so with those flags the programs
    /// that contain Fortran are skipped.
    pub fn open_all(
        programs: &[Program],
        extra_flags: &ExtraFlags,
        cache_directory: &Path,
        cores: &[Core],
    ) -> Result<Vec<ProgramBuilder>> {
        let mut builders = map_on_cores(cores, programs, |program, _| {
            let builder = ProgramBuilder::open(program, cache_directory)?;
            Ok(ProgramBuilder { extra_flags: extra_flags.clone(), ..builder })
        })?;
        if extra_flags.optimize_for_size() {
            builders.retain(|builder| builder.link_language() != Language::Fortran);
        }
        ensure!(
            !builders.is_empty(),
            "every selected program contains Fortran, and flang has no -Os or -Oz; select a C or C++ \
             program, or change --flags"
        );
        Ok(builders)
    }

    /// A program of one source file, which is compiled in place. `build_directory` must be empty.
    pub fn from_source_file(path: &Path, build_directory: PathBuf) -> Result<ProgramBuilder> {
        let language = Language::from_source(path).with_context(|| {
            format!("{} is not a directory or a C, C++ or Fortran source file", path.display())
        })?;
        let source =
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        fs::create_dir_all(&build_directory)?;
        let program = Program {
            name: source.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            directory: build_directory.clone(),
            manifest: Manifest::from_source_file(&source, &build_directory)?,
        };
        Ok(ProgramBuilder {
            program,
            extra_flags: ExtraFlags::default(),
            digest: String::new(),
            source_directory: std::env::current_dir()?,
            build_directory,
            sources: vec![(source, language)],
        })
    }

    pub fn compile_flags(&self, language: Language) -> Vec<&str> {
        let manifest = &self.program.manifest;
        let language_flags = match language {
            Language::C => &manifest.c_flags,
            Language::Cxx => &manifest.cxx_flags,
            Language::Fortran => &manifest.fortran_flags,
        };
        let flags = manifest.flags.iter().chain(language_flags).chain(&self.extra_flags.0);
        ["-O3", "-w"].into_iter().chain(flags.map(String::as_str)).collect()
    }

    /// The language whose compiler driver links every runtime library that the program needs.
    pub fn link_language(&self) -> Language {
        self.sources.iter().map(|&(_, language)| language).max().unwrap_or(Language::C)
    }

    /// Adds the arguments that make `compiler` compile one source file to `object`.
    pub fn compile_command(
        &self,
        compiler: Command,
        source_index: usize,
        object: &Path,
    ) -> Command {
        let (source, language) = &self.sources[source_index];
        self.add_compile_arguments(compiler, *language, source, object)
    }

    fn add_compile_arguments(
        &self,
        mut compiler: Command,
        language: Language,
        input: &Path,
        object: &Path,
    ) -> Command {
        compiler.args(self.compile_flags(language)).args(["-c", "-o"]).arg(object).arg(input);
        compiler.current_dir(&self.source_directory);
        compiler
    }

    /// A compile through abc with the model off, to which the caller can add a plan.
    pub fn trial_compile_command(&self, source_index: usize, object: &Path) -> Command {
        let (_, language) = self.sources[source_index];
        self.compile_command(create_trial_compiler(language), source_index, object)
    }

    /// Like [`Self::trial_compile_command`], for a bitcode `snapshot` of the source file.
    pub fn snapshot_compile_command(
        &self,
        source_index: usize,
        snapshot: &Path,
        object: &Path,
    ) -> Command {
        let (_, language) = self.sources[source_index];
        let mut compiler = create_trial_compiler(language);
        compiler.arg("-Qunused-arguments");
        self.add_compile_arguments(compiler, language, snapshot, object)
    }

    /// `layout_seed` randomises the padding between sections. Code placement alone changes a run
    /// time by a few percent, so measurements average over layouts.
    pub fn link(&self, objects: &[PathBuf], layout_seed: u32, executable: &Path) -> Result<()> {
        let mut linker = self.link_language().baseline_compiler().create_command();
        linker.args(["-fuse-ld=lld", "-Wl,--threads=1"]);
        // A patch object precedes the definitions that it replaces.
        linker.arg("-Wl,--allow-multiple-definition");
        linker.arg(format!("-Wl,--randomize-section-padding={layout_seed}"));
        linker.args(objects).args(&self.program.manifest.link).arg("-o").arg(executable);
        run_checked(linker.current_dir(&self.source_directory))?;
        Ok(())
    }

    pub fn workload_command(&self, executable: &Path) -> CommandSpec {
        let Manifest { args, stdin, .. } = &self.program.manifest;
        let stdin = stdin.as_ref().map_or("/dev/null".into(), |it| self.source_directory.join(it));
        let mut command = Command::new(executable);
        command.args(args).current_dir(&self.source_directory);
        // Every build gets the same argv[0], in case the program prints it.
        CommandSpec::from(command).with_arg0(&self.program.name).with_stdin(&stdin)
    }
}

/// Each function gets its own section, so that its code can be compared between builds.
fn create_trial_compiler(language: Language) -> Command {
    let mut compiler = language.baseline_compiler().create_clean_wrapper_command();
    compiler.env(env_vars::MODEL, "off");
    if language != Language::Fortran {
        compiler.arg("-ffunction-sections");
    }
    compiler
}
