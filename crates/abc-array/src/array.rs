//! Arrays whose element type is known only at run time, and their comparison.

use std::fmt::Display;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::distr::Uniform;
use rand::distr::uniform::SampleUniform;
use serde::{Deserialize, Serialize};

/// A Rust type that can be an array's element. Conversions are `as` casts.
pub trait Number:
    bytemuck::Pod + Display + PartialOrd + SampleUniform + npyz::AutoSerialize + npyz::Deserialize
{
    const ELEMENT: Element;
    fn to_float(self) -> f64;
    fn from_float(value: f64) -> Self;
    fn from_integer(value: i64) -> Self;
}

macro_rules! elements {
    ($($name:ident: $type:ty, $opencl_name:literal;)*) => {
        /// An element type, named as in NumPy.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
        #[serde(rename_all = "lowercase")]
        #[strum(serialize_all = "lowercase")]
        pub enum Element { $($name),* }

        impl Element {
            pub fn size(self) -> usize {
                match self { $(Element::$name => size_of::<$type>()),* }
            }

            pub fn opencl_name(self) -> &'static str {
                match self { $(Element::$name => $opencl_name),* }
            }
        }

        $(impl Number for $type {
            const ELEMENT: Element = Element::$name;
            fn to_float(self) -> f64 { self as f64 }
            fn from_float(value: f64) -> $type { value as $type }
            fn from_integer(value: i64) -> $type { value as $type }
        })*

        /// Evaluates the body with `$alias` as the element's Rust type.
        #[macro_export]
        macro_rules! with_type {
            ($element:expr, $alias:ident => $body:expr) => {
                match $element { $($crate::Element::$name => { type $alias = $type; $body }),* }
            };
        }
    };
}

elements! {
    Int8: i8, "char"; Int16: i16, "short"; Int32: i32, "int"; Int64: i64, "long";
    Uint8: u8, "uchar"; Uint16: u16, "ushort"; Uint32: u32, "uint"; Uint64: u64, "ulong";
    Float32: f32, "float"; Float64: f64, "double";
}

impl Element {
    pub fn is_float(self) -> bool {
        matches!(self, Element::Float32 | Element::Float64)
    }

    fn check_representable(self, value: f64) -> Result<()> {
        let converted = with_type!(self, T => T::from_float(value).to_float());
        ensure!(
            converted == value || (self.is_float() && converted.is_finite()),
            "{value} is not representable as {self}"
        );
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub element: Element,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// An element matches if `|actual - expected| <= absolute + relative * |expected|`. `relative`
/// applies only to floats.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Default for Tolerance {
    fn default() -> Tolerance {
        Tolerance { absolute: 0.0, relative: 1e-5 }
    }
}

impl Array {
    pub fn from_slice<T: Number>(values: &[T]) -> Array {
        Array { element: T::ELEMENT, bytes: bytemuck::cast_slice(values).to_vec() }
    }

    pub fn zeros(element: Element, count: usize) -> Array {
        Array { element, bytes: vec![0; count * element.size()] }
    }

    /// Fills `count` elements with one value. `integer` is that value if it is an integer, since
    /// `float` cannot represent every 64-bit integer.
    pub fn filled(
        element: Element,
        count: usize,
        float: f64,
        integer: Option<i64>,
    ) -> Result<Array> {
        element.check_representable(float)?;
        Ok(with_type!(element, T => {
            Array::from_slice(&vec![integer.map_or(T::from_float(float), T::from_integer); count])
        }))
    }

    /// Returns `count` values that are uniformly distributed in `low..=high`.
    pub fn random(
        element: Element,
        count: usize,
        [low, high]: [f64; 2],
        rng: impl RngExt,
    ) -> Result<Array> {
        element.check_representable(low)?;
        element.check_representable(high)?;
        Ok(with_type!(element, T => {
            let range = Uniform::new_inclusive(T::from_float(low), T::from_float(high))
                .with_context(|| format!("`random` is [{low}, {high}]; expected [low, high]"))?;
            Array::from_slice(&rng.sample_iter(range).take(count).collect::<Vec<T>>())
        }))
    }

    pub fn element_count(&self) -> usize {
        self.bytes.len() / self.element.size()
    }

    /// Treats `self` as the expected values, and describes the first element of `actual` that is
    /// outside `tolerance`.
    pub fn find_mismatch(&self, actual: &[u8], tolerance: Tolerance) -> Option<String> {
        if self.bytes == actual {
            return None;
        }
        with_type!(self.element, T => find_typed_mismatch::<T>(&self.bytes, actual, tolerance))
    }
}

fn find_typed_mismatch<T: Number>(
    expected: &[u8],
    actual: &[u8],
    tolerance: Tolerance,
) -> Option<String> {
    let [expected, actual] = [expected, actual]
        .map(|bytes| bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    let relative = if T::ELEMENT.is_float() { tolerance.relative } else { 0.0 };
    let is_match = |expected: T, actual: T| {
        let (a, b) = (expected.to_float(), actual.to_float());
        // `a != b` excludes distinct large integers that round to the same float.
        let is_near =
            a != b && a.is_finite() && (a - b).abs() <= tolerance.absolute + relative * a.abs();
        expected == actual || is_near || (a.is_nan() && b.is_nan())
    };
    let mut pairs = expected.zip(actual).enumerate();
    let (index, (expected, actual)) = pairs.find(|&(_, (a, b))| !is_match(a, b))?;
    Some(format!("element {index} is {actual}, expected {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match<T: Number>(expected: T, actual: T, absolute: f64, relative: f64) -> bool {
        let (expected, actual) = (Array::from_slice(&[expected]), Array::from_slice(&[actual]));
        expected.find_mismatch(&actual.bytes, Tolerance { absolute, relative }).is_none()
    }

    #[test]
    fn relative_tolerance_applies_only_to_floats() {
        assert!(is_match(100.0, 101.5, 0.5, 0.01) && !is_match(100.0, 101.6, 0.5, 0.01));
        assert!(is_match(100, 101, 1.0, 0.0) && !is_match(100, 101, 0.0, 0.5));
    }

    #[test]
    fn large_integers_nans_and_infinities_match_only_themselves() {
        assert!(!is_match(u64::MAX, u64::MAX - 1, 0.0, 0.0));
        assert!(is_match(f32::NAN, -f32::NAN, 0.0, 0.0) && !is_match(1.0, f32::NAN, 9.0, 9.0));
        assert!(!is_match(f32::INFINITY, f32::MAX, 0.0, 1.0));
    }

    #[test]
    fn fill_value_must_be_representable() {
        let array = Array::filled(Element::Int64, 1, i64::MAX as f64, Some(i64::MAX - 1));
        assert_eq!(array.unwrap(), Array::from_slice(&[i64::MAX - 1]));
        let error = Array::filled(Element::Uint8, 1, 256.0, Some(256)).unwrap_err();
        assert_eq!(error.to_string(), "256 is not representable as uint8");
    }
}
