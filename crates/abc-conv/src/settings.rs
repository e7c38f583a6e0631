//! The tunable settings of the convolution kernel, `convolve.cl`.

use abc_kernel::Configuration;
use serde::{Deserialize, Serialize};

/// A field's serialised name is its macro in the kernel, and its key in the cache and in `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub struct KernelSettings {
    /// Transfer pixels in their own type, and sums in the narrowest type that holds them exactly.
    #[serde(rename = "NARROW")]
    pub narrow_types: bool,
    /// Check the bounds once, outside the loops.
    #[serde(rename = "HOIST")]
    pub hoist_bounds_checks: bool,
    /// Copy the weights to local memory.
    pub local_filter: bool,
    /// Skip the filter's outer rows and columns of zeros.
    #[serde(rename = "TRIM")]
    pub trim_zero_border: bool,
    /// Make the filter's sizes (1), or its sizes and weights (2), compile-time constants.
    #[serde(rename = "BAKE")]
    pub specialization_level: usize,
    pub unroll: bool,
    /// Zero lets the driver choose the block size.
    pub block_x: usize,
    pub block_y: usize,
    /// Copy each block's tile of the image to local memory.
    pub tile: bool,
    /// The number of output rows that each thread computes.
    pub thread_rows: usize,
    /// The vector width.
    pub lanes: usize,
    /// Apply a separable filter as a horizontal and a vertical pass.
    pub separable: bool,
}

/// Copies one optimisation's fields from the second argument to the first.
type CopySetting = fn(&mut KernelSettings, &KernelSettings);

impl KernelSettings {
    /// Every optimisation is off.
    pub const NAIVE: KernelSettings = KernelSettings {
        narrow_types: false,
        hoist_bounds_checks: false,
        local_filter: false,
        trim_zero_border: false,
        specialization_level: 0,
        unroll: false,
        block_x: 0,
        block_y: 0,
        tile: false,
        thread_rows: 1,
        lanes: 1,
        separable: false,
    };

    /// Each comes after its prerequisites, so enabling them in order gives valid settings.
    pub(crate) const OPTIMIZATIONS: [(&str, CopySetting); 11] = [
        ("narrow transfers", |target, source| target.narrow_types = source.narrow_types),
        ("hoisted bounds", |target, source| {
            target.hoist_bounds_checks = source.hoist_bounds_checks
        }),
        ("trimmed filter", |target, source| target.trim_zero_border = source.trim_zero_border),
        ("constant specialisation", |target, source| {
            target.specialization_level = source.specialization_level
        }),
        ("block size", |target, source| {
            (target.block_x, target.block_y) = (source.block_x, source.block_y)
        }),
        ("local filter", |target, source| target.local_filter = source.local_filter),
        ("local tiles", |target, source| target.tile = source.tile),
        ("vector width", |target, source| target.lanes = source.lanes),
        ("separable filter", |target, source| target.separable = source.separable),
        ("unrolled loops", |target, source| target.unroll = source.unroll),
        ("rows for each thread", |target, source| target.thread_rows = source.thread_rows),
    ];

    pub(crate) fn to_configuration(self) -> Configuration {
        let value = serde_json::to_value(self).and_then(serde_json::from_value);
        value.expect("every setting is a number or a Boolean")
    }

    pub(crate) fn from_configuration(configuration: &Configuration) -> KernelSettings {
        let value = serde_json::to_value(configuration).and_then(serde_json::from_value);
        value.expect("the configuration has the fields of `KernelSettings`")
    }
}
