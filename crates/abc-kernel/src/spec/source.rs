//! A kernel's source file and the headers that it includes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abc_device::Api;
use abc_support::files;
use anyhow::{Context, Result, bail, ensure};
use regex::bytes::Regex;

pub(super) struct KernelSource {
    pub language: Api,
    /// Starts with a `#line` directive, so that prepended `#define`s do not shift line numbers.
    pub text: String,
    pub directory: PathBuf,
    /// The contents of the file and of each header that it includes, except system headers.
    pub file_contents: BTreeMap<PathBuf, Vec<u8>>,
}

impl KernelSource {
    pub fn read(path: &Path, options: &[String]) -> Result<KernelSource> {
        let read = || {
            let language = match path.extension().and_then(|extension| extension.to_str()) {
                Some("cl" | "ocl") => Api::OpenCl,
                Some("cu" | "cuh") => Api::Cuda,
                _ => bail!("unknown extension: expected .cl for OpenCL or .cu for CUDA"),
            };
            let bytes = files::read_bytes(path)?;
            ensure!(!bytes.contains(&0), "the file contains NUL bytes; save it as UTF-8 text");
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = name.replace(
                |character: char| character.is_control() || "\"\\".contains(character),
                "?",
            );
            let text = format!(
                "#line 1 \"{name}\"\n{}\n",
                String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')
            );
            let directory = std::path::absolute(path)?.with_file_name("");
            let directories =
                get_include_directories(options).map(|include_path| directory.join(include_path));
            let directories: Vec<_> = directories.chain([directory.clone()]).collect();
            Ok(KernelSource {
                language,
                text,
                file_contents: read_with_headers(path, &directories),
                directory,
            })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

fn get_include_directories(options: &[String]) -> impl Iterator<Item = PathBuf> {
    let pattern =
        regex::Regex::new(r"(?:^|\s)(?:-I\s*|--include-path=)(\S+)").expect("the pattern is valid");
    let options = options.join(" ");
    pattern
        .captures_iter(&options)
        .map(|captures| captures[1].into())
        .collect::<Vec<_>>()
        .into_iter()
}

/// Follows every `#include`, whatever its `#if` conditions, so the result may have extra files.
fn read_with_headers(source: &Path, directories: &[PathBuf]) -> BTreeMap<PathBuf, Vec<u8>> {
    let directive = Regex::new(r#"#\s*include\s*["<]([^">]+)"#).expect("the pattern is valid");
    let (mut contents, mut queue) = (BTreeMap::new(), vec![files::resolve_path(source)]);
    while let Some(path) = queue.pop() {
        if !contents.contains_key(&path)
            && path.is_file()
            && let Ok(bytes) = files::read_bytes(&path)
        {
            for name in directive
                .captures_iter(&bytes)
                .map(|captures| String::from_utf8_lossy(&captures[1]).into_owned())
            {
                queue.extend(
                    directories
                        .iter()
                        .chain([&path.with_file_name("")])
                        .map(|base| files::resolve_path(&base.join(&name))),
                );
            }
            contents.insert(path, bytes);
        }
    }
    contents
}
