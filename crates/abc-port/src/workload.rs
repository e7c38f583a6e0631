//! The command-line arguments and standard input of one run of the user's program.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abc_support::paths;
use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempPath};

use crate::build::BuildContext;

/// The limit on an input whose size is not known in advance, such as `/dev/zero`.
const MAX_STREAM_BYTES: u64 = 1 << 30;

#[derive(Clone, Default)]
pub struct PortWorkload {
    pub arguments: Vec<String>,
    /// The user's path, and an unnamed copy of the contents, since a pipe can be read only once.
    stdin: Option<(PathBuf, Arc<File>)>,
}

impl PortWorkload {
    /// Pairs the nth `--args` with the nth `--stdin`. A single value applies to every workload.
    pub fn from_options(argument_lines: &[String], stdin_paths: &[PathBuf]) -> Result<Vec<Self>> {
        let (args_count, stdin_count) = (argument_lines.len(), stdin_paths.len());
        ensure!(
            args_count == stdin_count || args_count.min(stdin_count) <= 1,
            "{args_count} values of --args cannot be paired with {stdin_count} values of --stdin; \
             give the same number of each, or at most one of either"
        );
        let inputs = stdin_paths.iter().map(|path| {
            let copy =
                copy_input(path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path.clone(), Arc::new(copy)))
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let create_workload = |index: usize| {
            let line = argument_lines.get(index).or(argument_lines.first());
            let line = line.map_or("", String::as_str);
            let arguments = shlex::split(line)
                .with_context(|| format!("unterminated quote in --args: {line}"))?;
            Ok(PortWorkload { arguments, stdin: inputs.get(index).or(inputs.first()).cloned() })
        };
        (0..args_count.max(stdin_count).max(1)).map(create_workload).collect()
    }

    /// Each run gets a new copy, since it could write to its input through `/dev/stdin`.
    pub(crate) fn copy_stdin(&self, build_context: &BuildContext) -> Result<TempPath> {
        let mut copy = NamedTempFile::new_in(build_context.create_subdirectory("inputs")?)?;
        if let Some((_, contents)) = &self.stdin {
            let mut contents = &**contents;
            contents.rewind()?;
            io::copy(&mut contents, &mut copy)?;
        }
        Ok(copy.into_temp_path())
    }

    /// Formats the workload in shell syntax, such as `-n 3 < input.txt`.
    pub(crate) fn format_as_shell(&self) -> String {
        let arguments = self.arguments.iter().map(paths::quote_argument);
        let redirection =
            self.stdin.iter().map(|(path, _)| format!("< {}", paths::quote_argument(path)));
        arguments.chain(redirection).collect::<Vec<_>>().join(" ")
    }
}

fn copy_input(path: &Path) -> Result<File> {
    let (mut input, mut copy) = (File::open(path)?, tempfile::tempfile()?);
    let limit = input.metadata()?.len().max(MAX_STREAM_BYTES);
    let byte_count = io::copy(&mut input.by_ref().take(limit + 1), &mut copy)?;
    ensure!(
        byte_count <= limit,
        "the stream exceeds {} MiB; save it to a regular file, and pass that to --stdin",
        limit >> 20
    );
    Ok(copy)
}
