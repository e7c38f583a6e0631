//! Guard zones: known values on both sides of an array, which an out-of-bounds write changes.

use std::ops::Range;

use abc_array::{Array, Element, Number, with_type};
use abc_device::{BufferLayout, Device};
use abc_search::SeededRng;
use anyhow::Result;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

/// In elements. It is prime, so that a copy within a zone at a typical stride changes the zone.
const PATTERN_PERIOD: usize = 251;

/// A write goes undetected if it stores the value that is already there. The two patterns differ
/// in every element's sign, so storing a constant, a `min` or a `max` changes at least one of them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum GuardPattern {
    Plain,
    Inverted,
}

/// An array argument in device memory.
pub(crate) struct GuardedArray {
    /// The argument's index.
    index: usize,
    element: Element,
    layout: BufferLayout,
    /// One period of the zones' contents.
    period: Vec<u8>,
}

impl GuardedArray {
    pub fn upload(
        device: &mut dyn Device,
        index: usize,
        array: &Array,
        pattern: GuardPattern,
    ) -> Result<GuardedArray> {
        let layout = BufferLayout::with_guards(array.bytes.len(), device.get_guard_size());
        let period = generate_period(array.element, index, pattern);
        let guarded = GuardedArray { index, element: array.element, layout, period };
        device.allocate(index, layout)?;
        for zone in guarded.get_zones() {
            device.write_at(index, zone.start, &guarded.get_zone_contents(zone.len()))?;
        }
        guarded.write_data(device, array)?;
        Ok(guarded)
    }

    pub fn write_data(&self, device: &mut dyn Device, array: &Array) -> Result<()> {
        device.write_at(self.index, self.layout.offset, &array.bytes)
    }

    pub fn read_data(&self, device: &mut dyn Device) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.layout.size];
        device.read_at(self.index, self.layout.offset, &mut bytes)?;
        Ok(bytes)
    }

    /// The index, relative to the array, of the first element that has changed in a guard zone.
    pub fn find_out_of_bounds_write(&self, device: &mut dyn Device) -> Result<Option<isize>> {
        for zone in self.get_zones() {
            let mut actual = vec![0; zone.len()];
            device.read_at(self.index, zone.start, &mut actual)?;
            if let Some(offset) =
                find_first_difference(&self.get_zone_contents(zone.len()), &actual)
            {
                let offset = (zone.start + offset) as isize - self.layout.offset as isize;
                return Ok(Some(offset.div_euclid(self.element.size() as isize)));
            }
        }
        Ok(None)
    }

    fn get_zones(&self) -> [Range<usize>; 2] {
        let BufferLayout { offset, size, total_size } = self.layout;
        [0..offset, offset + size..total_size]
    }

    fn get_zone_contents(&self, size: usize) -> Vec<u8> {
        let mut contents = self.period.repeat(size.div_ceil(self.period.len()));
        contents.truncate(size);
        contents
    }
}

/// Each argument has its own values, so that a copy from one zone to another is detected. Floats
/// are near ±1, since a NaN or a huge value would absorb an addition.
fn generate_period(element: Element, index: usize, pattern: GuardPattern) -> Vec<u8> {
    let mut rng = SeededRng::seed_from_u64(index as u64);
    let mask = if pattern == GuardPattern::Inverted { -1 } else { 0 };
    let integers = (0..PATTERN_PERIOD).map(|_| rng.random::<i64>() ^ mask);
    with_type!(element, T => {
        let to_element = |integer: i64| match element.is_float() {
            true => T::from_float(integer as f64 / 2f64.powi(63) + integer.signum() as f64),
            false => T::from_integer(integer),
        };
        Array::from_slice(&integers.map(to_element).collect::<Vec<_>>()).bytes
    })
}

pub(crate) fn find_first_difference(expected: &[u8], actual: &[u8]) -> Option<usize> {
    // Comparing whole slices is far faster than searching them.
    if expected == actual {
        return None;
    }
    expected.iter().zip(actual).position(|(a, b)| a != b)
}
