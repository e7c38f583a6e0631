//! The CPU back end. Each thread convolves one band of rows, with SIMD loops.

mod band;
mod plan;

use self::band::convolve_band;
pub(crate) use self::plan::CpuPlan;
use crate::image::Image;
use crate::sample::{OutputSample, Sample};

impl CpuPlan {
    pub fn run<I: Sample, O: OutputSample>(&self, image: Image<I>, output: &mut [O]) {
        let band_height =
            self.shape.height.div_ceil(self.choose_thread_count()).next_multiple_of(2);
        let band_length = (band_height * self.shape.row_length()).min(self.shape.sample_count());
        let (first_band, other_bands) = output.split_at_mut(band_length);
        let run_band = |first_row, band: &mut [O]| {
            let input = I::as_input_buffer(image.samples);
            convolve_band(self, input, first_row, O::as_output_buffer(band));
        };
        if other_bands.is_empty() {
            return run_band(0, first_band);
        }
        rayon::in_place_scope(|scope| {
            for (index, band) in (1..).zip(other_bands.chunks_mut(band_length)) {
                scope.spawn(move |_| run_band(index * band_height, band));
            }
            run_band(0, first_band);
        });
    }
}
