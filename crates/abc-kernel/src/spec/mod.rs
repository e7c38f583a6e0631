//! The spec: the TOML file that describes a kernel, its parameters and its arguments.

mod arguments;
mod expression;
mod launch;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abc_array::Tolerance;
use abc_device::{Api, ArgumentType, DeviceInfo, KernelProgram};
use abc_support::files;
use abc_support::memory::get_host_memory_limit;
use anyhow::{Context, Result, bail, ensure};
use minijinja::value::Serde;
use serde::Deserialize;

use self::arguments::ArgumentSpec;
use self::expression::Expression;
use self::launch::LaunchSpec;
use self::source::KernelSource;
use crate::configuration::{Configuration, ParameterSpace, ParameterValue};
use crate::problem::{KernelArgument, KernelVariant, KernelWorkload, TuningProblem};

const FORMAT_VERSION: u32 = 1;
const MAX_PARAMETER_COUNT: usize = 64;
const MAX_VALUE_COUNT: usize = 10_000;
/// The tuner and a worker each hold the arrays and a serialised copy of them.
const HOST_COPY_COUNT: usize = 4;

/// The file's keys, before validation. `docs/kernels.md` documents them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawSpec {
    #[serde(rename = "version")]
    _version: u32,
    source: PathBuf,
    kernel: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    constraints: Vec<Expression>,
    #[serde(default)]
    constants: Configuration,
    parameters: BTreeMap<String, Vec<ParameterValue>>,
    launch: LaunchSpec,
    arguments: Vec<ArgumentSpec>,
    reference: Option<ReferenceSpec>,
    #[serde(default)]
    tolerance: Tolerance,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReferenceSpec {
    kernel: String,
    source: Option<PathBuf>,
    launch: Option<LaunchSpec>,
}

/// A validated spec, with its kernel sources loaded.
pub struct Spec {
    path: PathBuf,
    raw: RawSpec,
    parameters: ParameterSpace,
    source: KernelSource,
    reference_source: Option<KernelSource>,
}

impl Spec {
    pub fn load(path: &Path) -> Result<Spec> {
        files::read_toml(path, FORMAT_VERSION)
            .and_then(|raw| Spec::new(raw, path))
            .with_context(|| format!("cannot use the spec {}", path.display()))
    }

    /// Parses the spec's keys from JSON, with paths relative to `directory`. `source` overrides the
    /// key of that name, since JSON cannot hold a path that is not UTF-8.
    pub fn from_json(text: &str, source: PathBuf, directory: &Path) -> Result<Spec> {
        let raw = serde_json::from_value(serde_json::from_str(text)?)?;
        Spec::new(RawSpec { source, ..raw }, &directory.join("spec"))
    }

    fn new(mut raw: RawSpec, path: &Path) -> Result<Spec> {
        let value_lists = std::mem::take(&mut raw.parameters);
        ensure!(
            value_lists.len() <= MAX_PARAMETER_COUNT,
            "[parameters] has {} parameters; the limit is {MAX_PARAMETER_COUNT}",
            value_lists.len()
        );
        for (name, values) in &value_lists {
            ensure!(
                values.len() <= MAX_VALUE_COUNT,
                "the parameter {name} has {} values; the limit is {MAX_VALUE_COUNT}",
                values.len()
            );
        }
        if let Some(name) = value_lists.keys().find(|name| raw.constants.0.contains_key(*name)) {
            bail!("{name} is both a constant and a parameter; remove one of the two");
        }
        let read =
            |source: &Path| KernelSource::read(&path.with_file_name("").join(source), &raw.options);
        let reference_path =
            raw.reference.as_ref().and_then(|reference| reference.source.as_deref());
        let (source, reference_source) =
            (read(&raw.source)?, reference_path.map(read).transpose()?);
        let parameters = ParameterSpace::new(value_lists)?;
        let spec = Spec { path: path.to_owned(), parameters, raw, source, reference_source };
        spec.validate().map(|()| spec)
    }

    fn validate(&self) -> Result<()> {
        let RawSpec {
            constants,
            constraints,
            launch,
            arguments,
            reference,
            tolerance,
            kernel,
            options,
            ..
        } = &self.raw;
        constants.0.iter().try_for_each(|(name, value)| value.validate(name))?;
        ensure!(
            [tolerance.absolute, tolerance.relative]
                .iter()
                .all(|bound| (0.0..f64::INFINITY).contains(bound)),
            "[tolerance] has absolute = {} and relative = {}; both must be finite and non-negative",
            tolerance.absolute,
            tolerance.relative
        );
        let reference_kernel = reference.iter().map(|reference| &reference.kernel);
        for text in options.iter().chain([kernel]).chain(reference_kernel) {
            ensure!(
                !text.contains(char::is_control),
                "the kernel name or option {text:?} contains a control character"
            );
        }
        let variables = self.bind_variables(&self.parameters.get_default_configuration());
        let launches =
            || [launch].into_iter().chain(reference.iter().flat_map(|reference| &reference.launch));
        launches().try_for_each(LaunchSpec::validate)?;
        let locals = arguments.iter().flat_map(|argument| &argument.local);
        let mut expressions =
            constraints.iter().chain(launches().flat_map(LaunchSpec::expressions)).chain(locals);
        expressions.try_for_each(|expression| {
            expression.check_variables(&variables, "a parameter or a constant")
        })
    }

    pub fn language(&self) -> Api {
        self.source.language
    }

    /// The spec itself, the data files, the sources and their headers.
    pub(crate) fn list_input_files(&self) -> Vec<PathBuf> {
        let data_files = self
            .raw
            .arguments
            .iter()
            .flat_map(ArgumentSpec::files)
            .map(|file| self.base_directory().join(file));
        let sources = self.sources().flat_map(|source| source.file_contents.keys().cloned());
        [self.path.clone()].into_iter().chain(data_files).chain(sources).collect()
    }

    /// The contents of the sources and headers, and the launch expressions. It is part of the journal key.
    pub(crate) fn compute_fingerprint(&self) -> Vec<u8> {
        let locals = self.raw.arguments.iter().flat_map(|argument| &argument.local);
        let sizes = self.raw.launch.expressions().chain(locals).flat_map(|size| size.text.bytes());
        self.sources()
            .flat_map(|source| source.file_contents.values().flatten().copied())
            .chain(sizes)
            .collect()
    }

    fn sources(&self) -> impl Iterator<Item = &KernelSource> {
        [&self.source].into_iter().chain(&self.reference_source)
    }

    fn base_directory(&self) -> PathBuf {
        self.path.with_file_name("")
    }

    /// The directory that `#include` searches.
    pub(crate) fn source_directory(&self) -> &Path {
        &self.source.directory
    }

    pub(crate) fn get_argument_types(&self) -> Vec<ArgumentType> {
        self.raw
            .arguments
            .iter()
            .map(|argument| argument.get_type(&self.base_directory()))
            .collect()
    }

    fn check_total_size(&self, constants: &minijinja::Value, device: &DeviceInfo) -> Result<()> {
        let mut total_size = 0;
        for argument in &self.raw.arguments {
            let size = argument.compute_byte_size(constants, &self.base_directory());
            total_size += size.with_context(|| format!("in the argument {:?}", argument.name))?;
        }
        let host_limit = get_host_memory_limit() / HOST_COPY_COUNT;
        ensure!(
            total_size <= device.memory_bytes.min(host_limit),
            "the arrays need {} MiB, which exceeds the limit: {device} has {} MiB, and the host's memory allows {} MiB",
            total_size >> 20,
            device.memory_bytes >> 20,
            host_limit >> 20
        );
        Ok(())
    }

    /// Reads or generates the arguments, after checking that they fit in memory.
    pub fn build_workload(&self, device: &DeviceInfo) -> Result<KernelWorkload> {
        let arguments = self.build_arguments(device).context("invalid arguments in the spec")?;
        Ok(KernelWorkload {
            argument_lists: vec![arguments],
            reference: self.build_reference().context("invalid [reference] in the spec")?,
            tolerance: self.raw.tolerance,
            include_directory: self.source.directory.clone(),
        })
    }

    fn build_arguments(&self, device: &DeviceInfo) -> Result<Vec<KernelArgument>> {
        let RawSpec { arguments, constants, reference, tolerance, .. } = &self.raw;
        let (constants, directory) =
            (minijinja::Value::from(Serde(constants)), self.base_directory());
        self.check_total_size(&constants, device)?;
        let arguments = arguments.iter().enumerate().map(|(index, argument)| {
            argument
                .build_argument(index, &constants, &directory, reference.is_some())
                .with_context(|| format!("in the argument {:?}", argument.name))
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let must_change = |argument: &KernelArgument| match argument {
            KernelArgument::Output { initial, expected, .. } => {
                expected.as_ref().is_none_or(|expected| {
                    expected.find_mismatch(&initial.bytes, *tolerance).is_some()
                })
            }
            _ => false,
        };
        ensure!(
            arguments.iter().any(must_change),
            "an empty kernel would pass. Give an argument an `expected` file that differs from its initial contents, or `output = true` and a [reference]"
        );
        Ok(arguments)
    }

    fn build_reference(&self) -> Result<Option<KernelVariant>> {
        let Some(ReferenceSpec { kernel, launch, .. }) = &self.raw.reference else {
            return Ok(None);
        };
        let source = self.reference_source.as_ref().unwrap_or(&self.source);
        let launch = launch.as_ref().unwrap_or(&self.raw.launch);
        let configuration = self.parameters.get_default_configuration();
        self.instantiate_kernel(source, kernel, launch, &configuration).map(Some)
    }

    fn bind_variables(&self, configuration: &Configuration) -> minijinja::Value {
        let bindings = self.raw.constants.0.iter().chain(&configuration.0);
        minijinja::Value::from_pairs(bindings.map(|(name, value)| (name.as_str(), Serde(value))))
    }

    fn instantiate_kernel(
        &self,
        source: &KernelSource,
        kernel: &str,
        launch: &LaunchSpec,
        configuration: &Configuration,
    ) -> Result<KernelVariant> {
        let variables = self.bind_variables(configuration);
        let mut launch = launch.evaluate(&variables)?;
        for (index, argument) in self.raw.arguments.iter().enumerate() {
            let byte_count = argument.evaluate_local_bytes(&variables)?;
            launch.local_arguments.extend(byte_count.map(|byte_count| (index, byte_count)));
        }
        let defines = self.raw.constants.to_c_defines() + &configuration.to_c_defines();
        let program = KernelProgram {
            language: source.language,
            source: defines + &source.text,
            kernel_name: kernel.to_owned(),
            options: ["-I.".to_owned()].into_iter().chain(self.raw.options.clone()).collect(),
        };
        Ok(KernelVariant { program, launch, argument_list_index: 0, overhead_seconds: 0.0 })
    }
}

impl TuningProblem for Spec {
    fn parameters(&self) -> &ParameterSpace {
        &self.parameters
    }

    /// A constraint that cannot be evaluated, such as a division by zero, is not met.
    fn meets_constraints(&self, configuration: &Configuration) -> bool {
        let variables = self.bind_variables(configuration);
        self.raw
            .constraints
            .iter()
            .all(|constraint| constraint.evaluate(&variables).is_ok_and(|value| value.is_true()))
    }

    fn build_variant(&self, configuration: &Configuration) -> Result<KernelVariant> {
        self.instantiate_kernel(&self.source, &self.raw.kernel, &self.raw.launch, configuration)
    }
}
