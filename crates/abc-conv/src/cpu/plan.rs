//! The choice of taps and of the thread count for one convolution.

use std::num::NonZeroUsize;

use crate::filter::Filter;
use crate::image::ImageShape;

/// The approximate cost of waking a thread. Costs are counted in loads of one sample.
const MIN_LOADS_PER_THREAD: usize = 1 << 21;
/// The cost of reading and writing one sample.
const SAMPLE_IO_LOADS: usize = 3;
/// The approximate throughput of one core.
const LOADS_PER_SECOND: f64 = 4e10;

/// A position in the ring buffer, with its weights for the upper and the lower output row.
pub(super) struct Tap {
    pub row: usize,
    pub offset: usize,
    pub weights: [f32; 2],
    /// `weights` for the 16-bit accumulator.
    pub i16_weights: [i16; 2],
}

/// The taps of a pair of output rows, grouped by the rows for which their weight is nonzero.
#[derive(Default)]
pub(super) struct Taps {
    pub upper_only: Vec<Tap>,
    pub shared: Vec<Tap>,
    pub lower_only: Vec<Tap>,
}

pub(crate) struct CpuPlan {
    pub(super) shape: ImageShape,
    pub(super) filter: Filter,
    /// The whole filter, or only the vertical pass if there are `horizontal_taps`.
    pub(super) taps: Taps,
    pub(super) horizontal_taps: Option<Taps>,
    max_threads: usize,
}

impl Taps {
    fn new(weights: &[f32], columns: usize, channels: usize) -> Taps {
        let weight = |index: Option<usize>| {
            index.and_then(|index| weights.get(index)).copied().unwrap_or(0.0)
        };
        let mut taps = Taps::default();
        for index in 0..weights.len() + columns {
            let weights = [weight(Some(index)), weight(index.checked_sub(columns))];
            let group = match weights.map(|weight| weight != 0.0) {
                [true, false] => &mut taps.upper_only,
                [true, true] => &mut taps.shared,
                [false, true] => &mut taps.lower_only,
                [false, false] => continue,
            };
            group.push(Tap {
                row: index / columns,
                offset: index % columns * channels,
                weights,
                i16_weights: weights.map(|weight| weight as i16),
            });
        }
        taps
    }

    fn loads_per_sample(&self) -> usize {
        (self.upper_only.len() + self.shared.len() + self.lower_only.len()).div_ceil(2)
    }
}

impl CpuPlan {
    pub fn new(filter: &Filter, shape: ImageShape, threads: Option<NonZeroUsize>) -> CpuPlan {
        let filter = filter.crop_to_image(shape).trim_zero_border();
        let single_pass = Taps::new(&filter.weights, filter.columns, shape.channels);
        let two_passes = filter.factorize().map(|factors| {
            (
                Taps::new(&factors.vertical, 1, 0),
                Taps::new(&factors.horizontal, filter.columns, shape.channels),
            )
        });
        let is_faster = |(vertical, horizontal): &(Taps, Taps)| {
            vertical.loads_per_sample() + horizontal.loads_per_sample() + SAMPLE_IO_LOADS
                < single_pass.loads_per_sample()
        };
        let (vertical, horizontal) = two_passes.filter(is_faster).unzip();
        CpuPlan {
            shape,
            filter,
            taps: vertical.unwrap_or(single_pass),
            horizontal_taps: horizontal,
            max_threads: threads.map_or(usize::MAX, usize::from),
        }
    }

    fn estimate_load_count(&self) -> usize {
        let loads: usize =
            self.horizontal_taps.iter().chain([&self.taps]).map(Taps::loads_per_sample).sum();
        self.shape.sample_count() * (loads + SAMPLE_IO_LOADS)
    }

    pub(super) fn choose_thread_count(&self) -> usize {
        // `current_num_threads` starts rayon's threads, so small problems must not call it.
        match (self.estimate_load_count() / MIN_LOADS_PER_THREAD).min(self.max_threads) {
            0 | 1 => 1,
            useful_count => useful_count.min(rayon::current_num_threads()),
        }
    }

    pub fn estimate_seconds(&self) -> f64 {
        self.estimate_load_count() as f64 / LOADS_PER_SECOND / self.choose_thread_count() as f64
    }
}
