//! Random test cases, and the reference implementation that they are compared with.

use abc_conv::{ConvolutionProblem, Filter, Image, KernelSettings, OutputSample, Sample};
use abc_device::DeviceInfo;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[derive(Clone, Debug)]
pub struct Case {
    /// Height, width and channel count.
    pub size: (usize, usize, usize),
    pub rows: usize,
    pub columns: usize,
    pub weights: Vec<f32>,
}

/// Runs `test` on values from `strategy`, with a fixed seed.
pub fn check_property<S: Strategy>(case_count: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap();
}

/// Dense, sparse, zero-bordered and separable filters, with small, large and fractional weights.
pub fn generate_cases(max_height: usize, max_width: usize) -> impl Strategy<Value = Case> {
    let length = |max: usize| prop_oneof![1 => 1..4usize, 3 => 1..=max];
    let size = (length(max_height), length(max_width), select(&[1, 1, 3]));
    let numbers = prop::collection::vec(-9..=9i16, 144);
    (size, 1..=12usize, 1..=12usize, numbers, 0..4, select(&[1.0, 1.0, 7.0, 0.013])).prop_map(
        |(size, rows, columns, numbers, kind, scale)| {
            let weight = |index: usize| match (kind, index / columns, index % columns) {
                (1, ..) if numbers[index] % 4 != 0 => 0,
                (2, row, column) if row < 1 || row + 2 >= rows || column < 2 => 0,
                (3, row, column) => {
                    numbers[row] * numbers[12 + column] / if scale > 1.0 { 3 } else { 1 }
                }
                _ => numbers[index],
            };
            Case {
                size,
                rows,
                columns,
                weights: (0..rows * columns)
                    .map(|index| f32::from(weight(index)) * scale)
                    .collect(),
            }
        },
    )
}

pub fn generate_settings() -> impl Strategy<Value = KernelSettings> {
    let blocks = select(&[(0, 0), (4, 1), (8, 4), (32, 2)]);
    (any::<[bool; 7]>(), 0..=2usize, blocks, select(&[1, 2, 4, 8]), select(&[1, 2, 4, 8, 16]))
        .prop_map(
            |(
                [
                    narrow_types,
                    hoist_bounds_checks,
                    local_filter,
                    trim_zero_border,
                    unroll,
                    tile,
                    separable,
                ],
                specialization_level,
                (block_x, block_y),
                thread_rows,
                lanes,
            )| KernelSettings {
                narrow_types,
                hoist_bounds_checks,
                local_filter,
                trim_zero_border,
                specialization_level,
                unroll,
                block_x,
                block_y,
                tile,
                thread_rows,
                lanes,
                separable,
            },
        )
}

impl Case {
    pub fn filter(&self) -> Filter {
        Filter::new(self.rows, self.columns, self.weights.clone()).unwrap()
    }

    /// Calls `convolve` on a pseudo-random image, and compares its result with the definition.
    pub fn verify<I: Sample, O: OutputSample>(&self, convolve: impl FnOnce(Image<I>, &mut [O])) {
        let (height, width, channels) = self.size;
        let generate_sample =
            |sample_index: usize| I::from_integer((sample_index as i64 * 2_654_435_761) >> 7);
        let samples: Vec<I> = (0..height * width * channels).map(generate_sample).collect();
        let mut output = vec![O::from_sum(77.0); samples.len()];
        convolve(Image::new(&samples, height, width, channels).unwrap(), &mut output);
        let max_sum = f64::from(I::MAX_VALUE)
            * self.weights.iter().map(|weight| f64::from(weight.abs())).sum::<f64>();
        let is_exact =
            max_sum < f64::from(1 << 24) && self.weights.iter().all(|weight| weight.fract() == 0.0);
        for (sample_index, actual) in output.iter().enumerate() {
            let (r, c) = (sample_index / channels / width, sample_index / channels % width);
            let term = |(index, &weight): (usize, &f32)| {
                let y = (r + index / self.columns)
                    .checked_sub(self.rows / 2)
                    .filter(|&y| y < height)?;
                let x = (c + index % self.columns)
                    .checked_sub(self.columns / 2)
                    .filter(|&x| x < width)?;
                Some(
                    samples[(y * width + x) * channels + sample_index % channels].to_float()
                        * f64::from(weight),
                )
            };
            let sum: f64 = self.weights.iter().enumerate().filter_map(term).sum();
            let error = if is_exact { 0.0 } else { max_sum * 1e-6 };
            let round_to_output = |sum: f64| {
                if O::ELEMENT.is_float() {
                    sum
                } else {
                    O::from_float(sum.round_ties_even()).to_float()
                }
            };
            assert!(
                (round_to_output(sum - error)..=round_to_output(sum + error))
                    .contains(&actual.to_float()),
                "the output is {actual} at row {r}, column {c}, expected {sum}"
            );
        }
    }

    fn verify_kernel<I: Sample, O: OutputSample>(
        &self,
        device: &DeviceInfo,
        candidates: &[KernelSettings],
    ) {
        self.verify::<I, O>(|image, output| {
            let problem = ConvolutionProblem::new(image, &self.filter());
            let supported =
                || candidates.iter().filter(|settings| problem.supports_settings(settings, device));
            let settings =
                supported().find(|settings| settings.separable).or(supported().next()).unwrap();
            println!("{settings:?}");
            problem.run(device.open().unwrap().as_mut(), settings, image, output).unwrap();
        });
    }
}

pub fn verify_random_kernels(count: u32, device: &DeviceInfo) {
    check_property(
        count,
        (generate_cases(40, 90), prop::collection::vec(generate_settings(), 200).no_shrink(), 0..6),
        |(case, candidates, types)| match types {
            0 => case.verify_kernel::<u16, f32>(device, &candidates),
            1 => case.verify_kernel::<u16, u16>(device, &candidates),
            2 => case.verify_kernel::<u8, u8>(device, &candidates),
            _ => case.verify_kernel::<u8, f32>(device, &candidates),
        },
    );
}
