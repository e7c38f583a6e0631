//! Rejects a run whose tensors do not fit in memory, before any of them is allocated.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::Graph;

/// Each input or output is in memory three times: as the library's array, as a `Tensor`, and as either
/// the bytes of its `.npy` file or, during tuning, a second library's array.
const COPIES_PER_IO: usize = 3;

fn read_available_bytes() -> Result<usize> {
    let meminfo = fs::read_to_string("/proc/meminfo").context("cannot read /proc/meminfo")?;
    let field =
        meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"));
    Ok(field.context("/proc/meminfo has no MemAvailable")?.trim().parse::<usize>()? << 10)
}

pub fn check_available_memory(graph: &Graph, arena_bytes: usize) -> Result<()> {
    let io_bytes: usize = graph.list_ios().map(|io| io.ty.byte_size()).sum();
    let (required, available) = (arena_bytes + COPIES_PER_IO * io_bytes, read_available_bytes()?);
    ensure!(
        required <= available,
        "running the graph needs {} MiB of memory, but only {} MiB are available",
        required >> 20,
        available >> 20
    );
    Ok(())
}
