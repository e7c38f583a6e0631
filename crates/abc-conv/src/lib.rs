//! Convolves images on the CPU, or on an OpenCL or CUDA device.
//!
//! `out(r, c) = Σ in(r + k − h, c + l − h) · f(k, l)`, where `h` is half the filter's size, rounded
//! down, and pixels outside the image are 0.
//!
//! ```
//! use abc_conv::{Filter, Image, convolve};
//!
//! let image = Image::new(&[1u8, 2, 3, 4, 5, 6], 2, 3, 1)?;
//! let filter: Filter = "0 0 0\n-1 0 1\n0 0 0".parse()?;
//! let sums: Vec<f32> = convolve(image, &filter, None)?;
//! assert_eq!(sums, [2.0, 2.0, -2.0, 5.0, 2.0, -5.0]);
//! # anyhow::Ok(())
//! ```

mod backend;
pub mod bench;
mod convolver;
mod cpu;
mod declared_size;
mod filter;
mod filter_file;
mod image;
mod image_io;
mod problem;
mod reference_case;
mod sample;
mod settings;
mod tuning;
mod tuning_cache;

pub use backend::Backend;
pub use convolver::{Convolver, convolve};
pub use filter::Filter;
pub use image::Image;
pub use image_io::{DecodedImage, OutputFormat, PixelBuffer};
pub use problem::{ConvolutionProblem, ConvolutionTiming};
pub use sample::{OutputSample, Sample};
pub use settings::KernelSettings;
pub use tuning::TuningOptions;
