//! The native part of `abc_compiler.convolve`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::slice;

use abc_conv::{Convolver, Filter, Image, OutputSample, Sample, TuningOptions};
use abc_measure::Core;
use abc_support::signals;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::conversion::{parse_duration, parse_job_count, parse_variant, run_detached};

thread_local! {
    /// One convolver for each back end name, to keep devices open and kernels compiled between calls.
    static CONVOLVERS: RefCell<HashMap<Option<String>, Convolver>> = RefCell::default();
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ConvolveConfig {
    /// Height, width and channel count.
    shape: [usize; 3],
    filter: PyBuffer<f32>,
    backend: Option<String>,
    jobs: Option<usize>,
    budget: Option<f64>,
}

#[derive(FromPyObject)]
pub enum SampleBuffer {
    U8(PyBuffer<u8>),
    F32(PyBuffer<f32>),
    U16(PyBuffer<u16>),
}

#[pyfunction]
pub fn convolve(
    py: Python,
    image: SampleBuffer,
    output: SampleBuffer,
    config: ConvolveConfig,
) -> PyResult<()> {
    match image {
        SampleBuffer::U8(image) => config.dispatch_output(py, &image, output),
        SampleBuffer::U16(image) => config.dispatch_output(py, &image, output),
        SampleBuffer::F32(image) => config.dispatch_output(py, &image, output),
    }
}

impl ConvolveConfig {
    fn dispatch_output<I: Sample + Element>(
        self,
        py: Python,
        image: &PyBuffer<I>,
        output: SampleBuffer,
    ) -> PyResult<()> {
        match output {
            SampleBuffer::U8(output) => self.run(py, image, &output),
            SampleBuffer::U16(output) => self.run(py, image, &output),
            SampleBuffer::F32(output) => self.run(py, image, &output),
        }
    }

    fn run<I: Sample + Element, O: OutputSample + Element>(
        self,
        py: Python,
        image: &PyBuffer<I>,
        output: &PyBuffer<O>,
    ) -> PyResult<()> {
        let &[rows, columns] = self.filter.shape() else {
            return Err(PyTypeError::new_err("filter must have two dimensions"));
        };
        if !image.is_c_contiguous() || !output.is_c_contiguous() || output.readonly() {
            return Err(PyTypeError::new_err(
                "image and output must be C-contiguous, and output must be writable",
            ));
        }
        // SAFETY: each buffer has `item_count` aligned items, and stays valid while it is held. The
        // Python caller has just allocated `output`, so nothing else refers to it.
        let (samples, output) = unsafe {
            (
                slice::from_raw_parts(image.buf_ptr().cast::<I>(), image.item_count()),
                slice::from_raw_parts_mut(output.buf_ptr().cast::<O>(), output.item_count()),
            )
        };
        let weights = self.filter.to_vec(py)?;
        let ConvolveConfig {
            shape: [height, width, channels],
            backend: backend_name,
            jobs,
            budget,
            ..
        } = self;
        run_detached(py, || {
            let backend = backend_name.as_deref().map(parse_variant).transpose()?;
            let image = Image::new(samples, height, width, channels)?;
            let filter = Filter::new(rows, columns, weights)?;
            CONVOLVERS.with_borrow_mut(|convolvers| {
                let convolver =
                    convolvers.entry(backend_name).or_insert_with(|| Convolver::new(backend));
                convolver.max_threads = parse_job_count(jobs)?;
                if let Some(budget) = budget.map(parse_duration).transpose()? {
                    let jobs = Core::list_available(jobs)?.len();
                    signals::with_handlers(|token| {
                        let options = TuningOptions { budget, jobs, cancellation: token.clone() };
                        convolver.tune::<I, O>(image, &filter, &options)
                    })??;
                }
                convolver.convolve(image, &filter, output).map(drop)
            })
        })
    }
}
