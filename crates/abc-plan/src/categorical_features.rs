//! The input of the static profile predictor, for one branch or one function.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

/// A set of tokens such as `then.calls=abort`, stored as one space-separated string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CategoricalFeatures(String);

impl CategoricalFeatures {
    pub fn add(&mut self, token: fmt::Arguments) {
        write!(self.0, "{token} ").expect("writing to a String cannot fail");
    }

    /// Adds `NAME~BUCKET`, where the bucket is `value` rounded down to a power of two, or 0.
    pub fn add_log2_bucket(&mut self, name: impl fmt::Display, value: u32) {
        self.add(format_args!("{name}~{}", value.checked_ilog2().map_or(0, |bits| 1u32 << bits)));
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }
}
