//! A graph plan: the TOML file in which the tuner stores the schedules that it selected.

use std::collections::BTreeMap;
use std::path::Path;

use abc_support::files;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::kernels::{KernelClass, Schedule};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphPlan {
    version: u32,
    /// The CPU that the plan was tuned on.
    pub cpu: String,
    /// The thread count that the plan was tuned with.
    pub threads: usize,
    /// The schedules that differ from the default, by the label of their kernel class.
    #[serde(default)]
    pub kernels: BTreeMap<String, Schedule>,
}

impl GraphPlan {
    pub(crate) fn from_schedules(
        cpu: &str,
        thread_count: usize,
        classes: &[KernelClass],
        schedules: &[Schedule],
    ) -> GraphPlan {
        let changed_schedules = classes
            .iter()
            .zip(schedules)
            .filter(|(class, schedule)| class.default_schedule != **schedule);
        let kernels = changed_schedules
            .map(|(class, schedule)| (class.label.clone(), schedule.clone()))
            .collect();
        GraphPlan { version: FORMAT_VERSION, cpu: cpu.to_owned(), threads: thread_count, kernels }
    }

    pub fn load(path: &Path) -> Result<GraphPlan> {
        let load = || {
            let plan: GraphPlan = files::read_toml(path, FORMAT_VERSION)?;
            plan.kernels.iter().try_for_each(|(label, schedule)| {
                schedule
                    .validate()
                    .with_context(|| format!("invalid schedule for the kernel `{label}`"))
            })?;
            anyhow::Ok(plan)
        };
        load().with_context(|| format!("cannot load the graph plan {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, toml::to_string_pretty(self)?.as_bytes())
    }

    /// One schedule for each of `classes`: the plan's if it has one, otherwise the default.
    pub(crate) fn resolve_schedules(
        &self,
        classes: &[KernelClass],
        cpu: &str,
    ) -> Result<Vec<Schedule>> {
        let matching_count =
            classes.iter().filter(|class| self.kernels.contains_key(&class.label)).count();
        ensure!(
            matching_count > 0 || self.kernels.is_empty(),
            "the plan matches none of this graph's kernels: it was tuned for another graph or other shapes. Run `abc graph tune` again"
        );
        if matching_count < self.kernels.len() {
            eprintln!(
                "abc: warning: {} of the plan's kernels are not in this graph. Run `abc graph tune` again",
                self.kernels.len() - matching_count
            );
        }
        if self.cpu != cpu {
            eprintln!(
                "abc: warning: the plan was tuned for {}, and may be slow on {cpu}",
                self.cpu
            );
        }
        Ok(classes
            .iter()
            .map(|class| self.kernels.get(&class.label).unwrap_or(&class.default_schedule).clone())
            .collect())
    }
}
