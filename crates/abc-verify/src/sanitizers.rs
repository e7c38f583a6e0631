//! Runs a program under the sanitizers, to tell its own undefined behaviour from a miscompilation.

use std::fs;
use std::path::Path;
use std::process::Command;

use abc_plan::PlanEntry;
use abc_report::format_symbol_name;
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Each value of `-fsanitize=`, and whether its diagnostics are reported outside the failing
/// functions. The memory and type sanitizers have false positives on unions and uninstrumented
/// libraries, so their diagnostics are reported only in a failing function.
const SANITIZERS: [(&str, bool); 3] =
    [("address,undefined", true), ("memory", false), ("type", false)];
const SANITIZER_OPTION_VARIABLES: [&str; 4] =
    ["ASAN_OPTIONS", "UBSAN_OPTIONS", "MSAN_OPTIONS", "TYSAN_OPTIONS"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SanitizerDiagnostic {
    pub summary: String,
    /// Whether its stack trace includes the function of a failing entry.
    #[serde(rename = "is_in_suspect")]
    pub is_in_failing_function: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SanitizerResult {
    #[serde(rename = "undefined")]
    UndefinedBehavior(SanitizerDiagnostic),
    Clean,
    /// No sanitized build ran to completion.
    Unknown,
}

/// `build_and_run` gets a value of `-fsanitize=`, and a closure that sets the workload's
/// environment. It returns whether the build succeeded and the workload finished.
pub fn run_sanitizers(
    failing_entries: &[PlanEntry],
    build_and_run: impl FnMut(&str, &dyn Fn(&mut Command)) -> Result<bool>,
) -> Result<SanitizerResult> {
    run_sanitizers_in(&std::env::temp_dir(), failing_entries, build_and_run)
}

/// As [`run_sanitizers`], with the sanitizers' logs under `log_directory`.
pub fn run_sanitizers_in(
    log_directory: &Path,
    failing_entries: &[PlanEntry],
    mut build_and_run: impl FnMut(&str, &dyn Fn(&mut Command)) -> Result<bool>,
) -> Result<SanitizerResult> {
    let mut result = SanitizerResult::Unknown;
    for (sanitizers, is_reported_anywhere) in SANITIZERS {
        // The diagnostics go to files, since a test script may discard stderr.
        let log_subdirectory = tempfile::tempdir_in(log_directory)?;
        let options = format!(
            "log_path='{}':halt_on_error=0:print_stacktrace=1:detect_leaks=0:demangle=0",
            log_subdirectory.path().join("log").display()
        );
        let has_finished = build_and_run(sanitizers, &|workload| {
            workload.envs(SANITIZER_OPTION_VARIABLES.map(|name| (name, &options)));
        })?;
        let mut log_text = String::new();
        for log in fs::read_dir(&log_subdirectory)? {
            log_text += &String::from_utf8_lossy(&fs::read(log?.path())?);
        }
        let diagnostics = parse_diagnostics(&log_text, failing_entries);
        if let Some(diagnostic) =
            diagnostics.iter().find(|diagnostic| diagnostic.is_in_failing_function)
        {
            return Ok(SanitizerResult::UndefinedBehavior(diagnostic.clone()));
        }
        if has_finished && is_reported_anywhere {
            result = diagnostics
                .into_iter()
                .next()
                .map_or(SanitizerResult::Clean, SanitizerResult::UndefinedBehavior);
        }
    }
    Ok(result)
}

/// Each diagnostic is a heading, followed by stack frames (`#0 0x... in function`) and a summary.
fn parse_diagnostics(log: &str, failing_entries: &[PlanEntry]) -> Vec<SanitizerDiagnostic> {
    let is_failing_frame = |line: &str| {
        let function = line.split(" in ").nth(1).and_then(|rest| rest.split([' ', '(']).next());
        let matches_entry = |entry: &PlanEntry| {
            function
                .is_some_and(|name| name == entry.name || name == format_symbol_name(&entry.name))
        };
        line.trim_start().starts_with('#') && failing_entries.iter().any(matches_entry)
    };
    let mut diagnostics: Vec<SanitizerDiagnostic> = Vec::new();
    for line in log.lines() {
        let heading = ["ERROR: ", "WARNING: "].iter().find_map(|prefix| line.split_once(prefix));
        let heading = heading.map(|(_, rest)| rest).filter(|rest| rest.contains("Sanitizer: "));
        if let Some(heading) = heading.or(line.contains("runtime error: ").then_some(line)) {
            let summary = heading.split(" on address").next().unwrap_or(heading).to_owned();
            diagnostics.push(SanitizerDiagnostic { summary, is_in_failing_function: false });
        } else if let Some(diagnostic) = diagnostics.last_mut() {
            diagnostic.is_in_failing_function |= is_failing_frame(line);
            if let Some(summary) = line
                .strip_prefix("SUMMARY: ")
                .filter(|_| !diagnostic.summary.contains("runtime error: "))
            {
                diagnostic.summary = summary.to_owned();
            }
        }
    }
    diagnostics
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_is_in_a_failing_function_if_its_stack_names_one() {
        let log = "a.c:3:9: runtime error: shift exponent 33 is too large\n    #0 0x11 in other a.c:3\n\
            SUMMARY: UndefinedBehaviorSanitizer: undefined-behavior a.c:3:9\n\
            ==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x60\n\
            \x20   #0 0x22 in memcpy\n    #1 0x33 in scale b.c:5\n\
            SUMMARY: AddressSanitizer: heap-buffer-overflow b.c:5 in scale\n";
        let (name, recipe) = ("scale".to_owned(), Default::default());
        let entry = PlanEntry { name, file: None, structural_hash: None, recipe };
        let diagnostics = parse_diagnostics(log, &[entry]);
        let actual = diagnostics
            .iter()
            .map(|diagnostic| (&*diagnostic.summary, diagnostic.is_in_failing_function));
        let expected = [
            ("a.c:3:9: runtime error: shift exponent 33 is too large", false),
            ("AddressSanitizer: heap-buffer-overflow b.c:5 in scale", true),
        ];
        assert_eq!(Vec::from_iter(actual), expected);
    }
}
