//! A graph's library, loaded into this process with arrays for its inputs and outputs.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::CInterface;
use crate::{Graph, GraphIo, Tensor, TensorType};

type Instance = *mut c_void;

/// The allocation unit of the input and output arrays, which aligns them to 64 bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

pub struct LoadedLibrary {
    instance: Instance,
    run_function: unsafe extern "C" fn(Instance, *const *mut c_void) -> c_int,
    close_function: unsafe extern "C" fn(Instance),
    /// The inputs, then the outputs.
    arrays: Vec<(TensorType, Vec<CacheLine>)>,
    input_count: usize,
    /// The status of the last run.
    status: c_int,
    error_messages: Vec<String>,
    kernel_times: Vec<f64>,
    _library: libloading::Library,
}

impl LoadedLibrary {
    /// `inputs` are in the order of `graph.inputs`. `class_count` must be `Some` for a library with
    /// kernel timers, and `None` for any other.
    pub(crate) fn open(
        path: &Path,
        interface: &CInterface,
        graph: &Graph,
        inputs: &[Tensor],
        thread_count: usize,
        class_count: Option<usize>,
    ) -> Result<LoadedLibrary> {
        ensure!(
            inputs.iter().map(Tensor::ty).eq(graph.inputs.iter().map(|io| &io.ty)),
            "the input tensors do not match the types of the graph's inputs"
        );
        let allocate = |io: &GraphIo| {
            let cache_lines = bytemuck::try_zeroed_vec::<CacheLine>(
                io.ty.byte_size().div_ceil(size_of::<CacheLine>()),
            )
            .ok();
            let cache_lines = cache_lines.with_context(|| {
                format!("not enough memory for the {} array of {}", io.ty, io.name)
            })?;
            Ok((io.ty.clone(), cache_lines))
        };
        let mut arrays =
            graph.inputs.iter().chain(&graph.outputs).map(allocate).collect::<Result<Vec<_>>>()?;
        let error_messages =
            graph.status.iter().flat_map(|status| status.messages.clone()).collect();
        for ((_, cache_lines), input) in arrays.iter_mut().zip(inputs) {
            bytemuck::cast_slice_mut(cache_lines)[..input.bytes().len()]
                .copy_from_slice(input.bytes());
        }
        let get_symbol = |function: &str| format!("{}_{function}", interface.prefix);
        let mut kernel_times = vec![0.0; class_count.unwrap_or(0)];
        // SAFETY: the library was built for `interface`, whose template declares these signatures. While
        // the instance is open, the library stays loaded and `kernel_times` is never reallocated.
        unsafe {
            let library = libloading::Library::new(path)?;
            let (run_function, close_function) =
                (*library.get(get_symbol("run_list"))?, *library.get(get_symbol("close"))?);
            let instance = library
                .get::<unsafe extern "C" fn(c_int) -> Instance>(get_symbol("open"))?(
                thread_count as c_int,
            );
            ensure!(!instance.is_null(), "not enough memory for the graph's arena");
            if class_count.is_some() {
                library.get::<unsafe extern "C" fn(Instance, *mut f64)>(get_symbol(
                    "set_kernel_times",
                ))?(instance, kernel_times.as_mut_ptr());
            }
            Ok(LoadedLibrary {
                instance,
                run_function,
                close_function,
                arrays,
                input_count: inputs.len(),
                status: 0,
                error_messages,
                kernel_times,
                _library: library,
            })
        }
    }

    /// Runs the graph once, and returns the elapsed time in seconds.
    pub fn run(&mut self) -> f64 {
        let pointers: Vec<*mut c_void> = self
            .arrays
            .iter_mut()
            .map(|(_, cache_lines)| cache_lines.as_mut_ptr().cast())
            .collect();
        self.kernel_times.fill(0.0);
        let start = Instant::now();
        // SAFETY: `pointers` has an array of the declared size for each input and output.
        self.status = unsafe { (self.run_function)(self.instance, pointers.as_ptr()) };
        start.elapsed().as_secs_f64()
    }

    /// The seconds that each kernel class took in the last run.
    pub fn kernel_times(&self) -> &[f64] {
        &self.kernel_times
    }

    /// Fails with the graph's error message if the last run failed.
    pub fn check_status(&self) -> Result<()> {
        match usize::try_from(self.status - 1) {
            Ok(index) => bail!("the graph failed {}", self.error_messages[index]),
            Err(_) => Ok(()),
        }
    }

    pub fn read_outputs(&self) -> Result<Vec<Tensor>> {
        self.check_status()?;
        let to_tensor = |(ty, cache_lines): &(TensorType, Vec<CacheLine>)| {
            Tensor::new(
                ty.clone(),
                bytemuck::cast_slice::<_, u8>(cache_lines)[..ty.byte_size()].to_vec(),
            )
        };
        self.arrays[self.input_count..].iter().map(to_tensor).collect()
    }
}

impl Drop for LoadedLibrary {
    fn drop(&mut self) {
        // SAFETY: the instance is open, and is not used again.
        unsafe { (self.close_function)(self.instance) }
    }
}
