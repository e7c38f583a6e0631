//! Compares, orders and formats scalar values, given as their bytes in memory.

use std::cmp::Ordering;

use crate::memory::decode_integer;
use crate::program::ElementType;

const MAX_FORMATTED_STRING_BYTES: usize = 80;

/// Two reals are equal if they satisfy any one of these bounds. With no bound, they must be bitwise
/// identical, except for the sign of a NaN.
#[derive(Clone, Copy, Default)]
pub struct RealTolerance {
    pub ulps: Option<u64>,
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

/// A decoded floating-point number of any KIND.
#[derive(Clone, Copy)]
pub struct Real {
    is_negative: bool,
    /// The exponent and fraction bits. Adjacent numbers of one KIND differ by 1 in it.
    magnitude: u128,
    is_nan: bool,
    is_subnormal: bool,
    /// Rounded, if the KIND is wider than 8.
    pub value: f64,
}

impl Real {
    pub fn decode(kind: u64, bytes: &[u8]) -> Real {
        let (exponent_bits, fraction_bits) = match kind {
            2 => (5, 10),
            4 => (8, 23),
            8 => (11, 52),
            10 => (15, 63),
            _ => (15, 112),
        };
        let bits = decode_integer(&bytes[..kind as usize]) as u128;
        let sign_position = 8 * kind as u32 - 1;
        let max_exponent = (1 << exponent_bits) - 1;
        let exponent = (bits >> (sign_position - exponent_bits)) & max_exponent;
        let fraction = bits & ((1 << fraction_bits) - 1);
        let is_negative = (bits >> sign_position) & 1 == 1;
        let absolute_value = if exponent < max_exponent {
            let significand = fraction as f64 / 2f64.powi(fraction_bits) + f64::from(exponent > 0);
            significand * 2f64.powi(exponent.max(1) as i32 - max_exponent as i32 / 2)
        } else if fraction == 0 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        Real {
            is_negative,
            magnitude: exponent << fraction_bits | fraction,
            is_nan: absolute_value.is_nan(),
            is_subnormal: exponent == 0,
            value: if is_negative { -absolute_value } else { absolute_value },
        }
    }

    pub fn from_f64(value: f64) -> Real {
        Real::decode(8, &value.to_le_bytes())
    }

    /// The signed distance from zero in ULPs. It is 0 for both zeros.
    fn ordinal(self) -> i128 {
        if self.is_negative { -(self.magnitude as i128) } else { self.magnitude as i128 }
    }
}

impl RealTolerance {
    pub(super) fn is_exact(self) -> bool {
        self.ulps.is_none() && self.relative.is_none() && self.absolute.is_none()
    }

    /// Legacy code stores integers in real arrays. Small ones look like subnormals, or like NaNs if
    /// negative, so NaN payloads must match and `ulps` does not apply between subnormals.
    pub(super) fn allows(self, expected: Real, actual: Real) -> bool {
        if expected.is_nan || actual.is_nan {
            return expected.is_nan == actual.is_nan && expected.magnitude == actual.magnitude;
        }
        if expected.ordinal() == actual.ordinal() {
            return expected.is_negative == actual.is_negative || !self.is_exact();
        }
        // Wide reals that round to the same double still differ, by up to half its precision.
        let error =
            (expected.value - actual.value).abs().max(expected.value.abs() * f64::EPSILON / 2.0);
        let ulp_distance = expected.ordinal().abs_diff(actual.ordinal());
        let are_subnormal = expected.is_subnormal && actual.is_subnormal;
        error.is_finite()
            && (self.ulps.is_some_and(|ulps| !are_subnormal && ulp_distance <= ulps.into())
                || self.relative.is_some_and(|relative| error <= relative * expected.value.abs())
                || self.absolute.is_some_and(|absolute| error <= absolute))
    }

    /// Logicals are compared by their truth value, and C pointers by whether they are null.
    pub(crate) fn are_equal(
        self,
        element_type: ElementType,
        expected: &[u8],
        actual: &[u8],
    ) -> bool {
        match element_type {
            _ if expected == actual => true,
            ElementType::Real(_) | ElementType::Complex(_) => decode_reals(element_type, expected)
                .zip(decode_reals(element_type, actual))
                .all(|(expected, actual)| self.allows(expected, actual)),
            ElementType::Logical(_) | ElementType::CPointer => {
                (decode_integer(expected) == 0) == (decode_integer(actual) == 0)
            }
            _ => false,
        }
    }
}

/// Yields one number for a real, two for a complex number, and none for any other type.
pub fn decode_reals(element_type: ElementType, bytes: &[u8]) -> impl Iterator<Item = Real> {
    let (kind, part_count) = match element_type {
        ElementType::Real(kind) => (kind, 1),
        ElementType::Complex(kind) => (kind, 2),
        _ => (0, 0),
    };
    (0..part_count).map(move |part| Real::decode(kind, &bytes[part * bytes.len() / 2..]))
}

/// A total order for sorting. NaNs come last.
pub fn compare_scalars(element_type: ElementType, first: &[u8], second: &[u8]) -> Ordering {
    let get_sort_key = |real: Real| {
        if real.is_nan { (i128::MAX, true) } else { (real.ordinal(), !real.is_negative) }
    };
    match element_type {
        ElementType::Integer(_) => decode_integer(first).cmp(&decode_integer(second)),
        ElementType::Logical(_) => (decode_integer(first) != 0).cmp(&(decode_integer(second) != 0)),
        ElementType::Real(_) | ElementType::Complex(_) => decode_reals(element_type, first)
            .map(get_sort_key)
            .cmp(decode_reals(element_type, second).map(get_sort_key)),
        _ => first.cmp(second),
    }
}

pub fn format_scalar(element_type: ElementType, bytes: &[u8]) -> String {
    match element_type {
        ElementType::Integer(_) => decode_integer(bytes).to_string(),
        ElementType::Logical(_) => {
            if decode_integer(bytes) == 0 { ".false." } else { ".true." }.to_owned()
        }
        ElementType::Real(4) => format!("{:?}", Real::decode(4, bytes).value as f32),
        ElementType::Real(8) => format!("{:?}", Real::decode(8, bytes).value),
        ElementType::Real(kind) => {
            let hex_digits: String =
                bytes[..kind as usize].iter().rev().map(|byte| format!("{byte:02x}")).collect();
            format!("{:?} (z'{hex_digits}')", Real::decode(kind, bytes).value)
        }
        ElementType::Complex(kind) => {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            let [real, imaginary] =
                [real, imaginary].map(|part| format_scalar(ElementType::Real(kind), part));
            format!("({real}, {imaginary})")
        }
        _ => format!("'{}'", bytes[..bytes.len().min(MAX_FORMATTED_STRING_BYTES)].escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn decoding_and_ordering_match_the_hardware() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..20_000 {
            // Half of the doubles are subnormal.
            let [double, other] = [(); 2]
                .map(|()| f64::from_bits(rng.random::<u64>() >> (rng.random_range(0..2) * 12)));
            let single = f32::from_bits(rng.random());
            if double.is_nan() || other.is_nan() || single.is_nan() {
                continue;
            }
            assert_eq!(Real::from_f64(double).value.to_bits(), double.to_bits());
            assert_eq!(Real::decode(4, &single.to_le_bytes()).value, f64::from(single));
            assert_eq!(
                compare_scalars(ElementType::Real(8), &double.to_le_bytes(), &other.to_le_bytes()),
                double.total_cmp(&other)
            );
            let allows_two_ulps = |ulps| {
                let tolerance = RealTolerance { ulps: Some(ulps), ..RealTolerance::default() };
                tolerance.allows(Real::from_f64(double), Real::from_f64(double.next_up().next_up()))
            };
            assert!(allows_two_ulps(2) != double.is_subnormal() && !allows_two_ulps(1), "{double}");
        }
    }

    #[test]
    fn integers_stored_in_reals_are_compared_exactly() {
        let tolerance = RealTolerance { ulps: Some(2), ..RealTolerance::default() };
        for pair in [[-1i32, -999], [7, 8]] {
            let [expected, actual] = pair.map(i32::to_le_bytes);
            assert!(!tolerance.are_equal(ElementType::Real(4), &expected, &actual));
        }
        assert!(tolerance.allows(Real::from_f64(f64::NAN), Real::from_f64(-f64::NAN)));
    }

    #[test]
    fn no_tolerance_equates_a_finite_number_with_infinity_or_nan() {
        let tolerance =
            RealTolerance { ulps: Some(9), relative: Some(1.0), absolute: Some(f64::MAX) };
        let finite = Real::from_f64(f64::MAX);
        for non_finite in [f64::INFINITY, f64::NAN].map(Real::from_f64) {
            assert!(!tolerance.allows(non_finite, finite) && !tolerance.allows(finite, non_finite));
            assert!(RealTolerance::default().allows(non_finite, non_finite));
        }
        assert!(!RealTolerance::default().allows(Real::from_f64(0.0), Real::from_f64(-0.0)));
    }
}
