//! CPU cores, and a parallel map with one worker per core.

use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu};
use nix::unistd::Pid;

/// A logical CPU that commands can be pinned to.
#[derive(Clone, Copy, Debug)]
pub struct Core(pub(crate) CpuSet);

impl Core {
    /// Up to `max_count` cores from this process's affinity mask. The default respects its CPU quota.
    pub fn list_available(max_count: Option<usize>) -> Result<Vec<Core>> {
        let affinity = sched_getaffinity(Pid::from_raw(0))?;
        let indices =
            (0..CpuSet::count()).rev().filter(|&index| affinity.is_set(index) == Ok(true));
        let max_count =
            max_count.map_or_else(|| thread::available_parallelism().map(usize::from), Ok)?;
        indices.take(max_count).map(Core::from_index).collect()
    }

    /// The core on which the calling thread is running.
    pub fn get_current() -> Result<Core> {
        Core::from_index(sched_getcpu()?)
    }

    fn from_index(index: usize) -> Result<Core> {
        let mut affinity = CpuSet::new();
        affinity.set(index)?;
        Ok(Core(affinity))
    }
}

/// Calls `process_item` for every item, with one thread per core, and returns the results in the
/// order of `items`. After an error, no further item is started.
pub fn map_on_cores<I: Send, T: Send>(
    cores: &[Core],
    items: impl IntoIterator<Item = I, IntoIter: Send>,
    process_item: impl Fn(I, Core) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let queue = Mutex::new(Some(items.into_iter().enumerate()));
    let lock_queue = || queue.lock().expect("the queue's lock is not poisoned");
    let take_item = || lock_queue().as_mut()?.next();
    let caller_span = tracing::Span::current();
    let run_worker = |core| -> Result<Vec<(usize, T)>> {
        let _span = caller_span.enter();
        std::iter::from_fn(take_item)
            .map(|(index, item)| Ok((index, process_item(item, core)?)))
            .collect::<Result<_>>()
            .inspect_err(|_| *lock_queue() = None)
    };
    let worker_results: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> =
            cores.iter().map(|&core| scope.spawn(move || run_worker(core))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a worker panicked")).collect()
    });
    let mut results: Vec<_> = worker_results?.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// The CPU's vendor, family and model, such as `AuthenticAMD-26-2`.
pub(crate) fn read_cpu_name() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").context("cannot read /proc/cpuinfo")?;
    let find_field = |name| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map_or("unknown", |(_, value)| value.trim())
    };
    Ok(["vendor_id", "cpu family", "model"].map(find_field).join("-"))
}
