//! A kernel's source code and compiler options.

use serde::{Deserialize, Serialize};

/// A device API, or the kernel language that belongs to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    Cuda,
    OpenCl,
}

impl Api {
    pub const ALL: [Api; 2] = [Api::Cuda, Api::OpenCl];
}

/// The input of a kernel's compilation. The postcard encoding is part of the kernel tuner's journal key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelProgram {
    /// A CUDA device also accepts OpenCL C, which is translated to CUDA C++.
    pub language: Api,
    pub source: String,
    pub kernel_name: String,
    pub options: Vec<String>,
}
