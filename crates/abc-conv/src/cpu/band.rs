//! Convolves one thread's band of rows.
//!
//! The input rows that the filter covers are kept in a zero-padded ring buffer, so that no loop needs
//! a bounds check. Two output rows are computed at a time, since they share most of their loads. With
//! a separable filter, each row is filtered horizontally as it enters the ring buffer. The innermost
//! loops have the constant length `STEP`, and each compiles to four vector instructions.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;
use multiversion::target::match_target;
use num_traits::AsPrimitive;

use super::plan::{CpuPlan, Tap, Taps};
use crate::sample::{InputBuffer, OutputBuffer, OutputSample, Sample};

/// The largest `STEP`: the number of samples that one iteration computes.
const MAX_STEP_WIDTH: usize = 128;
/// A larger output does not fit in the cache, so the next two rows are prefetched.
const PREFETCH_THRESHOLD_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// The type in which products are summed.
trait Accumulator: Pod + AsPrimitive<Self> {
    fn weights(tap: &Tap) -> [Self; 2];
    fn multiply_add<const FUSED: bool>(self, sample: Self, weight: Self) -> Self;
    fn to_output<O: OutputSample>(self) -> O;
}

impl Accumulator for f32 {
    #[inline(always)]
    fn weights(tap: &Tap) -> [f32; 2] {
        tap.weights
    }

    #[inline(always)]
    fn multiply_add<const FUSED: bool>(self, sample: f32, weight: f32) -> f32 {
        if FUSED { sample.mul_add(weight, self) } else { sample * weight + self }
    }

    #[inline(always)]
    fn to_output<O: OutputSample>(self) -> O {
        O::from_sum(self)
    }
}

impl Accumulator for i16 {
    #[inline(always)]
    fn weights(tap: &Tap) -> [i16; 2] {
        tap.i16_weights
    }

    /// Partial sums may wrap: only the final sum is known to fit.
    #[inline(always)]
    fn multiply_add<const FUSED: bool>(self, sample: i16, weight: i16) -> i16 {
        self.wrapping_add(sample.wrapping_mul(weight))
    }

    #[inline(always)]
    fn to_output<O: OutputSample>(self) -> O {
        O::from_i16_sum(self)
    }
}

/// Computes the output rows from `first_row` that fit in `output`. It is not generic, so that the
/// loops are compiled once, at this crate's optimisation level, instead of in each calling crate.
#[inline(never)]
pub(super) fn convolve_band(
    plan: &CpuPlan,
    input: InputBuffer,
    first_row: usize,
    output: OutputBuffer,
) {
    fn dispatch_output<I: Sample>(
        plan: &CpuPlan,
        samples: &[I],
        first_row: usize,
        output: OutputBuffer,
    ) {
        match output {
            OutputBuffer::U8(output) => dispatch_target(plan, samples, first_row, output),
            OutputBuffer::U16(output) => dispatch_target(plan, samples, first_row, output),
            OutputBuffer::F32(output) => dispatch_target(plan, samples, first_row, output),
        }
    }

    match input {
        InputBuffer::U8(samples) => dispatch_output(plan, samples, first_row, output),
        InputBuffer::U16(samples) => dispatch_output(plan, samples, first_row, output),
        InputBuffer::F32(samples) => dispatch_output(plan, samples, first_row, output),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+fma", "x86_64+avx2+fma"))]
fn dispatch_target<I: Sample, O: OutputSample>(
    plan: &CpuPlan,
    samples: &[I],
    first_row: usize,
    output: &mut [O],
) {
    let band = Band { plan, samples, first_row, output };
    match_target! {
        "x86_64+avx512f" => band.run::<64, MAX_STEP_WIDTH, true>(),
        "x86_64+avx2" => band.run::<32, 64, true>(),
        _ => band.run::<16, 32, false>(),
    }
}

struct Band<'a, I, O> {
    plan: &'a CpuPlan,
    samples: &'a [I],
    first_row: usize,
    output: &'a mut [O],
}

impl<I: Sample, O: OutputSample> Band<'_, I, O> {
    #[inline(always)]
    fn run<const F32_STEP: usize, const I16_STEP: usize, const FUSED: bool>(self) {
        if size_of::<I>() == 1 && self.plan.filter.sums_fit_16_bits(I::MAX_VALUE) {
            self.convolve_with_accumulator::<i16, I16_STEP, FUSED>();
        } else {
            self.convolve_with_accumulator::<f32, F32_STEP, FUSED>();
        }
    }

    /// The length of a padded row, rounded up to whole cache lines.
    fn stride(&self) -> usize {
        let CpuPlan { shape, filter, .. } = self.plan;
        shape.row_length().next_multiple_of(MAX_STEP_WIDTH)
            + (filter.columns * shape.channels).next_multiple_of(size_of::<CacheLine>())
    }

    #[inline(always)]
    fn convolve_with_accumulator<S: Accumulator, const STEP: usize, const FUSED: bool>(self)
    where
        I: AsPrimitive<S>,
    {
        let CpuPlan { shape, filter, horizontal_taps, .. } = self.plan;
        let (row_length, margin) = (shape.row_length(), filter.anchor_column * shape.channels);
        let pad = |row: &[I], padded: &mut [I]| padded[margin..][..row_length].copy_from_slice(row);
        let Some(horizontal_taps) = horizontal_taps else {
            return self.slide_ring_buffer::<I, S, STEP, FUSED>(pad);
        };
        let mut padded = vec![I::zeroed(); self.stride()];
        self.slide_ring_buffer::<S, S, STEP, FUSED>(
            #[inline(always)]
            |row, slot| {
                pad(row, &mut padded);
                for (step, output) in slot[..row_length.next_multiple_of(STEP)]
                    .as_chunks_mut::<STEP>()
                    .0
                    .iter_mut()
                    .enumerate()
                {
                    let mut sums = [S::zeroed(); STEP];
                    for tap in &horizontal_taps.upper_only {
                        accumulate_tap::<I, S, STEP, FUSED>(
                            &mut sums,
                            &padded[step * STEP + tap.offset..],
                            S::weights(tap)[0],
                        );
                    }
                    *output = sums;
                }
            },
        );
    }

    /// `load_row` writes an image row to a slot of the ring buffer.
    #[inline(always)]
    fn slide_ring_buffer<
        R: Pod + AsPrimitive<S>,
        S: Accumulator,
        const STEP: usize,
        const FUSED: bool,
    >(
        self,
        mut load_row: impl FnMut(&[I], &mut [R]),
    ) {
        let (stride, Band { plan, samples, first_row, output }) = (self.stride(), self);
        let (row_length, slot_count) = (plan.shape.row_length(), plan.filter.rows + 1);
        let mut lines = vec![
            CacheLine::zeroed();
            slot_count * stride * size_of::<R>() / size_of::<CacheLine>()
        ];
        let ring: &mut [R] = bytemuck::cast_slice_mut(&mut lines);
        let mut slot_offsets: Vec<usize> = (0..slot_count).map(|slot| slot * stride).collect();
        let should_prefetch = size_of_val(output) > PREFETCH_THRESHOLD_BYTES;
        let mut pairs = output.chunks_mut(2 * row_length);
        for (loaded_row_count, row) in
            (1..).zip(first_row as isize - plan.filter.anchor_row as isize..)
        {
            slot_offsets.rotate_left(1);
            let slot = &mut ring[slot_offsets[slot_count - 1]..][..stride];
            match usize::try_from(row).ok().and_then(|row| samples.chunks(row_length).nth(row)) {
                Some(row) => load_row(row, slot),
                None => slot.fill(R::zeroed()),
            }
            if loaded_row_count >= slot_count && (loaded_row_count - slot_count) % 2 == 0 {
                let Some(pair) = pairs.next() else { return };
                let (upper, lower) = pair.split_at_mut(row_length);
                for column in (0..row_length).step_by(STEP) {
                    let sums = accumulate_row_pair::<R, S, STEP, FUSED>(
                        &plan.taps,
                        &ring[column..],
                        &slot_offsets,
                    );
                    if should_prefetch {
                        let next_input = samples
                            .as_ptr()
                            .wrapping_add((row + 1).max(0) as usize * row_length + column);
                        let next_output = upper.as_ptr().wrapping_add(2 * row_length + column);
                        for row in [0, row_length] {
                            prefetch(next_input.wrapping_add(row), STEP);
                            prefetch(next_output.wrapping_add(row), STEP);
                        }
                    }
                    store_sums(sums[0], &mut upper[column..]);
                    store_sums(sums[1], lower.get_mut(column..).unwrap_or_default());
                }
            }
        }
    }
}

#[inline(always)]
fn accumulate_row_pair<R: AsPrimitive<S>, S: Accumulator, const STEP: usize, const FUSED: bool>(
    taps: &Taps,
    ring: &[R],
    slot_offsets: &[usize],
) -> [[S; STEP]; 2] {
    let (mut upper, mut lower) = ([S::zeroed(); STEP], [S::zeroed(); STEP]);
    let get_samples = |tap: &Tap| &ring[slot_offsets[tap.row] + tap.offset..];
    for tap in &taps.upper_only {
        accumulate_tap::<R, S, STEP, FUSED>(&mut upper, get_samples(tap), S::weights(tap)[0]);
    }
    for tap in &taps.shared {
        let (samples, weights) = (get_samples(tap), S::weights(tap));
        accumulate_tap::<R, S, STEP, FUSED>(&mut upper, samples, weights[0]);
        accumulate_tap::<R, S, STEP, FUSED>(&mut lower, samples, weights[1]);
    }
    for tap in &taps.lower_only {
        accumulate_tap::<R, S, STEP, FUSED>(&mut lower, get_samples(tap), S::weights(tap)[1]);
    }
    [upper, lower]
}

#[inline(always)]
fn accumulate_tap<R: AsPrimitive<S>, S: Accumulator, const STEP: usize, const FUSED: bool>(
    sums: &mut [S; STEP],
    samples: &[R],
    weight: S,
) {
    for (sum, sample) in sums.iter_mut().zip(&samples[..STEP]) {
        *sum = sum.multiply_add::<FUSED>(sample.as_(), weight);
    }
}

/// Stores as many of `sums` as fit in `output`.
#[inline(always)]
fn store_sums<S: Accumulator, O: OutputSample, const STEP: usize>(
    sums: [S; STEP],
    output: &mut [O],
) {
    let mut values = [O::zeroed(); STEP];
    for (value, sum) in values.iter_mut().zip(sums) {
        *value = sum.to_output();
    }
    match output.first_chunk_mut() {
        Some(chunk) => *chunk = values,
        None => output.copy_from_slice(&values[..output.len()]),
    }
}

#[inline(always)]
fn prefetch<T>(start: *const T, count: usize) {
    for offset in (0..count * size_of::<T>()).step_by(size_of::<CacheLine>()) {
        // SAFETY: a prefetch is only a hint, and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(start.cast::<i8>().wrapping_add(offset)) }
    }
}
