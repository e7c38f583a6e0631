//! Compares the outputs of two runs: the standard output, and the files that they write or delete.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::options::CompareOptions;
use super::text::{Coverage, NondeterminismMask, TextMismatch, find_mismatch, measure_coverage};
use crate::agent::RunOutputs;
use crate::check::report::Difference;

const BLOCK_BYTES: u64 = 1 << 16;
/// The maximum number of control runs, which repeat the Fortran to detect nondeterminism. Only one
/// is made if it finds the Fortran deterministic.
pub const MAX_CONTROL_RUN_COUNT: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Stream {
    Stdout,
    File(PathBuf),
}

/// The output that differs between runs of the Fortran itself, such as timings.
#[derive(Default)]
pub struct NondeterministicOutput(BTreeMap<Stream, NondeterminismMask>);

#[derive(Default)]
pub struct OutputComparison {
    pub differences: Vec<Difference>,
    /// Why some output could not be compared. Any entry makes the result unchecked.
    pub unchecked_reasons: Vec<String>,
    pub notes: Vec<String>,
    pub coverage: Coverage,
}

impl Stream {
    fn create_difference(&self, position: &str, values: [String; 2]) -> Difference {
        Difference::new(&self.to_string(), "output", position, values)
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Stream::Stdout => f.write_str("standard output"),
            Stream::File(path) => write!(f, "file {}", get_relative_path(path).display()),
        }
    }
}

impl NondeterministicOutput {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(NondeterminismMask::is_empty)
    }

    /// Adds what differs between `expected` and `control`, two runs of the Fortran.
    pub fn add_control(
        &mut self,
        expected: &RunOutputs,
        control: &RunOutputs,
        options: &CompareOptions,
    ) -> Result<()> {
        let stdout_mask = self.0.entry(Stream::Stdout).or_default();
        stdout_mask.add_control(&expected.stdout, &control.stdout, options);
        for path in
            list_changed_files([expected, control]).filter(|path| !is_ignored(path, options))
        {
            let mask = self.0.entry(Stream::File(path.to_owned())).or_default();
            match [expected, control].map(|outputs| outputs.locate_file(path)) {
                [None, None] => {}
                [Some(first), Some(second)] if find_differing_byte([first, second])?.is_none() => {}
                [Some(first), Some(second)] if !is_binary(&read_first_block(first)?) => {
                    mask.add_control(&fs::read(first)?, &fs::read(second)?, options);
                }
                _ => mask.set_unaligned(1),
            }
        }
        Ok(())
    }

    /// Reports the output that is excluded from `comparison`.
    fn report_exclusions(&self, comparison: &mut OutputComparison) {
        for (stream, mask) in &self.0 {
            if let Some(line_number) = mask.unaligned_line {
                let option =
                    if *stream == Stream::Stdout { "--ignore-lines" } else { "--ignore-files" };
                comparison.unchecked_reasons.push(format!(
                    "The {stream} cannot be compared from line {line_number} on, since runs of the \
                     Fortran itself differ there in more than single fields. Make it deterministic, \
                     or use {option}."
                ));
            } else if let Some(fields) = mask.describe_fields() {
                comparison.notes.push(format!(
                    "Not compared, since runs of the Fortran differ: {fields} of the {stream}."
                ));
            }
        }
    }
}

pub struct OutputComparer<'a> {
    pub options: &'a CompareOptions,
    pub nondeterminism: &'a NondeterministicOutput,
    /// Whether the port prints through a library other than flang's runtime.
    pub is_reformatted: bool,
}

impl OutputComparer<'_> {
    pub fn compare(&self, expected: &RunOutputs, actual: &RunOutputs) -> Result<OutputComparison> {
        let mut comparison = OutputComparison::default();
        self.compare_texts(&Stream::Stdout, [&expected.stdout, &actual.stdout], &mut comparison);
        for path in list_changed_files([expected, actual]) {
            if is_ignored(path, self.options) {
                comparison.coverage.has_exclusion = true;
                continue;
            }
            let stream = Stream::File(path.to_owned());
            let locations = [expected, actual].map(|outputs| outputs.locate_file(path));
            self.compare_files(&stream, locations, path.exists(), &mut comparison)
                .with_context(|| format!("cannot compare the {stream}"))?;
        }
        self.nondeterminism.report_exclusions(&mut comparison);
        Ok(comparison)
    }

    fn compare_files(
        &self,
        stream: &Stream,
        locations: [Option<&Path>; 2],
        existed_before: bool,
        comparison: &mut OutputComparison,
    ) -> Result<()> {
        if self.nondeterminism.0.get(stream).is_some_and(|mask| mask.unaligned_line == Some(1)) {
            return Ok(());
        }
        match locations {
            [Some(expected), Some(actual)] => {
                self.compare_contents(stream, expected, actual, comparison)?
            }
            [None, None] => {}
            [None, Some(_)] if !existed_before => {
                comparison.notes.push(format!("Only the port creates the {stream}."));
            }
            _ => {
                let states = locations
                    .map(|path| if path.is_some() { "a file" } else { "no file" }.to_owned());
                comparison.differences.push(stream.create_difference("its existence", states));
            }
        }
        Ok(())
    }

    fn compare_contents(
        &self,
        stream: &Stream,
        expected: &Path,
        actual: &Path,
        comparison: &mut OutputComparison,
    ) -> Result<()> {
        let first_block = read_first_block(expected)?;
        match (is_binary(&first_block), find_differing_byte([expected, actual])?) {
            // The files are identical, so this only measures the coverage.
            (false, None) => self.compare_texts(stream, [&first_block, &first_block], comparison),
            (false, Some(_)) => {
                self.compare_texts(stream, [&fs::read(expected)?, &fs::read(actual)?], comparison);
            }
            (true, None) => comparison.coverage.has_value = true,
            (true, Some((offset, bytes))) if self.options.tolerance.is_exact() => {
                let values = bytes.map(|byte| {
                    byte.map_or("nothing more".to_owned(), |byte| format!("{byte:#04x}"))
                });
                comparison
                    .differences
                    .push(stream.create_difference(&format!("offset {offset}"), values));
            }
            (true, Some(_)) => comparison.unchecked_reasons.push(format!(
                "The binary {stream} differs, and no tolerance can be applied to its bytes. Add a \
                 checkpoint for its data, and use --ignore-files."
            )),
        }
        Ok(())
    }

    fn compare_texts(&self, stream: &Stream, texts: [&[u8]; 2], comparison: &mut OutputComparison) {
        let empty_mask = NondeterminismMask::default();
        let mask = self.nondeterminism.0.get(stream).unwrap_or(&empty_mask);
        comparison.coverage.merge(measure_coverage(texts[0], mask, self.options));
        if let Some(TextMismatch { line_number, lines, line_count }) =
            find_mismatch(texts, mask, self.options, self.is_reformatted)
        {
            let position =
                line_number.map_or("its end".to_owned(), |number| format!("line {number}"));
            let difference = stream.create_difference(&position, lines);
            comparison.differences.push(Difference { count: line_count, ..difference });
        }
    }
}

fn list_changed_files(runs: [&RunOutputs; 2]) -> impl Iterator<Item = &Path> {
    let paths = runs.into_iter().flat_map(|outputs| outputs.changed_files.keys());
    paths.map(PathBuf::as_path).collect::<BTreeSet<_>>().into_iter()
}

fn get_relative_path(path: &Path) -> &Path {
    let current_directory = std::env::current_dir().ok();
    current_directory.and_then(|directory| path.strip_prefix(directory).ok()).unwrap_or(path)
}

fn is_ignored(path: &Path, options: &CompareOptions) -> bool {
    let names = [path, get_relative_path(path)].map(Path::to_string_lossy);
    options.ignored_files.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)))
}

fn is_binary(first_block: &[u8]) -> bool {
    first_block.iter().any(|byte| byte.is_ascii_control() && !b"\t\n\x0c\r\x1b".contains(byte))
}

fn read_first_block(path: &Path) -> io::Result<Vec<u8>> {
    read_next_block(&mut File::open(path)?)
}

fn read_next_block(file: &mut File) -> io::Result<Vec<u8>> {
    let mut block = Vec::with_capacity(BLOCK_BYTES as usize);
    file.take(BLOCK_BYTES).read_to_end(&mut block).map(|_| block)
}

/// Returns the offset of the first byte that differs, and that byte in each file that is long enough.
fn find_differing_byte(paths: [&Path; 2]) -> io::Result<Option<(u64, [Option<u8>; 2])>> {
    let (mut first_file, mut second_file) = (File::open(paths[0])?, File::open(paths[1])?);
    let mut block_offset = 0;
    loop {
        let blocks = [read_next_block(&mut first_file)?, read_next_block(&mut second_file)?];
        if blocks[0] != blocks[1] {
            let index = blocks[0]
                .iter()
                .zip(&blocks[1])
                .take_while(|(first, second)| first == second)
                .count();
            return Ok(Some((
                block_offset + index as u64,
                blocks.map(|block| block.get(index).copied()),
            )));
        }
        if blocks[0].is_empty() {
            return Ok(None);
        }
        block_offset += BLOCK_BYTES;
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::check::compare::RealTolerance;

    /// Compares runs that each write `result.dat` with the given contents, or do not write it.
    fn compare_runs(options: &CompareOptions, contents: [Option<&[u8]>; 3]) -> OutputComparison {
        let directory = TempDir::new().unwrap();
        let mut run_index = 0;
        let [expected, control, actual] = contents.map(|contents| {
            run_index += 1;
            let mut outputs = RunOutputs::default();
            if let Some(contents) = contents {
                let location = directory.path().join(run_index.to_string());
                fs::write(&location, contents).unwrap();
                outputs.changed_files.insert(directory.path().join("result.dat"), Some(location));
            }
            outputs
        });
        let mut nondeterminism = NondeterministicOutput::default();
        nondeterminism.add_control(&expected, &control, options).unwrap();
        let comparer =
            OutputComparer { options, nondeterminism: &nondeterminism, is_reformatted: false };
        comparer.compare(&expected, &actual).unwrap()
    }

    /// Returns the positions of the differences, and the number of reasons for an unchecked result.
    fn summarize(comparison: OutputComparison) -> (Vec<String>, usize) {
        let positions =
            comparison.differences.into_iter().map(|difference| difference.first_element);
        (positions.collect(), comparison.unchecked_reasons.len())
    }

    #[test]
    fn text_file_is_compared_except_for_nondeterministic_fields() {
        let compare = |actual: &[u8]| {
            let contents = [&b"time 1.5\nsum 7\n"[..], b"time 2.5\nsum 7\n", actual].map(Some);
            summarize(compare_runs(&CompareOptions::default(), contents))
        };
        assert_eq!(compare(b"time 9  sum 7"), (vec![], 0));
        assert_eq!(compare(b"time 1.5\nsum 8\n"), (vec!["line 2".to_owned()], 0));
    }

    #[test]
    fn binary_file_is_compared_by_bytes_or_is_unchecked() {
        let expected = vec![0; BLOCK_BYTES as usize + 10];
        let mut modified = expected.clone();
        modified[BLOCK_BYTES as usize + 3] = 1;
        let contents = [&expected[..], &expected, &modified].map(Some);
        let exact = CompareOptions::default();
        assert_eq!(summarize(compare_runs(&exact, contents)), (vec!["offset 65539".to_owned()], 0));

        let tolerance = RealTolerance { ulps: Some(1), ..RealTolerance::default() };
        let tolerant = CompareOptions { tolerance, ..CompareOptions::default() };
        assert_eq!(summarize(compare_runs(&tolerant, contents)), (vec![], 1));
        let nondeterministic = [&expected[..], &modified, &expected].map(Some);
        assert_eq!(summarize(compare_runs(&exact, nondeterministic)), (vec![], 1));
    }

    #[test]
    fn missing_file_is_a_difference_and_an_extra_file_is_a_note() {
        let (options, contents) = (CompareOptions::default(), Some(&b"1"[..]));
        let missing = compare_runs(&options, [contents, contents, None]);
        assert_eq!(summarize(missing), (vec!["its existence".to_owned()], 0));
        let extra = compare_runs(&options, [None, None, contents]);
        assert_eq!((extra.differences.len(), extra.notes.len()), (0, 1));

        let ignoring = CompareOptions { ignored_files: vec!["*.dat".parse().unwrap()], ..options };
        let ignored = compare_runs(&ignoring, [contents, contents, None]);
        assert!(ignored.differences.is_empty() && ignored.coverage.has_exclusion);
    }
}
