//! Assembles a program's source tree in the cache, and lists its source files.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_driver::Language;
use abc_support::process::run_checked;
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::debian::fetch_tarball;
use crate::loop_generator::LoopProgramSpec;
use crate::manifest::{Manifest, TarballSpec};
use crate::program::Program;

/// The corpus's directory of files that are copied into every program.
const COMMON_DIRECTORY: &str = "common";
/// Written last, so that an interrupted tree is assembled again.
const READY_MARKER_FILE: &str = ".abc-ready";

/// A path relative to the source tree, and the file's contents.
type LocalFile = (PathBuf, Vec<u8>);

pub struct SourceTree {
    pub directory: PathBuf,
    /// A hash of the program's local files, which include the manifest.
    pub digest: String,
}

impl SourceTree {
    /// Reuses the tree in `cache_directory` if the program has not changed.
    pub fn prepare(program: &Program, cache_directory: &Path) -> Result<SourceTree> {
        let local_files = collect_local_files(program)?;
        let digest = compute_digest(&local_files);
        fs::create_dir_all(cache_directory.join("programs"))?;
        let cache_directory = cache_directory.canonicalize()?;
        let name = format!("programs/{}-{digest}", program.name);
        let lock = File::create(cache_directory.join(format!("{name}.lock")))?;
        lock.lock()?;
        let directory = cache_directory.join(name);
        if !directory.join(READY_MARKER_FILE).exists() {
            tracing::info!("assembling {}", directory.display());
            if directory.exists() {
                fs::remove_dir_all(&directory)?;
            }
            write_local_files(program, &local_files, &directory)?;
            for spec in &program.manifest.fetch {
                unpack_tarball(spec, &cache_directory.join("downloads"), &directory)?;
            }
            run_prepare_script(&program.manifest, &directory)?;
            fs::write(directory.join(READY_MARKER_FILE), "")?;
        }
        Ok(SourceTree { directory, digest })
    }

    /// Expands the manifest's `sources` in order, without duplicates and excluded files.
    pub fn resolve_sources(&self, manifest: &Manifest) -> Result<Vec<(PathBuf, Language)>> {
        let excluded = manifest.exclude.iter().map(|pattern| glob_files(&self.directory, pattern));
        let mut excluded_or_listed = excluded.collect::<Result<Vec<_>>>()?.concat();
        let mut sources = Vec::new();
        for pattern in &manifest.sources {
            let paths = glob_files(&self.directory, pattern)?;
            ensure!(!paths.is_empty(), "`{pattern}` in `sources` matches no file");
            for path in paths {
                if excluded_or_listed.contains(&path) {
                    continue;
                }
                let language = Language::from_source(&path).with_context(|| {
                    format!("{} in `sources` is not C, C++ or Fortran", path.display())
                })?;
                excluded_or_listed.push(path.clone());
                sources.push((path, language));
            }
        }
        Ok(sources)
    }
}

/// Returns the matching files, relative to `directory`.
fn glob_files(directory: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    // A glob pattern must be UTF-8 and `directory` need not be, so the pattern refers to it through
    // an open file descriptor.
    let Ok(handle) = File::open(directory.join(".")) else { return Ok(Vec::new()) };
    let root = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let matches = glob::glob(&format!("{root}/{pattern}"))
        .with_context(|| format!("`{pattern}` is not a valid glob pattern"))?;
    let mut paths = Vec::new();
    for path in matches {
        let path = path?;
        if path.is_file() {
            paths.push(path.strip_prefix(&root)?.to_owned());
        }
    }
    Ok(paths)
}

/// The files that need no download: the program's, the corpus's common ones, and generated ones.
fn collect_local_files(program: &Program) -> Result<Vec<LocalFile>> {
    let corpus_directory = program.directory.with_file_name("");
    let common_pattern = format!("{COMMON_DIRECTORY}/**/*");
    let mut files = Vec::new();
    for (root, pattern) in [(&program.directory, "**/*"), (&corpus_directory, &common_pattern)] {
        for path in glob_files(root, pattern)? {
            let contents = fs::read(root.join(&path))?;
            files.push((path, contents));
        }
    }
    let generated = program.manifest.generate.iter().flat_map(LoopProgramSpec::generate_sources);
    files.extend(generated.map(|(name, text)| (name.into(), text.into_bytes())));
    Ok(files)
}

fn compute_digest(files: &[LocalFile]) -> String {
    let mut hasher = Sha256::new();
    for (path, contents) in files {
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update(Sha256::digest(contents));
    }
    hex::encode(&hasher.finalize()[..6])
}

fn write_local_files(program: &Program, files: &[LocalFile], directory: &Path) -> Result<()> {
    for (path, contents) in files {
        let destination = directory.join(path);
        fs::create_dir_all(destination.with_file_name(""))?;
        fs::write(&destination, contents)?;
        // Copying the permissions keeps scripts executable.
        if let Ok(metadata) = program.directory.join(path).metadata() {
            fs::set_permissions(destination, metadata.permissions())?;
        }
    }
    Ok(())
}

fn unpack_tarball(spec: &TarballSpec, download_directory: &Path, directory: &Path) -> Result<()> {
    let tarball = fetch_tarball(spec, download_directory)?;
    let destination = directory.join(&spec.destination);
    fs::create_dir_all(&destination)?;
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(tarball).args(["--strip-components=1", "--no-same-owner", "--wildcards"]);
    run_checked(tar.arg("--").args(&spec.member_patterns).current_dir(destination))?;
    Ok(())
}

fn run_prepare_script(manifest: &Manifest, directory: &Path) -> Result<()> {
    let Some(script) = &manifest.prepare else { return Ok(()) };
    let compilers = Language::ALL.map(|it| (it.compiler_variable(), it.compiler_name()));
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script.replace("\r\n", "\n")]).envs(compilers).current_dir(directory);
    run_checked(&mut shell).context("the manifest's `prepare` script failed")?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Writes the program `corpus/p` under `root`, with empty files at `paths`.
    fn create_program(root: &Path, keys: &str, paths: &[&str]) -> Program {
        let directory = root.join("corpus/p");
        fs::create_dir_all(&directory).unwrap();
        let manifest = format!("version = 1\nsplit = 'test'\n{keys}");
        fs::write(directory.join("program.toml"), manifest).unwrap();
        paths.iter().for_each(|path| fs::write(directory.join(path), "").unwrap());
        Program::load(directory).unwrap()
    }

    #[test]
    fn sources_keep_the_pattern_order_without_duplicates_or_excluded_files() {
        let root = TempDir::new().unwrap();
        let keys = "sources = ['z.f90', '*.c', 'a.c']\nexclude = ['b*']";
        let program = create_program(root.path(), keys, &["a.c", "b.c", "c.c", "z.f90"]);
        let tree = SourceTree::prepare(&program, &root.path().join("cache")).unwrap();
        let expected = [("z.f90", Language::Fortran), ("a.c", Language::C), ("c.c", Language::C)];
        let expected = expected.map(|(path, language)| (PathBuf::from(path), language));
        assert_eq!(tree.resolve_sources(&program.manifest).unwrap(), expected);
    }

    #[test]
    fn tree_is_reused_until_a_file_changes() {
        let root = TempDir::new().unwrap();
        let program = create_program(root.path(), "sources = ['*.c']", &["a.c"]);
        let prepare = || SourceTree::prepare(&program, &root.path().join("cache")).unwrap();
        fs::write(prepare().directory.join("a.o"), "").unwrap();
        assert!(prepare().directory.join("a.o").exists());
        fs::write(program.directory.join("a.c"), "int changed;").unwrap();
        assert!(!prepare().directory.join("a.o").exists());
    }
}
