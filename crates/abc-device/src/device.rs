//! The interface that the OpenCL and CUDA back ends implement.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::isolation::MAPPING_GRANULARITY;
use crate::program::{Api, KernelProgram};
use crate::signature::ArgumentType;

/// A device clears its cache of compiled kernels when the cache holds this many.
pub(crate) const MAX_CACHED_KERNELS: usize = 64;
/// The size of a guard zone that has unmapped pages beyond it.
const ISOLATED_GUARD_BYTES: usize = 64 << 10;
/// The size of a guard zone on a device that cannot leave the adjacent pages unmapped.
const UNISOLATED_GUARD_BYTES: usize = 16 << 20;

/// An open device. Arguments are identified by `index`, and stay bound when another kernel is loaded.
pub trait Device {
    /// Compiles the kernel, unless it is cached, and selects it for [`Device::run`]. Fails if
    /// `arguments` do not match its parameters.
    fn load_kernel_checked(
        &mut self,
        program: &KernelProgram,
        arguments: Option<&[ArgumentType]>,
    ) -> Result<()>;
    fn set_scalar(&mut self, index: usize, bytes: &[u8]);
    /// Binds an uninitialised buffer with this layout to the argument.
    fn allocate(&mut self, index: usize, layout: BufferLayout) -> Result<()>;
    /// `offset` is relative to the start of the allocation, including any guard zone.
    fn write_at(&mut self, index: usize, offset: usize, bytes: &[u8]) -> Result<()>;
    fn read_at(&mut self, index: usize, offset: usize, bytes: &mut [u8]) -> Result<()>;
    /// Runs the kernel to completion, and returns its time in seconds, by the device's clock.
    fn run(&mut self, config: &LaunchConfig) -> Result<f64, RunError>;
    /// Whether a buffer with guard zones is surrounded by unmapped pages.
    fn supports_unmapped_margins(&self) -> bool;

    fn get_guard_size(&self) -> usize {
        if self.supports_unmapped_margins() { ISOLATED_GUARD_BYTES } else { UNISOLATED_GUARD_BYTES }
    }

    fn load_kernel(&mut self, program: &KernelProgram) -> Result<()> {
        self.load_kernel_checked(program, None)
    }

    /// Binds an uninitialised buffer of `size` bytes, without guard zones, to the argument.
    fn allocate_unguarded(&mut self, index: usize, size: usize) -> Result<()> {
        self.allocate(index, BufferLayout { offset: 0, size, total_size: size })
    }

    /// Binds a buffer that holds `bytes` to the argument.
    fn write(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        self.allocate_unguarded(index, bytes.len())?;
        self.write_at(index, 0, bytes)
    }

    fn read(&mut self, index: usize, bytes: &mut [u8]) -> Result<()> {
        self.read_at(index, 0, bytes)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The kernel did not start, so the device is still usable.
    #[error("cannot launch the kernel")]
    Launch(#[source] anyhow::Error),
    /// The device's state may be corrupted.
    #[error("the kernel failed on the device")]
    Execution(#[source] anyhow::Error),
}

/// A device's properties, as printed by `--json`. The postcard encoding is part of the kernel
/// tuner's journal key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub api: Api,
    pub index: usize,
    pub name: String,
    /// The driver's version.
    pub driver: String,
    pub is_gpu: bool,
    pub compute_units: usize,
    #[serde(rename = "memory")]
    pub memory_bytes: usize,
    #[serde(rename = "local_memory")]
    pub local_memory_bytes: usize,
    #[serde(rename = "largest_block")]
    pub max_block_size: usize,
}

impl DeviceInfo {
    /// The name that `--device` accepts, such as `cuda:0`.
    pub fn id(&self) -> String {
        format!("{}:{}", self.api, self.index)
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.id(), self.name)
    }
}

/// The dimensions and memory sizes of a launch. The postcard encoding is part of the kernel
/// tuner's journal key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchConfig {
    /// The global size: in each dimension, a multiple of the block size.
    pub threads: Vec<usize>,
    /// `None` selects the device's default.
    pub block: Option<Vec<usize>>,
    /// CUDA's dynamic shared memory.
    pub shared_bytes: usize,
    /// The index and the size in bytes of each OpenCL `__local` argument.
    pub local_arguments: Vec<(usize, usize)>,
}

impl LaunchConfig {
    /// Rounds `threads` up to a multiple of `block` in each dimension.
    pub fn from_threads(threads: &[usize], block: Option<Vec<usize>>) -> LaunchConfig {
        let round_up = |(axis, count): (usize, &usize)| {
            count.next_multiple_of(block.as_ref().map_or(1, |block| block[axis]))
        };
        let threads = threads.iter().enumerate().map(round_up).collect();
        LaunchConfig { threads, block, ..LaunchConfig::default() }
    }
}

/// The kernel receives the `size` bytes at `offset`. The rest of the allocation is guard zones.
#[derive(Clone, Copy, PartialEq)]
pub struct BufferLayout {
    pub offset: usize,
    pub size: usize,
    pub total_size: usize,
}

impl BufferLayout {
    /// The trailing zone extends to the end of the last page, so that no byte is left unchecked.
    pub fn with_guards(size: usize, guard_size: usize) -> BufferLayout {
        let total_size = (size + 2 * guard_size).next_multiple_of(MAPPING_GRANULARITY);
        BufferLayout { offset: guard_size, size, total_size }
    }

    pub(crate) fn has_guards(self) -> bool {
        self.size < self.total_size
    }
}

/// An argument's current value, where `Buffer` is the back end's allocation type.
pub(crate) enum BoundArgument<Buffer> {
    Scalar(Vec<u8>),
    Buffer(Buffer, BufferLayout),
}
