//! A spec's `[launch]` table.

use abc_device::LaunchConfig;
use anyhow::{Result, ensure};
use serde::Deserialize;

use super::expression::Expression;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LaunchSpec {
    threads: Vec<Expression>,
    grid: Vec<Expression>,
    block: Vec<Expression>,
    shared: Option<Expression>,
}

impl LaunchSpec {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.threads.is_empty() != self.grid.is_empty(),
            "a launch needs exactly one of `threads` and `grid`"
        );
        let dimensions = self.threads.len() + self.grid.len();
        ensure!(dimensions <= 3, "the launch has {dimensions} dimensions; the maximum is 3");
        ensure!(
            self.block.len() == dimensions || (self.block.is_empty() && self.grid.is_empty()),
            "the launch has {dimensions} dimensions, but `block` has {}",
            self.block.len()
        );
        Ok(())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.threads.iter().chain(&self.grid).chain(&self.block).chain(&self.shared)
    }

    pub fn evaluate(&self, variables: &minijinja::Value) -> Result<LaunchConfig> {
        let evaluate_counts = |list: &[Expression]| {
            list.iter()
                .map(|expression| expression.evaluate_count(variables))
                .collect::<Result<Vec<_>>>()
        };
        let (mut threads, block) = (evaluate_counts(&self.threads)?, evaluate_counts(&self.block)?);
        threads.extend(
            evaluate_counts(&self.grid)?.iter().zip(&block).map(|(blocks, size)| blocks * size),
        );
        // Zero is a valid size for shared memory, but `evaluate_count` rejects it.
        let shared_bytes = match &self.shared {
            Some(shared) if shared.evaluate(variables)?.is_true() => {
                shared.evaluate_count(variables)?
            }
            _ => 0,
        };
        Ok(LaunchConfig {
            shared_bytes,
            ..LaunchConfig::from_threads(&threads, (!block.is_empty()).then_some(block))
        })
    }
}
