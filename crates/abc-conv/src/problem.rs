//! One convolution on a device: the valid settings, and the kernel and arguments for each.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Instant;

use abc_array::{Array, Element, Number};
use abc_device::{Api, Device, DeviceInfo, KernelProgram, LaunchConfig};
use anyhow::Result;
use serde::Serialize;

use crate::filter::Filter;
use crate::image::{Image, ImageShape};
use crate::sample::{OutputSample, Sample};
use crate::settings::KernelSettings;

const SOURCE: &str = include_str!("convolve.cl");
/// Beyond these limits, compiling takes far longer than the optimisation saves.
const MAX_SPECIALIZED_WEIGHTS: usize = 4096;
const MAX_UNROLLED_OPERATIONS: usize = 1400;
/// The size of a load's bounds check, in the unit of `MAX_UNROLLED_OPERATIONS`.
const BOUNDS_CHECK_OPERATIONS: usize = 10;

/// Times in seconds. `transfer` includes the conversion to and from the device's types.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ConvolutionTiming {
    pub transfer: f64,
    pub kernel: f64,
}

impl ConvolutionTiming {
    pub fn total(&self) -> f64 {
        self.transfer + self.kernel
    }
}

/// An image shape and a filter, with input samples of type `I` and output samples of type `O`.
pub struct ConvolutionProblem<I, O> {
    pub(crate) shape: ImageShape,
    pub(crate) filter: Filter,
    /// The filter's weights, followed by its vertical and horizontal factors if it is separable.
    pub(crate) weights: Vec<f32>,
    /// `[first_row, end_row, first_column, end_column]` of the filter without its zero border.
    support: [usize; 4],
    types: PhantomData<(I, O)>,
}

impl<I: Sample, O: OutputSample> ConvolutionProblem<I, O> {
    pub fn new(image: Image<I>, filter: &Filter) -> Self {
        let (shape, filter) = (image.shape, filter.crop_to_image(image.shape));
        let factors = filter
            .factorize()
            .into_iter()
            .flat_map(|factors| [factors.vertical, factors.horizontal].concat());
        let weights = filter.weights.iter().copied().chain(factors).collect();
        let (rows, columns) = filter.find_support();
        let support = [rows.start, rows.end, columns.start, columns.end];
        ConvolutionProblem { shape, filter, weights, support, types: PhantomData }
    }

    pub(crate) fn is_separable(&self) -> bool {
        self.weights.len() > self.filter.weights.len()
    }

    pub(crate) fn has_zero_border(&self) -> bool {
        self.support != [0, self.filter.rows, 0, self.filter.columns]
    }

    /// The numbers of filter rows and columns that the kernel iterates over.
    fn get_loop_extent(&self, settings: &KernelSettings) -> (usize, usize) {
        let [top, bottom, left, right] = self.support;
        if settings.trim_zero_border {
            (bottom - top, right - left)
        } else {
            (self.filter.rows, self.filter.columns)
        }
    }

    fn compute_tile_size(&self, settings: &KernelSettings) -> (usize, usize) {
        let (rows, columns) = self.get_loop_extent(settings);
        let samples = settings.block_x * settings.lanes + (columns - 1) * self.shape.channels;
        (
            settings.block_y * settings.thread_rows + rows - 1,
            samples.next_multiple_of(settings.lanes),
        )
    }

    pub fn supports_settings(&self, settings: &KernelSettings, device: &DeviceInfo) -> bool {
        let &KernelSettings {
            hoist_bounds_checks,
            local_filter,
            specialization_level,
            unroll,
            block_x,
            block_y,
            tile,
            separable,
            ..
        } = settings;
        if !([1, 2, 4, 8, 16].contains(&settings.lanes)
            && (1..=8).contains(&settings.thread_rows)
            && specialization_level <= 2
            && block_x.saturating_mul(block_y) <= device.max_block_size)
        {
            return false;
        }
        let ((rows, columns), (tile_rows, tile_columns)) =
            (self.get_loop_extent(settings), self.compute_tile_size(settings));
        let local_float_count = usize::from(tile) * tile_rows * tile_columns
            + usize::from(local_filter) * self.weights.len();
        let fits_local_memory = size_of::<f32>() * local_float_count <= device.local_memory_bytes;
        // A GPU compiles a vector operation to one scalar operation for each lane.
        let lane_count = if device.is_gpu { settings.lanes } else { 1 };
        let multiply_count = if separable { 1 } else { settings.thread_rows };
        let check_count = if hoist_bounds_checks || tile { 0 } else { BOUNDS_CHECK_OPERATIONS };
        let operation_count = rows * columns * lane_count * (multiply_count + check_count);
        let implies = |condition: bool, requirement: bool| !condition || requirement;
        (block_x == 0) == (block_y == 0)
            && implies(tile || local_filter, block_x > 0 && fits_local_memory)
            && implies(tile, !hoist_bounds_checks)
            && implies(
                specialization_level == 2,
                !local_filter && self.weights.len() <= MAX_SPECIALIZED_WEIGHTS,
            )
            && implies(
                unroll,
                specialization_level > 0 && operation_count <= MAX_UNROLLED_OPERATIONS,
            )
            && implies(separable, self.is_separable())
    }

    /// The settings for a device that has no entry in the tuning cache.
    pub(crate) fn choose_default_settings(&self, device: &DeviceInfo) -> KernelSettings {
        let (block_x, block_y, lanes) = if device.is_gpu { (32, 8, 1) } else { (64, 1, 16) };
        let fallback = KernelSettings {
            narrow_types: true,
            hoist_bounds_checks: true,
            trim_zero_border: self.has_zero_border(),
            specialization_level: 1,
            ..KernelSettings::NAIVE
        };
        let blocked = KernelSettings {
            block_x,
            block_y,
            lanes,
            thread_rows: 4,
            separable: self.is_separable(),
            ..fallback
        };
        let preferences =
            [KernelSettings { specialization_level: 2, unroll: true, ..blocked }, blocked];
        preferences
            .into_iter()
            .find(|settings| self.supports_settings(settings, device))
            .unwrap_or(fallback)
    }

    /// The element types of the input and output buffers on the device.
    pub(crate) fn get_device_types(&self, narrow_types: bool) -> (Element, Element) {
        match narrow_types {
            false => (Element::Float32, Element::Float32),
            true if O::ELEMENT.is_float() && self.filter.sums_fit_16_bits(I::MAX_VALUE) => {
                (I::ELEMENT, Element::Int16)
            }
            true => (I::ELEMENT, O::ELEMENT),
        }
    }

    /// The kernel's arguments after its three buffers.
    pub(crate) fn build_scalar_arguments(&self) -> impl Iterator<Item = Array> {
        let (Filter { rows, columns, anchor_row, anchor_column, .. }, shape) =
            (&self.filter, self.shape);
        let sizes = [
            shape.height,
            shape.row_length(),
            shape.channels,
            *rows,
            *columns,
            *anchor_row,
            *anchor_column,
        ];
        sizes.into_iter().chain(self.support).map(|size| Array::from_slice(&[size as i32]))
    }

    pub fn build_program(&self, settings: &KernelSettings) -> KernelProgram {
        let ((input, output), (tile_rows, tile_columns)) =
            (self.get_device_types(settings.narrow_types), self.compute_tile_size(settings));
        let [first_row, end_row, first_column, end_column] = self.support;
        let sizes = [
            ("OUT_IS_FLOAT", output.is_float().into()),
            ("SAMPLES_ARE_FINITE", (!I::ELEMENT.is_float()).into()),
            ("CHANNELS", self.shape.channels),
            ("FILTER_ROWS", self.filter.rows),
            ("FILTER_COLUMNS", self.filter.columns),
            ("ANCHOR_ROW", self.filter.anchor_row),
            ("ANCHOR_COLUMN", self.filter.anchor_column),
            ("FIRST_ROW", first_row),
            ("END_ROW", end_row),
            ("FIRST_COLUMN", first_column),
            ("END_COLUMN", end_column),
            ("WEIGHT_COUNT", self.weights.len()),
            ("TILE_ROWS", tile_rows),
            ("TILE_COLUMNS", tile_columns),
        ];
        let weights = self
            .weights
            .iter()
            .filter(|_| settings.specialization_level == 2)
            .map(|weight| format!("{weight:e}f,"));
        let other_macros = [
            ("InputType", input.opencl_name().to_owned()),
            ("OutputType", output.opencl_name().to_owned()),
            ("WEIGHTS", weights.collect()),
        ];
        let defines =
            sizes.into_iter().map(|(name, size)| (name, size.to_string())).chain(other_macros);
        let defines: String =
            defines.map(|(name, value)| format!("#define {name} {value}\n")).collect();
        let source = [&settings.to_configuration().to_c_defines(), &defines, SOURCE].concat();
        KernelProgram {
            language: Api::OpenCl,
            source,
            kernel_name: "convolve".to_owned(),
            options: vec!["-w".to_owned()],
        }
    }

    pub(crate) fn build_launch_config(&self, settings: &KernelSettings) -> LaunchConfig {
        let threads = [
            self.shape.row_length().div_ceil(settings.lanes),
            self.shape.height.div_ceil(settings.thread_rows),
        ];
        LaunchConfig::from_threads(
            &threads,
            (settings.block_x > 0).then(|| vec![settings.block_x, settings.block_y]),
        )
    }

    pub(crate) fn encode_input<'a>(&self, samples: &'a [I], narrow_types: bool) -> Cow<'a, [u8]> {
        if narrow_types {
            return bytemuck::cast_slice(samples).into();
        }
        samples.iter().flat_map(|&sample| f32::to_ne_bytes(sample.into())).collect()
    }

    /// `settings` must be supported on `device`, and `image` and `output` must have this problem's shape.
    pub fn run(
        &self,
        device: &mut dyn Device,
        settings: &KernelSettings,
        image: Image<I>,
        output: &mut [O],
    ) -> Result<ConvolutionTiming> {
        assert!(image.shape == self.shape && output.len() == self.shape.sample_count());
        device.load_kernel(&self.build_program(settings))?;
        let (start, (_, element)) = (Instant::now(), self.get_device_types(settings.narrow_types));
        device.allocate_unguarded(0, output.len() * element.size())?;
        device.write(1, &self.encode_input(image.samples, settings.narrow_types))?;
        device.write(2, bytemuck::cast_slice(&self.weights))?;
        (3..)
            .zip(self.build_scalar_arguments())
            .for_each(|(index, value)| device.set_scalar(index, &value.bytes));
        let upload_time = start.elapsed();
        let kernel = device.run(&self.build_launch_config(settings))?;
        let start = Instant::now();
        match element {
            _ if element == O::ELEMENT => device.read(0, bytemuck::cast_slice_mut(output))?,
            Element::Int16 => download_and_convert::<i16, O>(device, output)?,
            _ => download_and_convert::<f32, O>(device, output)?,
        }
        Ok(ConvolutionTiming { transfer: (upload_time + start.elapsed()).as_secs_f64(), kernel })
    }
}

fn download_and_convert<T: Number + Into<f32>, O: OutputSample>(
    device: &mut dyn Device,
    output: &mut [O],
) -> Result<()> {
    let mut sums = bytemuck::zeroed_vec::<T>(output.len());
    device.read(0, bytemuck::cast_slice_mut(&mut sums))?;
    output.iter_mut().zip(sums).for_each(|(value, sum)| *value = O::from_sum(sum.into()));
    Ok(())
}
