//! The stored training data: recipe trials for the policies, and execution counts for the profile
//! predictor.

pub mod counts;
pub mod journal_import;
mod json_gz;
pub mod trials;

pub const PARTS_PER_MILLION: f64 = 1e6;

/// Converts a fraction to parts per million (ppm), the unit in which fractions are stored.
pub fn to_ppm(fraction: f64) -> u32 {
    (fraction * PARTS_PER_MILLION).round() as u32
}
