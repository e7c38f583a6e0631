//! The tuner's inputs: the search space, the kernel for each configuration, and the test data.

use std::path::PathBuf;

use abc_array::{Array, Tolerance};
use abc_device::{ArgumentType, KernelProgram, LaunchConfig};
use abc_search::Grid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::configuration::{Configuration, ParameterSpace};

/// A family of kernels. A spec file and abc's own convolution implement it.
pub trait TuningProblem {
    fn parameters(&self) -> &ParameterSpace;
    fn meets_constraints(&self, configuration: &Configuration) -> bool;
    fn build_variant(&self, configuration: &Configuration) -> Result<KernelVariant>;

    /// Configurations to evaluate first, after the default one.
    fn suggest_configurations(&self) -> Vec<Configuration> {
        Vec::new()
    }

    /// The configurations that meet the constraints.
    fn build_grid(&self) -> Result<Grid<'_>> {
        let parameters = self.parameters();
        let grid =
            Grid::new(parameters.list_axes(), parameters.get_default_point(), move |point| {
                self.meets_constraints(&parameters.get_configuration(point))
            });
        grid.context("no configuration meets all the constraints")
    }
}

/// The kernel and the launch dimensions of one configuration.
#[derive(Clone, Serialize, Deserialize)]
pub struct KernelVariant {
    pub program: KernelProgram,
    pub launch: LaunchConfig,
    /// An index into [`KernelWorkload::argument_lists`].
    pub argument_list_index: usize,
    /// Added to each measured kernel time, for costs such as transfers.
    pub overhead_seconds: f64,
}

/// The test data. Its postcard encoding is part of the journal key, so changing the fields or their
/// order here, or in the types that it contains, invalidates users' journals.
#[derive(Serialize, Deserialize)]
pub struct KernelWorkload {
    pub argument_lists: Vec<Vec<KernelArgument>>,
    /// Computes the expected values of the outputs that have none.
    pub reference: Option<KernelVariant>,
    pub tolerance: Tolerance,
    /// The directory that `#include` searches.
    #[serde(with = "abc_support::paths")]
    pub include_directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum KernelArgument {
    Scalar(Array),
    Input(Array),
    Output {
        name: String,
        initial: Array,
        expected: Option<Array>,
    },
    /// An OpenCL `__local` argument. Its size is in the [`LaunchConfig`].
    Local,
    /// An array that the kernel may modify, and that is not compared.
    Scratch(Array),
}

impl KernelArgument {
    pub(crate) fn get_type(&self) -> ArgumentType {
        match (self, self.buffer()) {
            (KernelArgument::Scalar(value), _) => ArgumentType::Scalar(value.element),
            (_, Some(array)) => ArgumentType::Array(Some(array.element)),
            (_, None) => ArgumentType::Local,
        }
    }

    pub(crate) fn buffer(&self) -> Option<&Array> {
        match self {
            KernelArgument::Input(array)
            | KernelArgument::Scratch(array)
            | KernelArgument::Output { initial: array, .. } => Some(array),
            KernelArgument::Scalar(_) | KernelArgument::Local => None,
        }
    }
}
