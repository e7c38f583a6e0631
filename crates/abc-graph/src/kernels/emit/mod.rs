//! Emits a kernel as an MLIR function of its buffers, the thread index and the thread count.
//!
//! One loop iterates over the thread's range of tiles. A tile's accumulators stay in registers
//! throughout the reduction, and the epilogue is applied to them before they are stored.

mod emitter;
mod reduction;
mod terms;
mod tiles;

pub use emitter::{SYMBOL_PLACEHOLDER, format_memref_type};

use super::Schedule;
use super::buffers::BufferTable;
use super::kernel::Kernel;
use super::tiling::Tiling;
use emitter::KernelEmitter;

pub fn emit_kernel(
    kernel: &Kernel,
    buffers: &BufferTable,
    tiling: &Tiling,
    schedule: &Schedule,
    attributes: &str,
) -> String {
    let mut emitter = KernelEmitter::new(kernel, buffers, tiling, schedule, attributes);
    emitter.open_tile_loop();
    emitter.emit_tile();
    emitter.writer.close_region("");
    emitter.writer.emit_op("return");
    emitter.writer.finish()
}
