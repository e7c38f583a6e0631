//! The graph tuner: searches the schedules of all hot kernels at once, and writes a graph plan.
//!
//! Each round builds the whole model with one candidate for every hot kernel class, so that each
//! kernel is timed with its real cache state. A candidate's cost is its class's time relative to the
//! default build. The best candidates are timed again, and the reported speedup comes from a third,
//! independent set of runs.

mod benchmark;
mod inputs;
mod search;
mod space;
mod summary;

use std::collections::BTreeMap;
use std::path::PathBuf;

use abc_search::Journal;
use abc_support::{Budget, CancellationToken, files};
use anyhow::{Result, ensure};

pub use summary::GraphTuningSummary;

use crate::kernels::KernelProgram;
use crate::{Graph, GraphCompiler, GraphPlan, Tensor};
use benchmark::GraphBenchmark;
use search::ScheduleSearch;

pub struct GraphTuner {
    pub budget: Budget,
    /// Cancelling ends the exploration. The best schedules so far are still validated and written.
    pub cancellation: CancellationToken,
    pub seed: u64,
    /// The journal is at this path with `.journal` appended.
    pub plan_path: PathBuf,
}

impl GraphTuner {
    /// Resumes from the journal's trials for the same program, CPU and thread count. Graph inputs
    /// that are not in `inputs` get seeded random values.
    pub fn tune(
        &self,
        compiler: &GraphCompiler,
        graph: &Graph,
        inputs: &BTreeMap<String, Tensor>,
    ) -> Result<GraphTuningSummary> {
        let (_lock, journal) = self.open_journal()?;
        let program = KernelProgram::new(graph, &compiler.target);
        let benchmark = GraphBenchmark::new(compiler, &program, inputs, self.budget.clock());
        // Ctrl-C also kills the compiler subprocesses. Report the cancellation instead of their failure.
        self.cancellation.check()?;
        let mut benchmark = benchmark?;
        let search = ScheduleSearch {
            classes: &program.classes,
            class_times: benchmark.measure_class_times(),
            cpu: &compiler.target.cpu,
            thread_count: compiler.cores.len(),
            seed: self.seed,
            budget: self.budget,
            cancellation: self.cancellation.clone(),
        };
        let (plan, summary) = search.run(benchmark, &journal)?;
        plan.save(&self.plan_path)?;
        Ok(summary)
    }

    /// Checks that the plan may be written, and locks and opens its journal. A plan that goes to a
    /// device or a FIFO has its journal in memory.
    fn open_journal(&self) -> Result<(Option<impl Sized>, Journal)> {
        files::check_writable(&self.plan_path)?;
        if files::is_special_file(&self.plan_path) {
            return Ok((None, Journal::in_memory()?));
        }
        let is_empty = !self.plan_path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        ensure!(
            is_empty || GraphPlan::load(&self.plan_path).is_ok(),
            "--out {} exists and is not a graph plan. Give another path",
            self.plan_path.display()
        );
        let journal_path = self.plan_path.with_added_extension("journal");
        Ok((Some(files::lock_for_update(&journal_path)?), Journal::open(&journal_path)?))
    }
}
