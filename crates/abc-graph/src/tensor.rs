//! Tensor types with static shapes, and constant tensors.

use std::fmt;
use std::path::Path;

use abc_array::npy;
use anyhow::{Context, Result, bail, ensure};
use prost::bytes::Bytes;

use crate::{DType, Scalar};

/// Every element must be addressable with a 32-bit index.
const MAX_ELEMENT_COUNT: usize = i32::MAX as usize;
const MAX_RANK: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn new(dtype: DType, shape: &[usize]) -> Result<TensorType> {
        ensure!(shape.len() <= MAX_RANK, "rank {} exceeds the limit of {MAX_RANK}", shape.len());
        // An empty axis counts as 1, so that the strides of an empty tensor cannot overflow either.
        let element_count =
            shape.iter().try_fold(1, |count: usize, &length| count.checked_mul(length.max(1)));
        ensure!(
            element_count.is_some_and(|count| count <= MAX_ELEMENT_COUNT),
            "the shape {shape:?} exceeds the limit of {MAX_ELEMENT_COUNT} elements"
        );
        Ok(TensorType { dtype, shape: shape.to_vec() })
    }

    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn byte_size(&self) -> usize {
        self.element_count() * self.dtype.byte_size()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// A tensor whose values are known, stored in row-major order.
#[derive(Clone, Debug)]
pub struct Tensor {
    ty: TensorType,
    bytes: Bytes,
}

impl Tensor {
    pub fn new(ty: TensorType, bytes: impl Into<Bytes>) -> Result<Tensor> {
        let bytes = bytes.into();
        ensure!(
            bytes.len() == ty.byte_size(),
            "expected {} bytes of data for {ty}, found {}",
            ty.byte_size(),
            bytes.len()
        );
        Ok(Tensor { ty, bytes })
    }

    /// Casts each value to the dtype. If `values` ends early, the remaining elements are zero.
    pub fn from_values(ty: TensorType, values: impl IntoIterator<Item = Scalar>) -> Tensor {
        let mut bytes = vec![0; ty.byte_size()];
        for (element_bytes, value) in bytes.chunks_exact_mut(ty.dtype.byte_size()).zip(values) {
            ty.dtype.encode_value(value, element_bytes);
        }
        Tensor { ty, bytes: bytes.into() }
    }

    pub fn read_npy(path: &Path) -> Result<Tensor> {
        let (shape, array) = npy::read_with_shape(path)?;
        let shape: Vec<usize> = shape.into_iter().map(|length| length as usize).collect();
        let dtype = array.element.to_string().parse().ok().with_context(|| {
            format!(
                "{} has the dtype {}, which graphs do not support",
                path.display(),
                array.element
            )
        })?;
        Tensor::new(TensorType::new(dtype, &shape)?, array.bytes)
    }

    pub fn to_npy(&self) -> Result<Vec<u8>> {
        let shape: Vec<u64> = self.ty.shape.iter().map(|&length| length as u64).collect();
        self.ty.dtype.encode_npy(&shape, &self.bytes)
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn value_at(&self, index: usize) -> Scalar {
        let size = self.ty.dtype.byte_size();
        self.ty.dtype.decode_value(&self.bytes[index * size..][..size])
    }

    pub fn values(&self) -> impl Iterator<Item = Scalar> + Clone {
        (0..self.ty.element_count()).map(|index| self.value_at(index))
    }

    pub(crate) fn with_type(&self, ty: TensorType) -> Tensor {
        Tensor { ty, bytes: self.bytes.clone() }
    }

    /// Conversion to a float dtype rounds. Conversion to any other dtype fails unless it is exact.
    pub fn convert_to(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.ty.dtype {
            return Ok(self.clone());
        }
        let converted = Tensor::from_values(TensorType { dtype, ..self.ty.clone() }, self.values());
        let first_inexact =
            self.values().zip(converted.values()).find(|(old, new)| old.to_f64() != new.to_f64());
        match first_inexact.filter(|_| !dtype.is_float()) {
            Some((value, _)) => {
                bail!("the value {} is not representable as {dtype}", value.to_f64())
            }
            None => Ok(converted),
        }
    }

    /// The largest absolute error, as a fraction of the range of `expected`'s finite values.
    /// It is infinite if the shapes differ, or if an integer or a non-finite value differs.
    pub fn compute_relative_error(&self, expected: &Tensor) -> f64 {
        let finite_values = expected.values().map(Scalar::to_f64).filter(|value| value.is_finite());
        let (low, high) = (
            finite_values.clone().fold(f64::INFINITY, f64::min),
            finite_values.fold(f64::NEG_INFINITY, f64::max),
        );
        let range = if high > low { high - low } else { high.abs() };
        let compute_error =
            |(actual, expected): (Scalar, Scalar)| match (actual.to_f64(), expected.to_f64()) {
                (a, b) if actual == expected || (a.is_nan() && b.is_nan()) => 0.0,
                (a, b) if self.ty.dtype.is_float() && (a - b).is_finite() => (a - b).abs() / range,
                _ => f64::INFINITY,
            };
        let shape_error = if self.ty.shape == expected.ty.shape { 0.0 } else { f64::INFINITY };
        self.values().zip(expected.values()).map(compute_error).fold(shape_error, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::create_tensor;

    #[test]
    fn conversion_to_an_integer_dtype_must_be_exact() {
        let convert = |value, dtype| {
            create_tensor(DType::Float64, &[], [value])
                .convert_to(dtype)
                .ok()
                .map(|tensor| tensor.value_at(0))
        };
        assert_eq!(convert(255.0, DType::Uint8), Some(Scalar::Integer(255)));
        assert_eq!(convert(0.1, DType::Float32), Some(Scalar::Float(0.1f32.into())));
        for (value, dtype) in [
            (256.0, DType::Uint8),
            (0.5, DType::Int32),
            (2.0, DType::Bool),
            (f64::NAN, DType::Int64),
        ] {
            assert_eq!(convert(value, dtype), None, "{value} as {dtype}");
        }
    }

    #[test]
    fn relative_error_is_a_fraction_of_the_finite_range() {
        let expected = create_tensor(DType::Float32, &[4], [1.0, 5.0, f64::INFINITY, f64::NAN]);
        let compute_error = |values: [f64; 4]| {
            create_tensor(DType::Float32, &[4], values).compute_relative_error(&expected)
        };
        assert_eq!(compute_error([2.0, 5.0, f64::INFINITY, f64::NAN]), 0.25);
        assert_eq!(compute_error([1.0, 5.0, f64::INFINITY, 0.0]), f64::INFINITY);
        assert_eq!(compute_error([1.0, 5.0, 0.0, f64::NAN]), f64::INFINITY);
    }

    #[test]
    fn element_limit_also_applies_to_empty_tensors() {
        assert!(TensorType::new(DType::Bool, &[MAX_ELEMENT_COUNT]).is_ok());
        assert!(TensorType::new(DType::Bool, &[MAX_ELEMENT_COUNT + 1]).is_err());
        assert!(TensorType::new(DType::Bool, &[0, usize::MAX, usize::MAX]).is_err());
    }
}
