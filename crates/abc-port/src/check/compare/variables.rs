//! Compares a variable in two address spaces, through its components and descriptors.

use std::collections::{HashSet, VecDeque};

use anyhow::{Result, ensure};

use super::layout_diagnosis::ArrayMismatch;
use super::options::CompareOptions;
use super::scalar::format_scalar;
use super::unordered::{compare_as_multisets, compare_sums};
use crate::check::report::Difference;
use crate::memory::{
    ArrayView, Content, DescriptorTarget, ElementReader, Memory, decode_integer,
    dereference_descriptor,
};
use crate::program::{DerivedType, ElementType};

/// Layout diagnosis examines at most this much of an array.
const MAX_DIAGNOSIS_BYTES: u64 = 16 << 20;

/// Receives the expected view and the address of an element that differs in it. Returns whether to
/// ignore that difference, for example because it is reported under another variable.
pub type IgnorePredicate<'a> = &'a dyn Fn(&ArrayView, u64) -> bool;

pub const IGNORE_NOTHING: IgnorePredicate = &|_, _| false;

pub struct MemoryComparer<'a> {
    options: &'a CompareOptions,
    derived_types: &'a [DerivedType],
    expected: &'a dyn Memory,
    actual: &'a dyn Memory,
    /// The Fortran's memory before the call, which improves the layout diagnosis.
    pub entry_memory: Option<&'a dyn Memory>,
    pub differences: Vec<Difference>,
    /// The pairs of descriptor targets already compared, so that cyclic lists terminate.
    visited_targets: HashSet<[u64; 4]>,
}

impl<'a> MemoryComparer<'a> {
    pub fn new(
        options: &'a CompareOptions,
        derived_types: &'a [DerivedType],
        expected: &'a dyn Memory,
        actual: &'a dyn Memory,
    ) -> Self {
        MemoryComparer {
            options,
            derived_types,
            expected,
            actual,
            entry_memory: None,
            differences: Vec::new(),
            visited_targets: HashSet::new(),
        }
    }

    /// Compares two views of one variable, and adds what differs to `differences`.
    pub fn compare(
        &mut self,
        storage_class: &str,
        expected: ArrayView,
        actual: ArrayView,
        is_ignored: IgnorePredicate,
    ) -> Result<()> {
        let mut queue = VecDeque::from([(expected, actual)]);
        while let Some((expected, actual)) = queue.pop_front() {
            if self.options.is_ignored(&expected.key) {
                continue;
            }
            let views = [&expected, &actual];
            let Content::Values(element_type) = expected.content else {
                for index in 0..expected.element_count {
                    queue.extend(self.compare_descriptors(storage_class, views, index));
                }
                continue;
            };
            if !expected.contains_pointers(self.derived_types) && self.are_bytes_equal(views)? {
                continue;
            }
            if self.options.ignores_order(&expected.key) && !is_ignored(&expected, expected.address)
            {
                self.compare_unordered(storage_class, views)?;
            } else if let Some(components) = expected.split_components(self.derived_types) {
                let actual_components = actual.split_components(self.derived_types);
                queue.extend(components.into_iter().zip(actual_components.unwrap_or_default()));
            } else {
                self.compare_elements(storage_class, element_type, views, is_ignored)?;
            }
        }
        Ok(())
    }

    /// Adds `difference`, or only its count if its variable already has an entry. Returns the entry.
    pub fn record_difference(&mut self, difference: Difference) -> &mut Difference {
        match self.differences.iter().rposition(|entry| entry.has_same_variable(&difference)) {
            Some(index) => {
                self.differences[index].count += difference.count;
                &mut self.differences[index]
            }
            None => self.differences.push_mut(difference),
        }
    }

    /// Compares the allocation status, bounds and type of two descriptors. Returns their targets if
    /// those remain to be compared.
    fn compare_descriptors(
        &mut self,
        storage_class: &str,
        [expected_view, actual_view]: [&ArrayView; 2],
        index: u64,
    ) -> Option<(ArrayView, ArrayView)> {
        let expected =
            dereference_descriptor(self.expected, expected_view, index, self.derived_types);
        let actual = dereference_descriptor(self.actual, actual_view, index, self.derived_types);
        let shapes = [&expected, &actual].map(|target| self.format_target_shape(target));
        match (expected, actual) {
            (DescriptorTarget::Undefined, _) => None,
            _ if shapes[0] != shapes[1] => {
                let element = expected_view.format_element_name(index);
                self.record_difference(Difference::new(
                    storage_class,
                    &expected_view.key,
                    &element,
                    shapes,
                ));
                None
            }
            (DescriptorTarget::Values(expected), DescriptorTarget::Values(actual)) => {
                let key = [
                    expected.address,
                    actual.address,
                    expected.element_count,
                    expected.element_size,
                ];
                self.visited_targets.insert(key).then_some((expected, actual))
            }
            _ => None,
        }
    }

    /// Formats a target's bounds and element type, such as `(0:3) of 8 bytes`.
    fn format_target_shape(&self, target: &DescriptorTarget) -> String {
        let view = match target {
            DescriptorTarget::Null => return "not allocated".to_owned(),
            DescriptorTarget::Undefined => return "undefined".to_owned(),
            DescriptorTarget::Values(view) => view,
        };
        let bounds = view.axes.iter().map(|axis| match axis.extent {
            0 => "1:0".to_owned(),
            extent => format!("{}:{}", axis.lower, axis.lower.wrapping_add_unsigned(extent - 1)),
        });
        let element_type = match view.content {
            Content::Values(ElementType::Derived(index)) => {
                format!("type({})", self.derived_types[index].name)
            }
            _ => format!("{} bytes", view.element_size),
        };
        format!("({}) of {element_type}", bounds.collect::<Vec<_>>().join(","))
    }

    fn create_readers<'v>(&self, [expected, actual]: [&'v ArrayView; 2]) -> [ElementReader<'v>; 2]
    where
        'a: 'v,
    {
        [ElementReader::new(self.expected, expected), ElementReader::new(self.actual, actual)]
    }

    fn are_bytes_equal(&self, views: [&ArrayView; 2]) -> Result<bool> {
        let [mut expected, mut actual] = self.create_readers(views);
        for indices in expected.list_common_runs(&actual) {
            if expected.read_run(indices.clone())? != actual.read_run(indices)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn compare_unordered(
        &mut self,
        storage_class: &str,
        [expected, actual]: [&ArrayView; 2],
    ) -> Result<()> {
        let name = &expected.key;
        ensure!(
            !expected.contains_pointers(self.derived_types),
            "--unordered and --sum cannot be applied to {name}, which has pointer or allocatable components"
        );
        let compare =
            if self.options.is_summed(name) { compare_sums } else { compare_as_multisets };
        let arrays = [(self.expected, expected), (self.actual, actual)];
        if let Some((element, values)) =
            compare(arrays, self.derived_types, self.options.tolerance)?
        {
            self.record_difference(Difference::new(storage_class, name, &element, values));
        }
        Ok(())
    }

    /// Compares arrays or scalars of an intrinsic type.
    fn compare_elements(
        &mut self,
        storage_class: &str,
        element_type: ElementType,
        views: [&ArrayView; 2],
        is_ignored: IgnorePredicate,
    ) -> Result<()> {
        let (view, element_size) = (views[0], views[0].element_size.max(1) as usize);
        let [mut expected_reader, mut actual_reader] = self.create_readers(views);
        let (mut first_mismatch, mut count) = (None, 0);
        for indices in expected_reader.list_common_runs(&actual_reader) {
            let expected_values = expected_reader.read_run(indices.clone())?.chunks(element_size);
            let actual_values = actual_reader.read_run(indices.clone())?.chunks(element_size);
            for (index, (expected, actual)) in indices.zip(expected_values.zip(actual_values)) {
                let format_values = || {
                    [(self.expected, expected), (self.actual, actual)]
                        .map(|(memory, bytes)| format_value(memory, element_type, bytes))
                };
                let is_equal = match element_type {
                    // Addresses differ between executables, so compare the symbols.
                    ElementType::Procedure => format_values()[0] == format_values()[1],
                    _ => self.options.tolerance.are_equal(element_type, expected, actual),
                };
                if !is_equal && !is_ignored(view, view.element_address(index)) {
                    first_mismatch.get_or_insert_with(|| (index, format_values()));
                    count += 1;
                }
            }
        }
        let Some((first_index, values)) = first_mismatch else { return Ok(()) };
        let element = view.format_element_name(first_index);
        let mut difference =
            Difference { count, ..Difference::new(storage_class, &view.key, &element, values) };
        if !self.differences.iter().any(|entry| entry.has_same_variable(&difference)) {
            difference.diagnosis = self.diagnose_layout(element_type, views, first_index)?;
        }
        self.record_difference(difference);
        Ok(())
    }

    fn diagnose_layout(
        &self,
        element_type: ElementType,
        views: [&ArrayView; 2],
        first_mismatch_index: u64,
    ) -> Result<Option<String>> {
        let view = views[0];
        let element_count = view.element_count.min(MAX_DIAGNOSIS_BYTES / view.element_size.max(1));
        if first_mismatch_index >= element_count || element_type == ElementType::Procedure {
            return Ok(None);
        }
        let [expected, actual] =
            self.create_readers(views).map(|mut reader| reader.read_first(element_count));
        let on_entry = (self.entry_memory)
            .and_then(|memory| ElementReader::new(memory, view).read_first(element_count).ok());
        let mismatch = ArrayMismatch {
            view,
            on_entry: on_entry.as_deref(),
            expected: &expected?,
            actual: &actual?,
            are_equal: &|expected, actual| {
                self.options.tolerance.are_equal(element_type, expected, actual)
            },
        };
        Ok(mismatch.diagnose())
    }
}

/// Formats a scalar. A procedure pointer is formatted as the symbol of its target.
fn format_value(memory: &dyn Memory, element_type: ElementType, bytes: &[u8]) -> String {
    if element_type != ElementType::Procedure {
        return format_scalar(element_type, bytes);
    }
    let target = memory.symbols().find_by_address(decode_integer(bytes) as u64);
    target.map_or("no routine", |(symbol, _)| symbol).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::BufferMemory;

    /// Compares two arrays `a(0:1, 1:3)`, and summarises the differences.
    fn compare_arrays(
        options: CompareOptions,
        actual: [i32; 6],
        is_ignored: IgnorePredicate,
    ) -> Vec<String> {
        let [expected, actual] =
            [[1, 2, 3, 4, 5, 6], actual].map(|values| BufferMemory::from_i32s(&values));
        let content = Content::Values(ElementType::Integer(4));
        let view = ArrayView::contiguous("a", content, 0, 4, &[(0, 2), (1, 3)]);
        let mut comparer = MemoryComparer::new(&options, &[], &expected, &actual);
        comparer.compare("argument", view.clone(), view, is_ignored).unwrap();
        let summarize = |Difference { first_element, expected, actual, count, .. }| {
            format!("{first_element}: {expected} vs {actual}, count {count}")
        };
        comparer.differences.into_iter().map(summarize).collect()
    }

    #[test]
    fn first_differing_element_is_named_and_the_others_are_counted() {
        let compare =
            |is_ignored| compare_arrays(CompareOptions::default(), [1, 2, 0, 4, 5, 9], is_ignored);
        assert_eq!(compare(IGNORE_NOTHING), ["a(0,2): 3 vs 0, count 2"]);
        assert_eq!(compare(&|_, address| address == 8), ["a(1,3): 6 vs 9, count 1"]);
    }

    #[test]
    fn multiset_and_sum_comparisons_ignore_the_order() {
        let names = || vec!["A".to_owned()];
        let as_multiset = || CompareOptions { unordered_variables: names(), ..Default::default() };
        let as_sum = || CompareOptions { summed_variables: names(), ..Default::default() };
        let (permuted, same_sum) = ([6, 5, 4, 3, 2, 1], [6, 5, 4, 3, 3, 0]);
        assert!(compare_arrays(as_multiset(), permuted, IGNORE_NOTHING).is_empty());
        assert!(compare_arrays(as_sum(), same_sum, IGNORE_NOTHING).is_empty());
        assert_eq!(
            compare_arrays(as_multiset(), same_sum, IGNORE_NOTHING),
            ["a, number 1 when sorted: 1 vs 0, count 1"]
        );
        assert_eq!(compare_arrays(as_sum(), [1; 6], IGNORE_NOTHING), ["sum(a): 21 vs 6, count 1"]);
    }
}
