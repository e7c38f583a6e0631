//! The back ends, and the device that each one uses.

use abc_device::{Api, DeviceInfo, nvrtc, select_device};
use anyhow::Result;
use serde::Serialize;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Cpu,
    OpenCl,
    Cuda,
}

impl Backend {
    pub(crate) fn from_device(device: &DeviceInfo) -> Backend {
        match device.api {
            Api::Cuda => Backend::Cuda,
            Api::OpenCl => Backend::OpenCl,
        }
    }

    /// Returns the first device of `backend`. If `backend` is `None`, returns the first device of
    /// each available API.
    pub(crate) fn find_devices(backend: Option<Backend>) -> Result<Vec<DeviceInfo>> {
        Ok(match backend {
            Some(Backend::Cpu) => Vec::new(),
            Some(Backend::OpenCl) => vec![select_device(None, Api::OpenCl)?],
            Some(Backend::Cuda) => vec![select_device(None, Api::Cuda)?],
            None => Api::ALL
                .into_iter()
                .flat_map(|api| select_device(None, api))
                .filter(|device| device.api != Api::Cuda || nvrtc::get_version().is_ok())
                .collect(),
        })
    }
}
