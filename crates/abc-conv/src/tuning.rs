//! Tunes the convolution kernel's settings with the kernel tuner.

use std::time::Duration;

use abc_device::{Device, DeviceInfo};
use abc_kernel::{
    Configuration, KernelTuner, KernelVariant, KernelWorkload, ParameterSpace, ParameterValue,
    TuningProblem,
};
use abc_search::{Journal, Strategy};
use abc_support::{CancellationToken, Clock};
use anyhow::{Context, Result};

use crate::backend::Backend;
use crate::convolver::Convolver;
use crate::filter::Filter;
use crate::image::Image;
use crate::problem::ConvolutionProblem;
use crate::reference_case::ReferenceCase;
use crate::sample::{OutputSample, Sample};
use crate::settings::KernelSettings;
use crate::tuning_cache::{CacheEntry, TuningCache};

/// The part of a candidate's timeout that is for compiling it.
const BUILD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct TuningOptions {
    /// The search time for each device. If it is zero, the current settings are only timed.
    pub budget: Duration,
    /// The maximum number of candidates that are compiled in parallel.
    pub jobs: usize,
    /// Ends a search early, with the best settings so far.
    pub cancellation: CancellationToken,
}

impl<I: Sample, O: OutputSample> ReferenceCase<I, O> {
    /// Searches from the cached or default settings, and stores the result in `cache`.
    pub fn tune_device(
        &self,
        device_info: &DeviceInfo,
        device: &mut dyn Device,
        cache: &mut TuningCache,
        options: &TuningOptions,
    ) -> Result<KernelSettings> {
        let entry = cache.find_entry(device_info, &self.problem);
        let mut settings = entry.map_or_else(
            || self.problem.choose_default_settings(device_info),
            |entry| entry.settings,
        );
        if !options.budget.is_zero() {
            settings = self.search_settings(device_info, device, settings, options)?;
        }
        cache.insert_entry(
            device_info,
            CacheEntry { seconds: self.time_on_device(device, &settings)?.total(), settings },
        );
        Ok(settings)
    }

    fn search_settings(
        &self,
        device_info: &DeviceInfo,
        device: &mut dyn Device,
        initial_settings: KernelSettings,
        options: &TuningOptions,
    ) -> Result<KernelSettings> {
        let [wide, narrow] = [false, true].map(|narrow_types| {
            self.time_on_device(device, &KernelSettings { narrow_types, ..initial_settings })
        });
        let timings = [wide?, narrow?];
        let min_transfer = timings[0].transfer.min(timings[1].transfer);
        let space = SettingsSpace {
            problem: &self.problem,
            device: device_info,
            parameters: build_parameter_space(&self.problem, &initial_settings)?,
            initial_settings,
            transfer_overheads: timings.map(|timing| timing.transfer - min_transfer),
        };
        let argument_lists = vec![self.build_arguments(false), self.build_arguments(true)];
        let workload = KernelWorkload {
            argument_lists,
            reference: None,
            tolerance: self.compute_tolerance(),
            include_directory: "/".into(),
        };
        let tuner = KernelTuner {
            device: device_info.clone(),
            budget: options.budget,
            timeout: BUILD_TIMEOUT + Duration::from_secs_f64(10.0 * timings[1].total()),
            strategy: Strategy::Guided,
            seed: 0,
            jobs: options.jobs,
            clock: Clock::system(),
            cancellation: options.cancellation.clone(),
        };
        let summary = tuner.tune(&space, &workload, &[], &Journal::in_memory()?)?;
        Ok(KernelSettings::from_configuration(&summary.parameters))
    }
}

/// Each parameter's first value is the one in `initial_settings`, so those are the search's baseline.
fn build_parameter_space<I: Sample, O: OutputSample>(
    problem: &ConvolutionProblem<I, O>,
    initial_settings: &KernelSettings,
) -> Result<ParameterSpace> {
    let list_values = |(name, initial_value): (String, ParameterValue)| {
        let numbers: &[i64] = match name.as_str() {
            "BAKE" => &[0, 1, 2],
            "BLOCK_X" => &[0, 4, 8, 16, 32, 64, 128, 256],
            "BLOCK_Y" => &[0, 1, 2, 4, 8, 16],
            "THREAD_ROWS" => &[1, 2, 4, 8],
            "LANES" => &[1, 2, 4, 8, 16],
            _ => &[],
        };
        let is_boolean = numbers.is_empty() && (name != "TRIM" || problem.has_zero_border());
        let booleans = [false, true].into_iter().filter(|_| is_boolean).map(ParameterValue::Bool);
        (
            name,
            [initial_value]
                .into_iter()
                .chain(numbers.iter().copied().map(ParameterValue::Integer))
                .chain(booleans)
                .collect(),
        )
    };
    ParameterSpace::new(initial_settings.to_configuration().0.into_iter().map(list_values))
}

/// The settings of one convolution on one device, as a search space.
struct SettingsSpace<'a, I, O> {
    problem: &'a ConvolutionProblem<I, O>,
    device: &'a DeviceInfo,
    parameters: ParameterSpace,
    initial_settings: KernelSettings,
    /// The transfer time without and with `narrow_types`, minus the smaller of the two.
    transfer_overheads: [f64; 2],
}

impl<I: Sample, O: OutputSample> TuningProblem for SettingsSpace<'_, I, O> {
    fn parameters(&self) -> &ParameterSpace {
        &self.parameters
    }

    fn meets_constraints(&self, configuration: &Configuration) -> bool {
        self.problem
            .supports_settings(&KernelSettings::from_configuration(configuration), self.device)
    }

    fn build_variant(&self, configuration: &Configuration) -> Result<KernelVariant> {
        let settings = KernelSettings::from_configuration(configuration);
        let argument_list_index = usize::from(settings.narrow_types);
        Ok(KernelVariant {
            program: self.problem.build_program(&settings),
            launch: self.problem.build_launch_config(&settings),
            argument_list_index,
            overhead_seconds: self.transfer_overheads[argument_list_index],
        })
    }

    /// Suggests neighbours of the initial settings, since most other settings are far slower and
    /// would use up the budget.
    fn suggest_configurations(&self) -> Vec<Configuration> {
        let initial = self.initial_settings;
        let neighbors = [
            KernelSettings { thread_rows: 2, ..initial },
            KernelSettings { thread_rows: 8, ..initial },
            KernelSettings {
                tile: true,
                hoist_bounds_checks: false,
                block_x: 16,
                block_y: 8,
                ..initial
            },
            KernelSettings { block_x: 256, block_y: 1, ..initial },
            KernelSettings { lanes: if self.device.is_gpu { 4 } else { 8 }, ..initial },
            KernelSettings { specialization_level: 1, unroll: false, ..initial },
        ];
        neighbors.into_iter().map(KernelSettings::to_configuration).collect()
    }
}

impl Convolver {
    /// Tunes each device for this image shape and kind of filter, and stores the results in the cache.
    pub fn tune<I: Sample, O: OutputSample>(
        &self,
        image: Image<I>,
        filter: &Filter,
        options: &TuningOptions,
    ) -> Result<()> {
        let directory = self
            .cache_directory
            .as_deref()
            .context("no cache directory for the tuning results: set HOME, or pass --cache")?;
        let case = ReferenceCase::<I, O>::new(image.shape, filter);
        let mut cache = TuningCache::load(Some(directory), &case.problem);
        cache.cpu_seconds = Some(case.time_on_cpu(self.max_threads)?.total());
        for device in Backend::find_devices(self.backend)? {
            case.tune_device(&device, device.open()?.as_mut(), &mut cache, options)?;
        }
        cache.save(directory, &case.problem)
    }
}
