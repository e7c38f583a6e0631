//! Runs, checks and times variants on a device, inside a worker.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use abc_array::Array;
use abc_device::{Device, DeviceInfo, RunError};
use abc_measure::median;
use abc_search::{FailureKind, TrialError, TrialResult};
use anyhow::{Context, Result, ensure};

use super::guard::{GuardPattern, GuardedArray, find_first_difference};
use crate::problem::{KernelArgument, KernelVariant, KernelWorkload};

/// A measurement continues until it has reached both `MIN_RUN_COUNT` and `MIN_DURATION`.
const MIN_RUN_COUNT: usize = 3;
const MIN_DURATION: Duration = Duration::from_millis(8);

pub(super) struct KernelRunner {
    device: Box<dyn Device>,
    workload: KernelWorkload,
    /// The index of the argument list that is on the device.
    uploaded_list_index: Option<usize>,
    /// That list's arrays, by argument index.
    arrays: BTreeMap<usize, GuardedArray>,
}

impl KernelRunner {
    pub fn open(device_info: DeviceInfo, workload: KernelWorkload) -> Result<KernelRunner> {
        std::env::set_current_dir(&workload.include_directory)?;
        let (device, arrays) = (device_info.open()?, BTreeMap::new());
        let mut runner = KernelRunner { device, workload, uploaded_list_index: None, arrays };
        if let Some(reference) = runner.workload.reference.take() {
            runner.run_reference(&reference).context("the reference kernel failed")?;
        }
        Ok(runner)
    }

    pub fn check_variant(&mut self, variant: &KernelVariant, pattern: GuardPattern) -> TrialResult {
        self.load_kernel(variant).map_err(to_build_error)?;
        self.upload_arguments(variant.argument_list_index, pattern).map_err(to_crash_error)?;
        let seconds = self.run_kernel(variant)?;
        match self.find_violation(variant.argument_list_index).map_err(to_crash_error)? {
            None => Ok(seconds),
            Some(message) => Err(TrialError { kind: FailureKind::WrongOutput, message }),
        }
    }

    /// Returns the median run time. Stops early if every run takes longer than `cutoff_seconds`.
    pub fn time_variant(&mut self, variant: &KernelVariant, cutoff_seconds: f64) -> TrialResult {
        let list_index = variant.argument_list_index;
        self.load_kernel(variant).map_err(to_build_error)?;
        if self.uploaded_list_index != Some(list_index) {
            self.upload_arguments(list_index, GuardPattern::Plain).map_err(to_crash_error)?;
        }
        let in_place_indices = self.find_in_place_arguments(list_index);
        let (mut times, start) = (Vec::new(), Instant::now());
        while times.len() < MIN_RUN_COUNT || start.elapsed() < MIN_DURATION {
            self.restore_arguments(list_index, &in_place_indices).map_err(to_crash_error)?;
            times.push(self.run_kernel(variant)?.max(1e-9));
            // The first run may be slow only because the caches are cold.
            let limit = if times.len() == 1 { 2.0 * cutoff_seconds } else { cutoff_seconds };
            if times.iter().all(|&time| time > limit) && start.elapsed() > MIN_DURATION / 4 {
                break;
            }
        }
        Ok(median(&times))
    }

    /// Fills in the expected values of the outputs that have none.
    fn run_reference(&mut self, reference: &KernelVariant) -> Result<()> {
        self.load_kernel(reference)?;
        self.upload_arguments(reference.argument_list_index, GuardPattern::Plain)?;
        self.device.run(&reference.launch)?;
        let arguments = &mut self.workload.argument_lists[reference.argument_list_index];
        let mut has_effect = false;
        for (index, argument) in arguments.iter_mut().enumerate() {
            if let KernelArgument::Output { initial, expected, .. } = argument {
                let bytes = self.arrays[&index].read_data(self.device.as_mut())?;
                has_effect |= expected
                    .get_or_insert(Array { element: initial.element, bytes })
                    .find_mismatch(&initial.bytes, self.workload.tolerance)
                    .is_some();
            }
        }
        ensure!(
            has_effect,
            "every output is within the tolerance of its initial contents, so an empty kernel would pass"
        );
        Ok(())
    }

    fn load_kernel(&mut self, variant: &KernelVariant) -> Result<()> {
        let arguments = &self.workload.argument_lists[variant.argument_list_index];
        let types: Vec<_> = arguments.iter().map(KernelArgument::get_type).collect();
        self.device.load_kernel_checked(&variant.program, Some(&types))
    }

    fn upload_arguments(&mut self, list_index: usize, pattern: GuardPattern) -> Result<()> {
        (self.uploaded_list_index, self.arrays) = Default::default();
        for (index, argument) in self.workload.argument_lists[list_index].iter().enumerate() {
            if let KernelArgument::Scalar(value) = argument {
                self.device.set_scalar(index, &value.bytes);
            } else if let Some(array) = argument.buffer() {
                let guarded = GuardedArray::upload(self.device.as_mut(), index, array, pattern)?;
                self.arrays.insert(index, guarded);
            }
        }
        self.uploaded_list_index = Some(list_index);
        Ok(())
    }

    fn run_kernel(&mut self, variant: &KernelVariant) -> TrialResult {
        self.device.run(&variant.launch).map_err(|error| {
            let kind = match error {
                RunError::Launch(_) => FailureKind::LaunchFailed,
                RunError::Execution(_) => FailureKind::Crashed,
            };
            to_trial_error(kind, &error.into())
        })
    }

    /// Describes the last run's first out-of-bounds write, modified input or wrong output.
    fn find_violation(&mut self, list_index: usize) -> Result<Option<String>> {
        let device = self.device.as_mut();
        for (&index, array) in &self.arrays {
            let argument = &self.workload.argument_lists[list_index][index];
            let name = match argument {
                KernelArgument::Output { name, .. } => name.clone(),
                _ => format!("argument {}", index + 1),
            };
            if let Some(element) = array.find_out_of_bounds_write(device)? {
                return Ok(Some(format!("out-of-bounds write to element {element} of {name}")));
            }
            if let KernelArgument::Input(input) = argument
                && let Some(offset) = find_first_difference(&input.bytes, &array.read_data(device)?)
            {
                return Ok(Some(format!(
                    "the kernel modified element {} of {name}, which is an input; mark an array that it may modify as `scratch`",
                    offset / input.element.size()
                )));
            }
            if let KernelArgument::Output { expected: Some(expected), .. } = argument
                && let Some(mismatch) =
                    expected.find_mismatch(&array.read_data(device)?, self.workload.tolerance)
            {
                return Ok(Some(format!("in {name}, {mismatch}")));
            }
        }
        Ok(None)
    }

    /// The writable arrays with nonzero initial contents. They are restored before each timed run,
    /// since an in-place kernel, such as a sort, takes a different time on its own output.
    fn find_in_place_arguments(&self, list_index: usize) -> Vec<usize> {
        // Comparing chunks uses `memcmp`, which is far faster than testing each byte.
        let is_nonzero = |array: &Array| {
            array.bytes.chunks(1024).any(|chunk| *chunk != [0; 1024][..chunk.len()])
        };
        let arguments = self.workload.argument_lists[list_index].iter().enumerate();
        arguments
            .filter(|(_, argument)| !matches!(argument, KernelArgument::Input(_)))
            .filter(|(_, argument)| argument.buffer().is_some_and(is_nonzero))
            .map(|(index, _)| index)
            .collect()
    }

    fn restore_arguments(&mut self, list_index: usize, indices: &[usize]) -> Result<()> {
        for index in indices {
            let initial = self.workload.argument_lists[list_index][*index].buffer();
            let initial = initial.expect("only arrays are restored");
            self.arrays[index].write_data(self.device.as_mut(), initial)?;
        }
        Ok(())
    }
}

pub(super) fn to_trial_error(kind: FailureKind, error: &anyhow::Error) -> TrialError {
    TrialError { kind, message: format!("{error:#}") }
}

fn to_build_error(error: anyhow::Error) -> TrialError {
    to_trial_error(FailureKind::BuildFailed, &error)
}

fn to_crash_error(error: anyhow::Error) -> TrialError {
    to_trial_error(FailureKind::Crashed, &error)
}
