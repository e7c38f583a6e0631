//! Compares a workload's output with the baseline's, and reads `--metric` from it.

use std::fs;
use std::path::PathBuf;

use abc_driver::build_recorder::compute_digest;
use abc_measure::RunResult;
use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;

use super::run_sandbox::RunSandbox;
use crate::config::TuneConfig;

/// The length of the output that an error message quotes.
const MAX_EXCERPT_BYTES: usize = 100;

/// The output of one run, without the parts that `--ignore` and `--metric` match.
pub struct NormalizedOutput {
    stdout: Vec<u8>,
    /// The path and digest of each `--output-file` that the run wrote.
    pub file_digests: Vec<(PathBuf, String)>,
}

impl NormalizedOutput {
    pub fn describe_file_mismatch(&self, actual: &NormalizedOutput) -> Option<String> {
        let mut expected_files = self.file_digests.iter();
        let (path, _) = expected_files.find(|file| !actual.file_digests.contains(file))?;
        Some(format!("the output file {} differs", path.display()))
    }

    pub fn describe_stdout_mismatch(&self, actual: &NormalizedOutput) -> Option<String> {
        describe_first_difference(&self.stdout, &actual.stdout)
    }
}

#[derive(Clone)]
pub struct OutputChecker {
    /// The patterns of `--ignore` and `--metric`.
    ignored_patterns: Vec<Regex>,
    output_files: Vec<PathBuf>,
    pub metric: Option<Regex>,
    maximizes_metric: bool,
}

impl OutputChecker {
    pub fn new(config: &TuneConfig) -> Result<OutputChecker> {
        let metric = config.metric.as_deref().map(compile_metric).transpose()?;
        let ignored = config.ignore.iter().map(|pattern| compile_pattern("--ignore", pattern));
        Ok(OutputChecker {
            ignored_patterns: ignored.chain(metric.clone().map(Ok)).collect::<Result<_>>()?,
            output_files: config.outputs.clone(),
            metric,
            maximizes_metric: config.maximize,
        })
    }

    pub fn normalize_output(&self, run: &RunResult, sandbox: &RunSandbox) -> NormalizedOutput {
        let digest_file = |path: &PathBuf| {
            let contents = fs::read(sandbox.find_written_file(path)?).ok()?;
            Some((path.clone(), compute_digest(&self.strip_ignored(&contents))))
        };
        NormalizedOutput {
            stdout: self.strip_ignored(&run.stdout),
            file_digests: self.output_files.iter().filter_map(digest_file).collect(),
        }
    }

    fn strip_ignored(&self, output: &[u8]) -> Vec<u8> {
        (self.ignored_patterns.iter())
            .fold(output.to_vec(), |text, pattern| pattern.replace_all(&text, b"").into_owned())
    }

    /// Returns the run's time, or the last value of the metric in its stdout or else its stderr.
    /// Lower is better. It is `None` if the output has no positive value of the metric.
    pub fn read_cost(&self, run: &RunResult, uses_wall_time: bool) -> Option<f64> {
        let Some(metric) = &self.metric else {
            return Some(if uses_wall_time { run.wall_seconds } else { run.cpu_seconds });
        };
        let mut outputs = [&run.stdout, &run.stderr].into_iter();
        let captures = outputs.find_map(|output| metric.captures_iter(output).last())?;
        let value: f64 = str::from_utf8(captures.get(1)?.as_bytes()).ok()?.trim().parse().ok()?;
        (value > 0.0 && value.is_finite())
            .then(|| if self.maximizes_metric { 1.0 / value } else { value })
    }
}

fn compile_pattern(flag: &str, pattern: &str) -> Result<Regex> {
    Regex::new(&format!("(?m){pattern}"))
        .with_context(|| format!("{flag} `{pattern}` is not a valid regular expression"))
}

fn compile_metric(pattern: &str) -> Result<Regex> {
    let metric = compile_pattern("--metric", pattern)?;
    ensure!(
        metric.captures_len() > 1,
        "--metric `{pattern}` has no capture group: put parentheses around the number, as in \
         'time: ([0-9.]+)'"
    );
    Ok(metric)
}

/// Quotes the first line that differs, or returns `None` if the outputs are equal.
fn describe_first_difference(expected: &[u8], actual: &[u8]) -> Option<String> {
    let offset = expected.iter().zip(actual).take_while(|(a, b)| a == b).count();
    let line_start =
        expected[..offset].iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
    let excerpt_start = line_start.max(offset.saturating_sub(MAX_EXCERPT_BYTES / 2));
    let format_excerpt = |output: &[u8]| {
        let bytes = output[excerpt_start..].iter().take(MAX_EXCERPT_BYTES);
        let line = bytes.take_while(|&&byte| byte != b'\n');
        line.flat_map(|byte| byte.escape_ascii()).map(char::from).collect::<String>()
    };
    (expected != actual).then(|| {
        format!("it printed `{}` instead of `{}`", format_excerpt(actual), format_excerpt(expected))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_checker(metric: &str, maximize: bool) -> Result<OutputChecker> {
        let (metric, ignore) = (Some(metric.to_owned()), vec!["^pid .*".to_owned()]);
        OutputChecker::new(&TuneConfig { metric, maximize, ignore, ..TuneConfig::default() })
    }

    #[test]
    fn the_cost_is_the_last_positive_value_of_the_metric() {
        let read_cost = |maximize, stdout: &str, stderr: &str| {
            let (stdout, stderr) = (stdout.into(), stderr.into());
            let run = RunResult { stdout, stderr, ..RunResult::from_seconds(1.0) };
            create_checker(r"score (\S+)", maximize).unwrap().read_cost(&run, true)
        };
        assert_eq!(read_cost(false, "score 2\nscore 4\n", "score 8"), Some(4.0));
        assert_eq!(read_cost(true, "", "score 8"), Some(0.125));
        for stdout in ["", "score 0", "score -1", "score inf", "score high"] {
            assert_eq!(read_cost(false, stdout, ""), None, "{stdout}");
        }
    }

    #[test]
    fn ignored_text_and_the_metric_are_excluded_from_the_comparison() {
        let checker = create_checker(r"score (\d+)", false).unwrap();
        assert_eq!(checker.strip_ignored(b"sum 7\npid 12\nscore 3\n"), b"sum 7\n\n\n");
    }

    #[test]
    fn an_invalid_metric_is_quoted_in_the_error() {
        for (pattern, expected) in [("score", "no capture group"), ("(", "not a valid")] {
            let message = create_checker(pattern, false).err().unwrap().to_string();
            assert!(message.contains(&format!("--metric `{pattern}`")), "{message}");
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_mismatch_quotes_the_first_line_that_differs() {
        assert_eq!(describe_first_difference(b"a\nb\n", b"a\nb\n"), None);
        let message = describe_first_difference(b"a\nsum 1\nc", b"a\nsum 2\nd").unwrap();
        assert_eq!(message, "it printed `sum 2` instead of `sum 1`");
        let message = describe_first_difference(b"a\nb", b"a\n").unwrap();
        assert_eq!(message, "it printed `` instead of `b`");
    }
}
