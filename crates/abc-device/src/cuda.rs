//! The CUDA implementation of [`Device`], on the driver API.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::ptr;

use anyhow::{Context, Result, bail, ensure};
use cudarc::driver::result::{self as driver, ctx, device, event, function, module, primary_ctx};
use cudarc::driver::sys::CUdevice_attribute::{self as Attribute, *};
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::sys::{self, CUcontext, CUdeviceptr, CUevent, CUfunction, CUmodule};

use crate::device::{
    BoundArgument, BufferLayout, Device, DeviceInfo, LaunchConfig, MAX_CACHED_KERNELS, RunError,
};
use crate::isolation::CudaMapping;
use crate::nvrtc;
use crate::program::{Api, KernelProgram};
use crate::signature::ArgumentType;

/// For launches of one, two and three dimensions. Unlike OpenCL, CUDA has no default block size.
const DEFAULT_BLOCK_SIZES: [[usize; 3]; 3] = [[256, 1, 1], [16, 16, 1], [8, 8, 4]];

pub(super) struct CudaDevice {
    arguments: BTreeMap<usize, BoundArgument<Buffer>>,
    /// The kernel that `run` launches, and its source language.
    current_kernel: Option<(CUfunction, Api)>,
    kernels: HashMap<KernelProgram, (Module, CUfunction)>,
    /// Recorded before and after each launch.
    events: [Event; 2],
    architecture: u32,
    supports_mappings: bool,
    /// Declared last, so that it is dropped after the handles that need it.
    context: PrimaryContext,
}

struct Buffer {
    /// The address that the kernel receives.
    argument: CUdeviceptr,
    _storage: Storage,
}

enum Storage {
    Plain { _memory: Memory },
    Isolated { _mapping: CudaMapping },
}

/// Declares wrappers that release a driver handle when they are dropped.
macro_rules! declare_handles {
    ($($name:ident($($field:ty),*) => $release:path;)*) => {$(
        struct $name($($field),*);

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this is the handle's only owner.
                let _ = unsafe { $release(self.0) };
            }
        }
    )*};
}

declare_handles! {
    Memory(CUdeviceptr) => driver::free_sync;
    Module(CUmodule) => module::unload;
    Event(CUevent) => event::destroy;
    PrimaryContext(sys::CUdevice, CUcontext) => primary_ctx::release;
}

fn initialize_driver() -> Result<()> {
    // SAFETY: loading the driver's library has no preconditions.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(is_present, "no CUDA device found: NVIDIA's driver is not installed");
    driver::init().context("no CUDA device found")
}

fn query_attribute(index: usize, attribute: Attribute) -> Result<usize> {
    // SAFETY: the handle comes from the driver.
    Ok(unsafe { device::get_attribute(device::get(index as i32)?, attribute) }? as usize)
}

pub(super) fn list_devices() -> Result<Vec<DeviceInfo>> {
    initialize_driver()?;
    let (count, mut version) = (device::get_count()? as usize, 0);
    ensure!(count > 0, "no CUDA device found");
    // SAFETY: the call writes one integer to `version`.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let query_info = |index| {
        let handle = device::get(index as i32)?;
        Ok(DeviceInfo {
            api: Api::Cuda,
            index,
            name: device::get_name(handle)?,
            driver: format!("{}.{}", version / 1000, version % 1000 / 10),
            is_gpu: true,
            compute_units: query_attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            // SAFETY: the handle comes from the driver.
            memory_bytes: unsafe { device::total_mem(handle) }?,
            local_memory_bytes: query_attribute(
                index,
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
            )?,
            max_block_size: query_attribute(index, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        })
    };
    (0..count).map(query_info).collect()
}

impl CudaDevice {
    pub fn open(index: usize) -> Result<CudaDevice> {
        initialize_driver()?;
        nvrtc::get_version()?;
        let handle = device::get(index as i32)?;
        // SAFETY: the handle comes from the driver.
        let context = PrimaryContext(handle, unsafe { primary_ctx::retain(handle) }?);
        context.make_current()?;
        let create_event = || event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map(Event);
        let major = query_attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = query_attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let (arguments, current_kernel, kernels) = Default::default();
        let architecture = (10 * major + minor) as u32;
        let supports_mappings =
            query_attribute(index, CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED)
                .is_ok_and(|flag| flag != 0);
        let events = [create_event()?, create_event()?];
        Ok(CudaDevice {
            arguments,
            current_kernel,
            kernels,
            events,
            architecture,
            supports_mappings,
            context,
        })
    }

    fn get_address(&self, index: usize, offset: usize, length: usize) -> Result<CUdeviceptr> {
        self.context.make_current()?;
        match self.arguments.get(&index) {
            Some(BoundArgument::Buffer(buffer, layout)) if offset + length <= layout.total_size => {
                Ok(buffer.argument - layout.offset as u64 + offset as u64)
            }
            _ => bail!("argument {index} is not a buffer with {length} bytes at offset {offset}"),
        }
    }

    fn create_buffer(&self, layout: BufferLayout) -> Result<Buffer> {
        let (start, storage) = if layout.has_guards() && self.supports_mappings {
            let mapping = CudaMapping::new(self.context.0, layout.total_size)?;
            (mapping.address, Storage::Isolated { _mapping: mapping })
        } else {
            // SAFETY: the host reads this uninitialised memory only as bytes.
            let start = unsafe { driver::malloc_sync(layout.total_size) }?;
            (start, Storage::Plain { _memory: Memory(start) })
        };
        Ok(Buffer { argument: start + layout.offset as u64, _storage: storage })
    }

    fn launch(&self, config: &LaunchConfig) -> Result<()> {
        let (kernel, language) = self.current_kernel.context("no kernel is loaded")?;
        let block =
            &config.block.clone().unwrap_or_else(|| choose_block(&config.threads, language));
        let grid: Vec<_> = config
            .threads
            .iter()
            .zip(block)
            .map(|(thread_count, block_size)| thread_count.div_ceil(*block_size))
            .collect();
        let to_dim3 = |sizes: &[usize]| {
            [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size as u32)).into()
        };
        let to_pointer = |argument: &BoundArgument<Buffer>| match argument {
            BoundArgument::Scalar(bytes) => bytes.as_ptr() as *mut c_void,
            BoundArgument::Buffer(buffer, _) => ptr::from_ref(&buffer.argument) as *mut c_void,
        };
        let mut arguments: Vec<_> = self.arguments.values().map(to_pointer).collect();
        let (stream, shared) = (driver::stream::null(), i32::try_from(config.shared_bytes)?);
        // SAFETY: the handles are alive, and the driver only reads the arguments. The kernel's own
        // memory accesses are its author's responsibility.
        unsafe {
            if shared > 0 {
                function::set_function_attribute(
                    kernel,
                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    shared,
                )?;
            }
            event::record(self.events[0].0, stream)?;
            driver::launch_kernel(
                kernel,
                to_dim3(&grid),
                to_dim3(block),
                shared as u32,
                stream,
                &mut arguments,
            )?;
            Ok(event::record(self.events[1].0, stream)?)
        }
    }

    /// Waits for the last launch to finish, and returns its run time in seconds.
    fn wait_for_kernel(&self) -> Result<f64> {
        ctx::synchronize()?;
        // SAFETY: both events have been recorded.
        Ok(f64::from(unsafe { event::elapsed(self.events[0].0, self.events[1].0) }?) * 1e-3)
    }
}

/// OpenCL runs exactly `threads` work-items, so for its kernels the block must divide them.
fn choose_block(threads: &[usize], language: Api) -> Vec<usize> {
    let choose_size = |(&count, max_size): (&usize, usize)| {
        let is_allowed = |size: &usize| language == Api::Cuda || count.is_multiple_of(*size);
        (1..=max_size).rfind(is_allowed).expect("1 divides every count")
    };
    threads.iter().zip(DEFAULT_BLOCK_SIZES[threads.len() - 1]).map(choose_size).collect()
}

impl PrimaryContext {
    fn make_current(&self) -> Result<()> {
        // SAFETY: the context is alive.
        Ok(unsafe { ctx::set_current(self.1) }?)
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        let _ = self.context.make_current();
    }
}

impl Device for CudaDevice {
    fn load_kernel_checked(
        &mut self,
        program: &KernelProgram,
        arguments: Option<&[ArgumentType]>,
    ) -> Result<()> {
        if !self.kernels.contains_key(program) {
            self.context.make_current()?;
            if self.kernels.len() == MAX_CACHED_KERNELS {
                (self.current_kernel, self.kernels) = Default::default();
            }
            let nvrtc::CompiledKernel { image, symbol } =
                nvrtc::compile_checked(program, arguments, self.architecture)?;
            // SAFETY: the image comes from NVRTC.
            let module = Module(unsafe { module::load_data(image.as_ptr().cast()) }?);
            // SAFETY: the module is alive.
            let kernel = unsafe { module::get_function(module.0, symbol) }?;
            self.kernels.insert(program.clone(), (module, kernel));
        }
        self.current_kernel = Some((self.kernels[program].1, program.language));
        Ok(())
    }

    fn set_scalar(&mut self, index: usize, bytes: &[u8]) {
        self.arguments.insert(index, BoundArgument::Scalar(bytes.to_vec()));
    }

    fn supports_unmapped_margins(&self) -> bool {
        self.supports_mappings
    }

    fn allocate(&mut self, index: usize, layout: BufferLayout) -> Result<()> {
        if !matches!(self.arguments.get(&index), Some(&BoundArgument::Buffer(_, current_layout)) if current_layout == layout)
        {
            self.context.make_current()?;
            self.arguments.remove(&index);
            let buffer = self.create_buffer(layout);
            let buffer = buffer.with_context(|| {
                format!("cannot allocate {} bytes on the device", layout.total_size)
            })?;
            self.arguments.insert(index, BoundArgument::Buffer(buffer, layout));
        }
        Ok(())
    }

    fn write_at(&mut self, index: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: `get_address` checks the range.
        unsafe { driver::memcpy_htod_sync(self.get_address(index, offset, bytes.len())?, bytes) }?;
        // A copy from pageable memory returns before it is done, and callers time it.
        Ok(ctx::synchronize()?)
    }

    fn read_at(&mut self, index: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let address = self.get_address(index, offset, bytes.len())?;
        // SAFETY: `get_address` has checked the range.
        Ok(unsafe { driver::memcpy_dtoh_sync(bytes, address) }?)
    }

    fn run(&mut self, config: &LaunchConfig) -> Result<f64, RunError> {
        self.context.make_current().map_err(RunError::Execution)?;
        self.launch(config).map_err(RunError::Launch)?;
        self.wait_for_kernel().map_err(RunError::Execution)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_block_divides_the_global_size_only_for_opencl_c() {
        assert_eq!(choose_block(&[1000], Api::Cuda), [256]);
        assert_eq!(choose_block(&[1000], Api::OpenCl), [250]);
        assert_eq!(choose_block(&[17, 30], Api::OpenCl), [1, 15]);
    }
}
