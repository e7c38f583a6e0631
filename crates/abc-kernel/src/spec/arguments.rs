//! One entry of a spec's `[[arguments]]`.

use std::path::{Path, PathBuf};

use abc_array::{Array, Element, npy};
use abc_device::ArgumentType;
use abc_search::SeededRng;
use anyhow::{Context, Result, bail, ensure};
use minijinja::Value;
use rand::SeedableRng;
use serde::Deserialize;

use super::expression::{Expression, to_float};
use crate::problem::KernelArgument;

/// The limit for one generated array.
const MAX_ARRAY_BYTES: usize = 16 << 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ArgumentSpec {
    pub name: String,
    #[serde(rename = "type")]
    element: Option<Element>,
    shape: Option<Vec<Expression>>,
    file: Option<PathBuf>,
    value: Option<Expression>,
    random: Option<[f64; 2]>,
    seed: Option<u64>,
    pub local: Option<Expression>,
    #[serde(default)]
    output: bool,
    expected: Option<PathBuf>,
    #[serde(default)]
    scratch: bool,
}

impl ArgumentSpec {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.file.iter().chain(&self.expected)
    }

    pub fn evaluate_local_bytes(&self, variables: &Value) -> Result<Option<usize>> {
        let compute_bytes = |count: &Expression| {
            Ok(count.evaluate_count(variables)?
                * self.element.context("`local` needs a `type`")?.size())
        };
        self.local.as_ref().map(compute_bytes).transpose()
    }

    /// Works without the data files: if one cannot be read, its element type is unknown.
    pub fn get_type(&self, directory: &Path) -> ArgumentType {
        let file = self.files().next();
        match self.element {
            _ if self.local.is_some() => ArgumentType::Local,
            Some(element) if self.shape.is_none() && file.is_none() => {
                ArgumentType::Scalar(element)
            }
            element => ArgumentType::Array(
                element.or_else(|| Some(npy::read_header(&directory.join(file?)).ok()?.0)),
            ),
        }
    }

    /// Computes the array's size without allocating it.
    pub fn compute_byte_size(&self, constants: &Value, directory: &Path) -> Result<usize> {
        let mut expressions = self.shape.iter().flatten().chain(&self.value);
        expressions.try_for_each(|expression| {
            expression
                .check_variables(constants, "a constant; every candidate must get the same data")
        })?;
        let mut size = 0;
        for file in self.files() {
            let (element, count) = npy::read_header(&directory.join(file))?;
            size = size.max(count * element.size());
        }
        if let Some(element) = self.element {
            size = size.max(
                self.evaluate_element_count(constants, element)?.unwrap_or(0) * element.size(),
            );
        }
        Ok(size)
    }

    fn count_initializers(&self) -> usize {
        let keys = [
            self.file.is_some(),
            self.value.is_some(),
            self.random.is_some(),
            self.local.is_some(),
        ];
        keys.into_iter().filter(|&is_set| is_set).count()
    }

    fn is_output(&self) -> bool {
        self.output || self.expected.is_some()
    }

    fn validate_keys(&self, has_reference: bool) -> Result<()> {
        ensure!(
            self.count_initializers() <= 1,
            "set only one of `file`, `value`, `random` and `local`"
        );
        ensure!(self.seed.is_none() || self.random.is_some(), "`seed` needs `random`");
        ensure!(
            !self.output || has_reference || self.expected.is_some(),
            "`output = true` needs an `expected` file or a [reference]"
        );
        ensure!(
            !(self.scratch && self.is_output()),
            "an array cannot be both `scratch` and an output"
        );
        ensure!(
            self.local.is_none() || (!self.is_output() && self.shape.is_none()),
            "`local` cannot be combined with `shape`, `output` or `expected`"
        );
        Ok(())
    }

    /// `index` is the argument's index, which is the default seed.
    pub fn build_argument(
        &self,
        index: usize,
        constants: &Value,
        directory: &Path,
        has_reference: bool,
    ) -> Result<KernelArgument> {
        self.validate_keys(has_reference)?;
        if self.local.is_some() {
            return Ok(KernelArgument::Local);
        }
        let read = |file: &Option<PathBuf>| {
            file.as_ref().map(|file| npy::read(&directory.join(file))).transpose()
        };
        let (input, expected) = (read(&self.file)?, read(&self.expected)?);
        let file_array = input.as_ref().or(expected.as_ref());
        let element =
            self.element.or(file_array.map(|array| array.element)).context("`type` is missing")?;
        let count = self
            .evaluate_element_count(constants, element)?
            .or(file_array.map(Array::element_count));
        for (file, array) in self.files().zip(input.iter().chain(&expected)) {
            ensure!(
                array.element == element && Some(array.element_count()) == count,
                "{} has {} elements of {}, expected {} of {element}",
                file.display(),
                array.element_count(),
                array.element,
                count.unwrap_or_default()
            );
        }
        let fill =
            |value: &Expression, count| fill_array(element, count, &value.evaluate(constants)?);
        let initial = match (input, count, &self.value, self.random) {
            (_, Some(0), ..) => bail!("the array has no elements"),
            (Some(array), ..) => array,
            (_, None, Some(value), _) if !self.is_output() => {
                return Ok(KernelArgument::Scalar(fill(value, 1)?));
            }
            (_, None, ..) => {
                bail!("an array needs a `shape` or a `file`, and a scalar needs a `value`")
            }
            (_, Some(count), Some(value), _) => fill(value, count)?,
            (_, Some(count), _, Some(bounds)) => Array::random(
                element,
                count,
                bounds,
                SeededRng::seed_from_u64(self.seed.unwrap_or(index as u64)),
            )?,
            (_, Some(count), ..) => Array::zeros(element, count),
        };
        Ok(if self.is_output() {
            KernelArgument::Output { name: self.name.clone(), initial, expected }
        } else if self.scratch || self.count_initializers() == 0 {
            KernelArgument::Scratch(initial)
        } else {
            KernelArgument::Input(initial)
        })
    }

    fn evaluate_element_count(&self, constants: &Value, element: Element) -> Result<Option<usize>> {
        let Some(shape) = &self.shape else { return Ok(None) };
        let count = shape.iter().try_fold(1, |count: usize, length| {
            anyhow::Ok(count.saturating_mul(length.evaluate_count(constants)?))
        })?;
        ensure!(
            count <= MAX_ARRAY_BYTES / element.size(),
            "`shape` exceeds the limit of {} GiB for one array",
            MAX_ARRAY_BYTES >> 30
        );
        Ok(Some(count))
    }
}

fn fill_array(element: Element, count: usize, value: &Value) -> Result<Array> {
    let integer = value.as_i64().or_else(|| {
        let unsigned = u64::try_from(value.clone()).ok();
        unsigned.filter(|_| element == Element::Uint64).map(u64::cast_signed)
    });
    Array::filled(element, count, to_float(value)?, integer)
}
