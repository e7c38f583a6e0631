//! The test data for tuning and benchmarks, and checked timings on it.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use abc_array::{Array, Element, Tolerance};
use abc_device::Device;
use abc_kernel::KernelArgument;
use abc_measure::PairedComparison;
use abc_search::SeededRng;
use abc_support::{Budget, Clock};
use anyhow::{Result, bail};
use rand::{Rng, SeedableRng};

use crate::cpu::CpuPlan;
use crate::filter::Filter;
use crate::image::{Image, ImageShape};
use crate::problem::{ConvolutionProblem, ConvolutionTiming};
use crate::sample::{OutputSample, Sample};
use crate::settings::KernelSettings;

/// A measurement ends once it has reached both `MIN_RUN_COUNT` and `MIN_DURATION`, or at `MAX_DURATION`.
const MIN_RUN_COUNT: usize = 7;
const MIN_DURATION: Duration = Duration::from_millis(150);
const MAX_DURATION: Duration = Duration::from_millis(700);

/// A problem with a random image, on which a wrong kernel cannot pass by chance, and the CPU's result.
pub(crate) struct ReferenceCase<I, O> {
    pub problem: ConvolutionProblem<I, O>,
    samples: Vec<I>,
    sums: Vec<f32>,
    /// `sums`, converted to `O`.
    expected: Array,
}

impl<I: Sample, O: OutputSample> ReferenceCase<I, O> {
    pub fn new(shape: ImageShape, filter: &Filter) -> Self {
        let (mut rng, mask) = (SeededRng::seed_from_u64(0), Self::max_test_sample() as u32);
        let samples: Vec<I> = (0..shape.sample_count())
            .map(|_| I::from_sum((rng.next_u32() & mask) as f32))
            .collect();
        let (image, mut sums) = (Image { samples: &samples, shape }, vec![0.0; samples.len()]);
        CpuPlan::new(filter, shape, None).run(image, &mut sums);
        let expected =
            Array::from_slice(&sums.iter().map(|&sum| O::from_sum(sum)).collect::<Vec<_>>());
        ReferenceCase { problem: ConvolutionProblem::new(image, filter), samples, sums, expected }
    }

    fn max_test_sample() -> f32 {
        I::MAX_VALUE.min(u16::MAX_VALUE)
    }

    fn image(&self) -> Image<'_, I> {
        Image { samples: &self.samples, shape: self.problem.shape }
    }

    /// Twice the error bound, since both the CPU and the device round.
    pub fn compute_tolerance(&self) -> Tolerance {
        let error = 2.0 * self.problem.filter.compute_error_bound(Self::max_test_sample());
        Tolerance {
            absolute: if O::ELEMENT.is_float() { error } else { error.ceil() },
            relative: 0.0,
        }
    }

    pub fn time_on_cpu(&self, max_threads: Option<NonZeroUsize>) -> Result<ConvolutionTiming> {
        let ConvolutionProblem { filter, shape, .. } = &self.problem;
        self.check_and_time(|output| {
            let start = Instant::now();
            CpuPlan::new(filter, *shape, max_threads).run(self.image(), output);
            Ok(ConvolutionTiming { transfer: 0.0, kernel: start.elapsed().as_secs_f64() })
        })
    }

    pub fn time_on_device(
        &self,
        device: &mut dyn Device,
        settings: &KernelSettings,
    ) -> Result<ConvolutionTiming> {
        // Clear the output buffer, so that the previous kernel's result cannot pass the check.
        let (_, output_type) = self.problem.get_device_types(settings.narrow_types);
        device.write(0, &vec![0; self.sums.len() * output_type.size()])?;
        self.check_and_time(|output| self.problem.run(device, settings, self.image(), output))
    }

    /// Checks a first run, which also compiles the kernel, and returns the medians of further runs.
    fn check_and_time(
        &self,
        mut convolve: impl FnMut(&mut [O]) -> Result<ConvolutionTiming>,
    ) -> Result<ConvolutionTiming> {
        let mut output = bytemuck::zeroed_vec(self.sums.len());
        convolve(&mut output)?;
        if let Some(mismatch) =
            self.expected.find_mismatch(bytemuck::cast_slice(&output), self.compute_tolerance())
        {
            bail!("the result differs from the CPU back end's: {mismatch}");
        }
        let rounds = PairedComparison::new(1, MIN_RUN_COUNT)
            .with_extra_rounds(usize::MAX, Budget::start(Clock::system(), MIN_DURATION))
            .with_deadline(Budget::start(Clock::system(), MAX_DURATION))
            .run_sequentially(|_| convolve(&mut output))?;
        Ok(ConvolutionTiming {
            transfer: rounds.map(|timing| timing.transfer).compute_median(0),
            kernel: rounds.map(|timing| timing.kernel).compute_median(0),
        })
    }

    /// The kernel's arguments, for the kernel tuner.
    pub fn build_arguments(&self, narrow_types: bool) -> Vec<KernelArgument> {
        let (input_type, output_type) = self.problem.get_device_types(narrow_types);
        let expected = match output_type {
            Element::Float32 => Array::from_slice(&self.sums),
            Element::Int16 => {
                Array::from_slice(&self.sums.iter().map(|&sum| sum as i16).collect::<Vec<_>>())
            }
            _ => self.expected.clone(),
        };
        let buffers = [
            KernelArgument::Output {
                name: "the output image".to_owned(),
                initial: Array::zeros(output_type, self.sums.len()),
                expected: Some(expected),
            },
            KernelArgument::Input(Array {
                element: input_type,
                bytes: self.problem.encode_input(&self.samples, narrow_types).into(),
            }),
            KernelArgument::Input(Array::from_slice(&self.problem.weights)),
        ];
        let scalars = self.problem.build_scalar_arguments().map(KernelArgument::Scalar);
        buffers.into_iter().chain(scalars).collect()
    }
}
