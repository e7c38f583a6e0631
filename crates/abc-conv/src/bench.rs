//! `abc conv bench`: times each back end, and breaks down each device's speed-up by optimisation.

use abc_device::{Api, DeviceInfo, KernelProgram, LaunchConfig};
use abc_report::{StackedBar, draw_stacked_bars};
use anyhow::Result;
use serde::Serialize;

use crate::backend::Backend;
use crate::convolver::Convolver;
use crate::filter::Filter;
use crate::image::ImageShape;
use crate::problem::ConvolutionTiming;
use crate::reference_case::ReferenceCase;
use crate::sample::OutputSample;
use crate::settings::KernelSettings;
use crate::tuning::TuningOptions;
use crate::tuning_cache::TuningCache;

/// The title of the last panel. It also identifies a chart that abc wrote and may overwrite.
const SUMMARY_PANEL_TITLE: &str = "Each back end at its best";
/// The buffer size of the bandwidth measurement. It exceeds the size of any hardware cache.
const COPIED_BYTES: usize = 256 << 20;
const COPY_KERNEL_SOURCE: &str =
    "__kernel void copy(__global float4 *restrict out, __global const float4 *restrict in) {
      out[get_global_id(0)] = in[get_global_id(0)];
}";

#[derive(Serialize)]
pub struct BackendComparison {
    pub cpu: ConvolutionTiming,
    pub devices: Vec<OptimizationBreakdown>,
}

#[derive(Serialize)]
pub struct OptimizationBreakdown {
    pub backend: Backend,
    pub device: DeviceInfo,
    pub settings: KernelSettings,
    /// The first stage is the naive kernel. Each later one adds one of the tuned kernel's optimisations.
    #[serde(rename = "steps")]
    pub stages: Vec<BreakdownStage>,
    /// The optimisations that the tuned kernel does not use.
    #[serde(rename = "unused")]
    pub unused_optimizations: Vec<&'static str>,
    /// The naive kernel's time divided by the tuned kernel's, excluding transfers.
    pub speed_up: f64,
    /// The tuned kernel's memory throughput, as a fraction of a copy kernel's.
    #[serde(rename = "share_of_bandwidth")]
    pub bandwidth_fraction: f64,
}

#[derive(Serialize)]
pub struct BreakdownStage {
    pub name: &'static str,
    #[serde(flatten)]
    pub timing: ConvolutionTiming,
    /// This stage's fraction of the logarithm of the total speed-up, including transfers.
    #[serde(rename = "share")]
    pub speedup_fraction: f64,
}

impl Convolver {
    /// Convolves a random greyscale image. Stores the tuning results, as [`Convolver::tune`] does.
    pub fn run_benchmark(
        &self,
        (width, height): (usize, usize),
        has_u8_output: bool,
        filter: &Filter,
        options: &TuningOptions,
    ) -> Result<BackendComparison> {
        let compare = if has_u8_output {
            Self::compare_backends::<u8>
        } else {
            Self::compare_backends::<f32>
        };
        compare(self, ImageShape::new(height, width, 1)?, filter, options)
    }

    fn compare_backends<O: OutputSample>(
        &self,
        shape: ImageShape,
        filter: &Filter,
        options: &TuningOptions,
    ) -> Result<BackendComparison> {
        let case = ReferenceCase::<u8, O>::new(shape, filter);
        let (mut cache, cpu) = (
            TuningCache::load(self.cache_directory.as_deref(), &case.problem),
            case.time_on_cpu(self.max_threads)?,
        );
        cache.cpu_seconds = Some(cpu.total());
        let breakdowns = Backend::find_devices(self.backend)?
            .into_iter()
            .map(|device| measure_breakdown(&case, device, &mut cache, options));
        let devices = breakdowns.collect::<Result<Vec<_>>>()?;
        if let Some(directory) = self.cache_directory.as_deref().filter(|_| !devices.is_empty()) {
            cache.save(directory, &case.problem)?;
        }
        Ok(BackendComparison { cpu, devices })
    }
}

fn measure_breakdown<O: OutputSample>(
    case: &ReferenceCase<u8, O>,
    device_info: DeviceInfo,
    cache: &mut TuningCache,
    options: &TuningOptions,
) -> Result<OptimizationBreakdown> {
    let mut device = device_info.open()?;
    let tuned_settings = case.tune_device(&device_info, device.as_mut(), cache, options)?;
    let (stages, unused_optimizations) =
        measure_stages(&tuned_settings, |settings| case.time_on_device(device.as_mut(), settings))?;
    let (naive, tuned) = (stages[0].timing, stages[stages.len() - 1].timing);
    let (input, output) = case.problem.get_device_types(tuned_settings.narrow_types);
    let byte_count = case.problem.shape.sample_count() * (input.size() + output.size());
    let copy_bandwidth = measure_copy_bandwidth(&device_info)?;
    Ok(OptimizationBreakdown {
        backend: Backend::from_device(&device_info),
        device: device_info,
        settings: tuned_settings,
        stages,
        unused_optimizations,
        speed_up: naive.kernel / tuned.kernel,
        bandwidth_fraction: byte_count as f64 / tuned.kernel / copy_bandwidth,
    })
}

/// Times the naive settings, then enables the optimisations of `tuned_settings` one at a time.
/// Also returns the names of the optimisations that `tuned_settings` does not use.
fn measure_stages(
    tuned_settings: &KernelSettings,
    mut time_settings: impl FnMut(&KernelSettings) -> Result<ConvolutionTiming>,
) -> Result<(Vec<BreakdownStage>, Vec<&'static str>)> {
    let (mut settings, mut unused_optimizations) = (KernelSettings::NAIVE, Vec::new());
    let naive = time_settings(&settings)?;
    let mut stages = vec![BreakdownStage { name: "naive", timing: naive, speedup_fraction: 0.0 }];
    let mut latest = naive;
    for (name, copy_setting) in KernelSettings::OPTIMIZATIONS {
        let previous_settings = settings;
        copy_setting(&mut settings, tuned_settings);
        if settings == previous_settings {
            unused_optimizations.push(name);
        } else {
            let timing = time_settings(&settings)?;
            let log_speedup = (latest.total() / timing.total()).ln();
            stages.push(BreakdownStage { name, timing, speedup_fraction: log_speedup });
            latest = timing;
        }
    }
    let total_log_speedup = (naive.total() / latest.total()).ln();
    stages[1..].iter_mut().for_each(|stage| stage.speedup_fraction /= total_log_speedup);
    Ok((stages, unused_optimizations))
}

/// Returns the number of bytes that a copy kernel reads and writes per second.
fn measure_copy_bandwidth(device_info: &DeviceInfo) -> Result<f64> {
    let mut device = device_info.open()?;
    let bytes = COPIED_BYTES.min(device_info.memory_bytes / 8).next_multiple_of(1 << 16);
    device.load_kernel(&KernelProgram {
        language: Api::OpenCl,
        source: COPY_KERNEL_SOURCE.to_owned(),
        kernel_name: "copy".to_owned(),
        options: Vec::new(),
    })?;
    device.allocate_unguarded(0, bytes)?;
    device.write(1, &vec![1; bytes])?;
    let launch = LaunchConfig::from_threads(&[bytes / 16], None);
    let min_seconds = (0..4).try_fold(f64::INFINITY, |min_seconds, _| {
        device.run(&launch).map(|time| min_seconds.min(time))
    })?;
    Ok(2.0 * bytes as f64 / min_seconds)
}

impl BackendComparison {
    /// Whether `bytes` came from [`BackendComparison::render_chart`].
    pub fn is_chart(bytes: &[u8]) -> bool {
        bytes.starts_with(b"<svg") && String::from_utf8_lossy(bytes).contains(SUMMARY_PANEL_TITLE)
    }

    /// An SVG image, with a panel for each device and one that compares the back ends.
    pub fn render_chart(&self) -> Result<String> {
        let create_bar = |label: String, timing: &ConvolutionTiming, note: String| {
            let note = format!("{:.3} + {:.3}{note}", 1e3 * timing.kernel, 1e3 * timing.transfer);
            StackedBar { label, segments: vec![1e3 * timing.kernel, 1e3 * timing.transfer], note }
        };
        let create_panel = |breakdown: &OptimizationBreakdown| {
            let stage_bar = |(index, stage): (usize, &BreakdownStage)| match index {
                0 => create_bar(stage.name.to_owned(), &stage.timing, String::new()),
                _ => create_bar(
                    format!("+ {}", stage.name),
                    &stage.timing,
                    format!(" ({:.0}% of the speed-up)", 100.0 * stage.speedup_fraction),
                ),
            };
            (
                breakdown.device.to_string(),
                breakdown.stages.iter().enumerate().map(stage_bar).collect(),
            )
        };
        let best = self.devices.iter().map(|breakdown| {
            (breakdown.backend, breakdown.stages[breakdown.stages.len() - 1].timing)
        });
        let best = best
            .chain([(Backend::Cpu, self.cpu)])
            .map(|(backend, timing)| create_bar(backend.to_string(), &timing, String::new()));
        let panels: Vec<_> = self
            .devices
            .iter()
            .map(create_panel)
            .chain([(SUMMARY_PANEL_TITLE.to_owned(), best.collect())])
            .collect();
        draw_stacked_bars(&panels, &["kernel", "transfers"], "milliseconds")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_gets_its_fraction_of_the_logarithmic_speedup() {
        let tuned = KernelSettings { narrow_types: true, lanes: 8, ..KernelSettings::NAIVE };
        let (stages, unused_optimizations) = measure_stages(&tuned, |settings| {
            let speedup = settings.lanes * if settings.narrow_types { 2 } else { 1 };
            Ok(ConvolutionTiming { transfer: 0.0, kernel: 1.0 / speedup as f64 })
        })
        .unwrap();
        let fractions: Vec<_> = stages
            .iter()
            .map(|stage| format!("{} {:.2}", stage.name, stage.speedup_fraction))
            .collect();
        assert_eq!(fractions, ["naive 0.00", "narrow transfers 0.25", "vector width 0.75"]);
        assert_eq!(unused_optimizations.len(), 9);
    }
}
