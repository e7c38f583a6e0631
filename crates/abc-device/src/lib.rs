//! OpenCL and CUDA devices behind one interface, [`Device`].
//!
//! The drivers and NVRTC are loaded with `dlopen` on first use, so abc runs without them.

mod cuda;
mod device;
mod discovery;
mod isolation;
pub mod nvrtc;
mod opencl;
mod opencl_c;
mod program;
mod signature;

pub use device::{BufferLayout, Device, DeviceInfo, LaunchConfig, RunError};
pub use discovery::select_device;
pub use program::{Api, KernelProgram};
pub use signature::ArgumentType;
