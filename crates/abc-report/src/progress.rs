//! Progress bars.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Gives each concurrent task its own line.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A progress bar on stderr. It is shown only on a terminal, and cleared when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(task: &'static str, step_count: usize) -> Progress {
        let style =
            ProgressStyle::with_template("{prefix} {bar:30} {percent}%, {eta} left {wide_msg}");
        let bar =
            ProgressBar::new(step_count as u64).with_style(style.expect("the template is valid"));
        Progress(BARS.add(bar.with_prefix(task).with_finish(ProgressFinish::AndClear)))
    }

    /// A step counter, for a task with an unknown number of steps.
    pub fn new_unbounded(task: &'static str) -> Progress {
        let progress = Progress::new(task, 1);
        let style = ProgressStyle::with_template("{prefix}, step {pos}: {wide_msg}");
        progress.0.set_style(style.expect("the template is valid"));
        progress
    }

    /// A bar that fills over the duration `total`.
    pub fn with_deadline(task: &'static str, total: Duration) -> Progress {
        let write_time_bar = move |state: &ProgressState, text: &mut dyn Write| {
            let filled_width = (30.0 * state.elapsed().div_duration_f64(total)).min(30.0) as usize;
            let _ = write!(
                text,
                "{:░<30} {} s left",
                "█".repeat(filled_width),
                total.saturating_sub(state.elapsed()).as_secs()
            );
        };
        let progress = Progress::new(task, 1);
        progress.0.set_style(
            ProgressStyle::with_template("{prefix} {time_bar}, {wide_msg}")
                .expect("the template is valid")
                .with_key("time_bar", write_time_bar),
        );
        progress.0.enable_steady_tick(Duration::from_millis(500));
        progress
    }

    pub fn advance(&self) {
        self.0.inc(1);
    }

    pub fn set_position(&self, step_count: usize) {
        self.0.set_position(step_count as u64);
    }

    /// Shows `status` beside the bar.
    pub fn set_status(&self, status: &str) {
        self.0.set_message(status.to_owned());
    }

    /// Prints `line` to stderr, above the bars. It is also printed if stderr is not a terminal.
    pub fn log_message(&self, line: &str) {
        self.0.suspend(|| eprintln!("{line}"));
    }
}
