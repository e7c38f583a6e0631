//! The tuning cache: one TOML file for each problem shape, with an entry for each device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abc_device::DeviceInfo;
use abc_support::files;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::problem::ConvolutionProblem;
use crate::sample::{OutputSample, Sample};
use crate::settings::KernelSettings;

const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TuningCache {
    version: u32,
    #[serde(rename = "cpu")]
    pub cpu_seconds: Option<f64>,
    devices: BTreeMap<String, CacheEntry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CacheEntry {
    /// The time of one convolution, including transfers.
    pub seconds: f64,
    pub settings: KernelSettings,
}

fn get_cache_path<I: Sample, O: OutputSample>(
    directory: &Path,
    problem: &ConvolutionProblem<I, O>,
) -> PathBuf {
    let (shape, filter) = (problem.shape, &problem.filter);
    let image = format!(
        "{}x{}x{}-{}-{}",
        shape.width,
        shape.height,
        shape.channels,
        I::ELEMENT,
        O::ELEMENT
    );
    let kind = if problem.is_separable() { "separable" } else { "taps" };
    directory.join("conv").join(format!(
        "{image}-{}x{}-{}-{kind}.toml",
        filter.rows,
        filter.columns,
        filter.taps().count()
    ))
}

fn get_device_key(device: &DeviceInfo) -> String {
    format!("{} {} {}", device.api, device.name, device.driver)
}

impl TuningCache {
    /// A missing or unreadable file gives an empty cache, since that only affects speed.
    pub fn load<I: Sample, O: OutputSample>(
        directory: Option<&Path>,
        problem: &ConvolutionProblem<I, O>,
    ) -> TuningCache {
        directory
            .and_then(|directory| {
                files::read_toml(&get_cache_path(directory, problem), FORMAT_VERSION).ok()
            })
            .unwrap_or_default()
    }

    pub fn save<I: Sample, O: OutputSample>(
        mut self,
        directory: &Path,
        problem: &ConvolutionProblem<I, O>,
    ) -> Result<()> {
        self.version = FORMAT_VERSION;
        files::write_atomically(
            &get_cache_path(directory, problem),
            toml::to_string(&self)?.as_bytes(),
        )
    }

    /// Ignores an entry whose settings are invalid for this filter, since filters share cache files.
    pub fn find_entry<I: Sample, O: OutputSample>(
        &self,
        device: &DeviceInfo,
        problem: &ConvolutionProblem<I, O>,
    ) -> Option<CacheEntry> {
        self.devices
            .get(&get_device_key(device))
            .copied()
            .filter(|entry| problem.supports_settings(&entry.settings, device))
    }

    pub fn insert_entry(&mut self, device: &DeviceInfo, entry: CacheEntry) {
        self.devices.insert(get_device_key(device), entry);
    }
}
