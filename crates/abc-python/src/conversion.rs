//! Converts Python's arguments to abc's types, and abc's errors to exceptions.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::create_exception!(abc_compiler, Error, PyRuntimeError, "An error reported by abc.");

/// Calls `function` with the GIL released. A pending signal takes precedence over its error.
pub fn run_detached<T: Send>(
    py: Python,
    function: impl Send + FnOnce() -> Result<T>,
) -> PyResult<T> {
    let result = py.detach(function);
    py.check_signals()?;
    result.map_err(|error| Error::new_err(format!("{error:#}")))
}

pub fn parse_variant<T: FromStr + strum::VariantNames>(name: &str) -> Result<T> {
    name.parse().ok().with_context(|| format!("`{name}` is not one of: {}", T::VARIANTS.join(", ")))
}

pub fn parse_duration(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds).with_context(|| {
        format!("invalid budget or timeout {seconds}: expected a non-negative number of seconds")
    })
}

pub fn parse_job_count(jobs: Option<usize>) -> Result<Option<NonZeroUsize>> {
    jobs.map(|jobs| NonZeroUsize::new(jobs).context("jobs is 0; it must be at least 1")).transpose()
}
