//! The sample types of input and output images: `u8`, `u16` and `f32`.

use abc_array::Number;
use num_traits::AsPrimitive;

/// An output type. `f32` is unclamped; `u8` and `u16` are rounded half to even and clamped.
pub trait OutputSample: Number + Default + Send + Sync {
    fn from_sum(sum: f32) -> Self;
    fn from_i16_sum(sum: i16) -> Self;
    #[doc(hidden)]
    fn as_output_buffer(values: &mut [Self]) -> OutputBuffer<'_>;
}

/// An input type.
pub trait Sample: OutputSample + Into<f32> + AsPrimitive<f32> + AsPrimitive<i16> {
    const MAX_VALUE: f32;
    #[doc(hidden)]
    fn as_input_buffer(values: &[Self]) -> InputBuffer<'_>;
}

/// A slice of any sample type, for the CPU back end's non-generic entry point.
pub enum InputBuffer<'a> {
    U8(&'a [u8]),
    U16(&'a [u16]),
    F32(&'a [f32]),
}

/// The mutable counterpart of [`InputBuffer`].
pub enum OutputBuffer<'a> {
    U8(&'a mut [u8]),
    U16(&'a mut [u16]),
    F32(&'a mut [f32]),
}

impl OutputSample for f32 {
    #[inline(always)]
    fn from_sum(sum: f32) -> f32 {
        sum
    }

    #[inline(always)]
    fn from_i16_sum(sum: i16) -> f32 {
        sum.into()
    }

    fn as_output_buffer(values: &mut [f32]) -> OutputBuffer<'_> {
        OutputBuffer::F32(values)
    }
}

macro_rules! impl_integer_output_sample {
    ($($type:ty: $variant:ident),*) => {$(
        impl OutputSample for $type {
            #[inline(always)]
            fn from_sum(sum: f32) -> $type {
                // Adding 2²³ leaves the rounded value in the low bits. A cast would not vectorise.
                let positive = if sum > 0.0 { sum } else { 0.0 };
                let clamped = if positive < Self::MAX_VALUE { positive } else { Self::MAX_VALUE };
                (clamped + 8_388_608.0).to_bits() as $type
            }

            #[inline(always)]
            fn from_i16_sum(sum: i16) -> $type {
                sum.clamp(0, Self::MAX_VALUE as i16) as $type
            }

            fn as_output_buffer(values: &mut [$type]) -> OutputBuffer<'_> {
                OutputBuffer::$variant(values)
            }
        }
    )*};
}

impl_integer_output_sample!(u8: U8, u16: U16);

macro_rules! impl_sample {
    ($($type:ty: $variant:ident),*) => {$(
        impl Sample for $type {
            const MAX_VALUE: f32 = <$type>::MAX as f32;

            fn as_input_buffer(values: &[$type]) -> InputBuffer<'_> {
                InputBuffer::$variant(values)
            }
        }
    )*};
}

impl_sample!(u8: U8, u16: U16, f32: F32);
