//! Lists, selects and opens devices.

use anyhow::{Context, Result, bail, ensure};

use crate::cuda::{self, CudaDevice};
use crate::device::{Device, DeviceInfo};
use crate::opencl::{self, OpenClDevice};
use crate::program::Api;

impl Api {
    /// Lists GPUs first. If there is no device, the error says what to install.
    pub fn list_devices(self) -> Result<Vec<DeviceInfo>> {
        let mut devices = match self {
            Api::Cuda => cuda::list_devices(),
            Api::OpenCl => opencl::list_devices(),
        }?;
        devices.sort_by_key(|device| !device.is_gpu);
        Ok(devices)
    }
}

/// Finds a device by a `name` such as `opencl` or `cuda:1`, or else the first one for `language`.
pub fn select_device(name: Option<&str>, language: Api) -> Result<DeviceInfo> {
    let Some(name) = name else { return Ok(language.list_devices()?.remove(0)) };
    let api_name = name.split(':').next().unwrap_or_default();
    let Some(api) = Api::ALL.into_iter().find(|api| api.to_string() == api_name) else {
        bail!("invalid device name `{name}`: expected a name such as `opencl` or `cuda:0`");
    };
    ensure!(
        (language, api) != (Api::Cuda, Api::OpenCl),
        "a CUDA kernel cannot run on the device {name}; select a cuda device"
    );
    let mut devices = api.list_devices()?.into_iter();
    devices
        .find(|device| name == api_name || device.id() == name)
        .with_context(|| format!("no device named {name}; `abc kernel devices` lists them"))
}

impl DeviceInfo {
    pub fn open(&self) -> Result<Box<dyn Device>> {
        let device: Result<Box<dyn Device>> = match self.api {
            Api::Cuda => CudaDevice::open(self.index).map(|device| Box::new(device) as _),
            Api::OpenCl => OpenClDevice::open(self.index).map(|device| Box::new(device) as _),
        };
        device.with_context(|| format!("cannot open the device {self}"))
    }
}
