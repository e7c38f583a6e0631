//! Lets a driver compare its measurements with those of the baseline's run.

/// The file in which the first run of a driver records its measurements.
pub const BASELINE_RECORD_FILE: &str = "baseline.bin";

/// Prepends the C source of `load_baseline` to `driver`.
pub fn add_baseline_record(driver: &str) -> String {
    let source = include_str!("baseline_record.c");
    format!("#define RECORD_FILE \"{BASELINE_RECORD_FILE}\"\n{source}{driver}")
}
