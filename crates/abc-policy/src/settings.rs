//! The settings of a compile, from `ABC_PLAN`, `ABC_MODEL`, `ABC_DISABLE` and `ABC_TIMEOUT`.

use std::time::Duration;

use abc_plan::{ActionSet, Plan, env_vars};
use anyhow::{Context, Result};

use crate::Model;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct CompileSettings {
    pub plan: Option<Plan>,
    pub model: Option<Model>,
    pub disabled: ActionSet,
    /// The CPU time limit for one file, counted from its first action.
    pub timeout: Duration,
}

impl CompileSettings {
    pub fn from_environment() -> Result<CompileSettings> {
        let plan = env_vars::get_path(env_vars::PLAN).map(|path| Plan::load(&path)).transpose()?;
        Ok(CompileSettings { plan, ..CompileSettings::from_environment_without_plan()? })
    }

    /// False if the output must be the baseline compiler's.
    pub fn is_enabled(&self) -> bool {
        self.plan.is_some() || self.model.is_some()
    }

    pub fn from_environment_without_plan() -> Result<CompileSettings> {
        let model = match env_vars::get_path(env_vars::MODEL) {
            None => Some(Model::embedded()?),
            Some(path) if path.as_os_str() == "off" => None,
            Some(path) => Some(Model::load(&path)?),
        };
        let disabled = parse_variable(env_vars::DISABLE, str::parse)?.unwrap_or_default();
        let parse_seconds = |text: &str| {
            let duration =
                text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            duration.context("expected a non-negative number of seconds")
        };
        let timeout = parse_variable(env_vars::TIMEOUT, parse_seconds)?.unwrap_or(DEFAULT_TIMEOUT);
        Ok(CompileSettings { plan: None, model, disabled, timeout })
    }
}

fn parse_variable<T>(name: &str, parser: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let parsed = env_vars::get_path(name).map(|value| {
        let text = value.to_string_lossy();
        parser(&text).with_context(|| format!("cannot use {name}={text}"))
    });
    parsed.transpose()
}
