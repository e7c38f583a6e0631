//! The OpenCL implementation of [`Device`].

use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::rc::Rc;
use std::sync::Mutex;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use opencl3::event::Event;
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_PRIVATE, Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::platform::get_platforms;
use opencl3::types::CL_BLOCKING;

use crate::device::{
    BoundArgument, BufferLayout, Device, DeviceInfo, LaunchConfig, MAX_CACHED_KERNELS, RunError,
};
use crate::isolation::HostMapping;
use crate::program::{Api, KernelProgram};
use crate::signature::{ArgumentType, ParameterType, describe_count_mismatch};

pub(super) struct OpenClDevice {
    arguments: BTreeMap<usize, BoundArgument<Allocation>>,
    current_kernel: Option<Rc<Kernel>>,
    kernels: HashMap<KernelProgram, Rc<Kernel>>,
    queue: CommandQueue,
    context: Context,
    is_cpu: bool,
}

/// The fields are in the order in which they must be dropped.
struct Allocation {
    /// The part that the kernel receives, if there are guard zones.
    sub_buffer: Option<Buffer<u8>>,
    buffer: Buffer<u8>,
    _mapping: Option<HostMapping>,
}

fn enumerate_devices() -> Vec<opencl3::device::Device> {
    // While one thread's first call initialises PoCL, another thread's call finds no device.
    static ENUMERATION_LOCK: Mutex<()> = Mutex::new(());

    let _guard = ENUMERATION_LOCK.lock();
    // OpenCL reports an empty list of platforms or devices as an error.
    let platforms = get_platforms().unwrap_or_default();
    let devices = platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL));
    devices.flatten().map(Into::into).collect()
}

pub(super) fn list_devices() -> Result<Vec<DeviceInfo>> {
    let devices = enumerate_devices();
    ensure!(
        !devices.is_empty(),
        "no OpenCL device found. Install your GPU's driver, or to run on the CPU: apt-get install pocl-opencl-icd ocl-icd-libopencl1"
    );
    let query_info = |(index, device): (usize, &opencl3::device::Device)| {
        Ok(DeviceInfo {
            api: Api::OpenCl,
            index,
            name: device.name()?,
            driver: device.driver_version()?,
            is_gpu: device.dev_type()? & CL_DEVICE_TYPE_GPU != 0,
            compute_units: device.max_compute_units()? as usize,
            memory_bytes: device.global_mem_size()? as usize,
            local_memory_bytes: device.local_mem_size()? as usize,
            max_block_size: device.max_work_group_size()?,
        })
    };
    devices.iter().enumerate().map(query_info).collect()
}

impl OpenClDevice {
    pub fn open(index: usize) -> Result<OpenClDevice> {
        let device = *enumerate_devices().get(index).context("the device is no longer present")?;
        let (context, is_cpu) =
            (Context::from_device(&device)?, device.dev_type()? & CL_DEVICE_TYPE_CPU != 0);
        // The function that replaces `create_default` is not in OpenCL 1.2.
        #[allow(deprecated)]
        let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
        let (arguments, current_kernel, kernels) = Default::default();
        Ok(OpenClDevice { arguments, current_kernel, kernels, queue, context, is_cpu })
    }

    fn create_allocation(&self, layout: BufferLayout) -> Result<Allocation> {
        let BufferLayout { offset, size, total_size } = layout;
        let mapping = (layout.has_guards() && self.is_cpu)
            .then(|| HostMapping::new(total_size))
            .transpose()?;
        let (flags, address) = mapping
            .as_ref()
            .map_or((0, ptr::null_mut()), |mapping| (CL_MEM_USE_HOST_PTR, mapping.address));
        // SAFETY: the mapping has `total_size` bytes, and outlives the buffer.
        let buffer = unsafe {
            Buffer::create(&self.context, CL_MEM_READ_WRITE | flags, total_size, address)
        }?;
        // SAFETY: the driver checks the range.
        let sub_buffer = layout
            .has_guards()
            .then(|| unsafe { buffer.create_sub_buffer(CL_MEM_READ_WRITE, offset, size) });
        Ok(Allocation { sub_buffer: sub_buffer.transpose()?, buffer, _mapping: mapping })
    }

    fn build_kernel(&self, program: &KernelProgram) -> Result<Kernel> {
        let mut cl_program =
            opencl3::program::Program::create_from_source(&self.context, &program.source)?;
        let options = format!("-cl-kernel-arg-info {}", program.options.join(" "));
        if let Err(error) = cl_program.build(self.context.devices(), &options) {
            bail!(
                "{error}\n{}",
                cl_program.get_build_log(self.context.default_device())?.trim_end()
            );
        }
        Kernel::create(&cl_program, &program.kernel_name).map_err(|_| {
            anyhow!(
                "no kernel named `{}`; the source defines: {}",
                program.kernel_name,
                cl_program.kernel_names()
            )
        })
    }

    fn bind_arguments(&self, kernel: &Kernel, config: &LaunchConfig) -> Result<()> {
        let set_argument = |index: usize, size, value: *const u8| {
            // SAFETY: `value` is null or points to `size` bytes.
            unsafe { set_kernel_arg(kernel.get(), index as u32, size, value.cast()) }
                .map_err(opencl3::error_codes::ClError)
                .with_context(|| {
                    format!("argument {} does not match the kernel's parameter", index + 1)
                })
        };
        for (&index, argument) in &self.arguments {
            match argument {
                BoundArgument::Scalar(bytes) => set_argument(index, bytes.len(), bytes.as_ptr())?,
                BoundArgument::Buffer(allocation, _) => {
                    let buffer = allocation.sub_buffer.as_ref().unwrap_or(&allocation.buffer);
                    set_argument(index, size_of::<usize>(), ptr::from_ref(&buffer.get()).cast())?
                }
            }
        }
        config
            .local_arguments
            .iter()
            .try_for_each(|&(index, size)| set_argument(index, size, ptr::null()))
    }

    fn launch(&self, config: &LaunchConfig) -> Result<Event> {
        let kernel = self.current_kernel.as_ref().context("no kernel is loaded")?;
        self.bind_arguments(kernel, config)?;
        let LaunchConfig { threads, block, .. } = config;
        assert!(block.as_ref().is_none_or(|block| block.len() == threads.len()));
        let block = block.as_ref().map_or(ptr::null(), |block| block.as_ptr());
        // SAFETY: `threads` and `block` have the same length. The kernel's own memory accesses
        // are its author's responsibility.
        Ok(unsafe {
            self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                threads.len() as u32,
                ptr::null(),
                threads.as_ptr(),
                block,
                &[],
            )
        }?)
    }
}

/// Waits for a kernel to finish, and returns its run time in seconds.
fn wait_for_kernel(event: &Event) -> Result<f64> {
    event.wait()?;
    let nanoseconds =
        event.profiling_command_end()?.saturating_sub(event.profiling_command_start()?);
    Ok(nanoseconds as f64 * 1e-9)
}

fn check_arguments(kernel: &Kernel, arguments: &[ArgumentType]) -> Result<()> {
    ensure!(
        kernel.num_args()? as usize == arguments.len(),
        describe_count_mismatch(arguments.len())
    );
    for (index, &argument) in (0..).zip(arguments) {
        let is_pointer = kernel.get_arg_address_qualifier(index)? != CL_KERNEL_ARG_ADDRESS_PRIVATE;
        ParameterType::from_opencl(&kernel.get_arg_type_name(index)?, is_pointer)
            .check_argument(index as usize, argument)?;
    }
    Ok(())
}

impl Device for OpenClDevice {
    fn load_kernel_checked(
        &mut self,
        program: &KernelProgram,
        arguments: Option<&[ArgumentType]>,
    ) -> Result<()> {
        if !self.kernels.contains_key(program) {
            if self.kernels.len() == MAX_CACHED_KERNELS {
                self.kernels.clear();
            }
            let kernel = self.build_kernel(program)?;
            arguments.map_or(Ok(()), |arguments| check_arguments(&kernel, arguments))?;
            self.kernels.insert(program.clone(), Rc::new(kernel));
        }
        self.current_kernel = self.kernels.get(program).cloned();
        Ok(())
    }

    fn set_scalar(&mut self, index: usize, bytes: &[u8]) {
        self.arguments.insert(index, BoundArgument::Scalar(bytes.to_vec()));
    }

    fn supports_unmapped_margins(&self) -> bool {
        self.is_cpu
    }

    fn allocate(&mut self, index: usize, layout: BufferLayout) -> Result<()> {
        if !matches!(self.arguments.get(&index), Some(&BoundArgument::Buffer(_, current_layout)) if current_layout == layout)
        {
            self.arguments.remove(&index);
            let allocation = self.create_allocation(layout);
            let allocation = allocation.with_context(|| {
                format!("cannot allocate {} bytes on the device", layout.total_size)
            })?;
            self.arguments.insert(index, BoundArgument::Buffer(allocation, layout));
        }
        Ok(())
    }

    fn write_at(&mut self, index: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let Some(BoundArgument::Buffer(Allocation { buffer, .. }, _)) =
            self.arguments.get_mut(&index)
        else {
            bail!("argument {index} is not a buffer")
        };
        // SAFETY: the bytes outlive the wait, and the driver checks the range.
        unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, offset, bytes, &[]) }?
            .wait()?;
        Ok(())
    }

    fn read_at(&mut self, index: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let Some(BoundArgument::Buffer(Allocation { buffer, .. }, _)) = self.arguments.get(&index)
        else {
            bail!("argument {index} is not a buffer")
        };
        // SAFETY: the call blocks, and the driver checks the range.
        unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, bytes, &[]) }?;
        Ok(())
    }

    fn run(&mut self, config: &LaunchConfig) -> Result<f64, RunError> {
        let event = self.launch(config).map_err(RunError::Launch)?;
        wait_for_kernel(&event).map_err(RunError::Execution)
    }
}
