//! Selects the back end for a convolution, and runs it there.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use abc_device::{Device, DeviceInfo};
use anyhow::{Result, ensure};

use crate::backend::Backend;
use crate::cpu::CpuPlan;
use crate::filter::Filter;
use crate::image::{Image, allocate_zeroed};
use crate::problem::ConvolutionProblem;
use crate::sample::{OutputSample, Sample};
use crate::tuning_cache::TuningCache;

/// The approximate time to initialise a driver and compile a kernel.
const DEVICE_STARTUP_SECONDS: f64 = 0.5;
/// Throughput estimates for a GPU that has no entry in the tuning cache. A tap is one
/// multiply-add with a filter weight, and a unit is a compute unit.
const TRANSFER_BYTES_PER_SECOND: f64 = 6e9;
const TAPS_PER_SECOND_PER_UNIT: f64 = 2e10;

/// Convolves `image` with `filter`. If `backend` is `None`, uses the fastest available back end,
/// counting transfer time.
pub fn convolve<I: Sample, O: OutputSample>(
    image: Image<I>,
    filter: &Filter,
    backend: Option<Backend>,
) -> Result<Vec<O>> {
    let mut output = allocate_zeroed(image.samples.len());
    Convolver::new(backend).convolve(image, filter, &mut output)?;
    Ok(output)
}

/// Keeps devices open and kernels compiled between convolutions.
pub struct Convolver {
    pub(crate) backend: Option<Backend>,
    /// The directory of the tuning cache. The default is `~/.cache/abc`.
    pub cache_directory: Option<PathBuf>,
    /// The thread limit of the CPU back end. The default is no limit.
    pub max_threads: Option<NonZeroUsize>,
    /// Discovered on first use if `backend` is set, and otherwise once `total_cpu_seconds` exceeds
    /// [`DEVICE_STARTUP_SECONDS`].
    devices: Option<Vec<DeviceEntry>>,
    /// The estimated CPU time of all calls so far, including the current one.
    total_cpu_seconds: f64,
}

struct DeviceEntry {
    info: DeviceInfo,
    /// Opened on first use.
    device: Option<Box<dyn Device>>,
}

impl Convolver {
    pub fn new(backend: Option<Backend>) -> Convolver {
        Convolver {
            backend,
            cache_directory: abc_support::files::get_default_cache_directory().ok(),
            max_threads: None,
            devices: None,
            total_cpu_seconds: 0.0,
        }
    }

    /// Fills `output`, which has the image's layout, and returns the back end that was used.
    pub fn convolve<I: Sample, O: OutputSample>(
        &mut self,
        image: Image<I>,
        filter: &Filter,
        output: &mut [O],
    ) -> Result<Backend> {
        ensure!(
            output.len() == image.samples.len(),
            "the output has {} samples, expected {}",
            output.len(),
            image.samples.len()
        );
        let plan = CpuPlan::new(filter, image.shape, self.max_threads);
        self.total_cpu_seconds += plan.estimate_seconds();
        self.discover_devices_if_needed()?;
        if let Some(devices) = self.devices.as_mut().filter(|devices| !devices.is_empty()) {
            let problem = ConvolutionProblem::<I, O>::new(image, filter);
            let cache = TuningCache::load(self.cache_directory.as_deref(), &problem);
            let cpu_seconds = cache.cpu_seconds.unwrap_or(plan.estimate_seconds());
            let estimates =
                devices.iter().map(|entry| estimate_device_seconds(&entry.info, &problem, &cache));
            let (index, device_seconds) = estimates
                .enumerate()
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .expect("there is a device");
            tracing::debug!(
                cpu_seconds,
                device_seconds,
                "the fastest device is {}",
                devices[index].info
            );
            if self.backend.is_some() || device_seconds < cpu_seconds {
                match devices[index].convolve(&problem, &cache, image, output) {
                    Err(error) if self.backend.is_none() => {
                        tracing::info!("falling back to the CPU: {error:#}");
                        devices.remove(index);
                    }
                    result => return result,
                }
            }
        }
        plan.run(image, output);
        Ok(Backend::Cpu)
    }

    fn discover_devices_if_needed(&mut self) -> Result<()> {
        let is_needed = self.backend.is_some() || self.total_cpu_seconds > DEVICE_STARTUP_SECONDS;
        if self.devices.is_none() && is_needed {
            let devices = Backend::find_devices(self.backend)?.into_iter();
            self.devices = Some(devices.map(|info| DeviceEntry { info, device: None }).collect());
        }
        Ok(())
    }
}

fn estimate_device_seconds<I: Sample, O: OutputSample>(
    device: &DeviceInfo,
    problem: &ConvolutionProblem<I, O>,
    cache: &TuningCache,
) -> f64 {
    let (input, output) = problem.get_device_types(true);
    let tap_count = if problem.is_separable() {
        problem.filter.rows + problem.filter.columns
    } else {
        problem.filter.weights.len()
    };
    let seconds_per_sample = (input.size() + output.size()) as f64 / TRANSFER_BYTES_PER_SECOND
        + tap_count as f64 / TAPS_PER_SECOND_PER_UNIT / device.compute_units as f64;
    // A device that is not a GPU runs on the host's CPU, so transfers make it the slower choice.
    let estimate = if device.is_gpu {
        seconds_per_sample * problem.shape.sample_count() as f64
    } else {
        f64::INFINITY
    };
    cache.find_entry(device, problem).map_or(estimate, |entry| entry.seconds)
}

impl DeviceEntry {
    fn convolve<I: Sample, O: OutputSample>(
        &mut self,
        problem: &ConvolutionProblem<I, O>,
        cache: &TuningCache,
        image: Image<I>,
        output: &mut [O],
    ) -> Result<Backend> {
        let cached_settings = cache.find_entry(&self.info, problem).map(|entry| entry.settings);
        let settings =
            cached_settings.unwrap_or_else(|| problem.choose_default_settings(&self.info));
        let device = self.device.take().map_or_else(|| self.info.open(), Ok)?;
        problem.run(self.device.insert(device).as_mut(), &settings, image, output)?;
        Ok(Backend::from_device(&self.info))
    }
}
